"""Multi-task peer prediction by correlated agreement (Dasgupta and Ghosh, 2013; Shnayder et al., 2016).

A voter's `honesty` is their agreement with peers on the same item, minus their agreement with those peers on
the voter's other items. That is half the sample covariance of the voter's votes with the peers' mean vote.

The peers are one camp, since otherwise an honest minority would be penalised for differing. Choosing that
camp on the votes that are scored would bias the score upwards, so the items are split into two folds, and
each fold chooses the camp for the other.
"""

from typing import NamedTuple

import numpy as np

from troth.bridging.camps import CampVoteTotals
from troth.bridging.votes import VoteNetwork, VoteShard
from troth.core.arrays import Floats, Ints, build_csr_matrix


class _PeerStatistics(NamedTuple):
    """What each shard needs to know about the camps' votes."""

    voter_camps: Ints  # (n_voters,): camp number from 1, or 0 for none
    camp_means: Floats  # (n_camps,): mean vote over all items
    # (n_items, 1 + 2 * n_camps): a constant 1, each camp's mean vote on the item minus `camp_means`,
    # and the weight of one vote in each of those item means.
    item_terms: Floats
    item_folds: Ints  # (n_items,): 0 or 1


def compute_honesty(
    network: VoteNetwork, voter_camps: Ints, camp_totals: CampVoteTotals, item_scores: Floats
) -> Floats:
    """Return each voter's correlated-agreement score, shape (n_voters,), or NaN with under two votes.

    With fewer than two camps, all voters are peers. `item_scores` only seed the assignment to folds.
    """
    vote_counts = camp_totals.vote_counts
    vote_sums = camp_totals.vote_sums
    if vote_counts.shape[1] < 2:
        voter_camps = np.ones(len(voter_camps), np.int8)
        vote_counts = network.item_totals.vote_counts[:, None].astype(float)
        vote_sums = network.item_totals.vote_sums[:, None]
    camp_means = vote_sums.sum(axis=0) / np.maximum(vote_counts.sum(axis=0), 1)
    vote_weights = 1 / np.maximum(vote_counts, 1)
    item_terms = np.column_stack(
        [np.ones(len(vote_counts)), (vote_sums - camp_means * vote_counts) * vote_weights, vote_weights]
    )
    # A low-order digit of the score is pseudo-random, and does not depend on the ids.
    item_folds = (np.rint(item_scores * 1e4 * np.pi) % 2).astype(np.int32)
    peers = _PeerStatistics(voter_camps, camp_means, item_terms, item_folds)
    return network.shards.concat(_compute_shard_honesty, peers)


def _compute_shard_honesty(shard: VoteShard, peers: _PeerStatistics) -> Floats:
    """Return the cross-fitted score of each of the shard's voters."""
    fold_counts, vote_sums, peer_sums, product_sums = _sum_by_fold(shard, peers)
    fold_agreement = product_sums - vote_sums / np.maximum(fold_counts, 1) * peer_sums
    # Reversing the fold axis gives each fold the camp with which the voter agrees most in the other fold.
    peer_camps = np.round(fold_agreement, 9).argmax(axis=2)[::-1, :, None]
    vote_counts = fold_counts.sum(axis=0)
    centered_products = product_sums - vote_sums.sum(axis=0) / np.maximum(vote_counts, 1) * peer_sums
    agreement = np.take_along_axis(centered_products, peer_camps, axis=2).sum(axis=0)
    return np.where(vote_counts > 1, agreement / (2 * np.maximum(vote_counts - 1, 1)), np.nan)[:, 0]


def _sum_by_fold(shard: VoteShard, peers: _PeerStatistics) -> tuple[Floats, Floats, Floats, Floats]:
    """Sum four terms over each voter's votes in each fold: 1, the vote, the peers' mean, and their product.

    The first two sums have shape (2, voter_count, 1), and the last two (2, voter_count, n_camps).
    """
    voter_count = shard.voter_count
    camp_count = len(peers.camp_means)
    column_indices = np.repeat(peers.item_folds * np.int32(voter_count), np.diff(shard.item_offsets))
    column_indices += shard.voter_indices

    def sum_item_terms(entries: Floats | None, item_terms: Floats) -> Floats:
        matrix = build_csr_matrix(shard.item_offsets, column_indices, 2 * voter_count, entries)
        sums: Floats = matrix.T @ item_terms
        return sums.reshape(2, voter_count, item_terms.shape[1])

    vote_values = shard.vote_values.astype(float)
    term_sums = sum_item_terms(None, peers.item_terms)
    vote_term_sums = sum_item_terms(vote_values, peers.item_terms)
    mean_columns = slice(1, camp_count + 1)
    weight_columns = slice(camp_count + 1, None)
    weight_sums = term_sums[..., weight_columns]
    weighted_votes = vote_term_sums[..., weight_columns]
    if (np.abs(shard.vote_values) != 1).any():
        weighted_squares = sum_item_terms(vote_values**2, peers.item_terms[:, weight_columns])
    else:
        weighted_squares = weight_sums
    # Leave-one-out correction: remove the voter's vote from the mean of their own camp.
    is_member = peers.voter_camps[shard.voter_slice, None] == np.arange(1, camp_count + 1)
    peer_sums = term_sums[..., mean_columns] - is_member * (weighted_votes - peers.camp_means * weight_sums)
    product_sums = vote_term_sums[..., mean_columns] - is_member * (
        weighted_squares - peers.camp_means * weighted_votes
    )
    return term_sums[..., :1], vote_term_sums[..., :1], peer_sums, product_sums
