"""Widens the intervals for the design effect of prompts: comparisons on one prompt are correlated."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, stdtrit

from troth.core.arrays import Floats, Ints
from troth.core.intervals import Z_95
from troth.core.sorting import factorize_keys
from troth.pairwise.inputs import LEFT, RIGHT, TIE
from troth.pairwise.methods.newton import NewtonSystem
from troth.pairwise.parameters import JudgeParams

_FIXED_POINT_SCALE = 2**24  # sums of multiples of its reciprocal are exact, so row order has no effect


class IntervalWidening(NamedTuple):
    """The factors, at least 1, by which 95% intervals must be widened."""

    items: Floats  # (n_items,)
    effects: Floats  # (n_covariates,)


def compute_interval_widening(
    system: NewtonSystem, score: Floats, effects: Floats, judges: JudgeParams, tie_weight: float = 1
) -> IntervalWidening:
    """Return the widening for each item's score and each covariate's effect.

    As in the cluster-robust sandwich estimator of Liang and Zeger (1986), a parameter's gradients are summed
    by prompt before they are squared. A tie's gradient is `tie_weight` times the sum of the gradients of a
    win for each side.
    """
    network = system.network
    if not network.prompt_count:
        return IntervalWidening(np.ones(len(score)), np.ones(len(effects)))

    # The derivative of each comparison's log-likelihood with respect to the left score.
    prompt_indices, judge_indices, pair_indices, outcomes, covariates = network.collect_prompted_comparisons()
    weights = judges.weight[judge_indices]
    margins = judges.tie_margin[judge_indices]
    gaps = network.compute_gaps(score)[pair_indices] + (covariates * effects).sum(axis=1)
    perceived_gaps = weights * gaps + judges.side_bias[judge_indices]
    gradients = (outcomes != RIGHT) * expit(margins - perceived_gaps)
    gradients -= (outcomes != LEFT) * expit(margins + perceived_gaps)
    gradients *= weights * np.where(outcomes == TIE, tie_weight, 1)

    # Each comparison contributes to both of its items.
    item_widening = _compute_widening(
        np.append(network.left_items[pair_indices], network.right_items[pair_indices]),
        np.tile(prompt_indices, 2),
        np.append(gradients, -gradients),
        system.precision.diagonal,
    )

    # An effect's efficient score uses the part of its covariate that the items' scores do not absorb.
    effect_widening = np.ones(len(effects))
    for index, covariate in enumerate(covariates.T):
        scale = network.covariate_scales[index]
        residuals = (covariate - network.compute_gaps(system.sensitivity[:, index])[pair_indices]) / scale
        information = np.array([1 / (system.effect_covariance[index, index] * scale**2)])
        effect_widening[index] = _compute_widening(
            np.zeros_like(pair_indices), prompt_indices, gradients * residuals, information
        )[0]
    return IntervalWidening(item_widening, effect_widening)


def _compute_widening(
    parameter_indices: Ints, prompt_indices: Ints, gradients: Floats, information: Floats
) -> Floats:
    """Return (n_parameters,): the widening, from gradient terms that each have a parameter and a prompt.

    The excess of the sum of squares by prompt over the one by term, divided by the parameter's Fisher
    `information`, is the relative increase in its variance. With few prompts the excess is itself uncertain,
    so the interval uses Student's t with Satterthwaite's degrees of freedom.
    """
    parameter_count = len(information)
    prompt_count = int(prompt_indices.max(initial=0)) + 1
    gradients = _round_to_fixed_point(gradients)
    cluster_keys, cluster_indices = factorize_keys(parameter_indices * prompt_count + prompt_indices)
    cluster_parameters = cluster_keys // prompt_count
    cluster_gradients = np.bincount(cluster_indices, gradients)
    cluster_square_sums = np.bincount(cluster_parameters, cluster_gradients**2, parameter_count)
    row_square_sums = np.bincount(parameter_indices, _round_to_fixed_point(gradients**2), parameter_count)

    # With G clusters, the small-sample correction is G / (G - 1).
    cluster_dof = np.maximum(np.bincount(cluster_parameters, minlength=parameter_count) - 1, 1)
    excess = (
        np.maximum(cluster_square_sums - row_square_sums, 0) / information * (cluster_dof + 1) / cluster_dof
    )
    satterthwaite_dof = cluster_dof * ((1 + excess) / np.maximum(excess, 1e-6)) ** 2
    widening: Floats = np.maximum(np.sqrt(1 + excess) * stdtrit(satterthwaite_dof, 0.975) / Z_95, 1)
    return widening


def _round_to_fixed_point(values: Floats) -> Floats:
    return np.round(values * _FIXED_POINT_SCALE) / _FIXED_POINT_SCALE
