"""The figures and advice in one report or terminal summary do not contradict each other or the input."""

import re

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import troth
from tests.support.report_lookup import find_finding, get_data_table, get_section
from troth.cli.app import app


def generate_marks(kind):
    """Return marks on three parts of each object. Source s0 labels every fourth object's parts as `van`."""
    rows = [
        (f"s{source}", index, "van" if source == 0 and index % 4 == 0 else "car", 20 * part, 20 * part + 9)
        for source in range(5)
        for index in range(40)
        for part in range(3)
    ]
    marks = pl.DataFrame(rows, ["source", "object", "value", "start", "end"], orient="row")
    return marks if kind == "spans" else marks.rename({"start": "x1", "end": "x2"}).with_columns(y1=0, y2=9)


def generate_offset_claims():
    """Return numbers from seven sources, of which four add 12."""
    rng = np.random.default_rng(0)
    rows = [
        (f"s{source}", f"o{index}", round(true_value + rng.normal() + 12 * (source < 4), 1))
        for index, true_value in enumerate(rng.uniform(50, 200, 80))
        for source in range(7)
    ]
    return pl.DataFrame(rows, ["source", "object", "value"], orient="row")


@pytest.mark.parametrize("kind", ["boxes", "spans"])
def test_label_counts_and_precision_match_the_marks(kind):
    result = troth.resolve(generate_marks(kind), kind=kind)
    assert get_data_table(result, "Labels").frame.select("value", "marks").rows() == [
        ("car", 570),
        ("van", 30),
    ]
    assert get_data_table(result, "On each label").frame.filter(value="van")["uses"].item() == 10
    assert "Identical annotations" in get_data_table(result, "Overall").frame["measure"]
    sources = result.sources.sort("source")
    for column in ("precision", "recall"):
        assert sources[column].to_list() == pytest.approx([0.75, 1, 1, 1, 1], abs=0.04)


def test_contested_numbers_state_the_offset_and_the_asymmetric_interval():
    result = troth.resolve(generate_offset_claims())
    offset = re.search(r"contested: they may be about (\S+) too high", result._compose_report().headline)[1]
    assert float(offset) == pytest.approx(12, abs=1)
    below = (result.answers["value"] - result.answers["low"]).median()
    above = (result.answers["high"] - result.answers["value"]).median()
    assert find_finding(result, "A typical").title.endswith(f"from {below:.2f} below it to {above:.2f} above")


@pytest.mark.parametrize("kind", ["numbers", "labels"])
def test_contested_report_advises_neither_relying_on_nor_dropping_a_source(kind):
    label_rows = [
        (f"s{source}", index, f"{'AB'[source < 5 and index % 2]}{index}")
        for source in range(8)
        for index in range(200)
    ]
    result = troth.resolve(generate_offset_claims() if kind == "numbers" else label_rows)
    assert result.contested
    assert "rely on no source" in find_finding(result, "alpha").detail
    assert get_section(result, "Which sources to drop").text.startswith("Drop no source")


def test_terminal_rounds_estimates_and_counts_the_checked_objects(tmp_path):
    generate_offset_claims().write_csv(tmp_path / "claims.csv")
    (tmp_path / "truth.csv").write_text("object,value\no0,100\no1,100\nabsent,100\n")
    arguments = ["resolve", str(tmp_path / "claims.csv"), "--truth", str(tmp_path / "truth.csv")]
    output = CliRunner().invoke(app, arguments).stdout
    assert not re.search(r"\d\.\d{4}", output)
    assert "Against the true values of 2 objects: mean absolute error" in output
    assert "Objects with a true value and no answer: 1." in output


def test_judge_table_has_trust_and_no_slope():
    rows = [("a", "b", "left", "one"), ("b", "a", "right", "one"), ("b", "a", "left", "two")]
    board = troth.leaderboard(pl.DataFrame(rows, ["left", "right", "winner", "judge"], orient="row"))
    assert get_data_table(board, "Sources").frame.columns[:3] == ["source", "trust", "side_bias"]
