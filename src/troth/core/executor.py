"""Maps pure functions over shards, on local threads or on a cluster.

A function is called as `function(shard, *args)`. It must be defined at module level and must not mutate
its arguments, because a cluster may send it to another process or run it twice. An argument of type
`Shards` is replaced by its matching shard, which lets a method keep per-shard state between iterations.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from troth.core.runtime import release_freed_memory

S = TypeVar("S", covariant=True)
T = TypeVar("T")
Call = tuple[Any, ...]  # the arguments of one call, as handles

_THREAD_NAME_PREFIX = "troth-pool"


class Executor(Protocol):
    """Runs function calls. A handle is a reference to a value, which may be held by a remote worker."""

    @property
    def worker_count(self) -> int: ...

    @property
    def local_executor(self) -> "ThreadExecutor":
        """The executor for parallel work within one process, such as encoding the columns of a batch."""

    def put_value(self, value: Any) -> Any:
        """Return a handle for a value that the driver holds."""

    def submit_calls(self, function: Callable[..., Any], calls: Sequence[Call]) -> list[Any]:
        """Call the function on each tuple of handles, and return handles of the results."""

    def fetch_results(self, function: Callable[..., T], calls: Sequence[Call]) -> Iterator[T]:
        """Call the function on each tuple of handles, and yield the results in call order."""


def _count_available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class ThreadExecutor:
    """Implements `Executor` on a thread pool, where a handle is the value itself.

    Threads suffice because NumPy and SciPy's sparse products release the GIL.
    """

    worker_count: int = _count_available_cores()

    @property
    def local_executor(self) -> "ThreadExecutor":
        return self

    def put_value(self, value: Any) -> Any:
        return value

    def submit_calls(self, function: Callable[..., Any], calls: Sequence[Call]) -> list[Any]:
        return list(self.fetch_results(function, calls))

    def fetch_results(self, function: Callable[..., T], calls: Sequence[Call]) -> Iterator[T]:
        # A pool thread that waited for calls queued behind it would deadlock, so nested calls run inline.
        is_pool_thread = threading.current_thread().name.startswith(_THREAD_NAME_PREFIX)
        if len(calls) == 1 or self.worker_count == 1 or is_pool_thread:
            return (function(*call) for call in calls)
        return _get_thread_pool(self.worker_count, os.getpid()).map(lambda call: function(*call), calls)


SERIAL_EXECUTOR = ThreadExecutor(1)


@cache
def _get_thread_pool(worker_count: int, process_id: int) -> ThreadPoolExecutor:
    # `process_id` is part of the cache key because a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(worker_count, _THREAD_NAME_PREFIX)


@dataclass(frozen=True)
class Shards(Generic[S]):
    """An ordered sequence of values held by the executor's workers. `row_count` is the size of the input."""

    executor: Executor
    handles: Sequence[Any]
    row_count: int = 0

    def __len__(self) -> int:
        return len(self.handles)

    def map(self, function: Callable[..., T], *args: Any) -> "Shards[T]":
        """Apply the function to each shard, and leave the results on the workers."""
        handles = self.executor.submit_calls(function, self._build_calls(args))
        return Shards(self.executor, handles, self.row_count)

    def iter_results(self, function: Callable[..., T], *args: Any) -> Iterator[T]:
        """Apply the function to each shard, and yield the results on the driver in shard order."""
        return self.executor.fetch_results(function, self._build_calls(args))

    def sum(self, function: Callable[..., T], *args: Any) -> T:
        """Apply the function to each shard, and add the results in shard order."""
        return sum_results(self.iter_results(function, *args))

    def concat(self, function: Callable[..., T], *args: Any) -> T:
        """Apply the function to each shard, and concatenate the arrays. Tuples are joined by position."""
        release_freed_memory(self.row_count)
        results: list[Any] = list(self.iter_results(function, *args))
        concatenated: T = results[0] if len(results) == 1 else _concatenate_elementwise(results)
        del results
        release_freed_memory(self.row_count)
        return concatenated

    def repartition(
        self, shard_count: int, select_piece: Callable[..., Any], build_shard: Callable[..., T], *args: Any
    ) -> "Shards[T]":
        """Shuffle the data into `shard_count` new shards.

        New shard k is `build_shard(k, pieces, *args)`, with `select_piece(shard, k)` from each old shard.
        """
        executor = self.executor
        new_handles = []
        shared_args = [executor.put_value(arg) for arg in args]
        # One batch of shards at a time, so that only that batch's rows are in memory twice.
        for indices in iter_batches(range(shard_count), executor.worker_count):
            select_calls = [(handle, index) for index in indices for handle in self.handles]
            pieces_by_shard = iter_batches(executor.submit_calls(select_piece, select_calls), len(self))
            new_handles += executor.submit_calls(
                build_shard,
                [
                    (index, pieces, *shared_args)
                    for index, pieces in zip(indices, pieces_by_shard, strict=True)
                ],
            )
            del pieces_by_shard
        return Shards(executor, new_handles, self.row_count)

    def _build_calls(self, args: Call) -> list[Call]:
        """Return the handles of each shard's call: the shard, then `args`."""
        handles_by_argument = [
            arg.handles if isinstance(arg, Shards) else [self.executor.put_value(arg)] * len(self)
            for arg in args
        ]
        return list(zip(self.handles, *handles_by_argument, strict=True))


def scatter_values(executor: Executor, values: Iterable[T]) -> Shards[T]:
    """Send values from the driver to the workers, one for each shard."""
    return Shards(executor, [executor.put_value(value) for value in values])


def sum_results(results: Iterable[T]) -> T:
    """Add the results from left to right. Tuples are added by position."""
    return reduce(_add_elementwise, results)


def iter_batches(values: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """Yield consecutive subsequences of at most `size` values."""
    return (values[start : start + size] for start in range(0, len(values), size))


def _build_tuple_like(template: Call, values: Iterable[Any]) -> Call:
    """Return `values` as a tuple of the same class as `template`, which may be a named tuple."""
    return template._make(values) if hasattr(template, "_make") else tuple(values)


def _add_elementwise(left: Any, right: Any) -> Any:
    if isinstance(left, tuple):
        return _build_tuple_like(left, map(_add_elementwise, left, right))
    return left + right


def _concatenate_elementwise(results: Sequence[Any]) -> Any:
    if isinstance(results[0], tuple):
        return _build_tuple_like(results[0], map(_concatenate_elementwise, zip(*results, strict=True)))
    return np.concatenate(results)
