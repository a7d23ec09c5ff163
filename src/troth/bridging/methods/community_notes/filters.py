"""Selects the notes and raters that X's core model fits."""

from dataclasses import replace

import numpy as np
import polars as pl

from troth.bridging.methods.community_notes.config import RatingFilterConfig
from troth.bridging.votes import VoteNetwork, VoteShard
from troth.core.arrays import Bools
from troth.core.errors import InputError, mark_option


def is_notes_download(votes: VoteNetwork) -> bool:
    return votes.read_summary.get("format") == "community-notes"


def has_rating_details(votes: VoteNetwork) -> bool:
    """Return whether the votes are from a download that was read with its tags and times."""
    return all(votes.shards.iter_results(_has_shard_details))


def _has_shard_details(shard: VoteShard) -> bool:
    return shard.details is not None


def get_note_column(votes: VoteNetwork, name: str, dtype: type[pl.DataType]) -> pl.Series:
    """Return a column of the notes' metadata, which is null where the download does not have it."""
    if votes.item_metadata is None or name not in votes.item_metadata:
        return pl.Series(name, dtype=dtype).clear(len(votes.item_ids))
    return votes.item_metadata[name]


def mark_dense_ratings(
    votes: VoteNetwork, note_mask: Bools, config: RatingFilterConfig
) -> tuple[Bools, Bools]:
    """Return the masks of the raters and of the notes, among `note_mask`, that have enough ratings.

    As in X's scorer, the filters run once, on notes, raters and notes again, and are not iterated.
    """
    note_mask = note_mask & (votes.item_totals.vote_counts >= config.min_note_ratings)
    rater_mask = votes.count_votes_per_voter(note_mask) >= config.min_rater_ratings
    note_mask &= votes.count_votes_per_item(rater_mask) >= config.min_note_ratings
    rater_mask &= votes.count_votes_per_voter(note_mask) > 0
    return rater_mask, note_mask


def select_first_fit_ratings(votes: VoteNetwork, config: RatingFilterConfig) -> VoteNetwork:
    """Keep the eligible notes and the raters with enough ratings. Any input but a download is unchanged."""
    if not is_notes_download(votes):
        return votes
    rater_mask, note_mask = mark_dense_ratings(votes, _mark_eligible_notes(votes), config)
    return _drop_ratings(votes, rater_mask, note_mask, config)


def select_core_ratings(votes: VoteNetwork, config: RatingFilterConfig) -> VoteNetwork:
    """Keep the core raters' ratings of eligible notes that have enough. Any other input is unchanged.

    If the download has an enrolment file, the metadata gains `x_core_share`: the share of each note's
    ratings that are by core raters.
    """
    if not is_notes_download(votes):
        return votes
    rater_mask = np.ones(len(votes.voter_ids), bool)
    rating_counts = votes.item_totals.vote_counts
    core_counts = rating_counts.astype(float)
    if votes.voter_metadata is not None:
        other_raters = votes.voter_metadata.filter(~pl.col("group").is_in((0, *config.core_groups)))["voter"]
        rater_mask = ~votes.voter_ids.cast(pl.String).is_in(other_raters.implode()).to_numpy()
        core_counts = votes.count_votes_per_item(rater_mask)
        metadata = votes.item_ids.to_frame() if votes.item_metadata is None else votes.item_metadata
        core_shares = core_counts / np.maximum(rating_counts, 1)
        votes = replace(votes, item_metadata=metadata.with_columns(x_core_share=core_shares))
    note_mask = _mark_eligible_notes(votes) & (core_counts >= config.min_note_ratings)
    rater_mask = rater_mask & (votes.count_votes_per_voter(note_mask) > 0)
    return _drop_ratings(votes, rater_mask, note_mask, config)


def select_ratings(votes: VoteNetwork, rater_mask: Bools, note_mask: Bools) -> VoteNetwork:
    """Return the subnetwork, without a copy if the masks keep everything."""
    return votes if rater_mask.all() and note_mask.all() else votes.select_subnetwork(rater_mask, note_mask)


def _mark_eligible_notes(votes: VoteNetwork) -> Bools:
    if votes.item_metadata is None or "x_eligible" not in votes.item_metadata:
        return np.ones(len(votes.item_ids), bool)
    return votes.item_metadata["x_eligible"].fill_null(False).to_numpy()


def _drop_ratings(
    votes: VoteNetwork, rater_mask: Bools, note_mask: Bools, config: RatingFilterConfig
) -> VoteNetwork:
    """Return the subnetwork with the dropped ratings in its summary. Raise InputError if it is empty."""
    filtered = select_ratings(votes, rater_mask, note_mask)
    is_unlisted = np.zeros(len(note_mask), bool)
    if votes.item_metadata is not None and "x_eligible" in votes.item_metadata:
        is_unlisted = votes.item_metadata["x_eligible"].is_null().to_numpy()
    unlisted_count = int(votes.item_totals.vote_counts[is_unlisted].sum())
    if not filtered.vote_count:
        causes = (
            f"at least {config.min_note_ratings} ratings per note and {config.min_rater_ratings} per rater"
        )
        if unlisted_count:
            causes += ", on notes that the notes file or the history lists"
        if votes.voter_metadata is not None:
            causes += ", by raters whom the enrolment file puts in the core groups"
        raise InputError(
            f"X's filters ({causes}) remove all {votes.vote_count:,} ratings. "
            f"Use a method without filters, such as {mark_option('method', 'bridge')}."
        )
    dropped = {**votes.read_summary["dropped"]}
    if unlisted_count:
        dropped["note in neither the notes file nor the history"] = unlisted_count
    dropped["X's filters"] = votes.vote_count - filtered.vote_count - unlisted_count
    return replace(filtered, read_summary={**votes.read_summary, "dropped": dropped})
