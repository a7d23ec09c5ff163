"""Scores voters and items from the voters' forecasts of the share of up votes.

The Bayesian Truth Serum (Prelec, 2004) scores voters, and the surprisingly popular answer (Prelec, Seung and
McCoy, 2017) classifies items.
"""

from typing import NamedTuple

import numpy as np

from troth.bridging.votes import VoteNetwork, VoteShard
from troth.core.arrays import Floats, Ints

_MAX_FORECAST = 0.99  # probability; a forecast of 0 or 1 would have an infinite logarithm


class ForecastScores(NamedTuple):
    """Statistics of the forecasts. An item or voter without forecasts has NaN."""

    mean_forecasts: Floats  # (n_items,): mean predicted share of up votes
    surprisingly_popular: Floats  # (n_items,): sign of the actual share minus the mean forecast
    truth_serum: Floats  # (n_voters,): mean Bayesian Truth Serum score


def score_forecasts(network: VoteNetwork) -> ForecastScores | None:
    """Compute the statistics of the forecasts, or return None if no vote has a forecast."""
    if not network.shards.sum(_has_forecasts):
        return None
    forecast_counts, forecast_sums = network.shards.sum(_sum_forecasts_per_item)
    forecast_means = forecast_sums / np.maximum(forecast_counts, 1)[:, None]
    totals = network.item_totals
    up_shares = (totals.vote_sums / np.maximum(totals.vote_counts, 1) + 1) / 2
    answer_shares = np.column_stack([up_shares, 1 - up_shares])
    log_shares = np.log(np.maximum(answer_shares, 1e-300))
    # The information score of an answer is log(actual share / geometric mean of its forecasts).
    information_scores = log_shares - forecast_means[:, 1:]
    negative_entropy = (answer_shares * log_shares).sum(axis=1)
    # On an item with one forecast, its author would be scored against that forecast alone.
    is_scored = forecast_counts > 1
    truth_serum = network.shards.concat(
        _compute_truth_serum, is_scored, answer_shares, information_scores, negative_entropy
    )
    mean_forecasts = np.where(forecast_counts > 0, forecast_means[:, 0], np.nan)
    return ForecastScores(mean_forecasts, np.sign(np.round(up_shares - mean_forecasts, 6)), truth_serum)


def _has_forecasts(shard: VoteShard) -> int:
    """Return 1 if any of the shard's votes has a forecast, otherwise 0."""
    return int(shard.forecasts is not None and not np.isnan(shard.forecasts).all())


def _extract_forecasts(shard: VoteShard) -> tuple[Ints, Floats, Floats]:
    """Return the indices of the n votes with a forecast p, p itself, and (log p, log(1 - p)) as (n, 2)."""
    all_forecasts = np.zeros(0) if shard.forecasts is None else shard.forecasts
    vote_indices = np.flatnonzero(~np.isnan(all_forecasts))
    forecasts = all_forecasts[vote_indices].astype(float)
    clipped = forecasts.clip(1 - _MAX_FORECAST, _MAX_FORECAST)
    return vote_indices, forecasts, np.log(np.column_stack([clipped, 1 - clipped]))


def _sum_forecasts_per_item(shard: VoteShard) -> tuple[Ints, Floats]:
    """Return each item's number of forecasts, and the sums of p, log p and log(1 - p) as (n_items, 3)."""
    vote_indices, forecasts, log_forecasts = _extract_forecasts(shard)
    item_indices = shard.item_indices[vote_indices]
    sums = [np.bincount(item_indices, column, shard.item_count) for column in (forecasts, *log_forecasts.T)]
    return np.bincount(item_indices, minlength=shard.item_count), np.column_stack(sums)


def _compute_truth_serum(
    shard: VoteShard,
    is_scored: Floats,
    answer_shares: Floats,
    information_scores: Floats,
    negative_entropy: Floats,
) -> Floats:
    """Return each voter's mean of information score plus prediction score, over the items in `is_scored`.

    The prediction score is minus the Kullback-Leibler divergence of the forecast from the actual shares.
    `answer_shares` and `information_scores` have shape (n_items, 2), for up and down; the others (n_items,).
    """
    vote_indices, _, log_forecasts = _extract_forecasts(shard)
    item_indices = shard.item_indices[vote_indices]
    voter_indices = shard.voter_indices[vote_indices]
    up_weights = (shard.vote_values[vote_indices].astype(float) + 1) / 2
    information = (
        up_weights * information_scores[item_indices, 0]
        + (1 - up_weights) * information_scores[item_indices, 1]
    )
    prediction = (answer_shares[item_indices] * log_forecasts).sum(axis=1) - negative_entropy[item_indices]
    counts = np.bincount(voter_indices, is_scored[item_indices], shard.voter_count)
    sums = np.bincount(voter_indices, is_scored[item_indices] * (information + prediction), shard.voter_count)
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)
