"""Small or correlated classes that must remain separate camps."""

import numpy as np
import pytest

import troth
from tests.support.planted_camps import (
    generate_bloc_probabilities,
    sample_arrival_likes,
    sample_camp_votes,
)
from troth.bridging.simulation import SCENARIOS, CommunitySize


@pytest.mark.parametrize(("dissent_count", "camp_count"), [(4, 2), (6, 3)])
def test_coalition_party_is_a_camp_or_else_withholds_the_items_that_it_opposes(dissent_count, camp_count):
    up_probabilities = np.full((3, 120), 0.99)
    up_probabilities[:2, 20:45] = 0.01
    up_probabilities[2, 45:] = 0.01
    up_probabilities[1, 10 : 10 + dissent_count] = 0.01
    ranking = troth.rank(sample_camp_votes(up_probabilities, [100, 35, 75], 0.85))
    assert len(ranking.camps) == camp_count
    supported_items = ranking.items.filter(status="supported")["item"]
    assert set(supported_items) == set(np.flatnonzero((up_probabilities > 0.5).all(axis=0)))


def test_correlated_parties_of_two_blocs_are_four_camps():
    ranking = troth.rank(sample_camp_votes(generate_bloc_probabilities(), [160, 140, 110, 90], 0.8))
    assert ranking.camps["voters"].to_list() == pytest.approx([160, 140, 110, 90], abs=10)


@pytest.mark.parametrize("seed", [0, 1])
def test_equally_active_arrival_cohorts_are_one_camp(seed):
    assert len(troth.rank(sample_arrival_likes(seed)).camps) == 1


def test_small_minority_with_sparse_votes_is_a_camp():
    ranking = troth.rank(SCENARIOS["majority-90"](3, CommunitySize(votes_per_voter=10)).votes)
    assert ranking.camps["share"].to_list() == pytest.approx([0.9, 0.1], abs=0.03)


@pytest.mark.parametrize("party_shares", [(0.5, 0.3, 0.2), (0.35, 0.25, 0.2, 0.1, 0.1)])
def test_unanimous_parties_are_camps_and_are_not_discounted(party_shares):
    rng = np.random.default_rng(0)
    party_sizes = np.rint(np.multiply(party_shares, 200)).astype(int)
    voter_parties = np.repeat(np.arange(len(party_sizes)), party_sizes)
    voters, items = np.nonzero(rng.random((200, 80)) < 0.8)
    party_votes = rng.choice([-1, 1], (len(party_sizes), 80))
    ranking = troth.rank({"voter": voters, "item": items, "vote": party_votes[voter_parties[voters], items]})
    assert ranking.camps["share"].to_list() == pytest.approx(party_shares)
    assert (ranking.voters["weight"].min(), ranking.contested) == (1, False)
