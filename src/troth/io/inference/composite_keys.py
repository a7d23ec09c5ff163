"""Handle objects that are identified by several columns, such as an entity and one of its attributes.

The first column of such a composite key is the object column, and each further column is a subkey.
"""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from troth.core.errors import mark_option
from troth.io.converters.numbers import is_numeric_column
from troth.io.dataframes import to_text_series
from troth.io.inference.ambiguity import AmbiguityError, describe_samples, format_column_references
from troth.io.inference.column_roles import get_column_index
from troth.io.inference.row_sample import RowSample
from troth.io.options import ReadOptions
from troth.io.readers.base import Chunk, ColumnSelection, Sheet

SUBKEY_PREFIX = "subkey "  # marks the subkeys among the names in a ColumnSelection
# Columns with the first names are always subkeys, and the others unless the object determines them.
_UNCONDITIONAL_SUBKEYS = ("attribute", "predicate", "property")
SUBKEY_NAMES = (
    *_UNCONDITIONAL_SUBKEYS,
    "question id",
    "question",
    "field",
    "criterion",
    "aspect",
    "dimension",
)
# Names of the two columns that hold the items of a pairwise comparison.
_ITEM_PAIR_NAMES = (("model a", "model b"), ("model 1", "model 2"), ("item a", "item b"), ("left", "right"))


def split_composite_key(
    sheet: Sheet, options: ReadOptions, role: str = "object"
) -> tuple[ReadOptions, list[str]]:
    """Split an option such as `object="entity,attribute"`, unless a column has that whole name.

    Return the options with `role` set to the first name, and the names of the subkeys.
    """
    option_value = options.get_column_name(role)
    if option_value is None or sheet.has_columns(option_value):
        return options, []
    first_name, *subkey_names = (name.strip() for name in option_value.split(","))
    return options.merge_keywords({role: first_name}), subkey_names


def get_subkey_columns(sheet: Sheet, names: Sequence[str], role: str = "object") -> dict[str, int]:
    """Return the selection of the subkey columns `names`, or raise InputError if one is missing."""
    return {SUBKEY_PREFIX + name: get_column_index(sheet, name, role) for name in names}


def list_object_columns(selection: ColumnSelection, role: str) -> list[int]:
    """Return the indices of the column for `role` and of its subkeys."""
    return [selection[role], *(index for name, index in selection.items() if name.startswith(SUBKEY_PREFIX))]


def infer_subkey_names(
    sheets: Sequence[Sheet], object_index: int, source_index: int | None, unused_indices: Sequence[int]
) -> list[str]:
    """Return the names of the unused columns that subdivide the object: a question, and a pair of items.

    A value such as `model_a` is meaningful only for one ordered pair, so the pair is part of the object.
    Raise AmbiguityError if such a column may instead describe the source or the row.
    """
    sheet = sheets[0]
    groups = [[index] for index in sheet.find_columns(*SUBKEY_NAMES) if index in unused_indices][:1]
    for names in _ITEM_PAIR_NAMES:
        pair = [index for index in sheet.find_columns(*names) if index in unused_indices]
        # Numeric `left` and `right` columns may be coordinates.
        if len(pair) == 2 and not ("left" in names and is_numeric_column(sheet, pair[0])):
            groups.append(pair)
            break
    key = [object_index]
    sources = [] if source_index is None else [source_index]
    for group in groups:
        if group[0] not in sheet.find_columns(*_UNCONDITIONAL_SUBKEYS):
            sample = RowSample(sheets, [*sources, *key, *group], extended=True)
            object_count = sample.count_distinct(*key, *group)
            if object_count == sample.count_distinct(*key):
                continue
            # Some source answers several of the subdivided objects, and some of these have several sources.
            is_needed = sample.count_distinct(*sources, *key, *group) > sample.count_distinct(*sources, *key)
            is_shared = object_count < sample.row_count or sample.count_distinct(*(sources or key)) == 1
            if sources and not (is_needed and is_shared):
                choices = [
                    {"object": format_column_references(sheet.header, indices)}
                    for indices in (key, key + group)
                ]
                raise AmbiguityError(
                    f"{sheet.name} has columns that may subdivide each object. List the object's columns "
                    f"with {mark_option('object')}:" + describe_samples(sheet.header, sample, key + group),
                    choices,
                )
        key += group
    return [sheet.header[index] for index in key[1:]]


def join_key_columns(chunk: Chunk, column: str) -> Chunk:
    """Replace `column` and the subkey columns by one column of ids such as `entity/attribute`.

    Empty subkeys are skipped. The id is null where `column` is empty.
    """
    subkey_columns = [name for name in chunk.rows.columns if name.startswith(SUBKEY_PREFIX)]
    if not subkey_columns:
        return chunk
    object_ids, *subkeys = (
        to_text_series(chunk.rows[name]).str.strip_chars().replace("", None)
        for name in (column, *subkey_columns)
    )
    joined_ids = pl.concat_str(object_ids, *subkeys, separator="/", ignore_nulls=True)
    composite_ids = pl.when(object_ids.is_not_null()).then(joined_ids)
    return replace(chunk, rows=chunk.rows.with_columns(composite_ids.alias(column)).drop(subkey_columns))
