"""Dawid and Skene (1979): a confusion matrix for each source, fitted by expectation maximisation.

Tables of confusion counts and rates have the shape (n_sources * n_labels, n_labels). The row is the pair
(source, claimed label), and the column is the true label.
"""

from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from scipy.sparse import csc_array

from troth.base.model import AlignedModel, Model
from troth.core.arrays import Floats, Ints, Sparse, build_csr_matrix
from troth.core.convergence import iterate_until_converged
from troth.core.executor import sum_results
from troth.truth.claims import MAX_DENSE_VALUES, Claims, ClaimShard
from troth.truth.fit import ClaimFit, ResolveSettings
from troth.truth.known_answers import UNKNOWN, KnownAnswers
from troth.truth.methods import label_tables
from troth.truth.methods.baselines.sparse_confusion import (
    MIN_COUNT,
    ExpectedCounts,
    fit_sparse_dawid_skene,
    measure_count_change,
)
from troth.truth.methods.baselines.sparse_counts import can_index_cells
from troth.truth.methods.weighted_vote import score_by_weighted_vote
from troth.truth.segment_ops import divide_or_zero, iter_shard_blocks, normalize_by_object

_MODEL_TAG = "confusion matrices"


@dataclass(frozen=True)
class DawidSkeneConfig:
    """The settings of Dawid and Skene's method."""

    max_dense_labels: int = MAX_DENSE_VALUES  # with more labels, only non-empty cells are stored
    min_sparse_cells: int = 2_000_000  # up to this many cells, the dense table is cheap however empty it is
    max_iter: int = 100  # iterations, unless the user sets `max_iter`
    tol: float = 1e-4  # L1 change of the expected counts per claim, unless the user sets `tol`


_DEFAULT_CONFIG = DawidSkeneConfig()


@dataclass(frozen=True, eq=False)
class DawidSkeneParams:
    """What a dense fit saves: the expected counts, from which the confusion matrices follow."""

    labels: pl.Series
    confusion_counts: Floats  # (n_sources, claimed label, true label), in the order of the fit's sources
    object_counts: Floats  # (n_labels,); the expected number of objects with each true label

    def to_model(self) -> Model:
        tables = {
            "labels": pl.DataFrame({"value": self.labels, "objects": self.object_counts}),
            "counts": pl.DataFrame({"count": self.confusion_counts.ravel().astype(np.float32)}),
        }
        return Model(_MODEL_TAG, tables=tables)

    @classmethod
    def from_model(cls, model: Model | AlignedModel) -> Self:
        labels = model.tables["labels"]
        counts = model.tables["counts"]["count"].to_numpy().reshape(-1, len(labels), len(labels))
        return cls(labels["value"], counts, labels["objects"].to_numpy())


class _LogProbabilities(NamedTuple):
    confusion: Floats  # log P(claimed label | source, true label)
    prior: Floats  # (n_labels,); log P(true label), up to a constant


class _WeightedObjectBlock(NamedTuple):
    """A block of objects, in which unknown objects that have the same single claim are merged into one."""

    claim_matrix: Sparse  # (n_sources * n_labels, n_merged); products then read the confusion table in order
    multiplicities: Floats  # (n_merged,); the number of objects that each column represents
    known_labels: Ints  # (n_merged,); negative if the label is not known


