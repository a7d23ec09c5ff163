"""Dawid and Skene's method on only the non-empty confusion cells, for very many labels or sources."""

import numpy as np

from troth.core.arrays import Floats
from troth.core.convergence import iterate_until_converged
from troth.core.executor import Shards
from troth.truth.claims import Claims
from troth.truth.fit import ClaimFit, ResolveSettings
from troth.truth.known_answers import KnownAnswers
from troth.truth.methods.baselines.sparse_counts import ShardCells, build_cell_index
from troth.truth.segment_ops import (
    broadcast_to_facts,
    compute_object_max,
    divide_or_zero,
    normalize_by_object,
)

MIN_COUNT = 1e-10  # the lower bound on an expected count, so that no probability is 0

# The expected number of claims in each confusion cell, and of objects with each true label.
ExpectedCounts = tuple[Floats, Floats]


def fit_sparse_dawid_skene(
    claims: Claims, settings: ResolveSettings, *, max_iter: int, tol: float
) -> ClaimFit:
    """Run EM from the vote shares, with each object's true label restricted to the labels claimed for it.

    `max_iter` and `tol` apply unless `settings` overrides them. The confusion matrices are not saved.
    """
    known = settings.known
    cells = build_cell_index("dawid-skene", claims)

    def estimate_params(cell_counts: Floats, object_counts: Floats) -> tuple[Shards[Floats], Floats]:
        """Run the M-step: return the confusion rate of each shard's cells, and the unnormalised log prior."""
        rates = np.maximum(cell_counts, MIN_COUNT)
        rates /= cells.sum_by_row(rates).take(cells.cell_row)
        return cells.scatter_to_shards(rates), np.log(np.maximum(object_counts, MIN_COUNT))

    def run_iteration(previous: ExpectedCounts) -> tuple[ExpectedCounts, float]:
        current = cells.sum_statistics(_compute_expected_cell_counts, *estimate_params(*previous), known)
        return current, measure_count_change(previous, current, claims)

    uniform_log_prior = np.zeros(len(claims.values))
    initial_counts = cells.sum_statistics(_compute_expected_cell_counts, None, uniform_log_prior, known)
    (cell_counts, object_counts), convergence = iterate_until_converged(
        run_iteration, initial_counts, settings.stopping, max_iter=max_iter, tol=tol
    )
    row_correct_counts = cells.sum_by_row(cell_counts * cells.is_diagonal)
    correct_counts = np.bincount(cells.row_source, row_correct_counts, len(claims.sources))
    belief = cells.shards.concat(
        _compute_fact_posteriors, *estimate_params(cell_counts, object_counts), known
    )
    trust = divide_or_zero(correct_counts, claims.source_claim_counts)
    return ClaimFit(trust, belief, probability=belief, convergence=convergence)


def measure_count_change(previous: ExpectedCounts, current: ExpectedCounts, claims: Claims) -> float:
    """Return the L1 distance between two iterations' confusion counts, divided by the number of claims."""
    return float(np.abs(current[0] - previous[0]).sum() / max(claims.n_claims, 1))


def _compute_fact_posteriors(
    cells: ShardCells, rates: Floats | None, log_prior: Floats, known: KnownAnswers
) -> Floats:
    """Return posteriors of shape (n_facts,) from `rates`, (n_cells,). If it is None, return vote shares."""
    shard = cells.shard
    if rates is None:
        return known.override_probabilities(shard, normalize_by_object(shard, shard.fact_claim_counts))
    log_joint = cells.fact_cell_matrix @ np.log(rates) + log_prior[shard.fact_value]
    unnormalized = np.exp(log_joint - broadcast_to_facts(shard, compute_object_max(shard, log_joint)))
    return known.override_probabilities(shard, normalize_by_object(shard, unnormalized))


def _compute_expected_cell_counts(
    cells: ShardCells, rates: Floats | None, log_prior: Floats, known: KnownAnswers
) -> ExpectedCounts:
    """Run the E-step: sum the facts' posteriors by cell, (n_cells,), and by label, (n_labels,)."""
    posteriors = _compute_fact_posteriors(cells, rates, log_prior, known)
    object_counts = np.bincount(cells.shard.fact_value, posteriors, len(log_prior)).astype(float)
    return cells.fact_cell_matrix.T @ posteriors, object_counts
