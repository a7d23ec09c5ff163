"""Generators of simulated votes, shared by the ranking tests and `benchmarks.community`."""

import numpy as np
import polars as pl

from troth.bridging.methods.registry import METHODS
from troth.bridging.simulation import SCENARIOS, Community, CommunitySize

CAMP_METHODS = [name for name in METHODS if name != "mean"]  # the ranking methods that find camps


def sample_votes_per_item(votes: pl.DataFrame, votes_per_item: int, seed: int) -> pl.DataFrame:
    """Return a random sample of at most `votes_per_item` votes on each item."""
    shuffled = votes.sample(fraction=1, shuffle=True, seed=seed)
    return shuffled.filter(pl.int_range(pl.len()).over("item") < votes_per_item)


def generate_item_split(scenario: str, seed: int) -> tuple[Community, pl.DataFrame, pl.DataFrame]:
    """Return a community, its votes on 300 training items, and its votes on 300 held-out items.

    Each of the 1,000 voters casts about 40 votes on each set.
    """
    community = SCENARIOS[scenario](seed, CommunitySize(1000, 600, 80))
    is_training_item = pl.col("item") < 300
    return community, community.votes.filter(is_training_item), community.votes.filter(~is_training_item)


def add_uninformative_voters(community: Community, seed: int) -> tuple[pl.DataFrame, np.ndarray]:
    """Make one voter in ten vote up on every item, and another one in ten vote at random.

    Return the votes and each voter's type: "majority", "minority", "constant" or "random".
    """
    voter_types = np.where(community.voter_sides > 0, "majority", "minority")
    voter_types[::10] = "constant"
    voter_types[1::10] = "random"
    random_votes = np.random.default_rng(seed).choice([-1, 1], len(community.vote_values))
    type_per_vote = voter_types[community.voter_indices]
    vote_values = np.select(
        [type_per_vote == "constant", type_per_vote == "random"], [1, random_votes], community.vote_values
    )
    return community.votes.with_columns(vote=vote_values), voter_types


def generate_forecast_votes(
    seed: int, voter_count: int = 100, item_count: int = 200
) -> tuple[pl.DataFrame, np.ndarray]:
    """Return votes with forecasts of the share of up votes, and each item's true answer (1 or -1).

    Each voter votes by a private binary signal and forecasts by Bayes' rule. On many items the signal is
    biased in one direction whatever the true answer, so the majority is wrong.
    """
    rng = np.random.default_rng(seed)
    signal_bias = rng.normal(size=item_count)
    is_true = rng.random(item_count) < 0.5
    up_if_true, up_if_false = (1 / (1 + np.exp(-signal_bias - shift)) for shift in (0.7, -0.7))
    is_up = rng.random((voter_count, item_count)) < np.where(is_true, up_if_true, up_if_false)
    posterior = np.where(
        is_up, up_if_true / (up_if_true + up_if_false), (1 - up_if_true) / (2 - up_if_true - up_if_false)
    )
    forecasts = posterior * up_if_true + (1 - posterior) * up_if_false
    voter_indices, item_indices = np.indices(is_up.shape).reshape(2, -1)
    columns = {
        "voter": voter_indices,
        "item": item_indices,
        "vote": np.where(is_up, 1, -1).ravel(),
        "forecast": forecasts.ravel(),
    }
    return pl.DataFrame(columns), np.where(is_true, 1, -1)
