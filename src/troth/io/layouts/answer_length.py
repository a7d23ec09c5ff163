"""Derive the length of an answer from a column that holds its text, or the conversation that contains it."""

from dataclasses import dataclass

import polars as pl

from troth.io.converters.answer_text import CONVERSATION_PATTERN, count_answer_characters
from troth.io.readers.base import Chunk, Sheet
from troth.io.readers.derived_columns import DerivedSheet, build_wrapper_arguments


@dataclass(frozen=True, kw_only=True)
class _LengthSheet(DerivedSheet):
    """Adds the number of characters in each cell of `input_column`. An empty cell has 0."""

    def compute_column(self, chunk: Chunk, input_cells: pl.Series) -> pl.Series:
        if input_cells.dtype.is_nested() or input_cells.dtype == pl.Object:
            lengths = list(map(count_answer_characters, input_cells.to_list()))
            return pl.Series(lengths, dtype=pl.Float64).fill_null(0)
        texts = input_cells.cast(pl.String).fill_null("")
        json_rows = texts.str.contains(CONVERSATION_PATTERN).arg_true()
        json_lengths = pl.Series(list(map(count_answer_characters, texts[json_rows])), dtype=pl.Float64)
        return texts.str.len_chars().cast(pl.Float64).scatter(json_rows, json_lengths)


def add_length_column(sheet: Sheet, text_name: str, column_name: str) -> Sheet:
    """Add the column `column_name` with the lengths of the column `text_name`, if the sheet has that."""
    input_column = sheet.find_column(text_name)
    if input_column is None:
        return sheet
    return _LengthSheet(**build_wrapper_arguments(sheet, column_name), input_column=input_column)
