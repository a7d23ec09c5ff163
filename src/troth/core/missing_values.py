"""Drops encoded rows that have an empty cell, and the earlier rows that an empty value withdraws.

A withdrawal is a row whose value is empty. It cancels every earlier row with the same key, such as the
same (source, object). A "blank mask" has one entry for each provisional code of a column.
"""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from troth.core.arrays import Bools, Ints, to_mask
from troth.core.executor import Shards, scatter_values
from troth.core.normalization import parse_finite_numbers
from troth.core.schema import Schema
from troth.core.value_counts import ValueCounts

Columns = dict[str, NDArray[Any]]

MISSING_TIME = np.iinfo(np.int64).min
MISSING_NUMBER_MARKERS = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", ".", "-", "?"]
MISSING_NUMBER_MARKERS += ["#div/0!", "#value!", "#ref!", "#num!", "#name?"]  # spreadsheet errors
_ROW_INDEX_BITS = 40  # a global row index is (part index << 40) + the row's index within its part
_MIN_NUMERIC_SHARE = 0.9  # a marker such as NA is missing if over this share of other values are numbers
_MISSING_NUMBER_PATTERN = f"(?i)^({'|'.join(map(pl.escape_regex, MISSING_NUMBER_MARKERS))})$"


class CompleteRows(NamedTuple):
    parts: Shards[Columns]
    value_counts: dict[str, ValueCounts]  # of the retained rows
    dropped: Counter[str]  # row counts by reason
    unanswered_count: int  # objects or items that appear only in dropped rows


class _KeyedRows(NamedTuple):
    keys: Ints  # from `_pack_keys`
    times: Ints
    row_indices: Ints  # global, so that they order rows across parts


def drop_incomplete_rows(
    parts: Shards[Columns],
    value_counts: dict[str, ValueCounts],
    required_columns: list[str],
    schema: Schema | None,
) -> CompleteRows:
    """Return the rows that have a value in each of `required_columns` and are not withdrawn."""
    value_column = schema.value_role if schema else None
    blank_masks = {
        name: _mark_blank_values(value_counts[name], name == value_column) for name in required_columns
    }
    blank_masks = {name: mask for name, mask in blank_masks.items() if value_counts[name].counts[mask].any()}
    if not blank_masks:
        return CompleteRows(parts, value_counts, Counter(), 0)
    part_indices = scatter_values(parts.executor, range(len(parts)))
    key_columns: tuple[str, ...] = ()
    if schema and len(schema.key_roles) == 2 and set(schema.key_roles) <= set(required_columns):
        key_columns = schema.key_roles
    withdrawals = None
    if key_columns and value_column in blank_masks:
        # Few blank rows share their key with a non-blank row, so compare keys before collecting times.
        arguments = (key_columns, value_column, blank_masks[value_column])
        blank_keys = np.sort(parts.concat(_get_blank_row_keys, *arguments))
        shared_keys = parts.concat(_find_withdrawable_keys, *arguments, blank_keys)
        if len(shared_keys):
            withdrawals = _sort_by_key_and_recency(
                parts.concat(_find_withdrawals, part_indices, *arguments, shared_keys)
            )
    reasons = parts.map(
        _compute_drop_reasons, part_indices, blank_masks, key_columns, value_column, withdrawals
    )
    reason_names = [*(f"empty {name}" for name in blank_masks), "withdrawn by a later row"]
    reason_counts = reasons.sum(_count_drop_reasons, len(reason_names) + 1)[1:]
    retained = {
        name: ValueCounts(counts.values, counts.counts.copy()) for name, counts in value_counts.items()
    }
    for dropped_rows in parts.iter_results(_get_dropped_rows, reasons, list(value_counts)):
        for name, codes in dropped_rows.items():
            retained[name].counts[:] -= np.bincount(codes, minlength=len(retained[name].counts))
    unanswered_count = 0
    if schema and (object_column := schema.required_roles[:2][-1]) in required_columns:
        is_unanswered = (value_counts[object_column].counts > 0) & (retained[object_column].counts == 0)
        if object_column in blank_masks:
            is_unanswered &= ~blank_masks[object_column]
        unanswered_count = int(is_unanswered.sum())
    dropped = +Counter(dict(zip(reason_names, map(int, reason_counts), strict=True)))
    return CompleteRows(parts.map(_get_retained_rows, reasons), retained, dropped, unanswered_count)


def _mark_blank_values(value_counts: ValueCounts, is_value_column: bool) -> Bools:
    """Return the blank mask of a column. In a numeric value column, markers such as NA are blank too."""
    values = value_counts.values
    if values.dtype != pl.String:
        return (values.fill_nan(None) if values.dtype.is_float() else values).is_null().to_numpy()
    is_empty = to_mask(values == "", null_value=True)
    if not is_value_column:
        return is_empty
    is_marker = is_empty | to_mask(values.str.contains(_MISSING_NUMBER_PATTERN))
    if (is_marker == is_empty).all():
        return is_empty
    numeric_count = value_counts.counts[~np.isnan(parse_finite_numbers(values))].sum()
    is_numeric_column = numeric_count > _MIN_NUMERIC_SHARE * value_counts.counts[~is_marker].sum()
    return is_marker if is_numeric_column else is_empty


