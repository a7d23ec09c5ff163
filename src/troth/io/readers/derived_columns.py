"""Add computed columns to a sheet: the name of its file, a constant, or a field of its JSON cells.

A *field path* is a sequence of steps, written with dots as in `annotations.0.value.*`. A step is an object's
key, a zero-based list index, or `*` for all values of an object. Without an index, a path continues into
every element of a list.
"""

import ast
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import polars as pl

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.io.dataframes import to_text_series
from troth.io.inference.ambiguity import AmbiguityError, Choice
from troth.io.inference.column_aliases import normalize_column_name
from troth.io.options import ReadOptions
from troth.io.readers.base import Chunk, ColumnSelection, Sheet

FILE_COLUMN = "(file)"  # the name of the added column that identifies the file
_LIKE_COLUMN = "(like)"  # the name of the added column of up votes
_LIST_COLUMN = "(members)"  # the temporary name under which `_ExplodedSheet` selects its list column

_QUESTION_FIELD_NAMES = ("task", "question", "field", "criterion", "aspect", "attribute", "fromname")
_FIELD_SAMPLE_CELLS = 2000  # the cells from which a field's presence and multiplicity are inferred
_FIELD_LISTING_CELLS = 100  # the cells whose field paths are listed in a message


@dataclass(frozen=True, kw_only=True)
class WrapperSheet(Sheet):
    """A view of `base` that transforms each row independently, so it has the same partitions."""

    base: Sheet

    def split_partitions(self) -> Sequence[Sheet]:
        return [replace(self, base=partition) for partition in self.base.split_partitions()]


@dataclass(frozen=True, kw_only=True)
class DerivedSheet(WrapperSheet):
    """The sheet `base` with one more column at the end, which is computed from one of its columns."""

    input_column: int  # an index into the header of `base`

    def compute_column(self, chunk: Chunk, input_cells: pl.Series) -> pl.Series:
        """Return the added column for `chunk`, given the chunk's cells of `input_column`."""
        raise NotImplementedError

    def read_sample(self, selection: ColumnSelection) -> pl.DataFrame:
        base_rows = self._allow_input_lists().read_sample(self._to_base_selection(selection))
        return self._transform_chunk(Chunk(base_rows, lambda _: self.name), selection).rows

    def iter_chunks(self, selection: ColumnSelection) -> Iterator[Chunk]:
        base_chunks = self._allow_input_lists().iter_chunks(self._to_base_selection(selection))
        return (self._transform_chunk(chunk, selection) for chunk in base_chunks)

    def _allow_input_lists(self) -> Sheet:
        """Return `base`, set to allow lists in `input_column` and wherever this sheet allows them."""
        return replace(self.base, list_columns=self.list_columns | {self.input_column})

    def _to_base_selection(self, selection: ColumnSelection) -> ColumnSelection:
        """Return `selection` with `input_column` substituted for the added column."""
        added_index = len(self.base.header)
        return {
            name: self.input_column if index == added_index else index for name, index in selection.items()
        }

    def _transform_chunk(self, chunk: Chunk, selection: ColumnSelection) -> Chunk:
        """Convert a chunk that was read from `base` to a chunk of this sheet."""
        added_names = (name for name, index in selection.items() if index == len(self.base.header))
        return chunk.assign_columns(
            **{name: self.compute_column(chunk, chunk.rows[name]) for name in added_names}
        )


@dataclass(frozen=True, kw_only=True)
class _ConstantColumnSheet(DerivedSheet):
    """Adds a column that has `value` in every row."""

    value: str

    def compute_column(self, chunk: Chunk, input_cells: pl.Series) -> pl.Series:
        return pl.repeat(self.value, len(input_cells), eager=True)


