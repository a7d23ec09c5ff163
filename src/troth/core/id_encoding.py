"""Encodes a table's id columns as integers. Rows stay on the workers, and the driver merges distinct ids.

The codes here are provisional: they follow the order of first appearance. `sort_used_ids` gives the
lookup from provisional codes to final codes, which follow the ids' sort order.
"""

from collections import Counter
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from troth.core.arrays import Ints
from troth.core.errors import InputError
from troth.core.executor import (
    SERIAL_EXECUTOR,
    Executor,
    Shards,
    ThreadExecutor,
    iter_batches,
    scatter_values,
)
from troth.core.id_index import IdEncoder
from troth.core.missing_values import MISSING_TIME, Columns, drop_incomplete_rows
from troth.core.progress import report_progress
from troth.core.runtime import release_freed_memory
from troth.core.table import InputTable, TablePart
from troth.core.value_counts import ValueCounts, ValueCountsMerger, find_near_duplicate_ids

__all__ = [
    "OPTIONAL_COLUMN_DEFAULTS",
    "Columns",
    "EncodedTable",
    "concatenate_columns",
    "decode_ids",
    "encode_table",
]

_MIN_THREADED_ROWS = 250_000  # on fewer, a thread for each column loses more to the GIL than it gains
# The fill value of each optional column. A row without a time sorts before all others.
OPTIONAL_COLUMN_DEFAULTS: dict[str, np.generic] = {
    "time": np.int64(MISSING_TIME),
    "forecast": np.float32(np.nan),
    "rating_tags": np.uint16(0),
}


@dataclass(frozen=True)
class EncodedTable:
    """A table's rows as provisional codes, with the statistics of reading it.

    Pop each entry of `value_counts` after use: with many distinct ids they take more memory than the rows.
    """

    parts: Shards[Columns]
    value_counts: dict[str, ValueCounts]  # by column
    rows_read: int
    dropped: dict[str, int]  # row counts by reason
    warnings: dict[str, int]  # counts, by reason, of what was retained but may be a mistake
    unanswered_count: int = 0  # objects or items that appear only in dropped rows


@dataclass(frozen=True)
class _PartStatistics:
    value_counts: dict[str, ValueCounts]
    rows_read: int
    dropped: Counter[str]
    warnings: Counter[str]
    abstained_count: int


def encode_table(
    table: InputTable,
    id_columns: tuple[str, ...],
    executor: Executor,
    numeric_columns: tuple[str, ...] = (),
    nullable_columns: tuple[str, ...] = (),
) -> EncodedTable:
    """Read the table, trim and encode `id_columns`, and drop rows in which one of them is empty.

    A row with an empty value also withdraws the earlier rows with the same key. `numeric_columns` are
    carried as floats, with NaN for an empty cell. In `nullable_columns`, an empty cell is an ordinary id.
    """
    handles: list[Any] = []
    mergers = {name: ValueCountsMerger() for name in id_columns}
    rows_read = 0
    abstained_count = 0
    dropped = Counter[str]()
    warnings = Counter[str]()
    value_counts: dict[str, ValueCounts] = {}
    # One batch of parts at a time, because each part holds its own copy of the ids until it is merged.
    for part_batch in iter_batches(table.parts, executor.worker_count):
        report_progress("Reading", len(handles), len(table.parts))
        encoded_parts = scatter_values(executor, part_batch).map(
            _read_part, id_columns, numeric_columns, executor.local_executor
        )
        lookups: list[Columns] = []
        statistics: _PartStatistics
        for statistics in encoded_parts.iter_results(itemgetter(1)):
            rows_read += statistics.rows_read
            abstained_count += statistics.abstained_count
            dropped += statistics.dropped
            warnings += statistics.warnings
            if len(table.parts) == 1:
                value_counts = statistics.value_counts
                lookups.append({})
            else:
                calls = [(mergers[name], statistics.value_counts[name]) for name in id_columns]
                merged_codes = executor.local_executor.fetch_results(ValueCountsMerger.add_counts, calls)
                lookups.append(dict(zip(id_columns, merged_codes, strict=True)))
        handles += encoded_parts.map(_recode_part, scatter_values(executor, lookups)).handles
        del encoded_parts
    value_counts = value_counts or {name: mergers.pop(name).finish_counts() for name in id_columns}
    required_columns = [name for name in id_columns if name not in nullable_columns]
    parts, value_counts, incomplete_counts, unanswered_count = drop_incomplete_rows(
        Shards(executor, handles, rows_read), value_counts, required_columns, table.schema
    )
    del handles
    if table.schema:
        # The reader emptied the values of abstentions, so they were counted among the empty values.
        empty_value_reason = f"empty {table.schema.value_role}"
        if abstained_count := min(abstained_count, incomplete_counts[empty_value_reason]):
            incomplete_counts.update({empty_value_reason: -abstained_count, "abstained": abstained_count})
    dropped += incomplete_counts
    if rows_read == dropped.total():
        reasons = ", ".join(f"{row_count:,} {reason}" for reason, row_count in dropped.items())
        detail = f" ({reasons})" if reasons else ""
        raise InputError(f"The input is empty: no usable rows are in {table.name}{detail}.")
    release_freed_memory(rows_read)
    for name in id_columns[:2]:
        warnings.update(find_near_duplicate_ids(name, value_counts[name]))
    return EncodedTable(parts, value_counts, rows_read, dict(dropped), dict(warnings), unanswered_count)


