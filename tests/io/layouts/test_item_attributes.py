"""The `thread` column, from the input to the feed of a saved ranking."""

import json

import polars as pl
import pytest
from click.testing import CliRunner

import troth
from troth.cli.feed import run_feed

VOTES = pl.DataFrame(
    [
        ("ann", "a", 1, 7),
        ("bo", "a", -1, None),
        ("ann", "b", 1, 7),
        ("bo", "b", 1, 7),
        ("ann", "c", 1, 8),
        ("bo", "d", -1, None),
    ],
    schema=["voter", "item", "vote", "Thread ID"],
    orient="row",
)
EXPECTED_THREADS = {"a": "7", "b": "7", "c": "8", "d": None}


def get_threads(items):
    return dict(items.select("item", "thread").rows())


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.String])
def test_threads_are_read_as_text(dtype):
    assert get_threads(troth.rank(VOTES.cast({"Thread ID": dtype}), "mean").items) == EXPECTED_THREADS


def test_thread_option_names_or_disables_the_column():
    renamed = VOTES.rename({"Thread ID": "parent"})
    assert get_threads(troth.rank(renamed, "mean", thread="parent").items) == EXPECTED_THREADS
    ranking = troth.rank(VOTES, "mean", thread="none")
    with pytest.raises(troth.InputError, match="have a thread column"):
        ranking.feed(thread=7)


def test_feed_finds_an_integer_thread_that_was_saved_as_a_float(tmp_path):
    VOTES.cast({"Thread ID": pl.Float64}).write_csv(tmp_path / "votes.csv")
    assert troth.rank(tmp_path / "votes.csv", "mean").feed(thread=7)["item"].to_list() == ["b", "a"]


def test_matrix_has_threads():
    matrix = pl.DataFrame({"item": ["a", "b"], "thread": ["x", " y "], "ann": [1, -1], "bo": [1, 1]})
    ranking = troth.rank(matrix, "mean", wide=True)
    assert get_threads(ranking.items) == {"a": "x", "b": "y"}
    assert len(ranking.voters) == 2


def test_item_in_two_threads_requires_a_composite_key():
    votes = pl.DataFrame({"voter": ["ann", "bo"], "item": ["1", "1"], "vote": [1, -1], "thread": ["x", "y"]})
    with pytest.raises(troth.InputError, match="is in the threads"):
        troth.rank(votes, "mean")
    assert troth.rank(votes, "mean", item="item,thread").items["thread"].to_list() == ["x", "y"]


def test_feed_ranks_fitted_and_new_items_within_a_thread():
    ranking = troth.rank(VOTES, "mean")
    assert ranking.feed(thread=7)["item"].to_list() == ["b", "a"]
    assert ranking.feed(thread="unknown").is_empty()
    new_rows = [("ann", "e", -1, 8), ("ann", "c", 1, None), ("bo", "c", 1, None)]
    new_scores = ranking.score(pl.DataFrame(new_rows, schema=VOTES.columns, orient="row"))
    assert ranking.feed(new=new_scores, thread="8").select("item", "votes").rows() == [("c", 2), ("e", 1)]


def test_feed_command_filters_a_saved_ranking(tmp_path):
    troth.rank(VOTES, "mean").save(tmp_path / "ranking")
    result = CliRunner().invoke(run_feed, [str(tmp_path / "ranking"), "--thread", "7", "--json"])
    assert [row["item"] for row in json.loads(result.output)["items"]] == ["b", "a"]