@dataclass(frozen=True, kw_only=True)
class _JsonFieldSheet(DerivedSheet):
    """Adds a column with the values at `field_path` in each JSON cell of `input_column`."""

    field_path: tuple[str, ...]
    is_multivalued: bool  # if True, each cell is a JSON list; if False, several values raise InputError

    def compute_column(self, chunk: Chunk, input_cells: pl.Series) -> pl.Series:
        values_per_row = [
            extract_field_values(_parse_json_cell(cell), self.field_path) for cell in input_cells.to_list()
        ]
        if self.is_multivalued:
            json_lists = [json.dumps(values, ensure_ascii=False) for values in values_per_row]
            return pl.Series(json_lists, dtype=pl.String).scatter(input_cells.is_null().arg_true(), None)
        has_multiple_values = pl.Series([len(values) > 1 for values in values_per_row], dtype=pl.Boolean)
        message = (
            f"contains {quote_value(self.header[-1])} more than once. "
            f"Select one by its zero-based index, as in {self.base.header[self.input_column]}.0."
        )
        chunk.raise_on_invalid(has_multiple_values, input_cells, message)
        return pl.Series([values[0] if values else None for values in values_per_row], dtype=pl.String)


@dataclass(frozen=True, kw_only=True)
class _ExplodedSheet(DerivedSheet):
    """Adds no column, but repeats each row for each element of its list in `input_column`.

    That column then holds the element, as JSON.
    """

    def _to_base_selection(self, selection: ColumnSelection) -> ColumnSelection:
        return {**selection, _LIST_COLUMN: self.input_column}

    def _transform_chunk(self, chunk: Chunk, selection: ColumnSelection) -> Chunk:
        documents = map(_parse_json_cell, chunk.rows[_LIST_COLUMN].to_list())
        lists = [document if isinstance(document, list) else [document] for document in documents]
        base_row_indices = [row_index for row_index, elements in enumerate(lists) for _ in elements]
        element_cells = pl.Series(
            [json.dumps(element, default=str) for elements in lists for element in elements], dtype=pl.String
        )
        element_columns = {
            name: element_cells for name, index in selection.items() if index == self.input_column
        }
        repeated_rows = chunk.rows.select(*selection)[pl.Series(base_row_indices, dtype=pl.UInt32)]
        return replace(
            chunk,
            rows=repeated_rows.with_columns(**element_columns),
            get_location=lambda row_index: chunk.get_location(base_row_indices[row_index]),
        )


def build_wrapper_arguments(base: Sheet, *added_names: str) -> dict[str, Any]:
    """Return the constructor arguments for a sheet that adds the columns `added_names` to `base`."""
    return {
        "name": base.name,
        "format": base.format,
        "header": (*base.header, *added_names),
        "is_explicit": base.is_explicit,
        "metadata": base.metadata,
        "base": base,
    }


def add_file_name_column(sheets: Sequence[Sheet]) -> list[Sheet]:
    """Add FILE_COLUMN to each sheet. It holds the path components that not all sheets share, without suffix.

    If those are not unique, it holds the sheet's full name.
    """
    paths = [PurePath(sheet.name.removesuffix(".gz")).with_suffix("").parts for sheet in sheets]
    common_parts = set(paths[0]).intersection(*paths)
    file_ids = ["/".join(part for part in path if part not in common_parts) or path[-1] for path in paths]
    if len(set(file_ids)) < len(file_ids):
        file_ids = [sheet.name for sheet in sheets]
    return [
        _ConstantColumnSheet(**build_wrapper_arguments(sheet, FILE_COLUMN), input_column=0, value=file_id)
        for sheet, file_id in zip(sheets, file_ids, strict=True)
    ]


def add_like_column(sheet: Sheet) -> Sheet:
    """Add a last column that has a vote of 1 in every row."""
    return _ConstantColumnSheet(**build_wrapper_arguments(sheet, _LIKE_COLUMN), input_column=0, value="1")


def add_json_field_columns(
    sheets: Sequence[Sheet], options: ReadOptions, subkey_names: Sequence[str] = ()
) -> list[Sheet]:
    """Add the nested JSON fields that `options` and the object's `subkey_names` refer to."""
    schema = options.schema
    explicit_columns = [(role, name) for role in schema.all_roles if (name := options.get_column_name(role))]
    explicit_columns += [("object", name) for name in subkey_names]
    # The value is added last, because an id inside a list expands each element to a row.
    for role, name in sorted(explicit_columns, key=lambda column: column[0] == schema.value_role):
        sheets = [add_json_field_column(sheet, name, role, options) for sheet in sheets]
    return list(sheets)


