"""Sums (Pasternack and Roth, 2010) and UnboundedSums (Singleton and Booth, 2022).

In each iteration, a source's trust becomes the total belief in its facts, and then a fact's belief becomes
the total trust in its sources. This is Kleinberg's hubs and authorities algorithm on the claim graph.
"""

import numpy as np

from troth.core.arrays import Floats, Ints
from troth.core.convergence import StoppingCriteria
from troth.core.executor import ThreadExecutor
from troth.core.sorting import factorize_keys
from troth.truth.claims import Claims, ClaimShard
from troth.truth.fit import ClaimFit, ResolveSettings
from troth.truth.methods.operators.config import SumsConfig
from troth.truth.methods.operators.float_limit import compute_leading_terms
from troth.truth.ties import compute_dense_ranks

_DEFAULT_CONFIG = SumsConfig()


def fit_sums(claims: Claims, settings: ResolveSettings, config: SumsConfig = _DEFAULT_CONFIG) -> ClaimFit:
    """Return the limit of the scores when each iteration scales them to a maximum of 1."""
    if _should_use_exact_arithmetic(claims, settings.stopping, config):
        return _fit_exactly(claims, claims.source_claim_counts, use_all_eigenvalues=False)
    terms = compute_leading_terms(claims, settings.stopping, config, is_bounded=True)
    return ClaimFit(
        _divide_by_max(terms.trust),
        _divide_by_max(terms.belief),
        convergence=terms.convergence,
        notes={"exact": False},
    )


def fit_unbounded_sums(
    claims: Claims, settings: ResolveSettings, config: SumsConfig = _DEFAULT_CONFIG
) -> ClaimFit:
    """Return the ranking that holds from some iteration onward when the scores are not scaled.

    The reported scores are the scaled limit, which is 0 outside the fastest-growing components.
    """
    if _should_use_exact_arithmetic(claims, settings.stopping, config):
        return _fit_exactly(claims, np.ones(len(claims.sources), int), use_all_eigenvalues=True)
    terms = compute_leading_terms(claims, settings.stopping, config, is_bounded=False)
    source_rate_ranks = compute_dense_ranks(terms.growth_rate)
    fact_rate_ranks = claims.shards.concat(_compute_fact_rate_ranks, source_rate_ranks)
    executor = claims.shards.executor.local_executor
    return ClaimFit(
        _divide_by_max(terms.trust * (source_rate_ranks == 1)),
        _divide_by_max(terms.belief * (fact_rate_ranks == 1)),
        source_rank=_rank_by_rate_and_coefficient(source_rate_ranks, terms.trust, executor),
        fact_rank=_rank_by_rate_and_coefficient(fact_rate_ranks, terms.belief, executor),
        convergence=terms.convergence,
        notes={"exact": False},
    )


def _should_use_exact_arithmetic(claims: Claims, stopping: StoppingCriteria, config: SumsConfig) -> bool:
    """Return whether the network is small, and the user did not request iteration by `max_iter` or `tol`."""
    return stopping == StoppingCriteria() and len(claims.sources) + claims.n_facts <= config.max_exact_nodes


def _fit_exactly(claims: Claims, initial_trust: Ints, use_all_eigenvalues: bool) -> ClaimFit:
    # Imported here so that FLINT is loaded only when it is used.
    from troth.truth.methods.operators.exact_limit import compute_exact_limits

    sources, facts = compute_exact_limits(claims, initial_trust, use_all_eigenvalues)
    return ClaimFit(
        sources.scores, facts.scores, source_rank=sources.ranks, fact_rank=facts.ranks, notes={"exact": True}
    )


def _divide_by_max(scores: Floats) -> Floats:
    return scores / float(scores.max())


def _compute_fact_rate_ranks(shard: ClaimShard, source_rate_ranks: Ints) -> Ints:
    """Give each fact the rank of its sources' common growth rate. Unclaimed facts rank last."""
    fact_rate_ranks = np.full(shard.n_facts, len(source_rate_ranks) + 1)
    fact_rate_ranks[shard.claim_fact] = source_rate_ranks[shard.claim_source]
    return fact_rate_ranks


def _rank_by_rate_and_coefficient(rate_ranks: Ints, coefficients: Floats, executor: ThreadExecutor) -> Ints:
    """Return dense ranks, where 1 is best: by growth rate, and then by leading coefficient."""
    keys = rate_ranks.astype(np.int64) * (len(coefficients) + 1) + compute_dense_ranks(coefficients, executor)
    return factorize_keys(keys, executor)[1].astype(np.int32) + 1
