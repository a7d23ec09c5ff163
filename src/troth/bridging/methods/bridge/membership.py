"""Estimates every voter's probability of belonging to each camp."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from troth.bridging.hashing import Hashes, compute_voter_hashes
from troth.bridging.methods.bridge.approval import (
    compute_vote_statistics,
    estimate_mean_votes,
    fit_item_prior,
)
from troth.bridging.methods.bridge.config import BridgeConfig
from troth.bridging.methods.bridge.exposure_factors import add_exposure_factors
from troth.bridging.methods.bridge.exposure_matrix import (
    ExposureModel,
    estimate_response_rates,
    fit_exposure_model,
)
from troth.bridging.methods.bridge.implicit_feedback import DislikeEstimator
from troth.bridging.methods.bridge.mixture import compute_class_posteriors
from troth.bridging.methods.bridge.model_selection import select_camps
from troth.bridging.methods.bridge.sample import (
    add_sample_exposure,
    add_sample_passes,
    compute_sampling_rate,
    draw_vote_sample,
)
from troth.bridging.votes import VoteNetwork, VoteShard
from troth.core.arrays import Floats, Ints
from troth.core.convergence import Convergence, StoppingCriteria


class MembershipFit(NamedTuple):
    """The camps that one search found."""

    membership: Floats  # (n_voters, n_camps), with a row of zeros for a voter in no camp
    class_membership: Floats  # (n_voters, n_classes): the same for the classes before any merge
    convergence: Convergence


class _LinearLogLikelihood(NamedTuple):
    """A vote y has the log-likelihood `intercepts + slopes * y`. Shapes are (n_items, n_camps)."""

    intercepts: Floats
    slopes: Floats
    exposure_slopes: Floats  # the log-likelihood per unit of exposure, with or without a vote


def assign_voter_camps(membership: Floats) -> Ints:
    """Return the number of each voter's most probable camp, or 0 if the voter is more probably in none."""
    return np.where(membership.sum(axis=1) >= 0.5, membership.argmax(axis=1) + 1, 0).astype(np.int8)


def fit_membership(
    estimator: DislikeEstimator, item_hashes: Hashes, stopping: StoppingCriteria, config: BridgeConfig
) -> MembershipFit:
    """Select the camps on a sample of `estimator.votes`, and extend them to the voters outside the selection.

    If the sample shows no camps, every voter who has a vote is in one camp.
    """
    votes = estimator.votes
    sample = draw_vote_sample(votes, compute_voter_hashes(votes, item_hashes), item_hashes, config.sampling)
    # Standardise the votes, so that camps are found even if voters use only the middle of a scale.
    mean_square_vote = np.square(sample.vote_values).sum() / max(len(sample.vote_values), 1)
    rms_vote = max(float(np.sqrt(mean_square_vote)), 1e-6)
    sample = replace(sample, vote_values=(sample.vote_values / rms_vote).clip(-1, 1))
    exposure = fit_exposure_model(estimator)
    dispersion = 1.0
    if exposure is not None:
        exposed_sample = add_sample_exposure(sample, votes, exposure, config.sampling)
        dispersion = exposed_sample.dispersion.overall
        if estimator.profile.view_coverage > 1 / 2:
            # Recorded views have an exact likelihood, and need no test for cohorts.
            response_rates = estimate_response_rates(votes, exposure)
            sample = add_sample_passes(sample, votes, exposure.down_rate, response_rates, config.sampling)
        else:
            sample = add_exposure_factors(exposed_sample, votes.item_times, config)
    selection = select_camps(sample, stopping, config, votes.shards.executor.local_executor)
    voter_vote_counts = votes.voter_totals.vote_counts

    def update_membership(membership: Floats) -> Floats:
        """Run one expectation-maximisation step on all votes."""
        shares = membership.sum(axis=0) / membership.sum()
        likelihood = _estimate_likelihood(votes, membership, exposure, item_hashes, rms_vote, config)
        return votes.shards.concat(_compute_shard_membership, shares, likelihood, exposure, dispersion)

    is_subsample = compute_sampling_rate(votes, config.sampling) < 1

    def extend_membership(sample_membership: Floats | None, initial: Floats | None = None) -> Floats:
        """Return the membership of all voters, given the selection's and an `initial` one for others."""
        if sample_membership is None:
            return (voter_vote_counts > 0).astype(float)[:, None]
        shape = (len(voter_vote_counts), sample_membership.shape[1])
        membership: Floats = np.zeros(shape) if initial is None else initial
        membership[selection.sample.network_voters] = sample_membership
        if is_subsample:
            membership = update_membership(membership)
            # A voter's only vote would determine the camp in which that same vote is then counted.
            membership[voter_vote_counts < 2] = 0
        elif selection.sample is not sample:
            excluded_voters = np.setdiff1d(sample.network_voters, selection.sample.network_voters)
            membership[excluded_voters] = update_membership(membership)[excluded_voters]
        return membership

    class_membership = extend_membership(selection.class_membership)
    initial_membership = None
    if is_subsample and selection.membership is not None and selection.class_membership is not None:
        # Start from every voter's class, so that the camps' step learns from all votes on each item.
        overlap = selection.class_membership.T @ selection.membership + 1e-9
        initial_membership = class_membership @ (overlap / overlap.sum(axis=1, keepdims=True))
    return MembershipFit(
        extend_membership(selection.membership, initial_membership), class_membership, selection.convergence
    )


def _estimate_likelihood(
    votes: VoteNetwork,
    membership: Floats,
    exposure: ExposureModel | None,
    item_hashes: Hashes,
    rms_vote: float,
    config: BridgeConfig,
) -> _LinearLogLikelihood:
    """Return the line through the mixture's log-likelihoods of the votes `rms_vote` and `-rms_vote`."""
    statistics = compute_vote_statistics(votes, membership)
    if exposure is not None:
        up_counts = (statistics.vote_counts + statistics.vote_sums) / 2
        class_exposure = votes.shards.sum(_sum_shard_exposure, exposure, membership)
        ignored_counts = np.maximum(class_exposure - (1 - exposure.down_rate) * up_counts, 0)
        statistics = statistics.add_down_votes(ignored_counts)
    prior = fit_item_prior(statistics, item_hashes, config)
    max_mean = 1 - 2 * config.mixture.min_vote_probability
    mean_votes = (estimate_mean_votes(statistics, prior) / rms_vote).clip(-max_mean, max_mean)
    log_up = np.log1p(mean_votes)
    log_down = np.log1p(-mean_votes)
    return _LinearLogLikelihood((log_up + log_down) / 2, (log_up - log_down) / 2 / rms_vote, -mean_votes / 2)


def _sum_shard_exposure(shard: VoteShard, exposure: ExposureModel, membership: Floats) -> Floats:
    return exposure.build_shard_matrix(shard).sum_over_voters(membership[shard.voter_slice])


def _compute_shard_membership(
    shard: VoteShard,
    camp_shares: Floats,
    likelihood: _LinearLogLikelihood,
    exposure: ExposureModel | None,
    dispersion: float,
) -> Floats:
    """Return the posterior membership of the shard's voters."""
    log_likelihoods = (
        shard.build_matrix().T @ likelihood.intercepts
        + shard.build_matrix(shard.vote_values).T @ likelihood.slopes
    )
    if exposure is not None:
        log_likelihoods += exposure.build_shard_matrix(shard).sum_over_items(likelihood.exposure_slopes)
    return compute_class_posteriors(log_likelihoods / dispersion, camp_shares)[0]
