"""The `bradley-terry` method (Bradley and Terry, 1952): P(left wins) = expit(left score - right score).

Every judge has weight 1 and no side bias, and a tie counts as half a win for each item. Covariates add
`effects @ covariates` to the difference of the scores.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit

from troth.base.model import AlignedModel
from troth.core.arrays import Floats
from troth.core.convergence import StoppingCriteria
from troth.pairwise.comparisons import ComparisonNetwork, WinShard
from troth.pairwise.fit import PairwiseFit, PairwiseMethod
from troth.pairwise.methods.config import BradleyTerryConfig
from troth.pairwise.methods.design_effect import compute_interval_widening
from troth.pairwise.methods.likelihood import compute_fixed_judge_derivatives
from troth.pairwise.methods.newton import EffectPrior, ScorePrior, fit_map_scores
from troth.pairwise.methods.posterior import LikelihoodDerivatives
from troth.pairwise.parameters import CovariateEffects, JudgeParams, PopulationParams


def build_bradley_terry_method(config: BradleyTerryConfig) -> PairwiseMethod:
    """Return the `bradley-terry` method, with `config` bound to its fit and score functions."""
    return PairwiseMethod(
        "bradley-terry",
        partial(fit_bradley_terry, config=config),
        partial(score_by_bradley_terry, config=config),
        "Plain Bradley-Terry: every judge counts alike, and a tie is half a win for each item.",
    )


def fit_bradley_terry(
    network: ComparisonNetwork, stopping: StoppingCriteria, config: BradleyTerryConfig
) -> PairwiseFit:
    """Fit the scores under a zero-mean prior. The intervals are relative to the mean score."""
    item_count = len(network.item_ids)
    prior = ScorePrior(np.zeros(item_count), np.full(item_count, config.prior_variance))
    effect_prior = EffectPrior.from_network(network, config.solver)
    return _fit_with_prior(network, prior, effect_prior, stopping, config, center_scores=True)


def score_by_bradley_terry(
    network: ComparisonNetwork, stopping: StoppingCriteria, model: AlignedModel, config: BradleyTerryConfig
) -> PairwiseFit:
    """Fit the scores with the posterior of `model` as the prior."""
    effect_prior = EffectPrior.from_model(network, model)
    return _fit_with_prior(
        network, ScorePrior.from_model(model), effect_prior, stopping, config, center_scores=False
    )


def _fit_with_prior(
    network: ComparisonNetwork,
    score_prior: ScorePrior,
    effect_prior: EffectPrior,
    stopping: StoppingCriteria,
    config: BradleyTerryConfig,
    center_scores: bool,
) -> PairwiseFit:
    """Fit the scores and their covariance, which excludes the mean score's variance if `center_scores`."""
    judge_count = len(network.judge_ids)
    judges = JudgeParams(np.ones(judge_count), np.zeros(judge_count), np.zeros(judge_count))
    if network.covariate_names:
        weighted_network = replace(network, shards=network.shards.map(_halve_ties))
        compute_derivatives = partial(compute_fixed_judge_derivatives, weighted_network, judges)
    else:
        compute_derivatives = partial(_compute_pair_derivatives, network)
    score, effects, system, convergence = fit_map_scores(
        network, compute_derivatives, score_prior, effect_prior, stopping, config.solver
    )
    widening = compute_interval_widening(system, score, effects, judges, tie_weight=0.5)
    covariance = system.compute_score_covariance(system.effect_covariance)
    if center_scores:
        covariance = covariance.center_scores()
    return PairwiseFit(
        score=score,
        covariance=covariance.scale_deviations(widening.items),
        widening=widening.items,
        effects=CovariateEffects(effects, np.diag(system.effect_covariance) * widening.effects**2),
        judges=judges,
        trust=judges.weight,
        population=PopulationParams(config.prior_variance, mean_tie_margin=0.0),
        convergence=convergence,
    )


def _halve_ties(shard: WinShard) -> WinShard:
    return replace(shard, win_counts=shard.row_shares)


def _compute_pair_derivatives(network: ComparisonNetwork, score: Floats, _: Floats) -> LikelihoodDerivatives:
    """Return the derivatives of each pair's binomial log-likelihood, for a network without covariates."""
    outcomes = network.pair_outcomes
    left_probability = expit(network.compute_gaps(score))
    expected_left_wins = outcomes.total * left_probability
    return LikelihoodDerivatives.from_pairs(
        gradient=outcomes.left_wins + outcomes.ties / 2 - expected_left_wins,
        curvature=expected_left_wins * (1 - left_probability),
    )
