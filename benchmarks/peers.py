"""Frame-to-tables speed beside other libraries, in one run.

    python -m benchmarks.peers [PYTHON]

PYTHON is the interpreter of a separate environment that has `truthdiscovery`, which is GPL and pins its
own dependencies. Without it that row is left out.
"""

import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import polars as pl
from crowdkit.aggregation import DawidSkene, MajorityVote
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import troth
from benchmarks import synthetic
from benchmarks.measure import measure_seconds, print_header, print_row, run_command

TRUTHDISCOVERY_SCRIPT = """
import csv, sys, time
from truthdiscovery import Dataset, FixedIterator, Sums
rows = [tuple(row) for row in csv.reader(open(sys.argv[1]))]
start = time.perf_counter()
Sums(iterator=FixedIterator(20)).run(Dataset(rows))
print(time.perf_counter() - start)
"""


def print_comparison(job: str, troth_seconds: float, peer: str, peer_seconds: float) -> None:
    print_row(job, troth_seconds, peer, peer_seconds, peer_seconds / troth_seconds)


def benchmark_resolve(claims: pl.DataFrame) -> None:
    frame = claims.rename({"source": "worker", "object": "task", "value": "label"}).to_pandas()
    peer = measure_seconds(lambda: DawidSkene(n_iter=20, tol=-1e9).fit(frame), 1)
    name = "crowd-kit Dawid-Skene, 20 rounds"
    troth_seconds = measure_seconds(lambda: troth.resolve(claims, "dawid-skene", max_iter=20, tol=0))
    print_comparison("`dawid-skene`, 20 rounds", troth_seconds, name, peer)
    print_comparison("`auto`", measure_seconds(lambda: troth.resolve(claims)), name, peer)
    peer = measure_seconds(lambda: MajorityVote().fit(frame))
    print_comparison(
        "`voting`", measure_seconds(lambda: troth.resolve(claims, "voting")), "crowd-kit majority vote", peer
    )


def benchmark_sums(claims: pl.DataFrame, python: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "claims.csv"
        claims.write_csv(path, include_header=False)
        peer = float(subprocess.check_output([python, "-c", TRUTHDISCOVERY_SCRIPT, path]))
    troth_seconds = measure_seconds(lambda: troth.resolve(claims, "sums", max_iter=20, tol=0))
    print_comparison("`sums`, 20 rounds", troth_seconds, "truthdiscovery Sums, 20 rounds", peer)


def benchmark_rank(votes: pl.DataFrame) -> None:
    voter, item, vote = (column.to_numpy() for column in votes)

    def run_implicit() -> None:
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(factors=2, iterations=10, use_cg=False)
            model.fit(csr_matrix((vote + 2.0, (voter, item))), show_progress=False)

    peer = measure_seconds(run_implicit, 2)
    for method in ("intercept", "entropy", "bridge"):
        troth_seconds = measure_seconds(partial(troth.rank, votes, method))
        print_comparison(
            f"`{method}`, to convergence", troth_seconds, "implicit, 10 sweeps of 2 factors", peer
        )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="crowdkit|implicit")
    print_header("troth", "seconds", "peer", "seconds", "times faster")
    claims = synthetic.generate_claims(1_000_000).unique(
        ["source", "object"], maintain_order=True
    )  # peers refuse repeats
    benchmark_resolve(claims)
    if sys.argv[1:]:
        benchmark_sums(claims, sys.argv[1])
    benchmark_rank(synthetic.generate_votes(5_000_000))
    import_seconds = measure_seconds(
        lambda: subprocess.run([sys.executable, "-c", "import numpy"], check=True), 5
    )
    print_comparison(
        "`troth --help`", measure_seconds(lambda: run_command("--help"), 5), "`import numpy`", import_seconds
    )
