"""The correction of estimated numbers by few, or mistyped, known answers."""

import pytest

import troth
from tests.support.crowds import build_claims_and_truth, format_number, simulate_sensors, split_truth


def simulate_shared_offset(offset, known_count):
    """Return the claims of five sensors with an error SD of 1 and one `offset`, and the split truth."""
    readings, true_numbers = simulate_sensors([1] * 5)
    claims, truth = build_claims_and_truth(readings, true_numbers - offset, format_number)
    return claims, *split_truth(truth, known_count)


@pytest.mark.parametrize("known_count", [3, 9])
@pytest.mark.parametrize("offset", [10, -1000])
def test_a_few_known_answers_that_show_a_shared_offset_widen_the_intervals_to_cover_it(offset, known_count):
    claims, known, held_out = simulate_shared_offset(offset, known_count)
    assert troth.resolve(claims, known=known).grade(held_out)["within_interval"] > 0.9


@pytest.mark.parametrize(("offset", "known_count", "max_error"), [(0, 10, 0.5), (0, 50, 0.4), (10, 50, 0.8)])
def test_a_mistyped_known_answer_has_little_effect_on_the_other_answers(offset, known_count, max_error):
    claims, known, held_out = simulate_shared_offset(offset, known_count)
    known[next(iter(known))] += 1000
    # The mean of five unbiased sensors has an error of 0.36.
    assert troth.resolve(claims, known=known).grade(held_out)["mean_error"] < max_error
