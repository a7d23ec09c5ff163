"""Draws the bounded sample of votes on which the camps are selected."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from troth.bridging.hashing import Hashes, hash_to_uniform
from troth.bridging.methods.bridge.config import SamplingConfig
from troth.bridging.methods.bridge.exposure_matrix import ExposureMatrix, ExposureModel
from troth.bridging.votes import VoteNetwork, VoteShard
from troth.core.arrays import Bools, Floats, Ints, Sparse, compute_group_offsets

_BLOCK_VOTE_COUNT = 36_000  # large enough that a task amortises its calls, and small enough for the CPU cache


class Dispersion(NamedTuple):
    """Quasi-Poisson dispersions: a like of probability p has 1 - p times the Poisson variance."""

    overall: float
    by_voter: Floats  # (n_voters,): near 1 for a voter with few likes, and never below `overall`


@dataclass(frozen=True)
class VoteSample:
    """Votes in coordinate format, sorted by item and then by voter. Their order does not depend on ids."""

    network_voters: Ints  # (n_voters,): each sampled voter's index in the whole network
    network_items: Ints  # (n_items,): each sampled item's index in the whole network
    voter_indices: Ints  # (n_votes,): indices into `network_voters`
    item_indices: Ints  # (n_votes,): indices into `network_items`
    vote_values: Floats  # (n_votes,)
    down_rate: float = 1.0
    exposure: ExposureMatrix | None = None  # None if the down rate is 1
    information: Floats | None = None  # (n_votes,): set by `add_sample_passes`; None means 1

    @classmethod
    def from_votes(
        cls,
        network_voters: Ints,
        network_items: Ints,
        voter_indices: Ints,
        item_indices: Ints,
        vote_values: Floats,
        information: Floats | None = None,
    ) -> "VoteSample":
        """Build a sample from unsorted votes.

        Voters and items with a single vote are dropped, since they connect no two voters.
        """
        is_connected = (np.bincount(voter_indices)[voter_indices] > 1) & (
            np.bincount(item_indices)[item_indices] > 1
        )
        used_voters, voter_indices = np.unique(voter_indices[is_connected], return_inverse=True)
        used_items, item_indices = np.unique(item_indices[is_connected], return_inverse=True)
        order = np.argsort(item_indices * len(used_voters) + voter_indices)
        return cls(
            network_voters[used_voters],
            network_items[used_items],
            voter_indices[order],
            item_indices[order],
            vote_values[is_connected][order],
            information=None if information is None else information[is_connected][order],
        )

    @property
    def item_vote_counts(self) -> Floats:
        """The number of votes on each item, of shape (n_items,)."""
        return np.bincount(self.item_indices).astype(float)

    @cached_property
    def vote_weights(self) -> Floats:
        """Each vote's weight in a regression. `exposure` supplies the rest of an up vote's weight."""
        if self.information is not None:
            return self.information
        return np.where(self.vote_values > 0, self.down_rate, 1).astype(np.float32)

    @cached_property
    def like_weights(self) -> Floats:
        """The amount by which each vote raises an imputed down vote: 2 (1 - r) for an up vote, and else 0."""
        return (self.vote_values > 0) * np.float32(2 * (1 - self.down_rate))

    @cached_property
    def weighted_votes(self) -> Floats:
        """Each vote's value, less the part 1 - r of an up vote that `like_weights` accounts for."""
        return self.vote_values - self.like_weights / 2

    @cached_property
    def vote_exposure(self) -> Floats:
        """The entry of `exposure` for each vote, of shape (n_votes,)."""
        assert self.exposure is not None
        return self.exposure.get_entries(self.item_indices, self.voter_indices).clip(0)

    @cached_property
    def dispersion(self) -> Dispersion:
        """The variance of the up votes relative to a Poisson model's, which is lower if they are dense."""
        voter_count = len(self.network_voters)
        is_up = self.vote_values > 0
        if self.exposure is None or not is_up.any():
            return Dispersion(1.0, np.ones(voter_count, np.float32))
        items = self.item_indices[is_up]
        voters = self.voter_indices[is_up]
        item_exposure = self.exposure.sum_over_voters(np.ones(voter_count))
        shares = self.vote_exposure[is_up] / (item_exposure[items] + 1e-9)
        leverages = self.exposure.item_leverages[items]
        probabilities = (shares * np.bincount(items)[items] - leverages) / np.maximum(1 - leverages, 1e-6)
        reductions = (1 - self.down_rate) * probabilities.clip(0, 1)
        # One pseudo-vote for each item or voter keeps the result positive if every voter likes every item.
        overall = 1 - float(reductions.sum()) / (len(items) + len(item_exposure))
        like_counts = np.bincount(voters, minlength=voter_count)
        by_voter = 1 - np.bincount(voters, reductions, voter_count) / (like_counts + 1)
        return Dispersion(overall, np.maximum(by_voter, overall).astype(np.float32))

    @cached_property
    def item_blocks(self) -> list["VoteSample"]:
        """The votes on consecutive ranges of items, with all voters. Each block is a task for one thread.

        Their number does not depend on the threads, so the result does not either. It is bounded so that the
        blocks' arrays over voters are together smaller than an array over votes.
        """
        vote_count = len(self.vote_values)
        block_count = max(vote_count // max(_BLOCK_VOTE_COUNT, len(self.network_voters)), 1)
        item_starts = np.unique(self.item_indices[np.arange(block_count) * vote_count // block_count])
        item_bounds = np.append(item_starts, len(self.network_items)).tolist()
        return [self._select_item_range(start, stop) for start, stop in pairwise(item_bounds)]

    def _select_item_range(self, start: int, stop: int) -> "VoteSample":
        votes = slice(*np.searchsorted(self.item_indices, [start, stop]))
        all_voters = np.arange(len(self.network_voters))
        return replace(
            self,
            network_items=self.network_items[start:stop],
            voter_indices=self.voter_indices[votes],
            item_indices=self.item_indices[votes] - start,
            vote_values=self.vote_values[votes],
            exposure=self.exposure and self.exposure.select_submatrix(np.arange(start, stop), all_voters),
            information=None if self.information is None else self.information[votes],
        )

    def select_voters(self, voter_mask: Bools) -> "VoteSample":
        """Return the subsample of the votes whose voter is in `voter_mask`."""
        vote_mask = voter_mask[self.voter_indices]
        subsample = VoteSample.from_votes(
            self.network_voters,
            self.network_items,
            self.voter_indices[vote_mask],
            self.item_indices[vote_mask],
            self.vote_values[vote_mask],
            None if self.information is None else self.information[vote_mask],
        )
        if self.exposure is None:
            return subsample
        exposure = self.exposure.select_submatrix(
            np.flatnonzero(np.isin(self.network_items, subsample.network_items)),
            np.flatnonzero(np.isin(self.network_voters, subsample.network_voters)),
        )
        return replace(subsample, down_rate=self.down_rate, exposure=exposure)

    def count_class_votes(self, membership: Floats) -> tuple[Floats, Floats]:
        """Return the expected numbers of up votes and of down votes, each of shape (n_items, n_classes)."""
        return (
            self.build_matrix((self.vote_values > 0).astype(float)) @ membership,
            self.build_matrix((self.vote_values < 0).astype(float)) @ membership,
        )

    def build_matrix(self, entries: Floats) -> Sparse:
        """Return a sparse matrix of shape (n_items, n_voters) with one of `entries` for each vote."""
        item_count = len(self.network_items)
        item_offsets = compute_group_offsets(self.item_indices, item_count)
        return csr_array(
            (entries, self.voter_indices, item_offsets), shape=(item_count, len(self.network_voters))
        )


def compute_sampling_rate(votes: VoteNetwork, config: SamplingConfig) -> float:
    """Return the expected share of the votes that `draw_vote_sample` draws, at most 1.

    In a very large network, the sample has as many votes as there are voters or items, whichever is fewer.
    """
    return min(
        max(config.target_vote_count, min(len(votes.voter_ids), len(votes.item_ids))) / votes.vote_count, 1
    )


def draw_vote_sample(
    votes: VoteNetwork, voter_hashes: Hashes, item_hashes: Hashes, config: SamplingConfig
) -> VoteSample:
    """Draw the votes of a random subset of the voters on the most-voted items.

    The sampling rate is the product of the share of voters and the selected items' share of the votes. The
    two shares are balanced so that a sampled voter and a sampled item keep about equally many votes.
    """
    voter_vote_counts = votes.voter_totals.vote_counts
    item_vote_counts = votes.item_totals.vote_counts
    vote_count = votes.vote_count
    sampling_rate = compute_sampling_rate(votes, config)

    # The ratio of the size-biased mean vote counts of items and voters.
    degree_ratio = (
        np.square(item_vote_counts, dtype=float).sum() / np.square(voter_vote_counts, dtype=float).sum()
    )
    item_vote_share = np.clip(np.sqrt(sampling_rate * degree_ratio), sampling_rate, 1)
    item_order = np.lexsort((item_hashes, -item_vote_counts))
    item_count = np.searchsorted(np.cumsum(item_vote_counts[item_order]), item_vote_share * vote_count) + 1
    sampled_items = item_order[:item_count]

    voter_share = sampling_rate * vote_count / item_vote_counts[sampled_items].sum()
    voter_mask = hash_to_uniform(voter_hashes) < voter_share
    sampled_voters = np.flatnonzero(voter_mask)
    sampled_voters = sampled_voters[np.argsort(voter_hashes[sampled_voters])]
    sample_index_of_voter = np.zeros(len(voter_mask), np.int64)
    sample_index_of_voter[sampled_voters] = np.arange(len(sampled_voters))

    voters, item_indices, vote_values = votes.shards.concat(_select_shard_votes, voter_mask, sampled_items)
    return VoteSample.from_votes(
        sampled_voters, sampled_items, sample_index_of_voter[voters], item_indices, vote_values
    )


def add_sample_exposure(
    sample: VoteSample, votes: VoteNetwork, model: ExposureModel, config: SamplingConfig
) -> VoteSample:
    """Return `sample` with the exposure of its voters to its items."""
    shape = (len(sample.network_items), len(sample.network_voters))
    views: Any = csr_array(shape, dtype=np.float32)
    if model.item_view_weights.any():
        items, voters, weights = _draw_sample_views(sample, votes, config)
        weights *= model.item_view_weights[sample.network_items[items]]
        weights *= model.voter_view_weights[sample.network_voters[voters]]
        views = csr_array((weights.astype(np.float32), (items, voters)), shape=shape)
    exposure = ExposureMatrix(
        model.item_factors[sample.network_items],
        model.voter_factors[sample.network_voters],
        views,
        np.zeros(shape[0]),
    )
    return replace(sample, down_rate=model.down_rate, exposure=exposure)


def add_sample_passes(
    sample: VoteSample, votes: VoteNetwork, down_rate: float, response_rates: Floats, config: SamplingConfig
) -> VoteSample:
    """Return `sample` with each pass as a fractional down vote, for a forum that records its views.

    A voter reacts to a view with probability e, from `response_rates` of shape (n_network_voters,). Under a
    mean vote m, a pass then has the probability 1 - e (1 + m) / 2 - e r (1 - m) / 2, where r is `down_rate`.
    That is proportional to 1 + y m, the likelihood of the vote

        y = -e (1 - r) / (2 - e (1 + r))

    A view's `information` is the mean of the squared vote at m = 0, which makes the regression unbiased.
    """
    items, voters, weights = _draw_sample_views(sample, votes, config)
    rates = response_rates[sample.network_voters[voters]]
    vote_probabilities = rates * (1 + down_rate) / 2
    pass_values = -rates * (1 - down_rate) / 2 / (1 - vote_probabilities)
    information = vote_probabilities + (1 - vote_probabilities) * pass_values**2
    vote_values = np.maximum(weights * pass_values, -1)
    vote_values[: len(sample.vote_values)] = sample.vote_values
    return VoteSample.from_votes(
        sample.network_voters,
        sample.network_items,
        voters,
        items,
        vote_values.astype(np.float32),
        np.minimum(weights * information, 1).astype(np.float32),
    )


def _draw_sample_views(
    sample: VoteSample, votes: VoteNetwork, config: SamplingConfig
) -> tuple[Ints, Ints, Floats]:
    """Return the item index, voter index and weight of the sample's votes, followed by those of its passes.

    If there are more than `config.target_vote_count` passes, a random subset is given the weight of all.
    """
    index_of_voter = np.full(len(votes.voter_ids), -1)
    index_of_voter[sample.network_voters] = np.arange(len(sample.network_voters))
    index_of_item = np.full(len(votes.item_ids), -1)
    index_of_item[sample.network_items] = np.arange(len(sample.network_items))
    items, voters = votes.shards.concat(_select_shard_passes, index_of_item, index_of_voter)
    rate = min(config.target_vote_count / max(len(items), 1), 1)
    is_sampled = hash_to_uniform((items * len(sample.network_voters) + voters).astype(np.uint64)) < rate
    return (
        np.concatenate([sample.item_indices, items[is_sampled]]),
        np.concatenate([sample.voter_indices, voters[is_sampled]]),
        np.repeat([1, 1 / rate], [len(sample.vote_values), is_sampled.sum()]),
    )


def _select_shard_passes(shard: VoteShard, index_of_item: Ints, index_of_voter: Ints) -> tuple[Ints, Ints]:
    """Return the sample's indices of each pass whose item and voter both have an index other than -1."""
    items = index_of_item[shard.pass_item_indices]
    voters = index_of_voter[shard.voter_slice][shard.pass_voter_indices]
    is_selected = (items >= 0) & (voters >= 0)
    return items[is_selected], voters[is_selected]


def _select_shard_votes(shard: VoteShard, voter_mask: Bools, items: Ints) -> tuple[Ints, Ints, Floats]:
    """Return the network voter index, the index into `items` and the value of each selected vote."""
    entries = shard.build_matrix(shard.vote_values)[items].tocoo()
    is_selected = voter_mask[shard.voter_slice][entries.col]
    return entries.col[is_selected] + shard.voter_offset, entries.row[is_selected], entries.data[is_selected]
