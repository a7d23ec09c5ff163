"""Read a table or a query result from SQLite or PostgreSQL.

The rows are fetched once, in batches, and kept compressed in memory. Every later read of the sheet therefore
sees the same snapshot of a live database, and the password never leaves this module.
"""

import io
import json
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from troth.core.errors import InputError, mark_option
from troth.core.formatting import escape_control_characters, quote_value
from troth.core.progress import report_progress
from troth.io.dataframes import to_text_series
from troth.io.inference.column_aliases import count_recognized_names
from troth.io.options import ReadOptions
from troth.io.readers.base import Chunk, ColumnSelection, Sheet
from troth.io.readers.files import InputFile

SQLITE_MAGIC = b"SQLite format 3\0"
_SQLITE_FORMAT_VERSION_BYTES = slice(18, 20)
FETCH_ROWS = 50_000  # the rows that are fetched at one time, and stored as one block
PARTITION_BLOCKS = 100  # the blocks that one worker reads
_CONNECT_TIMEOUT_SECONDS = 10
# With more tables than this, none is selected automatically, because a false match is too likely.
_MAX_INSPECTED_TABLES = 20

_UNSUPPORTED_SCHEMES = r"mysql2?|mariadb|mssql|sqlserver|oracle|mongodb|jdbc:\w+"
_URL_SCHEME = re.compile(
    rf"(?:postgres(?:ql)?|sqlite|(?P<unsupported>{_UNSUPPORTED_SCHEMES}))(?:\+\w+)?://", re.IGNORECASE
)
_QUERY_START = re.compile(r"\ufeff?\s*(?:--|/\*|\(|(?:select|with)[\s*])", re.IGNORECASE)
_TRAILING_SEMICOLON = re.compile(r";\s*(--[^'\n]*\s*)*\Z")  # with any comments after it
# Strict, because libpq would parse part of a password with an unescaped @ or / as the host, and print it.
_POSTGRES_URL = re.compile(
    r"[\w+]+://(?P<address>(?:[^@/]*@)?(?:(?:\[[^@/]*\]|[^@/?#:,\[]*)(?::\d+)?,?){1,9}+"
    r"(?:/[^@?#]*)?(?:\?\w+=[^#]*)?)(?:#(?P<fragment>.*))?",
    re.DOTALL,
)
# A catalog query returns each table's display name, its quoted SQL identifier and its qualified name.
_SQLITE_CATALOG_QUERY = r"""
    select name, '"' || replace(name, '"', '""') || '"', name from sqlite_master
    where type in ('table', 'view') and name not like 'sqlite\_%' escape '\' order by name"""
_POSTGRES_CATALOG_QUERY = """
    select case when pg_table_is_visible(c.oid) then relname::text else nspname || '.' || relname end,
        c.oid::regclass::text, nspname || '.' || relname
    from pg_class c join pg_namespace n on n.oid = relnamespace
    where relkind in ('r', 'p', 'v', 'm', 'f') and nspname !~ '^(pg_|information_schema)'
        and has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select')
    order by 1"""
_POSTGRES_ARRAY_TYPES_QUERY = """
    select typnamespace::regnamespace || '.' || typname, oid, typarray from pg_type
    where typtype in ('b', 'd', 'e') and typarray <> 0 and typnamespace <> 'pg_catalog'::regnamespace"""

_QueryRunner = Callable[[str], Any]  # runs a read-only query, and returns its DB-API cursor


@dataclass(frozen=True, kw_only=True)
class DatabaseSheet(Sheet):
    """A snapshot of a query result, as text."""

    blocks: Sequence[bytes] = field(
        repr=False
    )  # Arrow IPC files of FETCH_ROWS rows; columns are "0", "1", ...
    first_row_number: int = 1  # one-based, in the whole result

    def split_partitions(self) -> Sequence[Sheet]:
        return [
            replace(
                self,
                blocks=self.blocks[first_block : first_block + PARTITION_BLOCKS],
                first_row_number=first_block * FETCH_ROWS + 1,
            )
            for first_block in range(0, len(self.blocks), PARTITION_BLOCKS)
        ]

    def iter_chunks(self, selection: ColumnSelection) -> Iterator[Chunk]:
        for block_index, block in enumerate(self.blocks):
            yield self._read_block(block, selection, self.first_row_number + block_index * FETCH_ROWS)

    def _read_block(self, block: bytes, selection: ColumnSelection, first_row_number: int) -> Chunk:
        stored_rows = pl.read_ipc(block, columns=sorted(set(selection.values())))
        rows = pl.DataFrame({name: stored_rows[str(index)] for name, index in selection.items()})
        chunk = Chunk(rows, lambda row_index: f"{self.name}, row {first_row_number + row_index}")
        return self.limit_cell_sizes(chunk)


def is_database_url(data: object) -> bool:
    """Return whether `data` is the URL of a database, including a known but unsupported kind."""
    return isinstance(data, str) and _URL_SCHEME.match(data) is not None


