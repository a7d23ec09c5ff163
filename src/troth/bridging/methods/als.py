"""Building blocks of alternating least squares, which the matrix factorisation methods share.

A sweep is one pass over the shards. Each shard solves for its own voters given the items, and returns its
terms of the items' normal equations. The driver sums those terms and solves for the items.

A "packed" symmetric matrix is a row that lists the upper triangle column by column.
"""

from functools import cache
from math import sqrt

import numpy as np

from troth.bridging.hashing import compute_item_hashes, hash_to_uniform
from troth.bridging.votes import VoteNetwork
from troth.core.arrays import Floats, Ints

_MAX_VECTORIZED_DIMS = 4  # up to this size, vectorised elimination is faster than one LAPACK call per system
_MIN_EIGENVALUE = 1e-300  # keeps a negative power finite


def draw_initial_factors(votes: VoteNetwork, dims: int) -> Floats:
    """Return uniform values from -1 to 1, of shape (n_items, dims), that depend on no id or row order."""
    item_hashes = compute_item_hashes(votes)
    return np.column_stack([2 * hash_to_uniform(item_hashes, axis) - 1 for axis in range(dims)])


def compute_packed_outer_products(factors: Floats) -> Floats:
    """Return each row's packed outer product with itself. A sum of these rows is a packed Gram matrix.

    `factors` has shape (n, dims), and the result has shape (n, dims * (dims + 1) / 2).
    """
    rows, columns = _get_packed_indices(factors.shape[1])
    products = np.empty((len(factors), len(rows)))
    for packed_index, (row, column) in enumerate(zip(rows, columns, strict=True)):
        np.multiply(factors[:, row], factors[:, column], out=products[:, packed_index])
    return products


def stack_columns(*blocks: Floats | Ints) -> Floats:
    """Join vectors and matrices horizontally in column-major order, since NumPy is slow along short rows."""
    return np.concatenate([block.T if block.ndim == 2 else block[None] for block in blocks], dtype=float).T


def solve_ridge_systems(packed_gram: Floats, cross_products: Floats, ridge: float | Floats) -> Floats:
    """Solve (gram + diag(ridge)) x = cross_products for each row, and return x, of shape (n, dims).

    `ridge` is one penalty, or one for each of the `dims` unknowns.
    """
    dims = cross_products.shape[1]
    rows, columns = _get_packed_indices(dims)
    penalties = np.full(dims, ridge)
    if dims > _MAX_VECTORIZED_DIMS:
        gram = np.empty((len(packed_gram), dims, dims))
        gram[:, rows, columns] = packed_gram
        gram[:, columns, rows] = packed_gram
        return np.linalg.solve(gram + np.diag(penalties), cross_products[..., None])[..., 0]

    # Gaussian elimination on the upper triangle, in which each entry is a vector over all n systems.
    upper = {key: packed_gram[:, index] for index, key in enumerate(zip(rows, columns, strict=True))}
    for pivot, penalty in enumerate(penalties.tolist()):
        upper[pivot, pivot] = upper[pivot, pivot] + penalty
    solution = [cross_products[:, column] for column in range(dims)]
    for pivot in range(dims):
        for row in range(pivot + 1, dims):
            multiplier = upper[pivot, row] / upper[pivot, pivot]
            solution[row] = solution[row] - multiplier * solution[pivot]
            for column in range(row, dims):
                upper[row, column] = upper[row, column] - multiplier * upper[pivot, column]
    # Back substitution.
    for row in reversed(range(dims)):
        for column in range(row + 1, dims):
            solution[row] = solution[row] - upper[row, column] * solution[column]
        solution[row] = solution[row] / upper[row, row]
    return np.array(solution, float).T


