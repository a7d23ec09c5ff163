"""The assignment of voters to camps, where voters see different items or cast a single vote."""

import numpy as np
import pytest

import troth
from tests.support.planted_camps import (
    add_identical_accounts,
    assert_camps_recovered,
    generate_up_probabilities,
    sample_camp_votes,
)
from troth.bridging.simulation import SCENARIOS


def test_echo_chambers_are_camps():
    up_probabilities = generate_up_probabilities(2, 100)
    view_probabilities = np.where(up_probabilities > 0.5, 0.3, 0.006)
    votes = sample_camp_votes(up_probabilities, [600, 200], view_probabilities)
    assert_camps_recovered(troth.rank(votes), up_probabilities, min_supported_count=3)
    assert_camps_recovered(troth.rank(votes, down_rate=1), up_probabilities)


def test_cohorts_that_see_different_items_but_agree_are_one_camp():
    up_probabilities = np.tile(np.linspace(0.65, 0.99, 50), (2, 2))
    is_early_item = np.arange(100) < 50
    view_probabilities = np.where([is_early_item, ~is_early_item], 0.3, 0.01)
    assert len(troth.rank(sample_camp_votes(up_probabilities, [300, 300], view_probabilities)).camps) == 1


@pytest.mark.parametrize("vote", [1, -1])
def test_single_vote_accounts_cannot_move_an_item(vote):
    votes = SCENARIOS["majority-80"](0).votes
    before = troth.rank(votes).items.row(-20 if vote > 0 else 20, named=True)
    attacked_votes = add_identical_accounts(votes, 500, {before["item"]: vote})
    after = troth.rank(attacked_votes).items.filter(item=before["item"])
    assert after["score"].item() == pytest.approx(before["score"], abs=0.05)
    assert after["status"].item() == before["status"]
