"""Apply the options that change a sheet's rows: `where` filters them, and `split` expands their lists."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from troth.core.errors import InputError, mark_option
from troth.core.formatting import escape_control_characters, quote_value
from troth.io.converters.lists import split_lists
from troth.io.dataframes import to_text_series
from troth.io.inference.column_roles import find_role_columns, get_column_index
from troth.io.options import ReadOptions, split_option_list
from troth.io.readers.base import Chunk, ColumnSelection, Sheet
from troth.io.readers.derived_columns import DerivedSheet, build_wrapper_arguments

_FILTER_COLUMN = "(where)"  # the temporary name under which the filtered column is selected


@dataclass(frozen=True, kw_only=True)
class _FilteredSheet(DerivedSheet):
    """The rows of `base` whose cell in `input_column` is one of `accepted_values`, in any letter case."""

    accepted_values: tuple[str, ...]  # in lower case
    drop_reason: str

    def _allow_input_lists(self) -> Sheet:
        return replace(self.base, list_columns=self.list_columns - {self.input_column})

    def _to_base_selection(self, selection: ColumnSelection) -> ColumnSelection:
        return {**selection, _FILTER_COLUMN: self.input_column}

    def _transform_chunk(self, chunk: Chunk, selection: ColumnSelection) -> Chunk:
        cells = to_text_series(chunk.rows[_FILTER_COLUMN]).fill_null("").str.strip_chars()
        is_accepted = cells.str.to_lowercase().is_in(self.accepted_values)
        return replace(chunk, rows=chunk.rows.drop(_FILTER_COLUMN)).drop_rows(~is_accepted, self.drop_reason)


@dataclass(frozen=True, kw_only=True)
class _SplitSheet(DerivedSheet):
    """The sheet `base` with `split_columns` parsed as lists, and optionally a row for each member."""

    split_columns: tuple[int, ...]
    delimiter: str
    explodes: bool

    def _allow_input_lists(self) -> Sheet:
        return replace(self.base, list_columns=self.list_columns | set(self.split_columns))

    def _to_base_selection(self, selection: ColumnSelection) -> ColumnSelection:
        return {**selection, **{f"(split {index})": index for index in self.split_columns}}

    def _transform_chunk(self, chunk: Chunk, selection: ColumnSelection) -> Chunk:
        cells = {index: chunk.rows[f"(split {index})"] for index in self.split_columns}
        lists = {index: split_lists(column, self.delimiter) for index, column in cells.items()}
        list_columns = {name: lists[index] for name, index in selection.items() if index in lists}
        rows = chunk.rows.select(*selection).with_columns(**list_columns)
        if not self.explodes:
            return replace(chunk, rows=rows)
        lengths = lists[self.input_column].list.len().fill_null(0)
        for index, column in lists.items():
            message = (
                f"in column {quote_value(self.header[index])} does not have as many members as "
                f"{quote_value(self.header[self.input_column])}, which {mark_option('split')} requires."
            )
            chunk.raise_on_invalid(column.list.len().fill_null(0) != lengths, cells[index], message)
        row_indices = (
            pl.int_range(len(rows), eager=True).repeat_by(lengths.clip(1)).explode(empty_as_null=False)
        )
        members = {name: column.explode(empty_as_null=True) for name, column in list_columns.items()}
        return replace(
            chunk,
            rows=rows[row_indices].with_columns(**members),
            get_location=lambda row_index: chunk.get_location(row_indices[row_index]),
        )


def apply_row_options(sheets: Sequence[Sheet], options: ReadOptions) -> list[Sheet]:
    """Return `sheets` with the options `where` and `split` applied."""
    return [_split_cells(_filter_rows(sheet, options), options) for sheet in sheets]


def _filter_rows(sheet: Sheet, options: ReadOptions) -> Sheet:
    if options.where is None:
        return sheet
    column_name, separator, values = options.where.partition("=")
    if not separator:
        raise InputError(
            f"{mark_option('where')} must have the form COLUMN=VALUE,VALUE; got {quote_value(options.where)}."
        )
    return _FilteredSheet(
        **build_wrapper_arguments(sheet),
        input_column=get_column_index(sheet, column_name.strip(), "where"),
        accepted_values=tuple(value.strip().lower() for value in values.split(",")),
        drop_reason=f"not {escape_control_characters(options.where)}",
    )


def _split_cells(sheet: Sheet, options: ReadOptions) -> Sheet:
    """Split the listed columns in parallel. The value column alone stays a list, which is a set of tags."""
    indices = tuple(get_column_index(sheet, name, "split") for name in split_option_list(options.split))
    if not indices:
        return sheet
    schema = options.schema
    if options.is_matrix:
        raise InputError(f"{mark_option('split')} applies only to a long table.")
    is_value = indices == (find_role_columns(sheet, schema, options).get(schema.value_role),)
    return _SplitSheet(
        **build_wrapper_arguments(sheet),
        input_column=indices[0],
        split_columns=indices,
        delimiter=options.split_on or ",",
        explodes=not (is_value and schema.value_role in schema.list_roles),
    )
