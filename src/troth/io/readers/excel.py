"""Read Excel workbooks (xlsx) with python-calamine."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from troth.core.errors import InputError, LimitError, mark_option
from troth.core.formatting import escape_control_characters, quote_value
from troth.io import limits
from troth.io.inference.column_aliases import count_recognized_names
from troth.io.options import ReadOptions
from troth.io.readers.base import LoadedSheet, build_sheet_from_grid, validate_cell_count
from troth.io.readers.files import ZIP_ENCRYPTED_FLAG, InputFile, validate_decompressed_size

_LIMIT_HINT = "Save the sheet as CSV."
# The start tag of a cell that has content. A self-closing cell has only a style.
_CELL_TAG_PATTERN = r"<(?:\w+:)?c\s[^<>]*[^/<>]>"
# A cell's reference, such as r="B7". Group 1 is the column's letters, and group 2 the row number.
_CELL_REFERENCE_PATTERN = r"""\sr\s*=\s*["']([A-Za-z]+)([0-9]+)"""


def open_workbook(file: InputFile, options: ReadOptions) -> LoadedSheet:
    """Load the worksheet that `options.sheet` names, or else the visible one that holds the data."""
    content = file.read_bytes(_LIMIT_HINT)
    with file.wrap_read_errors(), _wrap_calamine_errors(file.name):
        _validate_workbook_size(file.name, content)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        worksheets = [entry for entry in workbook.sheets_metadata if entry.typ == SheetTypeEnum.WorkSheet]
        all_names = [entry.name for entry in worksheets]
        if options.sheet is not None:
            candidate_names = [_resolve_sheet_name(file, all_names, options.sheet)]
        else:
            visible_names = [entry.name for entry in worksheets if entry.visible == SheetVisibleEnum.Visible]
            candidate_names = visible_names or all_names
        sheets_by_name = {
            name: _load_worksheet(file, workbook.get_sheet_by_name(name, load_merged_cells=True), options)
            for name in candidate_names
        }
    sheet_name = _select_data_sheet(file, sheets_by_name, options)
    sheet = sheets_by_name[sheet_name]
    return replace(sheet, metadata={**sheet.metadata, "sheet": sheet_name if len(worksheets) > 1 else None})


def _load_worksheet(file: InputFile, worksheet: CalamineSheet, options: ReadOptions) -> LoadedSheet:
    """Convert a worksheet to text columns, and fill each vertically merged range with its value.

    The file stores the value of a merged range only in its first cell.
    """
    columns = [
        list(map(_format_excel_cell, cells))
        for cells in zip(*worksheet.to_python(skip_empty_area=False), strict=True)
    ]
    vertical_ranges = [
        (first_column, first_row, last_row)
        for (first_row, first_column), (last_row, last_column) in worksheet.merged_cell_ranges or ()
        if first_column == last_column < len(columns)
    ]
    for column_index, first_row, last_row in vertical_ranges:
        merged_cells = columns[column_index][first_row : last_row + 1]
        columns[column_index][first_row : last_row + 1] = merged_cells[:1] * len(merged_cells)
    text_columns = [pl.Series(cells, dtype=pl.String) for cells in columns]
    sheet = build_sheet_from_grid(file, "xlsx", text_columns, options)
    return replace(sheet, metadata={**sheet.metadata, "merged_cells": len(vertical_ranges) or None})


def _format_excel_cell(cell: object) -> str | None:
    """Return a cell as the text that was entered, or None if it is empty. Excel stores 7 as 7.0."""
    if isinstance(cell, float):
        return f"{cell:.0f}" if cell.is_integer() and abs(cell) < 1e21 else str(cell)
    if isinstance(cell, bool):
        return str(cell).lower()
    return str(cell) or None


def _resolve_sheet_name(file: InputFile, sheet_names: list[str], requested_sheet: str) -> str:
    """Return the name that `requested_sheet` denotes: a name in any letter case, or a one-based number."""
    for name in sheet_names:
        if name.strip().lower() == requested_sheet.strip().lower():
            return name
    if requested_sheet in map(str, range(1, len(sheet_names) + 1)):
        return sheet_names[int(requested_sheet) - 1]
    raise InputError(
        f"{file.name} has no sheet {quote_value(requested_sheet)} for {mark_option('sheet')}. "
        f"Its sheets are {', '.join(map(quote_value, sheet_names[:20]))}."
    )


def _select_data_sheet(file: InputFile, sheets_by_name: dict[str, LoadedSheet], options: ReadOptions) -> str:
    """Return the name of the sheet that holds the data; raise InputError if non-empty sheets tie.

    Sheets are compared by whether they have three recognized column names, and then by their column count
    up to three, which rules out a sheet of notes.
    """

    def score_header(header: tuple[str, ...]) -> tuple[bool, int]:
        is_recognized = not options.is_matrix and count_recognized_names(header, options) >= 3
        return is_recognized, min(len(header), 3)

    if not sheets_by_name:
        raise InputError(f"The input is empty: {file.name} has no sheets.")
    scores = {name: score_header(sheet.header) for name, sheet in sheets_by_name.items()}
    best_score = max(scores.values())
    best_names = [name for name, score in scores.items() if score == best_score]
    if len(best_names) > 1 and sheets_by_name[best_names[0]].header:
        raise InputError(
            f"{file.name} has several data sheets: {', '.join(map(quote_value, best_names[:20]))}. "
            f"Choose one with {mark_option('sheet')}."
        )
    return best_names[0]


def _validate_workbook_size(file_name: str, content: bytes) -> None:
    """Raise LimitError if the workbook's decompressed size or its total cell count exceeds a limit.

    Calamine allocates a dense grid up to the last used cell, so a tiny file could otherwise exhaust memory.
    """
    max_decompressed_bytes = 2 * limits.MAX_BUFFERED_FILE_BYTES
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if not any(member_name.endswith("workbook.xml") for member_name in archive.namelist()):
            raise InputError(f"{file_name} is not an xlsx workbook. Save it as xlsx or CSV.")
        cell_count = 0
        decompressed_bytes = 0
        for entry in archive.infolist():
            decompressed_bytes += entry.file_size
            validate_decompressed_size(file_name, decompressed_bytes, len(content))
            if decompressed_bytes > max_decompressed_bytes or entry.flag_bits & ZIP_ENCRYPTED_FLAG:
                raise LimitError(
                    f"{file_name} is password-protected, or exceeds the limit of "
                    f"{limits.format_byte_size(max_decompressed_bytes)} when decompressed. {_LIMIT_HINT}"
                )
            row_count, column_count = _measure_used_range(archive.read(entry))
            cell_count += row_count * column_count
            validate_cell_count(file_name, cell_count, 1)


def _measure_used_range(xml: bytes) -> tuple[int, int]:
    """Return the one-based last row and last column with a value, or (0, 0) if `xml` is not a worksheet."""
    if b"sheetData" not in xml:
        return 0, 0
    xml_text = pl.Series([xml.decode(errors="replace")])
    cell_tags = xml_text.str.extract_all(_CELL_TAG_PATTERN).explode().drop_nulls()
    references = cell_tags.str.extract_groups(_CELL_REFERENCE_PATTERN).struct.unnest()

    column_labels = references["1"].drop_nulls().str.to_uppercase().unique()
    # Eight letters are already beyond every limit.
    last_label = max(column_labels, key=lambda label: (len(label), label), default="")[:8]
    last_column = sum(
        (ord(letter) - ord("A") + 1) * 26**exponent for exponent, letter in enumerate(reversed(last_label))
    )
    row_numbers = references["2"].cast(pl.Float64).clip(0, 1e18).fill_null(0)
    return int(row_numbers.to_numpy().max(initial=0)), last_column


@contextmanager
def _wrap_calamine_errors(file_name: str) -> Iterator[None]:
    """Convert Calamine's errors and panics to an InputError that names the file."""
    try:
        yield
    except BaseException as error:
        # A Rust panic arrives as a class that cannot be imported.
        if not isinstance(error, CalamineError) and type(error).__name__ != "PanicException":
            raise
        cause = str(error).partition("\n")[0]
        raise InputError(f"{file_name} is corrupt: {escape_control_characters(cause)[:200]}") from error
