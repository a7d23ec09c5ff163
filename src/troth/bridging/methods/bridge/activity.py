"""Describes where in the forum each voter is active, without timestamps and without the order of the ids.

An item's *depth* is high if its voters also vote on items that have few votes. Late and rarely shown items
are deep, whatever their approval, so depth approximates the order of posting. The calculation is the method
of reflections (Hidalgo and Hausmann, 2009). The items are divided into overlapping *strata* of depth, and a
voter's *activity* in a stratum is the number of their votes there.
"""

from typing import NamedTuple

import numpy as np

from troth.bridging.methods.bridge.config import ImplicitFeedbackConfig
from troth.bridging.votes import VoteNetwork, VoteShard
from troth.core.arrays import Bools, Floats, Ints

_DEPTH_DECIMALS = 6  # later digits depend on the order of summation, and must not break ties


class ActivityProfile(NamedTuple):
    """The voters' activity by stratum, and the parameters that locate any item among the strata."""

    voter_depths: Floats  # (n_voters,): the mean depth of the voter's items
    voter_activity: Floats  # (n_voters, n_strata): votes in each stratum, times `smoothing`
    stratum_depths: Floats  # (n_strata,): ascending quantiles of the items' depths
    smoothing: Floats  # (n_strata, n_strata): the share of a vote in each stratum (row) credited to each
    view_coverage: float  # the result of `compute_view_coverage`


def fit_activity_profile(votes: VoteNetwork, config: ImplicitFeedbackConfig) -> ActivityProfile:
    """Compute the items' depths, and count each voter's votes by stratum.

    Voters who arrive at different times cast unequal numbers of votes. If the numbers are equal, differences
    between strata are differences of opinion, so each voter's activity is smoothed toward the mean profile.
    """
    voter_vote_counts = votes.voter_totals.vote_counts
    item_vote_counts = votes.item_totals.vote_counts
    is_active = voter_vote_counts > 0
    item_depths: Floats = -np.log1p(item_vote_counts, dtype=float)
    for _ in range(2):  # the first reflection still depends on approval, and the second is nearly converged
        voter_depths = votes.shards.concat(_sum_by_voter, item_depths) / np.maximum(voter_vote_counts, 1)
        voter_depths = voter_depths.round(_DEPTH_DECIMALS)
        item_depths = _compute_item_depths(votes, voter_depths, is_active)
    stratum_depths = np.quantile(item_depths[item_vote_counts > 0], np.linspace(0, 1, config.stratum_count))
    loadings = _interpolate_loadings(item_depths, stratum_depths)

    # The squared coefficient of variation of the voters' vote counts, beyond that of binomial sampling.
    active_counts = voter_vote_counts[is_active]
    mean_count = active_counts.mean()
    sampling_variance = mean_count * (1 - mean_count / np.count_nonzero(item_vote_counts))
    dispersion = (active_counts.var() - sampling_variance) / mean_count**2
    own_weight = np.clip(dispersion / config.full_weight_dispersion, 0, 1)
    stratum_shares = item_vote_counts @ loadings / votes.vote_count
    smoothing = own_weight * np.eye(config.stratum_count) + (1 - own_weight) * stratum_shares

    return ActivityProfile(
        voter_depths,
        votes.shards.concat(_sum_by_voter, loadings @ smoothing).astype(np.float32),
        stratum_depths,
        smoothing,
        compute_view_coverage(votes),
    )


def compute_view_coverage(votes: VoteNetwork) -> float:
    """Return the share of the votes that were cast by voters who have a recorded pass."""
    totals = votes.voter_totals
    return float(totals.vote_counts[totals.pass_counts > 0].sum() / votes.vote_count)


def compute_item_loadings(votes: VoteNetwork, profile: ActivityProfile) -> Floats:
    """Return each item's weights on the strata, of shape (n_items, n_strata). Each row sums to 1."""
    item_depths = _compute_item_depths(votes, profile.voter_depths, profile.voter_activity.sum(axis=1) > 0)
    return _interpolate_loadings(item_depths, profile.stratum_depths)


def compute_activity_moments(profile: ActivityProfile, voter_groups: Ints, group_count: int) -> Floats:
    """Return each group's sum of outer products of activity, of shape (n_groups, n_strata, n_strata)."""
    group_activity = (
        profile.voter_activity[voter_groups == number].astype(float) for number in range(1, group_count + 1)
    )
    return np.array([activity.T @ activity for activity in group_activity])


