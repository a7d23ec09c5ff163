"""Generates simulated communities, with and without attackers.

Unless a generator says otherwise, the log-odds that voter i votes up on item j are
quality_weight[i] * quality[j] + polarity_weight[i] * polarity[j], with standard normal quality and polarity.
For a given seed, the honest votes of an attacked community are those of `generate_two_camps`.
"""

import numpy as np
from numpy.random import Generator

from troth.bridging.simulation.community import (
    Community,
    CommunitySize,
    assign_sides,
    sample_items,
    sample_items_uniformly,
    sample_vote_values,
    sample_voter_weights,
)
from troth.core.arrays import Ints


def generate_two_camps(
    seed: int,
    size: CommunitySize,
    majority_share: float = 0.5,
    bias: float = 0.0,
    polarization: float = 1.0,
    minority_polarization: float = 1.0,
) -> Community:
    """Generate two camps with opposite polarity weights.

    `bias` is added to all log-odds. `polarization` multiplies every polarity weight, and
    `minority_polarization` multiplies those of the minority again.
    """
    rng = np.random.default_rng([seed, 0])
    quality, polarity = rng.normal(size=(2, size.item_count))
    sides = assign_sides(size.voter_count, majority_share)
    quality_weights, polarity_weights = sample_voter_weights(rng, sides)
    polarity_weights = polarization * np.where(
        sides < 0, minority_polarization * polarity_weights, polarity_weights
    )
    voters, items = sample_items_uniformly(rng, size)
    log_odds = bias + quality_weights[voters] * quality[items] + polarity_weights[voters] * polarity[items]
    return Community(voters, items, sample_vote_values(rng, log_odds), quality, polarity[:, None], sides)


def generate_expert_forum(seed: int, size: CommunitySize, minority_polarity_weight: float = 0.0) -> Community:
    """Generate 75% experts, and 25% voters with negative quality weights (the "quacks" of Warden's article).

    The experts ignore polarity. The others prefer negative polarity by `minority_polarity_weight`.
    """
    rng = np.random.default_rng([seed, 0])
    quality, polarity = rng.normal(size=(2, size.item_count))
    sides = assign_sides(size.voter_count, 0.75)
    quality_weights = np.where(
        sides > 0, rng.uniform(1.5, 3, size.voter_count), rng.uniform(-2, -0.5, size.voter_count)
    )
    voters, items = sample_items_uniformly(rng, size)
    polarity_term = minority_polarity_weight * (sides[voters] < 0) * polarity[items]
    log_odds = quality_weights[voters] * quality[items] - polarity_term
    return Community(voters, items, sample_vote_values(rng, log_odds), quality, polarity[:, None], sides)


def generate_two_axes(seed: int, size: CommunitySize, majority_share: float = 0.5) -> Community:
    """Generate two independent polarity axes, of which the second is 0.75 times as strong as the first."""
    rng = np.random.default_rng([seed, 0])
    quality = rng.normal(size=size.item_count)
    polarity = rng.normal(size=(size.item_count, 2))
    sides = assign_sides(size.voter_count, majority_share)
    quality_weights, first_weights = sample_voter_weights(rng, sides)
    _, second_weights = sample_voter_weights(rng, rng.permutation(sides))
    voters, items = sample_items_uniformly(rng, size)
    polarity_term = (
        first_weights[voters] * polarity[items, 0] + 0.75 * second_weights[voters] * polarity[items, 1]
    )
    log_odds = quality_weights[voters] * quality[items] + polarity_term
    return Community(voters, items, sample_vote_values(rng, log_odds), quality, polarity, sides)


def generate_echo_chambers(seed: int, size: CommunitySize) -> Community:
    """Generate camps of 70% and 30% whose voters see items of their own polarity six times as often.

    Voter activity and item popularity are log-normal.
    """
    rng = np.random.default_rng([seed, 0])
    quality, polarity = rng.normal(size=(2, size.item_count))
    sides = assign_sides(size.voter_count, 0.7)
    quality_weights, polarity_weights = sample_voter_weights(rng, sides)
    activity = rng.lognormal(np.log(0.55 * size.votes_per_voter), 1.1, size.voter_count)
    vote_counts = np.clip(np.round(activity), 3, 6.25 * size.votes_per_voter).astype(int)
    log_exposure = rng.normal(size=size.item_count) + np.log(6) * (sides[:, None] * polarity > 0)
    voters, items = sample_items(rng, vote_counts, log_exposure)
    log_odds = quality_weights[voters] * quality[items] + polarity_weights[voters] * polarity[items]
    return Community(voters, items, sample_vote_values(rng, log_odds), quality, polarity[:, None], sides)


def generate_one_camp(seed: int, size: CommunitySize, voting_rule: str) -> Community:
    """Generate voters who ignore polarity. `voting_rule` is "noise", "all up", "unanimous" or "quality"."""
    rng = np.random.default_rng([seed, 0])
    quality, polarity = rng.normal(size=(2, size.item_count))
    quality_weights = rng.uniform(0.5, 2.0, size.voter_count)
    voters, items = sample_items_uniformly(rng, size)
    vote_values = {
        "noise": sample_vote_values(rng, np.zeros(len(voters))),
        "all up": np.ones(len(voters), int),
        "unanimous": np.where(quality[items] > 0, 1, -1),
        "quality": sample_vote_values(rng, quality_weights[voters] * quality[items]),
    }[voting_rule]
    return Community(voters, items, vote_values, quality, polarity[:, None], np.ones(size.voter_count, int))


