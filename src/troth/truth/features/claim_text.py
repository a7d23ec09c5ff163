"""Takes the objects' text from the claims' own input: a column of a table, or a labelling tool's export."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.core.schema import Schema
from troth.core.table import InputTable
from troth.io import ReadOptions
from troth.io.inference.column_aliases import normalize_column_name
from troth.truth.features.reader import FeatureTable, build_feature_table, read_features

TEXT_ROLE = "text"


def get_text_column(features: Any, has_encoder: bool, options: ReadOptions) -> str | None:
    """Return the column of the claims that the arguments select as the features, or None.

    A string is a column's name unless it looks like a path. Alone, `text`, `encoder` or True selects one too.
    """
    if features is None:
        column = options.text or (TEXT_ROLE if has_encoder else None)
        return None if (column or "").lower() == "none" else column
    if features is True:
        return options.text or TEXT_ROLE
    return features if is_text_column_name(features) else None


def is_text_column_name(features: Any) -> bool:
    """Return whether `features` is a string that names a column, and not a path."""
    return (
        isinstance(features, str)
        and not {"/", os.sep, "."} & set(features)
        and features != "-"
        and (features == TEXT_ROLE or not os.path.lexists(Path(features).expanduser()))
    )


def add_text_role(schema: Schema, has_text: bool) -> Schema:
    """If `has_text`, add an optional column of text, which is found by its name or by the option `text`."""
    return replace(schema, optional_roles=(*schema.optional_roles, TEXT_ROLE)) if has_text else schema


def select_text_column(options: ReadOptions, column: str | None) -> ReadOptions:
    """Return `options` that select `column`. The default name is left out, since the ids may be under it."""
    return options if column is None else replace(options, text=None if column == TEXT_ROLE else column)


def read_claim_texts(table: InputTable) -> FeatureTable | None:
    """Return the texts of a table that was read with `add_text_role`, or None if it has none."""
    if table.documents is not None and TEXT_ROLE in table.documents.columns:
        return build_feature_table(table.documents["object"], pl.DataFrame(), table.documents[TEXT_ROLE], [])
    if TEXT_ROLE in table.roles:
        text_column = TEXT_ROLE
    elif normalize_column_name(table.metadata.get("columns", {}).get("object", "")) == TEXT_ROLE:
        text_column = "object"
    else:
        return None
    batches = (batch.rows for part in table.parts for batch in part())
    rows = pl.concat(rows.select("object", text=text_column).unique(maintain_order=True) for rows in batches)
    return build_feature_table(rows["object"], pl.DataFrame(), rows[TEXT_ROLE], [])


def require_claim_texts(table: InputTable, column: str) -> FeatureTable:
    """Return the result of `read_claim_texts`, or raise InputError if there is no text."""
    texts = read_claim_texts(table)
    if texts is None:
        raise InputError(
            f"{table.name} has no text under the name {quote_value(column)}. Name its column with "
            f"{mark_option('text', 'COLUMN')}, or give a table of texts as {mark_option('features')}."
        )
    return texts


def read_requested_features(
    features: Any, text_column: str | None, table: InputTable, options: ReadOptions
) -> FeatureTable | None:
    """Read the argument `features` or, if `get_text_column` gave a `text_column`, the text in `table`."""
    if text_column is not None:
        return require_claim_texts(table, text_column)
    return None if features is None else read_features(features, options, table.metadata.get("columns", {}))
