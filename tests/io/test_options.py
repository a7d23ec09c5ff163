"""Normalization and validation of the reading options."""

import pytest

from tests.support.file_formats import PET_FRAME
from tests.support.reading import parse_claims
from troth.core.errors import InputError


def test_column_option_accepts_a_list():
    matrix = PET_FRAME.pivot(index="object", columns="source")
    assert {row[0] for row in parse_claims(matrix, wide=True, source=["ann", "cy"]).rows} == {"ann", "cy"}


@pytest.mark.parametrize(("name", "value"), [("abstain", ["NA", "?"]), ("time", False), ("separator", b";")])
def test_option_of_the_wrong_type_raises(name, value):
    with pytest.raises(InputError, match=f"{name}= must be"):
        parse_claims(PET_FRAME, **{name: value})
