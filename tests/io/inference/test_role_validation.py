"""An unused column that changes the meaning of the rows is refused."""

import pytest

import troth
from tests.support.layouts import make_animal_table
from tests.support.reading import format_rows, parse_claims
from tests.support.retry_commands import get_answers, run_retry_commands
from troth.core.errors import InputError

RESOLVE = "troth resolve in.csv --method voting"


def test_label_beside_a_box_is_not_dropped(write_input):
    rows = [
        (image, source, name, 0, 0, 9, 9) for image in "pq" for source in "abc" for name in ("crack", "rust")
    ]
    write_input("image_id,rater,finding,x_min,y_min,x_max,y_max\n" + format_rows(rows))
    outputs = run_retry_commands(RESOLVE)[1]
    assert [value for _, value in get_answers(outputs["--value finding"])] == ["crack", "rust"] * 2
    assert get_answers(outputs["--value none"]) == [("p", None), ("q", None)]


@pytest.mark.parametrize("column_name", ["weight", "n", "Frequency", "num_games"])
def test_weight_of_a_comparison_is_not_dropped(write_input, column_name):
    write_input(f"left,right,winner,{column_name}\na,b,left,1\na,b,left,1\na,b,right,40\n")
    outputs = run_retry_commands("troth leaderboard in.csv")[1]
    assert {options: output["items"][0]["item"] for options, output in outputs.items()} == {
        f"--count {column_name}": "b",
        f"--ignore {column_name}": "a",
    }


def test_weight_of_a_vote_is_refused_unless_it_is_constant(write_input):
    write_input("voter,item,vote,weight\na,i,1,0.5\nb,i,-1,2\n")
    assert list(run_retry_commands("troth rank in.csv --method mean")[1]) == ["--ignore weight"]
    assert len(troth.rank(write_input("voter,item,vote,weight\na,i,1,2\nb,i,-1,2\n"), "mean").items) == 1


@pytest.mark.parametrize(
    ("column_name", "valid", "void"),
    [
        ("review_status", "Accepted", "REJECTED"),
        ("state", "done", "timed_out"),
        ("is_deleted", "false", "true"),
    ],
)
def test_status_that_voids_late_rows_is_not_dropped(write_input, column_name, valid, void):
    rows = [*(("a", index, "cat", valid) for index in range(2500)), ("b", 0, "ape", void)]
    write_input(f"source,object,value,{column_name}\n" + format_rows(rows))
    outputs = run_retry_commands(RESOLVE)[1]
    assert {options: output["summary"]["claims"] for options, output in outputs.items()} == {
        f"--where {column_name}={valid}": 2500,
        f"--ignore {column_name}": 2501,
    }


def test_status_that_voids_no_row_is_accepted():
    frame = make_animal_table("source", "object", "value", state=lambda _, index: ["Ohio", "Utah"][index % 2])
    assert parse_claims(frame).metadata["ignored_columns"] == ["state"]


@pytest.mark.parametrize(("where", "message"), [("status", "COLUMN=VALUE"), ("phase=1", "no column 'phase'")])
def test_invalid_where_option_is_rejected(where, message):
    with pytest.raises(InputError, match=message):
        parse_claims(make_animal_table("source", "object", "value"), where=where)
