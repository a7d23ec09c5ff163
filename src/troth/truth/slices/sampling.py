"""Tests whether the known objects are a random sample within each slice."""

import numpy as np
from scipy.special import chdtrc, ndtr, stdtr

from troth.core.arrays import Floats, Ints, Sparse
from troth.truth.segment_ops import divide_or_zero
from troth.truth.slices.assignment import Slices, to_dense

MIN_SLICE_TEST_SIZE = 30  # known objects; the sum of fewer is too far from normal for a test of its own


def compute_selection_p_value(statistics: "Floats | Sparse", known_objects: Ints, slices: Slices) -> float:
    """Return the least p-value among the columns of `statistics`, for equal means on known and all objects.

    `statistics` (n_objects, n_columns) lie in [0, 1], and must not depend on the known answers. Each known
    object is compared with its own slice, so the slices may be sampled at different rates. The z-tests are
    for all slices together and for each alone. The p-value is corrected for the slices by Bonferroni's
    method, and is not corrected for the columns.
    """
    deviations, slice_variances, known_counts = _compute_deviations(statistics, known_objects, slices)
    total_variances = slice_variances.sum(axis=0)
    degrees_of_freedom = np.inf
    if slices.prompt_codes is not None:
        design_effects, degrees_of_freedom = _estimate_design_effects(
            deviations, slices.prompt_codes[known_objects]
        )
        total_variances = total_variances * design_effects
    p_value = 2 * stdtr(degrees_of_freedom, -_compute_max_z_score(deviations.sum(axis=0), total_variances))

    is_tested = known_counts >= MIN_SLICE_TEST_SIZE
    if slices.count == 1 or not is_tested.any():
        return float(p_value)
    slice_sums = slices.build_indicators(known_objects) @ deviations
    z_score = _compute_max_z_score(slice_sums[is_tested], slice_variances[is_tested])
    return float(2 * min(p_value, 2 * is_tested.sum() * ndtr(-z_score)))


def compute_heterogeneity_p_value(
    statistics: "Floats | Sparse", known_objects: Ints, slices: Slices
) -> float:
    """Return the least p-value among the columns of `statistics`, for equal z-scores in all sampled slices.

    It finds opposite selections, which cancel over all slices. Paired prompts correlate the z-scores
    positively, which makes this chi-squared test conservative. It is 1 if one slice is sampled.
    """
    deviations, slice_variances, known_counts = _compute_deviations(statistics, known_objects, slices)
    z_scores = (slices.build_indicators(known_objects) @ deviations)[known_counts > 0]
    if len(z_scores) < 2:
        return 1
    z_scores /= np.sqrt(slice_variances[known_counts > 0])
    return float(chdtrc(len(z_scores) - 1, len(z_scores) * z_scores.var(axis=0).max()))


def _compute_deviations(
    statistics: "Floats | Sparse", known_objects: Ints, slices: Slices
) -> tuple[Floats, Floats, Ints]:
    """Return the known objects' deviations from their slices' means, and each slice's variance and count.

    The variances (n_slices, n_columns) are those of the sum of a random sample of that many objects.
    """
    means = slices.compute_means(statistics)
    variances = np.maximum(slices.compute_means(statistics**2) - means**2, 1e-12)
    known_slices = slices.codes[known_objects]
    known_counts = np.bincount(known_slices, minlength=slices.count)
    deviations = to_dense(statistics[known_objects]) - means[known_slices]
    return deviations, variances * known_counts[:, None], known_counts


def _compute_max_z_score(sums: Floats, variances: Floats) -> float:
    # The continuity correction of half an object matters for rare labels, whose counts are far from normal.
    return float(((np.abs(sums) - 0.5) / np.sqrt(variances)).max())


def _estimate_design_effects(deviations: Floats, prompt_codes: Ints) -> tuple[Floats, float]:
    """Return the factor by which sampling whole prompts raises the variance of each column's sum.

    Also return its degrees of freedom, which are infinite if no two known objects share a prompt.
    """
    prompts, prompt_indices = np.unique(prompt_codes, return_inverse=True)
    centered = deviations - deviations.mean(axis=0)
    prompt_sums = np.zeros((len(prompts), centered.shape[1]))
    np.add.at(prompt_sums, prompt_indices, centered)
    effects = divide_or_zero((prompt_sums**2).sum(axis=0), (centered**2).sum(axis=0))
    return np.maximum(effects, 1), np.inf if len(prompts) == len(prompt_codes) else max(len(prompts) - 1, 0.5)
