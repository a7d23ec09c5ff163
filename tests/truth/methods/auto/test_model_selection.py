"""Which categorical model `auto` selects, and what holds for both."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import troth
from tests.support.crowds import (
    format_label,
    format_open_value,
    simulate_crowd,
)

VALUES_BY_CELL = st.dictionaries(
    st.tuples(st.sampled_from("abcdef"), st.integers(0, 7)), st.sampled_from("pqr"), min_size=1
)


@pytest.mark.parametrize("kind", ["labels", "open"])
@given(cells=VALUES_BY_CELL)
def test_answers_are_the_most_probable_values(kind, cells):
    result = troth.resolve([(*cell, value) for cell, value in cells.items()], kind=kind)
    probabilities = result.probabilities.drop_nulls()
    maxima = probabilities.group_by("object").agg(maximum=pl.max("probability"))
    joined = result.answers.join(probabilities, ["object", "value"]).join(maxima, "object")
    assert len(joined) == len(result.answers)
    if len(set(cells.values())) > 1:
        for column in ("probability_right", "maximum"):
            assert joined["probability"].to_list() == pytest.approx(joined[column].to_list(), abs=1e-3)
    assert result.facts.group_by("object").agg(pl.sum("belief"))["belief"].is_between(1e-6, 1 + 1e-9).all()


@pytest.mark.parametrize("format_value", [format_label, format_open_value], ids=["labels", "open"])
def test_auto_is_calibrated_and_more_accurate_than_voting(format_value):
    accuracies = [0.85, 0.7, 0.5, 0.4, 0.3]
    claims, truth = simulate_crowd(accuracies, object_count=2000, format_value=format_value)
    result = troth.resolve(claims)
    metrics = result.grade(truth)
    assert metrics["accuracy"] > troth.resolve(claims, "voting").grade(truth)["accuracy"] + 0.05
    assert metrics["calibration_error"] < 0.06
    assert result.sources["trust"].to_list() == pytest.approx(accuracies, abs=0.05)
    assert result.copying.is_empty()


def test_confusion_matrices_lose_little_accuracy_on_many_unbiased_labels():
    claims, truth = simulate_crowd([0.7, 0.6, 0.5, 0.4], label_count=20, object_count=1000)
    label_accuracy = troth.resolve(claims, kind="labels").grade(truth)["accuracy"]
    open_accuracy = troth.resolve(claims, kind="open").grade(truth)["accuracy"]
    assert label_accuracy > open_accuracy - 0.02


def test_too_many_labels_for_matrices_select_the_accuracy_model():
    claims, truth = simulate_crowd([0.9] * 30, label_count=900, object_count=200)
    result = troth.resolve(claims, kind="labels")
    assert (result.summary["model"], result.grade(truth)["accuracy"]) == ("accuracies", 1)


def test_tied_values_share_the_probability():
    answer = troth.resolve([("a", "o", "y"), ("b", "o", "x")]).answers.row(0, named=True)
    assert (answer["value"], answer["tied"]) == ("x", True)
    assert answer["probability"] <= 0.5
