"""Exports a forum as a ZIP archive of tables that `troth rank` reads."""

import io
import json
import zipfile
from collections.abc import Collection

import polars as pl

from troth.io.writer import sanitize_for_spreadsheet
from troth.service.database import Database
from troth.service.impressions import read_impressions
from troth.service.queries import read_groups, read_items, read_state, read_votes
from troth.service.refit_job import build_vote_table
from troth.service.settings import ForumSettings

_TIME_COLUMN = pl.col("time").cast(pl.Datetime("us", "UTC"))


def export_forum(database: Database, forum_name: str, format: str, include_hidden: bool = False) -> bytes:
    """Return `votes` and `items`, any `anchors`, `groups` and `seen`, the settings and a README.

    Unless `include_hidden` is true, no table has a row about a hidden item.
    """
    with database.begin_read() as connection:
        state = read_state(connection, forum_name)
        item_rows = read_items(connection, state.key).sort("number")
        if not include_hidden:
            item_rows = item_rows.filter(~pl.col("hidden"))
        votes = read_votes(connection, state.key, item_rows, with_time=True)
        seen = read_impressions(connection, state.key, item_rows).select("voter", "item")
        groups = read_groups(connection, state.key)
    votes = (
        build_vote_table(votes.select("voter", "item", "vote", _TIME_COLUMN), item_rows, state.settings)
        # Only an item's first row has its text, which would otherwise be most of the file.
        .with_columns(pl.when(pl.col("item").is_first_distinct()).then(pl.col("^text$")))
    )
    tables = {
        "votes": votes,
        "items": item_rows.select("item", "text", "thread", _TIME_COLUMN, "anchor", "hidden"),
    }
    side_tables = {
        "anchors": item_rows.select("item", sign="anchor").drop_nulls(),
        "groups": groups,
        "seen": seen,
    }
    tables |= {name: table for name, table in side_tables.items() if len(table)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, table in tables.items():
            with archive.open(f"{name}.{format}", "w", force_zip64=True) as file:
                if format == "csv":
                    # Without a BOM, Excel decodes the file with the system's legacy code page.
                    sanitize_for_spreadsheet(table).write_csv(file, include_bom=True)
                else:
                    table.write_parquet(file)
        settings = {name: getattr(state.settings, name) for name in ("scale", "verified", "down_rate")}
        archive.writestr("settings.json", json.dumps(settings))
        archive.writestr("README.txt", _format_readme(tables.keys(), format, state.settings))
    return buffer.getvalue()


def _format_readme(table_names: Collection[str], format: str, settings: ForumSettings) -> str:
    """Return instructions with the command that passes the same arguments as a refit."""
    options = [f"--{name} {name}.{format}" for name in table_names if name not in ("votes", "items")]
    if settings.scale:
        options.append("--scale={:g},{:g}".format(*settings.scale))
    if settings.down_rate is not None:
        options.append(f"--down-rate {settings.down_rate:g}")
    if settings.verified:
        options.append("--verified")
    command = " ".join(["troth rank", f"votes.{format}", *options, "--split none --out result"])
    return f"To check the result, install troth and run this command in this directory:\n\n{command}\n"
