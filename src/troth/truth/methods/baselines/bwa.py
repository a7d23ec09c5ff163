"""The Bayesian weighted average (Li, Rubinstein and Cohn, 2019).

Each label k is a one-versus-rest problem, in which y[s, o, k] is 1 if source s claims k for object o, and 0
if it claims another label. Expectation maximisation alternates between

    score[o, k] = (mean_score[k] + sum_s precision[s, k] * y[s, o, k]) / (1 + sum_s precision[s, k])
    precision[s, k] = (a + claim_count[s]) / (b[k] + sum_o (score[o, k] - y[s, o, k]) ** 2)

where the sums are over claims, and a and b are the parameters of a gamma prior on the precisions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array, csc_array

from troth.core.arrays import Floats, Sparse, build_csr_matrix
from troth.core.convergence import Convergence, StoppingCriteria, iterate_until_converged
from troth.core.executor import Shards
from troth.truth.claims import MAX_DENSE_VALUES, Claims, ClaimShard
from troth.truth.fit import ClaimFit, ResolveSettings
from troth.truth.methods import label_tables
from troth.truth.methods.baselines.sparse_counts import ShardCells, build_cell_index
from troth.truth.segment_ops import (
    broadcast_to_claims,
    divide_or_zero,
    get_object_claim_offsets,
    iter_shard_blocks,
    normalize_by_object,
)

_ERROR_EPSILON = 1e-9  # keeps the precisions finite when all sources agree

# The sums of squared errors, by (source, label) or by sparse cell; and each label's total score.
ErrorStatistics = tuple[Floats, Floats]


@dataclass(frozen=True)
class BwaConfig:
    """The settings of the Bayesian weighted average."""

    prior_claim_count: int = 15  # claims; the strength a of the gamma prior, as in the paper
    max_dense_labels: int = MAX_DENSE_VALUES  # with more labels, only claimed labels are scored
    max_iter: int = 100  # iterations, unless the user sets `max_iter`
    tol: float = 1e-4  # relative L1 change of the squared errors, unless the user sets `tol`


_DEFAULT_CONFIG = BwaConfig()


class _IndicatorBlock(NamedTuple):
    """The claims on a block of consecutive objects, as indicator matrices."""

    shard: ClaimShard
    source_indicator: Sparse  # (n_objects, n_sources); 1 if the source has a claim on the object
    label_indicator: "coo_array[Any, tuple[int, int]]"  # y as (n_objects * n_labels, n_sources * n_labels)
    # Views of the same arrays. Constructing them in each iteration would dominate a small fit.
    transposed_source_indicator: "csc_array[Any]"
    transposed_label_indicator: "coo_array[Any, tuple[int, int]]"


def fit_bwa(claims: Claims, settings: ResolveSettings, config: BwaConfig = _DEFAULT_CONFIG) -> ClaimFit:
    """Fit the model, starting from vote shares. Trust is the harmonic mean of a source's precisions."""
    if len(claims.values) > config.max_dense_labels:
        return _fit_sparse(claims, settings.stopping, config)
    return _fit_dense(claims, settings.stopping, config)


def _run_em(
    update_statistics: Callable[[ErrorStatistics], ErrorStatistics],
    initial_statistics: ErrorStatistics,
    stopping: StoppingCriteria,
    config: BwaConfig,
) -> tuple[ErrorStatistics, Convergence]:
    """Repeat `update_statistics` until the relative L1 change of the squared errors is small."""

    def run_iteration(previous: ErrorStatistics) -> tuple[ErrorStatistics, float]:
        current = update_statistics(previous)
        change = np.abs(current[0] - previous[0]).sum() / (current[0].sum() + _ERROR_EPSILON)
        return current, float(change)

    return iterate_until_converged(
        run_iteration, initial_statistics, stopping, max_iter=config.max_iter, tol=config.tol
    )


