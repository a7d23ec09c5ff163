"""The vote network: a sparse matrix of items by voters, partitioned into shards of consecutive voters."""

from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl
from scipy.sparse import csc_array

from troth.bridging.summary import VoteReadSummary
from troth.bridging.time_filter import filter_votes_until
from troth.bridging.vote_scale import convert_votes, parse_vote_scale
from troth.core.arrays import (
    Bools,
    Floats,
    Ints,
    Sparse,
    build_csr_matrix,
    compute_group_offsets,
    expand_group_offsets,
)
from troth.core.duplicates import DuplicateCounts, build_read_summary, select_latest_rows
from troth.core.executor import Executor, Shards
from troth.core.id_encoding import Columns, encode_table
from troth.core.missing_values import MISSING_TIME
from troth.core.schema import VOTE_SCHEMA
from troth.core.sharding import partition_rows
from troth.core.table import InputTable, VoteScale
from troth.core.value_counts import sort_used_ids
from troth.io import ReadOptions, read_votes
from troth.io.converters.timestamps import format_date_range

_CELLS_PER_ITEM = 4  # approximate number of sums per item that a shard returns in one ALS iteration
SMALL_SHARD_VOTES = 50_000  # up to this size, the fixed cost of a call is a large part of a pass over a shard


class RatingDetails(NamedTuple):
    """What X's scorer uses of a rating besides its value. Shapes are (n_votes,)."""

    times: Ints  # microseconds, or MISSING_TIME
    tags: Ints  # uint16; bit i is set if the rating has the complaint NOT_HELPFUL_TAGS[i]


class VoteMatrices(NamedTuple):
    """A shard's sparse matrices of shape (n_items, voter_count), and their transposes."""

    indicators: Sparse  # 1 for each vote
    values: Sparse
    transposed_indicators: "csc_array[Any]"
    transposed_values: "csc_array[Any]"


@dataclass(frozen=True)
class VoteShard:
    """The votes of a range of voters, in CSR order: sorted by item, then by voter.

    Voter indices start at 0 in each shard. In this order a sparse product reads the large table of items
    sequentially, and accesses at random only the shard's voters, which fit in the CPU cache.
    Passes express no opinion, so they are stored separately from the votes.
    """

    voter_offset: int  # network index of the shard's first voter
    voter_count: int
    item_offsets: Ints  # (n_items + 1,): item j has the votes from item_offsets[j] to item_offsets[j + 1]
    voter_indices: Ints  # (n_votes,)
    vote_values: Floats  # (n_votes,): float32, from -1 to 1
    pass_item_indices: Ints  # (n_passes,)
    pass_voter_indices: Ints  # (n_passes,)
    forecasts: Floats | None = None  # (n_votes,): predicted share of up votes, or NaN if none was given
    details: RatingDetails | None = None  # only if `ReadOptions.rating_details` asked for them

    @property
    def item_count(self) -> int:
        return len(self.item_offsets) - 1

    @property
    def voter_slice(self) -> slice:
        """The rows of this shard's voters in an array over all voters."""
        return slice(self.voter_offset, self.voter_offset + self.voter_count)

    @property
    def item_indices(self) -> Ints:
        """The item of each vote, shape (n_votes,). Computed on each access."""
        return expand_group_offsets(self.item_offsets)

    def build_matrix(self, entries: Floats | None = None) -> Sparse:
        """Return the CSR matrix (n_items, voter_count) with one of `entries` per vote, by default 1."""
        return build_csr_matrix(self.item_offsets, self.voter_indices, self.voter_count, entries)

    @cached_property
    def transposed_indicators(self) -> "csc_array[Any]":
        """The matrix (voter_count, n_items) with 1 for each vote. It shares the shard's arrays."""
        return self.build_matrix().T

    @property
    def matrices(self) -> VoteMatrices:
        """The matrices in double precision. Only a small shard caches them: they take 8 bytes a vote."""
        return self._cached_matrices if len(self.vote_values) <= SMALL_SHARD_VOTES else self._build_matrices()

    @cached_property
    def _cached_matrices(self) -> VoteMatrices:
        return self._build_matrices()

    def _build_matrices(self) -> VoteMatrices:
        indicators = self.build_matrix()
        values = self.build_matrix(self.vote_values.astype(float))
        return VoteMatrices(indicators, values, self.transposed_indicators, values.T)


class VoteTotals(NamedTuple):
    """Totals per item, with shape (n_items,), or per voter, with shape (n_voters,)."""

    vote_counts: Ints
    vote_sums: Floats
    pass_counts: Ints


