"""Dense ranks with the shared tie tolerance."""

import numpy as np
import pytest

from troth.core.executor import ThreadExecutor
from troth.truth.ties import compute_dense_ranks


@pytest.mark.parametrize("scale", [1e-15, 1e-11, 3e-8, 1, 1e200])
@pytest.mark.parametrize("location", [0, 1, -1])
def test_the_packed_key_sort_gives_the_same_ranks_as_argsort(location, scale):
    rng = np.random.default_rng(0)
    scores = np.append(location + scale * rng.normal(size=150_000).round(2), rng.normal(size=500))
    ranks = compute_dense_ranks(scores, ThreadExecutor(2))
    assert (ranks == compute_dense_ranks(scores, fast_sort_min_size=len(scores) + 1)).all()
    assert ranks[scores.argmax()] == 1 < ranks[scores.argmin()] == ranks.max()


@pytest.mark.parametrize("size", [0, 1, 2, 12, 30])
def test_the_scalar_loop_gives_the_same_ranks_as_the_array_path(size):
    rng = np.random.default_rng(size)
    scores = rng.integers(-2, 3, size) * (1 + rng.choice([0, 5e-11, 1e-9], size))
    padded_ranks = compute_dense_ranks(np.append(scores, np.full(100, -10.0)))
    assert compute_dense_ranks(scores).tolist() == padded_ranks[:size].tolist()
