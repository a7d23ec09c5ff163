"""The `entropy` method, against dense alternating least squares and a grid search."""

import numpy as np
import pytest

import troth


def solve_dense_ridge(vote_matrix, column_factors, ridge):
    """Regress each row's non-zero votes on `column_factors`, and return the coefficients."""
    row_factors = []
    for row_votes in vote_matrix:
        design = column_factors[row_votes != 0]
        gram = design.T @ design + ridge * np.eye(design.shape[1])
        row_factors.append(np.linalg.solve(gram, column_factors.T @ row_votes))
    return np.array(row_factors)


def compute_positive_share(projections):
    """Return the share of each column's absolute sum that is on the positive side."""
    return projections.clip(0).sum(axis=0) / np.abs(projections).sum(axis=0)


def test_fit_matches_dense_least_squares_and_a_grid_search(sharded_votes, vote_matrix):
    item_factors = np.random.default_rng(0).normal(size=(vote_matrix.shape[1], 2))
    ridge = 1.0
    for _ in range(400):
        voter_factors = solve_dense_ridge(vote_matrix, item_factors, ridge)
        item_factors = solve_dense_ridge(vote_matrix.T, voter_factors, ridge)
        residuals = vote_matrix - voter_factors @ item_factors.T
        ridge = 0.02 * np.linalg.norm(residuals[vote_matrix != 0])
    angles = np.radians(np.arange(0, 360, 0.1))
    directions = np.stack([np.cos(angles), np.sin(angles)])
    max_positive_share = compute_positive_share(voter_factors @ directions).max()

    ranking = troth.rank(sharded_votes, "entropy")
    fitted_items = ranking.items.sort("item").select("score", "polarity_1").to_numpy()
    fitted_voters = ranking.voters.sort("voter").select("helpfulness", "polarity_1").to_numpy()
    assert fitted_voters @ fitted_items.T == pytest.approx(voter_factors @ item_factors.T, abs=0.02)
    assert compute_positive_share(fitted_voters[:, 0]) == pytest.approx(max_positive_share, abs=1e-3)
