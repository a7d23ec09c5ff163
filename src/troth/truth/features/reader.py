"""Reads the argument `features`: a table, file, mapping or array with each object's numbers or text."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.core.missing_values import MISSING_NUMBER_MARKERS
from troth.io import ReadOptions
from troth.io.converters.numbers import infer_decimal_mark, is_numeric_column, normalize_number_column
from troth.io.dataframes import is_pandas, to_text_series
from troth.io.inference.column_aliases import ALIASES_BY_ROLE, GROUND_TRUTH_ALIASES, normalize_column_name
from troth.io.inference.column_roles import describe_columns, get_column_index
from troth.io.inference.composite_keys import get_subkey_columns, join_key_columns
from troth.io.readers.base import REPEATED_HEADER_REASON, Chunk, Sheet
from troth.io.readers.dispatch import open_sheets
from troth.io.readers.in_memory import InMemorySheet, open_in_memory
from troth.io.readers.parquet import ParquetSheet

_ROLES = ("object", "text")  # of rows that have no column names
_INDEX_NAMES = ("", "unnamed0", "indexlevel0")  # normalized; as pandas writes an index that has no name
# Columns that hold a claim or the truth. As features they would give the classifier the answer.
_ANSWER_NAMES = ("source", "value", "label", *GROUND_TRUTH_ALIASES)
_VECTOR_PATTERN = r"^\s*\[[-+.,\seE0-9]*[0-9][-+.,\seE0-9]*\]\s*$"  # a list of numbers, written as text
_SAMPLE_ROWS = 1000  # from which a column's type is inferred


class FeatureTable(NamedTuple):
    """A row for each object that has a number or a text."""

    objects: pl.Series  # distinct, as the input spells them
    numbers: pl.DataFrame  # float columns with null for a missing value; it may have no columns
    texts: pl.Series | None  # null for an object with no text
    ignored_columns: list[str]
    empty_objects: pl.Series = (
        pl.Series()
    )  # distinct ids of the rows that have neither; they need answers too

    def select_rows(self, rows: Any) -> "FeatureTable":
        return self._replace(
            objects=self.objects[rows],
            numbers=self.numbers[rows] if self.numbers.width else self.numbers,
            texts=None if self.texts is None else self.texts[rows],
        )


def read_features(data: Any, options: ReadOptions, claim_columns: Mapping[str, str]) -> FeatureTable:
    """Read `data`, and raise InputError if it has no features or gives an object two different values.

    `options.text` may name the text column. `claim_columns` are the names by role of the claims' columns.
    """
    sheets, _ = open_sheets(_convert_to_table(data), _ROLES, ReadOptions())
    tables = [_read_sheet(sheet, options, claim_columns) for sheet in sheets]
    first = tables[0]
    for sheet, table in zip(sheets, tables, strict=True):
        if table.numbers.columns != first.numbers.columns or (table.texts is None) != (first.texts is None):
            raise InputError(f"The features in {sheet.name} have other columns than {sheets[0].name}.")
    texts = [table.texts for table in tables if table.texts is not None]
    return build_feature_table(
        pl.concat([table.objects for table in tables]),
        pl.concat([table.numbers for table in tables], how="vertical_relaxed"),
        pl.concat(texts) if texts else None,
        first.ignored_columns,
    )


def build_feature_table(
    objects: pl.Series, numbers: pl.DataFrame, texts: pl.Series | None, ignored_columns: list[str]
) -> FeatureTable:
    """Trim the ids and texts, and drop the rows that are empty or repeated."""
    if objects.dtype == pl.String:
        objects = objects.str.strip_chars().replace("", None)
    if texts is not None:
        texts = to_text_series(texts).str.strip_chars().replace("", None).alias("text")
    table = FeatureTable(objects, numbers, texts, ignored_columns)
    values = numbers if texts is None else pl.DataFrame([*numbers, texts])
    is_used = objects.is_not_null()
    if all(column.has_nulls() for column in values):
        is_used &= values.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if not is_used.any():
        raise InputError(f"{mark_option('features')} is empty: no row has an object and a number or a text.")
    if is_used.all() and not objects.is_duplicated().any():
        return table

    rows = is_used.arg_true()
    used_objects = objects.gather(rows)
    first_rows = pl.DataFrame({"row": rows, "object": used_objects}).select(pl.first("row").over("object"))[
        "row"
    ]
    for column in values:
        is_conflict = column.gather(rows).ne_missing(column.gather(first_rows))
        if is_conflict.any():
            raise InputError(
                f"{mark_option('features')} has two values in the column {quote_value(column.name)} for "
                f"object {quote_value(used_objects.filter(is_conflict)[0])}. A feature describes an object, "
                "so remove that column or one of the rows."
            )
    empty_objects = objects.filter(~is_used).drop_nulls().unique(maintain_order=True)
    return table.select_rows(rows.filter(rows == first_rows))._replace(empty_objects=empty_objects)


def _convert_to_table(data: Any) -> Any:
    """Add the column `object` to an array, a mapping by object, or pandas data with the ids in its index."""
    if isinstance(data, np.ndarray) and not data.dtype.names:
        if data.ndim not in (1, 2) or not data.size:
            raise InputError(
                f"{mark_option('features')} is an array of shape {data.shape}. "
                "It needs a row for each object, whose id is the row's index."
            )
        return {"object": np.arange(len(data)), "feature": data}
    if hasattr(data, "tocoo"):
        raise InputError(f"{mark_option('features')} is a sparse matrix. Pass a dense array, or the text.")
    if isinstance(data, Mapping) and data:
        is_columns = any(normalize_column_name(str(key)) in _list_object_names({}) for key in data)
        if not is_columns or isinstance(next(iter(data.values())), str):
            return {"object": list(data), "feature": list(data.values())}
    if is_pandas(data, "Series"):
        return {"object": data.index.to_series(), "feature": data}
    if is_pandas(data, "DataFrame") and data.index.names == [None]:
        return data.reset_index(names="", allow_duplicates=True)
    return data


def _list_object_names(claim_columns: Mapping[str, str]) -> list[str]:
    """Return the names under which the column of ids is looked up, best first."""
    claims_name = claim_columns.get("object", "object").split(",")[0]
    return ["object", claims_name, "id", *(name for name in ALIASES_BY_ROLE["object"] if name != "text")]


def _select_key_columns(sheet: Sheet, claim_columns: Mapping[str, str]) -> dict[str, int]:
    """Return the column of ids as `object`, with the further columns of a composite key if it has them."""
    index = sheet.find_column(*_list_object_names(claim_columns), *_INDEX_NAMES)
    if index is None:
        raise InputError(
            f"The features in {sheet.name} need a column 'object' with the ids of the claims' objects. "
            f"{describe_columns(sheet)}"
        )
    subkey_names = claim_columns.get("object", "").split(",")[1:]
    return {"object": index} | get_subkey_columns(sheet, list(filter(sheet.has_columns, subkey_names)))


def _read_sheet(sheet: Sheet, options: ReadOptions, claim_columns: Mapping[str, str]) -> FeatureTable:
    """Read every row of `sheet`. A column that is neither numeric nor the text is ignored."""
    if isinstance(sheet, ParquetSheet):  # its reader would convert every number to text
        sheet = replace(open_in_memory(sheet.read_typed_table(), _ROLES, ReadOptions()), name=sheet.name)
    elif not sheet.is_in_memory:
        sheet = replace(sheet, list_columns=frozenset(range(len(sheet.header))))
    selection = _select_key_columns(sheet, claim_columns)
    text_index = get_column_index(sheet, options.text, "text") if options.text else sheet.find_column("text")
    excluded_names = {*_INDEX_NAMES, *_ANSWER_NAMES}
    excluded_names.update(
        normalize_column_name(claim_columns.get(role, "")) for role in ("source", "value", "time")
    )
    unassigned = [
        index for index in range(len(sheet.header)) if index not in (*selection.values(), text_index)
    ]
    candidates = [
        index for index in unassigned if normalize_column_name(sheet.header[index]) not in excluded_names
    ]

    vector_indices, numeric_indices = _find_numeric_columns(sheet, candidates)
    if text_index is None and len(candidates) == 1 and not vector_indices and not numeric_indices:
        text_index = candidates[0]
    if text_index is None and not vector_indices and not numeric_indices:
        raise InputError(
            f"The features in {sheet.name} need numeric columns, or a column 'text'. "
            f"{describe_columns(sheet)} To select the text, set {mark_option('text', 'COLUMN')}."
        )
    if text_index is not None:
        selection["text"] = text_index
    number_selection = {str(index): index for index in numeric_indices}
    decimal_mark = infer_decimal_mark(sheet, number_selection, options) if number_selection else None
    rows = pl.concat(
        _convert_chunk(chunk, sheet, number_selection, decimal_mark)
        for chunk in sheet.iter_chunks(selection | number_selection)
    )
    numbers = [rows[name].alias(sheet.header[index]) for name, index in number_selection.items()]
    for index in vector_indices:
        numbers += _read_vector_column(sheet, index)
    if len({column.name for column in numbers}) < len(numbers):
        raise InputError(f"The features in {sheet.name} have two columns with the same name.")
    used_indices = {text_index, *vector_indices, *numeric_indices}
    ignored_names = [sheet.header[index] for index in unassigned if index not in used_indices]
    texts = rows.get_column("text", default=None)
    return FeatureTable(rows["object"], pl.DataFrame(numbers), texts, list(filter(None, ignored_names)))


def _find_numeric_columns(sheet: Sheet, candidates: list[int]) -> tuple[list[int], list[int]]:
    """Return the indices among `candidates` of the columns of vectors, and of the columns of numbers."""
    vector_indices = [index for index in candidates if _has_vector_objects(sheet, index)]
    selection = {str(index): index for index in candidates if index not in vector_indices}
    if not selection:
        return vector_indices, []
    # One sample of all columns, since a file's reader parses whole rows for any selection.
    sample = open_in_memory(sheet.read_sample(selection).head(_SAMPLE_ROWS), _ROLES, ReadOptions())
    numeric_indices = []
    for sample_index, (index, cells) in enumerate(zip(selection.values(), sample.columns, strict=True)):
        if cells.dtype == pl.List:
            if cells.list.first().cast(pl.Float64, strict=False).count():
                vector_indices.append(index)
        elif cells.dtype == pl.String and cells.str.contains(_VECTOR_PATTERN).any():
            vector_indices.append(index)
        elif cells.dtype == pl.Boolean or is_numeric_column(sample, sample_index):
            numeric_indices.append(index)
    return vector_indices, numeric_indices


def _has_vector_objects(sheet: Sheet, index: int) -> bool:
    """Return whether a column in memory has lists or arrays as its cells."""
    if not isinstance(sheet, InMemorySheet):
        return False
    first_cells = sheet.limit_rows(1).columns[index]  # type: ignore[attr-defined]
    return any(isinstance(cell, list | tuple | np.ndarray | pl.Series) for cell in first_cells)


def _convert_chunk(
    chunk: Chunk, sheet: Sheet, number_selection: Mapping[str, int], decimal_mark: str | None
) -> pl.DataFrame:
    """Join the key columns and parse the numbers. Raise InputError for a malformed row or cell."""
    for reason in chunk.dropped.keys() - {REPEATED_HEADER_REASON}:
        raise InputError(f"{sheet.name} has a row with {reason}.")
    chunk = join_key_columns(chunk, "object")
    columns = chunk.rows.to_dict()
    for name, cells in columns.items():
        if cells.dtype == pl.List:  # as JSON can have; a text's parts are joined, and a number is rejected
            columns[name] = cells.list.join(" ")
    for name, index in number_selection.items():
        cells = columns[name]
        message = f"is not a finite number, unlike the rest of the column {quote_value(sheet.header[index])}."
        numbers = cells if cells.dtype.is_float() else cells.cast(pl.Float64, strict=False)
        if cells.dtype == pl.String and (decimal_mark or numbers.null_count() > cells.null_count()):
            column_chunk = replace(chunk, rows=cells.to_frame())
            text = normalize_number_column(column_chunk, name, decimal_mark).rows[name].str.strip_chars()
            numbers = text.cast(pl.Float64, strict=False)
            is_missing = text.str.to_lowercase().is_in(MISSING_NUMBER_MARKERS)
            chunk.raise_on_invalid(numbers.is_null() & ~is_missing, cells, message)
        if not np.isfinite(float(numbers.sum())):
            chunk.raise_on_invalid(numbers.is_infinite(), cells, message)
            numbers = numbers.fill_nan(None)
        columns[name] = numbers
    return pl.DataFrame(columns)


def _read_vector_column(sheet: Sheet, index: int) -> Iterator[pl.Series]:
    """Yield a column `NAME_0`, `NAME_1` and so on for each element of the vectors in the column `index`."""
    name = sheet.header[index]
    try:
        if isinstance(sheet, InMemorySheet) and _has_vector_objects(sheet, index):
            cells = sheet.columns[index]
        else:
            cells = sheet.read_columns({"cells": index})["cells"]
            if cells.dtype == pl.String:
                cells = cells.str.extract_all(r"[^\[\],\s]+")
            cells = cells.cast(pl.List(pl.Float64))
        if isinstance(cells, pl.Series) and cells.dtype == pl.List:
            cells = cells.list.to_array(len(cells[0]))
        matrix = np.asarray(cells if isinstance(cells, pl.Series | np.ndarray) else list(cells))
        matrix = matrix if matrix.dtype == np.float32 else matrix.astype(float, copy=False)
        if matrix.ndim != 2 or np.isinf(matrix).any():
            raise ValueError(matrix.shape)
    except (ValueError, TypeError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"The features in {sheet.name} need a list of finite numbers, of the same length, in every row "
            f"of the column {quote_value(name)}."
        ) from error
    names = [f"{name}_{element}" for element in range(matrix.shape[1])]
    yield from pl.DataFrame(matrix, names, orient="row", nan_to_null=True)
