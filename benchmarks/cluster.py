"""What a cluster costs: two local worker processes against two threads, and the bytes that a round moves.

python -m benchmarks.cluster
"""

import os
import tempfile
import time
from pathlib import Path

import distributed
import numpy as np
import psutil

import troth
from benchmarks import synthetic
from benchmarks.measure import measure_command, print_header, print_row
from troth.core.progress import use_progress_listener


def measure_iteration(job, data, method: str, **execution) -> np.ndarray:
    """Return the median seconds and loopback bytes of one iteration. Linux only."""
    samples = []

    def record_sample(stage: str, done: int, total: int | None) -> None:
        if stage == "Fitting":
            samples.append((time.perf_counter(), psutil.net_io_counters(pernic=True)["lo"].bytes_sent))

    with use_progress_listener(record_sample):
        job(data, method, max_iter=10, tol=0, **execution)
    return np.median(np.diff(samples, axis=0), axis=0)


def benchmark_iterations(client: distributed.Client, row_count: int) -> None:
    print_header("method", "rows", "threads: ms a round", "cluster: ms a round", "MB a round")
    for size in (row_count // 5, row_count):
        for job, generate_input, method in (
            (troth.rank, synthetic.generate_votes, "intercept"),
            (troth.resolve, synthetic.generate_claims, "dawid-skene"),
        ):
            data = generate_input(size)
            local, remote = (
                measure_iteration(job, data, method, **execution)
                for execution in ({"threads": 2}, {"cluster": client})
            )
            print_row(f"`{method}`", f"{size:,}", 1e3 * local[0], 1e3 * remote[0], remote[1] / 1e6)


def benchmark_commands(address: str, row_count: int, directory: Path) -> None:
    synthetic.write_community_notes(directory / "ratings", row_count)
    synthetic.write_claims(directory / "claims", row_count, "labels")
    print_header("input", "method", "threads: s", "cluster: s", "threads: peak GB", "driver: peak GB")
    for job, name, method in (
        ("rank", "ratings", "intercept"),
        ("rank", "ratings", "bridge"),
        ("resolve", "claims", "auto"),
    ):
        arguments = job, directory / name, "--method", method
        local = measure_command(*arguments, "--threads", 2)
        remote = measure_command(*arguments, "--cluster", address)
        print_row(
            f"{row_count:,} {name}", f"`{method}`", local[0], remote[0], local[1] / 1e9, remote[1] / 1e9
        )


if __name__ == "__main__":
    original_environment = dict(os.environ)
    os.environ["MALLOC_MMAP_THRESHOLD_"] = "33554432"  # for the workers, as docs/cluster.md advises
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        distributed.Client(cluster) as client,
        tempfile.TemporaryDirectory() as directory,
    ):
        for name in (
            os.environ.keys() - original_environment
        ):  # the workers' settings would slow the commands too
            del os.environ[name]
        # The workers' imports are not part of a job.
        troth.rank(synthetic.generate_votes(1000), cluster=client, time="none")
        benchmark_iterations(client, 10_000_000)
        benchmark_commands(cluster.scheduler_address, 30_000_000, Path(directory))
