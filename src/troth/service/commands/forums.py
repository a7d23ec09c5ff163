"""Creates, configures and deletes forums."""

import secrets
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from sqlalchemy import delete, insert, select, text

from troth.bridging.inputs import MAX_GROUPS, read_group_table
from troth.core.errors import InputError, LimitError, mark_option
from troth.io import ReadOptions
from troth.io.manifest import compute_file_checksum
from troth.service.commands.transaction import ForumTransaction, begin_forum_write, lock_forum
from troth.service.database import Database
from troth.service.queries import read_groups, read_state
from troth.service.settings import DEFAULT_FORUM, UP_DOWN_SCALE, ForumSettings
from troth.service.tables import FORUM_DATA_TABLES, forums, groups, votes

_INSERT_FORUM_SQL = """
    INSERT INTO troth_forums (name) SELECT :name
    WHERE NOT EXISTS (SELECT 1 FROM troth_forums WHERE name = :name) ON CONFLICT DO NOTHING
"""
_INSERT_GROUPS_SQL = "INSERT INTO troth_groups (forum, voter, label) SELECT :forum, voter, label FROM {batch}"


def upsert_forum(database: Database, forum_name: str, fields: Mapping[str, Any]) -> None:
    """Create the forum if it does not exist, and call `update_forum` with `fields`."""
    with database.begin_write() as connection:
        connection.execute(text(_INSERT_FORUM_SQL), {"name": forum_name})
        with lock_forum(database, connection, forum_name) as transaction:
            update_forum(transaction, fields)


def update_forum(transaction: ForumTransaction, fields: Mapping[str, Any]) -> None:
    """Set `fields`. Other fields keep their stored values.

    The keys are `title`, `description`, `catalogue`, the fields of `ForumSettings`, and `groups`, which is a
    mapping from voter to group, a Path or None.
    """
    column_names = fields.keys() & {"title", "description", "catalogue"}
    transaction.forum_values |= {name: fields[name] for name in column_names}
    settings_fields = {name: value for name, value in fields.items() if hasattr(ForumSettings, name)}
    settings = replace(transaction.state.settings, **settings_fields)
    if "groups" in fields:
        settings = _store_groups(transaction, settings, fields["groups"])
    if settings.public:
        settings = _complete_public_settings(settings)
    _store_settings(transaction, settings)


def _complete_public_settings(settings: ForumSettings) -> ForumSettings:
    """Add what a consultation requires. Raise InputError if `settings.scale` has no agree, disagree and pass.

    Participants answer every statement that they are shown, so a missing vote is never an ignored dislike.
    """
    if settings.vote_range != UP_DOWN_SCALE:
        raise InputError(f"A public forum requires {mark_option('scale', '-1,1')}.")
    return replace(
        settings,
        scale=UP_DOWN_SCALE,
        down_rate=1.0 if settings.down_rate is None else settings.down_rate,
        cookie_secret=settings.cookie_secret or secrets.token_urlsafe(32),
    )


def copy_groups_file(database: Database, forum_name: str) -> None:
    """Copy the forum's file of groups into the database, if it has one that changed since the last copy."""
    with database.begin_read() as connection:
        if read_state(connection, forum_name).settings.groups_path is None:
            return
    with begin_forum_write(database, forum_name) as transaction:
        settings = transaction.state.settings
        # If the file is missing, as on another machine, the stored copy is used.
        if settings.groups_path and (settings.groups_checksum is None or Path(settings.groups_path).exists()):
            _store_settings(transaction, _store_groups(transaction, settings, Path(settings.groups_path)))


def delete_forum(database: Database, forum_name: str) -> tuple[int, int]:
    """Delete a forum with all its data, and return its key and its number of votes.

    The default forum is replaced by an empty one.
    """
    with database.begin_write() as connection:
        forum_key = read_state(connection, forum_name, for_update=True).key
        row_counts = {
            table: connection.execute(delete(table).where(table.c.forum == forum_key)).rowcount
            for table in FORUM_DATA_TABLES
        }
        connection.execute(delete(forums).where(forums.c.key == forum_key))
        if forum_name == DEFAULT_FORUM:
            # It counts as written to, or a restart with --votes would import the deleted votes again.
            connection.execute(insert(forums).values(name=forum_name, change_count=1, fit_change_count=1))
    return forum_key, row_counts[votes]


def _store_groups(
    transaction: ForumTransaction, settings: ForumSettings, source: Mapping[str, str] | Path | None
) -> ForumSettings:
    """Replace the forum's rows in `troth_groups` by `source`, and return `settings` with its origin."""
    if isinstance(source, Path):
        # A missing file has no checksum, and `read_group_table` reports it.
        checksum = compute_file_checksum(source) if source.is_file() else None
        settings_with_path = replace(settings, groups_path=str(source), groups_checksum=checksum)
        if checksum and checksum == settings.groups_checksum:  # a new copy would restore erased voters
            return settings_with_path
        settings = settings_with_path
        rows = read_group_table(source, ReadOptions()).select(pl.col("voter", "group").cast(pl.String))
    else:
        settings = replace(settings, groups_path=None, groups_checksum=None)
        rows = pl.DataFrame(
            list((source or {}).items()), {"voter": pl.String, "group": pl.String}, orient="row"
        )
        if rows["group"].n_unique() > MAX_GROUPS:
            raise LimitError(
                f"{mark_option('groups')} has {rows['group'].n_unique():,} groups, "
                f"and the limit is {MAX_GROUPS}."
            )
    forum_key = transaction.state.key
    if not rows.sort("voter").equals(read_groups(transaction.connection, forum_key).sort("voter")):
        transaction.connection.execute(delete(groups).where(groups.c.forum == forum_key))
        transaction.execute_batch(_INSERT_GROUPS_SQL, groups.c["voter", "label"], rows.rows())
        _force_refit(transaction)
    return replace(settings, has_groups=not rows.is_empty())


def _store_settings(transaction: ForumTransaction, settings: ForumSettings) -> None:
    """Store `settings` if they changed. Raise InputError if the stored votes are on another scale."""
    stored_settings = transaction.state.settings
    if settings == stored_settings:
        return
    if settings.vote_range != stored_settings.vote_range and _has_votes(transaction):
        requested_option, stored_option = (
            mark_option("scale", "{:g},{:g}".format(*each.vote_range)) for each in (settings, stored_settings)
        )
        raise InputError(
            f"{requested_option} differs from the scale of the stored votes. Use {stored_option}."
        )
    transaction.forum_values["settings"] = settings.to_json()
    _force_refit(transaction)


def _force_refit(transaction: ForumTransaction) -> None:
    """Make a refit due, if the forum has votes."""
    if _has_votes(transaction):
        transaction.change_count = 1
        transaction.force_refit = True


def _has_votes(transaction: ForumTransaction) -> bool:
    query = select(votes.c.number).where(votes.c.forum == transaction.state.key).limit(1)
    return transaction.connection.scalar(query) is not None
