"""Statuses follow from each camp's counted votes, by a sign test and a quorum."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import troth
from tests.support.planted_camps import assert_camps_recovered, generate_up_probabilities, sample_camp_votes
from tests.support.ranking_metrics import get_item_column
from tests.support.samples import sample_votes
from troth.bridging.simulation import SCENARIOS


def compute_status(group_vote_counts):
    """Return the status of an item, given a pair of up and down vote counts for each group."""
    # Five members of each group vote on another item, so that a group exists without votes on the target.
    rows = [((group, member), "other", -1) for group in range(len(group_vote_counts)) for member in range(5)]
    for group, (up_count, down_count) in enumerate(group_vote_counts):
        vote_values = [1] * up_count + [-1] * down_count
        rows += [((group, member), "target", vote) for member, vote in enumerate(vote_values)]
    groups = {str(voter): voter[0] for voter, _, _ in rows}
    ranking = troth.rank([(str(voter), item, vote) for voter, item, vote in rows], groups=groups)
    return ranking.items.filter(item="target")["status"].item()


@pytest.mark.parametrize(
    ("group_vote_counts", "expected_status"),
    [
        ([(3, 0), (3, 0)], "supported"),
        ([(50, 0), (2, 0)], "undecided"),
        ([(50, 0), (0, 0)], "undecided"),
        ([(50, 0), (43, 40)], "undecided"),
        ([(50, 0), (1070, 930)], "undecided"),
        ([(50, 0), (0, 4), (0, 0)], "divisive"),
        ([(1, 9), (0, 4)], "rejected"),
        ([(60, 40), (60, 40)], "supported"),
        ([(105, 95)], "undecided"),
        ([(120, 80)], "supported"),
        ([(160, 40)], "supported"),
    ],
)
def test_status_requires_the_votes_of_every_camp(group_vote_counts, expected_status):
    assert compute_status(group_vote_counts) == expected_status


@settings(max_examples=8)
@given(seed=st.integers(0, 1000))
def test_counts_approvals_and_statuses_follow_from_the_input_rows(seed):
    votes = sample_votes(seed)
    ranking = troth.rank(votes)
    vote = pl.col("vote")
    member_votes = votes.join(ranking.voters.drop_nulls("camp"), on="voter")
    expected_counts = member_votes.group_by("item", "camp").agg(
        votes_for=(vote > 0).sum(), votes_against=(vote < 0).sum(), passes=(vote == 0).sum()
    )
    assert_frame_equal(expected_counts, ranking.counts, check_row_order=False, check_dtypes=False)
    for row in ranking.items.iter_rows(named=True):
        item_counts = ranking.counts.filter(item=row["item"])
        up_counts, down_counts = item_counts["votes_for", "votes_against"].to_numpy().T
        approvals = [row[f"approval_{camp + 1}"] for camp in range(len(item_counts))]
        assert approvals == pytest.approx(up_counts / (up_counts + down_counts))
        z_scores = (up_counts - down_counts) / np.sqrt(up_counts + down_counts)
        z_score_by_status = {
            "supported": z_scores.min(),
            "rejected": -z_scores.max(),
            "divisive": min(z_scores.max(), -z_scores.min()),
        }
        assert z_score_by_status.get(row["status"], np.inf) > 1.645


def test_counts_are_explained_and_saved(tmp_path):
    ranking = troth.rank(sample_votes())
    explained_counts = ranking.explain("i3").tables["camps"]["camp", "votes_for", "votes_against", "passes"]
    assert_frame_equal(explained_counts, ranking.counts.filter(item="i3").drop("item"))
    assert_frame_equal(troth.load(ranking.save(tmp_path)).counts, ranking.counts)


def test_statuses_match_the_planted_preferences():
    community = SCENARIOS["majority-80"](0)
    statuses = get_item_column(troth.rank(community.votes), "status")
    camp_log_odds = 1.25 * community.quality[:, None] + 2 * community.polarity * [1, -1]
    supporting_camp_counts = (camp_log_odds > 0).sum(axis=1)
    for status, expected_count in (("supported", 2), ("divisive", 1), ("rejected", 0)):
        assert (statuses == status).sum() > 15
        assert (supporting_camp_counts[statuses == status] == expected_count).mean() > 0.95


def test_item_without_votes_from_one_camp_is_undecided():
    votes = SCENARIOS["majority-80"](0).votes
    majority_votes = pl.DataFrame({"voter": np.arange(200), "item": 300, "vote": 1}).cast(votes.schema)
    ranking = troth.rank(pl.concat([votes, majority_votes]))
    assert ranking.items.filter(item=300)["status"].item() == "undecided"
    assert "too few votes" in str(ranking.explain(300, of="item"))


def test_misassigned_voters_do_not_meet_the_quorum_of_a_fitted_item():
    up_probabilities = generate_up_probabilities(2)
    view_probabilities = np.full((2, 60), 0.07)
    view_probabilities[1, 45:] = 0
    ranking = troth.rank(sample_camp_votes(up_probabilities, [2000, 600], view_probabilities))
    assert_camps_recovered(ranking, up_probabilities)
    assert set(ranking.items.filter(pl.col("item") >= 45)["status"]) == {"undecided"}


def test_few_voters_do_not_meet_the_quorum_of_a_new_item():
    ranking = troth.rank(troth.simulate("two-camps").votes)
    first_camp = ranking.voters.filter(camp=1)["voter"]
    second_camp = ranking.voters.filter(camp=2)["voter"]
    for second_camp_count, expected_status in ((5, "undecided"), (100, "supported")):
        voters = [*first_camp[:400], *second_camp[:second_camp_count]]
        assert ranking.score([(voter, -1, 1) for voter in voters])["status"].item() == expected_status
