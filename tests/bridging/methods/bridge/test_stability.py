"""The stability of a ranking when voters are subsampled."""

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import troth
from tests.support.samples import sample_votes


def test_approximate_stability_is_close_to_resampled_stability():
    approximate = troth.rank(sample_votes(), resamples=0)
    resampled = troth.rank(sample_votes(), resamples=20)
    assert_frame_equal(approximate.items, resampled.items)
    for key in ("camps", "top_ten", "statuses"):
        expected = resampled.summary["stability"][key]
        assert approximate.summary["stability"][key] == pytest.approx(expected, abs=0.06)
    approximate_by_item = approximate.tables["stability"]["stability"].to_numpy()
    resampled_by_item = resampled.tables["stability"]["stability"].to_numpy()
    assert approximate_by_item.min() < 0.8
    assert np.corrcoef(approximate_by_item, resampled_by_item)[0, 1] > 0.7
    assert "20 new fits" in resampled.page()
