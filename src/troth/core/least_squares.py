"""Sparse ridge regression, without `scipy.sparse.linalg`, whose import takes longer than a small fit."""

import numpy as np

from troth.core.arrays import Floats, Sparse


def solve_sparse_ridge(matrix: Sparse, targets: Floats, ridge: float, tolerance: float) -> Floats:
    """Minimise |targets - matrix @ x|^2 + ridge * |x|^2 by conjugate gradients on the normal equations.

    The iteration stops when |gradient| <= tolerance * |matrix| * sqrt(loss), which is the rule of LSQR (Paige
    and Saunders, 1982). |matrix|^2 is estimated by the trace of the Lanczos matrix.
    """
    transpose = matrix.T
    solution = np.zeros(matrix.shape[1])
    residuals = targets
    direction = transpose @ residuals
    gradient_square = direction @ direction
    trace = 0.0
    carry = 0.0  # the previous iteration's term in the next diagonal entry of the Lanczos matrix
    for _ in range(2 * len(solution)):
        loss = residuals @ residuals + ridge * (solution @ solution)
        if gradient_square <= tolerance**2 * trace * loss:
            break
        product = matrix @ direction
        step_size = gradient_square / (product @ product + ridge * (direction @ direction))
        solution += step_size * direction
        residuals = residuals - step_size * product
        gradient = transpose @ residuals - ridge * solution
        momentum = gradient @ gradient / gradient_square
        trace += 1 / step_size + carry
        carry = momentum / step_size
        gradient_square *= momentum
        direction = gradient + momentum * direction
    return solution
