"""Adversarial classes lose their weight, honest ones keep it, and anchors resolve the ambiguous cases."""

import numpy as np
import polars as pl
import pytest

import troth
from tests.support.planted_camps import add_identical_accounts, get_voter_column, sample_camp_votes
from tests.support.ranking_metrics import compute_quality_correlation, get_item_column, sample_anchors
from troth.bridging.methods.bridge.adversaries import compute_margin
from troth.bridging.simulation import SCENARIOS, CommunitySize


def generate_party_line_votes(party_line_probability):
    """Return votes by camps of 160 and 40 voters on ten supported, ten divisive and ten rejected items."""
    rng = np.random.default_rng(0)
    voter_sides = np.repeat([1, -1], [160, 40])
    unanimous_votes = np.ones((200, 10), int)
    party_lines = np.hstack([unanimous_votes, np.outer(voter_sides, [1, -1] * 5), -unanimous_votes])
    vote_matrix = np.where(rng.random(party_lines.shape) < party_line_probability, party_lines, -party_lines)
    voters, items = np.nonzero(rng.random(vote_matrix.shape) < 0.8)
    return pl.DataFrame({"voter": voters, "item": items, "vote": vote_matrix[voters, items]})


@pytest.mark.parametrize(
    "scenario",
    ["expert-forum", "sockpuppets-30", "sockpuppets-20-on-70", "sockpuppets-10-fierce", "partisans-20-mixed"],
)
def test_adversaries_lose_their_weight_and_honest_voters_keep_theirs(scenario):
    community = SCENARIOS[scenario](1)
    ranking = troth.rank(community.votes)
    is_adversary = community.voter_sides == (-1 if scenario == "expert-forum" else 0)
    voter_weights = get_voter_column(ranking, "weight")
    assert compute_quality_correlation(ranking, community) > 0.84
    assert voter_weights[is_adversary].mean() < 0.05
    assert voter_weights[~is_adversary].mean() > 0.99
    discounted_voters = ranking.tables["discounted_voters"].filter(cause="opposes the common ground")["voter"]
    assert is_adversary[discounted_voters].mean() > 0.95
    assert get_voter_column(ranking, "helpfulness")[is_adversary].mean() < 0


@pytest.mark.parametrize("account_count", [3, 5, 12])
def test_few_fake_accounts_cannot_displace_a_minority(account_count):
    votes = SCENARIOS["majority-80"](0, CommunitySize(300, 24, 18)).votes
    ranked_items = troth.rank(votes).items["item"].to_list()
    vote_by_item = dict.fromkeys(ranked_items[:10], -1) | dict.fromkeys(ranked_items[12:22], 1)
    attacked = troth.rank(add_identical_accounts(votes, account_count, vote_by_item))
    assert get_voter_column(attacked, "weight")[:300].mean() > 0.97
    assert len(set(attacked.items["item"][:10]) & set(ranked_items[:10])) >= 7


@pytest.mark.parametrize("scenario", ["sockpuppets-40", "sockpuppets-45-mild", "sockpuppets-30-on-70"])
def test_attack_larger_than_a_camp_is_contested_until_the_requested_items_are_labelled(scenario):
    community = SCENARIOS[scenario](1)
    contested = troth.rank(community.votes)
    assert contested.contested
    statuses = get_item_column(contested, "status")
    assert not ((statuses == "supported") & (community.quality < 0)).any()
    assert not ((statuses == "rejected") & (community.quality > 0)).any()
    assert contested.score(community.votes)["status"].is_in(["supported", "rejected"]).sum() <= 3

    requested_items = contested.tables["to_label"]["item"].to_list()
    assert ", ".join(map(str, requested_items)) in contested.summary["message"]
    anchors = {item: int(np.sign(community.quality[item])) for item in requested_items}
    anchored = troth.rank(community.votes, anchors=anchors)
    assert not anchored.contested
    assert compute_quality_correlation(anchored, community) > 0.9


