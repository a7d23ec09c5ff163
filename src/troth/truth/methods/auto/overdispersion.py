"""Estimates how much more the labels on one object agree, or disagree, than independent sources' would.

Let each object add a random effect, normal with variance `dispersion`, to the logit of each label in every
source's confusion matrix. That covers both difficult objects and wrong labels that attract several sources.
At `dispersion` = 0, an object's score (the derivative of its log likelihood) is

    u = sum over k of posterior[k] * sum over pairs of claims i < j of residual_i(k) . residual_j(k),

where residual_i(k) is the one-hot label of claim i minus its distribution given the true label k.

A fit absorbs part of any overdispersion in its own parameters: all of it, with three sources of two labels.
So u is regressed on the scores of those parameters, as in Neyman's C(alpha) test, and only the residual
counts. The information is the variance that u would have with independent sources and known true labels,
times the share of u's sum of squares that remains. It tends to 0 where the claims cannot tell.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from troth.core.arrays import Bools, Floats, Ints, Sparse, build_csr_matrix
from troth.core.executor import Shards
from troth.core.least_squares import solve_sparse_ridge
from troth.truth.claims import Claims, ClaimShard
from troth.truth.methods.auto.calibration import ScoreStatistic
from troth.truth.methods.auto.config import AutoConfig, LabelModelConfig
from troth.truth.methods.label_tables import apply_softmax


class _ObjectScores(NamedTuple):
    dispersion: Floats  # (n_objects,); u
    nuisance: Sparse  # (n_objects, n_parameters); the scores of the fitted parameters
    # The sum of u**2 if the true labels were known: its expectation for independent sources, over its value.
    variance_ratio: float


def sample_claim_matrix(
    claims: Claims, claim_columns: Shards[Ints], source_mask: Bools, config: LabelModelConfig
) -> Sparse:
    """Return the indicators (n_sampled, n_sources * n_labels) of the claims of evenly spaced objects.

    Only the sources in `source_mask` count, and only the objects on which they have several claims.
    """
    label_count = len(claims.values)
    stride = 1 + claims.n_claims * label_count // config.max_overdispersion_terms
    column_mask = np.repeat(source_mask, label_count)
    claim_counts, columns = claims.shards.concat(_sample_shard_claims, claim_columns, column_mask, stride)
    return build_csr_matrix(np.append(0, np.cumsum(claim_counts)), columns, len(column_mask))


def compute_overdispersion_score(
    claim_matrix: Sparse, log_confusion: Floats, log_prior: Floats, config: AutoConfig
) -> ScoreStatistic:
    """Return the efficient score of `dispersion` at 0, and its information.

    `claim_matrix` is from `sample_claim_matrix`, and `log_confusion` has the layout [s * n_labels + v, k].
    """
    if not claim_matrix.shape[0]:
        return ScoreStatistic(0, 0)
    tolerance = config.schedule.tolerance
    log_confusion = log_confusion[: claim_matrix.shape[1]]
    posterior = apply_softmax(np.add((claim_matrix @ log_confusion).T, log_prior[:, None], order="C")).T
    scores, nuisance_scores, variance_ratio = _compute_object_scores(
        claim_matrix, np.exp(log_confusion), posterior, tolerance
    )
    ridge = 1 / config.labels.skill_variance  # the parameters' normal prior
    coefficients = solve_sparse_ridge(nuisance_scores, scores - scores.mean(), ridge, tolerance)
    residuals = scores - nuisance_scores @ coefficients
    information = residuals @ residuals + ridge * coefficients @ coefficients
    return ScoreStatistic(float(residuals.sum()), float(variance_ratio * information))


def _sample_shard_claims(
    shard: ClaimShard, claim_columns: Ints, column_mask: Bools, stride: int
) -> tuple[Ints, Ints]:
    """Return the number of selected claims of each sampled object, and those claims' columns."""
    is_sampled = (shard.first_object + np.arange(shard.n_objects)) % stride == 0
    columns = claim_columns[np.repeat(is_sampled, shard.object_claim_counts)]
    objects = np.repeat(np.arange(is_sampled.sum()), shard.object_claim_counts[is_sampled])
    claim_counts = np.bincount(objects[column_mask[columns]], minlength=is_sampled.sum())
    return claim_counts[claim_counts > 1], columns[column_mask[columns] & (claim_counts > 1)[objects]]


def _compute_object_scores(
    claim_matrix: Sparse, confusion: Floats, posterior: Floats, min_probability: float
) -> _ObjectScores:
    """Return each object's score of `dispersion`, (n_objects,), and of the fitted parameters.

    Those are the class prior, the confusions that all sources share, and each source's accuracy on each
    label. A *case* is an object with a true label whose probability in `posterior` (n_objects, n_labels)
    exceeds `min_probability`.
    """
    object_count, label_count = posterior.shape
    objects, true_labels = np.nonzero(posterior > min_probability)
    case_count = len(objects)
    case_weights = csr_array(
        (posterior[objects, true_labels], (objects, np.arange(case_count))), (object_count, case_count)
    )
    case_claims = claim_matrix[objects]
    offsets = case_claims.indptr
    sources, labels = np.divmod(case_claims.indices, label_count)
    claim_truths = np.repeat(true_labels, np.diff(offsets))
    rows = sources * label_count + claim_truths
    distributions = confusion.reshape(-1, label_count, label_count).swapaxes(1, 2).reshape(-1, label_count)

    label_counts = build_csr_matrix(offsets, labels, label_count).toarray()
    residual_sums = label_counts - build_csr_matrix(offsets, rows, len(distributions)) @ distributions
    square_sums = (distributions**2).sum(axis=1)
    squared_norms = 1 - 2 * distributions[rows, labels] + square_sums[rows]
    pair_products = ((residual_sums**2).sum(axis=1) - np.add.reduceat(squared_norms, offsets[:-1])) / 2

    # A pair's variance is at most the product of the Frobenius norms of its claims' covariance matrices.
    norms = np.sqrt(np.abs(square_sums - 2 * (distributions**3).sum(axis=1) + square_sums**2))[rows]
    null_variances = (np.add.reduceat(norms, offsets[:-1]) ** 2 - np.add.reduceat(norms**2, offsets[:-1])) / 2
    variance_ratio = (case_weights @ null_variances).sum() / ((case_weights @ pair_products**2).sum() + 1e-12)

    cells = (true_labels[:, None] * label_count + np.arange(label_count)).ravel()
    cell_offsets = np.arange(case_count + 1) * label_count
    crowd_scores = build_csr_matrix(cell_offsets, cells, label_count**2, residual_sums.ravel())
    accuracy_residuals = (labels == claim_truths) - distributions[rows, claim_truths]
    source_scores = build_csr_matrix(offsets, rows, len(distributions), accuracy_residuals)
    prior_scores = csr_array(posterior - posterior.mean(axis=0))
    nuisance_scores = hstack([prior_scores, case_weights @ crowd_scores, case_weights @ source_scores], "csr")
    return _ObjectScores(case_weights @ pair_products, nuisance_scores, variance_ratio)
