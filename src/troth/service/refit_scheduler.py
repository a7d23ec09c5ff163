"""Decides when a refit is due, and runs it in a worker process so that it never holds the server's GIL."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from multiprocessing.connection import wait

from sqlalchemy import Connection

from troth.core.errors import TrothError
from troth.service.commands.transaction import get_current_timestamp
from troth.service.errors import RefitError, UnavailableError
from troth.service.logs import configure_logging
from troth.service.metrics import ProcessMetrics
from troth.service.queries import ForumState, read_states
from troth.service.refit_job import run_refit_job
from troth.service.settings import ServiceSettings
from troth.service.tables import forums

logger = logging.getLogger("troth")

_MAX_FIT_AGE_MICROSECONDS = 600_000_000  # for an older fit, a single change makes a refit due
_REFIT_DELAY_SECONDS = 2.0  # lets a burst of batches finish before a refit starts
_REFIT_RETRY_SECONDS = 60  # after a failed refit
_MAX_SMALL_FORUM_VOTES = 200_000  # a refit of this many votes takes about a second
# When all cores are busy, requests take precedence over refits, and small forums over large ones.
_SMALL_FORUM_NICENESS = 4
_LARGE_FORUM_NICENESS = 8


def read_due_forums(connection: Connection, refit_share: float, current_timestamp: int) -> list[ForumState]:
    """Read the forums that have changed since their last fit, and for which one of three conditions holds.

    The number of changes is at least `refit_share` of the fitted votes, a change forced a refit, or the fit
    is older than `_MAX_FIT_AGE_MICROSECONDS`.
    """
    change_count = forums.c.change_count - forums.c.fit_change_count
    return read_states(
        connection,
        change_count > 0,
        (change_count >= forums.c.fit_vote_count * float(refit_share))
        | (forums.c.forced_refit_revision > forums.c.fit_revision)
        | (forums.c.fit_timestamp < current_timestamp - _MAX_FIT_AGE_MICROSECONDS),
    )


class RefitScheduler:
    """Queues refits on two workers, so that a small forum never waits for the refit of a large one."""

    def __init__(
        self, settings: ServiceSettings, metrics: ProcessMetrics, on_deletion: Callable[[], None]
    ) -> None:
        """`on_deletion` is called after a refit replaced a ranking that may have contained erased data."""
        self._settings = settings
        self._metrics = metrics
        self._on_deletion = on_deletion
        self._small_forum_worker = _RefitWorker(_SMALL_FORUM_NICENESS)
        self._large_forum_worker = _RefitWorker(_LARGE_FORUM_NICENESS)
        self._lock = threading.Lock()  # for `_job_counts`
        # These are keyed by forum key, and their times are from `time.monotonic`.
        self._job_counts: Counter[int] = Counter()  # queued or running
        self._due_times: dict[tuple[int, int], float] = {}  # the key also has the number of the due fit
        self._failure_times: dict[int, float] = {}  # if the last refit failed

    def is_refitting(self, forum_key: int) -> bool:
        return self._job_counts[forum_key] > 0

    def get_failed_forum_keys(self) -> set[int]:
        """Return the keys of the forums whose last refit in this process failed."""
        return set(self._failure_times)

    def clear_failure(self, forum_key: int) -> None:
        self._failure_times.pop(forum_key, None)

    def submit_due_refits(self, connection: Connection) -> None:
        """Queue each refit that has been due for `_REFIT_DELAY_SECONDS`, if automatic refits are enabled."""
        if self._settings.refit_share is None:
            return
        now = time.monotonic()
        due_times = {}
        for state in read_due_forums(connection, self._settings.refit_share, get_current_timestamp()):
            fit_key = (state.key, state.fit.number)
            due_times[fit_key] = self._due_times.get(fit_key, now)
            retry_time = self._failure_times.get(state.key, float("-inf")) + _REFIT_RETRY_SECONDS
            start_time = max(due_times[fit_key] + _REFIT_DELAY_SECONDS, retry_time)
            if now >= start_time and not self.is_refitting(state.key):
                self.submit_refit(state)
        self._due_times = due_times

    def submit_refit(self, state: ForumState) -> Future[None]:
        """Return a future that completes when a fit is newer than `state.fit` and includes `state.revision`.

        It raises UnavailableError if the database is unavailable, and RefitError for any other failure.
        """
        is_small = state.fit.vote_count + state.pending_change_count <= _MAX_SMALL_FORUM_VOTES
        worker = self._small_forum_worker if is_small else self._large_forum_worker
        self._add_job_count(state.key, 1)
        future = worker.queue.submit(self._run_refit, worker, state)
        future.add_done_callback(lambda _: self._add_job_count(state.key, -1))
        return future

    def close(self) -> None:
        """Kill the workers. This is safe during a refit, which stores its result in one transaction."""
        workers = (self._small_forum_worker, self._large_forum_worker)
        for worker in workers:
            worker.reject_jobs()
        for process in multiprocessing.active_children():
            process.kill()
        for worker in workers:
            worker.wait_for_exit()

    def _add_job_count(self, forum_key: int, increment: int) -> None:
        with self._lock:
            self._job_counts[forum_key] += increment

    def _run_refit(self, worker: "_RefitWorker", state: ForumState) -> None:
        """Run one job on `worker`, and record and log a failure."""
        try:
            with self._metrics.refit_duration.time():
                has_deleted_data = worker.run_job(self._settings, state)
        except Exception as error:
            if worker.is_closed:
                raise UnavailableError("The server is stopping.") from None
            self._failure_times[state.key] = time.monotonic()
            self._metrics.refit_failures.inc()
            is_expected = isinstance(error, TrothError | BrokenProcessPool)
            logger.error("The refit of forum %s failed: %s", state.name, error, exc_info=not is_expected)
            if isinstance(error, UnavailableError):
                raise
            cause = str(error) if is_expected else "See the server log for the cause."
            raise RefitError(f"The refit failed, so the previous ranking is served. {cause}") from error
        self.clear_failure(state.key)
        if has_deleted_data:
            self._on_deletion()


class _RefitWorker:
    """A process that starts on first use, and the thread that passes it one job at a time."""

    def __init__(self, niceness: int) -> None:
        self._niceness = niceness
        self.queue = ThreadPoolExecutor(1)
        self.is_closed = False
        self._pool: ProcessPoolExecutor | None = None
        self._lock = threading.Lock()  # keeps a process from starting after `reject_jobs`

    def run_job(self, settings: ServiceSettings, state: ForumState) -> bool:
        """Call `run_refit_job` in the process. Only the thread of `queue` may call this."""
        try:
            return self._submit_job(settings, state).result()
        except BrokenProcessPool:
            # The process was killed at some time, for example for lack of memory. Retry once.
            self._pool = None
            return self._submit_job(settings, state).result()

    def reject_jobs(self) -> None:
        with self._lock:
            self.is_closed = True

    def wait_for_exit(self) -> None:
        self.queue.shutdown()
        if self._pool is not None:
            self._pool.shutdown()

    def _submit_job(self, settings: ServiceSettings, state: ForumState) -> Future[bool]:
        with self._lock:
            if self.is_closed:
                raise UnavailableError("The server is stopping.")
            if self._pool is None:
                # As the initializer, `os.nice` also covers the process's imports. Windows lacks it.
                context = multiprocessing.get_context("spawn")
                initializer = partial(os.nice, self._niceness) if hasattr(os, "nice") else None
                self._pool = ProcessPoolExecutor(1, context, initializer)
                self._pool.submit(_initialize_worker)
            return self._pool.submit(run_refit_job, settings, state)


def _initialize_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server process handles Ctrl-C
    configure_logging()
    logger.addFilter(lambda record: record.levelno < logging.ERROR)  # the server logs a job's exception
    threading.Thread(target=_watch_parent_process, daemon=True).start()


def _watch_parent_process() -> None:
    """Exit when the server process exits, so that an orphaned worker does not keep a lock."""
    parent = multiprocessing.parent_process()
    if parent is not None:
        wait([parent.sentinel])
        os._exit(1)
