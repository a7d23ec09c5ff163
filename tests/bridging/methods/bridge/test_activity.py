"""The order of posting is recovered from the votes, and arrival time does not become a camp."""

import numpy as np
import polars as pl
import pytest
from scipy.optimize import isotonic_regression

import troth
from tests.support.planted_camps import generate_up_probabilities, get_voter_column
from troth.bridging.methods.bridge.activity import fit_nested_activity


def sample_growing_forum(up_probabilities, down_rate):
    """Return votes by 800 voters, who each see 70% of the items that were posted before they arrived."""
    rng = np.random.default_rng(0)
    camp_count, item_count = up_probabilities.shape
    posting_times = rng.permutation(item_count) / item_count  # unrelated to the ids
    arrival_times = np.linspace(0.15, 1.2, 800)
    voters, items = np.nonzero(
        (posting_times < arrival_times[:, None]) & (rng.random((800, item_count)) < 0.7)
    )
    is_up = rng.random(len(voters)) < up_probabilities[voters % camp_count, items]
    votes = pl.DataFrame({"voter": voters, "item": items, "vote": np.where(is_up, 1, -1)})
    return votes.filter(is_up | (rng.random(len(voters)) < down_rate))


@pytest.mark.parametrize("down_rate", [0, 0.1])
def test_camps_follow_opinion_and_not_arrival_time(down_rate):
    ranking = troth.rank(sample_growing_forum(generate_up_probabilities(2, 80), down_rate))
    assert len(ranking.camps) == 2
    is_in_first_camp = get_voter_column(ranking, "camp") == 1
    assert abs(np.corrcoef(is_in_first_camp, np.sort(ranking.voters["voter"]) % 2)[0, 1]) > 0.9


@pytest.mark.parametrize("down_rate", [0, 0.1])
def test_growing_forum_without_a_division_has_one_camp(down_rate):
    assert len(troth.rank(sample_growing_forum(np.linspace(0.1, 0.95, 80)[None], down_rate)).camps) == 1


def test_nested_activity_is_a_weighted_isotonic_regression():
    rng = np.random.default_rng(0)
    activity = rng.poisson(3, (20, 6)).astype(float)
    weights = rng.uniform(0.5, 2, 6)
    expected = [isotonic_regression(row / weights, weights=weights, increasing=False).x for row in activity]
    assert fit_nested_activity(activity, weights) == pytest.approx(np.array(expected))
