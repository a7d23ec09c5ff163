"""Krippendorff's alpha on sparse claims, beside the krippendorff package and evalica.

    python -m benchmarks.agreement [CLAIMS [SOURCES]]

troth starts from the long table, and its figures include a vote and the intervals. The peers receive a
prebuilt matrix of sources by objects. Memory is the peak that NumPy and Python allocate, plus the input.
"""

import argparse
import time
import tracemalloc

import evalica
import krippendorff
import numpy as np
import pandas as pd
import polars as pl

import troth
from benchmarks.measure import measure_seconds, print_header, print_row

_LABEL_COUNT = 5
_CORRECT_PROBABILITY = 0.7  # that a claim is the true label rather than a uniformly random one


def simulate_sparse_claims(claim_count, source_count, claims_per_object=5):
    """Return claims in which each object is labelled by a run of consecutive sources from a random start."""
    rng = np.random.default_rng(0)
    object_count = claim_count // claims_per_object
    objects, index_in_object = np.divmod(np.arange(object_count * claims_per_object), claims_per_object)
    sources = (rng.integers(source_count, size=object_count)[objects] + index_in_object) % source_count
    true_values = rng.integers(_LABEL_COUNT, size=object_count)[objects]
    is_true_value = rng.random(len(objects)) < _CORRECT_PROBABILITY
    values = np.where(is_true_value, true_values, rng.integers(_LABEL_COUNT, size=len(objects)))
    return pl.DataFrame({"source": sources, "object": objects, "value": values})


def print_measurement(library, compute_alpha, input_bytes):
    """Print alpha, wall-clock seconds, processor seconds and peak MiB. Tracing memory needs its own run."""
    start_time = time.process_time()
    alpha = compute_alpha()
    processor_seconds = time.process_time() - start_time
    tracemalloc.start()
    compute_alpha()
    peak_bytes = tracemalloc.get_traced_memory()[1] + input_bytes
    tracemalloc.stop()
    print_row(library, f"{alpha:.6f}", measure_seconds(compute_alpha, 1), processor_seconds, peak_bytes >> 20)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("claim_count", metavar="CLAIMS", type=int, nargs="?", default=1_000_000)
    parser.add_argument("source_count", metavar="SOURCES", type=int, nargs="?", default=500)
    arguments = parser.parse_args()
    claims = simulate_sparse_claims(arguments.claim_count, arguments.source_count)
    print_header("library", "alpha", "seconds", "processor seconds", "MiB")
    troth.resolve(claims.head(100), "voting").agreement_in_words()  # keeps the lazy imports out of the timing
    print_measurement(
        "troth", lambda: troth.resolve(claims, "voting").agreement["value"][0], claims.estimated_size()
    )
    matrix = np.full((arguments.source_count, claims["object"].max() + 1), np.nan)
    matrix[claims["source"], claims["object"]] = claims["value"]
    print_measurement(
        "krippendorff", lambda: krippendorff.alpha(matrix, level_of_measurement="nominal"), matrix.nbytes
    )
    frame = pd.DataFrame(matrix, copy=False)
    print_measurement("evalica", lambda: evalica.alpha(frame).alpha, matrix.nbytes)


if __name__ == "__main__":
    main()
