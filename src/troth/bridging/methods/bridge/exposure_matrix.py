"""The expected exposure of each voter to each item, from which the mixture model learns of missing votes.

With down rate r, a class that has exposure E to an item and casts U up votes ignored (1 - r) (E - U)
dislikes. That is linear in the data: every pair of a voter and an item adds a down vote of weight
(1 - r) * exposure, and every up vote cancels 1 - r of one. The matrices here include the factor 1 - r, and
are never formed densely.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from troth.bridging.camps import compute_camp_totals
from troth.bridging.methods.bridge.activity import compute_item_loadings, fit_nested_activity
from troth.bridging.methods.bridge.implicit_feedback import DislikeEstimator
from troth.bridging.votes import VoteNetwork, VoteShard
from troth.core.arrays import Floats, Ints, Sparse, iter_slices

_BLOCK_SIZE = 10_000  # entries whose factors are gathered at once, to bound memory


class ExposureMatrix(NamedTuple):
    """The matrix `item_factors @ voter_factors.T + views`, of shape (n_items, n_voters)."""

    item_factors: Floats  # (n_items, n_factors)
    voter_factors: Floats  # (n_voters, n_factors)
    views: Sparse  # the part that is known from recorded views
    # (n_items,): the part of a like that its own entry predicts, because the factors were fitted to it
    item_leverages: Floats

    def sum_over_voters(self, voter_values: Floats) -> Floats:
        """Multiply the matrix by `voter_values`, of shape (n_voters,) or (n_voters, k)."""
        sums: Floats = self.item_factors @ (self.voter_factors.T @ voter_values) + self.views @ voter_values
        return sums

    def sum_over_items(self, item_values: Floats) -> Floats:
        """Multiply the transposed matrix by `item_values`, of shape (n_items,) or (n_items, k)."""
        sums: Floats = self.voter_factors @ (self.item_factors.T @ item_values) + self.views.T @ item_values
        return sums

    def get_entries(self, items: Ints, voters: Ints) -> Floats:
        """Return the entry of each pair of an item and a voter."""
        entries: Floats = np.empty(len(items), self.item_factors.dtype)
        for block in iter_slices(len(items), _BLOCK_SIZE):
            entries[block] = np.einsum(
                "vs,vs->v", self.item_factors[items[block]], self.voter_factors[voters[block]]
            )
        return entries + self.views[items, voters] if self.views.nnz else entries

    def select_submatrix(self, items: Ints, voters: Ints) -> "ExposureMatrix":
        return ExposureMatrix(
            self.item_factors[items],
            self.voter_factors[voters],
            self.views[items][:, voters],
            self.item_leverages[items],
        )


class ExposureModel(NamedTuple):
    """The exposure of a whole network. Its recorded views remain on the shards."""

    down_rate: float
    item_factors: Floats  # (n_items, n_strata)
    voter_factors: Floats  # (n_voters, n_strata)
    # A recorded view has the exposure `item_view_weights[j] * voter_view_weights[i]`.
    item_view_weights: Floats
    voter_view_weights: Floats

    def build_shard_matrix(self, shard: VoteShard) -> ExposureMatrix:
        """Return the exposure of the voters of `shard`."""
        views: Sparse = csr_array((shard.item_count, shard.voter_count))
        if self.item_view_weights.any():
            items, voters = _list_views(shard)
            entries = self.item_view_weights[items] * self.voter_view_weights[shard.voter_slice][voters]
            views = csr_array((entries, (items, voters)), shape=views.shape)
        return ExposureMatrix(
            self.item_factors, self.voter_factors[shard.voter_slice], views, np.zeros(shard.item_count)
        )


def fit_exposure_model(estimator: DislikeEstimator) -> ExposureModel | None:
    """Estimate each item's exposure with all voters as one group, and divide it among the voters.

    A voter's share follows their activity at the item's depth, so voters who left before an item was posted
    have none, and do not become a class. Return None if the down rate is 1.
    """
    votes = estimator.votes
    one_group = np.ones(len(votes.voter_ids), np.int8)
    totals = compute_camp_totals(votes, one_group, 1)
    # A given rate can only lower the estimate here. In echo chambers every opinion may be recorded, but
    # voters rarely see what they would vote down, so the missing votes are still what reveals the camps.
    # Turnout is not used: if down votes are plentiful, they reveal the camps at any rate.
    down_rates = np.minimum(
        estimator.estimate_down_rates(totals, use_turnout=False).by_group,
        replace(estimator, given_down_rate=None).estimate_down_rates(totals, use_turnout=False).by_group,
    )
    _, ignored = estimator.fit_baselines(one_group, totals, down_rates, np.ones((1, 1), bool))
    if ignored is None:
        return None
    down_rate = float(down_rates[0])
    exposure = ((1 - down_rate) * totals.up_counts + ignored.counts)[:, 0]
    view_coverage = ignored.view_coverage[:, 0]

    loadings = compute_item_loadings(votes, estimator.profile)
    # The probability that a voter who sees the item votes on it.
    vote_probabilities = (totals.vote_counts / np.maximum(totals.vote_counts + ignored.counts, 1e-9))[:, 0]
    activity = fit_nested_activity(estimator.profile.voter_activity, vote_probabilities @ loadings)

    voter_totals = votes.voter_totals
    voter_view_weights = voter_totals.vote_counts / np.maximum(
        voter_totals.vote_counts + voter_totals.pass_counts, 1
    )
    view_totals = votes.shards.sum(_sum_view_weights, voter_view_weights)
    return ExposureModel(
        down_rate,
        item_factors=((exposure * (1 - view_coverage))[:, None] * loadings).astype(np.float32),
        voter_factors=(activity / np.maximum(activity.sum(axis=0), 1e-9)).astype(np.float32),
        item_view_weights=exposure * view_coverage / np.maximum(view_totals, 1e-9),
        voter_view_weights=voter_view_weights,
    )


def estimate_response_rates(votes: VoteNetwork, model: ExposureModel) -> Floats:
    """Return each voter's probability of reacting to a view, by a like or a dislike, of shape (n_voters,).

    It is proportional to the voter's votes per view, shrunk toward the mean under a beta prior whose variance
    is estimated by the method of moments. Without the shrinkage, it would absorb the voter's opinions.
    """
    vote_counts = votes.voter_totals.vote_counts
    view_counts = (vote_counts + votes.voter_totals.pass_counts).astype(float)
    mean_rate = vote_counts.sum() / view_counts.sum()
    deviations = vote_counts - mean_rate * view_counts
    excess = deviations @ deviations / (mean_rate * (1 - mean_rate)) - view_counts.sum()
    correlation = np.clip(excess / max(view_counts @ (view_counts - 1), 1), 0, 1)  # of two views by one voter
    rates = mean_rate + deviations * correlation / (1 + np.maximum(view_counts - 1, 0) * correlation)
    item_view_counts = (votes.item_totals.vote_counts + votes.item_totals.pass_counts) * (
        votes.item_totals.pass_counts > 0
    )
    scale = np.average(model.item_view_weights, weights=item_view_counts) / (1 - model.down_rate)
    response_rates: Floats = np.minimum(scale * rates, 1)
    return response_rates


def _list_views(shard: VoteShard) -> tuple[Ints, Ints]:
    """Return the item and the voter of every vote and every pass."""
    return (
        np.concatenate([shard.item_indices, shard.pass_item_indices]),
        np.concatenate([shard.voter_indices, shard.pass_voter_indices]),
    )


def _sum_view_weights(shard: VoteShard, voter_weights: Floats) -> Floats:
    items, voters = _list_views(shard)
    return np.bincount(items, voter_weights[shard.voter_slice][voters], shard.item_count).astype(float)
