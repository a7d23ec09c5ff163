"""Empirical Bayes estimates of binomial rates, under a beta prior whose variance is estimated from the data.

All arrays have the shape (n_rates,). Counts may be fractional.
"""

import numpy as np

from troth.core.arrays import Floats
from troth.truth.methods.structured.config import ShrinkageConfig

RATE_EPSILON = 1e-9  # no estimate is closer to 0 or 1, so that logarithms are finite


def estimate_pooled_rates(
    successes: Floats, trials: Floats, prior_rate: float, config: ShrinkageConfig
) -> Floats:
    """Shrink each rate toward the overall rate, which is itself shrunk toward `prior_rate`."""
    overall_rate = (successes.sum() + config.prior_count * prior_rate) / (trials.sum() + config.prior_count)
    prior_means = np.full(len(successes), np.clip(overall_rate, RATE_EPSILON, 1 - RATE_EPSILON))
    return shrink_rates(successes, trials, prior_means, config)


def shrink_rates(successes: Floats, trials: Floats, prior_means: Floats, config: ShrinkageConfig) -> Floats:
    """Return the posterior means under beta priors that are centred on `prior_means`.

    The priors' common variance in log odds is a method-of-moments estimate, from the dispersion of
    `successes` in excess of the binomial variance.
    """
    binomial_variances = trials * prior_means * (1 - prior_means)
    excess_dispersion = ((successes - trials * prior_means) ** 2 - binomial_variances).sum()
    logit_variance = np.clip(
        (excess_dispersion + config.prior_count * config.prior_variance)
        / ((binomial_variances**2).sum() + config.prior_count),
        config.min_variance,
        config.max_variance,
    )
    prior_trials = 1 / (logit_variance * prior_means * (1 - prior_means))
    rates: Floats = (successes + prior_trials * prior_means) / (trials + prior_trials)
    return rates.clip(RATE_EPSILON, 1 - RATE_EPSILON)
