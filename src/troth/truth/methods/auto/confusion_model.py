"""The sources' confusion matrices, factored so that a few claims per source suffice to estimate them.

The probability that source s claims label v when the true label is k is proportional to

    exp(-skill[s] * distance[v, k]) * bias[v, s] * crowd[v, k].

For labels the distance is 0 or 1, and for ratings it grows along the scale. This module is the M-step.

Counts and matrices have shape (n_labels, n_labels, n_sources), indexed [v, k, s], and `einsum` subscripts use
the same letters. Sources come last because NumPy is fastest along a long last axis.
"""

from typing import NamedTuple

import numpy as np

from troth.core.arrays import Floats, Ints
from troth.truth.methods.auto.config import AutoConfig, LabelModelConfig

_MAX_EXPONENT = 60  # keeps exp(-skill * distance) finite and positive


class ConfusionDesign(NamedTuple):
    """The fixed structure of the matrices, which differs between labels and ratings."""

    distance: Floats  # (n_labels, n_labels), [v, k]
    crowd_group: Ints  # (n_labels, n_labels); cells with the same group share one crowd factor
    is_ordinal: bool
    level_weights: Floats  # (n_labels,); near 1, or near 0 for a rating that is unused or off the scale


class ConfusionFactors(NamedTuple):
    """The fitted factors of the matrices."""

    skill: Floats  # (n_sources,); log-odds of the true label against a label at distance 1
    bias: Floats  # (n_labels, n_sources); a source's tendency to claim each label, whatever the truth
    crowd: Floats  # (n_labels, n_labels); the confusions that all sources share


def build_nominal_design(label_count: int) -> ConfusionDesign:
    """Return the design of unordered labels: each error has distance 1 and its own crowd factor."""
    return ConfusionDesign(
        distance=1 - np.eye(label_count),
        crowd_group=np.arange(label_count * label_count).reshape(label_count, label_count),
        is_ordinal=False,
        level_weights=np.ones(label_count),
    )


