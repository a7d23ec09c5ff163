"""Moderation, erasure, and the redaction of what reveals a voter's camp."""

import io
import re
import sqlite3
import subprocess
import tempfile
import zipfile
from contextlib import closing
from dataclasses import replace

import polars as pl
import pytest
from sqlalchemy import select

import troth
from tests.support.servers import (
    get_feed_items,
    get_json,
    get_vote_counts,
    make_two_camp_votes,
    post_vote_rows,
    post_votes,
    read_export,
    refit_forum,
    refresh_forum,
    run_server_thread,
    wait_until,
)
from tests.support.service_marks import each_backend, sqlite_only
from troth.cli.demo_data import generate_town_votes
from troth.service import tables
from troth.service.privacy import PublicFit
from troth.service.report import render_report
from troth.service.responses import build_camps_response

VOTES = generate_town_votes()


def test_single_vote_does_not_reveal_the_voters_camp(forum):
    post_votes(forum, VOTES.to_dicts())
    voters = refit_forum(forum).ranking.voters
    post_vote_rows(forum, *((voters.filter(camp=camp)["voter"][0], f"lone-{camp}", 1) for camp in (1, 2)))
    for update_snapshot in (refresh_forum, refit_forum):
        snapshot = update_snapshot(forum)
        for camp in (1, 2):
            item = get_json(forum, f"/items/lone-{camp}")
            assert (item["votes"], item["camps"]) == (1, [])
            assert item["approval_1"] is item["feed_2"] is item["polarity_1"] is None
            assert f"Camp {camp}" not in " ".join(item["explanation"])
            single_vote_rows = [row for row in get_feed_items(forum, camp=camp) if row["votes"] == 1]
            assert len(single_vote_rows) == 2
            assert all(row["score"] == row["common_ground"] for row in single_vote_rows)

    # Neither the report nor the camps depend on the camp statistics or the camp counts of these items.
    ranking = snapshot.ranking
    camp_statistics = pl.col(r"^(polarity|approval|feed)_\d$")
    items = ranking.items.with_columns(
        pl.when(votes=1).then(camp_statistics * 0 + 0.987).otherwise(camp_statistics)
    )
    camps = ranking.camps.with_columns(items=pl.concat_list(pl.lit("lone-1"), "items"))
    item_arrays = {
        name: array[[1, 0, *range(2, len(array))]] for name, array in ranking.model.rows["items"].items()
    }
    model = replace(
        ranking.model, rows=ranking.model.rows | {"items": item_arrays}
    )  # swaps lone-1 and lone-2
    modified_ranking = replace(ranking, items=items, camps=camps, model=model)
    assert not modified_ranking.counts.equals(ranking.counts)
    modified_snapshot = replace(snapshot, public_fit=PublicFit(modified_ranking, snapshot.table))
    page = forum.get("/report").text
    assert render_report(modified_snapshot) == page and "lone-1" in page
    assert build_camps_response(modified_snapshot) == get_json(forum, "/camps")


def test_voters_without_a_camp_do_not_count_toward_the_minimum(forum):
    post_votes(forum, make_two_camp_votes())
    refit_forum(forum)
    post_vote_rows(forum, *((voter, "new", 1) for voter in ("n1", "n2", "n3", "n4", "voter-0")))
    post_vote_rows(forum, *((f"voter-{index}", "new", "pass") for index in range(1, 9)))
    item = get_json(forum, "/items/new")
    assert (item["votes"], item["camps"], item["approval_1"], item["approval_2"]) == (5, [], None, None)
    assert not re.search(r"Camp \d", " ".join(item["explanation"]))
    refresh_forum(forum)
    for camp in (1, 2):
        [row] = [row for row in get_feed_items(forum, camp=camp) if row["item"] == "new"]
        assert row["score"] == row["common_ground"]


