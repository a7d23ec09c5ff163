"""A role comes from an option, or from a name that has no plausible competitor."""

import json
import subprocess
import sys
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest

import troth
from tests.support.layouts import ANIMAL_CLAIMS, RATING_CLAIMS, make_animal_table
from tests.support.reading import format_rows, parse_claims
from tests.support.retry_commands import get_answers, run_retry_commands
from troth.core.errors import InputError

RESOLVE = "troth resolve in.csv --method voting"
ANIMAL_ANSWERS = [(object_id, animal) for source, object_id, animal in ANIMAL_CLAIMS if source == "ann"]


def resolve_by_voting(data, **options):
    return troth.resolve(data, method="voting", **options)


@pytest.mark.parametrize(
    "frame",
    [
        make_animal_table("user_name", "image", "label", user_id=lambda *_: None),
        make_animal_table(
            "user_name",
            "image",
            "label",
            user_id=lambda claim, index: None if index % 4 < 2 else str(index % 4),
        ),
        make_animal_table(
            "_worker_id", "_unit_id", "label", _id=lambda _, index: index, text=lambda *_: "Hi"
        ),
        make_animal_table("worker", "image", "answer", label=lambda *_: None),
        make_animal_table("worker", "item_id", "label", prompt=lambda claim, _: f"Name {claim[1]}"),
        make_animal_table("worker", "image", "label", gold_label=lambda *_: "fox"),
        make_animal_table("worker", "task", "label", source=lambda *_: "web", score=lambda _, index: index),
    ],
    ids=lambda frame: ",".join(frame.columns),
)
def test_empty_equivalent_or_descriptive_column_is_no_competitor(write_input, frame):
    assert parse_claims(frame).rows == parse_claims(write_input(frame.write_csv())).rows == ANIMAL_CLAIMS


@pytest.mark.parametrize(
    ("frame", "expected_options"),
    [
        (make_animal_table("user", "subject_ids", "choice", task=lambda *_: "T1"), "--object subject_ids"),
        (
            make_animal_table("annotator", "item", "label", source=lambda claim, _: int(claim[1]) % 2),
            "--source annotator",
        ),
        (make_animal_table("worker", "image", "label", task_id=lambda _, index: index), "--object image"),
        (make_animal_table("worker", "photo", "label", task_id=lambda _, index: index), "--object photo"),
        (
            make_animal_table(
                "judge", "item", "score", judgment=lambda _, index: f"So I say, on balance, {index}"
            ),
            "--value score",
        ),
        (
            make_animal_table(
                "judge", "item", "mark", response=lambda _, index: f"So I say, on balance, {index}"
            ),
            "--value mark",
        ),
        (make_animal_table("rater", "item", "label", label_2=lambda _, index: index % 5), "--value label"),
        (make_animal_table("annotator", "image", "picked", answer=lambda *_: "accept"), "--value picked"),
        (make_animal_table("who", "photo", "said"), "--source who --object photo --value said"),
        (make_animal_table("rater", "item", "it's, like"), "--value 3"),
    ],
    ids=lambda parameter: parameter if isinstance(parameter, str) else "",
)
def test_competing_or_missing_name_is_refused_with_samples_and_commands(write_input, frame, expected_options):
    write_input(frame.write_csv())
    message, outputs = run_retry_commands(RESOLVE)
    assert get_answers(outputs[expected_options]) == ANIMAL_ANSWERS
    assert any(sample in message for sample in ("'ann', 'bo'", "'100', '101'", "'fox', 'hare'"))


def test_one_command_settles_several_ambiguities(write_input):
    frame = make_animal_table(
        "annotator",
        "item",
        "said",
        model=lambda *_: "m1",
        weight=lambda _, index: index % 3,
        status=lambda claim, _: "rejected" if claim[0] == "di" else "approved",
    )
    write_input(frame.write_csv())
    message, outputs = run_retry_commands(RESOLVE)
    assert all(word in message for word in ("could be the source", "as value", "weight of each row"))
    output = outputs["--source annotator --value said --ignore weight --where status=approved"]
    assert get_answers(output) == ANIMAL_ANSWERS
    assert output["summary"]["dropped"] == {"not status=approved": 12}


