"""Known answers whose labels are in other proportions than those of all objects."""

import numpy as np
import pytest

import troth
from tests.support.crowds import build_claims_and_truth, simulate_crowd, simulate_labels
from troth.truth.methods.auto.label_shift import estimate_label_shift


def select_label_quotas(truth, quotas):
    """Return the true values of the first `quotas[label]` objects of each label."""
    return {
        object_id: label
        for label, quota in quotas.items()
        for object_id in [key for key, value in truth.items() if value == label][:quota]
    }


@pytest.mark.parametrize("quotas", [{"v0": 9, "v1": 1}, {"v0": 4, "v1": 47}])
def test_a_sample_that_is_mostly_one_label_does_not_shift_the_answers(quotas):
    claims, truth = simulate_crowd([0.7] * 3, label_count=2, object_count=600)
    baseline = troth.resolve(claims)
    result = troth.resolve(claims, known=select_label_quotas(truth, quotas))
    assert result.grade(truth)["accuracy"] > baseline.grade(truth)["accuracy"] - 0.03
    assert (result.answers["value"] == "v0").mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_ten_answers_of_mostly_one_label_select_the_accurate_one_of_two_noisy_blocs(seed):
    rng = np.random.default_rng(seed)
    true_codes = rng.integers(2, size=500)
    original_codes = rng.integers(2, size=500)
    values_by_source = {
        f"source-{index}": simulate_labels(rng, true_codes if index < 3 else original_codes, 0.8, 2)
        for index in range(12)
    }
    claims, truth = build_claims_and_truth(values_by_source, true_codes)
    result = troth.resolve(claims, known=select_label_quotas(truth, {"v0": 9, "v1": 1}))
    assert result.grade(truth)["accuracy"] > 0.8  # the vote of the accurate bloc has 0.896


@pytest.mark.parametrize(("first_label_count", "expected_probability"), [(90, 1), (50, 0)])
def test_only_a_shift_in_the_claims_is_evidence_of_a_selection(first_label_count, expected_probability):
    first_probabilities = np.where(np.arange(100) < first_label_count, 0.9, 0.1)
    shift = estimate_label_shift(
        probabilities=np.array([first_probabilities, 1 - first_probabilities]),
        slice_means=np.full((2, 100), 0.5),
        true_labels=(np.arange(100) >= 90).astype(int),
        is_claimed_label=np.ones(2, bool),
    )
    expected_offsets = expected_probability * np.log(np.array([91, 11]) / 51)
    assert shift.compute_offsets(log_likelihood_ratio=10) == pytest.approx(expected_offsets, abs=0.01)
