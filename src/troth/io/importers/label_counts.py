"""Convert a matrix with a row for each object and a count for each label to a claim for each count."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from troth.core.arrays import Floats
from troth.core.errors import InputError, LimitError, mark_option
from troth.core.formatting import quote_value
from troth.io.dataframes import to_text_series
from troth.io.importers.converted import (
    RECORD_INDEX_COLUMN,
    Conversion,
    ConvertedSheet,
    build_converted_sheet,
    read_text_rows,
)
from troth.io.inference.column_aliases import normalize_column_name
from troth.io.inference.column_roles import get_column_index
from troth.io.options import ReadOptions, split_option_list
from troth.io.readers.base import Sheet

MAX_COUNTED_CLAIMS = 5_000_000  # each becomes a row and a source in memory
_COLUMN_NAMES = {"source": "(anonymous)", "object": "(row)", "value": "(label)"}
# Raters' answers have equal sums by chance with a probability of at most about 1/2 for each row.
_MIN_DETECTION_ROWS = 10
_MIN_DISTINCT_ROWS = 3
_MIN_SUSPECT_SHARE = (
    0.9  # of rows with one sum, from which a matrix is refused unless an option says what it is
)
_MAX_DETECTION_COLUMNS = 1000  # bounds the cost of detection in a matrix of many raters


def convert_label_counts(sheets: Sequence[Sheet], options: ReadOptions) -> Conversion | None:
    """Return a claim for each counted answer, or None if the sheets are not label counts.

    The counts do not say who answered, so each claim has a source of its own. Sharing sources among objects
    would invent raters with a record, whom the model would then weigh.
    """
    may_be_counts = options.wide and not options.transpose and options.source is None
    if not (options.label_counts or (may_be_counts and all(_has_equal_row_sums(s, options) for s in sheets))):
        return None
    converted_sheets = []
    claim_count = 0
    for sheet in sheets:
        converted_sheets.append(_expand_counts(sheet, options, claim_count, require_ids=len(sheets) > 1))
        claim_count += len(converted_sheets[-1].rows)
    return [*converted_sheets], replace(options.merge_keywords(_COLUMN_NAMES), wide=False, transpose=False)


def _has_equal_row_sums(sheet: Sheet, options: ReadOptions) -> bool:
    """Return whether the first rows are counts with one sum, which is the input of Fleiss' kappa.

    Raise InputError if only nearly all of them are.
    """
    if not 2 <= len(sheet.header) <= _MAX_DETECTION_COLUMNS or "," in (options.object or ""):
        return False
    sample = sheet.read_sample({str(index): index for index in range(len(sheet.header))})
    sample = pl.DataFrame([to_text_series(cells).str.strip_chars().replace("", None) for cells in sample])
    sample = sample.filter(pl.any_horizontal(pl.all().is_not_null()))
    _, count_indices = _find_columns(sheet, sample, options)
    if len(sample) < _MIN_DETECTION_ROWS or len(count_indices) < 2:
        return False
    counts = _parse_counts(sample, count_indices)
    counts = counts[: -1 if _has_total_row(counts) else None]
    row_sums = counts.sum(axis=1)  # NaN if a cell is no count
    if np.isnan(row_sums).all():
        return False
    has_median_sum = row_sums == np.nanmedian(row_sums)
    median_sum_rows, multiplicities = np.unique(counts[has_median_sum], axis=0, return_counts=True)
    if len(median_sum_rows) < _MIN_DISTINCT_ROWS or median_sum_rows[0].sum() < 2:
        return False
    if has_median_sum.all() and not any(sample.to_series(index).has_nulls() for index in count_indices):
        return True
    # Raters who nearly always give one answer also have equal sums, but in identical rows.
    if has_median_sum.mean() >= _MIN_SUSPECT_SHARE and multiplicities.max() < has_median_sum.sum() / 2:
        raise InputError(
            f"{sheet.name}: nearly every row has the same sum, so the columns appear to be label counts. "
            f"If so, set {mark_option('label_counts', True)}. "
            f"If they are sources, list them with {mark_option('source')}."
        )
    return False


def _has_total_row(counts: Floats) -> bool:
    """Return whether the last row is the sum of the others, which have too many answers for a coincidence."""
    is_sum = len(counts) > 1 and bool((counts[-1] == counts[:-1].sum(axis=0)).all())
    return is_sum and int(np.count_nonzero(counts[:-1].sum(axis=1))) >= _MIN_DISTINCT_ROWS


def _find_columns(sheet: Sheet, rows: pl.DataFrame, options: ReadOptions) -> tuple[int | None, list[int]]:
    """Return the index of the id column, or None if the rows are numbered, and the indices of the counts."""
    id_index: int | None = 0
    id_names = ("", "id", "index", *options.schema.get_column_aliases("object"))
    if options.object is not None:
        id_index = get_column_index(sheet, options.object, "object")
    elif options.no_ids or (
        normalize_column_name(sheet.header[0]) not in id_names
        and not np.isnan(_parse_counts(rows, [0])).any()
    ):
        id_index = None
    if options.value is not None:
        return id_index, [get_column_index(sheet, name.strip(), "value") for name in options.value.split(",")]
    excluded_indices = {id_index, *sheet.find_columns(*split_option_list(options.ignore))}
    return id_index, [
        index for index, name in enumerate(sheet.header) if name and index not in excluded_indices
    ]


def _parse_counts(rows: pl.DataFrame, indices: Sequence[int]) -> Floats:
    """Return an array (n_rows, n_indices), with 0 for an empty cell and NaN for any that is no count."""
    columns = (rows.to_series(index).fill_null("0").cast(pl.Float64, strict=False) for index in indices)
    numbers = np.column_stack([column.to_numpy() for column in columns])
    return np.where(np.isfinite(numbers) & (numbers >= 0) & (numbers == np.floor(numbers)), numbers, np.nan)


def _expand_counts(
    sheet: Sheet, options: ReadOptions, previous_count: int, require_ids: bool
) -> ConvertedSheet:
    """Return the claims of one sheet. Their sources are numbered from `previous_count` + 1."""
    rows, dropped = read_text_rows(sheet)
    id_index, count_indices = _find_columns(sheet, rows, options)
    if not count_indices or (require_ids and id_index is None):
        raise InputError(
            f"{sheet.name} needs a column of ids and a column for each label. "
            f"Name them with {mark_option('object')} and {mark_option('value')}."
        )
    counts = _parse_counts(rows, count_indices)
    for row_index, column_index in np.argwhere(np.isnan(counts))[:1].tolist():
        index = count_indices[column_index]
        raise InputError(
            f"{sheet.name}, record {rows[RECORD_INDEX_COLUMN][row_index] + 1}: "
            f"{quote_value(rows[row_index, index])} in column {quote_value(sheet.header[index])} is not "
            f"a whole number of at least 0. List the columns of counts with {mark_option('value')}."
        )
    if _has_total_row(counts):
        counts = counts[:-1]
        dropped["row of totals"] = 1
    if previous_count + counts.sum() > MAX_COUNTED_CLAIMS:
        raise LimitError(
            f"The label counts in {sheet.name} exceed the limit of {MAX_COUNTED_CLAIMS:,} claims."
        )

    cell_indices = np.repeat(np.arange(counts.size), counts.ravel().astype(np.int64))
    row_indices, label_indices = np.divmod(cell_indices, len(count_indices))
    # Rows are numbered from 0 in memory, and from 1 in a file.
    row_numbers = (rows[RECORD_INDEX_COLUMN] + int(not sheet.is_in_memory)).cast(pl.String)
    object_ids = row_numbers if id_index is None else rows.to_series(id_index)
    claim_numbers = pl.int_range(1, len(cell_indices) + 1, eager=True) + previous_count
    claims = {
        _COLUMN_NAMES["source"]: "anonymous " + claim_numbers.cast(pl.String),
        _COLUMN_NAMES["object"]: object_ids.gather(row_indices),
        _COLUMN_NAMES["value"]: pl.Series([sheet.header[index] for index in count_indices]).gather(
            label_indices
        ),
        RECORD_INDEX_COLUMN: rows[RECORD_INDEX_COLUMN].gather(row_indices),
    }
    dropped["row with no count"] = int((counts.sum(axis=1) == 0).sum())
    ignored_names = [
        name for index, name in enumerate(sheet.header) if index not in (id_index, *count_indices)
    ]
    return build_converted_sheet(
        sheet, "label-counts", pl.DataFrame(claims), dropped, ignored_columns=ignored_names
    )
