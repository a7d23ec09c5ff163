import pytest
from sqlalchemy import select

from tests.support.servers import (
    READ_TOKEN,
    TOKEN,
    get_current_feed,
    get_json,
    make_two_camp_votes,
    open_forum,
    post_vote_rows,
    post_votes,
    read_export,
    refit_forum,
    refresh_forum,
)
from tests.support.service_marks import each_backend
from troth.service.routing import read_pool_votes, select_next_items
from troth.service.tables import impressions


def get_next_ids(forum, voter, limit=100):
    return [row["item"] for row in get_json(forum, "/next", voter=voter, limit=limit)["items"]]


@each_backend
@pytest.mark.parametrize("is_fitted", [False, True])
def test_next_offers_exactly_the_visible_items_without_a_vote(forum, is_fitted):
    assert get_next_ids(forum, "ann") == []
    post_votes(forum, make_two_camp_votes())
    if is_fitted:
        refit_forum(forum)
    forum.put("/items/new", json={"text": "<b>New</b>"})
    forum.put("/items/i0", json={"hidden": True})
    forum.delete("/items/i1")
    post_vote_rows(forum, ("ann", "i2", 1), ("ann", "i3", "pass"), ("ann", "i4", -1), ("ann", "i5", 1))
    post_vote_rows(forum, ("ann", "i5", None))
    assert sorted(get_next_ids(forum, "ann")) == sorted(["new", *(f"i{index}" for index in range(5, 20))])
    assert get_json(forum, "/next", voter="voter-1") == {"items": [{"item": "new", "text": "<b>New</b>"}]}


def test_forums_do_not_share_items_or_votes(server, forum):
    post_vote_rows(forum, ("ann", "a", 1), ("bob", "b", 1))
    with open_forum(server, f"{forum.name}-other", scale=[1, 5]) as other_forum:
        post_vote_rows(other_forum, ("bob", "c", 3), ("ann", "d", 5))
        assert get_next_ids(other_forum, "ann") == ["c"]
    assert get_next_ids(forum, "ann") == ["b"]


@each_backend
def test_voter_reaches_every_item_of_a_forum_that_exceeds_the_pool(forum, monkeypatch):
    monkeypatch.setattr("troth.service.routing._POOL_PART_SIZE", 4)
    post_votes(forum, make_two_camp_votes())
    forum.put("/items/i0", json={"hidden": True})
    refit_forum(forum)
    offered_ids = []
    while item_ids := get_next_ids(forum, "ann", limit=3):
        offered_ids += item_ids
        post_vote_rows(forum, *(("ann", item_id, 1) for item_id in item_ids))
    assert sorted(offered_ids) == sorted(f"i{index}" for index in range(1, 20))


@pytest.mark.parametrize("pool_part_size", [4, 1024])
def test_next_offers_only_the_items_of_a_given_thread(forum, monkeypatch, pool_part_size):
    monkeypatch.setattr("troth.service.routing._POOL_PART_SIZE", pool_part_size)
    post_votes(forum, [vote | {"thread": int(vote["item"][1:]) % 5} for vote in make_two_camp_votes()])
    post_vote_rows(forum, ("ann", "i1", 1), ("bob", "no-thread", 1))
    refit_forum(forum)
    for _ in range(2):  # the second request offers the ignored items again
        rows = get_json(forum, "/next", voter="ann", limit=9, thread=1)["items"]
        assert sorted(row["item"] for row in rows) == ["i11", "i16", "i6"]
    assert get_json(forum, "/next", voter="ann", thread="unknown") == {"items": []}
    assert forum.get("/next?voter=ann&thread=").status_code == 422


def test_selection_is_repeatable_and_omits_excluded_ids(forum):
    post_votes(forum, make_two_camp_votes())
    snapshot = refresh_forum(forum)
    with forum.registry.database.begin_read() as connection:
        own_votes = read_pool_votes(connection, snapshot, ["ann", "bob"])["ann"]
        first, second = select_next_items(connection, snapshot, "ann", own_votes, 2)
        assert select_next_items(connection, snapshot, "ann", own_votes) == [first]
        others = select_next_items(connection, snapshot, "ann", own_votes, 100, [first.item, "unknown"])
    assert (len(others), first in others, second in others) == (19, False, True)


@each_backend
@pytest.mark.parametrize("pool_part_size", [4, 1024])
def test_ignored_items_return_only_after_all_others(forum, monkeypatch, pool_part_size):
    monkeypatch.setattr("troth.service.routing._POOL_PART_SIZE", pool_part_size)
    post_votes(forum, make_two_camp_votes())
    offered_ids = [item_id for _ in range(10) for item_id in get_next_ids(forum, "ann", limit=2)]
    assert len(set(offered_ids)) == 20
    assert sorted(get_next_ids(forum, "ann")) == sorted(offered_ids)


@each_backend
def test_impressions_are_exported_and_erased(forum):
    post_vote_rows(forum, ("cy", "a", 1), ("cy", "b", 1))
    for voter in ("ann", "bob"):
        get_next_ids(forum, voter)
    refit_forum(forum)  # no voter with an impression has a vote
    tables = read_export(forum)
    assert (len(tables["votes"]), len(tables["seen"])) == (2, 4)
    forum.delete("/voters/ann").raise_for_status()
    forum.delete("/items/a").raise_for_status()
    with forum.registry.database.begin_read() as connection:
        query = select(impressions.c.voter).where(impressions.c.forum == refresh_forum(forum).state.key)
        assert connection.scalars(query).all() == ["bob"]


def test_refit_and_rescoring_know_who_was_shown_each_item(forum):
    voters = [f"voter-{index}" for index in range(30)]
    post_vote_rows(
        forum, *((voter, "top", 1) for voter in voters), *((voter, "common", 1) for voter in voters[:12])
    )
    forum.put("/items/unliked", json={})
    for voter in voters[12:]:
        assert sorted(get_next_ids(forum, voter)) == ["common", "unliked"]
    post_vote_rows(forum, *((voter, "rare", 1) for voter in voters[:10]))
    ranking = refit_forum(forum).ranking
    assert dict(ranking.items["item", "passes"].rows()) == {"top": 0, "common": 18, "rare": 0}
    post_vote_rows(forum, (voters[12], "common", 1))
    assert get_json(forum, "/items/common")["passes"] == 17
    feed_scores = {row["item"]: row["score"] for row in get_current_feed(forum)}
    assert feed_scores["common"] == get_json(forum, "/items/common")["score"]
    assert "unliked" not in feed_scores


def test_read_token_and_password_are_refused_and_record_nothing(forum):
    post_vote_rows(forum, ("bob", "a", 1))
    assert forum.get("/next?voter=ann", headers={"Authorization": f"Bearer {READ_TOKEN}"}).status_code == 403
    assert forum.get("/next?voter=ann", auth=("anyone", TOKEN)).status_code == 403
    assert "seen" not in read_export(forum)


@pytest.mark.parametrize(
    ("query", "parameter"),
    [("", "voter"), ("voter=", "voter"), ("voter=a%00", "voter"), ("voter=a&limit=101", "limit")],
)
def test_invalid_query_is_refused(forum, query, parameter):
    response = forum.get(f"/next?{query}")
    assert response.status_code == 422
    assert parameter in response.json()["detail"]
