"""Empirical Bayes shrinkage of one parameter of the judges toward its mean over all judges."""

import numpy as np
from scipy.special import expit, logit

from troth.core.arrays import Floats
from troth.pairwise.methods.config import JudgeShrinkageConfig


def shrink_judge_parameter(
    values: Floats, gradient: Floats, curvature: Floats, default_mean: float, config: JudgeShrinkageConfig
) -> tuple[Floats, Floats]:
    """Return each judge's posterior mean and variance. All arrays have shape (n_judges,).

    A judge's log-likelihood is the quadratic with `gradient` and `curvature` at the current `values`. The
    mean and variance of a normal prior are fitted by Fisher scoring, with `default_mean` as one additional
    observation of precision 1. The posterior also allows for outliers, whose prior is wider.
    """
    # The log-likelihood is `linear_term * x - curvature * x^2 / 2`.
    linear_term = gradient + curvature * values
    prior_variance = config.initial_variance
    for _ in range(config.step_count):
        shrinkage = 1 / (1 + prior_variance * curvature)
        marginal_precision = curvature * shrinkage
        total_precision = float(curvature.dot(shrinkage))
        prior_mean = (float(linear_term.dot(shrinkage)) + default_mean) / (total_precision + 1)
        weighted_residuals = (linear_term - curvature * prior_mean) * shrinkage
        variance_gradient = float(weighted_residuals.dot(weighted_residuals)) - total_precision
        prior_variance += variance_gradient / (float(marginal_precision.dot(marginal_precision)) + 1)
        prior_variance = max(prior_variance, config.min_variance)

    # Average the posteriors under the two components, by the posterior probability of the outlier component.
    centered_term = linear_term - curvature * prior_mean
    outlier_prior_variance = prior_variance + config.outlier_variance
    inlier_variance = 1 / (curvature + 1 / prior_variance)
    outlier_variance = 1 / (curvature + 1 / outlier_prior_variance)
    log_determinant_ratio = np.log(
        outlier_variance / inlier_variance * prior_variance / outlier_prior_variance
    )
    log_bayes_factor = (centered_term**2 * (outlier_variance - inlier_variance) + log_determinant_ratio) / 2
    outlier_probability = expit(logit(config.outlier_probability) + log_bayes_factor)
    posterior_variance = inlier_variance + outlier_probability * (outlier_variance - inlier_variance)
    return prior_mean + centered_term * posterior_variance, posterior_variance
