"""Quoted fields and stray quotes in delimited text."""

from itertools import product

import pytest

from tests.support.file_formats import PET_CSV, PET_CSV_ROWS
from tests.support.reading import CLAIM_HEADER, PET_CLAIMS, format_rows, parse_claims
from troth.core.errors import InputError


def test_quoted_fields_may_contain_separators_quotes_and_line_feeds(write_input, any_block_size):
    loaded = parse_claims(write_input(CLAIM_HEADER + 'a,o,"x, ""y""\n\nz"\nb,o,""\nc,"o\n",plain\n'))
    assert loaded.rows == [("a", "o", 'x, "y"\n\nz'), ("c", "o", "plain")]


@pytest.mark.parametrize("field", ['5" nail', '"unclosed', '"a" and "b"', 'say "hi"', '"'])
def test_stray_quote_is_read_as_text(write_input, any_block_size, field):
    path = write_input(CLAIM_HEADER + f'a,o,{field}\nb,o,x\nc,o,"y,\nz"\nd,o,6" bolt\r\ne,o,x\n')
    assert parse_claims(path).values == [field, "x", "y,\nz", '6" bolt', "x"]


@pytest.mark.parametrize("separator", [",", ";", "\t", ", "])
@pytest.mark.parametrize("enclosed_lines", ["", PET_CSV_ROWS + "\nshort,row\n"])
@pytest.mark.parametrize(("opening_column", "closing_column"), list(product(range(3), repeat=2)))
def test_rows_merged_by_two_stray_quotes_raise(
    write_input, any_block_size, opening_column, closing_column, enclosed_lines, separator
):
    opening_row = ["di", "p3", "eel"]
    closing_row = ["ed", "p4", "fox"]
    opening_row[opening_column] = '"' + opening_row[opening_column]
    closing_row[closing_column] += '"'
    text = PET_CSV + format_rows([opening_row]) + enclosed_lines + format_rows([closing_row]) + PET_CSV_ROWS
    closing_line = 7 + enclosed_lines.count("\n")
    with pytest.raises(InputError, match=f"in.csv, line 6: a quotation mark .* line {closing_line},"):
        parse_claims(write_input(text.replace(",", separator)))


@pytest.mark.parametrize(
    "object_id", ["Hello, Ann\nBye, Bo", "a, b\nc, d, e\nf, g", "one\ntwo", "f(a,b)\n\nend"]
)
def test_id_may_span_several_lines(write_input, any_block_size, object_id):
    path = write_input(CLAIM_HEADER + f'ann,"{object_id}",cat\n' + PET_CSV_ROWS)
    assert parse_claims(path).rows == [("ann", object_id, "cat"), *PET_CLAIMS]


def test_field_that_resembles_rows_is_accepted_among_other_multiline_fields(write_input):
    values = ["x = 1\ny = 2", "x = 1\nf(x,y,z)", "pass\npass"]
    rows = [(index, "o", f'"{value}"') for index, value in enumerate(values)]
    assert parse_claims(write_input(CLAIM_HEADER + format_rows(rows))).values == values
