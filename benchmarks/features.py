"""Times every kind, argument, job and route, on a small and a large input, to find outliers.

python -m benchmarks.features [calls] [routes] [axioms] [startup] [transcripts]
"""

import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir, closing
from functools import partial

import numpy as np
import polars as pl

import troth
from benchmarks import synthetic
from benchmarks.measure import (
    measure_or_describe_error,
    measure_seconds,
    print_header,
    print_row,
    run_command,
)
from tests.support import structured_crowds
from tests.support.servers import run_server_process

SIZES = {"10,000 rows": 10_000, "1M rows": 1_000_000}

Features = dict[str, tuple[Callable[[], object], str]]  # a call in Python, and the same as a command


def generate_unique_claims(row_count: int, kind: str = "labels") -> pl.DataFrame:
    """Drop duplicate keys, of which a small input would have enough to be rejected."""
    return synthetic.generate_claims(row_count, kind).unique(["source", "object"], maintain_order=True)


def generate_unique_votes(row_count: int) -> pl.DataFrame:
    chunks = synthetic.iter_vote_chunks(row_count, max(row_count // 140, 500), max(row_count // 80, 200))
    return pl.concat(chunks).unique(["voter", "item"], maintain_order=True)


def write_csv_files(**frames: pl.DataFrame) -> None:
    for name, frame in frames.items():
        frame.write_csv(f"{name}.csv")


def build_claim_features(row_count: int) -> Features:
    claims = generate_unique_claims(row_count)
    result = troth.resolve(claims)
    new_rows = claims.head(8)
    object_id = claims["object"][0]
    known = result.answers.select("object", "value").head(100)
    model = result.probabilities
    write_csv_files(claims=claims, new_claims=new_rows, known=known, model=model)
    with closing(sqlite3.connect("claims.db")) as database, database:
        database.execute("CREATE TABLE claims (source, object, value)")
        database.executemany("INSERT INTO claims VALUES (?, ?, ?)", claims.iter_rows())
    resolve = partial(troth.resolve, claims)
    command = "resolve claims.csv"
    kinds = {kind: generate_unique_claims(row_count, kind) for kind in ("ratings", "open", "numbers")}
    write_csv_files(**kinds)
    return {
        "resolve": (resolve, command),
        **{
            kind: (partial(troth.resolve, kind_claims), f"resolve {kind}.csv")
            for kind, kind_claims in kinds.items()
        },
        "`known`": (partial(resolve, known=known), f"{command} --known known.csv"),
        "`predictions`": (partial(resolve, predictions=model), f"{command} --predictions model.csv"),
        "from SQLite": (partial(troth.resolve, "claims.db"), "resolve claims.db"),
        "resolve, saved with its report": (
            lambda: resolve().save("a", report=True),
            f"{command} --out answers",
        ),
        "resolve, with agreement": (lambda: resolve().pair_agreement(), f"{command} --agreement"),
        "resolve, with sources reviewed": (lambda: resolve().review_sources(), f"{command} --review-sources"),
        "what to label next": (lambda: (result.doubtful(100), result.forecast()), "next answers"),
        "score claims": (partial(result.answer, new_rows), "score answers new_claims.csv"),
        "explain an object": (partial(result.explain, object_id), f"explain answers {object_id}"),
        "compare claims": (partial(troth.compare, claims), "compare claims.csv"),
        "audit on data": (partial(troth.audit, "sums", data=claims), "audit sums --data claims.csv"),
    }


def build_structured_features(row_count: int) -> Features:
    """A hundredth as many objects, each with about five sources and several parts."""
    features: Features = {}
    for kind, simulate in structured_crowds.STRUCTURED_SIMULATORS.items():
        claims, _ = simulate(0, 100, row_count // 100)
        claims.write_parquet(f"{kind}.parquet")
        features[kind] = partial(troth.resolve, claims, kind=kind), f"resolve {kind}.parquet --kind {kind}"
    return features


def build_vote_features(row_count: int) -> Features:
    votes = generate_unique_votes(row_count)
    small_votes = generate_unique_votes(row_count // 10)  # stress makes some 40 fits a method
    ranking = troth.rank(votes)
    new_rows = votes.head(8)
    item = votes["item"][0]
    groups = votes.select(pl.col("voter").unique()).with_columns(group=pl.col("voter") % 3)
    likes = votes.filter(vote=1)
    seen = votes.select("voter", "item")
    dated = votes.with_columns(time=1_700_000_000 + pl.int_range(pl.len()))
    write_csv_files(
        votes=votes, few=small_votes, new_votes=new_rows, groups=groups, likes=likes, seen=seen, dated=dated
    )
    rank = partial(troth.rank, votes)
    command = "rank votes.csv"
    until = 1_700_000_000 + row_count // 2
    return {
        "rank": (rank, command),
        "`groups`": (partial(rank, groups=groups), f"{command} --groups groups.csv"),
        "`verified`": (partial(rank, verified=True), f"{command} --verified"),
        "`until`": (partial(troth.rank, dated, until=until), f"rank dated.csv --until {until}"),
        "likes only": (partial(troth.rank, likes), "rank likes.csv"),
        "`seen`": (partial(troth.rank, likes, seen=seen), "rank likes.csv --seen seen.csv"),
        "rank, saved with its report": (lambda: rank().save("b", report=True), f"{command} --out items"),
        "`previous`": (partial(rank, previous=ranking), f"{command} --previous items"),
        "score votes": (partial(ranking.score, new_rows), "score items new_votes.csv"),
        "a camp's feed": (partial(ranking.feed, 1), "feed items --camp 1"),
        "explain an item": (partial(ranking.explain, item), f"explain items {item}"),
        "compare votes": (partial(troth.compare, votes), "compare votes.csv"),
        "stress, on a tenth": (partial(troth.stress, small_votes), "stress few.csv"),
    }


def build_pairwise_features(row_count: int) -> Features:
    rng = np.random.default_rng(0)
    strength = rng.normal(size=100)
    left = rng.integers(100, size=row_count)
    right = (left + rng.integers(1, 100, size=row_count)) % 100
    winner = np.where(strength[left] - strength[right] > rng.logistic(size=row_count), "left", "right")
    pairs = pl.DataFrame(
        {"left": left, "right": right, "winner": winner, "judge": rng.integers(80, size=row_count)}
    )
    write_csv_files(pairs=pairs)
    board = partial(troth.leaderboard, pairs)
    command = "leaderboard pairs.csv"
    return {
        "leaderboard": (board, command),
        "leaderboard, saved with its report": (
            lambda: board().save("c", report=True),
            f"{command} --out board",
        ),
    }


def measure_calls(row_count: int) -> dict[str, list[object]]:
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        features = (
            build_claim_features(row_count)
            | build_structured_features(row_count)
            | build_vote_features(row_count)
            | build_pairwise_features(row_count)
        )
        return {
            name: [
                measure_or_describe_error(call),
                measure_or_describe_error(partial(run_command, *command.split())),
            ]
            for name, (call, command) in features.items()
        }


def measure_routes(row_count: int) -> dict[str, list[object]]:
    """Return the milliseconds of one request to each route."""
    votes = generate_unique_votes(row_count)
    item = votes["item"][0]
    voter = votes["voter"][0]
    batch = [{"voter": f"new {n}", "item": str(item), "vote": 1} for n in range(100)]
    request_bodies = {
        "GET /health": None,
        "GET /feed": None,
        "GET /feed?camp=1": None,
        "GET /next?voter={id}": None,
        "GET /camps": None,
        "GET /items/{id}": None,
        "GET /report": None,
        "GET /export": None,
        "PUT /items/{id}": {"text": "Plant trees"},
        "POST /votes": batch,
        "DELETE /voters/{id}": None,
        "DELETE /items/{id}": None,
        "POST /refit": None,
    }
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_csv_files(votes=votes)
        with run_server_process("--votes", "votes.csv", "--no-auto-refit") as client:

            def send_request(route: str) -> None:
                verb, path = route.format(id=voter if "voter" in route else item).split()
                client.request(verb, path, json=request_bodies[route]).raise_for_status()

            send_request("POST /refit")
            return {
                f"`{route}`": [1000 * measure_seconds(partial(send_request, route), 1)]
                for route in request_bodies
            }


def print_timings(measure: Callable[[int], dict[str, list[object]]], *columns: str) -> None:
    small, large = map(measure, SIZES.values())
    print_header("", *(f"{size}: {column}" for size in SIZES for column in columns))
    for name in small:
        print_row(name, *small[name], *large[name])


def benchmark_calls() -> None:
    print_timings(measure_calls, "Python", "command")


def benchmark_routes() -> None:
    print_timings(measure_routes, "ms")


def benchmark_axioms() -> None:
    print_header("command", "seconds")
    for command in ("audit", "prove"):
        print_row(f"`troth {command}`", measure_seconds(partial(run_command, *command.split()), 1))


def benchmark_startup(run_count: int = 7) -> None:
    """Time commands on 300 rows beside the libraries' import. Runs alternate, since the load drifts."""
    import_command = [sys.executable, "-c", "import numpy, polars, scipy.sparse"]
    jobs = {
        "importing the libraries": partial(subprocess.run, import_command, check=True),
        "`troth resolve`": partial(run_command, "resolve", "claims.csv"),
        "`troth rank`": partial(run_command, "rank", "votes.csv"),
    }
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_csv_files(claims=generate_unique_claims(300), votes=generate_unique_votes(300))
        times = np.array([[measure_seconds(job, 1) for job in jobs.values()] for _ in range(run_count)])
    print_header("process", "median seconds", "median ratio")
    for row in zip(jobs, np.median(times, axis=0), np.median(times / times[:, :1], axis=0), strict=True):
        print_row(*row)


def generate_transcripts(word_count: int) -> pl.DataFrame:
    """Five transcripts of each of two texts, with Zipf-distributed words and error rates from 5% to 30%."""
    rng = np.random.default_rng(0)
    vocabulary = np.array(["".join(letters) for letters in rng.choice(list("aeioubdklmnrst"), (20_000, 6))])
    rows = []
    for object_index in range(2):
        true_words = rng.zipf(1.2, word_count) % len(vocabulary)
        for source, error_rate in enumerate(np.linspace(0.05, 0.3, 5)):
            draws = rng.random((3, word_count)) / error_rate
            words = np.where(draws[0] < 1, rng.integers(len(vocabulary), size=word_count), true_words)
            repeat_counts = 1 - (draws[1] < 0.25) + (draws[2] < 0.1)
            rows.append((source, object_index, " ".join(vocabulary[np.repeat(words, repeat_counts)])))
    return pl.DataFrame(rows, ["source", "object", "value"], orient="row")


def benchmark_transcripts() -> None:
    print_header("words in a transcript", "seconds")
    for word_count in (1_000, 10_000, 100_000):
        resolve = partial(troth.resolve, generate_transcripts(word_count), kind="text")
        print_row(f"{word_count:,}", measure_seconds(resolve, 2))


if __name__ == "__main__":
    sections = {
        "calls": benchmark_calls,
        "routes": benchmark_routes,
        "axioms": benchmark_axioms,
        "startup": benchmark_startup,
        "transcripts": benchmark_transcripts,
    }
    for name in sys.argv[1:] or sections:
        sections[name]()
