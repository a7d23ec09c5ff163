"""Data rows of a matrix are not mistaken for its header."""

import pytest

from tests.support.reading import parse_claims
from troth.core.errors import InputError


def test_row_with_extra_fields_is_not_the_header(write_input):
    with pytest.raises(InputError, match="more cells than the header"):
        parse_claims(write_input("pet,ann,bo\np1,cat,cat,x\np2,dog,dog,y\np3,dog,cat,z\n"), wide=True)


@pytest.mark.parametrize("blank_line", ["", "\n"])
def test_first_data_row_with_unique_text_is_not_the_header(write_input, blank_line):
    path = write_input(f"field,scan,typist\n{blank_line}date,May,June\ntown,Ely,Ely\n")
    assert ("scan", "date", "May") in parse_claims(path, wide=True).rows
