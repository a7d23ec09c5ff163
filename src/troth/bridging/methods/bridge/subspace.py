"""Subspace iteration, for the leading eigenvectors of a matrix that is known only by its products."""

from collections.abc import Callable

import numpy as np

from troth.core.arrays import Floats


def build_cosine_basis(positions: Floats, component_count: int) -> Floats:
    """Return a start of shape (n, component_count) for `positions`, which are n values from 0 to 1.

    It is a continuous function of `positions`, so that one more vote hardly changes the result. The noise
    only separates equal positions.
    """
    basis: Floats = np.cos(np.outer(positions, np.arange(1, component_count + 1)) * np.pi)
    return basis + 1e-6 * np.random.default_rng(0).normal(size=basis.shape)


def find_leading_subspace(
    multiply: Callable[[Floats], Floats], initial_basis: Floats, iteration_count: int
) -> Floats:
    """Return an orthonormal basis of the leading eigenspace. `multiply` applies the symmetric matrix."""
    basis = initial_basis
    for _ in range(iteration_count):
        basis = np.linalg.qr(multiply(basis))[0]
    return basis
