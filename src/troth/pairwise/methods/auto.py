"""The default method, `auto`, which fits scores and judges jointly. `likelihood.py` states the model.

Each iteration takes one Newton step in the scores, the covariates' effects and the judges' common side bias,
and one in each judge's own parameters. All priors are normal. The variances for the scores and the judges
are estimated by empirical Bayes.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from troth.base.model import AlignedModel
from troth.core.arrays import Floats
from troth.core.convergence import StoppingCriteria, iterate_until_converged
from troth.pairwise.comparisons import ComparisonNetwork
from troth.pairwise.fit import PairwiseFit, PairwiseMethod
from troth.pairwise.methods.config import JudgeModelConfig
from troth.pairwise.methods.design_effect import compute_interval_widening
from troth.pairwise.methods.judge_update import (
    JudgeEstimates,
    compute_judge_influence,
    compute_weighted_mean,
    has_wins_on_both_sides,
    initialize_judges,
    subtract_sides,
    update_judges,
)
from troth.pairwise.methods.likelihood import (
    JudgeSums,
    compute_fixed_judge_derivatives,
    compute_likelihood_derivatives,
)
from troth.pairwise.methods.newton import (
    EffectPrior,
    NewtonSystem,
    ScorePrior,
    compute_potentials,
    fit_map_scores,
)
from troth.pairwise.methods.posterior import LikelihoodDerivatives, compute_step_damping
from troth.pairwise.parameters import (
    CovariateEffects,
    JudgeParams,
    LeaderboardParams,
    PopulationParams,
    ScoreCovariance,
)


class _StepHistory(NamedTuple):
    """The last proposed step in one block of parameters, and the fraction of it that was taken."""

    step: Floats | None = None
    step_size: float = 1


class _JointState(NamedTuple):
    score: Floats
    effects: Floats  # of each covariate, followed by the common side bias
    prior_variance: float  # of a score
    judges: JudgeEstimates
    system: NewtonSystem | None = None  # of the last iteration; None before the first
    score_history: _StepHistory = _StepHistory()
    judge_history: _StepHistory = _StepHistory()
    change: float = 0  # the size of the last iteration's step


def build_judge_model_method(config: JudgeModelConfig) -> PairwiseMethod:
    """Return the `auto` method, with `config` bound to its fit and score functions."""
    return PairwiseMethod(
        "auto",
        partial(fit_judge_model, config=config),
        partial(score_by_judge_model, config=config),
        "Bradley-Terry with ties, in which each judge has a trust and a bias toward one side.",
    )


def fit_judge_model(
    network: ComparisonNetwork, stopping: StoppingCriteria, config: JudgeModelConfig
) -> PairwiseFit:
    """Fit the scores and the judges. The scores have mean 0, and the sign that most judges support."""
    effect_prior = _build_effect_prior(network, config)
    identified_share = _compute_identified_share(network, effect_prior)
    initial_state = _JointState(
        score=np.zeros(len(network.item_ids)),
        effects=effect_prior.mean,
        prior_variance=config.initial_prior_variance,
        judges=initialize_judges(network.judge_outcomes, config.judges),
    )
    state, convergence = iterate_until_converged(
        partial(_run_joint_iteration, network, effect_prior, identified_share, config=config),
        initial_state,
        stopping,
        max_iter=config.max_iter,
        tol=config.tol,
    )
    score = state.score - state.score.mean()
    effects = state.effects[:-1]
    judges = state.judges.params
    trust = state.judges.trust

    # Negating scores, effects and weights leaves the likelihood unchanged, so the majority decides the sign.
    influence = compute_judge_influence(network.judge_outcomes, config.judges)
    if influence @ trust.clip(-1, 1) < 0:
        score = -score
        effects = -effects
        trust = -trust
        judges = judges._replace(weight=-judges.weight)
    is_contested = bool(
        -influence @ trust.clip(-1, 0) > config.contested_ratio * influence @ trust.clip(0, 1)
    )

    assert state.system is not None
    system = state.system
    covariate_count = len(effects)
    effect_covariance = _compute_effect_covariance(system)
    covariance = system.compute_score_covariance(effect_covariance)
    widening = compute_interval_widening(system, score, effects, judges)
    effect_variance = np.diag(effect_covariance)[:covariate_count] * widening.effects**2
    if is_contested:  # the sign is uncertain too
        covariance = ScoreCovariance(covariance.diagonal, np.column_stack([covariance.factor, score]))
        effect_variance += effects**2
    return PairwiseFit(
        score=score,
        covariance=covariance.center_scores().scale_deviations(widening.items),
        widening=widening.items,
        effects=CovariateEffects(effects, effect_variance),
        judges=judges,
        trust=trust * _compute_relative_sensitivity(judges.side_bias - state.effects[-1]),
        population=PopulationParams(
            prior_variance=state.prior_variance,
            mean_tie_margin=float(influence @ judges.tie_margin),
            mean_weight=float(influence @ judges.weight),
            mean_side_bias=float(influence @ judges.side_bias),
        ),
        contested=is_contested,
        convergence=convergence,
    )


def score_by_judge_model(
    network: ComparisonNetwork, stopping: StoppingCriteria, model: AlignedModel, config: JudgeModelConfig
) -> PairwiseFit:
    """Fit the scores with the judges of `model` held fixed. A new judge gets the mean parameters."""
    params = LeaderboardParams.from_model(model)
    population = params.population
    assert population.mean_weight is not None and population.mean_side_bias is not None
    is_known = model.get_known_mask("judges")
    judges = JudgeParams(
        weight=np.where(is_known, params.judges.weight, population.mean_weight),
        side_bias=np.where(is_known, params.judges.side_bias, population.mean_side_bias),
        tie_margin=np.where(is_known, params.judges.tie_margin, population.mean_tie_margin),
    )
    score, effects, system, convergence = fit_map_scores(
        network,
        partial(compute_fixed_judge_derivatives, network, judges),
        ScorePrior.from_model(model),
        EffectPrior.from_model(network, model),
        stopping,
        config.solver,
    )
    widening = compute_interval_widening(system, score, effects, judges)
    return PairwiseFit(
        score=score,
        covariance=system.compute_score_covariance(system.effect_covariance).scale_deviations(widening.items),
        widening=widening.items,
        effects=CovariateEffects(effects, np.diag(system.effect_covariance) * widening.effects**2),
        judges=judges,
        trust=judges.weight,
        population=population,
        convergence=convergence,
    )


def _run_joint_iteration(
    network: ComparisonNetwork,
    effect_prior: EffectPrior,
    identified_share: float,
    state: _JointState,
    config: JudgeModelConfig,
) -> tuple[_JointState, float]:
    """Update all parameters from one pass over the comparisons. Also return the distance to convergence."""
    current_judges = state.judges.params
    score_variance = (
        np.zeros_like(state.score) if state.system is None else 1 / state.system.precision.diagonal
    )
    derivatives, judge_sums = compute_likelihood_derivatives(
        network, state.score, state.effects[:-1], score_variance, current_judges, state.judges.leverage
    )

    # The scores, the covariates' effects and the common side bias.
    bias_prior, derivatives = _add_side_bias(
        network, effect_prior, identified_share, derivatives, judge_sums, current_judges
    )
    item_count = len(state.score)
    score_prior = ScorePrior(np.zeros(item_count), np.full(item_count, state.prior_variance))
    system = NewtonSystem(network, derivatives, score_prior, bias_prior, config.solver)
    score_step, effect_step = system.compute_steps(state.score, state.effects)
    step = np.append(score_step, effect_step * effect_prior.scales)
    score_step_size = _adapt_step_size(state.score_history, score_step, config)
    damped_step_size = score_step_size * compute_step_damping(step, config.solver)
    score = state.score + damped_step_size * score_step
    effects = state.effects + damped_step_size * effect_step
    common_bias = float(effects[-1])

    # The prior variance, by the update of MacKay (1992): the sum of squares over the effective number of
    # scores that the data determines.
    effective_count = (1 - 1 / (system.precision.diagonal * state.prior_variance)).sum()
    deviations = score + bias_prior.potentials @ effects
    square_sum = deviations @ deviations + config.prior_pseudo_count * config.initial_prior_variance
    prior_variance = float(square_sum / (effective_count + config.prior_pseudo_count))

    # The judges.
    proposal = update_judges(network.judge_outcomes, judge_sums, current_judges, common_bias, config.judges)
    if state.system is None:
        # The first derivatives were taken at scores of 0, which are uninformative about the weights.
        judges = state.judges._replace(params=proposal.params._replace(weight=current_judges.weight))
        return _JointState(score, effects, prior_variance, judges, system), np.inf
    influence = compute_judge_influence(network.judge_outcomes, config.judges)
    judge_step = np.array(proposal.params) - np.array(current_judges)  # (3, n_judges)
    judge_step_size = _adapt_step_size(state.judge_history, judge_step * influence, config)
    judge_params = JudgeParams(*(np.array(current_judges) + judge_step_size * judge_step))
    # The common bias was updated together with the scores, so the judges' step size does not apply to it.
    bias_shift = common_bias - compute_weighted_mean(judge_params.side_bias, judge_sums.curvature.sum(axis=1))
    judge_params = judge_params._replace(side_bias=judge_params.side_bias + bias_shift)

    mean_weight_change = judge_step_size * influence @ np.abs(judge_step[0])
    change = max(np.abs(step).max(), mean_weight_change)
    new_state = _JointState(
        score=score,
        effects=effects,
        prior_variance=prior_variance,
        judges=proposal._replace(params=judge_params),
        system=system,
        score_history=_StepHistory(score_step, score_step_size),
        judge_history=_StepHistory(judge_step, judge_step_size),
        change=change,
    )
    # If the steps shrink by a factor of 4 or more, the remaining ones sum to at most a third of this one.
    return new_state, change / 3 if change < state.change / 4 else change


def _compute_relative_sensitivity(excess_bias: Floats) -> Floats:
    """Return the logistic function's slope at `excess_bias`, relative to its slope at 0: 4 p (1 - p).

    The verdicts of a judge who always picks one side carry no information on its slope, which therefore
    stays near the prior mean. This factor takes its trust to 0, and is near 1 for an ordinary side bias.
    """
    return np.asarray(1 - np.tanh(excess_bias / 2) ** 2)


def _build_effect_prior(network: ComparisonNetwork, config: JudgeModelConfig) -> EffectPrior:
    """Return the prior of the covariates' effects, followed by that of the common side bias."""
    prior = EffectPrior.from_network(network, config.solver)
    side_potentials = compute_potentials(network, network.pair_outcomes.total[None], config.solver)
    return EffectPrior(
        mean=np.append(prior.mean, 0),
        precision=np.append(prior.precision, 1 / config.common_bias_variance),
        scales=np.append(prior.scales, 1),
        potentials=np.column_stack([prior.potentials, side_potentials]),
    )


