"""Rounds estimated numbers for display, in the terminal and the report."""

from collections.abc import Iterable

import numpy as np
import polars as pl

_MIN_ROUNDING_WIDTH = 1e-6  # an answer with a narrower interval, such as a known one, is treated as exact


def round_estimates(table: pl.DataFrame, columns: Iterable[str], answers: pl.DataFrame) -> pl.DataFrame:
    """Round `columns` of `table` to about a hundredth of the narrowest interval in `answers`.

    Exact answers are unchanged. So are answers with probabilities, which are claimed values and no estimates.
    """
    if answers["probability"].count() or not answers["low"].count():
        return table
    is_estimate = pl.col("high") - pl.col("low") > _MIN_ROUNDING_WIDTH
    min_width = answers.select((pl.col("high") - pl.col("low")).filter(is_estimate).min()).item()
    if min_width is None or not np.isfinite(min_width):
        return table
    decimals = max(0, 2 - int(np.floor(np.log10(min_width))))
    is_rounded = is_estimate if "low" in table else pl.lit(True)
    return table.with_columns(
        pl.when(is_rounded).then(pl.col(name).round(decimals)).otherwise(name).alias(name) for name in columns
    )
