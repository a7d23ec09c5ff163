"""Dialects, headers and partitions of delimited text."""

import pickle

import pytest

from tests.support.file_formats import PET_CSV, PET_CSV_ROWS
from tests.support.reading import CLAIM_HEADER, PET_CLAIMS, format_rows, parse_claims
from troth.core.errors import InputError
from troth.io import limits, read_claims
from troth.io.readers import csv_reader

CSV_VARIANTS = {
    "semicolons": PET_CSV.replace(",", ";"),
    "tabs": PET_CSV.replace(",", "\t"),
    "pipes": PET_CSV.replace(",", "|"),
    "spaces": PET_CSV.replace(",", " "),
    "CR LF line endings": PET_CSV.replace("\n", "\r\n"),
    "CR CR LF line endings": PET_CSV.replace("\n", "\r\r\n"),
    "CR line endings": PET_CSV.replace("\n", "\r"),
    "no final line feed": PET_CSV[:-1],
    "byte-order mark": "\ufeff" + PET_CSV,
    "title": "Pets, spring; 2024\nExported,today\n\n" + PET_CSV,
    "padded title": "Pets;;\n;;\n" + PET_CSV.replace(",", ";") + ";;\n",
    "title with a stray quote": '"Pets\n' + PET_CSV,
    "separator directive": "sep=;\n" + PET_CSV.replace(",", ";"),
    "empty rows": "\n" + CLAIM_HEADER + "\n \n" + PET_CSV_ROWS + "\n\n",
    "header aliases": " Worker ID ,TASK,Label\n" + PET_CSV_ROWS,
    "all quoted": '"' + PET_CSV[:-1].replace(",", '","').replace("\n", '"\r\n"') + '"',
    "padded quotes": '"' + PET_CSV[:-1].replace(",", '" , "').replace("\n", '"\n"') + '"\n',
    "trailing separators": CLAIM_HEADER + PET_CSV_ROWS.replace("\n", ",,\n"),
    "row numbers": "," + CLAIM_HEADER + format_rows((index, *row) for index, row in enumerate(PET_CLAIMS)),
    "underlined header": CLAIM_HEADER + "------,------,-----\n" + PET_CSV_ROWS,
    "Markdown": "|source|object|value|\n|:---|---|---:|\n"
    + format_rows((("", *row, "") for row in PET_CLAIMS), "|"),
    "concatenated files": "\ufeff".join(
        CLAIM_HEADER + format_rows(rows) for rows in (PET_CLAIMS[:2], PET_CLAIMS[2:])
    ),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variants_give_the_same_rows(write_input, any_block_size, variant):
    assert parse_claims(write_input(CSV_VARIANTS[variant])).rows == PET_CLAIMS


def test_every_cell_is_read_as_text(write_input):
    rows = [("x^", "007", "NA"), ("null", "7", "None"), ("#a", "1700000000000000001", "1.10")]
    assert parse_claims(write_input(CLAIM_HEADER + format_rows(rows))).rows == rows


def test_partitions_split_at_row_boundaries(write_input, monkeypatch):
    monkeypatch.setattr(csv_reader, "PARTITION_BYTES", 500)
    monkeypatch.setattr(limits, "MAX_CELL_BYTES", 128)
    sources = [f"s{index}" for index in range(400)]
    for field, expected_value in (("x", "x"), ('"x\na,b,c\n""y"', 'x\na,b,c\n"y')):
        path = write_input("\ufeff" + CLAIM_HEADER + format_rows((source, "o", field) for source in sources))
        parts = pickle.loads(pickle.dumps(read_claims(path).parts))
        assert len(parts) > 3
        rows = [row for part in parts for batch in part() for row in batch.rows.rows()]
        assert rows == [(source, "o", expected_value) for source in sources]


def test_no_header_selects_columns_by_position(write_input):
    path = write_input(PET_CSV_ROWS)
    assert parse_claims(path, no_header=True).rows == PET_CLAIMS
    assert parse_claims(path, no_header=True, source="2", object="1").rows[0] == ("p1", "ann", "cat")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("\ufeff\n\n", {}, "empty"),
        ("alpha,beta,gamma\n1,2,3\n", {}, "(?s)'alpha'.*source=.*, object=.*, value="),
        (PET_CSV, {"value": "valeu"}, "Did you mean 'value'"),
        (PET_CSV, {"source": "value", "object": "value"}, "different columns"),
        ("source,object,value,Value\na,o,x,y\n", {}, "(?s)2 columns called 'value'.*value=3"),
        (PET_CSV + "value,source,object\ncat,di,p1\n", {}, "line 6: the header is repeated"),
        (PET_CSV, {"separator": "ab"}, "separator="),
        (PET_CSV, {"encoding": "hex"}, "encoding="),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1", {}, "not a table"),
    ],
)
def test_error_messages_name_the_cause_or_the_option(write_input, content, options, message):
    with pytest.raises(InputError, match=message):
        parse_claims(write_input(content), **options)


def test_complete_naming_convention_takes_precedence_over_one_column_name(write_input):
    loaded = parse_claims(write_input("source,task,worker,label\nweb,p1,ann,cat\n"))
    assert loaded.rows == [("ann", "p1", "cat")]
    assert loaded.metadata["ignored_columns"] == ["source"]
