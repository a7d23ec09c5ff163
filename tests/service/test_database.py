"""Migrations, backups, and each backend's configurations and failures."""

import json
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from click.testing import CliRunner
from filelock import FileLock, Timeout
from sqlalchemy import event, select, text

import troth
from tests.support.servers import (
    create_database,
    get_feed_items,
    get_json,
    make_two_camp_votes,
    post_vote_rows,
    post_votes,
    run_server_thread,
    wait_until,
)
from tests.support.service_marks import sqlite_only
from troth.cli.app import app
from troth.service import tables
from troth.service.backup import write_backup
from troth.service.database import open_database

VERSION_1_ARCHIVE = Path(__file__).with_name("database-v1.zip")  # see freeze.py
RESCORED_ITEMS = ("p4", "later")  # voted on after the archive's fit
MASKED_ITEM = "é/'\""  # has one vote, whose voter's camp its former score revealed


def execute_postgres_sql(database_url, sql):
    with psycopg.connect(database_url, autocommit=True) as connection:
        connection.execute(sql)


def read_rows(database, sql):
    with database.begin_read() as connection:
        return sorted(map(tuple, connection.execute(text(sql))))


def select_stable_fields(response, expected):
    """Keep the fields of `expected`, without those that today's model recomputes for a rescored item."""
    if expected.get("item") in (*RESCORED_ITEMS, MASKED_ITEM):
        return {name: response[name] for name in ("item", "text", "votes")}
    fields = {name: response[name] for name in expected}
    if "items" in fields:
        rows = [select_stable_fields(row, row) for row in fields["items"]]
        fields["items"] = sorted(rows, key=lambda row: row["item"] if "score" not in row else "")
    if "explanation" in fields:
        fields["explanation"] = [re.sub(r"ranks \d+ ", "", reason) for reason in fields["explanation"]]
    return fields


def test_version_1_database_migrates_whole_and_answers_as_before(database_url, tmp_path):
    backend = database_url.partition(":")[0]
    with zipfile.ZipFile(VERSION_1_ARCHIVE) as archive:
        expected_responses = json.loads(archive.read(f"{backend}.json"))
        if backend == "sqlite":
            archive.extract("troth.db", tmp_path)
        else:  # a line that starts with a backslash is a command of psql
            execute_postgres_sql(database_url, re.sub(rb"(?m)^\\.*", b"", archive.read("postgresql.sql")))
    old_database = open_database(database_url)
    queries = [
        "SELECT item, voter, vote, time FROM troth_votes",
        "SELECT item, number, text, anchor, time FROM troth_items",
    ]
    expected_rows = [read_rows(old_database, sql) for sql in (*queries, "SELECT ranking FROM troth_fits")]
    old_database.engine.dispose()
    queries[0] = (
        "SELECT item, voter, vote, troth_votes.time FROM troth_votes JOIN troth_items USING (forum, number)"
    )
    with run_server_thread(database_url) as client:
        database = client.registry.database
        assert [
            read_rows(database, sql) for sql in (*queries, "SELECT archive FROM troth_rankings")
        ] == expected_rows
        for path, expected in expected_responses.items():
            assert select_stable_fields(get_json(client, path), expected) == select_stable_fields(
                expected, expected
            )
        assert "</html>" in client.get("/report").raise_for_status().text
        assert get_json(client, "/forums/default")["verified"]
        assert post_vote_rows(client, ("withdrawn", "later", 1, "2024-01-01"), ("a", "newest", 1)) == 1
        client.post("/refit").raise_for_status()
        assert client.registry.refresh_snapshot("default").ranking.summary["anchors_used"] == 2
        assert client.put("/forums/second").is_success


