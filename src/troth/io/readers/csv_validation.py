"""Handle rows of delimited text whose field count differs from the header's.

No library is used for this. Polars either rejects the whole file for one row with extra fields, or truncates
the row silently. Arrow cannot keep a row with missing fields or with trailing separators. Neither detects
that a missing field has shifted the later fields into the wrong columns.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from troth.core.arrays import Bools, Ints
from troth.core.errors import InputError, mark_option
from troth.core.formatting import escape_control_characters
from troth.core.read_summary import LocatedReason
from troth.io.readers.base import Chunk, ColumnSelection
from troth.io.readers.csv_tokenizer import StructuralIndex

# The problems that a row can have, as the summary's `dropped` and `doubts` name them.
_EXTRA_FIELDS = "more cells than the header"
_MISSING_FIELDS = "rows with fewer cells than the header"
_SHIFTED_FIELDS = "a cell missing from the middle"

_MAX_SHIFT_TEST_COLUMNS = 8  # bounds the cost of the test for shifted fields in a wide table

ColumnParser = Callable[[ColumnSelection], pl.DataFrame]  # parses any columns of the current block


@dataclass(frozen=True)
class FieldCountValidator:
    """Validates the blocks of one sheet in order, and records where each problem first occurred."""

    path: str  # of the sheet's file
    column_count: int  # of the header
    separator: str
    strict: bool  # whether many rows with extra fields raise InputError
    reasons_by_problem: dict[str, LocatedReason] = field(default_factory=dict)

    def validate_chunk(
        self,
        chunk: Chunk,
        content: bytes,
        structure: StructuralIndex,
        selection: ColumnSelection,
        parse_columns: ColumnParser,
        get_line_number: Callable[[int], int],
    ) -> Chunk:
        """Drop the rows with extra or shifted fields, and add a warning for rows that lack only last fields.

        `chunk` has the columns `selection` of the block `content`, which `structure` indexes.
        `get_line_number` maps an index into `chunk.rows` to the row's line number in the file.
        """
        # Row 0 of `structure` is the synthetic header. The masks below have one element for each chunk row.
        field_counts = structure.field_counts[1:]
        separator = self.separator.encode()
        has_extra_fields = structure.mark_rows_with_extra_fields(content, self.column_count, separator)[1:]
        self._validate_extra_field_rate(chunk, has_extra_fields)

        is_short = (field_counts > 1) & (field_counts < self.column_count)  # a blank line has one field
        is_shifted = np.zeros_like(is_short)
        if is_short.any():
            has_text = chunk.rows.select(pl.any_horizontal(pl.all() != "")).to_series().fill_null(False)
            is_short &= has_text.to_numpy()
            is_complete = field_counts == self.column_count
            is_shifted = self._mark_shifted_rows(is_short, is_complete, selection, parse_columns)

        lacks_last_fields = is_short & ~is_shifted
        if lacks_last_fields.any():
            reason_key = self._record_problem(_MISSING_FIELDS, lacks_last_fields, get_line_number)
            chunk = replace(chunk, warnings={reason_key: int(lacks_last_fields.sum())})
        if is_shifted.any():
            reason_key = self._record_problem(_SHIFTED_FIELDS, is_shifted, get_line_number)
            chunk = chunk.drop_rows(pl.Series(is_shifted), reason_key)
        if has_extra_fields.any():  # such a row is never short, and so never shifted
            reason_key = self._record_problem(_EXTRA_FIELDS, has_extra_fields, get_line_number)
            chunk = chunk.drop_rows(pl.Series(has_extra_fields[~is_shifted]), reason_key)
        return chunk

    def _record_problem(self, problem: str, has_problem: Bools, get_line_number: Callable[[int], int]) -> str:
        """Record where `problem` occurs, unless an earlier chunk had it, and return its key in the summary.

        All chunks of a sheet thus count a problem under one key.
        """
        if problem not in self.reasons_by_problem:
            line_number = get_line_number(int(has_problem.argmax()))
            self.reasons_by_problem[problem] = LocatedReason(problem, self.path, line_number)
        return self.reasons_by_problem[problem].to_key()

    def _validate_extra_field_rate(self, chunk: Chunk, has_extra_fields: Bools) -> None:
        """If `strict`, raise InputError when more than max(2, row_count // 10) rows have extra fields.

        Also raise if the first chunk with such rows has at least two rows and no valid one. Either case
        suggests that the whole file is being read with the wrong separator or header.
        """
        row_count = len(has_extra_fields)
        invalid_count = int(has_extra_fields.sum())
        are_all_invalid = invalid_count == row_count > 1 and _EXTRA_FIELDS not in self.reasons_by_problem
        if self.strict and (invalid_count > max(2, row_count // 10) or are_all_invalid):
            location = chunk.get_location(int(has_extra_fields.argmax()))
            separator_option = mark_option("separator", escape_control_characters(self.separator))
            raise InputError(
                f"{location}: this row and {invalid_count - 1:,} more have more cells than the header's "
                f"{self.column_count} with {separator_option}. Quote the cells that contain the separator, "
                "add the missing column names, or set another separator."
            )

    def _mark_shifted_rows(
        self, is_short: Bools, is_complete: Bools, selection: ColumnSelection, parse_columns: ColumnParser
    ) -> Bools:
        """Return a mask of the short rows in which a missing field has shifted a selected column's value.

        A value counts as shifted if its character class (see `_classify_characters`) occurs in the complete
        rows of the next column. A column is tested only if it shares no class with the next column.
        """
        is_shifted = np.zeros_like(is_short)
        tested_columns = [index for index in sorted(selection.values()) if index + 1 < self.column_count]
        tested_columns = tested_columns[:_MAX_SHIFT_TEST_COLUMNS]
        # If short rows outnumber complete ones, the file's writer omits empty fields at the end of a row.
        if not tested_columns or not 0 < is_short.sum() <= is_complete.sum():
            return is_shifted

        cells = parse_columns({str(index): index for left in tested_columns for index in (left, left + 1)})
        classes_by_column = {int(column.name): _classify_characters(column) for column in cells}
        for column_index in tested_columns:
            cell_classes = classes_by_column[column_index]
            expected_classes = set(np.unique(cell_classes[is_complete])) - {0}
            next_column_classes = set(np.unique(classes_by_column[column_index + 1][is_complete])) - {0}
            if expected_classes and expected_classes.isdisjoint(next_column_classes):
                fits_next_column = np.isin(cell_classes, list(next_column_classes))
                fits_this_column = np.isin(cell_classes, list(expected_classes))
                # A value that fits its column shows that no field to its left is missing.
                is_shifted = is_short & (is_shifted | fits_next_column) & ~fits_this_column
        return is_shifted


def _classify_characters(cells: pl.Series) -> Ints:
    """Return each cell's character class: 1 if it has letters, 2 if digits, 3 if both, and 0 if neither."""
    has_letters = cells.str.contains(r"\pL").fill_null(False).to_numpy()
    has_digits = cells.str.contains("[0-9]").fill_null(False).to_numpy()
    classes: Ints = has_letters + 2 * has_digits
    return classes
