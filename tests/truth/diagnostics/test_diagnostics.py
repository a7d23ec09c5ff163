"""All diagnostics together: on every kind, on loaded results, and through the command line."""

import json
import zipfile
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import troth
from tests.support.samples import sample_claims
from troth.cli.app import app
from troth.truth.kinds.registry import KINDS

DIAGNOSTIC_NAMES = (
    "label_agreement",
    "pair_agreement",
    "doubtful",
    "worth_knowing",
    "forecast",
    "review_sources",
    "soft_labels",
)
UNSUPPORTED_BY_KIND = {
    "open": {"label_agreement", "soft_labels"},
    "numbers": {"label_agreement", "soft_labels", "forecast"},
    "text": {"label_agreement", "pair_agreement", "soft_labels", "forecast"},
} | {kind: {"pair_agreement", "soft_labels", "forecast"} for kind in ("tags", "spans", "boxes")}


def compute_supported_diagnostics(result):
    """Return each diagnostic's table by name, omitting those that raise InputError."""
    tables = {"agreement": result.agreement}
    for name in DIAGNOSTIC_NAMES:
        try:
            tables[name] = getattr(result, name)()
        except troth.InputError:
            continue
    return tables


def run_command(command_line):
    """Return the standard output of a `troth` command. Exceptions propagate."""
    return CliRunner().invoke(app, command_line.split(), catch_exceptions=False).stdout


@pytest.mark.parametrize("kind", KINDS)
def test_supported_diagnostics_are_invariant_to_row_order_and_loading(kind, tmp_path):
    claims = sample_claims(kind)
    tables = compute_supported_diagnostics(troth.resolve(claims, kind=kind))
    assert set(DIAGNOSTIC_NAMES) - tables.keys() == UNSUPPORTED_BY_KIND.get(kind, set())
    _, alpha, low, high = tables["agreement"].row(0)
    assert 0 < low < alpha < high < 1
    assert tables["doubtful"]["object"].n_unique() == tables["worth_knowing"]["object"].n_unique() == 10
    assert (tables["doubtful"]["gain"] > 0).all()
    assert tables["review_sources"]["skill"].median() > 0.2
    loaded = troth.load(troth.resolve(claims.reverse(), kind=kind).save(tmp_path / "out"))
    for name, table in compute_supported_diagnostics(loaded).items():
        assert_frame_equal(table, tables[name])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("values", [[1], [1, 1], [1, 2]])
def test_diagnostics_handle_a_single_object(kind, values):
    rows = [
        {"source": source, "object": "x", "value": value}
        | {name: value + offset for offset, name in enumerate(KINDS[kind].coordinates)}
        for source, value in enumerate(values)
    ]
    for method in ("auto", "median" if kind == "numbers" else "voting"):
        tables = compute_supported_diagnostics(troth.resolve(rows, method, kind))
        assert tables["agreement"]["value"][0] == (0 if values == [1, 2] else None)
        assert tables["doubtful"].select("object", "ask_1").rows() == [("x", None)]
        assert tables["review_sources"]["alone"].sum() == (values == [1])


def test_results_saved_in_format_1_support_diagnostics(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[2] / "serialization/saved-v1.zip") as archive:
        archive.extractall(tmp_path)
    directories = [path.parent for path in tmp_path.glob("*/summary.json") if '"resolve"' in path.read_text()]
    assert directories
    for directory in directories:
        tables = compute_supported_diagnostics(troth.load(directory))
        assert {"pair_agreement", "doubtful", "review_sources"} <= tables.keys()


def test_the_resolve_and_next_commands_output_diagnostics(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sample_claims().write_csv("claims.csv")
    output = run_command("resolve claims.csv --out out --agreement --review-sources --soft-labels")
    assert output.startswith("Krippendorff's alpha is 0.")
    report_html = Path("out/report.html").read_text()
    assert report_html.index("alpha is 0.") < report_html.index("least skilled source")
    assert "Answers changed: 0" in run_command("resolve claims.csv --predictions out/soft_labels.csv")

    assert "Rise in accuracy to expect" in run_command("next out -n 7")
    assert pl.read_csv("out/next.csv")["object"].equals(troth.load("out").doubtful(7)["object"])
    assert json.loads(run_command("next out -n 5 --json"))["forecast"][1]["claims"] == 5
    run_command("next out -n 4 --known --out check.csv")
    pl.read_csv("check.csv").with_columns(value=pl.lit("v1")).write_csv("check.csv")
    assert troth.resolve("claims.csv", known="check.csv").summary["known"] == 4
    for invalid_path in ("check.csv", "claims.csv", "out/answers.csv", "next.txt"):
        with pytest.raises(troth.TrothError):
            run_command(f"next out --out {invalid_path}")
