"""Read the rows of a sheet as dicts, for exports whose cells hold lists and objects."""

import ast
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePath
from typing import Any

import polars as pl

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.io.readers.base import Sheet
from troth.io.readers.files import read_bounded_stream
from troth.io.readers.in_memory import InMemorySheet
from troth.io.readers.json_parsing import JsonRecord, flatten_records, parse_json_lines
from troth.io.readers.json_reader import JsonLinesSheet, JsonRecordsSheet


def read_records(sheet: Sheet, is_required: Callable[[str], bool] = bool) -> list[JsonRecord]:
    """Return a record for each row, with at least the columns whose names satisfy `is_required`.

    Nested objects are flattened: `{"meta": {"id": 1}}` has the key `meta.id`.
    """
    if isinstance(sheet, JsonRecordsSheet):
        return sheet.records
    # The header of a JSON Lines file may lack a key that only later lines have, so the file is parsed again.
    if isinstance(sheet, JsonLinesSheet):
        with sheet.text_file.open() as stream:
            content = read_bounded_stream(stream, sheet.name, "Split it into several files.")
        return flatten_records(parse_json_lines(content, sheet.name, 1))
    selection = {name: index for index, name in enumerate(sheet.header) if is_required(name)}
    if isinstance(sheet, InMemorySheet):
        columns = [list(map(_to_builtin_type, sheet.columns[index])) for index in selection.values()]
    else:
        chunks = list(replace(sheet, list_columns=frozenset(selection.values())).iter_chunks(selection))
        columns = [[cell for chunk in chunks for cell in chunk.rows[name].to_list()] for name in selection]
    return flatten_records([dict(zip(selection, row, strict=True)) for row in zip(*columns, strict=True)])


def _to_builtin_type(cell: Any) -> Any:
    """Convert a NumPy, pandas or Polars value to a built-in type, and a missing-value object to None."""
    if isinstance(cell, dict):
        return {key: _to_builtin_type(value) for key, value in cell.items()}
    for method_name in ("tolist", "to_list"):
        if hasattr(cell, method_name):
            return getattr(cell, method_name)()
    is_missing = type(cell).__name__ in ("NAType", "NaTType") or cell != cell  # NaN is not equal to itself
    return None if is_missing else cell


def parse_nested_cell(cell: Any) -> Any:
    """Parse a list or object that was serialized as JSON or as a Python literal. Return other cells as is."""
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                cell = parse(cell)
                break
    return list(map(parse_nested_cell, cell)) if isinstance(cell, list) else cell


def format_field(value: Any) -> str | None:
    """Convert a field to text, with JSON for a list, object or Boolean and no `.0` for a whole number.

    None is returned as is. Raise UnicodeEncodeError if the text contains an unpaired surrogate.
    """
    if value is None or (type(value) is str and value.isascii()):
        return value
    if isinstance(value, list | dict | bool):
        value = json.dumps(value, ensure_ascii=False, default=str)
    elif isinstance(value, float):
        value = str(value).removesuffix(".0")
    return str(value).encode().decode()


def build_scalar_columns(records: Sequence[Mapping[str, Any]]) -> dict[str, pl.Series]:
    """Return a text column for each field of `records` that never holds a list or an object."""
    columns = {}
    for name in dict.fromkeys(name for record in records for name in record):
        cells = [record.get(name) for record in records]
        if {list, dict}.isdisjoint(map(type, cells)):
            columns[name] = pl.Series(list(map(format_field, cells)), dtype=pl.String)
    return columns


@contextmanager
def wrap_structure_errors(expected: str, location: str) -> Iterator[None]:
    """Convert the exceptions that a malformed record causes to an InputError.

    `expected` describes the structure, as in "a Prodigy task", and `location` starts the message.
    """
    try:
        yield
    except InputError:
        raise
    except (AttributeError, TypeError, ValueError, LookupError, OverflowError):
        raise InputError(f"{location}: invalid structure; expected {expected}.") from None


def resolve_field_name(name: str, fields: Sequence[str], role: str, location: str, prefix: str = "") -> str:
    """Return the element of `fields` that equals `name` with or without `prefix`, or raise InputError.

    `name` is the value of the option `role`, and `location` starts the error message.
    """
    for candidate in (name, prefix + name, name.removeprefix(prefix)):
        if candidate in fields:
            return candidate
    choices = ", ".join(map(quote_value, fields[:20]))
    raise InputError(
        f"{location} has no field {quote_value(name)}. {mark_option(role)} must be one of {choices}."
    )


def shorten_sheet_names(sheets: Sequence[Sheet]) -> list[str]:
    """Return each sheet's path without its extension and without the directories that all paths share."""
    paths = [PurePath(sheet.name.removesuffix(".gz")).with_suffix("").parts for sheet in sheets]
    directories_by_depth = zip(*(parts[:-1] for parts in paths), strict=False)
    common_depth = len(list(takewhile(lambda names: len(set(names)) == 1, directories_by_depth)))
    return ["/".join(parts[common_depth:]) for parts in paths]