def build_ordinal_design(positions: Floats, level_weights: Floats) -> ConfusionDesign:
    """Return the design of ratings, in which different levels are at distance (1 + steps between them) / 2.

    `positions` (n_labels,) are in steps along the scale. A level at NaN is half the scale from every other.
    Crowd factors depend only on the number of steps, so that no level can drift to its neighbor's position.
    """
    off_diagonal = 1 - np.eye(len(positions))
    steps = np.nan_to_num(np.abs(positions[:, None] - positions), nan=len(positions) // 2) * off_diagonal
    return ConfusionDesign(
        distance=(off_diagonal + steps) / 2,
        crowd_group=np.ceil(steps).astype(int),
        is_ordinal=True,
        level_weights=level_weights,
    )


def initialize_factors(design: ConfusionDesign, counts: Floats, config: AutoConfig) -> ConfusionFactors:
    """Return factors after one update on `counts`, starting from the prior skill and no biases."""
    label_count, source_count = counts.shape[1:]
    factors = ConfusionFactors(
        skill=np.full(source_count, _compute_prior_skill(design, config.trust.prior_accuracy)),
        bias=np.ones((label_count, source_count)),
        crowd=np.ones((label_count, label_count)),
    )
    return update_factors(design, factors, counts, config)


def update_factors(
    design: ConfusionDesign, factors: ConfusionFactors, counts: Floats, config: AutoConfig
) -> ConfusionFactors:
    """Run one round of coordinate ascent on the log posterior, given the expected `counts` [v, k, s].

    The skills take a Newton step. The biases and then the crowd factors take a step of iterative proportional
    scaling: factor = (observed + prior) / (expected without the factor + prior).
    """
    prior_claims = config.labels.factor_prior_claims
    truth_counts = counts.sum(axis=0)  # [k, s]
    skill = _update_skill(design, factors, counts, truth_counts, config)
    skill_terms = _compute_skill_terms(design, skill)

    without_bias = skill_terms * factors.crowd[..., None]
    normalizers = np.einsum("vks,vs->ks", without_bias, factors.bias)
    expected_by_source = np.einsum("vks,ks->vs", without_bias, truth_counts / normalizers)
    bias = (counts.sum(axis=1) + prior_claims) / (expected_by_source + prior_claims)

    without_crowd = np.multiply(skill_terms, bias[:, None], out=skill_terms)
    normalizers = np.einsum("vks,vk->ks", without_crowd, factors.crowd)
    expected_by_cell = np.einsum("vks,ks->vk", without_crowd, truth_counts / normalizers)
    observed_by_group = np.bincount(design.crowd_group.ravel(), counts.sum(axis=2).ravel())
    expected_by_group = np.bincount(design.crowd_group.ravel(), expected_by_cell.ravel())
    crowd_by_group = (observed_by_group + prior_claims) / (expected_by_group + prior_claims)
    return ConfusionFactors(skill, bias, crowd_by_group[design.crowd_group])


def compute_confusion_matrices(
    design: ConfusionDesign,
    factors: ConfusionFactors,
    counts: Floats,
    shared_bias_shrinkage: float,
    config: LabelModelConfig,
) -> Floats:
    """Return P(claim v | truth k, source s), with shape (n_labels, n_labels, n_sources + 1).

    The last matrix is for a source that the fit has not seen. For ratings the matrices are the factored ones.
    For labels those are the mean of a Dirichlet prior, which each source's `counts` update.

    A bias that all sources share can be distinguished from the truth only if the sources are independent.
    `shared_bias_shrinkage`, in [0, 1], is the share of the mean log bias that is removed.
    """
    claim_counts = counts.sum(axis=(0, 1))
    shared_bias = np.exp(np.log(factors.bias) @ claim_counts / max(claim_counts.sum(), 1))[:, None]
    bias = np.hstack([factors.bias, shared_bias]) / shared_bias**shared_bias_shrinkage
    skill = np.append(factors.skill, factors.skill.mean())
    without_crowd = _compute_skill_terms(design, skill) * bias[:, None]
    matrices = _normalize_in_place(without_crowd * factors.crowd[..., None])
    if design.is_ordinal:
        return matrices
    # The crowd factors are fitted to the model's own answers, so the prior averages with and without them.
    matrices += _normalize_in_place(without_crowd)
    matrices *= config.matrix_prior_claims * len(matrices) / 2
    matrices[..., :-1] += counts
    return _normalize_in_place(matrices)


def _update_skill(
    design: ConfusionDesign,
    factors: ConfusionFactors,
    counts: Floats,
    truth_counts: Floats,
    config: AutoConfig,
) -> Floats:
    """Return the skills (n_sources,) after one Newton step, clipped to 1 in log-odds.

    The model is an exponential family in the skill, so the likelihood's gradient is the expected minus the
    observed distance, and its curvature is the variance of the distance. The prior is normal around the mean
    skill. `truth_counts` [k, s] is `counts` summed over the claimed label.
    """
    skill = factors.skill
    prior_variance = config.labels.skill_variance
    matrices = _normalize_in_place(
        _compute_skill_terms(design, skill) * factors.bias[:, None] * factors.crowd[..., None]
    )
    mean_distance = np.einsum("vks,vk->ks", matrices, design.distance)
    mean_squared_distance = np.einsum("vks,vk->ks", matrices, design.distance**2)
    expected_distance = (truth_counts * mean_distance).sum(axis=0)
    observed_distance = np.einsum("vks,vk->s", counts, design.distance)
    mean_skill = (skill.sum() + _compute_prior_skill(design, config.trust.prior_accuracy)) / (len(skill) + 1)
    gradient = expected_distance - observed_distance - (skill - mean_skill) / prior_variance
    curvature = (truth_counts * (mean_squared_distance - mean_distance**2)).sum(axis=0) + 1 / prior_variance
    updated_skill: Floats = skill + np.clip(gradient / curvature, -1, 1)
    return updated_skill


def _compute_prior_skill(design: ConfusionDesign, accuracy: float) -> float:
    """Return the skill that gives `accuracy` against all other labels, or a rating's two neighbors."""
    alternative_count = 2 if design.is_ordinal else max(len(design.distance) - 1, 1)
    return float(np.log(alternative_count * accuracy / (1 - accuracy)))


def _compute_skill_terms(design: ConfusionDesign, skill: Floats) -> Floats:
    """Return exp(-skill[s] * distance[v, k]), times level_weights[v] for ratings."""
    distances, inverse = np.unique(design.distance, return_inverse=True)  # few, so that exp costs little
    terms: Floats = np.exp(np.clip(-distances[:, None] * skill, -_MAX_EXPONENT, _MAX_EXPONENT))[inverse]
    return terms * design.level_weights[:, None, None] if design.is_ordinal else terms


def _normalize_in_place(matrices: Floats) -> Floats:
    """Scale `matrices` to sum to 1 over the claimed label, and return them."""
    matrices /= matrices.sum(axis=0)
    return matrices
