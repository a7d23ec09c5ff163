"""The `entropy` method, from Jonathan Warden's article "Improving Bridge-Based Ranking".

The votes are factorised without intercepts: vote = voter factors . item factors. The factors are then
rotated so that the first axis is the direction along which the voters disagree least. On that axis an item's
coordinate is its score, and a voter's is its helpfulness. The other axes are polarities.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from troth.base.model import AlignedModel, Arrays, Model
from troth.bridging.camps import match_axis_signs, split_by_sign
from troth.bridging.fit import RankingMethod, RankSettings, VoteFit
from troth.bridging.methods.als import (
    compute_balancing_matrix,
    compute_packed_outer_products,
    draw_initial_factors,
    solve_ridge_systems,
)
from troth.bridging.methods.axes import EntropyAxisConfig, compute_directional_entropy, compute_entropy_basis
from troth.bridging.methods.cold_start import ColdStartConfig, sum_unknown_votes, sum_voter_features
from troth.bridging.methods.mean import compute_item_means
from troth.bridging.summary import RankMethodSummary
from troth.bridging.votes import VoteMatrices, VoteNetwork, VoteShard
from troth.core.arrays import Floats
from troth.core.convergence import Convergence, iterate_until_converged
from troth.core.errors import InputError, mark_option
from troth.core.intervals import Z_95

_MIN_DIMS = 2  # the common-ground axis and one polarity axis; also the default


@dataclass(frozen=True)
class EntropyConfig:
    """The tuning parameters of `entropy`. Pass an instance to `build_entropy_method`."""

    # The article's coefficient in its loss, sqrt(squared error) + penalty * (sum of squared factors).
    penalty: float = 0.01
    # Sum of squared errors, equal to that of one reversed vote. Without this floor, an exact fit would have
    # no ridge and no unique solution.
    min_squared_error: float = 4.0
    # Weight of the score in a camp's feed, beside 1 for the polarity. The article tilts the feed "a little".
    feed_score_weight: float = 0.3
    # Votes. A new item is shrunk as if this many typical voters had given it the mean score.
    prior_vote_count: float = 2
    # Sweeps, unless the user gives `max_iter`. It only bounds a fit that does not converge.
    max_iter: int = 1000
    # Largest change in an item factor at which the fit stops, unless the user gives `tol`.
    tol: float = 1e-3
    axes: EntropyAxisConfig = field(default_factory=EntropyAxisConfig)
    cold_start: ColdStartConfig = field(default_factory=ColdStartConfig)


@dataclass(frozen=True)
class EntropyParams:
    """The fitted parameters of `entropy`. Column 0 of the factors is the common-ground axis."""

    voter_factors: Floats  # (n_voters, dims)
    item_factors: Floats  # (n_items, dims)
    camp_sides: Floats  # (n_camps,): each camp's sign on the first polarity axis
    ridge: float
    mean_abs_helpfulness: float  # averaged over votes
    score_scale: float  # the score that corresponds to a weighted mean vote of 1
    mean_score: float  # averaged over items

    def to_model(self) -> Model:
        """Return the parameters under their saved keys."""
        rows = {"voters": {"factors": self.voter_factors}, "items": {"factors": self.item_factors}}
        shared_arrays: Arrays = {
            "sides": self.camp_sides,
            "ridge": np.array(self.ridge),
            "helpfulness": np.array(self.mean_abs_helpfulness),
            "scale": np.array(self.score_scale),
            "score": np.array(self.mean_score),
        }
        return Model("entropy", rows, shared_arrays)

    @classmethod
    def from_model(cls, model: Model | AlignedModel) -> "EntropyParams":
        """Read the parameters from their saved keys. An aligned model has zeros for ids that it lacks."""
        return cls(
            voter_factors=model.rows["voters"]["factors"],
            item_factors=model.rows["items"]["factors"],
            camp_sides=model.shared["sides"],
            ridge=float(model.shared["ridge"]),
            mean_abs_helpfulness=float(model.shared["helpfulness"]),
            score_scale=float(model.shared["scale"]),
            mean_score=float(model.shared["score"]),
        )


_DEFAULT_CONFIG = EntropyConfig()


class _FactorizationState(NamedTuple):
    item_factors: Floats
    ridge: float


def build_entropy_method(config: EntropyConfig) -> RankingMethod:
    """Return the `entropy` method, with `config` bound to its fit and score functions."""
    return RankingMethod(
        "entropy",
        partial(fit_entropy, config=config),
        partial(score_by_entropy, config=config),
        "Jonathan Warden's method: common ground is the direction in which voters disagree least.",
        supports_anchors=True,
    )


def fit_entropy(
    votes: VoteNetwork, settings: RankSettings, config: EntropyConfig = _DEFAULT_CONFIG
) -> VoteFit:
    """Factorise the votes, and rotate the factors to the common-ground and polarity axes.

    Anchors can only reverse the common-ground axis. The camps are the two sides of the first polarity axis.
    """
    dims = settings.dims or _MIN_DIMS
    if dims < _MIN_DIMS:
        raise InputError(
            f"The entropy method needs {mark_option('dims')} of at least {_MIN_DIMS}, not {dims}: "
            "one common-ground axis and one polarity axis."
        )
    previous_model = settings.previous_model
    voter_factors, item_factors, ridge, convergence = _factorize_votes(votes, dims, settings, config)

    basis = compute_entropy_basis(voter_factors, item_factors, config.axes)
    if settings.anchors is not None and settings.anchors @ item_factors @ basis[:, 0] < 0:
        basis[:, 0] *= -1
    if previous_model is not None:
        previous_polarity = EntropyParams.from_model(previous_model).item_factors[:, 1:]
        basis[:, 1:] *= match_axis_signs(item_factors @ basis[:, 1:], previous_polarity)
    summary_fields: RankMethodSummary = {
        "dims": dims,
        "entropy": compute_directional_entropy(voter_factors, basis).tolist(),
        "basis": basis.tolist(),
    }
    voter_factors = voter_factors @ basis
    item_factors = item_factors @ basis
    score = item_factors[:, 0]
    helpfulness = voter_factors[:, 0]
    voter_camps, camp_sides = split_by_sign(voter_factors[:, 1], previous_model)

    vote_shares = votes.voter_totals.vote_counts / votes.vote_count
    mean_abs_helpfulness = max(float(vote_shares @ np.abs(helpfulness)), 1e-6)
    mean_square_helpfulness = max(float(vote_shares @ helpfulness**2), 1e-6)
    params = EntropyParams(
        voter_factors=voter_factors,
        item_factors=item_factors,
        camp_sides=camp_sides,
        ridge=ridge,
        mean_abs_helpfulness=mean_abs_helpfulness,
        score_scale=mean_abs_helpfulness / mean_square_helpfulness,
        mean_score=float(score.mean()),
    )
    return VoteFit(
        score,
        feed_scores=_compute_feed_scores(score, item_factors[:, 1], camp_sides, config),
        voter_camps=voter_camps,
        model=params.to_model(),
        item_polarity=item_factors[:, 1:],
        voter_polarity=voter_factors[:, 1:],
        helpfulness=helpfulness,
        convergence=convergence,
        summary_fields=summary_fields,
    )


def score_by_entropy(
    votes: VoteNetwork, settings: RankSettings, model: AlignedModel, config: EntropyConfig
) -> VoteFit:
    """Score items by the article's helpfulness-weighted mean vote, on the scale of the fitted scores.

    The mean is shrunk toward the mean score. The polarity is a ridge regression on the voters' factors.
    """
    params = EntropyParams.from_model(model)
    voter_factors = params.voter_factors
    voter_weights = voter_factors[:, :1] / params.mean_abs_helpfulness
    features = np.hstack(
        [np.abs(voter_weights), voter_weights**2, compute_packed_outer_products(voter_factors)]
    )
    feature_sums, cross_products = sum_voter_features(votes, features, voter_factors)
    abs_weight_sums = feature_sums[:, 0]
    square_weight_sums = feature_sums[:, 1]
    packed_gram = feature_sums[:, 2:]

    unknown_votes = sum_unknown_votes(votes, model, config.cold_start)
    prior_count = config.prior_vote_count
    total_weights = abs_weight_sums + unknown_votes.vote_counts + prior_count
    weighted_vote_sums = cross_products[:, 0] / params.mean_abs_helpfulness + unknown_votes.vote_sums
    score = (params.score_scale * weighted_vote_sums + prior_count * params.mean_score) / total_weights
    weight_norms = np.sqrt(square_weight_sums + unknown_votes.vote_counts + prior_count)
    half_width = Z_95 * params.score_scale * weight_norms / total_weights
    polarity = solve_ridge_systems(packed_gram, cross_products, params.ridge)[:, 1:]
    return VoteFit(
        score,
        low=score - half_width,
        high=score + half_width,
        item_polarity=polarity,
        feed_scores=_compute_feed_scores(score, polarity[:, 0], params.camp_sides, config),
    )


def _compute_feed_scores(
    score: Floats, polarity: Floats, camp_sides: Floats, config: EntropyConfig
) -> Floats:
    """Return each item's polarity toward each camp plus a part of its score, of shape (n_items, n_camps)."""
    return config.feed_score_weight * score[:, None] + np.outer(polarity, camp_sides)


