"""A class that is too small or too similar to be a camp can still withhold a status."""

import numpy as np
import polars as pl
import pytest

import troth
from tests.support.configured_rankers import rank_with_config
from tests.support.planted_camps import generate_up_probabilities, sample_camp_votes
from troth.bridging.methods.bridge.config import BridgeConfig, StatusConfig
from troth.bridging.methods.bridge.objections import merge_confused_classes

SMALL_PARTY_SIZE = 45


@pytest.fixture(scope="module")
def votes():
    """Two camps, and a party of 4.5% that follows the first except on items 0 to 5."""
    up_probabilities = generate_up_probabilities(2, 160)[[0, 1, 0]]
    up_probabilities[:, 5] = 0.1
    up_probabilities[2, :6] = [0.02] * 5 + [0.98]
    up_probabilities[2, 10:16] = 1 - up_probabilities[0, 10:16]
    return sample_camp_votes(up_probabilities, [555, 400, SMALL_PARTY_SIZE], 0.9)


@pytest.fixture(scope="module")
def ranking(votes):
    return troth.rank(votes, verified=True)


def get_statuses(ranking):
    return ranking.items.sort("item")["status"].to_list()


def test_small_party_withholds_supported_and_rejected(votes, ranking):
    assert len(ranking.camps) == 2
    assert get_statuses(ranking)[:10] == ["undecided"] * 6 + ["supported"] * 4
    config = BridgeConfig(statuses=StatusConfig(objection_z_threshold=np.inf))
    assert get_statuses(rank_with_config(votes, config, verified=True))[:6] == ["supported"] * 5 + [
        "rejected"
    ]


def test_explanation_shows_the_counts_of_the_class(votes, ranking):
    party_votes = votes.filter(pl.col("voter") >= 1000 - SMALL_PARTY_SIZE, item=0)["vote"]
    explanation = ranking.explain(0)
    objection = explanation.tables["objections"].row(0, named=True)
    assert objection["voters"] == pytest.approx(SMALL_PARTY_SIZE, abs=2)
    assert objection["votes_against"] == pytest.approx((party_votes < 0).sum(), abs=2)
    assert f"{objection['votes_for']} for and {objection['votes_against']} against." in str(explanation)


def test_saved_classes_withhold_the_status_of_a_new_item(votes, ranking, tmp_path):
    loaded = troth.load(ranking.save(tmp_path))
    new_votes = votes.filter(item=0).with_columns(item=100)
    assert loaded.score(new_votes)["status"].item() == "undecided"
    assert "That class has" in str(loaded.explain(100, votes=new_votes))


def test_given_groups_have_no_classes(votes):
    groups = {voter: int(555 <= voter < 955) for voter in range(1000)}
    assert get_statuses(troth.rank(votes, groups=groups))[0] == "supported"


def test_near_duplicate_classes_are_merged():
    rng = np.random.default_rng(0)
    membership = np.zeros((300, 5))
    membership[:270, :3] = rng.dirichlet([5, 5, 5], 270)
    membership[270:, 3] = 1
    merged = merge_confused_classes(membership, np.full(300, 20))
    assert np.argmax(merged[270]) not in merged[:270].argmax(axis=1)
    assert merged.sum(axis=1) == pytest.approx(1)
    assert np.count_nonzero(merged[:270].sum(axis=0)) == 1
