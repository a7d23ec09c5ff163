"""Read matrices: a row for each object or item and a column for each source or voter, or the transpose."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from troth.core.arrays import Bools
from troth.core.errors import InputError, mark_option
from troth.core.formatting import format_count, quote_value
from troth.core.schema import Schema
from troth.core.table import InputTable, RowBatch
from troth.io.converters.cell_format import CellFormat
from troth.io.converters.numbers import infer_decimal_mark, parse_decimal_numbers
from troth.io.converters.timestamps import infer_date_order
from troth.io.dataframes import to_series, to_text_series
from troth.io.inference.aggregates import AGGREGATE_NAMES, find_aggregate_indices
from troth.io.inference.ambiguity import AmbiguityError
from troth.io.inference.column_aliases import GROUND_TRUTH_ALIASES, normalize_column_name
from troth.io.inference.column_roles import describe_columns, find_ignored_columns, get_column_index
from troth.io.inference.composite_keys import (
    get_subkey_columns,
    join_key_columns,
    split_composite_key,
)
from troth.io.inference.index_column import find_id_column
from troth.io.inference.layout_validation import (
    reject_atypical_columns,
    reject_extra_header_rows,
    reject_label_counts,
    reject_long_layout,
)
from troth.io.inference.row_sample import ColumnSamples, RowSample, to_trimmed_text
from troth.io.inference.value_columns import (
    infer_missing_markers,
)
from troth.io.layouts.item_attributes import merge_item_attributes, read_item_attributes
from troth.io.options import ReadOptions, split_option_list
from troth.io.readers.base import Chunk, ColumnSelection, Sheet
from troth.io.readers.in_memory import InMemorySheet
from troth.io.readers.row_transforms import apply_row_options

_ID_COLUMN = "id"  # the name of the row ids in a chunk, before it is unpivoted
_UNNAMED_PATTERN = re.compile(r"(Unnamed: \d+)?")  # an empty column name, or the one that pandas substitutes
# Columns with these names resemble answers but are not sources, so they are excluded by name alone.
_RESULT_NAMES = (*AGGREGATE_NAMES, *GROUND_TRUTH_ALIASES, "majority", "majorityvote", "consensus")
# Columns with these names are excluded too, and the input is refused if they resemble the answers.
_COMMENT_NAMES = ("notes", "note", "comments", "comment", "remarks", "remark")
_METADATA_NAMES = ("id", "url", "link", "title", "description", "date", "time")

# These limits bound the cost of inference. Metadata columns are at the ends of a matrix.
_MAX_SAMPLED_CELLS = 15_000
_MAX_SAMPLED_ROWS = 1000
_LEADING_SAMPLED_COLUMNS = 100
_TRAILING_SAMPLED_COLUMNS = 50
_MAX_AGGREGATE_SEARCH_ROWS = 5000  # a longer table is searched only if its last row has an aggregate's name
_MAX_AGGREGATE_SEARCH_COLUMNS = 20
_MAX_LISTED_COLUMNS = 100  # ignored columns in the summary
_MAX_NAMED_ANSWER_COLUMNS = 8  # in the summary


@dataclass(frozen=True)
class MatrixLayout:
    """The columns of a matrix by function, with a method that unpivots it to the long layout."""

    sheet: Sheet
    roles: tuple[str, str, str]  # of the rows, the columns and the cells
    id_index: int | None  # None if the rows are numbered
    value_indices: Sequence[int]
    time_index: int | None = None
    object_columns: ColumnSelection = field(default_factory=dict)  # by role; repeated for each answer
    subkey_columns: ColumnSelection = field(default_factory=dict)  # further levels of the row ids
    extra_header_row_count: int = 0
    missing_markers: Sequence[str] = ()
    object_role: str | None = None  # an id with this role and no answer is output as a row with a null value
    ignored_row_ids: Sequence[str] = ()
    options: ReadOptions | None = (
        None  # for the retry commands if a row is a statistic; None accepts such rows
    )

    def iter_chunks(self) -> Iterator[Chunk]:
        """Yield chunks that have a row for each non-missing cell, and one for each unanswered object."""
        sheet = self.sheet
        column_role = self.roles[1]
        selection = {str(index): index for index in self.value_indices}
        if self.id_index is not None:
            selection[_ID_COLUMN] = self.id_index
        if self.time_index is not None:
            selection["time"] = self.time_index
        selection |= self.object_columns
        labels = sheet.column_labels if isinstance(sheet, InMemorySheet) else sheet.header
        column_ids = to_series([labels[index] for index in self.value_indices])
        row_offset = 0
        remaining_header_rows = self.extra_header_row_count
        is_column_empty = np.ones(len(column_ids), bool)
        for chunk in sheet.iter_chunks({**selection, **self.subkey_columns}):
            is_header_row = pl.int_range(len(chunk.rows), eager=True) < remaining_header_rows
            remaining_header_rows = max(remaining_header_rows - len(chunk.rows), 0)
            chunk = join_key_columns(chunk.drop_rows(is_header_row, "part of the header"), _ID_COLUMN)
            if self.id_index is None:
                # Rows are numbered from 0 in memory, and from 1 in a file.
                row_numbers = pl.int_range(row_offset, row_offset + len(chunk.rows), eager=True)
                row_ids = row_numbers if sheet.is_in_memory else to_text_series(row_numbers + 1)
                chunk = chunk.assign_columns(**{_ID_COLUMN: row_ids})
            is_first_chunk = row_offset == 0
            row_offset += len(chunk.rows)
            if self.ignored_row_ids:
                is_ignored = to_trimmed_text(chunk.rows[_ID_COLUMN]).is_in(self.ignored_row_ids)
                chunk = chunk.drop_rows(is_ignored, "listed as ignored")
            if chunk.rows[_ID_COLUMN].dtype == pl.String and self.id_index is not None and is_first_chunk:
                chunk = _drop_aggregate_rows(chunk, self.value_indices, self.options)
            long_chunk = self._unpivot_chunk(chunk, column_ids, is_column_empty)
            yield long_chunk
        if self.object_role != column_role:
            return
        unanswered_ids = column_ids.filter(is_column_empty & (to_text_series(column_ids) != "").to_numpy())
        if len(unanswered_ids):
            null_rows = long_chunk.rows.clear(len(unanswered_ids))
            yield Chunk(null_rows.with_columns(unanswered_ids.alias(column_role)), lambda _: sheet.name)

    def _unpivot_chunk(self, chunk: Chunk, column_ids: pl.Series, is_column_empty: Bools) -> Chunk:
        """Convert a chunk to the long layout, and clear `is_column_empty` for the columns with an answer."""
        value_columns = [chunk.rows[str(index)].alias("cell") for index in self.value_indices]
        cells = pl.concat(_cast_to_common_type(value_columns))  # in column-major order
        if cells.dtype.is_float():
            cells = cells.fill_nan(None)
        is_filled = cells != "" if cells.dtype == pl.String else cells.is_not_null()
        if self.missing_markers and cells.dtype == pl.String:
            is_filled &= ~cells.str.strip_chars().is_in(self.missing_markers)
        cell_indices = is_filled.arg_true()
        column_indices, row_indices = np.divmod(cell_indices.to_numpy(), max(len(chunk.rows), 1))
        is_column_empty[column_indices] = False
        cell_column_ids = column_ids.gather(column_indices)
        values = cells.gather(cell_indices)
        row_ids = chunk.rows[_ID_COLUMN]
        # In a file without ids, an unanswered row cannot be distinguished from a blank line.
        if self.object_role == self.roles[0] and (self.id_index is not None or self.sheet.is_in_memory):
            is_unanswered = (to_text_series(row_ids) != "").fill_null(False).to_numpy(writable=True)
            is_unanswered[row_indices] = False
            unanswered_indices = np.flatnonzero(is_unanswered)
            row_indices = np.append(row_indices, unanswered_indices)
            cell_column_ids = cell_column_ids.extend_constant(None, len(unanswered_indices))
            values = values.extend_constant(None, len(unanswered_indices))
        columns = dict(zip(self.roles, (row_ids.gather(row_indices), cell_column_ids, values), strict=True))
        columns |= {
            role: chunk.rows[role].gather(row_indices)
            for role in ("time", *self.object_columns)
            if role in chunk.rows
        }
        return replace(
            chunk,
            rows=pl.DataFrame(columns),
            get_location=lambda index: chunk.get_location(int(row_indices[index])),
        )


def _drop_aggregate_rows(chunk: Chunk, value_indices: Sequence[int], options: ReadOptions | None) -> Chunk:
    """Drop the last rows that have a name such as `Total`, and are a statistic of the rows above them.

    If such a row has another name, raise AmbiguityError, unless `options` is None.
    """
    row_ids = to_text_series(chunk.rows[_ID_COLUMN]).fill_null("").str.strip_chars()
    row_indices = (row_ids != "").arg_true()
    values = chunk.rows.select(map(str, value_indices[:_MAX_AGGREGATE_SEARCH_COLUMNS]))
    if len(row_indices) < 3 or not all(dtype == pl.String or dtype.is_numeric() for dtype in values.dtypes):
        return chunk
    has_aggregate_name = normalize_column_name(row_ids[row_indices[-1]]) in AGGREGATE_NAMES
    if len(row_indices) > _MAX_AGGREGATE_SEARCH_ROWS and not has_aggregate_name:
        return chunk
    numeric_columns = (
        parse_decimal_numbers(column) if column.dtype == pl.String else column
        for column in values[row_indices]
    )
    numbers = pl.DataFrame(numeric_columns).cast(pl.Float64).to_numpy()
    aggregate_indices = find_aggregate_indices(
        numbers, row_ids.gather(row_indices).to_list(), are_columns=False
    )
    if has_aggregate_name:
        # The total of a text column is its number of non-empty cells.
        filled_counts = [(to_text_series(column) != "").sum() for column in values[row_indices[:-1]]]
        if (numbers[-1] == filled_counts).all():
            aggregate_indices.append(len(row_indices) - 1)
    indices_by_id = {row_ids[index]: index for index in row_indices.gather(aggregate_indices)}
    unnamed_ids = [row_id for row_id in indices_by_id if normalize_column_name(row_id) not in AGGREGATE_NAMES]
    if unnamed_ids and options is not None:
        choices = [] if options.ignore else [{"ignore": "none"}]
        if not any(row_id.isdecimal() or "," in row_id for row_id in unnamed_ids):
            choices.insert(0, {"ignore": ",".join([*split_option_list(options.ignore), *unnamed_ids])})
        raise AmbiguityError(
            f"{chunk.get_location(indices_by_id[unnamed_ids[0]])}: the row {quote_value(unnamed_ids[0])} "
            f"equals a statistic of the rows above it. To leave it out, list it in {mark_option('ignore')}.",
            choices,
        )
    is_aggregate = pl.repeat(False, len(row_ids), eager=True).scatter(
        [index for row_id, index in indices_by_id.items() if row_id not in unnamed_ids], True
    )
    return chunk.drop_rows(is_aggregate, "row of totals")


def _cast_to_common_type(columns: list[pl.Series]) -> list[pl.Series]:
    """Cast columns to their shared type, or else to Int64, Float64 or text. All-null columns have no type."""
    dtypes = {column.dtype for column in columns if column.null_count() < len(column)} or {columns[0].dtype}
    if len(dtypes) == 1:
        common_dtype = dtypes.pop()
    elif not all(dtype.is_numeric() for dtype in dtypes):
        return [to_text_series(column) for column in columns]
    else:
        common_dtype = pl.Int64() if all(dtype.is_integer() for dtype in dtypes) else pl.Float64()
    return [
        column if column.dtype == common_dtype else column.cast(common_dtype, strict=False)
        for column in columns
    ]


def read_wide_table(sheets: Sequence[Sheet], schema: Schema, options: ReadOptions) -> InputTable:
    """Infer the layout of each matrix in `sheets`, and return a table that unpivots them lazily.

    The table's metadata records what was inferred. Where sheets differ, it describes the last one.
    """
    source_role, object_role, value_role = schema.triple_roles
    row_role = source_role if options.transpose else object_role
    column_role = object_role if options.transpose else source_role
    has_explicit_value_columns = options.get_column_name(column_role) is not None
    parts = []
    item_attributes = []
    has_texts = []
    metadata: dict[str, Any] = {"format": "wide"}
    checks_contents = not has_explicit_value_columns and (options.ignore or "").lower() != "none"
    extra_header_row_count = int(options.header_rows or 1) - 1
    for sheet in apply_row_options(sheets, options):
        if not has_explicit_value_columns:
            reject_long_layout(sheet, column_role, options)
        id_options, subkey_names = split_composite_key(sheet, options, row_role)
        samples = _sample_outer_columns(sheet)
        reject_extra_header_rows(sheet, samples, options)
        if extra_header_row_count:
            sheet = _complete_spanned_names(sheet)
        samples = {index: cells[extra_header_row_count:] for index, cells in samples.items()}

        # Find the columns that hold no answers.
        id_index = find_id_column(sheet, samples, row_role, id_options)
        if id_index is None and len(sheets) > 1:
            raise InputError(
                f"{sheet.name} has no id column, so its rows cannot be matched with those of the other "
                f"files. Specify the column with {mark_option(row_role)}."
            )
        time_index = _find_optional_column(sheet, "time", id_index, options)
        text_index = _find_optional_column(sheet, "text", id_index, options)
        thread_index = None
        if row_role == "item":
            thread_index = _find_optional_column(sheet, "thread", id_index, options)
        slice_index = None
        if (slice_name := options.get_column_name("by")) and row_role == "object":
            slice_index = get_column_index(sheet, slice_name, "by")
        optional_indices = {"time": time_index, "text": text_index, "thread": thread_index, "by": slice_index}
        optional_columns = {role: index for role, index in optional_indices.items() if index is not None}
        object_columns: ColumnSelection = {
            role: optional_columns[role]
            for role in ("by", "text")
            if row_role == "object" and role in optional_columns and role in schema.all_roles
        }
        subkey_columns = get_subkey_columns(sheet, subkey_names, row_role)
        assigned_indices = {id_index, *optional_columns.values(), *subkey_columns.values()}
        descriptive_indices = _find_descriptive_columns(sheet, row_role, options) - assigned_indices
        result_indices = [] if options.transpose else sheet.find_columns(*_RESULT_NAMES)
        excluded_indices = {*assigned_indices, *result_indices, *find_ignored_columns(sheet, options)}

        # Validate the answer columns, and infer the format of their cells.
        value_indices = _select_value_columns(
            sheet, excluded_indices | descriptive_indices, column_role, options
        )
        used_indices = {*assigned_indices, *value_indices}
        ignored_names = [
            name for index, name in enumerate(sheet.header) if name and index not in used_indices
        ]
        value_samples = {index: samples[index] for index in value_indices if index in samples}
        _require_column_names(sheet, value_samples, column_role)
        if column_role == "source" and options.source is None and len(value_samples) == len(value_indices):
            reject_label_counts(sheet, value_samples)
        if checks_contents:
            reject_atypical_columns(
                sheet, samples, value_indices, descriptive_indices - excluded_indices, options
            )
        missing_markers = []
        if value_samples:
            missing_markers = infer_missing_markers(value_samples, rows_are_objects=not options.transpose)
        if row_role == "item" and id_index is not None:
            item_attributes += read_item_attributes(
                sheet, {"item": id_index, **subkey_columns, **optional_columns}
            )
        decimal_mark = infer_decimal_mark(sheet, {str(index): index for index in value_indices}, options)
        time_selections = []
        if time_index is not None and id_index is not None:
            time_selections.append((sheet, {_ID_COLUMN: id_index, "time": time_index}))
        date_order = infer_date_order(time_selections, [_ID_COLUMN], options)

        layout = MatrixLayout(
            sheet,
            roles=(row_role, column_role, value_role),
            id_index=id_index,
            value_indices=value_indices,
            time_index=time_index if time_selections else None,
            object_columns=object_columns,
            subkey_columns=subkey_columns,
            extra_header_row_count=extra_header_row_count,
            missing_markers=missing_markers,
            object_role=object_role,
            ignored_row_ids=_find_ignored_row_ids(sheet, id_index, options),
            options=options if checks_contents else None,
        )
        cell_format = CellFormat(value_role, options.abstain, decimal_mark, date_order)
        has_texts.append("text" in object_columns)
        parts.append(partial(_iter_wide_batches, layout, cell_format))
        metadata |= {
            "ignored_columns": ignored_names[:_MAX_LISTED_COLUMNS] or None,
            # A summary names no voter.
            "first_answer_columns": None
            if column_role == "voter"
            else [sheet.header[index] for index in value_indices[:_MAX_NAMED_ANSWER_COLUMNS]],
            "missing_markers": missing_markers or None,
            "extra_header_rows": extra_header_row_count or None,
            "columns": _describe_role_columns(layout, optional_columns),
            "decimal": decimal_mark,
            "date_order": date_order,
        }
    return InputTable(
        parts,
        metadata,
        items=merge_item_attributes(item_attributes),
        roles=(*schema.triple_roles, "text") if all(has_texts) else (),
        rejects_duplicates=not options.uses_row_order,
    )


def _describe_role_columns(layout: MatrixLayout, optional_columns: dict[str, int]) -> dict[str, str]:
    """Return the summary's `columns`: for each role, its column name or a description in parentheses."""
    header = layout.sheet.header
    row_role, column_role, _ = layout.roles
    if layout.id_index is None:
        id_description = "(row number)"
    else:
        key_indices = (layout.id_index, *layout.subkey_columns.values())
        id_description = ",".join(header[index] or "(row label)" for index in key_indices)
    descriptions = {
        row_role: id_description,
        column_role: f"({format_count(len(layout.value_indices), 'column')})",
    }
    return descriptions | {role: header[index] for role, index in optional_columns.items()}


