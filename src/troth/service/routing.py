"""Chooses a voter's next items in a served forum, with the policy of `troth.bridging.routing`.

A request considers a bounded pool of items, so its cost does not grow with the forum.
"""

import hashlib
import threading
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl
from sqlalchemy import Connection, Exists, Table, Text, bindparam, cast, exists, func, select, text
from typing_extensions import TypedDict

from troth.bridging.routing import RoutingConfig, RoutingPolicy
from troth.core.arrays import Ints
from troth.service.commands.transaction import begin_forum_write
from troth.service.database import Database
from troth.service.impressions import add_impressions
from troth.service.privacy import MIN_VOTES_FOR_CAMP_STATISTICS
from troth.service.snapshot import ForumSnapshot
from troth.service.tables import impressions, items, votes

# The pool has this many of the newest items, and as many of the older ones, sampled anew for each fit.
_POOL_PART_SIZE = 1024
MAX_NEXT_ITEMS = 100  # for one request
_ROUTING_CONFIG = RoutingConfig(min_vote_count=MIN_VOTES_FOR_CAMP_STATISTICS)


class NextItem(NamedTuple):
    item: str
    text: str | None


class NextItemRow(TypedDict):
    item: str
    text: str | None


class NextItemsResponse(TypedDict):
    """`items` is empty once the voter has voted on every item that is not hidden, in any given thread."""

    items: list[NextItemRow]


class _FitRouting(NamedTuple):
    """The part of routing that changes only with the fit."""

    policy: RoutingPolicy  # for the rows of `ranking.items`
    sampled_numbers: Ints


class _ItemPool:
    """The visible items of one snapshot that are candidates, in the order of their numbers."""

    def __init__(self, snapshot: ForumSnapshot, fit_routing: _FitRouting) -> None:
        state = snapshot.state
        newest_numbers = (
            np.arange(max(state.last_item_number - _POOL_PART_SIZE, 0), state.last_item_number) + 1
        )
        rows = snapshot.table.get_rows(np.union1d(fit_routing.sampled_numbers, newest_numbers))
        rows = rows.filter(~rows["hidden"]).sort("number")
        self.numbers: Ints = rows["number"].to_numpy()
        self.items = list(map(NextItem, rows["item"], rows["text"]))
        self.threads = np.array(rows["thread"].to_list(), object)
        self.index_by_id = {item.item: index for index, item in enumerate(self.items)}
        self.policy = _align_policy(fit_routing.policy, snapshot, rows)
        # The primary keys start with the item, so each query takes one lookup for each item and voter.
        number_list = ", ".join(map(str, self.numbers.tolist())) or "NULL"
        is_in_pool = text(f"number IN ({number_list})")
        # One row has all votes, because the driver releases the GIL for each row. The aggregate skips the
        # NULL of a withdrawn vote. An id cannot contain a tab.
        fields = votes.c.voter + "\t" + cast(votes.c.number, Text) + "\t" + cast(votes.c.vote, Text)
        self.vote_query = select(func.aggregate_strings(fields, "\t")).where(
            votes.c.forum == state.key, votes.c.voter.in_(bindparam("voters", expanding=True)), is_in_pool
        )
        self.impression_query = select(impressions.c.number).where(
            impressions.c.forum == state.key, impressions.c.voter == bindparam("voter"), is_in_pool
        )

    def find_indices(self, numbers: Sequence[int]) -> Ints:
        """Return the index in `items` of each of `numbers`, which must all be in the pool."""
        return self.numbers.searchsorted(np.array(numbers, np.int64))


_cache_lock = threading.Lock()
_pool_by_snapshot: WeakKeyDictionary[ForumSnapshot, _ItemPool] = WeakKeyDictionary()
_routing_by_fit: WeakKeyDictionary[object, _FitRouting] = WeakKeyDictionary()


def serve_next_items(
    database: Database, snapshot: ForumSnapshot, voter_id: str, limit: int, thread: str | None
) -> NextItemsResponse:
    """Record impressions of the voter's next items, and return them as the response to GET /next.

    Items that the voter was shown and ignored are offered again only if too few others are left.
    """
    state = snapshot.state
    pool = _get_pool(snapshot)
    # Selecting under the write lock keeps concurrent requests for one voter from getting the same items.
    with begin_forum_write(database, state.name) as transaction:
        if transaction.state.key != state.key:  # the forum was replaced, and the snapshot is of the old one
            return {"items": []}
        connection = transaction.connection
        shown_numbers = connection.scalars(pool.impression_query, {"voter": voter_id}).all()
        own_votes = read_pool_votes(connection, snapshot, [voter_id])[voter_id]
        shown_ids = [pool.items[index].item for index in pool.find_indices(shown_numbers)]
        next_items = select_next_items(connection, snapshot, voter_id, own_votes, limit, shown_ids, thread)
        new_ids = [next_item.item for next_item in next_items]
        add_impressions(transaction, voter_id, new_ids)
        if len(next_items) < limit:
            next_items += select_next_items(
                connection, snapshot, voter_id, own_votes, limit - len(new_ids), new_ids, thread
            )
    return {"items": [{"item": item_id, "text": item_text} for item_id, item_text in next_items]}


