"""The Prodigy importer, on synthetic exports."""

import polars as pl
import pytest

import troth
from tests.support.exports import format_json_lines
from tests.support.reading import parse_claims
from troth.core.errors import InputError


def make_record(annotator, task_id, view, answer="accept", **extra_fields):
    return {
        "text": f"t{task_id}",
        "_input_hash": task_id,
        "_view_id": view,
        "answer": answer,
        "_annotator_id": annotator,
        **extra_fields,
    }


def test_choices_are_read_from_the_accept_field(write_input):
    records = [
        make_record(answer, 1, "choice", answer, options=[{"id": "fox"}], accept=["fox"])
        for answer in ("accept", "reject", "ignore")
    ]
    for data in (write_input(format_json_lines(records)), records, pl.DataFrame(records)):
        loaded = parse_claims(data)
        assert loaded.rows == [("accept", "1", "fox")]
        assert loaded.dropped == {"rejected task": 1, "ignored task": 1}
    assert parse_claims(records, object="text", value="answer").rows[1] == ("reject", "t1", "reject")


def test_each_label_of_a_binary_task_is_a_question(write_input):
    for annotator, hour in (("ann", 10), ("bo", 11)):
        unnamed_session = f"2024-02-06_{hour}-00-00"
        records = [
            make_record(unnamed_session, 1, "classification", answer, label=label)
            for label, answer in (("A", "accept"), ("B", "reject"))
        ]
        write_input(format_json_lines(records), f"out/{annotator}.jsonl")
    assert parse_claims("out").rows[1:3] == [("ann", "1/B", "reject"), ("bo", "1/A", "accept")]


def test_spans_are_read_when_only_later_lines_have_the_field(write_input):
    span = {"start": 0, "end": 3, "label": "PER"}
    records = [make_record(annotator, 1, "ner_manual", meta="x" * 100_000) for annotator in "abc"]
    records += [make_record(annotator, 2, "ner_manual", spans=[span]) for annotator in "abc"]
    records.append(make_record("d", 1, "ner_manual", spans=[span]))
    answers = troth.resolve(write_input(format_json_lines(records))).answers
    assert answers.select("object", "value", "start", "end").rows() == [
        ("1", None, None, None),
        ("2", "PER", 0, 3),
    ]


def test_axis_aligned_points_are_a_box():
    box = {"label": "car", "points": [[1, 2], [1, 6], [4, 6], [4, 2]]}
    records = [make_record(annotator, 1, "image_manual", spans=[box]) for annotator in "ab"]
    assert troth.resolve(records).answers.select("object", "value", "x1", "y2").rows() == [("1", "car", 1, 6)]


def test_annotation_in_a_custom_field_requires_explicit_columns():
    task = {"_input_hash": 1, "_view_id": "text_input", "answer": "accept", "caption": "fox"}
    records = [{**task, "_annotator_id": annotator} for annotator in "ab"]
    with pytest.raises(InputError, match="field that holds the annotation"):
        parse_claims(records)
    loaded = parse_claims(records, source="_annotator_id", object="_input_hash", value="caption")
    assert loaded.values == ["fox", "fox"]
