"""Sorted and serialized rows, from which a feed page is read in time proportional to its length.

Polars builds an index, but reading it uses only Python objects. A Polars call would take longer than the
rest of a request, and would release the GIL to the thread that rescores items.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from troth.core.arrays import Floats

MAX_CACHED_ORDERS = 16
_MICROSECONDS_PER_DAY = 86_400_000_000

# Three sort keys, the item's id and number, and the two parts of its JSON object. Entries compare in feed
# order. This is a plain tuple, because a NamedTuple takes several times as long to create.
FeedEntry = tuple[float, float, float, str, int, bytes, bytes]


class FeedOrder(NamedTuple):
    """Descending order of `score_column - recency * age in days`."""

    score_column: str = "score"
    recency: float = 0

    def compute_sort_keys(self, rows: pl.DataFrame) -> list[Floats]:
        """Return three ascending keys without NaN. Ties are broken as in `Ranking.feed`, and then by id.

        Keys of different indexes are compared, so this uses NumPy: how Polars rounds a division depends on
        the number of rows.
        """
        feed_scores = rows[self.score_column].to_numpy().astype(float)
        # All items age at the same rate, so the current time does not affect the order.
        aged_scores = feed_scores + self.recency * (rows["time"].to_numpy() / _MICROSECONDS_PER_DAY)
        keys = (aged_scores, feed_scores, rows["score"].to_numpy().astype(float))
        return [np.where(np.isnan(key), np.inf, -key) for key in keys]


@dataclass(frozen=True, eq=False)
class _SharedColumns:
    """The part of an index that is the same for every order. Each sequence has one value per row."""

    ids: Sequence[str]
    numbers: Sequence[int]
    json_suffixes: Sequence[bytes]  # the fields after `score`
    thread_slices: Mapping[str | None, slice]  # of the row indices when sorted by thread


@dataclass(frozen=True, eq=False)
class SortedRows:
    """Rows in one `FeedOrder`, for the whole forum and within each thread."""

    _columns: _SharedColumns
    _json_prefixes: Sequence[bytes]  # the fields `item` and `score`
    _sort_keys: Sequence[Sequence[float]]  # shape (3, n_rows)
    _forum_indices: Sequence[int]  # row indices, sorted by the order
    _thread_indices: Sequence[int]  # row indices, sorted by thread and then by the order

    def iter_entries(self, thread: str | None, skipped_numbers: Container[int]) -> Iterator[FeedEntry]:
        """Yield the entries of `thread`, or of all rows if it is None, in ascending order."""
        columns = self._columns
        indices = self._forum_indices
        if thread is not None:
            indices = self._thread_indices[columns.thread_slices.get(thread, slice(0))]
        first_keys, second_keys, third_keys = self._sort_keys
        for index in indices:
            if (number := columns.numbers[index]) not in skipped_numbers:
                yield (
                    first_keys[index],
                    second_keys[index],
                    third_keys[index],
                    columns.ids[index],
                    number,
                    self._json_prefixes[index],
                    columns.json_suffixes[index],
                )


class FeedIndex:
    """Serializes the rows of listed items once, and sorts them on demand."""

    def __init__(self, rows: pl.DataFrame) -> None:
        thread_runs = rows["thread"].sort().rle().struct.unnest()
        thread_ends = thread_runs["len"].cum_sum()
        json_suffix = _encode_json(pl.col("score").alias("common_ground"), "status", "votes", "text")
        columns = _SharedColumns(
            ids=rows["item"].to_list(),
            numbers=rows["number"].to_numpy().data,
            json_suffixes=_select_bytes(rows, json_suffix.str.replace("{", ",", literal=True)),
            thread_slices=dict(
                zip(
                    thread_runs["value"],
                    map(slice, thread_ends - thread_runs["len"], thread_ends),
                    strict=True,
                )
            ),
        )

        @cache
        def get_json_prefixes(score_column: str) -> list[bytes]:
            json_object = _encode_json("item", pl.col(score_column).alias("score"))
            return _select_bytes(rows, json_object.str.strip_suffix("}"))

        @lru_cache(MAX_CACHED_ORDERS)
        def get_sorted_rows(order: FeedOrder) -> SortedRows:
            keys = order.compute_sort_keys(rows)
            key_columns = pl.DataFrame(keys, orient="col")
            sorted_rows = (
                key_columns.hstack(rows["item", "thread"]).with_row_index().sort(*key_columns.columns, "item")
            )
            return SortedRows(
                columns,
                get_json_prefixes(order.score_column),
                [key.data for key in keys],
                sorted_rows["index"].to_numpy().data,
                sorted_rows.sort("thread", maintain_order=True)["index"].to_numpy().data,
            )

        self.get_sorted_rows = get_sorted_rows


def _encode_json(*fields: str | pl.Expr) -> pl.Expr:
    return pl.struct(fields).struct.json_encode()


def _select_bytes(rows: pl.DataFrame, text: pl.Expr) -> list[bytes]:
    return rows.select(text.cast(pl.Binary)).to_series().to_list()
