"""CRH, Conflict Resolution on Heterogeneous data (Li, Li, Gao, Zhao, Fan and Han, 2014).

Block coordinate descent alternates between the answers, by weighted vote or weighted median, and the source
weights, weight[s] = log(sum(loss) / loss[s]), where loss[s] is the mean loss of the claims of source s.
"""

from dataclasses import dataclass, replace

import numpy as np

from troth.base.model import AlignedModel
from troth.core.arrays import Floats
from troth.core.convergence import iterate_until_converged
from troth.truth.claims import Claims, ClaimShard
from troth.truth.fit import ClaimFit, ResolveSettings, get_source_weights
from troth.truth.methods.baselines.averages import build_weighted_median_fit
from troth.truth.methods.medians import compute_deviations, compute_weighted_medians
from troth.truth.segment_ops import (
    broadcast_to_facts,
    compute_object_max,
    divide_or_zero,
    mark_top_facts,
    normalize_by_object,
    sum_facts_by_object,
    sum_facts_by_source,
    sum_sources_by_fact,
)

_LOSS_EPSILON = 1e-6  # a source with zero loss would otherwise have infinite weight


@dataclass(frozen=True)
class CrhConfig:
    """The settings of CRH."""

    max_iter: int = 100  # iterations, unless the user sets `max_iter`
    tol: float = 1e-6  # largest change of a weight, unless the user sets `tol`


_DEFAULT_CONFIG = CrhConfig()


def fit_crh(claims: Claims, settings: ResolveSettings, config: CrhConfig = _DEFAULT_CONFIG) -> ClaimFit:
    """Fit the source weights, starting from equal ones. Trust is the weight."""
    is_numeric = settings.kind.is_estimate

    def update_weights(weights: Floats) -> tuple[Floats, float]:
        if is_numeric:
            total_losses = claims.shards.sum(_sum_absolute_losses, claims.numeric_values, weights)
        else:
            total_losses = claims.shards.sum(_sum_zero_one_losses, weights)
        mean_losses = divide_or_zero(total_losses, claims.source_claim_counts) + _LOSS_EPSILON
        new_weights = np.log((mean_losses.sum() + _LOSS_EPSILON) / mean_losses)
        return new_weights, float(np.abs(new_weights - weights).max())

    initial_weights: Floats = np.ones(len(claims.sources))
    weights, convergence = iterate_until_converged(
        update_weights, initial_weights, settings.stopping, max_iter=config.max_iter, tol=config.tol
    )
    return replace(_aggregate_claims(claims, weights, is_numeric), convergence=convergence)


def score_by_crh(claims: Claims, settings: ResolveSettings, model: AlignedModel) -> ClaimFit:
    """Answer new objects with the source weights of an earlier fit."""
    return _aggregate_claims(claims, get_source_weights(model), is_numeric=settings.kind.is_estimate)


def _aggregate_claims(claims: Claims, weights: Floats, is_numeric: bool) -> ClaimFit:
    """Take the weighted median of numbers, or the weighted vote of categories."""
    if is_numeric:
        return build_weighted_median_fit(claims, weights)
    return ClaimFit(weights, claims.shards.concat(_compute_weighted_vote_shares, weights))


def _compute_weighted_vote_shares(shard: ClaimShard, weights: Floats) -> Floats:
    return normalize_by_object(shard, sum_sources_by_fact(shard, weights))


def _sum_zero_one_losses(shard: ClaimShard, weights: Floats) -> Floats:
    """Count each source's claims that lose the weighted vote. In an n-way tie, a claim costs 1 - 1 / n."""
    is_top_fact = mark_top_facts(shard, sum_sources_by_fact(shard, weights))
    return sum_facts_by_source(shard, 1 - normalize_by_object(shard, is_top_fact))


def _sum_absolute_losses(shard: ClaimShard, numeric_values: Floats, weights: Floats) -> Floats:
    """Sum each source's distances from the weighted medians, in standard deviations of an object's claims."""
    fact_numbers = numeric_values[shard.fact_value]
    vote_shares = normalize_by_object(shard, shard.fact_claim_counts)
    medians = compute_weighted_medians(shard, fact_numbers, sum_sources_by_fact(shard, weights))
    deviations = compute_deviations(shard, fact_numbers, medians)
    # The loss is scale-invariant, and scaling to [-1, 1] keeps the squares from overflowing.
    max_deviations = compute_object_max(shard, np.abs(deviations))
    deviations = divide_or_zero(deviations, broadcast_to_facts(shard, max_deviations))
    means = sum_facts_by_object(shard, vote_shares * deviations)
    variances = sum_facts_by_object(shard, vote_shares * (deviations - broadcast_to_facts(shard, means)) ** 2)
    losses = divide_or_zero(np.abs(deviations), broadcast_to_facts(shard, np.sqrt(variances)))
    return sum_facts_by_source(shard, losses)
