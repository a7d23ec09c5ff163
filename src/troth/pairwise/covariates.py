"""Reads covariates: amounts, such as an answer's length, that a comparison has for each of its two sides.

A method sees a covariate as (left - right) / (left + right), as in Chatbot Arena's style control (Li,
Angelopoulos and Chiang, 2024). That does not depend on the unit, and bounds the leverage of one row.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from troth.core.arrays import Floats, iter_slices
from troth.core.errors import InputError, LimitError, mark_option
from troth.core.formatting import quote_value
from troth.core.id_encoding import Columns
from troth.core.schema import Schema
from troth.core.table import InputTable, RowBatch, TablePart
from troth.io import ReadOptions
from troth.io.layouts.answer_length import add_length_column
from troth.io.readers.base import Sheet

MAX_COVARIATES = 20  # each is held in memory for every comparison
_BLOCK_ROWS = 1 << 14  # rows divided at a time, so that the temporary arrays stay in the CPU cache
_SIDE_LABELS = (("left", "right"), ("a", "b"), ("1", "2"))  # as in `length_a` and `length_b`
_WORD_PATTERN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+")  # splits `model_b`, `modelB` and `model2`
_TEXT_COLUMN_STEMS = ("response", "answer", "output", "completion", "text", "conversation")
_WINNER_LOSER_LABELS = (("winner", "loser"), ("chosen", "rejected"))


def parse_covariate_names(covariates: str | Iterable[str] | None) -> tuple[str, ...]:
    """Return the distinct names in `covariates`. A string may list several, separated by commas."""
    entries = [covariates] if isinstance(covariates, str) else () if covariates is None else covariates
    if isinstance(entries, Iterator):
        entries = list(entries)  # the check below would consume it
    if not isinstance(entries, Iterable) or not all(isinstance(entry, str) for entry in entries):
        raise InputError(
            f"{mark_option('covariates')} must be a list of names, such as length; "
            f"got {quote_value(covariates)}."
        )
    names = dict.fromkeys(name.strip().lower() for entry in entries for name in entry.split(","))
    names.pop("", None)
    if len(names) > MAX_COVARIATES:
        raise LimitError(
            f"{mark_option('covariates')} has {len(names)} names; the limit is {MAX_COVARIATES}."
        )
    return tuple(names)


def list_covariate_roles(names: Iterable[str]) -> tuple[str, ...]:
    """Return the roles of the left and the right column of each covariate."""
    return tuple(f"{side}_{name}" for name in names for side in ("left", "right"))


def add_covariate_roles(schema: Schema, names: Iterable[str]) -> Schema:
    roles = list_covariate_roles(names)
    return replace(
        schema, optional_roles=schema.optional_roles + roles, numeric_roles=schema.numeric_roles + roles
    )


def select_covariate_columns(
    sheets: list[Sheet], options: ReadOptions, names: Iterable[str], lists_winner_first: bool
) -> tuple[list[Sheet], ReadOptions]:
    """Return options that name each covariate's two columns, and the sheets with any derived length.

    A covariate whose columns are not found is left to an importer, or to `validate_covariates`.
    """
    first_sheet = next((sheet for sheet in sheets if sheet.is_explicit), sheets[0])
    side_labels = _WINNER_LOSER_LABELS if lists_winner_first else _orient_side_labels(options)
    for name in names:
        roles = list_covariate_roles([name])
        if any(map(options.get_column_name, roles)):
            continue
        column_names = _find_side_columns(first_sheet, name, [name], side_labels)
        if column_names is None and name == "length":
            text_names = _find_side_columns(first_sheet, name, _TEXT_COLUMN_STEMS, side_labels)
            if text_names is None:
                continue
            column_names = [f"(length of {text_name})" for text_name in text_names]
            for text_name, column_name in zip(text_names, column_names, strict=True):
                sheets = [add_length_column(sheet, text_name, column_name) for sheet in sheets]
        if column_names is not None:
            options = options.merge_keywords(dict(zip(roles, column_names, strict=True)))
    return sheets, options


def _orient_side_labels(options: ReadOptions) -> Iterable[tuple[str, str]]:
    """Return the labels of the left and the right side. With left="model_b", `length_b` is on the left."""
    left_words, right_words = (
        _WORD_PATTERN.findall(options.get_column_name(side) or "") for side in ("left", "right")
    )
    return [
        (second, first)
        if second in map(str.lower, left_words) or first in map(str.lower, right_words)
        else (first, second)
        for first, second in _SIDE_LABELS
    ]


def _find_side_columns(
    sheet: Sheet, covariate_name: str, stems: Iterable[str], side_labels: Iterable[tuple[str, str]]
) -> list[str] | None:
    """Return the only two columns that are named by one of `stems` and the label of each side, or None."""
    candidates = [
        [sheet.header[sheet.find_column(name) or 0] for name in names]
        for stem in stems
        for labels in side_labels
        for names in ([f"{label}_{stem}" for label in labels], [f"{stem}_{label}" for label in labels])
        if sheet.has_columns(*names)
    ]
    if len(candidates) > 1:
        first, second = (" and ".join(map(quote_value, names)) for names in candidates[:2])
        raise InputError(
            f"In {sheet.name}, the covariate {quote_value(covariate_name)} could come from {first}, "
            f"or from {second}. Keep one pair of these columns."
        )
    return candidates[0] if candidates else None


def validate_covariates(table: InputTable, names: Iterable[str]) -> InputTable:
    """Raise InputError if a covariate lacks a column. Return a table that checks its values as it reads."""
    for name in names:
        left_role, right_role = list_covariate_roles([name])
        if left_role not in table.roles or right_role not in table.roles:
            alternative = ", or the answers' text in response_a and response_b" if name == "length" else ""
            raise InputError(
                f"The covariate {quote_value(name)} needs the numeric columns {quote_value(left_role)} and "
                f"{quote_value(right_role)}{alternative}. {table.name} has no such pair of columns."
            )
    roles = list_covariate_roles(names)
    return replace(table, parts=[partial(_iter_validated_batches, part, roles) for part in table.parts])


def _iter_validated_batches(part: TablePart, roles: tuple[str, ...]) -> Iterator[RowBatch]:
    """Yield the batches of `part`, or raise InputError if a verdict has an empty or negative covariate."""
    for batch in part():
        for role in roles:
            values = batch.rows[role].to_numpy()
            if values.min(initial=0) >= 0 and values.max(initial=0) < np.inf:  # NaN fails both
                continue
            is_valid = np.isfinite(values) & (values >= 0)
            has_verdict = batch.rows["winner"].cast(pl.String).fill_null("").str.strip_chars() != ""
            for row_index in np.flatnonzero(~is_valid & has_verdict.to_numpy())[:1].tolist():
                value = "empty" if np.isnan(values[row_index]) else f"{values[row_index]:g}"
                raise InputError(
                    f"{(batch.get_location or str)(row_index)}: {quote_value(role)} is {value}. "
                    "A covariate must be an amount of at least 0, such as a length or a count."
                )
        yield batch


def compute_relative_differences(columns: Columns, names: tuple[str, ...]) -> Floats:
    """Return (n_covariates, n_rows), in float32: (left - right) / (left + right), or 0 if both are 0."""
    differences = np.zeros((len(names), len(columns["outcome"])), np.float32)
    for row, name in zip(differences, names, strict=True):
        left_values, right_values = (columns.pop(role) for role in list_covariate_roles([name]))
        for block in iter_slices(len(row), _BLOCK_ROWS):
            totals = left_values[block] + right_values[block] + np.finfo(float).tiny
            row[block] = (left_values[block] - right_values[block]) / totals
    return differences
