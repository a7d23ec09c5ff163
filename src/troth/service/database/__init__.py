"""Connections, transactions and locks. All differences between SQLite and PostgreSQL are in this package."""

import re
from contextlib import suppress

from sqlalchemy import exc, make_url

from troth.core.errors import InputError, mark_option
from troth.service.database.base import Database
from troth.service.database.postgresql import PostgreSQLDatabase
from troth.service.database.sqlite import SQLiteDatabase

__all__ = ["Database", "open_database"]


def open_database(database_url: str) -> Database:
    """Return the database at `database_url`. No error message includes the URL, which may hold a password."""
    if re.match(r"postgres(ql)?(\+\w+)?://", database_url):
        return PostgreSQLDatabase(database_url)
    with suppress(exc.ArgumentError, ValueError):
        url = make_url(database_url)
        if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            return SQLiteDatabase(url)
    raise InputError(f"{mark_option('db')} must be sqlite:///PATH or postgresql://USER@HOST/NAME.")
