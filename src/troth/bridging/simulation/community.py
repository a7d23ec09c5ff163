"""A simulated community, and the sampling functions that its generators share."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator

from troth.core.arrays import Floats, Ints

_MAX_BLOCK_PAIRS = 1 << 20  # (voter, item) pairs sampled at a time; bounds the memory


class CommunitySize(NamedTuple):
    """The dimensions of a simulation. Attackers are additional to `voter_count`."""

    voter_count: int = 1000
    item_count: int = 300
    votes_per_voter: int = 40


@dataclass(frozen=True)
class Community:
    """Simulated votes with their ground truth. Indices start at 0, and attackers follow the honest voters."""

    voter_indices: Ints  # (n_votes,)
    item_indices: Ints  # (n_votes,)
    vote_values: Ints  # (n_votes,): 1 or -1
    quality: Floats  # (n_items,)
    polarity: Floats  # (n_items, n_axes): on the first axis, the majority prefers positive values
    voter_sides: (
        Ints  # (n_voters,): 1 for the majority or the experts, -1 for the minority, 0 for an attacker
    )
    target_items: Ints = field(default_factory=lambda: np.zeros(0, int))  # items that attackers promote

    @property
    def votes(self) -> pl.DataFrame:
        """The votes as input for `troth.rank`."""
        return pl.DataFrame(
            {"voter": self.voter_indices, "item": self.item_indices, "vote": self.vote_values}
        )

    def add_attackers(
        self,
        attacker_count: int,
        attacker_indices: Ints,
        item_indices: Ints,
        vote_values: Ints,
        target_items: Ints,
    ) -> "Community":
        """Return a copy with the votes of new attackers, whose `attacker_indices` start at 0."""
        return replace(
            self,
            voter_indices=np.append(self.voter_indices, attacker_indices + len(self.voter_sides)),
            item_indices=np.append(self.item_indices, item_indices),
            vote_values=np.append(self.vote_values, vote_values),
            voter_sides=np.pad(self.voter_sides, (0, attacker_count)),
            target_items=target_items,
        )


def sample_vote_values(rng: Generator, log_odds: Floats) -> Ints:
    """Return 1 with probability expit(`log_odds`), otherwise -1, for each element."""
    return np.where(rng.random(log_odds.shape) < 1 / (1 + np.exp(-log_odds)), 1, -1)


def sample_items(rng: Generator, vote_counts: Ints, log_weights: Floats) -> tuple[Ints, Ints]:
    """Sample `vote_counts[i]` items for voter i without replacement, by the Gumbel top-k trick.

    `log_weights` has shape (n_items,) or (n_voters, n_items). Return the voter and item index of each vote.
    """
    voter_count = len(vote_counts)
    item_count = log_weights.shape[-1]
    log_weights = np.broadcast_to(log_weights, (voter_count, item_count))
    block_size = max(_MAX_BLOCK_PAIRS // item_count, 1)
    ranks = np.arange(item_count)
    item_blocks = [np.zeros(0, int)]
    for start in range(0, voter_count, block_size):
        block = log_weights[start : start + block_size]
        order = np.argsort(-(block + rng.gumbel(size=block.shape)), axis=1)
        item_blocks.append(order[ranks < vote_counts[start : start + block_size, None]])
    return np.repeat(np.arange(voter_count), np.minimum(vote_counts, item_count)), np.concatenate(item_blocks)


def sample_items_uniformly(rng: Generator, size: CommunitySize) -> tuple[Ints, Ints]:
    """Sample `size.votes_per_voter` items per voter. Return the voter and item index of each vote."""
    return sample_items(rng, np.full(size.voter_count, size.votes_per_voter), np.zeros(size.item_count))


def assign_sides(voter_count: int, majority_share: float) -> Ints:
    """Return 1 for the first `majority_share` of the voters, and -1 for the others."""
    return np.where(np.arange(voter_count) < round(majority_share * voter_count), 1, -1)


def sample_voter_weights(rng: Generator, sides: Ints) -> tuple[Floats, Floats]:
    """Return each voter's coefficients of quality and of polarity. The latter has the sign of `sides`."""
    return rng.uniform(0.5, 2.0, len(sides)), sides * rng.uniform(1.0, 3.0, len(sides))
