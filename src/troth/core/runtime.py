"""Process-wide controls: the number of BLAS threads, garbage collection, and the release of freed memory."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController

_GC_ALLOCATION_THRESHOLD = 20_000  # net new container objects between collections; 700 in Python 3.11
_TRIM_MIN_ROWS = 10_000_000  # below this, faulting the pages in again costs more than trimming saves


@dataclass
class _BlasLimitState:
    """A reference count on the BLAS limit, which concurrent jobs in one process share."""

    lock: Lock = field(default_factory=Lock)
    job_count: int = 0
    limiter: Any = None


_blas_limit = _BlasLimitState()
_get_threadpool_controller = cache(ThreadpoolController)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Restrict BLAS to one thread until the last concurrent job exits.

    BLAS threads would compete with the executor's for cores, and their number would change the rounding.
    """
    with _blas_limit.lock:
        if not _blas_limit.job_count:
            _blas_limit.limiter = _get_threadpool_controller().limit(limits=1, user_api="blas")
        _blas_limit.job_count += 1
    try:
        yield
    finally:
        with _blas_limit.lock:
            _blas_limit.job_count -= 1
            if not _blas_limit.job_count:
                _blas_limit.limiter.restore_original_limits()


def reduce_garbage_collection() -> None:
    """Collect cyclic garbage less often. Call this only in a process that troth itself started.

    Imports, parsed JSON and an audit's caches create many long-lived objects, and each collection scans them.
    """
    gc.set_threshold(_GC_ALLOCATION_THRESHOLD)


def release_freed_memory(row_count: int) -> None:
    """Return freed heap memory to the operating system, if the input has at least _TRIM_MIN_ROWS rows.

    glibc retains what NumPy frees, and Polars' allocator cannot reuse it, so their peaks would add up.
    """
    if row_count < _TRIM_MIN_ROWS or sys.platform != "linux":
        return
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)
