"""The input formats of `predictions`, and their validation."""

import numpy as np
import polars as pl
import pytest

import troth
from tests.support.predictions import (
    CLAIMS,
    LABELS,
    TRUTH,
    simulate_predictions,
    to_long_table,
    to_wide_table,
)


def test_every_input_format_gives_the_same_probabilities(tmp_path):
    probabilities = simulate_predictions()
    expected = troth.resolve(CLAIMS, predictions=probabilities).answers["probability"]
    long_table = to_long_table(probabilities)
    wide_table = to_wide_table(probabilities)
    long_table.reverse().write_csv(tmp_path / "long.csv")
    prefixed_table = wide_table.rename(lambda name: name.replace("v", "prob_V")).with_columns(fold=3)
    prefixed_table.write_csv(tmp_path / "wide.csv", separator=";", decimal_comma=True)
    indexed_frame = wide_table.to_pandas().set_index("object")[::-1]
    for predictions in (
        *tmp_path.iterdir(),
        indexed_frame,
        indexed_frame.rename_axis(None),
        long_table.rows(),
    ):
        answers = troth.resolve(CLAIMS, predictions=predictions).answers
        np.testing.assert_allclose(answers["probability"], expected, atol=1e-3)


@pytest.mark.parametrize(
    "to_input",
    [np.array, lambda labels: pl.DataFrame({"object": range(800), "prediction": labels})],
    ids=["array", "table"],
)
def test_predicted_labels_without_probabilities_improve_accuracy(to_input):
    predictions = to_input(np.take(LABELS, simulate_predictions().argmax(axis=1)))
    crowd_accuracy = troth.resolve(CLAIMS).grade(TRUTH)["accuracy"]
    assert troth.resolve(CLAIMS, predictions=predictions).grade(TRUTH)["accuracy"] > crowd_accuracy + 0.03


@pytest.mark.parametrize(
    ("predictions", "options", "message"),
    [
        ([(0, "v0", -2.0)], {}, "not a probability"),
        ([(0, "v0", "high")], {}, "not a probability"),
        ([(0, "v0", 0.2), (0, "V0", 0.7)], {}, "two probabilities"),
        ([(0, "cat", 0.2)], {}, "None of the predictions' labels"),
        ([(9999, "v0", 0.2)], {}, "None of the predictions' objects"),
        ([("0", "v0", 0.2), ("x", "v0", 0.2)], {}, "not of the claims' type"),
        ({"object": [0], "cat": [0.5], "dog": [0.5]}, {}, "need the columns"),
        (np.ones((800, 3)), {}, "column for each of the 4"),
        (simulate_predictions(), {"method": "voting"}, "gives probabilities"),
        (simulate_predictions(), {"kind": "open"}, "labels or ratings"),
    ],
)
def test_invalid_predictions_are_rejected(predictions, options, message):
    with pytest.raises(troth.InputError, match=message):
        troth.resolve(CLAIMS, predictions=predictions, **options)
