"""The layouts of a table of comparisons, and the errors for invalid tables."""

import polars as pl
import pytest

import troth
from tests.support.arenas import generate_named_comparisons

COMPARISONS = generate_named_comparisons()
WINNER_NAME = pl.when(winner="left").then("left").when(winner="right").then("right").otherwise("winner")
ARENA_COLUMN_NAMES = {"left": "model_a", "right": "model_b"}


def relabel_winners(*labels):
    """Return `COMPARISONS` with these three labels for a left win, a right win and a tie."""
    return COMPARISONS.with_columns(pl.col("winner").replace_strict(["left", "right", "tie"], labels))


ONE_HOT_COMPARISONS = (
    relabel_winners("model_a", "model_b", "tie").to_dummies("winner").rename(ARENA_COLUMN_NAMES)
)


@pytest.mark.parametrize(
    "table",
    [
        relabel_winners("model_a", "model_b", "tie").rename(ARENA_COLUMN_NAMES),
        COMPARISONS.select("left", "right", worker="judge", label=WINNER_NAME),
        relabel_winners(" A", "b", "Draw"),
        relabel_winners("1", "2", "tie"),
        relabel_winners("A>B", "B>>A", "A=B"),
        COMPARISONS.group_by(pl.all()).len("count"),
        ONE_HOT_COMPARISONS,
        ONE_HOT_COMPARISONS.with_columns(pl.col("^winner.*$").cast(pl.Boolean)),
    ],
    ids=["arena", "crowd-kit", "letters", "numbers", "operators", "counts", "one-hot", "booleans"],
)
def test_common_layouts_give_the_same_leaderboard(table, tmp_path):
    table.write_csv(tmp_path / "in.csv")
    table.write_ndjson(tmp_path / "in.jsonl")
    expected_items = troth.leaderboard(COMPARISONS).items
    for data in (table, tmp_path / "in.csv", tmp_path / "in.jsonl"):
        assert troth.leaderboard(data).items.equals(expected_items)


@pytest.mark.parametrize("label", ["tie (bothbad)", "both_bad", "Neither"])
def test_both_bad_is_counted_apart_from_a_draw_and_scored_like_one(label):
    is_both_bad = (pl.col("winner") == "tie") & (pl.col("judge") < 2)
    table = COMPARISONS.with_columns(winner=pl.when(is_both_bad).then(pl.lit(label)).otherwise("winner"))
    board = troth.leaderboard(table)
    expected = troth.leaderboard(COMPARISONS)
    assert board.summary["both_bad"] == len(COMPARISONS.filter(is_both_bad)) > 0
    assert board.summary["ties"] + board.summary["both_bad"] == expected.summary["ties"]
    for actual_table, expected_table in (
        (board.items, expected.items),
        (board.sources, expected.sources),
        (board.head_to_head("m0"), expected.head_to_head("m0")),
    ):
        assert actual_table["both_bad"].sum() > 0
        merged_ties = actual_table.with_columns(ties=pl.col("ties") + pl.col("both_bad"), both_bad=0)
        assert merged_ties.equals(expected_table)


@pytest.mark.parametrize(
    ("winner_column", "loser_column", "options"),
    [
        ("winner", "loser", {}),
        ("Winner Name", "Loser Name", {}),
        ("chosen_model", "rejected_model", {}),
        ("W", "L", {"winner": "W", "loser": "L"}),
    ],
)
def test_winner_and_loser_columns_replace_left_and_right(winner_column, loser_column, options, tmp_path):
    if_right_won = pl.when(winner="right")
    winner_first = COMPARISONS.with_columns(
        left=if_right_won.then("right").otherwise("left"),
        right=if_right_won.then("left").otherwise("right"),
        winner=pl.col("winner").replace("right", "left"),
    )
    table = winner_first.select("judge", "right", "left", draw=pl.col("winner") == "tie")
    table = table.rename({"left": winner_column, "right": loser_column})
    table.write_csv(tmp_path / "in.csv")
    expected_items = troth.leaderboard(winner_first).items
    for data in (table, tmp_path / "in.csv"):
        board = troth.leaderboard(data, **options)
        assert board.items.equals(expected_items)
        assert board.apply(data).summary["comparisons"] == len(COMPARISONS)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (relabel_winners("left", "right", "dunno"), "winner 'dunno'"),
        (relabel_winners(1, 0, 0), "winner '0'"),
        (relabel_winners("1", "2", "X"), "winner 'X'"),
        (relabel_winners(1, -1, 1), "winner '-1'"),
        (COMPARISONS.with_columns(winner=pl.lit("m1")), "winner 'm1'"),
        (COMPARISONS.with_columns(right="left"), "with itself"),
        (ONE_HOT_COMPARISONS.with_columns(winner_tie=1), "second outcome"),
        (ONE_HOT_COMPARISONS.with_columns(winner_tie=0.5), "neither 0 nor 1"),
        ([(1, 2, 1), (2, 3, 2), (3, 1, 1)] * 9 + [(3, 1, 2)], "In 1 row of the table, the winner '2'"),
        (COMPARISONS.with_columns(count=0.5), "row 0: the count"),
        (COMPARISONS.with_columns(count=1e12), "more than the limit"),
        (COMPARISONS.drop("winner"), "winner="),
    ],
)
def test_invalid_table_raises_an_error_that_names_the_cause(table, message):
    with pytest.raises(troth.InputError, match=message):
        troth.leaderboard(table)


def test_rows_need_a_winner_and_two_items_but_no_judge_or_prompt():
    valid_rows = [("a", "b", "left", None, "x"), ("a", "b", "right", "", None), ("b", "a", "tie", "ann", "")]
    dropped_rows = [("a", "a", "left", "ann", "x"), ("a", "b", None, "ann", "x")]
    columns = ["left", "right", "winner", "judge", "prompt"]
    board = troth.leaderboard(pl.DataFrame(valid_rows + dropped_rows, columns, orient="row"))
    assert dict(board.sources.select("source", "comparisons").rows()) == {None: 2, "ann": 1}
    assert board.summary["dropped"] == {"empty winner": 1, "an item compared with itself": 1}
    assert (board.summary["judges"], board.summary["prompts"]) == (1, 1)


def test_resolve_treats_each_pair_of_a_question_as_a_separate_object():
    verdicts = [("big", "mid", "model_a"), ("mid", "big", "model_b"), ("big", "tiny", "model_a")]
    rows = [(judge, 7, *verdict) for judge in "pq" for verdict in verdicts]
    table = pl.DataFrame(rows, ["judge", "question_id", "model_a", "model_b", "winner"], orient="row")
    answers = troth.resolve(table, value="winner").answers
    expected = {f"7/{left}/{right}": winner for left, right, winner in verdicts}
    assert dict(answers.select("object", "value").rows()) == expected
