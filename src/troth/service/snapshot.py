"""A snapshot of a forum at one revision: the latest fit, with the items voted on since then rescored."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl
from sqlalchemy import Connection

import troth
from troth.bridging.result import Ranking
from troth.core.arrays import Ints
from troth.service.feeds import FeedPaginator
from troth.service.impressions import read_votes_to_score
from troth.service.item_table import ItemTable
from troth.service.masking import mark_masked_items, mask_votes, redact_masked_scores
from troth.service.privacy import PublicFit, redact_feed_scores
from troth.service.queries import ForumState, read_changed_items, read_items, read_ranking


@dataclass(frozen=True, eq=False)
class ForumSnapshot:
    """The data that requests read. It is immutable, so they share it without a lock."""

    state: ForumState
    ranking: Ranking  # not redacted
    is_fitted: bool  # if false, `ranking` is a placeholder that scores items by their mean vote
    table: ItemTable  # also has `is_rescored`: whether the item's scores are not those in `ranking`
    public_fit: PublicFit
    paginator: FeedPaginator

    def has_same_fit(self, state: ForumState) -> bool:
        """Return whether `state` differs from this snapshot's at most by later changes to items and votes."""
        own_state = self.state
        is_same_fit = (own_state.key, own_state.fit) == (state.key, state.fit)
        is_same_scale = own_state.settings.vote_range == state.settings.vote_range
        is_same_kind = own_state.settings.is_consultation == state.settings.is_consultation
        # The revision decreases if the database is restored from a backup.
        return is_same_fit and is_same_scale and is_same_kind and own_state.revision <= state.revision


@dataclass(frozen=True)
class SnapshotChanges:
    """The input for the next snapshot. Reading is separate from scoring, to keep the transaction short."""

    state: ForumState
    previous_snapshot: ForumSnapshot | None  # None if `item_rows` has all items
    ranking: Ranking | None
    changed_numbers: Ints  # includes the deleted items
    has_edits: bool  # whether an item was deleted, or changed other than by its votes
    item_rows: pl.DataFrame  # has `ITEM_SCHEMA` and `is_rescored`
    votes: pl.DataFrame  # all votes on the rescored items among `item_rows`


def read_changes(
    connection: Connection, state: ForumState, previous_snapshot: ForumSnapshot | None
) -> SnapshotChanges:
    """Read what changed between `previous_snapshot` and `state`. After a refit, that is every item."""
    if previous_snapshot and previous_snapshot.has_same_fit(state):
        ranking = previous_snapshot.ranking if previous_snapshot.is_fitted else None
        rescored, edited = read_changed_items(connection, state.key, previous_snapshot.state.revision)
        item_rows = read_items(connection, state.key, rescored | edited)
        if edited:  # an item whose scores were not those of the fit must not revert to them
            previous_rows = previous_snapshot.table.get_rows(np.fromiter(edited, np.int64))
            rescored.update(previous_rows.filter("is_rescored")["number"])
    else:
        previous_snapshot = None
        ranking = read_ranking(connection, state.key)
        rescored, edited = read_changed_items(connection, state.key, state.fit.revision)
        item_rows = read_items(connection, state.key)
    is_rescored = np.isin(item_rows["number"].to_numpy(), np.fromiter(rescored, np.int64)) | (ranking is None)
    if ranking is not None:
        is_rescored |= mark_masked_items(ranking, item_rows["item"])
    if state.settings.is_consultation:  # its fits omit the hidden items
        is_rescored |= item_rows["hidden"].to_numpy()
    item_rows = item_rows.with_columns(is_rescored=is_rescored)
    votes = read_votes_to_score(connection, state, item_rows.filter("is_rescored"))
    changed_numbers = np.fromiter(rescored | edited, np.int64)
    return SnapshotChanges(state, previous_snapshot, ranking, changed_numbers, bool(edited), item_rows, votes)


def apply_changes(changes: SnapshotChanges) -> ForumSnapshot:
    """Return a snapshot with the changed items rescored. The voters' parameters are held fixed."""
    previous = changes.previous_snapshot
    ranking = changes.ranking or _build_mean_ranking(changes.state.settings.vote_range)
    rows = changes.item_rows.join(_compute_feed_scores(ranking, changes), on="item", how="left")
    table = (
        previous.table.replace_rows(changes.changed_numbers, rows) if previous else ItemTable.from_rows(rows)
    )
    if previous and not changes.has_edits:
        public_fit = previous.public_fit
    else:
        public_fit = PublicFit(
            ranking, table, changes.state.settings.is_consultation, changes.state.fit.last_item_number
        )
    extra_fields = {"contested": ranking.contested, "to_label": public_fit.items_to_label}
    paginator = FeedPaginator(table, ranking, extra_fields)
    return ForumSnapshot(changes.state, ranking, changes.ranking is not None, table, public_fit, paginator)


def _compute_feed_scores(ranking: Ranking, changes: SnapshotChanges) -> pl.DataFrame:
    """Return `item` and the redacted columns that feeds use, for the changed items that have votes."""
    fitted_scores = ranking.items.select("item", "score", "status", "votes", r"^feed_\d+$")
    fitted_ids = changes.item_rows.filter(~pl.col("is_rescored"))["item"]
    scores = fitted_scores[ranking._get_item_rows(fitted_ids).drop_nulls()]
    if len(changes.votes):
        scale = changes.state.settings.vote_range
        votes, masked_ids = mask_votes(ranking, changes.votes, scale)
        new_scores = ranking.score(votes, scale=scale, split="none").select(scores.columns)
        scores = pl.concat([scores, redact_masked_scores(new_scores.cast(scores.schema), masked_ids)])
    return redact_feed_scores(scores, ranking)


@lru_cache(16)
def _build_mean_ranking(scale: tuple[float, float]) -> Ranking:
    """Build a placeholder that scores by the mean vote.

    The mean has no voter parameters, so a ranking that is fitted on two dummy votes can score any votes.
    """
    dummy_ids = ["lowest", "highest"]
    dummy_votes = pl.DataFrame({"voter": dummy_ids, "item": dummy_ids, "vote": scale})
    return troth.rank(dummy_votes, "mean", scale=scale)