def fit_dawid_skene(
    claims: Claims, settings: ResolveSettings, config: DawidSkeneConfig = _DEFAULT_CONFIG
) -> ClaimFit:
    """Run EM from the vote shares. Trust is the expected share of a source's claims that are correct."""
    label_count = len(claims.values)
    cell_count = len(claims.sources) * label_count**2
    is_mostly_empty = cell_count > max(config.min_sparse_cells, claims.n_claims)
    if label_count > config.max_dense_labels or (is_mostly_empty and can_index_cells(claims)):
        return fit_sparse_dawid_skene(claims, settings, max_iter=config.max_iter, tol=config.tol)
    label_tables.validate_cell_count("dawid-skene", cell_count, claims)
    blocks = claims.shards.map(_build_weighted_blocks, label_count, settings.known)

    def run_iteration(previous: ExpectedCounts) -> tuple[ExpectedCounts, float]:
        current = blocks.sum(_compute_expected_counts, _estimate_log_probabilities(*previous))
        return current, measure_count_change(previous, current, claims)

    initial_counts = claims.shards.sum(_compute_initial_counts, label_count, settings.known)
    (confusion_counts, object_counts), convergence = iterate_until_converged(
        run_iteration, initial_counts, settings.stopping, max_iter=config.max_iter, tol=config.tol
    )
    params = DawidSkeneParams(
        claims.values, confusion_counts.reshape(-1, label_count, label_count), object_counts
    )
    correct_counts = np.einsum("skk->s", params.confusion_counts)
    return replace(
        _infer_posteriors(
            claims, _estimate_log_probabilities(confusion_counts, object_counts), settings.known
        ),
        trust=divide_or_zero(correct_counts, claims.source_claim_counts),
        convergence=convergence,
        model=params.to_model(),
    )


def score_by_dawid_skene(claims: Claims, settings: ResolveSettings, model: AlignedModel) -> ClaimFit:
    """Answer new objects with the fitted confusion matrices, or by weighted vote after a sparse fit."""
    if model.tag != _MODEL_TAG:
        return score_by_weighted_vote(claims, settings, model)
    params = DawidSkeneParams.from_model(model)
    recoded_claims = label_tables.recode_claims(claims, params.labels)
    label_count = len(recoded_claims.values)
    # Labels that the fit did not have come last, with zero counts.
    padding = (0, label_count - len(params.labels))
    counts = np.pad(model.take_rows("sources", params.confusion_counts, 0), ((0, 0), padding, padding))
    pooled_counts = np.pad(params.confusion_counts.sum(axis=0, dtype=float), padding)
    object_counts = np.pad(params.object_counts, padding)
    # A (source, claimed label) pair with no counts gets a pseudo-count at the smoothed pooled rates.
    smoothed_counts = pooled_counts + np.eye(label_count) + 1 / label_count
    is_unobserved = counts.sum(axis=2, keepdims=True) == 0
    counts += is_unobserved * smoothed_counts / smoothed_counts.sum(axis=0)
    log_probabilities = _estimate_log_probabilities(counts, np.maximum(object_counts, 1))
    return _infer_posteriors(recoded_claims, log_probabilities, KnownAnswers())


def _estimate_log_probabilities(confusion_counts: Floats, object_counts: Floats) -> _LogProbabilities:
    """Run the M-step: normalise the counts over the claimed labels, for each source and true label."""
    label_count = len(object_counts)
    rates = np.maximum(confusion_counts.reshape(-1, label_count, label_count), MIN_COUNT)
    rates /= np.einsum("svk->sk", rates)[:, None]
    log_prior = np.log(np.maximum(object_counts, MIN_COUNT))
    return _LogProbabilities(np.log(rates).reshape(-1, label_count), log_prior)


def _build_weighted_blocks(
    shard: ClaimShard, label_count: int, known: KnownAnswers
) -> list[_WeightedObjectBlock]:
    """Split the shard into blocks, and merge single-claim objects that must have the same posterior."""
    blocks = []
    for block in iter_shard_blocks(shard, label_count):
        claim_matrix = label_tables.build_claim_matrix(block, label_count)
        known_labels = known.get_shard_values(block)
        multiplicities = np.ones(block.n_objects)
        single_claim_objects = np.flatnonzero((block.object_claim_counts == 1) & (known_labels == UNKNOWN))
        if len(single_claim_objects):
            claim_columns = claim_matrix.indices[claim_matrix.indptr[single_claim_objects]]
            _, first_indices, group_sizes = np.unique(claim_columns, return_index=True, return_counts=True)
            multiplicities[single_claim_objects] = 0
            multiplicities[single_claim_objects[first_indices]] = group_sizes
            is_retained = multiplicities > 0
            claim_matrix = claim_matrix[is_retained]
            known_labels = known_labels[is_retained]
            multiplicities = multiplicities[is_retained]
        transposed = claim_matrix.T.tocsr()
        transposed = build_csr_matrix(transposed.indptr, transposed.indices, len(multiplicities))
        blocks.append(_WeightedObjectBlock(transposed, multiplicities, known_labels))
    return blocks


