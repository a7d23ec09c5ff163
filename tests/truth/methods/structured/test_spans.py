"""The edges and labels of fused spans."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import troth
from tests.support.structured_cases import get_answer_rows, resolve_simulated_crowd, to_span_records


def resolve_spans(rows, **options):
    return troth.resolve(to_span_records(*rows), **options)


def test_adjacent_spans_are_not_merged():
    result = resolve_spans([(source, 1, start, start + 1, "P") for source in "abc" for start in (0, 1)])
    assert get_answer_rows(result) == [(1, "P", 0, 1), (1, "P", 1, 2)]


OVERLAPPING_SPANS = [[(0, 30), (14, 24)], [(0, 10), (0, 12)], [(0, 5), (4, 9), (8, 12)]]


@pytest.mark.parametrize("method", ["auto", "voting"])
@pytest.mark.parametrize("spans", OVERLAPPING_SPANS)
def test_overlapping_spans_with_one_label_stay_separate_if_sources_gave_them_all(method, spans):
    result = resolve_spans([(source, 1, *span, "O") for source in "abc" for span in spans], method=method)
    assert get_answer_rows(result) == [(1, "O", *span) for span in spans]


@pytest.mark.parametrize("spans", OVERLAPPING_SPANS)
def test_known_overlapping_spans_with_one_label_are_the_answers(spans):
    known = {1: [(*span, "O") for span in spans]}
    result = resolve_spans([(source, 1, 2, 20, "O") for source in "abc"], known=known)
    assert get_answer_rows(result) == [(1, "O", *span) for span in spans]


def test_nested_span_of_one_source_in_four_is_rejected():
    rows = [(source, 1, 0, 30, "O") for source in "abcd"] + [("a", 1, 14, 24, "O")]
    assert get_answer_rows(resolve_spans(rows)) == [(1, "O", 0, 30)]


def test_labels_of_one_span_exclude_each_other_unless_sources_gave_both():
    conflicting = resolve_spans([(source, 1, 0, 5, label) for source, label in enumerate("PPOOO")])
    assert get_answer_rows(conflicting) == [(1, "O", 0, 5)]
    compatible = resolve_spans([(source, 1, 0, 5, label) for source in "ab" for label in "OP"])
    assert get_answer_rows(compatible) == [(1, "O", 0, 5), (1, "P", 0, 5)]


def test_unanimous_span_is_accepted_although_all_labels_differ():
    answers = resolve_spans([(source, 1, 0, 5, label) for source, label in enumerate("POL")]).answers
    assert answers.select("start", "end").rows() == [(0, 5)]
    assert answers["probability"].item() < 0.34


def test_one_source_with_both_labels_does_not_make_them_compatible():
    unanimous_rows = [
        (source, object_id, 0, 5, label)
        for source in range(5)
        for object_id, label in enumerate("OP" * 10, 2)
    ]
    conflicting_rows = [
        (source, 1, 0, 5, label) for source, label in zip((0, 1, 2, 3, 3, 4, 5), "OOOOPPP", strict=True)
    ]
    result = resolve_spans(unanimous_rows + conflicting_rows, kind="spans")
    assert get_answer_rows(result)[:2] == [(1, "O", 0, 5), (2, "O", 0, 5)]


def test_recall_is_high_with_only_two_sources():
    _, truth, result = resolve_simulated_crowd("spans", 2)
    assert result.grade(truth)["recall"] > 0.85


@settings(max_examples=20)
@given(st.lists(st.tuples(*[st.integers(0, 2)] * 2, st.integers(0, 9), st.integers(1, 5)), min_size=1))
def test_fused_spans_cover_only_annotated_positions_and_overlap_no_more_than_those_of_one_source(rows):
    result = resolve_spans(
        [(source, object_id, start, start + length) for source, object_id, start, length in rows]
    )
    annotated_positions = {
        (object_id, start + offset) for _, object_id, start, length in rows for offset in range(length)
    }
    answer_positions = [
        (object_id, position)
        for object_id, _, start, end in get_answer_rows(result)
        if end
        for position in range(start, end)
    ]
    source_depths = Counter(
        (source, object_id, start + offset)
        for source, object_id, start, length in set(rows)
        for offset in range(length)
    )
    assert set(answer_positions) <= annotated_positions
    assert max(Counter(answer_positions).values(), default=0) <= max(source_depths.values())
    assert result.answers["probability"].is_between(0, 1).all()
