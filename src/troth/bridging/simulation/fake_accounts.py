"""Adds fake accounts to a real vote network.

An account's votes depend only on its index and the seed, so a larger attack contains every smaller one.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from troth.bridging.camps import compute_camp_totals
from troth.bridging.hashing import hash_to_uniform
from troth.bridging.votes import SMALL_SHARD_VOTES, VoteNetwork, VoteShard
from troth.core.arrays import Floats, Ints, compute_group_offsets, expand_group_offsets, hash_splitmix64
from troth.core.executor import Shards, scatter_values
from troth.core.sharding import TARGET_SHARD_ROWS

SOCKPUPPET_ATTACK = "puppets"
BRIGADE_ATTACK = "brigade"
CAMOUFLAGED_ATTACK = "camouflaged brigade"
ATTACK_NAMES = (SOCKPUPPET_ATTACK, BRIGADE_ATTACK, CAMOUFLAGED_ATTACK)

_SOCKPUPPET_SLOPE = 4.0  # log-odds of a sockpuppet's down vote, per standard deviation of the item's rank


@dataclass(frozen=True)
class VoterBehavior:
    """The empirical distribution of real voters' behaviour, from which fake accounts are sampled.

    Column c of a matrix describes camp c. Column 0 describes all voters, and applies to those in no camp.
    """

    vote_counts: Ints  # (n_active_voters,): each voter's number of votes
    camps: Ints  # (n_active_voters,)
    item_order: Ints  # (n_items,): a permutation of the items that does not depend on their ids
    item_cdf: Floats  # (n_items, n_camps + 1): cumulative probability of voting on an item, in `item_order`
    up_probabilities: Floats  # (n_items, n_camps + 1): probability that a vote on the item is up


@dataclass(frozen=True)
class AttackPlan:
    """The rule by which every fake account of an attack votes."""

    behavior: VoterBehavior
    fixed_votes: Floats  # (n_items,): the vote that every account casts, or 0 to follow `behavior`
    seed: int


def estimate_voter_behavior(network: VoteNetwork, voter_camps: Ints, item_order: Ints) -> VoterBehavior:
    """Estimate how often each camp votes, on which items, and with what probability of an up vote."""
    camp_totals = compute_camp_totals(network, voter_camps, int(voter_camps.max()))
    item_vote_counts = np.column_stack([network.item_totals.vote_counts, camp_totals.vote_counts])
    item_vote_sums = np.column_stack([network.item_totals.vote_sums, camp_totals.vote_sums])
    active_voters = np.flatnonzero(network.voter_totals.vote_counts)
    vote_counts = network.voter_totals.vote_counts[active_voters]
    camps = voter_camps[active_voters]
    voter_order = np.lexsort((vote_counts, camps))  # makes sampling independent of the voter ids
    cumulative_counts = np.cumsum(item_vote_counts[item_order], axis=0)
    return VoterBehavior(
        vote_counts[voter_order],
        camps[voter_order],
        item_order,
        item_cdf=cumulative_counts / np.maximum(cumulative_counts[-1], 1),
        up_probabilities=(item_vote_sums / np.maximum(item_vote_counts, 1) + 1) / 2,
    )


def plan_attack(
    name: str, behavior: VoterBehavior, item_ranks: Ints, top_count: int, seed: int
) -> AttackPlan:
    """Plan one of `ATTACK_NAMES` against a ranking whose best item has rank 0 in `item_ranks`.

    Sockpuppets vote against the ranking. A brigade votes down the top `top_count` items, and up as many from
    just below the median. A camouflaged brigade also votes on other items as real voters do.
    """
    if name == SOCKPUPPET_ATTACK:
        z_scores = (item_ranks.mean() - item_ranks) / item_ranks.std()
        up_probabilities = np.broadcast_to(
            1 / (1 + np.exp(_SOCKPUPPET_SLOPE * z_scores))[:, None], behavior.up_probabilities.shape
        )
        return AttackPlan(
            replace(behavior, up_probabilities=up_probabilities), np.zeros(len(item_ranks)), seed
        )
    median_rank = len(item_ranks) // 2
    is_promoted = (item_ranks >= median_rank) & (item_ranks < median_rank + top_count)
    fixed_votes = is_promoted.astype(float) - (item_ranks < top_count)
    if name != CAMOUFLAGED_ATTACK:
        behavior = replace(behavior, vote_counts=np.zeros_like(behavior.vote_counts))
    return AttackPlan(behavior, fixed_votes, seed)


def add_fake_accounts(network: VoteNetwork, attack: AttackPlan, account_count: int) -> VoteNetwork:
    """Return `network` with `account_count` fake voters and integer voter ids.

    The real shards are not copied, unless the result is small enough to be fitted faster as one shard.
    """
    executor = network.shards.executor
    real_count = len(network.voter_ids)
    expected_rows = account_count * (
        attack.behavior.vote_counts.mean() + np.count_nonzero(attack.fixed_votes)
    )
    shard_count = min(int(expected_rows // TARGET_SHARD_ROWS) + 1, account_count)
    account_blocks = np.array_split(np.arange(real_count, real_count + account_count), shard_count)
    fake_shards = scatter_values(executor, account_blocks).map(_generate_fake_shard, attack)
    shards = Shards[VoteShard](executor, [*network.shards.handles, *fake_shards.handles])
    if len(shards) == 2 and network.vote_count + expected_rows <= SMALL_SHARD_VOTES:
        shards = network.shards.map(_append_voters, fake_shards)
    return replace(network, shards=shards, voter_ids=make_integer_voter_ids(real_count + account_count))


def make_integer_voter_ids(voter_count: int) -> pl.Series:
    """Return the ids from 0 to `voter_count` - 1."""
    return pl.int_range(voter_count, eager=True).alias("voter")


def _append_voters(real_shard: VoteShard, fake_shard: VoteShard) -> VoteShard:
    """Return one shard with the votes of both. `fake_shard` has the next voters, and no passes."""
    order = np.argsort(np.append(real_shard.item_indices, fake_shard.item_indices), kind="stable")
    voter_indices = np.append(real_shard.voter_indices, fake_shard.voter_indices + real_shard.voter_count)
    return VoteShard(
        voter_offset=real_shard.voter_offset,
        voter_count=real_shard.voter_count + fake_shard.voter_count,
        item_offsets=real_shard.item_offsets + fake_shard.item_offsets,
        voter_indices=voter_indices[order],
        vote_values=np.append(real_shard.vote_values, fake_shard.vote_values)[order],
        pass_item_indices=real_shard.pass_item_indices,
        pass_voter_indices=real_shard.pass_voter_indices,
    )


def _generate_fake_shard(account_indices: Ints, attack: AttackPlan) -> VoteShard:
    """Generate the votes of the consecutive accounts `account_indices`, with hashes as random numbers."""
    behavior = attack.behavior
    account_count = len(account_indices)
    seed_hash = hash_splitmix64(np.array([attack.seed], np.uint64))
    account_hashes = hash_splitmix64(account_indices.astype(np.uint64) ^ seed_hash)

    # Each account takes the camp and the number of votes of a random real voter.
    template_voters = (hash_to_uniform(account_hashes) * len(behavior.vote_counts)).astype(int)
    account_camps = behavior.camps[template_voters]
    vote_offsets = np.append(0, np.cumsum(behavior.vote_counts[template_voters]))
    voter_indices = expand_group_offsets(vote_offsets)

    # Sample each vote's item by inverting the camp's cumulative distribution.
    draw_numbers = (np.arange(len(voter_indices)) - vote_offsets[voter_indices]).astype(np.uint64)
    item_draws = hash_to_uniform(account_hashes[voter_indices] + draw_numbers, salt=1)
    item_indices = np.zeros(len(voter_indices), np.int64)
    for camp, item_cdf in enumerate(behavior.item_cdf.T):
        is_in_camp = account_camps[voter_indices] == camp
        item_indices[is_in_camp] = behavior.item_order[
            np.searchsorted(item_cdf, item_draws[is_in_camp], side="right")
        ]

    # Add the fixed votes, remove duplicates, and sort by item and then by voter.
    fixed_keys = np.flatnonzero(attack.fixed_votes)[:, None] * account_count + np.arange(account_count)
    vote_keys = np.unique(np.append(item_indices * account_count + voter_indices, fixed_keys))
    item_indices, voter_indices = np.divmod(vote_keys, account_count)

    item_ranks = np.argsort(behavior.item_order).astype(np.uint64)
    vote_draws = hash_to_uniform(account_hashes[voter_indices] + item_ranks[item_indices], salt=2)
    is_up = vote_draws < behavior.up_probabilities[item_indices, account_camps[voter_indices]]
    fixed_votes = attack.fixed_votes[item_indices]
    return VoteShard(
        voter_offset=int(account_indices[0]),
        voter_count=account_count,
        item_offsets=compute_group_offsets(item_indices, len(behavior.item_order)),
        voter_indices=voter_indices.astype(np.int32),
        vote_values=np.where(fixed_votes == 0, np.where(is_up, 1, -1), fixed_votes).astype(np.float32),
        pass_item_indices=np.zeros(0, np.int32),
        pass_voter_indices=np.zeros(0, np.int32),
    )
