"""`Resolution.answer`: scoring new claims with a fitted model."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import troth
from tests.support.crowds import format_open_value, simulate_crowd
from tests.support.samples import sample_claims


@pytest.mark.parametrize("options", [{}, {"format_value": format_open_value}], ids=["labels", "open"])
def test_new_objects_are_answered_with_the_fitted_trust_and_copying_discounts(options):
    claims, truth = simulate_crowd(
        [0.8] * 6, copier_count=4, original_accuracy=0.4, object_count=400, **options
    )
    train_claims = claims.filter(pl.col("object") < 300)
    test_claims = claims.filter(pl.col("object") >= 300)
    result = troth.resolve(train_claims)
    answers = result.answer(test_claims)
    assert (answers["value"] == answers["object"].replace_strict(truth)).mean() > 0.9
    assert_frame_equal(result.answer(test_claims.filter(object=300)), answers.head(1))


@pytest.mark.parametrize("method", ["auto", "dawid-skene", "sums"])
def test_claims_with_unseen_sources_and_labels_are_counted(method):
    result = troth.resolve(simulate_crowd([0.95, 0.9, 0.4, 0.4, 0.4])[0], method)
    new_claims = [("stranger", "p", "new"), ("honest-0", "q", "V1"), ("honest-4", "q", "v0")]
    assert result.answer(new_claims)["value"].to_list() == ["new", "V1"]


def test_a_numeric_model_rejects_non_numeric_claims():
    with pytest.raises(troth.InputError, match="not a number"):
        troth.resolve(sample_claims("numbers")).answer([("s1", "new", "cat")])


def test_the_abstain_value_of_the_fit_applies_to_new_claims(tmp_path):
    rows = [
        (source, object_id, value)
        for object_id in range(5)
        for source, value in zip("abc", ["x", "x", "?"], strict=True)
    ]
    troth.resolve(rows, abstain="?").save(tmp_path / "fit")
    answers = troth.load(tmp_path / "fit").answer([("a", 9, "?"), ("b", 9, "?"), ("c", 9, "x")])
    assert answers.select("value", "claims").rows() == [("x", 1)]
