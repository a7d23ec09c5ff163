"""Copies the SQLite database of a server, which may be running."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from troth.core.errors import InputError, OutputError
from troth.core.formatting import escape_control_characters
from troth.io.readers.database import is_database_url
from troth.io.writer import write_file

_TABLE_QUERY = "SELECT 1 FROM sqlite_master WHERE name = 'troth_version'"


def write_backup(database: str, backup_path: Path) -> None:
    """Write one transaction's view of `database`, a path or URL, as a single file. Writers do not wait.

    An existing `backup_path` is replaced only if it is an earlier backup.
    """
    database = database.removeprefix("sqlite:///")
    if is_database_url(database):
        raise InputError(
            "DB must be the path or sqlite:/// URL of an SQLite file. For PostgreSQL, use pg_dump."
        )
    database_path = Path(database).expanduser().resolve()
    database_name = escape_control_characters(database)
    if not database_path.is_file():
        raise InputError(f"There is no SQLite file named {database_name}.")
    if _read_journal_mode(database_path) is None:
        raise InputError(f"{database_name} cannot be read as a database of troth serve.")
    # A server switches its file to WAL mode, so this also rejects swapped arguments.
    if backup_path.is_file() and _read_journal_mode(backup_path) != "delete":
        raise OutputError(
            f"{escape_control_characters(backup_path)} exists and is not an earlier backup. "
            "Choose another FILE."
        )

    def copy_database(staging_path: Path) -> None:
        staging_path.touch(0o600)  # owner only, because votes are private
        try:
            with closing(sqlite3.connect(database_path)) as connection:
                connection.execute("PRAGMA fullfsync = ON")  # on macOS, os.fsync does not flush the drive
                # Unlike the backup API, this copies no free pages, which may have held deleted rows.
                connection.execute("VACUUM INTO ?", [str(staging_path)])
        except sqlite3.Error as error:
            raise OutputError(f"Cannot back up {database_name}: {error}.") from None
        with staging_path.open("r+b") as file:
            os.fsync(file.fileno())

    write_file(backup_path, copy_database, [database_path])


def _read_journal_mode(path: Path) -> str | None:
    """Return the journal mode of the file at `path`, or None unless it is a database of `troth serve`."""
    try:
        with closing(sqlite3.connect(path)) as connection:
            if connection.execute(_TABLE_QUERY).fetchone() is None:
                return None
            return str(connection.execute("PRAGMA journal_mode").fetchone()[0])
    except sqlite3.Error:
        return None
