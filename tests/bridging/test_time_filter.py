"""The `until` argument of `rank`."""

from datetime import UTC, datetime

import polars as pl
import pytest

import troth


@pytest.mark.parametrize("until", ["2024-01-02 12:00", datetime(2024, 1, 2, 12, tzinfo=UTC), 1704196800])
def test_until_restores_a_vote_that_a_later_vote_replaced(until):
    rows = [("a", "x", 1, "2024-01-02 12:00"), ("a", "x", -1, "2024-01-03"), ("b", "y", -1, "2024-02-01")]
    votes = pl.DataFrame(rows, ["voter", "item", "vote", "time"], orient="row")
    ranking = troth.rank(votes, "mean", until=until)
    assert ranking.items.select("item", "score").rows() == [("x", 1)]
    assert ranking.summary["dropped"] == {"cast too late": 2}


def test_until_must_be_a_number_if_times_are_round_numbers():
    votes = {"voter": [1, 2, 3], "item": [1, 1, 1], "vote": [1, -1, 1], "time": [1, 2, 3]}
    assert troth.rank(votes, until=2).summary["votes"] == 2
    with pytest.raises(troth.InputError, match="until= is a date"):
        troth.rank(votes, until="2024-05-31")
