"""Measures the run time and the size of the HTML report. Usage: python -m benchmarks.report"""

import tempfile
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks import synthetic
from benchmarks.measure import measure_seconds, print_header, print_row, run_command
from troth.cli.demo_data import generate_photo_labels, generate_town_votes

MILLION = 1_000_000


def generate_million_item_votes() -> pl.DataFrame:
    """Return votes on a million items, with a mean of 4 and a minimum of 1 per item."""
    votes = pl.concat(synthetic.iter_vote_chunks(4 * MILLION, 30_000, MILLION))
    return votes.with_columns(item=pl.when(pl.row_index() < MILLION).then(pl.row_index()).otherwise("item"))


# Each value is (command-line arguments, data generator).
CASES = {
    "the demo's votes": ("rank", generate_town_votes),
    "the demo's claims": ("resolve", lambda: generate_photo_labels()[0]),
    "4M votes on 1M items": ("rank", generate_million_item_votes),
    "8M claims on 1M objects": ("resolve", partial(synthetic.generate_claims, 8 * MILLION)),
    "the same, by voting": ("resolve --method voting", partial(synthetic.generate_claims, 8 * MILLION)),
}


def main() -> None:
    print_header("input", "without the report, s", "with it, s", "page, MB")
    for name, (arguments, generate_data) in CASES.items():
        with tempfile.TemporaryDirectory() as directory:
            data_path = Path(directory, "data.parquet")
            output_directory = Path(directory, "out")
            generate_data().write_parquet(data_path)
            run_job = partial(run_command, *arguments.split(), data_path, "--out", output_directory)
            seconds_without_report = measure_seconds(partial(run_job, "--no-report"))
            seconds_with_report = measure_seconds(run_job)
            print_row(
                name,
                seconds_without_report,
                seconds_with_report,
                (output_directory / "report.html").stat().st_size / 1e6,
            )


if __name__ == "__main__":
    main()
