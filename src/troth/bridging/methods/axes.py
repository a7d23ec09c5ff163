"""Finds the common-ground axis and the polarity axes of a factorisation, by Warden's entropy criterion."""

from dataclasses import dataclass

import numpy as np

from troth.bridging.methods.als import choose_axis_signs
from troth.core.arrays import Floats

_MAX_NEWTON_STEPS = 100
_MIN_SQUARED_STEP = 1e-16  # Newton's method stops at this squared step length
_RIDGE = 1e-9  # pulls the solution toward the voters' mean along directions in which no voter varies


@dataclass(frozen=True)
class EntropyAxisConfig:
    """The search for the direction of minimum entropy."""

    # Fraction of the voters' mean projection by which |z| is smoothed. It barely moves a sharp minimum, and
    # makes a flat minimum unique.
    smoothing: float = 0.01
    # Norm of the voters' mean over their root mean square norm. Below it, they cancel in every direction.
    min_relative_mean: float = 1e-3


def compute_directional_entropy(voter_factors: Floats, directions: Floats) -> Floats:
    """Return the voters' disagreement along each direction, in bits.

    It is the binary entropy of the share of the absolute projections that is on the positive side.
    `voter_factors` has shape (n_voters, dims), and `directions` has shape (dims, n_directions).
    """
    projections = voter_factors @ directions
    total_mass = np.abs(projections).sum(axis=0)
    positive_share = 0.5 + projections.sum(axis=0) / (2 * np.maximum(total_mass, 1e-300))
    positive_share = np.clip(positive_share, 1e-12, 1 - 1e-12)
    negative_share = 1 - positive_share
    entropy: Floats = -positive_share * np.log2(positive_share) - negative_share * np.log2(negative_share)
    return entropy


def compute_entropy_basis(voter_factors: Floats, item_factors: Floats, config: EntropyAxisConfig) -> Floats:
    """Return an orthonormal basis of shape (dims, dims) for the factors.

    Column 0 is the common-ground axis, which has the minimum entropy and points toward the voters' mean. The
    other columns are the polarity axes, in order of decreasing entropy.
    """
    voter_mean = voter_factors.mean(axis=0)
    second_moment = voter_factors.T @ voter_factors / len(voter_factors)
    last_axes = []  # holds the polarity axis along which the voters' mean is not 0, if there is one
    if voter_mean @ voter_mean <= config.min_relative_mean**2 * np.trace(second_moment):
        # The entropy is one bit in every direction, so use the direction of least variance.
        common_axis = np.linalg.eigh(second_moment).eigenvectors[:, 0]
    else:
        common_axis = _minimize_entropy(voter_factors, voter_mean, config.smoothing)
        residual_mean = voter_mean - common_axis * (voter_mean @ common_axis)
        if residual_mean @ residual_mean > 1e-12 * (voter_mean @ voter_mean):
            last_axes.append(residual_mean / np.linalg.norm(residual_mean))

    # Every direction orthogonal to the voters' mean has one bit, so those are ordered by decreasing variance.
    complement = _compute_orthogonal_complement(np.column_stack([common_axis, *last_axes]))
    complement = complement @ np.linalg.eigh(complement.T @ second_moment @ complement).eigenvectors[:, ::-1]
    polarity_axes = np.column_stack([complement, *last_axes])
    signs = choose_axis_signs(voter_factors @ polarity_axes, item_factors @ polarity_axes)
    if not last_axes and voter_mean @ common_axis <= 0:
        common_axis = -common_axis
    return np.column_stack([common_axis, polarity_axes * signs])


def _minimize_entropy(voter_factors: Floats, voter_mean: Floats, smoothing: float) -> Floats:
    """Return the unit direction of minimum entropy.

    With z the voters' projections, this is equivalent to minimising mean(|z|) subject to mean(z) = 1. That
    problem is convex, and is solved by Newton's method with backtracking. |z| is replaced by
    sqrt(z^2 + smoothing^2), which on a plateau selects the direction that keeps the voters furthest from 0.
    """
    # The direction is `mean_axis + complement @ shift`, so z = `offsets + design @ shift` has mean 1.
    mean_norm = np.linalg.norm(voter_mean)
    mean_axis = voter_mean / mean_norm
    complement = _compute_orthogonal_complement(voter_mean[:, None])
    offsets = voter_factors @ mean_axis / mean_norm
    design = voter_factors @ complement / mean_norm
    voter_count = len(voter_factors)

    def compute_loss(shift: Floats) -> float:
        magnitudes = np.sqrt((offsets + design @ shift) ** 2 + smoothing**2)
        return float(magnitudes.mean() + _RIDGE * shift @ shift / 2)

    shift = np.zeros(complement.shape[1])
    for _ in range(_MAX_NEWTON_STEPS):
        projections = offsets + design @ shift
        magnitudes = np.sqrt(projections**2 + smoothing**2)
        gradient = (projections / magnitudes) @ design / voter_count + _RIDGE * shift
        curvatures = smoothing**2 / (magnitudes * magnitudes * magnitudes)
        hessian = (design.T * curvatures) @ design / voter_count + _RIDGE * np.eye(len(shift))
        step = np.linalg.solve(hessian, gradient)
        loss = magnitudes.mean() + _RIDGE * shift @ shift / 2
        while step @ step > _MIN_SQUARED_STEP and compute_loss(shift - step) > loss:
            step /= 4
        shift = shift - step
        if step @ step <= _MIN_SQUARED_STEP:
            break
    direction: Floats = mean_axis + complement @ shift
    return direction / np.linalg.norm(direction)


def _compute_orthogonal_complement(columns: Floats) -> Floats:
    """Return an orthonormal basis of the vectors that are orthogonal to the independent `columns`."""
    return np.linalg.svd(columns)[0][:, columns.shape[1] :]
