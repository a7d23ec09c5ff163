"""Convert forecasts, written as shares or as percentages, to shares from 0 to 1."""

from collections.abc import Sequence

import polars as pl

from troth.core.errors import mark_option
from troth.io.converters.numbers import parse_decimal_numbers
from troth.io.dataframes import to_text_series
from troth.io.readers.base import Chunk, ColumnSelection, Sheet

_MISSING_FORECAST_MARKERS = ["", "na", "n/a", "nan", "null"]


def infer_forecast_scale(selections: Sequence[tuple[Sheet, ColumnSelection]]) -> float:
    """Return the divisor for forecasts that have no percent sign.

    It is 100 if, in the sample of any sheet, most forecasts are above 1 and have no sign. Otherwise it is 1.
    """
    for sheet, selection in selections:
        if "forecast" in selection:
            cells = sheet.read_sample({"forecast": selection["forecast"]})["forecast"]
            numbers, has_percent_sign = _parse_forecast_numbers(cells)
            if ((numbers > 1) & ~has_percent_sign).sum() > numbers.count() / 2:
                return 100
    return 1


def parse_forecast_shares(chunk: Chunk, scale: float) -> pl.Series:
    """Return the `forecast` column as Float32 shares; raise InputError for any that is not in [0, 1].

    A number with a percent sign is divided by 100, and any other by `scale`.
    """
    cells = chunk.rows["forecast"]
    numbers, has_percent_sign = _parse_forecast_numbers(cells)
    shares = (numbers / 100).zip_with(has_percent_sign, numbers / scale)
    is_missing = to_text_series(cells).str.strip_chars().str.to_lowercase().is_in(_MISSING_FORECAST_MARKERS)
    is_invalid = ~is_missing & ~shares.is_between(0, 1).fill_null(False)
    message = (
        "is not a share from 0 to 1 or a percentage. "
        f"To ignore the forecasts, set {mark_option('forecast', 'none')}."
    )
    chunk.raise_on_invalid(is_invalid, cells, message)
    return shares.cast(pl.Float32)


def _parse_forecast_numbers(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return each cell's number, or null, and a mask of the cells that end with a percent sign."""
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64).fill_nan(None), pl.zeros(len(cells), pl.Boolean, eager=True)
    text = to_text_series(cells).str.strip_chars()
    number_text = text.str.strip_suffix("%").str.strip_chars()
    return parse_decimal_numbers(number_text), text.str.ends_with("%").fill_null(False)
