"""One update of the judges' parameters in `auto`, with the scores held fixed."""

from typing import NamedTuple

import numpy as np

from troth.core.arrays import Floats
from troth.pairwise.comparisons import OutcomeCounts
from troth.pairwise.methods.config import JudgeUpdateConfig
from troth.pairwise.methods.likelihood import JudgeSums
from troth.pairwise.methods.shrinkage import shrink_judge_parameter
from troth.pairwise.parameters import JudgeParams


class JudgeEstimates(NamedTuple):
    """The current estimates for all judges. Arrays have shape (n_judges,)."""

    params: JudgeParams
    trust: Floats  # the slope that fits the judge's verdicts best; `params.weight` is shrunk from it
    leverage: Floats  # the change in the weight per unit of gradient from one verdict


def initialize_judges(outcomes: OutcomeCounts, config: JudgeUpdateConfig) -> JudgeEstimates:
    """Return the initial estimates, in which each judge's total weight is its influence.

    A very active judge therefore cannot determine the first scores, and is checked against the other judges.
    The tie margin reproduces the overall tie rate between equal items.
    """
    judge_count = len(outcomes.ties)
    trust = np.ones(judge_count)
    weight = compute_judge_influence(outcomes, config) / np.maximum(outcomes.total, 1)
    tie_rate = outcomes.ties.sum() / (outcomes.total.sum() + 1)
    params = JudgeParams(
        weight=_rescale_weights(weight, trust, outcomes.total),
        side_bias=np.zeros(judge_count),
        tie_margin=np.full(judge_count, min(2 * np.arctanh(tie_rate), config.max_tie_margin)),
    )
    return JudgeEstimates(params, trust, leverage=np.zeros(judge_count))


def update_judges(
    outcomes: OutcomeCounts,
    sums: JudgeSums,
    current: JudgeParams,
    common_bias: float,
    config: JudgeUpdateConfig,
) -> JudgeEstimates:
    """Take one shrunk Newton step in each judge's trust, side bias and tie margin.

    The overall scale of the trust is normalised, and the mean side bias is set to `common_bias`, because the
    step in the scores estimates both.
    """
    # The gaps' variance enters as measurement error. Without it, a judge would gain trust by agreeing with
    # scores that its own verdicts had determined.
    error_curvature = sums.curvature_times_gap_variance.sum(axis=1)
    slope_curvature = sums.curvature_times_squared_gap.sum(axis=1) + error_curvature
    trust, trust_variance = shrink_judge_parameter(
        current.weight,
        gradient=subtract_sides(sums.residual_times_gap) - current.weight * error_curvature,
        curvature=slope_curvature,
        default_mean=1,
        config=config.shrinkage,
    )
    trust = _clip_step(current.weight, trust, config)
    # The scores are scaled for a careful judge. The trust is relative to the most careful estimates instead.
    influence = compute_judge_influence(outcomes, config)
    slopes = trust / _estimate_careful_slope(trust, trust_variance, influence)
    trust /= _estimate_careful_slope(trust, 0, influence)
    mean_slope = max(compute_weighted_mean(slopes, outcomes.total), 0)
    weight = slopes + config.weight_shrinkage * (mean_slope - slopes)

    curvature = sums.curvature.sum(axis=1)
    side_bias = current.side_bias
    if has_wins_on_both_sides(outcomes):
        target_bias, _ = shrink_judge_parameter(
            side_bias, subtract_sides(sums.residual), curvature, default_mean=0, config=config.shrinkage
        )
        side_bias = _clip_step(side_bias, target_bias, config)

    # The residuals are corrected, to first order, for the step in the side bias.
    residuals = sums.residual.sum(axis=1) - (side_bias - current.side_bias) * subtract_sides(sums.curvature)
    params = JudgeParams(
        weight=_rescale_weights(weight, slopes, slope_curvature),
        side_bias=side_bias + common_bias - compute_weighted_mean(side_bias, curvature),
        tie_margin=_update_tie_margins(current.tie_margin, outcomes.ties, residuals, curvature, config),
    )
    return JudgeEstimates(params, trust, leverage=(1 - config.weight_shrinkage) * trust_variance)


def compute_judge_influence(outcomes: OutcomeCounts, config: JudgeUpdateConfig) -> Floats:
    """Return each judge's weight in averages over judges. The weights sum to 1.

    A weight saturates with the number of comparisons, so that no judge can outweigh the others by activity.
    """
    influence = outcomes.total / (outcomes.total + config.half_influence_comparisons)
    return np.asarray(influence / influence.sum())


def has_wins_on_both_sides(outcomes: OutcomeCounts) -> bool:
    """Return False if one side never wins. The table then lists winners in one column, which is no bias."""
    return bool(outcomes.left_wins.any() and outcomes.right_wins.any())


def subtract_sides(side_sums: Floats) -> Floats:
    """Return the left column minus the right column of an array of shape (n_judges, 2)."""
    return side_sums[:, 0] - side_sums[:, 1]


def compute_weighted_mean(values: Floats, weights: Floats) -> float:
    """Return the same as `np.average`, whose checks take ten times as long on arrays of this size."""
    return float(values.dot(weights) / weights.sum())


def _estimate_careful_slope(means: Floats, variances: Floats | float, influence: Floats) -> float:
    """Return E|t|^3 / E t^2 over the judges' slopes t, which is c if every slope is c, 0 or -c.

    The expectations include the posterior `variances`. The `means` of judges with few comparisons are shrunk
    together, so alone they would give the slope of the average judge. The share sum(influence^2) of a
    variance is uncertainty in the common scale and no difference between judges, so it is left out.
    """
    variances = variances * (1 - influence @ influence)
    return float(
        influence @ (np.abs(means) * (means**2 + 3 * variances)) / (influence @ (means**2 + variances))
    )


def _rescale_weights(weight: Floats, trust: Floats, information: Floats) -> Floats:
    """Return the multiple of `weight` that is closest to `trust`, so that the scores get its scale.

    Each judge counts by its `information` on the scale. If all gaps are 0, there is none.
    """
    if not information.any():
        return weight
    return np.asarray(weight * (information @ (weight * trust)) / (information @ weight**2))


def _update_tie_margins(
    margins: Floats, tie_counts: Floats, residuals: Floats, curvature: Floats, config: JudgeUpdateConfig
) -> Floats:
    """Take one shrunk Newton step in the log of each margin, which keeps the margin positive.

    `residuals` and `curvature` are sums over the judge's wins. The terms in `tie_counts` are the derivatives
    of log(exp(2 * margin) - 1).
    """
    if not tie_counts.any():
        return margins
    log_gradient = margins * (-2 * tie_counts / np.expm1(-2 * margins) - residuals)
    log_curvature = margins**2 * (curvature + tie_counts / np.sinh(margins) ** 2) + np.maximum(
        -log_gradient, 0
    )
    log_margins = np.log(margins)
    target_log_margins, _ = shrink_judge_parameter(
        log_margins, log_gradient, log_curvature, float(log_margins.mean()), config.shrinkage
    )
    return np.minimum(np.exp(_clip_step(log_margins, target_log_margins, config)), config.max_tie_margin)


def _clip_step(current: Floats, target: Floats, config: JudgeUpdateConfig) -> Floats:
    """Return the values nearest to `target` that are within `config.max_step` of `current`."""
    return np.asarray(np.minimum(np.maximum(target, current - config.max_step), current + config.max_step))
