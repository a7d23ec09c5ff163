"""The `leaderboard`, `explain` and `score` commands."""

import json

import pytest
from click.testing import CliRunner

import troth
from tests.support.arenas import generate_named_comparisons
from troth.cli.app import app


def run_command(command_line):
    """Run a `troth` command in this process, and return its standard output."""
    return CliRunner().invoke(app, command_line.split(), catch_exceptions=False).stdout


def test_commands_fit_explain_and_score_a_leaderboard(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generate_named_comparisons().rename({"judge": "who"}).write_csv("in.csv")
    output = run_command("leaderboard in.csv --judge who --next 3 --out out --no-report")
    assert "Pairs to compare next" in output
    assert "Judge 3: trust −" in run_command("explain out 3")
    assert "m1: rank" in run_command("explain out m1")
    summary = json.loads(run_command("score out in.csv --json"))["summary"]
    assert (summary["judges"], summary["unknown_judges"]) == (4, 0)
    with pytest.raises(troth.InputError, match="no item '3'"):
        run_command("explain out 3 --of item")
