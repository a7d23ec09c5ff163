"""Voters who came for a few items are not a camp, and a minority with narrow tastes is one."""

import numpy as np
import pytest

import troth
from tests.support.planted_camps import (
    CONSENSUS_ITEM_COUNT,
    add_identical_accounts,
    assert_camps_recovered,
    generate_up_probabilities,
    sample_thinned_votes,
)


@pytest.mark.parametrize("down_rate", [0, 0.03, 0.2])
def test_visitors_do_not_become_a_camp(down_rate):
    up_probabilities = generate_up_probabilities(2, 120)
    up_probabilities[:, -6:] = 0.12
    votes = sample_thinned_votes(up_probabilities, [360, 240], 0.35, down_rate)
    # `verified` disables brigade detection, which cannot see visitors who sometimes dissent.
    ranking = troth.rank(add_identical_accounts(votes, 50, dict.fromkeys(range(114, 120), 1)), verified=True)
    assert_camps_recovered(ranking, up_probabilities, min_supported_count=3)
    assert ranking.items["item"].head(CONSENSUS_ITEM_COUNT // 2).max() < CONSENSUS_ITEM_COUNT


@pytest.mark.parametrize("down_rate", [0, 0.03, 0.2])
def test_minority_that_likes_few_items_is_a_camp(down_rate):
    up_probabilities = np.repeat([[0.88, 0.05, 0.7], [0.88, 0.88, 0.05]], [10, 10, 60], axis=1)
    ranking = troth.rank(sample_thinned_votes(up_probabilities, [500, 100], 0.5, down_rate))
    assert_camps_recovered(ranking, up_probabilities, min_supported_count=0)
