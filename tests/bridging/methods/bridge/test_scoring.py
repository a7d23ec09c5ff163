"""Scores, intervals and approvals."""

import numpy as np
import polars as pl
import pytest

import troth
from tests.support.ranking_metrics import get_item_column, measure_interval_coverage
from troth.bridging.simulation import SCENARIOS


@pytest.mark.parametrize(("majority_share", "votes_per_voter"), [(0.5, 10), (0.9, 10), (0.5, 40), (0.9, 40)])
def test_intervals_cover_the_camps_true_mean_vote(majority_share, votes_per_voter):
    coverage, mean_width = measure_interval_coverage(3, majority_share, votes_per_voter)
    votes_per_item = votes_per_voter * 1000 / 300
    assert 0.9 <= coverage < 1
    assert mean_width < 7 / np.sqrt(votes_per_item)


def test_approval_matches_the_members_share_of_up_votes():
    votes = SCENARIOS["two-camps-fierce"](0).votes
    ranking = troth.rank(votes)
    member_votes = votes.join(ranking.voters.filter(camp=1), on="voter")
    up_shares = member_votes.group_by("item").agg((pl.col("vote") > 0).mean()).sort("item")["vote"]
    assert np.abs(get_item_column(ranking, "approval_1") - up_shares.to_numpy()).max() < 0.02


def test_scoring_the_fitted_votes_reproduces_the_fitted_rows():
    votes = SCENARIOS["majority-80"](0).votes
    ranking = troth.rank(votes)
    rescored_items = ranking.score(votes).sort("item")
    for column in ("score", "low", "high", "approval_2", "feed_1"):
        assert rescored_items[column].to_numpy() == pytest.approx(get_item_column(ranking, column))


def test_contested_ranking_puts_supported_items_first():
    votes = SCENARIOS["expert-forum"](1).votes
    consensus_votes = pl.DataFrame({"voter": range(1000), "item": 300, "vote": [1, 1, -1, 1] * 250})
    ranking = troth.rank(pl.concat([votes, consensus_votes.cast(votes.schema)]))
    is_supported = ranking.items["status"] == "supported"
    assert ranking.contested
    assert 300 in ranking.items.filter(is_supported)["item"]
    assert is_supported.is_sorted(descending=True)
