"""The interface of a database, with the transactions and migrations that all backends share."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from sqlalchemy import Column, Connection, CursorResult, Engine, exc

from troth.core.errors import InputError, mark_option
from troth.core.formatting import escape_control_characters
from troth.service.errors import UnavailableError

logger = logging.getLogger("troth")

BatchColumns = Iterable[Column[Any]]
BatchRows = Sequence[Sequence[str | float | None]]


class Database(ABC):
    """A database that stores any number of forums."""

    engine: Engine
    last_write_failed = False
    concat_function_name: str  # the SQL aggregate that joins strings with a separator
    _begin_read_sql: str

    def begin_read(self) -> AbstractContextManager[Connection]:
        """Open a transaction with snapshot isolation."""
        return self._begin_transaction(self._begin_read_sql)

    @contextmanager
    def begin_write(self) -> Iterator[Connection]:
        """Open a transaction whose commit is durable. Of consecutive failures, log only the first."""
        try:
            with self._begin_write() as connection:
                yield connection
        except UnavailableError as error:
            if not self.last_write_failed:
                logger.error("A write failed. %s", error)
            self.last_write_failed = True
            raise
        self.last_write_failed = False

    @abstractmethod
    def iter_batch_results(
        self, connection: Connection, sql: str, columns: BatchColumns, rows: BatchRows
    ) -> Iterator[CursorResult[Any]]:
        """Execute `sql` for each chunk of `rows`, with {batch} as a table named `batch` that has `columns`.

        One statement takes many rows, because a driver call for each row would wait for the GIL each time.
        """

    @abstractmethod
    def lock_for_refit(self, forum_key: int) -> AbstractContextManager[object]:
        """Return a lock that keeps other servers from repeating a refit. Correctness does not rely on it."""

    @abstractmethod
    def purge_deleted_rows(self) -> bool:
        """Remove the copies of deleted rows from the write-ahead log, if the client must do that.

        Return False, without waiting, if another connection's read transaction still needs them.
        """

    @abstractmethod
    def _begin_write(self) -> AbstractContextManager[Connection]: ...

    @abstractmethod
    def _prepare_migration(self, connection: Connection) -> None:
        """Exclude other migrations until the transaction ends, and validate the connection."""

    def apply_migrations(self) -> None:
        """Create or upgrade the tables. Raise InputError if their version is unknown to this release."""
        from alembic import command, config, util  # slow to import, and not needed by the refit process

        alembic_config = config.Config()
        alembic_config.set_main_option("script_location", "troth.service:migrations")
        with self._begin_write() as connection:
            self._prepare_migration(connection)
            alembic_config.attributes["connection"] = connection
            try:
                command.upgrade(alembic_config, "head")
            except util.CommandError as error:
                raise InputError(
                    f"The tables in {mark_option('db')} were created by a newer troth release. Upgrade troth."
                ) from error

    @contextmanager
    def _begin_transaction(self, begin_sql: str) -> Iterator[Connection]:
        """Open a transaction that starts with `begin_sql`, and convert driver errors to UnavailableError."""
        try:
            with self.engine.begin() as connection:
                connection.exec_driver_sql(begin_sql)
                yield connection
        except (exc.DBAPIError, exc.TimeoutError) as error:
            raise build_unavailable_error(getattr(error, "orig", error)) from None


def build_unavailable_error(cause: object) -> UnavailableError:
    """Build an error with the first line of `cause`. Later lines may quote a row."""
    first_line = str(cause).partition("\n")[0]
    return UnavailableError(f"The database is unavailable: {escape_control_characters(first_line)}")