def read_pool_votes(
    connection: Connection, snapshot: ForumSnapshot, voter_ids: Collection[str]
) -> dict[str, dict[int, float]]:
    """Read the votes on the pool of `snapshot` in one query, keyed by voter id and then by item number."""
    votes_by_voter: dict[str, dict[int, float]] = {voter_id: {} for voter_id in voter_ids}
    if joined_fields := connection.scalar(_get_pool(snapshot).vote_query, {"voters": list(voter_ids)}):
        fields = joined_fields.split("\t")
        for voter_id, number, vote in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
            votes_by_voter[voter_id][int(number)] = float(vote)
    return votes_by_voter


def select_next_items(
    connection: Connection,
    snapshot: ForumSnapshot,
    voter_id: str,
    own_votes: Mapping[int, float],
    limit: int = 1,
    excluded_ids: Collection[str] = (),
    thread: str | None = None,
) -> list[NextItem]:
    """Return up to `limit` items that are not hidden, not in `excluded_ids`, and not voted on by `voter_id`.

    Unless `thread` is None, only its items are candidates.

    `own_votes` are from `read_pool_votes`, so `snapshot` need not include them. The random numbers
    depend only on the voter and their progress, so a repeated call usually returns the same items.
    """
    state = snapshot.state
    pool = _get_pool(snapshot)
    voted_items = pool.find_indices(list(own_votes))
    down_vote, up_vote = state.settings.vote_range
    scaled_votes = 2 * (np.fromiter(own_votes.values(), float) - down_vote) / (up_vote - down_vote) - 1
    is_eligible = np.ones(len(pool.items), bool) if thread is None else pool.threads == thread
    is_eligible[[pool.index_by_id[id] for id in excluded_ids if id in pool.index_by_id]] = False
    seed = hashlib.sha256(f"{state.key} {len(own_votes)} {len(excluded_ids)} {voter_id}".encode()).digest()
    rng = np.random.default_rng(int.from_bytes(seed[:8]))
    indices = pool.policy.select_items(voted_items, scaled_votes, is_eligible, limit, rng)
    next_items = [pool.items[index] for index in indices]
    if len(next_items) < limit and state.last_item_number > _POOL_PART_SIZE:
        skipped_ids = [*excluded_ids, *(item.item for item in next_items)]
        next_items += _read_unvoted_items(
            connection, state.key, voter_id, limit - len(next_items), skipped_ids, thread
        )
    return next_items


def _get_pool(snapshot: ForumSnapshot) -> _ItemPool:
    """Return the pool of `snapshot`. Of many concurrent requests, only the first builds it."""
    if pool := _pool_by_snapshot.get(snapshot):
        return pool
    with _cache_lock:
        if snapshot not in _pool_by_snapshot:
            # All forums without a fit share one placeholder ranking.
            fit_key = snapshot.ranking if snapshot.is_fitted else snapshot
            if fit_key not in _routing_by_fit:
                _routing_by_fit[fit_key] = _build_fit_routing(snapshot)
            _pool_by_snapshot[snapshot] = _ItemPool(snapshot, _routing_by_fit[fit_key])
        return _pool_by_snapshot[snapshot]


def _build_fit_routing(snapshot: ForumSnapshot) -> _FitRouting:
    """Build the policy, and sample items for the pool as if for a voter who has cast no votes."""
    policy = RoutingPolicy.from_ranking(snapshot.ranking if snapshot.is_fitted else None, _ROUTING_CONFIG)
    rows = snapshot.table.scan_rows().select("number", "item", "votes").collect()
    is_older = rows["number"].to_numpy() <= snapshot.state.last_item_number - _POOL_PART_SIZE
    rng = np.random.default_rng(snapshot.state.fit.number)
    indices = _align_policy(policy, snapshot, rows).select_items(
        np.empty(0, np.int64), np.empty(0), is_older, _POOL_PART_SIZE, rng
    )
    return _FitRouting(policy, rows["number"].to_numpy()[indices])


def _align_policy(policy: RoutingPolicy, snapshot: ForumSnapshot, rows: pl.DataFrame) -> RoutingPolicy:
    """Return `policy` for `rows`, which have `number`, `item` and the current number of `votes`."""
    # An item that was created after the fit must not inherit the row of a deleted item with the same id.
    ids = rows.select(pl.when(pl.col("number") <= snapshot.state.fit.last_item_number).then("item"))["item"]
    ranking_rows = snapshot.ranking._get_item_rows(ids) if snapshot.is_fitted else ids.clear(len(ids))
    return policy.align_to_items(ranking_rows, rows["votes"].fill_null(0).to_numpy())


def _read_unvoted_items(
    connection: Connection,
    forum_key: int,
    voter_id: str,
    limit: int,
    skipped_ids: list[str],
    thread: str | None,
) -> list[NextItem]:
    """Read visible items without a vote by `voter_id`, for a voter who has exhausted the pool.

    Those without an impression come first, and then the newest.
    """

    def build_exists_condition(table: Table) -> Exists:
        return exists().where(
            table.c.forum == forum_key, table.c.number == items.c.number, table.c.voter == voter_id
        )

    has_vote = build_exists_condition(votes).where(votes.c.vote.is_not(None))
    query = select(items.c.item, items.c.text).where(
        items.c.forum == forum_key, ~items.c.hidden, ~has_vote, items.c.item.not_in(skipped_ids)
    )
    if thread is not None:
        query = query.where(items.c.thread == thread)
    query = query.order_by(build_exists_condition(impressions), items.c.number.desc()).limit(limit)
    return list(map(NextItem._make, connection.execute(query)))