def test_tiny_group_has_no_figures_in_any_route(server, forum):
    groups = {f"voter-{index}": ("north", "south")[index % 2] for index in range(60)}
    server.put(f"/forums/{forum.name}", json={"groups": groups | {"boss": "admin"}}).raise_for_status()
    post_votes(forum, [vote | {"text": f"About {vote['item']}"} for vote in make_two_camp_votes("boss")])
    ranking = refit_forum(forum).public_fit.ranking
    [camp] = [camp for camp in get_json(forum, "/camps")["camps"] if camp["label"] == "admin"]
    assert (camp["items"], camp["keywords"]) == ([], None)
    number = camp["camp"]
    item = get_json(forum, "/items/i5")
    assert [(row["label"], row["votes"]) for row in item["camps"]] == [("north", 30), ("south", 30)]
    assert item[f"approval_{number}"] is item[f"feed_{number}"] is item["polarity_1"] is None
    explanation = " ".join(item["explanation"])
    assert "(north) cast 30 votes" in explanation and not re.search(f"admin|amp {number}", explanation)
    assert all(row["score"] == row["common_ground"] for row in get_feed_items(forum, camp="admin"))
    assert ranking.items[f"approval_{number}"].count() == 0
    assert ranking.counts.filter(camp=number).select("votes_for", "votes_against").sum().row(0) == (0, 0)
    assert "appear as 0" in forum.get("/report").text


@each_backend
@pytest.mark.parametrize("method", ["PUT", "DELETE"])
def test_moderated_item_leaves_every_route_at_once(forum, method):
    texts = {f"i{index}": f"{('gardens', 'spamword')[index % 2]} number{index}" for index in range(20)}
    post_votes(forum, [vote | {"text": texts[vote["item"]], "thread": 1} for vote in make_two_camp_votes()])
    refit_forum(forum)
    paths = ["/feed", "/feed?camp=1", "/feed?camp=2&thread=1", "/camps", "/report"]
    original_bodies = [forum.get(path).text for path in paths]
    assert all("spamword" in body for body in original_bodies)
    spam_items = [item for item, text in texts.items() if "spamword" in text]
    for item in spam_items:
        forum.request(method, f"/items/{item}", json={"hidden": True}).raise_for_status()
    for path in paths:
        body = forum.get(path).text
        assert "i10" in body and not re.search(r'spamword|"i1[13579]"', body)
    if method == "PUT":
        assert get_json(forum, "/items/i1")["hidden"]
        assert {row["item"] for row in get_json(forum, "/hidden")["items"]} == set(spam_items)
        for item in spam_items:
            forum.put(f"/items/{item}", json={"hidden": False})
        assert [forum.get(path).text for path in paths] == original_bodies
    else:
        assert forum.get("/items/i1").status_code == 404
        assert forum.delete("/items/i1").json() == {"erased": 0}
        assert forum.put("/items/i1", json={}).json()["votes"] == 0
        assert len(get_vote_counts(forum)) == len(refit_forum(forum).ranking.items) == 10


@each_backend
def test_late_withdrawal_creates_no_item_and_still_cancels_an_older_vote(forum):
    post_vote_rows(forum, ("ann", "spam", 1, 1), ("ann", "kept", 1, 1))
    forum.delete("/items/spam").raise_for_status()
    withdrawals = [(voter, item, None, 3, "Text") for voter in ("ann", "bob") for item in ("spam", "a", "b")]
    assert post_vote_rows(forum, *withdrawals, ("cat", "spam", 1, 2, "Text"), ("cat", "spam", None, 3)) == 0
    assert forum.get("/items/spam").status_code == 404
    assert [row["item"] for row in get_json(forum, "/next", voter="cat", limit=9)["items"]] == ["kept"]
    forum.delete("/voters/bob").raise_for_status()
    for item in ("b", "spam"):
        forum.put(f"/items/{item}", json={}).raise_for_status()
    assert post_vote_rows(forum, ("ann", "a", 1, 2), ("ann", "b", 1, 2)) == 0
    assert post_vote_rows(forum, ("bob", "a", 1, 2), ("bob", "spam", 1, 2), ("ann", "b", 1, 4)) == 3
    assert get_vote_counts(forum) == {"kept": 1, "spam": 1, "a": 1, "b": 1}


