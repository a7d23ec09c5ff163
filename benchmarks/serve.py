"""Load-tests `troth serve` with wrk, and replays Polis conversations one vote at a time.

python -m benchmarks.serve [--votes 1e6 1e7] [--db sqlite postgresql] [--items 1e3 1e5] [--forums 1000]
    [--polis DIRECTORY...]
"""

import argparse
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import httpx
import numpy as np
import polars as pl
import psutil
from fastapi import FastAPI
from scipy.stats import spearmanr

import troth
from benchmarks.measure import measure_seconds, print_header, print_row
from benchmarks.synthetic import iter_vote_chunks
from tests.support.postgres import find_free_port, run_postgres_server
from tests.support.servers import (
    TOKEN,
    get_feed_items,
    post_votes,
    run_server_process,
    run_server_thread,
    wait_until,
)
from troth.service.initial_import import import_initial_votes
from troth.service.registry import _POLL_TIMEOUT_SECONDS as POLL_TIMEOUT_SECONDS
from troth.service.settings import DEFAULT_FORUM, ServiceSettings

# The batch size, the number of connections, and whether the feed is read meanwhile. A forum is polled for
# some time after a read, so the runs with a reader come last.
WRITE_RUNS = ((1000, 1, False), (1000, 8, False), (100, 8, False), (1, 8, False), (1000, 8, True))
STAGES = ["reads", "isolation", "writes"]
MAX_VOTES_PER_SECOND = 80_000  # bounds the number of new votes that a run can send
ARRIVING_VOTES_PER_SECOND = 50  # one in each request, beside the reads
ITEMS_PER_THREAD = 20
# The server ignores empty parameters, so they make the query strings distinct and the page cache useless.
RANDOM_THREAD_SCRIPT = """
local thread_count
function init(arguments) thread_count = tonumber(arguments[1]) end
function request()
    local query = "thread=" .. math.random(0, thread_count - 1) .. "&unused" .. math.random(1e9) .. "="
    return wrk.format(nil, "/feed?" .. query)
end
"""
# Sends each line of a file once.
POST_VOTES_SCRIPT = """
local read_line
function init(arguments) read_line = io.lines(arguments[1]) end
function request()
    wrk.headers["Content-Type"] = "application/json"
    return wrk.format("POST", "/votes", nil, assert(read_line(), "too few batches"))
end
"""

baseline_app = FastAPI()


@baseline_app.get("/")
async def handle_empty_request() -> None:
    pass


@contextmanager
def run_baseline_server() -> Iterator[tuple[str, subprocess.Popen]]:
    """Serve one empty FastAPI route from a subprocess, and yield its URL and that process."""
    port = find_free_port()
    arguments = f"-m uvicorn benchmarks.serve:baseline_app --port {port} --log-level warning --no-access-log"
    with subprocess.Popen([sys.executable, *arguments.split()]) as process:
        url = f"http://127.0.0.1:{port}/"

        def is_ready() -> bool:
            with suppress(httpx.TransportError):
                return httpx.get(url, trust_env=False).is_success

        try:
            wait_until(is_ready)
            yield url, process
        finally:
            process.terminate()


class LoadResult(NamedTuple):
    requests_per_second: float
    requests_per_cpu_second: float  # of the server process; less sensitive to other load on the machine
    median_ms: float
    p99_ms: float
    request_count: int


def get_cpu_seconds(process: subprocess.Popen) -> float:
    """Return the CPU time of `process`, without that of its children."""
    times = psutil.Process(process.pid).cpu_times()
    return times.user + times.system


