"""Assign the columns of a long table to roles, using only the header and the options."""

import difflib

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.core.schema import Schema
from troth.io.inference.ambiguity import AmbiguityError
from troth.io.inference.column_aliases import CONVENTIONAL_TRIPLES, normalize_column_name
from troth.io.options import ReadOptions, split_option_list
from troth.io.readers.base import ColumnSelection, Sheet

_MAX_UNUSED_COLUMNS = 80  # whose contents are checked; bounds the cost for wide tables
_MAX_LISTED_COLUMNS = 20  # column names in an error message


def find_role_columns(sheet: Sheet, schema: Schema, options: ReadOptions) -> dict[str, int]:
    """Return the column index of each role that has a column, in the order of the schema.

    A name in `options` has the highest priority, then a complete conventional triple, then the role's own
    name, then its aliases. Without a header, the remaining columns fill the remaining roles in order.
    """
    primary_roles = tuple(dict.fromkeys((*schema.required_roles, schema.value_role)))
    all_roles = tuple(dict.fromkeys((*primary_roles, *schema.optional_roles)))
    explicit_names = {role: name for role in all_roles if (name := options.get_column_name(role)) is not None}
    selection = {
        role: get_column_index(sheet, name, role)
        for role, name in explicit_names.items()
        if role in schema.required_roles or name.lower() != "none"
    }
    explicit_primary_roles = [role for role in primary_roles if role in selection]
    if len({selection[role] for role in explicit_primary_roles}) < len(explicit_primary_roles):
        assignments = ", ".join(
            f"{role} is {quote_value(sheet.header[selection[role]])}" for role in explicit_primary_roles
        )
        raise InputError(
            f"{', '.join(map(mark_option, primary_roles))} must name different columns, but {assignments}."
        )

    preferred_names = find_conventional_names(sheet, schema)
    ignored_indices = find_ignored_columns(sheet, options)
    for role in all_roles:
        if role in explicit_names:
            continue
        candidate_names = [
            normalize_column_name(preferred_names.get(role, role)),
            normalize_column_name(role),
            *schema.get_column_aliases(role),
        ]
        if role == "text" and "item" in selection:  # `comment` holds the text of `comment_id`
            item_name = normalize_column_name(sheet.header[selection["item"]])
            candidate_names.append(item_name.removesuffix("id") or role)
        for name in candidate_names:
            unassigned_indices = [
                index
                for index in sheet.indices_by_name.get(name, ())
                if index not in selection.values() and index not in ignored_indices
            ]
            if unassigned_indices:
                selection[role] = _require_unique_column(sheet, unassigned_indices, role)
                break

    if options.no_header and len(sheet.header) == len(primary_roles):
        unassigned_indices = [index for index in range(len(primary_roles)) if index not in selection.values()]
        unassigned_roles = [role for role in primary_roles if role not in selection]
        selection |= zip(unassigned_roles, unassigned_indices, strict=False)
    return {role: selection[role] for role in all_roles if role in selection}


def find_conventional_names(sheet: Sheet, schema: Schema) -> dict[str, str]:
    """Return the column names by role if the header has troth's own names or a conventional triple."""
    roles = tuple(dict.fromkeys((*schema.required_roles, schema.value_role)))
    value_aliases = schema.get_column_aliases(schema.value_role)
    has_triple_roles = len(roles) == 3 and bool(schema.key_roles)
    triples = (triple for triple in CONVENTIONAL_TRIPLES if has_triple_roles and triple[2] in value_aliases)
    names = next((names for names in (roles, *triples) if sheet.has_columns(*names)), ())
    return dict(zip(roles, names, strict=False))


def find_ignored_columns(sheet: Sheet, options: ReadOptions) -> set[int]:
    """Return the indices of the columns that `ignore` lists by name or by number, or that `where` tests."""
    names = split_option_list(options.ignore)
    names += [options.where.partition("=")[0].strip()] if options.where else []
    column_numbers = [name for name in names if name.isdecimal() and not sheet.has_columns(name)]
    return {*sheet.find_columns(*names), *(int(number[:9]) - 1 for number in column_numbers)}


def list_unused_columns(sheet: Sheet, selection: ColumnSelection, options: ReadOptions) -> list[int]:
    """Return the first indices of the columns that are neither selected nor ignored."""
    excluded_indices = {*selection.values(), *find_ignored_columns(sheet, options)}
    return [index for index in range(len(sheet.header)) if index not in excluded_indices][
        :_MAX_UNUSED_COLUMNS
    ]


def get_column_index(sheet: Sheet, name: str, role: str) -> int:
    """Return the index of the column that the option `role` names, or raise InputError.

    `name` is matched exactly, then after normalization, then as a column number counted from 1.
    """
    exact_indices = [index for index, column_name in enumerate(sheet.header) if column_name == name]
    indices = exact_indices or sheet.indices_by_name.get(normalize_column_name(name))
    if indices:
        return _require_unique_column(sheet, indices, role)
    if name.isdecimal() and len(name) < 7 and 1 <= int(name) <= len(sheet.header):
        return int(name) - 1
    # The slices bound the cost of fuzzy matching.
    truncated_names = [column_name[:200] for column_name in sheet.header[:1000]]
    similar_names = difflib.get_close_matches(name, truncated_names, n=1)
    hint = f" Did you mean {quote_value(similar_names[0])}?" if similar_names else ""
    raise InputError(
        f"{sheet.name} has no column {quote_value(name)} for {mark_option(role)}. "
        f"{describe_columns(sheet)}{hint}"
    )


def _require_unique_column(sheet: Sheet, indices: list[int], role: str) -> int:
    """Return the only element of `indices`, or raise InputError if several columns have the same name."""
    if len(indices) > 1:
        raise AmbiguityError(
            f"{sheet.name} has {len(indices)} columns called {quote_value(sheet.header[indices[0]])}. "
            "Select one by its column number.",
            [{role: str(index + 1)} for index in indices],
        )
    return indices[0]


def describe_columns(sheet: Sheet) -> str:
    """Return a sentence for an error message that lists the column names."""
    names = ", ".join(map(quote_value, sheet.header[:_MAX_LISTED_COLUMNS]))
    omitted_count = len(sheet.header) - _MAX_LISTED_COLUMNS
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return f"Its columns are {names}{suffix}."