def test_concurrent_migrations_run_once_and_newer_schemas_are_rejected(database_url):
    databases = [open_database(database_url) for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda database: database.apply_migrations(), databases))
    with databases[0].begin_write() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "troth_version"})
        assert compare_metadata(context, tables.metadata) == []
        assert len(connection.execute(select(tables.forums)).all()) == 1
        connection.execute(text("UPDATE troth_version SET version_num = '99'"))
    with pytest.raises(troth.InputError, match="newer troth"):
        databases[1].apply_migrations()
    for database in databases:
        database.engine.dispose()


@pytest.mark.parametrize(
    "url",
    [
        "secret.db",
        "sqlite://",
        "mysql://me:secret@127.0.0.1/x",
        "postgresql://me:a@secret@127.0.0.1/x",
        "postgresql://me:a@127.0.0.1/secret@127.0.0.1/x",
    ],
)
def test_invalid_database_url_is_not_included_in_the_error(url):
    with pytest.raises(troth.InputError, match=r"must be sqlite|must have the form postgresql") as raised:
        open_database(url)
    assert "secret" not in str(raised.value)


@sqlite_only
def test_full_disk_and_deleted_file_are_reported(database_url, tmp_path, caplog):
    def limit_file_size(connection, *_):
        connection.execute(f"PRAGMA max_page_count = {max_page_count}")

    with run_server_thread(database_url) as client:
        max_page_count = 1  # SQLite raises it to the file's current size
        event.listen(client.registry.database.engine, "checkout", limit_file_size)
        assert client.post("/votes", json=make_two_camp_votes()).status_code == 503
        assert "disk is full" in caplog.text and get_feed_items(client) == []
        health = get_json(client, "/health")
        assert (health["status"], health["write_failed"]) == ("degraded", True)
        max_page_count = 10**6
        post_votes(client, make_two_camp_votes())
        assert get_json(client, "/health")["status"] == "up"
        (tmp_path / "troth.db").unlink()
        assert "does not exist" in client.post("/votes", json=[]).json()["detail"]


@sqlite_only
def test_sqlite_commits_are_durable_and_exclude_other_processes(database_url, tmp_path):
    database = open_database(database_url)
    database.apply_migrations()
    with database.begin_write() as connection:
        pragmas = [connection.scalar(text(f"PRAGMA {name}")) for name in ("synchronous", "fullfsync")]
        with pytest.raises(Timeout):
            FileLock(tmp_path / "troth.db-lock").acquire(blocking=False)
    assert pragmas == [2, 1]
    database.engine.dispose()


@sqlite_only
def test_every_sqlite_commit_and_checkpoint_holds_the_lock_file(database_url, tmp_path):
    """The WAL-reset bug needs a checkpoint that is concurrent with a commit. A commit may also checkpoint."""
    lock_states = {}

    def record_lock_state(sql):
        if statement := re.match(r"BEGIN IMMEDIATE|PRAGMA wal_checkpoint|COMMIT", sql):
            try:
                with FileLock(tmp_path / "troth.db-lock").acquire(blocking=False):
                    lock_states[statement[0]] = False
            except Timeout:
                lock_states.setdefault(statement[0], True)

    database = open_database(database_url)
    event.listen(
        database.engine, "connect", lambda connection, _: connection.set_trace_callback(record_lock_state)
    )
    database.apply_migrations()
    assert database.purge_deleted_rows()
    database.engine.dispose()
    assert lock_states == {"BEGIN IMMEDIATE": True, "COMMIT": True, "PRAGMA wal_checkpoint": True}


