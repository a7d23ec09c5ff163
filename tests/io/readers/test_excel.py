"""Excel workbooks."""

from datetime import date, time

import pytest
import xlsxwriter

from tests.support.file_formats import CLAIM_ROLES, build_workbook
from tests.support.reading import PET_CLAIMS, parse_claims
from troth.core.errors import InputError


def test_cells_are_read_as_the_text_that_was_entered(write_input):
    cells = [7, "007", "1.10", 1e-12, 0.1234567890123, "NA", True, date(2024, 3, 5), time(14, 55)]
    expected = ["7", "007", "1.10", "1e-12", "0.1234567890123", "NA", "true", "2024-03-05", "14:55:00"]
    path = write_input(build_workbook(data=[CLAIM_ROLES, *(("a", "o", cell) for cell in cells)]))
    assert parse_claims(path).values == expected


def test_two_data_sheets_require_the_sheet_option(write_input):
    path = write_input(build_workbook(May=[CLAIM_ROLES, PET_CLAIMS[0]], June=[CLAIM_ROLES, PET_CLAIMS[1]]))
    with pytest.raises(InputError, match=r"'May', 'June'.*sheet="):
        parse_claims(path)
    assert parse_claims(path, sheet="june").rows == [PET_CLAIMS[1]]


def test_vertically_merged_cells_repeat_their_value(write_input):
    path = write_input(b"", "in.xlsx")
    with xlsxwriter.Workbook(path) as workbook:
        workbook.add_worksheet("About").merge_range("C3:C9", "Pets")
        worksheet = workbook.add_worksheet("Data")
        worksheet.merge_range("B1:D1", "Survey")
        worksheet.merge_range("C3:C5", "p1")
        for row_index, (source, object_id, value) in enumerate([CLAIM_ROLES, *PET_CLAIMS], 1):
            is_merged_with_above = row_index in (3, 4)
            worksheet.write_row(row_index, 1, (source, None if is_merged_with_above else object_id, value))
        worksheet.write_row(6, 1, ("di", None, "eel"))
    loaded = parse_claims(path)
    assert loaded.rows == PET_CLAIMS
    assert loaded.metadata["merged_cells"] == 1
