"""`Resolution.grade` and `Resolution.calibration`: evaluation against true values."""

import math

import pytest

import troth


def test_metrics_match_their_definitions():
    result = troth.resolve([("a", "x", "cat"), ("b", "x", "cat"), ("a", "y", "dog")])
    correct_probability, incorrect_probability = result.answers["probability"]
    metrics = result.grade({"x": "CAT", "y": "cat", "unseen": "cat"})
    assert (metrics["accuracy"], metrics["coverage"]) == pytest.approx((1 / 2, 2 / 3))
    likelihood = correct_probability * (1 - incorrect_probability)
    assert metrics["log_loss"] == pytest.approx(-math.log(likelihood) / 2)
    bins = result.calibration({"x": "cat"})
    assert bins.select("objects", "probability", "accuracy").row(0) == (1, correct_probability, 1)
    assert bins["low"][0] <= correct_probability < bins["high"][0]
