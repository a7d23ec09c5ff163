"""Timers and table printing for the benchmarks."""

import subprocess
import sys
import time
from collections.abc import Callable

import psutil

import troth


def measure_seconds(job: Callable[[], object], run_count: int = 3) -> float:
    """Return the shortest wall time of `run_count` runs."""
    times = []
    for _ in range(run_count):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def measure_or_describe_error(job: Callable[[], object]) -> object:
    """Return the wall time of one run, or the error's class if the input is rejected."""
    try:
        return measure_seconds(job, 1)
    except troth.TrothError as error:
        return f"refused ({type(error).__name__})"


def run_command(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "troth", *map(str, arguments)], check=True, capture_output=True)


def measure_command(*arguments: object) -> tuple[float, int]:
    """Return the seconds and peak resident bytes of one `troth` command, sampled every 20 ms."""
    start = time.perf_counter()
    peak = 0
    process = psutil.Popen([sys.executable, "-m", "troth", *map(str, arguments), "--quiet"])
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"troth {arguments[0]} failed")
    return time.perf_counter() - start, peak


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def print_row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )
