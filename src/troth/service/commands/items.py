"""Creates, edits and deletes items."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import delete, insert, select, update

from troth.service.commands.tombstones import delete_tombstone, store_tombstone
from troth.service.commands.transaction import ForumTransaction, get_current_timestamp
from troth.service.commands.withdrawals import adopt_orphan_withdrawals, detach_withdrawals
from troth.service.tables import impressions, items, statements, votes


def upsert_item(transaction: ForumTransaction, item_id: str, fields: Mapping[str, Any]) -> None:
    """Create the item if it does not exist, and set `fields`, whose keys are columns of `troth_items`."""
    connection = transaction.connection
    is_item = (items.c.forum == transaction.state.key) & (items.c.item == item_id)
    stored_row = connection.execute(select(items).where(is_item)).mappings().first()
    values = dict(fields) | {f"{name}_edited": True for name in fields.keys() & {"text", "thread"}}
    if stored_row is None:
        [number] = transaction.allocate_item_numbers(1)
        keys = {"forum": transaction.state.key, "number": number, "item": item_id}
        connection.execute(insert(items), keys | {"time": get_current_timestamp()} | values)
        adopt_orphan_withdrawals(transaction, [(number, item_id)])
        delete_tombstone(transaction, item_id)
    elif any(value != stored_row[name] for name, value in values.items()):
        connection.execute(update(items).where(is_item), values)
        transaction.edited_numbers.add(stored_row["number"])
        is_visibility_changed = values.get("hidden", stored_row["hidden"]) != stored_row["hidden"]
        if is_visibility_changed and transaction.state.settings.is_consultation:
            transaction.rescored_numbers.add(stored_row["number"])  # the latest fit may lack the item
            transaction.force_refit = True
    else:
        return
    transaction.change_count += 1
    stored_anchor = stored_row["anchor"] if stored_row else None
    transaction.force_refit |= values.get("anchor", stored_anchor) != stored_anchor


def delete_item(transaction: ForumTransaction, item_id: str) -> int:
    """Delete the item, if it exists, with its votes. Return the number of votes.

    An unknown `item_id` also gets a tombstone, because the deletion may have overtaken the item's first vote.
    """
    store_tombstone(transaction, item_id)
    connection = transaction.connection
    forum_key = transaction.state.key
    is_item = (items.c.forum == forum_key) & (items.c.item == item_id)
    number = connection.scalar(select(items.c.number).where(is_item))
    if number is None:
        return 0
    detach_withdrawals(transaction, number)
    connection.execute(delete(items).where(is_item))
    connection.execute(
        delete(statements).where(statements.c.forum == forum_key, statements.c.item == item_id)
    )
    connection.execute(
        delete(impressions).where(impressions.c.forum == forum_key, impressions.c.number == number)
    )
    statement = delete(votes).where(votes.c.forum == forum_key, votes.c.number == number)
    vote_count = connection.execute(statement).rowcount
    transaction.edited_numbers.add(number)
    transaction.change_count += vote_count + 1
    transaction.force_refit = True  # the stored ranking still has the item's id and text
    return vote_count
