"""Feeds, threads and items, between refits and after them."""

import json
import random
from urllib.parse import urlencode

import polars as pl
import pytest

import troth
from tests.support.servers import (
    get_current_feed,
    get_feed_items,
    get_json,
    get_vote_counts,
    make_two_camp_votes,
    post_vote_rows,
    post_votes,
    refit_forum,
    refresh_forum,
)
from tests.support.service_marks import each_backend
from troth.cli.demo_data import generate_town_votes
from troth.service.cursors import decode_cursor
from troth.service.forum import Forum

VOTES = generate_town_votes()


def test_empty_and_very_small_forums_return_valid_responses(forum):
    assert get_json(forum, "/feed") == {"items": [], "next": None, "contested": False, "to_label": []}
    assert forum.post("/refit").json()["camps"] == []
    assert forum.put("/items/x", json={"text": "Hello", "anchor": 1}).json()["explanation"] == [
        "It has no votes yet."
    ]
    post_vote_rows(forum, ("a", "y", 0))
    assert not refit_forum(forum).is_fitted
    rows = [("a", "z", 1), ("a", "x", 1), ("b", "y", -1), ("b", "x", 1), ("b", "w", 0)]
    for index, row in enumerate(rows):
        post_vote_rows(forum, row)
        assert sum(get_vote_counts(forum).values()) == min(index + 1, 4)
        assert get_json(forum, f"/items/{row[1]}")["score"] is not None
        assert refit_forum(forum).is_fitted
    assert get_feed_items(forum)[0]["text"] == "Hello"
    assert "No item has 5 votes yet" in forum.get("/report").text
    for voter in "ab":
        forum.delete(f"/voters/{voter}")
    assert (get_vote_counts(forum), refit_forum(forum).is_fitted) == ({}, False)


def test_changed_and_withdrawn_votes_are_visible_before_a_refit(forum):
    post_votes(forum, VOTES.to_dicts())
    ranking = refit_forum(forum).ranking
    top_item = ranking.items["item"][0]
    first_voter, *other_voters = VOTES.filter(item=top_item)["voter"]
    post_vote_rows(forum, (first_voter, top_item, None), *((voter, top_item, -1) for voter in other_voters))
    item = get_json(forum, f"/items/{top_item}")
    last_row = get_current_feed(forum)[-1]
    assert (last_row["item"], last_row["votes"], last_row["status"]) == (
        top_item,
        len(other_voters),
        "rejected",
    )
    assert (item["score"], item["text"]) == (last_row["score"], ranking.items["text"][0])
    forum.put(f"/items/{top_item}", json={"text": "Edited"})
    assert get_feed_items(forum)[-1] == last_row | {"text": "Edited"}


def test_explained_rank_equals_the_rank_in_the_feed(forum):
    post_vote_rows(forum, ("a", "x", 1), ("a", "y", -0.5), ("a", "z", -1), ("a", "w", 0.5))
    for rank, row in enumerate(get_current_feed(forum), 1):
        assert f"ranks {rank} of 4." in get_json(forum, f"/items/{row['item']}")["explanation"][0]


def test_pagination_returns_each_item_once_while_scores_change(forum):
    post_vote_rows(forum, *(("a", item, 1 - item / 50) for item in range(30)))
    returned_items = []
    cursor = ""
    while cursor is not None:
        refresh_forum(forum)
        response = get_json(forum, "/feed", limit=7, cursor=cursor)
        returned_items += [row["item"] for row in response["items"]]
        cursor = response["next"]
        post_vote_rows(forum, ("a", returned_items[-1], -1), ("a", 29, 1), ("a", "new", 0.5))
    assert sorted(returned_items) == sorted([*map(str, range(30)), "new"])
    assert returned_items[:8] == [*map(str, range(7)), "29"]


@each_backend
def test_recency_penalizes_older_items(forum):
    post_vote_rows(forum, ("a", "old", 1, "2026-01-11T00:00:00Z"), ("a", "new", 0.5, "2026-01-11T00:00:00Z"))
    post_vote_rows(forum, ("b", "old", 1, "2026-01-01T00:00:00Z"))
    top_items = [get_current_feed(forum, recency=recency)[0]["item"] for recency in (0, 0.04, 0.06)]
    assert top_items == ["old", "old", "new"]


