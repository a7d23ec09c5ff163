"""Separates what voters saw from what they liked, in a forum with turnover or with topics.

Such a forum's likes have latent factors of exposure, which are often stronger than those of opinion. The down
votes tell the two kinds apart. A voter's down votes lie on the same side of an exposure factor as their
likes, since both need the item to be seen, and on the other side of an opinion factor.

The factors are those of a correspondence analysis (Benzécri, 1973) of the likes that the sample's exposure
does not explain. They are fitted without the down votes, which are therefore held-out data. If the votes have
times, smooth functions of the posting order are factors too, and need no down votes.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from troth.bridging.methods.bridge.config import BridgeConfig
from troth.bridging.methods.bridge.exposure_matrix import ExposureMatrix
from troth.bridging.methods.bridge.gaussian import compute_item_weights
from troth.bridging.methods.bridge.sample import VoteSample
from troth.bridging.methods.bridge.subspace import build_cosine_basis, find_leading_subspace
from troth.core.arrays import Bools, Floats, Sparse


class _VoteResiduals(NamedTuple):
    """The votes of one sign, less those expected if each item's were divided among voters by exposure."""

    indicators: Sparse  # (n_items, n_voters)
    item_counts: Floats  # (n_items, 1)
    exposure: ExposureMatrix
    rates: Floats  # (n_items, 1): votes per unit of exposure

    @classmethod
    def from_mask(
        cls, sample: VoteSample, vote_mask: Bools, exposure: ExposureMatrix, item_exposure: Floats
    ) -> "_VoteResiduals":
        indicators = sample.build_matrix(vote_mask.astype(float))
        item_counts = indicators @ np.ones((indicators.shape[1], 1))
        return cls(indicators, item_counts, exposure, item_counts / (item_exposure + 1e-9))

    def sum_over_items(self, item_values: Floats) -> Floats:
        """Multiply the transposed residuals by `item_values`, of shape (n_items, k)."""
        sums: Floats = self.indicators.T @ item_values
        return sums - self.exposure.sum_over_items(self.rates * item_values)

    def sum_over_voters(self, voter_values: Floats) -> Floats:
        """Multiply the residuals by `voter_values`, of shape (n_voters, k)."""
        sums: Floats = self.indicators @ voter_values
        return sums - self.rates * self.exposure.sum_over_voters(voter_values)


