"""Detection of the columns that identify the rows of a matrix."""

import numpy as np
import pandas as pd
import pytest

from tests.support.layouts import LABEL_SETS, RATING_MATRIX, generate_answers
from tests.support.reading import parse_claims, parse_votes
from tests.support.retry_commands import get_answers, parse_after_refusal, run_retry_commands


def test_rows_are_numbered_if_first_column_holds_answers(write_input, any_block_size):
    loaded = parse_claims(write_input("ann,bo\n0,0\n1,1\n1,0\n"), wide=True)
    assert loaded.metadata["columns"]["object"] == "(row number)"
    assert sorted(loaded.rows)[:3] == [("ann", "1", "0"), ("ann", "2", "1"), ("ann", "3", "1")]


@pytest.mark.parametrize(
    "rows",
    [
        "10,11,12\n20,21,19\n33,30,31\n",
        "-1,1,1\n0,-1,0\n1,-1,-1\n",
        "Paris,Paris,Lyon\nRome,Milan,Rome\n",
        "Paris,Paris,Lyon\nRome,Milan,Turin\nBern,Basel,Basel\n",
    ],
)
def test_unique_answers_in_the_first_column_are_refused(write_input, rows):
    loaded = parse_after_refusal(write_input("ann,bo,cy\n" + rows), wide=True)
    assert loaded.metadata["columns"] == {"object": "(row number)", "source": "(3 columns)"}


def test_consecutive_integers_are_ids_even_if_they_overlap_the_labels(write_input):
    loaded = parse_claims(write_input("n,ann,bo\n1,1,2\n2,2,2\n3,1,3\n"), wide=True)
    assert loaded.metadata["columns"]["object"] == "n"


@pytest.mark.parametrize("ids", [(101, 205, 309), (2019, 2021, 2024), (-77123, 5, 90210)])
def test_integers_far_from_the_answers_are_ids(write_input, ids):
    content = "n,ann,bo\n{},10,11\n{},20,21\n{},33,30\n".format(*ids)
    assert parse_claims(write_input(content), wide=True).metadata["columns"]["object"] == "n"


def test_unnamed_first_column_holds_ids_for_a_single_source(write_input):
    loaded = parse_claims(write_input(",ann\np1,cat\np2,dog\n"), wide=True)
    assert loaded.rows == [("ann", "p1", "cat"), ("ann", "p2", "dog")]


@pytest.mark.parametrize("index", [None, ["x", "y", "z"], [30, 10, 20], pd.Index([5, 6, 9], name="example")])
def test_pandas_index_holds_the_row_ids(index):
    frame = pd.DataFrame({"ann": [1, np.nan, 0], "bo": pd.array([1, 0, pd.NA]), "cy": None}, index=index)
    first, second, third = frame.index
    expected = {("ann", first, 1), ("ann", third, 0), ("bo", first, 1), ("bo", second, 0)}
    assert set(parse_claims(frame, wide=True).rows) == expected


def test_levels_of_a_multi_index_are_joined(write_input):
    index = pd.MultiIndex.from_product([["d1", "d2", "d3"], [0, 1, 2, 3]], names=["doc", "line"])
    frame = pd.DataFrame(generate_answers(np.random.default_rng(0), LABEL_SETS[0], 12, 3), index, [*"abc"])
    expected = {
        (source, f"{doc}/{line}", frame[source][doc, line]) for source in "abc" for doc, line in index
    }
    for data in (frame, frame.rename_axis([None, None])):
        assert set(parse_claims(data, wide=True).rows) == expected
    assert set(parse_after_refusal(write_input(frame.to_csv()), wide=True).rows) == expected
    assert set(parse_claims(frame, wide=True, object="doc,line").rows) == expected


def test_saved_multi_index_of_small_integers_is_refused_with_its_levels(write_input):
    frame = RATING_MATRIX.set_axis(pd.MultiIndex.from_product([range(5), range(4)], names=["doc", "line"]))
    expected = {
        (source, f"{doc}/{line}", str(rating)) for (doc, line, source), rating in frame.stack().items()
    }
    assert set(parse_after_refusal(write_input(frame.to_csv()), wide=True).rows) == expected


@pytest.mark.parametrize(
    ("column_name", "expected_voters"), [("Email Address", {"a@x", "b@x"}), ("notes", {"1", "2"})]
)
def test_form_responses_with_equal_timestamps_are_distinct_voters(write_input, column_name, expected_voters):
    content = f"Timestamp,{column_name},Parks\n2024/03/05 9:05,a@x,yes\n2024/03/05 9:05,b@x,no\n"
    assert {
        voter for voter, _, _ in parse_votes(write_input(content), transpose=True).rows
    } == expected_voters


def test_ids_in_a_later_column_are_not_read_as_answers(write_input):
    write_input("ann,bo,pet\ncat,cat,p1\ncat,dog,p2\ndog,dog,p3\n")
    output = run_retry_commands("troth resolve in.csv --method voting --wide")[1]["--object pet"]
    assert get_answers(output) == [("p1", "cat"), ("p2", "cat"), ("p3", "dog")]