@sqlite_only
def test_backup_of_a_running_server_and_copy_of_a_stopped_one_are_complete(database_url, tmp_path):
    database_path = tmp_path / "troth.db"
    backup_path = tmp_path / "backup.db"
    with run_server_thread(database_url) as client:
        write_backup(str(database_path), backup_path)
        post_votes(client, make_two_camp_votes())
        client.post("/refit").raise_for_status()
        expected_feed = get_feed_items(client, camp=1)
        with client.registry.database.begin_write() as connection:
            connection.execute(text("DELETE FROM troth_rankings"))
            assert CliRunner().invoke(app, ["backup", database_url, str(backup_path)]).exit_code == 0
            connection.rollback()
    assert backup_path.stat().st_mode & 0o077 == 0
    (tmp_path / "copy.db").write_bytes(database_path.read_bytes())
    (tmp_path / "notes.txt").write_text("Keep this")
    for database, path, message in [
        (backup_path, database_path, "not an earlier backup"),
        (database_path, tmp_path / "notes.txt", "not an earlier backup"),
        (tmp_path / "notes.txt", backup_path, "cannot be read as a database"),
        (tmp_path / "missing.db", backup_path, "no SQLite file"),
        ("postgresql://me:secret@127.0.0.1/x", backup_path, "use pg_dump"),
    ]:
        with pytest.raises(troth.TrothError, match=message):
            write_backup(str(database), path)
    for name in ("backup.db", "copy.db"):
        with run_server_thread(f"sqlite:///{tmp_path / name}") as client:
            assert get_feed_items(client, camp=1) == expected_feed


@pytest.mark.parametrize(("configured", "expected"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_postgresql_commits_wait_for_the_disk(postgres, configured, expected):
    database = open_database(f"{postgres}?options=-csynchronous_commit%3D{configured}")
    with database.begin_write() as connection:
        assert connection.scalar(text("SHOW synchronous_commit")) == expected
    database.engine.dispose()


def test_postgresql_with_two_hosts_a_publication_and_sql_ascii(postgres, postgres_server):
    database_url = create_database(postgres, "ENCODING 'SQL_ASCII' TEMPLATE template0")
    execute_postgres_sql(database_url, "CREATE PUBLICATION all_tables FOR ALL TABLES")
    address = f"127.0.0.1:{postgres_server.port}"
    with run_server_thread(database_url.replace(address, f"{address},{address}")) as client:
        post_vote_rows(client, ("ä", "é", 1, None, "Ünï"), ("b", "é", 1))
        client.post("/refit").raise_for_status()
        assert client.delete("/voters/ä").json() == {"erased": 1}
        assert [(row["item"], row["text"], row["votes"]) for row in get_feed_items(client)] == [
            ("é", "Ünï", 1)
        ]
        assert client.delete("/forums/default").json() == {"erased": 1}


def test_postgresql_server_does_not_use_the_tables_of_a_later_schema(postgres):
    database_url = create_database(postgres)
    execute_postgres_sql(database_url, "CREATE SCHEMA second")
    with run_server_thread(database_url) as client:
        post_vote_rows(client, ("a", "private", 1))
    database = open_database(f"{database_url}?options=-csearch_path%3Dsecond,public")
    with pytest.raises(troth.InputError, match="starts with the schema 'second'"):
        database.apply_migrations()
    database.engine.dispose()
    with run_server_thread(f"{database_url}?options=-csearch_path%3Dsecond") as client:
        assert get_feed_items(client) == []


def test_database_error_in_an_automatic_refit_is_reported_and_not_retried_at_once(
    postgres, monkeypatch, caplog
):
    monkeypatch.setattr("troth.service.refit_scheduler._REFIT_DELAY_SECONDS", 0)
    database_url = create_database(postgres)
    with run_server_thread(database_url, refit_share=0) as client:
        read_only_url = f"{database_url}?options=-cdefault_transaction_read_only%3Don"
        scheduler = client.registry.refit_scheduler
        monkeypatch.setattr(scheduler, "_settings", replace(scheduler._settings, database_url=read_only_url))
        post_vote_rows(client, ("a", "x", 1))
        wait_until(
            lambda: (health := get_json(client, "/health"))["refit_failed"] and not health["refitting"]
        )
        with client.registry.database.begin_read() as connection:
            scheduler.submit_due_refits(connection)
        assert not get_json(client, "/health")["refitting"]
    assert len(re.findall("The refit of forum default failed.*read-only transaction", caplog.text)) == 1