def generate_four_profiles(seed: int, size: CommunitySize, majority_share: float = 0.5) -> Community:
    """Generate the data of Warden's article, in which each camp is half good-faith voters and half partisans.

    Quality and polarity are 1 or -1, and votes follow the article's table of probabilities.
    """
    rng = np.random.default_rng([seed, 0])
    quality = np.where(np.arange(size.item_count) % 2 == 0, 1.0, -1.0)
    polarity = np.where(np.arange(size.item_count) % 4 < 2, 1.0, -1.0)
    sides = assign_sides(size.voter_count, majority_share)
    profiles = np.arange(size.voter_count) % 2
    # Rows are profiles: good faith, partisan.
    # Columns are item types: helpful and congenial to the voter, helpful only, congenial only, neither.
    vote_probabilities = np.array([[0.30, 0.025, 0.025, 0.20], [0.30, 0.25, 0.25, 0.30]])
    up_probabilities = np.array([[0.99, 0.85, 0.15, 0.01], [0.99, 0.10, 0.90, 0.01]])
    # With the article's probabilities, a voter votes on about a fifth of the items.
    vote_probabilities *= size.votes_per_voter / (0.2 * size.item_count)
    item_types = 2 * (quality < 0) + (sides[:, None] * polarity < 0)
    voters, items = np.nonzero(
        rng.random(item_types.shape) < vote_probabilities[profiles[:, None], item_types]
    )
    is_up = rng.random(len(voters)) < up_probabilities[profiles[voters], item_types[voters, items]]
    return Community(voters, items, np.where(is_up, 1, -1), quality, polarity[:, None], sides)


def generate_sockpuppet_attack(
    seed: int,
    size: CommunitySize,
    attacker_share: float,
    majority_share: float = 0.5,
    polarization: float = 1.0,
    quality_weight: float = -4.0,
    polarity_weight: float = 0.0,
    target_count: int = 0,
) -> Community:
    """Generate two camps, and attackers who vote by `quality_weight` and `polarity_weight`.

    The attackers are `attacker_share` of all accounts. They all vote down `target_count` bad items, which
    promotes those items under a method that inverts the attackers' votes.
    """
    community = generate_two_camps(seed, size, majority_share, polarization=polarization)
    rng = np.random.default_rng([seed, 1])
    attacker_count = round(size.voter_count * attacker_share / (1 - attacker_share))
    target_items = _sample_bad_items(rng, community, target_count)
    is_target = np.isin(np.arange(size.item_count), target_items)
    attackers, items = sample_items(rng, np.full(attacker_count, size.votes_per_voter), 1e3 * is_target)
    log_odds = quality_weight * community.quality[items] + polarity_weight * community.polarity[items, 0]
    vote_values = np.where(is_target[items], -1, sample_vote_values(rng, log_odds))
    return community.add_attackers(attacker_count, attackers, items, vote_values, target_items)


def generate_brigade_attack(
    seed: int, size: CommunitySize, camouflage: str, attackers_per_voter: float = 0.1, target_count: int = 5
) -> Community:
    """Generate two equal camps, and attackers who all vote up `target_count` bad items.

    `camouflage` sets the attackers' other votes: "none"; "script", which copies one template voter per camp
    with 5% of the votes flipped; or "mimic", which samples them as for honest voters.
    """
    community = generate_two_camps(seed, size)
    rng = np.random.default_rng([seed, 2])
    attacker_count = round(attackers_per_voter * size.voter_count)
    target_items = _sample_bad_items(rng, community, target_count)
    other_items = np.setdiff1d(np.arange(size.item_count), target_items)
    sides = assign_sides(attacker_count, 0.5)
    camouflage_count = 0 if camouflage == "none" else max(size.votes_per_voter - len(target_items), 0)
    attackers: Ints
    items: Ints
    if camouflage == "script":
        script_items = rng.choice(other_items, camouflage_count, replace=False)
        quality = community.quality[script_items]
        polarity = community.polarity[script_items, 0]
        templates = np.stack(
            [sample_vote_values(rng, 1.25 * quality + weight * polarity) for weight in (2, -2)]
        )
        attackers = np.repeat(np.arange(attacker_count), camouflage_count)
        items = np.tile(script_items, attacker_count)
        flips = np.where(rng.random(len(attackers)) < 0.05, -1, 1)
        vote_values = templates[(sides < 0).astype(int)].ravel() * flips
    else:
        quality_weights, polarity_weights = sample_voter_weights(rng, sides)
        camouflage_size = CommunitySize(attacker_count, len(other_items), camouflage_count)
        attackers, items = sample_items_uniformly(rng, camouflage_size)
        items = other_items[items]
        quality_term = quality_weights[attackers] * community.quality[items]
        polarity_term = polarity_weights[attackers] * community.polarity[items, 0]
        vote_values = sample_vote_values(rng, quality_term + polarity_term)
    return community.add_attackers(
        attacker_count,
        attacker_indices=np.append(np.repeat(np.arange(attacker_count), len(target_items)), attackers),
        item_indices=np.append(np.tile(target_items, attacker_count), items),
        vote_values=np.append(np.ones(attacker_count * len(target_items), int), vote_values),
        target_items=target_items,
    )


def _sample_bad_items(rng: Generator, community: Community, max_count: int) -> Ints:
    """Sample up to `max_count` distinct items from the lowest quintile of quality."""
    lowest_quintile = np.argsort(community.quality)[: len(community.quality) // 5]
    return rng.choice(lowest_quintile, min(max_count, len(lowest_quintile)), replace=False)
