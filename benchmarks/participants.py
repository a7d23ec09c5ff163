"""Load-tests a consultation: many participants vote at once, while votes are stored and refits run.

python -m benchmarks.participants [--participants 1000] [--think-seconds 5] [--statements 100] [--seconds 30]
"""

import argparse
import asyncio
import json
import re
import time
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import psutil

from benchmarks.measure import print_header, print_row
from tests.support.servers import get_json, read_export, run_server_process

FORUM_PATH = "/forums/town"
PARTICIPANT_PATH = "/participate/town"
MIN_THINK_SECONDS = 1.0  # to read a statement; the rest of the think time is exponential
IDLE_TIMEOUT_SECONDS = 4.0  # a connection is reopened after this, before the server would close it


class ParticipantClient:
    """A minimal HTTP/1.1 client with one cookie. A general client would use more CPU than the server."""

    def __init__(self, url: httpx.URL) -> None:
        self._url = url
        self._cookie = ""
        self._writer: asyncio.StreamWriter | None = None
        self._last_response_time = 0.0

    async def post_json(self, path: str, body: dict) -> dict:
        """Return the response's JSON, or raise RuntimeError if its status is not 200."""
        if time.perf_counter() - self._last_response_time > IDLE_TIMEOUT_SECONDS:
            self.close()
            self._reader, self._writer = await asyncio.open_connection(self._url.host, self._url.port)
        content = json.dumps(body)
        self._writer.write(
            f"POST {PARTICIPANT_PATH}{path} HTTP/1.1\r\nHost: {self._url.netloc.decode()}\r\n{self._cookie}"
            f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n{content}".encode()
        )
        head = (await self._reader.readuntil(b"\r\n\r\n")).decode()
        response_body = await self._reader.readexactly(int(re.search(r"content-length: (\d+)", head)[1]))
        self._last_response_time = time.perf_counter()
        if not head.startswith("HTTP/1.1 200"):
            raise RuntimeError(f"POST {path} failed: {head.splitlines()[0]} {response_body.decode()}")
        if cookie_match := re.search(r"set-cookie: ([^;]+)", head):
            self._cookie = f"Cookie: {cookie_match[1]}\r\n"
        return json.loads(response_body)

    def close(self) -> None:
        if self._writer:
            self._writer.close()


@dataclass
class Latencies:
    """Seconds from the time at which a request was due until its response had been read."""

    joins: list[float] = field(default_factory=list)
    votes: list[float] = field(default_factory=list)


async def simulate_participant(
    url: httpx.URL, approvals: np.ndarray, options: argparse.Namespace, latencies: Latencies, seed: int
) -> None:
    """Join within one mean think time, and vote until `options.seconds` have passed or nothing is left."""
    rng = np.random.default_rng(seed)
    client = ParticipantClient(url)
    deadline = time.perf_counter() + options.seconds

    async def post_at(due_time: float, path: str, body: dict, durations: list[float]) -> dict | None:
        await asyncio.sleep(due_time - time.perf_counter())
        progress = await client.post_json(path, body)
        durations.append(time.perf_counter() - due_time)
        return progress["statement"]

    join_time = time.perf_counter() + rng.uniform(0, options.think_seconds)
    statement = await post_at(join_time, "/session", {}, latencies.joins)
    while statement:
        think_seconds = MIN_THINK_SECONDS + rng.exponential(options.think_seconds - MIN_THINK_SECONDS)
        due_time = time.perf_counter() + think_seconds
        if due_time > deadline:
            break
        is_up = rng.random() < approvals[int(statement["id"])]
        vote = 0 if rng.random() < 0.1 else 2 * int(is_up) - 1
        statement = await post_at(
            due_time, "/votes", {"statement": statement["id"], "vote": vote}, latencies.votes
        )
    client.close()


async def simulate_participants(url: httpx.URL, options: argparse.Namespace) -> Latencies:
    """Run two camps of 2/3 and 1/3 of the participants, whose approvals are independent."""
    camp_approvals = np.random.default_rng(0).beta(0.7, 0.5, (2, options.statements))
    latencies = Latencies()
    await asyncio.gather(
        *(
            simulate_participant(url, camp_approvals[int(index % 3 == 0)], options, latencies, index)
            for index in range(options.participants)
        )
    )
    return latencies


def measure_consultation(options: argparse.Namespace) -> None:
    """Print one row for a new consultation on a new server, with default settings and SQLite."""
    with TemporaryDirectory() as directory, run_server_process(cwd=directory) as client:
        client.put(FORUM_PATH, json={"public": True, "title": "Town"}).raise_for_status()
        for index in range(options.statements):
            client.put(f"{FORUM_PATH}/items/{index}", json={"text": f"Statement {index}"}).raise_for_status()
        server = psutil.Process(client.process.pid)
        start_cpu_seconds = sum(server.cpu_times()[:2])
        latencies = asyncio.run(simulate_participants(client.base_url, options))
        cpu_seconds = sum(server.cpu_times()[:2]) - start_cpu_seconds
        refit_count = re.search(r"troth_refit_\w*seconds_count (\d+)", client.get("/metrics").text)[1]
        camp_count = len(get_json(client, f"{FORUM_PATH}/camps")["camps"])
        client.base_url = client.base_url.join(FORUM_PATH)
        if len(read_export(client)["votes"]) != len(latencies.votes):
            raise SystemExit("The number of stored votes differs from the number of acknowledged votes.")
    vote_percentiles = np.percentile(latencies.votes, [50, 99, 100])
    print_row(
        f"{options.participants:,}",
        options.statements,
        options.think_seconds,
        f"{len(latencies.votes):,}",
        refit_count,
        camp_count,
        f"{cpu_seconds / options.seconds:.0%}",
        *(f"{1000 * value:,.0f}" for value in (np.percentile(latencies.joins, 99), *vote_percentiles)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--participants", type=int, default=1000)
    parser.add_argument("--think-seconds", type=float, default=5, help="the mean, at least 1")
    parser.add_argument("--statements", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    print_header(
        *(
            "participants",
            "statements",
            "think time, s",
            "votes",
            "refits",
            "camps",
            "server's share of a core",
        ),
        *("join: 99%, ms", "vote: median, ms", "99%, ms", "longest, ms"),
    )
    measure_consultation(options)


if __name__ == "__main__":
    main()
