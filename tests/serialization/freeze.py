"""Freezes saved results in the current format: `python -m tests.serialization.freeze`.

Run it once for each new format version. The archives of earlier versions stay as they are.
"""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import troth
from tests.support.samples import sample_claims, sample_votes
from troth.bridging.methods.registry import METHODS as RANKERS
from troth.io.serialization import FORMAT_VERSION
from troth.pairwise.methods.registry import METHODS as SCORERS
from troth.truth.kinds.registry import KINDS
from troth.truth.kinds.registry import METHOD_KINDS as RESOLVERS
from troth.truth.methods.weighted_vote import score_by_weighted_vote


def simulate_comparisons() -> pl.DataFrame:
    rng = np.random.default_rng(0)
    left = rng.integers(8, size=400)
    right = (left + rng.integers(1, 8, size=400)) % 8
    winner = np.where((left - right) / 3 > rng.logistic(size=400), "left", "right")
    return pl.DataFrame({"left": left, "right": right, "winner": winner, "judge": rng.integers(5, size=400)})


def iter_results() -> Iterator[tuple[str, object, pl.DataFrame]]:
    """Yield (name, result, new rows) for every method and every variant of its saved model."""
    votes = sample_votes(voter_count=80, item_count=24).with_columns(text="About " + pl.col("item"))
    for method in RANKERS:
        yield f"rank-{method}", troth.rank(votes, method), sample_votes(voter_count=85, item_count=26)
    attacked = troth.simulate("sockpuppets-40", voters=200, items=60, votes_each=30).votes
    contested = troth.rank(attacked)
    assert contested.contested
    yield "rank-bridge-contested", contested, attacked.filter(pl.col("item") < 30)
    groups = {voter: f"party {n % 3}" for n, voter in enumerate(votes["voter"].unique().sort())}
    yield "rank-bridge-groups", troth.rank(votes, groups=groups), votes
    likes = votes.filter(vote=1)
    yield "rank-bridge-likes", troth.rank(likes), likes
    pairs = simulate_comparisons()
    for method in SCORERS:
        yield f"leaderboard-{method}", troth.leaderboard(pairs, method), pairs.head(100)
    for kind in ("labels", "ratings", "open", "numbers"):
        claims = sample_claims(kind)
        known = troth.resolve(claims, kind=kind).answers.select("object", "value").head(40)
        new_rows = sample_claims(kind, seed=1, source_count=14, object_count=10)
        yield f"resolve-known-{kind}", troth.resolve(claims, kind=kind, known=known), new_rows
    claims = sample_claims()
    predicted = troth.resolve(claims, predictions=troth.resolve(sample_claims(source_count=4)).probabilities)
    yield "resolve-predictions", predicted, claims.head(60)
    for name, kinds in RESOLVERS.items():
        # Methods that answer by a weighted vote all save the same tables, so `sums` stands for them.
        for kind in (
            candidate
            for candidate in kinds
            if name == "sums" or KINDS[candidate].methods[name].score is not score_by_weighted_vote
        ):
            new_rows = sample_claims(kind, seed=1, source_count=14, object_count=10)
            yield (
                f"resolve-{name}-{kind}",
                troth.resolve(sample_claims(kind, object_count=30), name, kind),
                new_rows,
            )
    repeated = sample_claims("numbers").with_columns((pl.col("value") / 10).round() * 10)
    yield "resolve-auto-repeated-numbers", troth.resolve(repeated, kind="numbers"), repeated.head(200)


def write_archive() -> None:
    archive = Path(__file__).parent / f"saved-v{FORMAT_VERSION}"
    if archive.with_suffix(".zip").exists():
        raise SystemExit(f"Version {FORMAT_VERSION} is frozen already.")
    with tempfile.TemporaryDirectory() as root:
        for name, result, new_rows in iter_results():
            directory = result.save(Path(root, name), "csv" if "mean" in name else "parquet")
            new_rows.write_parquet(directory / "new.parquet")
            result.apply(new_rows).table.write_parquet(directory / "expected.parquet")
        shutil.make_archive(str(archive), "zip", root)


if __name__ == "__main__":
    write_archive()
