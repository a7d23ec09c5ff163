import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.linalg import lsqr

from troth.core.least_squares import solve_sparse_ridge


@pytest.mark.parametrize("shape", [(200, 30), (30, 200)])
@pytest.mark.parametrize("tolerance", [1e-3, 1e-10])
def test_sparse_ridge_matches_lsqr(shape, tolerance):
    rng = np.random.default_rng(0)
    matrix = csr_array(rng.normal(size=shape) * (rng.random(shape) < 0.2))
    targets = rng.normal(size=shape[0])
    expected = lsqr(matrix, targets, damp=2, atol=tolerance, btol=tolerance)[0]
    assert solve_sparse_ridge(matrix, targets, 4, tolerance) == pytest.approx(expected, abs=1e-8)


def test_zero_targets_give_a_zero_solution():
    assert solve_sparse_ridge(csr_array(np.eye(3)), np.zeros(3), 1, 1e-3).tolist() == [0, 0, 0]