def run_wrk(
    url: str,
    server: subprocess.Popen,
    duration_seconds: int,
    script: str = "",
    script_argument: object = "",
    connection_count: int = 32,
) -> LoadResult:
    """Load `url`, or send the requests of the Lua code in `script`."""
    command = ["wrk", "-t1", f"-c{connection_count}", f"-d{duration_seconds}", "--latency", "--timeout=60"]
    command += ["-H", f"Authorization: Bearer {TOKEN}"]
    with TemporaryDirectory() as directory:
        script_path = Path(directory, "script.lua")
        script_path.write_text(script)
        command += ["--script", str(script_path), url, "--", str(script_argument)]
        start_cpu_seconds = get_cpu_seconds(server)
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    cpu_seconds = get_cpu_seconds(server) - start_cpu_seconds
    if "Non-2xx" in output or "Socket errors" in output:
        raise SystemExit(output)
    latency_matches = re.findall(r"^ +(?:50|99)% +([\d.]+)(\w+)", output, re.M)
    latencies = (float(number) * {"us": 1e-3, "ms": 1, "s": 1e3}[unit] for number, unit in latency_matches)
    request_count = int(re.search(r"(\d+) requests in", output)[1])
    rate = float(re.search(r"Requests/sec: +([\d.]+)", output)[1])
    return LoadResult(rate, request_count / cpu_seconds, *latencies, request_count)


def format_percentiles(durations: list[float]) -> list[str]:
    """Format the median and the 99th percentile of `durations`, which are in seconds, as milliseconds."""
    return [f"{1000 * value:,.0f}" for value in np.percentile(durations, [50, 99])]


def measure_feed_delays(client: httpx.Client, duration_seconds: float) -> list[float]:
    """Repeatedly post a vote on the top item, and return the seconds until the feed included each vote."""

    def is_in_feed(item: str, vote_count: int) -> bool:
        return any(
            (row["item"], row["votes"]) == (item, vote_count) for row in get_feed_items(client, limit=1000)
        )

    durations = []
    deadline = time.perf_counter() + duration_seconds
    while not durations or time.perf_counter() < deadline:
        item = get_feed_items(client, limit=1)[0]["item"]
        vote_count = client.get(f"/items/{item}").json()["votes"]
        start = time.perf_counter()
        post_votes(client, [{"voter": f"at {start}", "item": item, "vote": 1}])
        wait_until(partial(is_in_feed, item, vote_count + 1))
        durations.append(time.perf_counter() - start)
    return durations


