"""The current row of every item of a forum, in a form whose update does not depend on the item count.

The table has two tiers, like a log-structured merge tree: a large base, which successive versions share with
its feed index, and the few rows that changed since the base was built.
"""

import heapq
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from troth.core.arrays import Floats, Ints
from troth.service.feed_index import FeedEntry, FeedIndex, FeedOrder, SortedRows

_MAX_RECENT_ROWS = 4096  # more changed items are merged into a new base

# An item without votes has null in `votes`, and one with only passes has 0.
IS_LISTED = pl.col("votes").is_not_null() & ~pl.col("hidden")


class _Tier:
    """Rows sorted by `number`, with an index of the listed ones."""

    def __init__(self, rows: pl.DataFrame) -> None:
        self.rows = rows.sort("number").rechunk()
        self.numbers: Ints = self.rows["number"].to_numpy()
        self.feed_index = FeedIndex(self.rows.filter(IS_LISTED))

    @cached_property
    def sorted_scores(self) -> Floats:
        return _sort_listed_scores(self.rows)

    def get_rows(self, numbers: Ints) -> pl.DataFrame:
        indices = np.searchsorted(self.numbers, numbers)
        return self.rows[indices[np.searchsorted(self.numbers, numbers, "right") > indices]]

    def drop_rows(self, numbers: Ints) -> pl.DataFrame:
        return self.rows.filter(~np.isin(self.numbers, numbers))


def _sort_listed_scores(rows: pl.DataFrame) -> Floats:
    """Return the scores of the listed items among `rows`, in ascending order."""
    return rows.select(pl.col("score").filter(IS_LISTED).sort()).to_series().to_numpy()


class SortedFeed(NamedTuple):
    """The listed items of an `ItemTable` in one order. Reading them does not call Polars."""

    base_rows: SortedRows
    recent_rows: SortedRows
    superseded_numbers: Container[int]

    def iter_entries(self, thread: str | None) -> Iterator[FeedEntry]:
        """Yield the entries of `thread`, or of the whole forum if it is None, best first."""
        return iter(
            heapq.merge(
                self.base_rows.iter_entries(thread, self.superseded_numbers),
                self.recent_rows.iter_entries(thread, ()),
            )
        )


@dataclass(frozen=True, eq=False)
class ItemTable:
    """An immutable table with the columns of `queries.ITEM_SCHEMA`, `votes` and the feeds' scores."""

    _base: _Tier
    _recent: _Tier
    # The items that were changed or deleted since the base was built.
    _superseded_numbers: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    def from_rows(cls, rows: pl.DataFrame) -> "ItemTable":
        return cls(_Tier(rows), _Tier(rows.clear()))

    def replace_rows(self, numbers: Ints, rows: pl.DataFrame) -> "ItemTable":
        """Return a table without the items in `numbers`, and with `rows`, whose numbers are among them."""
        recent_rows = pl.concat([self._recent.drop_rows(numbers), rows])
        superseded_numbers = np.union1d(self._superseded_numbers, numbers)
        if len(superseded_numbers) > _MAX_RECENT_ROWS:
            return ItemTable.from_rows(pl.concat([self._base.drop_rows(superseded_numbers), recent_rows]))
        return ItemTable(self._base, _Tier(recent_rows), superseded_numbers)

    def scan_rows(self) -> pl.LazyFrame:
        """Return all rows, in no particular order."""
        is_superseded = pl.col("number").is_in(pl.Series(self._superseded_numbers).implode())
        return pl.concat([self._base.rows.lazy().filter(~is_superseded), self._recent.rows.lazy()])

    def get_rows(self, numbers: Ints) -> pl.DataFrame:
        """Return the rows of those items in `numbers` that exist."""
        base_rows = self._base.get_rows(np.setdiff1d(numbers, self._superseded_numbers))
        return pl.concat([base_rows, self._recent.get_rows(np.unique(numbers))])

    def compute_rank(self, number: int, score: float) -> tuple[int, int]:
        """Return the rank from 1 and the number of listed items, if item `number` were listed with `score`.

        This takes a binary search in the base, and time proportional to the number of recent rows.
        """

        def count_scores(scores: Floats) -> Ints:
            return np.array([len(scores) - scores.searchsorted(score, "right"), len(scores)])

        excluded_rows = self._base.get_rows(np.union1d(self._superseded_numbers, [number]))
        higher_count, other_count = (
            count_scores(self._base.sorted_scores)
            - count_scores(_sort_listed_scores(excluded_rows))
            + count_scores(_sort_listed_scores(self._recent.drop_rows(np.array([number]))))
        ).tolist()
        return higher_count + 1, other_count + 1

    def sort_feed(self, order: FeedOrder) -> SortedFeed:
        """Sort the listed items. A tier that was already sorted in `order` is not sorted again."""
        return SortedFeed(
            self._base.feed_index.get_sorted_rows(order),
            self._recent.feed_index.get_sorted_rows(order),
            frozenset(self._superseded_numbers.tolist()),
        )
