from functools import partial

import numpy as np
import polars as pl
import pytest

from tests.support.replay import (
    draw_simultaneous_schedule,
    get_item_statuses,
    iter_routed_fits,
    rank_responses,
    show_random_items,
)
from troth.bridging.routing import RoutingPolicy

# Each camp's approval of the items. Items 0 to 7 are divisive, and 8 and 9 are close in one camp each.
APPROVALS = np.array(
    [
        [0.95] * 4 + [0.05] * 4 + [0.6, 0.95] + [*np.linspace(0.8, 0.99, 16)] + [0.05] * 4,
        [0.05] * 4 + [0.95] * 4 + [0.95, 0.6] + [*np.linspace(0.8, 0.99, 16)] + [0.05] * 4,
    ]
)
ITEM_COUNT = APPROVALS.shape[1]
NEW_ITEM = ITEM_COUNT
NO_ITEMS = np.empty(0, np.int64)
ALL_ITEMS = np.arange(ITEM_COUNT + 1)


def draw_responses(approvals, voter_count, rng):
    """Return every voter's opinion of every item, and their camps. A third of the voters are in camp 1."""
    camps = (np.arange(voter_count) % 3 == 0).astype(int)
    return np.where(rng.random((voter_count, approvals.shape[1])) < approvals[camps], 1.0, -1.0), camps


@pytest.fixture(scope="module")
def ranking():
    responses, camps = draw_responses(APPROVALS, 90, np.random.default_rng(0))
    for camp, item in ((0, 8), (1, 9)):  # just short of significance
        members = np.flatnonzero(camps == camp)
        responses[members, item] = np.where(np.arange(len(members)) < 0.6 * len(members), 1, -1)
    return rank_responses(responses, np.ones(responses.shape, bool))


def align_policy(ranking, new_vote_count=0):
    """Return the policy for the items of `APPROVALS`, followed by one that the fit did not have."""
    vote_counts = np.append(np.full(ITEM_COUNT, 90.0), new_vote_count)
    return RoutingPolicy.from_ranking(ranking).align_to_items(
        ranking._get_item_rows(pl.Series(ALL_ITEMS)), vote_counts
    )


def compute_member_probabilities(policy, camp, candidates):
    """Return the probabilities for a new voter who voted with `camp` on the divisive items."""
    return policy.compute_probabilities(np.arange(8), np.sign(APPROVALS[camp, :8] - 0.5), candidates)


def test_without_a_ranking_all_items_are_equally_probable():
    policy = RoutingPolicy.from_ranking(None).align_to_items(pl.Series([None] * 5), np.zeros(5))
    assert policy.compute_probabilities(NO_ITEMS, np.empty(0), np.arange(5)) == pytest.approx([0.2] * 5)


def test_only_eligible_items_without_a_response_are_selected(ranking):
    policy = align_policy(ranking)
    rng = np.random.default_rng(0)
    for voted_count in range(ITEM_COUNT + 2):
        voted_items = rng.permutation(ALL_ITEMS)[:voted_count]
        is_eligible = rng.random(ITEM_COUNT + 1) < 0.8
        selected = policy.select_items(voted_items, rng.integers(-1, 2, voted_count), is_eligible, 100, rng)
        assert sorted(selected) == sorted(set(np.flatnonzero(is_eligible)) - set(voted_items))


def test_new_voter_starts_with_divisive_items_and_is_placed_without_a_refit(ranking):
    policy = align_policy(ranking)
    probabilities = policy.compute_probabilities(NO_ITEMS, np.empty(0), ALL_ITEMS)
    assert set(np.argsort(-probabilities)[:8]) == set(range(8))
    assert policy.infer_membership(NO_ITEMS, np.empty(0)) == pytest.approx([2 / 3, 1 / 3], abs=0.02)
    assert policy.infer_membership(np.array([0, 4, 12]), np.array([-1, 1, 0]))[1] > 0.95


