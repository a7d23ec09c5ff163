"""The tables of a resolution after predictions are applied."""

import numpy as np
import polars as pl
import pytest

import troth
from tests.support.predictions import (
    CLAIMS,
    LABELS,
    TRUE_CODES,
    TRUTH,
    simulate_predictions,
    to_long_table,
    to_wide_table,
)


def test_unclaimed_objects_get_answers_that_are_saved(tmp_path):
    claims = CLAIMS.filter(pl.col("object") < 500)
    result = troth.resolve(claims, predictions=to_long_table(simulate_predictions()), known={0: "v0"})
    result = troth.load(result.save(tmp_path / "out", report=True))
    assert result.answers["claims"].to_list() == [3] * 500 + [0] * 300
    assert result.grade({object_id: TRUTH[object_id] for object_id in range(500, 800)})["accuracy"] > 0.7
    assert result.answers.select("value", "probability").row(0) == ("v0", 1)
    assert "No source spoke" in result.explain(700).reasons[0]
    assert result.doubtful(1)["claims"].item() == 0
    assert result.claims.drop("weight").sort(pl.all()).equals(claims.sort(pl.all()))
    facts = result.facts.join(result.probabilities, ["object", "value"])
    np.testing.assert_allclose(facts["belief"], facts["probability"])


@pytest.mark.parametrize("to_table", [to_wide_table, to_long_table])
def test_an_unclaimed_label_gets_probability(to_table):
    claimed_objects = [object_id for object_id in range(400) if TRUTH[object_id] != "v3"]
    claims = CLAIMS.filter(pl.col("object").is_in(claimed_objects), pl.col("value") != "v3")
    soft_labels = troth.resolve(claims, predictions=to_table(simulate_predictions())).soft_labels()
    assert soft_labels.columns == LABELS
    assert soft_labels["v3"].filter(TRUE_CODES == 3).mean() > 10 * soft_labels["v3"][claimed_objects].mean()


def test_the_mean_rating_uses_the_pooled_probabilities():
    ratings = CLAIMS.with_columns(pl.col("value").str.slice(1).cast(int)).filter(pl.col("object") < 500)
    result = troth.resolve(ratings, kind="ratings", predictions=simulate_predictions())
    np.testing.assert_allclose(result.answers["mean"], result.soft_labels().to_numpy() @ np.arange(4))


def test_inferred_open_values_are_coerced_to_labels():
    predictions = [("a", "cat", 0.1), ("a", "dog", 0.9), ("b", "dog", 0.99)]
    result = troth.resolve([("ann", "a", "cat"), ("bo", "a", "dog")], predictions=predictions)
    assert result.answers["value"].to_list() == ["dog", "dog"]


def test_trust_that_is_not_a_probability_is_not_shifted():
    sources = troth.resolve(CLAIMS, "bwa", predictions=simulate_predictions()).sources
    assert sources.equals(troth.resolve(CLAIMS, "bwa").sources)
