"""The `mean` method, which ranks by the unweighted mean vote. It is the baseline for the other methods."""

import numpy as np

from troth.base.model import AlignedModel
from troth.bridging.fit import RankSettings, VoteFit
from troth.bridging.votes import VoteNetwork
from troth.core.arrays import Floats
from troth.core.intervals import Z_95


def fit_mean_vote(votes: VoteNetwork, settings: RankSettings) -> VoteFit:
    return VoteFit(compute_item_means(votes))


def score_by_mean_vote(votes: VoteNetwork, settings: RankSettings, model: AlignedModel) -> VoteFit:
    """Return the mean votes, with 95% Wilson score intervals on the scale from -1 to 1.

    The intervals assume that every vote is 1 or -1. Known and unknown voters have the same weight.
    """
    score = compute_item_means(votes)
    vote_counts = votes.item_totals.vote_counts
    radius = Z_95 * np.sqrt(vote_counts * (1 - score**2).clip(0) + Z_95**2)
    low = (vote_counts * score - radius) / (vote_counts + Z_95**2)
    high = (vote_counts * score + radius) / (vote_counts + Z_95**2)
    return VoteFit(score, low, high)


def compute_item_means(votes: VoteNetwork) -> Floats:
    """Return each item's mean vote, or 0 for an item that has only passes."""
    return votes.item_totals.vote_sums / np.maximum(votes.item_totals.vote_counts, 1)
