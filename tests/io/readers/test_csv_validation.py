"""Rows of delimited text whose field count differs from the header's."""

import pytest

from tests.support.reading import CLAIM_HEADER, PET_CLAIMS, format_rows, parse_claims
from troth.core.errors import InputError


@pytest.mark.parametrize("has_unused_column", [False, True])
def test_row_with_extra_fields_is_dropped_alone(write_input, any_block_size, has_unused_column):
    header = "source,object,value,note\n" if has_unused_column else CLAIM_HEADER
    padding = "," if has_unused_column else ""
    loaded = parse_claims(
        write_input(f'{header}a,o,"x\ny"{padding}\nb,o,Smith, J.,more\nc\nd,o,x{padding}\n')
    )
    assert [row[0] for row in loaded.rows] == ["a", "d"]
    assert loaded.dropped == {"more cells than the header (first in in.csv, line 4)": 1}


@pytest.mark.parametrize("last_field", ["0.9", "2024-03-25"])
def test_row_with_shifted_fields_is_dropped(write_input, last_field):
    complete_rows = [(*row, last_field) for row in PET_CLAIMS]
    shifted_row = ("di", "dog", last_field)
    truncated_row = ("w2", "p3", "eel")
    text = "source,object,value,extra\n" + format_rows([*complete_rows, shifted_row, truncated_row])
    loaded = parse_claims(write_input(text))
    assert loaded.rows == [*PET_CLAIMS, truncated_row]
    assert loaded.dropped == {"a cell missing from the middle (first in in.csv, line 6)": 1}


def test_many_rows_with_extra_fields_raise(write_input):
    with pytest.raises(InputError, match=r"line 2: .* more cells than the header.*separator="):
        parse_claims(write_input(CLAIM_HEADER + "a,o,1,5\n" * 10))
