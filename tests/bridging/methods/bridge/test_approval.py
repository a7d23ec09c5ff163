"""Each camp's weight in the score."""

import numpy as np
import pytest

import troth
from tests.support.planted_camps import get_voter_column
from tests.support.ranking_metrics import compute_polarity_correlation
from troth.bridging.methods.bridge.approval import compute_camp_weights
from troth.bridging.methods.bridge.config import CampWeightConfig
from troth.bridging.simulation import SCENARIOS


def compute_default_weights(covariance):
    return compute_camp_weights(np.array(covariance, float), np.ones(len(covariance)), CampWeightConfig())


def test_camp_cannot_dominate_by_extreme_votes_splitting_or_indifference():
    assert compute_default_weights([[4, 0], [0, 1]]) == pytest.approx([1 / 3, 2 / 3])
    assert compute_default_weights([[1, 1, 0], [1, 1, 0], [0, 0, 1]])[2] > 0.45
    assert compute_default_weights([[1, 0], [0, 1e-6]])[1] == pytest.approx(2 / 3)


def test_camp_with_a_tenth_of_the_voters_has_equal_weight_and_is_reported():
    community = SCENARIOS["majority-90"](2)
    ranking = troth.rank(community.votes)
    assert compute_polarity_correlation(ranking, community) < 0.12
    assert ranking.summary["say"] == pytest.approx([0.5, 0.5], abs=0.05)
    assert "Camp 2 has 10% of the voters" in ranking.summary["message"]
    voter_camps = get_voter_column(ranking, "camp")
    assert (voter_camps[community.voter_sides > 0] == 1).mean() > 0.95
    assert (voter_camps[community.voter_sides < 0] == 2).mean() > 0.95
