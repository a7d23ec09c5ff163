"""Matching the `known` argument to the claims."""

import polars as pl
import pytest

import troth
from troth.truth.kinds.registry import METHOD_KINDS

PET_CLAIMS = [("a", "x", "cat"), ("b", "x", "cat"), ("c", "x", "dog"), ("a", "y", "dog"), ("c", "y", "dog")]


@pytest.mark.parametrize("method", [name for name, kinds in METHOD_KINDS.items() if "labels" in kinds])
@pytest.mark.parametrize(("known_value", "expected"), [("DOG", "dog"), ("fox", "fox")])
def test_a_known_answer_overrides_the_claims(method, known_value, expected):
    answer = troth.resolve(PET_CLAIMS, method, known={"x": known_value}).answers.row(0, named=True)
    assert (answer["value"], answer["overruled"], answer["tied"]) == (expected, True, False)
    assert answer["probability"] in (1, None)


def test_unmatched_known_answers_are_counted_or_rejected():
    summary = troth.resolve(PET_CLAIMS, known={"x": "cat", "z": "cat"}).summary
    assert (summary["known"], summary["known_not_found"]) == (1, 1)
    with pytest.raises(troth.InputError, match="None of the known objects"):
        troth.resolve(PET_CLAIMS, known={"z": "cat"})
    numeric_claims = pl.DataFrame({"source": ["a", "b"], "object": "x", "value": [1, 2]})
    for kind, message in (("numbers", "not a number"), ("labels", "not of the claims' type")):
        with pytest.raises(troth.InputError, match=message):
            troth.resolve(numeric_claims, kind=kind, known={"x": "cat"})


@pytest.mark.parametrize(
    ("false_value", "true_value", "known_values"),
    [(False, True, (0, 1)), (0, 1, (False, True)), ("FALSE", "TRUE", ("0", "1"))],
)
@pytest.mark.parametrize("exact", [False, True])
def test_ones_and_zeros_match_true_and_false(false_value, true_value, known_values, exact):
    rows = [
        (source, object_id, true_value if object_id % 2 else false_value)
        for source in "abc"
        for object_id in range(10)
    ]
    result = troth.resolve(rows, known={0: known_values[1]}, exact=exact)
    assert result.answers["value"].head(3).to_list() == [true_value, true_value, false_value]
    assert (
        result.grade({object_id: known_values[object_id % 2] for object_id in range(1, 10)})["accuracy"] == 1
    )