@dataclass(frozen=True)
class VoteNetwork:
    """All votes. Indices refer to the sorted ids. A voter or an item may have only passes."""

    shards: Shards[VoteShard]
    voter_ids: pl.Series
    item_ids: pl.Series
    scale: VoteScale | None = None
    item_metadata: pl.DataFrame | None = None  # one row per item, with columns such as `text`
    read_summary: VoteReadSummary = field(default_factory=VoteReadSummary)
    has_explicit_scale: bool = False  # true if the user or the file format set the scale
    voter_metadata: pl.DataFrame | None = None  # as in `InputTable.voters`, and not aligned to `voter_ids`
    impression_coverage: float = 0.0  # the share of the input's votes and passes that `seen` lists
    item_times: Floats | None = None  # (n_items,): the time of the first vote or pass, or infinity if unknown

    @cached_property
    def item_totals(self) -> VoteTotals:
        return self.shards.sum(_compute_item_totals)

    @cached_property
    def voter_totals(self) -> VoteTotals:
        return self.shards.concat(_compute_voter_totals)

    @property
    def vote_count(self) -> int:
        """The number of votes, excluding passes."""
        return int(self.item_totals.vote_counts.sum())

    def count_votes_per_voter(self, item_weights: Bools | Floats) -> Floats:
        """Return each voter's number of votes weighted by `item_weights` (or a mask), shape (n_voters,)."""
        return self.shards.concat(_count_votes_per_voter, item_weights)

    def count_votes_per_item(self, voter_weights: Bools | Floats) -> Floats:
        """Return each item's number of votes weighted by `voter_weights` (or a mask), shape (n_items,)."""
        return self.shards.sum(_count_votes_per_item, voter_weights)

    def select_subnetwork(self, voter_mask: Bools, item_mask: Bools) -> "VoteNetwork":
        """Return the votes of the voters in `voter_mask` on the items in `item_mask`, reindexed from 0."""
        return replace(
            self,
            shards=self.shards.map(_filter_shard, voter_mask, item_mask),
            voter_ids=self.voter_ids.filter(voter_mask),
            item_ids=self.item_ids.filter(item_mask),
            item_metadata=None if self.item_metadata is None else self.item_metadata.filter(item_mask),
            item_times=None if self.item_times is None else self.item_times[item_mask],
        )


def load_votes(data: Any, executor: Executor, options: ReadOptions, until: Any = None) -> VoteNetwork:
    """Read `data` into a network, leaving out the votes that were cast after `until`."""
    network = build_vote_network(
        filter_votes_until(read_votes(data, options), until), executor, options.scale
    )
    if options.abstain is not None:
        network.read_summary["abstain"] = options.abstain
    return network


def build_vote_network(table: InputTable, executor: Executor, scale_option: object = None) -> VoteNetwork:
    """Encode, deduplicate and shard the rows of `table`. `scale_option` is the user's `scale` argument."""
    user_scale = None if scale_option is None else parse_vote_scale(scale_option)
    encoded = encode_table(table, VOTE_SCHEMA.required_roles, executor)
    voter_ids, voter_lookup = sort_used_ids(encoded.value_counts["voter"])
    item_ids, item_lookup = sort_used_ids(encoded.value_counts.pop("item"))
    vote_lookup, scale = convert_votes(encoded.value_counts["vote"], table, user_scale)
    lookups: Columns = {"voter": voter_lookup, "item": item_lookup, "vote": vote_lookup}
    shards, duplicate_counts = partition_rows(
        encoded, "voter", _CELLS_PER_ITEM * len(item_ids), lookups, _build_shard, len(item_ids)
    )
    read_summary: VoteReadSummary = {
        **cast(VoteReadSummary, build_read_summary(table, encoded, duplicate_counts)),
        "vote_scale": scale.to_dict() if scale else "words",
    }
    time_range = list(chain.from_iterable(encoded.parts.iter_results(_get_time_range)))
    if vote_dates := format_date_range(time_range):
        read_summary["vote_dates"] = vote_dates
    item_times = None
    if time_range:
        item_times = reduce(
            np.minimum, encoded.parts.iter_results(_find_item_times, item_lookup, len(item_ids))
        )
    del encoded  # frees the unsharded rows before the metadata is joined
    return VoteNetwork(
        shards,
        voter_ids.alias("voter"),
        item_ids.alias("item"),
        scale,
        item_metadata=None if table.items is None else _align_item_metadata(table.items, item_ids),
        read_summary=read_summary,
        has_explicit_scale=bool(user_scale or table.scale),
        voter_metadata=table.voters,
        item_times=item_times,
    )


def _get_time_range(part: Columns) -> list[int]:
    """Return the earliest and the latest time in `part`, or an empty list if it has no times."""
    if "time" not in part:
        return []
    times = part["time"]
    latest = int(times.max(initial=MISSING_TIME))
    return (
        []
        if latest == MISSING_TIME
        else [int(times.min(initial=latest, where=times != MISSING_TIME)), latest]
    )


