"""The `intercept` method, against a general-purpose minimiser of its loss."""

import numpy as np
import pytest
from scipy.optimize import minimize

import troth
from tests.support.ranking_metrics import get_item_column


def test_fit_reaches_the_minimum_of_the_published_loss(sharded_votes, vote_matrix):
    voter_count, item_count = vote_matrix.shape
    ratings = (vote_matrix + 1) / 2
    block_ends = np.cumsum([1, voter_count, item_count, voter_count, item_count])

    def compute_loss(parameters):
        blocks = np.split(parameters, block_ends[:-1])
        global_intercept, voter_intercepts, item_intercepts, voter_factors, item_factors = blocks
        intercept_sums = global_intercept + voter_intercepts[:, None] + item_intercepts
        residuals = (ratings - intercept_sums - np.outer(voter_factors, item_factors))[vote_matrix != 0]
        mean_squares = [(block**2).mean() for block in blocks]
        return (residuals**2).mean() + 0.15 * sum(mean_squares[:3]) + 0.03 * sum(mean_squares[3:])

    initial_parameters = np.random.default_rng(0).normal(0, 0.3, block_ends[-1])
    options = {"maxfun": 10**6, "ftol": 1e-13, "gtol": 1e-7}
    optimum = minimize(compute_loss, initial_parameters, method="L-BFGS-B", options=options)
    optimal_item_intercepts = np.split(optimum.x, block_ends[:-1])[2]

    ranking = troth.rank(sharded_votes, "intercept")
    assert ranking.summary["loss"] == pytest.approx(optimum.fun, abs=1e-7)
    assert get_item_column(ranking) == pytest.approx(optimal_item_intercepts, abs=1e-3)
    assert (ranking.voters["polarity_1"] < 0).mean() > 0.5
