"""The test of overdispersion, and its effect on the probabilities of labels."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import gamma, norm

import troth
from tests.support.crowds import build_claims_and_truth, simulate_crowd
from troth.truth.methods.auto.calibration import (
    CalibrationParams,
    ScoreStatistic,
    estimate_correlation_probability,
)
from troth.truth.methods.auto.config import CalibrationConfig


def simulate_random_effects(dispersion, source_count, object_count, label_count):
    """Return claims whose logits have a normal effect, of variance `dispersion`, per object and label."""
    rng = np.random.default_rng(0)
    truth = rng.integers(label_count, size=object_count)
    logits = 2 * np.eye(label_count)[truth] + rng.normal(0, dispersion**0.5, (object_count, label_count))
    values = (logits + rng.gumbel(size=(source_count, object_count, label_count))).argmax(axis=2)
    return build_claims_and_truth({f"source-{index}": row for index, row in enumerate(values)}, truth)[0]


def get_correlation_probability(claims):
    return CalibrationParams.from_tables(troth.resolve(claims).model.tables).correlation_probability


@pytest.mark.parametrize(("source_count", "object_count"), [(6, 1500), (150, 100)])
def test_overdispersion_is_distinguished_from_independence(source_count, object_count):
    assert get_correlation_probability(simulate_random_effects(0, source_count, object_count, 4)) < 0.3
    assert get_correlation_probability(simulate_random_effects(1, source_count, object_count, 4)) > 0.95


@pytest.mark.parametrize("dispersion", [0, 1])
def test_three_sources_of_two_labels_leave_the_prior_nearly_unchanged(dispersion):
    claims = simulate_random_effects(dispersion, source_count=3, object_count=1000, label_count=2)
    assert get_correlation_probability(claims) == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize(("accuracies", "copier_count"), [([0.95, 0.7, 0.7, 0.7], 0), ([0.8] * 7, 3)])
def test_independent_sources_get_calibrated_probabilities_with_or_without_copiers(accuracies, copier_count):
    claims, truth = simulate_crowd(accuracies, copier_count, object_count=3000, seed=1)
    assert troth.resolve(claims).grade(truth)["calibration_error"] < 0.03


@pytest.mark.parametrize(("estimate", "standard_error"), [(0, 0.05), (0.1, 0.1), (0.5, 0.3), (0.2, 5)])
def test_the_bayes_factor_equals_its_integral(estimate, standard_error):
    config = CalibrationConfig(min_relative_effect_error=0, correlation_prior_odds=1)
    statistic = ScoreStatistic(estimate / standard_error**2, standard_error**-2)
    evidence = quad(lambda x: gamma.pdf(x, 2, scale=0.2) * norm.pdf(estimate, x, standard_error), 0, 10)[0]
    expected = evidence / (evidence + norm.pdf(estimate, 0, standard_error))
    assert estimate_correlation_probability(statistic, 0.4, config) == pytest.approx(expected)
