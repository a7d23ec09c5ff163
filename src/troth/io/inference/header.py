"""Find the header among the first rows of a file, below any title rows."""

import re
from collections import Counter
from collections.abc import Sequence

import polars as pl

from troth.io.converters.spreadsheet_text import may_need_restoring, restore_cell_text
from troth.io.inference.column_aliases import count_recognized_names
from troth.io.inference.survey_header import is_qualtrics_header, is_survey_monkey_header
from troth.io.options import ReadOptions

MAX_HEADER_SEARCH_ROWS = 100  # leading rows that a reader passes to find_header
_MAX_TITLE_ROWS = 20  # rows of several cells that may precede a header without recognized names
_NUMBER_PATTERN = re.compile(r"[-+]?\d*[.,]?\d+")

_RowsByIndex = dict[int, list[str]]  # the non-empty rows, without their trailing empty cells


def find_header(
    leading_rows: Sequence[Sequence[str | None]], options: ReadOptions
) -> tuple[tuple[str, ...], int]:
    """Return the column names and the zero-based index of the first row after the header.

    With `options.no_header`, the names are the column numbers, counted from 1.
    """
    stripped_rows = [[(cell or "").strip() for cell in row] for row in leading_rows]
    if options.no_header:
        column_count = max(map(len, stripped_rows), default=0)
        return tuple(str(index + 1) for index in range(column_count)), 0
    rows = {index: _drop_trailing_blanks(row) for index, row in enumerate(stripped_rows) if any(row)}
    if not rows:
        return (), 0
    first_index, *other_indices = rows
    second_row = rows[other_indices[0]] if other_indices else ()
    if is_qualtrics_header(rows[first_index]) or is_survey_monkey_header(rows[first_index], second_row):
        return tuple(stripped_rows[first_index]), first_index + 1  # the importer reads the other header rows
    header_index = None if options.is_matrix else _find_header_by_names(rows, options)
    if header_index is None:
        header_index = _find_header_by_structure(rows, options)
    header = stripped_rows[header_index]
    if may_need_restoring(",".join(header).encode()):
        header = restore_cell_text(pl.Series(header, dtype=pl.String)).to_list()
    return tuple(header), header_index + 1


def _drop_trailing_blanks(row: list[str]) -> list[str]:
    return row[: max(index for index, cell in enumerate(row) if cell) + 1]


def _find_header_by_names(rows: _RowsByIndex, options: ReadOptions) -> int | None:
    """Return the index of the first row with three recognized names, or else of the first with two."""
    for min_name_count in (3, 2):
        for index, row in rows.items():
            if count_recognized_names(row, options) >= min_name_count:
                return index
    return None


def _find_header_by_structure(rows: _RowsByIndex, options: ReadOptions) -> int:
    """Return the index of the header, inferred from the widths and contents of the rows.

    A title is usually narrower than the table, so the default is the first row of at least the median width.
    A later row replaces the default if it resembles a header and the rows above it resemble a title.
    """
    table_indices = [index for index, row in rows.items() if len(row) > 1 and not row[0].startswith("# ")]
    table_indices = table_indices or list(rows)
    cell_counts = Counter(cell for row in rows.values() for cell in row[1:])

    def is_header_like(index: int) -> bool:
        """Return whether the cells after the first are non-empty, unique and non-numeric, unlike answers."""
        return all(
            cell and cell_counts[cell] == 1 and not _NUMBER_PATTERN.fullmatch(cell)
            for cell in rows[index][1:]
        )

    median_width = sorted(len(rows[index]) for index in table_indices)[len(table_indices) // 2]
    default_index = next(index for index in table_indices if len(rows[index]) >= median_width)
    default_row = rows[default_index]
    if (
        default_index - 1 in table_indices
        and is_header_like(default_index - 1)
        and not is_header_like(default_index)
        and len(set(default_row)) < median_width
    ):
        return default_index - 1  # the data rows have more fields than the header

    for candidate_index in (index for index in table_indices[:_MAX_TITLE_ROWS] if index > default_index):
        candidate_row = rows[candidate_index]
        preceding_indices = [index for index in table_indices if default_index <= index < candidate_index]
        preceding_width = max(len(rows[index]) for index in preceding_indices)
        is_last_row = candidate_index == table_indices[-1]
        if len(candidate_row) < preceding_width or not is_header_like(candidate_index) or is_last_row:
            continue
        is_second_row = len(preceding_indices) == 1
        follows_title = is_second_row and (not is_header_like(default_index) or default_row[0].count(" ") > 1)
        follows_blank_row = candidate_index - 1 not in rows
        is_separated = follows_blank_row and (follows_title or len(candidate_row) > preceding_width)
        # A label that spans several columns, such as `Team A`, is followed by empty cells.
        follows_group_labels = is_second_row and default_row[1:].count("") >= len(default_row) / 4
        starts_with_alias = follows_title and count_recognized_names(candidate_row[:1], options) > 0
        is_header = is_separated or follows_group_labels or starts_with_alias
        if is_header and not count_recognized_names(default_row[:1], options):
            return candidate_index
    return default_index
