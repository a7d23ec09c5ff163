"""The `auto` method, which fits a trust and a side bias for each judge."""

import numpy as np
import polars as pl
import pytest

import troth
from tests.support.arenas import (
    compute_strength_coverage,
    compute_unexplained_variance,
    fit_both_methods,
    get_leaderboard_column,
    simulate_arena,
)


def test_random_and_adversarial_judges_are_identified_and_discounted():
    judge_trusts = [1] * 10 + [0] * 7 + [-1] * 3
    side_biases = [1.5 if trust == 0 else 0.0 for trust in judge_trusts]
    table, strengths = simulate_arena(8000, 30, judge_trusts, side_biases)
    board, baseline = fit_both_methods(table)
    baseline_error = compute_unexplained_variance(baseline, strengths)
    assert compute_unexplained_variance(board, strengths) < 0.3 * baseline_error
    assert compute_strength_coverage(board, strengths) >= 0.9
    judges = board.sources.sort("source")
    assert np.allclose(judges["trust"], judge_trusts, atol=0.3)
    assert np.allclose(judges["side_bias"], side_biases, atol=0.35)


@pytest.mark.parametrize(
    "judge_trusts", [[1] * 20, [1] * 4000, [1, 0] * 1000], ids=["dense", "sparse", "sparse, mixed trust"]
)
def test_accuracy_matches_bradley_terry_when_judges_cannot_be_distinguished(judge_trusts):
    table, strengths = simulate_arena(6000, 50, judge_trusts)
    board, baseline = fit_both_methods(table)
    baseline_error = compute_unexplained_variance(baseline, strengths)
    assert board.summary["converged"]
    assert compute_unexplained_variance(board, strengths) < 1.08 * baseline_error


@pytest.mark.parametrize(
    ("judge_trusts", "min_coverage"), [([1, 0] * 40, 0.93), ([1, 0] * 150, 0.82), ([1] * 2000, 0.9)]
)
def test_intervals_cover_the_strengths_for_a_careful_judge_with_few_comparisons_each(
    judge_trusts, min_coverage
):
    arenas = [simulate_arena(6000, 50, judge_trusts, seed=seed) for seed in range(3)]
    coverages = [
        compute_strength_coverage(troth.leaderboard(table), strengths) for table, strengths in arenas
    ]
    assert np.mean(coverages) > min_coverage


def test_one_judge_with_most_comparisons_cannot_reverse_the_order():
    table, strengths = simulate_arena(judge_trusts=[-1] + [1] * 9, judge_shares=[0.64] + [0.04] * 9)
    board, baseline = fit_both_methods(table)
    assert np.corrcoef(get_leaderboard_column(board), strengths)[0, 1] > 0.98
    assert np.corrcoef(get_leaderboard_column(baseline), strengths)[0, 1] < 0


@pytest.mark.parametrize(("opposed_count", "is_contested"), [(10, True), (6, False)])
def test_evenly_split_judges_make_the_order_contested(opposed_count, is_contested):
    table, _ = simulate_arena(item_count=5, judge_trusts=[1] * 10 + [-1] * opposed_count)
    board = troth.leaderboard(table)
    assert board.summary["contested"] == bool(board._build_report().warnings) == is_contested
    assert (board.items["best_rank"] == 1).all() == is_contested


@pytest.mark.parametrize(
    ("row_count", "item_count", "tie_margin", "seed"), [(80, 2, 0.9, 3), (40, 3, 1.2, 34)]
)
def test_small_table_with_mostly_random_judges_converges(row_count, item_count, tie_margin, seed):
    table, _ = simulate_arena(row_count, item_count, [1, 1, 0, 0, 0, 0, -1], tie_margin=tie_margin, seed=seed)
    assert troth.leaderboard(table, max_iter=100).summary["converged"]


def test_table_that_lists_the_winner_first_has_no_side_bias():
    table, strengths = simulate_arena(tie_margin=0)
    if_left_won = pl.when(winner="left")
    winner = if_left_won.then("left").otherwise("right")
    loser = if_left_won.then("right").otherwise("left")
    board = troth.leaderboard(table.with_columns(left=winner, right=loser, winner=pl.lit("left")))
    assert compute_strength_coverage(board, strengths) >= 0.9
    assert np.allclose(board.sources["side_bias"], 0)


def build_baseline_rows(win_counts, comparison_count=400):
    """Compare the item "baseline", always on the left, with one item for each of `win_counts`."""
    return [
        ("baseline", f"m{item_index}", "right" if row_index < win_count else "left")
        for item_index, win_count in enumerate(win_counts)
        for row_index in range(comparison_count)
    ]


@pytest.mark.parametrize("win_counts", [(160,), (220, 120, 80, 60, 40, 40, 32, 20), (250, 260, 270, 320)])
def test_no_side_bias_is_fitted_if_items_never_change_sides(win_counts):
    board, plain_board = fit_both_methods(build_baseline_rows(win_counts))
    assert abs(board.sources["side_bias"].item()) < 1e-3
    for item_index, win_count in enumerate(win_counts):
        assert board.win_chance(f"m{item_index}", "baseline") == pytest.approx(win_count / 400, abs=0.01)
    width, plain_width = (result.items["high"] - result.items["low"] for result in (board, plain_board))
    assert np.allclose(width, plain_width, rtol=0.05)
    assert any("No item appears on both sides" in finding.title for finding in board._build_report().findings)


@pytest.mark.parametrize("winner", ["left", "right"])
def test_one_swapped_row_barely_changes_a_leaderboard_with_a_fixed_baseline(winner):
    rows = build_baseline_rows((220, 120, 80, 60, 40, 40, 32, 20))
    boards = troth.leaderboard(rows), troth.leaderboard([*rows, ("m1", "baseline", winner)])
    assert boards[0].win_chance("m1", "baseline") == pytest.approx(
        boards[1].win_chance("m1", "baseline"), abs=0.07
    )
