"""Builds the tables of true shares, true means and their differences between slices.

`slices.estimator` has the statistics. The estimates need known answers that are a random sample within each
slice. Without such a sample, the tables are counted from the answers and have no intervals.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from troth.core.arrays import Bools, Floats, Ints, Sparse, build_one_hot
from troth.truth.ordinal_scale import parse_level_scores
from troth.truth.segment_ops import divide_or_zero
from troth.truth.slices.assignment import Slices
from troth.truth.slices.estimator import KnownSample, SliceMeanEstimator
from troth.truth.stored_tables import StoredPrevalence

MAX_DIFFERENCE_ROWS = 2_000_000  # slices * (slices - 1) * labels; above this, no differences are computed

UNCORRECTED_NOTE = (
    "counted from the answers; without known answers a bias that all sources share cannot be seen"
)
CORRECTED_NOTE = "corrected by the known answers, taken as a random sample of the objects"
NONRANDOM_SAMPLE_NOTE = "counted from the answers; the known objects do not look like a random sample"
REJECTED_SLICE_NOTE = (
    "corrected by the known answers of other slices; its own do not look like a random sample"
)
_UNSAMPLED_SLICE_NOTE = "corrected by the known answers of other slices; a bias of its own cannot be seen"
_MEAN_ROW_NAME = pl.Series("value", ["mean"])


class _SliceEstimates(NamedTuple):
    """Each array has shape (n_slices, n_values). The limits are NaN where there is no interval."""

    estimate: Floats
    low: Floats
    high: Floats


class _Tables(NamedTuple):
    estimates: pl.DataFrame
    differences: pl.DataFrame | None


def estimate_label_prevalence(
    labels: pl.Series,
    predictions: "Floats | Sparse",
    known_objects: Ints,
    true_labels: Ints,
    slices: Slices,
    is_ordinal: bool,
    rejected_slices: Bools,
) -> StoredPrevalence:
    """Estimate each label's share in each slice, and for ratings in named slices also the mean score.

    `predictions` (n_objects, n_labels) has probabilities. Those of the `known_objects` must not have used
    their `true_labels`. The known answers of the `rejected_slices` (n_slices,) are not a random sample, so
    those slices are estimated as if they had none, with no interval.
    """
    is_sampled = ~rejected_slices[slices.codes[known_objects]]
    known_objects = known_objects[is_sampled]
    true_labels = true_labels[is_sampled]
    sample = KnownSample(predictions, known_objects, build_one_hot(true_labels, len(labels)).toarray())
    estimator = SliceMeanEstimator(sample, slices, are_shares=True)
    estimate, low, high = estimator.estimate_means()
    # Project onto the shares that sum to 1 and are at least those that the known objects alone contribute.
    known_share = slices.build_indicators(known_objects) @ sample.truth / slices.sizes[:, None]
    excess = np.maximum(estimate - known_share, 0)
    unknown_share = 1 - known_share.sum(axis=1, keepdims=True)
    share = known_share + divide_or_zero(excess * unknown_share, excess.sum(axis=1, keepdims=True))
    high = high + np.maximum(known_share - estimate, 0)
    estimates = _SliceEstimates(share, low.clip(0, share), high.clip(share, 1))
    shares = _build_corrected_tables(labels, estimates, estimator, max_difference=1)
    shares = shares._replace(estimates=_mark_rejected_slices(shares.estimates, rejected_slices))
    scores = _get_level_scores(labels, slices, is_ordinal)
    if scores is None:
        return StoredPrevalence(*shares)
    # A label without a score, which is a rare stray value, counts as the mean of the scores.
    scores = np.where(np.isnan(scores), _average_scores(slices.sizes @ share, scores), scores)
    means = estimate_true_mean(predictions @ scores, known_objects, scores[true_labels], slices)
    return StoredPrevalence(*shares, _mark_rejected_slices(means.shares, rejected_slices), means.differences)


def _mark_rejected_slices(estimates: pl.DataFrame, rejected_slices: Bools) -> pl.DataFrame:
    """Set the `note` of the `rejected_slices` (n_slices,). Each slice has equally many rows."""
    is_rejected = pl.Series(np.repeat(rejected_slices, len(estimates) // len(rejected_slices)))
    return estimates.with_columns(
        note=pl.when(is_rejected).then(pl.lit(REJECTED_SLICE_NOTE)).otherwise("note")
    )


def count_label_prevalence(
    labels: pl.Series, answers: Ints, slices: Slices, is_ordinal: bool, note: str
) -> StoredPrevalence:
    """Count each label's share of `answers` (n_objects,), which index `labels`, in each slice."""
    share = slices.compute_means(build_one_hot(answers, len(labels)))
    shares = _build_counted_tables(labels, share, slices, note)
    scores = _get_level_scores(labels, slices, is_ordinal)
    if scores is None:
        return StoredPrevalence(*shares)
    means = _average_scores(share, scores)[:, None]
    return StoredPrevalence(*shares, *_build_counted_tables(_MEAN_ROW_NAME, means, slices, note))


