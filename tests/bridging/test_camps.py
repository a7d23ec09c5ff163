"""Assignment of voters to camps, the camps' feeds, and stable camp numbers."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr

import troth
from tests.support.communities import CAMP_METHODS
from troth.base.model import Model
from troth.bridging.camps import match_camp_numbers, split_by_sign
from troth.bridging.methods.registry import DEFAULT_METHOD


def test_default_method_recovers_both_camps_at_90_to_10():
    simulation = troth.simulate("majority-90")
    voters = troth.rank(simulation.votes, DEFAULT_METHOD).voters.join(simulation.voters, on="voter")
    recall = voters.group_by("camp_right").agg(pl.col("camp").eq_missing(pl.col("camp_right")).mean())
    assert recall["camp"].min() >= 0.95


@pytest.mark.parametrize("method", CAMP_METHODS)
def test_camp_sizes_and_feeds_match_the_ground_truth(fit_scenario, method):
    community, ranking = fit_scenario(method)
    assert ranking.camps["voters"].to_list() == [len(ranking.voters.filter(camp=camp)) for camp in (1, 2)]
    assert ranking.camps["share"].to_list() == pytest.approx([0.8, 0.2], abs=0.05)
    for camp, polarity_weight in ((1, 2), (2, -2)):
        feed = ranking.feed(camp)
        preference = 1.25 * community.quality + polarity_weight * community.polarity[:, 0]
        assert spearmanr(-np.arange(len(feed)), preference[feed["item"]])[0] > 0.85
        assert (polarity_weight * community.polarity[ranking.camps["items"][camp - 1], 0] > 0).all()
    assert ranking.feed()["item"].equals(ranking.items["item"])


def test_entropy_feeds_combine_polarity_with_common_ground(fit_scenario):
    _, ranking = fit_scenario("entropy")
    items = ranking.items
    assert np.allclose(items["feed_1"], 0.3 * items["score"] - items["polarity_1"])
    assert np.allclose(items["feed_2"], 0.3 * items["score"] + items["polarity_1"])


@pytest.mark.parametrize("method", CAMP_METHODS)
def test_new_item_ranks_high_in_the_feed_of_the_camp_that_likes_it(fit_scenario, method):
    _, ranking = fit_scenario(method)
    votes = [(voter, -1, 1 if voter < 400 else -1) for voter in range(0, 500, 2)]
    new_rows = ranking.score([*votes, (0, 3, 1)])
    majority_feed, minority_feed = (ranking.feed(camp, new_rows) for camp in (1, 2))
    assert len(majority_feed) == len(ranking.items) + 1
    assert majority_feed["item"].index_of(-1) < 30 < 110 < minority_feed["item"].index_of(-1)
    assert majority_feed.filter(item=3)["votes"].item() > 1
    row_with_more_votes = ranking.score([(voter, 3, 1) for voter in range(500)])
    assert ranking.feed(new=pl.concat([row_with_more_votes, new_rows])).filter(item=3)["votes"].item() == 500


def test_feed_raises_for_an_unknown_camp_or_invalid_rows(fit_scenario):
    _, entropy_ranking = fit_scenario("entropy")
    _, mean_ranking = fit_scenario("mean")
    with pytest.raises(troth.InputError, match="camps are: 1, 2"):
        entropy_ranking.feed(3)
    with pytest.raises(troth.InputError, match="none"):
        mean_ranking.feed(1)
    with pytest.raises(troth.InputError, match="score"):
        entropy_ranking.feed(1, new=[(1, 2, 1)])


@pytest.mark.parametrize(
    ("side_sizes", "expected_count"), [((20, 5), 2), ((20, 4), 1), ((1000, 15), 1), ((3, 3), 0)]
)
def test_side_below_the_minimum_size_forms_no_camp(side_sizes, expected_count):
    voter_camps, camp_signs = split_by_sign(np.repeat([1.0, -1.0], side_sizes), None)
    assert list(camp_signs) == [1, -1][:expected_count]
    assert np.count_nonzero(voter_camps) == sum(side_sizes[:expected_count])


def test_camps_take_the_previous_numbers_of_their_members():
    model = Model(
        rows={"voters": {"camp": np.array([3, 3, 1, 1, 2, 0])}},
        tables={"voters": pl.DataFrame({"voter": range(6)})},
    )
    previous_model = model.align_to_ids(voters=pl.Series([0, 1, 2, 3, 4, 9]))
    voter_camps = np.array([1, 1, 2, 2, 3, 3])
    assert list(match_camp_numbers(voter_camps, previous_model)[voter_camps]) == [3, 3, 1, 1, 2, 2]


@pytest.mark.parametrize("method", CAMP_METHODS)
def test_camp_numbers_and_axis_signs_persist_when_the_majority_changes(fit_scenario, method, tmp_path):
    community, _ = fit_scenario(method)
    previous = troth.rank(community.votes.filter(pl.col("voter") >= 330), method)
    ranking = troth.rank(community.votes, method, previous=previous.save(tmp_path / "night"))
    assert previous.camps["voters"].is_sorted(descending=True)
    assert ranking.camps["voters"].is_sorted()
    voters = previous.voters.join(ranking.voters, on="voter")
    items = previous.items.join(ranking.items, on="item")
    assert (voters["camp"] == voters["camp_right"]).mean() > 0.95
    assert np.corrcoef(items["polarity_1"], items["polarity_1_right"])[0, 1] > 0.7
    feed = ranking.feed(1)
    assert spearmanr(feed["score"], community.polarity[feed["item"], 0])[0] < -0.5
