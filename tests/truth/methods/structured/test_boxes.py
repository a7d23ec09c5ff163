"""The fusion of boxes."""

import polars as pl
from click.testing import CliRunner

from tests.support.structured_cases import resolve_simulated_crowd
from tests.support.structured_crowds import simulate_boxes
from troth.cli.app import app


def test_fused_boxes_are_precise_and_edge_error_increases_with_source_noise():
    _, truth, result = resolve_simulated_crowd("boxes")
    metrics = result.grade(truth)
    assert metrics["mean_f1"] / metrics["f1"] > 0.86
    edge_errors = result.sources.sort(pl.col("source").str.slice(1).cast(int))["edge_error"]
    assert edge_errors[-1] > 2 * edge_errors[0]


def test_command_line_resolves_explains_scores_and_compares_boxes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    claims, truth = simulate_boxes(0, 6, 20)
    claims.rename({"x1": "left"}).write_csv("in.csv")
    truth.write_csv("truth.csv")
    expected_text_by_command = {
        "resolve in.csv --x1 left --truth truth.csv --out out": "mean f1",
        "explain out o1": "marked",
        "score out in.csv": "x1",
        "compare in.csv --x1 left --truth truth.csv --out both": "voting",
    }
    for command, expected_text in expected_text_by_command.items():
        result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert (result.exit_code, expected_text in result.output) == (0, True), result.output
