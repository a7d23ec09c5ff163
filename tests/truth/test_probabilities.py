"""The `probabilities` table of a resolution."""

import polars as pl
import pytest

import troth

ROWS = [
    (source, object_id, "abc"[(object_id + (source * object_id % 7 == 1)) % 3])
    for source in range(4)
    for object_id in range(30)
]


@pytest.mark.parametrize("method", ["auto", "dawid-skene", "bwa"])
def test_the_table_has_every_label_of_every_object_and_is_saved(method, tmp_path):
    result = troth.resolve(ROWS, method, known={0: "c"})
    table = result.probabilities
    assert table.select("object", "value").rows() == [
        (object_id, label) for object_id in range(30) for label in "abc"
    ]
    totals = table.group_by("object").agg(pl.sum("probability"))
    assert totals["probability"].to_list() == pytest.approx([1] * 30)
    joined = result.answers.join(table, ["object", "value"]).slice(1)
    assert joined["probability"].to_list() == pytest.approx(joined["probability_right"].to_list(), abs=1e-3)
    result.save(tmp_path / "saved")
    assert troth.load(tmp_path / "saved").probabilities.equals(table)


def test_open_values_have_a_null_row_for_an_unclaimed_truth():
    table = troth.resolve([("a", "o", "x"), ("b", "o", "y")], kind="open").probabilities
    assert table["value"].to_list() == ["x", "y", None]
    assert table["probability"].sum() == pytest.approx(1)


def test_a_method_without_probabilities_raises_input_error():
    with pytest.raises(troth.InputError, match="no probabilities"):
        _ = troth.resolve(ROWS, "sums").probabilities