def open_database_url(url: str, options: ReadOptions) -> Sheet:
    """Fetch rows from a `sqlite:///` or `postgresql://` URL.

    The URL's fragment, after `#`, may give the table or the query. A side table has no other way to do so.
    """
    scheme_match = _URL_SCHEME.match(url)
    if scheme_match and scheme_match["unsupported"]:
        raise InputError(
            f"A database URL must start with sqlite:/// or postgresql://, not {scheme_match[0]}. "
            "From any other database, export the rows as CSV."
        )
    if url.lower().startswith("sqlite"):
        path_text, _, fragment = url.partition("://")[2].removeprefix("/").partition("#")
        name = escape_control_characters(path_text)
        path = Path(path_text).expanduser()
        if not path.is_file():
            raise InputError(f"There is no SQLite file named {name[:300]}.")
        return open_sqlite(InputFile(name, path.resolve()), _apply_url_fragment(fragment, options))

    parameters, url_fragment = parse_postgres_url(url)
    with _connect_postgres(parameters) as (database_name, run_query):
        options = _apply_url_fragment(url_fragment, options)
        name = f"the database {database_name}"
        return _fetch_sheet(name, "postgresql", run_query, _POSTGRES_CATALOG_QUERY, options)


def open_sqlite(file: InputFile, options: ReadOptions) -> Sheet:
    """Fetch rows from a SQLite file, which is opened read-only or, if compressed, loaded into memory."""
    path = file.uncompressed_path
    try:
        uri = f"{path.as_uri()}?mode=ro" if path else ":memory:"
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            if path is None:
                content = bytearray(file.read_bytes("Decompress it first."))
                # An in-memory database cannot be in WAL mode, which these two header bytes would select.
                content[_SQLITE_FORMAT_VERSION_BYTES] = b"\x01\x01"
                connection.deserialize(content)

            def run_query(query: str) -> sqlite3.Cursor:
                # A subquery cannot be ATTACH or VACUUM INTO, which write even on a read-only connection.
                return connection.execute(f"select * from (\n{query}\n)")

            sheet = _fetch_sheet(file.name, "sqlite", run_query, _SQLITE_CATALOG_QUERY, options)
            return replace(sheet, is_explicit=file.is_explicit)
    except (sqlite3.Error, UnicodeError) as error:
        raise InputError(f"Cannot read {file.name}: {escape_control_characters(error)[:300]}.") from None


def parse_postgres_url(url: str) -> tuple[dict[str, Any], str | None]:
    """Return libpq's connection parameters and the URL's fragment. No error message quotes the URL."""
    url_match = _POSTGRES_URL.fullmatch(url)
    if not url_match:
        raise _build_malformed_url_error()
    try:
        import psycopg
    except ImportError:
        raise InputError("PostgreSQL requires psycopg. Install the extra troth[postgres].") from None
    try:
        parameters = psycopg.conninfo.conninfo_to_dict(f"postgresql://{url_match['address']}")
    except (psycopg.Error, ValueError) as error:  # its message quotes the URL, so it must not be shown
        if "invalid URI query parameter" in str(error):
            raise InputError(
                "The query string of the database URL has a parameter that libpq does not support."
            ) from None
        raise _build_malformed_url_error() from None
    return parameters, url_match["fragment"]


@contextmanager
def _connect_postgres(url_parameters: dict[str, Any]) -> Iterator[tuple[str, _QueryRunner]]:
    """Open a read-only connection, and yield the database's name and a function that runs a query.

    Driver errors become InputErrors without a chained cause, because that could show the password.
    """
    import psycopg

    try:
        defaults: dict[str, Any] = {"connect_timeout": _CONNECT_TIMEOUT_SECONDS, "client_encoding": "utf8"}
        with closing(psycopg.connect(**defaults | url_parameters)) as connection:
            connection.read_only = True
            _configure_postgres_types(connection)
            cursors: list[psycopg.ServerCursor[Any]] = []

            def run_query(query: str) -> psycopg.ServerCursor[Any]:
                # A named cursor leaves the rows on the server, and accepts only a single SELECT statement.
                cursor = connection.cursor(f"troth_{len(cursors)}")
                cursors.append(cursor)
                return cursor.execute(query.encode())

            try:
                yield escape_control_characters(connection.info.dbname), run_query
            finally:
                for cursor in cursors:
                    cursor.close()
    except (psycopg.Error, UnicodeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"Cannot read from PostgreSQL: {escape_control_characters(cause)[:400]}.") from None


def _configure_postgres_types(connection: Any) -> None:
    """Load times as ISO text, and arrays of the database's own types, such as enums, as lists.

    Python's types cannot represent every time, for example infinity.
    """
    from psycopg.types import TypeInfo
    from psycopg.types.string import TextLoader

    # Setting only the output style keeps the order in which the query's date literals are read.
    connection.execute("set local datestyle = iso")
    for type_name in ("date", "time", "timetz", "timestamp", "timestamptz", "interval"):
        connection.adapters.register_loader(type_name, TextLoader)
    for type_name, type_oid, array_oid in connection.execute(_POSTGRES_ARRAY_TYPES_QUERY).fetchall():
        TypeInfo(type_name, type_oid, array_oid).register(connection)


