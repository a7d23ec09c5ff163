"""`Resolution.review_sources`: leave-one-source-out ablation and the patterns of poor sources."""

import numpy as np
import polars as pl
import pytest

import troth
from tests.support.crowds import (
    build_claims_and_truth,
    format_number,
    get_column_by_id,
    simulate_crowd,
    simulate_labels,
    simulate_sensors,
)
from tests.support.structured_crowds import STRUCTURED_SIMULATORS
from troth.truth.diagnostics.source_ablation import review_sources
from troth.truth.diagnostics.source_scoring import SourceAblationConfig


@pytest.fixture(scope="module")
def mixed_result():
    """The resolution of binary claims by accurate sources and by one source for each pattern."""
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=500)
    accuracies = {"best": 0.95, "a": 0.8, "b": 0.8, "c": 0.8, "d": 0.75, "random": 0.5, "inverted": 0.2}
    values_by_source = {
        source: simulate_labels(rng, truth, accuracy, 2) for source, accuracy in accuracies.items()
    }
    values_by_source["biased"] = np.where(rng.random(500) < 0.9, 0, truth)
    values_by_source["copy"] = values_by_source["d"]
    return troth.resolve(build_claims_and_truth(values_by_source, truth)[0])


def test_each_pattern_is_detected_without_false_positives(mixed_result):
    table = mixed_result.review_sources()
    expected_patterns = {
        "random": "guessing",
        "biased": "habit",
        "inverted": "contrary",
        "d": "copying",
        "copy": "copying",
    }
    assert get_column_by_id(table.drop_nulls("pattern"), "pattern") == expected_patterns
    assert get_column_by_id(table.drop_nulls("copies"), "copies") == {"d": "copy", "copy": "d"}
    worth_by_source = get_column_by_id(table, "worth")
    assert worth_by_source["best"] > worth_by_source["random"] + 3


def test_ablation_of_a_vote_equals_refitting_without_the_source():
    claims, truth = simulate_crowd([0.9, 0.8, 0.6, 0.25])
    result = troth.resolve(claims, "voting")
    table = result.review_sources(truth)
    for source, changed_count, worth in table.select("source", "changed", "worth").rows():
        refitted = troth.resolve(claims.filter(pl.col("source") != source), "voting")
        assert changed_count == (refitted.answers["value"] != result.answers["value"]).sum()
        accuracy_loss = result.grade(truth)["accuracy"] - refitted.grade(truth)["accuracy"]
        assert worth == pytest.approx(300 * accuracy_loss)


def test_counts_from_sampled_trials_are_scaled_to_all_objects(mixed_result):
    def count_changed_answers(max_replayed_claims):
        config = SourceAblationConfig(max_replayed_claims=max_replayed_claims)
        return get_column_by_id(review_sources(mixed_result, None, config), "changed")["best"]

    assert count_changed_answers(20_000) == pytest.approx(count_changed_answers(10**6), rel=0.5)


def test_objects_with_too_many_claims_are_not_replayed():
    small_objects, _ = simulate_crowd([0.9, 0.8, 0.6])
    labels = small_objects["value"].unique().sort()
    large_objects = pl.DataFrame(
        [
            (f"respondent {source}", f"question {index}", labels[(index + (source == 0)) % 2])
            for source in range(400)
            for index in range(4)
        ],
        ["source", "object", "value"],
        orient="row",
    )
    claims = pl.concat([small_objects, large_objects], how="vertical_relaxed")
    result = troth.resolve(claims, "voting")
    exact = result.review_sources().sort("source")
    limited = review_sources(result, None, SourceAblationConfig(max_replayed_claims=10_000)).sort("source")
    is_respondent = pl.col("source").str.starts_with("respondent")
    assert limited.filter(~is_respondent).equals(exact.filter(~is_respondent))
    assert limited.filter(is_respondent).select("changed", "worth").count().row(0) == (0, 0)
    assert limited.select("alone", "skill").equals(exact.select("alone", "skill"))
    assert get_column_by_id(limited, "skill")["respondent 0"] == -1


def test_objects_with_no_other_source_are_counted():
    rows = [("ann", 1, "x"), ("bo", 1, "x"), ("ann", 2, "y"), ("ann", 3, "x")]
    assert get_column_by_id(troth.resolve(rows).review_sources(), "alone") == {"ann": 2, "bo": 0}


def test_constant_and_random_numeric_sources_are_detected():
    readings, true_values = simulate_sensors([1, 2, 2, 3])
    readings["constant"] = np.full(300, 50.0)
    readings["random"] = np.random.default_rng(1).normal(50, 20, 300)
    claims, truth = build_claims_and_truth(readings, true_values, format_number)
    table = troth.resolve(claims, "mean").review_sources(truth)
    patterns = get_column_by_id(table.drop_nulls("pattern"), "pattern")
    assert patterns == {"constant": "habit", "random": "guessing"}
    assert set(table.filter(pl.col("worth") < 0)["source"]) == {"constant", "random"}


@pytest.mark.parametrize("kind", STRUCTURED_SIMULATORS)
def test_worth_against_structured_truth_correlates_with_skill(kind):
    claims, truth = STRUCTURED_SIMULATORS[kind](0, 8, 60)
    table = troth.resolve(claims, "voting", kind).review_sources(truth)
    assert table.select(pl.corr("skill", "worth")).item() > 0.3
