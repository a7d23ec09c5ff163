"""The sample of votes on which the camps are selected."""

import numpy as np
import polars as pl
import pytest

import troth
from tests.support.configured_rankers import rank_with_config
from tests.support.planted_camps import (
    assert_camps_recovered,
    generate_up_probabilities,
    sample_camp_votes,
    sample_thinned_votes,
)
from tests.support.ranking_metrics import get_item_column
from troth.bridging.methods.bridge.config import BridgeConfig, SamplingConfig
from troth.bridging.simulation import SCENARIOS


def test_sample_gives_the_same_camps_as_all_votes(small_shards):
    votes = SCENARIOS["sockpuppets"](0).votes
    expected = troth.rank(votes)
    sampled = rank_with_config(votes, BridgeConfig(sampling=SamplingConfig(target_vote_count=12_000)))
    assert sampled.camps["voters"].to_list() == pytest.approx(expected.camps["voters"].to_list(), abs=10)
    assert np.corrcoef(get_item_column(expected), get_item_column(sampled))[0, 1] > 0.995


@pytest.mark.parametrize("singleton_column", ["voter", "item"])
def test_many_single_vote_ids_do_not_affect_the_other_items(singleton_column):
    votes = SCENARIOS["brigade-mimic"](0).votes.select("voter", "item", "vote").cast(pl.Int64)
    singleton_count = 30_000
    random_votes = np.random.default_rng(0).choice(votes["vote"].unique().sort().to_numpy(), singleton_count)
    columns = {"voter": -1, "item": -1, "vote": random_votes}
    columns[singleton_column] = -1 - np.arange(singleton_count)
    ranking = troth.rank(pl.concat([votes, pl.DataFrame(columns).cast(pl.Int64)]))
    shared_items = troth.rank(votes).items.join(ranking.items, on="item")
    assert np.corrcoef(shared_items["score"], shared_items["score_right"])[0, 1] > 0.98
    assert [ranking.summary[key] for key in ("camps", "opposed_voters", "brigades")] == [2, 0, 1]


def test_ratings_near_the_midpoint_give_the_same_camps():
    up_probabilities = generate_up_probabilities(3, 30)
    ratings = sample_camp_votes(up_probabilities, [100, 40, 20], 0.7).with_columns(pl.col("vote") + 3)
    assert_camps_recovered(troth.rank(ratings, scale=(1, 5)), up_probabilities)


@pytest.mark.parametrize("down_rate", [0.1, 1])
def test_blocks_of_items_give_the_same_result_as_one_block(down_rate, monkeypatch):
    votes = sample_thinned_votes(generate_up_probabilities(3), [150, 100, 80], 0.5, down_rate)
    expected = troth.rank(votes)
    monkeypatch.setattr("troth.bridging.methods.bridge.sample._BLOCK_VOTE_COUNT", 1000)
    ranking = troth.rank(votes, threads=2)
    assert get_item_column(ranking) == pytest.approx(get_item_column(expected), abs=1e-5)
    assert ranking.items.equals(troth.rank(votes, threads=1).items)