def _complete_spanned_names(sheet: Sheet) -> Sheet:
    """Rename the columns under one spanning name, such as a grid question, to `<name>/<cell of next row>`."""
    unnamed_indices = [
        index for index in range(1, len(sheet.header)) if _UNNAMED_PATTERN.fullmatch(sheet.header[index])
    ]
    if not unnamed_indices:
        return sheet
    header = list(sheet.header)
    spanned_indices = sorted({*unnamed_indices, *(index - 1 for index in unnamed_indices)})
    subheader = RowSample([sheet.limit_rows(1)], spanned_indices, extended=False)
    spanning_name = ""
    for index in spanned_indices:
        if not _UNNAMED_PATTERN.fullmatch(header[index]):
            spanning_name = header[index]
        if index in subheader and subheader[index][0]:
            header[index] = f"{spanning_name}/{subheader[index][0]}".lstrip("/")
    if isinstance(sheet, InMemorySheet):
        sheet = replace(sheet, column_labels=tuple(header))
    return replace(sheet, header=tuple(header))


def _sample_outer_columns(sheet: Sheet) -> ColumnSamples:
    """Return the first rows of the leading and trailing columns."""
    column_count = len(sheet.header)
    leading_indices = range(min(column_count, _LEADING_SAMPLED_COLUMNS))
    trailing_indices = range(max(column_count - _TRAILING_SAMPLED_COLUMNS, 0), column_count)
    column_indices = sorted({*leading_indices, *trailing_indices})
    row_count = min(_MAX_SAMPLED_CELLS // max(len(column_indices), 1), _MAX_SAMPLED_ROWS)
    sample = RowSample([sheet.limit_rows(row_count)], column_indices, extended=False)
    return {int(column.name): column for column in sample.frame.head(row_count)}


def _find_descriptive_columns(sheet: Sheet, row_role: str, options: ReadOptions) -> set[int]:
    """Return the indices of the columns whose names say that they describe the rows, such as `notes`."""
    if options.transpose:  # an object may be a field such as `title`
        return set(sheet.find_columns(*_COMMENT_NAMES))
    comment_names = [name for name in sheet.indices_by_name if name.endswith(_COMMENT_NAMES)]
    return set(
        sheet.find_columns(*comment_names, *_METADATA_NAMES, *options.schema.get_column_aliases(row_role))
    )


def _find_ignored_row_ids(sheet: Sheet, id_index: int | None, options: ReadOptions) -> list[str]:
    """Return the names in `ignore`, which match rows too. Raise InputError for one that matches nothing."""
    names = [name for name in split_option_list(options.ignore) if not name.isdecimal()]
    if unmatched_names := [name for name in names if not sheet.has_columns(name)]:
        row_ids = (
            pl.Series(dtype=pl.String)
            if id_index is None
            else to_trimmed_text(sheet.read_columns({"id": id_index})["id"])
        )
        for name in unmatched_names:
            if name not in row_ids:
                get_column_index(sheet, name, "ignore")
    return names


def _iter_wide_batches(layout: MatrixLayout, cell_format: CellFormat) -> Iterator[RowBatch]:
    for chunk in layout.iter_chunks():
        yield cell_format.normalize_chunk(chunk, layout.sheet).to_batch()


def _find_optional_column(sheet: Sheet, role: str, id_index: int | None, options: ReadOptions) -> int | None:
    """Return the index of the column for `role`, which is an optional role, or None if there is none."""
    explicit_name = getattr(options, role)
    if explicit_name is not None:
        return None if explicit_name.lower() == "none" else get_column_index(sheet, explicit_name, role)
    index = sheet.find_column("timestamp" if role == "time" else role)
    return None if index == id_index else index


def _select_value_columns(
    sheet: Sheet, excluded_indices: set[int | None], column_role: str, options: ReadOptions
) -> list[int]:
    """Return the indices of the answer columns: those listed in `options`, or else all that are not excluded.

    Raise InputError if no column remains, or if two have the same name.
    """
    explicit_names = options.get_column_name(column_role)
    if explicit_names is not None:
        indices = (get_column_index(sheet, name.strip(), column_role) for name in explicit_names.split(","))
        return list(dict.fromkeys(indices))
    value_indices = [index for index in range(len(sheet.header)) if index not in excluded_indices]
    # An unnamed first column is the index of a saved data frame.
    if value_indices and value_indices[0] == 0 and sheet.header[0] in ("", "Unnamed: 0"):
        value_indices = value_indices[1:]
    if not value_indices:
        raise InputError(
            f"{sheet.name} has no answer columns. {describe_columns(sheet)} List them with "
            f"{mark_option(column_role)}, or set {mark_option('separator')} if its fields were not split."
        )
    for name, column_count in Counter(sheet.header[index] for index in value_indices).items():
        if name and column_count > 1:
            raise InputError(
                f"{sheet.name} has {column_count} columns for the {column_role} {quote_value(name)}. "
                "Give each column a unique name."
            )
    return value_indices


def _require_column_names(sheet: Sheet, value_samples: ColumnSamples, column_role: str) -> None:
    """Raise InputError if more than one non-empty answer column has no name."""
    unnamed_count = sum(
        not sheet.header[index] and cells.count() > 0 for index, cells in value_samples.items()
    )
    if unnamed_count > 1:
        raise InputError(
            f"{sheet.name} has {unnamed_count} answer columns with no name. "
            f"Name each {column_role} in the header."
        )
