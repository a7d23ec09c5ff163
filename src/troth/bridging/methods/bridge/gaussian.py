"""The multivariate normal prior on an item's mean votes, and its conjugate update."""

from typing import NamedTuple

import numpy as np

from troth.bridging.methods.bridge.config import PriorConfig
from troth.core.arrays import Floats

_MAX_VECTORIZED_CAMPS = 12  # the crossover in speed between the two ways to invert


class Gaussian(NamedTuple):
    """A normal distribution over the camps' mean votes, or a stack of them with a leading axis of items."""

    mean: Floats  # (n_camps,) or (n_items, n_camps)
    covariance: Floats  # (n_camps, n_camps) or (n_items, n_camps, n_camps)


def build_initial_prior(camp_count: int, config: PriorConfig) -> Gaussian:
    """Return a zero-mean prior with compound-symmetric covariance."""
    covariance = config.initial_variance * np.eye(camp_count) + config.initial_variance
    return Gaussian(np.zeros(camp_count), covariance)


def compute_item_weights(vote_counts: Floats, config: PriorConfig) -> Floats:
    """Return each item's weight in averages over items, from 0 to 1.

    It is the reliability of a mean of that many votes of variance 1, under the initial prior.
    """
    return vote_counts / (vote_counts + 1 / config.initial_variance)


def compute_correlation_matrix(covariance: Floats) -> Floats:
    """Scale a covariance matrix to a unit diagonal."""
    deviations = np.sqrt(np.diag(covariance))
    correlation: Floats = covariance / np.outer(deviations, deviations)
    return correlation


def compute_item_posteriors(prior: Gaussian, precision: Floats, linear_term: Floats) -> Gaussian:
    """Return each item's posterior, given its log-likelihood `linear_term @ m - m @ precision @ m / 2`.

    `precision` has shape (n_items, n_camps, n_camps), and `linear_term` has shape (n_items, n_camps).
    """
    prior_precision = np.linalg.inv(prior.covariance)
    covariance = _invert_matrices(precision + prior_precision)
    mean = np.einsum("jab,jb->ja", covariance, linear_term + prior_precision @ prior.mean)
    return Gaussian(mean, covariance)


def update_prior(posteriors: Gaussian, item_weights: Floats, config: PriorConfig) -> Gaussian:
    """Return the prior that matches the weighted moments of the items' posteriors.

    This is the M-step of expectation-maximisation. The initial prior counts as one item (a unit information
    prior), which keeps the covariance positive definite.
    """
    total_weight = item_weights.sum() + 1
    mean = item_weights @ posteriors.mean / total_weight
    centered = posteriors.mean - mean
    scatter = np.tensordot(item_weights, posteriors.covariance, 1) + (centered.T * item_weights) @ centered
    initial_scatter = build_initial_prior(len(mean), config).covariance
    return Gaussian(mean, (scatter + initial_scatter) / total_weight)


def compute_occam_penalty(prior: Gaussian, posteriors: Gaussian) -> float:
    """Return the log-likelihood at the posterior means minus the log marginal likelihood, over all items.

    An item contributes half of: the squared Mahalanobis distance of its posterior mean under the prior, plus
    the log ratio of the determinants of the prior and posterior covariances.
    """
    centered = posteriors.mean - prior.mean
    squared_distance = np.vdot(centered @ np.linalg.inv(prior.covariance), centered)
    log_ratios = np.linalg.slogdet(prior.covariance)[1] - np.linalg.slogdet(posteriors.covariance)[1]
    return float(squared_distance + log_ratios.sum()) / 2


def _invert_matrices(matrices: Floats) -> Floats:
    """Invert positive definite matrices of shape (n, k, k) by Gauss-Jordan elimination without pivoting.

    For a small k, vectorising over the n matrices is many times faster than one LAPACK call for each.
    """
    if matrices.shape[-1] > _MAX_VECTORIZED_CAMPS:
        return np.linalg.inv(matrices)
    stack = np.moveaxis(matrices, 0, -1).copy()
    for pivot in range(len(stack)):
        pivot_reciprocal = 1 / stack[pivot, pivot]
        pivot_column = stack[:, pivot].copy()
        stack[:, pivot] = 0
        stack[pivot, pivot] = 1
        pivot_row = stack[pivot] * pivot_reciprocal
        stack -= pivot_column[:, None] * pivot_row
        stack[pivot] = pivot_row
    return np.moveaxis(stack, -1, 0)
