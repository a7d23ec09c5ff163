"""The camps' turnouts identify the down rate where the numbers of down votes alone do not."""

import numpy as np
import pytest

import troth
from tests.support.planted_camps import (
    assert_camps_recovered,
    generate_up_probabilities,
    sample_thinned_votes,
)


@pytest.mark.parametrize("down_rate", [0.3, 0.4, 0.5])
def test_moderate_down_rate_does_not_support_what_a_camp_opposes(down_rate):
    up_probabilities = generate_up_probabilities(2)
    up_probabilities[:, 10:20] = [[0.88], [0.4]]
    up_probabilities[:, 20:30] = 0.12
    ranking = troth.rank(sample_thinned_votes(up_probabilities, [500, 400], 0.8, down_rate))
    assert_camps_recovered(ranking, up_probabilities)
    assert down_rate <= ranking.summary["down_rate"] <= 1.5 * down_rate


@pytest.mark.parametrize("seed", range(5))
def test_popular_items_and_active_camps_do_not_lower_a_down_rate_of_one(seed):
    rng = np.random.default_rng(seed)
    up_probabilities = generate_up_probabilities(2)
    popularity = rng.uniform(0.5, 1, 60) * (1 + up_probabilities.mean(axis=0)) / 2
    view_probabilities = np.outer(np.repeat([0.9, 0.4], [200, 100]), popularity)
    votes = sample_thinned_votes(up_probabilities, [200, 100], view_probabilities, 1, seed)
    assert troth.rank(votes).summary["down_rate"] == 1


@pytest.mark.parametrize(("down_rate", "max_approval"), [(0.33, 0.95), (0.15, 0.5)])
def test_down_rate_is_estimated_without_camps(down_rate, max_approval):
    up_probabilities = np.random.default_rng(0).uniform(0.02, max_approval, (1, 150))
    votes = sample_thinned_votes(up_probabilities, [500], 0.4, down_rate)
    assert down_rate * 0.8 < troth.rank(votes).summary["down_rate"] < down_rate * 1.5
    assert troth.rank(votes, down_rate=down_rate).summary["down_rate"] == down_rate


def test_views_distinguish_a_ranked_feed_from_ignored_dislikes():
    up_probabilities = np.random.default_rng(0).uniform(0.05, 0.95, (1, 150))
    votes = sample_thinned_votes(up_probabilities, [500], 0.1 + 0.3 * up_probabilities, 1)
    assert troth.rank(votes, seen=votes.select("voter", "item")).summary["down_rate"] == 1


@pytest.mark.parametrize("voter_count", [9, 30])
def test_complete_votes_have_no_ignored_dislikes(voter_count):
    rows = [
        (voter, item, -1 if item >= 8 and voter < 2 else 1)
        for voter in range(voter_count)
        for item in range(12)
    ]
    ranking = troth.rank(rows)
    assert ranking.summary["down_rate"] == 1
    assert (ranking.items["status"] == "supported").all()
