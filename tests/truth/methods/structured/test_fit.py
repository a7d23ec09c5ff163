"""What the methods for tags, spans, boxes and text share. tests/contracts has the checks for all kinds."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import spearmanr

import troth
from tests.support.structured_cases import get_answer_rows, resolve_simulated_crowd, to_span_records
from tests.support.structured_crowds import STRUCTURED_SIMULATORS

DETECTION_KINDS = ("tags", "spans", "boxes")


@pytest.mark.parametrize("source_count", [2, 12])
@pytest.mark.parametrize("kind", DETECTION_KINDS)
def test_kind_is_detected_and_auto_has_higher_f1_than_voting(kind, source_count):
    claims, truth, result = resolve_simulated_crowd(kind, source_count)
    assert result.summary["kind"] == kind
    assert result.grade(truth)["f1"] > troth.resolve(claims, "voting").grade(truth)["f1"] + 0.04


@pytest.mark.parametrize("kind", DETECTION_KINDS)
def test_probabilities_are_calibrated(kind):
    _, truth, result = resolve_simulated_crowd(kind)
    assert result.grade(truth)["calibration_error"] < 0.07


@pytest.mark.parametrize("kind", STRUCTURED_SIMULATORS)
def test_trust_decreases_with_source_noise(kind):
    _, _, result = resolve_simulated_crowd(kind)
    source_indices = result.sources["source"].str.slice(1).cast(int)
    assert spearmanr(source_indices, result.sources["trust"]).statistic < -0.85


@pytest.mark.parametrize("kind", STRUCTURED_SIMULATORS)
def test_loaded_result_answers_explains_and_plots(kind, tmp_path):
    claims, truth, result = resolve_simulated_crowd(kind)
    loaded = troth.load(result.save(tmp_path / "out"))
    assert_frame_equal(loaded.answers, result.answers)
    assert_frame_equal(loaded.answer(claims), result.answers, abs_tol=1e-6)
    assert_frame_equal(loaded.answer(loaded.claims), result.answers, abs_tol=1e-6)
    new_source_result = loaded.apply(claims.head(40).with_columns(source="new" + pl.col("source")))
    assert new_source_result.summary["unknown_sources"] == new_source_result.summary["sources"]
    explanation = loaded.explain("o3")
    assert repr(explanation) == repr(result.explain("o3"))
    assert set(explanation.tables["claims"]["source"]) == set(claims.filter(object="o3")["source"])
    figures = loaded.figures(truth)
    assert "calibration" in figures
    assert ("object_1" in figures) == (kind in DETECTION_KINDS)


@pytest.mark.parametrize("method", ["auto", "voting"])
@pytest.mark.parametrize("kind", STRUCTURED_SIMULATORS)
def test_known_answers_are_returned_unchanged(kind, method, small_shards):
    claims, truth, _ = resolve_simulated_crowd(kind)
    known = truth.filter(pl.col("object").str.ends_with("1"))
    result = troth.resolve(claims, method, kind, known)
    metrics = result.grade(known)
    assert result.summary["known"] == metrics["gold"] == 15
    scores = [metrics[name] for name in ("accuracy", "f1", "exact_f1", "mean_f1") if metrics.get(name)]
    assert scores in ([1], [1, 1])


def test_known_answers_identify_the_accurate_one_of_two_sources():
    rows = [("good", index, "the cat sat") for index in range(20)]
    rows += [("bad", index, "a bat sat") for index in range(20)]
    known = dict.fromkeys(range(5), "the cat sat")
    assert set(troth.resolve(rows, kind="text", known=known).answers["value"]) == {"the cat sat"}

    rows = [("good", index, ["cat"]) for index in range(30)]
    rows += [("bad", index, ["cat", "dog"]) for index in range(30)]
    known = {index: ["cat"] for index in range(10)}
    assert set(troth.resolve(rows, known=known).answers["value"]) == {"cat"}


def test_empty_annotation_is_evidence_and_null_is_not():
    assert get_answer_rows(troth.resolve([("a", 1, ["x"]), ("b", 1, None), ("c", 1, None)])) == [(1, "x")]
    assert get_answer_rows(troth.resolve([("a", 1, ["x"]), ("b", 1, []), ("c", 1, [])])) == [(1, None)]
    empty_rows = [(source, 1, None, None) for source in "bc"]
    result = troth.resolve(to_span_records(("a", 1, 0, 5), *empty_rows))
    assert get_answer_rows(result) == [(1, None, None, None)]
