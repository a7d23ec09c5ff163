"""Check the selected columns of a long table against its rows. A check raises an error, or has no effect."""

from collections.abc import Sequence
from itertools import chain

import polars as pl

from troth.core.errors import mark_option
from troth.core.formatting import quote_value
from troth.core.table import is_significant_row_loss
from troth.io.dataframes import to_text_series
from troth.io.inference.ambiguity import AmbiguityError, Choice, describe_samples, format_column_references
from troth.io.inference.column_aliases import (
    EXCLUSION_FLAG_PATTERN,
    STATUS_NAME_PATTERN,
    WEIGHT_NAME_PATTERN,
    normalize_column_name,
)
from troth.io.inference.column_roles import list_unused_columns
from troth.io.inference.composite_keys import list_object_columns
from troth.io.inference.list_cells import reject_list_cells
from troth.io.inference.role_selection import list_choices
from troth.io.inference.row_sample import RowSample
from troth.io.options import ReadOptions, split_option_list
from troth.io.readers.base import ColumnSelection, Sheet

_MIN_EVIDENCE_ROWS = 10  # a smaller sample cannot show that a column is implausible
_VOID_STATUS_PATTERN = (
    r"(?i)^(reject|expire|skip|cancel|delete|discard|exclude|invalid|spam|draft|fail|error|returned|retract"
    r"|withdraw|declined|denied|abandon|abort|incomplete|void|timed?.?out)"
)


def validate_selection(
    sheets: Sequence[Sheet], selection: ColumnSelection, options: ReadOptions, is_export: bool
) -> None:
    """Raise AmbiguityError if the rows contradict an inferred role, or an unused column qualifies them.

    `sheets` have the same header, and `selection` includes any subkeys. If `is_export`, a format
    defines the unused columns, so they are not checked.
    """
    sheet = sheets[0]
    unused_indices = [] if is_export else list_unused_columns(sheet, selection, options)
    sample = RowSample(sheets, [*selection.values(), *unused_indices], extended=False)
    if not all(index in sample for index in selection.values()):
        return  # the reader reports the unreadable column
    unused_indices = [index for index in unused_indices if index in sample]
    reject_list_cells(sheet, sample, selection, options)
    _reject_implausible_roles(sheets, sample, selection, unused_indices, options)
    _reject_unused_labels(sheet, sample, selection, unused_indices, options)
    for index in unused_indices:
        _reject_unused_qualifier(sheets, index, options)


def _reject_implausible_roles(
    sheets: Sequence[Sheet],
    sample: RowSample,
    selection: ColumnSelection,
    unused_indices: list[int],
    options: ReadOptions,
) -> None:
    """Raise AmbiguityError if an inferred id column is often empty, or another column may be the value."""
    sheet = sheets[0]
    roles = options.schema.triple_roles
    if len(options.schema.key_roles) < 2 or roles[-1] not in selection:
        return
    source_index = selection[roles[0]]
    value_index = selection[roles[2]]
    key_indices = list_object_columns(selection, roles[1])
    id_aliases = sheet.find_columns(*chain(*map(options.schema.get_column_aliases, roles[:2])))
    candidates = [
        index for index in unused_indices if sample.is_categorical(index) and index not in id_aliases
    ]
    has_value = sample[value_index].is_not_null()
    objections: dict[str, tuple[str, list[int]]] = {}  # the reason and the alternatives, by role

    for role in roles[:2]:
        missing_count = sample[selection[role]].filter(has_value).null_count()
        if is_significant_row_loss(missing_count, int(has_value.sum())):
            reason = f"is empty in {missing_count:,} of the first {sample.row_count:,} rows"
            objections[role] = (reason, [index for index in candidates if not sample[index].has_nulls()])

    has_own_names = all(normalize_column_name(sheet.header[selection[role]]) == role for role in roles)
    has_coordinates = not selection.keys().isdisjoint(options.schema.numeric_roles)
    if candidates and not has_own_names and not has_coordinates:
        object_count = sample.count_distinct(*key_indices)
        source_count = sample.count_distinct(source_index)
        # The answers of sources are determined neither by the source nor by the object.
        candidates = [
            index for index in candidates if sample.count_distinct(source_index, index) > source_count
        ]
        varying = [index for index in candidates if sample.count_distinct(*key_indices, index) > object_count]
        is_unanimous = sample.count_distinct(*key_indices, value_index) == object_count
        if is_unanimous and varying and sample.row_count - object_count >= _MIN_EVIDENCE_ROWS:
            objections[roles[2]] = (f"is constant within each {roles[1]}", varying)
        elif has_value.sum() < sample.row_count / 2:
            if denser := [index for index in candidates if sample.share_values([value_index, index])]:
                objections[roles[2]] = ("is empty in most rows", denser)
        elif candidates and sample.is_free_text(value_index):
            objections[roles[2]] = ("holds free text", candidates)
        if object_count == sample.row_count >= _MIN_EVIDENCE_ROWS and sample.is_complete and source_count > 1:
            keys = [
                index for index in candidates if sample.count_distinct(source_index, index) == object_count
            ]
            if keys:
                objections[roles[1]] = ("is different in every row", keys)

    objections = {role: entry for role, entry in objections.items() if options.get_column_name(role) is None}
    if objections:
        candidates_by_role = {
            role: [*others[:3], selection[role]] for role, (_, others) in objections.items()
        }
        problem = "\n".join(
            f"{sheet.name}: by its name, the {role} is {quote_value(sheet.header[selection[role]])}, which "
            f"{reason}. Confirm it or choose another column with {mark_option(role)}:"
            + describe_samples(sheet.header, sample, [selection[role], *others])
            for role, (reason, others) in objections.items()
        )
        raise AmbiguityError(problem, list_choices(sheet, sample, selection, candidates_by_role, options))


