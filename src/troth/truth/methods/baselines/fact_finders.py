"""Average-Log, Investment and Pooled Investment (Pasternack and Roth, 2010).

Each alternates between the trust of sources and the belief in facts, both scaled to a maximum of 1. The two
investment methods start from the vote shares: from uniform beliefs, one source would tie with two.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from troth.core.arrays import Floats
from troth.core.convergence import Convergence, StoppingCriteria, iterate_until_converged
from troth.truth.claims import Claims, ClaimShard
from troth.truth.fit import ClaimFit, ResolveSettings
from troth.truth.segment_ops import (
    divide_or_zero,
    normalize_by_object,
    sum_facts_by_source,
    sum_sources_by_fact,
)

# Maps the total investment in each fact of a shard, (n_facts,), to the belief in it.
GrowthFunction = Callable[[ClaimShard, Floats], Floats]

_MIN_TRUST = 1e-100  # preserves the order of facts whose beliefs would otherwise underflow to 0


@dataclass(frozen=True)
class FactFinderConfig:
    """The settings of Average-Log, Investment and Pooled Investment."""

    investment_exponent: float = 1.2  # g in Investment's growth function x ** g, as in the paper
    pooled_exponent: float = 1.4  # the same for Pooled Investment
    max_iter: int = 20  # iterations, as in the paper; more would only concentrate trust on fewer sources
    tol: float = 1e-9  # largest change of a scaled trust, unless the user sets `tol`


_DEFAULT_CONFIG = FactFinderConfig()


def fit_average_log(
    claims: Claims, settings: ResolveSettings, config: FactFinderConfig = _DEFAULT_CONFIG
) -> ClaimFit:
    """Iterate trust = log(claim count) * (mean belief in the source's facts), and belief = sum of trust."""
    claim_counts = claims.source_claim_counts
    if claim_counts.max() > 1:
        source_factors = divide_or_zero(np.log(np.maximum(claim_counts, 1)), claim_counts)
    else:
        # Every logarithm would be 0. Trust is rescaled anyway, so any common positive factor will do.
        source_factors = claim_counts.astype(float)

    def update_trust(trust: Floats) -> Floats:
        return source_factors * claims.shards.sum(_sum_beliefs_by_source, trust)

    trust, convergence = _iterate_trust(
        update_trust, source_factors * claim_counts, settings.stopping, config
    )
    belief = _scale_to_unit_max(claims.shards.concat(sum_sources_by_fact, trust))
    return ClaimFit(trust, belief, convergence=convergence)


def fit_investment(
    claims: Claims, settings: ResolveSettings, config: FactFinderConfig = _DEFAULT_CONFIG
) -> ClaimFit:
    """Fit the investment model with belief = investment ** g."""
    grow_beliefs = partial(_apply_power_growth, exponent=config.investment_exponent)
    return _fit_investment_model(claims, settings.stopping, grow_beliefs, config)


def fit_pooled_investment(
    claims: Claims, settings: ResolveSettings, config: FactFinderConfig = _DEFAULT_CONFIG
) -> ClaimFit:
    """Fit the investment model with belief = investment * (investment ** g, normalised by object)."""
    grow_beliefs = partial(_apply_pooled_growth, exponent=config.pooled_exponent)
    return _fit_investment_model(claims, settings.stopping, grow_beliefs, config)


def _fit_investment_model(
    claims: Claims, stopping: StoppingCriteria, grow_beliefs: GrowthFunction, config: FactFinderConfig
) -> ClaimFit:
    """Iterate the model that both investment methods share.

    A source divides its trust equally among its claims, as stakes. `grow_beliefs` maps each fact's total
    stake to its belief. A source's new trust is its share of those beliefs, in proportion to its stakes.
    """

    def update_trust(trust: Floats, compute_beliefs: GrowthFunction = grow_beliefs) -> Floats:
        stakes = divide_or_zero(trust, claims.source_claim_counts)
        return stakes * claims.shards.sum(_sum_return_rates, stakes, compute_beliefs)

    initial_trust = update_trust(np.ones(len(claims.sources)), _compute_vote_shares)
    trust, convergence = _iterate_trust(update_trust, initial_trust, stopping, config)
    stakes = divide_or_zero(trust, claims.source_claim_counts)
    belief = _scale_to_unit_max(claims.shards.concat(_compute_invested_beliefs, stakes, grow_beliefs))
    return ClaimFit(trust, belief, convergence=convergence, source_weight=stakes)


def _iterate_trust(
    update_trust: Callable[[Floats], Floats],
    initial_trust: Floats,
    stopping: StoppingCriteria,
    config: FactFinderConfig,
) -> tuple[Floats, Convergence]:
    """Repeat `update_trust` on an array of shape (n_sources,), rescaling it to a maximum of 1 each time."""

    def run_iteration(trust: Floats) -> tuple[Floats, float]:
        new_trust = np.maximum(_scale_to_unit_max(update_trust(trust)), _MIN_TRUST)
        return new_trust, float(np.abs(new_trust - trust).max())

    trust, convergence = iterate_until_converged(
        run_iteration, _scale_to_unit_max(initial_trust), stopping, max_iter=config.max_iter, tol=config.tol
    )
    # The paper runs a fixed number of iterations, so reaching it is a failure only if the user set `tol`.
    return trust, Convergence(convergence.iteration_count, convergence.converged or stopping.tol is None)


def _scale_to_unit_max(scores: Floats) -> Floats:
    return divide_or_zero(scores, scores.max())


def _sum_beliefs_by_source(shard: ClaimShard, trust: Floats) -> Floats:
    return sum_facts_by_source(shard, sum_sources_by_fact(shard, trust))


def _sum_return_rates(shard: ClaimShard, stakes: Floats, compute_beliefs: GrowthFunction) -> Floats:
    """Sum belief / investment over each source's facts. `stakes` and the result have shape (n_sources,)."""
    investments = sum_sources_by_fact(shard, stakes)
    return sum_facts_by_source(shard, divide_or_zero(compute_beliefs(shard, investments), investments))


def _compute_invested_beliefs(shard: ClaimShard, stakes: Floats, grow_beliefs: GrowthFunction) -> Floats:
    return grow_beliefs(shard, sum_sources_by_fact(shard, stakes))


def _apply_power_growth(shard: ClaimShard, investments: Floats, exponent: float) -> Floats:
    return investments**exponent


def _apply_pooled_growth(shard: ClaimShard, investments: Floats, exponent: float) -> Floats:
    return investments * normalize_by_object(shard, investments**exponent)


def _compute_vote_shares(shard: ClaimShard, investments: Floats) -> Floats:
    """Return the initial beliefs. `investments` is ignored, and is there to match `GrowthFunction`."""
    return normalize_by_object(shard, shard.fact_claim_counts)
