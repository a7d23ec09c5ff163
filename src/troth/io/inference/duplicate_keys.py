"""Find the unused columns that distinguish rows with the same source and object, for an error message."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from troth.io.inference.ambiguity import Choice, format_column_references
from troth.io.inference.column_roles import list_unused_columns
from troth.io.inference.composite_keys import list_object_columns
from troth.io.inference.row_sample import RowSample, to_trimmed_text
from troth.io.options import ReadOptions
from troth.io.readers.base import ColumnSelection, Sheet
from troth.io.readers.derived_columns import FILE_COLUMN

_SAMPLED_OBJECTS = 500
_MAX_SAMPLED_ROWS = 50_000
_MAX_ADDED_COLUMNS = 3
_MAX_REMAINING_SHARE = 0.02  # of the duplicates; the rest may be revisions
_MAX_DISTINCT_SHARE = 0.8  # of the rows; with more distinct objects, few would have several sources


def find_separating_choices(
    sheets: Sequence[Sheet], selection: ColumnSelection, options: ReadOptions
) -> list[Choice]:
    """Return the options under which the rows of the first objects have nearly no duplicate keys."""
    header = sheets[0].header
    source_role, object_role, _ = options.schema.triple_roles
    source = str(selection[source_role])
    key = list(map(str, list_object_columns(selection, object_role)))
    sample = RowSample(
        sheets, [*selection.values(), *list_unused_columns(sheets[0], selection, options)], False
    )
    candidates = [name for name in sample.frame.columns if int(name) not in selection.values()]
    rows = _read_first_objects(sheets, [*key, source, *candidates])

    def count_duplicates(*names: str) -> int:
        return len(rows) - rows.n_unique(names)

    def format_names(names: list[str]) -> str:
        return format_column_references(header, map(int, names))

    max_duplicate_count = _MAX_REMAINING_SHARE * count_duplicates(source, *key)
    if not max_duplicate_count:
        return []
    choices: list[Choice] = []
    # Greedy forward selection of further object columns.
    extended_key = list(key)
    max_object_count = len(rows) * (_MAX_DISTINCT_SHARE if rows[source].n_unique() > 1 else 1)
    for _ in range(_MAX_ADDED_COLUMNS):
        trials = [[*extended_key, name] for name in candidates if name not in extended_key]
        trials = [names for names in trials if rows.n_unique(names) <= max_object_count]
        if not trials:
            break
        extended_key = min(trials, key=lambda names: (count_duplicates(source, *names), rows.n_unique(names)))
        if count_duplicates(source, *extended_key) <= max_duplicate_count:
            choices.append({object_role: format_names(extended_key)})
            break
    if options.get_column_name(source_role) is None:
        choices += [
            {source_role: format_names([name]), object_role: format_names(key)}
            for name in candidates
            if not count_duplicates(name, *key) and rows[name].n_unique() <= len(rows) / 3
        ]
        # A column that is constant within each object may be its author.
        if not count_duplicates(FILE_COLUMN, *key) and rows.n_unique([source, *key]) == rows.n_unique(key):
            choices.append({source_role: FILE_COLUMN})
    return choices


def _read_first_objects(sheets: Sequence[Sheet], names: list[str]) -> pl.DataFrame:
    """Return the rows of the first objects from the whole input, with each row's sheet in FILE_COLUMN.

    `names` are column indices as text, with the object's first.
    """
    selection = {name: int(name) for name in names}
    frames: list[pl.DataFrame] = []
    object_ids = pl.Series(dtype=pl.String)
    for sheet in sheets:
        for chunk in replace(sheet, list_columns=frozenset(selection.values())).iter_chunks(selection):
            chunk_ids = to_trimmed_text(chunk.rows[names[0]])
            if object_ids.is_empty():
                object_ids = chunk_ids.drop_nulls().unique(maintain_order=True).head(_SAMPLED_OBJECTS)
            rows = chunk.rows.filter(chunk_ids.is_in(object_ids.implode())).head(_MAX_SAMPLED_ROWS)
            file_names = pl.repeat(sheet.name, len(rows), eager=True).alias(FILE_COLUMN)
            frames.append(pl.DataFrame([*map(to_trimmed_text, rows), file_names]))
            if sum(map(len, frames)) >= _MAX_SAMPLED_ROWS:
                return pl.concat(frames)
    return pl.concat(frames)