def _compute_prior_errors(claims: Claims, vote_errors: Floats, config: BwaConfig) -> Floats:
    """Return the prior's parameter b, (n_labels,), from each label's squared error about the vote shares.

    Vote shares underestimate the error rate, so the paper multiplies it by 4 * (1 - 1 / n_labels).
    """
    error_rates = vote_errors / max(claims.n_claims, 1) * 4 * (1 - 1 / len(vote_errors))
    return config.prior_claim_count * (error_rates + _ERROR_EPSILON)


def _fit_dense(claims: Claims, stopping: StoppingCriteria, config: BwaConfig) -> ClaimFit:
    """Fit with a score for every object and label, and precisions of shape (n_sources, n_labels)."""
    label_count = len(claims.values)
    label_tables.validate_cell_count("bwa", len(claims.sources) * label_count, claims)
    blocks = claims.shards.map(_build_indicator_blocks, label_count)
    initial_statistics = blocks.sum(_sum_dense_errors, None, np.zeros(label_count))
    prior_errors = _compute_prior_errors(claims, initial_statistics[0].sum(axis=0), config)
    posterior_counts = config.prior_claim_count + claims.source_claim_counts[:, None]

    def estimate_params(squared_errors: Floats, score_totals: Floats) -> tuple[Floats, Floats]:
        """Return the precisions and each label's mean score."""
        return posterior_counts / (prior_errors + squared_errors), score_totals / len(claims.objects)

    def update_statistics(previous: ErrorStatistics) -> ErrorStatistics:
        return blocks.sum(_sum_dense_errors, *estimate_params(*previous))

    statistics, convergence = _run_em(update_statistics, initial_statistics, stopping, config)
    precision, mean_scores = estimate_params(*statistics)
    belief = blocks.concat(_compute_dense_beliefs, precision, mean_scores)
    trust = 1 / (1 / precision).mean(axis=1)
    return ClaimFit(trust, belief, probability=belief, convergence=convergence)


def _build_indicator_blocks(shard: ClaimShard, label_count: int) -> list[_IndicatorBlock]:
    """Split the shard into blocks whose dense (n_objects, n_labels) arrays are small."""
    blocks = []
    for block in iter_shard_blocks(shard, label_count):
        source_indicator = build_csr_matrix(
            get_object_claim_offsets(block), block.claim_source, block.n_sources
        )
        rows = broadcast_to_claims(block, block.fact_object * np.int32(label_count) + block.fact_value)
        columns = label_tables.compute_claim_columns(block, label_count)
        shape = (block.n_objects * label_count, block.n_sources * label_count)
        label_indicator = coo_array((source_indicator.data, (rows, columns)), shape)
        blocks.append(
            _IndicatorBlock(block, source_indicator, label_indicator, source_indicator.T, label_indicator.T)
        )
    return blocks


def _compute_dense_scores(block: _IndicatorBlock, precision: Floats | None, mean_scores: Floats) -> Floats:
    """Return scores of shape (n_objects, n_labels). If `precision` is None, they are the vote shares."""
    label_count = len(mean_scores)
    if precision is None:
        vote_shares = normalize_by_object(block.shard, block.shard.fact_claim_counts)
        return label_tables.scatter_to_label_table(block.shard, vote_shares, label_count).T
    scores: Floats = np.reshape(block.label_indicator @ precision.ravel(), (-1, label_count)) + mean_scores
    scores /= 1 + block.source_indicator @ precision
    return scores


def _sum_dense_errors(
    blocks: list[_IndicatorBlock], precision: Floats | None, mean_scores: Floats
) -> ErrorStatistics:
    """Return the sums of squared errors, (n_sources, n_labels), and the total scores, (n_labels,)."""
    squared_errors = np.zeros((blocks[0].shard.n_sources, len(mean_scores)))
    score_totals = np.zeros(len(mean_scores))
    for block in blocks:
        scores = _compute_dense_scores(block, precision, mean_scores)
        # Since y is 0 or 1, (score - y) ** 2 = score ** 2 + y * (1 - 2 * score).
        squared_errors += block.transposed_source_indicator @ scores**2
        squared_errors += np.reshape(
            block.transposed_label_indicator @ (1 - 2 * scores).ravel(), squared_errors.shape
        )
        score_totals += np.einsum("ok->k", scores)
    return np.maximum(squared_errors, 0), score_totals


