import numpy as np
import pytest

from troth.core.sorting import sort_keys_stably


@pytest.mark.parametrize("largest", [5, 2**62])
def test_sort_keys_stably_matches_argsort(largest):
    keys = np.random.default_rng(0).choice([0, 3, largest], 100)
    assert (sort_keys_stably(keys)[1] == np.argsort(keys, kind="stable")).all()
