"""The sheet that a converter returns: an export's rows, reshaped as a long table in memory."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from troth.io.dataframes import to_text_series
from troth.io.options import ReadOptions
from troth.io.readers.base import Chunk, ColumnSelection, Sheet

RECORD_INDEX_COLUMN = "(record)"  # a temporary column, from which `record_indices` is taken

Conversion = tuple[list[Sheet], ReadOptions]  # converted sheets, and the options that name their roles


@dataclass(frozen=True, kw_only=True)
class ConvertedSheet(Sheet):
    """A long table whose rows were derived from the records of the sheet with the same name."""

    rows: pl.DataFrame
    record_indices: pl.Series  # for each row, the zero-based index of its record
    dropped: Mapping[str, int]  # the counts of records that gave no row, by reason
    base_has_localized_numbers: bool

    @property
    def may_have_localized_numbers(self) -> bool:
        return self.base_has_localized_numbers

    def iter_chunks(self, selection: ColumnSelection) -> Iterator[Chunk]:
        """Yield all rows as one chunk."""

        def get_location(row_index: int) -> str:
            return f"{self.name}, record {self.record_indices[row_index] + 1}"

        rows = pl.DataFrame({name: self.rows.to_series(index) for name, index in selection.items()})
        yield self.limit_cell_sizes(Chunk(rows, get_location, self.dropped))


def read_text_rows(sheet: Sheet) -> tuple[pl.DataFrame, Counter[str]]:
    """Return the non-empty rows of `sheet` as trimmed text, and the counts of the rows that its reader drops.

    The frame has the sheet's columns in order, and then RECORD_INDEX_COLUMN. An empty cell is null.
    """
    chunks = list(sheet.iter_chunks({str(index): index for index in range(len(sheet.header))}))
    cells = pl.DataFrame(list(map(to_text_series, pl.concat(chunk.rows for chunk in chunks))))
    rows = cells.select(pl.all().str.strip_chars().replace("", None))
    is_filled = pl.any_horizontal(pl.exclude(RECORD_INDEX_COLUMN).is_not_null())
    rows = rows.with_columns(pl.int_range(pl.len()).alias(RECORD_INDEX_COLUMN)).filter(is_filled)
    return rows, sum((Counter(chunk.dropped) for chunk in chunks), Counter[str]())


def build_converted_sheet(
    sheet: Sheet, format: str, rows: pl.DataFrame, dropped: Mapping[str, int], **metadata: Any
) -> ConvertedSheet:
    """Build the converted form of `sheet` from `rows`, which include RECORD_INDEX_COLUMN.

    `metadata` is added to the summary.
    """
    data_rows = rows.drop(RECORD_INDEX_COLUMN)
    return ConvertedSheet(
        name=sheet.name,
        format=format,
        header=tuple(data_rows.columns),
        is_explicit=sheet.is_explicit,
        metadata={**sheet.metadata, **metadata},
        rows=data_rows,
        record_indices=rows[RECORD_INDEX_COLUMN],
        dropped={reason: count for reason, count in dropped.items() if count},
        base_has_localized_numbers=sheet.may_have_localized_numbers,
    )
