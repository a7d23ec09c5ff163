"""The Laplace approximation to the posterior of the scores: its Newton equations and its covariance."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf, dpotrs
from scipy.sparse.linalg import LinearOperator, cg

from troth.core.arrays import Floats, Sparse, build_csr_matrix
from troth.pairwise.comparisons import ComparisonNetwork
from troth.pairwise.methods.config import ScoreSolverConfig
from troth.pairwise.parameters import ScoreCovariance


class LikelihoodDerivatives(NamedTuple):
    """Derivatives of the log-likelihood with respect to each pair's gap, and to the shared effects.

    A curvature is minus a second derivative.
    """

    gradient: Floats  # (n_pairs,)
    curvature: Floats  # (n_pairs,)
    effect_gradient: Floats  # (n_effects,)
    effect_curvature: Floats  # (n_effects, n_effects)
    mixed_curvature: Floats  # (n_effects, n_pairs)

    @classmethod
    def from_pairs(cls, gradient: Floats, curvature: Floats) -> "LikelihoodDerivatives":
        """Return the derivatives of a model with no shared effects."""
        return cls(gradient, curvature, np.zeros(0), np.zeros((0, 0)), np.zeros((0, len(gradient))))


@dataclass(frozen=True)
class PosteriorPrecision:
    """The precision matrix of the scores, of shape (n_items, n_items).

    It is the Laplacian of the comparison graph, with each pair weighted by its curvature, plus the diagonal
    precision of the prior.
    """

    network: ComparisonNetwork
    curvature: Floats  # (n_pairs,)
    prior_precision: Floats | float
    config: ScoreSolverConfig

    @cached_property
    def diagonal(self) -> Floats:
        return self.network.sum_by_item(self.curvature, self.curvature) + self.prior_precision

    def solve_system(self, gradient: Floats) -> Floats:
        """Return inverse(precision) @ gradient, by Cholesky or by preconditioned conjugate gradients."""
        item_count = len(gradient)
        if item_count <= self.config.max_cholesky_items:
            return np.asarray(dpotrs(self._cholesky_factor, gradient, lower=True)[0])
        diagonal = self.diagonal
        adjacency = self._adjacency
        transposed = adjacency.T
        shape = (item_count, item_count)
        operator = LinearOperator(
            shape, lambda vector: diagonal * vector - adjacency @ vector - transposed @ vector, dtype=float
        )
        preconditioner = LinearOperator(shape, lambda vector: vector / diagonal, dtype=float)
        solution, _ = cg(operator, gradient, rtol=self.config.conjugate_gradient_rtol, M=preconditioner)
        return np.asarray(solution)

    def solve_systems(self, gradients: Floats) -> Floats:
        """Solve the system for each column of `gradients`, of shape (n_items, n_columns)."""
        solutions = np.empty_like(gradients)
        for index, gradient in enumerate(gradients.T):
            solutions[:, index] = self.solve_system(gradient)
        return solutions

    def compute_covariance(self) -> ScoreCovariance:
        """Return the inverse of the precision: exactly for few items, and otherwise as an estimate.

        The estimate is Rao-Blackwellised (Sidén et al., 2018). A score's variance given all other scores is
        known, so only the variance of its conditional mean is estimated from draws. The smaller that part is,
        the fewer draws are needed.
        """
        config = self.config
        item_count = len(self.diagonal)
        if item_count <= config.max_exact_covariance_items:
            inverse_factor = solve_triangular(self._cholesky_factor, np.eye(item_count), lower=True)
            return ScoreCovariance(np.zeros(item_count), inverse_factor.T)

        rng = np.random.default_rng(0)
        conditional_variance = 1 / self.diagonal
        draws = [self._draw_conditional_means(rng) for _ in range(config.min_draw_count)]
        sampled_variance = np.mean(np.square(draws - np.mean(draws, axis=1, keepdims=True)), axis=0)
        max_sampled_share = np.max(sampled_variance / (conditional_variance + sampled_variance))
        # A variance that is estimated from n draws has a relative standard error of sqrt(2 / n).
        draw_count = int(min(2 * (max_sampled_share / config.variance_rtol) ** 2, config.max_draw_count))
        draws += [self._draw_conditional_means(rng) for _ in range(len(draws), draw_count)]
        return ScoreCovariance(conditional_variance, np.column_stack(draws) / np.sqrt(len(draws)))

    def _draw_conditional_means(self, rng: np.random.Generator) -> Floats:
        """Draw centred scores, and return each score's conditional mean given the others.

        The draw solves the Newton equations for a random gradient (Papandreou and Yuille, 2010).
        """
        pair_noise = np.sqrt(self.curvature) * rng.standard_normal(len(self.curvature))
        prior_noise = np.sqrt(self.prior_precision) * rng.standard_normal(len(self.diagonal))
        draw = self.solve_system(self.network.sum_by_item(pair_noise, -pair_noise) + prior_noise)
        return np.asarray((self._adjacency @ draw + self._adjacency.T @ draw) / self.diagonal)

    @cached_property
    def _adjacency(self) -> Sparse:
        """Each pair's curvature, at [left item, right item]."""
        network = self.network
        return build_csr_matrix(
            network.left_item_offsets, network.right_items, len(self.diagonal), self.curvature
        )

    @cached_property
    def _cholesky_factor(self) -> Floats:
        """The lower factor. LAPACK is called directly, as SciPy's checks cost more than a small solve."""
        item_count = len(self.diagonal)
        negated_adjacency = np.zeros(item_count**2)
        negated_adjacency[self.network.pair_keys] = -self.curvature
        matrix = negated_adjacency.reshape(item_count, item_count)
        precision = matrix + matrix.T
        precision.flat[:: item_count + 1] += self.diagonal
        factor, status = dpotrf(precision.T, lower=True, overwrite_a=True)  # `.T` has Fortran's order
        if status:
            raise np.linalg.LinAlgError("The precision of the scores is not positive definite.")
        return np.asarray(factor)


def compute_step_damping(step: Floats, config: ScoreSolverConfig) -> float:
    """Return the factor, at most 1, that limits every entry of a Newton step to `config.max_step`."""
    return config.max_step / max(float(np.abs(step).max()), config.max_step)
