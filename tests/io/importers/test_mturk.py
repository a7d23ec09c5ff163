"""The MTurk importer, on synthetic batch results."""

import json

import pytest

import troth
from tests.support.exports import make_mturk_batch
from tests.support.reading import parse_claims
from troth.core.errors import InputError


def write_single_hit(write_input, columns, *answer_rows):
    """Write a batch with one HIT and an approved assignment for each row of answers. Return its path."""
    rows = (("H", f"W{index}", "Approved", "", *answers) for index, answers in enumerate(answer_rows))
    return write_input(make_mturk_batch(columns, *rows))


def write_boolean_fields(write_input, fields, *checked_indices):
    """Write a batch in which each worker checked the `fields` at one list of indices. Return its path."""
    rows = [[str(index in indices).lower() for index in range(len(fields))] for indices in checked_indices]
    return write_single_hit(write_input, [f"Answer.{field}" for field in fields], *rows)


def test_rejected_assignments_and_comments_are_dropped(write_input):
    path = write_input(
        make_mturk_batch(
            ["Answer.pet.label", "Answer.feedback"],
            ("H", "A", "Approved", "a.png", "cat", "Fun; thanks"),
            ("H", "B", "Rejected", "a.png", "dog", ""),
            ("H", "C", "Submitted", "a.png", "cat", ""),
        )
    )
    loaded = parse_claims(path)
    assert loaded.rows == [("A", "H", "cat"), ("C", "H", "cat")]
    assert loaded.dropped == {"rejected assignment": 1, "worker's comment": 1}
    with_rejected = parse_claims(path, object="Input.url", value="Answer.pet.label", keep_rejected=True)
    assert with_rejected.rows[1] == ("B", "a.png", "dog")


def test_each_question_is_an_object_in_json_and_column_layouts(write_input):
    task_answers = json.dumps([{"pet": {"cat": True, "dog": False}, "legs": 4}])
    json_batch = make_mturk_batch(["Answer.taskAnswers"], ("H", "A", "Approved", "", task_answers))
    column_batch = make_mturk_batch(
        ["Answer.pet.cat", "Answer.pet.dog", "Answer.legs"], ("H", "A", "Approved", "", "true", "false", "4")
    )
    for content in (json_batch, column_batch):
        assert sorted(parse_claims(write_input(content)).rows) == [
            ("A", "H/legs", "4"),
            ("A", "H/pet", "cat"),
        ]


def test_empty_braces_are_missing(write_input):
    path = write_single_hit(write_input, ["Answer.n"], ["{}"], ["{}"], ["7"])
    assert parse_claims(path).values == ["7"]


def test_question_with_comment_in_its_name_is_retained(write_input):
    rows = [(label, "Submit", "") for label in ("toxic", "toxic", "fine", "toxic")]
    columns = ["Answer.comment_toxicity", "Answer.submit", "Answer.comments"]
    loaded = parse_claims(write_single_hit(write_input, columns, *rows))
    assert loaded.rows[0] == ("W0", "H", "toxic")
    assert len(loaded.rows) == 4


def test_assignment_with_a_reject_cell_is_dropped(write_input):
    path = write_single_hit(write_input, ["Answer.pet"], ["cat", "x", ""], ["dog", "", "Careless"])
    assert parse_claims(path).values == ["cat"]


def test_no_checked_box_is_an_answer(write_input):
    fields = ["harm.insult", "harm.threat"]
    path = write_boolean_fields(write_input, fields, [], [], [1])
    assert parse_claims(path).values == ["(none)", "(none)", "threat"]
    path = write_boolean_fields(write_input, fields, [], [], [], [0, 1])
    assert troth.resolve(path).answers["value"].to_list() == [None]


@pytest.mark.parametrize(
    "fields", [["no.on", "yes.on"], ["b0.no", "b1.yes"], ["q.no", "q.yes"], ["no.0", "yes.0"]]
)
def test_radio_group_is_one_question(write_input, fields):
    path = write_boolean_fields(write_input, fields, [1], [0])
    assert parse_claims(path).rows == [("W0", "H", "yes"), ("W1", "H", "no")]


def test_two_radio_groups_and_a_single_checkbox_are_three_questions(write_input):
    fields = ["cat.on", "dog.on", "no.on", "unsure.on", "yes.on"]
    path = write_boolean_fields(write_input, fields, [0, 2], [0, 4, 3], [1, 2, 3], [1, 4])
    assert parse_claims(path).metadata["questions"] == ["cat or dog", "no or yes", "unsure.on"]
    assert parse_claims(path, value="Answer.cat.on").values == ["true", "true", "false", "false"]


def test_blank_legacy_checkbox_is_false(write_input):
    path = write_single_hit(write_input, ["Answer.rude"], ["on"], [""], [""])
    assert parse_claims(path).values == ["true", "false", "false"]


def test_pipe_separated_choices_are_independent_of_order(write_input):
    path = write_single_hit(write_input, ["Answer.pets"], ["dog|cat"], ["cat|dog"], [""])
    assert parse_claims(path).values == ["cat | dog", "cat | dog", "(none)"]


def test_numbered_items_are_paired_with_numbered_answers(write_input):
    columns = ["Input.img1", "Input.img2", "Answer.pet1", "Answer.pet2"]
    path = write_single_hit(write_input, columns, ["a", "b", "cat", "dog"])
    assert parse_claims(path, object="img").rows == [("W0", "a", "cat"), ("W0", "b", "dog")]
    assert parse_claims(path, object="Input.img2", value="pet2").rows == [("W0", "b", "dog")]
    with pytest.raises(InputError, match=r"object='Input\.img'"):
        parse_claims(path, object="Input.img1")


def test_bounding_boxes_are_converted_to_corners(write_input):
    boxes = json.dumps([{"left": 1, "top": 2, "width": 3, "height": 4, "label": "car"}])
    columns = ["Answer.result.boundingBoxes", "Answer.result.inputImageProperties.width"]
    path = write_single_hit(write_input, columns, [boxes, "9"], [boxes, "9"], ["[]", "9"])
    assert troth.resolve(path).answers.select("x1", "y1", "x2", "y2").rows() == [pytest.approx((1, 2, 4, 6))]