def _factorize_votes(
    votes: VoteNetwork, dims: int, settings: RankSettings, config: EntropyConfig
) -> tuple[Floats, Floats, float, Convergence]:
    """Minimise the article's loss by alternating least squares.

    Return the voter factors, the item factors, the final ridge and the convergence. The factors are in their
    singular basis, in order of decreasing singular value.
    """
    vote_square_sum = votes.shards.sum(_sum_squared_votes)

    def run_sweep(state: _FactorizationState) -> tuple[_FactorizationState, float]:
        packed_gram, cross_products, voter_moment = votes.shards.sum(
            _sweep_shard, compute_packed_outer_products(state.item_factors), state.item_factors, state.ridge
        )
        factors = solve_ridge_systems(packed_gram, cross_products, state.ridge)
        # At the ridge solution, the squared error follows from the normal equations.
        squared_error = (
            vote_square_sum - np.vdot(factors, cross_products) - state.ridge * np.vdot(factors, factors)
        )
        factors = factors @ compute_balancing_matrix(voter_moment, factors.T @ factors)
        max_change = float(np.abs(factors - state.item_factors).max())
        return _FactorizationState(factors, _compute_ridge(squared_error, config)), max_change

    # The first factor starts near the items' mean votes, and the others at random.
    initial_factors = draw_initial_factors(votes, dims) / 2
    initial_factors[:, 0] = initial_factors[:, 0] / 10 + compute_item_means(votes)
    initial_state = _FactorizationState(initial_factors, _compute_ridge(vote_square_sum, config))
    if settings.previous_model is not None:
        previous = EntropyParams.from_model(settings.previous_model)
        if previous.item_factors.shape == initial_factors.shape:
            # A small random part remains, so that an axis that had shrunk to zero can grow again.
            initial_state = _FactorizationState(previous.item_factors + initial_factors / 100, previous.ridge)

    (item_factors, ridge), convergence = iterate_until_converged(
        run_sweep, initial_state, settings.stopping, max_iter=config.max_iter, tol=config.tol
    )
    voter_factors = votes.shards.concat(
        _solve_shard_voters, compute_packed_outer_products(item_factors), item_factors, ridge
    )
    singular_basis = np.linalg.eigh(item_factors.T @ item_factors).eigenvectors[:, ::-1]
    singular_basis = singular_basis * np.where(voter_factors.sum(axis=0) @ singular_basis < 0, -1, 1)
    return voter_factors @ singular_basis, item_factors @ singular_basis, ridge, convergence


