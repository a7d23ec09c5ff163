"""The PostgreSQL backend."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

from pydantic_core import to_json
from sqlalchemy import Connection, CursorResult, create_engine

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.io.readers.database import parse_postgres_url
from troth.service.database.base import BatchColumns, BatchRows, Database

# libpq parameters that detect an unreachable server. tcp_user_timeout is in milliseconds, the others seconds.
_TIMEOUTS = {"connect_timeout": "5", "tcp_user_timeout": "10000", "keepalives_idle": "5"}
# The first key is the schema, so that servers in different schemas do not block each other. The second is
# 1 for migrations, and the negated forum key for refits.
_ADVISORY_LOCK_SQL = "SELECT pg_advisory_xact_lock(hashtext('troth ' || current_schema()), {})"
# Every value of synchronous_commit other than off waits for the local disk, and some also for a replica.
_BEGIN_WRITE_SQL = """
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL jit = off;
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'
"""
_SCHEMA_QUERY = """
    SELECT current_schema(), nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE pg_class.oid = to_regclass('troth_version')
"""


class PostgreSQLDatabase(Database):
    """A PostgreSQL schema, which several server processes can share."""

    concat_function_name = "string_agg"
    # JIT compilation of the query for one changed item would take longer than its execution.
    _begin_read_sql = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET LOCAL jit = off"

    def __init__(self, url: str) -> None:
        parameters, _ = parse_postgres_url(url)
        self.engine = create_engine(
            "postgresql+psycopg://",
            # Prepared statements break poolers such as PgBouncer.
            connect_args={**_TIMEOUTS, **parameters, "client_encoding": "utf8", "prepare_threshold": None},
            pool_pre_ping=True,
            hide_parameters=True,
        )

    def iter_batch_results(
        self, connection: Connection, sql: str, columns: BatchColumns, rows: BatchRows
    ) -> Iterator[CursorResult[Any]]:
        # A column name is a subclass of str, which `to_json` would inspect again for every row.
        sql_types = {str(column.name): column.type.compile(self.engine.dialect) for column in columns}
        definitions = ", ".join(f"{name} {sql_type}" for name, sql_type in sql_types.items())
        batch_sql = f"json_to_recordset(CAST(%s AS json)) AS batch ({definitions})"
        if rows:
            rows_json = to_json([dict(zip(sql_types, row, strict=True)) for row in rows]).decode()
            yield connection.exec_driver_sql(sql.format(batch=batch_sql), (rows_json,))

    def lock_for_refit(self, forum_key: int) -> AbstractContextManager[object]:
        return self._begin_transaction(
            f"SET LOCAL idle_in_transaction_session_timeout = 0; {_ADVISORY_LOCK_SQL.format(-forum_key)}"
        )

    def purge_deleted_rows(self) -> bool:
        return True  # PostgreSQL manages its log, and autovacuum removes deleted rows

    def _begin_write(self) -> AbstractContextManager[Connection]:
        return self._begin_transaction(_BEGIN_WRITE_SQL)

    def _prepare_migration(self, connection: Connection) -> None:
        """Also raise InputError if table names resolve to a schema that is not first in the search path."""
        connection.exec_driver_sql(_ADVISORY_LOCK_SQL.format(1))
        for first_schema, table_schema in connection.exec_driver_sql(_SCHEMA_QUERY):
            if first_schema != table_schema:
                raise InputError(
                    f"The search_path of {mark_option('db')} starts with the schema "
                    f"{quote_value(first_schema)}, but includes the tables of a troth server in "
                    f"{quote_value(table_schema)}. Select one schema with ?options=-csearch_path%3DNAME."
                )
