"""Storing votes, and importing and exporting them."""

import io
import json
import zipfile
from datetime import UTC, datetime
from urllib.parse import quote

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

import troth
from tests.support.servers import (
    get_feed_items,
    get_json,
    get_vote_counts,
    make_two_camp_votes,
    open_forum,
    post_vote_rows,
    post_votes,
    read_export,
    refit_forum,
    refresh_forum,
    run_server_thread,
)
from tests.support.service_marks import each_backend, sqlite_only
from troth.cli.demo_data import generate_town_votes
from troth.service.initial_import import import_initial_votes
from troth.service.requests import VoteBatch, parse_id

VOTES = generate_town_votes()


def read_votes_by_key(forum):
    votes = read_export(forum)["votes"].select("voter", "item", "vote")
    number_by_word = {"up": 1, "down": -1, "pass": 0}
    return {(voter, item): number_by_word.get(vote, vote) for voter, item, vote in votes.rows()}


@each_backend
def test_latest_vote_wins_and_batches_are_idempotent(server):
    rows = st.tuples(st.sampled_from("ab"), st.sampled_from("xy"), st.sampled_from([1, -0.25, 0, None]))

    @settings(max_examples=20)
    @given(st.lists(rows, max_size=8).flatmap(lambda rows: st.permutations(list(enumerate(rows)))))
    def check_batches(timed_rows):
        with open_forum(server, "idempotent") as forum:
            batches = [[(*row, time) for time, row in part] for part in (timed_rows[::2], timed_rows[1::2])]
            for batch in batches:
                post_vote_rows(forum, *batch)
            assert [post_vote_rows(forum, *batch) for batch in batches] == [0, 0]
            latest_votes = {(voter, item): vote for _, (voter, item, vote) in sorted(timed_rows)}
            assert read_votes_by_key(forum) == {
                key: vote for key, vote in latest_votes.items() if vote is not None
            }
        server.delete("/forums/idempotent").raise_for_status()

    check_batches()


@each_backend
def test_votes_without_times_are_ordered_by_arrival(forum):
    batch = [(1, "x", "up"), (1, "x", "down"), ('"é\\', "a/b,'", "pass")]
    assert post_vote_rows(forum, *batch) == 2
    state = refresh_forum(forum).state
    assert (post_vote_rows(forum, *batch), refresh_forum(forum).state) == (0, state)
    assert read_votes_by_key(forum) == {("1", "x"): -1, ('"é\\', "a/b,'"): 0}
    post_vote_rows(forum, ("1", "x", None))
    assert get_vote_counts(forum) == {"a/b,'": 0}


@each_backend
def test_repeated_vote_without_a_time_is_newer_than_a_dated_one(forum):
    rows = [("a", "x", 1, "2024-01-01T10:00"), ("a", "x", 1), ("a", "x", -1, "2024-01-01T11:00")]
    assert [post_vote_rows(forum, row) for row in rows] == [1, 0, 0]
    assert get_json(forum, "/items/x")["score"] == 1


@each_backend
@pytest.mark.parametrize("edited_text", ["[removed]", None])
def test_batch_does_not_revert_a_text_edit(forum, edited_text):
    row = ("a", "x", 1, None, "Rude words")
    post_vote_rows(forum, row[:3])
    post_vote_rows(forum, row)
    assert get_json(forum, "/items/x")["text"] == "Rude words"
    forum.put("/items/x", json={"text": edited_text})
    post_vote_rows(forum, row)
    assert get_json(forum, "/items/x")["text"] == edited_text
    post_vote_rows(forum, ("b", "x", 1, None, "Kind words"))
    assert get_json(forum, "/items/x")["text"] == edited_text


@each_backend
def test_vote_replaces_only_the_fields_that_put_has_not_set(forum):
    def post_vote(voter, vote, value):
        post_votes(forum, [{"voter": voter, "item": "x", "vote": vote, "text": value, "thread": value}])
        item = get_json(forum, "/items/x")
        return item["text"], item["thread"]

    assert post_vote("a", 1, "first") == ("first", "first")
    assert post_vote("b", 1, "second") == ("second", "second")
    forum.put("/items/x", json={"thread": "moved"})
    assert post_vote("c", 1, "third") == ("third", "moved")
    forum.put("/items/x", json={"text": "[redacted]"})
    assert post_vote("d", 1, "first") == ("[redacted]", "moved")
    forum.delete("/items/x")
    forum.put("/items/x", json={})
    assert post_vote("b", 1, None) == post_vote("a", None, "first") == (None, None)


def is_valid_id(text):
    try:
        return parse_id(text) == text
    except ValueError:
        return False


SPECIAL_IDS = [
    "x^2",
    "NA",
    "null",
    "007",
    "7",
    "7.0",
    "#1",
    '"',
    "'=1",
    "=1",
    "a/../b",
    "%41",
    "item",
    "<b>",
    "-",
]
IDS = (st.sampled_from(SPECIAL_IDS) | st.text(min_size=1, max_size=8)).filter(is_valid_id)
TEXTS = st.none() | st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=20)
TIMES = st.datetimes(datetime(1, 1, 2), datetime(2025, 1, 1), timezones=st.just(UTC))


