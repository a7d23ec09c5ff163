"""Fits the mixture model of voters to a sample, for a fixed number of classes.

    voter i is in class k       with probability share[k]
    item j's mean votes m[j]    are Normal(mean, covariance), with an entry for each class
    i votes y on j              with probability (1 + y m[j, k]) / 2

The fit is loopy belief propagation (Pearl, 1988), in which an item's messages are approximated as normal.
Each message leaves one vote out: the likelihood of a vote uses the item's other votes, and the item's
estimate uses the voter's other votes. No vote is evidence for itself, so classes that only fit noise vanish.

If the down rate is below 1, the missing votes enter through the sample's `exposure`. The up votes then have a
quasi-Poisson likelihood, whose variance is scaled by the sample's `dispersion`. Missing votes are too many to
have a cavity each, so they and the share 1 - r of each up vote are divided among the classes by the voter's
full membership, as in expectation-maximisation. A cavity for the up votes alone would make the fit diverge.
"""

from typing import NamedTuple

import numpy as np

from troth.bridging.methods.bridge.config import BridgeConfig
from troth.bridging.methods.bridge.gaussian import (
    Gaussian,
    build_initial_prior,
    compute_item_weights,
    compute_occam_penalty,
    update_prior,
)
from troth.bridging.methods.bridge.item_messages import ItemBlock, MessageSums
from troth.bridging.methods.bridge.sample import VoteSample
from troth.core.arrays import Floats
from troth.core.convergence import Convergence, StoppingCriteria, iterate_until_converged
from troth.core.executor import ThreadExecutor, sum_results

_MIN_LOG_ODDS = -30  # lower values would give subnormal probabilities in single precision, which are slow


class VoterMixture(NamedTuple):
    """The state of belief propagation."""

    membership: Floats  # (n_voters, n_classes)
    prior: Gaussian
    posteriors: Gaussian  # of the items' mean votes, under `prior`
    noise_variance: float  # of a vote about its prediction
    log_likelihood: float = 0.0  # `log_evidence` before the items' Occam penalty

    @property
    def mean_votes(self) -> Floats:
        """The posterior means, of shape (n_items, n_classes)."""
        return self.posteriors.mean

    @property
    def log_evidence(self) -> float:
        """The Bethe approximation of the log marginal likelihood, up to a constant."""
        return self.log_likelihood - compute_occam_penalty(self.prior, self.posteriors)


def fit_voter_mixture(
    sample: VoteSample,
    initial_membership: Floats,
    stopping: StoppingCriteria,
    max_iter: int,
    config: BridgeConfig,
    executor: ThreadExecutor,
) -> tuple[VoterMixture, Convergence]:
    """Run belief propagation from `initial_membership` until the mean votes converge.

    `initial_membership` has shape (n_voters, n_classes). `max_iter` applies unless `stopping` sets it.
    """
    class_count = initial_membership.shape[1]
    item_weights = compute_item_weights(sample.item_vote_counts, config.prior)
    min_mean = 2 * config.mixture.min_vote_probability - 1
    blocks = [ItemBlock(block, class_count, sample.dispersion, min_mean) for block in sample.item_blocks]

    def update_mixture(state: VoterMixture) -> tuple[VoterMixture, float]:
        """Pass all messages once. Return the new state and the root mean square change in the mean votes."""
        prior = update_prior(state.posteriors, item_weights, config.prior)
        voter_columns = np.ascontiguousarray(state.membership.T, np.float32)
        calls = [(block, voter_columns, prior, state.noise_variance) for block in blocks]
        block_posteriors, block_sums = zip(
            *executor.fetch_results(ItemBlock.pass_messages, calls), strict=True
        )
        posteriors = Gaussian._make(map(np.concatenate, zip(*block_posteriors, strict=True)))
        sums: MessageSums = sum_results(block_sums)

        log_likelihoods = sums.voter_log_likelihoods
        if sample.exposure is not None:
            mean_votes = posteriors.mean.astype(np.float32)
            log_likelihoods -= sample.exposure.sum_over_items(1 + mean_votes.clip(min_mean)) / 2
            log_likelihoods /= sample.dispersion.by_voter[:, None]
        membership, log_likelihood = compute_class_posteriors(log_likelihoods, state.membership.mean(axis=0))
        log_likelihood += sums.item_log_likelihood
        noise_variance = max(
            sample.dispersion.overall * sums.squared_error / sums.total_weight,
            config.mixture.min_noise_variance,
        )

        squared_changes = (posteriors.mean - state.mean_votes) ** 2
        mean_squared_change = item_weights @ squared_changes @ membership.mean(axis=0) / item_weights.sum()
        new_state = VoterMixture(membership, prior, posteriors, noise_variance, log_likelihood)
        return new_state, mean_squared_change**0.5

    # Before any vote is used, each item's posterior is the initial prior.
    prior = build_initial_prior(class_count, config.prior)
    posteriors = Gaussian._make(
        np.broadcast_to(moment, (len(item_weights), *moment.shape)) for moment in prior
    )
    initial_state = VoterMixture(initial_membership, prior, posteriors, noise_variance=1.0)
    return iterate_until_converged(
        update_mixture, initial_state, stopping, max_iter=max_iter, tol=config.mixture.tol
    )


def compute_class_posteriors(log_likelihoods: Floats, class_shares: Floats) -> tuple[Floats, float]:
    """Apply Bayes' rule to `log_likelihoods` of shape (n_voters, n_classes), with `class_shares` as prior.

    Return the membership, of the same shape, and the log marginal likelihood summed over voters.
    """
    log_joint = np.ascontiguousarray(log_likelihoods.T) + np.log(class_shares + 1e-9)[:, None]
    max_log_joint = log_joint.max(axis=0)
    odds = np.exp(np.maximum(log_joint - max_log_joint, _MIN_LOG_ODDS))
    normalizers = odds.sum(axis=0)
    return (odds / normalizers).T, float((max_log_joint + np.log(normalizers)).sum())
