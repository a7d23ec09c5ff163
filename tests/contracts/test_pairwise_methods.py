"""The checks of test_methods.py, for the methods of `leaderboard`, whose rows have other columns."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import troth
from tests.support.contracts import (
    SAMPLE_COMPARISONS,
    assert_finite_result,
    assert_identical_tables,
)
from troth.pairwise.methods.registry import METHODS

pytestmark = pytest.mark.parametrize("method", METHODS)

TINY_INPUTS = {
    "one row": [("a", "b", "left")],
    "one tie": [("a", "b", "tie")],
    "all ties": [("a", "b", "tie", judge) for judge in "pq" * 200],
    "split": [("a", "b", "left", "p"), ("a", "b", "right", "q")],
    "cycle": [("a", "b", "left"), ("b", "c", "left"), ("c", "a", "left")],
    "unanimous": [("a", "b", "left"), ("b", "a", "right")] * 500,
    "disconnected": [(f"a{part}", f"b{part}", "right") for part in range(5)],
    "chain": [(f"i{n}", f"i{n + 1}", "left") for n in range(30)] * 5,
}


def assert_close_tables(first, second):
    for name, table in first.items():
        key = table.columns[0]
        assert_frame_equal(table.sort(key), second[name].sort(key), abs_tol=1e-5)


def test_row_order_does_not_affect_results(method):
    shuffled = SAMPLE_COMPARISONS.sample(fraction=1, shuffle=True, seed=1)
    assert_identical_tables(
        troth.leaderboard(SAMPLE_COMPARISONS, method), troth.leaderboard(shuffled, method)
    )


def test_thread_count_does_not_affect_results(method, small_shards):
    assert_identical_tables(
        *(troth.leaderboard(SAMPLE_COMPARISONS, method, threads=threads) for threads in (1, 3))
    )


def test_sharding_changes_only_rounding(method, request):
    unsharded = troth.leaderboard(SAMPLE_COMPARISONS, method)
    request.getfixturevalue("small_shards")
    assert_close_tables(unsharded.tables, troth.leaderboard(SAMPLE_COMPARISONS, method).tables)


def test_renaming_does_not_affect_rankings(method):
    names = dict(enumerate(np.random.default_rng(2).permutation(12).tolist()))

    def rename_ids(table):
        return table.with_columns(pl.col("^(left|right|item|judge|source|prompt)$").replace(names))

    board = troth.leaderboard(SAMPLE_COMPARISONS, method)
    expected = {name: table.with_columns(pl.first().replace(names)) for name, table in board.tables.items()}
    assert_close_tables(expected, troth.leaderboard(rename_ids(SAMPLE_COMPARISONS), method).tables)


def test_swapping_the_sides_changes_no_score(method):
    winner = pl.col("winner").replace({"left": "right", "right": "left"})
    swapped = SAMPLE_COMPARISONS.with_columns(winner, left="right", right="left")
    first, second = (troth.leaderboard(table, method) for table in (SAMPLE_COMPARISONS, swapped))
    assert_frame_equal(first.items, second.items, abs_tol=1e-5)
    assert np.allclose(first.sources["side_bias"], -second.sources["side_bias"], atol=1e-5)


def test_the_columns_are_those_of_every_other_method(method):
    for name, table in troth.leaderboard(SAMPLE_COMPARISONS).tables.items():
        assert troth.leaderboard(SAMPLE_COMPARISONS, method).tables[name].schema == table.schema


@pytest.mark.parametrize("shape", TINY_INPUTS)
def test_tiny_inputs_give_a_complete_finite_result(method, shape):
    board = troth.leaderboard(TINY_INPUTS[shape], method)
    assert_finite_result(board)
    assert board.summary["converged"]
    assert set(board.items["item"]) == {item for row in TINY_INPUTS[shape] for item in row[:2]}
    assert "chances" in [chart.name for chart in board._build_report().charts]


@settings(max_examples=20)
@given(
    st.lists(
        st.tuples(*map(st.sampled_from, ("abcd", "bcde", ("left", "right", "tie"), "pqr", "xy"))), min_size=1
    ).filter(lambda rows: any(row[0] != row[1] for row in rows))
)
def test_any_small_input_gives_a_finite_result(method, rows):
    board = troth.leaderboard(
        [dict(zip(SAMPLE_COMPARISONS.columns, row, strict=True)) for row in rows], method
    )
    assert_finite_result(board)
    assert board.items.select(pl.col("rank").is_between("best_rank", "worst_rank").all()).item()
    assert abs(board.items["score"].mean()) < 1e-6
    assert board._build_report().findings


def test_a_saved_result_behaves_like_the_original(method, tmp_path):
    board = troth.leaderboard(SAMPLE_COMPARISONS, method)
    loaded = troth.load(board.save(tmp_path / "board"))
    assert_identical_tables(board, loaded)
    assert_identical_tables(board.apply(SAMPLE_COMPARISONS[:50]), loaded.apply(SAMPLE_COMPARISONS[:50]))
    assert loaded.next_pairs().equals(board.next_pairs())
    assert repr(loaded.explain(3)) == repr(board.explain(3))


def test_empty_input_is_rejected(method):
    with pytest.raises(troth.InputError, match="empty"):
        troth.leaderboard(SAMPLE_COMPARISONS.clear(), method)
