"""Parsing and ordering the levels of a rating scale."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import troth
from tests.support.crowds import (
    simulate_ratings,
)
from troth.truth.ordinal_scale import sort_levels

LIKERT_SCALE = ["Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree", "Strongly agree"]
SCALES = [
    LIKERT_SCALE,
    ["very dissatisfied", "somewhat dissatisfied", "neutral", "somewhat satisfied", "very satisfied"],
    ["terrible", "poor", "fair", "good", "very good", "excellent"],
    ["not at all important", "slightly important", "moderately important", "very important"],
    ["never", "rarely", "sometimes", "often", "always"],
    ["mild", "moderate", "severe"],
    ["low", "medium", "high"],
    ["F", "C", "B-", "B", "B+", "A"],
    ["1 star", "2 stars", "10 stars"],
    ["★", "★★", "★★★"],
]


@pytest.mark.parametrize("scale", SCALES, ids=lambda scale: scale[0])
@settings(max_examples=3)
@given(data=st.data())
def test_levels_are_sorted_in_scale_order(scale, data):
    assert sort_levels(pl.Series(data.draw(st.permutations(scale)))).to_list() == scale


def test_verbal_levels_give_the_same_means_as_numeric_levels():
    numeric_claims, _ = simulate_ratings()
    verbal_claims, _ = simulate_ratings(format_value=lambda _, level: LIKERT_SCALE[int(level)])
    expected_means = troth.resolve(numeric_claims).answers["mean"].to_list()
    result = troth.resolve(verbal_claims)
    assert result.probabilities["value"].head(5).to_list() == LIKERT_SCALE
    assert result.answers["mean"].to_list() == pytest.approx(expected_means, abs=1e-4)


@pytest.mark.parametrize("outlier", ["99", "2.5", "n/k"])
def test_one_value_outside_the_scale_does_not_change_the_scale(outlier):
    claims = simulate_ratings()[0].select("source", "object", pl.col("value").cast(pl.String))
    baseline = troth.resolve(claims)
    result = troth.resolve([*claims.rows(), (9, 0, outlier)])
    assert result.summary["kind"] == "ratings"
    assert (result.answers["value"] == baseline.answers["value"]).mean() > 0.96
    assert (result.answers["mean"] - baseline.answers["mean"]).slice(1).abs().mean() < 0.02
