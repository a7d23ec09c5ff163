"""Read the first rows of an input as text, for the checks of its columns."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import accumulate

import polars as pl

from troth.core.errors import InputError
from troth.core.formatting import quote_value
from troth.io.converters.lists import contains_lists
from troth.io.dataframes import to_text_series
from troth.io.readers.base import Sheet

# These limits bound the cost of inference.
_MAX_SAMPLED_SHEETS = 20
_BASIC_SAMPLE_ROWS = 2000  # for each sheet
_EXTENDED_SAMPLE_ROWS = 50_000  # for all sheets together

# The first cells of each column by its index, as trimmed text with null for an empty cell.
ColumnSamples = Mapping[int, pl.Series]


class RowSample:
    """The first rows of sheets that have the same header, as trimmed text with null for an empty cell.

    `sample[index]` is the column at that index of the header. A column of an in-memory table that cannot be
    converted is omitted, which `index in sample` tests. With `extended`, more rows are read.
    A column is converted to text when it is first used.
    """

    def __init__(self, sheets: Sequence[Sheet], column_indices: Iterable[int], extended: bool) -> None:
        selection = {str(index): index for index in column_indices}
        self._sheets = [
            replace(sheet, list_columns=frozenset(selection.values()), truncates_cells=True)
            for sheet in sheets[:_MAX_SAMPLED_SHEETS]
        ]
        self._has_all_sheets = len(sheets) <= _MAX_SAMPLED_SHEETS
        row_limit = _EXTENDED_SAMPLE_ROWS // len(self._sheets) if extended else _BASIC_SAMPLE_ROWS
        self._raw_frames = []
        for sheet in self._sheets:
            if sheet.is_in_memory:
                sheet = sheet.limit_rows(row_limit)
                selection = {name: index for name, index in selection.items() if _is_readable(sheet, index)}
            rows = next(sheet.iter_chunks(selection)).rows if extended else sheet.read_sample(selection)
            self._raw_frames.append(rows.head(row_limit))
        self._columns: dict[int, pl.Series] = {}

    @cached_property
    def frame(self) -> pl.DataFrame:
        """The sampled rows. The name of each column is its index in the header."""
        return pl.DataFrame([self[int(name)] for name in self._raw_frames[0].columns])

    @cached_property
    def is_complete(self) -> bool:
        """Whether the sample contains every row of every sheet."""
        selection = {"cells": int(self._raw_frames[0].columns[0])}
        chunks = (chunk for sheet in self._sheets for chunk in sheet.iter_chunks(selection))
        row_counts = accumulate(len(chunk.rows) for chunk in chunks)
        return self._has_all_sheets and all(row_count <= self.row_count for row_count in row_counts)

    def __getitem__(self, column_index: int) -> pl.Series:
        if column_index not in self._columns:
            pieces = [to_trimmed_text(rows[str(column_index)]) for rows in self._raw_frames]
            self._columns[column_index] = pl.concat(pieces)
        return self._columns[column_index]

    def __contains__(self, column_index: int) -> bool:
        return str(column_index) in self._raw_frames[0]

    @property
    def row_count(self) -> int:
        return sum(map(len, self._raw_frames))

    def count_distinct(self, *column_indices: int) -> int:
        """Count the distinct combinations of values in the given columns, with null as a value."""
        columns = [self[index] for index in dict.fromkeys(column_indices)]
        return pl.DataFrame(columns).n_unique() if self.row_count else 0

    def are_one_to_one(self, first_index: int, second_index: int) -> bool:
        """Return whether the values of two columns correspond one to one, in the rows that have both.

        A partial sample is no evidence if the columns are constant in it, or different in every row.
        """
        pairs = pl.DataFrame({"first": self[first_index], "second": self[second_index]}).drop_nulls()
        pair_count = pairs.n_unique() if len(pairs) else 0
        is_bijective = 0 < pair_count == pairs["first"].n_unique() == pairs["second"].n_unique()
        return is_bijective and (1 < pair_count < len(pairs) or self.is_complete)

    def share_values(self, column_indices: Sequence[int]) -> bool:
        """Return whether there are two columns, and the second repeats the values of the first."""
        if len(column_indices) != 2:
            return False
        first_cells, second_cells = (self[index].drop_nulls() for index in column_indices)
        shared_count = second_cells.is_in(first_cells.implode()).sum()
        return shared_count > min(len(first_cells), len(second_cells) / 2)

    def has_lists(self, column_index: int) -> bool:
        """Return whether a column holds lists or list literals."""
        return any(contains_lists(rows[str(column_index)]) for rows in self._raw_frames)

    def may_have_lists(self, column_index: int, delimiters: str) -> bool:
        """Return whether a column has a list type, or a cell with a bracket or one of `delimiters`."""
        pattern = "|".join(map(pl.escape_regex, "[" + delimiters))
        return any(
            cells.dtype == pl.List or (cells.dtype == pl.String and cells.str.contains(pattern).any())
            for cells in (rows[str(column_index)] for rows in self._raw_frames)
        )

    def is_text(self, column_index: int) -> bool:
        return all(rows.schema[str(column_index)] == pl.String for rows in self._raw_frames)

    def is_free_text(self, column_index: int) -> bool:
        """Return whether most cells of a column are distinct and have at least five words."""
        is_sentence = self[column_index].drop_nulls().unique().str.count_matches(" ") >= 4
        return is_sentence.sum() > 0.8 * self[column_index].count()

    def format_values(self, column_index: int) -> str:
        return format_first_values(self[column_index]) if column_index in self else "(not sampled)"

    def is_categorical(self, column_index: int) -> bool:
        """Return whether a column is over half filled, varies and repeats values, as ids and labels do."""
        is_filled = self[column_index].count() > self.row_count / 2
        return is_filled and 1 < self.count_distinct(column_index) <= 0.8 * self.row_count


def format_first_values(cells: pl.Series) -> str:
    """Return the first three distinct values, quoted for a message."""
    values = cells.drop_nulls().unique(maintain_order=True).head(3)
    return ", ".join(quote_value(value, 24) for value in values) or "(empty)"


def _is_readable(sheet: Sheet, column_index: int) -> bool:
    with suppress(InputError):
        return sheet.read_sample({"cells": column_index}).width > 0
    return False


def to_trimmed_text(cells: pl.Series) -> pl.Series:
    """Convert cells to trimmed text, with `[a,b]` for a list and null for an empty cell."""
    if cells.dtype == pl.List:
        texts = ("[" + cells.list.join(",") + "]").alias(cells.name)
    else:
        texts = to_text_series(cells)
    return texts.str.strip_chars().replace("", None)
