"""Starts `troth serve` on the loopback interface, and calls its HTTP API."""

import io
import os
import secrets
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import polars as pl
import psycopg

from troth.service.auth import Tokens
from troth.service.commands.forums import upsert_forum
from troth.service.registry import ForumRegistry
from troth.service.server import create_server, create_server_socket
from troth.service.settings import DEFAULT_FORUM, ServiceSettings

TOKEN = "the-token"
READ_TOKEN = "the-read-token"


@contextmanager
def run_server_process(*arguments, cwd=None, token=TOKEN, main_module="troth"):
    """Start a server subprocess, and yield an authenticated client whose `process` is that subprocess.

    If `token` is empty, use the token that the server generates.
    """
    command = [sys.executable, "-m", main_module, "serve", "--port", "0", *map(str, arguments)]
    env = {name: value for name, value in os.environ.items() if name != "TROTH_DB"} | {"TROTH_TOKEN": token}
    with subprocess.Popen(command, cwd=cwd, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            token = token or process.stdout.readline().split()[-1]
            url = process.stdout.readline().split()[-1]
            with _create_client(url, token) as client:
                client.process = process
                yield client
        finally:
            process.terminate()


@contextmanager
def run_server_thread(database_url, refit_share=None, namer=None, **default_forum_fields):
    """Serve from a thread, which starts faster than a process, and yield an authenticated client.

    The client's `registry` is the server's.
    """
    registry = ForumRegistry(ServiceSettings(database_url, refit_share, namer=namer))
    upsert_forum(registry.database, DEFAULT_FORUM, default_forum_fields)
    server = create_server(registry, Tokens(TOKEN, READ_TOKEN))
    with (
        create_server_socket("127.0.0.1", 0) as server_socket,
        registry.run_background_threads(),
        ThreadPoolExecutor() as pool,
    ):
        url = f"http://127.0.0.1:{server_socket.getsockname()[1]}"
        pool.submit(server.run, [server_socket])
        try:
            with _create_client(url, TOKEN) as client:
                client.registry = registry
                yield client
        finally:
            server.should_exit = True


def _create_client(url, token):
    """The server has no TLS, and `verify=False` saves the time to load certificates."""
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.Client(base_url=url, headers=headers, timeout=600, trust_env=False, verify=False)


@contextmanager
def open_forum(client, forum_name, **fields):
    """Create a forum, and yield a client whose paths are relative to it. Its `name` is `forum_name`."""
    client.put(f"/forums/{forum_name}", json=fields).raise_for_status()
    with _create_client(client.base_url.join(f"/forums/{forum_name}"), TOKEN) as forum_client:
        forum_client.name = forum_name
        forum_client.registry = client.registry
        yield forum_client


def create_database(postgres_url, options_sql=""):
    """Create an empty database on the server at `postgres_url`, and return its URL."""
    database_name = f"forum_{secrets.token_hex(4)}"
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {database_name} {options_sql}")
    return f"{postgres_url.rpartition('/')[0]}/{database_name}"


def wait_until(condition, timeout_seconds=60):
    """Poll `condition` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"The condition was not met within {timeout_seconds} seconds."
        time.sleep(0.05)
    return value


def post_votes(client, votes):
    """Call POST /votes, and return the response body."""
    return client.post("/votes", json=votes).raise_for_status().json()


def get_feed_items(client, **query):
    """Call GET /feed, by default with the maximum `limit`, and return the page's items."""
    return client.get("/feed", params={"limit": 10_000} | query).raise_for_status().json()["items"]


def post_vote_rows(client, *rows):
    """Post rows of (voter, item, vote[, time[, text[, thread]]]), and return the number of changed votes."""
    field_names = ("voter", "item", "vote", "time", "text", "thread")
    return post_votes(client, [dict(zip(field_names, row, strict=False)) for row in rows])["changed"]


def get_json(client, path, **query):
    return client.get(path, params=query or None).raise_for_status().json()


def refresh_forum(forum):
    """Update the snapshot behind a client from `open_forum` without waiting for a poll, and return it."""
    return forum.registry.refresh_snapshot(forum.name)


def refit_forum(forum):
    """Call POST /refit on a client from `open_forum`, and return the new snapshot."""
    forum.post("/refit").raise_for_status()
    return refresh_forum(forum)


def get_current_feed(forum, **query):
    """Call `get_feed_items` after `refresh_forum`."""
    refresh_forum(forum)
    return get_feed_items(forum, **query)


def get_vote_counts(forum):
    return {row["item"]: row["votes"] for row in get_current_feed(forum)}


def read_export(forum, **query):
    """Call GET /export, and return its Parquet tables by name."""
    content = forum.get("/export", params={"format": "parquet", **query}).raise_for_status().content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = [name for name in archive.namelist() if name.endswith(".parquet")]
        return {Path(name).stem: pl.read_parquet(archive.read(name)) for name in names}


def make_two_camp_votes(*extra_voters):
    """Return votes of 60 voters and `extra_voters` on 20 items. They split evenly on all but i0 to i3."""
    voters = [*(f"voter-{index}" for index in range(60)), *extra_voters]
    return [
        {"voter": voter, "item": f"i{item}", "vote": 1 if item < 4 or (item + index) % 2 else -1}
        for index, voter in enumerate(voters)
        for item in range(20)
    ]
