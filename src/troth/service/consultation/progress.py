"""Reads a participant's next statement and history."""

from collections.abc import Collection
from typing import TypedDict

from sqlalchemy import Connection, bindparam, func, select, text

from troth.service.routing import read_pool_votes, select_next_items
from troth.service.snapshot import ForumSnapshot
from troth.service.tables import items, statements, votes

# The subquery is correlated so that each item takes one primary-key lookup. `voter` has no index.
_VISIBLE_VOTES_SQL = """
    SELECT item, coalesce(text, item) AS text, number, (
        SELECT vote FROM troth_votes AS own
        WHERE own.forum = :forum AND own.number = troth_items.number AND own.voter = :voter
    ) AS vote FROM troth_items WHERE forum = :forum AND NOT hidden
"""
_IS_VISIBLE = (items.c.forum == bindparam("forum")) & ~items.c.hidden
_TOTAL_COUNT_QUERY = select(func.count()).where(_IS_VISIBLE)
_ANSWERED_COUNT_QUERY = (
    select(votes.c.voter, func.count(votes.c.vote))
    .where(
        votes.c.forum == bindparam("forum"),
        votes.c.number.in_(select(items.c.number).where(_IS_VISIBLE)),
        votes.c.voter.in_(bindparam("voters", expanding=True)),
    )
    .group_by(votes.c.voter)
)
_OWN_VOTES_QUERY = text(
    f"SELECT item, text, vote FROM ({_VISIBLE_VOTES_SQL}) AS visible WHERE vote IS NOT NULL ORDER BY number"
)


class StatementView(TypedDict):
    id: str
    text: str


class OwnVote(StatementView):
    vote: int


class Progress(TypedDict):
    """`statement` is None if the participant has answered all `total` statements, or if `closed` is true."""

    statement: StatementView | None
    answered: int
    total: int
    closed: bool


class History(TypedDict):
    """Of a participant's own statements, only the visible ones have their text here."""

    votes: list[OwnVote]
    published: list[str]
    pending: int
    unpublished: int  # rejected or hidden


def read_progress(
    connection: Connection, snapshot: ForumSnapshot, voter_ids: Collection[str]
) -> dict[str, Progress]:
    """Read the progress of each of `voter_ids`. They share the queries, which take most of the time."""
    is_closed = snapshot.state.settings.closed
    parameters = {"forum": snapshot.state.key, "voters": list(voter_ids)}
    total_count = connection.execute(_TOTAL_COUNT_QUERY, parameters).scalar_one()
    answered_counts = {row[0]: row[1] for row in connection.execute(_ANSWERED_COUNT_QUERY, parameters)}
    progress_by_voter = {}
    for voter_id, own_votes in read_pool_votes(connection, snapshot, voter_ids).items():
        answered_count = answered_counts.get(voter_id, 0)
        progress = Progress(statement=None, answered=answered_count, total=total_count, closed=is_closed)
        if not is_closed:
            for next_item in select_next_items(connection, snapshot, voter_id, own_votes):
                progress["statement"] = {"id": next_item.item, "text": next_item.text or next_item.item}
        progress_by_voter[voter_id] = progress
    return progress_by_voter


def read_own_votes(connection: Connection, forum_key: int, voter_id: str) -> list[OwnVote]:
    """Read the participant's votes and passes on visible items, in the order of the items' creation."""
    rows = connection.execute(_OWN_VOTES_QUERY, {"forum": forum_key, "voter": voter_id})
    return [{"id": row.item, "text": row.text, "vote": round(row.vote)} for row in rows]


def read_history(connection: Connection, forum_key: int, voter_id: str) -> History:
    is_visible_item = (items.c.forum == forum_key) & (items.c.item == statements.c.item) & ~items.c.hidden
    query = (
        select(statements.c.state, items.c.text)
        .outerjoin(items, is_visible_item)
        .where(statements.c.forum == forum_key, statements.c.author == voter_id)
        .order_by(statements.c.time)
    )
    rows = connection.execute(query).all()
    published_texts = [row.text for row in rows if row.text is not None]
    pending_count = sum(row.state == "pending" for row in rows)
    return {
        "votes": read_own_votes(connection, forum_key, voter_id),
        "published": published_texts,
        "pending": pending_count,
        "unpublished": len(rows) - len(published_texts) - pending_count,
    }
