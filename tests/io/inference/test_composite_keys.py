"""Objects and items that are identified by several columns."""

import pytest

import troth
from tests.support.reading import parse_claims, parse_votes
from troth.io import read_side_table

ATTRIBUTE_CLAIMS = "source,entity,attribute,value\na,Nile,length,6650\na,Nile,mouth,Egypt\nb,,mouth,Sudan\n"


def test_attribute_column_is_part_of_the_object(write_input, any_block_size):
    path = write_input(ATTRIBUTE_CLAIMS)
    loaded = parse_claims(path)
    assert loaded.rows == [("a", "Nile/length", "6650"), ("a", "Nile/mouth", "Egypt")]
    assert loaded.metadata["columns"]["object"] == "entity,attribute"
    assert {object_id for _, object_id, _ in parse_claims(path, object="entity").rows} == {"Nile"}


@pytest.mark.parametrize(
    ("second_task", "expected_objects"), [("t1", ["t1/Cat?", "t1/Dog?"]), ("t2", ["t1", "t2"])]
)
def test_question_is_a_subkey_only_if_a_task_has_several(write_input, second_task, expected_objects):
    path = write_input(f"worker_id,task_id,question,answer\na,t1,Cat?,yes\na,{second_task},Dog?,no\n")
    assert [object_id for _, object_id, _ in parse_claims(path).rows] == expected_objects


def test_object_option_accepts_several_columns():
    rows = [{"prompt": 1, "model": model, "judge": "j", "verdict": model} for model in "xy"]
    answers = troth.resolve(rows, method="voting", object="prompt, model").answers
    assert answers.select("object", "value").rows() == [("1/x", "x"), ("1/y", "y")]


def test_item_option_accepts_several_columns():
    rows = [{"voter": "a", "poll": poll, "item": 1, "vote": 1, "text": f"On {poll}"} for poll in "xy"]
    loaded = parse_votes(rows, item="poll,item")
    assert loaded.table.items.rows() == [("x/1", "On x"), ("y/1", "On y")]
    assert [item for _, item, _ in loaded.rows] == ["x/1", "y/1"]


def test_side_table_uses_the_same_composite_key(write_input):
    known = read_side_table(write_input("entity,attribute,value\nNile,length,6650\nNile,mouth,Egypt\n"))
    assert known.rows() == [("Nile/length", "6650"), ("Nile/mouth", "Egypt")]