def _build_malformed_url_error() -> InputError:
    """Build an error that describes the expected form without quoting the URL, which may hold a password."""
    return InputError(
        "The database URL must have the form postgresql://USER@HOST:PORT/NAME. "
        "A password follows the user and a colon. In it, encode @ as %40, / as %2F and % as %25."
    )


def _apply_url_fragment(fragment: str | None, options: ReadOptions) -> ReadOptions:
    """Return `options` with a non-empty `fragment` as the query if it starts like SQL, or as the table."""
    if not fragment:
        return options
    if _QUERY_START.match(fragment):
        return replace(options, table=None, query=fragment)
    return replace(options, table=fragment, query=None)


def _fetch_sheet(
    name: str, format: str, run_query: _QueryRunner, catalog_query: str, options: ReadOptions
) -> DatabaseSheet:
    """Fetch all rows of `options.query` or of the selected table. An empty result has one empty block."""
    if options.query is not None and options.table is not None:
        raise InputError(f"Set {mark_option('table')} or {mark_option('query')}, not both.")
    if options.query is None:
        table_name, table_identifier = _select_table(name, run_query, catalog_query, options)
        query = f"select * from {table_identifier}"
        metadata = {"table": table_name}
    else:
        query = _TRAILING_SEMICOLON.sub("", options.query.removeprefix("\ufeff"))
        metadata = {}

    cursor = run_query(query)
    header = _get_column_names(cursor)
    blocks: list[bytes] = []
    while (rows := cursor.fetchmany(FETCH_ROWS)) or not blocks:
        report_progress("Fetching")
        columns = {
            str(index): _format_sql_column([row[index] for row in rows]) for index in range(len(header))
        }
        buffer = io.BytesIO()
        pl.DataFrame(columns).write_ipc(buffer, compression="zstd")
        blocks.append(buffer.getvalue())
    return DatabaseSheet(name=name, format=format, header=header, metadata=metadata, blocks=blocks)


def _select_table(
    database_name: str, run_query: _QueryRunner, catalog_query: str, options: ReadOptions
) -> tuple[str, str]:
    """Return the display name and the SQL identifier of the table to read.

    That is `options.table`, matched exactly or else in any letter case. By default it is the only table, or
    the only one with three recognized column names. Raises InputError unless exactly one table matches.
    """
    catalog = run_query(catalog_query).fetchall()
    if not catalog:
        raise InputError(f"The input is empty: {database_name} has no tables that can be read.")

    def has_recognized_columns(identifier: str) -> bool:
        header = _get_column_names(run_query(f"select * from {identifier} limit 0"))
        return count_recognized_names(header, options) >= 3

    requested_name = options.table
    if requested_name is not None:
        exact_matches = [names for names in catalog if requested_name in names]
        matches = exact_matches or [
            names for names in catalog if requested_name.lower() in map(str.lower, names)
        ]
    elif len(catalog) == 1:
        matches = catalog
    else:
        matches = [names for names in catalog[:_MAX_INSPECTED_TABLES] if has_recognized_columns(names[1])]
    if len(matches) == 1 and (requested_name is not None or len(catalog) <= _MAX_INSPECTED_TABLES):
        display_name, identifier, _ = matches[0]
        return display_name, identifier

    table_list = ", ".join(quote_value(names[0]) for names in catalog[:_MAX_INSPECTED_TABLES])
    if len(catalog) > _MAX_INSPECTED_TABLES:
        table_list += ", …"
    if requested_name is None:
        problem = f"There are {len(catalog):,} tables"
    else:
        problem = f"There is no table named {quote_value(requested_name)}"
    raise InputError(
        f"{problem} in {database_name}. Set {mark_option('query')}, or {mark_option('table')} with one of "
        f"{table_list}."
    )


def _get_column_names(cursor: Any) -> tuple[str, ...]:
    return tuple(column[0] for column in cursor.description)


def _format_sql_column(cells: list[Any]) -> pl.Series:
    """Convert fetched values to text, as in a file, because a SQLite column may mix types."""
    cell_types = set(map(type, cells)) - {type(None)}
    if len(cell_types) == 1 and cell_types <= {str, int, float, bool}:
        return to_text_series(pl.Series(cells))
    return pl.Series(list(map(_format_sql_value, cells)), dtype=pl.String)


def _format_sql_value(value: Any) -> str | None:
    """Convert one value to text: arrays, objects and booleans as JSON, and bytes as hex. NaN is null."""
    if value is None or value != value:
        return None
    if isinstance(value, list | dict | bool):
        return json.dumps(value, default=str, ensure_ascii=False)
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return value.hex() if isinstance(value, bytes) else str(value)
