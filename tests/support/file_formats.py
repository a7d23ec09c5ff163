"""PET_CLAIMS in each file format that the readers support, and builders of archives and workbooks."""

import gzip
import io
import json
import zipfile

import pandas as pd
import xlsxwriter

from tests.support.reading import CLAIM_HEADER, PET_CLAIMS, format_rows

CLAIM_ROLES = ["source", "object", "value"]
PET_FRAME = pd.DataFrame(PET_CLAIMS, columns=CLAIM_ROLES)
PET_RECORDS = PET_FRAME.to_dict("records")
PET_CSV_ROWS = format_rows(PET_CLAIMS)
PET_CSV = CLAIM_HEADER + PET_CSV_ROWS


def build_zip(contents_by_name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents_by_name.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_workbook(**rows_by_sheet_name):
    """Return the bytes of an xlsx file. Text that starts with `=` is stored as text."""
    buffer = io.BytesIO()
    settings = {"default_date_format": "yyyy-mm-dd hh:mm", "strings_to_formulas": False, "in_memory": True}
    with xlsxwriter.Workbook(buffer, settings) as workbook:
        for sheet_name, rows in rows_by_sheet_name.items():
            worksheet = workbook.add_worksheet(sheet_name)
            for row_index, row in enumerate(rows):
                worksheet.write_row(row_index, 0, row)
    return buffer.getvalue()


PET_FILES_BY_FORMAT = {
    "gzip": gzip.compress(PET_CSV.encode()),
    "zip": build_zip(
        {
            "a/2.csv": CLAIM_HEADER + format_rows(PET_CLAIMS[:2]),
            "a/10.csv": CLAIM_HEADER + format_rows(PET_CLAIMS[2:]),
            "__MACOSX/a/x.csv": "?",
        }
    ),
    "zip in zip": build_zip(
        {"inner.zip": build_zip({"a.csv.gz": gzip.compress(PET_CSV.encode())}), "README.md": "Hi"}
    ),
    "parquet": PET_FRAME.to_parquet(),
    "zipped workbook": build_zip({"a.xlsx": build_workbook(data=[CLAIM_ROLES, *PET_CLAIMS])}),
    "workbook with notes": build_workbook(
        notes=[["Read me"]], data=[["Pets"], [], *([None, *row] for row in [CLAIM_ROLES, *PET_CLAIMS])]
    ),
    "JSON Lines": PET_FRAME.to_json(orient="records", lines=True),
    "JSON Lines in UTF-16": PET_FRAME.to_json(orient="records", lines=True).encode("utf-16"),
    "JSON API response": json.dumps({"count": 4, "links": [{"to": "x"}], "results": PET_RECORDS}),
    "JSON columns as lists": json.dumps(PET_FRAME.to_dict("list")),
    "JSON rows as lists": json.dumps([CLAIM_ROLES, *PET_CLAIMS]),
    **{
        f"pandas {orient}": PET_FRAME.to_json(orient=orient)
        for orient in ("records", "columns", "index", "split", "table")
    },
}
