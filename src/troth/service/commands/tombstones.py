"""Stores the ids of deleted items, so that no vote recreates one.

A vote's time cannot decide that: a retried vote without a time counts as cast on arrival.
"""

from collections.abc import Collection

from sqlalchemy import delete

from troth.service.commands.transaction import ForumTransaction
from troth.service.tables import deleted_items

_INSERT_SQL = """
    INSERT INTO troth_deleted_items (forum, item) SELECT :forum, item FROM {batch} WHERE true
    ON CONFLICT DO NOTHING
"""
_FIND_SQL = """
    SELECT batch.item FROM {batch} CROSS JOIN troth_deleted_items AS deleted
    WHERE forum = :forum AND deleted.item = batch.item
"""


def store_tombstone(transaction: ForumTransaction, item_id: str) -> None:
    transaction.execute_batch(_INSERT_SQL, [deleted_items.c.item], [(item_id,)])


def delete_tombstone(transaction: ForumTransaction, item_id: str) -> None:
    is_item = (deleted_items.c.forum == transaction.state.key) & (deleted_items.c.item == item_id)
    transaction.connection.execute(delete(deleted_items).where(is_item))


def filter_deleted_ids(transaction: ForumTransaction, item_ids: Collection[str]) -> set[str]:
    """Return those of `item_ids` that have a tombstone."""
    rows = [(item_id,) for item_id in item_ids]
    results = transaction.iter_batch_results(_FIND_SQL, [deleted_items.c.item], rows)
    return {item_id for result in results for item_id in result.scalars()}
