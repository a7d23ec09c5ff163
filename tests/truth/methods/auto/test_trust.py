"""The estimate of each source's accuracy."""

import polars as pl
import pytest

import troth
from tests.support.crowds import (
    get_column_by_id,
    simulate_crowd,
    split_truth,
)


def test_three_correct_claims_give_lower_trust_and_a_wider_interval_than_many():
    claims, truth = simulate_crowd([0.95, 0.7, 0.7, 0.7])
    new_claims = pl.DataFrame(
        {"source": "lucky", "object": [0, 1, 2], "value": [truth[0], truth[1], truth[2]]}
    )
    sources = troth.resolve(pl.concat([claims, new_claims])).sources
    trust = get_column_by_id(sources, "trust")
    widths = get_column_by_id(sources.with_columns(width=pl.col("high") - pl.col("low")), "width")
    assert trust["lucky"] < trust["honest-0"]
    assert widths["lucky"] > 2 * widths["honest-0"]


@pytest.mark.parametrize("method", ["auto", "dawid-skene"])
def test_known_answers_identify_the_more_accurate_of_two_sources(method):
    claims, truth = simulate_crowd([0.95, 0.55], label_count=3)
    known, _ = split_truth(truth, 100)
    trust = get_column_by_id(troth.resolve(claims, method, known=known).sources, "trust")
    assert trust["honest-0"] > trust["honest-1"] + 0.25
