"""Read long tables, which have one row for each claim, vote or comparison."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from troth.core.schema import Schema
from troth.core.table import InputTable, RowBatch
from troth.io.converters.cell_format import CellFormat
from troth.io.converters.forecasts import infer_forecast_scale, parse_forecast_shares
from troth.io.converters.lists import contains_lists
from troth.io.converters.numbers import infer_decimal_mark, is_numeric_column
from troth.io.converters.timestamps import infer_date_order, is_time_column
from troth.io.importers.converted import ConvertedSheet
from troth.io.inference.column_aliases import normalize_column_name
from troth.io.inference.column_roles import find_role_columns, list_unused_columns
from troth.io.inference.composite_keys import (
    get_subkey_columns,
    infer_subkey_names,
    join_key_columns,
    split_composite_key,
)
from troth.io.inference.duplicate_keys import find_separating_choices
from troth.io.inference.role_selection import require_columns, select_role_columns
from troth.io.inference.role_validation import validate_selection
from troth.io.inference.row_sample import RowSample
from troth.io.layouts.item_attributes import (
    ITEM_ATTRIBUTE_ROLES,
    merge_item_attributes,
    read_item_attributes,
)
from troth.io.options import ReadOptions
from troth.io.readers.base import ColumnSelection, Sheet
from troth.io.readers.derived_columns import (
    FILE_COLUMN,
    add_file_name_column,
    add_json_field_columns,
    add_like_column,
)
from troth.io.readers.row_transforms import apply_row_options

_Header = tuple[str, ...]
_SheetSelections = list[tuple[Sheet, dict[str, int]]]  # each sheet, with the column index of each role

_LIKE_METADATA_NAMES = {"id", "likeid", "updatedat"}  # normalized names of columns that cannot hold a vote
_MAX_LISTED_IGNORED_COLUMNS = 100  # in the summary
_MAX_INSPECTED_SHEETS = 20  # bounds the cost of inference for a directory of many files


def read_long_table(sheets: Sequence[Sheet], schema: Schema, options: ReadOptions) -> InputTable:
    """Infer the columns and cell formats of `sheets`, and return a table that reads their rows lazily.

    The sheets may have different headers. The table's metadata records what was inferred.
    """
    id_roles = schema.required_roles[:2]
    object_role = id_roles[-1]
    value_role = schema.value_role
    subkey_names: list[str] = []
    is_object_inferred = options.get_column_name(object_role) is None
    if object_role in ("object", "item"):
        options, subkey_names = split_composite_key(sheets[0], options, object_role)
    metadata: dict[str, Any] = {"format": sheets[0].format}
    sheets = _add_derived_columns(apply_row_options(sheets, options), subkey_names, options)
    if value_role == "vote" and all(_is_like_table(sheet, options) for sheet in sheets):
        sheets = [add_like_column(sheet) for sheet in sheets]
        options = options.merge_keywords({"vote": sheets[0].header[-1]})

    # Columns are selected once for each distinct header.
    sheets_by_header: dict[_Header, list[Sheet]] = {}
    for sheet in sheets:
        sheets_by_header.setdefault(sheet.header, []).append(sheet)
    selections = {
        header: _select_columns(group, subkey_names, options, metadata)
        for header, group in sheets_by_header.items()
    }
    # A table of tags, spans or boxes has several rows for each source and object.
    has_unique_key = schema.key_roles == id_roles and not any(
        selection.keys() & schema.numeric_roles for selection in selections.values()
    )
    if object_role == "object" and is_object_inferred:
        subkey_names = _infer_first_subkeys(sheets_by_header, selections, options)
    selections = {
        header: selection | get_subkey_columns(sheets_by_header[header][0], subkey_names, object_role)
        for header, selection in selections.items()
    }
    if len(id_roles) == 2:  # a table of true values has no source, and takes no options
        for header, selection in selections.items():
            is_export = isinstance(sheets_by_header[header][0], ConvertedSheet)
            validate_selection(sheets_by_header[header], selection, options, is_export)
    sheet_selections, list_roles = _detect_list_roles(
        [(sheet, dict(selections[sheet.header])) for sheet in sheets], schema
    )
    # The iteration is reversed so that the first header provides each role's name.
    column_names = {
        role: header[selection[role]]
        for header, selection in reversed(selections.items())
        for role in schema.all_roles
        if role in selection
    }
    metadata |= {
        "columns": column_names | {object_role: ",".join([column_names[object_role], *subkey_names])},
        "split": options.split,
        "objects_split_by": subkey_names or None,
        "ignored_columns": [
            *sheets[0].metadata.get("ignored_columns", ()),
            *_list_ignored_names(selections, sheets),
        ]
        or None,
    }

    item_attributes = []
    for sheet, selection in sheet_selections:
        if "item" in selection:
            item_attributes += read_item_attributes(sheet, selection)
            for role in selection.keys() & ITEM_ATTRIBUTE_ROLES:
                del selection[role]  # the batches do not include it
    decimal_marks = [
        infer_decimal_mark(sheet, {value_role: selection[value_role]}, options)
        if value_role in selection and value_role not in list_roles
        else None
        for sheet, selection in sheet_selections
    ]
    date_order = infer_date_order(sheet_selections, id_roles, options)
    forecast_scale = infer_forecast_scale(sheet_selections)
    metadata |= {"decimal": next(filter(None, decimal_marks), None), "date_order": date_order}

    roles = tuple(
        role for role in schema.all_roles if any(role in selection for _, selection in sheet_selections)
    )
    parts = []
    for (sheet, selection), decimal_mark in zip(sheet_selections, decimal_marks, strict=True):
        cell_format = CellFormat(
            value_role, options.abstain, decimal_mark, date_order, schema.numeric_roles, list_roles
        )
        parts += [
            partial(_iter_long_batches, partition, selection, object_role, roles, cell_format, forecast_scale)
            for partition in sheet.split_partitions()
        ]
    # Duplicate votes indicate a wrong mapping only if an unused column could distinguish them.
    may_be_misread = object_role == "object" or any(
        len(header) > len(selection) for header, selection in selections.items()
    )
    # With these options, the times order the duplicates whatever the unused columns hold.
    trusts_times = "time" in column_names and (options.time or not is_object_inferred)
    first_header = sheets[0].header
    find_choices = partial(
        find_separating_choices, sheets_by_header[first_header], selections[first_header], options
    )
    return InputTable(
        parts,
        metadata,
        items=merge_item_attributes(item_attributes),
        roles=roles,
        list_roles=list_roles,
        rejects_duplicates=(has_unique_key or bool(list_roles))
        and may_be_misread
        and not options.uses_row_order,
        has_explicit_time=options.time is not None,
        find_separating_choices=find_choices if has_unique_key and not trusts_times else None,
    )


def _list_ignored_names(selections: Mapping[_Header, ColumnSelection], sheets: Sequence[Sheet]) -> list[str]:
    """Return the first column names that have no role, and that no converter or selected field reads."""
    converted_names = {name for sheet in sheets for name in sheet.metadata.get("converted_columns", ())}
    names: dict[str, None] = {}
    for header, selection in selections.items():
        used_names = {header[index] for index in selection.values()}
        used_names |= {name.partition(".")[0] for name in used_names} | converted_names
        names |= dict.fromkeys(name for name in header if name and name not in used_names)
    return list(names)[:_MAX_LISTED_IGNORED_COLUMNS]


def _infer_first_subkeys(
    sheets_by_header: Mapping[_Header, Sequence[Sheet]],
    selections: Mapping[_Header, ColumnSelection],
    options: ReadOptions,
) -> list[str]:
    """Return the names of the inferred subkeys of the first header that has any."""
    for header, selection in selections.items():
        sheets = sheets_by_header[header]
        unused_indices = list_unused_columns(sheets[0], selection, options)
        if names := infer_subkey_names(sheets, selection["object"], selection.get("source"), unused_indices):
            return names
    return []


def _add_derived_columns(
    sheets: Sequence[Sheet], subkey_names: list[str], options: ReadOptions
) -> Sequence[Sheet]:
    """Add the nested JSON fields that `options` names, and the file name if each file is one source."""
    schema = options.schema
    source_role = schema.required_roles[0]
    sheets = add_json_field_columns(sheets, options, subkey_names)
    if sheets[0].is_in_memory or source_role not in ("source", "voter"):
        return sheets
    source_name = options.get_column_name(source_role)
    if source_name is None:
        files_are_sources = (
            len(sheets) > 1
            and not any(source_role in find_role_columns(sheet, schema, options) for sheet in sheets)
            and _has_one_file_per_source(sheets[:_MAX_INSPECTED_SHEETS], subkey_names, options)
        )
    else:
        files_are_sources = source_name == FILE_COLUMN
    return add_file_name_column(sheets) if files_are_sources else sheets


def _is_like_table(sheet: Sheet, options: ReadOptions) -> bool:
    """Return whether the sheet has a voter and an item, and no column that could hold a vote."""
    selection = find_role_columns(sheet, options.schema, options)
    unused_indices = list_unused_columns(sheet, selection, options)
    unused_names = {normalize_column_name(sheet.header[index]) for index in unused_indices}
    present_roles = selection.keys() & options.schema.required_roles
    return present_roles == {"voter", "item"} and unused_names <= _LIKE_METADATA_NAMES


def _has_one_file_per_source(sheets: Sequence[Sheet], subkey_names: list[str], options: ReadOptions) -> bool:
    """Return whether objects repeat across the files, but in at most a tenth of the rows within them."""
    object_role = options.schema.required_roles[1]
    ids_by_sheet = []
    for sheet in sheets:
        selection = find_role_columns(sheet, options.schema, options)
        if object_role not in selection:
            return False
        names = subkey_names
        if object_role == "object" and options.get_column_name(object_role) is None:
            unused_indices = list_unused_columns(sheet, selection, options)
            names = infer_subkey_names([sheet], selection[object_role], None, unused_indices)
        key_columns = {object_role: selection[object_role], **get_subkey_columns(sheet, names, object_role)}
        keys = RowSample([sheet], key_columns.values(), extended=False).frame
        ids_by_sheet.append(keys.drop_nulls(keys.columns[0]).hash_rows())
    row_count = sum(map(len, ids_by_sheet))
    summed_id_count = sum(ids.n_unique() for ids in ids_by_sheet)
    if row_count - summed_id_count > row_count / 10:
        return False
    cross_file_repeat_count = summed_id_count - pl.concat(ids_by_sheet).n_unique()
    return cross_file_repeat_count >= len(sheets) - 1


def _select_columns(
    sheets: Sequence[Sheet], subkey_names: list[str], options: ReadOptions, metadata: dict[str, Any]
) -> dict[str, int]:
    """Select columns by name for sheets with the same header, or raise InputError if a role has none.

    An inferred optional column is omitted if its contents do not fit its role, or if the rest of its role
    group is missing. An omitted time column is recorded in `metadata`.
    """
    sheet = sheets[0]
    schema = options.schema
    lookup_options = options
    if FILE_COLUMN in sheet.header:
        lookup_options = options.merge_keywords({schema.required_roles[0]: FILE_COLUMN})
    selection = select_role_columns(sheets, subkey_names, lookup_options)
    for role in selection.keys() & schema.numeric_roles & set(schema.optional_roles):
        if options.get_column_name(role) is None and not is_numeric_column(sheet, selection[role]):
            del selection[role]
    for role_group in schema.role_groups:
        if any(options.get_column_name(role) for role in selection.keys() & role_group):
            require_columns(sheets, role_group, selection, options)
        elif not selection.keys() >= set(role_group):
            selection = {role: index for role, index in selection.items() if role not in role_group}
    required_roles = schema.required_roles
    # An optional value is required unless numeric columns, such as coordinates, replace it.
    if selection.keys().isdisjoint(schema.numeric_roles) and schema.value_role not in required_roles:
        required_roles += (schema.value_role,)
    require_columns(sheets, required_roles, selection, options)
    if "time" in selection and options.time is None and not is_time_column(sheet, selection["time"]):
        metadata["not_read_as_times"] = sheet.header[selection.pop("time")]
    return selection


def _detect_list_roles(
    sheet_selections: _SheetSelections, schema: Schema
) -> tuple[_SheetSelections, tuple[str, ...]]:
    """Find the roles whose sampled cells are lists. Return sheets that allow those lists, and the roles."""

    def allow_lists(roles: Sequence[str]) -> _SheetSelections:
        updated_selections = []
        for sheet, selection in sheet_selections:
            list_columns = frozenset(selection[role] for role in roles if role in selection)
            updated_selections.append((replace(sheet, list_columns=list_columns), selection))
        return updated_selections

    def has_lists(role: str) -> bool:
        return any(
            role in selection and contains_lists(sheet.read_sample({role: selection[role]})[role])
            for sheet, selection in allow_lists([role])[:_MAX_INSPECTED_SHEETS]
        )

    if not schema.list_roles:
        return sheet_selections, ()
    list_roles = tuple(filter(has_lists, schema.list_roles))
    return allow_lists(list_roles), list_roles


def _iter_long_batches(
    sheet: Sheet,
    selection: ColumnSelection,
    object_role: str,
    roles: Sequence[str],
    cell_format: CellFormat,
    forecast_scale: float,
) -> Iterator[RowBatch]:
    """Yield the normalized rows of `sheet`, with a null column for each role that only other sheets have."""
    missing_roles = [role for role in roles if role not in (*selection, "time", "forecast")]
    for chunk in sheet.iter_chunks(selection):
        if missing_roles:
            null_column = pl.Series(dtype=pl.String).clear(len(chunk.rows))
            chunk = chunk.assign_columns(**dict.fromkeys(missing_roles, null_column))
        chunk = cell_format.normalize_chunk(join_key_columns(chunk, object_role), sheet)
        if "forecast" in selection:
            chunk = chunk.assign_columns(forecast=parse_forecast_shares(chunk, forecast_scale))
        yield chunk.to_batch()
