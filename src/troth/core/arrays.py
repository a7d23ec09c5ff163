"""Array type aliases, and vectorised operations on CSR offsets and sorted runs."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Sparse: TypeAlias = "csr_array[Any]"
Scalar = TypeVar("Scalar", bound=np.generic)


def build_csr_matrix(
    row_offsets: Ints, column_indices: Ints, column_count: int, entries: Floats | None = None
) -> Sparse:
    """Return a CSR matrix that shares the given arrays. `entries` defaults to ones."""
    if entries is None:
        entries = _get_ones_buffer(len(column_indices).bit_length())[: len(column_indices)]
    return csr_array((entries, column_indices, row_offsets), shape=(len(row_offsets) - 1, column_count))


def build_one_hot(codes: Ints, column_count: int, entries: Floats | None = None) -> Sparse:
    """Return the matrix (len(codes), column_count) with each row's entry, or 1, in the column of its code."""
    return build_csr_matrix(np.arange(len(codes) + 1), codes, column_count, entries)


@lru_cache(maxsize=4)
def _get_ones_buffer(log2_size: int) -> Floats:
    """Return a read-only array of ones. All shards share it, which saves eight bytes a row."""
    ones = np.ones(1 << log2_size)
    ones.flags.writeable = False
    return ones


def compute_group_offsets(group_indices: Ints, group_count: int) -> Ints:
    """Return the CSR offsets, of shape (group_count + 1,), that the rows have once sorted by group."""
    offsets = np.zeros(group_count + 1, np.int32)
    np.cumsum(np.bincount(group_indices, minlength=group_count), out=offsets[1:])
    return offsets


def expand_group_offsets(offsets: Ints) -> Ints:
    """Return the group index of each row. This is the inverse of `compute_group_offsets`."""
    return np.arange(len(offsets) - 1, dtype=np.int32).repeat(offsets[1:] - offsets[:-1])


def mark_run_starts(values: NDArray[Any]) -> Bools:
    """Return a mask that is true at index 0 and wherever a value differs from the previous one."""
    is_run_start = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_run_start[1:])
    return is_run_start


def concatenate_ranges(starts: Ints, stops: Ints) -> Ints:
    """Return `arange(start, stop)` for each pair, concatenated."""
    sizes = stops - starts
    offsets = np.repeat(stops - np.cumsum(sizes), sizes)
    return offsets + np.arange(len(offsets))


def to_mask(flags: pl.Series, null_value: bool = False) -> Bools:
    """Convert a Boolean series to an array. `fill_null` runs a query, so it is skipped if nothing is null."""
    return (flags.fill_null(null_value) if flags.has_nulls() else flags).to_numpy()


def iter_slices(row_count: int, size: int) -> Iterator[slice]:
    """Yield consecutive slices of at most `size` rows that cover `row_count` rows."""
    return (slice(start, min(start + size, row_count)) for start in range(0, row_count, size))


def hash_splitmix64(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Hash each element with one step of SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
