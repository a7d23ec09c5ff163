"""`troth inspect`, and the note on the columns that every run prints."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.support.retry_commands import invoke_command, run_retry_commands
from troth.cli.app import app

CLAIMS = "rater,image,label,seconds\nann,p1,cat,4\nbo,p1,cat,5\ncy,p1,,6\n"


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_inspect_shows_roles_first_rows_and_omissions():
    Path("in.csv").write_text(CLAIMS)
    lines = [
        " ".join(line.split()) for line in CliRunner().invoke(app, ["inspect", "in.csv"]).stdout.splitlines()
    ]
    assert {
        "Format: csv, read for troth resolve.",
        "3 rows read: 2 claims, 2 sources, 1 object.",
        "rater source 'ann', 'bo', 'cy'",
        "seconds not read: its name is not a role's '4', '5', '6'",
        "ann p1 cat",
        "Left out 1 row: empty value.",
    } <= set(lines)


@pytest.mark.parametrize(
    ("content", "options", "expected_job", "expected_roles"),
    [
        ("user,post,vote\na,i,1\nb,i,-1\n", "", "rank", ["voter", "item", "vote"]),
        (
            "user,post,vote\na,i,1\nb,i,-1\n",
            "--for resolve --object post",
            "resolve",
            ["source", "object", "value"],
        ),
        ("model_a,model_b,winner\nx,y,model_a\n", "", "leaderboard", ["left", "right", "winner"]),
        ("item,a,b\np,x,x\nq,x,y\n", "--wide", "resolve", ["object", "one source", "one source"]),
    ],
)
def test_inspect_reads_the_input_of_each_job(content, options, expected_job, expected_roles):
    Path("in.csv").write_text(content)
    output = invoke_command(f"troth inspect in.csv {options}")
    assert output["summary"]["job"] == expected_job
    assert [row["role"] for row in output["columns"]] == expected_roles


def test_inspect_refuses_what_a_run_would_refuse():
    Path("in.csv").write_text(CLAIMS.replace("seconds", "score"))
    assert set(run_retry_commands("troth inspect in.csv")[1]) == {"--value label", "--value score"}


@pytest.mark.parametrize("command", ["resolve in.csv --method voting", "compare in.csv --method voting,sums"])
def test_run_names_the_columns_that_it_used(command):
    Path("in.csv").write_text(CLAIMS)
    stderr = CliRunner().invoke(app, command.split()).stderr
    assert "Columns used: 'rater' as source, 'image' as object, 'label' as value." in stderr
    assert "ignored columns: 'seconds'" in stderr


@pytest.mark.parametrize(
    ("options", "expected_reason"),
    [("--item comment_id", "the item is 'comment_id'"), ("--ignore 2", "listed in --ignore")],
)
def test_inspect_explains_why_a_competing_column_is_not_read(options, expected_reason):
    Path("in.csv").write_text("user_id,post_id,comment_id,vote\na,p,c,1\nb,p,c,-1\na,p,d,1\n")
    output = invoke_command(f"troth inspect in.csv {options}")
    assert output["columns"][1]["role"] == f"not read: {expected_reason}"


def test_note_on_merged_spellings_names_an_example():
    Path("in.csv").write_text(CLAIMS.replace(",,", ",Cat,"))
    stderr = CliRunner().invoke(app, ["resolve", "in.csv", "--method", "voting"]).stderr
    assert "such as 'Cat' read as 'cat'. Fit with --exact to keep both." in " ".join(stderr.split())


def test_inspect_reads_the_slices_as_resolve_does():
    Path("in.csv").write_text("judge,prompt,system,verdict\nann,1,A,pass\nann,1,B,fail\nbo,1,B,fail\n")
    output = CliRunner().invoke(app, ["inspect", "in.csv", "--by", "system"]).stdout
    assert {
        "3 rows read: 3 claims, 2 sources, 2 objects, 2 slices.",
        "system by 'A', 'B'",
        "ann 1/B fail B",
    } <= {" ".join(line.split()) for line in output.splitlines()}
    result = CliRunner().invoke(app, ["inspect", "in.csv", "--by", "system", "--for", "rank"])
    assert "applies only to troth resolve" in str(result.exception)
