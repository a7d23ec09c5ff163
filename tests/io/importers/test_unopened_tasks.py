"""Tasks that an annotator never opened, in the formats that list them as empty."""

import json

import pytest

import troth
from tests.support.exports import format_json_lines
from troth.io.importers.unopened_tasks import find_common_tasks, find_unopened_tasks


def parse_tasks(pattern):
    """Return a task list in which task k is labelled if `pattern[k]` is "x"."""
    return {index: character == "x" for index, character in enumerate(pattern)}


def write_brat(write_input, annotator, tasks):
    for index, is_labelled in tasks.items():
        write_input("T1\tORG 0 4\tAcme\n" * is_labelled, f"in/{annotator}/d{index:02}.ann")


def write_yolo(write_input, annotator, tasks):
    for index, is_labelled in tasks.items():
        write_input("0 0.5 0.5 0.2 0.2\n" * is_labelled, f"in/{annotator}/labels/d{index:02}.txt")


def write_coco(write_input, annotator, tasks):
    dataset = {
        "images": [{"id": index, "file_name": f"d{index:02}.jpg"} for index in tasks],
        "annotations": [
            {"id": index, "image_id": index, "category_id": 1, "bbox": [0, 0, 5, 5]}
            for index in tasks
            if tasks[index]
        ],
        "categories": [{"id": 1, "name": "car"}],
    }
    write_input(json.dumps(dataset), f"in/{annotator}.json")


def write_doccano(write_input, annotator, tasks):
    records = (
        {"id": f"d{index:02}", "text": "Acme", "label": [[0, 4, "ORG"]] * is_labelled, "Comments": []}
        for index, is_labelled in tasks.items()
    )
    write_input(format_json_lines(records), f"in/{annotator}.jsonl")


@pytest.mark.parametrize("write_export", [write_brat, write_yolo, write_coco, write_doccano])
@pytest.mark.parametrize("opened_count", [8, 17])
def test_annotator_who_stopped_has_claims_only_until_then(write_input, write_export, opened_count):
    complete = "xxx-" + "x" * 16
    write_export(write_input, "ann", parse_tasks(complete))
    write_export(write_input, "bo", parse_tasks(complete[:opened_count].ljust(20, "-")))
    result = troth.resolve("in", "voting")
    assert result.answers["claims"].to_list() == [2] * opened_count + [1] * (20 - opened_count)
    assert result.answers["support"].is_not_null().to_list() == list(parse_tasks(complete).values())
    assert list(result.summary["dropped"].values()) == [20 - opened_count]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("xxxxxxxxxxx-", []),
        ("xx------xxxx", []),
        ("x--x-x--x---", []),
        ("xxxxxxxxx---", [9, 10, 11]),
        ("---xxxxxx---", [0, 1, 2, 9, 10, 11]),
        ("------------", range(12)),
    ],
)
def test_run_at_an_end_is_unopened_if_the_miss_rate_does_not_explain_it(pattern, expected):
    assert find_unopened_tasks(parse_tasks(pattern), set(range(12))) == set(expected)


def test_tasks_that_a_minority_labelled_are_no_evidence():
    task_lists = [parse_tasks(pattern) for pattern in ("xxxxxxxx", "xxxx----", "xxxx----")]
    assert find_unopened_tasks(task_lists[1], find_common_tasks(task_lists)) == set()
