"""Files to tables at the size of all of Community Notes: time and peak memory.

    python -m benchmarks.scale votes|labels|open FOLDER [ROWS]
    python -m benchmarks.scale sweep FOLDER

The input is generated in FOLDER unless it is there already. Delete the folder afterwards.
`sweep` times one sweep of `intercept` on the generated votes, and on 5 million of the same shape.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import troth
from benchmarks import synthetic
from benchmarks.measure import measure_command, print_header, print_row
from troth.core.progress import use_progress_listener

DISK_BYTES_PER_ROW = 70


def write_input(shape: str, directory: Path, row_count: int) -> None:
    if directory.exists():
        return
    if shutil.disk_usage(directory.parent).free < DISK_BYTES_PER_ROW * row_count:
        raise SystemExit(f"This needs {DISK_BYTES_PER_ROW * row_count / 1e9:.0f} GB of free disk.")
    if shape == "votes":
        synthetic.write_community_notes(directory, row_count)
    else:
        synthetic.write_claims(directory, row_count, shape)


def benchmark_command(shape: str, directory: Path, row_count: int) -> None:
    write_input(shape, directory, row_count)
    job, methods = (
        ("rank", ("intercept", "bridge", "community-notes")) if shape == "votes" else ("resolve", ("auto",))
    )
    print_header("input", "method", "minutes", "peak GB", "bytes a row")
    for method in methods:
        with tempfile.TemporaryDirectory() as output_directory:
            seconds, peak = measure_command(job, directory, "--method", method, "--out", output_directory)
        print_row(f"{row_count:,} {shape}", method, seconds / 60, peak / 1e9, peak / row_count)


def measure_sweep_nanoseconds(votes: object) -> float:
    end_times = []
    with use_progress_listener(
        lambda stage, done, total: end_times.append(time.perf_counter()) if stage == "Fitting" else None
    ):
        ranking = troth.rank(votes, "intercept")
    return float(np.median(np.diff(end_times))) / ranking.summary["votes"] * 1e9


if __name__ == "__main__":
    shape = sys.argv[1]
    directory = Path(sys.argv[2])
    if shape == "sweep":
        print_header("ns a vote at 5M", "in FOLDER", "ratio")
        small = measure_sweep_nanoseconds(synthetic.generate_votes(5_000_000))
        large = measure_sweep_nanoseconds(directory)
        print_row(small, large, large / small)
    else:
        default_row_count = 200_000_000 if shape == "votes" else 100_000_000
        benchmark_command(shape, directory, int(sys.argv[3]) if sys.argv[3:] else default_row_count)