def test_two_exactly_opposed_camps_both_keep_their_weight():
    community = SCENARIOS["one-camp"](0)
    vote_values = np.where(community.voter_indices < 550, community.vote_values, -community.vote_values)
    ranking = troth.rank(community.votes.with_columns(vote=vote_values))
    assert ranking.contested
    assert ranking.voters["weight"].min() == 1
    assert len(ranking.camps) == 2
    assert (ranking.items["status"] == "divisive").mean() > 0.5


@pytest.mark.parametrize("scenario", ["majority-90", "sockpuppets", "sockpuppets-45", "expert-forum-taste"])
@pytest.mark.parametrize("wrong_count", [0, 2])
def test_anchors_tolerate_a_few_wrong_labels(scenario, wrong_count):
    community = SCENARIOS[scenario](1)
    anchors = sample_anchors(community, 1)
    anchors |= {item: -anchors[item] for item in list(anchors)[4 : 4 + wrong_count]}
    assert compute_quality_correlation(troth.rank(community.votes, anchors=anchors), community) > 0.88


def test_three_wrong_anchors_do_not_invert_the_ranking():
    community = SCENARIOS["sockpuppets"](1)
    anchors = dict.fromkeys(np.argsort(community.quality)[:3].tolist(), 1)
    assert compute_quality_correlation(troth.rank(community.votes, anchors=anchors), community) > 0.9


def test_camps_that_vote_on_party_lines_have_equal_weights():
    ranking = troth.rank(generate_party_line_votes(party_line_probability=1.0))
    assert ranking.summary["say"] == pytest.approx([0.5, 0.5], abs=0.05)


def test_contested_class_has_no_weight_but_counts_in_statuses_until_anchors_remove_it():
    community = SCENARIOS["expert-forum"](1)
    contested = troth.rank(community.votes)
    assert (contested.contested, contested.summary["say"]) == (True, [1, 0])
    assert contested.items["status"].is_in(["supported", "rejected"]).sum() <= 3
    anchored = troth.rank(community.votes, anchors=sample_anchors(community, 1))
    assert (anchored.contested, len(anchored.camps)) == (False, 1)
    assert (anchored.items["status"] == "supported").sum() > 60


@pytest.mark.parametrize(
    "size", [CommunitySize(4000, 4000, 10), CommunitySize(200, 6000, 150), CommunitySize(8000, 100, 3)]
)
def test_minority_is_not_discounted_when_votes_are_sparse(size):
    ranking = troth.rank(SCENARIOS["majority-80"](0, size).votes)
    assert ranking.summary["opposed_voters"] == 0


def test_minority_is_not_discounted_when_dims_is_too_small():
    ranking = troth.rank(SCENARIOS["majority-80"](0).votes, dims=1)
    assert (ranking.summary["dims"], ranking.voters["weight"].min()) == (1, 1)


@pytest.mark.parametrize("correlation", [-0.9, 0, 0.5])
def test_margin_of_two_classes_is_the_cosine_of_half_their_angle(correlation):
    margin = compute_margin(np.array([[1, correlation], [correlation, 1]]))
    assert margin == pytest.approx(np.cos(np.arccos(correlation) / 2))


def test_margin_is_unchanged_by_splitting_a_class():
    rng = np.random.default_rng(0)
    mean_votes = rng.normal(size=(4, 6))
    split_mean_votes = np.vstack([mean_votes, mean_votes[0] + 1e-4 * rng.normal(size=6)])
    expected_margin = compute_margin(np.corrcoef(mean_votes))
    assert compute_margin(np.corrcoef(split_mean_votes)) == pytest.approx(expected_margin, abs=1e-3)


def test_no_honest_camp_is_discounted_in_place_of_a_suspect_that_is_too_large():
    quality, polarity = np.random.default_rng(0).normal(size=(2, 60))
    log_odds = np.array([2 * quality + 1.5 * polarity, 2 * quality - 1.5 * polarity, -3 * quality])
    ranking = troth.rank(sample_camp_votes(1 / (1 + np.exp(-log_odds)), [90, 90, 120], 0.7))
    assert ranking.contested
    assert min(ranking.summary["say"]) > 0
