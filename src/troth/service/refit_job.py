"""One refit: computes a forum's new ranking from its votes and its previous ranking, and stores it."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import polars as pl
from sqlalchemy import delete, insert, update

import troth
from troth.bridging.methods.bridge.down_rate import DownRateConflictError
from troth.bridging.result import Ranking
from troth.io.serialization import write_saved_archive
from troth.service.commands.forums import copy_groups_file
from troth.service.commands.transaction import get_current_timestamp
from troth.service.database import Database, open_database
from troth.service.errors import NotFoundError
from troth.service.impressions import read_impressions
from troth.service.labels import label_ranking
from troth.service.queries import ForumState, read_groups, read_items, read_ranking, read_state, read_votes
from troth.service.report_heading import read_vote_dates
from troth.service.settings import UP_DOWN_SCALE, ForumSettings, ServiceSettings
from troth.service.tables import changes, forums, rankings

logger = logging.getLogger("troth")

_WORD_BY_VOTE = {1.0: "up", -1.0: "down", 0.0: "pass"}


def run_refit_job(settings: ServiceSettings, requested_state: ForumState) -> bool:
    """Refit a forum, unless its stored fit is newer than that of `requested_state` and includes its revision.

    Return whether the replaced ranking may have contained an erased voter or a deleted item.
    """
    database = open_database(settings.database_url)
    try:
        with suppress(NotFoundError), database.lock_for_refit(requested_state.key):
            return _refit_and_store(database, requested_state, settings)
        return False  # the forum was deleted
    finally:
        database.engine.dispose()


def _refit_and_store(database: Database, requested_state: ForumState, settings: ServiceSettings) -> bool:
    """Do the work of `run_refit_job`. The caller holds the refit lock."""
    copy_groups_file(database, requested_state.name)
    with database.begin_read() as connection:
        state = read_state(connection, requested_state.name)
        if state.fit.number > requested_state.fit.number and state.fit.revision >= requested_state.revision:
            return False  # another refit finished while this one waited
        item_rows = read_items(connection, state.key)
        hidden_ids = item_rows.filter("hidden")["item"]
        if state.settings.is_consultation:  # its result must follow from the export, which omits hidden items
            item_rows = item_rows.filter(~pl.col("hidden"))
        votes = read_votes(connection, state.key, item_rows)
        vote_dates = read_vote_dates(connection, state.key)
        impressions = read_impressions(connection, state.key, item_rows)
        groups = read_groups(connection, state.key) if state.settings.has_groups else None
        previous_ranking = read_ranking(connection, state.key)
    archive_bytes = None  # stays None if there are no votes other than passes
    if len(votes) and (state.settings.vote_range != UP_DOWN_SCALE or (votes["vote"] != 0).any()):
        fit_ranking = partial(
            _fit_ranking, votes, impressions, item_rows, groups, state, settings.thread_count
        )
        ranking = fit_ranking(previous_ranking)
        if state.settings.is_consultation and previous_ranking is not None and groups is None:
            ranking = _sort_camps_by_size(ranking, partial(fit_ranking, None))
        if vote_dates:
            ranking.summary["vote_dates"] = vote_dates
        if settings.namer is not None:
            ranking = label_ranking(
                ranking,
                None if state.has_forced_refit_pending else previous_ranking,
                hidden_ids,
                settings.namer,
            )
        archive_bytes = write_saved_archive(ranking._to_saved_result())
    _store_fit(database, state, len(votes), archive_bytes)
    return state.has_forced_refit_pending


def _sort_camps_by_size(ranking: Ranking, fit_without_previous: Callable[[], Ranking]) -> Ranking:
    """Return a ranking whose camps are numbered by size, as `troth rank` numbers those of an export.

    `ranking` has the previous fit's camp numbers. It is kept if they are in order of size, or if the previous
    fit is evidence about fake accounts: either ranking is contested, or their camps differ.
    """
    camp_sizes = ranking.camps["voters"].to_list()
    if ranking.contested or camp_sizes == sorted(set(camp_sizes), reverse=True):
        return ranking
    sorted_ranking = fit_without_previous()
    has_same_camps = sorted(sorted_ranking.camps["voters"]) == sorted(camp_sizes)
    return sorted_ranking if has_same_camps and not sorted_ranking.contested else ranking


def _store_fit(database: Database, state: ForumState, vote_count: int, archive_bytes: bytes | None) -> None:
    """Store a fit of the votes at `state`, unless the forum was deleted or has a fit of later votes."""
    with database.begin_write() as connection:
        statement = (
            update(forums)
            .where(forums.c.key == state.key, forums.c.fit_revision <= state.revision)
            .values(
                fit_number=forums.c.fit_number + 1,
                fit_revision=state.revision,
                fit_change_count=state.change_count,
                fit_vote_count=vote_count,
                fit_timestamp=get_current_timestamp(),
                fit_last_item_number=state.last_item_number,
            )
        )
        if not connection.execute(statement).rowcount:
            return
        connection.execute(
            delete(changes).where(changes.c.forum == state.key, changes.c.revision <= state.revision)
        )
        connection.execute(delete(rankings).where(rankings.c.forum == state.key))
        if archive_bytes is not None:
            connection.execute(insert(rankings), {"forum": state.key, "archive": archive_bytes})


def _fit_ranking(
    votes: pl.DataFrame,
    impressions: pl.DataFrame,
    item_rows: pl.DataFrame,
    groups: pl.DataFrame | None,
    state: ForumState,
    thread_count: int,
    previous_ranking: Ranking | None,
) -> Ranking:
    """Call `troth.rank` on `votes`, with the anchors and impressions of the ids that have votes."""
    settings = state.settings
    anchors = item_rows.select("item", sign="anchor").drop_nulls().join(votes, on="item", how="semi")
    seen = impressions.join(votes, on="item", how="semi").join(votes, on="voter", how="semi")
    votes = build_vote_table(votes, item_rows, settings)
    rank_votes = partial(
        troth.rank,
        votes,
        anchors=anchors if len(anchors) else None,
        seen=seen if len(seen) else None,
        previous=previous_ranking,
        groups=groups,
        verified=settings.verified,
        scale=None if votes["vote"].dtype == pl.String else settings.vote_range,
        threads=thread_count,
        split="none",  # clients choose the ids, which may resemble lists
    )
    try:
        return rank_votes(down_rate=settings.down_rate)
    except DownRateConflictError as error:  # new votes must not be able to stop a forum's refits
        logger.warning("Refitting forum %s with an estimated down rate. %s", state.name, error)
        return rank_votes()


def build_vote_table(votes: pl.DataFrame, item_rows: pl.DataFrame, settings: ForumSettings) -> pl.DataFrame:
    """Return the input for `troth.rank`: `votes`, with `thread` and `text` if any item has one.

    Unless the forum has an explicit scale or fractional votes, `vote` is up, down or pass, which needs no
    `scale`. With the numbers 1 and 0 alone, `troth.rank` would read 0 as a down vote.
    """
    if settings.scale is None and votes["vote"].is_in(list(_WORD_BY_VOTE)).all():
        votes = votes.with_columns(pl.col("vote").replace_strict(_WORD_BY_VOTE, return_dtype=pl.String))
    item_columns = [name for name in ("thread", "text") if item_rows[name].count()]
    if not item_columns:
        return votes
    return votes.join(item_rows.select("item", *item_columns), "item", maintain_order="left")
