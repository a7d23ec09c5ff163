"""The linear algebra of alternating least squares."""

import numpy as np
import pytest

from troth.bridging.methods.als import (
    compute_balancing_matrix,
    compute_packed_outer_products,
    solve_ridge_systems,
)


@pytest.mark.parametrize("dims", [1, 2, 3, 4, 6])
def test_ridge_solver_matches_numpy(dims):
    factors, cross_products = np.random.default_rng(dims).normal(size=(2, 7, dims))
    expected = [
        np.linalg.solve(np.outer(row_factors, row_factors) + 0.3 * np.eye(dims), row_products)
        for row_factors, row_products in zip(factors, cross_products, strict=True)
    ]
    solutions = solve_ridge_systems(compute_packed_outer_products(factors), cross_products, 0.3)
    assert solutions == pytest.approx(np.array(expected))


@pytest.mark.parametrize("dims", [1, 2, 3])
@pytest.mark.parametrize("last_axis_scale", [1, 1e-3])
def test_balancing_equalizes_the_second_moments(dims, last_axis_scale):
    rng = np.random.default_rng(dims)
    voters = rng.normal(size=(30, dims)) @ rng.normal(size=(dims, dims))
    items = 5 * rng.normal(size=(20, dims)) @ rng.normal(size=(dims, dims))
    items[:, -1] *= last_axis_scale
    balancing = compute_balancing_matrix(voters.T @ voters, items.T @ items)
    balanced_voters = voters @ np.linalg.inv(balancing)
    balanced_items = items @ balancing
    np.testing.assert_allclose(balancing, balancing.T, rtol=1e-6)
    assert np.linalg.eigvalsh(balancing).min() > 0
    np.testing.assert_allclose(
        balanced_voters.T @ balanced_voters, balanced_items.T @ balanced_items, rtol=1e-2
    )


@pytest.mark.parametrize("scale", [0, 1e-30, 1, 1e12])
def test_balancing_of_equal_singular_moments_is_the_identity(scale):
    moment = scale * np.outer([1, 0.3], [1, 0.3])
    np.testing.assert_allclose(compute_balancing_matrix(moment, moment), np.eye(2), atol=1e-3)
