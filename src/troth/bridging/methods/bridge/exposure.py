"""Who was exposed to which item, and how likely that was.

A "response" is a vote or a pass: the record that a voter was exposed to an item. Its sign is 1 for an up
vote, -1 for a down vote and 0 for a pass. A "cohort" is a set of voters with unexpectedly many responses on
a set of items. It is defined without the signs, so that its votes can then be tested.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import gammaln

from troth.bridging.hashing import Hashes, compute_voter_hashes, hash_to_uniform
from troth.bridging.methods.bridge.config import BrigadeConfig
from troth.bridging.votes import VoteNetwork, VoteShard
from troth.core.arrays import Bools, Floats, Ints, Sparse, expand_group_offsets
from troth.core.executor import Shards

# Targets of a brigade. Real communities have many pairs of duplicate or opposite statements.
MIN_TARGET_COUNT = 3
ITERATION_COUNT = 10  # of expectation-maximisation and of subspace iteration, which need no high precision
_GRID_SIZE = 80  # points at which a monotone function is tabulated, to invert it by interpolation


class ResponseShard(NamedTuple):
    """The responses of a range of voters."""

    voter_slice: slice
    signs: Sparse  # (n_items, n_shard_voters): a pass is an explicitly stored 0


class Responses(NamedTuple):
    """Responses on selected items, in coordinate format. Shapes are (n_responses,)."""

    voters: Ints  # indices into the network's voters
    columns: Ints  # indices into the selected items
    signs: Floats


@dataclass(frozen=True)
class ResponseNetwork:
    """All responses, with a model in which exposure depends only on activity and popularity.

    Voter u responds to item t with probability p[u, t] = 1 - exp(-voter_rates[u] * item_rates[t]).
    """

    votes: VoteNetwork
    item_hashes: Hashes

    @cached_property
    def shards(self) -> Shards[ResponseShard]:
        return self.votes.shards.map(_build_response_shard)

    @cached_property
    def voter_hashes(self) -> Hashes:
        return compute_voter_hashes(self.votes, self.item_hashes)

    @cached_property
    def item_counts(self) -> Ints:
        """The number of responses on each item, of shape (n_items,)."""
        return self.votes.item_totals.vote_counts + self.votes.item_totals.pass_counts

    @cached_property
    def voter_counts(self) -> Ints:
        """The number of responses by each voter, of shape (n_voters,)."""
        return self.votes.voter_totals.vote_counts + self.votes.voter_totals.pass_counts

    @cached_property
    def item_rates(self) -> Floats:
        """The rates at which p[u, t] is the item's turnout for a voter of rate 1, of shape (n_items,)."""
        return -np.log1p(-self.item_counts / (len(self.voter_counts) + 1))

    @cached_property
    def voter_rates(self) -> Floats:
        """The rates at which each voter's expected number of responses is the observed one."""
        item_rates, multiplicities = np.unique(self.item_rates[self.item_counts > 0], return_counts=True)
        grid = np.geomspace(1 / (item_rates @ multiplicities), 5 / item_rates[0], _GRID_SIZE)
        expected_counts = -np.expm1(-np.outer(grid, item_rates)) @ multiplicities
        return np.interp(self.voter_counts, expected_counts, grid)

    def compute_log_ratios(
        self, voters: Ints, items: Ints, participation: float, factors: Floats | float = 1
    ) -> Floats:
        """Return log(P(response | member) / P(response | not a member)) for each (voter, item) pair.

        A member goes to a target with probability h = `participation`, and otherwise behaves like any
        voter. So the ratio is 1 - h + h / p[u, t] for a response, and 1 - h for the absence of one.
        `factors` multiplies each p[u, t], to give the ratio for a response with a particular sign.
        """
        probabilities = -np.expm1(-self.voter_rates[voters] * self.item_rates[items]) * factors
        log_ratios: Floats = np.log(1 - participation + participation / probabilities)
        return log_ratios

    def select_responses(self, items: Ints, voter_mask: Bools | None = None) -> Responses:
        """Return the responses on `items`, by all voters or by those in `voter_mask`."""
        return Responses(*self.shards.concat(_select_shard_responses, items, voter_mask))

    def count_responses_per_item(self, voter_mask: Bools) -> Floats:
        """Return each item's number of responses by the voters in `voter_mask`, of shape (n_items,)."""
        return self.shards.sum(_count_shard_item_responses, voter_mask)

    def select_top_items(self, priorities: Floats, max_count: int) -> Ints:
        """Return up to `max_count` items of highest positive priority, in an order independent of ids."""
        items = np.flatnonzero(priorities > 0)
        return items[np.lexsort((self.item_hashes[items], -priorities[items]))[:max_count]]

    def draw_sample(self, items: Ints, voter_mask: Bools, response_count: int) -> tuple[Ints, Sparse]:
        """Return sampled voters, and their signs of shape (n_sampled, len(items)) with passes stored as 0.

        Voters need MIN_TARGET_COUNT responses on `items`. One who has n is sampled with probability
        min(1, c / n), where c gives about `response_count` responses. This favours the least active voters,
        whose exposure is the most informative. The order of the voters does not depend on their ids.
        """
        counts = self.shards.concat(_count_shard_voter_responses, items)
        voters = np.flatnonzero(voter_mask & (counts >= MIN_TARGET_COUNT))
        priorities = counts[voters] * hash_to_uniform(self.voter_hashes[voters])
        voters = voters[np.argsort(priorities, kind="stable")]
        voters = voters[np.cumsum(counts[voters]) <= response_count]
        sample_indices = np.full(len(counts), -1)
        sample_indices[voters] = np.arange(len(voters))
        responses = self.select_responses(items, sample_indices >= 0)
        entries = (responses.signs, (sample_indices[responses.voters], responses.columns))
        return voters, csr_array(entries, shape=(len(voters), len(items)))


