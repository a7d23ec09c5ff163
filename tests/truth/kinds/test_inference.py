"""Inference of the kind from the claimed values and the requested method."""

from datetime import date, timedelta

import numpy as np
import pytest

import troth
from tests.support.crowds import build_claims_and_truth, format_open_value, simulate_crowd, simulate_sensors

ACCURACIES = [0.9, 0.8, 0.7, 0.6, 0.6]


def simulate_noisy_integers(low, high, format_integer, max_error=3, exact_probability=0.7):
    """Return five sources' claims on true values in [low, high), with uniform errors up to `max_error`."""
    rng = np.random.default_rng(0)
    truth = rng.integers(low, high, 300)
    values_by_source = {}
    for source in range(5):
        errors = rng.integers(-max_error, max_error + 1, 300)
        has_error = rng.random(300) > exact_probability
        values_by_source[source] = truth + errors * has_error
    return build_claims_and_truth(values_by_source, truth, lambda _, value: format_integer(value))[0]


def simulate_categorical_claims(**options):
    return simulate_crowd(ACCURACIES, **options)[0]


def to_date_integer(day_offset):
    """Return the date `day_offset` days into 2024 as an integer of the form YYYYMMDD."""
    return int(f"{date(2024, 1, 1) + timedelta(int(day_offset)):%Y%m%d}")


# For each case, the expected kind and a function that builds the claims.
CASES = {
    "yes or no": ("labels", lambda: simulate_categorical_claims(label_count=2)),
    "50 words": ("labels", lambda: simulate_categorical_claims(label_count=50)),
    "50 class numbers": (
        "labels",
        lambda: simulate_categorical_claims(label_count=50, format_value=lambda _, value: str(value)),
    ),
    "stars": ("ratings", lambda: simulate_noisy_integers(2, 5, str, max_error=1)),
    "half stars": ("ratings", lambda: simulate_noisy_integers(2, 10, lambda value: value / 2, max_error=1)),
    "5 class numbers": (
        "labels",
        lambda: simulate_categorical_claims(label_count=5, format_value=lambda _, value: value),
    ),
    "quiz options": (
        "labels",
        lambda: simulate_categorical_claims(format_value=lambda _, value: "ABCD"[value]),
    ),
    "dates": ("open", lambda: simulate_noisy_integers(5, 300, to_date_integer)),
    "versions": ("labels", lambda: simulate_noisy_integers(7, 13, lambda minor: f"3.{minor}", max_error=1)),
    "years": ("numbers", lambda: simulate_noisy_integers(1900, 2020, str)),
    "prices": (
        "numbers",
        lambda: simulate_noisy_integers(100, 90_000, lambda cents: f"{cents / 100:.2f}", max_error=50),
    ),
    "readings": (
        "numbers",
        lambda: build_claims_and_truth(*simulate_sensors([1, 2, 3]), lambda _, value: value)[0],
    ),
    "postcodes": ("open", lambda: simulate_noisy_integers(1000, 20_000, lambda code: f"{code:05}")),
    "names": ("open", lambda: simulate_categorical_claims(format_value=format_open_value)),
}


@pytest.mark.parametrize("case_name", CASES)
def test_the_kind_is_inferred_from_the_values(case_name):
    expected_kind, build_input = CASES[case_name]
    assert troth.resolve(build_input()).summary["kind"] == expected_kind


def test_the_answers_for_years_are_claimed_years():
    result = troth.resolve(simulate_noisy_integers(1900, 2020, str))
    assert result.answers.join(result.facts, ["object", "value"], "anti").is_empty()


def test_a_single_non_numeric_value_is_reported():
    rows = [*simulate_noisy_integers(1900, 2020, str).rows(), (9, 0, "lots")]
    assert "'lots' is not a number" in troth.resolve(rows).summary["kind_reason"]
    with pytest.raises(troth.InputError, match="'lots' is not a number"):
        troth.resolve(rows, kind="numbers")
    assert troth.resolve(rows, abstain="lots").summary["kind"] == "numbers"


def test_the_kind_must_be_one_that_the_method_accepts():
    star_ratings = simulate_noisy_integers(2, 5, str, max_error=1)
    assert troth.resolve(star_ratings, "mean").summary["kind"] == "numbers"
    assert troth.resolve(simulate_noisy_integers(100, 90_000, str), "voting").summary["kind"] == "open"
    with pytest.raises(troth.InputError, match="voting is for labels or ratings or open"):
        troth.resolve([("a", "x", 1)], "voting", "numbers")
    with pytest.raises(troth.InputError, match="no kind 'prose'"):
        troth.resolve([("a", "x", 1)], kind="prose")
