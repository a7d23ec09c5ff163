"""How claims and known answers with tags, spans, boxes or text are recognised, validated and graded."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import troth
from tests.support.structured_cases import (
    get_answer_rows,
    resolve_simulated_crowd,
    to_box_records,
    to_span_records,
)
from tests.support.structured_crowds import simulate_tags


def to_timestamped_claims(rows):
    """Return a frame of claims whose column `time` is the row index."""
    return pl.DataFrame(rows, ["source", "object", "value"], orient="row").with_row_index("time")


def test_known_parts_can_be_a_mapping_with_unclaimed_labels():
    rows = to_span_records(("a", 1, 0, 5, "P"), ("b", 1, 0, 5, "P"), ("a", 2, 0, 5, "P"))
    result = troth.resolve(rows, known={1: [(1, 4, "Q")], 2: []})
    assert get_answer_rows(result) == [(1, "Q", 1, 4), (2, None, None, None)]
    with pytest.raises(troth.InputError, match="need them too"):
        troth.resolve(rows, known={1: [(1, 4)]})
    with pytest.raises(troth.InputError, match="as a list of"):
        troth.resolve(rows, known={1: "P"})


@pytest.mark.parametrize(("object_count", "two_tag_count"), [(20, 20), (100, 3), (1, 1)])
def test_one_row_per_tag_is_read_in_full_or_rejected(object_count, two_tag_count):
    rows = [(source, object_id, "cat") for source in "abc" for object_id in range(object_count)]
    rows += [(source, object_id, "dog") for source in "abc" for object_id in range(two_tag_count)]
    assert len(troth.resolve(rows, kind="tags").answers) == object_count + two_tag_count
    with pytest.raises(troth.InputError, match="kind='tags'"):
        troth.resolve(rows)


@pytest.mark.parametrize("delimited_tags", ["cat,dog", "cat; dog", "dog|cat"])
def test_delimited_tags_in_one_cell_are_rejected(delimited_tags):
    rows = [("a", 1, delimited_tags), ("b", 1, "cat"), ("c", 1, "dog")]
    with pytest.raises(troth.InputError, match=r"appears to hold lists.*split="):
        troth.resolve(rows, kind="tags")
    list_rows = [(source, object_id, [tag]) for source, object_id, tag in rows]
    assert len(troth.resolve(list_rows).tables["parts"]) == 3
    assert get_answer_rows(troth.resolve([("a", 1, "Food, drink")], kind="tags")) == [(1, "Food, drink")]


def test_tags_with_separate_timestamps_are_not_treated_as_updates():
    list_claims, _ = simulate_tags(0, 12, 60)
    claims = list_claims.explode("value", empty_as_null=False).with_row_index("time")
    with pytest.raises(troth.InputError, match=r"(?s)kind='tags'.*time='time'"):
        troth.resolve(claims)
    assert troth.resolve(claims, kind="tags").summary["merged"] == {}
    latest_result = troth.resolve(claims, time="time")
    assert_frame_equal(latest_result.answer(claims).select("value"), latest_result.answers.select("value"))


def test_timestamped_updates_are_not_treated_as_tags():
    updated_claims = to_timestamped_claims(
        [
            (source, object_id, city)
            for city in ("Oslo", "Rome")
            for source in "abc"
            for object_id in range(20)
        ]
    )
    assert set(troth.resolve(updated_claims).answers["value"]) == {"Rome"}
    rng = np.random.default_rng(0)
    repeated_keys = [(source, object_id) for source in range(5) for object_id in range(100) for _ in range(2)]
    repeated_claims = to_timestamped_claims(
        [(*key, rng.choice(list("xyz"), p=[0.7, 0.15, 0.15])) for key in repeated_keys]
    )
    assert troth.resolve(repeated_claims).summary["kind"] == "labels"


def test_later_list_replaces_earlier_list():
    result = troth.resolve([("a", 1, ["x", "y"]), ("a", 1, ["y", "z"])])
    assert get_answer_rows(result) == [(1, "y"), (1, "z")]
    assert result.summary["merged"]["replaced by a later row"] == 1


@pytest.mark.parametrize("kind", ["auto", "tags"])
def test_many_replaced_lists_are_rejected(kind):
    rows = [
        (source, object_id, [tag]) for source in "abc" for object_id in range(20) for tag in ("cat", "dog")
    ]
    with pytest.raises(troth.InputError, match="would be replaced"):
        troth.resolve(rows, kind=kind)
    assert set(troth.resolve(rows, kind=kind, time="none").answers["value"]) == {"dog"}


def test_start_and_end_times_of_labelling_are_not_spans():
    epoch_rows = to_span_records(("a", 1, 17e8, 17e8 + 5, "cat"), ("b", 1, 17e8 + 9, 17e8 + 20, "cat"))
    with pytest.raises(troth.InputError, match="times by the clock"):
        troth.resolve(epoch_rows)
    assert get_answer_rows(troth.resolve(epoch_rows, ignore="start,end")) == [(1, "cat")]
    disjoint_rows = to_span_records(
        *[
            (source, object_id, 60 * source, 60 * source + 9, "cat")
            for source in range(3)
            for object_id in range(9)
        ]
    )
    with pytest.raises(troth.InputError, match="hardly ever overlap"):
        troth.resolve(disjoint_rows)
    assert troth.resolve(disjoint_rows, kind="spans").summary["kind"] == "spans"


@pytest.mark.parametrize("values", [("cat", "dog", "owl"), (0.25, 7.5, 3.1)])
@pytest.mark.parametrize(
    "sample_range",
    [
        lambda rng, object_id: (5 * object_id, 5 * object_id + 5),
        lambda rng, object_id: (1990 + rng.integers(5), 2000 + rng.integers(5)),
        lambda rng, object_id: (0, rng.integers(50)),
    ],
    ids=["object metadata", "source metadata", "elapsed time"],
)
def test_start_and_end_columns_with_another_meaning_are_refused(sample_range, values):
    rng = np.random.default_rng(0)
    rows = [
        (source, object_id, *sample_range(rng, object_id), rng.choice(values))
        for source in range(3)
        for object_id in range(100)
    ]
    claims = pl.DataFrame(to_span_records(*rows, (3, 0, None, None, None)))
    with pytest.raises(troth.InputError, match="ignore='start,end'"):
        troth.resolve(claims)
    result = troth.resolve(claims, ignore="start,end")
    assert_frame_equal(result.answers, troth.resolve(claims.drop("start", "end")).answers)
    assert troth.resolve(claims.filter(pl.col("end") > 0), start="start").summary["kind"] == "spans"


@pytest.mark.parametrize("kind", ["spans", "boxes"])
def test_kind_is_detected_with_one_part_per_source_and_object(kind):
    all_claims, _, _ = resolve_simulated_crowd(kind)
    claims = all_claims.drop_nulls().unique(["source", "object"], keep="first", maintain_order=True)
    assert troth.resolve(claims).summary["kind"] == kind
    assert troth.resolve(claims, "dawid-skene").summary["kind"] == "labels"


@pytest.mark.parametrize("part", [(0, 5, "P"), [1, 2, 8, 9], {"start": 0, "end": 5}])
def test_lists_of_coordinates_are_not_treated_as_tags(part):
    with pytest.raises(troth.InputError, match="a row for each span"):
        troth.resolve([(source, "memo", [part]) for source in "ab"])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (to_span_records(("a", 1, 5, 2)), "end must be greater than start"),
        (to_span_records(("a", 1, 5, 5)), "reversed or empty"),
        (to_span_records(("a", 1, 1, 2), ("a", 1, 5, None)), "row 1: start is 5, end is empty"),
        (to_box_records(("a", 1, 0, 9, 5, 3)), "y2 must be greater than y1"),
        (to_box_records(("a", 1, 0, 0, 1e300, 3)), "beyond"),
    ],
)
def test_invalid_coordinates_are_rejected(rows, message):
    with pytest.raises(troth.InputError, match=message):
        troth.resolve(rows)


def test_metrics_match_their_standard_definitions():
    span_result = troth.resolve(
        to_span_records(("a", 1, 0, 10), ("a", 1, 20, 30), ("a", 1, 50, 60), ("a", 2, 0, 5))
    )
    metrics = span_result.grade({1: [(0, 10), (22, 30), (70, 80), (90, 92)], 3: []})
    expected = {"precision": 2 / 3, "recall": 1 / 2, "f1": 4 / 7, "exact_f1": 2 / 7, "character_f1": 0.6}
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)
    assert metrics["coverage"] == 0.5

    box_result = troth.resolve(to_box_records(("a", 1, 0, 0, 100, 72), ("a", 1, 0, 0, 100, 61)))
    metrics = box_result.grade({1: [(0, 0, 100, 100)]})
    assert (metrics["f1"], metrics["mean_f1"]) == pytest.approx((2 / 3, 1 / 3))

    text_result = troth.resolve([("a", 1, "The cat, sat down.")], kind="text")
    assert text_result.grade({1: "the bat sat"})["word_error_rate"] == pytest.approx(2 / 3)
