"""Selects the number of camps by backward elimination, from a mixture with more classes than are needed."""

from typing import NamedTuple

import numpy as np

from troth.bridging.camps import MIN_CAMP_SIZE
from troth.bridging.methods.bridge.cohorts import mark_visitor_classes
from troth.bridging.methods.bridge.config import BridgeConfig
from troth.bridging.methods.bridge.gaussian import compute_item_weights
from troth.bridging.methods.bridge.initialization import initialize_membership
from troth.bridging.methods.bridge.merging import build_merge_matrix, have_own_dimensions
from troth.bridging.methods.bridge.mixture import VoterMixture, fit_voter_mixture
from troth.bridging.methods.bridge.sample import VoteSample
from troth.core.arrays import Bools, Floats
from troth.core.convergence import Convergence, StoppingCriteria
from troth.core.executor import ThreadExecutor


class CampSelection(NamedTuple):
    """The result of model selection."""

    sample: VoteSample  # the input sample itself, or a subsample without the excluded voters
    membership: Floats | None  # of that sample's voters; None if there are fewer than two camps
    class_membership: Floats | None  # the same before any merge; None if there are too few voters
    convergence: Convergence


def select_camps(
    sample: VoteSample, stopping: StoppingCriteria, config: BridgeConfig, executor: ThreadExecutor
) -> CampSelection:
    """Alternate between merging classes and refitting the mixture, until no merge is justified.

    A mixture in which every class qualifies as a camp is a candidate. The candidate is accepted if its log
    marginal likelihood exceeds that of the mixture with one class fewer by the penalty of the Bayesian
    information criterion (Schwarz, 1978) for the added hyperparameters.
    """
    if len(sample.network_voters) < 2 * MIN_CAMP_SIZE:
        return CampSelection(sample, None, None, Convergence())
    sample, mixture, iteration_count = _fit_initial_mixture(sample, stopping, config, executor)
    classes = mixture.membership
    merge_matrix = build_merge_matrix(sample, mixture, 2, config.mixture.max_class_count, config)

    candidate: VoterMixture | None = None
    candidate_converged = True
    while candidate is not None or merge_matrix.shape[1] > 1:
        class_count = merge_matrix.shape[1]
        mixture, convergence = fit_voter_mixture(
            sample, mixture.membership @ merge_matrix, stopping, config.mixture.max_iter, config, executor
        )
        iteration_count += convergence.iteration_count
        # The class adds a share, a mean and a row of the covariance matrix. The quasi-likelihood is divided
        # by a dispersion of at most 1, which overstates the evidence from rarely liked items.
        penalty = (class_count + 3) / 2 * np.log(len(sample.vote_values)) / sample.dispersion.overall
        if candidate is not None and candidate.log_evidence - mixture.log_evidence > penalty:
            return CampSelection(
                sample, candidate.membership, classes, Convergence(iteration_count, candidate_converged)
            )

        # Merge down to one class only from a mixture that was fitted with two.
        min_count = 2 if class_count > 2 else 1
        merge_matrix = build_merge_matrix(sample, mixture, min_count, class_count, config)
        candidate = None
        if class_count > 1 and merge_matrix.shape[1] == class_count:
            # The normal prior gives little credit to a split on a few items, however complete it is.
            if class_count > 2 and have_own_dimensions(sample, mixture, config):
                return CampSelection(
                    sample, mixture.membership, classes, Convergence(iteration_count, convergence.converged)
                )
            # Every class qualifies. Force one merge, to compare the two marginal likelihoods.
            candidate = mixture
            candidate_converged = convergence.converged
            merge_matrix = build_merge_matrix(sample, mixture, class_count - 1, class_count - 1, config)
    return CampSelection(sample, None, classes, Convergence(iteration_count))


def _fit_initial_mixture(
    sample: VoteSample, stopping: StoppingCriteria, config: BridgeConfig, executor: ThreadExecutor
) -> tuple[VoteSample, VoterMixture, int]:
    """Fit the largest mixture. Return the fitted sample, the mixture, and the last fit's iteration count.

    Indiscriminate voters and visitors are excluded from the sample, if they are a minority. With them, the
    classes would separate by how much voters approve of or saw, and not by which items they approve of.
    """
    membership = initialize_membership(sample, config.mixture)
    mixture, convergence = fit_voter_mixture(
        sample, membership, stopping, config.mixture.coarse_max_iter, config, executor
    )
    is_excluded_class = _mark_indiscriminate_classes(sample, mixture, config)
    if sample.exposure is not None:
        up_counts, down_counts = sample.count_class_votes(mixture.membership)
        is_excluded_class |= mark_visitor_classes(up_counts, down_counts, sample.down_rate, config)
    is_excluded = mixture.membership @ is_excluded_class > 0.5
    if not 0 < is_excluded.mean() < 0.5:
        return sample, mixture, convergence.iteration_count

    subsample = sample.select_voters(~is_excluded)
    membership = mixture.membership[np.isin(sample.network_voters, subsample.network_voters)]
    mixture, convergence = fit_voter_mixture(
        subsample, membership, stopping, config.mixture.coarse_max_iter, config, executor
    )
    return subsample, mixture, convergence.iteration_count


def _mark_indiscriminate_classes(sample: VoteSample, mixture: VoterMixture, config: BridgeConfig) -> Bools:
    """Mark the classes that approve of all items about equally."""
    item_weights = compute_item_weights(sample.item_vote_counts, config.prior)
    overall_means = np.average(mixture.mean_votes, axis=0, weights=item_weights)
    variances = np.average((mixture.mean_votes - overall_means) ** 2, axis=0, weights=item_weights)
    is_flat = variances < config.merging.flat_variance_ratio * variances.max()
    # Where dislikes are ignored, voters who saw more items also appear to approve of more.
    population_mean = overall_means @ mixture.membership.mean(axis=0)
    is_approving = overall_means * sample.down_rate > max(population_mean, 0)
    is_indiscriminate: Bools = is_flat & is_approving
    return is_indiscriminate
