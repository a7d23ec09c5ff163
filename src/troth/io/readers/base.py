"""The interface that every reader implements, and the validation that the readers share.

A `Sheet` is a header and rows of cells, from any kind of file or table. Its rows are read as `Chunk`s.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import polars as pl

from troth.core.errors import InputError, LimitError
from troth.core.formatting import quote_value
from troth.core.table import RowBatch
from troth.io import limits
from troth.io.converters.spreadsheet_text import restore_cell_text
from troth.io.inference.column_aliases import normalize_column_name
from troth.io.inference.header import MAX_HEADER_SEARCH_ROWS, find_header
from troth.io.options import ReadOptions
from troth.io.readers.files import InputFile

# The columns to read: each one's name in the output, and its index in the sheet's header.
ColumnSelection = Mapping[str, int]

SAMPLE_ROWS = 10_000  # the size of `read_sample` in a format with random access to rows
REPEATED_HEADER_REASON = "header repeated"  # a key of the summary's `dropped`
_MAX_HEADER_MATCH_COLUMNS = 8  # bounds the cost of the search for repeated headers in a wide table


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a sheet, with their locations in the input and the counts of dropped rows."""

    rows: pl.DataFrame
    get_location: Callable[[int], str]  # from an index into `rows` to text such as `in.csv, line 7`
    dropped: Mapping[str, int] = field(default_factory=dict)  # row counts by reason
    may_contain_commas: bool = True  # if False, the search for decimal commas is skipped
    warnings: Mapping[str, int] = field(default_factory=dict)  # counts of retained suspect rows, by reason
    abstained_count: int = 0  # rows whose value was the abstain marker, and is now null

    def drop_rows(self, mask: pl.Series, reason: str) -> "Chunk":
        """Return the chunk without the rows where `mask` is true, and count them under `reason`."""
        if not mask.any():
            return self
        is_retained = ~mask.fill_null(False)
        return replace(
            self,
            rows=self.rows.filter(is_retained),
            get_location=lambda row_index: self.get_location(is_retained.arg_true()[row_index]),
            dropped={**self.dropped, reason: self.dropped.get(reason, 0) + int(mask.sum())},
        )

    def assign_columns(self, **columns: pl.Series) -> "Chunk":
        """Return the chunk with `columns` added, or replaced if they exist."""
        return replace(self, rows=pl.DataFrame({**self.rows.to_dict(), **columns}))

    def raise_on_invalid(self, is_invalid: pl.Series, cells: pl.Series, message: str) -> None:
        """Raise InputError for the first row where `is_invalid` is true: `<location>: '<cell>' <message>`."""
        if is_invalid.any():
            row_index = is_invalid.arg_true()[0]
            raise InputError(f"{self.get_location(row_index)}: {quote_value(cells[row_index])} {message}")

    def to_batch(self) -> RowBatch:
        return RowBatch(self.rows, self.dropped, self.get_location, self.warnings, self.abstained_count)


