"""Builds the claim network for tags, spans and boxes, where a source gives any number of parts for an object.

A fact is then a label with coordinates. The last value is null. With coordinates it denotes a part without a
label, and without them it records that the source saw the object and marked nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from troth.core.arrays import Ints, compute_group_offsets, mark_run_starts
from troth.core.duplicates import DuplicateCounts, build_read_summary, select_latest_rows
from troth.core.errors import InputError
from troth.core.executor import Executor
from troth.core.id_encoding import Columns, encode_table
from troth.core.normalization import MergedSpellings, merge_equivalent_values
from troth.core.sharding import partition_rows
from troth.core.table import InputTable, RowBatch, TablePart
from troth.core.value_counts import ValueCounts
from troth.truth.claims import (
    MAX_DENSE_VALUES,
    MULTI_VALUE_HINT,
    Claims,
    ClaimShard,
    record_merged_spellings,
    sort_claim_ids,
)

_MAX_COORDINATE = 1e15  # in absolute value; float64 holds every integer up to here exactly
_LIST_START_COLUMN = "opens_list"  # 1 in the row of each list's first element, and otherwise 0


def build_structured_claims(
    table: InputTable,
    executor: Executor,
    exact: bool,
    coordinates: Sequence[str],
    prefer_integers: bool = False,
) -> Claims:
    """Encode and shard the parts. With `prefer_integers`, coordinates that are all integral are Int64."""
    if not {*coordinates} <= {*table.roles}:
        raise InputError(f"{table.name} needs the numeric columns {', '.join(coordinates)}.")
    numeric_columns = (_LIST_START_COLUMN,) if table.list_roles and not coordinates else tuple(coordinates)
    exploded = replace(
        table, parts=[partial(_iter_exploded_batches, part, coordinates) for part in table.parts]
    )
    encoded = encode_table(
        exploded, ("source", "object", "value"), executor, numeric_columns, nullable_columns=("value",)
    )
    values, value_codes, merged = _encode_labels(encoded.value_counts.pop("value"), exact)
    sources, objects, lookups = sort_claim_ids(encoded, value_codes)
    cell_count = len(sources) * min(len(values), MAX_DENSE_VALUES)
    shards, duplicates = partition_rows(
        encoded, "object", cell_count, lookups, _build_shard, len(sources), tuple(coordinates)
    )
    read_summary = build_read_summary(table, encoded, duplicates, MULTI_VALUE_HINT)
    record_merged_spellings(read_summary, merged)
    use_integers = prefer_integers and all(shards.iter_results(_has_integer_coordinates))
    return Claims(
        shards,
        sources,
        objects,
        values.alias("value"),
        read_summary,
        exact,
        dict.fromkeys(coordinates, pl.Int64() if use_integers else pl.Float64()),
    )


def explode_parts(batch: RowBatch, coordinates: Sequence[str]) -> RowBatch:
    """Validate the coordinates, and return one row for each element of a list in `value`.

    An empty list becomes one row with a null value. A null list of tags is no answer, and is dropped.
    """
    rows = batch.rows
    dropped = dict(batch.dropped)
    if "value" not in rows:
        rows = rows.with_columns(value=None)
    if coordinates:
        rows = rows.with_columns(pl.col(*coordinates).fill_nan(None))
        _validate_coordinates(replace(batch, rows=rows), coordinates)
        rows = rows.with_columns(value=pl.when(pl.col(coordinates[0]).is_not_null()).then("value"))
    if isinstance(rows.schema["value"], pl.List):
        null_count = rows["value"].null_count()
        if null_count and not coordinates:
            rows = rows.drop_nulls("value")
            dropped["empty value"] = dropped.get("empty value", 0) + null_count
        rows = rows.with_row_index(_LIST_START_COLUMN).explode("value", empty_as_null=True)
        rows = rows.with_columns(pl.col(_LIST_START_COLUMN).is_first_distinct().cast(pl.Float64))
    if rows.schema["value"] == pl.Null:
        rows = rows.cast({"value": pl.String})
    return RowBatch(rows, dropped, warnings=batch.warnings)


def _iter_exploded_batches(table_part: TablePart, coordinates: Sequence[str]) -> Iterator[RowBatch]:
    return (explode_parts(batch, coordinates) for batch in table_part())


def _validate_coordinates(batch: RowBatch, coordinates: Sequence[str]) -> None:
    """Raise InputError for a row whose coordinates are incomplete, too large, reversed or of zero extent.

    `coordinates` lists the lower bounds and then the upper bounds.
    """
    dimension_count = len(coordinates) // 2
    columns = pl.col(*coordinates)
    is_incomplete = pl.any_horizontal(columns.is_null()) & pl.any_horizontal(columns.is_not_null())
    is_too_large = pl.any_horizontal(columns.abs() > _MAX_COORDINATE)
    violations = {
        "Give all coordinates, or none if nothing was marked": is_incomplete,
        f"No coordinate may lie beyond ±{_MAX_COORDINATE:.0e}": is_too_large,
    }
    for low, high in zip(coordinates[:dimension_count], coordinates[dimension_count:], strict=True):
        rule = f"The range is reversed or empty: {high} must be greater than {low}"
        violations[rule] = pl.col(high) <= pl.col(low)
    for rule, is_invalid in zip(violations, batch.rows.select(**violations), strict=True):
        if is_invalid.any():
            row_index = is_invalid.arg_true()[0]
            row = batch.rows.select(coordinates).row(row_index, named=True)
            cells = ", ".join(
                f"{name} is empty" if value is None else f"{name} is {value:.15g}"
                for name, value in row.items()
            )
            location = f"{batch.get_location(row_index)}: " if batch.get_location else "In one row, "
            raise InputError(f"{location}{cells}. {rule}.")


def _encode_labels(value_counts: ValueCounts, exact: bool) -> tuple[pl.Series, Ints, MergedSpellings]:
    """Apply `merge_equivalent_values` to the non-empty labels, and append null as the label of the others.

    Return the labels, the final code of each raw value, and what was merged.
    """
    raw_values = value_counts.values
    if raw_values.dtype.is_float():
        raw_values = raw_values.fill_nan(None)
    is_nonempty = (raw_values.cast(pl.String) != "").fill_null(False).to_numpy()
    label_indices = np.flatnonzero(is_nonempty & (value_counts.counts > 0))
    if not len(label_indices):
        return raw_values.clear(1), np.zeros(len(raw_values), np.int32), MergedSpellings()
    label_counts = ValueCounts(raw_values.gather(label_indices), value_counts.counts[label_indices])
    labels, label_codes, merged = merge_equivalent_values(label_counts, exact)
    value_codes = np.full(len(raw_values), len(labels), np.int32)
    value_codes[label_indices] = label_codes
    return pl.concat([labels, labels.clear(1)]), value_codes, merged


def _build_shard(
    rows: Columns, first_object: int, object_count: int, source_count: int, coordinates: tuple[str, ...]
) -> tuple[ClaimShard, DuplicateCounts]:
    """Group the rows into facts by object, label and coordinates, keeping one claim for each source."""
    row_count = len(rows["object"])
    withdrawn_count = 0
    if _LIST_START_COLUMN in rows:
        rows, withdrawn_count = _select_latest_lists(rows, source_count)
    fact_keys = [
        rows["object"],
        rows["value"],
        *(np.nan_to_num(rows[name], nan=np.inf) for name in coordinates),
    ]
    order = np.lexsort([rows["source"], *fact_keys[::-1]])
    is_fact_start = np.any([mark_run_starts(key[order]) for key in fact_keys], 0)
    is_claim_start = is_fact_start | mark_run_starts(rows["source"][order])
    fact_rows = order[is_fact_start]
    claim_rows = order[is_claim_start]
    coordinate_columns = (rows[name][fact_rows] + 0.0 for name in coordinates)  # turns -0.0 into 0.0
    shard = ClaimShard(
        first_object=first_object,
        n_sources=source_count,
        object_offsets=compute_group_offsets(rows["object"][fact_rows], object_count),
        fact_value=rows["value"][fact_rows].astype(np.int32),
        fact_offsets=np.append(np.flatnonzero(is_fact_start[is_claim_start]), len(claim_rows)).astype(
            np.int32
        ),
        claim_source=rows["source"][claim_rows],
        fact_coordinates=np.column_stack([np.zeros((len(fact_rows), 0)), *coordinate_columns]),
    )
    duplicates = DuplicateCounts(
        identical=row_count - len(claim_rows) - withdrawn_count,
        conflicting=withdrawn_count,
        unordered=0 if "time" in rows else withdrawn_count,
    )
    return shard, duplicates


def _select_latest_lists(rows: Columns, source_count: int) -> tuple[Columns, int]:
    """Keep the rows of each source's latest list for each object, since a list is a complete answer.

    Also return the number of dropped rows whose tag is absent from the latest list.
    """
    pair_keys = rows["object"].astype(np.int64) * source_count + rows["source"]
    is_list_start = rows[_LIST_START_COLUMN] == 1
    first_rows = {name: column[is_list_start] for name, column in rows.items()}
    latest_lists, _ = select_latest_rows(pair_keys[is_list_start], first_rows, "value")
    is_latest_list = np.zeros(np.count_nonzero(is_list_start), bool)
    is_latest_list[latest_lists] = True
    is_retained = is_latest_list[np.cumsum(is_list_start) - 1]
    if is_retained.all():
        return rows, 0
    tag_keys = pair_keys + 1j * rows["value"]  # a complex number packs two keys into one
    withdrawn_count = int((~np.isin(tag_keys[~is_retained], tag_keys[is_retained])).sum())
    return {name: column[is_retained] for name, column in rows.items()}, withdrawn_count


def _has_integer_coordinates(shard: ClaimShard) -> bool:
    return shard.fact_coordinates is not None and not (shard.fact_coordinates % 1 > 0).any()
