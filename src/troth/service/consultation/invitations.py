"""Creates and cancels invitations. Only the hash of an invitation's code is stored."""

import hashlib
import secrets

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, union

from troth.core.errors import InputError
from troth.service.commands.forums import update_forum
from troth.service.commands.transaction import ForumTransaction
from troth.service.consultation.participants import generate_voter_id
from troth.service.tables import participants, statements, votes

MAX_INVITATIONS_PER_REQUEST = 50_000


def hash_invitation_code(code: str) -> str:
    """A code has 128 random bits, so a fast hash without a salt is sufficient."""
    return hashlib.sha256(code.encode()).hexdigest()


def create_invitations(transaction: ForumTransaction, count: int) -> list[str]:
    """Return `count` new codes, and make the forum invitation-only and verified.

    Raise InputError if it has contributions by uninvited voters, for whom `verified` would be false.
    """
    connection = transaction.connection
    forum_key = transaction.state.key
    if not transaction.state.settings.invitation_only:
        if has_contributions(connection, forum_key):
            raise InputError(
                "People have already taken part without an invitation. "
                "Create a new consultation to use invitations."
            )
        connection.execute(delete(participants).where(participants.c.forum == forum_key))
        update_forum(transaction, {"invitation_only": True, "verified": True})
    codes = [secrets.token_hex(16) for _ in range(count)]
    rows = [
        {"forum": forum_key, "voter": generate_voter_id(), "invitation": hash_invitation_code(code)}
        for code in codes
    ]
    connection.execute(insert(participants), rows)
    return codes


def cancel_unused_invitations(transaction: ForumTransaction) -> None:
    """Delete the invitations whose holders have no vote and no statement."""
    forum_key = transaction.state.key
    transaction.connection.execute(delete(participants).where(_is_invited(forum_key), ~_is_used(forum_key)))


def count_invitations(connection: Connection, forum_key: int) -> tuple[int, int]:
    """Return the number of invitations, and the number whose holders have a vote or a statement."""
    query = select(func.count(), func.count().filter(_is_used(forum_key))).where(_is_invited(forum_key))
    total_count, used_count = connection.execute(query).one()
    return total_count, used_count


def has_contributions(connection: Connection, forum_key: int) -> bool:
    """Return whether the forum has a vote or a participant's statement."""
    return any(
        connection.scalar(select(table.c.forum).where(table.c.forum == forum_key).limit(1))
        for table in (votes, statements)
    )


def _is_invited(forum_key: int) -> ColumnElement[bool]:
    return (participants.c.forum == forum_key) & participants.c.invitation.is_not(None)


def _is_used(forum_key: int) -> ColumnElement[bool]:
    contributor_ids = union(
        select(votes.c.voter).where(votes.c.forum == forum_key),
        select(statements.c.author).where(statements.c.forum == forum_key),
    )
    return participants.c.voter.in_(contributor_ids)