class _FactorProblem(NamedTuple):
    """The residuals of a sample under one exposure. Loadings have shape (n_items, n_factors)."""

    likes: _VoteResiduals
    down_votes: _VoteResiduals
    item_exposure: Floats  # (n_items, 1)
    voter_like_counts: Floats  # (n_voters, 1)

    @classmethod
    def from_sample(cls, sample: VoteSample, exposure: ExposureMatrix) -> "_FactorProblem":
        item_exposure = exposure.sum_over_voters(np.ones((len(sample.network_voters), 1)))
        likes = _VoteResiduals.from_mask(sample, sample.vote_values > 0, exposure, item_exposure)
        down_votes = _VoteResiduals.from_mask(sample, sample.vote_values < 0, exposure, item_exposure)
        return cls(likes, down_votes, item_exposure, likes.indicators.T @ np.ones_like(item_exposure))

    def orthonormalize_basis(self, basis: Floats) -> Floats:
        """Return loadings with the span of `basis` that are orthonormal under the items' numbers of likes."""
        item_counts = self.likes.item_counts
        loadings: Floats = np.linalg.qr(item_counts**0.5 * basis)[0]
        return loadings * (item_counts > 0) / np.maximum(item_counts, 1) ** 0.5

    def compute_voter_scores(self, loadings: Floats) -> Floats:
        """Return each voter's mean residual loading per like, of shape (n_voters, n_factors)."""
        return self.likes.sum_over_items(loadings) / np.maximum(self.voter_like_counts, 1)

    def compute_down_covariances(self, loadings: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each factor's sum of voter score times loading over the down votes, and two moments of it.

        Those are its expectation if the down votes were cast by voters who liked the item, and its variance.
        """
        voter_scores = self.compute_voter_scores(loadings)
        down_odds = self.down_votes.item_counts / np.maximum(self.likes.item_counts, 1)
        return (
            (voter_scores * self.down_votes.sum_over_items(loadings)).sum(axis=0),
            (voter_scores * self.likes.sum_over_items(down_odds * loadings)).sum(axis=0),
            (voter_scores**2 * (self.down_votes.indicators.T @ loadings**2)).sum(axis=0),
        )

    def extend_exposure(self, loadings: Floats, shares: Floats) -> ExposureMatrix:
        """Return the exposure with `shares` (n_factors,) of the likes' projection on each factor added."""
        exposure = self.likes.exposure
        leverages = self.likes.item_counts * loadings**2 @ shares
        loadings = loadings[:, shares > 0]
        item_factors = self.item_exposure * loadings * shares[shares > 0]
        voter_factors = self.likes.sum_over_items(loadings)
        return exposure._replace(
            item_factors=np.hstack([exposure.item_factors, item_factors], dtype=np.float32),
            voter_factors=np.hstack([exposure.voter_factors, voter_factors], dtype=np.float32),
            item_leverages=exposure.item_leverages + leverages,
        )


def add_exposure_factors(sample: VoteSample, item_times: Floats | None, config: BridgeConfig) -> VoteSample:
    """Return `sample` with the factors of exposure added to its `exposure`, whose item totals are unchanged.

    `item_times` is `VoteNetwork.item_times`. A long history has many factors, so another batch is fitted to
    the residuals for as long as most of the last was exposure.
    """
    exposure = sample.exposure
    if exposure is None or not (sample.vote_values > 0).any():
        return sample
    if item_times is not None:
        exposure = _blend_time_exposure(sample, exposure, item_times[sample.network_items], config)
    if (sample.vote_values < 0).any():
        for _ in range(config.implicit_feedback.max_batch_count):
            problem = _FactorProblem.from_sample(sample, exposure)
            loadings, shares = _fit_latent_factors(problem, config)
            exposure = problem.extend_exposure(loadings, shares)
            if shares.mean() < 1 / 2:
                break
    return replace(sample, exposure=exposure)


def _blend_time_exposure(
    sample: VoteSample, exposure: ExposureMatrix, item_times: Floats, config: BridgeConfig
) -> ExposureMatrix:
    """Mix `exposure`, which infers the posting order, with one whose factors are cosines of the true order.

    The second has no weight in a forum without turnover.
    """
    # A period has enough items that the camps' differences on them average out.
    factor_count = min(
        int(len(np.unique(item_times)) * config.prior.initial_variance),
        config.implicit_feedback.factor_count * config.implicit_feedback.max_batch_count,
    )
    if not factor_count:
        return exposure
    uniform = exposure._replace(
        item_factors=exposure.item_factors @ exposure.voter_factors.sum(axis=0)[:, None],
        voter_factors=np.bincount(sample.voter_indices)[:, None] / len(sample.voter_indices),
    )
    problem = _FactorProblem.from_sample(sample, uniform)
    basis = build_cosine_basis(
        np.searchsorted(np.sort(item_times), item_times) / len(item_times), factor_count
    )
    basis = np.hstack([np.ones((len(basis), 1)), basis])  # so that the loadings are centred
    weight = _estimate_turnover_weight(problem, problem.orthonormalize_basis(basis[:, :2])[:, 1:], config)
    if not weight:
        return exposure
    timed = problem.extend_exposure(problem.orthonormalize_basis(basis)[:, 1:], np.ones(factor_count))
    return exposure._replace(
        item_factors=np.hstack([(1 - weight) * exposure.item_factors, weight * timed.item_factors]),
        voter_factors=np.hstack([exposure.voter_factors, timed.voter_factors]),
        item_leverages=weight * timed.item_leverages,
    )


def _estimate_turnover_weight(problem: _FactorProblem, loadings: Floats, config: BridgeConfig) -> float:
    """Return a weight from 0 to 1 for one factor, whose `loadings` fall from early items to late ones.

    It is near 1 if two likes by one voter are correlated on it, unless the down votes show it to be opinion.
    """
    like_counts = np.maximum(problem.voter_like_counts, 1)
    own_terms = problem.likes.indicators.T @ loadings**2 / like_counts
    pair_terms = problem.compute_voter_scores(loadings) ** 2 * like_counts - own_terms
    weights = _compute_garrote_weights(pair_terms.sum(axis=0), (pair_terms**2).sum(axis=0), config)
    covariances, _, variances = problem.compute_down_covariances(loadings)
    return float(weights[0] * (1 - _compute_garrote_weights(-covariances, variances, config)[0]))


def _fit_latent_factors(problem: _FactorProblem, config: BridgeConfig) -> tuple[Floats, Floats]:
    """Return the loadings of the likes' leading factors, and the share of each that is exposure.

    The share is the covariance over the down votes, relative to its expectation under exposure alone.
    """
    likes = problem.likes
    # Regularised degree normalisation. Without it, each isolated group of items would take a factor.
    item_scale = (likes.item_counts + likes.item_counts.mean()) ** -0.5
    voter_scale = 1 / (problem.voter_like_counts + problem.voter_like_counts.mean())
    basis = find_leading_subspace(
        lambda basis: (
            item_scale * likes.sum_over_voters(voter_scale * likes.sum_over_items(item_scale * basis))
        ),
        build_cosine_basis(
            likes.item_counts[:, 0] / likes.item_counts.max(), config.implicit_feedback.factor_count
        ),
        config.mixture.coarse_max_iter,
    )
    loadings = problem.orthonormalize_basis(item_scale * basis)

    # Factors of equal strength mix. With the down votes scaled up to the number of likes, opinion cancels and
    # exposure doubles, which separates them again. The down votes' weight is their reliability.
    down_count = problem.down_votes.item_counts.sum()
    reliability = compute_item_weights(down_count / loadings.shape[1], config.prior)
    down_sums = problem.down_votes.sum_over_items(loadings) * likes.item_counts.sum() / down_count
    covariance = problem.compute_voter_scores(loadings).T @ (
        likes.sum_over_items(loadings) + reliability * down_sums
    )
    loadings = loadings @ np.linalg.eigh(covariance + covariance.T).eigenvectors

    covariances, expected, variances = problem.compute_down_covariances(loadings)
    ratios = covariances / np.maximum(expected, covariances).clip(1e-30)
    return loadings, ratios.clip(0) * _compute_garrote_weights(covariances, variances, config)


def _compute_garrote_weights(estimates: Floats, variances: Floats, config: BridgeConfig) -> Floats:
    """Return the weights of the non-negative garrote (Breiman, 1995), from 0 to 1.

    A weight is 0 unless its estimate is significantly positive, and is continuous in the votes.
    """
    weights: Floats = 1 - config.statuses.z_threshold**2 * (variances + 1e-20) / estimates.clip(1e-30) ** 2
    return weights.clip(0)
