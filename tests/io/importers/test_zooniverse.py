import json
from pathlib import Path

import polars as pl
import pytest

import troth
from tests.support.reading import parse_claims

TWO_TASKS = [{"task": "T0", "value": "Yes"}, {"task": "T1", "value": "No"}]


def write_classifications(write_input, *annotation_lists, **columns):
    rows = [
        {
            "classification_id": index,
            "user_name": f"not-logged-in-{index}",
            "user_id": None,
            "workflow_id": 7,
            "annotations": json.dumps(annotations),
            "subject_data": '{"100": {"Filename": "a.jpg"}}',
            "subject_ids": 100,
        }
        for index, annotations in enumerate(annotation_lists)
    ]
    frame = pl.DataFrame(rows).with_columns(pl.Series(name, cells) for name, cells in columns.items())
    return write_input(frame.write_csv())


@pytest.mark.parametrize(
    "annotations", [TWO_TASKS, [{"task": "T9", "value": TWO_TASKS}]], ids=["flat", "combo"]
)
@pytest.mark.parametrize("value", [None, "annotations.value"])
def test_each_task_is_an_object(write_input, annotations, value):
    rows = parse_claims(write_classifications(write_input, annotations), value=value).rows
    assert rows == [("not-logged-in-0", "100/T0", "Yes"), ("not-logged-in-0", "100/T1", "No")]


@pytest.mark.parametrize("value", ["T1", "annotations.1.value"])
def test_options_select_a_task_and_a_subject_field(write_input, value):
    path = write_classifications(write_input, TWO_TASKS)
    assert parse_claims(path, value=value, object="subject_data.*.Filename").rows == [
        ("not-logged-in-0", "a.jpg", "No")
    ]


def test_workflows_are_separate_and_gold_is_known(write_input):
    path = write_classifications(
        write_input, TWO_TASKS[:1], TWO_TASKS[:1], workflow_id=[7, 8], gold_standard=[True, None]
    )
    loaded = parse_claims(path)
    assert [row[1] for row in loaded.rows] == ["100/7/T0", "100/8/T0"]
    assert loaded.table.known.rows() == [("100/7/T0", "Yes")]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([{"choice": "FOX", "answers": {"HOWMANY": "2"}}], "FOX"),
        ([{"select_label": "Land", "option": True, "value": "1f", "label": "Peru"}], "Peru"),
        (["red", "big"], "big | red"),
    ],
)
def test_task_types(write_input, value, expected):
    assert parse_claims(write_classifications(write_input, [{"task": "T0", "value": value}])).values == [
        expected
    ]


def test_rectangles_by_corner_or_centre(write_input):
    marks = [{"x": 10, "y": 20}, {"x_center": 12, "y_center": 23}]
    annotations = [
        [{"task": "T0", "value": [{"width": 4, "height": 6, "tool_label": "egg", **mark}]}] for mark in marks
    ]
    answers = troth.resolve(write_classifications(write_input, *annotations), "voting").answers
    assert answers.select("value", "x1", "y1", "x2", "y2", "support").rows() == [("egg", 10, 20, 14, 26, 2)]


def test_field_that_is_always_null_raises(write_input):
    path = write_classifications(write_input, [{"task": "T0", "value": [{"tool_label": None}]}])
    with pytest.raises(troth.InputError, match="is null or missing in every classification"):
        troth.resolve(path, value="annotations.value.tool_label")


def test_blank_rows_and_letter_case_change_nothing(write_input):
    path = write_classifications(write_input, TWO_TASKS)
    expected_rows = parse_claims(path).rows
    header, row = Path(path).read_text().splitlines()
    assert parse_claims(write_input(f"{header.upper()}\n,,,,,,\n{row}\n\n")).rows == expected_rows
