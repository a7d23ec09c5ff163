"""The likelihood of `auto`: the tie model of Rao and Kupper (1967), with three parameters for each judge.

    gap       = score[left] - score[right] + effects @ covariates
    perceived = weight * gap + side_bias
    P(left)   = expit(perceived - tie_margin)
    P(right)  = expit(-perceived - tie_margin)
    P(tie)    = P(left) * P(right) * (exp(2 * tie_margin) - 1)

Apart from its last factor, a tie is therefore a win for each side, and one pass over the wins gives every
derivative.
"""

from typing import NamedTuple

import numpy as np

from troth.core.arrays import Floats
from troth.core.executor import sum_results
from troth.pairwise.comparisons import ComparisonNetwork, WinShard
from troth.pairwise.methods.posterior import LikelihoodDerivatives
from troth.pairwise.parameters import JudgeParams

_MAX_WIN_LOG_ODDS = np.float32(60)  # the exponential of a much larger value overflows in single precision


class JudgeSums(NamedTuple):
    """Sums over each judge's wins, of shape (n_judges, 2): the left wins, and then the right wins.

    For a win with probability p, the residual is 1 - p and the curvature is p (1 - p).
    """

    residual: Floats
    residual_times_gap: Floats
    curvature: Floats
    curvature_times_squared_gap: Floats
    curvature_times_gap_variance: Floats


def compute_likelihood_derivatives(
    network: ComparisonNetwork,
    score: Floats,
    effects: Floats,
    score_variance: Floats,
    judges: JudgeParams,
    leverage: Floats,
) -> tuple[LikelihoodDerivatives, JudgeSums]:
    """Return the derivatives for the pairs and covariates, and the sums from which the judges' follow.

    A gap's variance is the sum of its two items' `score_variance`. `leverage` is the change in each judge's
    weight per unit of gradient from one verdict, and is used to leave that verdict out of its own weight.
    """
    gaps = network.compute_gaps(score).astype(np.float32)
    variance = score_variance.astype(np.float32)
    gap_variances = variance.take(network.left_items) + variance.take(network.right_items)
    judge_sums: list[JudgeSums] = []

    # The pair derivatives are summed as they arrive, so that those of all shards are never in memory at once.
    def split_shard_result(result: tuple[LikelihoodDerivatives, JudgeSums]) -> LikelihoodDerivatives:
        pair_derivatives, shard_judge_sums = result
        judge_sums.append(shard_judge_sums)
        return pair_derivatives

    results = network.shards.iter_results(
        _compute_shard_derivatives, gaps, effects.astype(np.float32), gap_variances, judges, leverage
    )
    pair_derivatives = sum_results(map(split_shard_result, results))
    return pair_derivatives, JudgeSums(*map(np.concatenate, zip(*judge_sums, strict=True)))


def _compute_shard_derivatives(
    shard: WinShard,
    pair_gaps: Floats,
    effects: Floats,
    gap_variances: Floats,
    judges: JudgeParams,
    leverage: Floats,
) -> tuple[LikelihoodDerivatives, JudgeSums]:
    """Return the shard's terms of the pair derivatives, and the sums for its judges."""
    weight = judges.weight[shard.judge_slice]
    side_bias = judges.side_bias[shard.judge_slice]
    tie_margin = judges.tie_margin[shard.judge_slice]
    leverage = leverage[shard.judge_slice]

    # The log-odds of each entry's win are `slopes * gaps` plus an intercept.
    gaps = shard.compute_entry_gaps(pair_gaps, effects)
    slopes = shard.broadcast_to_entries(weight, -weight)
    # The operations are in place where possible, which keeps the arrays in the processor's cache.
    odds = shard.broadcast_to_entries(side_bias - tie_margin, -side_bias - tie_margin)
    products = slopes * gaps
    odds += products
    if odds.max(initial=0) > _MAX_WIN_LOG_ODDS:
        np.minimum(odds, _MAX_WIN_LOG_ODDS, out=odds)
    np.exp(odds, out=odds)
    complements = odds + 1
    np.divide(1, complements, out=complements)  # 1 - P(win)
    residuals = shard.win_counts * complements
    curvatures = np.multiply(residuals, odds, out=odds)
    curvatures *= complements

    def sum_products(first: Floats, second: Floats) -> Floats:
        return shard.sum_by_judge(np.multiply(first, second, out=products))

    judge_sums = JudgeSums(
        shard.sum_by_judge(residuals),
        sum_products(residuals, gaps),
        shard.sum_by_judge(curvatures),
        sum_products(np.multiply(curvatures, gaps, out=products), gaps),
        sum_products(curvatures, shard.broadcast_from_pairs(gap_variances)),
    )
    # Leave-one-out: a verdict counts with the weight that its judge would have without that verdict, so
    # gradients = residuals * (slopes - leverage * gaps * complements).
    gaps *= shard.broadcast_to_entries(leverage, leverage)
    gaps *= complements
    gradients = np.multiply(residuals, np.subtract(slopes, gaps, out=gaps), out=gaps)
    curvatures *= np.square(slopes, out=slopes)
    weighted_covariates = shard.covariates * curvatures
    derivatives = LikelihoodDerivatives(
        gradient=shard.sum_by_pair(gradients),
        curvature=shard.sum_by_pair(curvatures),
        effect_gradient=(shard.covariates @ gradients).astype(float),
        effect_curvature=(weighted_covariates @ shard.covariates.T).astype(float),
        mixed_curvature=shard.sum_rows_by_pair(weighted_covariates),
    )
    return derivatives, judge_sums


def compute_fixed_judge_derivatives(
    network: ComparisonNetwork, judges: JudgeParams, score: Floats, effects: Floats
) -> LikelihoodDerivatives:
    """Return the derivatives for the pairs and covariates, if the judges' parameters are known."""
    derivatives, _ = compute_likelihood_derivatives(
        network, score, effects, np.zeros_like(score), judges, leverage=np.zeros_like(judges.weight)
    )
    return derivatives
