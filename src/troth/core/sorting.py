"""Sorts and permutes long arrays. The work is bound by memory latency, so threads speed it up."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from troth.core.arrays import Ints, Scalar, iter_slices, mark_run_starts
from troth.core.executor import SERIAL_EXECUTOR, ThreadExecutor
from troth.core.runtime import release_freed_memory

_BLOCK_ROWS = 1 << 17  # rows in one thread's task


def sort_keys_stably(
    keys: Ints, executor: ThreadExecutor = SERIAL_EXECUTOR, overwrite: bool = False
) -> tuple[Ints, Ints]:
    """Return the non-negative `keys` in order, and the stable permutation that sorts them.

    With `overwrite`, 64-bit keys are sorted in place: faulting in new pages costs as much as the sort.
    """
    row_bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + row_bits > 64:
        order = np.argsort(keys, kind="stable")
        return keys[order], order
    # `sort` is several times faster than `argsort`, so the row index is packed into the low bits.
    packed = keys.view(np.uint64) if overwrite else keys.astype(np.uint64)
    order = np.arange(len(keys))
    packed <<= np.uint64(row_bits)
    packed |= order.view(np.uint64)
    if executor.worker_count > 1 and len(keys) > _BLOCK_ROWS:
        middle = len(keys) // 2
        packed.partition(middle)
        executor.submit_calls(np.ndarray.sort, [(packed[:middle],), (packed[middle:],)])
    else:
        packed.sort()
    np.bitwise_and(packed.view(np.int64), (1 << row_bits) - 1, out=order)
    packed >>= np.uint64(row_bits)
    return packed.view(np.int64), order


def gather_rows(values: NDArray[Scalar], order: Ints, executor: ThreadExecutor) -> NDArray[Scalar]:
    """Return `values[order]`, computed in parallel blocks."""
    result = np.empty(len(order), values.dtype)
    blocks = iter_slices(len(order), _BLOCK_ROWS)
    executor.submit_calls(np.take, [(values, order[block], None, result[block], "clip") for block in blocks])
    return result


def scatter_rows(values: NDArray[Scalar], order: Ints, executor: ThreadExecutor) -> NDArray[Scalar]:
    """Return the array with `result[order] == values`. This is the inverse of `gather_rows`."""
    result = np.empty_like(values)
    if len(order) <= _BLOCK_ROWS:
        result[order] = values
        return result
    blocks = iter_slices(len(order), _BLOCK_ROWS)
    executor.submit_calls(result.__setitem__, [(order[block], values[block]) for block in blocks])
    return result


def factorize_keys(keys: Ints, executor: ThreadExecutor = SERIAL_EXECUTOR) -> tuple[Ints, Ints]:
    """Return the sorted distinct non-negative keys, and each row's index among them."""
    keys, order = sort_keys_stably(keys, executor)
    is_first = mark_run_starts(keys)
    return keys[is_first], scatter_rows(np.cumsum(is_first) - 1, order, executor)


def sort_columns(columns: dict[str, NDArray[Any]], by: str, executor: ThreadExecutor) -> None:
    """Sort `columns` by the 32-bit column `by`, replacing one at a time so that only one exists twice."""
    release_freed_memory(len(columns[by]))
    keys, order = (array.astype(np.int32) for array in sort_keys_stably(columns.pop(by), executor))
    release_freed_memory(len(keys))
    for name in columns:
        columns[name] = gather_rows(columns[name], order, executor)
    columns[by] = keys
