"""Measures the accuracy gain of `auto` over voting on seeded subsets of real data, for docs/accuracy.md.

    python -m benchmarks.robustness DATA

DATA is as for benchmarks.accuracy. Data sets of numbers, and those with few true answers, are skipped.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl

import troth
from benchmarks.accuracy import MIN_TRUE_ANSWERS, find_data_sets, read_data_set

SEEDS = range(3)


def iter_subsets(claims):
    """Yield the name and claims of each subset: for each seed, a sample of sources and one of claims."""
    sources = claims["source"].unique().sort()
    for seed in SEEDS:
        sampled_sources = sources.sample(max(3, int(0.6 * len(sources))), seed=seed)
        yield "60% of the sources", claims.filter(pl.col("source").is_in(sampled_sources.implode()))
        shuffled = claims.sample(fraction=1, shuffle=True, seed=seed)
        yield "3 claims an object", shuffled.filter(pl.int_range(pl.len()).over("object") < 3)


def measure_gains(data_directory):
    """Return {subset name: [(accuracy gain in percentage points, data set name)]}."""
    gains = defaultdict(list)
    for data_set, directory in find_data_sets(data_directory).items():
        claims, truth = read_data_set(directory)
        if len(truth) < MIN_TRUE_ANSWERS:
            continue
        for subset_name, subset in iter_subsets(claims):
            result = troth.resolve(subset)
            if result.summary["kind"] == "numbers":
                break
            gain = result.grade(truth)["accuracy"] - troth.resolve(subset, "voting").grade(truth)["accuracy"]
            gains[subset_name].append((100 * gain, data_set))
    return gains


def main(data_directory):
    gains_by_subset = measure_gains(data_directory)
    print("| part kept | runs | mean lead | over 2 points behind | worst |\n|---|---|---|---|---|")
    for subset_name, runs in gains_by_subset.items():
        gains = np.array([gain for gain, _ in runs])
        min_gain, worst_data_set = min(runs)
        loss_count = np.count_nonzero(gains < -2)
        print(
            f"| {subset_name} | {len(runs)} | {gains.mean():.1f} | {loss_count} "
            f"| {min_gain:.1f} on `{worst_data_set}` |"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
