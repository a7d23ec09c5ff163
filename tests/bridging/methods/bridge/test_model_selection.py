"""Noise and indiscriminate voters do not create camps."""

import numpy as np
import pytest

import troth
from tests.support.ranking_metrics import compute_quality_correlation
from troth.bridging.simulation import SCENARIOS


@pytest.mark.parametrize("scenario", ["one-camp", "noise", "unanimous", "all-up"])
def test_community_without_camps_is_reported_as_such(scenario):
    ranking = troth.rank(SCENARIOS[scenario](0).votes)
    assert "show no camps" in ranking.summary["message"]
    assert "divisive" not in ranking.items["status"]


@pytest.mark.parametrize(
    ("voter_count", "item_count", "density"),
    [(500, 200, 0.1), (40, 12, 0.9), (2000, 20, 0.3), (60, 600, 0.3)],
)
def test_random_votes_give_one_camp(voter_count, item_count, density):
    for seed in range(10, 13):
        rng = np.random.default_rng(seed)
        voters, items = np.nonzero(rng.random((voter_count, item_count)) < density)
        ranking = troth.rank({"voter": voters, "item": items, "vote": rng.choice([-1, 1], len(items))})
        assert len(ranking.camps) == 1


def test_random_and_indiscriminate_voters_have_little_effect():
    community = SCENARIOS["majority-80"](0)
    rng = np.random.default_rng(0)
    # Voters of type 0 always vote up, those of type 1 vote at random, and the others are unchanged.
    type_per_vote = rng.integers(10, size=1000)[community.voter_indices]
    random_votes = rng.choice([-1, 1], len(type_per_vote))
    vote_values = np.select(
        [type_per_vote == 0, type_per_vote == 1], [1, random_votes], community.vote_values
    )
    ranking = troth.rank(community.votes.with_columns(vote=vote_values))
    assert compute_quality_correlation(ranking, community) > 0.87
    assert ranking.summary["opposed_voters"] == 0


@pytest.mark.parametrize("seed", range(4))
def test_independent_likes_give_one_camp(seed):
    like_probabilities = np.r_[0.6, np.full(19, 0.1)]
    voters, items = np.nonzero(np.random.default_rng(seed).random((2000, 20)) < like_probabilities)
    ranking = troth.rank({"voter": voters, "item": items})
    assert len(ranking.camps) == 1
    assert ranking.items.filter(status="supported")["item"].to_list() == [0]
