"""The iteration limits of the EM stages."""

import pytest

import troth
from tests.support.crowds import (
    simulate_crowd,
)


@pytest.mark.parametrize("max_iter", [1, 7, 30])
def test_max_iter_limits_the_total_iterations_of_all_stages(max_iter):
    claims, _ = simulate_crowd([0.9] * 3, copier_count=5)
    assert troth.resolve(claims, max_iter=max_iter, tol=0).summary["rounds"] == max_iter
