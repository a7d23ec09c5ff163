"""The SQLite backend."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy import URL, Connection, CursorResult, create_engine, event

from troth.core.errors import InputError
from troth.core.formatting import escape_control_characters
from troth.service.database.base import BatchColumns, BatchRows, Database, build_unavailable_error
from troth.service.errors import UnavailableError

# In bytes. Each vote of a batch modifies another page, and the commit writes all of those pages. The size
# applies only to a new file.
PAGE_SIZE = 1024
_CHECKPOINT_BYTES = 100 << 20  # a long log is cheaper, because successive batches modify the same pages
_MAX_WAL_BYTES = 256 << 20  # a larger write-ahead log is truncated after the next write
_BUSY_TIMEOUT_SECONDS = 30  # for a write lock that another program holds
_LOCK_POLL_SECONDS = 0.002
_ROWS_PER_STATEMENT = 250  # statements of this size are prepared once, and only the last chunk varies
_PRAGMAS = (
    f"page_size = {PAGE_SIZE}",
    "synchronous = FULL",  # a commit survives a power failure
    "fullfsync = ON",  # also on macOS, where fsync does not flush the drive's cache; covers checkpoints too
    "journal_mode = WAL",  # this writes to a new or restored file, so it follows those two
    "secure_delete = ON",  # erased votes are overwritten
    "temp_store = MEMORY",  # no voter id is written to a temporary file
    "cache_size = -65536",  # KiB
)


class SQLiteDatabase(Database):
    """An SQLite file in WAL mode."""

    concat_function_name = "group_concat"
    _begin_read_sql = "BEGIN"

    def __init__(self, url: URL) -> None:
        self._path = Path(str(url.database)).expanduser().resolve()
        self._thread_lock = threading.RLock()
        self._process_lock = FileLock(f"{self._path}-lock", mode=0o600, poll_interval=_LOCK_POLL_SECONDS)
        self.engine = create_engine(
            url.set(database=str(self._path)),
            connect_args={"isolation_level": None, "timeout": _BUSY_TIMEOUT_SECONDS},
            pool_use_lifo=True,  # a connection's page cache is valid only if it made the last write
            max_overflow=-1,  # the thread pools bound the number of connections
            hide_parameters=True,
        )
        event.listen(self.engine, "connect", self._configure_connection)

    def iter_batch_results(
        self, connection: Connection, sql: str, columns: BatchColumns, rows: BatchRows
    ) -> Iterator[CursorResult[Any]]:
        aliases = [f"column{number} AS {column.name}" for number, column in enumerate(columns, 1)]
        row_sql = f"({', '.join('?' * len(aliases))})"
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            chunk = rows[start : start + _ROWS_PER_STATEMENT]
            batch_sql = (
                f"(SELECT {', '.join(aliases)} FROM (VALUES {', '.join([row_sql] * len(chunk))})) AS batch"
            )
            yield connection.exec_driver_sql(sql.format(batch=batch_sql), tuple(chain.from_iterable(chunk)))

    def lock_for_refit(self, forum_key: int) -> AbstractContextManager[object]:
        return nullcontext()  # an SQLite file normally has one server

    def purge_deleted_rows(self) -> bool:
        with self._lock_writers(), self._begin_transaction("PRAGMA busy_timeout = 0") as connection:
            try:
                is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar_one()
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {1000 * _BUSY_TIMEOUT_SECONDS}")
        return not is_busy

    def apply_migrations(self) -> None:
        try:
            # Closing any descriptor of an open database would release this process's locks on it.
            if not self._path.exists():
                self._path.touch(0o600)  # owner only, because votes are private
        except OSError as error:
            raise InputError(
                f"Cannot write the database file {escape_control_characters(self._path)}: {error.strerror}."
            ) from error
        super().apply_migrations()

    def _prepare_migration(self, connection: Connection) -> None:
        """Do nothing: a write transaction already excludes all others."""

    @staticmethod
    def _configure_connection(connection: Any, _connection_record: object) -> None:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
        [page_size] = connection.execute("PRAGMA page_size").fetchone()
        connection.execute(f"PRAGMA wal_autocheckpoint = {_CHECKPOINT_BYTES // page_size}")

    @contextmanager
    def _lock_writers(self) -> Iterator[None]:
        """Exclude the writes and checkpoints of all other threads and troth processes.

        SQLite's own write lock does not cover the checkpoint that follows a commit. Before version 3.51.3,
        a checkpoint that races with another connection's commit can corrupt the file (the WAL-reset bug).
        The checkpoint on closing the last connection needs no lock, because SQLite locks the whole file.
        """
        with self._thread_lock:
            try:
                self._process_lock.acquire()
            except OSError as error:
                raise build_unavailable_error(error) from None
            try:
                yield
            finally:
                self._process_lock.release()

    @contextmanager
    def _begin_write(self) -> Iterator[Connection]:
        with self._lock_writers():
            with self._begin_transaction("BEGIN IMMEDIATE") as connection:
                yield connection
            # An automatic checkpoint cannot reset the log while it has a reader. The write is already
            # committed, so a failure here must not be reported as its failure.
            with suppress(OSError, UnavailableError):
                if Path(f"{self._path}-wal").stat().st_size > _MAX_WAL_BYTES:
                    self.purge_deleted_rows()

    @contextmanager
    def _begin_transaction(self, begin_sql: str) -> Iterator[Connection]:
        if not self._path.exists():  # a pooled connection would continue to write to the unlinked file
            self.engine.dispose()
            raise build_unavailable_error(f"{self._path} does not exist.")
        with super()._begin_transaction(begin_sql) as connection:
            yield connection
