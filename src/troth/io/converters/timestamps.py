"""Convert a time column to microseconds since 1970 in UTC, so that the latest duplicate row can be selected.

Polars parses the dates. No library is used to split a cell into date, time of day and zone, because dateutil
takes a hundred times as long for a row as the whole rest of a run, and reads `GMT+1` as an hour behind UTC.
"""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import polars as pl

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.core.missing_values import MISSING_NUMBER_MARKERS
from troth.io.converters.numbers import parse_decimal_numbers
from troth.io.options import ReadOptions
from troth.io.readers.base import Chunk, ColumnSelection, Sheet

_MICROSECONDS_PER_MINUTE = 60_000_000
_MICROSECONDS_PER_DAY = 86_400_000_000
# One year. A time closer than this to the epoch is a count of rows, rounds or days, and not a date.
MIN_CALENDAR_TIME = 365 * _MICROSECONDS_PER_DAY
_MAX_CALENDAR_TIME = 1000 * MIN_CALENDAR_TIME
# About the year 53. An earlier time results from parsing a two-digit year with %Y.
_MIN_PLAUSIBLE_TIMESTAMP = -700_000 * _MICROSECONDS_PER_DAY

# Any other zone, such as the ambiguous IST, is accepted only if all times are in it.
_UTC_OFFSET_HOURS = {
    **{"z": 0, "ut": 0, "utc": 0, "gmt": 0},
    **{"bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3},
    **{"jst": 9, "aest": 10, "aedt": 11},
    **{"pst": -8, "pdt": -7, "mst": -7, "mdt": -6, "cst": -6, "cdt": -5, "est": -5, "edt": -4},
}
# A time of day in lower case, with any zone, offset and comment: `at 2:05:30 p.m. gmt+1 (cet)`.
_TIME_OF_DAY_PATTERN = (
    r"(?:^|[t\s,_]+|\sat\s)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?P<meridiem>[ap]\.?m\b\.?)?"
    r"\s*(?P<zone>[a-z]{1,5}\b)?"
    r"\s*(?:(?P<offset_sign>[+-])(?P<offset_hours>\d\d?):?(?P<offset_minutes>\d\d)?)?(?:\s*\(.*\))?"
)
# The parts of a date that carry no information: the weekday, `of`, and punctuation.
_DATE_FILLER_PATTERN = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|\bof\b|[\W年月日]"
_AMBIGUOUS_DATE_PATTERN = r"(?:^|\s)\d\d?[/.\-]\s?\d\d?[/.\-]\s?\d{2,4}(?:$|[\sT,])"  # such as 01/02/2024
_DOTTED_DATE_PATTERN = r"^\s*\d\d?\.\s?\d\d?\."  # such as 01.02.2024

# Formats for strptime. A space in a date stands for the separator.
_DAY_MONTH_FORMATS: dict[str | None, list[str]] = {None: [], "dmy": ["%d %m"], "mdy": ["%m %d"]}
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S UTC")
_ISO_TIME_FORMATS = (
    "T%H:%M:%S",
    "T%H:%M:%SZ",
    "T%H:%M:%S%.f",
    "T%H:%M:%S%.fZ",
    " %H:%M:%S%.f%:z",
    "T%H:%M:%S%.f%:z",
)

_ROW_ORDER_HINT = f"use the row order with {mark_option('time', 'none')}"
_UNKNOWN_ZONE_MESSAGE = (
    "is in a time zone that is not recognized, and other times are in other zones. "
    f"Write the zone as an offset such as +05:30, or {_ROW_ORDER_HINT}."
)


def convert_time_column(chunk: Chunk, date_order: str | None = None) -> Chunk:
    """Convert any `time` column to microseconds; raise InputError for text that is not a time or missing."""
    if "time" not in chunk.rows.columns:
        return chunk
    cells = chunk.rows["time"]
    timestamps = parse_timestamps(cells, date_order)
    if timestamps.null_count() > cells.null_count() and cells.dtype == pl.String:
        is_invalid = timestamps.is_null() & ~_mark_missing_times(cells)
        has_unknown_zone = _extract_time_fields(cells)["unknown_zone"].is_not_null()
        chunk.raise_on_invalid(is_invalid & has_unknown_zone, cells, _UNKNOWN_ZONE_MESSAGE)
        if date_order:
            problem = f"is not a time in the date order {date_order}. Set {mark_option('date_order')}"
        else:
            problem = f"is not a time. Select another column with {mark_option('time')}"
        chunk.raise_on_invalid(is_invalid, cells, f"{problem}, or {_ROW_ORDER_HINT}.")
    return chunk.assign_columns(time=timestamps)


def format_date_range(timestamps: Iterable[int | None]) -> list[str] | None:
    """Return the ISO dates in UTC of the first and last of `timestamps`, or None unless all are dates."""
    known_times = [timestamp for timestamp in timestamps if timestamp is not None]
    if not known_times or not all(MIN_CALENDAR_TIME < time < _MAX_CALENDAR_TIME for time in known_times):
        return None
    extremes = (min(known_times), max(known_times))
    return [datetime.fromtimestamp(time // 10**6, UTC).date().isoformat() for time in extremes]


def is_time_column(sheet: Sheet, column_index: int) -> bool:
    """Return whether a column with a name such as `time` contains any times, or has only missing values."""
    cells = sheet.read_sample({"time": column_index})["time"]
    if cells.dtype != pl.String:
        return cells.dtype != pl.Boolean
    if parse_timestamps(cells.head(1), None).count():
        return True
    sample = cells.filter(~_mark_missing_times(cells)).head(100)
    return sample.is_empty() or any(parse_timestamps(sample, order).count() for order in ("dmy", "mdy"))


def infer_date_order(
    selections: Sequence[tuple[Sheet, ColumnSelection]], key_roles: Sequence[str], options: ReadOptions
) -> str | None:
    """Return "dmy" or "mdy" for dates such as 01/02/2024, or None if the samples have no such date.

    The first chunk in which one order parses more dates decides. If none does, dotted dates are day first
    and others month first, but InputError is raised if the order changes which row is the latest among
    those that agree on `key_roles`.
    """
    timed_selections = [(sheet, selection) for sheet, selection in selections if "time" in selection]
    samples = [
        sheet.read_sample({"time": selection["time"]})["time"] for sheet, selection in timed_selections
    ]
    _validate_comparable_zones(samples)
    if options.date_order:
        return options.date_order

    ambiguous_selections = [
        timed_selection
        for timed_selection, sample in zip(timed_selections, samples, strict=True)
        if _has_ambiguous_dates(sample)
    ]
    undecided_frames = []
    for sheet, selection in ambiguous_selections:
        for chunk in sheet.iter_chunks({role: selection[role] for role in (*key_roles, "time")}):
            cells = chunk.rows["time"]
            day_first = parse_timestamps(cells, "dmy")
            month_first = parse_timestamps(cells, "mdy")
            if day_first.count() != month_first.count():
                return "dmy" if day_first.count() > month_first.count() else "mdy"
            key_hashes = chunk.rows.select(pl.col(key_roles).cast(pl.String).str.strip_chars()).hash_rows()
            undecided_frames.append(
                pl.DataFrame({"key": key_hashes, "dmy": day_first, "mdy": month_first, "cell": cells})
            )
    if not undecided_frames:
        return None

    rows = pl.concat(undecided_frames)
    if rows["cell"].str.contains(_DOTTED_DATE_PATTERN).any():
        return "dmy"
    is_latest = {order: pl.col(order) == pl.col(order).max().over("key") for order in ("dmy", "mdy")}
    order_dependent_rows = rows.filter(is_latest["dmy"] != is_latest["mdy"])
    if len(order_dependent_rows):
        first_sheet, _ = ambiguous_selections[0]
        raise InputError(
            f"{first_sheet.name}: the date {quote_value(order_dependent_rows['cell'][0])} may be day first "
            "or month first, which determines the latest of the repeated rows. "
            f"Set {mark_option('date_order', 'dmy')} or {mark_option('date_order', 'mdy')}."
        )
    return "mdy"


def _validate_comparable_zones(samples: Sequence[pl.Series]) -> None:
    """Raise InputError if one sheet's first time is in an unrecognized zone that another's is not in."""
    if len(samples) < 2:
        return
    first_times = pl.concat([sample.drop_nulls().head(1).cast(pl.String) for sample in samples])
    unknown_zones = _extract_time_fields(first_times)["unknown_zone"]
    if unknown_zones.n_unique() > 1:  # null, for a recognized zone, counts as one value
        example = first_times.filter(unknown_zones.is_not_null())[0]
        raise InputError(f"The time {quote_value(example)} {_UNKNOWN_ZONE_MESSAGE}")


def _has_ambiguous_dates(cells: pl.Series) -> bool:
    return cells.dtype == pl.String and cells.str.contains(_AMBIGUOUS_DATE_PATTERN).any()


def _mark_missing_times(cells: pl.Series) -> pl.Series:
    text = cells.str.strip_chars().str.to_lowercase()
    return text.is_in([*MISSING_NUMBER_MARKERS, "nat", "-"]).fill_null(True)


def parse_timestamps(cells: pl.Series, date_order: str | None) -> pl.Series:
    """Convert dates, numbers or text to Int64 microseconds since 1970, with null for anything else.

    If `date_order` is None, a date such as 01/02/2024 becomes null.
    """
    if cells.dtype in (pl.Date, pl.Datetime):
        return cells.dt.epoch("us")
    if cells.dtype.is_temporal():  # durations and times of day keep their own unit
        return cells.to_physical().cast(pl.Int64)
    if cells.dtype.is_numeric():
        number_type = pl.Int64 if cells.dtype.is_integer() else pl.Float64
        return _convert_epoch_numbers(cells.cast(number_type, strict=False))

    # Most columns have one format throughout, which is far faster to parse than free-form text.
    cells = cells.cast(pl.String)
    timestamps = _parse_with_first_format(cells, date_order)
    if timestamps.null_count() == cells.null_count():
        return timestamps
    unparsed_text = cells.filter(timestamps.is_null()).drop_nulls().unique()
    other_timestamps = _parse_free_form_times(
        unparsed_text, date_order, is_whole_column=not timestamps.count()
    )
    return timestamps.fill_null(cells.replace_strict(unparsed_text, other_timestamps, default=None))


def _parse_with_first_format(cells: pl.Series, date_order: str | None) -> pl.Series:
    """Parse all text cells in the format of the first non-null one. Cells in other formats become null."""
    first_cell = cells.drop_nulls().head(1) if cells.head(1).has_nulls() else cells.head(1)
    for number_type in (pl.Int64, pl.Float64):
        if first_cell.cast(number_type, strict=False).count():
            return _convert_epoch_numbers(cells.cast(number_type, strict=False))
    if time_format := _detect_time_format(first_cell, date_order):
        timestamps = cells.str.to_datetime(
            time_format, time_unit="us", strict=False, cache=False
        ).to_physical()
        if (timestamps > _MIN_PLAUSIBLE_TIMESTAMP).all():
            return timestamps
    return pl.Series(dtype=pl.Int64).clear(len(cells))


def _detect_time_format(first_cell: pl.Series, date_order: str | None) -> str | None:
    """Return the first common strptime format that parses the one value in `first_cell`, or None."""
    if not first_cell.str.contains(r"^\d+[-/.]").any():
        return None
    date_formats = ["%Y %m %d", *(f"{day_month} %Y" for day_month in _DAY_MONTH_FORMATS[date_order])]
    candidates = [
        date_format.replace(" ", separator) + time_format
        for date_format in date_formats
        for separator in "-/."
        for time_format in _TIME_FORMATS
    ]
    candidates += ["%Y-%m-%d" + time_format for time_format in _ISO_TIME_FORMATS]
    for candidate in candidates:
        if first_cell.str.to_datetime(candidate, strict=False).count():
            return candidate
    return None


def _convert_epoch_numbers(numbers: pl.Series) -> pl.Series:
    """Convert seconds, milliseconds, microseconds or nanoseconds since 1970 to Int64 microseconds."""
    extremes = pl.Series([numbers.min(), numbers.max()], dtype=pl.Float64, strict=False)
    factor_of_min, factor_of_max = _infer_microsecond_factors(extremes)
    has_one_unit = factor_of_min == factor_of_max
    if has_one_unit and factor_of_max >= 1 and numbers.dtype.is_integer():
        return numbers * int(factor_of_min)  # exact
    numbers = numbers.cast(pl.Float64)
    factors = factor_of_min if has_one_unit else _infer_microsecond_factors(numbers)
    return (numbers * factors).round().cast(pl.Int64, strict=False)


def _infer_microsecond_factors(numbers: pl.Series) -> pl.Series:
    """Return the microseconds per unit of each number, whose magnitude determines its unit.

    The thresholds are 1e11 seconds, which is the year 5138, and its equivalents in the smaller units.
    """
    unit_indices = pl.Series([1e11, 1e14, 1e17]).search_sorted(numbers.abs().fill_null(0))
    return pl.Series([1e6, 1e3, 1, 1e-3], dtype=pl.Float64).gather(unit_indices)


def _extract_time_fields(cells: pl.Series) -> pl.DataFrame:
    """Return the groups of _TIME_OF_DAY_PATTERN for each cell, and two more columns.

    `text` is the cell in lower case. `unknown_zone` is its zone if that is unrecognized and has no offset.
    """
    text = cells.str.strip_chars().str.to_lowercase().alias("text")
    # Expand the ISO 8601 basic format, as in 20240325t140500.
    text = text.str.replace(r"^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)", "${1}-${2}-${3}t${4}:${5}:${6}")
    is_unknown_zone = pl.col("offset_sign").is_null() & ~pl.col("zone").is_in(list(_UTC_OFFSET_HOURS))
    fields = text.str.extract_groups(_TIME_OF_DAY_PATTERN).struct.unnest()
    return fields.with_columns(text, unknown_zone=pl.when(is_unknown_zone).then("zone"))


def _parse_free_form_times(cells: pl.Series, date_order: str | None, is_whole_column: bool) -> pl.Series:
    """Parse times in any supported format to microseconds, with null for anything else.

    Times in an unrecognized zone are read as UTC, which preserves their order, if `is_whole_column` is true
    and all of them are in that zone. Otherwise they become null.
    """
    fields = _extract_time_fields(cells)
    date = pl.col("date")
    day_month_formats = ("%b %d", "%d %b", *_DAY_MONTH_FORMATS[date_order])
    formats_by_pattern = {
        r"^\d{4} ": ["%Y %m %d", "%Y %b %d"],
        r" \d{4}$": [f"{day_month} %Y" for day_month in day_month_formats],
        r"^\w{1,3} \w+ \d\d$": [f"{day_month} %y" for day_month in day_month_formats],
    }
    midnight = pl.coalesce(
        pl.when(date.str.contains(pattern)).then(date).str.to_date(date_format, strict=False)
        for pattern, date_formats in formats_by_pattern.items()
        for date_format in date_formats
    ).dt.epoch("us")
    # A time of day without a date is on 1 January 1970.
    midnight = pl.when(date == "", pl.col("hour").is_not_null()).then(0).otherwise(midnight)
    fields = fields.with_columns(date=_normalize_date_text(fields["text"]))
    timestamps = fields.select(midnight + _build_time_of_day_expression()).to_series()

    unknown_zones = fields["unknown_zone"]
    if not is_whole_column or unknown_zones.filter(timestamps.is_not_null()).n_unique() > 1:
        timestamps = timestamps.set(unknown_zones.is_not_null(), None)
    return timestamps.fill_null(_convert_epoch_numbers(parse_decimal_numbers(fields["text"])))


def _normalize_date_text(text: pl.Series) -> pl.Series:
    """Reduce lower-case text to its date: `monday, 25th of march 2024 14:05` becomes `25 mar 2024`."""
    return (
        text.str.replace(r"^(\d{4}[-/]\d\d?)$", "${1}-01")  # a month stands for its first day
        .str.replace(_TIME_OF_DAY_PATTERN, " ")
        .str.replace_all(r"(\d)(?:st|nd|rd|th)\b", "${1}")
        .str.replace_all(_DATE_FILLER_PATTERN, " ")
        .str.replace(r"([a-z]{3})[a-z]*", " ${1} ")  # abbreviates the month's name
        .str.replace_all(" +", " ")
        .str.strip_chars()
    )


def _build_time_of_day_expression() -> pl.Expr:
    """Build the expression for the microseconds after midnight UTC, from `_extract_time_fields`' columns.

    It is 0 for a cell without a time of day. An explicit offset takes precedence over the zone's name.
    """
    hour, minute, offset_hours, offset_minutes = (
        pl.col(name).cast(pl.Int64, strict=False)
        for name in ("hour", "minute", "offset_hours", "offset_minutes")
    )
    meridiem = pl.col("meridiem").str.head(1)
    hour = pl.when(meridiem.is_null()).then(hour).otherwise(hour % 12 + 12 * (meridiem == "p"))
    offset_sign = pl.when(offset_sign="-").then(-1).otherwise(1)
    explicit_offset = (offset_hours * 60 + offset_minutes.fill_null(0)) * offset_sign
    zone_offset = pl.col("zone").replace_strict(_UTC_OFFSET_HOURS, default=0) * 60
    utc_minutes = hour * 60 + minute - pl.coalesce(explicit_offset, zone_offset)
    seconds = pl.col("second").str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).fill_null(0)
    return (utc_minutes * _MICROSECONDS_PER_MINUTE + (seconds * 1e6).round().cast(pl.Int64)).fill_null(0)
