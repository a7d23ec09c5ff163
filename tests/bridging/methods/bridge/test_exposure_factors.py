"""Camps are found among voters who saw different items, if few dislikes are recorded."""

import numpy as np
import polars as pl
import pytest

import troth
from tests.support.configured_rankers import rank_with_config
from tests.support.planted_camps import (
    assert_camps_recovered,
    generate_topic_views,
    generate_turnover_views,
    generate_up_probabilities,
    sample_thinned_votes,
)
from troth.bridging.methods.bridge.config import BridgeConfig, ImplicitFeedbackConfig

VIEW_PROBABILITIES = {
    "turnover": generate_turnover_views(600, 150, lifetime=0.25),
    "topics": generate_topic_views(600, 150, topic_count=5),
}


@pytest.mark.parametrize("down_rate", [0.03, 0.2])
@pytest.mark.parametrize("pattern", VIEW_PROBABILITIES)
def test_camps_are_found_beside_stronger_differences_in_exposure(pattern, down_rate):
    up_probabilities = generate_up_probabilities(2, 150).clip(0.2)
    ranking = troth.rank(
        sample_thinned_votes(up_probabilities, [360, 240], VIEW_PROBABILITIES[pattern], down_rate)
    )
    assert_camps_recovered(ranking, up_probabilities, min_supported_count=3)
    voters = ranking.voters.drop_nulls("camp")
    assert ((voters["voter"] < 360) == (voters["camp"] == 1)).mean() > 0.9


@pytest.mark.parametrize("pattern", VIEW_PROBABILITIES)
def test_differences_in_exposure_are_not_camps(pattern):
    up_probabilities = np.random.default_rng(0).uniform(0.1, 0.9, (1, 150))
    votes = sample_thinned_votes(up_probabilities, [600], VIEW_PROBABILITIES[pattern], 0.03)
    assert len(troth.rank(votes).camps) == 1


def test_camps_are_found_among_more_topics_than_one_batch_has_factors():
    config = BridgeConfig(implicit_feedback=ImplicitFeedbackConfig(stratum_count=3))
    up_probabilities = generate_up_probabilities(2, 300).clip(0.3, 0.8)
    view_probabilities = np.minimum(
        2 * generate_topic_views(1000, 300, topic_count=20, concentration=0.05), 1
    )
    votes = sample_thinned_votes(up_probabilities, [600, 400], view_probabilities, 0.1)
    voters = rank_with_config(votes, config).voters.drop_nulls("camp")
    assert ((voters["voter"] < 600) == (voters["camp"] == 1)).mean() > 0.8


def add_posting_times(votes):
    """Add times in the order of the item ids."""
    return votes.with_columns(time=1_700_000_000 + 3600 * pl.col("item"))


@pytest.mark.parametrize("camp_sizes", [[600], [360, 240]])
def test_times_separate_turnover_from_camps_with_only_likes(camp_sizes):
    rng = np.random.default_rng(0)
    up_probabilities = rng.uniform(0.1, 0.9, (len(camp_sizes), 150))
    view_probabilities = 0.8 * (np.abs(rng.random((600, 1)) - np.linspace(0, 1, 150)) < 0.15)
    likes = sample_thinned_votes(up_probabilities, camp_sizes, view_probabilities, 0)
    assert troth.rank(add_posting_times(likes)).camps["voters"].to_list() == pytest.approx(camp_sizes, abs=30)


def test_times_change_nothing_without_turnover():
    likes = sample_thinned_votes(generate_up_probabilities(2), [200, 100], 0.5, 0)
    shuffled = likes.with_columns(item=pl.col("item") * 23 % 60)
    assert troth.rank(add_posting_times(shuffled)).items.equals(troth.rank(shuffled).items)


@pytest.mark.parametrize("seed", range(3))
def test_mean_votes_stay_finite_if_voters_hardly_leave_their_topic(seed):
    up_probabilities = generate_up_probabilities(2, 120).clip(0.2)
    view_probabilities = np.where(np.arange(600)[:, None] % 4 == np.arange(120) % 4, 0.7, 0.01)
    with np.errstate(all="raise", under="ignore"):
        ranking = troth.rank(
            sample_thinned_votes(up_probabilities, [360, 240], view_probabilities, 0.04, seed)
        )
    assert (ranking.items.filter(status="supported")["item"] >= 10).sum() <= 2
