import json

import pytest

import troth
from tests.support.exports import make_annotation, read_games

LEFT = {"selected": "left"}
RIGHT = {"selected": "right"}


def write_tasks(write_input, data, *annotations):
    return write_input(json.dumps([{"id": 1, "data": data, "annotations": annotations}]), "in.json")


def test_pairwise_results_are_games(write_input):
    path = write_tasks(
        write_input,
        {"model_a": "kite", "model_b": "lark"},
        make_annotation(1, better=RIGHT, tone={"choices": ["calm"]}),
        make_annotation({"id": 2, "email": "bo@example.org"}, better=RIGHT),
        make_annotation(3, {"was_cancelled": True}, better=LEFT),
        make_annotation(4),
    )
    games, dropped = read_games(path)
    assert games == [("kite", "lark", "(right)", "1"), ("kite", "lark", "(right)", "bo@example.org")]
    assert dropped == {"skipped annotation": 1, "no verdict": 1}
    assert troth.leaderboard(path).items["item"].to_list() == ["lark", "kite"]


def test_unknown_fields_and_several_questions_need_options(write_input):
    annotation = make_annotation(1, overall={"choices": ["Both bad"]}, style={"choices": ["A"]})
    path = write_tasks(write_input, {"old": "kite", "new": "lark"}, annotation)
    with pytest.raises(troth.InputError, match="The fields are 'old', 'new'"):
        troth.leaderboard(path)
    with pytest.raises(troth.InputError, match="several questions"):
        troth.leaderboard(path, left="old", right="new")
    assert read_games(path, left="old", right="new", winner="overall")[0] == [
        ("kite", "lark", "Both bad", "1")
    ]


def test_flat_export(write_input):
    header = "id,annotator,annotation_id,lead_time,model_a,model_b,better\n"
    path = write_input(header + '1,7,1,2.5,kite,lark,"[{""selected"": ""left""}]"\n')
    assert read_games(path)[0] == [("kite", "lark", "(left)", "7")]
