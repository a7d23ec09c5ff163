"""The `bradley-terry` method, against its closed form for two items."""

import numpy as np
import pytest

import troth


def test_two_items_get_the_log_odds_and_its_binomial_standard_error():
    rows = [("a", "b", "left")] * 700 + [("a", "b", "tie")] * 100 + [("b", "a", "left")] * 200
    top_item = troth.leaderboard(rows, "bradley-terry").items.row(0, named=True)
    assert 2 * top_item["score"] == pytest.approx(np.log(3), abs=1e-3)
    assert top_item["high"] - top_item["low"] == pytest.approx(1.96 / np.sqrt(1000 * 0.75 * 0.25), rel=1e-2)
