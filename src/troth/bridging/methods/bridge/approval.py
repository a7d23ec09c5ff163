"""Estimates each camp's mean vote on each item by empirical Bayes, and each camp's weight in the score."""

from typing import NamedTuple

import numpy as np

from troth.bridging.hashing import Hashes
from troth.bridging.methods.bridge.config import BridgeConfig, CampWeightConfig
from troth.bridging.methods.bridge.gaussian import (
    Gaussian,
    build_initial_prior,
    compute_correlation_matrix,
    compute_item_posteriors,
    compute_item_weights,
    update_prior,
)
from troth.bridging.votes import VoteNetwork, VoteShard
from troth.core.arrays import Floats, Ints, iter_slices
from troth.core.executor import Shards

_BLOCK_ENTRIES = 100_000  # entries of posterior covariance that are computed at once, to bound memory


class VoteStatistics(NamedTuple):
    """Sums over each item's votes, weighted by the voters' membership. Shapes are (n_items, n_camps)."""

    vote_counts: Floats  # sum of membership
    vote_sums: Floats  # sum of membership * vote
    effective_counts: Floats  # sum of membership^2: an uncertain voter is less informative about any camp

    def select_items(self, items: Ints | slice) -> "VoteStatistics":
        return VoteStatistics._make(statistic[items] for statistic in self)

    def add_down_votes(self, counts: Floats) -> "VoteStatistics":
        """Return the statistics with `counts` more votes of -1, such as the ignored dislikes."""
        return VoteStatistics(
            self.vote_counts + counts, self.vote_sums - counts, self.effective_counts + counts
        )


class ItemEstimates(NamedTuple):
    """Summaries of the items' posteriors."""

    mean_votes: Floats  # (n_items, n_camps): posterior means, clipped to [-1, 1]
    score_variance: Floats  # (n_items,): posterior variance of `mean_votes @ camp_weights`


def compute_vote_statistics(
    votes: VoteNetwork, membership: Floats, vote_weights: Shards[Floats] | None = None
) -> VoteStatistics:
    """Sum the votes by item and camp. `vote_weights` has a weight for each vote, and defaults to 1."""
    return votes.shards.sum(_compute_shard_statistics, membership, vote_weights)


def fit_item_prior(statistics: VoteStatistics, item_hashes: Hashes, config: BridgeConfig) -> Gaussian:
    """Estimate the prior by expectation-maximisation, on a random sample of the items that have votes.

    The sample is bounded so that all iterations together visit as many entries as a sample of votes has.
    """
    iteration_count = config.mixture.coarse_max_iter
    camp_count = statistics.vote_counts.shape[1]
    max_item_count = config.sampling.target_vote_count // (iteration_count * camp_count)
    voted_items = np.flatnonzero(statistics.vote_counts.sum(axis=1) > 0)
    sampled_items = voted_items[np.argsort(item_hashes[voted_items])[:max_item_count]]
    sampled_statistics = statistics.select_items(sampled_items)
    item_weights = compute_item_weights(sampled_statistics.vote_counts.sum(axis=1), config.prior)
    prior = build_initial_prior(camp_count, config.prior)
    for _ in range(iteration_count):
        prior = update_prior(_infer_posteriors(sampled_statistics, prior), item_weights, config.prior)
    return prior


def estimate_items(statistics: VoteStatistics, prior: Gaussian, camp_weights: Floats) -> ItemEstimates:
    """Return each item's posterior mean votes, and the variance of their average under `camp_weights`.

    `camp_weights` broadcasts to (n_items, n_camps).
    """
    item_count, camp_count = statistics.vote_counts.shape
    mean_votes = np.empty((item_count, camp_count))
    score_variance = np.empty(item_count)
    item_weights = np.broadcast_to(camp_weights, mean_votes.shape)
    for block in iter_slices(item_count, _BLOCK_ENTRIES // camp_count**2):
        posteriors = _infer_posteriors(statistics.select_items(block), prior)
        mean_votes[block] = posteriors.mean.clip(-1, 1)
        score_variance[block] = np.einsum(
            "jab,ja,jb->j", posteriors.covariance, item_weights[block], item_weights[block]
        )
    return ItemEstimates(mean_votes, score_variance)


def estimate_mean_votes(statistics: VoteStatistics, prior: Gaussian) -> Floats:
    """Return only the posterior mean votes, of shape (n_items, n_camps), which need no camp weights."""
    return estimate_items(statistics, prior, np.zeros(len(prior.mean))).mean_votes


def compute_camp_weights(covariance: Floats, multipliers: Floats, config: CampWeightConfig) -> Floats:
    """Return each camp's weight in the score. The weights sum to 1.

    `covariance` is that of the camps' mean votes over items, with correlation matrix R. Before clipping,

        weight[k] is proportional to multipliers[k] * decorrelation[k] / standard_deviation[k]
        decorrelation = inverse(R + ridge * I) @ 1

    So a camp gains no weight by its size, by voting more extremely, or by splitting into correlated camps.
    `multipliers` are from 0 to 1, and a camp with 0 is left out of the calculation.
    """
    is_included = multipliers > 0
    covariance = covariance[np.ix_(is_included, is_included)]
    included_count = len(covariance)
    regularized = compute_correlation_matrix(covariance) + config.correlation_ridge * np.eye(included_count)
    decorrelation = np.linalg.solve(regularized, np.ones(included_count))
    decorrelation = np.maximum(decorrelation, decorrelation.max() * config.correlation_ridge)
    deviations = np.sqrt(np.diag(covariance))
    deviations = np.maximum(deviations, deviations.max() * config.min_relative_deviation)

    raw_weights = np.zeros(len(multipliers))
    raw_weights[is_included] = decorrelation / deviations
    camp_weights: Floats = raw_weights * multipliers / (raw_weights @ multipliers)
    return camp_weights


def _infer_posteriors(statistics: VoteStatistics, prior: Gaussian) -> Gaussian:
    """Return each item's posterior, treating each camp's sample mean as an independent normal observation."""
    # A vote of 1 or -1 with mean m has variance 1 - m^2. Here m follows Laplace's rule of succession.
    shrunk_means = statistics.vote_sums / (statistics.vote_counts + 2)
    precisions = statistics.effective_counts / (1 - shrunk_means**2)
    linear_term = precisions * statistics.vote_sums / np.maximum(statistics.vote_counts, 1e-9)
    return compute_item_posteriors(prior, precisions[:, :, None] * np.eye(len(prior.mean)), linear_term)


def _compute_shard_statistics(
    shard: VoteShard, membership: Floats, vote_weights: Floats | None
) -> VoteStatistics:
    shard_membership = membership[shard.voter_slice].astype(float)
    vote_counts, effective_counts = np.hsplit(
        shard.build_matrix(vote_weights) @ np.hstack([shard_membership, shard_membership**2]), 2
    )
    weighted_votes = shard.vote_values if vote_weights is None else shard.vote_values * vote_weights
    vote_sums = shard.build_matrix(weighted_votes) @ shard_membership
    return VoteStatistics(vote_counts, vote_sums, effective_counts)