def _reject_unused_labels(
    sheet: Sheet,
    sample: RowSample,
    selection: ColumnSelection,
    unused_indices: list[int],
    options: ReadOptions,
) -> None:
    """Raise AmbiguityError if spans or boxes have no value column, and an unused one may be their label."""
    if options.schema.value_role in selection or options.value is not None:
        return
    candidates = [
        index
        for index in unused_indices
        if sample[index].count()
        and not sample.is_free_text(index)
        and (sample.count_distinct(index) < sample.row_count or sample.row_count < _MIN_EVIDENCE_ROWS)
    ]
    candidates.sort(key=lambda index: sample[index].cast(pl.Float64, strict=False).count())  # words first
    if candidates:
        choices = [{"value": format_column_references(sheet.header, [index])} for index in candidates[:3]]
        raise AmbiguityError(
            f"{sheet.name} has coordinates, and no column recognized as their label. Name it with "
            f"{mark_option('value')}, or set {mark_option('value', 'none')}. The candidates are:"
            + describe_samples(sheet.header, sample, candidates),
            [*choices, {"value": "none"}],
        )


def _reject_unused_qualifier(sheets: Sequence[Sheet], column_index: int, options: ReadOptions) -> None:
    """Raise AmbiguityError if an unused column holds unequal weights, or a status that voids some rows.

    All rows are read, but only of a column that has the name of a weight or a status.
    """
    sheet = sheets[0]
    name = normalize_column_name(sheet.header[column_index])
    is_weight = WEIGHT_NAME_PATTERN.fullmatch(name) and options.get_column_name("count") is None
    is_flag = EXCLUSION_FLAG_PATTERN.fullmatch(name)
    if not (is_weight or is_flag or STATUS_NAME_PATTERN.fullmatch(name)):
        return
    chunks = (chunk for each_sheet in sheets for chunk in each_sheet.iter_chunks({"cells": column_index}))
    values = pl.concat(to_text_series(chunk.rows["cells"]).fill_null("").unique() for chunk in chunks)
    values = values.str.strip_chars().unique().sort()
    reference = format_column_references(sheet.header, [column_index])
    choices: list[Choice] = []
    if is_weight:
        numbers = values.cast(pl.Float64, strict=False).drop_nulls()
        can_count = "count" in options.schema.optional_roles
        if numbers.n_unique() < 2 and not (can_count and (numbers != 1).any()):
            return
        effect = "may hold the weight of each row, but every row would count once"
        if can_count and (numbers % 1 == 0).all() and (numbers >= 0).all() and "" not in values:
            choices.append({"count": reference})
    else:
        is_void = values.str.contains(r"(?i)^(1|1\.0|true|t|yes|y)$" if is_flag else _VOID_STATUS_PATTERN)
        if not is_void.any():
            return
        effect = "marks some rows as void, but every row would count"
        if not is_void.all() and options.where is None:
            choices.append({"where": f"{reference}={','.join(values.filter(~is_void).head(10))}"})
    choices.append({"ignore": ",".join([*split_option_list(options.ignore), reference])})
    raise AmbiguityError(
        f"{sheet.name}: the column {quote_value(sheet.header[column_index])} {effect}. "
        f"Its values include {', '.join(map(quote_value, values.head(6)))}.",
        choices,
    )
