"""Read data frames, arrays and rows that are already in memory. Their cells keep their types."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from troth.core.errors import InputError, format_retry_commands, mark_option
from troth.core.formatting import escape_control_characters
from troth.io.dataframes import is_pandas, to_series
from troth.io.options import ReadOptions
from troth.io.readers.base import SAMPLE_ROWS, Chunk, ColumnSelection, Sheet

# The column labels, which may have any type, and the columns, each of which may be any kind of sequence.
_LabeledColumns = tuple[list[Any], list[Any]]


@dataclass(frozen=True, kw_only=True)
class InMemorySheet(Sheet):
    """The caller's columns. Only selected columns are converted, so the others may hold any values."""

    columns: Sequence[Any]
    column_labels: Sequence[Any]  # the header before its conversion to text

    def iter_chunks(self, selection: ColumnSelection) -> Iterator[Chunk]:
        """Yield all rows as one chunk, whose locations are zero-based like the caller's indices."""
        columns = {name: self._convert_cells(self.columns[index], index) for name, index in selection.items()}
        yield Chunk(pl.DataFrame(columns), lambda row_index: f"{self.name}, row {row_index}")

    def read_sample(self, selection: ColumnSelection) -> pl.DataFrame:
        columns = {
            name: self._convert_cells(_take_first_cells(self.columns[index], SAMPLE_ROWS), index)
            for name, index in selection.items()
        }
        return pl.DataFrame(columns)

    def limit_rows(self, row_count: int) -> Sheet:
        return replace(self, columns=[_take_first_cells(cells, row_count) for cells in self.columns])

    def _convert_cells(self, cells: Any, column_index: int) -> pl.Series:
        return to_series(cells, self.header[column_index], column_index in self.list_columns)


def _take_first_cells(cells: Any, cell_count: int) -> Any:
    """Slice by position, also in a pandas Series, whose plain slices may go by label."""
    return getattr(cells, "iloc", cells)[:cell_count]


def open_in_memory(data: Any, roles: Sequence[str], options: ReadOptions) -> InMemorySheet:
    """Wrap a table or rows as a sheet. Unlabeled columns have `roles` in order, and then an optional role."""
    labels, columns = _extract_columns(data, roles, options)
    column_lengths = {len(column) for column in columns}
    if len(column_lengths) > 1:
        raise InputError(
            f"The table's columns differ in length, from {min(column_lengths):,} to {max(column_lengths):,}."
        )
    header = tuple(str(label).strip() for label in labels)
    return InMemorySheet(
        name="the table", format="table", header=header, columns=columns, column_labels=labels
    )


def _extract_columns(data: Any, roles: Sequence[str], options: ReadOptions) -> _LabeledColumns:
    """Split a Polars, pandas or Arrow table, a NumPy array, a mapping or an iterable of rows into columns."""
    if isinstance(data, pl.LazyFrame):
        try:
            data = data.collect()
        except pl.exceptions.PolarsError as error:
            cause = escape_control_characters(error)[:200]
            raise InputError(f"The LazyFrame cannot be collected: {cause}") from error
    if hasattr(data, "tocoo"):
        raise InputError(
            "A sparse matrix is ambiguous, because 0 may be a value or a missing value. "
            f"Pass its stored entries as rows of ({', '.join(roles)})."
        )
    if isinstance(data, Mapping) and data and all(isinstance(row, Mapping) for row in data.values()):
        if not options.is_matrix:
            raise InputError(
                "A dict of dicts is a matrix. "
                f"Pass {mark_option('wide', True)} or {mark_option('transpose', True)}."
            )
        data = [{"": row_id, **row} for row_id, row in data.items()]
    if is_pandas(data, "Series"):
        data = data.to_frame(roles[-1] if data.name is None else data.name)
    if is_pandas(data, "DataFrame"):
        return _extract_pandas_columns(data, roles, options)
    if not isinstance(data, pl.DataFrame | pl.Series) and hasattr(data, "__arrow_c_stream__"):
        data = pl.DataFrame(data)
    if isinstance(data, pl.DataFrame):
        return data.columns, data.get_columns()
    if isinstance(data, np.ndarray) and data.dtype.names:  # a structured array
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, np.ndarray) and data.ndim == 2:
        return _build_default_labels(data.shape[1], roles, options), list(np.asarray(data).T)
    if isinstance(data, Mapping) and all(_is_sequence(column) for column in data.values()):
        return list(data), list(data.values())
    if isinstance(data, Iterable) and not isinstance(data, Mapping | bytes):
        return _convert_rows_to_columns(data if isinstance(data, list) else list(data), roles, options)
    raise InputError(
        f"Cannot read an input of type {type(data).__name__}. Pass a path, a Polars, pandas or Arrow table, "
        f"or rows of ({', '.join(roles)})."
    )


