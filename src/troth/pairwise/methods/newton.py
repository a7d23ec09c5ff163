"""Newton's method on the scores and the shared effects: the covariates' effects and a common side bias.

An effect's column of the design can be partly a difference of per-item values, its potential. The likelihood
cannot tell that part from a change in the scores. The scores' prior therefore applies to

    score + potentials @ effects

so that it gives no information about an effect, and an effect that the data does not identify stays at 0.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from troth.base.model import AlignedModel
from troth.core.arrays import Floats
from troth.core.convergence import Convergence, StoppingCriteria, iterate_until_converged
from troth.pairwise.comparisons import ComparisonNetwork
from troth.pairwise.methods.config import ScoreSolverConfig
from troth.pairwise.methods.posterior import LikelihoodDerivatives, PosteriorPrecision, compute_step_damping
from troth.pairwise.parameters import LeaderboardParams, ScoreCovariance


class ScorePrior(NamedTuple):
    """Independent normal priors on the scores. Shapes are (n_items,)."""

    mean: Floats
    variance: Floats

    @classmethod
    def from_model(cls, model: AlignedModel) -> "ScorePrior":
        """Use the fitted posterior for known items, which puts new items on the same scale.

        A new item has mean 0 and the fitted prior variance.
        """
        params = LeaderboardParams.from_model(model)
        is_known = model.get_known_mask("items")
        return cls(
            params.score, np.where(is_known, params.covariance.variance, params.population.prior_variance)
        )


class EffectPrior(NamedTuple):
    """Independent normal priors on the shared effects. Shapes are (n_effects,) unless stated."""

    mean: Floats
    precision: Floats
    scales: Floats  # the root mean square of each effect's column, which converts a step to log-odds
    potentials: Floats  # (n_items, n_effects)

    @classmethod
    def from_network(cls, network: ComparisonNetwork, config: ScoreSolverConfig) -> "EffectPrior":
        """Return a zero-mean prior for the covariates, which is equally weak whatever their spread."""
        scales = network.covariate_scales
        potentials = compute_potentials(network, network.covariate_sums.by_pair, config)
        return cls(np.zeros(len(scales)), scales**2 / config.effect_variance, scales, potentials)

    @classmethod
    def from_model(cls, network: ComparisonNetwork, model: AlignedModel) -> "EffectPrior":
        """Use the fitted posterior of the covariates' effects."""
        effects = LeaderboardParams.from_model(model).effects
        potentials = np.zeros((len(network.item_ids), len(effects.mean)))
        return cls(effects.mean, 1 / effects.variance, network.covariate_scales, potentials)


def compute_potentials(network: ComparisonNetwork, pair_sums: Floats, config: ScoreSolverConfig) -> Floats:
    """Return (n_items, n_columns): the per-item values whose gaps fit each column best, by least squares.

    `pair_sums` (n_columns, n_pairs) has each column's sum over the comparisons of each pair.
    """
    laplacian = PosteriorPrecision(network, network.pair_outcomes.total, config.potential_ridge, config)
    return laplacian.solve_systems(network.sum_signed_by_item(pair_sums))


@dataclass(frozen=True)
class NewtonSystem:
    """The Newton equations in the scores and the effects, factorised by the Schur complement."""

    network: ComparisonNetwork
    derivatives: LikelihoodDerivatives
    score_prior: ScorePrior
    effect_prior: EffectPrior
    config: ScoreSolverConfig

    @cached_property
    def precision(self) -> PosteriorPrecision:
        """The precision of the scores, given the effects."""
        return PosteriorPrecision(
            self.network, self.derivatives.curvature, 1 / self.score_prior.variance, self.config
        )

    @cached_property
    def sensitivity(self) -> Floats:
        """(n_items, n_effects): the decrease in each score per unit increase in each effect."""
        return self.precision.solve_systems(self._mixed_precision)

    @cached_property
    def effect_covariance(self) -> Floats:
        """(n_effects, n_effects): the posterior covariance of the effects."""
        information = (
            self.derivatives.effect_curvature
            + self.effect_prior.potentials.T @ self._weighted_potentials
            - self._mixed_precision.T @ self.sensitivity
        )
        # Rounding error can make the information about an unidentified effect negative.
        factor = _factorize_semidefinite(information)
        return np.linalg.inv(factor @ factor.T + np.diag(self.effect_prior.precision)).astype(float)

    def compute_steps(self, score: Floats, effects: Floats) -> tuple[Floats, Floats]:
        """Return the Newton steps in the scores and the effects, at which `derivatives` were taken."""
        prior = self.effect_prior
        pair_gradient = self.derivatives.gradient
        deviations = score + prior.potentials @ effects - self.score_prior.mean
        score_gradient = (
            self.network.sum_by_item(pair_gradient, -pair_gradient) - deviations / self.score_prior.variance
        )
        effect_gradient = (
            self.derivatives.effect_gradient
            - deviations @ self._weighted_potentials
            - (effects - prior.mean) * prior.precision
        )
        effect_step = self.effect_covariance @ (effect_gradient - score_gradient @ self.sensitivity)
        return self.precision.solve_system(score_gradient) - self.sensitivity @ effect_step, effect_step

    def compute_score_covariance(self, effect_covariance: Floats) -> ScoreCovariance:
        """Return the covariance of the scores, including the part that `effect_covariance` causes."""
        diagonal, factor = self.precision.compute_covariance()
        effect_factor = self.sensitivity @ _factorize_semidefinite(effect_covariance)
        return ScoreCovariance(diagonal, np.column_stack([factor, effect_factor]))

    @cached_property
    def _weighted_potentials(self) -> Floats:
        return self.effect_prior.potentials / self.score_prior.variance[:, None]

    @cached_property
    def _mixed_precision(self) -> Floats:
        return self.network.sum_signed_by_item(self.derivatives.mixed_curvature) + self._weighted_potentials


def _factorize_semidefinite(matrix: Floats) -> Floats:
    """Return F such that F @ F.T is the symmetric `matrix` with its negative eigenvalues set to 0."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return np.asarray(eigenvectors * np.sqrt(np.maximum(eigenvalues, 0)))


class MapEstimate(NamedTuple):
    """The maximum a posteriori scores and effects, and the Newton equations there."""

    score: Floats
    effects: Floats
    system: NewtonSystem
    convergence: Convergence


def fit_map_scores(
    network: ComparisonNetwork,
    compute_derivatives: Callable[[Floats, Floats], LikelihoodDerivatives],
    score_prior: ScorePrior,
    effect_prior: EffectPrior,
    stopping: StoppingCriteria,
    config: ScoreSolverConfig,
) -> MapEstimate:
    """Maximise the posterior with the judges' parameters held fixed.

    `compute_derivatives` evaluates the log-likelihood's derivatives at given scores and effects.
    """

    def build_system(score: Floats, effects: Floats) -> NewtonSystem:
        return NewtonSystem(network, compute_derivatives(score, effects), score_prior, effect_prior, config)

    def run_newton_step(state: tuple[Floats, Floats]) -> tuple[tuple[Floats, Floats], float]:
        score, effects = state
        score_step, effect_step = build_system(score, effects).compute_steps(score, effects)
        step = np.append(score_step, effect_step * effect_prior.scales)
        damping = compute_step_damping(step, config)
        return (score + damping * score_step, effects + damping * effect_step), float(np.abs(step).max())

    initial_state = (score_prior.mean, effect_prior.mean)
    (score, effects), convergence = iterate_until_converged(
        run_newton_step, initial_state, stopping, max_iter=config.max_iter, tol=config.tol
    )
    return MapEstimate(score, effects, build_system(score, effects), convergence)
