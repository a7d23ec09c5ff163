"""The one suite of checks that every registered method passes."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import troth
from tests.support.contracts import METHOD_CASES, MethodCase, assert_finite_result, assert_identical_tables
from troth.truth.kinds.registry import KINDS
from troth.truth.kinds.structured import StructuredKind

NUMBERED_COLUMNS = cs.matches(r"_\d+$")  # one column for each axis or camp


pytestmark = pytest.mark.parametrize("case", METHOD_CASES, ids=lambda case: f"{case.method}-{case.kind}")

TINY_INPUTS = {
    "one row": [("a", "x", 1)],
    "one source": [("a", "x", 1), ("a", "y", 0)],
    "tie": [("a", "x", 1), ("b", "x", 0)],
    "two against one": [("a", "x", 1), ("b", "x", 1), ("c", "x", 0)],
    "unanimous": [(source, object_id, 1) for source in "abcd" for object_id in "xyz"],
    "mirror camps": [
        (source, object_id, int((source < "c") == (object_id < "y")))
        for source in "abcd"
        for object_id in "wxyz"
    ],
    "disconnected": [
        (f"{source}{part}", f"x{part}", int(source != "c")) for part in range(5) for source in "abc"
    ],
    "chain": [(f"s{n + step}", f"o{n}", (n + step) % 2) for n in range(12) for step in (0, 1)],
}


def assert_close_tables(case, first, second):
    for name, keys in case.key_columns.items():
        assert_frame_equal(first[name].sort(keys), second[name].sort(keys), abs_tol=1e-6)


def test_row_order_does_not_affect_results(case):
    data = case.sample_input()
    assert_identical_tables(
        case.run_method(data), case.run_method(data.sample(fraction=1, shuffle=True, seed=1))
    )


def test_thread_count_does_not_affect_results(case, small_shards):
    assert_identical_tables(
        case.run_method(case.sample_input(), threads=1), case.run_method(case.sample_input(), threads=3)
    )


def test_sharding_changes_only_rounding(case, request):
    unsharded = case.run_method(case.sample_input())
    request.getfixturevalue("small_shards")
    assert_close_tables(case, unsharded.tables, case.run_method(case.sample_input()).tables)


def test_renaming_does_not_affect_rankings(case):
    data = case.sample_input()
    rng = np.random.default_rng(2)
    names = {}
    for column in data.columns[:2]:
        old_ids = data[column].unique().sort()
        names[column] = dict(zip(old_ids, (f"n{n}" for n in rng.permutation(len(old_ids))), strict=True))

    def rename_ids(table):
        return table.with_columns(
            pl.col(column).replace(names[column]) for column in names if column in table
        )

    expected = {
        name: rename_ids(table)
        for name, table in case.run_method(data).tables.items()
        if name in case.key_columns
    }
    assert_close_tables(case, expected, case.run_method(rename_ids(data)).tables)


def test_the_columns_are_those_of_every_other_method(case):
    result = case.run_method(case.sample_input())
    baseline = MethodCase("mean" if case.kind in ("votes", "numbers") else "voting", case.kind).run_method(
        case.sample_input()
    )
    own_columns = ["core_status", "rules"] if case.method == "community-notes" else []
    for name in case.key_columns:
        assert (
            result.tables[name].drop(NUMBERED_COLUMNS, *own_columns, strict=False).schema
            == baseline.tables[name].drop(NUMBERED_COLUMNS).schema
        )
    assert_finite_result(result)


@pytest.mark.parametrize("shape", TINY_INPUTS)
def test_tiny_inputs_give_a_complete_finite_result(case, shape):
    result = case.run_method(case.build_rows(TINY_INPUTS[shape]))
    assert_finite_result(result)
    table, column = (result.items, "score") if case.kind == "votes" else (result.answers, "value")
    if isinstance(KINDS.get(case.kind), StructuredKind):  # an answer may be several parts, or none
        table = table.unique("object")
        column = "object"
    assert table[column].count() == len({object_id for _, object_id, _ in TINY_INPUTS[shape]})


@settings(max_examples=12)
@given(
    cells=st.dictionaries(
        st.tuples(st.sampled_from("abcde"), st.sampled_from("wxyz")), st.integers(0, 1), min_size=1
    )
)
def test_any_small_input_gives_a_finite_result(case, cells):
    assert_finite_result(
        case.run_method(
            case.build_rows((source, object_id, value) for (source, object_id), value in cells.items())
        )
    )


def test_empty_input_is_rejected(case):
    with pytest.raises(troth.InputError, match="empty"):
        case.run_method(case.sample_input().clear())
