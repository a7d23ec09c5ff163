"""The output of the main commands on the demo data."""

import json

import pytest
from click.testing import CliRunner

from troth.cli.app import app
from troth.core.errors import OutputError


@pytest.fixture
def run_command_line(tmp_path, monkeypatch):
    """Return a function that invokes the CLI in a temporary directory."""
    monkeypatch.chdir(tmp_path)
    return lambda command_line: CliRunner().invoke(app, command_line.split(), catch_exceptions=False)


def test_demo_beats_majority_voting_and_demotes_a_one_sided_item(run_command_line):
    lines = run_command_line("demo").stdout.splitlines()
    majority_correct_count, correct_count = (
        int(word.strip("."))
        for line in lines
        if "majority vote" in line
        for word in line.split()
        if word[0].isdigit()
    )
    assert correct_count > majority_correct_count
    rank, rank_by_mean, *_, status = next(line for line in lines if "parking free" in line).split()
    assert int(rank) > int(rank_by_mean)
    assert status == "divisive"


def test_truth_option_evaluates_the_answers_without_changing_them(run_command_line, tmp_path):
    run_command_line("demo --out demo")
    run_command_line("resolve demo/claims.csv --out plain --no-report")
    assert (
        "accuracy 0.9"
        in run_command_line("resolve demo/claims.csv --truth demo/truth.csv --out graded").stdout
    )
    assert (tmp_path / "graded/answers.csv").read_bytes() == (tmp_path / "plain/answers.csv").read_bytes()
    assert json.loads((tmp_path / "graded/summary.json").read_text())["grades"]["coverage"] == 1


def test_non_convergence_is_reported_on_stderr(run_command_line):
    run_command_line("demo --out demo")
    assert (
        "Not converged after 1"
        in run_command_line("rank demo/votes.csv --method intercept --max-iter 1").stderr
    )


def test_summary_and_report_state_the_same_accuracy(run_command_line, tmp_path):
    run_command_line("demo --out demo")
    run_command_line("resolve demo/claims.csv --truth demo/truth.csv --out graded")
    accuracy = json.loads((tmp_path / "graded/summary.json").read_text())["grades"]["accuracy"]
    assert f"{accuracy:.1%} of the checked" in (tmp_path / "graded/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("prove --size 1,1,1", "1 source, 1 fact and 1 object "),
        ("resolve claims.csv", "1 claim by 1 source on 1 object."),
        ("resolve wide.csv --wide", "1 column of sources"),
        ("audit voting --data claims.csv", "1 claim by 1 source on 1 object."),
        ("rank votes.csv", "1 vote by 1 voter on 1 item."),
        ("score saved votes.csv", "1 vote by 1 voter,"),
    ],
)
def test_count_of_one_uses_the_singular(run_command_line, tmp_path, command_line, expected):
    (tmp_path / "claims.csv").write_text("source,object,value\nann,p1,cat\n")
    (tmp_path / "wide.csv").write_text("object,ann\np1,cat\n")
    (tmp_path / "votes.csv").write_text("voter,item,vote\nann,p1,up\n")
    run_command_line("rank votes.csv --out saved --no-report")
    assert expected in run_command_line(command_line).output


@pytest.mark.parametrize(
    "command_line",
    [
        "resolve out/answers.csv --source claims",
        "resolve demo/claims.csv --known out/answers.csv",
        "resolve demo/claims.csv --truth out/answers.csv",
        "score out demo/claims.csv",
    ],
)
def test_out_never_overwrites_an_input(run_command_line, command_line):
    run_command_line("demo --out demo")
    run_command_line("resolve demo/claims.csv --out out --no-report")
    with pytest.raises(OutputError, match="is the input"):
        run_command_line(f"{command_line} --out out --no-report")
