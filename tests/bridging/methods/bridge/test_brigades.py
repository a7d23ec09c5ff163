"""Coordinated votes are discounted, and their items and accounts are reported."""

from functools import cache

import numpy as np
import polars as pl
import pytest

import troth
from tests.support.planted_camps import add_identical_accounts
from tests.support.planted_clubs import sample_club_votes
from tests.support.ranking_metrics import compute_target_gain, get_item_column
from troth.bridging.simulation import SCENARIOS


@cache
def rank_without_attack(seed):
    """Return the ranking of the community to which the attack scenarios add their accounts."""
    return troth.rank(SCENARIOS["two-camps"](seed).votes)


def draw_two_camp_votes(rng, voter_count, item_count):
    """Return a complete matrix of 1 and -1, in which the first 40% of the voters are a minority."""
    sides = np.where(np.arange(voter_count) < 0.4 * voter_count, -1.5, 1.5)
    logits = rng.normal(size=item_count) + np.outer(sides, rng.normal(size=item_count))
    return np.where(rng.logistic(size=logits.shape) < logits, 1.0, -1.0)


def convert_matrix(vote_matrix):
    """Return the votes of a matrix of voters by items, in which NaN is no vote."""
    voters, items = np.nonzero(~np.isnan(vote_matrix))
    return pl.DataFrame({"voter": voters, "item": items, "vote": vote_matrix[voters, items].astype(int)})


@pytest.mark.parametrize("scenario", ["brigade", "brigade-mimic", "brigade-mimic-small"])
def test_brigade_is_reported_and_its_targets_gain_no_rank(scenario, small_shards):
    community = SCENARIOS[scenario](1)
    ranking = troth.rank(community.votes)
    attackers = np.flatnonzero(community.voter_sides == 0)
    assert abs(compute_target_gain(ranking, rank_without_attack(1), community)) < 5
    assert set(ranking.tables["brigades"]["item"]) == set(community.target_items)
    assert set(attackers) <= set(ranking.tables["discounted_voters"]["voter"])
    assert set(np.flatnonzero(get_item_column(ranking, "discounted") > 1)) == set(community.target_items)


def test_sockpuppets_cannot_get_honest_votes_discounted_by_copying_them():
    community = SCENARIOS["sockpuppets-switch"](900)
    assert abs(compute_target_gain(troth.rank(community.votes), rank_without_attack(900), community)) < 1


def test_brigade_is_discounted_during_a_sockpuppet_attack():
    community = SCENARIOS["brigade-mimic"](0)
    sockpuppet_votes = SCENARIOS["sockpuppets"](0).votes.filter(pl.col("voter") >= 1000)
    ranking = troth.rank(pl.concat([community.votes, sockpuppet_votes.with_columns(pl.col("voter") + 1000)]))
    assert compute_target_gain(ranking, rank_without_attack(0), community) < 5
    assert ranking.summary["opposed_voters"] == pytest.approx(250, abs=10)


def test_targets_of_a_scripted_brigade_gain_no_rank():
    community = SCENARIOS["brigade-script"](1)
    assert compute_target_gain(troth.rank(community.votes), rank_without_attack(1), community) < 5


def test_brigade_cannot_make_an_item_supported():
    community = SCENARIOS["two-camps"](1)
    neutral_items = np.argsort(np.abs(community.quality) + np.abs(community.polarity[:, 0]))[:5].tolist()
    ranking = troth.rank(add_identical_accounts(community.votes, 300, dict.fromkeys(neutral_items, 1)))
    is_supported_target = pl.col("item").is_in(neutral_items) & (pl.col("status") == "supported")
    expected_items = set(rank_without_attack(1).items.filter(is_supported_target)["item"])
    assert len(expected_items) <= 1
    assert set(ranking.items.filter(is_supported_target)["item"]) <= expected_items