def test_thread_feed_is_scored_by_the_whole_forum(forum):
    votes = VOTES.with_columns(thread=(pl.col("item").str.slice(1).cast(int) % 3).cast(str))
    post_votes(forum, votes.to_dicts())
    refit_forum(forum)
    ranking = troth.rank(votes)
    for camp in ("", 2):
        expected_rows = ranking.feed(camp or None, thread=1).drop("thread").to_dicts()
        first_page = get_json(forum, "/feed", camp=camp, thread=1, limit=3)
        other_rows = get_feed_items(forum, camp=camp, thread=1, cursor=first_page["next"])
        assert first_page["items"] + other_rows == expected_rows
    assert get_feed_items(forum, thread="unknown") == []


def test_incremental_feeds_equal_those_of_a_new_snapshot(forum, monkeypatch):
    """Every page is requested after every write, so a stale cache entry would be served."""
    monkeypatch.setattr("troth.service.item_table._MAX_RECENT_ROWS", 4)
    rng = random.Random(0)
    queries = [{}, {"limit": 2}, {"thread": 0}, {"thread": 1, "limit": 2}, {"recency": 0.5}]
    post_votes(forum, make_two_camp_votes())
    refit_forum(forum)
    for _ in range(25):
        item = f"i{rng.randrange(16, 24)}"
        action = rng.choice(["vote", "vote", "thread", "thread", "hidden", "delete"])
        if action == "vote":
            post_vote_rows(forum, (f"voter-{rng.randrange(60)}", item, rng.choice([1, -1, None])))
        elif action == "delete":
            forum.delete(f"/items/{item}").raise_for_status()
        else:
            forum.put(
                f"/items/{item}",
                json={action: rng.randrange(2) if action == "thread" else rng.random() < 0.4},
            )
        refresh_forum(forum)
        paginator = Forum(forum.registry.database, forum.name).refresh_snapshot().paginator
        for query in queries:
            assert forum.get("/feed", params=query).content == paginator.handle_query(
                urlencode(query).encode()
            )
        scores = {row["item"]: row["score"] for row in get_feed_items(forum)}
        if item in scores:
            rank = 1 + sum(score > scores[item] for score in scores.values())
            assert f"ranks {rank} of {len(scores)}." in get_json(forum, f"/items/{item}")["explanation"][0]


@pytest.mark.parametrize("max_number", [200, 5_000, 5_000_000])
def test_cursor_round_trips_as_a_list_and_as_a_bitmap(max_number):
    numbers = random.Random(0).sample(range(1, max_number), 150)
    cursors = [""]
    for end in range(10, 151, 10):
        cursors.append(decode_cursor(cursors[-1]).encode_with(numbers[end - 10 : end]))
        cursor = decode_cursor(cursors[-1])
        assert [number for number in [0, *numbers, 10**8] if number in cursor] == numbers[:end]
    assert (cursors[1].startswith("."), cursors[-1].startswith(".")) == (max_number > 200, False)


def test_short_thread_pages_need_no_polars_call(forum, monkeypatch):
    """The event loop serves these pages, also just after a vote and when they have a cursor."""
    post_vote_rows(forum, *(("a", item, 1 - item / 1000, None, None, item // 10) for item in range(1000)))
    refresh_forum(forum)
    post_vote_rows(forum, ("a", 994, -1), ("a", 995, 1))
    paginator = refresh_forum(forum).paginator
    with monkeypatch.context() as patch:
        patch.delattr(pl.DataFrame, "lazy")
        first_page = json.loads(paginator.try_query(b"thread=99&limit=6"))
        second_page = json.loads(paginator.try_query(f"thread=99&cursor={first_page['next']}".encode()))
    items = [int(row["item"]) for row in first_page["items"] + second_page["items"]]
    assert (items, second_page["next"]) == ([995, 990, 991, 992, 993, 996, 997, 998, 999, 994], None)
    assert paginator.try_query(b"limit=1000") is paginator.try_query(b"recency=1") is None