@pytest.mark.parametrize(("camp", "expected_item"), [(0, 8), (1, 9)])
def test_voter_gets_the_item_that_is_uncertain_in_their_camp(ranking, camp, expected_item):
    candidates = np.arange(8, ITEM_COUNT)
    probabilities = compute_member_probabilities(align_policy(ranking), camp, candidates)
    assert candidates[probabilities.argmax()] == expected_item
    assert probabilities.sum() == pytest.approx(1)
    assert probabilities.min() > 0.04 / len(candidates)


def test_new_item_comes_first_until_it_has_votes(ranking):
    candidates = np.arange(8, ITEM_COUNT + 1)
    before, after = (
        compute_member_probabilities(align_policy(ranking, count), 0, candidates) for count in (0, 500)
    )
    assert candidates[before.argmax()] == NEW_ITEM
    assert after[-1] < before[-1] / 4


def test_top_candidate_is_offered_to_the_camp_that_has_cast_fewer_votes_on_it():
    responses, camps = draw_responses(APPROVALS, 90, np.random.default_rng(0))
    is_shown = np.ones(responses.shape, bool)
    for camp, item in ((0, 24), (1, 25)):
        is_shown[np.flatnonzero(camps == camp)[8:], item] = False
    top_weights = align_policy(rank_responses(responses, is_shown)).top_weights
    assert top_weights.argmax(axis=1).tolist() == [24, 25]
    assert top_weights[:, :8].max() < 1e-6 * top_weights.max()


def test_simultaneous_voters_are_spread_over_the_items(ranking):
    select_items = partial(align_policy(ranking).select_items, NO_ITEMS, np.empty(0), ALL_ITEMS >= 0, 1)
    rng = np.random.default_rng(0)
    assert np.bincount([select_items(rng)[0] for _ in range(500)]).max() < 100


def replay_responses(responses, rng, has_impressions=True, **options):
    """Return the rankings after a routed and a random 40% of the responses."""
    schedule = draw_simultaneous_schedule(responses, rng)[: int(0.4 * responses.size)]

    def refit(responses, is_shown, previous=None):
        seen = pl.DataFrame(np.argwhere(is_shown), ["voter", "item"], orient="row")
        arguments = {"seen": seen} if has_impressions else {}
        return rank_responses(responses, is_shown & (responses != 0), previous, **arguments, **options)

    refit_counts = [len(schedule) // 3, len(schedule) * 2 // 3, len(schedule)]
    *_, (_, routed) = iter_routed_fits(responses, schedule, refit_counts, rng, refit)
    return routed, refit(responses, show_random_items(responses, schedule, rng))


@pytest.mark.parametrize("down_rate", [1, 0.3])
def test_ranker_does_not_mistake_routing_for_opinion(down_rate):
    rng = np.random.default_rng(0)
    responses, camps = draw_responses(APPROVALS, 300, rng)
    responses[(responses < 0) & (rng.random(responses.shape) > down_rate)] = 0
    routed, random = replay_responses(responses, rng)
    assert (routed.summary["camps"], routed.summary["brigades"], routed.contested) == (2, 0, False)
    assert routed.summary["down_rate"] == pytest.approx(random.summary["down_rate"], abs=0.15)
    voters = routed.voters.drop_nulls("camp")
    assert (voters["camp"].to_numpy() - 1 == camps[voters["voter"]]).mean() > 0.9
    is_supported = get_item_statuses(routed, ITEM_COUNT) == "supported"
    assert not is_supported[APPROVALS.min(axis=0) < 0.5].any()
    assert is_supported[APPROVALS.min(axis=0) > 0.75].mean() > 0.8


@pytest.mark.parametrize("options", [{}, {"down_rate": 1, "has_impressions": False}])
def test_routing_creates_no_camps_in_an_agreeable_community(options):
    rng = np.random.default_rng(0)
    responses, _ = draw_responses(np.tile(np.linspace(0.8, 0.99, ITEM_COUNT), (2, 1)), 200, rng)
    routed, random = replay_responses(responses, rng, **options)
    assert (routed.summary["camps"], routed.summary["brigades"]) == (1, 0)
    supported_counts = [(each.items["status"] == "supported").sum() for each in (routed, random)]
    assert supported_counts[0] >= supported_counts[1] - 2
