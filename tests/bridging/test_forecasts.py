"""The surprisingly popular answer and the Bayesian Truth Serum."""

import numpy as np
import polars as pl
import pytest

import troth
from tests.support.communities import generate_forecast_votes


def test_surprisingly_popular_answer_is_correct_where_the_majority_is_wrong():
    votes, true_answers = generate_forecast_votes(0)
    items = troth.rank(votes, "mean").items.sort("item")
    is_majority_wrong = np.sign(items["score"].to_numpy()) != true_answers
    assert is_majority_wrong.sum() > 30
    assert (items["surprisingly_popular"].to_numpy() == true_answers)[is_majority_wrong].mean() > 0.9


def test_truth_serum_scores_honest_votes_above_constant_random_and_inverted_votes(small_shards):
    votes, _ = generate_forecast_votes(1, item_count=1500)
    random_votes = pl.Series(np.random.default_rng(0).choice([-1, 1], len(votes)))
    voter = pl.col("voter")
    dishonest_votes = (
        pl.when(voter < 3).then(1).when(voter < 6).then(random_votes).when(voter < 9).then(-pl.col("vote"))
    )
    ranking = troth.rank(votes.with_columns(vote=dishonest_votes.otherwise("vote")), "mean")
    scores = ranking.voters.sort("voter")["truth_serum"].to_numpy()
    assert scores[9:].mean() > scores[:9].reshape(3, 3).mean(axis=1).max()


def test_truth_serum_matches_a_worked_example():
    votes = pl.DataFrame(
        [
            ("a", "x", 1, 0.8),
            ("b", "x", 1, 0.5),
            ("c", "x", -1, 0.2),
            ("d", "y", 1, 1.0),
            ("e", "z", 1, None),
        ],
        schema=["voter", "item", "vote", "forecast"],
        orient="row",
    )
    ranking = troth.rank(votes, "mean")
    information_score = np.log((2 / 3) / (0.8 * 0.5 * 0.2) ** (1 / 3))
    prediction_score = 2 / 3 * np.log(0.8 / (2 / 3)) + 1 / 3 * np.log(0.2 / (1 / 3))
    scores = ranking.voters.sort("voter")["truth_serum"]
    assert scores[0] == pytest.approx(information_score + prediction_score, abs=1e-6)
    assert scores.to_list()[3:] == [None, None]
    assert ranking.items.sort("item")["surprisingly_popular"].to_list() == [1, 0, None]
    assert ranking.score(votes.head(3))["surprisingly_popular"].to_list() == [1]
    assert ranking.score([("a", "x", 1)])["surprisingly_popular"].to_list() == [None]