@each_backend
def test_only_put_recreates_a_deleted_item_and_its_withdrawals_still_apply(forum):
    batch = [("ann", "spam", 1, None, "Abuse"), ("bob", "spam", 1, 1, "Abuse"), ("ann", "kept", 1)]
    post_vote_rows(forum, *batch, ("cat", "spam", None, 3))
    assert forum.delete("/items/spam").json() == {"erased": 2}
    assert forum.delete("/items/delayed").json() == {"erased": 0}
    assert post_vote_rows(forum, *batch, ("ann", "delayed", 1), ("dan", "spam", None, 3)) == 0
    assert post_vote_rows(forum, ("dan", "spam", 1, 2, "Abuse"), ("bob", "kept", 1)) == 1
    assert {forum.get(f"/items/{item}").status_code for item in ("spam", "delayed")} == {404}
    assert get_json(forum, "/next", voter="eve", limit=9)["items"] == [{"item": "kept", "text": None}]
    assert forum.put("/items/spam", json={}).json()["text"] is None
    assert post_vote_rows(forum, *((voter, "spam", 1, 2) for voter in ("bob", "cat", "dan"))) == 1
    assert get_vote_counts(forum) == {"kept": 2, "spam": 1}


def test_recreated_item_inherits_nothing_from_the_fit(forum):
    post_votes(forum, make_two_camp_votes())
    refit_forum(forum)
    item_id = get_json(forum, "/camps")["camps"][0]["items"][0]
    forum.delete(f"/items/{item_id}").raise_for_status()
    for new_id in (item_id, "control"):
        forum.put(f"/items/{new_id}", json={"text": "Replacement"}).raise_for_status()
        post_vote_rows(forum, ("voter-0", new_id, -1))
    forum.put("/items/i0", json={"text": "Edited"})  # rebuilds the `PublicFit`
    for _ in ("incremental snapshot", "new snapshot"):
        snapshot = refresh_forum(forum)
        assert f'"{item_id}"' not in forum.get("/camps").text
        assert "Replacement" not in forum.get("/report").text
        assert get_json(forum, f"/items/{item_id}") | {"item": "control"} == get_json(forum, "/items/control")
        forum.registry.loaded_forums.pop(forum.name)
    assert item_id not in snapshot.public_fit.camp_stances["item"]
    assert refit_forum(forum).public_fit.low_vote_items["votes"].to_list() == [1, 1]


@pytest.mark.parametrize("path", ["/camps", "/report"])
def test_no_route_describes_an_erased_voter(forum, path):
    post_votes(forum, make_two_camp_votes("leaver"))
    refit_forum(forum)
    forum.delete("/voters/leaver").raise_for_status()
    camps = get_json(forum, "/items/i5")["camps"]
    assert [(camp["voters"], camp["votes"]) for camp in camps] == [(None, 30)] * 2
    body = forum.get(path).text
    assert re.search('1,200 votes|"votes":1200', body) and not re.search('1,220 votes|"votes":1220', body)
    assert [camp["voters"] for camp in get_json(forum, "/items/i5")["camps"]] == [30, 30]


def test_export_has_hidden_items_only_on_request(forum):
    post_vote_rows(forum, ("ann", "kept", 1), ("ann", "spam", 1))
    get_json(forum, "/next", voter="bob", limit=2)
    for item, fields in {"kept": {"anchor": "good"}, "spam": {"anchor": "bad", "hidden": True}}.items():
        forum.put(f"/items/{item}", json=fields).raise_for_status()
    for query, expected_ids in [({}, {"kept"}), ({"include_hidden": True}, {"kept", "spam"})]:
        ids_by_table = {name: set(table["item"]) for name, table in read_export(forum, **query).items()}
        assert ids_by_table == dict.fromkeys(["votes", "items", "anchors", "seen"], expected_ids)


