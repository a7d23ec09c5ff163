"""Quoted numbers, and what holds for every model of numbers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import troth
from tests.support.crowds import (
    build_claims_and_truth,
    format_number,
    simulate_sensors,
)

NUMBERS_BY_CELL = st.dictionaries(
    st.tuples(st.sampled_from("abcd"), st.integers(0, 6)), st.floats(-1.7e308, 1.7e308), min_size=1
)


def test_quoted_numbers_are_returned_exactly():
    rng = np.random.default_rng(1)
    readings, truth = simulate_sensors([30] * 6)
    readings = {source: np.where(rng.random(300) < 0.6, truth, values) for source, values in readings.items()}
    claims, _ = build_claims_and_truth(readings, truth, format_number)
    assert (troth.resolve(claims).answers["value"].to_numpy() == truth).mean() > 0.93


def test_a_single_disputed_number_has_an_interval_of_positive_width():
    claims = [(source, "o", value) for source, value in zip("abcd", (1.0, 5.0, 5.0, 9.5), strict=True)]
    answer = troth.resolve(claims, kind="numbers").answers.row(0, named=True)
    assert 1 < answer["low"] < answer["value"] == 5 < answer["high"] < 9.5


@pytest.mark.parametrize("method", ["auto", "crh", "mean", "median"])
@given(cells=NUMBERS_BY_CELL)
def test_an_answer_is_within_the_range_of_its_claims(method, cells):
    result = troth.resolve([(*cell, number) for cell, number in cells.items()], method, "numbers")
    for object_id, value, low, high in result.answers.select("object", "value", "low", "high").rows():
        claimed_numbers = [
            number for (_, claimed_object), number in cells.items() if claimed_object == object_id
        ]
        assert min(claimed_numbers) <= value <= max(claimed_numbers)
        assert low is None or -np.inf < low <= value <= high < np.inf


def test_the_interval_of_a_round_modal_estimate_covers_half_of_the_claims():
    estimates = [10] * 11 + [3, 4, 5, 6, 7, 8, 9] * 2 + list(range(12, 42, 2))
    rows = [(source, "vague", estimate) for source, estimate in enumerate(estimates)]
    rows += [(source, f"plain-{number}", number) for source in range(40) for number in (2, 3, 6, 7, 12)]
    result = troth.resolve(rows, kind="numbers")
    for answers in (result.answers, result.answer(rows)):
        plain, vague = answers.row(0, named=True), answers.row(-1, named=True)
        assert plain["low"] == plain["high"]
        assert sum(vague["low"] <= estimate <= vague["high"] for estimate in estimates) >= 20