def compute_balancing_matrix(voter_moment: Floats, item_moment: Floats) -> Floats:
    """Return the symmetric matrix B for which `items @ B` and `voters @ inv(B)` have equal second moments.

    Both moments have shape (dims, dims). The transformation leaves the predictions unchanged and minimises
    the ridge penalty, which alternating least squares alone approaches only slowly.
    """
    dims = len(item_moment)
    jitter = 1e-12 * (sum(voter_moment.diagonal().tolist() + item_moment.diagonal().tolist()) + 1e-12)
    if dims == 1:
        return np.asarray(((np.maximum(voter_moment, 0) + jitter) / (item_moment + jitter)) ** 0.25)
    if dims == 2:
        return _compute_planar_balancing_matrix(voter_moment, item_moment, jitter)
    item_root, inverse_item_root = _compute_matrix_powers(item_moment + jitter * np.eye(dims), 0.5, -0.5)
    [product_root] = _compute_matrix_powers(
        item_root @ (voter_moment + jitter * np.eye(dims)) @ item_root, 0.5
    )
    return _compute_matrix_powers(inverse_item_root @ product_root @ inverse_item_root, 0.5)[0]


def _compute_planar_balancing_matrix(voter_moment: Floats, item_moment: Floats, jitter: float) -> Floats:
    """Return `compute_balancing_matrix` for two dimensions, in closed form.

    B @ B is the geometric mean of the voters' moment and the inverse of the items'. For 2 x 2 matrices with
    determinant 1, that mean is their sum, scaled to determinant 1, and a square root is the mean with I.
    """

    def normalize_determinant(
        first: float, cross: float, last: float, min_scale: float = jitter
    ) -> tuple[Floats, float]:
        """Return the entries over the determinant's root, and that root, which is at least `min_scale`."""
        scale = sqrt(max(first * last - cross**2, min_scale**2))
        return np.array([first, cross, last]) / scale, scale

    (voter_first, _), (voter_cross, voter_last) = voter_moment.tolist()
    (item_first, _), (item_cross, item_last) = item_moment.tolist()
    voters, voter_scale = normalize_determinant(voter_first + jitter, voter_cross, voter_last + jitter)
    inverse_items, item_scale = normalize_determinant(item_last + jitter, -item_cross, item_first + jitter)
    first, cross, last = (voters + inverse_items).tolist()
    first, cross, last = normalize_determinant(first, cross, last, min_scale=2)[0].tolist()
    scale: float = (voter_scale / item_scale) ** 0.25 / sqrt(first + last + 2)
    return np.asarray(scale * np.array([[first + 1, cross], [cross, last + 1]]))


def choose_axis_signs(voter_polarity: Floats, item_polarity: Floats) -> Floats:
    """Return a sign for each column that makes the polarity of most voters negative.

    A tie is broken by making the voters' mean negative, and then by making the first non-zero item negative.
    """
    voters = np.round(voter_polarity, 6)
    items = np.round(item_polarity, 6)
    axis_count = items.shape[1]
    first_nonzero_item = items[np.argmax(items != 0, axis=0), np.arange(axis_count)]
    voter_mean = np.round(voters.mean(axis=0), 4)
    voter_majority = np.sign(voters).sum(axis=0)
    signs = np.ones(axis_count)
    for criterion in (first_nonzero_item, voter_mean, voter_majority):  # each overrides those before it
        signs = np.where(criterion == 0, signs, -np.sign(criterion))
    return signs


def _compute_matrix_powers(symmetric_matrix: Floats, *exponents: float) -> list[Floats]:
    """Raise a positive semi-definite matrix to each real power, through its eigendecomposition."""
    eigenvalues, eigenvectors = np.linalg.eigh(symmetric_matrix)
    eigenvalues = np.maximum(eigenvalues, _MIN_EIGENVALUE)
    return [eigenvectors * eigenvalues**exponent @ eigenvectors.T for exponent in exponents]


@cache
def _get_packed_indices(dims: int) -> tuple[list[int], list[int]]:
    """Return the row and column of each packed entry. An additional dimension only appends entries."""
    columns, rows = np.tril_indices(dims)
    return rows.tolist(), columns.tolist()
