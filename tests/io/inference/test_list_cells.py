"""A cell that holds a list is split on request, and otherwise refused."""

import json

import pytest

import troth
from tests.support.reading import format_rows, parse_claims
from tests.support.retry_commands import get_answers, run_retry_commands
from troth.core.errors import InputError

RESOLVE = "troth resolve in.csv --method voting"


def test_parallel_lists_give_a_claim_for_each_member(write_input):
    path = write_input("item,panel,marks\np,a|b|c,x|x|y\nq,a|b|c,y|y|y\n")
    options = {"source": "panel", "value": "marks", "split": ["panel", "marks"], "split_on": "|"}
    assert parse_claims(path, **options).rows[2:4] == [("c", "p", "y"), ("a", "q", "y")]
    with pytest.raises(InputError, match=r"'x\|y'.* as many members as 'panel'"):
        parse_claims(write_input("item,panel,marks\np,a|b|c,x|y\n"), **options)


def test_approval_ballots_give_a_vote_for_each_member(write_input):
    write_input('voter,options\na,"1,2"\nb,"2,3"\nc,2\nd,1\n')
    output = run_retry_commands("troth rank in.csv --method mean --item options")[1][
        "--split options --split-on ,"
    ]
    assert {row["item"]: row["votes"] for row in output["items"]} == {"1": 2, "2": 3, "3": 1}


@pytest.mark.parametrize(("delimiter", "kind"), [(";", "auto"), ("|", "auto"), (" ", "tags"), ("+", "tags")])
def test_delimited_labels_are_refused_or_split(write_input, delimiter, kind):
    cells = [delimiter.join(tags) for tags in ("AB", "BA", "ABC")]
    rows = [(source, index, cell) for index in range(6) for source, cell in enumerate(cells)]
    write_input("source,object,value\n" + format_rows(rows))
    split_output, _ = run_retry_commands(f"{RESOLVE} --kind {kind}")[1].values()
    assert [value for _, value in get_answers(split_output)] == ["A", "B"] * 6


@pytest.mark.parametrize(
    "rows",
    [
        [(name, f"{city}, France", "big") for name in ("Lee, Ann", "Ray, Bo") for city in ("Paris", "Lyon")],
        [("a", "book", "Lee; Ray"), ("b", "book", "Ray; Lee"), ("c", "book", "Lee")],
        [
            (source, index, word)
            for index in range(9)
            for source, word in enumerate(("agree", "strongly agree"))
        ],
    ],
)
def test_delimiters_in_names_and_open_values_are_text(rows):
    records = [dict(zip(("rater", "item", "label"), row, strict=True)) for row in rows]
    assert troth.resolve(records, "voting").summary["claims"] == len(rows)


def test_answers_to_several_questions_in_one_cell_are_not_tags(write_input):
    def build_record(source, index):
        answers = [{"step": step, "value": "YN"[(index + step) % 2]} for step in range(2)]
        return json.dumps({"rater": source, "item": index, "work": answers})

    write_input("\n".join(build_record(source, index) for source in "ab" for index in range(3)))
    outputs = run_retry_commands(f"{RESOLVE} --value work.value")[1]
    assert get_answers(outputs["--object item,work.step"])[:3] == [("0/0", "Y"), ("0/1", "N"), ("1/0", "N")]
    assert get_answers(outputs["--value work.0.value"]) == [("0", "Y"), ("1", "N"), ("2", "Y")]


def test_field_that_is_always_null_is_reported_as_null(write_input):
    path = write_input(json.dumps([{"rater": "a", "item": 1, "work": [{"tool": 0, "label": None}]}]))
    with pytest.raises(InputError, match=r"'work\.label' for value= is null"):
        parse_claims(path, value="work.label")


def test_lists_of_ids_under_own_column_names_are_refused(write_input):
    write_input('item,voter,vote\np,"ann, bo",up\np,cy,down\nq,"ann, cy",up\nq,bo,down\nr,"bo, cy, ann",up\n')
    outputs = run_retry_commands("troth inspect in.csv")[1]
    voter_counts = {options: output["summary"]["totals"]["voter"] for options, output in outputs.items()}
    assert voter_counts == {"--split voter --split-on ,": 3, "--split none": 5}


def test_names_and_coordinates_under_own_column_names_are_text():
    names = ["Smith, Ann", "Smith, Bo", "Lee, Kim", "Kim, Lee"]
    cells = [f"{row},{column}" for row in range(3) for column in range(3)]
    records = [{"source": name, "object": cell, "value": "x"} for name in names for cell in cells]
    assert troth.resolve(records, "voting").summary["claims"] == len(records)
