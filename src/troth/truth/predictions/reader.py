"""Reads a classifier's predictions, and aligns them with a resolution's objects and labels."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from troth.core.arrays import Floats, Ints
from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.core.id_index import get_indexer
from troth.io import ReadOptions
from troth.io.converters.numbers import parse_decimal_numbers
from troth.io.dataframes import is_pandas
from troth.io.inference.column_aliases import ALIASES_BY_ROLE
from troth.io.inference.column_roles import describe_columns
from troth.io.readers.base import Sheet
from troth.io.readers.dispatch import open_sheets
from troth.truth.diagnostics.encoding import find_indices
from troth.truth.known_answers import find_value_codes

_LONG_COLUMNS = ("object", "value", "probability")  # the long format, to which every input is converted
_PROBABILITY_ALIASES = ("probability", "prob", "proba", "confidence", "score")
_LABEL_PREFIX_PATTERN = r"(?i)^(?:p|prob|proba|probability|class|label|score)[_ ]"  # as in prob_cat
_INDEX_COLUMN = "row label"  # the name given to an unnamed pandas index
_ROUNDING_TOLERANCE = 0.02  # by which rounded probabilities may miss or exceed a total of 1


class AlignedPredictions(NamedTuple):
    """The predictions over the resolution's objects and labels, and those that only the classifier has."""

    objects: pl.Series  # sorted
    labels: pl.Series  # the resolution's labels first
    probabilities: Floats  # (n_objects, n_labels); a row of zeros for an object with no prediction


def read_predictions(
    predictions: Any,
    objects: pl.Series,
    labels: pl.Series,
    exact: bool,
    options: ReadOptions,
    require_overlap: bool = True,
) -> AlignedPredictions:
    """Read `predictions` in any supported form, and match them to the claims' `objects` and `labels`.

    If `exact` is false, labels that differ only in spelling match. Raises InputError for invalid predictions,
    and with `require_overlap` if they have none of `objects`.
    """
    rows = _parse_long_table(_read_long_table(predictions, objects, labels, exact, options))
    input_objects = rows["object"].unique(maintain_order=True)
    input_labels = rows["value"].unique(maintain_order=True)
    matched_objects = match_objects("predictions", input_objects, objects, require_overlap)
    label_codes = find_value_codes(labels, input_labels, exact)
    matched_labels = _match_ids("predictions' label", input_labels, labels, label_codes)
    all_objects = merge_objects(objects, matched_objects)
    all_labels = pl.concat([labels, matched_labels]).unique(maintain_order=True)
    object_indices = find_indices(all_objects, matched_objects)[find_indices(input_objects, rows["object"])]
    label_indices = find_indices(all_labels, matched_labels)[find_indices(input_labels, rows["value"])]
    is_duplicate = pl.Series(object_indices * len(all_labels) + label_indices).is_duplicated()
    if is_duplicate.any():
        object_id, label, _ = rows.filter(is_duplicate).row(0)
        raise InputError(
            f"{mark_option('predictions')} has two probabilities for object {quote_value(object_id)} "
            f"and label {quote_value(label)}. Remove one of them."
        )
    probabilities = np.full((len(all_objects), len(all_labels)), np.nan)
    probabilities[object_indices, label_indices] = rows["probability"]
    return AlignedPredictions(all_objects, all_labels, _fill_missing_probabilities(probabilities))


def _read_long_table(
    predictions: Any, objects: pl.Series, labels: pl.Series, exact: bool, options: ReadOptions
) -> pl.DataFrame:
    """Convert a matrix, an array of predicted labels, a table or a file to three unparsed columns."""
    if isinstance(predictions, np.ndarray):
        if predictions.dtype.kind == "f":
            return _convert_matrix(predictions, objects, labels)
        if predictions.dtype.kind in "biuU" and predictions.ndim == 1:
            return pl.DataFrame(
                {"object": np.arange(len(predictions)), "value": predictions, "probability": 1.0}
            )
    if (
        is_pandas(predictions, "DataFrame")
        and predictions.index.names == [None]
        and "object" not in predictions
    ):
        predictions = predictions.reset_index(names=_INDEX_COLUMN)
    sheets, _ = open_sheets(predictions, _LONG_COLUMNS, ReadOptions())
    return pl.concat((_read_sheet(sheet, labels, exact, options) for sheet in sheets), how="vertical_relaxed")