def add_json_field_column(sheet: Sheet, name: str, role: str, options: ReadOptions) -> Sheet:
    """Add the column `name`, such as `annotations.value.choice`, which the option for `role` requested.

    `name` is the name of a JSON column followed by a field path. Return `sheet` unchanged if it has the
    column `name`, or no column that is a prefix of it. If an id field occurs once in each element of a list,
    the sheet is first exploded to one row for each element.
    """
    steps = name.split(".")
    prefix_lengths = [
        length
        for length in range(1, len(steps))
        if steps[length - 1] != "*" and sheet.has_columns(".".join(steps[:length]))
    ]
    if sheet.has_columns(name) or not prefix_lengths:
        return sheet
    prefix_length = prefix_lengths[-1]
    input_column = sheet.indices_by_name[normalize_column_name(".".join(steps[:prefix_length]))][0]
    input_name = sheet.header[input_column]
    field_path = tuple(steps[prefix_length:])

    sample = replace(sheet, list_columns=frozenset({input_column})).read_sample({"cells": input_column})
    documents = [_parse_json_cell(cell) for cell in sample["cells"].head(_FIELD_SAMPLE_CELLS).to_list()]
    values_per_row = [
        values for document in documents if (values := extract_field_values(document, field_path))
    ]
    if not values_per_row:
        known_paths = _list_field_paths(documents[:_FIELD_LISTING_CELLS], input_name)
        if ".".join(step for step in (input_name, *field_path) if not step.isdecimal()) in known_paths:
            raise InputError(
                f"{sheet.name}: the field {quote_value(name, 80)} for {mark_option(role)} is null or absent "
                f"in each of the first {len(documents):,} rows. Choose a field that has values."
            )
        path_list = ", ".join(quote_value(path, 80) for path in known_paths[:20])
        hint = f" Its fields are {path_list}." if known_paths else ""
        raise InputError(f"{sheet.name} has no field {quote_value(name, 80)} for {mark_option(role)}.{hint}")

    is_multivalued = max(map(len, values_per_row)) > 1
    if role not in ("value", "vote") and is_multivalued and _are_record_lists(documents, field_path):
        exploded_sheet = _ExplodedSheet(**build_wrapper_arguments(sheet), input_column=input_column)
        return add_json_field_column(exploded_sheet, name, role, options)
    if is_multivalued and options.split is None:
        _reject_several_questions(sheet, documents, input_name, field_path, role, options)
    return _JsonFieldSheet(
        **build_wrapper_arguments(sheet, name),
        input_column=input_column,
        field_path=field_path,
        is_multivalued=is_multivalued,
    )


def _are_record_lists(documents: list[Any], field_path: Sequence[str]) -> bool:
    """Return whether the lists among `documents` hold objects with at most one value at `field_path` each."""
    elements = [element for document in documents if isinstance(document, list) for element in document]
    return bool(elements) and all(
        isinstance(element, dict) and len(extract_field_values(element, field_path)) <= 1
        for element in elements
    )


