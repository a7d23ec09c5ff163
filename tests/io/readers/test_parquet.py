"""Parquet files."""

import numpy as np
import polars as pl

from tests.support.reading import parse_claims


def test_parquet_cells_are_read_as_text(write_input):
    frame = pl.DataFrame(
        {"source": [2**62 + 1, 2], "object": [1.0, 2.0], "value": [0.5, np.nan], "x": [[1], []]}
    )
    path = write_input("", "a[1].parquet")  # the brackets must not be read as a glob pattern
    frame.write_parquet(path)
    assert parse_claims(path).rows == [(str(2**62 + 1), "1", "0.5")]
