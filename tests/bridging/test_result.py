"""`Ranking.score`: scoring new items with the fitted voter parameters."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import spearmanr

import troth
from tests.support.communities import CAMP_METHODS, generate_item_split, sample_votes_per_item
from tests.support.samples import sample_votes
from troth.bridging.methods.registry import DEFAULT_METHOD, METHODS


@pytest.mark.parametrize("method", dict.fromkeys([DEFAULT_METHOD, "entropy"]))
@pytest.mark.parametrize(("scenario", "min_correlation"), [("expert-forum", 0.70), ("majority-80", 0.45)])
def test_scores_from_three_votes_correlate_with_quality(method, scenario, min_correlation):
    community, training_votes, held_out_votes = generate_item_split(scenario, 0)
    ranking = troth.rank(training_votes, method)
    samples = [ranking.score(sample_votes_per_item(held_out_votes, 3, seed)) for seed in range(8)]
    correlations = [spearmanr(items["score"], community.quality[items["item"]])[0] for items in samples]
    assert np.mean(correlations) >= min_correlation


@pytest.mark.parametrize("method", METHODS)
def test_rows_have_the_schema_of_items_and_intervals_narrow_with_more_votes(fit_scenario, method):
    community, ranking = fit_scenario(method)
    interval_widths = []
    for votes_per_item in (1, 3, 10, 100):
        items = ranking.score(sample_votes_per_item(community.votes, votes_per_item, 0))
        assert items.schema == ranking.items.schema
        assert items["score"].is_sorted(descending=True)
        assert items["score"].is_between(items["low"] - 1e-9, items["high"] + 1e-9).all()
        interval_widths.append((items["high"] - items["low"]).mean())
    assert interval_widths == sorted(interval_widths, reverse=True)
    assert interval_widths[-1] < interval_widths[0] / 2


@pytest.mark.parametrize("method", METHODS)
def test_rescoring_all_votes_approximates_the_fitted_scores(fit_scenario, method):
    community, ranking = fit_scenario(method)
    new_scores = ranking.score(community.votes).sort("item")["score"]
    fitted_scores = ranking.items.sort("item")["score"]
    tolerance = {"mean": 1e-9, "intercept": 0.002, "entropy": 0.5}.get(method, 0.25)
    assert (new_scores - fitted_scores).abs().mean() < tolerance * fitted_scores.std()


@pytest.mark.parametrize("method", METHODS)
def test_score_is_independent_of_other_items_in_the_batch(fit_scenario, method):
    community, ranking = fit_scenario(method)
    new_votes = sample_votes_per_item(community.votes, 4, 0).with_columns(pl.col("item") + 1000)
    assert_frame_equal(ranking.score(new_votes).filter(item=1003), ranking.score(new_votes.filter(item=1003)))


@pytest.mark.parametrize("method", CAMP_METHODS)
def test_thousand_unknown_voters_weigh_less_than_ten_known_voters(fit_scenario, method):
    _, ranking = fit_scenario(method)
    known_votes = [(voter, -1, 1) for voter in range(0, 500, 50)]
    unknown_votes = [(voter, -2, 1) for voter in range(10_000, 11_000)]
    items = ranking.score(known_votes + unknown_votes)
    assert items["item"].to_list() == [-1, -2]
    assert items["status"][1] != "supported"
    assert (items["high"] - items["low"]).is_sorted()


def test_entropy_weights_votes_by_helpfulness(fit_scenario):
    community, ranking = fit_scenario("entropy", "expert-forum")
    new_votes = sample_votes_per_item(community.votes, 30, 0)
    helpfulness = pl.col("helpfulness")
    weighted_mean = (helpfulness * pl.col("vote")).sum() / helpfulness.abs().sum()
    expected = new_votes.join(ranking.voters, on="voter").group_by("item").agg(weighted_mean=weighted_mean)
    items = ranking.score(new_votes).join(expected, on="item")
    assert np.corrcoef(items["score"], items["weighted_mean"])[0, 1] > 0.9999


@pytest.mark.parametrize("method", METHODS)
def test_item_with_only_passes_gets_finite_values(fit_scenario, method):
    _, ranking = fit_scenario(method)
    row = ranking.score([(1, -1, "pass")])
    assert (row["votes"].item(), row["passes"].item()) == (0, 1)
    assert all(column.is_finite().all() for column in row.select(cs.float()))


def test_new_votes_are_read_on_the_fitted_scale():
    new_votes = [("a", "new", 1), ("b", "new", 0)]
    ranking_with_passes = troth.rank([("a", "x", 1), ("b", "x", -1), ("c", "x", 0)], "mean")
    assert ranking_with_passes.score(new_votes).select("score", "passes").row(0) == (1, 1)
    assert troth.rank([("a", "x", 1), ("b", "x", 0)], "mean").score(new_votes)["score"].item() == 0
    star_ranking = troth.rank([("a", "x", 1), ("b", "x", 5)], "mean")
    assert star_ranking.score([("a", "new", 2)])["score"].item() == -0.5
    with pytest.raises(troth.InputError, match="scale"):
        star_ranking.score([("a", "new", 9)])


def test_words_keep_their_fitted_values():
    ranking = troth.rank([("a", "x", "strongly agree"), ("a", "y", "agree")], "mean")
    assert ranking.score([("a", "new", "agree")])["score"].item() == ranking.items["score"][1] == 0.5


def test_text_ids_from_a_file_match_integer_voter_ids(fit_scenario, tmp_path):
    community, ranking = fit_scenario("entropy")
    new_votes = sample_votes_per_item(community.votes, 3, 0).filter(item=5)
    new_votes.write_csv(tmp_path / "new.csv")
    assert_frame_equal(
        ranking.score(tmp_path / "new.csv").drop("item"), ranking.score(new_votes).drop("item")
    )


def test_rescored_item_keeps_its_text():
    votes = {"voter": ["a", "a"], "item": ["x", "y"], "vote": [-1, 1], "text": ["Ex", "Why"]}
    ranking = troth.rank(votes, "mean")
    assert ranking.score([("a", "x", 1), ("a", "z", -1)])["text"].to_list() == ["Ex", None]


def test_column_options_of_the_fit_are_reused():
    votes = {"user": ["a", "b"], "by": ["x", "y"], "n": [1, -1]}
    ranking = troth.rank(votes, "mean", voter="by", item="user", vote="n")
    assert ranking.score(votes)["item"].to_list() == ["a", "b"]
    assert ranking.score([("x", "c", 1)])["item"].to_list() == ["c"]


def test_time_column_of_the_fit_selects_the_latest_vote():
    ranking = troth.rank(sample_votes().with_columns(tick=0), "mean", time="tick")
    changed_votes = pl.DataFrame({"voter": ["u1", "u1"], "item": "new", "vote": [1, -1], "tick": [2, 1]})
    assert ranking.score(changed_votes)["score"].to_list() == [1]


def test_abstain_option_of_the_fit_is_reused_after_loading(tmp_path):
    votes = [("a", "x", 1), ("b", "x", 5), ("c", "x", 0), ("d", "x", 5)]
    ranking = troth.load(troth.rank(votes, "mean", abstain=0).save(tmp_path))
    assert ranking.score(votes).select("score", "votes").row(0) == (pytest.approx(1 / 3), 3)


@pytest.mark.parametrize("down_vote", [0, -1])
def test_fit_on_only_up_votes_accepts_either_encoding_of_a_down_vote(down_vote):
    ranking = troth.rank([("a", "x", 1), ("b", "x", 1)], "mean")
    assert ranking.score([("a", "y", down_vote)])["score"].item() == -1