def decode_ids(ids: pl.Series, codes: Ints) -> pl.Series:
    """Return `ids[codes]`. The codes must be non-negative 32-bit integers."""
    release_freed_memory(len(codes))
    return ids.gather(codes.view(np.uint32))


def concatenate_columns(pieces: list[Columns]) -> Columns:
    """Concatenate the pieces' rows, filling in optional columns that some pieces lack."""
    if len(pieces) == 1:
        return dict(pieces[0])
    pieces = [piece for piece in pieces if _count_rows(piece)] or pieces
    names = dict.fromkeys(name for piece in pieces for name in piece)
    return {name: np.concatenate([_get_column_or_default(piece, name) for piece in pieces]) for name in names}


def _get_column_or_default(columns: Columns, name: str) -> NDArray[Any]:
    return columns[name] if name in columns else np.full(_count_rows(columns), OPTIONAL_COLUMN_DEFAULTS[name])


def _count_rows(columns: Columns) -> int:
    return len(next(iter(columns.values()), ()))


def _read_part(
    part: TablePart,
    id_columns: tuple[str, ...],
    numeric_columns: tuple[str, ...],
    thread_executor: ThreadExecutor,
) -> tuple[Columns, _PartStatistics]:
    """Stream one part's batches into arrays, with codes that are local to this part."""
    encoders = [IdEncoder() for _ in id_columns]
    columns: Columns = {name: np.zeros(0, np.int32) for name in id_columns}
    columns |= {name: np.zeros(0) for name in numeric_columns}
    rows_read = 0
    abstained_count = 0
    dropped = Counter[str]()
    warnings = Counter[str]()
    executor = SERIAL_EXECUTOR
    for batch in part():
        rows_read += len(batch.rows) + sum(batch.dropped.values())
        if rows_read >= _MIN_THREADED_ROWS:
            executor = thread_executor
        abstained_count += batch.abstained_count
        dropped.update(batch.dropped)
        warnings.update(batch.warnings)
        calls = list(zip(encoders, (batch.rows[name] for name in id_columns), strict=True))
        for name, codes in zip(id_columns, executor.fetch_results(IdEncoder.encode_ids, calls), strict=True):
            _extend_column(columns, name, codes)
        for name in numeric_columns:
            _extend_column(columns, name, batch.rows[name].cast(pl.Float64).to_numpy())
        for name in OPTIONAL_COLUMN_DEFAULTS.keys() & batch.rows.columns:
            default = OPTIONAL_COLUMN_DEFAULTS[name]
            filled = batch.rows[name].fill_null(default.item())
            _extend_column(columns, name, filled.to_numpy().astype(default.dtype))
    value_counts = {}
    finish_calls = [(encoder, columns[name]) for name, encoder in zip(id_columns, encoders, strict=True)]
    for name, finished in zip(id_columns, executor.fetch_results(_finish_column, finish_calls), strict=True):
        value_counts[name], columns[name] = finished
    return columns, _PartStatistics(value_counts, rows_read, dropped, warnings, abstained_count)


def _extend_column(columns: Columns, name: str, values: NDArray[Any]) -> None:
    """Append in place. Concatenating a list of pieces would double the memory and fragment the heap."""
    length = len(columns.get(name, ()))
    if length:
        columns[name] = np.require(columns[name], requirements=["OWNDATA"])  # the first piece may be a view
        columns[name].resize(length + len(values), refcheck=False)
        columns[name][length:] = values
    else:
        columns[name] = values


def _finish_column(encoder: IdEncoder, codes: Ints) -> tuple[ValueCounts, Ints]:
    """Merge ids that differ only in surrounding whitespace, and return their counts and the new codes."""
    ids = encoder.finish_ids()
    if ids.dtype == pl.String and not (trimmed_ids := ids.str.strip_chars()).equals(ids):
        encoder = IdEncoder()
        codes = encoder.encode_ids(trimmed_ids)[codes]
        ids = encoder.finish_ids()
    return ValueCounts.from_codes(ids, codes), codes


def _recode_part(encoded_part: tuple[Columns, _PartStatistics], lookups: dict[str, Ints]) -> Columns:
    """Convert a part's local codes to the table's, in the narrowest type. A vote then takes one byte."""
    columns, _ = encoded_part
    narrow = {name: codes.astype(np.min_scalar_type(codes.max(initial=0))) for name, codes in lookups.items()}
    return {name: narrow[name][column] if name in narrow else column for name, column in columns.items()}
