"""Convert rows that list an object's annotators in one cell, and their labels in order in another."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from troth.core.errors import InputError
from troth.core.formatting import quote_value
from troth.core.schema import PERSON_ALIASES
from troth.io.importers.converted import RECORD_INDEX_COLUMN, Conversion, build_converted_sheet
from troth.io.importers.records import build_scalar_columns, format_field, parse_nested_cell, read_records
from troth.io.inference.column_aliases import normalize_column_name
from troth.io.options import ReadOptions
from troth.io.readers.base import Sheet

# The normalized names of a column that lists several annotators.
_PLURAL_SOURCE_NAME = re.compile(
    rf"({PERSON_ALIASES.replace(' ', '|')}|source|voter)(s|ids|sid|sids|names|list|idlist)"
)
_DELIMITERS = ",;|"
_SAMPLED_CELLS = 100
_MAX_INSPECTED_SHEETS = 5  # bounds the cost of detection for a directory of many files


def convert_parallel_lists(sheets: Sequence[Sheet], options: ReadOptions) -> Conversion | None:
    """Return a row for each annotator of each record, or None if no sheet has a column of annotator lists."""
    layout = next(
        filter(None, (_detect_layout(sheet, options) for sheet in sheets[:_MAX_INSPECTED_SHEETS])), None
    )
    if layout is None:
        return None
    source_name, value_name, _ = layout
    sheets = [sheet for sheet in sheets if {source_name, value_name} <= set(sheet.header)]
    source_role, object_role, value_role = options.schema.triple_roles
    first_sheet = sheets[0]
    keywords = {source_role: source_name, value_role: value_name}
    # A JSON object of records is opened with their keys in an unnamed first column.
    if (
        first_sheet.format == "json"
        and first_sheet.header[0] == ""
        and not options.get_column_name(object_role)
    ):
        keywords[object_role] = "(key)"
    return [_explode_lists(sheet, *layout) for sheet in sheets], options.merge_keywords(keywords)


def _detect_layout(sheet: Sheet, options: ReadOptions) -> tuple[str, str, str | None] | None:
    """Return the columns of the annotators and of the labels, and the delimiter if the lists are plain text.

    Each column is named by an option, or is the only one with a plural name of its role. Plain text is split
    only under a plural name, since a single id may contain a comma.
    """
    source_role, _, value_role = options.schema.triple_roles
    value_names = {f"{alias}s" for alias in options.schema.get_column_aliases(value_role)}
    source_indices = _find_candidates(
        sheet,
        options.get_column_name(source_role),
        [name for name in sheet.indices_by_name if _PLURAL_SOURCE_NAME.fullmatch(name)],
    )
    value_indices = _find_candidates(sheet, options.get_column_name(value_role), sorted(value_names))
    if len(source_indices) != 1 or len(value_indices) != 1:
        return None
    source_name = sheet.header[source_indices[0]]
    sample = replace(sheet, list_columns=frozenset(source_indices)).read_sample({"cells": source_indices[0]})
    cells = [parse_nested_cell(cell) for cell in sample["cells"].drop_nulls().head(_SAMPLED_CELLS).to_list()]
    if any(isinstance(cell, list) and not any(isinstance(item, dict) for item in cell) for cell in cells):
        return source_name, sheet.header[value_indices[0]], None
    if _PLURAL_SOURCE_NAME.fullmatch(normalize_column_name(source_name)):
        texts = [cell for cell in cells if isinstance(cell, str)]
        delimiter = max(_DELIMITERS, key=lambda candidate: sum(candidate in text for text in texts))
        if any(delimiter in text for text in texts):
            return source_name, sheet.header[value_indices[0]], delimiter
    return None


def _find_candidates(sheet: Sheet, specified_name: str | None, default_names: Sequence[str]) -> list[int]:
    names = default_names if specified_name is None else [normalize_column_name(specified_name)]
    return [index for name in names for index in sheet.indices_by_name.get(name, ())]


def _explode_lists(sheet: Sheet, source_name: str, value_name: str, delimiter: str | None) -> Sheet:
    """Repeat each record for each annotator. Raise InputError if its two lists differ in length."""
    records = read_records(sheet, lambda _: True)
    record_indices = []
    all_sources = []
    all_values = []
    dropped = Counter[str]()
    for record_index, record in enumerate(records):
        sources, values = (_split_cell(record.get(name), delimiter) for name in (source_name, value_name))
        if len(sources) != len(values):
            raise InputError(
                f"{sheet.name}, record {record_index + 1}: {quote_value(source_name)} has {len(sources)} "
                f"elements, and {quote_value(value_name)} has {len(values)}. The lengths must be equal."
            )
        dropped["record with no annotator"] += not sources
        record_indices += [record_index] * len(sources)
        all_sources += sources
        all_values += values
    indices = pl.Series(record_indices, dtype=pl.UInt32)
    columns = {
        name or "(key)": cells.gather(indices) for name, cells in build_scalar_columns(records).items()
    }
    columns[source_name] = pl.Series(map(format_field, all_sources), dtype=pl.String)
    columns[value_name] = pl.Series(map(format_field, all_values), dtype=pl.String)
    return build_converted_sheet(
        sheet, "parallel-lists", pl.DataFrame(columns | {RECORD_INDEX_COLUMN: indices}), dropped
    )


def _split_cell(cell: Any, delimiter: str | None) -> list[Any]:
    """Return the elements of a list, of a list literal, or of text with `delimiter`."""
    cell = parse_nested_cell(cell)
    if isinstance(cell, list):
        return cell
    if cell is None or cell == "":
        return []
    return [element.strip() for element in str(cell).split(delimiter)] if delimiter else [cell]
