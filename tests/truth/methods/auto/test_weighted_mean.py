"""The precision-weighted mean of estimated numbers."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

import troth
from tests.support.crowds import (
    build_claims_and_truth,
    format_number,
    simulate_ratings,
    simulate_sensors,
    split_truth,
)


def grade_readings(readings, true_numbers, method="auto"):
    claims, truth = build_claims_and_truth(readings, true_numbers, format_number)
    return troth.resolve(claims, method, "numbers").grade(truth)


def test_precision_weights_reduce_the_error_and_the_interval_covers_independent_errors():
    readings, truth = simulate_sensors([1, 1, 2, 4, 8])
    metrics = grade_readings(readings, truth)
    baseline_errors = [grade_readings(readings, truth, method)["mean_error"] for method in ("mean", "median")]
    assert metrics["mean_error"] < 0.75 * min(baseline_errors)
    # The interval includes a shared error of 1.5 times a claim's variance, which these sensors do not have.
    assert metrics["within_interval"] > 0.97


@pytest.mark.parametrize("source_count", [3, 20])
def test_the_interval_has_nominal_coverage_if_the_shared_error_has_the_assumed_size(source_count):
    readings, measured_numbers = simulate_sensors([1] * source_count, object_count=600)
    true_numbers = measured_numbers + np.random.default_rng(1).normal(0, 1.5**0.5, 600)
    assert 0.85 < grade_readings(readings, true_numbers)["within_interval"] < 0.95


@pytest.mark.parametrize("source_count", [3, 20])
def test_the_interval_has_the_width_of_the_sampling_error_and_the_assumed_shared_error(source_count):
    claims, _ = build_claims_and_truth(*simulate_sensors([1] * source_count), format_number)
    answers = troth.resolve(claims).answers
    expected_width = 2 * norm.ppf(0.95) * (1 / source_count + 1.5) ** 0.5
    assert (answers["high"] - answers["low"]).mean() == pytest.approx(expected_width, rel=0.12)


def test_known_answers_narrow_the_interval_of_independent_errors():
    claims, truth = build_claims_and_truth(
        *simulate_sensors([1, 1, 2, 4, 8], object_count=600), format_number
    )
    known, held_out = split_truth(truth, 200)
    assert 0.85 < troth.resolve(claims, known=known).grade(held_out)["within_interval"] < 0.97


def test_the_mean_is_robust_to_outliers():
    rng = np.random.default_rng(1)
    readings, truth = simulate_sensors([1] * 7)
    readings = {
        source: np.where(rng.random(300) < 0.1, rng.normal(0, 1e9, 300), values)
        for source, values in readings.items()
    }
    assert grade_readings(readings, truth)["mean_error"] < 0.45


def test_the_mean_is_robust_to_a_majority_of_imprecise_sources():
    readings, truth = simulate_sensors([1, 1, 1, 1e6, 1e6, 1e6, 1e6])
    assert grade_readings(readings, truth)["mean_error"] < 0.55


def test_outliers_are_rejected_at_every_magnitude():
    readings, truth = simulate_sensors([1] * 5)
    magnitudes = 10.0 ** (np.arange(300) % 6 * 2 - 4)
    readings["sensor-0"] = readings["sensor-0"] + 200 * (np.arange(300) % 7 == 0)
    scaled_readings = {source: values * magnitudes for source, values in readings.items()}
    claims, _ = build_claims_and_truth(scaled_readings, truth, format_number)
    assert np.abs(troth.resolve(claims).answers["value"].to_numpy() / magnitudes - truth).max() < 4


def test_copies_of_one_estimate_count_once():
    readings, truth = simulate_sensors([1, 1, 1, 6])
    readings |= {f"copy-{index}": readings["sensor-3"] for index in range(5)}
    assert grade_readings(readings, truth)["mean_error"] < 0.6


def test_ratings_read_as_numbers_get_nearly_the_unweighted_mean():
    claims, _ = simulate_ratings(noise_sd=1)
    answers = troth.resolve(claims, kind="numbers").answers
    means = claims.group_by("object").agg(pl.mean("value")).sort("object")
    assert (answers["value"] - means["value"]).abs().max() < 0.1
    assert (answers["high"] > answers["low"]).all()


def test_known_answers_widen_the_interval_to_cover_a_shared_error():
    readings, measured_numbers = simulate_sensors([1] * 5, object_count=600)
    true_numbers = measured_numbers + np.random.default_rng(1).normal(0, 3, 600)
    claims, truth = build_claims_and_truth(readings, true_numbers, format_number)
    known, held_out = split_truth(truth, 200)
    # The interval assumes the variance 1 / 5 + 1.5, and the errors have 1 / 5 + 9.
    expected_coverage = 2 * norm.cdf(norm.ppf(0.95) * (1.7 / 9.2) ** 0.5) - 1
    coverage = troth.resolve(claims).grade(held_out)["within_interval"]
    assert coverage == pytest.approx(expected_coverage, abs=0.05)
    assert troth.resolve(claims, known=known).grade(held_out)["within_interval"] > 0.8
