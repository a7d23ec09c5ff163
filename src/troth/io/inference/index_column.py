"""Find the column of a matrix that holds the ids of its rows."""

from collections.abc import Sequence

import polars as pl

from troth.core.errors import mark_option
from troth.core.formatting import quote_value
from troth.io.converters.numbers import parse_decimal_numbers, parse_localized_numbers
from troth.io.inference.ambiguity import AmbiguityError, Choice, format_column_references
from troth.io.inference.column_roles import find_ignored_columns, get_column_index
from troth.io.inference.row_sample import ColumnSamples, format_first_values
from troth.io.options import ReadOptions
from troth.io.readers.base import Sheet
from troth.io.readers.in_memory import InMemorySheet

_MAX_CANDIDATE_COLUMNS = 50  # leading columns that are compared; bounds the cost for wide matrices
_MIN_DISTINCT_SHARE = 0.85  # of the ids; the other rows may be revisions
_MAX_INDEX_LEVELS = 3


def find_id_column(sheet: Sheet, samples: ColumnSamples, role: str, options: ReadOptions) -> int | None:
    """Return the index of the column of ids for `role`, or None if the rows must be numbered.

    It is the column that `options` names, else one with a name for `role`, else the first. A first column
    that cannot be ids and resembles the others holds answers. Raise AmbiguityError if the column could be
    both, or neither.
    """
    explicit_name = options.get_column_name(role)
    if explicit_name is not None:
        return get_column_index(sheet, explicit_name, role)
    has_integer_labels = isinstance(sheet, InMemorySheet) and sheet.column_labels[0] == 0
    if options.no_ids or options.no_header or has_integer_labels:
        return None
    aliases = (role, "id", *options.schema.get_column_aliases(role))
    # The export of an online form has a row for each respondent, and starts with a timestamp.
    if options.transpose and sheet.find_column("timestamp") == 0:
        return sheet.find_column(*aliases, "email address", "email", "name")

    ignored_indices = find_ignored_columns(sheet, options)
    alias_indices = [index for index in sheet.find_columns(*aliases) if index not in ignored_indices]
    columns = {
        index: cells
        for index, cells in samples.items()
        if (index < _MAX_CANDIDATE_COLUMNS or index in alias_indices)
        and index not in ignored_indices
        and cells.count()
    }
    if len(columns) < 2:
        return next(iter(columns), 0)
    first_index = min(columns)
    # `text` is an alias of the object, but next to a column of ids it holds their descriptions.
    named_indices = [
        index
        for index in alias_indices
        if index in columns
        and (index == first_index or (_is_key(columns[index]) and not _resembles_answers(index, columns)))
        and not (
            index == sheet.find_column("text") and index != first_index and _is_key(columns[first_index])
        )
    ]
    id_index = next(iter(named_indices), first_index)
    cells = columns[id_index]
    has_id_name = id_index in named_indices or sheet.header[id_index] in ("", "Unnamed: 0")
    resembles_answers = not has_id_name and _resembles_answers(id_index, columns)
    is_answered = pl.DataFrame(list(columns.values())).select(pl.any_horizontal(pl.all().is_not_null()))
    ids = cells.filter(is_answered.to_series())
    if resembles_answers and (ids.has_nulls() or not _is_key(ids, 1)):
        return None
    may_repeat = options.time or options.get_column_name("by") or sheet.has_columns("timestamp")
    is_key = _is_key(cells) or (has_id_name and (may_repeat or cells.count() < 10))
    if is_key and not resembles_answers:
        return id_index

    keys = _list_alternative_keys(sheet.header, columns, id_index, allow_levels=not resembles_answers)
    choices: list[Choice] = [{role: format_column_references(sheet.header, key)} for key in keys]
    choices += [{"no_ids": True}, {role: format_column_references(sheet.header, [id_index])}]
    objection = "resembles the answers" if resembles_answers else "does not identify the rows"
    raise AmbiguityError(
        f"{sheet.name}: the column {quote_value(sheet.header[id_index])} would name each {role}, but "
        f"{objection}: {format_first_values(cells)}. Name the columns of ids with {mark_option(role)}, or "
        f"number the rows with {mark_option('no_ids', True)}.",
        choices,
    )


def _list_alternative_keys(
    header: Sequence[str], columns: ColumnSamples, id_index: int, allow_levels: bool
) -> list[list[int]]:
    """Return another column of distinct ids, and the levels of an index that starts at `id_index`, if any."""
    other_indices = [index for index in columns if index != id_index and _is_key(columns[index], 1)]
    other_indices.sort(key=lambda index: not header[index].lower().endswith("id"))
    keys = [[index] for index in other_indices if not _resembles_answers(index, columns)][:1]
    level_indices = [index for index in columns if index >= id_index]
    for level_count in range(2, _MAX_INDEX_LEVELS + 1 if allow_levels else 0):
        levels = pl.DataFrame([columns[index] for index in level_indices[:level_count]])
        if levels.drop_nulls(levels.columns[0]).is_unique().all():
            return [*keys, level_indices[:level_count]]
    return keys


def _is_key(cells: pl.Series, min_distinct_share: float = _MIN_DISTINCT_SHARE) -> bool:
    """Return whether enough of the non-empty cells are distinct, and most are not fractional numbers."""
    is_fractional = cells.str.contains(r"^-?\d*[.,]\d+$").sum() > cells.count() / 2
    return cells.drop_nulls().n_unique() >= min_distinct_share * cells.count() and not is_fractional


def _resembles_answers(column_index: int, columns: ColumnSamples) -> bool:
    """Return whether a column agrees with the rest of its rows, lies near them, or repeats their values."""
    cells = columns[column_index]
    others = pl.DataFrame([column for index, column in columns.items() if index != column_index])
    half_count = cells.count() / 2
    numbers = parse_localized_numbers(cells)
    if (numbers == -1).any():  # a down vote or an abstention
        return True
    if (numbers.diff() == 1).sum() == cells.count() - 1 > 1:  # consecutive row numbers
        return False
    other_numbers = pl.DataFrame(map(parse_decimal_numbers, others))
    if (numbers % 1 != 0).sum() > half_count:
        return any(column.count() for column in other_numbers)

    # A numeric id can equal an answer in its row by coincidence, but a text id rarely does.
    agreeing_row_count = others.select(pl.any_horizontal(pl.all() == cells)).to_series().sum()
    if agreeing_row_count > (half_count if numbers.count() else half_count / 2):
        return True
    # A source's distance from the row medians is under half of its own median absolute deviation.
    row_medians = other_numbers.select(pl.concat_list(pl.all()).list.median()).to_series()
    values = pl.first()
    is_near = (values - row_medians).abs().median() < (values - values.median()).abs().median() / 2
    if numbers.to_frame().select(is_near).item():
        return True
    is_empty_in_answered_row = others.filter(cells.is_null()).count().sum_horizontal()[0] > 0
    is_invalid_key = is_empty_in_answered_row or not _is_key(cells, 1)
    return is_invalid_key and cells.is_in(pl.concat(others.get_columns()).implode()).sum() > half_count
