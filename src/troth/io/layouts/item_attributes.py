"""Read the columns of a vote table that describe the item rather than the vote: `text` and `thread`."""

from collections.abc import Sequence

import polars as pl

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.io.dataframes import to_text_series
from troth.io.inference.composite_keys import SUBKEY_PREFIX, join_key_columns
from troth.io.readers.base import ColumnSelection, Sheet

ITEM_ATTRIBUTE_ROLES = ("text", "thread")


def read_item_attributes(sheet: Sheet, selection: ColumnSelection) -> list[pl.DataFrame]:
    """Return frames of `item` and one attribute, without blank values, for `merge_item_attributes`."""
    roles = [role for role in ITEM_ATTRIBUTE_ROLES if role in selection]
    if not roles or "item" not in selection:
        return []
    columns = {
        name: index
        for name, index in selection.items()
        if name in ("item", *roles) or name.startswith(SUBKEY_PREFIX)
    }
    frames = []
    for chunk in sheet.iter_chunks(columns):
        rows = join_key_columns(chunk, "item").rows
        for role in roles:
            values = pl.DataFrame({"item": rows["item"], role: to_text_series(rows[role])})
            values = values.filter(pl.col(role).str.strip_chars() != "")
            key = ["item", "thread"] if role == "thread" else ["item"]
            frames.append(values.unique(key, keep="last", maintain_order=True))
    return frames


def merge_item_attributes(frames: Sequence[pl.DataFrame]) -> pl.DataFrame | None:
    """Return one row per item, with its last text and its thread, or None if `frames` is empty.

    Raise InputError if an item has two threads, which suggests that ids are unique only within a thread.
    """
    if not frames:
        return None
    rows = pl.concat(frames, how="diagonal_relaxed").drop_nulls("item")
    id_columns = pl.selectors.by_name("item", "thread", require_all=False) & pl.selectors.string()
    rows = rows.with_columns(id_columns.str.strip_chars())
    if "thread" in rows.columns:
        pairs = rows.select("item", "thread").drop_nulls().unique(maintain_order=True)
        conflicts = pairs.filter(pl.col("item").is_duplicated(), pl.col("item").cast(pl.String) != "")
        if len(conflicts):
            item = conflicts["item"][0]
            threads = conflicts.filter(item=item)["thread"]
            raise InputError(
                f"The item {quote_value(item)} is in the threads {quote_value(threads[0])} and "
                f"{quote_value(threads[1])}. If ids are unique only within a thread, list both columns in "
                f"{mark_option('item')}, the item's first. To ignore the threads, set "
                f"{mark_option('thread', 'none')}."
            )
    roles = [role for role in ITEM_ATTRIBUTE_ROLES if role in rows.columns]
    return rows.group_by("item", maintain_order=True).agg(pl.col(roles).drop_nulls().last())