def _reject_several_questions(
    sheet: Sheet,
    documents: list[Any],
    column_name: str,
    field_path: Sequence[str],
    role: str,
    options: ReadOptions,
) -> None:
    """Raise AmbiguityError if the values at `field_path` in one cell appear to answer different questions.

    They do if they are in separate records, with a field that identifies each record within its cell and
    is the same in all cells or has a name such as `task`. Without such a field, they do if the first
    values of at least ten cells recur, and none of them occurs as a second value.
    """
    cells = [
        [
            record
            for record in document
            if isinstance(record, dict) and extract_field_values(record, field_path)
        ]
        for document in documents
        if isinstance(document, list)
    ]
    cells = [records for records in cells if len(records) > 1]

    def is_question_field(key: str) -> bool:
        keys_by_cell = [[str(record.get(key)) for record in records] for records in cells]
        is_recurring = len(set().union(*keys_by_cell)) <= max(map(len, cells)) < sum(map(len, cells))
        is_named = normalize_column_name(key).removesuffix("id") in _QUESTION_FIELD_NAMES
        return (is_recurring or is_named) and all(len(set(keys)) == len(keys) for keys in keys_by_cell)

    other_keys = [key for key in cells[0][0] if key != field_path[0]] if cells else []
    question_key = next(filter(is_question_field, map(str, other_keys)), None)
    if question_key is None:
        lists = [values for document in documents if (values := extract_field_values(document, field_path))]
        if len(lists) < 10 or min(map(len, lists)) < 2:
            return
        first_values = {values[0] for values in lists}
        if not first_values.isdisjoint(values[1] for values in lists) or len(first_values) >= len(lists) / 2:
            return

    choices: list[Choice] = [{role: ".".join((column_name, "0", *field_path))}, {"split": "none"}]
    object_role = options.schema.required_roles[:2][-1]
    object_index = sheet.find_column(*options.schema.get_column_aliases(object_role))
    inferred_name = None if object_index is None else sheet.header[object_index]
    if question_key and (object_name := options.get_column_name(object_role) or inferred_name):
        choices.insert(0, {object_role: f"{object_name},{column_name}.{question_key}"})
    raise AmbiguityError(
        f"{sheet.name}: a cell has {quote_value('.'.join((column_name, *field_path)), 80)} several times, "
        f"apparently for different questions. Add the field that identifies the question to "
        f"{mark_option(object_role)}, or select one by its zero-based index. {mark_option('split', 'none')} "
        "reads them together, as tags.",
        choices,
    )


def contains_json_objects(cells: pl.Series) -> bool:
    """Return whether most non-null cells start like a JSON object or a list of objects."""
    text = to_text_series(cells).drop_nulls()
    return text.str.contains(r"""^\[?\s*\{\s*["']""").sum() > len(text) / 2


def list_json_fields(cells: pl.Series, column_name: str) -> list[str]:
    """Return the distinct field paths in the first cells of a JSON column, prefixed with `column_name`."""
    return _list_field_paths(
        [_parse_json_cell(cell) for cell in cells.head(_FIELD_LISTING_CELLS)], column_name
    )


def _list_field_paths(documents: list[Any], column_name: str) -> list[str]:
    return list(
        dict.fromkeys(path for document in documents for path in _iter_field_paths(document, column_name))
    )


def _parse_json_cell(cell: Any) -> Any:
    """Parse text that starts with a bracket as JSON or as a Python literal; return None if both fail.

    A list is parsed element by element, and any other cell is returned unchanged.
    """
    if isinstance(cell, list):
        return list(map(_parse_json_cell, cell))
    if not isinstance(cell, str) or cell.lstrip()[:1] not in "[{":
        return cell
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(cell)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def extract_field_values(document: Any, field_path: Sequence[str]) -> list[str]:
    """Return all non-null values at `field_path` in `document`: strings as they are, and others as JSON."""
    if isinstance(document, list):
        if field_path and field_path[0].isdecimal():
            element_index = int(field_path[0])
            return extract_field_values(document[element_index : element_index + 1], field_path[1:])
        return [value for element in document for value in extract_field_values(element, field_path)]
    if field_path:
        if not isinstance(document, dict):
            return []
        children = document.values() if field_path[0] == "*" else [document.get(field_path[0])]
        return [value for child in children for value in extract_field_values(child, field_path[1:])]
    if isinstance(document, str):
        return [document.encode(errors="replace").decode()]  # replaces unpaired surrogates
    return [] if document is None else [json.dumps(document, sort_keys=True, default=str)]


def _iter_field_paths(document: Any, prefix: str) -> Iterator[str]:
    """Yield the dotted path from `prefix` to each scalar inside an object. Numeric keys become `*`."""
    if isinstance(document, list):
        for element in document:
            yield from _iter_field_paths(element, prefix)
    elif isinstance(document, dict):
        for key, child in document.items():
            yield from _iter_field_paths(child, f"{prefix}.{'*' if str(key).isdecimal() else key}")
    elif "." in prefix:
        yield prefix