def test_free_text_is_not_offered_as_a_vote(write_input):
    rows = [(index % 5, index // 5, index % 2, f"This is my reason number {index}") for index in range(20)]
    write_input("user,post,rating,response\n" + format_rows(rows))
    assert list(run_retry_commands("troth rank in.csv --method mean")[1]) == ["--vote rating"]


def test_matrix_without_the_wide_option_is_refused_with_it(write_input):
    write_input("item,ann,bo,cy\np1,cat,cat,dog\np2,dog,dog,dog\np3,cat,cat,cat\n")
    assert next(iter(run_retry_commands(RESOLVE)[1])) == "--wide"


def test_list_valued_judge_is_refused_with_its_first_member(write_input):
    rows = [
        {"left": "a", "right": "b", "winner": side, "judge": [name, "v1"]} for name in "xy" for side in "ab"
    ]
    write_input("\n".join(map(json.dumps, rows)), "in.jsonl")
    output = run_retry_commands("troth leaderboard in.jsonl")[1]["--judge judge.0"]
    assert [row["source"] for row in output["sources"]] == ["x", "y"]


def test_pairs_need_the_position_of_the_winner():
    pairs = [(0, 1), (1, 2), (0, 2)] * 3
    with pytest.raises(InputError, match="winner=1, loser=2"):
        troth.leaderboard(pairs)
    assert troth.leaderboard(pairs, winner=1, loser=2).items["item"].to_list() == [0, 1, 2]
    assert troth.leaderboard(pairs, winner=2, loser=1).items["item"].to_list() == [2, 1, 0]


def test_error_for_a_table_of_true_values_prints_no_command():
    claims = [(source, "o", ["a"]) for source in "xy"]
    with pytest.raises(InputError, match=r"(?s)could be the value.*Rename or remove") as error:
        troth.resolve(claims, known=[{"item": "o", "label": "a", "gold": "b"}])
    assert "To read it" not in str(error.value)


def test_explicit_column_is_not_replaced():
    frame = make_animal_table("worker", "image", "label", task_id=lambda claim, index: index)
    assert parse_claims(frame, object="task_id").metadata["columns"]["object"] == "task_id"


def test_error_names_every_ambiguous_role():
    frame = make_animal_table(
        "who", "task", "quality", worker=lambda claim, index: claim[0] if index % 4 else None
    )
    frame = frame.with_columns(answer="reply " + pl.col("task"))
    with pytest.raises(
        InputError, match=r"(?s)'worker', which is empty.*'answer', which is constant"
    ) as error:
        parse_claims(frame)
    assert "source='who', value='quality'" in str(error.value)


def test_command_line_error_contains_the_complete_retry_command(write_input):
    frame = make_animal_table("worker", "task", "picked", answer=lambda *_: "accept")
    write_input(frame.write_csv(), "my data.csv")
    command = [sys.executable, "-m", "troth", "resolve", "my data.csv", "--exact"]
    stderr = subprocess.run(command, capture_output=True, text=True).stderr
    assert "troth resolve 'my data.csv' --exact --value picked" in stderr


@pytest.mark.parametrize("has_time", [False, True])
def test_error_suggests_the_columns_that_separate_duplicates(has_time):
    model_pairs = list(permutations(["big", "mid", "tiny"], 2))
    rows = [
        (question, *pair, "ab"[(question + pair_index) % 2], judge)
        for question in range(6)
        for pair_index, pair in enumerate(model_pairs)
        for judge in "xyz"
    ]
    frame = pl.DataFrame(rows, ["question_id", "first", "second", "verdict", "judge"], orient="row")
    if has_time:
        frame = frame.with_row_index("time")
    with pytest.raises(InputError, match="object='question_id,first,second'"):
        resolve_by_voting(frame)
    assert len(resolve_by_voting(frame, object="question_id,first,second").answers) == 36
    assert len(resolve_by_voting(frame, time="time" if has_time else "none").answers) == 6


def test_one_row_per_tag_is_not_read_as_revisions():
    rows = [(source, object_id, tag) for source in "abc" for object_id in range(20) for tag in ("cat", "dog")]
    for data in (rows, [(*row, "2024-01-01") for row in rows]):
        with pytest.raises(InputError, match=r"(?s)60 of the 120 rows.*kind='tags'.*time='none'"):
            resolve_by_voting(data, kind="labels")
    rows_with_times = [(*row, -index) for index, row in enumerate(rows)]
    assert set(resolve_by_voting(rows_with_times, time="time").answers["value"]) == {"cat"}


def test_author_column_is_not_the_source_when_each_file_is_an_annotator(write_input):
    for annotator in "abc":
        rows = [
            (item, f"author {item}", "dog" if (annotator, item) == ("a", 0) else "cat") for item in range(20)
        ]
        write_input("item,user,label\n" + format_rows(rows), f"work/{annotator}.csv")
    with pytest.raises(InputError, match=r"source='\(file\)'"):
        resolve_by_voting("work")
    assert {source for source, _, _ in parse_claims("work", source="(file)").rows} == {*"abc"}


def test_sparse_ground_truth_column_is_not_accepted_as_the_value():
    rows = [
        (source, item, "3" if item == "i0" else None, rating)
        for source, item, rating in sorted(RATING_CLAIMS)
    ]
    with pytest.raises(InputError, match="value='response'"):
        parse_claims(pd.DataFrame(rows, columns=["annotator", "item", "label", "response"]))


def test_separating_column_is_found_when_the_duplicates_are_far_apart(write_input):
    rng = np.random.default_rng(0)
    keys = [(system, item, judge) for system in "ab" for item in range(1500) for judge in "xy"]
    rows = [(*key, rng.integers(2), 1_700_000_000 + index) for index, key in enumerate(keys)]
    write_input("system,item,judge,label,time\n" + format_rows(rows))
    outputs = run_retry_commands(RESOLVE)[1]
    assert {options: len(output["answers"]) for options, output in outputs.items()} == {
        "--object item,system": 3000,
        "--time time": 1500,
    }


@pytest.mark.parametrize("labels", [("cat", "dog"), ("7", "8")])
def test_matrix_with_a_trailing_column_is_first_offered_as_wide(write_input, labels):
    content = "id,ann,bo,cy,notes\n1,{0},{0},{1},blurry\n2,{1},{1},{1},\n3,{0},{1},{0},check\n"
    write_input(content.format(*labels))
    retry_options = list(run_retry_commands(RESOLVE)[1])
    assert retry_options[0] == "--wide"
    assert not any("--source ann" in options or "--object ann" in options for options in retry_options)
