"""Complete fits of honest communities, and of voters whom the user groups or verifies."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import troth
from tests.support.planted_camps import SAMPLE_VOTER_GROUPS
from tests.support.ranking_metrics import compute_quality_correlation, get_item_column
from tests.support.samples import sample_votes
from troth.bridging.simulation import SCENARIOS, CommunitySize


@pytest.mark.parametrize(
    ("scenario", "min_correlation", "dims", "camp_count"),
    [
        ("four-profiles-80", 0.84, 3, 3),
        ("two-camps-fierce", 0.75, 2, 2),
        ("majority-90", 0.88, 2, 2),
        ("majority-80-zealots", 0.84, 2, 2),
        ("two-divides", 0.91, 3, 4),
        ("echo-chambers", 0.87, 2, 2),
        ("one-camp", 0.97, 1, 1),
    ],
)
def test_honest_community_is_recovered_and_no_voter_is_discounted(
    scenario, min_correlation, dims, camp_count
):
    community = SCENARIOS[scenario](1)
    ranking = troth.rank(community.votes)
    assert compute_quality_correlation(ranking, community) > min_correlation
    assert (ranking.summary["dims"], len(ranking.camps)) == (dims, camp_count)
    assert ranking.voters["weight"].min() == 1
    assert not ranking.contested


def test_given_groups_become_the_camps_and_score_like_inferred_camps():
    votes = sample_votes()
    grouped = troth.rank(votes, groups=SAMPLE_VOTER_GROUPS)
    inferred = troth.rank(votes)
    assert grouped.camps.select("label", "voters").rows() == [("left", 97), ("right", 53)]
    assert np.corrcoef(get_item_column(grouped), get_item_column(inferred))[0, 1] > 0.99
    assert grouped.feed("right").equals(grouped.feed(2))
    assert_frame_equal(grouped.score(votes).sort("item"), grouped.items.sort("item"))


def test_group_numbers_and_labels_persist_across_fits():
    votes = sample_votes().with_columns(text="item")
    early_votes = votes.filter(pl.col("voter").str.slice(1).cast(int) > 70)
    before = troth.rank(early_votes, groups=SAMPLE_VOTER_GROUPS)
    after = troth.rank(
        votes, groups=SAMPLE_VOTER_GROUPS, previous=before, namer=lambda *_: ["a", "b"], resamples=2
    )
    assert after.camps["label"].to_list() == before.camps["label"].to_list() == ["right", "left"]


def test_ungrouped_voters_are_reported_and_a_tiny_group_has_little_weight():
    groups = dict(list(SAMPLE_VOTER_GROUPS.items())[10:]) | {"u0": "speaker", "absent": "nobody"}
    ranking = troth.rank(sample_votes(), groups=groups)
    assert ranking.camps["label"].to_list() == ["left", "right", "speaker"]
    assert "9 of the voters are in no group" in ranking.summary["message"]
    assert "supported" in ranking.items["status"]
    assert ranking.summary["say"][2] < 0.1


@pytest.mark.parametrize("scenario", ["expert-forum", "brigade"])
def test_verified_voters_are_never_discounted(scenario):
    ranking = troth.rank(SCENARIOS[scenario](0, CommunitySize(400, 100, 30)).votes, verified=True)
    assert (ranking.voters["weight"].min(), ranking.contested) == (1, False)
