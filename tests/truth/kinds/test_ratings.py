"""The validation of ratings, and the `mean` column of their answers."""

import polars as pl
import pytest

import troth
from tests.support.crowds import (
    simulate_ratings,
)


def test_the_mean_is_the_expected_level():
    claims, _ = simulate_ratings()
    result = troth.resolve(claims, known={0: 5})
    expected = result.probabilities.group_by("object").agg(pl.col("value").dot("probability")).sort("object")
    assert result.answers["mean"].to_list() == pytest.approx(expected["value"].to_list(), abs=1e-5)
    assert result.answers["mean"][0] == 5


@pytest.mark.parametrize(("known", "expected_mean"), [(None, 3), ({"x": 2}, 2)])
def test_voting_gives_the_unweighted_mean(known, expected_mean):
    rows = [("a", "x", 2), ("b", "x", 2), ("c", "x", 5)]
    assert troth.resolve(rows, "voting", "ratings", known).answers["mean"].to_list() == [expected_mean]


def test_unordered_levels_are_rejected():
    with pytest.raises(troth.InputError, match="'cat' has no known place"):
        troth.resolve([("a", "x", "cat"), ("b", "x", "good")], kind="ratings")
