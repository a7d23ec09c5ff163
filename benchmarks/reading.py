"""Time troth and Polars on the same columns of the same files: python -m benchmarks.reading [ROWS]"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks import synthetic
from benchmarks.measure import print_header, print_row
from troth.io import read_claims, read_votes

# The columns of a Community Notes ratings file that troth reads.
RATING_COLUMNS = [
    "noteId",
    "raterParticipantId",
    "createdAtMillis",
    "helpfulnessLevel",
    "helpful",
    "notHelpful",
]


class ReadTiming(NamedTuple):
    wall_seconds: float
    cpu_seconds: float


def measure_best_timing(function: Callable[[], object], run_count: int = 5) -> ReadTiming:
    """Return the minimum wall-clock time and the minimum processor time of `run_count` calls."""
    wall_seconds = []
    cpu_seconds = []
    for _ in range(run_count):
        wall_start = time.perf_counter()
        cpu_start = time.process_time()
        function()
        wall_seconds.append(time.perf_counter() - wall_start)
        cpu_seconds.append(time.process_time() - cpu_start)
    return ReadTiming(min(wall_seconds), min(cpu_seconds))


def compare_readers(
    label: str, path: Path, read_with_polars: Callable[[], object], open_table: Callable = read_claims
) -> None:
    """Print one table row that compares reading all of `path` with troth and with Polars."""

    def count_rows() -> int:
        return sum(len(batch.rows) for part in open_table(path).parts for batch in part())

    troth_timing = measure_best_timing(count_rows)
    polars_timing = measure_best_timing(read_with_polars)
    opening_timing = measure_best_timing(lambda: open_table(path))
    print_row(
        label,
        path.stat().st_size >> 20,
        polars_timing.wall_seconds,
        troth_timing.wall_seconds,
        troth_timing.wall_seconds / polars_timing.wall_seconds,
        troth_timing.cpu_seconds / polars_timing.cpu_seconds,
        opening_timing.cpu_seconds / troth_timing.cpu_seconds,
    )


def compare_csv_readers(
    label: str, path: Path, frame: pl.DataFrame, columns: list[str], **write_options: object
) -> None:
    """Write `frame` to `path` as CSV, and compare the readers on its `columns`."""
    frame.write_csv(path, **write_options)
    separator = write_options.get("separator", ",")

    def read_with_polars() -> pl.DataFrame:
        return pl.read_csv(path, columns=columns, separator=separator, infer_schema=False)

    compare_readers(label, path, read_with_polars, read_votes if "noteId" in columns else read_claims)


def generate_note_ratings(row_count: int) -> pl.DataFrame:
    """Generate ratings with the 35 columns of the Community Notes download."""
    return synthetic.generate_votes(row_count).select(
        noteId=pl.col("item") + 1_400_000_000_000_000_000,
        raterParticipantId=pl.col("voter").cast(pl.String).str.zfill(64),
        createdAtMillis=pl.int_range(row_count) + 1_700_000_000_000,
        **dict.fromkeys(["version", "agree", "disagree", "helpful", "notHelpful"], 0),
        helpfulnessLevel=pl.col("vote").replace_strict({1: "HELPFUL", -1: "NOT_HELPFUL"}),
        **{f"tag{index}": 0 for index in range(26)},
    )


def main(row_count: int) -> None:
    claims = synthetic.generate_claims(row_count)
    claim_columns = claims.columns
    timed_columns = [*claim_columns, "time"]
    epoch_seconds = pl.Series(np.random.default_rng(0).integers(1_600_000_000, 1_700_000_000, row_count))
    print_header(
        "file",
        "MiB",
        "Polars, s",
        "troth, s",
        "ratio",
        "ratio of processor time",
        "share in opening and checks",
    )
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "input"
        compare_csv_readers("CSV, labels", path, claims, claim_columns)
        compare_csv_readers(
            "CSV, numbers", path, synthetic.generate_claims(row_count, "numbers"), claim_columns
        )
        compare_csv_readers("CSV, every cell quoted", path, claims, claim_columns, quote_style="always")

        padded_claims = claims.with_columns(**{f"x{index}": epoch_seconds for index in range(10)})
        compare_csv_readers("CSV, 3 of 13 columns", path, padded_claims, claim_columns)
        ambiguous_claims = claims.rename({"source": "worker"}).with_columns(
            user_id="worker", model=pl.lit("m"), id=epoch_seconds
        )
        compare_csv_readers(
            "CSV, with competing columns", path, ambiguous_claims, ["worker", *claim_columns[1:]]
        )

        compare_csv_readers("CSV, with seconds", path, claims.with_columns(time=epoch_seconds), timed_columns)
        dates = pl.from_epoch(epoch_seconds).dt.to_string("%Y-%m-%d %H:%M:%S")
        compare_csv_readers("CSV, with dates", path, claims.with_columns(time=dates), timed_columns)
        ratings = generate_note_ratings(row_count // 2)
        compare_csv_readers("Community Notes ratings", path, ratings, RATING_COLUMNS, separator="\t")

        claims.write_parquet(path)
        compare_readers("Parquet", path, lambda: pl.read_parquet(path))
        claims.write_ndjson(path)
        compare_readers("JSON Lines", path, lambda: pl.read_ndjson(path, schema=claims.schema))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5_000_000)
