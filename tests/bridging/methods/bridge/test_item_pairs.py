"""The search for a brigade's targets, on a bounded sample."""

import polars as pl

import troth
from troth.bridging.methods.bridge.config import BrigadeConfig
from troth.bridging.simulation import SCENARIOS, CommunitySize


def test_brigade_is_detected_among_more_items_than_are_compared():
    community = SCENARIOS["brigade-mimic"](2, CommunitySize(1500, 1500, 30))
    assert set(troth.rank(community.votes).tables["brigades"]["item"]) == set(community.target_items)


def test_brigade_is_detected_from_a_sample_whatever_the_ids(monkeypatch):
    monkeypatch.setattr(BrigadeConfig, "sample_size", 15_000)
    community = SCENARIOS["brigade-mimic"](2)
    ranking = troth.rank(community.votes)
    assert set(ranking.tables["brigades"]["item"]) == set(community.target_items)
    renamed = troth.rank(community.votes.with_columns(-pl.col("voter", "item").cast(pl.Int64)))
    assert set(-renamed.tables["discounted_voters"]["voter"]) == set(
        ranking.tables["discounted_voters"]["voter"]
    )
