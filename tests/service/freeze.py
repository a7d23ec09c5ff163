"""Writes `database-v1.zip` with the release that introduced version 1 of the tables.

    python -m tests.service.freeze RELEASE_CHECKOUT

For each backend, the archive has the database and the responses that the release then gave.
"""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from unittest.mock import patch

from tests.support.postgres import INITDB_PATH, run_postgres_server
from tests.support.servers import get_feed_items, post_votes, run_server_process, wait_until
from troth.cli.demo_data import generate_town_votes

ARCHIVE_PATH = Path(__file__).with_name("database-v1.zip")


def populate_forum(database_url, directory):
    """Store a fit and some later changes, and return the bodies of GET responses by path."""
    votes = generate_town_votes()
    with run_server_process("--db", database_url, "--no-auto-refit", "--verified", cwd=directory) as client:
        post_votes(client, votes.filter(votes["item"].is_in([f"p{n}" for n in range(1, 21)])).to_dicts())
        post_votes(client, [{"voter": "resident-1", "item": "é/'\"", "vote": 0.5, "time": "2024-01-01"}])
        client.put("/items/p2", json={"anchor": "good"}).raise_for_status()
        client.put("/items/p3", json={"anchor": "bad", "time": "2023-01-01"}).raise_for_status()
        client.post("/refit").raise_for_status()
        client.put("/items/unvoted", json={"text": "No votes\tyet\n"}).raise_for_status()
        later_votes = [
            {"voter": "withdrawn", "item": "later", "vote": None, "time": "2024-02-01"},
            *({"voter": f"resident-{n}", "item": "later", "vote": 1, "text": "Später"} for n in range(1, 9)),
            {"voter": "newcomer", "item": "p4", "vote": -1},
        ]
        post_votes(client, later_votes)
        wait_until(lambda: any(row["item"] == "later" for row in get_feed_items(client)))
        paths = [
            *("/camps", "/feed?limit=100", "/feed?limit=100&camp=2", "/feed?limit=100&recency=0.1"),
            f"/feed?limit=100&cursor={client.get('/feed?limit=3').json()['next']}",
            *(f"/items/{item}" for item in ("p1", "p2", "p3", "p4", "later", "unvoted", "é/'\"")),
        ]
        responses = {path: client.get(path).raise_for_status().json() for path in paths}
    return json.dumps(responses, indent=1)


def write_archive(release_checkout):
    with (
        patch.dict(os.environ, PYTHONPATH=str(Path(release_checkout, "src").resolve())),
        tempfile.TemporaryDirectory() as directory,
        run_postgres_server() as postgres,
        zipfile.ZipFile(ARCHIVE_PATH, "w", zipfile.ZIP_LZMA) as archive,
    ):
        archive.writestr("sqlite.json", populate_forum("sqlite:///troth.db", directory))
        archive.write(Path(directory, "troth.db"), "troth.db")
        archive.writestr("postgresql.json", populate_forum(postgres.url, directory))
        command = [
            Path(INITDB_PATH).with_name("pg_dump"),
            "--rows-per-insert=1000",
            "--no-owner",
            postgres.url,
        ]
        archive.writestr("postgresql.sql", subprocess.run(command, capture_output=True, check=True).stdout)


if __name__ == "__main__":
    write_archive(sys.argv[1])
