"""Predicts how a further source would label each object.

The posterior assumes one true label, even if the sources split 60 to 40. This distribution tends to that
split as claims accumulate. It is a weighted mean of two predictions:

- The posterior, multiplied by the pooled confusion matrix. It uses the trust in each source and any
  predictions, but gives all objects with the same true label the same split.
- The object's own claim counts, smoothed toward the labels that co-occur with them and toward the overall
  shares. The two smoothing parameters maximize the leave-one-out likelihood of the claims.

The first has the weight that the overall shares have in the second: 1 without claims, and falling to 0.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from scipy.special import expit

from troth.core.arrays import Floats
from troth.truth.diagnostics.encoding import encode_fact_counts, subsample_evenly
from troth.truth.probabilities import build_probability_matrix

if TYPE_CHECKING:
    from troth.truth.result import Resolution

_MAX_FITTED_FACTS = 100_000  # facts from which the two parameters are fitted; more change them little
_PARAMETER_BOUNDS = (-7, 7)  # of log(prior claims) and logit(co-occurrence weight), so no share is 0


def build_label_distribution(result: Resolution) -> pl.DataFrame:
    """Return the rows of `result.probabilities`, with `share` in place of `probability`."""
    posterior, _ = build_probability_matrix(result)
    facts = encode_fact_counts(result)
    counts = np.zeros_like(posterior)
    counts[facts.object_index, facts.value_index] = facts.claim_count
    label_shares = counts.sum(axis=0) / counts.sum()
    model_shares = posterior @ _normalize_rows(posterior.T @ counts + label_shares)
    shares, prior_claims = _smooth_counts(counts, label_shares)
    shares += (model_shares - shares) * prior_claims / (counts.sum(axis=1, keepdims=True) + prior_claims)
    return result.probabilities.select("object", "value", share=shares.ravel())


def _smooth_counts(counts: Floats, label_shares: Floats) -> tuple[Floats, float]:
    """Return ((1 - w) * counts + w * counts @ C + a * label_shares) / (claims + a), and a.

    `counts` has shape (n_objects, n_labels). C[u, v] is the probability that another claim on an object is v,
    given a claim of u.
    """
    cooccurrence = _normalize_rows(counts.T @ counts - np.diag(counts.sum(axis=0)) + label_shares)
    related_counts = counts @ cooccurrence
    totals = counts.sum(axis=1)
    objects, labels = np.nonzero(counts)
    sample = subsample_evenly(len(objects), _MAX_FITTED_FACTS)
    objects = objects[sample]
    labels = labels[sample]
    fact_counts = counts[objects, labels]
    held_out_terms = (
        fact_counts - 1,
        related_counts[objects, labels] - cooccurrence[labels, labels],
        label_shares[labels],
        totals[objects] - 1,
    )

    def compute_loss(parameters: Floats) -> float:
        log_shares = np.log(_combine_terms(parameters, *held_out_terms))
        return -float(np.average(log_shares, weights=fact_counts))

    from scipy.optimize import minimize  # slow to import

    parameters = minimize(compute_loss, np.zeros(2), method="L-BFGS-B", bounds=[_PARAMETER_BOUNDS] * 2).x
    shares = _combine_terms(parameters, counts, related_counts, label_shares, totals[:, None])
    return shares, float(np.exp(parameters[0]))


def _combine_terms(
    parameters: Floats, counts: Floats, related_counts: Floats, label_shares: Floats, totals: Floats
) -> Floats:
    """Apply the formula of `_smooth_counts`. `parameters` are log(a) and logit(w)."""
    prior_claims = np.exp(parameters[0])
    weight = expit(parameters[1])
    smoothed: Floats = (1 - weight) * counts + weight * related_counts + prior_claims * label_shares
    shares: Floats = smoothed / (totals + prior_claims)
    return shares


def _normalize_rows(matrix: Floats) -> Floats:
    normalized: Floats = matrix / matrix.sum(axis=1, keepdims=True)
    return normalized
