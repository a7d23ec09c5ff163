"""Detect cells that hold several ids or values, which would otherwise be read as one."""

import polars as pl

from troth.core.errors import mark_option
from troth.core.formatting import quote_value
from troth.io.inference.ambiguity import AmbiguityError, Choice, format_column_references
from troth.io.inference.row_sample import RowSample
from troth.io.options import ReadOptions
from troth.io.readers.base import ColumnSelection, Sheet

_DELIMITERS = ";|,"
_TAG_DELIMITERS = _DELIMITERS + "#+/ "  # these also occur in single labels, so they count only among tags
_MIN_PARALLEL_ROWS = 3  # fewer rows may have equal member counts by coincidence
_MIN_DISTINCT_LISTS = 3  # `Lee, Kim` and `Kim, Lee` may be two names
_MIN_OBJECTS_PER_LABEL = 2  # on average; members that recur less often are parts of open values


def reject_list_cells(
    sheet: Sheet, sample: RowSample, selection: ColumnSelection, options: ReadOptions
) -> None:
    """Raise AmbiguityError if an id column holds lists, or the value column holds delimited labels.

    Any `split` option disables this check. In a table with troth's own column names, which programs write,
    an id that looks like a list is text, unless most such ids are lists, or it is the source and its value is
    a parallel list.
    """
    if options.split is not None:
        return
    schema = options.schema
    value_index = selection.get(schema.value_role)
    has_own_names = sheet.has_columns(*schema.triple_roles)
    for role in (*schema.required_roles[:2], "judge"):
        index = selection.get(role)
        if index is None or not sample.may_have_lists(index, _DELIMITERS):
            continue
        choices: list[Choice] = []
        reference = format_column_references(sheet.header, [index])
        delimiter = None
        if value_index is not None and (not has_own_names or role == schema.required_roles[0]):
            delimiter = _find_parallel_delimiter(sample[index], sample[value_index])
        if delimiter and value_index is not None:
            both_references = format_column_references(sheet.header, [index, value_index])
            choices.append({"split": both_references, "split_on": delimiter})
        elif has_own_names and sample.is_text(index):
            if not (delimiter := _find_prevalent_delimiter(sample[index], role == schema.required_roles[0])):
                continue
            choices.append({"split": reference, "split_on": delimiter})
        elif sample.has_lists(index):
            choices += [{role: f"{sheet.header[index]}.0"}, {"split": reference}]
        elif delimiter := _find_delimiter(sample[index], _DELIMITERS):
            choices.append({"split": reference, "split_on": delimiter})
        else:
            continue
        if sample.is_text(index):
            choices.append({"split": "none"})
        raise _build_list_error(sheet, sample, index, role, choices)

    if value_index is None or schema.value_role not in schema.list_roles or sample.has_lists(value_index):
        return
    are_tags = not schema.numeric_roles  # the schemas of the other kinds that allow lists have coordinates
    cells = sample[value_index]
    if delimiter := _find_delimiter(cells, _TAG_DELIMITERS if are_tags else _DELIMITERS):
        members = cells.drop_nulls().str.split(delimiter).explode(empty_as_null=False).str.strip_chars()
        object_count = sample.count_distinct(selection[schema.required_roles[:2][-1]])
        are_numbers = cells.drop_nulls().str.contains(r"^[+-]?[\d.]+(,\d+)?$").all()
        if are_tags or (object_count >= _MIN_OBJECTS_PER_LABEL * members.n_unique() and not are_numbers):
            choice = {"split": format_column_references(sheet.header, [value_index]), "split_on": delimiter}
            raise _build_list_error(sheet, sample, value_index, "value", [choice, {"split": "none"}])


def _find_delimiter(cells: pl.Series, delimiters: str) -> str | None:
    """Return the first of `delimiters` that joins interchangeable members in some cell, or None."""
    return next((delimiter for delimiter in delimiters if _classify_cells(cells, delimiter).any()), None)


def _find_prevalent_delimiter(cells: pl.Series, are_sources: bool) -> str | None:
    """Return a delimiter for which most of the distinct cells that contain it are lists, or None.

    Unless `are_sources`, the number of members must vary, since an object may be a tuple such as `3,4`.
    """
    for delimiter in _DELIMITERS:
        is_list = _classify_cells(cells, delimiter)
        is_prevalent = is_list.sum() >= max(_MIN_DISTINCT_LISTS, len(is_list) / 2)
        if is_prevalent and (
            are_sources or cells.drop_nulls().str.count_matches(delimiter, literal=True).n_unique() > 1
        ):
            return delimiter
    return None


def _classify_cells(cells: pl.Series, delimiter: str) -> pl.Series:
    """Return, for each distinct cell with several members, whether all of them are interchangeable.

    A member is interchangeable if it also occurs alone, or at another index. `Paris, France` has none.
    """
    if not cells.str.contains(delimiter, literal=True).any():
        return pl.Series(dtype=pl.Boolean)
    lists = cells.drop_nulls().unique().str.split(delimiter).to_frame("member").with_row_index("cell")
    members = lists.explode("member", empty_as_null=False).with_columns(pl.col("member").str.strip_chars())
    members = members.filter(pl.col("member") != "").with_columns(
        index=pl.when(pl.len() > 1).then(pl.int_range(pl.len())).otherwise(-1).over("cell")
    )
    members = members.with_columns(is_interchangeable=pl.col("index").n_unique().over("member") > 1)
    return (
        members.filter(pl.col("index") >= 0)
        .group_by("cell")
        .agg(is_list=pl.all("is_interchangeable"))["is_list"]
    )


def _find_parallel_delimiter(id_cells: pl.Series, value_cells: pl.Series) -> str | None:
    """Return a delimiter that occurs in most rows, and in each row equally often in both cells, or None."""
    for delimiter in _DELIMITERS:
        id_counts = id_cells.str.count_matches(delimiter, literal=True)
        if (id_counts > 0).sum() > len(id_counts) / 2:
            is_equal = id_counts == value_cells.str.count_matches(delimiter, literal=True)
            if is_equal.sum() >= _MIN_PARALLEL_ROWS and is_equal.all():
                return delimiter
    return None


def _build_list_error(
    sheet: Sheet, sample: RowSample, column_index: int, role: str, choices: list[Choice]
) -> AmbiguityError:
    cells = sample[column_index]
    example = cells[cells.str.len_chars().arg_max() or 0]
    return AmbiguityError(
        f"{sheet.name}: the {role} column {quote_value(sheet.header[column_index])} appears to hold lists, "
        f"such as {quote_value(example, 60)}. {mark_option('split')} reads each member separately.",
        choices,
    )
