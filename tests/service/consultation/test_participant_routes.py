"""The routes below /participate/{forum}: voting, authentication and limits."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from limits import RateLimitItemPerHour

from tests.support.consultations import (
    cast_vote,
    create_participant_client,
    get_refusal,
    join_consultation,
    open_consultation,
)
from tests.support.servers import get_json, open_forum, read_export, refresh_forum, run_server_thread
from tests.support.service_marks import each_backend, sqlite_only
from troth.service.consultation import rate_limits, statements


def test_private_forum_is_indistinguishable_from_a_missing_one(server, forum):
    forum.put("/items/i0", json={"text": "secret"})
    for method, path in [("GET", ""), ("GET", "/results"), ("GET", "/next"), ("POST", "/session")]:
        responses = [
            httpx.request(
                method,
                server.base_url.join(f"/participate/{name}{path}"),
                json={},
                trust_env=False,
                verify=False,
            )
            for name in (forum.name, "missing", "not%00valid")
        ]
        assert {(response.status_code, response.text) for response in responses} == {(404, responses[0].text)}


def test_public_forum_has_agree_and_disagree_votes(server, consultation):
    fields = get_json(server, f"/forums/{consultation.name}")
    assert (fields["public"], fields["scale"], fields["down_rate"]) == (True, [-1, 1], 1)
    assert refresh_forum(consultation).state.settings.cookie_secret not in str(fields)
    assert server.put("/forums/stars", json={"public": True, "scale": [1, 5]}).status_code == 422


@each_backend
def test_participant_answers_each_statement_once_and_can_change_a_vote(server, consultation):
    participant = join_consultation(consultation)
    progress = get_json(participant, "/next")
    expected_votes = {}
    for vote in (1, -1, 0):
        assert (progress["answered"], progress["total"]) == (len(expected_votes), 3)
        expected_votes[progress["statement"]["id"]] = vote
        progress = cast_vote(participant, progress["statement"]["id"], vote).json()
    assert progress == {"statement": None, "answered": 3, "total": 3, "closed": False}
    expected_votes["i0"] = 1 if expected_votes["i0"] != 1 else -1
    for _ in range(2):  # the second request is a retry
        assert cast_vote(participant, "i0", expected_votes["i0"]).json() == progress
    assert participant.post("/session", json={}).json() == progress
    assert {row["id"]: row["vote"] for row in get_json(participant, "/history")["votes"]} == expected_votes
    assert dict(read_export(consultation)["votes"].select("item", "vote").rows()) == expected_votes


def test_concurrent_votes_are_stored_and_a_refusal_affects_no_other_vote(consultation):
    def join_and_vote(index):
        return cast_vote(join_consultation(consultation), "i0" if index % 4 else "missing", 1).status_code

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(join_and_vote, range(24))) == [404, 200, 200, 200] * 6
    tables = read_export(consultation)
    assert (tables["votes"]["voter"].n_unique(), len(tables["items"])) == (18, 3)


@sqlite_only
def test_cookie_is_valid_after_a_restart(database_url):
    with run_server_thread(database_url) as server, open_forum(server, "town") as forum:
        open_consultation(server, forum)
        participant = join_consultation(forum)
        cast_vote(participant, "i0", 1)
    with run_server_thread(database_url) as server:
        assert get_json(participant, server.base_url.join("/participate/town/next"))["answered"] == 1


def test_cookie_authenticates_one_participant_in_one_consultation(server, consultation):
    cookie, other_cookie = (join_consultation(consultation).cookies["troth_participant"] for _ in range(2))
    voter_id = cookie.partition(".")[0]
    forged_cookies = ["", voter_id, f"{voter_id}.{other_cookie.partition('.')[2]}", cookie[:-4], "a.b.c", "."]
    for value in forged_cookies:
        client = create_participant_client(consultation, Cookie=f"troth_participant={value}")
        assert get_refusal(cast_vote(client, "i0", 1)) == (401, "not_joined")
    with open_forum(server, f"{consultation.name}-other") as other_forum:
        open_consultation(server, other_forum, 1)
        client = create_participant_client(other_forum, Cookie=f"troth_participant={cookie}")
        assert get_refusal(cast_vote(client, "i0", 1)) == (401, "not_joined")
    client = create_participant_client(consultation, Cookie=f"troth_participant={cookie}")
    assert client.post("/votes", json={"statement": "i0", "vote": 1, "voter": "other"}).status_code == 422
    for path in (
        "/",
        "/feed",
        f"/forums/{consultation.name}/export",
        f"/organise/{consultation.name}/export",
    ):
        assert client.get(server.base_url.join(path)).status_code in (401, 404)
    assert read_export(consultation)["votes"].is_empty()


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
        ({"Origin": "http://town.example", "Host": "town.example"}, 200),
        ({"Origin": "http://town.example", "Sec-Fetch-Site": "same-origin"}, 200),  # a proxy replaced Host
    ],
)
def test_cross_site_writes_are_refused(consultation, headers, expected_status):
    participant = join_consultation(consultation)
    for method, path, body in [
        ("POST", "/votes", {"statement": "i0", "vote": 1}),
        ("POST", "/statements", {"text": "More trees"}),
        ("POST", "/session", {}),
        ("DELETE", "/session", {}),
    ]:
        assert participant.request(method, path, json=body, headers=headers).status_code == expected_status


@pytest.mark.parametrize(
    ("headers", "is_secure"),
    [
        ({}, False),
        ({"X-Forwarded-Proto": "https"}, True),
        ({"Origin": "https://town.example", "Sec-Fetch-Site": "same-origin"}, True),
    ],
)
def test_cookie_is_secure_behind_a_tls_proxy(consultation, headers, is_secure):
    response = create_participant_client(consultation, **headers).post("/session", json={})
    attributes = set(response.headers["set-cookie"].split("; ")[1:])
    assert attributes - {"Secure"} == {"HttpOnly", "SameSite=lax", "Max-Age=31536000"}
    assert ("Secure" in attributes) == is_secure


def test_invalid_bodies_are_refused(consultation):
    participant = join_consultation(consultation)
    for vote in (2, 0.5, True, None, "agree"):
        assert cast_vote(participant, "i0", vote).status_code == 422
    for content in (b"", b"[]", b"\xff", b'{"text": "\\ud800"}', b'{"text": 1}'):
        assert participant.post("/statements", content=content).status_code == 422
    for text, expected in [
        (" \u200b\n", (422, "empty")),
        ("🎸 👍", (422, "no_words")),
        ("x" * 281, (422, "too_long")),
    ]:
        assert get_refusal(participant.post("/statements", json={"text": text})) == expected
    assert participant.post("/statements", json={"text": "x" * 5000}).status_code == 413
    assert participant.post("/statements", json={"text": "𠮷" * 280}).status_code == 200
    assert get_json(participant, "/history") == {"votes": [], "published": [], "pending": 1, "unpublished": 0}


def test_joins_are_limited_by_the_forwarded_address_or_ipv6_prefix(consultation, monkeypatch):
    monkeypatch.setattr(rate_limits, "JOINS_PER_ADDRESS", RateLimitItemPerHour(2))

    def join_from(address):
        return create_participant_client(consultation, **{"X-Forwarded-For": address}).post(
            "/session", json={}
        )

    # A proxy appends the address of its peer to whatever the client sent.
    for addresses in (
        ["192.0.2.1", "::ffff:192.0.2.1", "192.0.2.9, 192.0.2.1"],
        ["2001:db8::1", "2001:db8::2", "2001:db8::3"],
    ):
        responses = list(map(join_from, addresses))
        assert [response.status_code for response in responses] == [200, 200, 429]
        assert 0 < int(responses[-1].headers["Retry-After"]) <= 3600


def test_participant_limit_does_not_affect_others_at_the_same_address(consultation, monkeypatch):
    monkeypatch.setattr(rate_limits, "REQUESTS_PER_PARTICIPANT", RateLimitItemPerHour(2))
    for participant in (join_consultation(consultation), join_consultation(consultation)):
        assert [cast_vote(participant, f"i{index}", 1).status_code for index in range(3)] == [200, 200, 429]
    assert set(read_export(consultation)["votes"]["item"]) == {"i0", "i1"}


def test_statement_limits_do_not_count_retries(consultation, monkeypatch):
    monkeypatch.setattr(statements, "MAX_STATEMENTS_PER_PARTICIPANT", 2)
    monkeypatch.setattr(statements, "MAX_PENDING_STATEMENTS", 3)

    def submit_texts(texts):
        participant = join_consultation(consultation)
        return [participant.post("/statements", json={"text": text}).json().get("code") for text in texts]

    assert submit_texts(["a", "a ", "b", "b", "c"]) == [None, None, None, None, "statement_limit"]
    assert submit_texts(["a", "b"]) == [None, "queue_full"]