def _convert_matrix(matrix: Floats, objects: pl.Series, labels: pl.Series) -> pl.DataFrame:
    """Convert a matrix to the long format. Its row indices are object ids, and its columns are `labels`."""
    objects_are_row_indices = (get_indexer(pl.Series(np.arange(len(matrix))), objects) >= 0).all()
    if not objects_are_row_indices or matrix.shape[1:] != (len(labels),):
        raise InputError(
            f"{mark_option('predictions')} is an array of shape {matrix.shape}. An array needs object ids "
            f"that are its row indices, from 0, and a column for each of the {len(labels):,} labels. "
            "Otherwise pass a table with an object column."
        )
    row_indices, column_indices = np.divmod(np.arange(matrix.size), len(labels))
    return pl.DataFrame([row_indices, labels.gather(column_indices), matrix.ravel()], list(_LONG_COLUMNS))


def _read_sheet(sheet: Sheet, labels: pl.Series, exact: bool, options: ReadOptions) -> pl.DataFrame:
    """Read a sheet in the long format, with a column for each label, or with only the predicted label."""
    header = pl.Series(sheet.header, dtype=pl.String)
    is_unprefixed_label = pl.Series(find_value_codes(labels, header, exact) >= 0)
    label_names = header.zip_with(is_unprefixed_label, header.str.replace(_LABEL_PREFIX_PATTERN, ""))
    is_label_column = find_value_codes(labels, label_names, exact) >= 0
    named_columns = sheet.select_columns(
        object=(options.object or "object", *ALIASES_BY_ROLE["object"], "id", _INDEX_COLUMN),
        value=("prediction", options.value or "value", *ALIASES_BY_ROLE["value"]),
        probability=_PROBABILITY_ALIASES,
    )
    role_columns = {"object": 0} | {
        role: index for role, index in named_columns.items() if not is_label_column[index]
    }

    if is_label_column.any() and not is_label_column[role_columns["object"]]:
        candidates = [
            index
            for index in range(len(header))
            if index not in role_columns.values() and header[index] != _INDEX_COLUMN
        ]
        table = sheet.read_columns(
            {"object": role_columns["object"]} | {str(index): index for index in candidates}
        )
        label_columns = [index for index in candidates if is_label_column[index]]
        other_columns = [index for index in candidates if not is_label_column[index]]
        label_columns += _find_unclaimed_label_columns(table, label_columns, other_columns)
        label_tables = (
            table.select("object", value=pl.lit(label_names[index]), probability=str(index))
            for index in label_columns
        )
        return pl.concat(label_tables, how="vertical_relaxed")

    if "value" not in role_columns or len(set(role_columns.values())) < len(role_columns):
        raise InputError(
            f"The predictions in {sheet.name} need the columns object, value and probability, or object and "
            f"one column for each label, such as {quote_value(labels[0])}. {describe_columns(sheet)}"
        )
    probability = "probability" if "probability" in role_columns else pl.lit(1.0)
    return sheet.read_columns(role_columns).select("object", "value", probability)


def _find_unclaimed_label_columns(
    table: pl.DataFrame, label_columns: list[int], other_columns: list[int]
) -> list[int]:
    """Return those of `other_columns` that are the probabilities of labels that no source claimed.

    There are none unless `label_columns` sum to less than 1 in some row. Such a column fits within the
    remainder in every row. The columns of `table` are named by their indices.
    """
    columns = {
        index: _parse_numbers(table[str(index)]).fill_null(np.nan).to_numpy()
        for index in label_columns + other_columns
    }
    remainders = 1 - np.sum([columns[index] for index in label_columns], axis=0)
    if not (remainders > _ROUNDING_TOLERANCE).any():
        return []
    return [
        index
        for index in other_columns
        if ((columns[index] >= 0) & (columns[index] <= remainders + _ROUNDING_TOLERANCE)).all()
    ]