def test_report_suggests_no_option_of_rank(forum):
    post_votes(forum, VOTES.to_dicts())
    snapshot = refit_forum(forum)
    ranking = replace(snapshot.ranking, summary=snapshot.ranking.summary | {"converged": False, "rounds": 3})
    page = render_report(replace(snapshot, public_fit=PublicFit(ranking, snapshot.table)))
    text = re.sub(r"(?s)<(script|style).*?</\1>|<[^>]*>", "", page)
    assert "hold the camps fixed" in text and "stopped after 3 rounds" in text
    assert re.findall(r"--[a-z-]+", text) == []


def test_contested_report_gives_requests_and_anchors_settle_it(forum):
    simulation = troth.simulate("sockpuppets-45", voters=300, items=100)
    votes = simulation.votes.select(
        "vote", voter=pl.format("person-{}", "voter"), item=pl.format("post-{}x", "item")
    )
    post_votes(forum, votes.to_dicts())
    hidden_item, *items_to_label = forum.post("/refit").json()["to_label"]
    forum.put(f"/items/{hidden_item}", json={"hidden": True})
    feed = get_json(forum, "/feed")
    assert feed["contested"] and feed["to_label"] == items_to_label != []
    assert "PUT /items/{id}" in get_json(forum, "/camps")["message"]
    page = forum.get("/report").text
    assert f"/forums/{forum.name}/items/{items_to_label[0]}" in page
    assert not re.search("troth rank |--verified|anchors.csv", page)
    assert hidden_item not in page + forum.get("/camps").text + forum.get(f"/items/{items_to_label[0]}").text
    for item, quality in simulation.items.select(pl.format("post-{}x", "item"), "quality").rows():
        if item in (hidden_item, *items_to_label):
            forum.put(f"/items/{item}", json={"anchor": 1 if quality > 0 else -1})
    camps = forum.post("/refit").json()
    assert (camps["contested"], camps["to_label"]) == (False, [])
    assert "person-" not in page + forum.get("/report").text


@each_backend
def test_erasure_deletes_votes_immediately_and_model_data_at_the_refit(server, forum):
    post_votes(forum, make_two_camp_votes("leaver"))
    groups = {f"voter-{index}": index % 2 for index in range(60)}
    server.put(f"/forums/{forum.name}", json={"groups": groups | {"leaver": 0}})
    assert "leaver" in refit_forum(forum).ranking.voters["voter"]
    assert forum.delete("/voters/leaver").json() == {"erased": 20}
    assert sum(row["votes"] for row in get_feed_items(forum)) == 1200
    assert [len(read_export(forum)[name]) for name in ("votes", "groups")] == [1200, 60]
    state = refresh_forum(forum).state
    assert state.forced_refit_revision > state.fit.revision
    refit_forum(forum)
    with forum.registry.database.begin_read() as connection:
        archive_bytes = connection.scalar(select(tables.rankings.c.archive).filter_by(forum=state.key))
    archive = zipfile.ZipFile(io.BytesIO(archive_bytes))
    for name in archive.namelist():
        content = archive.read(name)
        assert "leaver" not in (pl.read_parquet(content).write_json() if "parquet" in name else str(content))


@sqlite_only
def test_erased_voter_is_in_no_file_and_a_long_reader_blocks_no_write(database_url, tmp_path, monkeypatch):
    def count_files_with_voter():
        # Another process reads them, because closing a database file would release this process's locks.
        command = ["grep", "-l", "leaver", *tmp_path.iterdir()]
        return len(subprocess.run(command, capture_output=True).stdout.splitlines())

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))  # creating a temporary file fails
    with run_server_thread(database_url) as client:
        post_votes(client, make_two_camp_votes("leaver"))
        client.post("/refit").raise_for_status()
        with closing(sqlite3.connect(tmp_path / "troth.db", isolation_level=None)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT count(*) FROM troth_votes").fetchall()
            # SQLite's busy timeout, for which a blocking checkpoint would wait, is 30 seconds.
            client.delete("/voters/leaver", timeout=20).raise_for_status()
            client.post("/refit", timeout=20).raise_for_status()
            assert post_vote_rows(client, ("a", "new", 1)) == 1
            assert count_files_with_voter()
        wait_until(lambda: not count_files_with_voter())
