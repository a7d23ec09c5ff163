"""X's helpfulness scores for raters and authors, and its heavy raters."""

from typing import NamedTuple

import numpy as np
import polars as pl

from troth.bridging.methods.community_notes.config import RaterScoreConfig
from troth.bridging.methods.community_notes.filters import get_note_column, has_rating_details
from troth.bridging.votes import VoteNetwork, VoteShard
from troth.core.arrays import Bools, Floats, Ints
from troth.core.id_index import get_indexer
from troth.core.missing_values import MISSING_TIME

_NO_DEADLINE = np.iinfo(np.int64).max


class RaterScores(NamedTuple):
    """Each rater's record on the notes of the first fit. Shapes are (n_raters,)."""

    valid_counts: Floats
    agreement_counts: Floats  # valid ratings that match the provisional status, less any abuse penalty
    author_balance: Floats  # the share of own notes that are Helpful, less a multiple of those that are not
    author_intercept: Floats  # the mean over own notes; like `author_balance`, NaN for a rater with none

    @property
    def agreement(self) -> Floats:
        """The rater helpfulness score, which is NaN without a valid rating."""
        return self.agreement_counts / np.where(self.valid_counts > 0, self.valid_counts, np.nan)

    def mark_counted_raters(self, config: RaterScoreConfig) -> Bools:
        is_poor_author = (self.author_balance < 0) | (self.author_intercept < config.min_author_intercept)
        return (self.agreement >= config.min_agreement) & ~is_poor_author


def compute_rater_scores(
    votes: VoteNetwork, intercepts: Floats, status_signs: Ints, note_mask: Bools, config: RaterScoreConfig
) -> RaterScores:
    """Score the raters by the notes in `note_mask`. A note's first ratings include those of every rater.

    `status_signs` (n_notes,) is 1 for Helpful, -1 for Not Helpful, and otherwise 0.
    """
    deadlines = _compute_rating_deadlines(votes, status_signs, config)
    valid_counts, agreement_counts = votes.shards.concat(_count_valid_ratings, status_signs, deadlines)

    authors = get_indexer(votes.voter_ids, get_note_column(votes, "x_author", pl.String))
    authors = np.where(note_mask, authors, -1)
    rater_count = len(votes.voter_ids)

    def compute_author_means(values: Floats) -> Floats:
        note_counts, sums = (
            np.bincount(authors + 1, weights, rater_count + 1)[1:] for weights in (None, values)
        )
        means: Floats = (sums / np.where(note_counts > 0, note_counts, np.nan)).round(9)
        return means

    note_balance = (status_signs > 0) - config.helpful_notes_per_rejection * (status_signs < 0)
    return RaterScores(
        valid_counts, agreement_counts, compute_author_means(note_balance), compute_author_means(intercepts)
    )


def apply_abuse_penalty(
    votes: VoteNetwork, scores: RaterScores, abuse_intercepts: Floats, config: RaterScoreConfig
) -> RaterScores:
    """Subtract the penalty for each Helpful rating of an abusive note, whether or not it is valid."""
    penalties = config.abuse_penalty * abuse_intercepts * (abuse_intercepts >= config.min_abuse_intercept)
    rater_penalties = votes.shards.concat(_sum_over_helpful_ratings, penalties)
    return scores._replace(agreement_counts=scores.agreement_counts - rater_penalties)


def find_last_rating_time(votes: VoteNetwork) -> int:
    """Return the time of the latest rating in microseconds, or MISSING_TIME if no rating has a time."""
    return max(votes.shards.iter_results(_find_last_time))


def mark_heavy_raters(votes: VoteNetwork, last_time: int, config: RaterScoreConfig) -> Bools:
    """Mark the raters who have more recent ratings than all but `heavy_rater_share` of the raters."""
    is_heavy = np.zeros(len(votes.voter_ids), bool)
    if last_time != MISSING_TIME:
        for window in config.heavy_rater_windows:
            counts = votes.shards.concat(_count_ratings_since, last_time - window)
            is_heavy |= counts > np.quantile(
                counts[counts > 0], 1 - config.heavy_rater_share, method="higher"
            )
    return is_heavy


def _compute_rating_deadlines(votes: VoteNetwork, status_signs: Ints, config: RaterScoreConfig) -> Ints:
    """Return (n_notes,): the latest time at which a rating of each note with a status is valid.

    A note with no known time of writing is dated by its first rating.
    """
    deadlines = np.full(len(status_signs), _NO_DEADLINE)
    if not has_rating_details(votes):
        return deadlines
    note_indices, times = votes.shards.concat(
        _list_early_ratings, status_signs, config.old_note_valid_ratings
    )
    sorted_times = pl.col("time").sort()
    early_times = (
        pl.DataFrame({"note": note_indices, "time": times})
        .group_by("note")
        .agg(first=pl.col("time").min(), last_valid=sorted_times.head(config.old_note_valid_ratings).last())
    )
    notes = early_times["note"]
    created = pl.col("created").fill_null(pl.col("first"))
    deadline = pl.min_horizontal(
        created + config.valid_rating_window,
        pl.when(created < config.status_history_start).then("last_valid").otherwise(pl.col("decided") - 1),
    )
    early_times = early_times.with_columns(
        created=get_note_column(votes, "x_created", pl.Int64).gather(notes),
        decided=get_note_column(votes, "x_decided", pl.Int64).gather(notes),
    )
    deadlines[notes.to_numpy()] = early_times.select(deadline).to_series().to_numpy()
    return deadlines


def _list_early_ratings(shard: VoteShard, status_signs: Ints, max_count: int) -> tuple[Ints, Ints]:
    """Return the notes and times of the shard's first `max_count` ratings of each note with a status."""
    assert shard.details is not None
    note_indices = shard.item_indices
    is_selected = (status_signs != 0).take(note_indices) & (shard.details.times != MISSING_TIME)
    ratings = pl.DataFrame({"note": note_indices[is_selected], "time": shard.details.times[is_selected]})
    ratings = ratings.filter(pl.col("time").rank("ordinal").over("note") <= max_count)
    return ratings["note"].to_numpy(), ratings["time"].to_numpy()


def _count_valid_ratings(shard: VoteShard, status_signs: Ints, deadlines: Ints) -> tuple[Floats, Floats]:
    """Return each rater's valid ratings, and those that agree with the status."""
    note_indices = shard.item_indices
    agreements = shard.vote_values * status_signs.astype(np.float32).take(note_indices)
    is_valid = np.abs(agreements) == 1
    if shard.details is not None:
        is_valid &= shard.details.times <= deadlines.take(note_indices)
    raters = shard.voter_indices[is_valid]
    return (
        np.bincount(raters, minlength=shard.voter_count).astype(float),
        np.bincount(raters, agreements[is_valid] > 0, shard.voter_count).astype(float),
    )


def _sum_over_helpful_ratings(shard: VoteShard, note_values: Floats) -> Floats:
    sums: Floats = shard.build_matrix((shard.vote_values == 1).astype(np.float32)).T @ note_values
    return sums


def _find_last_time(shard: VoteShard) -> int:
    return int(MISSING_TIME if shard.details is None else shard.details.times.max(initial=MISSING_TIME))


def _count_ratings_since(shard: VoteShard, start_time: int) -> Ints:
    assert shard.details is not None
    return np.bincount(shard.voter_indices[shard.details.times > start_time], minlength=shard.voter_count)
