"""Partitions encoded rows into shards, each of which holds all rows of some objects or voters."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np

from troth.core.arrays import Ints
from troth.core.duplicates import DuplicateCounts
from troth.core.executor import Shards
from troth.core.id_encoding import Columns, EncodedTable, concatenate_columns
from troth.core.progress import report_progress

Shard = TypeVar("Shard")

MIN_SHARD_ROWS = 125_000  # below this, a thread costs more than it saves
TARGET_SHARD_ROWS = 4_000_000  # keeps a shard's temporary arrays small beside the whole input
ROWS_PER_CELL = 3  # rows in a shard for each cell of the parameter tables, which every shard reads and writes
MAX_SHARDS = 128


def choose_shard_count(row_count: int, cell_count: int) -> int:
    """Return 1 or an even number. It depends on the data alone, so sums have one order on any machine."""
    max_count = min(row_count // MIN_SHARD_ROWS, MAX_SHARDS)
    min_count = min(row_count // TARGET_SHARD_ROWS + 1, 16)
    shard_count = min(max(row_count // (ROWS_PER_CELL * cell_count), min_count, 2), max_count)
    return shard_count + shard_count % 2 if shard_count > 1 else 1


def partition_rows(
    encoded: EncodedTable,
    partition_column: str,
    cell_count: int,
    lookups: Columns,
    build: Callable[..., tuple[Shard, DuplicateCounts]],
    *args: Any,
) -> tuple[Shards[Shard], DuplicateCounts]:
    """Return shards of about equal size, each from `build(rows, first_id, id_count, *args)`.

    A shard gets all rows of `id_count` consecutive ids of `partition_column`, in file order, with those ids
    renumbered from 0. `cell_count` is the size of the parameter tables that an iteration reads and writes.
    `lookups` map each column's provisional codes to final codes.
    """
    report_progress("Indexing")
    rows_per_id = np.bincount(lookups[partition_column], encoded.value_counts.pop(partition_column).counts)
    bounds = _compute_shard_bounds(rows_per_id, cell_count)
    del rows_per_id
    shard_count = len(bounds) - 1
    shard_by_code = np.repeat(np.arange(shard_count, dtype=np.uint8), np.diff(bounds))[
        lookups[partition_column]
    ]
    assigned_parts = encoded.parts.map(_assign_rows_to_shards, partition_column, shard_by_code)
    built = assigned_parts.repartition(
        shard_count, _select_shard_rows, _build_shard, bounds, partition_column, lookups, build, args
    )
    return built.map(itemgetter(0)), built.sum(itemgetter(1))


def _compute_shard_bounds(rows_per_id: Ints, cell_count: int) -> Ints:
    """Return the first id of each shard, followed by the number of ids."""
    cumulative_rows = np.cumsum(rows_per_id)
    shard_count = choose_shard_count(int(cumulative_rows[-1]), cell_count)
    row_quantiles = cumulative_rows[-1] * np.arange(1, shard_count) / shard_count
    return np.unique([0, *np.searchsorted(cumulative_rows, row_quantiles) + 1, len(cumulative_rows)])


def _assign_rows_to_shards(part: Columns, partition_column: str, shard_by_code: Ints) -> tuple[Columns, Ints]:
    """Return the part with the shard index of each of its rows."""
    return part, shard_by_code.take(part[partition_column])


def _select_shard_rows(assigned_part: tuple[Columns, Ints], shard_index: int) -> Columns:
    part, shard_by_row = assigned_part
    is_in_shard = shard_by_row == shard_index
    if is_in_shard.all():
        return part
    rows = np.flatnonzero(is_in_shard)
    return {name: column.take(rows) for name, column in part.items()}


def _build_shard(
    shard_index: int,
    pieces: list[Columns],
    bounds: Ints,
    partition_column: str,
    lookups: Columns,
    build: Callable[..., tuple[Shard, DuplicateCounts]],
    args: tuple[Any, ...],
) -> tuple[Shard, DuplicateCounts]:
    """Concatenate a shard's pieces, convert their codes to final codes, and call `build`."""
    rows = concatenate_columns(pieces)
    for name, lookup in lookups.items():
        rows[name] = lookup.take(rows[name])
    first_id = int(bounds[shard_index])
    end_id = int(bounds[shard_index + 1])
    rows[partition_column] -= first_id
    return build(rows, first_id, end_id - first_id, *args)
