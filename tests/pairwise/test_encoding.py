"""The encoding of items and winners."""

import pytest

import troth
from tests.support.arenas import generate_named_comparisons
from troth.pairwise import encoding


def test_winner_is_an_item_name_only_if_that_is_valid_in_every_row():
    assert troth.leaderboard([("b", "a", "a"), ("a", "b", "a")]).items.row(0)[0] == "a"
    assert troth.leaderboard([("c", "a", "a"), ("c", "b", "a")]).items.row(0)[0] == "c"
    assert troth.leaderboard([(7, 8, 8), (8, 9, 8)]).items.row(0)[0] == 8


def test_item_count_above_the_limit_raises(monkeypatch):
    monkeypatch.setattr(encoding, "MAX_LEADERBOARD_ITEMS", 4)
    with pytest.raises(troth.LimitError, match="up to 4 items"):
        troth.leaderboard(generate_named_comparisons())
