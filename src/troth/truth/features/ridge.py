"""Ridge regression of soft labels on features, with held-out scores from cross-validation.

With X (n_objects, n_features) and Y (n_objects, n_labels) centered, the coefficients W_f of fold f solve

    (X' M_f X + penalty * I) W_f = X' M_f Y,

where the diagonal matrix M_f selects the objects outside fold f. Conjugate gradients solve all folds and
labels at once, starting from the solution for the previous penalty. On text, the scores are as accurate as
those of a logistic regression once they are scaled to log-odds, and take a fraction of the time.

Coefficients have shape (n_features, n_folds, n_labels). X is never centered in place, so it can be sparse.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from troth.core.arrays import Floats, Ints, Sparse, iter_slices
from troth.core.executor import Shards, ThreadExecutor
from troth.core.progress import report_progress
from troth.truth.features.config import FeatureConfig

FeatureMatrix: TypeAlias = "Floats | Sparse"  # (n_objects, n_features), of float32

_BLOCK_ROWS = 1 << 14  # objects that one thread multiplies at a time
_MAX_GRAM_FEATURES = 2048  # up to this width, each fold's X' M_f X is formed once; 16 MiB each


class RidgeFit(NamedTuple):
    """The scores of a new object are `features @ coefficients + intercepts`."""

    coefficients: Floats  # (n_features, n_labels); the mean over the folds
    intercepts: Floats  # (n_labels,)
    held_out_scores: Floats  # (n_objects, n_labels); each from the fold that excludes the object


class _RowBlock(NamedTuple):
    """Consecutive objects of the training set."""

    features: FeatureMatrix
    folds: Ints  # (n_rows,)
    targets: Floats  # (n_rows, n_labels); centered
    feature_means: Floats  # (n_features,); over all blocks


def choose_fold_count(object_count: int, config: FeatureConfig) -> int:
    return min(max(config.fold_object_budget // object_count, config.min_fold_count), config.max_fold_count)


def fit_ridge(
    features: FeatureMatrix, targets: Floats, executor: ThreadExecutor, config: FeatureConfig
) -> RidgeFit:
    """Fit `targets` (n_objects, n_labels) with the penalty whose held-out scores correlate best with them."""
    object_count, feature_count = features.shape
    fold_count = choose_fold_count(object_count, config)
    folds = _assign_folds(features, targets, fold_count)
    centered_targets = (targets - targets.mean(axis=0)).astype(np.float32)
    means = np.asarray(features.sum(axis=0, dtype=np.float64) / object_count, np.float32)
    blocks = Shards[_RowBlock](
        executor,
        [
            _RowBlock(features[rows], folds[rows], centered_targets[rows], means)
            for rows in iter_slices(object_count, _BLOCK_ROWS)
        ],
    )
    is_narrow = isinstance(features, np.ndarray) and feature_count <= min(object_count, _MAX_GRAM_FEATURES)
    gram_matrices = blocks.sum(_compute_gram_matrices, fold_count) if is_narrow else None

    def multiply_by_gram(coefficients: Floats) -> Floats:
        if gram_matrices is None:
            return blocks.sum(_multiply_by_block_gram, coefficients)
        product: Floats = (gram_matrices @ coefficients.swapaxes(0, 1)).swapaxes(0, 1)
        return product

    right_sides = blocks.sum(_project_targets, fold_count)
    coefficients = best_coefficients = np.zeros_like(right_sides)
    best_scores = np.zeros(targets.shape)
    best_correlation = -np.inf
    for step, penalty in enumerate(config.penalties):
        report_progress("Training on the features", step + 1)
        coefficients = _solve_conjugate_gradients(
            multiply_by_gram, right_sides, coefficients, penalty, config
        )
        scores = blocks.concat(_compute_held_out_scores, coefficients).astype(float)
        correlation = (scores * centered_targets).sum() / (np.linalg.norm(scores) + 1e-30)  # up to a factor
        if correlation <= best_correlation:
            break
        best_correlation = correlation
        best_coefficients = coefficients
        best_scores = scores
    mean_coefficients = best_coefficients.mean(axis=1)
    return RidgeFit(mean_coefficients, -means @ mean_coefficients, best_scores)


def _assign_folds(features: FeatureMatrix, targets: Floats, fold_count: int) -> Ints:
    """Return a pseudo-random fold for each object, from its content and not from its id or row.

    The folds must not be stratified. If similar objects of one label were spread evenly over them, every
    training set would have those objects' own label shares, and useless features would appear to predict.
    """
    rng = np.random.default_rng(0)
    direction = rng.random(int(features.shape[1])).astype(np.float32)
    order = np.lexsort((targets.max(axis=1), targets.argmax(axis=1), features @ direction))
    folds = np.empty(len(order), np.int32)
    folds[order] = rng.permutation(len(order)) % fold_count
    return folds


def _solve_conjugate_gradients(
    multiply_by_gram: Callable[[Floats], Floats],
    right_sides: Floats,
    initial: Floats,
    penalty: float,
    config: FeatureConfig,
) -> Floats:
    """Solve the module's equations from `initial`, with a step size for each fold and label.

    SciPy's solver takes one right-hand side, and so would read the features once for each fold and label.
    """

    def compute_inner_products(left: Floats, right: Floats) -> Floats:
        products: Floats = np.einsum("dfk,dfk->fk", left, right) + np.float32(1e-30)
        return products

    solution = initial.copy()
    residual = right_sides - multiply_by_gram(solution) - penalty * solution
    direction = residual.copy()
    squared_norms = compute_inner_products(residual, residual)
    thresholds = config.tolerance**2 * compute_inner_products(right_sides, right_sides) + 1e-20
    for _ in range(config.max_iterations):
        is_active = squared_norms > thresholds
        if not is_active.any():
            break
        product = multiply_by_gram(direction) + penalty * direction
        step_sizes = is_active * squared_norms / compute_inner_products(direction, product)
        solution += step_sizes * direction
        residual -= step_sizes * product
        previous_norms = squared_norms
        squared_norms = compute_inner_products(residual, residual)
        direction *= is_active * squared_norms / previous_norms
        direction += residual
    return solution


def _compute_scores(block: _RowBlock, coefficients: Floats) -> Floats:
    """Return X W_f for every fold, of shape (n_rows, n_folds, n_labels)."""
    feature_count, fold_count, label_count = coefficients.shape
    columns = coefficients.reshape(feature_count, fold_count * label_count)
    scores: Floats = block.features @ columns - block.feature_means @ columns
    return scores.reshape(-1, fold_count, label_count)


def _project_training_rows(block: _RowBlock, values: Floats) -> Floats:
    """Return X' M_f `values` for every fold. `values` (n_rows, n_folds, n_labels) is overwritten."""
    row_count, fold_count, label_count = values.shape
    values[np.arange(row_count), block.folds] = 0
    columns = values.reshape(row_count, -1)
    projection: Floats = block.features.T @ columns
    projection -= np.outer(block.feature_means, columns.sum(axis=0))
    return projection.reshape(-1, fold_count, label_count)


def _project_targets(block: _RowBlock, fold_count: int) -> Floats:
    return _project_training_rows(block, np.repeat(block.targets[:, None], fold_count, axis=1))


def _multiply_by_block_gram(block: _RowBlock, coefficients: Floats) -> Floats:
    return _project_training_rows(block, _compute_scores(block, coefficients))


def _compute_held_out_scores(block: _RowBlock, coefficients: Floats) -> Floats:
    return _compute_scores(block, coefficients)[np.arange(len(block.folds)), block.folds]


def _compute_gram_matrices(block: _RowBlock, fold_count: int) -> Floats:
    """Return X' M_f X for every fold, of shape (n_folds, n_features, n_features), for dense features."""
    fold_rows = (block.features[block.folds == fold] - block.feature_means for fold in range(fold_count))
    fold_grams = np.stack([rows.T @ rows for rows in fold_rows])
    gram_matrices: Floats = fold_grams.sum(axis=0) - fold_grams
    return gram_matrices
