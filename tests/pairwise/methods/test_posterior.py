"""The solvers for the scores and their covariance."""

import numpy as np

import troth
from tests.support.arenas import get_leaderboard_column, simulate_arena
from tests.support.configured_rankers import fit_leaderboard_with_config
from troth.pairwise.methods.config import JudgeModelConfig, ScoreSolverConfig


def compute_interval_widths(board):
    return get_leaderboard_column(board, "high") - get_leaderboard_column(board, "low")


def test_conjugate_gradients_and_sampled_covariance_match_the_exact_solvers():
    table, _ = simulate_arena(3000, 150)
    exact = troth.leaderboard(table)
    solver_config = ScoreSolverConfig(max_cholesky_items=0, max_exact_covariance_items=0)
    approximate = fit_leaderboard_with_config(table, JudgeModelConfig(solver=solver_config))
    assert np.allclose(get_leaderboard_column(exact), get_leaderboard_column(approximate), atol=1e-3)
    assert np.allclose(compute_interval_widths(exact), compute_interval_widths(approximate), rtol=0.05)
