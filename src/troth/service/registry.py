"""The forums that a server process holds in memory, and the background thread that maintains them.

A forum is loaded by its first read, polled while it has readers, and then evicted. An idle forum therefore
costs only its row in the query for due refits.
"""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress

from sqlalchemy import Connection, select

from troth.service.database import open_database
from troth.service.errors import NotFoundError, UnavailableError
from troth.service.forum import Forum
from troth.service.metrics import ProcessMetrics
from troth.service.queries import read_state
from troth.service.refit_scheduler import RefitScheduler
from troth.service.settings import ServiceSettings
from troth.service.snapshot import ForumSnapshot
from troth.service.tables import forums

logger = logging.getLogger("troth")

_POLL_INTERVAL_SECONDS = 0.1
# After a refresh, a forum is not polled for this multiple of its duration. Under a stream of votes,
# rescoring would otherwise take the GIL from the requests all the time.
_REFRESH_PAUSE_RATIO = 3
_CONSULTATION_PAUSE_RATIO = 10  # its pages show the latest fit, and need only the current vote counts
_MAX_REFRESH_PAUSE_SECONDS = 1.0
_MAINTENANCE_INTERVAL_SECONDS = 0.5  # between checks for due refits and for deleted rows to purge
_POLL_TIMEOUT_SECONDS = 10  # after the last read; a later read first refreshes the snapshot
_EVICTION_TIMEOUT_SECONDS = 600  # after the last read
_REFRESH_THREAD_COUNT = 4  # rescoring a large forum does not delay the others


