"""Leaderboards that control for covariates, such as the length of the answers."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit

import troth
from tests.support.arenas import compute_unexplained_variance
from tests.support.contracts import assert_finite_result, assert_identical_tables
from troth.pairwise.methods.registry import METHODS

LENGTH_EFFECT = 3.0


def simulate_length_bias(row_count=4000, seed=0, prompt_deviation=0.0):
    """Return comparisons whose judges prefer long answers, and the strengths of the 12 items.

    The effect of length varies between the 20 prompts with standard deviation `prompt_deviation`.
    """
    rng = np.random.default_rng(seed)
    strengths, verbosities = rng.normal(size=(2, 12))
    left_items = rng.integers(12, size=row_count)
    right_items = (left_items + rng.integers(1, 12, size=row_count)) % 12
    left_lengths, right_lengths = (
        np.exp(4 + 0.5 * verbosities[items] + 0.4 * rng.normal(size=row_count)).astype(int)
        for items in (left_items, right_items)
    )
    prompts = rng.integers(20, size=row_count)
    effects = rng.normal(LENGTH_EFFECT, prompt_deviation, 20)[prompts]
    gaps = strengths[left_items] - strengths[right_items]
    gaps += effects * (left_lengths - right_lengths) / (left_lengths + right_lengths)
    table = pl.DataFrame(
        {
            "left": left_items,
            "right": right_items,
            "winner": np.where(rng.random(row_count) < expit(gaps), "left", "right"),
            "judge": rng.integers(4, size=row_count),
            "prompt": prompts,
            "left_length": left_lengths,
            "right_length": right_lengths,
        }
    )
    return table, strengths


SMALL_TABLE = simulate_length_bias(300)[0].with_columns(
    winner=pl.when(pl.int_range(pl.len()) % 9 == 0).then(pl.lit("tie")).otherwise("winner"),
    left_lists=pl.col("left_length") % 3,
    right_lists=pl.col("right_length") % 3,
)


@pytest.mark.parametrize("method", METHODS)
def test_a_covariate_recovers_the_strengths_and_its_effect(method):
    table, strengths = simulate_length_bias()
    board = troth.leaderboard(table, method, covariates=["length"])
    assert compute_unexplained_variance(board, strengths) < 0.02
    assert compute_unexplained_variance(troth.leaderboard(table, method), strengths) > 0.2
    assert board.covariates["low"].item() < LENGTH_EFFECT < board.covariates["high"].item()
    assert any("control for length: judges prefer more" in f.title for f in board._build_report().findings)


@pytest.mark.parametrize("prompt_deviation", [0, 2])
def test_the_effects_interval_allows_for_shared_prompts(prompt_deviation):
    intervals = pl.concat(
        troth.leaderboard(
            simulate_length_bias(2000, seed, prompt_deviation)[0], covariates="length"
        ).covariates
        for seed in range(20)
    )
    assert intervals.select(pl.lit(LENGTH_EFFECT).is_between("low", "high").mean()).item() >= 0.8


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("covariates", ["length", "length, lists"])
def test_results_do_not_depend_on_row_order_sides_units_or_shards(method, covariates, request):
    def fit(table):
        return troth.leaderboard(table, method, covariates=covariates)

    board = fit(SMALL_TABLE)
    assert_identical_tables(board, fit(SMALL_TABLE.sample(fraction=1, shuffle=True, seed=1)))
    swapped = SMALL_TABLE.with_columns(pl.col("winner").replace({"left": "right", "right": "left"})).rename(
        lambda name: name.replace("left", "right") if "left" in name else name.replace("right", "left")
    )
    variants = [fit(swapped), fit(SMALL_TABLE.with_columns(pl.col("^.*_length$") / 1000))]
    request.getfixturevalue("small_shards")
    for variant in [*variants, fit(SMALL_TABLE)]:
        assert_frame_equal(board.items, variant.items, abs_tol=1e-4)
        assert_frame_equal(board.covariates, variant.covariates, abs_tol=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("length", [0, 7])
def test_a_constant_covariate_changes_no_score(method, length):
    table = SMALL_TABLE.with_columns(left_length=length, right_length=length)
    board = troth.leaderboard(table, method, covariates="length")
    assert_finite_result(board)
    assert_frame_equal(board.items, troth.leaderboard(table, method).items, abs_tol=1e-4)


def test_a_covariate_that_is_fixed_for_each_item_gets_no_effect():
    rows = [
        {"left": "base", "right": size, "winner": "right" if index < size else "left", "size_2": size}
        for size in range(10, 100, 10)
        for index in range(100)
    ]
    table = pl.DataFrame(rows).with_columns(pl.col("right").cast(pl.String), size_1=50)
    effect = troth.leaderboard(table, covariates="size").covariates.row(0, named=True)
    assert abs(effect["effect"]) < 0.01
    assert effect["high"] > 5


def build_conversation(length):
    return [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "é" * length}]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("names", "build_cell"),
    [
        (("Length A", "Length B"), int),
        (("response_a", "response_b"), lambda length: "é" * length),
        (("output_1", "output_2"), lambda length: json.dumps(["é" * (length - 1), "\n"])),
        (("conversation_a", "conversation_b"), build_conversation),
    ],
)
def test_length_is_read_from_other_names_and_from_text(names, build_cell, suffix, tmp_path):
    table = SMALL_TABLE.drop("left_length", "right_length")
    for name, lengths in zip(names, SMALL_TABLE["left_length", "right_length"], strict=True):
        cells = [build_cell(length) for length in lengths]
        if suffix == "csv" and isinstance(cells[0], list):
            cells = list(map(json.dumps, cells))
        table = table.with_columns(pl.Series(name, cells))
    path = tmp_path / f"in.{suffix}"
    getattr(table, f"write_{suffix.replace('jsonl', 'ndjson')}")(path)
    board = troth.leaderboard(path, covariates="Length")
    assert_frame_equal(board.covariates, troth.leaderboard(SMALL_TABLE, covariates="length").covariates)
    assert len(board.apply(path).table) == 12


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (SMALL_TABLE.drop("right_length"), "needs the numeric columns 'left_length' and 'right_length'"),
        (SMALL_TABLE.with_columns(left_length=-1), "row 0: 'left_length' is -1"),
        (SMALL_TABLE.with_columns(left_length=pl.col("left_length").shift()), "'left_length' is empty"),
        (SMALL_TABLE.with_columns(left_length=pl.lit("long")), "'long'"),
        (SMALL_TABLE.with_columns(length_a=1, length_b=2), "could come from"),
    ],
)
def test_unusable_covariates_are_rejected(table, message):
    with pytest.raises(troth.InputError, match=message):
        troth.leaderboard(table, covariates=["length"])


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_leaderboard_controls_for_length_in_new_rows(method, tmp_path):
    table, strengths = simulate_length_bias()
    is_new = (pl.col("left") == 0) | (pl.col("right") == 0)
    board = troth.leaderboard(table.filter(~is_new), method, covariates="length")
    loaded = troth.load(board.save(tmp_path / "board"))
    assert_identical_tables(board, loaded)
    new_item = loaded.apply(table.filter(is_new)).table.filter("new").row(0, named=True)
    assert new_item["score"] == pytest.approx(strengths[0] - strengths[1:].mean(), abs=0.3)


def test_covariate_columns_follow_sides_that_are_named_in_reverse():
    winner_name = pl.when(winner="left").then("left").when(winner="right").then("right").cast(pl.String)
    table = SMALL_TABLE.select(
        model_a="left", model_b="right", winner=winner_name, length_a="left_length", length_b="right_length"
    )
    reversed_board = troth.leaderboard(table, covariates="length", left="model_b", right="model_a")
    expected = troth.leaderboard(table, covariates="length").covariates
    assert_frame_equal(reversed_board.covariates, expected, abs_tol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_several_judges_do_not_identify_a_side_bias_against_a_fixed_baseline(seed):
    table = simulate_length_bias(30_000, seed)[0].filter(left=0).drop("prompt")
    board = troth.leaderboard(table, covariates="length")
    pooled_board = troth.leaderboard(table, covariates="length", judge="none")
    assert abs(board.sources["side_bias"].mean()) < 0.02
    assert_frame_equal(
        *(result.items.sort("item")["low", "high"] for result in (board, pooled_board)), abs_tol=0.1
    )
    assert (board.sources["agreement"] > 0.65).all()


def test_covariates_may_be_given_as_an_iterator():
    board = troth.leaderboard(SMALL_TABLE, covariates=iter(["length", "lists"]))
    assert board.covariates["covariate"].to_list() == ["length", "lists"]