def _parse_numbers(cells: pl.Series) -> pl.Series:
    """Return `cells` as floats, with null where a cell is not a number."""
    if cells.dtype == pl.String:
        return parse_decimal_numbers(cells.str.strip_chars())
    return cells.cast(pl.Float64, strict=False)


def _parse_long_table(rows: pl.DataFrame) -> pl.DataFrame:
    """Name the three columns, drop incomplete rows, and parse the probabilities.

    Raises InputError if no row remains, or if a probability is not a number in [0, 1].
    """
    rows = (
        rows.rename(dict(zip(rows.columns, _LONG_COLUMNS, strict=True)))
        .with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
        .fill_nan(None)
        .drop_nulls()
    )
    if rows.is_empty():
        raise InputError(
            f"{mark_option('predictions')} is empty: no row has an object, a label and a probability."
        )
    probabilities = _parse_numbers(rows["probability"])
    is_invalid = ~probabilities.is_between(0, 1 + _ROUNDING_TOLERANCE).fill_null(False)
    if is_invalid.any():
        object_id, _, invalid_value = rows.filter(is_invalid).row(0)
        raise InputError(
            f"{mark_option('predictions')} has {quote_value(invalid_value)} for object "
            f"{quote_value(object_id)}, which is not a probability from 0 to 1. "
            "Apply a softmax to logits first."
        )
    return rows.with_columns(probability=probabilities)


def merge_objects(objects: pl.Series, matched_objects: pl.Series) -> pl.Series:
    """Return the sorted union of `objects`, which may be empty, and the result of `match_objects`."""
    return pl.concat([objects.cast(matched_objects.dtype), matched_objects]).unique().sort()


def match_objects(option: str, input_ids: pl.Series, objects: pl.Series, require_overlap: bool) -> pl.Series:
    """Return the object ids of the input `option` as the sorted `objects` spell them, and with their type."""
    if objects.is_empty():
        return input_ids
    indices = get_indexer(objects, input_ids)
    return _match_ids(f"{option}' object", input_ids, objects, indices, require_overlap)


def _match_ids(
    noun: str, input_ids: pl.Series, claim_ids: pl.Series, indices: Ints, require_overlap: bool = True
) -> pl.Series:
    """Return `input_ids` as the claims spell them. An id that the claims lack is cast to their type.

    `indices` has each input id's index in `claim_ids`, or -1. `noun` names the ids in error messages.
    """
    is_matched = indices >= 0
    if require_overlap and not is_matched.any():
        raise InputError(
            f"None of the {noun}s, such as {quote_value(input_ids[0])}, is among the claims, "
            f"which have {noun.split()[-1]}s such as {quote_value(claim_ids[0])}."
        )
    matched_ids = claim_ids.gather(np.maximum(indices, 0))
    if is_matched.all():
        return matched_ids
    cast_through_text = input_ids.dtype != claim_ids.dtype and claim_ids.dtype != pl.Boolean
    cast_ids = (input_ids.cast(pl.String) if cast_through_text else input_ids).cast(
        claim_ids.dtype, strict=False
    )
    matched_ids = matched_ids.zip_with(pl.Series(is_matched), cast_ids)
    if matched_ids.has_nulls():
        invalid_id = input_ids.filter(matched_ids.is_null())[0]
        raise InputError(
            f"The {noun} {quote_value(invalid_id)} is not of the claims' type, {claim_ids.dtype}."
        )
    return matched_ids


def _fill_missing_probabilities(probabilities: Floats) -> Floats:
    """Divide each row's remaining probability equally among its NaN cells, and normalize the rows.

    A row that is all NaN becomes zeros.
    """
    is_missing = np.isnan(probabilities)
    missing_counts = is_missing.sum(axis=1, keepdims=True)
    remainders = np.maximum(1 - np.nansum(probabilities, axis=1, keepdims=True), 0)
    fill_values = remainders / np.maximum(missing_counts, 1) * (missing_counts < probabilities.shape[1])
    probabilities = np.where(is_missing, fill_values, probabilities)
    probabilities /= np.maximum(probabilities.sum(axis=1, keepdims=True), 1e-300)
    return probabilities
