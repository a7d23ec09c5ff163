"""The basis whose first axis minimises the entropy of the voters' projections."""

import numpy as np
import pytest

from troth.bridging.methods.axes import EntropyAxisConfig, compute_directional_entropy, compute_entropy_basis


@pytest.mark.parametrize("dims", [2, 3, 5])
def test_first_axis_has_minimum_entropy_and_the_others_have_descending_entropy(dims):
    rng = np.random.default_rng(dims)
    independent_factors = rng.normal(0.4, 1, (500, dims)) * rng.uniform(0.3, 2, dims)
    voter_factors = independent_factors @ rng.normal(size=(dims, dims))
    basis = compute_entropy_basis(voter_factors, rng.normal(size=(9, dims)), EntropyAxisConfig())
    axis_entropies = compute_directional_entropy(voter_factors, basis)
    random_entropies = compute_directional_entropy(voter_factors, rng.normal(size=(dims, 3000)))
    assert basis.T @ basis == pytest.approx(np.eye(dims))
    assert axis_entropies[0] <= random_entropies.min() + 1e-3
    assert (np.diff(axis_entropies[1:]) <= 1e-9).all()
    assert (voter_factors @ basis[:, 0]).mean() > 0


def test_flat_minimum_resolves_to_its_midpoint():
    voter_factors = np.array([[1.0, 0.3], [1.0, -0.3]] * 10)
    basis = compute_entropy_basis(voter_factors, np.eye(2), EntropyAxisConfig())
    assert basis[:, 0] == pytest.approx([1, 0], abs=1e-6)
