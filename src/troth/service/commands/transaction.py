"""A write transaction on one forum, which records what it changed."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, CursorResult, insert, update

from troth.service.database import Database
from troth.service.database.base import BatchColumns, BatchRows
from troth.service.queries import ForumState, read_state
from troth.service.tables import changes, forums


def get_current_timestamp() -> int:
    """Return the current time in microseconds since the Unix epoch."""
    return time.time_ns() // 1000


@dataclass
class ForumTransaction:
    """The connection on which a forum is locked. Commands record their changes in the other fields."""

    database: Database
    connection: Connection
    state: ForumState  # at the start of the transaction
    change_count: int = 0  # of votes and items
    new_item_count: int = 0
    force_refit: bool = False  # makes a refit due regardless of `change_count`
    rescored_numbers: set[int] = field(default_factory=set)  # see `tables.changes`
    edited_numbers: set[int] = field(default_factory=set)
    forum_values: dict[str, Any] = field(default_factory=dict)  # new values for its row in `troth_forums`

    def iter_batch_results(
        self, sql: str, columns: BatchColumns, rows: BatchRows
    ) -> Iterator[CursorResult[Any]]:
        """Execute `sql`, in which {batch} is a table of some of `rows` and :forum is the forum's key."""
        sql = sql.replace(":forum", str(self.state.key))
        return self.database.iter_batch_results(self.connection, sql, columns, rows)

    def execute_batch(self, sql: str, columns: BatchColumns, rows: BatchRows) -> int:
        """Execute `sql` as `iter_batch_results` does, and return the number of rows that it changed."""
        return sum(result.rowcount for result in self.iter_batch_results(sql, columns, rows))

    def allocate_item_numbers(self, count: int) -> range:
        """Return the numbers for `count` new items."""
        start = self.state.last_item_number + self.new_item_count + 1
        self.new_item_count += count
        numbers = range(start, start + count)
        self.rescored_numbers.update(numbers)  # the latest fit may have a deleted item with the same id
        return numbers


@contextmanager
def begin_forum_write(database: Database, forum_name: str) -> Iterator[ForumTransaction]:
    """Open a write transaction on one forum. Raise NotFoundError if there is none."""
    with database.begin_write() as connection, lock_forum(database, connection, forum_name) as transaction:
        yield transaction


@contextmanager
def lock_forum(database: Database, connection: Connection, forum_name: str) -> Iterator[ForumTransaction]:
    """Lock a forum in the open transaction of `connection`, so that its revisions are committed in order."""
    transaction = ForumTransaction(database, connection, read_state(connection, forum_name, for_update=True))
    yield transaction
    if transaction.change_count or transaction.new_item_count or transaction.forum_values:
        _store_revision(transaction)


def _store_revision(transaction: ForumTransaction) -> None:
    """Increment the forum's revision, and store what `transaction` recorded."""
    state = transaction.state
    revision = state.revision + 1
    values = transaction.forum_values | {
        "revision": revision,
        "change_count": state.change_count + transaction.change_count,
        "forced_refit_revision": revision if transaction.force_refit else state.forced_refit_revision,
        "last_item_number": state.last_item_number + transaction.new_item_count,
    }
    transaction.connection.execute(update(forums).where(forums.c.key == state.key), values)
    if transaction.rescored_numbers or transaction.edited_numbers:
        change_row = {
            "forum": state.key,
            "revision": revision,
            "rescored": json.dumps(list(transaction.rescored_numbers), separators=(",", ":")),
            "edited": json.dumps(list(transaction.edited_numbers), separators=(",", ":")),
        }
        transaction.connection.execute(insert(changes), change_row)
