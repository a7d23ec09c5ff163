"""The confusion-matrix model of labels and ratings."""

import numpy as np
import polars as pl
import pytest

import troth
from tests.support.crowds import (
    build_claims_and_truth,
    simulate_crowd,
    simulate_labels,
    simulate_ratings,
)


def test_a_source_that_swaps_two_labels_gets_a_permuted_confusion_matrix():
    rng = np.random.default_rng(0)
    true_codes = rng.integers(3, size=400)
    values_by_source = {f"plain-{index}": simulate_labels(rng, true_codes, 0.65, 3) for index in range(4)}
    values_by_source["swapper"] = np.array([1, 0, 2])[true_codes]
    claims, truth = build_claims_and_truth(values_by_source, true_codes)
    result = troth.resolve(claims)
    assert result.grade(truth)["accuracy"] > 0.95
    modal_cells = result.confusion("swapper").filter(pl.col("share") > 0.9)
    assert modal_cells.select("truth", "claimed").rows() == [("v0", "v1"), ("v1", "v0"), ("v2", "v2")]
    assert result.confusion().filter(source="swapper").equals(result.confusion("swapper"))


def test_the_class_prior_does_not_overrule_a_rare_unanimous_label():
    rows = [(source, object_id, "yes" if object_id else "no") for object_id in range(300) for source in "abc"]
    assert troth.resolve(rows).answers["value"][0] == "no"


def test_few_claims_per_source_do_not_collapse_the_answers_to_the_majority_label():
    rng = np.random.default_rng(0)
    rows = [
        (int(source), object_id, "yes" if rng.random() < (0.55 if object_id % 2 else 0.15) else "no")
        for object_id in range(1000)
        for source in rng.choice(300, 3, replace=False)
    ]
    answers = troth.resolve(rows).answers
    assert (answers["value"] == "yes").sum() > 0.6 * (answers["vote"] == "yes").sum()


def test_a_constant_source_is_not_trusted():
    claims, _ = simulate_crowd([0.8], label_count=5)
    constant_claims = claims.with_columns(source=pl.lit("stuck"), value=pl.lit("v1"))
    result = troth.resolve(pl.concat([claims, constant_claims]))
    assert result.sources["source"].to_list() == ["honest-0", "stuck"]
    assert result.answers["value"].equals(claims["value"])


def test_the_trust_of_a_single_label_rule_is_its_precision():
    rng = np.random.default_rng(0)
    true_codes = rng.integers(2, size=4000)
    precisions = [0.95, 0.95, 0.8, 0.8, 0.6, 0.6, 0.55, 0.55]
    rows = []
    for rule, precision in enumerate(precisions):
        label = rule % 2
        claim_probabilities = 0.6 * np.where(true_codes == label, precision, 1 - precision)
        object_ids = np.flatnonzero(rng.random(4000) < claim_probabilities)
        rows += [(rule, int(object_id), label) for object_id in object_ids]
    result = troth.resolve(rows)
    truth = dict(enumerate(true_codes.tolist()))
    assert result.sources.sort("source")["trust"].to_list() == pytest.approx(precisions, abs=0.12)
    assert result.grade(truth)["accuracy"] > troth.resolve(rows, "voting").grade(truth)["accuracy"] + 0.04


def test_ratings_are_corrected_for_harsh_and_lenient_raters():
    claims, truth = simulate_ratings()
    result = troth.resolve(claims)
    assert result.summary["kind"] == "ratings"
    assert result.grade(truth)["accuracy"] > troth.resolve(claims, "voting").grade(truth)["accuracy"] + 0.08
    assert not result.answers.join(result.facts, ["object", "value"], "anti").is_empty()


@pytest.mark.parametrize("level_shares", [[0.01, 0.01, 0.02, 0.06, 0.9], [0.8, 0.12, 0.04, 0.02, 0.02]])
def test_skewed_ratings_are_nearly_as_accurate_as_the_vote(level_shares):
    rng = np.random.default_rng(1)
    truth = rng.choice(5, 1500, p=level_shares)
    offsets = rng.normal(0, 0.25, 100)
    noise_sds = rng.uniform(0.3, 0.9, 100)
    objects = np.repeat(np.arange(1500), 3)
    sources = np.argsort(rng.random((1500, 100)), axis=1)[:, :3].ravel()
    scores = truth[objects] + offsets[sources] + noise_sds[sources] * rng.normal(size=4500)
    claims = {"source": sources, "object": objects, "value": np.rint(scores).clip(0, 4).astype(int)}
    answers = troth.resolve(claims, kind="ratings").answers
    assert (answers["value"] == truth).mean() >= (answers["vote"] == truth).mean() - 0.04
    assert (answers["value"] == truth).mean() > 0.8
