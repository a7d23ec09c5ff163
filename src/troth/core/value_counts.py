"""The distinct values of a column with their row counts: merging across parts, checking and sorting."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from troth.core.arrays import Ints
from troth.core.id_index import IdEncoder

_MAX_COMPARED_IDS = 100_000  # more ids than this were not typed by hand, so typos are not sought
_MAX_SORT_SIZE = 4_000_000  # strings sorted in one call, at 48 bytes of working memory each


@dataclass(frozen=True)
class ValueCounts:
    """The value of each provisional code, and the number of rows that have it."""

    values: pl.Series
    counts: Ints

    @classmethod
    def from_codes(cls, values: pl.Series, codes: Ints) -> "ValueCounts":
        counts = np.zeros(len(values), np.int64)
        np.add.at(counts, codes, 1)  # `bincount` would first copy the codes to 64 bits
        return cls(values, counts)


class ValueCountsMerger:
    """Accumulates the `ValueCounts` of several parts under one set of codes."""

    def __init__(self) -> None:
        self._encoder = IdEncoder()
        self._counts: Ints = np.zeros(0, np.int32)

    def add_counts(self, part_counts: ValueCounts) -> Ints:
        """Add one part's counts, and return the merged code of each of its codes."""
        if part_counts.values.is_empty():
            return np.zeros(0, np.int32)
        codes = self._encoder.encode_ids(part_counts.values)
        if codes.max() >= len(self._counts):
            self._counts = np.pad(self._counts, (0, int(codes.max()) + 1))
        self._counts[codes] += part_counts.counts
        return codes

    def finish_counts(self) -> ValueCounts:
        """Return the totals. No counts can be added afterwards."""
        values = self._encoder.finish_ids()
        return ValueCounts(values, self._counts[: len(values)].copy())


def find_near_duplicate_ids(role: str, value_counts: ValueCounts) -> dict[str, int]:
    """Return a warning with the number of ids that equal another after normalisation, if any do.

    Ids are compared exactly, but `Ann` beside `ann` is more often a typo than a second person.
    """
    if value_counts.values.dtype != pl.String or len(value_counts.values) > _MAX_COMPARED_IDS:
        return {}
    ids = value_counts.values.filter(value_counts.counts > 0)
    keys = ids.str.to_lowercase()
    if keys.str.contains(r"[^!-~]").any():
        keys = keys.str.normalize("NFKC").str.replace_all(r"[\s\p{Cf}]", "")
    if keys.equals(ids):
        return {}
    is_duplicate = keys.is_duplicated()
    if not is_duplicate.any():
        return {}
    example = ids.filter(is_duplicate).sort()[0][:40]
    reason = f"{role} ids that differ from another only in case, spacing or Unicode form, such as {example!r}"
    return {reason: int(is_duplicate.sum())}


def sort_used_ids(value_counts: ValueCounts) -> tuple[pl.Series, Ints]:
    """Return the sorted ids that have a row, and the final code of each provisional code."""
    order = _argsort_values(value_counts.values)
    order = order[(value_counts.counts > 0)[order]]
    lookup = np.zeros(len(value_counts.values), np.int32)
    lookup[order] = np.arange(len(order), dtype=np.int32)
    return value_counts.values[order], lookup


def _argsort_values(values: pl.Series) -> Ints:
    """Return the sorting permutation. Over _MAX_SORT_SIZE strings take a sample sort, to bound memory."""
    bucket_count = len(values) // _MAX_SORT_SIZE + 1
    if bucket_count == 1 or values.dtype != pl.String:
        return values.arg_sort().to_numpy()
    sample = values.gather_every(len(values) // (100 * bucket_count) + 1).drop_nulls().sort()
    buckets = np.zeros(len(values), np.uint16)
    for splitter in sample.gather_every(100, offset=100):
        buckets += (values >= splitter).fill_null(False).to_numpy()
    rows_by_bucket = (
        np.flatnonzero(buckets == bucket).astype(np.uint32) for bucket in range(buckets.max() + 1)
    )
    return np.concatenate([rows[values.gather(rows).arg_sort().to_numpy()] for rows in rows_by_bucket])
