"""Selection of the objects to label or verify, and of the sources to ask."""

import numpy as np
import polars as pl
import pytest

import troth
from tests.support.crowds import format_open_value, simulate_crowd
from troth.truth.diagnostics.active_learning import ActiveLearningConfig, select_objects_to_label


def subsample_claims(claims, fraction):
    return claims.filter(np.random.default_rng(0).random(len(claims)) < fraction)


@pytest.mark.parametrize(
    ("method", "values"), [("auto", "xy"), ("voting", "xy"), ("auto", (1.5, 9.5)), ("mean", (1, 9))]
)
def test_the_only_disputed_object_is_selected_first(method, values):
    majority_value, minority_value = values
    rows = [
        (source, object_id, minority_value if object_id == 2 and source in "ab" else majority_value)
        for source in "abcde"
        for object_id in range(4)
    ]
    kind = "auto" if values == "xy" else "numbers"
    assert troth.resolve(rows, method, kind).doubtful(1)["object"][0] == 2


@pytest.mark.parametrize("options", [{}, {"format_value": format_open_value}], ids=["labels", "open"])
def test_the_most_trusted_sources_without_a_claim_on_the_object_are_suggested(options):
    claims = subsample_claims(simulate_crowd([0.9, 0.8, 0.7, 0.6, 0.5], **options)[0], 0.6)
    result = troth.resolve(claims)
    selected = result.doubtful(50)
    assert selected.columns == [*result.answers.columns, "gain", "ask_1", "ask_2", "ask_3"]
    assert selected["gain"].is_sorted(descending=True)
    for object_id, *suggested_sources in selected.select("object", "^ask_.$").rows():
        claiming_sources = set(claims.filter(object=object_id)["source"])
        available_sources = [source for source in result.sources["source"] if source not in claiming_sources]
        assert suggested_sources == [*available_sources, None, None, None][:3]


def test_a_copier_of_a_source_that_claimed_the_object_is_not_suggested():
    claims, _ = simulate_crowd([0.7] * 5, copier_count=2, original_accuracy=0.75)
    result = troth.resolve([*claims.rows(), ("copier-0", 300, "v0")])
    assert "copier-1" in result.sources["source"][:3]
    assert "copier-1" not in result.doubtful(301).filter(object=300).row(0)


def test_a_shortlist_does_not_change_the_top_objects():
    result = troth.resolve(subsample_claims(simulate_crowd([0.8] * 5, object_count=6000)[0], 0.6))
    config = ActiveLearningConfig(min_shortlist_size=1500)
    assert select_objects_to_label(result, 20, config).equals(result.doubtful(20))


def test_known_objects_are_never_selected():
    claims, truth = simulate_crowd([0.7] * 3, object_count=30)
    result = troth.resolve(claims, known={object_id: truth[object_id] for object_id in range(25)})
    for selected in (result.doubtful(30), result.worth_knowing(30)):
        assert sorted(selected["object"]) == list(range(25, 30))
    result = troth.resolve(claims, known=truth)
    assert result.doubtful().is_empty()
    assert result.worth_knowing().is_empty()


def test_the_objects_to_verify_cover_every_disjoint_group_of_sources():
    claims, _ = simulate_crowd([0.7] * 2, object_count=100)
    grouped_claims = pl.concat(
        claims.with_columns(pl.col("source") + f"-{group}", pl.col("object") + 100 * group)
        for group in range(4)
    )
    assert sorted(troth.resolve(grouped_claims).worth_knowing(4)["object"] // 100) == [0, 1, 2, 3]
