"""Polarity and helpfulness."""

import polars as pl
import pytest

import troth
from troth.bridging.simulation import SCENARIOS


def test_camps_have_equal_helpfulness_and_polarity_follows_their_disagreement():
    ranking = troth.rank(SCENARIOS["majority-80-zealots"](0).votes)
    majority = ranking.voters.filter(camp=1)
    minority = ranking.voters.filter(camp=2)
    assert majority["helpfulness"].mean() == pytest.approx(minority["helpfulness"].mean(), rel=0.05)
    assert majority["polarity_1"].mean() < 0 < minority["polarity_1"].mean()
    approval_difference = pl.col("approval_2") - pl.col("approval_1")
    assert ranking.items.select(pl.corr("polarity_1", approval_difference)).item() > 0.9
