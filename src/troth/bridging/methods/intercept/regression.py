"""The ridge regression of one side (the voters or the items) on the fixed parameters of the other side."""

from typing import NamedTuple

import numpy as np

from troth.bridging.methods.als import compute_packed_outer_products, solve_ridge_systems, stack_columns
from troth.bridging.methods.cold_start import sum_voter_features
from troth.bridging.votes import VoteNetwork, VoteShard, VoteTotals
from troth.core.arrays import Bools, Floats, Ints
from troth.core.intervals import Z_95


class SideParams(NamedTuple):
    """The parameters of some voters, or of some items."""

    factors: Floats  # (n, dims)
    intercepts: Floats  # (n,)
    global_intercept: float

    def select_rows(self, row_mask: Bools) -> "SideParams":
        return SideParams(self.factors[row_mask], self.intercepts[row_mask], self.global_intercept)

    def replace_rows(self, row_mask: Bools, replacement: "SideParams") -> "SideParams":
        """Return a copy in which the rows in `row_mask` are those of `replacement`."""
        factors = self.factors.copy()
        intercepts = self.intercepts.copy()
        factors[row_mask] = replacement.factors
        intercepts[row_mask] = replacement.intercepts
        return SideParams(factors, intercepts, self.global_intercept)


class RegressionFeatures(NamedTuple):
    """Features of the fixed side. Their sums over votes give the other side's normal equations."""

    unweighted: Floats  # columns: packed outer product of the factors, factors, factors * offset, offset
    vote_weighted: Floats  # the factors; in a sum, each row is multiplied by the vote


def build_regression_features(side: SideParams) -> RegressionFeatures:
    """Return the features of each row of `side`.

    A rating is vote / 2 + 1 / 2, so the regression's response is vote / 2 - offset, where the offset is the
    row's intercept plus the global intercept minus 1 / 2.
    """
    offsets = (side.intercepts + (side.global_intercept - 0.5))[:, None]
    factors = side.factors
    unweighted = np.concatenate(
        [compute_packed_outer_products(factors), factors, factors * offsets, offsets], axis=1
    )
    return RegressionFeatures(unweighted, factors)


def sum_weighted_features(
    votes: VoteNetwork, voters: SideParams, voter_weights: Floats
) -> tuple[RegressionFeatures, Floats, Floats]:
    """Return each item's weighted sums of its voters' features, of its number of votes, and of its votes."""
    features = build_regression_features(voters)
    weights = voter_weights[:, None]
    unweighted_sums, vote_weighted_sums = sum_voter_features(
        votes,
        np.hstack([weights * features.unweighted, weights]),
        np.hstack([weights * features.vote_weighted, weights]),
    )
    feature_sums = RegressionFeatures(unweighted_sums[:, :-1], vote_weighted_sums[:, :-1])
    return feature_sums, unweighted_sums[:, -1], vote_weighted_sums[:, -1]


def build_normal_equations(
    feature_sums: RegressionFeatures, vote_counts: Floats | Ints, vote_sums: Floats
) -> tuple[Floats, Floats]:
    """Return each row's packed Gram matrix and cross-products. The unknowns are (factors, intercept)."""
    unknown_count = feature_sums.vote_weighted.shape[1] + 1
    cross_products = stack_columns(feature_sums.vote_weighted, vote_sums)
    cross_products /= 2
    for column in range(-unknown_count, 0):
        cross_products[:, column] -= feature_sums.unweighted[:, column]
    return stack_columns(feature_sums.unweighted[:, :-unknown_count], vote_counts), cross_products


def compute_intercept_half_widths(packed_gram: Floats, ridge: Floats) -> Floats:
    """Return half the width of each row's 95% interval for the intercept.

    The variance is the last diagonal entry of the inverse of the regularised Gram matrix, times the variance
    of a rating. A rating from 0 to 1 has a standard deviation of at most 1/2.
    """
    intercept_selector = np.broadcast_to(np.eye(len(ridge))[-1], (len(packed_gram), len(ridge)))
    half_widths: Floats = (
        Z_95 / 2 * np.sqrt(solve_ridge_systems(packed_gram, intercept_selector, ridge)[:, -1])
    )
    return half_widths


def solve_side(
    feature_sums: RegressionFeatures, totals: VoteTotals, global_intercept: float, ridge: Floats
) -> SideParams:
    """Return the ridge estimates of one side, given the sums of the other side's features."""
    packed_gram, cross_products = build_normal_equations(feature_sums, totals.vote_counts, totals.vote_sums)
    solution = solve_ridge_systems(packed_gram, cross_products, ridge)
    return SideParams(solution[:, :-1], solution[:, -1], global_intercept)


def select_shard_totals(shard: VoteShard, voter_totals: VoteTotals) -> VoteTotals:
    """Return the rows of `voter_totals` that belong to the shard's voters."""
    return VoteTotals._make(column[shard.voter_slice] for column in voter_totals)


def run_shard_sweep(
    shard: VoteShard,
    voter_totals: VoteTotals,
    item_features: RegressionFeatures,
    global_intercept: float,
    voter_ridge: Floats,
) -> tuple[RegressionFeatures, Floats]:
    """Solve for the shard's voters, and return two sums over them.

    These are their features summed by item, and the sum of the outer products of (factors, intercept, 1).
    """
    matrices = shard.matrices
    voters = solve_side(
        RegressionFeatures(
            matrices.transposed_indicators @ item_features.unweighted,
            matrices.transposed_values @ item_features.vote_weighted,
        ),
        voter_totals,
        global_intercept,
        voter_ridge,
    )
    voter_features = build_regression_features(voters)
    feature_sums = RegressionFeatures(
        matrices.indicators @ voter_features.unweighted, matrices.values @ voter_features.vote_weighted
    )
    augmented = stack_columns(voters.factors, voters.intercepts, np.ones(shard.voter_count))
    return feature_sums, augmented.T @ augmented


def solve_voters_with_error(
    shard: VoteShard, voter_totals: VoteTotals, item_features: RegressionFeatures, voter_ridge: Floats
) -> tuple[Floats, Floats]:
    """Return the shard's voters as rows of (factors, intercept), and its squared error, of shape (1,)."""
    feature_sums = RegressionFeatures(
        shard.build_matrix().T @ item_features.unweighted,
        shard.build_matrix(shard.vote_values).T @ item_features.vote_weighted,
    )
    packed_gram, cross_products = build_normal_equations(
        feature_sums, voter_totals.vote_counts, voter_totals.vote_sums
    )
    solution = solve_ridge_systems(packed_gram, cross_products, voter_ridge)
    # At the ridge solution, the squared error follows from the normal equations.
    item_offsets = item_features.unweighted[:, -1]
    responses = shard.vote_values / 2 - np.repeat(item_offsets, np.diff(shard.item_offsets))
    squared_error = responses @ responses - (solution * (cross_products + voter_ridge * solution)).sum()
    return solution, np.array([squared_error])
