"""The detection and discounting of sources that copy each other."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import troth
from tests.support.configured_methods import resolve_with_config
from tests.support.crowds import (
    format_label,
    format_open_value,
    simulate_crowd,
    split_truth,
)
from troth.truth.methods.auto.config import AutoConfig, DependenceConfig

parametrize_value_types = pytest.mark.parametrize(
    "crowd_options",
    [{"label_count": 2}, {"label_count": 5}, {"label_count": 8, "format_value": format_open_value}],
    ids=["binary", "labels", "open"],
)


def get_flagged_groups(result):
    """Return the name prefixes, "honest" or "copier", of the copies under the leading reading."""
    pairs = result.copying.filter(pl.col("reading") != "alternative") if result.contested else result.copying
    return {name.split("-")[0] for name in (*pairs["source"], *pairs["other"])}


@parametrize_value_types
@pytest.mark.parametrize("copy_probability", [1, 0.95, 0.85])
def test_an_accurate_majority_that_copies_one_source_is_not_overruled(crowd_options, copy_probability):
    claims, truth = simulate_crowd(
        [0.6] * 3, copier_count=6, original_accuracy=0.9, copy_probability=copy_probability, **crowd_options
    )
    assert troth.resolve(claims).grade(truth)["accuracy"] > 0.87


@parametrize_value_types
def test_identical_sources_are_flagged_even_if_they_have_the_highest_trust(crowd_options):
    claims, _ = simulate_crowd(
        [0.6] * 4, copier_count=2, original_accuracy=1, object_count=2000, **crowd_options
    )
    result = troth.resolve(claims)
    assert result.copying.select("source", "other").rows() == [("copier-0", "copier-1")]
    assert set(result.sources["source"].head(2)) == {"copier-0", "copier-1"}


@pytest.mark.parametrize("seed", range(4))
def test_copiers_do_not_overrule_accurate_sources(seed):
    claims, truth = simulate_crowd(
        [0.99, 0.95, 0.9, 0.9, 0.8], copier_count=4, copy_probability=0.95, label_count=2, seed=seed
    )
    assert troth.resolve(claims).grade(truth)["accuracy"] > 0.95


@parametrize_value_types
@pytest.mark.parametrize(
    "accuracies", [[0.8] * 7, [0.98] * 7, [1, 0.9, 0.9, 0.8, 0.8]], ids=["moderate", "accurate", "oracle"]
)
def test_an_independent_majority_is_not_flagged_at_any_agreement_rate(crowd_options, accuracies):
    claims, truth = simulate_crowd(accuracies, copier_count=3, copy_probability=0.85, **crowd_options)
    result = troth.resolve(claims)
    assert result.grade(truth)["accuracy"] > 0.93
    assert get_flagged_groups(result) == {"copier"}


@pytest.mark.parametrize(("accuracies", "copier_count"), [([0.7] * 6, 4), ([0.6] * 5, 2), ([0.8] * 8, 4)])
@pytest.mark.parametrize("format_value", [format_label, format_open_value], ids=["labels", "open"])
@pytest.mark.parametrize("copy_probability", [1, 0.9])
def test_a_minority_of_copiers_does_not_dominate_the_fit(
    accuracies, copier_count, format_value, copy_probability
):
    claims, truth = simulate_crowd(
        accuracies,
        copier_count,
        original_accuracy=0.4,
        copy_probability=copy_probability,
        label_count=10,
        format_value=format_value,
    )
    assert troth.resolve(claims).grade(truth)["accuracy"] > 0.85


@parametrize_value_types
@pytest.mark.parametrize("accuracies", [[0.97] * 6, [0.6] * 20])
def test_independent_sources_are_not_flagged(crowd_options, accuracies):
    claims, _ = simulate_crowd(accuracies, **crowd_options)
    assert troth.resolve(claims).copying.is_empty()


def test_the_copying_table_counts_shared_claims_and_errors():
    claims, truth = simulate_crowd([0.9] * 6, copier_count=2)
    error_count = sum(
        truth[object_id] != value for _, object_id, value in claims.filter(source="copier-0").rows()
    )
    (row,) = troth.resolve(claims).copying.rows(named=True)
    assert (row["source"], row["other"], row["shared"], row["agreed"]) == ("copier-0", "copier-1", 300, 300)
    assert row["shared_errors"] == pytest.approx(error_count, abs=2)
    assert row["expected_errors"] < error_count / 4


@parametrize_value_types
def test_copy_detection_is_invariant_to_sharding(crowd_options, request):
    claims, _ = simulate_crowd([0.88] * 6, copier_count=3, copy_probability=0.95, **crowd_options)
    unsharded = troth.resolve(claims)
    request.getfixturevalue("small_shards")
    sharded = troth.resolve(claims)
    for name in ("answers", "sources", "copying"):
        assert_frame_equal(sharded.tables[name], unsharded.tables[name], abs_tol=1e-6)


def test_max_compared_sources_selects_the_sources_with_the_most_shared_errors():
    claims, _ = simulate_crowd([0.9] * 12, copier_count=4)
    config = AutoConfig(dependence=DependenceConfig(max_compared_sources=4))
    assert len(resolve_with_config(claims, "auto", config).copying) == 6


@pytest.mark.parametrize(
    "crowd_options", [{"label_count": 2}, {"label_count": 8, "format_value": format_open_value}]
)
def test_known_answers_let_one_accurate_source_overrule_a_majority_of_copiers(crowd_options):
    claims, truth = simulate_crowd([0.95], copier_count=5, **crowd_options)
    known, held_out = split_truth(truth, 60)
    assert troth.resolve(claims).grade(held_out)["accuracy"] < 0.65
    assert troth.resolve(claims, known=known).grade(held_out)["accuracy"] > 0.85
