"""The intervals of `shares` and `differences` on simulated evaluations, and the cost of many slices.

    python -m benchmarks.slices [RUNS]

Coverage is of the rates with which the data were drawn. Width is relative to that from counting the known
answers alone, without pairing. Times are processor seconds.
"""

import argparse
import time
from functools import partial

import numpy as np
import polars as pl

import troth
from benchmarks.measure import print_header, print_row
from tests.support.systems import get_system_name, simulate_scores, simulate_verdicts
from troth.truth.prevalence import NONRANDOM_SAMPLE_NOTE, REJECTED_SLICE_NOTE

_TWENTY_RATES = np.linspace(0.3, 0.9, 20)
_TWENTY_FALSE_ACCEPT_RATES = np.tile([0.05, 0.6, 0.2, 0.1], 5)
# The simulator, the true values, the biases, its other arguments, the known count, and pairing.
_SCENARIOS = {
    "two systems": (simulate_verdicts, [0.6, 0.6], [0.05, 0.6], {"prompt_count": 1000}, 200, False),
    "two systems, 40 known": (simulate_verdicts, [0.6, 0.6], [0.05, 0.6], {}, 40, False),
    "two systems, 10 known": (simulate_verdicts, [0.6, 0.6], [0.05, 0.6], {}, 10, False),
    "two systems, paired": (simulate_verdicts, [0.6, 0.65], [0.5, 0.6], {"correlation": 0.9}, 200, True),
    "two systems, rare failures": (simulate_verdicts, [0.97, 0.9], [0.3, 0.6], {}, 100, False),
    "twenty systems": (
        simulate_verdicts,
        _TWENTY_RATES,
        _TWENTY_FALSE_ACCEPT_RATES,
        {"prompt_count": 100, "correlation": 0.5},
        200,
        True,
    ),
    "numbers, paired": (simulate_scores, [3, 3.2], [0, 0.8], {"correlation": 0.7}, 100, True),
}


def measure_coverage(simulate, true_values, biases, arguments, known_count, is_paired, run_count):
    """Return the coverage of shares and differences, the latter's relative width, and the rejection rate."""
    true_by_system = {get_system_name(index): float(value) for index, value in enumerate(true_values)}
    true_share, other_share = (pl.col(name).replace_strict(true_by_system) for name in ("slice", "other"))
    is_reported = pl.col("value").is_in(["pass", "mean"])
    rows = []
    for seed in range(run_count):
        evaluation = simulate(true_values, biases, seed=seed, **arguments)
        known = evaluation.sample_truth(known_count, seed, is_paired)
        result = troth.resolve(evaluation.claims, by="system", known=known)
        shares = result.shares.filter(is_reported).select(true_share.is_between("low", "high").mean())
        differences = result.differences.filter(is_reported).select(
            covered=(true_share - other_share).is_between("low", "high").mean(),
            width=(pl.col("high") - pl.col("low")).mean(),
        )
        is_rejected = result.shares["note"].is_in([NONRANDOM_SAMPLE_NOTE, REJECTED_SLICE_NOTE])
        rows.append((shares.item(), *differences.row(0), is_rejected.mean()))
    coverage, difference_coverage, width, rejected_share = np.nanmean(np.array(rows, float), axis=0)
    variance = (
        np.mean(np.multiply(true_values, np.subtract(1, true_values))) if simulate is simulate_verdicts else 1
    )
    counted_width = 2 * 1.645 * np.sqrt(2 * variance * len(true_values) / known_count)
    return coverage, difference_coverage, width / counted_width, rejected_share


def measure_processor_seconds(job):
    times = []
    for _ in range(3):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def compute_all_tables(claims, **arguments):
    result = troth.resolve(claims, **arguments)
    return result.tables, result.agreement


def print_costs():
    print_header("claims", "no slices", "one slice", "100 slices", "ratio")
    for prompt_count in (40, 400, 4000):
        evaluation = simulate_verdicts([0.6] * 100, [0.3] * 100, prompt_count, correlation=0.5)
        ids = pl.format("{}/{}", "prompt", "system")
        claims = evaluation.claims.select("judge", "verdict", "system", object=ids, constant=pl.lit("all"))
        known = evaluation.sample_truth(500).select(object=ids, value="verdict")
        times = [
            measure_processor_seconds(partial(compute_all_tables, claims, known=known, by=by))
            for by in (None, "constant", "system")
        ]
        print_row(f"{len(claims):,}", *times, times[2] / times[1])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("run_count", type=int, nargs="?", default=200)
    run_count = parser.parse_args().run_count
    print_header("scenario", "shares covered", "differences covered", "width", "slices rejected")
    for name, scenario in _SCENARIOS.items() if run_count else ():
        print_row(name, *measure_coverage(*scenario, run_count))
    print_costs()


if __name__ == "__main__":
    main()