def estimate_true_mean(
    predictions: Floats, known_objects: Ints, true_values: Floats, slices: Slices
) -> StoredPrevalence:
    """Estimate the mean in each slice, with a 90% interval where at least two answers are known.

    The `predictions` (n_objects,) of the `known_objects` must not have used their `true_values`.
    """
    unit = max(np.abs(predictions).max(), np.abs(true_values).max()) or 1  # prevents overflow
    sample = KnownSample(predictions[:, None] / unit, known_objects, true_values[:, None] / unit)
    estimator = SliceMeanEstimator(sample, slices, are_shares=False)
    estimates = _SliceEstimates(*estimator.estimate_means())
    return StoredPrevalence(*_build_corrected_tables(_MEAN_ROW_NAME, estimates, estimator, np.inf, unit))


def count_mean(answers: Floats, slices: Slices, note: str) -> StoredPrevalence:
    """Average `answers` (n_objects,) in each slice."""
    unit = np.abs(answers).max() or 1  # prevents overflow
    means = unit * slices.compute_means(answers[:, None] / unit)
    return StoredPrevalence(*_build_counted_tables(_MEAN_ROW_NAME, means, slices, note))


def _get_level_scores(labels: pl.Series, slices: Slices, is_ordinal: bool) -> Floats | None:
    """Return each label's score, or NaN, if the mean ratings of the slices are to be compared."""
    return parse_level_scores(labels) if is_ordinal and slices.names is not None else None


def _average_scores(weights: Floats, scores: Floats) -> Floats:
    """Average the `scores` that are not NaN, with `weights` of shape (..., n_labels)."""
    return divide_or_zero(np.atleast_1d(weights @ np.nan_to_num(scores)), weights @ ~np.isnan(scores))


def _build_corrected_tables(
    values: pl.Series,
    estimates: _SliceEstimates,
    estimator: SliceMeanEstimator,
    max_difference: float,
    unit: float = 1,
) -> _Tables:
    """Return the tables of `estimates`, which are in multiples of `unit`."""
    slices = estimator.slices
    notes = pl.Series([_UNSAMPLED_SLICE_NOTE, CORRECTED_NOTE]).gather(np.minimum(estimator.known_counts, 1))
    with np.errstate(over="ignore"):
        table = _build_estimate_table(
            values, _SliceEstimates(*(unit * array for array in estimates)), slices, notes
        )
        if not _has_differences(slices, values):
            return _Tables(table, None)
        first, second = _list_slice_pairs(slices)
        difference = estimates.estimate[first] - estimates.estimate[second]
        low, high, more_known = estimator.estimate_differences(first, second, difference)
        limits = (unit * limit.clip(-max_difference, max_difference) for limit in (low, high))
        differences = _SliceEstimates(unit * difference, *limits)
    return _Tables(table, _build_difference_table(values, differences, more_known, slices))


def _build_counted_tables(values: pl.Series, estimate: Floats, slices: Slices, note: str) -> _Tables:
    missing = np.full(estimate.shape, np.nan)
    notes = pl.repeat(note, slices.count, eager=True)
    table = _build_estimate_table(values, _SliceEstimates(estimate, missing, missing), slices, notes)
    if not _has_differences(slices, values):
        return _Tables(table, None)
    first, second = _list_slice_pairs(slices)
    missing = np.full((len(first), len(values)), np.nan)
    with np.errstate(over="ignore"):
        differences = _SliceEstimates(estimate[first] - estimate[second], missing, missing)
    return _Tables(table, _build_difference_table(values, differences, missing, slices))


def _has_differences(slices: Slices, values: pl.Series) -> bool:
    return slices.names is not None and slices.count * (slices.count - 1) * len(values) <= MAX_DIFFERENCE_ROWS


def _list_slice_pairs(slices: Slices) -> tuple[Ints, Ints]:
    """Return the codes of every ordered pair of distinct slices."""
    first, second = np.nonzero(~np.eye(slices.count, dtype=bool))
    return first, second


def _build_estimate_table(
    values: pl.Series, estimates: _SliceEstimates, slices: Slices, slice_notes: pl.Series
) -> pl.DataFrame:
    slice_indices, value_indices = np.divmod(np.arange(estimates.estimate.size), len(values))
    columns = {} if slices.names is None else {"slice": slices.names.gather(slice_indices)}
    columns["value"] = values.gather(value_indices)
    columns |= dict(zip(("share", "low", "high"), map(_to_nullable_series, estimates), strict=True))
    return pl.DataFrame(columns | {"note": slice_notes.gather(slice_indices)})


def _build_difference_table(
    values: pl.Series, differences: _SliceEstimates, more_known: Floats, slices: Slices
) -> pl.DataFrame:
    """Return a row for each of `_list_slice_pairs` and each value. The arrays are (n_pairs, n_values)."""
    assert slices.names is not None
    first, second = _list_slice_pairs(slices)
    pair_indices, value_indices = np.divmod(np.arange(len(first) * len(values)), len(values))
    return pl.DataFrame(
        {
            "slice": slices.names.gather(first[pair_indices]),
            "other": slices.names.gather(second[pair_indices]),
            "value": values.gather(value_indices),
            **dict(zip(("difference", "low", "high"), map(_to_nullable_series, differences), strict=True)),
            "settled": ((differences.low > 0) | (differences.high < 0)).ravel(),
            "more_known": _to_nullable_series(more_known).cast(pl.Int64),
        }
    )


def _to_nullable_series(array: Floats) -> pl.Series:
    return pl.Series(array.ravel(), dtype=pl.Float64, nan_to_null=True)
