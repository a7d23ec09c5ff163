"""Times every method on every shape of input, to find outliers.

python -m benchmarks.corners [shapes] [growth] [readers]
"""

import runpy
import sys
from functools import partial

import numpy as np
import polars as pl

import troth
from benchmarks import synthetic
from benchmarks.measure import measure_or_describe_error, print_header, print_row
from troth.bridging.methods.registry import METHODS as RANKERS
from troth.truth.kinds.registry import METHOD_KINDS as RESOLVERS

ROW_COUNT = 1_000_000


def build_extreme_graphs() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the source and object indices of about a million rows, for each graph shape."""
    index = np.arange(ROW_COUNT)
    typical = synthetic.generate_votes(ROW_COUNT // 2)
    sources = typical["voter"].to_numpy()
    objects = typical["item"].to_numpy()
    half = index[: ROW_COUNT // 2]
    return {
        "one huge object": (np.append(sources, half), np.append(objects + 1, 0 * half)),
        "one huge source": (np.append(sources + 1, 0 * index), np.append(objects, index)),
        "long chain": ((index + 1) // 2, index // 2),
        "thin and random": tuple(np.random.default_rng(0).integers(300_000, size=(2, ROW_COUNT))),
        "100,000 components": (index // 2, index // 10 * 2 + index % 2),
    }


def benchmark_methods(claims: dict[str, dict[str, pl.DataFrame]], votes: dict[str, pl.DataFrame]) -> None:
    """`claims` has a frame for each kind under each column's name."""
    print_header("method", *claims)
    for name, kinds in RESOLVERS.items():
        for kind in claims[next(iter(claims))] if name == "auto" else kinds[:1]:
            jobs = (
                partial(troth.resolve, frames[kind], name, kind, time="none") for frames in claims.values()
            )
            print_row(f"`{name}`, {kind}", *map(measure_or_describe_error, jobs))
    print_header("method", *votes)
    for name in RANKERS:
        print_row(
            f"`{name}`",
            *(
                measure_or_describe_error(partial(troth.rank, frame, name, time="none"))
                for frame in votes.values()
            ),
        )


def generate_claims_by_kind(row_count: int, labels: int = 5) -> dict[str, pl.DataFrame]:
    return {
        kind: synthetic.generate_claims(row_count, kind, labels)
        for kind in ("labels", "ratings", "open", "numbers")
    }


def benchmark_shapes() -> None:
    claims = {"usual": generate_claims_by_kind(ROW_COUNT)}
    votes = {"usual": synthetic.generate_votes(ROW_COUNT)}
    rng = np.random.default_rng(0)
    for name, (sources, objects) in build_extreme_graphs().items():
        values = np.where(rng.random(len(sources)) < 0.7, objects % 5, rng.integers(5, size=len(sources)))
        labels = pl.DataFrame({"source": sources, "object": objects, "value": values})
        claims[name] = {
            "labels": labels,
            "ratings": labels,
            "open": labels.with_columns(value=pl.format("v{}-{}", "object", "value")),
            "numbers": labels.with_columns(value=values + rng.normal(size=len(sources))),
        }
        votes[name] = pl.DataFrame({"voter": sources, "item": objects, "vote": values % 2})
    claims["1,000 labels"] = generate_claims_by_kind(ROW_COUNT, 1000)
    benchmark_methods(claims, votes)


def benchmark_growth() -> None:
    sizes = {"2M": 2_000_000, "20M": 20_000_000}
    benchmark_methods(
        {name: generate_claims_by_kind(row_count) for name, row_count in sizes.items()},
        {name: synthetic.generate_votes(row_count) for name, row_count in sizes.items()},
    )


def benchmark_readers() -> None:
    runpy.run_module("benchmarks.reading", run_name="__main__")


if __name__ == "__main__":
    sections = {"shapes": benchmark_shapes, "growth": benchmark_growth, "readers": benchmark_readers}
    requested = sys.argv[1:] or list(sections)
    sys.argv[1:] = []
    for name in requested:
        sections[name]()
