"""The report section that lists a result's tables, and checks for optional columns."""

from collections.abc import Mapping
from types import MappingProxyType

import polars as pl

from troth.reporting.components import DataTable, Section
from troth.reporting.formatting import format_heading

Tables = Mapping[str, pl.DataFrame]


def build_tables_section(
    tables: Tables, descriptions: Mapping[str, str] = MappingProxyType({}), text: str = ""
) -> Section:
    """Build a section with a `DataTable` for each non-empty table. `descriptions` is keyed by table name."""
    blocks = [
        DataTable(format_heading(name), frame, descriptions.get(name, ""))
        for name, frame in tables.items()
        if len(frame)
    ]
    return Section("Tables", f"Search any table, or click a heading to sort by it. {text}".strip(), blocks)


def has_values(frame: pl.DataFrame, *column_names: str) -> bool:
    """Return whether each named column exists in `frame` and has at least one non-null value."""
    return all(name in frame.columns and frame[name].null_count() < len(frame) for name in column_names)


def get_numbered_columns(frame: pl.DataFrame, prefix: str) -> list[str]:
    """Return the names of the columns `{prefix}_1`, `{prefix}_2`, ... that have a non-null value."""
    column_names = frame.head(0).select(f"^{prefix}_[0-9]+$").columns
    return [name for name in column_names if has_values(frame, name)]
