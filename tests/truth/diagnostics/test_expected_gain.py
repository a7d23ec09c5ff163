"""The Dirichlet crowd model, the expected gain of a claim, and the accuracy forecast."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import troth
from tests.support.crowds import build_claims_and_truth, simulate_crowd
from troth.truth.diagnostics.expected_gain import DirichletCrowdModel, fit_crowd_model


@given(st.integers(0, 1000), st.integers(2, 5))
def test_the_gain_per_claim_is_the_maximum_over_the_number_of_claims(seed, label_count):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.ones(label_count), 3)
    confusion = rng.dirichlet(np.ones(label_count), label_count)
    counts = rng.integers(4, size=(3, label_count)).astype(float)
    model = DirichletCrowdModel(probabilities, counts, confusion, 3.0)
    joint = probabilities[:, :, None] * model.predict_next_claim(counts)
    variance = (joint**2 / joint.sum(1, keepdims=True)).sum((1, 2)) - (probabilities**2).sum(1)
    walk_lengths = np.geomspace(1, 1e12, 2000)[:, None]
    margin = np.diff(np.sort(probabilities))[:, -1]
    walk_deviation = np.sqrt(2 * variance * walk_lengths)
    z_score = margin / walk_deviation
    total_gains = walk_deviation * norm.pdf(z_score) - margin * norm.sf(z_score)
    expected = (total_gains / walk_lengths).max(0)
    np.testing.assert_allclose(model.compute_gains(probabilities, counts), expected, rtol=1e-3, atol=1e-12)


@pytest.mark.parametrize(("concentration", "low", "high"), [(3, 1, 4), (1000, 35, 50)])
def test_the_concentration_is_identified_by_twelve_claims_but_not_by_two(concentration, low, high):
    rng = np.random.default_rng(0)
    object_accuracies = rng.beta(0.8 * concentration, 0.2 * concentration, 2000)
    source_values = [(np.arange(2000) + (rng.random(2000) > object_accuracies)) % 2 for _ in range(12)]

    def estimate_concentration(source_count):
        claims, _ = build_claims_and_truth(dict(enumerate(source_values[:source_count])), [])
        return fit_crowd_model(troth.resolve(claims)).concentration

    assert estimate_concentration(2) < 15
    assert low < estimate_concentration(12) < high  # underconfident probabilities bias it downward


def test_an_ambiguous_object_has_less_gain_than_an_object_with_one_claim():
    rng = np.random.default_rng(0)
    positive_rates = rng.beta(0.4, 0.4, 300)
    values_by_source = {source: (rng.random(300) < positive_rates).astype(int) for source in range(20)}
    claims, _ = build_claims_and_truth(values_by_source, [])
    evenly_split_claims = [(source, 300, f"v{source % 2}") for source in range(20)]
    result = troth.resolve([*claims.rows(), *evenly_split_claims, (0, 301, "v0")])
    gains = dict(result.doubtful(302).select("object", "gain").rows())
    assert result.answers["probability"][300] < result.answers["probability"][301]
    assert gains[301] > 2 * gains[300]


def test_the_forecast_matches_an_adaptive_replay_that_beats_uniform_allocation():
    claims, truth = simulate_crowd([0.75] * 9, object_count=1500)
    claims = claims.with_columns(arrival=(pl.int_range(pl.len()).over("object") + pl.col("object")) % 9)
    # Two claims per object cannot show that the errors are independent. Known answers can.
    known = dict(list(truth.items())[:150])

    def resolve_first_claims(claim_counts):
        acquired_claims = claims.filter(pl.col("arrival") < claim_counts[claims["object"]]).drop("arrival")
        return troth.resolve(acquired_claims, known=known)

    adaptive_counts = np.full(1500, 2)
    forecast = resolve_first_claims(adaptive_counts).forecast([0, 750, 1500])["accuracy"]
    for _ in range(10):
        adaptive_counts[resolve_first_claims(adaptive_counts).doubtful(150)["object"]] += 1
    adaptive_accuracy = resolve_first_claims(adaptive_counts).grade(truth)["accuracy"]
    uniform_accuracy = resolve_first_claims(np.full(1500, 3)).grade(truth)["accuracy"]
    assert adaptive_accuracy > uniform_accuracy + 0.02
    assert forecast.is_sorted()
    assert forecast[-1] == pytest.approx(adaptive_accuracy, abs=0.04)


def test_the_forecast_has_an_accuracy_only_if_known_answers_calibrated_the_fit():
    claims, truth = simulate_crowd([0.7] * 3, object_count=400)
    one_label = {object_id: value for object_id, value in truth.items() if value == "v0"}
    for known in (None, dict(list(truth.items())[:10]), one_label):
        forecast = troth.resolve(claims, known=known).forecast([0, 400])
        assert forecast["accuracy"].to_list() == [None, None]
        assert forecast["rise"][0] == 0 < forecast["rise"][1]
    forecast = troth.resolve(claims, known=dict(list(truth.items())[:80])).forecast([0, 400])
    assert forecast["accuracy"].diff()[1] == pytest.approx(forecast["rise"][1])


@pytest.mark.parametrize("budget", [-1, 1.5, [], "many", 10**9])
def test_an_invalid_budget_is_rejected(budget):
    with pytest.raises(troth.InputError, match="whole numbers"):
        troth.resolve(simulate_crowd([0.8] * 3, object_count=20)[0]).forecast(budget)
