"""`Resolution.explain`: the tables and sentences that justify one answer."""

import datetime

import polars as pl
import pytest

import troth
from tests.support.crowds import simulate_crowd
from tests.support.samples import sample_claims


def test_an_explanation_lists_the_claims_the_weights_and_the_copiers():
    claims, _ = simulate_crowd([0.8] * 6, copier_count=4, original_accuracy=0.4)
    result = troth.resolve(claims)
    object_id, answer, vote = result.answers.filter("overruled").select("object", "value", "vote").row(0)
    explanation = result.explain(object_id)
    claim_table = explanation.tables["claims"]
    value_table = explanation.tables["values"]
    expected_claims = claims.filter(object=object_id).drop("object")
    assert set(claim_table.select("source", "value").rows()) == set(expected_claims.rows())
    assert value_table["value"][0] == answer
    assert value_table["weight"][0] == pytest.approx(claim_table.filter(value=answer)["weight"].sum())
    assert value_table["weight"][0] > value_table["weight"][1]
    assert f"A plain vote would choose '{vote}'" in str(explanation)
    assert "seem to copy each other" in str(explanation)
    assert result.explain(str(object_id)).title == explanation.title


@pytest.mark.parametrize("object_id", ["nothing", None, 3.5, ["o1"]])
def test_an_unknown_object_is_rejected(object_id):
    with pytest.raises(troth.InputError, match="There is no object"):
        troth.resolve(sample_claims()).explain(object_id)


@pytest.mark.parametrize("scalar", [True, 2.5, datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3)])
def test_ids_and_values_of_any_type_can_be_known_and_explained(scalar):
    claims = pl.DataFrame({"source": ["a", "b"], "object": [scalar] * 2, "value": [scalar] * 2})
    assert troth.resolve(claims, known={scalar: scalar}).explain(scalar).summary["value"] == scalar


def test_an_explanation_escapes_terminal_control_sequences():
    assert "\x1b" not in str(troth.resolve([("\x1b[2Ja", "o", "\x1b[31mx")]).explain("o"))
