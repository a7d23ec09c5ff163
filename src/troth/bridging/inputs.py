"""Reads the side inputs of `rank` (`anchors`, `groups` and `seen`) and aligns them to the vote network."""

from collections.abc import Sized
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from troth.base.model import AlignedModel
from troth.bridging.camps import match_camp_numbers
from troth.bridging.summary import RankArgumentSummary
from troth.bridging.votes import VoteNetwork, VoteShard
from troth.core.arrays import Floats, Ints
from troth.core.errors import InputError, LimitError, mark_option
from troth.core.formatting import quote_value
from troth.core.id_index import get_indexer
from troth.core.schema import VOTE_SCHEMA
from troth.io import ReadOptions, read_side_table

MAX_GROUPS = 64  # each group is a camp, with its own column in every table of per-camp values
_GROUP_COLUMN_ALIASES = ("group", "group id", "party", "camp", "district", "region", "team", "label")
_SIGN_BY_WORD = {
    word: sign
    for sign, words in ((1.0, "1 +1 1.0 good true"), (-1.0, "-1 -1.0 bad false"))
    for word in words.split()
}


def read_anchors(anchors: Any, options: ReadOptions) -> pl.DataFrame | None:
    """Return the columns `item` and `sign` (1.0 for good, -1.0 for bad), or None if there are no anchors."""
    if anchors is None:
        return None
    anchor_table = read_side_table(anchors, "item", "sign", options)
    if anchor_table.is_empty():
        if isinstance(anchors, str | PathLike) or (isinstance(anchors, Sized) and len(anchors)):
            raise InputError(
                f"{mark_option('anchors')} has no row with both an item and a sign. "
                "Write good or bad in the column sign, for each item that is one of them."
            )
        return None
    words = anchor_table["sign"].cast(pl.String).str.to_lowercase()
    invalid_words = words.filter(~words.is_in(list(_SIGN_BY_WORD)))
    if len(invalid_words):
        raise InputError(
            f"A sign in {mark_option('anchors')} must be 1, good, -1 or bad, "
            f"not {quote_value(invalid_words[0])}."
        )
    return anchor_table.with_columns(sign=words.replace_strict(_SIGN_BY_WORD))


def align_anchors(
    anchor_table: pl.DataFrame | None, network: VoteNetwork
) -> tuple[Floats | None, RankArgumentSummary]:
    """Return each item's anchor sign (0 for none), shape (n_items,), and the summary keys about anchors."""
    if anchor_table is None:
        return None, {}
    item_ids = anchor_table["item"]
    if item_ids.dtype == pl.String:
        # troth's CSV writer escapes an id such as "@ann" with a leading apostrophe.
        is_exact_match = pl.Series(get_indexer(network.item_ids, item_ids) >= 0)
        item_ids = item_ids.zip_with(is_exact_match, item_ids.str.strip_prefix("'"))
    item_indices = _get_id_indices(network.item_ids, item_ids, "the anchors")
    is_known = item_indices >= 0
    signs = np.zeros(len(network.item_ids))
    signs[item_indices[is_known]] = anchor_table["sign"].to_numpy()[is_known]
    return signs, {"anchors_used": int(is_known.sum()), "anchors_not_found": int((~is_known).sum())}


def build_anchor_table(anchor_signs: Floats, item_ids: pl.Series) -> pl.DataFrame:
    """Return the table `anchors_used`, with the `item` and `sign` of each nonzero entry of `anchor_signs`."""
    return pl.DataFrame({"item": item_ids, "sign": anchor_signs.astype(np.int64)}).filter(anchor_signs != 0)


def read_group_table(groups: Any, options: ReadOptions) -> pl.DataFrame:
    """Return the columns `voter` and `group`. `options` are those for reading the votes."""
    aliases = (_get_column_aliases("voter", options), _GROUP_COLUMN_ALIASES)
    return read_side_table(groups, "voter", "group", column_aliases=aliases)


