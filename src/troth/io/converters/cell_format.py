"""The cell conversions of one sheet, which long tables and matrices share."""

from dataclasses import dataclass

from troth.io.converters.lists import parse_lists
from troth.io.converters.numbers import (
    clear_abstentions,
    convert_float_column,
    mark_abstentions,
    normalize_number_column,
)
from troth.io.converters.timestamps import convert_time_column
from troth.io.readers.base import Chunk, Sheet


@dataclass(frozen=True)
class CellFormat:
    """How one sheet writes its values, numbers, lists and times."""

    value_column: str  # the column of claimed values or votes
    abstain_marker: str | float | None  # the value that means "no answer"
    decimal_mark: str | None  # "point", "comma", or None to leave the values unchanged
    date_order: str | None  # "dmy", "mdy", or None if no date is ambiguous
    numeric_roles: tuple[str, ...] = ()  # the columns to convert to floats, such as coordinates
    list_roles: tuple[str, ...] = ()  # the columns to convert to lists

    def normalize_chunk(self, chunk: Chunk, sheet: Sheet) -> Chunk:
        """Handle abstentions, and convert the numbers, lists and times in a chunk of `sheet`."""
        if self.value_column in chunk.rows and self.value_column not in self.list_roles:
            has_coordinates = any(role in chunk.rows for role in self.numeric_roles)
            if self.abstain_marker is not None and has_coordinates:
                # With coordinates, a null value would mean an unlabeled span or box, so drop these rows.
                is_abstention = mark_abstentions(chunk.rows[self.value_column], self.abstain_marker)
                chunk = chunk.drop_rows(is_abstention, "abstained")
            chunk = clear_abstentions(chunk, self.value_column, self.abstain_marker)
            if sheet.may_have_localized_numbers:
                chunk = normalize_number_column(chunk, self.value_column, self.decimal_mark)
        for role in self.list_roles:
            chunk = chunk.assign_columns(**{role: parse_lists(chunk.rows[role])})
        for role in self.numeric_roles:
            if role in chunk.rows:
                chunk = convert_float_column(chunk, role)
        return convert_time_column(chunk, self.date_order)
