"""Implements `until`: drops the votes that were cast after a given time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.core.table import InputTable, RowBatch, TablePart
from troth.io.converters.timestamps import MIN_CALENDAR_TIME, parse_timestamps


def filter_votes_until(table: InputTable, until: Any) -> InputTable:
    """Return `table` without the rows whose time is later than `until`. Rows without a time are kept.

    This precedes deduplication, so a vote that was changed after `until` keeps its earlier value.
    """
    if until is None:
        return table
    try:
        cutoff = None if isinstance(until, bool) else parse_timestamps(pl.Series([until]), None)[0]
    except (TypeError, ValueError, pl.exceptions.PolarsError):
        cutoff = None
    if cutoff is None:
        raise InputError(
            f"{mark_option('until')} takes a time such as 2024-05-31 18:00, not {quote_value(until)}."
        )
    return replace(table, parts=[partial(_iter_filtered_batches, part, cutoff) for part in table.parts])


def _iter_filtered_batches(part: TablePart, cutoff: int) -> Iterator[RowBatch]:
    """Yield the batches of `part` without the rows later than `cutoff`, which is in microseconds."""
    for batch in part():
        if "time" not in batch.rows.columns:
            raise InputError(
                f"{mark_option('until')} needs each vote's time. Set {mark_option('time')} to its column."
            )
        times = batch.rows["time"]
        if cutoff > MIN_CALENDAR_TIME and times.abs().lt(MIN_CALENDAR_TIME).all() and times.count():
            raise InputError(
                f"{mark_option('until')} is a date, but the time column holds small numbers, not dates. "
                "Give a number in the units of that column."
            )
        is_late = (times > cutoff).fill_null(False)
        dropped = {**batch.dropped, "cast too late": int(is_late.sum())} if is_late.any() else batch.dropped
        get_location = None
        if batch.get_location:
            get_location = partial(_get_original_location, batch.get_location, (~is_late).arg_true())
        yield replace(batch, rows=batch.rows.filter(~is_late), dropped=dropped, get_location=get_location)


def _get_original_location(
    get_location: Callable[[int], str], original_rows: pl.Series, row_index: int
) -> str:
    """Return the location in the input of row `row_index` of a filtered batch."""
    return get_location(original_rows[row_index])
