"""Forums that record some or none of their dislikes, with or without the views in `seen`."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import troth
from tests.support.configured_rankers import rank_with_config
from tests.support.planted_camps import assert_camps_recovered, generate_up_probabilities, sample_camp_votes
from tests.support.ranking_metrics import (
    compute_polarity_correlation,
    compute_quality_correlation,
    get_item_column,
)
from troth.bridging.methods.bridge.config import BridgeConfig, SamplingConfig
from troth.bridging.simulation import SCENARIOS, CommunitySize


@pytest.mark.parametrize(
    "sampling", [SamplingConfig(), SamplingConfig(target_vote_count=15_000)], ids=["all votes", "sample"]
)
@pytest.mark.parametrize("has_views", [False, True])
def test_likes_recover_the_camps_and_their_consensus(has_views, sampling, small_shards):
    community = SCENARIOS["majority-80"](0, CommunitySize(1000, 120, 50))
    views = community.votes if has_views else None
    ranking = rank_with_config(community.votes.filter(vote=1), BridgeConfig(sampling=sampling), seen=views)
    assert ranking.camps["share"].to_list() == pytest.approx([0.8, 0.2], abs=0.04)
    assert compute_quality_correlation(ranking, community) > 0.8
    assert compute_polarity_correlation(ranking, community) < 0.3
    statuses = get_item_column(ranking, "status")
    lowest_camp_log_odds = 1.25 * community.quality - 2 * np.abs(community.polarity[:, 0])
    assert (statuses == "supported").sum() >= (3 if has_views else 1)
    assert (lowest_camp_log_odds[statuses == "supported"] > 0).all()
    assert ("divisive" in statuses) == has_views
    assert "rejected" not in statuses


def test_views_correct_the_rank_of_a_rarely_shown_item():
    community = SCENARIOS["two-camps"](0, CommunitySize(600, 60, 40))
    best_item = int((community.quality - 2 * np.abs(community.polarity[:, 0])).argmax())
    views = community.votes.filter((pl.col("item") != best_item) | (pl.col("voter") % 3 == 0))
    likes = views.filter(vote=1)
    assert troth.rank(likes, seen=views).items["item"].index_of(best_item) < 5
    assert troth.rank(likes).items["item"].index_of(best_item) > 30


@pytest.mark.parametrize("has_views", [False, True])
def test_likes_recover_three_camps(has_views):
    up_probabilities = generate_up_probabilities(3)
    votes = sample_camp_votes(up_probabilities, [300, 150, 100], 0.5)
    ranking = troth.rank(votes.filter(vote=1), seen=votes.select("voter", "item") if has_views else None)
    assert_camps_recovered(ranking, up_probabilities, min_supported_count=8 if has_views else 1)


def sample_two_camp_votes(down_rate, camp_sizes=(300, 150)):
    """Return two camps' votes on 60 items, of which each down vote is kept with probability `down_rate`."""
    votes = sample_camp_votes(generate_up_probabilities(2), camp_sizes, 0.7)
    return votes.filter(
        (votes["vote"].to_numpy() > 0) | (np.random.default_rng(2).random(len(votes)) < down_rate)
    )


@pytest.mark.parametrize("down_rate", [0, 0.003, 0.03, 0.1, 0.3, 1])
def test_no_divisive_item_is_supported_at_any_down_rate(down_rate):
    votes = sample_two_camp_votes(down_rate)
    ranking = troth.rank(votes)
    assert_camps_recovered(ranking, generate_up_probabilities(2))
    assert down_rate / 2 - 0.005 <= ranking.summary["down_rate"] <= 2.5 * down_rate
    assert_frame_equal(ranking.score(votes).sort("item"), ranking.items.sort("item"), abs_tol=1e-5)


@pytest.mark.parametrize("down_rate", [0, 0.003, 0.03, 0.06, 0.1, 0.3, 1])
def test_one_vote_changes_few_statuses(down_rate):
    community = SCENARIOS["majority-80"](1, CommunitySize(300, 60, 40))
    rng = np.random.default_rng(0)
    is_recorded = (community.vote_values > 0) | (rng.random(len(community.votes)) < down_rate)
    statuses = get_item_column(troth.rank(community.votes.filter(is_recorded)), "status")
    # Toggle an up vote and a down vote, which adds the forum's first down vote at a rate of 0.
    for vote in (1, -1):
        is_toggled = np.arange(len(is_recorded)) == rng.choice(np.flatnonzero(community.vote_values == vote))
        changed = get_item_column(troth.rank(community.votes.filter(is_recorded ^ is_toggled)), "status")
        assert (changed != statuses).mean() <= 0.05


def test_given_down_rate_replaces_the_estimate():
    votes = sample_two_camp_votes(0.02)
    assert troth.rank(votes, down_rate=0.05).summary["down_rate"] == 0.05
    literal = troth.rank(votes, down_rate=1)
    assert (literal.items["status"] == "supported").sum() > 50
    assert "dislikes" not in literal.summary.get("message", "")


@pytest.mark.parametrize("down_rate", [-0.1, 1.5, float("nan"), "half"])
def test_invalid_down_rate_is_refused(down_rate):
    with pytest.raises(troth.InputError, match="down_rate= must be a number from 0 to 1"):
        troth.rank(sample_two_camp_votes(1), down_rate=down_rate)