def _compute_ridge(squared_error: float, config: EntropyConfig) -> float:
    """Return the ridge at which ridge regression has the same stationary points as the article's loss."""
    return float(2 * config.penalty * np.sqrt(max(squared_error, config.min_squared_error)))


def _sum_squared_votes(shard: VoteShard) -> float:
    return float(np.square(shard.vote_values).sum(dtype=float))


def _solve_shard_voters(
    shard: VoteShard, item_products: Floats, item_factors: Floats, ridge: float
) -> Floats:
    return _solve_voters(shard.matrices, item_products, item_factors, ridge)


def _solve_voters(
    matrices: VoteMatrices, item_products: Floats, item_factors: Floats, ridge: float
) -> Floats:
    """Return the factors of one shard's voters. `item_products` are the items' packed outer products."""
    packed_gram = matrices.transposed_indicators @ item_products
    return solve_ridge_systems(packed_gram, matrices.transposed_values @ item_factors, ridge)


def _sweep_shard(
    shard: VoteShard, item_products: Floats, item_factors: Floats, ridge: float
) -> tuple[Floats, Floats, Floats]:
    """Solve for the shard's voters, and return their terms of three sums.

    These are the items' packed Gram matrices, the items' cross-products, and the voters' second moment.
    """
    matrices = shard.matrices
    voter_factors = _solve_voters(matrices, item_products, item_factors, ridge)
    return (
        matrices.indicators @ compute_packed_outer_products(voter_factors),
        matrices.values @ voter_factors,
        voter_factors.T @ voter_factors,
    )
