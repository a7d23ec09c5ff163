"""The encoding of a reason and its location as a key of the summary."""

import pytest

from troth.core.read_summary import LocatedReason


@pytest.mark.parametrize("path", ["in.csv", "C:\\Users\\ann\\in.csv", "a (first in b, line 2)/in.csv"])
def test_located_reason_round_trips_through_its_key(path):
    reason = LocatedReason("more cells than the header", path, 12345)
    assert reason.to_key() == f"more cells than the header (first in {path}, line 12345)"
    assert LocatedReason.from_key(reason.to_key()) == reason


def test_key_without_a_location_decodes_to_none():
    assert LocatedReason.from_key("boxes in another question (name it to read it)") is None