def compute_cohort_margins(
    log_ratio_sums: Floats, response_counts: Floats, target_counts: Floats | int, config: BrigadeConfig
) -> Floats:
    """Return the log-likelihood ratio of a voter's exposure, less the least that a cohort's member has.

    The first two arguments are sums over the voter's responses on the targets. A member has a positive
    margin: responses on over half of the targets, and a mean ratio over `config.interest_ratio`.
    """
    absence_log_ratios = (target_counts - response_counts) * np.log1p(-config.participation)
    margins = log_ratio_sums + absence_log_ratios - target_counts * np.log(config.interest_ratio)
    return np.where(2 * response_counts > target_counts, margins, -np.inf)


def compute_log_binomial(total_count: int, subset_sizes: Ints) -> Floats:
    """Return log C(`total_count`, j) for each j in `subset_sizes`."""
    log_counts: Floats = (
        gammaln(total_count + 1) - gammaln(subset_sizes + 1) - gammaln(total_count - subset_sizes + 1)
    )
    return log_counts


def replace_entries(matrix: Sparse, entries: Floats | None = None) -> Sparse:
    """Return a CSR matrix with the stored positions of `matrix`, and `entries` or 1 as their values."""
    entries = np.ones(len(matrix.data), np.float32) if entries is None else entries
    return csr_array((entries, matrix.indices, matrix.indptr), shape=matrix.shape)


def _build_response_shard(shard: VoteShard) -> ResponseShard:
    signs = shard.build_matrix(np.sign(shard.vote_values).astype(np.int8))
    if len(shard.pass_item_indices):
        # A sparse sum drops zeros, so the signs are shifted by 2 while the passes are added.
        shifted_passes = np.full(len(shard.pass_item_indices), 2, np.int8)
        passes = csr_array((shifted_passes, (shard.pass_item_indices, shard.pass_voter_indices)), signs.shape)
        signs = replace_entries(signs, signs.data + np.int8(2)) + passes
        signs.data -= 2
    return ResponseShard(shard.voter_slice, signs)


def _select_shard_responses(
    shard: ResponseShard, items: Ints, voter_mask: Bools | None
) -> tuple[Ints, Ints, Floats]:
    signs = shard.signs[items]
    voters = signs.indices + shard.voter_slice.start
    selection = slice(None) if voter_mask is None else np.flatnonzero(voter_mask.take(voters))
    columns = expand_group_offsets(signs.indptr)
    return voters[selection], columns[selection], signs.data[selection].astype(np.float32)


def _count_shard_item_responses(shard: ResponseShard, voter_mask: Bools) -> Floats:
    counts: Floats = replace_entries(shard.signs) @ voter_mask[shard.voter_slice].astype(float)
    return counts


def _count_shard_voter_responses(shard: ResponseShard, items: Ints) -> Ints:
    return np.bincount(shard.signs[items].indices, minlength=shard.signs.shape[1])
