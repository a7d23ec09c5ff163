"""`troth.compare`."""

import json

import polars as pl
import pytest
from click.testing import CliRunner

import troth
from tests.support.crowds import get_column_by_id, simulate_crowd
from tests.support.samples import sample_claims, sample_votes
from troth.cli.app import app


def test_metrics_equal_those_of_each_method_run_separately():
    claims, true_values = simulate_crowd([0.9] * 3, copier_count=5)
    comparison = troth.compare(claims, true_values)
    assert comparison.methods["method"][0] == "auto"
    for method in ("auto", "voting", "dawid-skene"):
        metrics = troth.resolve(claims, method).grade(true_values)
        row = comparison.methods.filter(method=method)
        assert row.select("accuracy", "log_loss").row(0) == (metrics["accuracy"], metrics["log_loss"])
    assert set(comparison.tables["calibration"]["method"]) == {"auto", "dawid-skene", "bwa"}


def test_disagreements_are_listed_without_true_values():
    claims = simulate_crowd([0.9] * 3, copier_count=5)[0]
    comparison = troth.compare(iter(claims.rows()), methods=["auto", "voting"])
    overruled_answers = troth.resolve(claims).answers.filter(pl.col("value") != pl.col("vote"))
    assert comparison.disagreements.rows() == overruled_answers.select("object", "value", "vote").rows()
    expected_agreement = 1 - len(overruled_answers) / 300
    assert comparison.agreement["agreement"].to_list() == pytest.approx([expected_agreement] * 2)
    assert comparison.methods["accuracy"].count() == 0


def test_numeric_claims_use_the_numeric_methods():
    assert troth.compare(sample_claims("numbers")).methods["method"].to_list() == [
        "auto",
        "crh",
        "mean",
        "median",
    ]
    with pytest.raises(troth.InputError, match="No one kind"):
        troth.compare(sample_claims("numbers"), methods=["mean", "voting"])


def test_method_that_rejects_the_input_is_skipped_unless_requested():
    rows = [(index, "crowded", f"v{index}") for index in range(6000)]
    assert list(troth.compare(rows).summary["skipped"]) == ["dawid-skene", "bwa"]
    with pytest.raises(troth.LimitError):
        troth.compare(rows, methods=["auto", "dawid-skene"])


def test_votes_use_the_ranking_methods():
    votes = sample_votes()
    scores = troth.compare(votes).tables["scores"]
    assert scores.columns == ["item", "bridge", "intercept", "entropy-2", "entropy-3"]
    assert get_column_by_id(scores, "entropy-3") == get_column_by_id(
        troth.rank(votes, "entropy", dims=3).items, "score"
    )
    with pytest.raises(troth.InputError, match="dimensions"):
        troth.compare(votes, methods=["entropy-x"])


def test_resolve_explain_and_compare_commands(tmp_path, monkeypatch):
    def run_command(command_line):
        return CliRunner().invoke(app, command_line.split(), catch_exceptions=False).stdout

    monkeypatch.chdir(tmp_path)
    claims, true_values = simulate_crowd([0.9] * 3, copier_count=5)
    claims.write_csv("claims.csv")
    truth_table = pl.DataFrame({"object": list(true_values), "value": list(true_values.values())})
    truth_table.head(20).write_csv("gold.csv")
    sample_votes().write_csv("votes.csv")
    output = run_command("resolve claims.csv --known gold.csv --confusion --no-report --out resolved")
    assert "Read as labels" in output
    assert "Suspected of copying" in output
    assert {"confusion.csv", "copying.csv"} <= {path.name for path in (tmp_path / "resolved").iterdir()}
    assert "given as known" in run_command("explain resolved 3")
    assert len(json.loads(run_command("explain resolved 30 --json"))["claims"]) == 8
    output = run_command("compare claims.csv --truth gold.csv --method auto,sums --json")
    assert len(json.loads(output)["methods"]) == 2
    run_command("rank votes.csv --method entropy --no-report --out ranked")
    assert "i3" in run_command("explain ranked i3")
    assert "dispute most" in run_command("compare votes.csv --method mean --method entropy-2")


def test_tie_broken_differently_from_the_vote_counts_as_a_difference():
    rows = [(source, object_id, "a") for source in "xyz" for object_id in range(20)]
    rows += [("w", object_id, "b") for object_id in range(20)]
    methods = troth.compare([*rows, ("w", 20, "a"), ("x", 20, "b")], methods=["voting", "sums"]).methods
    assert dict(methods.select("method", "differs").rows()) == {"voting": 0, "sums": 1}
