"""The commands `rank`, `score`, `simulate` and `stress`, end to end."""

import json
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

import troth
from tests.support.samples import sample_claims, sample_votes
from troth.cli.app import app


@pytest.fixture(autouse=True)
def create_input_files(tmp_path, monkeypatch):
    """Run each test in a directory that holds votes.csv and new.csv."""
    monkeypatch.chdir(tmp_path)
    sample_votes().with_columns(text="About " + pl.col("item")).write_csv("votes.csv")
    Path("new.csv").write_text("voter,item,vote\nu1,new,1\nu2,new,0\nstranger,new,1\n")


def run_command(command_line):
    """Run a troth command and return its standard output."""
    return CliRunner().invoke(app, command_line.split(), catch_exceptions=False).stdout


def test_rank_score_and_rerank_share_one_output_directory():
    run_command("rank votes.csv --out night --no-report")
    scored = json.loads(run_command("score night new.csv --json --out day"))
    assert scored["summary"]["unknown_voters"] == 1
    assert [(row["item"], row["votes"], row["passes"]) for row in scored["items"]] == [("new", 2, 1)]
    assert Path("day/items.csv").exists()
    assert "1 of them new" in run_command("score night new.csv")
    run_command("rank votes.csv --previous night --out night --no-report")
    assert troth.load("night").summary["shared_with_previous"] == {"voters": 150, "items": 40}


def test_score_cannot_overwrite_its_input_result():
    run_command("rank votes.csv --method mean --out night --no-report")
    with pytest.raises(troth.OutputError, match="is the input"):
        run_command("score night new.csv --out night")


def test_score_answers_new_objects_from_a_saved_resolution():
    sample_claims().write_csv("claims.csv")
    Path("more.csv").write_text("source,object,value\ns1,new,v2\n")
    run_command("resolve claims.csv --out trust --no-report")
    assert [row["value"] for row in json.loads(run_command("score trust more.csv --json"))["answers"]] == [
        "v2"
    ]
    assert "v2" in run_command("score trust more.csv")


def test_rank_reads_anchors_and_namer_from_files():
    Path("anchors.csv").write_text("item,sign\ni1,good\ni2,bad\n")
    Path("names.py").write_text(
        "def name(a, b):\n    return 'Ayes', 'Noes'\n\ndef broken(a, b):\n    1 / 0\n"
    )
    assert "Ayes" in run_command(
        "rank votes.csv --method entropy --anchors anchors.csv --namer names.py:name --out o"
    )
    assert troth.load("o").summary["anchors_used"] == 2
    for namer, message in (
        ("names.py:broken", "ZeroDivision"),
        ("names.py:x", "no function"),
        ("x", "no file"),
    ):
        with pytest.raises(troth.InputError, match=message):
            run_command(f"rank votes.csv --method entropy --namer {namer}")


def test_simulate_lists_scenarios_compares_methods_and_writes_rankable_votes():
    assert "expert-forum" in run_command("simulate")
    assert "intercept" in run_command("simulate sockpuppets --voters 60 --items 20")
    run_command("simulate four-profiles --voters 40 --out sim")
    assert json.loads(run_command("rank sim --method mean --json"))["summary"]["voters"] == 40


def test_stress_prints_and_writes_rows_for_each_method():
    assert "over 4" in run_command(
        "stress votes.csv --method mean --method entropy --most 4 --previous --out stress"
    )
    assert pl.read_csv("stress/needed.csv")["method"].to_list() == ["mean"] * 3 + ["entropy"] * 3
