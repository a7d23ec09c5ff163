"""Reads the argument `by`: a column of the claims, or a mapping, table or file of objects and slices."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from troth.core.errors import InputError, LimitError, mark_option
from troth.core.executor import Executor, scatter_values
from troth.core.formatting import format_count, quote_value
from troth.core.id_index import get_indexer
from troth.core.schema import Schema
from troth.core.table import InputTable, RowBatch, TablePart
from troth.io import ReadOptions, read_side_table, read_table
from troth.io.dataframes import to_text_series
from troth.io.inference.column_aliases import ALIASES_BY_ROLE
from troth.truth.slices.questions import find_questions

MAX_SLICES = 1000

_SLICE_ROLE = "by"  # named like the option, so that the readers' errors refer to it
_SLICE_ALIASES = ("slice", "system", "group")


class SlicedTable(NamedTuple):
    """The claims, with what `by` says about their objects."""

    table: InputTable
    object_slices: pl.DataFrame | None = None  # `object` and `slice`, with distinct objects
    column_name: str | None = None  # if `by` names a column of the claims


def read_sliced_table(
    data: Any,
    schema: Schema,
    options: ReadOptions,
    by: Any,
    executor: Executor,
    previous_summary: Mapping[str, Any] | None = None,
) -> SlicedTable:
    """Read the claims as `read_table` does, and the slices that `by` gives, if it is not None.

    If one id occurs in several slices of a column, as a prompt does when several systems answer it, every
    object's id becomes `id/slice`. So it does if that happened in the fit of `previous_summary`.
    """
    if not is_column_name(by):
        table = read_table(data, schema, options, previous_summary)
        return SlicedTable(table, None if by is None else _read_slice_table(by, options))
    sliced_schema = replace(schema, optional_roles=(*schema.optional_roles, _SLICE_ROLE))
    table = read_table(data, sliced_schema, options.merge_keywords({_SLICE_ROLE: by}), previous_summary)
    table = replace(table, schema=schema)
    columns = table.metadata["columns"]
    if _SLICE_ROLE not in columns:
        return SlicedTable(table, _read_export_questions(table, by, executor), by)
    column_name = columns[_SLICE_ROLE]
    for role in schema.triple_roles:
        if columns.get(role) == column_name:
            raise InputError(
                f"{mark_option('by')} must name a column that groups the objects, but "
                f"{quote_value(column_name)} is the {role} column."
            )
    pairs = _read_distinct_rows(table, ["object", _SLICE_ROLE], executor).rename({_SLICE_ROLE: "slice"})
    was_split = previous_summary is not None and is_split_by_slice(previous_summary)
    if was_split or pairs["object"].n_unique() < len(pairs):
        pairs = pairs.with_columns(object=_join_ids(pairs["object"], pairs["slice"]))
        split_names = [*table.metadata.get("objects_split_by", ()), column_name]
        table = replace(
            table,
            parts=[partial(_iter_split_batches, part) for part in table.parts],
            metadata={**table.metadata, "objects_split_by": split_names},
        )
    return SlicedTable(table, pairs, column_name)


def is_split_by_slice(summary: Mapping[str, Any]) -> bool:
    """Return whether `read_sliced_table` appended the slice to the ids of the input of `summary`."""
    columns = summary.get("columns", {})
    column_name = columns.get(_SLICE_ROLE)
    return column_name in summary.get("objects_split_by", ()) and column_name not in columns["object"].split(
        ","
    )


def build_side_table_options(options: ReadOptions, summary: Mapping[str, Any]) -> ReadOptions:
    """Return `options`, changed so that a table of true values gets the same ids as the claims."""
    if not is_split_by_slice(summary):
        return options
    return options.merge_keywords({"object": [summary["columns"][role] for role in ("object", _SLICE_ROLE)]})


def align_slices(object_slices: pl.DataFrame, objects: pl.Series) -> pl.Series:
    """Return the slice of each of the sorted `objects`. Raise an error for a missing or excess slice."""
    object_indices = get_indexer(objects, object_slices["object"])
    is_claimed = object_indices >= 0
    names = object_slices["slice"].filter(is_claimed)
    if names.dtype in (pl.Categorical, pl.Enum):
        names = names.cast(pl.String)
    row_indices = (
        pl.Series(dtype=pl.UInt32).clear(len(objects)).scatter(object_indices[is_claimed], range(len(names)))
    )
    aligned = names.gather(row_indices)
    if missing_count := aligned.null_count():
        example = quote_value(objects.filter(aligned.is_null())[0])
        raise InputError(
            f"{mark_option('by')} gives no slice for {format_count(missing_count, 'object')}, "
            f"such as {example}. Every object needs one."
        )
    if (slice_count := aligned.n_unique()) > MAX_SLICES:
        raise LimitError(
            f"{mark_option('by')} gives {slice_count:,} slices, above the limit of {MAX_SLICES:,}."
        )
    return aligned


def is_column_name(by: Any) -> bool:
    """Return whether `by` is text that is not the path of a file. A path must have a suffix."""
    return isinstance(by, str) and not (Path(by).suffix and Path(by).expanduser().is_file())


def _read_slice_table(by: Any, options: ReadOptions) -> pl.DataFrame:
    if isinstance(by, list | tuple) and all(isinstance(name, str) for name in by):
        raise InputError(f"{mark_option('by')} takes one column name, or a mapping from object to slice.")
    key_name = (options.object or "object").split(",")[0]
    aliases = (("object", key_name, *ALIASES_BY_ROLE["object"], "id"), _SLICE_ALIASES)
    return read_side_table(by, "object", "slice", options, column_aliases=aliases)


def _read_export_questions(table: InputTable, by: str, executor: Executor) -> pl.DataFrame:
    """Return each object of a labelling tool's export with its question, which is all that `by` can name."""
    question_names = table.metadata.get("questions", ())
    if by.lower() != "question" or len(question_names) < 2:
        advice = f" or {mark_option('by', 'question')}" if len(question_names) > 1 else ""
        raise InputError(
            f"{mark_option('by')} cannot name a column of this {table.metadata['format']} input. "
            f"Give it a table of object and slice{advice}."
        )
    objects = _read_distinct_rows(table, ["object"], executor)["object"]
    return pl.DataFrame({"object": objects, "slice": find_questions(objects, question_names)})


def _read_distinct_rows(table: InputTable, columns: list[str], executor: Executor) -> pl.DataFrame:
    """Return the distinct trimmed rows of `columns` that have no empty cell."""
    frames = scatter_values(executor, table.parts).iter_results(_read_distinct_part_rows, columns)
    rows = pl.concat([frame for part_frames in frames for frame in part_frames], how="vertical_relaxed")
    rows = rows.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    return (
        rows.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
        .fill_nan(None)
        .drop_nulls()
        .unique()
    )


def _read_distinct_part_rows(part: TablePart, columns: list[str]) -> list[pl.DataFrame]:
    return [batch.rows.select(columns).unique() for batch in part()]


def _iter_split_batches(part: TablePart) -> Iterator[RowBatch]:
    for batch in part():
        rows = batch.rows
        yield replace(batch, rows=rows.with_columns(object=_join_ids(rows["object"], rows[_SLICE_ROLE])))


def _join_ids(objects: pl.Series, slices: pl.Series) -> pl.Series:
    """Return ids like those of a composite key: `object/slice`, or the object alone if the slice is empty."""
    object_ids, slice_ids = (
        to_text_series(ids).str.strip_chars().replace("", None) for ids in (objects, slices)
    )
    return pl.select(pl.coalesce(object_ids + "/" + slice_ids, object_ids)).to_series()
