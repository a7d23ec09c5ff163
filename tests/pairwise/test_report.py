"""A leaderboard's HTML report."""

import troth


def test_item_and_judge_names_are_escaped():
    assert "<img src=x" not in troth.leaderboard([("<img src=x>", "b", "left", "<img src=x>")]).page()
