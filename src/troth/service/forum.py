"""The in-memory state of one served forum."""

import asyncio
import threading
import time

from troth.service.database import Database
from troth.service.queries import read_state
from troth.service.snapshot import ForumSnapshot, apply_changes, read_changes


class Forum:
    """Holds a forum's latest snapshot. `ForumRegistry` keeps it current while `is_polled` is true."""

    def __init__(self, database: Database, name: str) -> None:
        self.name = name
        self.snapshot: ForumSnapshot | None = None
        self.is_polled = False
        self.last_read_time = time.monotonic()
        self.next_poll_time = 0.0  # also from `time.monotonic`
        # Requests wait for a refresh on this lock, so that together they occupy only one thread.
        self.request_lock = asyncio.Lock()
        self._database = database
        self._refresh_lock = threading.Lock()

    def get_polled_snapshot(self) -> ForumSnapshot | None:
        """Record a read, and return the snapshot, or None if it may be stale and needs a refresh."""
        self.last_read_time = time.monotonic()
        return self.snapshot if self.is_polled else None

    def refresh_snapshot(self) -> ForumSnapshot:
        """Update the snapshot to the database's current state, start polling, and return it.

        On an exception, such as NotFoundError, polling stops, so that no request gets stale data.
        """
        with self._refresh_lock:
            try:
                snapshot = self._read_snapshot()
            except BaseException:
                self.is_polled = False
                raise
            self.snapshot = snapshot
            self.is_polled = True
            return snapshot

    def _read_snapshot(self) -> ForumSnapshot:
        with self._database.begin_read() as connection:
            state = read_state(connection, self.name)
            if self.snapshot and self.snapshot.state == state:
                return self.snapshot
            changes = read_changes(connection, state, self.snapshot)
        return apply_changes(changes)
