"""Stores and erases votes."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import polars as pl
from sqlalchemy import ColumnElement, Table, delete, select

from troth.service.commands.tombstones import filter_deleted_ids
from troth.service.commands.transaction import ForumTransaction, get_current_timestamp
from troth.service.commands.withdrawals import (
    adopt_orphan_withdrawals,
    delete_orphan_withdrawals,
    store_orphan_withdrawals,
)
from troth.service.tables import groups, impressions, items, votes

# For {batch} and :forum, see `ForumTransaction.iter_batch_results`. The subqueries are correlated so that
# each row of the batch takes one index lookup, whatever statistics the query planner has.
_FIND_ITEMS_SQL = """
    SELECT {aggregate}((
        SELECT item || '\t' || number || '\t' || time FROM troth_items
        WHERE forum = :forum AND troth_items.item = batch.item
    ), '\t') FROM {batch}
"""
_INSERT_ITEMS_SQL = """
    INSERT INTO troth_items (forum, number, item, time) SELECT :forum, number, item, time FROM {batch}
"""
_UPSERT_VOTES_SQL = """
    INSERT INTO troth_votes AS old (forum, number, voter, vote, time)
    SELECT :forum, number, voter, vote, time FROM {batch} WHERE true
    ON CONFLICT (forum, number, voter) DO UPDATE SET vote = excluded.vote, time = excluded.time WHERE
"""
_VOTE_DIFFERS_SQL = "coalesce(old.vote <> excluded.vote, (old.vote IS NULL) <> (excluded.vote IS NULL))"
_TIME_IS_LATER_SQL = "excluded.time > old.time"
_VOTE_IS_NEWER_SQL = f"{_TIME_IS_LATER_SQL} OR (excluded.time = old.time AND {_VOTE_DIFFERS_SQL})"
# Every row conflicts. For UPDATE FROM, SQLite may scan the whole batch once for each item of the forum.
_UPDATE_ITEMS_SQL = """
    INSERT INTO troth_items AS old (forum, {columns}) SELECT :forum, {columns} FROM {{batch}} WHERE true
    ON CONFLICT (forum, number) DO UPDATE SET {column} = excluded.{column} WHERE {condition}
"""


class StoredItems(NamedTuple):
    """Two columns of `troth_items`, keyed by item id."""

    numbers: dict[str, int]
    times: dict[str, int]


# The vote, its time and whether the client gave that time, keyed by item id and voter id.
_LatestVotes = dict[tuple[str, str], tuple[float | None, int, bool]]


def add_votes(
    transaction: ForumTransaction, batch: pl.DataFrame, item_cache: StoredItems | None = None
) -> int:
    """Store `batch`, and return the number of votes that were inserted or changed.

    Its columns are `voter`, `item`, `vote` and `time`, and optionally `text` and `thread`. The rows are
    processed in Python: for up to thousands of votes, that is faster than the fixed cost of Polars queries.
    Successive calls in one transaction can share an `item_cache`, so that each item is read once.
    Votes on deleted items are ignored, but withdrawals on them are stored.
    """
    latest_votes = _select_latest_votes(batch)
    stored_items = item_cache or StoredItems({}, {})
    uncached_ids = {key[0] for key in latest_votes if key[0] not in stored_items.numbers}
    _find_items(transaction, stored_items, uncached_ids)
    if deleted_ids := filter_deleted_ids(transaction, uncached_ids.difference(stored_items.numbers)):
        latest_votes = {
            key: value for key, value in latest_votes.items() if key[0] not in deleted_ids or value[0] is None
        }
    latest_votes = _separate_orphan_withdrawals(transaction, latest_votes, stored_items.numbers)
    earliest_times: dict[str, int] = {}
    for (item_id, _), (_, time, _) in latest_votes.items():
        if time <= earliest_times.get(item_id, time):
            earliest_times[item_id] = time
    _insert_missing_items(transaction, stored_items, earliest_times)
    changed_count = _upsert_votes(transaction, latest_votes, stored_items.numbers)
    if changed_count:
        transaction.change_count += changed_count
        transaction.rescored_numbers.update(map(stored_items.numbers.__getitem__, earliest_times))
        older_times = {
            item_id: time for item_id, time in earliest_times.items() if time < stored_items.times[item_id]
        }
        _update_items(transaction, stored_items, "time", older_times, "true")
        stored_items.times.update(older_times)
    for column in {"text", "thread"}.intersection(batch.columns):
        rows = zip(*(batch[name].to_list() for name in ("item", "vote", column)), strict=True)
        # A withdrawal sets no value, or it could restore the text of a deleted item with the same id.
        values = {
            item_id: value
            for item_id, vote, value in rows
            if value is not None and vote is not None and item_id in stored_items.numbers
        }
        # Only a batch that changed a vote may replace a value. Otherwise a retry would undo a later batch.
        is_different = f"old.{column} <> excluded.{column}" if changed_count else "false"
        condition = f"NOT old.{column}_edited AND (old.{column} IS NULL OR {is_different})"
        if edited_count := _update_items(transaction, stored_items, column, values, condition):
            transaction.change_count += edited_count
            transaction.edited_numbers.update(stored_items.numbers[item_id] for item_id in values)
    return changed_count


def _select_latest_votes(batch: pl.DataFrame) -> _LatestVotes:
    """Keep each voter's latest vote on an item, and of votes with equal times the last in `batch`."""
    current_time = get_current_timestamp()
    latest_votes: _LatestVotes = {}
    columns = (batch[name].to_list() for name in ("item", "voter", "vote", "time"))
    for item_id, voter_id, vote, given_time in zip(*columns, strict=True):
        key = (item_id, voter_id)
        time = current_time if given_time is None else given_time
        if key not in latest_votes or latest_votes[key][1] <= time:
            latest_votes[key] = (vote, time, given_time is not None)
    return latest_votes