def _find_item_times(part: Columns, item_lookup: Ints, item_count: int) -> Floats:
    """Return each item's earliest time in `part`, or infinity if it has none."""
    item_times = np.full(item_count, np.inf)
    if "time" in part:
        times = np.where(part["time"] == MISSING_TIME, np.inf, part["time"])
        np.minimum.at(item_times, item_lookup[part["item"]], times)
    return item_times


def _align_item_metadata(metadata: pl.DataFrame, item_ids: pl.Series) -> pl.DataFrame:
    """Return one row for each of `item_ids`: its last row in `metadata`, or nulls."""
    ids = metadata["item"].cast(item_ids.dtype, strict=False)
    metadata = metadata.with_columns(ids.str.strip_chars() if ids.dtype == pl.String else ids)
    latest_rows = metadata.unique("item", keep="last")
    return item_ids.to_frame("item").join(latest_rows, on="item", how="left", maintain_order="left")


def _build_shard(
    rows: Columns, voter_offset: int, voter_count: int, item_count: int
) -> tuple[VoteShard, DuplicateCounts]:
    """Build a shard from the latest row of each (item, voter) pair. A NaN vote is a pass."""
    latest_rows, duplicate_counts = select_latest_rows(
        rows["item"].astype(np.int64) * voter_count + rows["voter"], rows, "vote"
    )
    is_pass = np.isnan(rows["vote"]).take(latest_rows)
    pass_rows = latest_rows[is_pass]
    vote_rows = latest_rows[~is_pass]
    del latest_rows  # lowers the peak memory
    shard = VoteShard(
        voter_offset,
        voter_count,
        item_offsets=compute_group_offsets(rows["item"].take(vote_rows), item_count),
        voter_indices=rows["voter"].take(vote_rows),
        vote_values=rows["vote"].take(vote_rows),
        pass_item_indices=rows["item"].take(pass_rows),
        pass_voter_indices=rows["voter"].take(pass_rows),
        forecasts=rows["forecast"].take(vote_rows) if "forecast" in rows else None,
        details=RatingDetails(rows["time"].take(vote_rows), rows["rating_tags"].take(vote_rows))
        if "rating_tags" in rows
        else None,
    )
    return shard, duplicate_counts


def _filter_shard(shard: VoteShard, voter_mask: Bools, item_mask: Bools) -> VoteShard:
    """Keep the votes and passes that both masks select, and reindex their voters and items."""
    shard_voter_mask = voter_mask[shard.voter_slice]
    item_indices = shard.item_indices
    new_voter_indices = np.cumsum(shard_voter_mask, dtype=np.int32) - 1
    new_item_indices = np.cumsum(item_mask, dtype=np.int32) - 1
    vote_mask = shard_voter_mask[shard.voter_indices] & item_mask[item_indices]
    pass_mask = shard_voter_mask[shard.pass_voter_indices] & item_mask[shard.pass_item_indices]
    return VoteShard(
        voter_offset=int(voter_mask[: shard.voter_offset].sum()),
        voter_count=int(shard_voter_mask.sum()),
        item_offsets=compute_group_offsets(new_item_indices[item_indices[vote_mask]], int(item_mask.sum())),
        voter_indices=new_voter_indices[shard.voter_indices[vote_mask]],
        vote_values=shard.vote_values[vote_mask],
        pass_item_indices=new_item_indices[shard.pass_item_indices[pass_mask]],
        pass_voter_indices=new_voter_indices[shard.pass_voter_indices[pass_mask]],
        forecasts=None if shard.forecasts is None else shard.forecasts[vote_mask],
        details=shard.details and RatingDetails(*(column[vote_mask] for column in shard.details)),
    )


def _count_votes_per_voter(shard: VoteShard, item_weights: Bools | Floats) -> Floats:
    counts: Floats = shard.transposed_indicators @ item_weights.astype(float)
    return counts


def _count_votes_per_item(shard: VoteShard, voter_weights: Bools | Floats) -> Floats:
    counts: Floats = shard.build_matrix() @ voter_weights[shard.voter_slice].astype(float)
    return counts


def _compute_item_totals(shard: VoteShard) -> VoteTotals:
    return VoteTotals(
        vote_counts=np.diff(shard.item_offsets),
        vote_sums=shard.build_matrix(shard.vote_values) @ np.ones(shard.voter_count),
        pass_counts=np.bincount(shard.pass_item_indices, minlength=shard.item_count),
    )


def _compute_voter_totals(shard: VoteShard) -> VoteTotals:
    ones = np.ones(shard.item_count)
    return VoteTotals(
        vote_counts=(shard.transposed_indicators @ ones).astype(np.int32),
        vote_sums=shard.build_matrix(shard.vote_values).T @ ones,
        pass_counts=np.bincount(shard.pass_voter_indices, minlength=shard.voter_count),
    )
