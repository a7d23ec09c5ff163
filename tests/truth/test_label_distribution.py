"""The distribution of a further source's label."""

import numpy as np
import polars as pl
import pytest

import troth


def test_the_shares_estimate_the_true_split_better_than_the_counts_do():
    rng = np.random.default_rng(0)
    splits = rng.beta(2, 2, 200)
    rows = [
        (source, object_id, "yes" if rng.random() < split else "no")
        for object_id, split in enumerate(splits)
        for source in range(20)
    ]
    result = troth.resolve(rows)
    distribution = result.label_distribution
    assert distribution.group_by("object").agg(pl.sum("share"))["share"].to_numpy() == pytest.approx(1)
    share_error = np.abs(distribution.filter(value="yes")["share"].to_numpy() - splits).mean()
    vote_shares = np.array([value == "yes" for _, _, value in rows]).reshape(200, 20).mean(axis=1)
    assert share_error < np.abs(vote_shares - splits).mean()


@pytest.mark.parametrize(
    "rows", [[("a", "x", "cat")], [("a", "x", "cat"), ("a", "y", "dog")], [(s, "x", "cat") for s in "abc"]]
)
def test_tiny_inputs_give_positive_shares_that_sum_to_one(rows):
    result = troth.resolve(rows, kind="labels")
    shares = result.label_distribution["share"]
    assert (shares > 0).all()
    assert shares.sum() == pytest.approx(len(result.answers))


def test_a_kind_without_labels_is_refused():
    with pytest.raises(troth.InputError, match="label_distribution needs labels or ratings"):
        _ = troth.resolve([("a", "x", 1.5)], kind="numbers").label_distribution