@dataclass(frozen=True, kw_only=True)
class Sheet:
    """A table whose header is known, and whose columns are read on demand.

    A subclass implements `iter_chunks`. Sheets are pickled for a cluster's workers, and may be read any
    number of times. Columns are looked up by normalized name, so `Worker ID` matches `worker_id`.
    """

    name: str  # as shown in messages; for a file, its path
    format: str  # the summary's `format`, such as `csv`; `table` for data in memory
    header: tuple[str, ...]
    is_explicit: bool = True  # False if the file was discovered in a directory or an archive
    metadata: Mapping[str, Any] = field(default_factory=dict)  # inferred settings, for the summary
    list_columns: frozenset[int] = frozenset()  # the indices of the columns whose cells may be lists
    truncates_cells: bool = False  # for a sample of columns that may stay unused; see `limit_cell_sizes`

    def __post_init__(self) -> None:
        validate_column_count(self.name, len(self.header))

    def iter_chunks(self, selection: ColumnSelection) -> Iterator[Chunk]:
        """Yield the selected columns of all rows, in order. Cells from files are text."""
        raise NotImplementedError

    def read_sample(self, selection: ColumnSelection) -> pl.DataFrame:
        """Return the selected columns of the first rows, as many as are cheap to read."""
        return next(self.iter_chunks(selection)).rows

    def limit_cell_sizes(self, chunk: Chunk) -> Chunk:
        """Raise LimitError if a text cell exceeds MAX_CELL_BYTES or, with `truncates_cells`, truncate it."""
        if not self.truncates_cells:
            return validate_cell_sizes(chunk)
        max_characters = limits.MAX_CELL_BYTES // 4  # a character has up to 4 bytes
        oversized_columns = [column for column in chunk.rows if _mark_oversized_cells(column).any()]
        if not oversized_columns:
            return chunk
        truncated_columns = [column.str.head(max_characters) for column in oversized_columns]
        return replace(chunk, rows=chunk.rows.with_columns(truncated_columns))

    def limit_rows(self, row_count: int) -> "Sheet":
        """Return a sheet that has at least the first `row_count` rows, and may be cheaper to read."""
        return self

    def split_partitions(self) -> Sequence["Sheet"]:
        """Split the sheet into consecutive row ranges that different workers can read."""
        return [self]

    def read_columns(self, selection: ColumnSelection) -> pl.DataFrame:
        """Return the selected columns of all rows as one frame."""
        return pl.concat(chunk.rows for chunk in self.iter_chunks(selection))

    @property
    def is_in_memory(self) -> bool:
        return self.format == "table"

    @property
    def may_have_localized_numbers(self) -> bool:
        """Whether the format allows numbers with a decimal comma or with digit grouping."""
        return self.format in ("csv", "tsv", "xlsx")

    @cached_property
    def indices_by_name(self) -> dict[str, list[int]]:
        """The indices of the columns that have each normalized name."""
        indices_by_name: dict[str, list[int]] = {}
        for index, name in enumerate(self.header):
            indices_by_name.setdefault(normalize_column_name(name), []).append(index)
        return indices_by_name

    def find_column(self, *names: str) -> int | None:
        """Return the column index of the first of `names` that is in the header, or None."""
        for name in names:
            if indices := self.indices_by_name.get(normalize_column_name(name)):
                return indices[0]
        return None

    def find_columns(self, *names: str) -> list[int]:
        """Return the indices of all columns that have one of `names`, in the order of `names`."""
        return [
            index for name in names for index in self.indices_by_name.get(normalize_column_name(name), ())
        ]

    def has_columns(self, *names: str) -> bool:
        """Return whether all of `names` are in the header."""
        return all(normalize_column_name(name) in self.indices_by_name for name in names)

    def select_columns(self, **aliases_by_name: Sequence[str]) -> dict[str, int]:
        """Map each output name to the index of its first alias in the header; omit names that have none."""
        indices = {name: self.find_column(*aliases) for name, aliases in aliases_by_name.items()}
        return {name: index for name, index in indices.items() if index is not None}


@dataclass(frozen=True, kw_only=True)
class LoadedSheet(Sheet):
    """A sheet of a format that cannot be streamed, whose cells are therefore all in memory."""

    columns: Sequence[pl.Series] = ()
    row_noun: str = "row"  # what a location calls a row
    first_row_number: int = 1  # the one-based number in the file of the first data row

    def get_column(self, index: int) -> pl.Series:
        return self.columns[index]

    def iter_chunks(self, selection: ColumnSelection) -> Iterator[Chunk]:
        """Yield all rows as one chunk."""

        def get_location(row_index: int) -> str:
            return f"{self.name}, {self.row_noun} {row_index + self.first_row_number}"

        rows = pl.DataFrame({name: self.get_column(index) for name, index in selection.items()})
        chunk = self.limit_cell_sizes(Chunk(rows, get_location))
        has_header_row = self.first_row_number > 1
        yield drop_repeated_headers(chunk, self.header, selection) if has_header_row else chunk


