"""Registers and erases participants, and stores their votes."""

import secrets
from collections.abc import Collection, Sequence
from typing import NamedTuple

import polars as pl
from sqlalchemy import Connection, delete, insert, select, update

from troth.service.commands.items import delete_item
from troth.service.commands.transaction import ForumTransaction
from troth.service.commands.votes import add_votes, erase_voter
from troth.service.consultation.errors import RefusalError
from troth.service.settings import ForumSettings
from troth.service.tables import forums, items, participants, statements

_VOTE_SCHEMA = pl.Schema({"voter": pl.String, "item": pl.String, "vote": pl.Float64, "time": pl.Int64})


class JoinCommand(NamedTuple):
    voter_id: str | None  # from a valid cookie
    invitation_hash: str | None


class VoteCommand(NamedTuple):
    voter_id: str
    item_id: str
    vote: int  # 1, -1, or 0 for a pass


def generate_voter_id() -> str:
    return f"p-{secrets.token_hex(10)}"


def validate_open(settings: ForumSettings) -> None:
    """Raise RefusalError unless the consultation accepts votes and statements."""
    if not settings.public:
        raise RefusalError(404, "not_found")
    if settings.closed:
        raise RefusalError(409, "closed")


def filter_participants(connection: Connection, forum_key: int, voter_ids: Collection[str]) -> set[str]:
    """Return those of `voter_ids` that are registered. An erased voter's cookie keeps a valid signature."""
    query = select(participants.c.voter).where(
        participants.c.forum == forum_key, participants.c.voter.in_(voter_ids)
    )
    return set(connection.scalars(query))


def validate_participant(connection: Connection, forum_key: int, voter_id: str) -> None:
    if not filter_participants(connection, forum_key, [voter_id]):
        raise RefusalError(401, "not_joined")


def execute_commands(
    transaction: ForumTransaction, commands: Sequence[JoinCommand | VoteCommand]
) -> list[str | RefusalError]:
    """Return the voter id or the error of each of `commands`, in their order."""
    join_commands = [command for command in commands if isinstance(command, JoinCommand)]
    vote_commands = [command for command in commands if isinstance(command, VoteCommand)]
    join_results = iter(_join_participants(transaction, join_commands) if join_commands else ())
    vote_results = iter(_store_votes(transaction, vote_commands) if vote_commands else ())
    return [next(join_results if isinstance(command, JoinCommand) else vote_results) for command in commands]


def _join_participants(
    transaction: ForumTransaction, commands: Sequence[JoinCommand]
) -> list[str | RefusalError]:
    """Return each command's voter id: that of its invitation, else that of its cookie, else a new one."""
    connection = transaction.connection
    forum_key = transaction.state.key
    settings = transaction.state.settings
    registered_ids = filter_participants(
        connection, forum_key, [command.voter_id for command in commands if command.voter_id]
    )
    invitation_query = select(participants.c.invitation, participants.c.voter).where(
        participants.c.forum == forum_key,
        participants.c.invitation.in_([command.invitation_hash or "" for command in commands]),
    )
    voter_by_invitation = {row.invitation: row.voter for row in connection.execute(invitation_query)}
    results: list[str | RefusalError] = []
    new_rows = []
    for voter_id, invitation_hash in commands:
        if invitation_hash:
            results.append(voter_by_invitation.get(invitation_hash) or RefusalError(403, "bad_invitation"))
        elif voter_id and voter_id in registered_ids:
            results.append(voter_id)
        elif settings.invitation_only:
            results.append(RefusalError(403, "invitation_required"))
        elif settings.closed:
            results.append(RefusalError(409, "closed"))
        else:
            new_voter_id = generate_voter_id()
            results.append(new_voter_id)
            new_rows.append({"forum": forum_key, "voter": new_voter_id})
    if new_rows:
        connection.execute(insert(participants), new_rows)
    return results


def _store_votes(transaction: ForumTransaction, commands: Sequence[VoteCommand]) -> list[str | RefusalError]:
    """Store the registered participants' votes on visible items. Return each command's voter id or error."""
    try:
        validate_open(transaction.state.settings)
    except RefusalError as error:
        return [error] * len(commands)
    connection = transaction.connection
    forum_key = transaction.state.key
    registered_ids = filter_participants(connection, forum_key, {command.voter_id for command in commands})
    item_query = select(items.c.item).where(
        items.c.forum == forum_key,
        items.c.item.in_({command.item_id for command in commands}),
        ~items.c.hidden,
    )
    visible_ids = set(connection.scalars(item_query))
    results: list[str | RefusalError] = []
    vote_rows = []
    for voter_id, item_id, vote in commands:
        if voter_id not in registered_ids:
            results.append(RefusalError(401, "not_joined"))
        elif item_id not in visible_ids:
            results.append(RefusalError(404, "no_statement"))
        else:
            results.append(voter_id)
            vote_rows.append((voter_id, item_id, float(vote), None))
    add_votes(transaction, pl.DataFrame(vote_rows, _VOTE_SCHEMA, orient="row"))
    return results


def erase_participant(transaction: ForumTransaction, voter_id: str) -> int:
    """Delete a voter's votes, statements and registration, and return the number of their own votes.

    Other voters' votes on those statements are deleted with them, and the forum's erasure counters record it.
    An invitation stays valid under a new voter id, which invalidates the old cookies, so it never counts for
    two voters.
    """
    connection = transaction.connection
    forum_key = transaction.state.key
    erased_count = erase_voter(transaction, voter_id)
    is_by_voter = (statements.c.forum == forum_key) & (statements.c.author == voter_id)
    approved_query = select(statements.c.item).where(is_by_voter, statements.c.state == "approved")
    item_ids = connection.scalars(approved_query).all()
    other_answer_count = sum(delete_item(transaction, item_id) for item_id in item_ids)
    if erased_count or item_ids:
        _record_erasure(transaction, len(item_ids), other_answer_count)
    connection.execute(delete(statements).where(is_by_voter))
    is_participant = (participants.c.forum == forum_key) & (participants.c.voter == voter_id)
    connection.execute(delete(participants).where(is_participant, participants.c.invitation.is_(None)))
    connection.execute(update(participants).where(is_participant).values(voter=generate_voter_id()))
    return erased_count


def _record_erasure(transaction: ForumTransaction, statement_count: int, other_answer_count: int) -> None:
    increments = {
        forums.c.erasure_count: 1,
        forums.c.closed_erasure_count: int(transaction.state.settings.closed),
        forums.c.erased_statement_count: statement_count,
        forums.c.erased_answer_count: other_answer_count,
    }
    values = {column: column + increment for column, increment in increments.items()}
    transaction.connection.execute(update(forums).where(forums.c.key == transaction.state.key).values(values))
