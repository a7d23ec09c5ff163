"""Estimates whether the known objects were selected by their true label, as in a case-control study.

A regression on such a sample learns the sample's label shares, and would impose them on all objects. Let w[k]
be the factor by which label k is over-represented, p[k] an object's probability of k under the fit, and m[k]
its mean over the object's slice. Three hypotheses have equal prior probability:

- A random sample. Its claims are distributed like those of all objects, and the regression needs no offsets.
- A selection by the claims, such as of flagged objects. An object's likelihood ratio against a random sample
  is (w . p) / (w . m), and the regression needs no offsets either.
- A selection by the true label. The likelihood ratio is the same, and the regression needs the offsets log w.

The first is compared with the others on the claims alone. So a bias that all sources share, which changes the
known labels' shares but not their claims, is not mistaken for a selection.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln, log_expit

from troth.core.arrays import Bools, Floats, Ints


class LabelShift(NamedTuple):
    """The evidence of the claims for a selection by the true label."""

    log_sampling_ratios: Floats  # (n_labels,); log w
    log_odds: float  # of that selection against both other hypotheses, before the regression's likelihood

    def compute_offsets(self, log_likelihood_ratio: float) -> Floats:
        """Return (n_labels,): the posterior mean of the offsets.

        `log_likelihood_ratio` compares the regression with the offsets log w to the one without.
        """
        return float(expit(self.log_odds + log_likelihood_ratio)) * self.log_sampling_ratios


def estimate_label_shift(
    probabilities: Floats, slice_means: Floats, true_labels: Ints, is_claimed_label: Bools
) -> LabelShift:
    """Return w and its log odds. `probabilities` is p and `slice_means` is m, both (n_labels, n_known).

    The sample's label shares have a Dirichlet prior of n_labels objects around the mean of m, and w is from
    their posterior mean. The Occam factor corrects the likelihood for that fit. A label outside
    `is_claimed_label` (n_labels,) has w = 1, since the fit has no estimate of its share.
    """
    label_count, sample_size = probabilities.shape
    population_shares = slice_means.mean(axis=1)
    prior_counts = label_count * population_shares
    counts = np.bincount(true_labels, minlength=label_count)
    sample_shares = (counts + prior_counts) / (sample_size + label_count)
    log_occam_factor = (
        (gammaln(counts + prior_counts) - gammaln(prior_counts)).sum()
        - (gammaln(sample_size + label_count) - gammaln(label_count))
        - counts @ np.log(sample_shares)
    )
    ratios = np.where(is_claimed_label, sample_shares / population_shares, 1)
    log_bayes_factor = np.log((ratios @ probabilities) / (ratios @ slice_means)).sum() + log_occam_factor
    return LabelShift(np.log(ratios), float(log_expit(log_bayes_factor)))