def build_sheet_from_grid(
    file: InputFile, format: str, columns: Sequence[pl.Series], options: ReadOptions
) -> LoadedSheet:
    """Build a sheet from text columns that still include the header and any title rows.

    Columns that are entirely null are dropped.
    """
    columns = [column for column in columns if column.count()]
    leading_rows = zip(*(column.head(MAX_HEADER_SEARCH_ROWS).to_list() for column in columns), strict=True)
    header, first_data_row = find_header(list(leading_rows), options)
    if format == "xlsx":
        columns = list(map(restore_cell_text, columns))
    return LoadedSheet(
        name=file.name,
        format=format,
        header=header,
        is_explicit=file.is_explicit,
        metadata={"rows_above_header": first_data_row - 1} if first_data_row > 1 else {},
        columns=[column[first_data_row:] for column in columns],
        first_row_number=first_data_row + 1,
    )


def validate_cell_count(file_name: str, row_count: int, column_count: int) -> None:
    """Raise LimitError if a dense grid of this shape would exceed MAX_GRID_CELLS."""
    if row_count * column_count > limits.MAX_GRID_CELLS:
        raise LimitError(
            f"{file_name} exceeds the limit of {limits.MAX_GRID_CELLS:,} cells, including empty ones. "
            "Delete any cells outside the table, or save it as CSV."
        )


def validate_column_count(file_name: str, column_count: int) -> None:
    """Raise LimitError if `column_count` exceeds MAX_COLUMNS."""
    if column_count > limits.MAX_COLUMNS:
        raise LimitError(
            f"{file_name} exceeds the limit of {limits.MAX_COLUMNS:,} columns. Use a long table."
        )


def validate_cell_sizes(chunk: Chunk) -> Chunk:
    """Return `chunk` unchanged; raise LimitError if a text cell exceeds MAX_CELL_BYTES."""
    for column in chunk.rows:
        is_oversized = _mark_oversized_cells(column)
        if is_oversized.any():
            location = chunk.get_location(is_oversized.arg_true()[0])
            limit = limits.format_byte_size(limits.MAX_CELL_BYTES)
            raise LimitError(f"{location}: a cell exceeds the limit of {limit}.")
    return chunk


def _mark_oversized_cells(column: pl.Series) -> pl.Series:
    """Return whether each cell exceeds MAX_CELL_BYTES, or an empty mask if `column` is not text."""
    if column.dtype != pl.String:
        return pl.Series(dtype=pl.Boolean)
    return column.str.len_bytes() > limits.MAX_CELL_BYTES


def drop_repeated_headers(chunk: Chunk, header: Sequence[str], selection: ColumnSelection) -> Chunk:
    """Drop the rows that equal `header` in the selected columns, as occur in concatenated files.

    Raises InputError if a row has three or more of the header's names in another order, because the rows
    after it would be read into the wrong columns.
    """
    output_names = [name for name, index in selection.items() if header[index]][-_MAX_HEADER_MATCH_COLUMNS:]
    if len(output_names) < 2:
        return chunk
    header_names = [header[selection[name]] for name in output_names]
    # Fast path: a repeated header in any order has the last name in one of the columns.
    if not any((chunk.rows[name] == header_names[-1]).any() for name in output_names):
        return chunk

    row_cells = pl.concat_list(pl.col(name).str.strip_chars(" \ufeff") for name in output_names)
    is_header, is_permutation = chunk.rows.select(
        is_header=row_cells == header_names, is_permutation=row_cells.list.sort() == sorted(header_names)
    )
    is_reordered_header = is_permutation & ~is_header
    if len(output_names) > 2 and is_reordered_header.any():
        raise InputError(
            f"{chunk.get_location(is_reordered_header.arg_true()[0])}: the header is repeated with its "
            "columns in another order. Pass the tables as separate files."
        )
    return chunk.drop_rows(is_header, REPEATED_HEADER_REASON)
