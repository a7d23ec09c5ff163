"""Pseudo-random numbers seeded by vote patterns instead of ids, so that renaming ids changes no ranking."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from troth.bridging.votes import VoteNetwork, VoteShard
from troth.core.arrays import Floats, hash_splitmix64, mark_run_starts

Hashes: TypeAlias = NDArray[np.uint64]

# Hashes are truncated and votes are quantised to small integers, whose float64 sums are exact in any order.
_TRUNCATED_HASH_BITS = 20
_STEPS_PER_VOTE_UNIT = 64


def compute_item_hashes(network: VoteNetwork) -> Hashes:
    """Return a distinct hash per item, derived from its votes and from its voters' vote counts and sums."""
    return _make_distinct(_hash_pairs(*network.shards.sum(_sum_voter_hashes)))


def compute_voter_hashes(network: VoteNetwork, item_hashes: Hashes) -> Hashes:
    """Return a distinct hash per voter, derived from the voter's votes and the hashes of their items."""
    return _make_distinct(network.shards.concat(_hash_voters, _truncate_hashes(item_hashes)))


def hash_to_uniform(hashes: Hashes, salt: int = 0) -> Floats:
    """Return a uniform draw in [0, 1) for each hash. For a draw per vote, pass `item_hash ^ voter_hash`."""
    salted = hash_splitmix64(hashes + hash_splitmix64(np.array([salt], np.uint64)))
    return (salted >> np.uint64(11)) / float(1 << 53)  # the top 53 bits fill a float64 significand


def _hash_pairs(first: Floats, second: Floats) -> Hashes:
    """Hash two arrays of integer-valued floats together, element by element."""
    return hash_splitmix64(
        hash_splitmix64(first.astype(np.int64).view(np.uint64)) ^ second.astype(np.int64).view(np.uint64)
    )


def _truncate_hashes(hashes: Hashes) -> Floats:
    return (hashes >> np.uint64(64 - _TRUNCATED_HASH_BITS)).astype(float)


def _quantize_votes(shard: VoteShard) -> Floats:
    return np.rint(shard.vote_values * _STEPS_PER_VOTE_UNIT, dtype=float)


def _hash_voters(shard: VoteShard, item_keys: Floats) -> Hashes:
    """Hash each voter's unweighted and vote-weighted sums of the integer `item_keys`, shape (n_items,)."""
    return _hash_pairs(
        shard.build_matrix().T @ item_keys, shard.build_matrix(_quantize_votes(shard)).T @ item_keys
    )


def _sum_voter_hashes(shard: VoteShard) -> tuple[Floats, Floats]:
    """Return each item's unweighted and vote-weighted sums of its voters' preliminary hashes."""
    voter_keys = _truncate_hashes(_hash_voters(shard, np.ones(shard.item_count)))
    return shard.build_matrix() @ voter_keys, shard.build_matrix(_quantize_votes(shard)) @ voter_keys


def _make_distinct(hashes: Hashes) -> Hashes:
    """Rehash each hash with its index among equal hashes.

    Without this symmetry breaking, two camps with mirror-image votes could never be separated.
    """
    order = np.argsort(hashes, kind="stable")
    indices = np.arange(len(hashes))
    run_starts = np.maximum.accumulate(np.where(mark_run_starts(hashes[order]), indices, 0))
    distinct_hashes = np.empty_like(hashes)
    distinct_hashes[order] = hash_splitmix64(hashes[order] + (indices - run_starts).astype(np.uint64))
    return distinct_hashes