def _find_items(transaction: ForumTransaction, stored_items: StoredItems, item_ids: Collection[str]) -> None:
    """Add those of `item_ids` that exist to `stored_items`."""
    sql = _FIND_ITEMS_SQL.replace("{aggregate}", transaction.database.concat_function_name)
    for result in transaction.iter_batch_results(
        sql, [items.c.item], list(zip(sorted(item_ids), strict=True))
    ):
        if joined_fields := result.scalar():
            fields = joined_fields.split("\t")  # an id cannot contain a tab
            stored_items.numbers.update(zip(fields[::3], map(int, fields[1::3]), strict=True))
            stored_items.times.update(zip(fields[::3], map(int, fields[2::3]), strict=True))


def _separate_orphan_withdrawals(
    transaction: ForumTransaction, latest_votes: _LatestVotes, stored_ids: Collection[str]
) -> _LatestVotes:
    """Store the withdrawals on items that neither exist nor get a vote, and return the other votes."""
    times = {
        key: time
        for key, (vote, time, _) in latest_votes.items()
        if vote is None and key[0] not in stored_ids
    }
    if not times:
        return latest_votes
    voted_ids = {item_id for (item_id, _), (vote, _, _) in latest_votes.items() if vote is not None}
    orphan_times = {key: time for key, time in times.items() if key[0] not in voted_ids}
    store_orphan_withdrawals(transaction, orphan_times)
    return {key: value for key, value in latest_votes.items() if key not in orphan_times}


def _insert_missing_items(
    transaction: ForumTransaction, stored_items: StoredItems, times: Mapping[str, int]
) -> None:
    """Insert the keys of `times` that `stored_items` lacks, each with its time, and add them to it."""
    new_times = {item_id: times[item_id] for item_id in sorted(times) if item_id not in stored_items.numbers}
    new_numbers = transaction.allocate_item_numbers(len(new_times))
    new_rows = list(zip(new_numbers, new_times, new_times.values(), strict=True))
    transaction.execute_batch(_INSERT_ITEMS_SQL, items.c["number", "item", "time"], new_rows)
    stored_items.numbers.update(zip(new_times, new_numbers, strict=True))
    stored_items.times.update(new_times)
    adopt_orphan_withdrawals(transaction, list(zip(new_numbers, new_times, strict=True)))


def _upsert_votes(
    transaction: ForumTransaction, latest_votes: _LatestVotes, item_numbers: Mapping[str, int]
) -> int:
    """Upsert `latest_votes`, and return the number that were inserted or changed.

    A vote with a time replaces an older vote, or a different vote with the same time. A vote without a time
    replaces any different vote, and advances the time of an equal one without counting as a change.
    """
    rows_with_time: list[tuple[int, str, float | None, int]] = []
    rows_without_time: list[tuple[int, str, float | None, int]] = []
    for (item_id, voter_id), (vote, time, has_time) in latest_votes.items():
        rows = rows_with_time if has_time else rows_without_time
        rows.append((item_numbers[item_id], voter_id, vote, time))

    def upsert_rows(rows: list[tuple[int, str, float | None, int]], condition: str) -> int:
        columns = votes.c["number", "voter", "vote", "time"]
        return transaction.execute_batch(_UPSERT_VOTES_SQL + condition, columns, sorted(rows))

    changed_count = upsert_rows(rows_without_time, _VOTE_DIFFERS_SQL)
    if changed_count < len(rows_without_time):
        upsert_rows(rows_without_time, _TIME_IS_LATER_SQL)
    return changed_count + upsert_rows(rows_with_time, _VOTE_IS_NEWER_SQL)


def _update_items(
    transaction: ForumTransaction,
    stored_items: StoredItems,
    column: str,
    values: Mapping[str, str | int],
    condition: str,
) -> int:
    """Set `column` to `values`, keyed by item id, where the SQL `condition` holds. Return the row count."""
    # The INSERT needs every NOT NULL column, and may name each only once.
    column_names = list(dict.fromkeys(["number", "item", column, "time"]))
    rows = [
        (stored_items.numbers[item_id], item_id, value, stored_items.times[item_id])[: len(column_names)]
        for item_id, value in values.items()
    ]
    sql = _UPDATE_ITEMS_SQL.format(columns=", ".join(column_names), column=column, condition=condition)
    return transaction.execute_batch(sql, items.c[*column_names], rows)


def erase_voter(transaction: ForumTransaction, voter_id: str) -> int:
    """Delete the votes, impressions and group membership of `voter_id`, and return the number of votes.

    This takes one primary-key lookup per item. An index on `voter` would be faster, but would slow every
    insert.
    """
    connection = transaction.connection
    forum_key = transaction.state.key

    def build_voter_condition(table: Table) -> ColumnElement[bool]:
        item_numbers = select(items.c.number).where(items.c.forum == forum_key)
        return (table.c.forum == forum_key) & (table.c.voter == voter_id) & table.c.number.in_(item_numbers)

    numbers = connection.scalars(select(votes.c.number).where(build_voter_condition(votes))).all()
    connection.execute(delete(votes).where(build_voter_condition(votes)))
    shown_count = connection.execute(delete(impressions).where(build_voter_condition(impressions))).rowcount
    connection.execute(delete(groups).where(groups.c.forum == forum_key, groups.c.voter == voter_id))
    delete_orphan_withdrawals(transaction, voter_id)
    transaction.rescored_numbers.update(numbers)
    transaction.change_count += max(len(numbers), shown_count)
    transaction.force_refit = True
    if numbers:
        transaction.forum_values["erasure_revision"] = transaction.state.revision + 1
    return len(numbers)
