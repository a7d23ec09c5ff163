"""The cross-validated ridge regression, against a direct solution."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from troth.core.executor import ThreadExecutor
from troth.truth.features import ridge
from troth.truth.features.config import FeatureConfig


@pytest.mark.parametrize("to_matrix", [np.asarray, csr_array])
@pytest.mark.parametrize("feature_count", [5, 80])
def test_held_out_scores_equal_those_of_the_normal_equations(to_matrix, feature_count, monkeypatch):
    monkeypatch.setattr(ridge, "_BLOCK_ROWS", 25)
    rng = np.random.default_rng(0)
    features = rng.random((60, feature_count), np.float32)
    targets = rng.dirichlet(np.ones(3), 60)
    config = replace(FeatureConfig(), penalties=(2,), tolerance=1e-5)
    fit = ridge.fit_ridge(to_matrix(features), targets, ThreadExecutor(2), config)

    folds = ridge._assign_folds(features, targets, 10)
    centered = features - features.mean(axis=0)
    expected = np.zeros_like(targets)
    mean_scores = np.zeros_like(targets)
    for fold in range(10):
        training = centered[folds != fold]
        right_sides = training.T @ (targets - targets.mean(axis=0))[folds != fold]
        scores = centered @ np.linalg.solve(training.T @ training + 2 * np.eye(feature_count), right_sides)
        expected[folds == fold] = scores[folds == fold]
        mean_scores += scores / 10
    np.testing.assert_allclose(fit.held_out_scores, expected, atol=1e-4)
    np.testing.assert_allclose(features @ fit.coefficients + fit.intercepts, mean_scores, atol=1e-4)