def _compute_dense_beliefs(blocks: list[_IndicatorBlock], precision: Floats, mean_scores: Floats) -> Floats:
    """Return each fact's score, normalised over all labels, or 0 if it is unclaimed. Shape (n_facts,)."""
    beliefs = []
    for block in blocks:
        scores = _compute_dense_scores(block, precision, mean_scores).T
        belief = label_tables.gather_from_label_table(block.shard, divide_or_zero(scores, scores.sum(axis=0)))
        beliefs.append(belief * (block.shard.fact_claim_counts > 0))
    return np.concatenate(beliefs)


def _fit_sparse(claims: Claims, stopping: StoppingCriteria, config: BwaConfig) -> ClaimFit:
    """Fit with a score only for each fact. With many labels, an unclaimed label would score almost 0."""
    label_count = len(claims.values)
    cells = build_cell_index("bwa", claims)
    posterior_counts = config.prior_claim_count + claims.source_claim_counts
    initial_statistics = cells.sum_statistics(_sum_sparse_errors, None, np.zeros(label_count))
    vote_errors = np.bincount(cells.row_label, cells.sum_by_row(initial_statistics[0])).astype(float)
    prior_errors = _compute_prior_errors(claims, vote_errors, config)
    row_counts = posterior_counts[cells.row_source]
    row_prior_errors = prior_errors[cells.row_label]

    def estimate_params(cell_errors: Floats, score_totals: Floats) -> tuple[Shards[Floats], Floats]:
        """Return the precision of each shard's cells, and each label's mean score."""
        row_precision = row_counts / (row_prior_errors + cells.sum_by_row(cell_errors))
        return cells.scatter_to_shards(row_precision.take(cells.cell_row)), score_totals / len(claims.objects)

    def update_statistics(previous: ErrorStatistics) -> ErrorStatistics:
        return cells.sum_statistics(_sum_sparse_errors, *estimate_params(*previous))

    statistics, convergence = _run_em(update_statistics, initial_statistics, stopping, config)
    source_errors = np.bincount(cells.row_source, cells.sum_by_row(statistics[0]), len(posterior_counts))
    belief = cells.shards.concat(_compute_sparse_beliefs, *estimate_params(*statistics))
    trust = label_count * posterior_counts / (prior_errors.sum() + source_errors)
    return ClaimFit(trust, belief, probability=belief, convergence=convergence)


def _compute_sparse_scores(cells: ShardCells, precision: Floats | None, mean_scores: Floats) -> Floats:
    """Return scores of shape (n_facts,) from `precision`, (n_cells,). If it is None, return vote shares."""
    shard, fact_cell_matrix, is_diagonal = cells
    if precision is None:
        return normalize_by_object(shard, shard.fact_claim_counts)
    return divide_or_zero(
        mean_scores[shard.fact_value] + fact_cell_matrix @ (precision * is_diagonal),
        1 + fact_cell_matrix @ precision,
    )


def _sum_sparse_errors(cells: ShardCells, precision: Floats | None, mean_scores: Floats) -> ErrorStatistics:
    """Return the sums of squared errors, (n_cells,), and the total scores, (n_labels,)."""
    scores = _compute_sparse_scores(cells, precision, mean_scores)
    shard, fact_cell_matrix, is_diagonal = cells
    cell_errors = np.where(
        is_diagonal, fact_cell_matrix.T @ (1 - scores) ** 2, fact_cell_matrix.T @ scores**2
    )
    return cell_errors, np.bincount(shard.fact_value, scores, len(mean_scores)).astype(float)


def _compute_sparse_beliefs(cells: ShardCells, precision: Floats, mean_scores: Floats) -> Floats:
    return normalize_by_object(cells.shard, _compute_sparse_scores(cells, precision, mean_scores))
