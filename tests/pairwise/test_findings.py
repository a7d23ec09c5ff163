"""The findings and warnings in a leaderboard's report."""

import math
import re

import polars as pl
import pytest

import troth
from tests.support.arenas import generate_named_comparisons, simulate_arena
from tests.support.report_lookup import find_finding, get_data_table
from troth.pairwise.unreliable_judges import build_unreliable_judge_table


def test_figures_in_the_findings_match_the_input_rows():
    table = generate_named_comparisons()
    board = troth.leaderboard(table)
    item_ranks = dict(board.items.select("item", "rank").rows())
    decisive_rows = table.filter(pl.col("winner") != "tie")
    agreements = [
        (item_ranks[left] < item_ranks[right]) == (winner == "left")
        for left, right, winner, _ in decisive_rows.filter(judge=3).rows()
    ]
    left_win_rate = (decisive_rows["winner"] == "left").mean()
    _, judge_finding, side_finding = board._build_report().findings
    assert judge_finding.title == "1 of the 4 judges has a trust under 0.5: “3”."
    assert f"{sum(agreements) / len(agreements):.0%} of their verdicts" in judge_finding.detail
    assert f"{left_win_rate:.0%} of the {len(decisive_rows)} comparisons" in side_finding.title


@pytest.mark.parametrize("method", ["auto", "bradley-terry"])
def test_unbeaten_and_winless_items_have_exact_ranks_and_warnings(method):
    pairs = [("big", "mid"), ("mid", "tiny"), ("big", "tiny")] * 40
    rows = [
        {"prompt": index % 30, "left": winner, "right": loser, "winner": winner}
        for index, (winner, loser) in enumerate(pairs)
    ]
    board = troth.leaderboard(rows, method)
    assert board.items.select("best_rank", "worst_rank").rows() == [(1, 1), (2, 2), (3, 3)]
    assert [warning.title for warning in board._build_report().warnings] == [
        "1 item won all of its comparisons: “big”.",
        "1 item lost all of its comparisons: “tiny”.",
    ]


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("method", ["auto", "bradley-terry"])
def test_judge_who_always_picks_one_side_is_named(method, side):
    table, _ = simulate_arena(1500, 8, (1, 1, 1, 1))
    is_one_sided = pl.col("judge") == 0
    table = table.with_columns(winner=pl.when(is_one_sided).then(pl.lit(side)).otherwise("winner"))
    board = troth.leaderboard(table, method)
    count = len(table.filter(is_one_sided))
    assert find_finding(board, "picked").title == (
        f"Judge “0” picked the {side} item in {count} of {count} comparisons with a winner."
    )
    listed_judges = get_data_table(board, "Judges to distrust").frame
    assert listed_judges.select("source", "reason").rows() == [(0, f"Favours the {side}")]
    if method == "auto":
        assert board.sources.sort("source")["trust"].to_list() == pytest.approx([0, 1, 1, 1], abs=0.25)


@pytest.mark.parametrize("left_column", ["winner", "stronger item"])
def test_order_of_the_columns_makes_no_judge_one_sided(left_column):
    table, strengths = simulate_arena(1500, 8, (1, 1, 1, 1))
    if left_column == "winner":
        is_swapped = table["winner"] == "right"
    else:
        is_swapped = pl.Series(strengths[table["left"]] < strengths[table["right"]])
    swapped_rows = table.filter(is_swapped).with_columns(
        left="right", right="left", winner=pl.col("winner").replace({"left": "right", "right": "left"})
    )
    board = troth.leaderboard(pl.concat([table.filter(~is_swapped), swapped_rows]))
    assert build_unreliable_judge_table(board).is_empty()


def test_covariate_that_is_fixed_for_each_item_has_no_point_estimate():
    table, _ = simulate_arena(1500, 8, (1, 1, 1, 1))
    table = table.with_columns(
        (300 + 50 * pl.col(side)).alias(f"{side}_length") for side in ("left", "right")
    )
    board = troth.leaderboard(table, covariates=["length"])
    low, high = (1 / (1 + math.exp(-board.covariates[0, column] / 3)) for column in ("low", "high"))
    title = find_finding(board, "either way").title
    percentages = [float(number) for number in re.findall(r"([\d.]+)%", title)]
    assert percentages == pytest.approx([100 * low, 100 * high], abs=1)  # as in "over 99%"