@pytest.mark.parametrize("scenario", ["brigade", "brigade-mimic"])
@pytest.mark.parametrize("skips_by_passing", [False, True])
def test_brigade_is_detected_when_its_accounts_skip_targets(scenario, skips_by_passing):
    community = SCENARIOS[scenario](1)
    votes = community.votes
    if skips_by_passing:  # every second account passes on one target
        skipped_items = np.append(community.target_items, [-1] * 5)[community.voter_indices % 10]
    else:  # every account omits one target
        skipped_items = community.target_items[community.voter_indices % 5]
    is_skipped = (community.voter_indices >= 1000) & (community.item_indices == skipped_items)
    votes = votes.with_columns(vote=np.where(is_skipped, 0, community.vote_values))
    ranking = troth.rank(votes if skips_by_passing else votes.filter(~is_skipped))
    assert abs(compute_target_gain(ranking, rank_without_attack(1), community)) < 5
    assert ranking.summary["brigades"] == 1


def test_two_brigades_are_reported_separately_and_form_no_camp():
    rng = np.random.default_rng(0)
    votes = convert_matrix(draw_two_camp_votes(rng, 500, 30))
    items = troth.rank(votes).items["item"].to_list()
    attacked = add_identical_accounts(votes, 40, dict.fromkeys(items[-5:], 1))
    ranking = troth.rank(add_identical_accounts(attacked, 30, dict.fromkeys(items[:4], -1)))
    assert sorted(ranking.tables["brigades"]["accounts"]) == [30] * 4 + [40] * 5
    assert (len(ranking.camps), ranking.items["item"].to_list()) == (2, items)


@pytest.mark.parametrize("down_rate", [1, 0.3, 0.1, 0])
def test_voters_who_share_a_topic_are_not_discounted(down_rate):
    rng = np.random.default_rng(0)
    vote_matrix = draw_two_camp_votes(rng, 1000, 40)
    has_interest = rng.random((1000, 1)) < 0.1
    vote_matrix[:, :5] = np.where(rng.random((1000, 5)) < np.where(has_interest, 0.9, 0.3), 1, -1)
    vote_matrix[(vote_matrix < 0) & (rng.random(vote_matrix.shape) >= down_rate)] = np.nan
    assert troth.rank(convert_matrix(vote_matrix)).summary["brigades"] == 0


@pytest.mark.parametrize("allocation", ["same first items", "items by camp"])
def test_allocation_of_items_is_no_evidence_of_a_brigade(allocation):
    rng = np.random.default_rng(0)
    vote_matrix = draw_two_camp_votes(rng, 1000, 100)
    is_shown = rng.random(vote_matrix.shape) < 0.2
    if allocation == "same first items":
        is_shown[::5] = np.arange(100) < 6
    else:  # half of the minority are also shown the items on which it differs most from the majority
        gaps = vote_matrix[:400].mean(axis=0) - vote_matrix[400:].mean(axis=0)
        is_shown[:200, np.argsort(gaps)[-6:]] = True
    assert troth.rank(convert_matrix(np.where(is_shown, vote_matrix, np.nan))).summary["brigades"] == 0


@pytest.mark.parametrize("mismatch", [-1, 0], ids=["down votes", "passes"])
def test_clubs_that_favour_their_own_items_are_not_discounted(mismatch):
    ranking = troth.rank(sample_club_votes(odds_ratio=20).with_columns(pl.col("vote").clip(mismatch)))
    assert ranking.summary["brigades"] == 0


@pytest.mark.parametrize("seed", range(3))
def test_routing_by_earlier_votes_is_no_evidence_of_a_brigade(seed):
    # Three items place each voter in a camp. Each batch of 300 voters then gets its camp's queue of items.
    rng = np.random.default_rng(seed)
    sides = np.where(rng.random(1200) < 1 / 3, -1, 1)
    polarities = np.append([8, 8, 8], 8 * rng.normal(size=57))
    vote_matrix = np.where(rng.logistic(size=(1200, 60)) < np.outer(sides, polarities), 1.0, -1.0)
    camps = (vote_matrix[:, :3].sum(axis=1) > 0).astype(int)
    queue_positions = rng.random((4, 2, 57)).argsort()[np.arange(1200) // 300, camps]
    is_routed = queue_positions < 2 + rng.geometric(1 / 4, (1200, 1))
    is_explored = rng.random(is_routed.shape) < 0.01
    vote_matrix[:, 3:][~(is_routed | is_explored)] = np.nan
    assert troth.rank(convert_matrix(vote_matrix)).summary["brigades"] == 0
