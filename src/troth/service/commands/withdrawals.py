"""Stores withdrawals of votes on items that do not exist.

Such a withdrawal must not create its item, which may have been deleted. It must not be dropped either: it may
have overtaken the item's first vote, which is then older and does not count.
"""

from collections.abc import Mapping, Sequence

from sqlalchemy import delete, insert, select

from troth.service.commands.transaction import ForumTransaction
from troth.service.tables import items, orphan_withdrawals, votes

_UPSERT_SQL = """
    INSERT INTO troth_orphan_withdrawals AS old (forum, item, voter, time)
    SELECT :forum, item, voter, time FROM {batch} WHERE true
    ON CONFLICT (forum, item, voter) DO UPDATE SET time = excluded.time WHERE excluded.time > old.time
"""
_COPY_TO_VOTES_SQL = """
    INSERT INTO troth_votes (forum, number, voter, time)
    SELECT :forum, batch.number, voter, time FROM {batch} CROSS JOIN troth_orphan_withdrawals AS orphans
    WHERE forum = :forum AND orphans.item = batch.item
"""
_DELETE_SQL = """
    DELETE FROM troth_orphan_withdrawals WHERE forum = :forum AND item IN (SELECT item FROM {batch})
"""


def store_orphan_withdrawals(transaction: ForumTransaction, times: Mapping[tuple[str, str], int]) -> None:
    """Store `times`, which are keyed by item id and voter id, unless a later time is stored."""
    rows = [(*key, time) for key, time in times.items()]
    transaction.execute_batch(_UPSERT_SQL, orphan_withdrawals.c["item", "voter", "time"], rows)


def adopt_orphan_withdrawals(transaction: ForumTransaction, new_items: Sequence[tuple[int, str]]) -> None:
    """Move the withdrawals on `new_items`, which are pairs of a number and an id, to `troth_votes`."""
    columns = items.c["number", "item"]
    if transaction.execute_batch(_COPY_TO_VOTES_SQL, columns, new_items):
        transaction.execute_batch(_DELETE_SQL, columns, new_items)


def detach_withdrawals(transaction: ForumTransaction, number: int) -> None:
    """Move the withdrawals on item `number`, which is about to be deleted, out of `troth_votes`."""
    forum_key = transaction.state.key
    is_withdrawal = (votes.c.forum == forum_key) & (votes.c.number == number) & votes.c.vote.is_(None)
    query = select(votes.c.forum, items.c.item, votes.c.voter, votes.c.time).where(
        is_withdrawal, items.c.forum == forum_key, items.c.number == votes.c.number
    )
    transaction.connection.execute(insert(orphan_withdrawals).from_select(orphan_withdrawals.c.keys(), query))
    transaction.connection.execute(delete(votes).where(is_withdrawal))


def delete_orphan_withdrawals(transaction: ForumTransaction, voter_id: str) -> None:
    columns = orphan_withdrawals.c
    is_by_voter = (columns.forum == transaction.state.key) & (columns.voter == voter_id)
    transaction.connection.execute(delete(orphan_withdrawals).where(is_by_voter))
