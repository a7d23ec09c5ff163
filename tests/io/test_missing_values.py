"""Empty cells, missing-value markers, and the earlier rows that they withdraw."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import troth
from tests.support.reading import CLAIM_HEADER, format_rows, parse_claims


def resolve_by_vote(data, **options):
    return troth.resolve(data, method="voting", **options)


def count_unanswered(data, **options):
    return resolve_by_vote(data, **options).summary["unanswered"]


def test_later_abstention_withdraws_a_vote():
    votes = [(voter, item, "1", 1) for voter in range(30) for item in "ab"]
    abstentions = [(voter, "a", "retracted", 2) for voter in range(29)]
    ranking = troth.rank(votes + abstentions, method="mean", abstain="retracted")
    assert dict(ranking.items.select("item", "votes").rows()) == {"a": 1, "b": 30}
    assert ranking.summary["dropped"] == {"abstained": 29, "withdrawn by a later row": 29}


timed_claims = st.tuples(
    st.sampled_from("ab"),
    st.sampled_from("op"),
    st.sampled_from(["x", "y", "", " ", "?"]),
    st.sampled_from(["", "1", "2"]),
)


@settings(max_examples=30)
@given(rows=st.lists(timed_claims, max_size=9), split_index=st.integers(0, 9))
def test_latest_row_takes_precedence_even_if_empty(write_input, rows, split_index):
    rows = [("z", "q", "x", ""), *rows]
    header = "source,object,value,time\n"
    paths = [
        write_input(header + format_rows(rows[:split_index]), "1.csv"),
        write_input(header + format_rows(rows[split_index:]), "2.csv"),
    ]
    rows_by_time = sorted(rows, key=lambda row: row[3])
    latest_values = {(source, object_id): value for source, object_id, value, _ in rows_by_time}
    expected_claims = [(*key, value) for key, value in latest_values.items() if value in ("x", "y")]
    unanswered_objects = {row[1] for row in rows} - {claim[1] for claim in expected_claims}

    result = resolve_by_vote(paths, abstain="?")
    assert result.facts.equals(resolve_by_vote(expected_claims).facts)
    assert result.summary["unanswered"] == len(unanswered_objects)


@pytest.mark.parametrize("marker", ["NA", "nan", "NULL", "#N/A", "#DIV/0!"])
def test_marker_is_missing_among_numbers_and_a_value_among_labels(write_input, marker):
    marker_rows = f"{CLAIM_HEADER}a,o,{marker}\nb,o,{marker}\n"
    numeric_result = resolve_by_vote(write_input(marker_rows + "c,o,1.5\n"))
    assert numeric_result.answers["value"].cast(float).to_list() == [1.5]
    label_result = resolve_by_vote(write_input(marker_rows + "c,o,EU\n"))
    assert label_result.answers["value"].to_list() == [marker]


@pytest.mark.parametrize("marker", ["NA", "nan"])
@pytest.mark.parametrize("labels", ["1234", "wxyz"])
def test_marker_that_fills_a_sparse_matrix_is_missing(write_input, marker, labels):
    has_claim = np.random.default_rng(0).random((6, 24)) < 0.4
    header = ["", *(f"u{column}" for column in range(24))]
    rows = [
        [f"c{row}", *(labels[column % 4] if has_claim[row, column] else marker for column in range(24))]
        for row in range(6)
    ]
    result = resolve_by_vote(write_input(format_rows([header, *rows])), transpose=True)
    assert set(result.facts["value"].cast(pl.String)) == set(labels)
    assert result.summary["unanswered"] == (~has_claim.any(axis=0)).sum()


def test_marker_that_sources_agree_on_is_a_label(write_input):
    regions = ("NA", "EU", "AS")
    rows = [(f"c{index}", *[regions[index % 3]] * 3) for index in range(9)]
    loaded = parse_claims(write_input("country,ann,bo,cy\n" + format_rows(rows)), wide=True)
    assert loaded.values.count("NA") == 9


def test_objects_without_claims_are_counted(write_input):
    snorkel_matrix = [[1, 1], [-1, -1], [0, -1], [-1, -1]]
    for data in (write_input("a,b\n" + format_rows(snorkel_matrix)), np.array(snorkel_matrix)):
        assert count_unanswered(data, wide=True, abstain=-1) == 2
    assert count_unanswered(write_input("pet,a,b\np,x,x\nq,,\n,,\n"), wide=True) == 1
    assert count_unanswered(write_input("who,p,q,\na,x,,\nb,x,,\n"), transpose=True) == 1
    assert count_unanswered(np.array([[1, 1], [np.nan, np.nan]]), wide=True) == 1
