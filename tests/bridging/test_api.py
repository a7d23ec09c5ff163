"""The arguments `previous` and `anchors` of `troth.rank`."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr

import troth
from tests.support.communities import CAMP_METHODS


@pytest.mark.parametrize("method", ["entropy", "intercept"])
def test_warm_start_reaches_the_same_scores_in_fewer_iterations(fit_scenario, method):
    community, cold_start = fit_scenario(method)
    warm_start = troth.rank(
        community.votes, method, previous=troth.rank(community.votes.head(19_000), method)
    )
    assert warm_start.summary["rounds"] < cold_start.summary["rounds"]
    assert np.allclose(
        warm_start.items.sort("item")["score"], cold_start.items.sort("item")["score"], atol=0.01
    )


@pytest.mark.parametrize("method", CAMP_METHODS)
def test_previous_may_have_other_dims_or_no_shared_ids(fit_scenario, method):
    community, previous = fit_scenario(method)
    assert len(troth.rank(community.votes, method, dims=3, previous=previous).items) == 150
    disjoint_votes = community.votes.head(2000).with_columns(pl.col("voter", "item") + 1000)
    ranking = troth.rank(disjoint_votes, method, previous=previous)
    assert ranking.summary["shared_with_previous"] == {"voters": 0, "items": 0}
    assert ranking.items.equals(troth.rank(disjoint_votes, method).items)


def test_anchors_correct_an_inverted_entropy_ranking(fit_scenario):
    community, unanchored = fit_scenario("entropy", "sockpuppets-45")
    anchors = {int(community.quality.argmax()): "good", int(community.quality.argmin()): -1, 999: 1}
    anchored = troth.rank(community.votes, "entropy", anchors=anchors)
    assert spearmanr(unanchored.items.sort("item")["score"], community.quality)[0] < -0.9
    assert spearmanr(anchored.items.sort("item")["score"], community.quality)[0] > 0.9
    assert (anchored.summary["anchors_used"], anchored.summary["anchors_not_found"]) == (2, 1)


def test_invalid_anchors_or_previous_raise(fit_scenario):
    community, mean_ranking = fit_scenario("mean")
    for method, options, message in (
        ("mean", {"anchors": {1: 1}}, "cannot use anchors"),
        ("entropy", {"anchors": {1: 0}}, "not '0'"),
        ("entropy", {"anchors": {"x": 1}}, "None of the anchors"),
        ("entropy", {"previous": mean_ranking}, "is by mean"),
        ("entropy", {"previous": troth.resolve([("a", "x", "v")], "voting")}, "must be a ranking"),
        ("entropy", {"previous": 3}, "path"),
    ):
        with pytest.raises(troth.InputError, match=message):
            troth.rank(community.votes, method, **options)
