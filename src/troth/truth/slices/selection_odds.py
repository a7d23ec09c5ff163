"""Computes the odds that a slice's known answers were selected by their outcome, and not drawn at random.

Known answers with one label may be examples of that label, or a random sample of a slice in which it is
nearly always true. A z-test cannot separate the two in a small sample, so three hypotheses are compared:

    hypothesis                          prior weight                    number of known answers
    part of one sample of all slices    the number of other slices      Poisson, at the common rate
    a separate random sample            1                               geometric, with the same mean
    a separate selection                1                               geometric, with the same mean

A selection consists of one label or of mistakes, each with probability 1/2.
"""

import numpy as np
from scipy.special import gammaln, logsumexp, xlogy

from troth.core.arrays import Floats, Ints

_ERROR_RATE_GRID = (np.arange(200) + 0.5) / 200  # the nodes of the midpoint rule on [0, 1]


def compute_selection_log_odds(log_bayes_factors: Floats, known_counts: Ints, slice_sizes: Ints) -> Floats:
    """Return (n_slices,): the posterior log odds of a selection against a random sample.

    `log_bayes_factors` (2, n_slices) compares each kind of selection with a random sample of the same size.
    It is -inf where the known answers are not of that kind. A sample of all slices takes either the same
    share or the same number of objects from each slice that has known answers.
    """
    is_sampled = known_counts > 0
    allocations = np.stack([slice_sizes / slice_sizes[is_sampled].mean(), np.ones(len(slice_sizes))])
    expected_counts = known_counts[is_sampled].mean() * allocations
    log_poisson = xlogy(known_counts, expected_counts) - expected_counts - gammaln(known_counts + 1)
    log_geometric = xlogy(known_counts, expected_counts) - (known_counts + 1) * np.log1p(expected_counts)
    log_common_odds = np.log(max(is_sampled.sum() - 1, 1)) + log_poisson.max(axis=0)
    log_common_odds -= log_geometric.max(axis=0)
    log_odds: Floats = np.logaddexp(*log_bayes_factors) - np.log(2) - np.logaddexp(0, log_common_odds)
    return log_odds


def compute_single_label_log_factors(known_counts: Ints, error_counts: Ints, answer_shares: Floats) -> Floats:
    """Return the log Bayes factor of a selection by label, for slices whose known answers have one label.

    A share a of a slice's answers (`answer_shares`) has that label, and is taken as correct. Of the other
    objects, a share e truly has it. Its prior density is 2 * (1 - e), since answers are more often right than
    wrong. If m (`error_counts`) of the n known objects (`known_counts`) have another answer, the likelihood
    of a random sample is proportional to e**m. That of a selection is divided by the label's true share to
    the power of n. So the factor is a posterior mean:

        factor = mean((a + (1 - a) * e)**-n), for e ~ Beta(m + 1, 2)
    """
    log_posterior = np.outer(error_counts, np.log(_ERROR_RATE_GRID)) + np.log1p(-_ERROR_RATE_GRID)
    true_shares = answer_shares[:, None] + np.outer(1 - answer_shares, _ERROR_RATE_GRID)
    log_terms = log_posterior - known_counts[:, None] * np.log(true_shares)
    return np.asarray(logsumexp(log_terms, axis=1) - logsumexp(log_posterior, axis=1))
