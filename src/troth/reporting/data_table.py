"""Serializes a `DataTable` to JSON for `assets/data_table.js`, within a size limit."""

import json
import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from troth.io.dataframes import to_text_series
from troth.reporting.components import DataTable, RowDetails
from troth.reporting.formatting import format_heading

# These limits bound the size of the page and the time to build it.
MAX_TABLE_ROWS = 20_000
MAX_DETAIL_ROWS = 100_000  # summed over all rows of one data table
_MAX_DETAIL_ROWS_PER_ID = 200  # in each detail table
_MAX_CELL_CHARACTERS = 1000

# Columns of user ids and values. They are serialized as strings, because JavaScript would round a long
# integer and the page would add thousands separators.
_VERBATIM_COLUMN_PATTERN = re.compile(
    "item|voter|source|other|object|value|answer(_.*)?|runner_up|(plain_)?vote|median"
)
# Polars column selectors. An exact match on an id column ranks first in a search, and shares are displayed
# as percentages.
_ID_COLUMN_SELECTOR = "^(item|voter|source|other|object)$"
_SHARE_COLUMN_SELECTOR = (
    "^(probability|.*approval.*|skip_rate|share(_low|_high)?|stability|replaced|overturned"
    "|accuracy|coverage|within_interval|top_overlap)$"
)


@dataclass(frozen=True)
class SerializedTable:
    """The JSON of a `DataTable`, escaped for a script element."""

    columns_json: str
    sample_note: str  # states which rows are included; empty if all are
    details_json: str = ""


def serialize_table(table: DataTable, max_bytes: int) -> SerializedTable:
    """Serialize the columns and the row details of `table`, each in at most `max_bytes`.

    The columns become one JSON object that maps a prefixed title (see `_format_with_type_prefixes`) to a
    list of cells. If not all rows fit, three quarters of the included rows come from the start of the table
    and one quarter from its end. The sample is never reduced below 4 rows, even if they exceed `max_bytes`.
    """
    frame = table.frame
    row_count = min(len(frame), MAX_TABLE_ROWS)
    while True:
        tail_count = row_count // 4 if row_count < len(frame) else 0
        sample = pl.concat([frame.head(row_count - tail_count), frame.tail(tail_count)])
        column_lists = _format_with_type_prefixes(sample).select(pl.all().implode())
        columns_json = escape_script_json(column_lists.write_ndjson())
        byte_count = len(columns_json.encode())
        if byte_count <= max_bytes or row_count <= 4:
            break
        row_count = max(4, int(0.9 * row_count * max_bytes / byte_count))
    sample_note = (
        f"A sample: the first {row_count - tail_count:,} and the last {tail_count:,} of {len(frame):,} rows. "
        "The saved result has them all."
    )
    # A sample rarely contains the row that a reader searches for, so less time is spent on its details.
    max_detail_rows = MAX_DETAIL_ROWS // 10 if tail_count else MAX_DETAIL_ROWS
    details_json = ""
    if table.details is not None:
        details_json = _serialize_details(sample, table.details, max_detail_rows, max_bytes)
    return SerializedTable(columns_json, sample_note if tail_count else "", details_json)


def _format_with_type_prefixes(frame: pl.DataFrame) -> pl.DataFrame:
    """Format `frame` for display, and prefix each title with `%` (shares), `#` (ids) or `:` (other)."""
    empty_frame = frame.head(0)
    prefixes = {format_heading(name): "%" for name in empty_frame.select(_SHARE_COLUMN_SELECTOR).columns}
    prefixes |= {format_heading(name): "#" for name in empty_frame.select(_ID_COLUMN_SELECTOR).columns}
    return format_for_display(frame).rename(lambda title: prefixes.get(title, ":") + title)


