"""Pooling the probabilities of a classifier with those of the crowd."""

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax

import troth
from tests.support.crowds import (
    get_column_by_id,
    simulate_crowd,
)
from tests.support.predictions import (
    CLAIMS,
    LABELS,
    TRUE_CODES,
    TRUTH,
    simulate_predictions,
)


@pytest.fixture(scope="module")
def crowd_result():
    return troth.resolve(CLAIMS)


@pytest.fixture(scope="module")
def pooled_result():
    return troth.resolve(CLAIMS, predictions=simulate_predictions())


def test_pooling_is_more_accurate_than_the_crowd_and_the_classifier(crowd_result, pooled_result):
    classifier_accuracy = np.mean(simulate_predictions().argmax(axis=1) == TRUE_CODES)
    best_accuracy = max(crowd_result.grade(TRUTH)["accuracy"], classifier_accuracy)
    assert pooled_result.grade(TRUTH)["accuracy"] > best_accuracy + 0.05
    assert 0.7 < pooled_result.summary["predictions"]["weight"] < 1.4


@pytest.mark.parametrize("sharpness", [6, 20])
def test_an_overconfident_classifier_is_recalibrated(pooled_result, sharpness):
    result = troth.resolve(CLAIMS, predictions=simulate_predictions(sharpness=sharpness))
    expected_probability = pooled_result.answers["probability"].mean()
    assert result.grade(TRUTH)["accuracy"] > pooled_result.grade(TRUTH)["accuracy"] - 0.02
    assert result.answers["probability"].mean() == pytest.approx(expected_probability, abs=0.03)


def test_probabilities_are_calibrated_if_errors_are_independent():
    claims, truth = simulate_crowd([0.55] * 6, object_count=800)
    assert truth == TRUTH
    assert troth.resolve(claims, predictions=simulate_predictions()).grade(TRUTH)["calibration_error"] < 0.04


def test_errors_shared_by_classifier_and_crowd_do_not_cause_overconfidence():
    rng = np.random.default_rng(0)
    shared_signal = rng.normal(size=(800, 4)) + 2 * np.eye(4)[TRUE_CODES]
    signals = shared_signal + rng.normal(scale=0.9, size=(4, 800, 4))  # three sources, then the classifier
    claims = [
        (source, object_id, LABELS[code])
        for source in range(3)
        for object_id, code in enumerate(signals[source].argmax(axis=1))
    ]
    metrics = troth.resolve(claims, predictions=softmax(signals[3], axis=1)).grade(TRUTH)
    assert metrics["calibration_error"] < 0.12  # 0.15 if the classifier is treated as independent


@pytest.mark.parametrize("skill", [0, 0.5])
@pytest.mark.parametrize("accuracies", [[0.95] * 4 + [0.5] * 4, [0.9, 0.9, 0.8, 0.8, 0.5, 0.5, 0.3, 0.3]])
def test_a_weak_classifier_does_not_reduce_accuracy_on_imbalanced_labels(skill, accuracies):
    rng = np.random.default_rng(0)
    true_codes = (rng.random(3000) < 0.8).astype(int)
    claims = [
        (source, object_id, LABELS[code if rng.random() < accuracies[source] else 1 - code])
        for object_id, code in enumerate(true_codes)
        for source in rng.choice(8, 2, replace=False).tolist()
    ]
    predictions = softmax(rng.normal(size=(3000, 2)) + skill * np.eye(2)[true_codes], axis=1)
    truth = dict(enumerate(np.take(LABELS, true_codes).tolist()))
    crowd_accuracy = troth.resolve(claims).grade(truth)["accuracy"]
    assert troth.resolve(claims, predictions=predictions).grade(truth)["accuracy"] > crowd_accuracy - 0.01


@pytest.mark.parametrize(
    "predictions",
    [
        simulate_predictions(skill=0),
        simulate_predictions(skill=0, sharpness=50),
        simulate_predictions()[:, ::-1],
    ],
    ids=["random", "overconfident", "permuted"],
)
def test_an_uninformative_classifier_gets_little_weight(crowd_result, predictions):
    result = troth.resolve(CLAIMS, predictions=predictions)
    assert result.grade(TRUTH)["accuracy"] > crowd_result.grade(TRUTH)["accuracy"] - 0.01
    assert result.summary["predictions"]["weight"] < 0.1


@pytest.mark.parametrize("column", ["vote", "value"])
def test_a_classifier_that_repeats_the_claims_is_not_counted_twice(column):
    claims, _ = simulate_crowd([0.9, 0.6, 0.5, 0.5])
    baseline = troth.resolve(claims)
    result = troth.resolve(claims, predictions=baseline.answers.select("object", value=column))
    assert result.summary["predictions"]["repeats_claims"]
    np.testing.assert_allclose(result.answers["probability"], baseline.answers["probability"], atol=1e-6)


def test_a_perfect_classifier_is_not_flagged_as_repeating_the_claims():
    assert troth.resolve(CLAIMS, predictions=np.eye(4)[TRUE_CODES]).grade(TRUTH)["accuracy"] > 0.98


def test_a_perfect_classifier_is_not_flagged_on_many_labels_read_from_csv(tmp_path):
    rng = np.random.default_rng(0)
    true_codes = rng.integers(12, size=600)
    claim_matrix = np.where(rng.random((3, 600)) < 0.7, true_codes, rng.integers(12, size=(3, 600)))
    lines = [f"{source},{object_id},{value}" for (source, object_id), value in np.ndenumerate(claim_matrix)]
    (tmp_path / "claims.csv").write_text("\n".join(["source,object,value", *lines]))
    result = troth.resolve(tmp_path / "claims.csv", predictions=np.eye(12)[true_codes])
    assert result.grade(dict(enumerate(true_codes.tolist())))["accuracy"] > 0.99


def test_predictions_identify_the_accuracy_of_sources_with_no_common_objects():
    claims, truth = simulate_crowd([0.9, 0.3], object_count=800)
    claims = claims.filter((pl.col("source") == "honest-0") == (pl.col("object") % 2 == 0))
    trust = get_column_by_id(troth.resolve(claims, predictions=simulate_predictions()).sources, "trust")
    assert truth == TRUTH
    assert trust == pytest.approx({"honest-0": 0.9, "honest-1": 0.3}, abs=0.1)