def _compute_identified_share(network: ComparisonNetwork, prior: EffectPrior) -> float:
    """Return the share of the side bias that items which change sides can distinguish from the scores."""
    unexplained_sides = 1 - network.compute_gaps(prior.potentials[:, -1])
    return compute_weighted_mean(unexplained_sides**2, network.pair_outcomes.total)


def _add_side_bias(
    network: ComparisonNetwork,
    prior: EffectPrior,
    identified_share: float,
    derivatives: LikelihoodDerivatives,
    judge_sums: JudgeSums,
    judges: JudgeParams,
) -> tuple[EffectPrior, LikelihoodDerivatives]:
    """Append the derivatives for the common side bias, and convert its potentials to the scores' scale.

    The bias is treated as a covariate of constant value `gap_per_bias`, as if every pair had the same mix of
    judges. That saves a sum over all rows. If one side never wins, the data has no information on the bias.
    """
    judge_curvature = judge_sums.curvature.sum(axis=1) * has_wins_on_both_sides(network.judge_outcomes)
    gap_per_bias = 0.0
    gradient = 0.0
    curvature = 0.0
    if judge_curvature.any():
        gap_per_bias = (judge_curvature @ judges.weight) / (judge_curvature @ judges.weight**2)
        gradient = gap_per_bias * derivatives.gradient.sum()
        curvature = gap_per_bias**2 * derivatives.curvature.sum()
        # The judges' different weights add terms to both. Those weights are estimates, so the terms count
        # only for the identified share of the bias.
        judge_gradients = subtract_sides(judge_sums.residual)
        gradient += identified_share * judge_gradients @ (1 - gap_per_bias * judges.weight)
        curvature += identified_share * (judge_curvature.sum() - curvature)
    effect_count = len(prior.mean)
    effect_curvature = np.empty((effect_count, effect_count))
    effect_curvature[:-1, :-1] = derivatives.effect_curvature
    effect_curvature[-1] = np.append(gap_per_bias * derivatives.mixed_curvature.sum(axis=1), curvature)
    effect_curvature[:, -1] = effect_curvature[-1]
    potentials = prior.potentials.copy()
    potentials[:, -1] *= gap_per_bias
    return prior._replace(potentials=potentials), derivatives._replace(
        effect_gradient=np.append(derivatives.effect_gradient, gradient),
        effect_curvature=effect_curvature,
        mixed_curvature=np.vstack([derivatives.mixed_curvature, gap_per_bias * derivatives.curvature]),
    )


def _compute_effect_covariance(system: NewtonSystem) -> Floats:
    """Return the covariance of the effects, without the part that comes from the side bias's prior.

    With information I and prior precision P, the bias then has its sampling variance I / (I + P)^2. That
    tends to 0 with I, so a bias that the data does not identify changes neither scores nor intervals.
    """
    covariance = system.effect_covariance
    prior_part: Floats = np.outer(covariance[-1], covariance[-1]) * system.effect_prior.precision[-1]
    return covariance - prior_part


def _adapt_step_size(history: _StepHistory, step: Floats, config: JudgeModelConfig) -> float:
    """Return a smaller step size if `step` reverses the last step, and otherwise a larger one, up to 1.

    Scores and judges are updated simultaneously, so they can overshoot each other and oscillate.
    """
    if history.step is not None and np.vdot(step, history.step) < 0:
        return history.step_size * config.step_size_decay
    return min(history.step_size * config.step_size_growth, 1)
