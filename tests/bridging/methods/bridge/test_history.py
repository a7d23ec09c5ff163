"""Sequences of fits, each of which takes the last one as `previous`."""

import numpy as np
import polars as pl

import troth
from tests.support.planted_camps import (
    CONSENSUS_ITEM_COUNT,
    assert_camps_recovered,
    generate_up_probabilities,
    sample_camp_votes,
)
from tests.support.ranking_metrics import compute_quality_correlation, get_item_column
from troth.bridging.simulation import SCENARIOS, CommunitySize


def rank_in_sequence(snapshots):
    """Return a ranking for each table of votes, fitted with the preceding ranking as `previous`."""
    rankings = []
    for votes in snapshots:
        rankings.append(troth.rank(votes, previous=rankings[-1] if rankings else None))
    return rankings


def test_uncontested_history_resolves_an_attack_larger_than_a_camp():
    attacked = SCENARIOS["sockpuppets-45"](0)
    for ranking in rank_in_sequence([SCENARIOS["two-camps"](0).votes, *[attacked.votes] * 4]):
        assert compute_quality_correlation(ranking, attacked) > 0.9
        assert not ranking.contested


def test_incremental_fits_converge_to_the_fit_without_history():
    votes = SCENARIOS["majority-80"](0).votes.sample(fraction=1, shuffle=True, seed=0)
    snapshots = [
        votes.head(row_count).filter(pl.col("item") < row_count // 100)
        for row_count in range(10_000, 40_001, 5_000)
    ]
    incremental = rank_in_sequence([*snapshots, votes, votes])[-1]
    assert np.abs(get_item_column(incremental) - get_item_column(troth.rank(votes))).max() < 0.02


def test_inverted_early_ranking_is_corrected_as_voters_join():
    community = SCENARIOS["expert-forum"](0, CommunitySize(2000, 100, 40))
    adversaries = np.flatnonzero(community.voter_sides < 0)[:150]
    experts = np.flatnonzero(community.voter_sides > 0)
    arrival_order = np.concatenate([adversaries, experts])
    rankings = rank_in_sequence(
        community.votes.filter(pl.col("voter").is_in(arrival_order[: int(voter_count)]))
        for voter_count in np.geomspace(170, 1650, 12)
    )
    assert compute_quality_correlation(rankings[0], community) < -0.8
    assert compute_quality_correlation(rankings[-1], community) > 0.9


def test_contested_ranking_stays_contested_when_refitted():
    rankings = rank_in_sequence([SCENARIOS["sockpuppets-30-on-70"](0).votes] * 3)
    assert all(ranking.contested for ranking in rankings)


def test_camp_that_joins_later_is_not_discounted():
    community = SCENARIOS["majority-80"](0)
    majority_votes = community.votes.filter(pl.col("voter") < 800)
    before, after = rank_in_sequence([majority_votes, community.votes])
    assert after.summary["opposed_voters"] == 0
    assert compute_quality_correlation(before, community) < 0.9
    assert compute_quality_correlation(after, community) > 0.9


def test_camp_numbers_and_axis_signs_persist_when_the_minority_becomes_the_majority():
    votes = SCENARIOS["two-camps"](0).votes
    snapshots = [votes.filter(pl.col("voter") < 700), votes.filter(pl.col("voter") >= 300)]
    before, after = rank_in_sequence(snapshots)
    shared_voters = before.voters.join(after.voters, on="voter")
    assert (shared_voters["camp"] == shared_voters["camp_right"]).mean() > 0.98
    assert after.camps.sort("camp")["voters"].is_sorted()
    for column in ("polarity_1", "approval_1"):
        assert np.corrcoef(get_item_column(before, column), get_item_column(after, column))[0, 1] > 0.9


def test_previous_ranking_cannot_remove_an_opposition_that_it_counted():
    up_probabilities = np.full((2, 300), 0.99)
    is_opposition_item = np.arange(300) % 5 == 0
    up_probabilities[0, is_opposition_item] = 0.01
    up_probabilities[1, ~is_opposition_item] = 0.01
    up_probabilities[:, :5] = 0.99
    votes = sample_camp_votes(up_probabilities, [150, 60], 0.85)
    previous = troth.rank(votes.filter(pl.col("item") < 150))
    assert not previous.contested
    assert_camps_recovered(troth.rank(votes, previous=previous), up_probabilities)


def test_previous_ranking_with_one_camp_removes_no_class():
    up_probabilities = generate_up_probabilities(2)[:, CONSENSUS_ITEM_COUNT:]
    votes = sample_camp_votes(up_probabilities, [300, 80], 0.4)
    ranking = troth.rank(votes, previous=troth.rank(votes.filter(pl.col("voter") < 300)))
    assert ranking.contested
    assert_camps_recovered(ranking, up_probabilities, min_supported_count=0)
