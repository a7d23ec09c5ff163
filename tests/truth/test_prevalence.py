"""`Resolution.shares`: label prevalence and the true mean, corrected by known answers."""

import numpy as np
import polars as pl
import pytest

import troth
from tests.support.crowds import (
    build_claims_and_truth,
    format_number,
    format_open_value,
    simulate_crowd,
    simulate_sensors,
)

TRUE_PREVALENCE = 0.4
TRUE_ACCURACY = 0.772  # of each source in `simulate_shared_false_positives`


def simulate_shared_false_positives(seed=0, object_count=600):
    """Simulate four sources that accept the same third of the negatives, each with 5% independent noise."""
    rng = np.random.default_rng(seed)
    truth = rng.random(object_count) < TRUE_PREVALENCE
    appears_positive = truth | (rng.random(object_count) < 0.33)
    values_by_source = {source: appears_positive ^ (rng.random(object_count) < 0.05) for source in range(4)}
    return build_claims_and_truth(values_by_source, truth, lambda _, value: bool(value))


@pytest.mark.parametrize("method", ["auto", "voting"])
def test_intervals_cover_the_true_prevalence_and_each_true_accuracy(method):
    covers_prevalence = []
    covers_accuracy = []
    for seed in range(12):
        claims, truth = simulate_shared_false_positives(seed)
        result = troth.resolve(claims, method, known=dict(list(truth.items())[:100]))
        assert result.shares["share"].sum() == pytest.approx(1)
        positive_row = result.shares.row(by_predicate=pl.col("value"), named=True)
        assert positive_row["high"] - positive_row["low"] < 0.16
        covers_prevalence.append(positive_row["low"] < TRUE_PREVALENCE < positive_row["high"])
        if method == "auto":
            trust_intervals = result.sources.select("low", "high").rows()
            covers_accuracy += [low < TRUE_ACCURACY < high for low, high in trust_intervals]
    assert np.mean(covers_prevalence) > 0.8
    assert method != "auto" or np.mean(covers_accuracy) > 0.8


def test_without_known_answers_shares_have_a_caveat_and_no_interval():
    claims, _ = simulate_shared_false_positives()
    result = troth.resolve(claims)
    positive_row = result.shares.row(1, named=True)
    assert positive_row["share"] == result.answers["value"].mean()
    assert positive_row["low"] is None
    assert positive_row["high"] is None
    assert "cannot be seen" in positive_row["note"]


@pytest.mark.parametrize("method", ["auto", "median"])
def test_a_loaded_result_estimates_the_true_mean_of_biased_numbers(method, tmp_path):
    readings, sensor_means = simulate_sensors([1, 2, 3])
    claims, truth = build_claims_and_truth(readings, sensor_means - 10, format_number)
    result = troth.resolve(claims, method, known=dict(list(truth.items())[:50]))
    (row,) = troth.load(result.save(tmp_path / "out")).shares.rows(named=True)
    assert row["share"] == pytest.approx(sensor_means.mean() - 10, abs=0.5)
    assert row["low"] < row["share"] < row["high"] < row["low"] + 5


def test_open_values_have_no_shares():
    claims, _ = simulate_crowd([0.9] * 3, format_value=format_open_value)
    with pytest.raises(troth.InputError, match="shares needs labels"):
        _ = troth.resolve(claims).shares
