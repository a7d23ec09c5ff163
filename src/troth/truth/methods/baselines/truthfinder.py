"""TruthFinder (Yin, Han and Yu, 2007), without implications between facts.

    score[f] = sum of -log(1 - trust[s]) over the sources of fact f
    belief[f] = 1 / (1 + exp(-dampening * score[f]))
    trust[s] = mean of belief[f] over the facts of source s

The code stores error probabilities, 1 - trust and 1 - belief, which keep their precision near certainty.
"""

from dataclasses import dataclass

import numpy as np

from troth.core.arrays import Floats
from troth.core.convergence import iterate_until_converged
from troth.truth.claims import Claims, ClaimShard
from troth.truth.fit import ClaimFit, ResolveSettings
from troth.truth.segment_ops import divide_or_zero, sum_facts_by_source, sum_sources_by_fact
from troth.truth.ties import compute_dense_ranks

_MIN_ERROR_PROBABILITY = 1e-12  # a trust of exactly 1 would have infinite weight


@dataclass(frozen=True)
class TruthFinderConfig:
    """The settings of TruthFinder."""

    initial_trust: float = 0.9  # a probability, as in the paper
    dampening: float = 0.3  # the paper's gamma, which discounts scores because sources are not independent
    max_iter: int = 100  # iterations, unless the user sets `max_iter`
    tol: float = 1e-3  # largest change of a trust, unless the user sets `tol`


_DEFAULT_CONFIG = TruthFinderConfig()


def fit_truthfinder(
    claims: Claims, settings: ResolveSettings, config: TruthFinderConfig = _DEFAULT_CONFIG
) -> ClaimFit:
    """Iterate to a fixed point. Ranks come from the log-scale scores, since trust and belief saturate."""
    claim_counts = claims.source_claim_counts

    def update_source_errors(source_errors: Floats) -> tuple[Floats, float]:
        error_sums = claims.shards.sum(_sum_fact_errors, -np.log(source_errors), config.dampening)
        mean_errors = divide_or_zero(error_sums, claim_counts)
        new_errors = np.where(claim_counts > 0, np.maximum(mean_errors, _MIN_ERROR_PROBABILITY), 1)
        return new_errors, float(np.abs(new_errors - source_errors).max())

    initial_errors = np.full(len(claims.sources), 1 - config.initial_trust)
    source_errors, convergence = iterate_until_converged(
        update_source_errors, initial_errors, settings.stopping, max_iter=config.max_iter, tol=config.tol
    )
    source_weights = np.abs(np.log(source_errors))
    fact_scores = claims.shards.concat(sum_sources_by_fact, source_weights)
    return ClaimFit(
        trust=1 - source_errors,
        belief=1 - _compute_fact_errors(fact_scores, config.dampening),
        source_rank=compute_dense_ranks(source_weights),
        fact_rank=compute_dense_ranks(fact_scores),
        convergence=convergence,
        source_weight=source_weights,
    )


def _compute_fact_errors(fact_scores: Floats, dampening: float) -> Floats:
    """Return 1 - belief for each fact."""
    error_odds: Floats = np.exp(-dampening * fact_scores)
    return error_odds / (1 + error_odds)


def _sum_fact_errors(shard: ClaimShard, source_weights: Floats, dampening: float) -> Floats:
    """Sum 1 - belief over each source's facts. `source_weights` and the result have shape (n_sources,)."""
    fact_errors = _compute_fact_errors(sum_sources_by_fact(shard, source_weights), dampening)
    return sum_facts_by_source(shard, fact_errors)
