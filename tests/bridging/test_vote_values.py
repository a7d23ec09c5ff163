import pytest

import troth


@pytest.mark.parametrize(
    ("votes", "scores"),
    [
        ([0, 1], [-1, 1]),
        ([True, False], [1, -1]),
        ([1, 3, 4, 5], [-1, 0, 0.5, 1]),
        ([0, 0.5, 1], [-1, 0, 1]),
        (["Agree", "DOWN", "not_helpful", "+1"], [1, -1, -1, 1]),
        (["Strongly agree", "Agree", "Neutral", "Strongly disagree"], [1, 0.5, 0, -1]),
    ],
)
def test_vote_scales(votes, scores):
    items = troth.rank([("a", item, vote) for item, vote in enumerate(votes)], "mean").items.sort("item")
    assert items["score"].to_list() == scores
    assert items["passes"].sum() == 0


def test_zero_is_a_pass_beside_minus_one():
    items = troth.rank([("a", "x", 1), ("b", "x", 0), ("c", "x", "skip"), ("a", "y", -1)], "mean").items
    assert items.select("score", "votes", "passes").rows() == [(1, 1, 2), (-1, 1, 0)]


def test_an_unknown_vote_word_is_named_in_the_error():
    with pytest.raises(troth.InputError, match="banana"):
        troth.rank([("a", "x", "up"), ("b", "x", "banana")])
