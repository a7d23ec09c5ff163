"""`troth.stress`, and the fake accounts that it adds."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import troth
from tests.support.samples import sample_votes
from troth.bridging.simulation import fake_accounts
from troth.bridging.stress import StressConfig, _fit_voter_behavior, _measure_damage, _search_attack_size
from troth.bridging.votes import load_votes
from troth.core.executor import ThreadExecutor
from troth.io import ReadOptions


def test_brigade_size_against_the_mean_matches_the_analytic_threshold():
    # Twenty voters like ten items and dislike ten. Twenty fake accounts tie the scores, and 21 reverse them.
    votes = [(voter, item, 1 if item < 10 else -1) for voter in range(20) for item in range(20)]
    result = troth.stress(votes, "mean", most=40)
    assert result.needed.filter(attack="brigade")["accounts"].item() in (20, 21, 22)
    assert result.curves.filter(pl.col("accounts") < 10)["replaced"].max() == 0
    assert troth.stress(votes, "mean", most=8).needed["accounts"].null_count() == 3


@pytest.mark.parametrize("threshold", [1, 2, 7, 333, 1000])
def test_search_finds_the_threshold_within_ten_percent(threshold):
    tried_sizes = _search_attack_size(lambda size: size >= threshold, 1000, StressConfig())
    assert threshold <= min(size for size in tried_sizes if size >= threshold) <= 1.1 * threshold
    assert len(tried_sizes) <= 11


def test_tied_items_need_few_accounts_to_replace_but_many_to_overturn():
    # Forty voters like twenty items equally, and dislike twenty. It takes forty fake accounts to tie them.
    votes = [(voter, item, 1 if item < 20 else -1) for voter in range(40) for item in range(40)]
    brigade = troth.stress(votes, "mean", most=80).needed.filter(attack="brigade").row(0, named=True)
    assert brigade["accounts"] == 1
    assert 40 <= brigade["overturn_accounts"] <= 45


def test_overturned_share_counts_items_that_fall_or_rise_across_the_median():
    baseline_ranks = np.arange(8)
    assert _measure_damage(baseline_ranks, np.array([2, 3, 0, 1, 4, 5, 6, 7]), 2) == (1, 0)
    assert _measure_damage(baseline_ranks, np.array([7, 0, 1, 2, 3, 4, 5, 6]), 2) == (0.5, 0.5)
    assert _measure_damage(baseline_ranks, np.array([1, 2, 3, 4, 5, 6, 7, 0]), 2) == (0.5, 0.5)


def generate_fake_votes(attack_name, account_count):
    """Return the fake votes of an attack on `sample_votes`, whose 150 real voters come first."""
    network = load_votes(sample_votes(), ThreadExecutor(1), ReadOptions())
    attack = fake_accounts.plan_attack(attack_name, _fit_voter_behavior(network), np.arange(40), 10, seed=0)
    columns = fake_accounts.add_fake_accounts(network, attack, account_count).shards.concat(
        lambda shard: (shard.voter_indices + shard.voter_offset, shard.item_indices, shard.vote_values)
    )
    all_votes = pl.DataFrame(dict(zip(("voter", "item", "vote"), columns, strict=True)))
    return all_votes.filter(pl.col("voter") >= 150).sort("voter", "item")


@pytest.mark.parametrize("attack_name", fake_accounts.ATTACK_NAMES)
def test_larger_attack_contains_the_smaller_regardless_of_sharding(attack_name, monkeypatch):
    small_attack = generate_fake_votes(attack_name, 20)
    monkeypatch.setattr(fake_accounts, "TARGET_SHARD_ROWS", 300)
    large_attack = generate_fake_votes(attack_name, 60)
    assert_frame_equal(small_attack, large_attack.filter(pl.col("voter") < 170))
    assert large_attack["voter"].n_unique() == 60
    assert large_attack.filter(pl.col("item") < 10)["vote"].mean() < -0.9
    assert (large_attack["item"].n_unique() == 20) == (attack_name == fake_accounts.BRIGADE_ATTACK)


def test_result_depends_on_the_seed_but_not_on_ids_or_row_order():
    votes = sample_votes()
    renamed_votes = votes.reverse().with_columns(pl.col("voter", "item").str.reverse())
    expected = troth.stress(votes, "mean").curves
    assert_frame_equal(expected, troth.stress(renamed_votes, "mean").curves)
    assert not expected.equals(troth.stress(votes, "mean", seed=1).curves)


def test_invalid_arguments_raise():
    for votes, options, message in (
        ([("a", "x", 1)], {}, "two items"),
        (sample_votes(), {"most": 10**9}, "most"),
        (sample_votes(), {"methods": ["best"]}, "no method"),
        (sample_votes(), {"previous": "night"}, "True or False"),
    ):
        with pytest.raises(troth.InputError, match=message):
            troth.stress(votes, **options)


def test_merging_a_small_attack_into_one_shard_does_not_change_the_result(monkeypatch):
    expected = troth.stress(sample_votes(), ["intercept", "mean"], most=8).curves
    monkeypatch.setattr(fake_accounts, "SMALL_SHARD_VOTES", 0)
    assert_frame_equal(expected, troth.stress(sample_votes(), ["intercept", "mean"], most=8).curves)