def run_load_test(vote_count: int, backend: str, duration_seconds: int, stages: list[str]) -> None:
    """Print the figures of `stages` for a database with `vote_count` votes. Each stage starts a server."""
    new_vote_count = 3 * MAX_VOTES_PER_SECOND * duration_seconds
    item_count = max(vote_count // 80, 1000)
    chunks = iter_vote_chunks(2 * (vote_count + new_vote_count), max(vote_count // 140, 2000), item_count)
    votes = pl.concat(chunks).unique(["voter", "item"], maintain_order=True)
    new_votes = votes.slice(vote_count, new_vote_count)
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory()))
        database_url = (
            f"sqlite:///{directory}/troth.db"
            if backend == "sqlite"
            else stack.enter_context(run_postgres_server()).url
        )
        initial_votes = votes.head(vote_count).with_columns(thread=pl.col("item") // ITEMS_PER_THREAD)
        initial_votes.write_parquet(directory / "votes.parquet")
        print(f"\n{backend}, {len(initial_votes):,} votes stored")
        for stage in stages:
            with run_server_process("--db", database_url, "--votes", directory / "votes.parquet") as client:
                if stage == "reads":
                    measure_reads(
                        client, duration_seconds, item_count // ITEMS_PER_THREAD, new_votes.reverse()
                    )
                elif stage == "isolation":
                    measure_other_forum(client, duration_seconds)
                else:
                    measure_writes(client, duration_seconds, new_votes)


@contextmanager
def repeat_in_thread(function: Callable[[], object], interval_seconds: float) -> Iterator[list[float]]:
    """Call `function` at most once per interval while the context is open. Yield the calls' durations."""
    stop_event = threading.Event()
    durations = [measure_seconds(function, 1)]

    def call_until_stopped() -> None:
        while not stop_event.wait(max(0, interval_seconds - durations[-1])):
            durations.append(measure_seconds(function, 1))

    with ThreadPoolExecutor() as pool:
        future = pool.submit(call_until_stopped)
        try:
            yield durations
        finally:
            stop_event.set()
        future.result()


def measure_reads(
    client: httpx.Client, duration_seconds: int, thread_count: int, new_votes: pl.DataFrame
) -> None:
    """Print the throughput of feeds beside an empty route's, and the waits for votes, refits and items."""
    get_feed_items(client, limit=1)
    with run_baseline_server() as (baseline_url, baseline_process):
        baseline = run_wrk(baseline_url, baseline_process, duration_seconds)

    def print_load_row(name: str, result: LoadResult) -> None:
        share = result.requests_per_second / baseline.requests_per_second
        print_row(name, f"{result.requests_per_second:,.0f}", f"{share:.0%}", result.median_ms, result.p99_ms)

    def load_feed(query: str = "", script: str = "") -> LoadResult:
        return run_wrk(
            f"{client.base_url}/feed{query}", client.process, duration_seconds, script, thread_count
        )

    print_header("32 connections", "requests a second", "of the empty route", "median, ms", "99%, ms")
    print_load_row("an empty FastAPI route", baseline)
    print_load_row("the feed", load_feed())
    print_load_row("a thread's feed", load_feed("?thread=7"))
    print_load_row("random threads, uncached", load_feed(script=RANDOM_THREAD_SCRIPT))
    vote_rows = new_votes.iter_rows(named=True)
    with repeat_in_thread(
        lambda: post_votes(client, [next(vote_rows)]), 1 / ARRIVING_VOTES_PER_SECOND
    ) as posts:
        result = load_feed(script=RANDOM_THREAD_SCRIPT)
    print_load_row(f"the same, with {len(posts) / duration_seconds:.0f} votes a second", result)
    with repeat_in_thread(lambda: client.post("/refit").raise_for_status(), 0) as refit_durations:
        print_load_row("the same, during refits", load_feed(script=RANDOM_THREAD_SCRIPT))
    with ThreadPoolExecutor() as pool:
        pool.submit(load_feed)
        delays_under_load = measure_feed_delays(client, duration_seconds - 1)

    print_header("wait", "median, ms", "99%, ms")
    print_row(
        "until a vote is in the feed", *format_percentiles(measure_feed_delays(client, duration_seconds / 2))
    )
    print_row("the same, under wrk", *format_percentiles(delays_under_load))
    print_row("for a refit, under wrk", *format_percentiles(refit_durations))
    item_path = f"/items/{get_feed_items(client, limit=1)[0]['item']}"
    print_row(
        "for an item",
        *format_percentiles([measure_seconds(lambda: client.get(item_path), 1) for _ in range(30)]),
    )


def measure_writes(
    client: httpx.Client,
    duration_seconds: int,
    new_votes: pl.DataFrame,
    runs: Iterable[tuple[int, int, bool]] = WRITE_RUNS,
) -> None:
    """Print the rate at which wrk stores `new_votes`, each at most once. Automatic refits run meanwhile."""
    print_header(
        "votes in a batch", "connections", "reader", "votes a second", "a CPU second", "median, ms", "99%, ms"
    )
    for batch_size, connection_count, has_reader in runs:
        # No server answers more than 2,000 batches a second.
        batches = new_votes.head(duration_seconds * min(MAX_VOTES_PER_SECOND, 2000 * batch_size))
        with TemporaryDirectory() as directory, ExitStack() as stack:
            body_path = Path(directory, "batches.jsonl")
            body_path.write_text("\n".join(batch.write_json() for batch in batches.iter_slices(batch_size)))
            if has_reader:
                stack.enter_context(repeat_in_thread(partial(get_feed_items, client, limit=20), 0.1))
            result = run_wrk(
                str(client.base_url),
                client.process,
                duration_seconds,
                POST_VOTES_SCRIPT,
                body_path,
                connection_count,
            )
        # wrk reads one batch to check the script, and leaves one in flight on each connection.
        sent_count = result.request_count + connection_count + 1
        new_votes = new_votes.slice(sent_count * batch_size)
        print_row(
            f"{batch_size:,}",
            connection_count,
            "yes" if has_reader else "no",
            *(f"{batch_size * rate:,.0f}" for rate in result[:2]),
            result.median_ms,
            result.p99_ms,
        )


def measure_other_forum(client: httpx.Client, duration_seconds: int) -> None:
    """Print a small forum's waits while the default forum is idle, and while it is refitted and reloaded."""
    small_votes = next(iter_vote_chunks(5000, 200, 100)).to_dicts()
    path = "/forums/small"
    client.put(path).raise_for_status()
    client.post(f"{path}/votes", json=small_votes).raise_for_status()
    voter_numbers = count()
    requests = {
        "feed": lambda: client.get(f"{path}/feed"),
        "vote": lambda: client.post(
            f"{path}/votes", json=[{"voter": next(voter_numbers), "item": 0, "vote": 1}]
        ),
        "item": lambda: client.get(f"{path}/items/1"),
        "refit": lambda: client.post(f"{path}/refit"),
    }
    requests["refit"]().raise_for_status()  # starts the worker process

    def print_waits(name: str, function: Callable[[], object]) -> None:
        with ExitStack() as stack:
            durations = [
                stack.enter_context(
                    repeat_in_thread(
                        lambda send=send: send().raise_for_status(), 1 if kind == "refit" else 0.05
                    )
                )
                for kind, send in requests.items()
            ]
            seconds = measure_seconds(function, 1)
        cells = (f"{1000 * np.median(each):,.0f} / {1000 * max(each):,.0f}" for each in durations)
        print_row(f"{name}, {seconds:.0f} s", *cells)

    print_header("the large forum", *(f"{kind}: median / longest, ms" for kind in requests))
    print_waits("idle", partial(time.sleep, duration_seconds))
    print_waits("refitting", lambda: client.post("/refit").raise_for_status())


def measure_vote_costs(item_counts: list[int]) -> None:
    """Print the CPU time to store a vote, rescore its item and serve two feeds, with five votes an item.

    The servers run in this process and take turns, so that a change in the machine's load affects all alike.
    """
    durations = {item_count: [] for item_count in item_counts}
    with ExitStack() as stack:
        clients = {}
        for item_count in item_counts:
            votes = pl.DataFrame({"index": np.arange(5 * item_count)}).select(
                voter=pl.col("index").hash() % 2000, item=pl.col("index") // 5
            )
            votes = votes.with_columns(
                vote=(pl.col("voter") + pl.col("item")).cast(int) % 2 * 2 - 1,
                thread=pl.col("item") // ITEMS_PER_THREAD,
            )
            directory = stack.enter_context(TemporaryDirectory())
            client = stack.enter_context(run_server_thread(f"sqlite:///{directory}/troth.db"))
            import_initial_votes(client.registry.database, votes)
            client.post("/refit").raise_for_status()
            clients[item_count] = client
        for item, (item_count, client) in product(range(30), clients.items()):
            start_cpu_seconds = time.process_time()
            post_votes(client, [{"voter": "new", "item": item, "vote": 1}])
            client.registry.refresh_snapshot(DEFAULT_FORUM)
            get_feed_items(client, limit=20, thread=item // ITEMS_PER_THREAD)
            get_feed_items(client, limit=20)
            durations[item_count].append(time.process_time() - start_cpu_seconds)
    print_header("items", "median CPU ms for a vote and the feeds that show it")
    for item_count in item_counts:
        print_row(f"{item_count:,}", f"{1000 * np.median(durations[item_count]):.1f}")


def measure_idle_forums(forum_count: int) -> None:
    """Print the CPU use and memory with no forums, and with `forum_count` that were each read once."""
    print_header("idle forums", "share of a core", "memory, MB")
    with TemporaryDirectory() as directory, run_server_process(cwd=directory) as client:
        for idle_count in (0, forum_count):
            for index in range(idle_count):
                client.put(f"/forums/forum-{index}").raise_for_status()
                client.get(f"/forums/forum-{index}/feed").raise_for_status()
            time.sleep(POLL_TIMEOUT_SECONDS + 1)
            start_cpu_seconds = get_cpu_seconds(client.process)
            time.sleep(10)
            cpu_share = (get_cpu_seconds(client.process) - start_cpu_seconds) / 10
            print_row(
                f"{idle_count:,}",
                f"{cpu_share:.1%}",
                psutil.Process(client.process.pid).memory_info().rss // 10**6,
            )


def replay_conversation(directory: Path) -> None:
    """Post the votes of a Polis export one at a time, and compare the feed with one fit on all votes.

    A refit runs whenever the default refit share is reached, as it would if the votes were minutes apart.
    """
    votes = pl.read_csv(directory / "votes.csv", infer_schema=False).select(
        pl.col("vote").cast(int), voter="voter-id", item="comment-id", time=pl.col("timestamp").cast(int)
    )
    votes = votes.sort("time", maintain_order=True)
    reference_items = troth.rank(votes).items
    fitted_count = 0
    refit_count = 0
    with (
        TemporaryDirectory() as working_directory,
        run_server_process("--no-auto-refit", cwd=working_directory) as client,
    ):

        def print_comparison(stage: str) -> None:
            served_items = pl.DataFrame(get_feed_items(client), infer_schema_length=None)
            joined = reference_items.join(served_items, on="item")
            top_ten_overlap = len(set(reference_items["item"][:10]) & set(served_items["item"][:10]))
            status_agreement = (joined["status"] == joined["status_right"]).mean()
            correlation = float(spearmanr(joined["score"], joined["score_right"]).statistic)
            print_row(
                directory.name,
                f"{len(votes):,}",
                refit_count,
                stage,
                f"{correlation:.3f}",
                top_ten_overlap,
                f"{status_agreement:.0%}",
            )

        for sent_count, vote in enumerate(votes.iter_rows(named=True), 1):
            post_votes(client, [vote])
            if sent_count - fitted_count >= ServiceSettings.refit_share * fitted_count:
                client.post("/refit").raise_for_status()
                fitted_count = sent_count
                refit_count += 1
        time.sleep(1)
        print_comparison("after the last vote")
        client.post("/refit").raise_for_status()
        print_comparison("after one more refit")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--votes", nargs="*", type=float, default=[1e6])
    parser.add_argument("--db", nargs="+", choices=["sqlite", "postgresql"], default=["sqlite"])
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--items", nargs="*", type=float, default=[], help="sizes at which to time one vote")
    parser.add_argument("--forums", type=int, default=0, help="the number of idle forums to measure")
    parser.add_argument("--seconds", type=int, default=6, help="for each run of wrk, at least 2")
    parser.add_argument("--polis", nargs="*", type=Path, default=[], help="exports that have votes.csv")
    arguments = parser.parse_args()
    for vote_count in arguments.votes:
        for backend in arguments.db:
            run_load_test(int(vote_count), backend, arguments.seconds, arguments.stages)
    if arguments.items:
        measure_vote_costs([int(item_count) for item_count in arguments.items])
    if arguments.forums:
        measure_idle_forums(arguments.forums)
    if arguments.polis:
        print_header(
            "conversation", "votes", "refits", "served", "rank correlation", "of the top ten", "same status"
        )
    for directory in arguments.polis:
        replay_conversation(directory)


if __name__ == "__main__":
    main()