def _pack_keys(part: Columns, key_columns: tuple[str, ...], rows: Ints) -> Ints:
    """Return the two 32-bit key codes of each of `rows` as one 64-bit integer."""
    high, low = key_columns
    keys: Ints = part[high].take(rows).astype(np.int64) << 32 | part[low].take(rows).astype(np.int64)
    return keys


def _get_blank_row_keys(
    part: Columns, key_columns: tuple[str, ...], value_column: str, blank_mask: Bools
) -> Ints:
    return _pack_keys(part, key_columns, np.flatnonzero(blank_mask.take(part[value_column])))


def _find_withdrawable_keys(
    part: Columns, key_columns: tuple[str, ...], value_column: str, blank_mask: Bools, blank_keys: Ints
) -> Ints:
    """Return the keys of non-blank rows that also occur in the sorted `blank_keys`."""
    keys = np.sort(_pack_keys(part, key_columns, np.flatnonzero(~blank_mask.take(part[value_column]))))
    shared_keys: Ints = keys[blank_keys.take(np.searchsorted(blank_keys, keys), mode="clip") == keys]
    return shared_keys


def _select_keyed_rows(
    part: Columns, part_index: int, key_columns: tuple[str, ...], rows: Ints, requested_keys: Ints
) -> _KeyedRows:
    """Return those of `rows` whose key is in `requested_keys`."""
    is_requested = pl.Series(_pack_keys(part, key_columns, rows)).is_in(pl.Series(requested_keys).implode())
    rows = rows[is_requested.to_numpy()]
    times = part["time"].take(rows) if "time" in part else np.full(len(rows), MISSING_TIME)
    return _KeyedRows(_pack_keys(part, key_columns, rows), times, rows + (part_index << _ROW_INDEX_BITS))


def _find_withdrawals(
    part: Columns,
    part_index: int,
    key_columns: tuple[str, ...],
    value_column: str,
    blank_mask: Bools,
    shared_keys: Ints,
) -> _KeyedRows:
    """Return the rows with a blank value whose key is in `shared_keys`."""
    blank_rows = np.flatnonzero(blank_mask.take(part[value_column]))
    return _select_keyed_rows(part, part_index, key_columns, blank_rows, shared_keys)


def _sort_by_key_and_recency(rows: _KeyedRows) -> _KeyedRows:
    """Sort by key, then time, then row index, so that the latest row of each key comes last."""
    order = pl.DataFrame(rows._asdict()).select(pl.arg_sort_by(rows._fields)).to_series().to_numpy()
    return _KeyedRows(*(column.take(order) for column in rows))


def _compute_drop_reasons(
    part: Columns,
    part_index: int,
    blank_masks: dict[str, Bools],
    key_columns: tuple[str, ...],
    value_column: str,
    withdrawals: _KeyedRows | None,
) -> Ints:
    """Return a code for each row: 0 if retained, k if blank in the k-th of `blank_masks`, else withdrawn.

    A withdrawn row gets len(blank_masks) + 1. Of several blank cells, the value takes precedence, and
    then the first column.
    """
    reasons = np.zeros(len(next(iter(part.values()))), np.int8)
    by_precedence = sorted(enumerate(blank_masks, 1), key=lambda pair: (pair[1] == value_column, -pair[0]))
    for reason, name in by_precedence:
        np.putmask(reasons, blank_masks[name].take(part[name]), reason)
    if withdrawals is not None:
        keys, times, row_indices = _select_keyed_rows(
            part, part_index, key_columns, np.flatnonzero(reasons == 0), withdrawals.keys
        )
        latest = np.searchsorted(withdrawals.keys, keys, side="right") - 1
        withdrawal_times = withdrawals.times.take(latest)
        withdrawal_rows = withdrawals.row_indices.take(latest)
        is_withdrawn = (withdrawal_times > times) | (
            (withdrawal_times == times) & (withdrawal_rows > row_indices)
        )
        reasons[row_indices[is_withdrawn] - (part_index << _ROW_INDEX_BITS)] = len(blank_masks) + 1
    return reasons


def _count_drop_reasons(reasons: Ints, reason_count: int) -> Ints:
    return np.array([np.count_nonzero(reasons == reason) for reason in range(reason_count)])


def _get_dropped_rows(part: Columns, reasons: Ints, column_names: list[str]) -> Columns:
    rows = np.flatnonzero(reasons)
    return {name: part[name].take(rows) for name in column_names}


def _get_retained_rows(part: Columns, reasons: Ints) -> Columns:
    rows = np.flatnonzero(reasons == 0)
    return {name: column.take(rows) for name, column in part.items()}