def test_group_that_ignores_its_dislikes_does_not_support_them():
    votes = sample_two_camp_votes(1).filter((pl.col("voter") < 300) | (pl.col("vote") > 0))
    groups = {voter: voter < 300 for voter in range(450)}
    assert_camps_recovered(troth.rank(votes, groups=groups), generate_up_probabilities(2))


def test_down_votes_on_spam_raise_the_down_rate_by_a_bounded_factor():
    votes = sample_two_camp_votes(0.01)
    spam_votes = pl.DataFrame({"voter": range(450), "item": 60, "vote": -1}).cast(votes.schema)
    ranking = troth.rank(pl.concat([votes, spam_votes]))
    assert ranking.summary["down_rate"] < 0.05
    assert ranking.items.filter(item=60)["status"].item() == "rejected"


def test_table_of_likes_needs_no_vote_column(tmp_path):
    likes = sample_camp_votes(generate_up_probabilities(2), [60, 40], 0.5).filter(vote=1)
    likes.select(user_id="voter", post_id="item").with_row_index("id").write_csv(tmp_path / "likes.csv")
    expected_scores = troth.rank(likes).items["score"].to_numpy()
    for data in (tmp_path / "likes.csv", likes.drop("vote")):
        assert troth.rank(data).items["score"].to_numpy() == pytest.approx(expected_scores)
    with pytest.raises(troth.InputError, match="vote"):
        troth.rank(likes.rename({"vote": "thumb"}))


@pytest.mark.parametrize("down_rate", [0, 0.05])
def test_new_item_with_few_likes_has_a_wide_interval(down_rate):
    ranking = troth.rank(sample_two_camp_votes(down_rate))
    median_score = ranking.items["score"].median()
    for voters in ([0], [0, 1, 2, 300, 301, 302], [*range(10), *range(300, 305)]):
        item = ranking.score([(voter, 1000, 1) for voter in voters]).row(0, named=True)
        assert item["low"] < 0 and item["high"] > median_score + 0.3
        assert item["score"] > median_score - 0.4
        assert item["status"] == "undecided"
    one_sided, balanced = (
        ranking.score([(voter, 1000, 1) for voter in voters])["score"].item()
        for voters in (range(30), [*range(20), *range(300, 310)])
    )
    assert one_sided < balanced


@pytest.mark.parametrize("down_rate", [0, 0.05])
def test_down_rate_that_the_votes_contradict_is_refused(down_rate):
    with pytest.raises(troth.InputError, match=f"down_rate= cannot be {down_rate}: .* are down votes"):
        troth.rank(sample_two_camp_votes(1), down_rate=down_rate)


@pytest.mark.parametrize("true_down_rate", [0.001, 0.01, 0.1])
def test_given_down_rate_of_zero_tolerates_some_down_votes(true_down_rate):
    ranking = troth.rank(sample_two_camp_votes(true_down_rate), down_rate=0)
    assert ranking.camps["voters"].to_list() == pytest.approx([300, 150], abs=10)
    assert ranking.summary["down_rate"] <= true_down_rate


def test_explanation_states_what_a_down_vote_implies():
    ranking = troth.rank(sample_two_camp_votes(0.05), down_rate=0.05)
    item = ranking.items.filter(status="divisive").row(0, named=True)
    explanation = str(ranking.explain(item["item"]))
    assert "Few dislikes are recorded" in explanation
    assert "each down vote stands for about 20 dislikes" in explanation
    assert f"{item['approval_1']:.0%} in camp 1, {item['approval_2']:.0%} in camp 2" in explanation
    assert "Popular, but one-sided" not in ranking.page()


@pytest.mark.parametrize("seed", range(3))
def test_views_distinguish_a_camp_with_nested_likes_from_early_voters(seed):
    # The minority likes only items that the majority likes too, as voters who left early would.
    up_probabilities = np.repeat([[0.9, 0.9, 0.05], [0.05, 0.9, 0.05]], [8, 18, 4], axis=1)
    votes = sample_camp_votes(up_probabilities, [200, 100], 1).sample(fraction=0.7, seed=seed)
    likes = votes.filter(vote=1)
    assert_camps_recovered(troth.rank(likes, seen=votes.select("voter", "item")), up_probabilities)
    is_shown = (pl.col("voter") < 200) | (pl.col("item") >= 8)
    assert len(troth.rank(likes.filter(is_shown), seen=votes.filter(is_shown)).camps) == 1


@pytest.mark.parametrize("seed", range(3))
def test_views_create_no_camps_among_voters_who_agree(seed):
    up_probabilities = np.array([[*np.linspace(0.8, 0.99, 22), *[0.05] * 8]])
    votes = sample_camp_votes(up_probabilities, [300], 1).sample(fraction=0.7, seed=seed)
    assert len(troth.rank(votes.filter(vote=1), seen=votes).camps) == 1
    # Each voter records their own share of their likes, from a fifth to all.
    is_recorded = np.random.default_rng(seed).random(len(votes)) < (votes["voter"].to_numpy() % 5 + 1) / 5
    assert len(troth.rank(votes.filter(is_recorded, vote=1), seen=votes).camps) == 1