def read_voter_groups(
    groups: Any, network: VoteNetwork, options: ReadOptions, previous_model: AlignedModel | None
) -> tuple[Ints | None, RankArgumentSummary]:
    """Return each voter's group number (0 for none), shape (n_voters,), and the group names in that order.

    Groups are numbered from 1 by descending number of active voters, or to match `previous_model`.
    """
    if groups is None:
        return None, {}
    group_table = read_group_table(groups, options)
    voter_indices = _get_id_indices(
        network.voter_ids, group_table["voter"], f"the ids in {mark_option('groups')}"
    )
    members = group_table.select(pl.col("group").cast(pl.String), voter_index=voter_indices).filter(
        voter_indices >= 0
    )
    active_members = members.filter(network.voter_totals.vote_counts[members["voter_index"].to_numpy()] > 0)
    group_names = (
        active_members.group_by("group").len().sort("len", "group", descending=[True, False])["group"]
    )
    if group_names.is_empty():
        raise InputError(f"No voter in {mark_option('groups')} has cast a vote other than a pass.")
    if len(group_names) > MAX_GROUPS:
        raise LimitError(
            f"{mark_option('groups')} has {len(group_names):,} groups, and the limit is {MAX_GROUPS}."
        )
    voter_groups = np.zeros(len(network.voter_ids), np.int64)
    voter_groups[members["voter_index"]] = members["group"].replace_strict(
        group_names, range(1, len(group_names) + 1), default=0
    )
    new_numbers = match_camp_numbers(voter_groups, previous_model)
    return new_numbers[voter_groups], {"groups": group_names.gather(np.argsort(new_numbers[1:])).to_list()}


def add_impressions(
    network: VoteNetwork, seen: Any, options: ReadOptions
) -> tuple[VoteNetwork, RankArgumentSummary]:
    """Record a pass for each (voter, item) pair in `seen` that has no vote. Also return summary keys."""
    if seen is None:
        return network, {}
    aliases = (_get_column_aliases("voter", options), _get_column_aliases("item", options))
    impressions = read_side_table(seen, "voter", "item", column_aliases=aliases, allow_multiple_values=True)
    description = f"the ids in {mark_option('seen')}"
    voter_indices = _get_id_indices(network.voter_ids, impressions["voter"], description)
    item_indices = _get_id_indices(network.item_ids, impressions["item"], description)
    is_known = (voter_indices >= 0) & (item_indices >= 0)
    summary: RankArgumentSummary = {
        "seen_used": int(is_known.sum()),
        "seen_not_found": int((~is_known).sum()),
    }
    shards = network.shards.map(_add_passes, voter_indices[is_known], item_indices[is_known])
    new_network = replace(network, shards=shards)
    pass_count = network.item_totals.pass_counts.sum()
    added_count = new_network.item_totals.pass_counts.sum() - pass_count
    listed_count = pl.DataFrame({"voter": voter_indices, "item": item_indices}).filter(is_known).n_unique()
    coverage = float((listed_count - added_count) / max(network.vote_count + pass_count, 1))
    return replace(new_network, impression_coverage=coverage), summary


def _get_column_aliases(role: str, options: ReadOptions) -> tuple[str, ...]:
    """Return the accepted names for the column of `role`, starting with the one used for the votes."""
    return (options.get_column_name(role) or role, *VOTE_SCHEMA.get_column_aliases(role))


def _get_id_indices(known_ids: pl.Series, requested_ids: pl.Series, description: str) -> Ints:
    """Return the index in `known_ids` of each requested id, or -1. Raise InputError if none is known."""
    indices = get_indexer(known_ids, requested_ids)
    if not (indices >= 0).any():
        message = f"None of {description} is among the {known_ids.name}s in the votes."
        if len(requested_ids):
            message += (
                f" The first is {quote_value(requested_ids[0])}, "
                f"and the first {known_ids.name} is {quote_value(known_ids[0])}."
            )
        raise InputError(message)
    return indices


def _add_passes(shard: VoteShard, voter_indices: Ints, item_indices: Ints) -> VoteShard:
    """Add a pass for each of the shard's pairs that has no vote. `voter_indices` index the whole network."""

    def encode_pairs(items: Ints, shard_voters: Ints) -> Ints:
        return items.astype(np.int64) * shard.voter_count + shard_voters

    is_in_shard = (voter_indices >= shard.voter_offset) & (
        voter_indices < shard.voter_offset + shard.voter_count
    )
    seen_keys = np.union1d(
        encode_pairs(item_indices[is_in_shard], voter_indices[is_in_shard] - shard.voter_offset),
        encode_pairs(shard.pass_item_indices, shard.pass_voter_indices),
    )
    pass_keys = np.setdiff1d(
        seen_keys, encode_pairs(shard.item_indices, shard.voter_indices), assume_unique=True
    )
    pass_items, pass_voters = np.divmod(pass_keys, shard.voter_count)
    return replace(
        shard, pass_item_indices=pass_items.astype(np.int32), pass_voter_indices=pass_voters.astype(np.int32)
    )
