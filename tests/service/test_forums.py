"""Many forums in one server: their isolation, settings, refits and metrics."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import event, func, insert, select, update

import troth
from tests.support.servers import (
    get_current_feed,
    get_feed_items,
    get_json,
    make_two_camp_votes,
    open_forum,
    post_vote_rows,
    post_votes,
    refit_forum,
    refresh_forum,
    run_server_thread,
    wait_until,
)
from tests.support.service_marks import each_backend, sqlite_only
from troth.cli.demo_data import generate_town_votes
from troth.service import refit_job, refit_scheduler, tables
from troth.service.batching import CommandBatcher
from troth.service.commands.transaction import begin_forum_write
from troth.service.registry import ForumRegistry
from troth.service.settings import ServiceSettings

VOTES = generate_town_votes()


def read_metrics(client):
    """Return the samples of GET /metrics, keyed by their name and label values."""
    families = text_string_to_metric_families(client.get("/metrics").raise_for_status().text)
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


@each_backend
def test_no_request_to_one_forum_reads_or_changes_another(server, forum):
    """Both forums have the same item numbers, and some of the same voter, item and thread ids."""
    votes = [vote | {"thread": 1, "text": "secret"} for vote in make_two_camp_votes("secret-voter")]
    post_votes(forum, [*votes, {"voter": "voter-1", "item": "secret-item", "vote": 1}])
    server.put(
        f"/forums/{forum.name}", json={"title": "secret", "groups": {"voter-0": "secret", "voter-1": "b"}}
    )
    forum_key = refit_forum(forum).state.key
    post_vote_rows(forum, ("voter-0", "i2", -1), ("voter-0", "missing", None))
    forum.delete("/items/deleted").raise_for_status()
    get_json(forum, "/next", voter="voter-0")
    with server.registry.database.begin_write() as connection:
        connection.execute(insert(tables.participants).values(forum=forum_key, voter="voter-0"))
        statement_row = {"item": "i0", "author": "voter-0", "state": "approved", "time": 0}
        connection.execute(insert(tables.statements).values(forum=forum_key, **statement_row))

    def read_stored_rows():
        refresh_forum(forum)
        with server.registry.database.begin_read() as connection:
            return [
                set(connection.execute(select(table).where(table.c[0] == forum_key)))
                for table in tables.metadata.tables.values()
            ]

    original_rows = read_stored_rows()
    original_feed = get_feed_items(forum)
    assert all(original_rows)
    bodies = {
        "/votes": [
            vote | {"vote": -vote["vote"], "thread": 1, "text": "other"} for vote in make_two_camp_votes()
        ],
        "/items/{id}": {"text": "other", "thread": 2, "hidden": True, "anchor": -1, "time": 0},
        "": {"title": "other", "groups": {"voter-0": "a", "voter-3": "c"}, "verified": True},
    }
    routes = [
        (method, path.removeprefix("/forums/{forum}"))
        for path, methods in get_json(server, "/openapi.json")["paths"].items()
        for method in methods
        if path.startswith("/forums/")
    ]
    for prefix in ("", "/forums/other"):
        server.put("/forums/other")
        for method, path in sorted(
            routes, key=lambda route: ["post", "put", "get", "delete"].index(route[0])
        ):
            url = (prefix + path.format(id="voter-0" if "voters" in path else "i0")) or "/forums/default"
            query = {"voter": "voter-1"} if path == "/next" else None
            response = server.request(method, url, params=query, json=bodies.get(path)).raise_for_status()
            assert "secret" not in response.text and (url == "/metrics" or forum.name not in response.text)
        assert server.get(f"{prefix}/items/secret-item").status_code == 404
    assert post_vote_rows(server, ("voter-0", "deleted", 1)) == 1
    server.delete("/forums/default").raise_for_status()
    assert (read_stored_rows(), get_feed_items(forum)) == (original_rows, original_feed)


@each_backend
def test_deleted_forum_leaves_no_row_and_its_name_can_be_reused(server, forum):
    path = f"/forums/{forum.name}"
    response = server.put(path, json={"title": "Town", "scale": [-1, 1], "groups": {"voter-0": 1}}).json()
    assert (response["title"], response["scale"], response["has_groups"]) == ("Town", [-1, 1], True)
    assert server.put(path, json={"description": "Ours"}).json() == response | {"description": "Ours"}
    assert get_json(server, path) in get_json(server, "/forums")["forums"]
    post_votes(forum, make_two_camp_votes())
    forum_key = refit_forum(forum).state.key
    post_vote_rows(forum, ("a", "x", 1))
    assert server.delete(f"{path}/").status_code == 404
    assert server.delete(path).json() == {"erased": 1201}
    assert {forum.get(route).status_code for route in ("/feed", "/health", "/export")} == {404}
    with server.registry.database.begin_read() as connection:
        for table in tables.metadata.tables.values():
            assert connection.scalar(select(func.count()).where(table.c[0] == forum_key)) == 0
    assert server.put(path).json()["title"] is None
    assert get_feed_items(forum) == [] and refresh_forum(forum).state.key > forum_key


@sqlite_only
def test_settings_and_groups_survive_a_restart_without_flags(database_url, tmp_path):
    likes = VOTES.filter(vote=1)
    groups_path = tmp_path / "groups.csv"
    groups = VOTES.select("voter", group=pl.col("voter").str.len_bytes()).unique()
    groups.write_csv(groups_path)
    with run_server_thread(database_url, groups=groups_path, verified=True) as client:
        post_votes(client, likes.to_dicts())
    with run_server_thread(database_url) as client, open_forum(client, "default") as forum:
        ranking = refit_forum(forum).ranking
        assert ranking.summary["likes_only"] and ranking.summary["verified"]
        assert ranking.items.equals(troth.rank(likes, groups=groups_path, verified=True).items)
        post_vote_rows(forum, ("resident-1", "new", 1), ("resident-2", "new", 0), ("resident-3", "new", -1))
        assert [row["votes"] for row in get_current_feed(forum, camp="10") if row["item"] == "new"] == [2]

        groups.with_columns(pl.format("ward{}", "group")).write_csv(groups_path)
        expected_labels = {"ward10", "ward11", "ward12"}
        assert set(refit_forum(forum).ranking.camps["label"]) == expected_labels
        groups_path.unlink()
        assert set(refit_forum(forum).ranking.camps["label"]) == expected_labels
        client.put("/forums/default", json={"groups": None})
        assert "groups" not in refit_forum(forum).ranking.summary


def test_one_down_vote_among_likes_changes_few_statuses(forum):
    post_votes(forum, VOTES.filter(vote=1).to_dicts())
    statuses = refit_forum(forum).ranking.items.sort("item")["status"]
    post_vote_rows(forum, ("resident-1", "p5", -1))
    assert (refit_forum(forum).ranking.items.sort("item")["status"] != statuses).sum() <= 5


def test_down_rate_is_validated_and_passed_to_rank(server, forum):
    path = f"/forums/{forum.name}"
    assert server.put(path, json={"down_rate": 1.5}).status_code == 422
    assert server.put(path, json={"down_rate": 0.5}).json()["down_rate"] == 0.5
    post_votes(forum, make_two_camp_votes())
    assert refit_forum(forum).ranking.summary["down_rate"] == 0.5


def test_down_rate_that_the_votes_contradict_does_not_stop_refits(server, forum):
    server.put(f"/forums/{forum.name}", json={"down_rate": 0})
    post_votes(forum, make_two_camp_votes())
    assert refit_forum(forum).ranking.summary["down_rate"] == 1


def test_failed_refit_keeps_the_previous_ranking_and_is_reported(server, forum, monkeypatch, caplog):
    post_votes(forum, make_two_camp_votes())
    refit_forum(forum)
    original_page = get_json(forum, "/feed")
    with monkeypatch.context() as patch:  # fails between deleting the old ranking and storing the new one
        patch.setattr(refit_job, "insert", lambda _: 1 / 0)
        assert "server log for the cause" in forum.post("/refit").json()["detail"]
    server.put(f"/forums/{forum.name}", json={"groups": {"stranger": 1}})
    response = forum.post("/refit")
    assert response.status_code == 500 and "among the voters" in response.text
    assert f"The refit of forum {forum.name} failed" in caplog.text
    assert get_json(forum, "/health")["refit_failed"] and get_json(server, "/health")["status"] == "degraded"
    assert read_metrics(forum)["troth_forum_refit_failed", forum.name] == 1
    refresh_forum(forum)
    assert get_json(forum, "/feed") == original_page
    server.delete(f"/forums/{forum.name}")
    assert get_json(server, "/health")["status"] == "up"


@each_backend
@pytest.mark.parametrize(
    ("change_count", "age_minutes", "forced_revision", "is_due"),
    [(1049, 9, 0, False), (1050, 0, 0, True), (1001, 11, 0, True), (1000, 11, 0, False), (1001, 0, 1, True)],
)
def test_refit_is_due_by_change_share_fit_age_or_force(
    forum, change_count, age_minutes, forced_revision, is_due
):
    values = {"change_count": change_count, "forced_refit_revision": forced_revision}
    values |= {"fit_change_count": 1000, "fit_vote_count": 1000}
    with forum.registry.database.begin_write() as connection:
        connection.execute(update(tables.forums).filter_by(name=forum.name), values)
        states = refit_scheduler.read_due_forums(connection, 0.05, age_minutes * 60_000_000)
    assert (forum.name in [state.name for state in states]) == is_due


def test_small_forum_is_refitted_during_the_refit_of_a_large_one(server, forum, monkeypatch):
    release_event = threading.Event()

    def run_blocking_job(service_settings, state):
        if state.name == "large":
            release_event.wait(60)
        return refit_job.run_refit_job(service_settings, state)

    monkeypatch.setattr(refit_scheduler, "run_refit_job", run_blocking_job)
    monkeypatch.setattr(refit_scheduler, "_MAX_SMALL_FORUM_VOTES", 1000)
    with open_forum(server, "large") as large_forum:
        post_votes(large_forum, make_two_camp_votes())
        large_refit = server.registry.submit_refit("large")
        post_vote_rows(forum, ("a", "x", 1))
        assert refit_forum(forum).is_fitted and get_json(large_forum, "/health")["refitting"]
        server.delete("/forums/large")
        release_event.set()
        large_refit.result()  # a forum's deletion is no failure of its refit


def test_queued_batches_occupy_no_thread_and_share_a_transaction(server, forum, monkeypatch):
    """Otherwise they would take every thread and pooled connection from the other forums."""
    release_event = threading.Event()
    transactions = []
    submitted_batches = []
    submit_command = CommandBatcher.submit_command

    def begin_blocking_write(database, forum_name):
        if forum_name == forum.name:
            transactions.append(forum_name)
            release_event.wait(60)
        return begin_forum_write(database, forum_name)

    def record_batch(batcher, forum_name, batch):
        submitted_batches.append(batch)
        return submit_command(batcher, forum_name, batch)

    monkeypatch.setattr("troth.service.routes.begin_forum_write", begin_blocking_write)
    monkeypatch.setattr(CommandBatcher, "submit_command", record_batch)
    rows = [
        ("a", "x", 1, 9),
        ("a", "y", 1, 9),
        ("a", "y", 1, 9),
        ("b", "y", 7, 1),
        ("b", "y", -1, 3),
        ("c", "y", 1, 5),
    ]
    with ThreadPoolExecutor(len(rows)) as pool:
        futures = []
        for row in rows:
            batch = [dict(zip(("voter", "item", "vote", "time"), row, strict=True))]
            futures.append(pool.submit(forum.post, "/votes", json=batch))
            wait_until(lambda: transactions and len(submitted_batches) == len(futures))
        other_count = post_vote_rows(server, (forum.name, "x", 1))
        started_count = len(transactions)
        release_event.set()
    assert (other_count, started_count, len(transactions)) == (1, 1, 2)
    assert [future.result().json().get("changed") for future in futures] == [1, 1, 0, None, 1, 1]
    item_rows = refresh_forum(forum).table.scan_rows().sort("item").collect()
    assert item_rows.select("votes", "time").rows() == [(1, 9_000_000), (3, 3_000_000)]


def test_thousand_idle_forums_add_no_query_and_load_no_snapshot(tmp_path):
    statements = []

    def record_statement(connection, cursor, sql, parameters, *_):
        statements.append((sql, len(parameters)))

    with run_server_thread(f"sqlite:///{tmp_path / 'troth.db'}", refit_share=0.05) as client:
        database = client.registry.database
        event.listen(database.engine, "before_cursor_execute", record_statement)
        with database.begin_write() as connection:
            connection.execute(insert(tables.forums), [{"name": f"idle-{index}"} for index in range(1000)])
        statements.clear()
        wait_until(lambda: statements.count(("BEGIN", 0)) >= 2)
        poll_statements = statements.copy()
        assert (len(get_json(client, "/forums")["forums"]), client.registry.loaded_forums) == (1001, {})
    assert len(poll_statements) < 20 * poll_statements.count(("BEGIN", 0))
    assert max(parameter_count for _, parameter_count in poll_statements) < 10


def test_idle_forum_is_not_polled_or_kept_in_memory_and_is_never_stale(forum, monkeypatch):
    loaded_forums = forum.registry.loaded_forums
    post_vote_rows(forum, ("a", "x", 1))
    assert forum.name not in loaded_forums
    assert len(get_feed_items(forum)) == 1
    monkeypatch.setattr("troth.service.registry._POLL_TIMEOUT_SECONDS", 0)
    wait_until(lambda: not loaded_forums[forum.name].is_polled)
    post_vote_rows(forum, ("a", "y", 1))
    assert len(get_feed_items(forum)) == 2
    monkeypatch.setattr("troth.service.registry._EVICTION_TIMEOUT_SECONDS", 0)
    wait_until(lambda: not loaded_forums)


@pytest.mark.parametrize(("refresh_seconds", "expected_pause_seconds"), [(0.1, 0.3), (5, 1)])
def test_polling_pauses_in_proportion_to_the_last_refresh(
    tmp_path, monkeypatch, refresh_seconds, expected_pause_seconds
):
    registry = ForumRegistry(ServiceSettings(f"sqlite:///{tmp_path / 'troth.db'}"))
    registry.refresh_snapshot("default")
    end_time = registry.get_forum("default").last_read_time + refresh_seconds
    poll_times = [end_time + factor * expected_pause_seconds for factor in (0.9, 1.1)]
    times = iter([end_time - refresh_seconds, end_time, *poll_times])

    def get_time():  # the poll thread of the module's server keeps the real clock
        return next(times) if threading.current_thread() is threading.main_thread() else time.monotonic()

    monkeypatch.setattr("troth.service.registry.time", SimpleNamespace(monotonic=get_time))
    registry._try_refresh("default")
    assert [len(registry._expire_idle_forums()) for _ in poll_times] == [0, 1]
    registry.database.engine.dispose()


def test_metrics_count_requests_votes_and_refits(server, forum):
    before = read_metrics(server)
    post_vote_rows(forum, ("a", "x", 1), ("b", "x", 1))
    refit_forum(forum)
    post_vote_rows(forum, ("c", "x", 1))
    after = read_metrics(server)
    expected_increases = {
        ("troth_request_duration_seconds_count", "add_votes", "200"): 2,
        ("troth_votes_received_total",): 3,
        ("troth_refit_duration_seconds_count",): 1,
        ("troth_forum_fitted_votes", forum.name): 2,
        ("troth_forum_pending_changes", forum.name): 1,
    }
    assert {key: after[key] - before.get(key, 0) for key in expected_increases} == expected_increases