def _compute_log_joint(
    claim_matrix: "Sparse | csc_array[Any]", log_probabilities: _LogProbabilities
) -> Floats:
    """Return log P(true label, claims), (n_labels, n_objects). `claim_matrix` has a row for each object."""
    log_likelihoods = (claim_matrix @ log_probabilities.confusion).T
    log_joint: Floats = np.add(log_likelihoods, log_probabilities.prior[:, None], order="C")
    return log_joint


def _compute_initial_counts(shard: ClaimShard, label_count: int, known: KnownAnswers) -> ExpectedCounts:
    """Return the expected counts if each object's posterior is its vote shares, or its known label."""

    def count_block(block: ClaimShard) -> ExpectedCounts:
        vote_shares = normalize_by_object(block, block.fact_claim_counts)
        posterior = label_tables.scatter_to_label_table(block, vote_shares, label_count)
        label_tables.impose_known_labels(posterior, known.get_shard_values(block))
        return label_tables.build_claim_matrix(block, label_count).T @ posterior.T, posterior.sum(axis=1)

    return sum_results(map(count_block, iter_shard_blocks(shard, label_count)))


def _compute_expected_counts(
    blocks: list[_WeightedObjectBlock], log_probabilities: _LogProbabilities
) -> ExpectedCounts:
    """Run the E-step: sum the posteriors of the true labels by confusion row, and over all objects."""

    def count_block(block: _WeightedObjectBlock) -> ExpectedCounts:
        posterior = label_tables.apply_softmax(_compute_log_joint(block.claim_matrix.T, log_probabilities))
        label_tables.impose_known_labels(posterior, block.known_labels)
        posterior *= block.multiplicities
        return block.claim_matrix @ posterior.T, posterior.sum(axis=1)

    return sum_results(map(count_block, blocks))


def _infer_posteriors(claims: Claims, log_probabilities: _LogProbabilities, known: KnownAnswers) -> ClaimFit:
    """Return a fit that has the facts' posterior probabilities and the claims' weights, but no trust."""
    shard_results = claims.shards.map(_infer_shard_posteriors, log_probabilities, known)
    belief = shard_results.concat(itemgetter(0))
    return ClaimFit(np.zeros(0), belief, probability=belief, claim_weight=shard_results.map(itemgetter(1)))


def _infer_shard_posteriors(
    shard: ClaimShard, log_probabilities: _LogProbabilities, known: KnownAnswers
) -> tuple[Floats, Floats]:
    """Return each fact's posterior probability, or 0 if it is unclaimed, and each claim's log odds."""
    label_count = len(log_probabilities.prior)
    beliefs = []
    claim_weights = []
    for block in iter_shard_blocks(shard, label_count):
        log_joint = _compute_log_joint(label_tables.build_claim_matrix(block, label_count), log_probabilities)
        log_odds = label_tables.compute_claim_log_odds(block, log_probabilities.confusion, log_joint)
        claim_weights.append(log_odds.astype(np.float32))
        belief = label_tables.gather_from_label_table(block, label_tables.apply_softmax(log_joint))
        beliefs.append(known.override_probabilities(block, np.where(block.fact_claim_counts > 0, belief, 0)))
    return np.concatenate(beliefs), np.concatenate(claim_weights)