class ForumRegistry:
    """Polls the database for writes by any process, and starts the refits that are due."""

    def __init__(self, settings: ServiceSettings) -> None:
        self.settings = settings
        self.database = open_database(settings.database_url)
        self.database.apply_migrations()
        self.metrics = ProcessMetrics()
        self.refit_scheduler = RefitScheduler(settings, self.metrics, self.purge_deleted_rows)
        self.loaded_forums: dict[str, Forum] = {}
        self._outage_message: str | None = None  # set while polling fails
        self._is_purge_pending = True  # the previous process may have been killed before its purge
        self._purge_lock = threading.Lock()
        self._refresh_pool = ThreadPoolExecutor(_REFRESH_THREAD_COUNT)
        self._refresh_futures: dict[str, Future[None]] = {}  # keyed by forum name
        self._stop_event = threading.Event()

    def get_forum(self, forum_name: str) -> Forum:
        """Return the holder of a forum's snapshot, without checking that the forum exists."""
        self.raise_during_outage()
        return self.loaded_forums.get(forum_name) or self.loaded_forums.setdefault(
            forum_name, Forum(self.database, forum_name)
        )

    def raise_during_outage(self) -> None:
        """Raise UnavailableError if the last poll failed, so that no request waits for its own timeout."""
        if self._outage_message:
            raise UnavailableError(self._outage_message)

    def refresh_snapshot(self, forum_name: str) -> ForumSnapshot:
        """Return a snapshot of the forum's current state. Raise NotFoundError if there is no such forum."""
        try:
            return self.get_forum(forum_name).refresh_snapshot()
        except NotFoundError:
            self.loaded_forums.pop(forum_name, None)
            raise

    def refresh_if_loaded(self, forum_name: str) -> None:
        """Make a committed write visible to every later read in this process."""
        if forum_name in self.loaded_forums:
            with suppress(NotFoundError):
                self.refresh_snapshot(forum_name)

    def submit_refit(self, forum_name: str) -> Future[None]:
        """Queue a refit on all of the forum's stored votes."""
        with self.database.begin_read() as connection:
            return self.refit_scheduler.submit_refit(read_state(connection, forum_name))

    def refit_if_stale(self, forum_name: str) -> ForumSnapshot:
        """Return a snapshot whose fit includes every change committed before this call.

        This blocks during the refit, and raises RefitError if it fails.
        """
        snapshot = self.refresh_snapshot(forum_name)
        if not snapshot.state.pending_change_count:
            return snapshot
        self.refit_scheduler.submit_refit(snapshot.state).result()
        return self.refresh_snapshot(forum_name)

    def finish_erasure(self, forum_name: str) -> None:
        """Remove deleted data from the write-ahead log and from the forum's snapshot."""
        self.purge_deleted_rows()
        self.refresh_if_loaded(forum_name)

    def purge_deleted_rows(self) -> None:
        """Remove the copies of deleted rows now or, if a reader prevents that, as soon as it has finished."""
        with self._purge_lock:
            self._is_purge_pending = True
            with suppress(UnavailableError):
                self._is_purge_pending = not self.database.purge_deleted_rows()

    @contextmanager
    def run_background_threads(self) -> Iterator[None]:
        """Poll and refit while the context is open. On exit, also stop the workers and close connections."""
        thread = threading.Thread(target=self._run_poll_loop)
        thread.start()
        try:
            yield
        finally:
            self._stop_event.set()
            thread.join()
            self.refit_scheduler.close()
            self._refresh_pool.shutdown(cancel_futures=True)
            self.database.engine.dispose()

    def _run_poll_loop(self) -> None:
        """Poll until stopped. Of consecutive failures, log only the first."""
        next_maintenance_time = 0.0
        while not self._stop_event.wait(_POLL_INTERVAL_SECONDS):
            is_maintenance_due = time.monotonic() >= next_maintenance_time
            polled_forums = self._expire_idle_forums()
            if not (polled_forums or is_maintenance_due or self._outage_message):
                continue
            try:
                with self.database.begin_read() as connection:
                    self._submit_refreshes(connection, polled_forums)
                    if is_maintenance_due:
                        next_maintenance_time = time.monotonic() + _MAINTENANCE_INTERVAL_SECONDS
                        self.refit_scheduler.submit_due_refits(connection)
            except Exception as error:
                is_unavailable = isinstance(error, UnavailableError)
                if self._outage_message is None:
                    logger.error("%s", error, exc_info=not is_unavailable)
                self._outage_message = str(error) if is_unavailable else "Polling failed. See the server log."
                continue
            if self._outage_message:
                logger.warning("The database is available again.")
                self._outage_message = None
            if is_maintenance_due and self._is_purge_pending:
                self._is_purge_pending = False
                self._refresh_pool.submit(self.purge_deleted_rows)  # it may wait for a long write

    def _expire_idle_forums(self) -> list[Forum]:
        """Stop polling or evict the forums that have had no recent read, and return those to poll now."""
        now = time.monotonic()
        polled_forums = []
        for forum in list(self.loaded_forums.values()):
            idle_seconds = now - forum.last_read_time
            if idle_seconds > _POLL_TIMEOUT_SECONDS:
                forum.is_polled = False
                if idle_seconds > _EVICTION_TIMEOUT_SECONDS:
                    self.loaded_forums.pop(forum.name, None)
            elif forum.is_polled and now >= forum.next_poll_time:
                polled_forums.append(forum)
        return polled_forums

    def _submit_refreshes(self, connection: Connection, polled_forums: list[Forum]) -> None:
        """Start a refresh of each of `polled_forums` that has changed, unless one is in progress."""
        self._refresh_futures = {
            name: future for name, future in self._refresh_futures.items() if not future.done()
        }
        states = [forum.snapshot.state for forum in polled_forums if forum.snapshot]
        query = select(*forums.c["key", "revision", "fit_timestamp"]).where(
            forums.c.key.in_([state.key for state in states])
        )
        current_versions = set(map(tuple, connection.execute(query).all()))
        for state in states:
            is_current = (state.key, state.revision, state.fit.timestamp) in current_versions
            if not is_current and state.name not in self._refresh_futures:
                self._refresh_futures[state.name] = self._refresh_pool.submit(self._try_refresh, state.name)

    def _try_refresh(self, forum_name: str) -> None:
        """Refresh a forum and delay its next poll, or log a failure. The next read then tries again."""
        start_time = time.monotonic()
        try:
            self.refresh_if_loaded(forum_name)
        except Exception as error:
            is_unavailable = isinstance(error, UnavailableError)
            logger.error("Scoring forum %s failed: %s", forum_name, error, exc_info=not is_unavailable)
        end_time = time.monotonic()
        if forum := self.loaded_forums.get(forum_name):
            is_consultation = forum.snapshot is not None and forum.snapshot.state.settings.is_consultation
            ratio = _CONSULTATION_PAUSE_RATIO if is_consultation else _REFRESH_PAUSE_RATIO
            forum.next_poll_time = end_time + min(ratio * (end_time - start_time), _MAX_REFRESH_PAUSE_SECONDS)