def _serialize_details(frame: pl.DataFrame, details: RowDetails, max_rows: int, max_bytes: int) -> str:
    """Serialize the details of as many leading rows of `frame` as fit in `max_rows` and `max_bytes`.

    The JSON keys are `rows` (the number of parent rows that have details), `most` (the maximum number of
    detail rows per parent row in each table), `tables` (see `_encode_detail_table`) and `chart`.
    """
    estimated_row_counts = frame.with_columns(size=details.rows_per_id)["size"]
    row_offsets = estimated_row_counts.cum_sum() - estimated_row_counts
    ids = frame[details.id_column].filter(row_offsets < max_rows)
    parent_indices = ids.to_frame("id").with_row_index("parent_index")
    detail_tables = {}
    if len(ids):
        for title, table in details.get_tables(ids).items():
            keyed_table = table.rename({table.columns[0]: "id"})
            joined = parent_indices.join(keyed_table, "id", maintain_order="left_right")
            detail_tables[title] = joined.drop("id")
    parent_count = len(ids)
    while True:
        encoded_tables = [
            _encode_detail_table(title, table.filter(pl.col("parent_index") < parent_count), parent_count)
            for title, table in detail_tables.items()
        ]
        details_json = to_script_json(
            {
                "rows": parent_count,
                "most": _MAX_DETAIL_ROWS_PER_ID,
                "tables": encoded_tables,
                "chart": details.chart,
            }
        )
        byte_count = len(details_json.encode())
        if byte_count <= max_bytes or not parent_count:
            return details_json
        parent_count = int(0.9 * parent_count * max_bytes / byte_count)


def _encode_detail_table(title: str, table: pl.DataFrame, parent_count: int) -> dict[str, object]:
    """Dictionary-encode a detail table that is sorted by `parent_index`.

    Each column becomes `[distinct values, codes]`, because ids and weights repeat. `sizes` is the number of
    detail rows of each parent row before truncation. `prose` marks a table to render as a paragraph.
    """
    index_in_parent = pl.int_range(pl.len()).over("parent_index")
    truncated = table.filter(index_in_parent < _MAX_DETAIL_ROWS_PER_ID).drop("parent_index")
    columns = {}
    for column in _format_with_type_prefixes(truncated).fill_nan(None):
        values = column.unique(maintain_order=True)
        codes = column.replace_strict(values, pl.int_range(len(values), eager=True), return_dtype=pl.Int64)
        columns[column.name] = [
            json.loads(values.implode().to_frame("values").write_ndjson())["values"],
            codes.to_list(),
        ]
    row_counts = np.bincount(table["parent_index"].to_numpy(), minlength=parent_count).tolist()
    return {"title": title, "sizes": row_counts, "columns": columns, "prose": table.width == 2}


def to_script_json(value: object) -> str:
    """Serialize `value` to compact JSON that is safe inside a script element."""
    return escape_script_json(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def escape_script_json(json_text: str) -> str:
    """Escape `<`, so that `json_text` can neither close its script element nor open an HTML comment."""
    return json_text.replace("<", "\\u003c")


def format_for_display(frame: pl.DataFrame) -> pl.DataFrame:
    """Drop empty columns, and convert the others to numbers, booleans or truncated strings.

    Column names become headings, unless two headings would be equal.
    """
    columns = [_format_column(column) for column in frame if not _is_empty_column(column)]
    titles = [format_heading(column.name) for column in columns]
    if len(set(titles)) == len(titles):
        columns = [column.alias(title) for column, title in zip(columns, titles, strict=True)]
    return pl.DataFrame(columns)


def round_for_display(values: pl.Expr) -> pl.Expr:
    """Round to 7 significant digits, but to no fewer than 2 decimals, to hide floating-point error."""
    return pl.when(values.abs() < 1e5).then(values.round_sig_figs(7)).otherwise(values.round(2))


def _is_empty_column(column: pl.Series) -> bool:
    """Return whether `column` is all null or, if it is boolean, has no true value."""
    return not (column.any() if column.dtype == pl.Boolean else column.count())


def _format_column(column: pl.Series) -> pl.Series:
    """Round computed floats, keep computed integers and booleans, and convert other columns to strings."""
    is_verbatim = _VERBATIM_COLUMN_PATTERN.fullmatch(column.name) is not None
    if column.dtype.is_float():
        if is_verbatim:
            return column.cast(pl.String).str.strip_suffix(".0")
        return column.to_frame().select(round_for_display(pl.first().cast(pl.Float64))).to_series()
    if (column.dtype.is_integer() or column.dtype == pl.Boolean) and not is_verbatim:
        return column
    if isinstance(column.dtype, pl.List):
        column = column.cast(pl.List(pl.String)).list.join(", ")
    strings = to_text_series(column)
    truncated = strings.str.head(_MAX_CELL_CHARACTERS) + "…"
    return truncated.zip_with(strings.str.len_chars() > _MAX_CELL_CHARACTERS, strings)
