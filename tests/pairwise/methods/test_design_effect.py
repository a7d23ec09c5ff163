"""The widening of intervals for comparisons that share a prompt."""

import numpy as np
import pytest

import troth
from tests.support.arenas import compute_strength_coverage, simulate_arena


def test_widening_restores_coverage_when_few_prompts_are_shared():
    arenas = [simulate_arena(prompt_count=8, seed=seed) for seed in range(4)]

    def measure_coverage(prompt_column):
        coverages = [
            compute_strength_coverage(troth.leaderboard(table, prompt=prompt_column), strengths)
            for table, strengths in arenas
        ]
        return np.mean(coverages)

    assert measure_coverage("none") < 0.7
    assert measure_coverage("prompt") > 0.85


def test_unique_prompts_do_not_widen_intervals():
    table, _ = simulate_arena()
    assert troth.leaderboard(table.with_row_index("prompt")).summary["widening"] == pytest.approx(1, rel=1e-4)
