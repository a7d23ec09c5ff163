"""Queries on a `Leaderboard`, and the scoring of new comparisons."""

import numpy as np
import polars as pl
import pytest

import troth
from tests.support.arenas import get_leaderboard_column, simulate_arena


def test_disconnected_groups_are_not_ranked_against_each_other():
    first_group, _ = simulate_arena(500, 4)
    second_group, _ = simulate_arena(500, 3)
    board = troth.leaderboard(
        pl.concat([first_group, second_group.with_columns(pl.col("left", "right") + 4)])
    )
    assert list(get_leaderboard_column(board, "group")) == [1] * 4 + [2] * 3
    assert board.items["best_rank"].max() <= 4
    assert board.items["worst_rank"].min() >= 4
    assert sorted(item < 4 for item in board.next_pairs(1).row(0)[:2]) == [False, True]
    assert board.win_chance(0, 4) == board.head_to_head(0).filter(opponent=5)[0, "better"] == 0.5
    assert "2 groups" in board._build_report().warnings[0].title


def test_win_probabilities_match_the_observed_win_rates():
    table, _ = simulate_arena(20_000, 4)
    board = troth.leaderboard(table)
    opponents = board.head_to_head(0)
    comparison_counts = opponents["wins"] + opponents["ties"] + opponents["losses"]
    win_rates = (opponents["wins"] + opponents["ties"] / 2) / comparison_counts
    assert np.allclose(opponents["win_chance"], win_rates, atol=0.02)
    win_count = len(table.filter(left=0, winner="left")) + len(table.filter(right=0, winner="right"))
    assert opponents["wins"].sum() == win_count
    assert board.win_chance(0, 1) + board.win_chance(1, 0) == pytest.approx(1)


def test_new_item_is_scored_on_the_fitted_scale():
    table, _ = simulate_arena(8000, 10, [1] * 6 + [-1] * 2)
    has_new_item = (pl.col("left") == 9) | (pl.col("right") == 9)
    full_fit_scores = get_leaderboard_column(troth.leaderboard(table))
    board = troth.leaderboard(table.filter(~has_new_item))
    new_items = board.apply(table.filter(has_new_item)).table.filter("new")
    assert new_items["item"].to_list() == [9]
    assert new_items["score"][0] == pytest.approx(full_fit_scores[9] - full_fit_scores[:9].mean(), abs=0.1)
