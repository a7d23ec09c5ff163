import json

import pytest

import troth
from tests.support.exports import list_parts
from tests.support.reading import parse_claims


def write_response(write_input, directory, content):
    answers = [{"workerId": worker, "answerContent": content} for worker in ("private.ann", "private.bo")]
    write_input(
        json.dumps({"answers": answers}), f"job/annotations/worker-response/{directory}/2025-02-01.json"
    )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ({"crowd-classifier": {"label": "wren"}}, "wren"),
        ({"birds": {"labels": ["wren", "rook"]}}, "rook | wren"),
        ({"bird": {"wren": True, "rook": False}}, "wren"),
        ({"count": 3}, "3"),
    ],
)
def test_directory_is_the_object(write_input, content, expected):
    for index in (0, 11):
        write_response(write_input, f"iteration-1/{index}", content)
    write_input('[{"datasetObjectId": "0"}]', "job/annotations/consolidated-annotation/request.json")
    assert parse_claims("job").rows == [
        (worker, object_id, expected) for object_id in ("0", "11") for worker in ("private.ann", "private.bo")
    ]


def test_iterations_number_their_objects_separately(write_input):
    for iteration in (1, 2):
        write_response(write_input, f"iteration-{iteration}/0", {"bird": {"label": "wren"}})
    assert troth.resolve("job", "voting").answers["object"].to_list() == ["iteration-1/0", "iteration-2/0"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"boundingBoxes": [{"left": 1, "top": 2, "width": 3, "height": 4, "label": "x"}]}, (1, 2, 4, 6)),
        ({"entities": [{"startOffset": 1, "endOffset": 5, "label": "x"}]}, (1, 5)),
    ],
)
def test_regions(write_input, value, expected):
    write_response(write_input, "iteration-1/0", {"annotatedResult": value})
    assert list_parts(troth.resolve("job", "voting")) == [("0", "x", *expected)]
