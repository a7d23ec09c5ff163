"""The probabilities that `auto` reports."""

import numpy as np
import polars as pl
import pytest

import troth
from tests.support.crowds import (
    simulate_crowd,
)
from troth.truth.methods.auto.calibration import CalibrationParams, compute_compression_scale
from troth.truth.methods.auto.config import AutoConfig


@pytest.mark.parametrize("kind", ["labels", "open"])
def test_the_claims_of_a_single_source_are_uncertain(kind):
    result = troth.resolve([("a", object_id, "xy"[object_id % 2]) for object_id in range(1000)], kind=kind)
    assert result.answers["probability"].is_between(0.5, 0.8).all()


@pytest.mark.parametrize(
    ("object_count", "source_count", "label_count"), [(500, 20, 5), (50, 20, 2), (50, 5, 5)]
)
def test_random_claims_give_nearly_uniform_probabilities(object_count, source_count, label_count):
    accuracies = [1 / label_count] * source_count
    claims, _ = simulate_crowd(accuracies, label_count=label_count, object_count=object_count)
    assert troth.resolve(claims).answers["probability"].mean() < 1 / label_count + 0.15


def test_sparse_claims_on_many_labels_are_not_mistaken_for_correlated_errors():
    claims, truth = simulate_crowd([0.7] * 20, label_count=20, object_count=1000)
    claims = claims.sample(fraction=1, shuffle=True, seed=0).filter(pl.int_range(pl.len()).over("object") < 5)
    assert troth.resolve(claims).grade(truth)["calibration_error"] < 0.06


def test_a_small_correlated_panel_gets_a_larger_compression_scale_up_to_twice_a_crowds():
    scales = [compute_compression_scale(source_count, 1, AutoConfig()) for source_count in (2, 6, 12, 10**9)]
    assert scales == pytest.approx([2.5, 2.5, 1.875, 1.25])
    assert compute_compression_scale(3, 0.8, AutoConfig()) == pytest.approx(1.25)


@pytest.mark.parametrize("correlation_probability", [0, 1e-6, 0.5, 1 - 1e-6, 1])
@pytest.mark.parametrize("label_count", [2, 100])
def test_recover_gaps_inverts_calibrate_gaps(correlation_probability, label_count):
    calibration = CalibrationParams(correlation_probability, skill_probability=1, scale=1.25)
    gaps = np.append(0, np.geomspace(1e-3, 1e4, 60))[:, None] * np.ones(3)
    arguments = (np.array([1.0, 5, 100]), label_count, AutoConfig().calibration)
    calibrated_gaps = calibration.calibrate_gaps(gaps, *arguments).clip(max=230)
    recovered_gaps = calibration.recover_gaps(calibrated_gaps, *arguments)
    is_compared = calibrated_gaps < 230
    np.testing.assert_allclose(recovered_gaps[is_compared], gaps[is_compared], rtol=1e-6, atol=1e-6)