def compute_like_rates(
    votes: VoteNetwork,
    profile: ActivityProfile,
    voter_groups: Ints,
    activity_moments: Floats,
    is_fitted_item: Bools,
) -> Floats:
    """Return the weighted share of each group that voted each item up, of shape (n_items, n_groups).

    A voter's weight is the square of their activity at the item's depth, without their vote on the item. The
    rate therefore describes the voters who most probably saw it. `voter_groups` are numbers from 1, or 0.
    """
    loadings = compute_item_loadings(votes, profile)
    own_activity = ((loadings @ profile.smoothing) * loadings).sum(axis=1) * is_fitted_item
    like_weights, own_vote_weights = votes.shards.sum(
        _sum_shard_weights,
        profile.voter_activity,
        loadings,
        own_activity,
        voter_groups,
        len(activity_moments),
    )
    total_weights = np.column_stack(
        [((loadings @ moments) * loadings).sum(axis=1) for moments in activity_moments]
    )
    like_rates: Floats = like_weights / np.maximum(total_weights - own_vote_weights, 1)
    return like_rates.clip(0, 1)


def fit_nested_activity(voter_activity: Floats, stratum_weights: Floats) -> Floats:
    """Return each voter's activity per unit of `stratum_weights`, constrained not to increase with depth.

    A voter who reached deep items has also seen the shallow ones, so missing votes on those are opinions.
    This is weighted isotonic regression, by the min-max formula. The shape is (n_voters, n_strata).
    """
    stratum_count = len(stratum_weights)
    activity_sums = np.cumsum(np.vstack([np.zeros(len(voter_activity)), voter_activity.T]), axis=0)
    weight_sums = np.cumsum(np.append(0, stratum_weights + 1e-9))
    rates = np.full((stratum_count, len(voter_activity)), np.inf)
    for start in range(stratum_count):
        range_weights = weight_sums[start + 1 :, None] - weight_sums[start]
        range_means = (activity_sums[start + 1 :] - activity_sums[start]) / range_weights
        np.minimum(rates[start:], np.maximum.accumulate(range_means[::-1])[::-1], out=rates[start:])
    return rates.T


def _compute_item_depths(votes: VoteNetwork, voter_depths: Floats, is_known_voter: Bools) -> Floats:
    """Return the mean depth of each item's voters among `is_known_voter`. The others have a depth of 0."""
    voter_counts = votes.count_votes_per_item(is_known_voter)
    return (votes.count_votes_per_item(voter_depths) / np.maximum(voter_counts, 1)).round(_DEPTH_DECIMALS)


def _interpolate_loadings(item_depths: Floats, stratum_depths: Floats) -> Floats:
    """Divide each item linearly between the two nearest strata, so that no boundary is a discontinuity."""
    stratum_indices = np.arange(len(stratum_depths))
    positions = np.interp(item_depths, stratum_depths, stratum_indices)
    loadings: Floats = np.maximum(1 - np.abs(positions[:, None] - stratum_indices), 0)
    return loadings


def _sum_by_voter(shard: VoteShard, item_values: Floats) -> Floats:
    sums: Floats = shard.build_matrix().T @ item_values
    return sums


def _sum_shard_weights(
    shard: VoteShard,
    voter_activity: Floats,
    loadings: Floats,
    own_activity: Floats,
    voter_groups: Ints,
    group_count: int,
) -> tuple[Floats, Floats]:
    """Return the weight of the up votes, and the weight that all voters on an item owe to their own vote."""
    item_indices = shard.item_indices
    activity = np.zeros(len(item_indices))
    # An item loads on two adjacent strata at most.
    lower_strata = np.minimum((loadings > 0).argmax(axis=1), loadings.shape[1] - 2)
    activity_offsets = shard.voter_indices.astype(np.int64) * loadings.shape[1]
    shard_activity = voter_activity[shard.voter_slice].ravel()
    for strata in (lower_strata, lower_strata + 1):
        item_loadings = loadings[np.arange(len(loadings)), strata]
        activity += item_loadings[item_indices] * shard_activity[activity_offsets + strata[item_indices]]
    weights = np.maximum(activity - own_activity[item_indices], 0) ** 2
    membership = (voter_groups[shard.voter_slice, None] == np.arange(1, group_count + 1)).astype(float)
    return (
        shard.build_matrix(weights * (shard.vote_values > 0)) @ membership,
        shard.build_matrix(activity**2 - weights) @ membership,
    )
