"""The model of open values, with one accuracy for each source."""

import numpy as np
import polars as pl
import pytest

import troth
from tests.support.crowds import (
    build_claims_and_truth,
    format_open_value,
    simulate_crowd,
)


def test_a_majority_of_constant_sources_is_overruled():
    claims, truth = simulate_crowd([0.8] * 2, label_count=9, format_value=format_open_value)
    constant_rows = [(source, object_id, "unknown") for source in "xyz" for object_id in truth]
    assert "unknown" not in troth.resolve([*claims.rows(), *constant_rows]).answers["value"]


def test_the_probability_that_no_claim_is_correct_is_estimated():
    rng = np.random.default_rng(0)
    is_correct = (rng.random((5, 600)) < 0.85) & (np.arange(600) % 3 > 0)
    values_by_source = {source: np.where(is_correct[source], 0, source + 1) for source in range(5)}
    claims, _ = build_claims_and_truth(values_by_source, [], format_open_value)
    unclaimed_rows = troth.resolve(claims).probabilities.filter(pl.col("value").is_null())
    assert unclaimed_rows["probability"].sum() / 600 == pytest.approx(1 / 3, abs=0.06)