@each_backend
def test_arbitrary_ids_texts_and_times_pass_through_every_route(server):
    @settings(max_examples=4)
    @example(SPECIAL_IDS, "\t\r\n</script>", datetime(1, 1, 2, tzinfo=UTC))
    @example(["x^2"], "", datetime(1970, 1, 1, tzinfo=UTC))
    @example(["007", "7"], "NA", datetime(2024, 1, 1, tzinfo=UTC))
    @given(st.lists(IDS, min_size=1, max_size=5, unique=True), TEXTS, TIMES)
    def check_routes(ids, text, time):
        with open_forum(server, "arbitrary") as forum:
            post_vote_rows(
                forum, *((voter, item, 1, time.isoformat(), text, item) for voter in ids for item in ids)
            )
            path_ids = {each_id: quote(each_id, safe="").replace(".", "%2E") for each_id in ids}
            for update_snapshot in (refresh_forum, refit_forum):
                update_snapshot(forum)
                assert get_vote_counts(forum) == dict.fromkeys(ids, len(ids))
                [row] = get_feed_items(forum, thread=ids[0], recency=1)
                item = get_json(forum, f"/items/{path_ids[ids[0]]}")
                assert (row["item"], row["text"]) == (item["item"], item["text"]) == (ids[0], text)
            assert get_json(forum, "/camps")["votes"] == len(ids) ** 2
            assert "</html>" in forum.get("/report").raise_for_status().text
            exported_rows = read_export(forum)["votes"].select("voter", "item", "time").rows()
            assert set(exported_rows) == {(voter, item, time) for voter in ids for item in ids}
            assert forum.put(f"/items/{path_ids[ids[-1]]}", json={"hidden": True}).json()["votes"] == len(ids)
            assert forum.delete(f"/voters/{path_ids[ids[0]]}").json() == {"erased": len(ids)}
            assert forum.delete(f"/items/{path_ids[ids[0]]}").json() == {"erased": len(ids) - 1}
        server.delete("/forums/arbitrary").raise_for_status()

    check_routes()


@pytest.mark.parametrize(
    "time", ["2024-01-01 02:00:00+02", "2023-12-31 19:00:00.0-05", "2024-01-01", 1704067200]
)
def test_database_timestamp_formats_are_parsed(time):
    [vote] = TypeAdapter(VoteBatch).validate_python([{"voter": "a", "item": "x", "vote": 1, "time": time}])
    assert vote["time"] == 1_704_067_200_000_000


@sqlite_only
def test_initial_import_preserves_times_and_threads_and_runs_once(database_url):
    times = ["2026-01-01", "2026-01-11", "2026-01-12"]
    votes = pl.DataFrame(
        {"voter": 1, "item": [7, 8, 8], "vote": [1, 1, -1], "time": times, "thread": [1, 2, 2]}
    )
    with run_server_thread(database_url, verified=True) as client:
        assert import_initial_votes(client.registry.database, votes) == 2
        assert [get_feed_items(client, recency=recency)[0]["item"] for recency in (0.1, 0.3)] == ["7", "8"]
        assert [row["item"] for row in get_feed_items(client, thread=2)] == ["8"]
        assert post_vote_rows(client, (1, 8, 1, "2026-01-11")) == 0
        assert import_initial_votes(client.registry.database, votes) is None
        client.delete("/forums/default").raise_for_status()
        assert import_initial_votes(client.registry.database, votes) is None
        assert get_feed_items(client) == []


@sqlite_only
def test_scale_cannot_change_once_votes_are_stored(database_url):
    ratings = VOTES.with_columns(vote=3 + pl.col("vote") * (pl.int_range(pl.len()) % 3))
    with run_server_thread(database_url, scale=(1.0, 5.0)) as client:
        import_initial_votes(client.registry.database, ratings)
    with run_server_thread(database_url) as client:
        client.post("/refit").raise_for_status()
        assert client.registry.refresh_snapshot("default").ranking.items.equals(troth.rank(ratings).items)
        assert "from 1 to 5" in client.post("/votes", json=[{"voter": "a", "item": "x", "vote": "up"}]).text
        assert "differs from the scale" in client.put("/forums/default", json={"scale": None}).text


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_rank_of_an_export_equals_the_served_ranking(forum, tmp_path, format):
    votes = [vote | {"text": f"About {vote['item']}", "thread": 1} for vote in make_two_camp_votes()]
    post_votes(forum, [*votes, {"voter": "passer", "item": "i0", "vote": "pass"}])
    forum.put("/items/i1", json={"anchor": "good"})
    forum.put(str(forum.base_url).rstrip("/"), json={"groups": {f"voter-{n}": n % 2 for n in range(60)}})
    zipfile.ZipFile(io.BytesIO(forum.get("/export", params={"format": format}).content)).extractall(tmp_path)
    paths = {name: tmp_path / f"{name}.{format}" for name in ("votes", "anchors", "groups")}
    assert troth.rank(**paths).items.equals(refit_forum(forum).ranking.items)


def test_csv_export_keeps_formula_like_ids_and_has_the_settings(server, forum, tmp_path):
    ids = ["@bob", "=1+1", "'=1+1", "-x", "plain"]
    settings = {"scale": [1, 5], "verified": True, "down_rate": 0.5}
    server.put(f"/forums/{forum.name}", json=settings).raise_for_status()
    post_vote_rows(forum, *((voter, item, 1 + len(voter + item) % 5) for voter in ids for item in ids))
    zipfile.ZipFile(io.BytesIO(forum.get("/export").content)).extractall(tmp_path)
    ranking = troth.rank(tmp_path / "votes.csv", "mean", scale=(1, 5), split="none")
    assert sorted(ranking.voters["voter"]) == sorted(ranking.items["item"]) == sorted(ids)
    assert json.loads((tmp_path / "settings.json").read_text()) == settings


def test_fit_timestamp_metric_is_absent_before_the_first_fit(forum):
    post_vote_rows(forum, ("ann", "x", 1))
    assert "troth_forum_fit_timestamp_seconds{" not in forum.get("/metrics").text
    refit_forum(forum)
    assert "troth_forum_fit_timestamp_seconds{" in forum.get("/metrics").text