def _extract_pandas_columns(frame: Any, roles: Sequence[str], options: ReadOptions) -> _LabeledColumns:
    """Return the columns of a pandas DataFrame, preceded by its index where that holds ids.

    The label "" marks the column that has a matrix's row ids.
    """
    labels = _flatten_column_labels(frame.columns)
    columns = [column for _, column in frame.items()]
    if labels == list(range(len(labels))) and not _has_numbered_columns(roles, options):
        labels = _build_default_labels(len(labels), roles, options)

    index = frame.index
    if options.is_matrix and index.nlevels > 1:
        row_role = roles[0 if options.transpose else 1]
        if not options.get_column_name(row_role):
            composite_ids = ["/".join(map(str, level_values)) for level_values in index]
            return ["", *labels], [composite_ids, *columns]

    named_levels = [
        level for level, name in enumerate(index.names) if name is not None and name not in labels
    ]
    if options.is_matrix and not named_levels and _has_row_ids_in_index(index, columns):
        return ["", *labels], [index.to_series(), *columns]

    index_labels = [index.names[level] for level in named_levels]
    if (
        options.is_matrix
        and len(named_levels) == 1
        and not (options.object or options.item or options.transpose)
    ):
        index_labels = [""]
    index_columns = [index.get_level_values(level).to_series() for level in named_levels]
    return [*index_labels, *labels], [*index_columns, *columns]


def _flatten_column_labels(column_index: Any) -> list[Any]:
    """Return the labels of a pandas column index. A MultiIndex's levels are joined with `/`.

    Constant levels are omitted, because `pivot` repeats the name of its values above every column.
    """
    labels = list(column_index)
    if column_index.nlevels == 1:
        return labels
    varying_levels = [
        level for level in range(column_index.nlevels) if len({label[level] for label in labels}) > 1
    ]
    levels = varying_levels or [-1]
    return ["/".join(filter(None, (str(label[level]) for level in levels))) for label in labels]


def _has_row_ids_in_index(index: Any, columns: list[Any]) -> bool:
    """Return whether the unnamed pandas index of a matrix holds its row ids.

    The default index does not. Other integers are left-over row numbers if the first column has unique text.
    """
    if np.array_equal(index, np.arange(len(index))):
        return False
    if index.dtype.kind not in "iu" or not columns:
        return True
    return not (columns[0].is_unique and columns[0].dtype.kind == "O")


def _convert_rows_to_columns(rows: list[Any], roles: Sequence[str], options: ReadOptions) -> _LabeledColumns:
    """Transpose rows that are all dataclasses, all mappings or all sequences.

    Sequences are labeled by a first row that spells `roles`, by their named tuple's fields, or by default.
    """
    if not rows:
        raise InputError("The input is empty: it has no rows.")
    row_types = set(map(type, rows))
    if any(hasattr(row_type, "columns") for row_type in row_types):
        raise InputError("The input is a list of tables. Concatenate them into one table first.")
    if all(map(is_dataclass, row_types)):
        rows = [{field.name: getattr(row, field.name) for field in fields(row)} for row in rows]
        row_types = {dict}
    if all(issubclass(row_type, Mapping) for row_type in row_types):
        labels = list(dict.fromkeys(key for row in rows for key in row))
        return labels, [[row.get(label) for row in rows] for label in labels]

    one_row_per_type = (next(row for row in rows if type(row) is row_type) for row_type in row_types)
    if not all(map(_is_sequence, one_row_per_type)):
        raise InputError(f"The rows must all be tuples of ({', '.join(roles)}), or all be dicts.")
    first_row = rows[0]
    if len(set(map(len, rows))) > 1:
        row_index = next(index for index, row in enumerate(rows) if len(row) != len(first_row))
        raise InputError(f"Row {row_index} has {len(rows[row_index])} cells, but row 0 has {len(first_row)}.")
    columns = [[row[index] for row in rows] for index in range(len(first_row))]
    if not options.is_matrix and [str(cell).lower() for cell in first_row[: len(roles)]] == list(roles):
        return list(first_row), [column[1:] for column in columns]
    field_names = list(getattr(first_row, "_fields", ()))
    return field_names or _build_default_labels(len(columns), roles, options), columns


def _build_default_labels(column_count: int, roles: Sequence[str], options: ReadOptions) -> list[Any]:
    """Return labels for unlabeled columns.

    A matrix gets zero-based numbers. A long table gets `roles`, and the schema's first non-numeric optional
    role for one more column. With any other column count, the options must refer to columns by number.
    """
    if options.is_matrix:
        return list(range(column_count))
    if column_count not in (len(roles), len(roles) + 1):
        if _has_numbered_columns(roles, options):
            return list(range(1, column_count + 1))
        if column_count == 2 and "loser" in options.schema.optional_roles:
            raise InputError(
                "Rows of 2 cells do not show which item won."
                + format_retry_commands([{"winner": 1, "loser": 2}, {"winner": 2, "loser": 1}])
            )
        raise InputError(
            f"Expected rows of ({', '.join(roles)}), but got rows of {column_count} cells. "
            f"For a matrix, pass {mark_option('wide', True)}."
        )
    schema = options.schema
    optional_roles = (role for role in schema.optional_roles if role not in schema.numeric_roles)
    return [*dict.fromkeys((*roles, *optional_roles, "time"))][:column_count]


def _has_numbered_columns(roles: Sequence[str], options: ReadOptions) -> bool:
    """Return whether an option refers to the column of one of `roles` by number, as in `source=2`."""
    return any((options.get_column_name(role) or "").isdecimal() for role in roles)


def _is_sequence(value: object) -> bool:
    """Return whether `value` can be indexed by position, like a list, array or series, and is not text."""
    return (
        hasattr(value, "__len__")
        and hasattr(value, "__getitem__")
        and not isinstance(value, str | bytes | Mapping)
    )
