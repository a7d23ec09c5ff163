"""Computes display coordinates of voters and items, along the score and along the axes of disagreement."""

from typing import NamedTuple

import numpy as np

from troth.base.model import AlignedModel
from troth.bridging.camps import match_axis_signs
from troth.bridging.methods.als import choose_axis_signs, compute_packed_outer_products, solve_ridge_systems
from troth.bridging.methods.bridge.config import BridgeConfig
from troth.bridging.methods.bridge.parameters import BridgeParams
from troth.bridging.votes import VoteNetwork, VoteShard
from troth.core.arrays import Floats


class PolarityProjection(NamedTuple):
    """The voters' coordinates, and the map that gives any item's."""

    helpfulness: Floats  # (n_voters,): the slope of the voter's votes on the standardised score
    voter_polarity: Floats  # (n_voters, n_axes): 0 is the mean of the camps' centres
    polarity_map: Floats  # (n_camps + 1, n_axes): from mean votes to polarity; the last row is the intercept


def fit_polarity_projection(
    votes: VoteNetwork,
    membership: Floats,
    mean_votes: Floats,
    camp_weights: Floats,
    dims: int | None,
    previous_model: AlignedModel | None,
    config: BridgeConfig,
) -> PolarityProjection:
    """Find the polarity axes, and regress each voter's votes on the items' coordinates.

    The axes are the principal components of the contrasts between the camps that have weight. An item's
    coordinates are its weighted mean vote and its position on each axis, all standardised. `dims` limits the
    number of coordinates. Each axis keeps its sign from `previous_model`, or else most voters are negative.
    """
    has_weight = camp_weights > 0
    overall_means = mean_votes.mean(axis=0)
    centered = mean_votes - overall_means
    covariance = centered.T @ centered / len(mean_votes) + 1e-9 * np.eye(len(camp_weights))

    # Column 0 of `basis` gives the score from the mean votes, and each other column gives a polarity.
    axis_count = min(has_weight.sum() - 1, config.projection.default_axis_count if dims is None else dims - 1)
    contrast_projector = np.diag(has_weight) - np.outer(has_weight, has_weight) / has_weight.sum()
    eigenvectors = np.linalg.eigh(contrast_projector @ covariance @ contrast_projector).eigenvectors
    axes = contrast_projector @ eigenvectors[:, ::-1][:, :axis_count]
    basis = np.column_stack([camp_weights, axes])
    basis /= np.sqrt(np.diag(basis.T @ covariance @ basis))
    item_coordinates = centered @ basis

    # A camp's centre is the regression of its mean votes on the items' coordinates.
    gram = basis.T @ covariance @ basis + 1e-6 * np.eye(axis_count + 1)
    camp_centers = np.linalg.solve(gram, basis.T @ covariance).T
    vote_offsets = mean_votes @ camp_weights - centered @ camp_weights  # the mean score, for every item
    voter_coordinates = votes.shards.concat(
        _regress_shard_voters,
        membership,
        camp_centers,
        item_coordinates,
        vote_offsets,
        config.statuses.min_vote_count,  # fewer votes cannot show that a voter differs from the camp
    )
    voter_polarity = voter_coordinates[:, 1:] - camp_centers[has_weight, 1:].mean(axis=0)

    item_polarity = item_coordinates[:, 1:]
    signs = choose_axis_signs(voter_polarity, item_polarity)
    if previous_model is not None:
        signs *= match_axis_signs(
            item_polarity * signs, BridgeParams.from_model(previous_model).item_polarity
        )
    polarity_slopes = basis[:, 1:] * signs
    polarity_map = np.vstack([polarity_slopes, -overall_means @ polarity_slopes])
    return PolarityProjection(voter_coordinates[:, 0], voter_polarity * signs, polarity_map)


def _regress_shard_voters(
    shard: VoteShard,
    membership: Floats,
    camp_centers: Floats,
    item_coordinates: Floats,
    vote_offsets: Floats,
    ridge: float,
) -> Floats:
    """Return each voter's coefficients in a ridge regression of (vote - offset) on `item_coordinates`.

    The coefficients are shrunk toward the centre of the voter's camp. The shape is (n_voters, n_coordinates).
    `camp_centers` is (n_camps, n_coordinates), `item_coordinates` (n_items, n_coordinates), and
    `vote_offsets` (n_items,).
    """
    coordinate_count = item_coordinates.shape[1]
    sums = shard.build_matrix().T @ np.hstack(
        [compute_packed_outer_products(item_coordinates), item_coordinates * vote_offsets[:, None]]
    )
    packed_gram = sums[:, :-coordinate_count]
    cross_products = shard.build_matrix(shard.vote_values).T @ item_coordinates - sums[:, -coordinate_count:]
    prior_term = ridge * membership[shard.voter_slice] @ camp_centers
    return solve_ridge_systems(packed_gram, cross_products + prior_term, ridge)
