"""End-to-end tests over HTTP. A server takes seconds to start, so one test may cover several steps."""

import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import httpx
import polars as pl
import pytest

import troth
from tests.support.servers import (
    READ_TOKEN,
    TOKEN,
    create_database,
    get_feed_items,
    make_two_camp_votes,
    post_votes,
    run_server_process,
    run_server_thread,
    wait_until,
)
from troth.cli.demo_data import generate_town_votes
from troth.service.auth import Tokens
from troth.service.queries import read_state
from troth.service.server import create_server_socket
from troth.service.timeouts import TimeoutHTTPProtocol

VOTES = generate_town_votes()
REPOSITORY_ROOT = Path(__file__).parents[2]


def get_vote_count(client, item):
    return {row["item"]: row["votes"] for row in get_feed_items(client)}.get(item)


def assert_serves_ranking(client, ranking):
    """Assert that the feeds, the top item and the camps that `client` gets equal those of `ranking`."""
    for camp in ("", *ranking.camps["camp"]):
        assert get_feed_items(client, camp=camp) == ranking.feed(camp or None).to_dicts()
    row = ranking.items.row(0, named=True)
    item_response = client.get(f"/items/{row['item']}").json()
    assert {name: item_response[name] for name in row} == row
    assert item_response["explanation"] == list(ranking.explain(row["item"]).reasons)
    assert client.get("/camps").json()["camps"] == ranking.camps.to_dicts()


def test_refits_equal_rank_and_a_killed_server_loses_no_acknowledged_vote(
    database_url, tmp_path, monkeypatch, capfd
):
    stall_file = tmp_path / "stall"
    monkeypatch.setenv("STALL_FILE", str(stall_file))
    initial_votes = VOTES.filter(pl.col("item") != "p1")
    acknowledged_batches = []
    with run_server_process(
        "--db",
        database_url,
        "--no-auto-refit",
        main_module="tests.support.stalling_server",
        cwd=REPOSITORY_ROOT,
    ) as client:
        post_votes(client, initial_votes.to_dicts())
        client.post("/refit").raise_for_status()
        first_ranking = troth.rank(initial_votes)
        assert_serves_ranking(client, first_ranking)

        new_votes = VOTES.filter(item="p1")
        post_votes(client, new_votes.to_dicts())
        wait_until(lambda: get_vote_count(client, "p1"))
        assert get_feed_items(client) == first_ranking.feed(new=first_ranking.score(new_votes)).to_dicts()
        client.post("/refit").raise_for_status()
        second_ranking = troth.rank(VOTES, previous=first_ranking)
        assert_serves_ranking(client, second_ranking)

        client.put("/forums/other", json={"down_rate": 0})
        client.post("/forums/other/votes", json=make_two_camp_votes())
        client.post("/forums/other/refit").raise_for_status()  # the worker process logs this warning
        assert "WARNING Refitting forum other with an estimated down rate" in capfd.readouterr().err

        def post_batches_forever():
            for batch_index in count():
                voters = (f"{batch_index}-{voter_index}" for voter_index in range(50))
                post_votes(client, [{"voter": voter, "item": "busy", "vote": 1} for voter in voters])
                acknowledged_batches.append(batch_index)

        stall_file.touch()
        with ThreadPoolExecutor() as pool:
            futures = [pool.submit(client.post, "/refit")]
            try:
                wait_until(stall_file.read_text)
                futures.append(pool.submit(post_batches_forever))
                wait_until(lambda: len(acknowledged_batches) > 5 and get_vote_count(client, "busy"))
            finally:
                client.process.kill()
        assert all(isinstance(future.exception(), httpx.TransportError) for future in futures)

    # The refit worker must have exited with its server. Otherwise its lock would block this server.
    monkeypatch.setattr("troth.service.refit_scheduler._REFIT_DELAY_SECONDS", 60)
    with run_server_thread(database_url, refit_share=0) as client:
        stored_count = get_vote_count(client, "busy")
        assert stored_count in (50 * len(acknowledged_batches), 50 * (len(acknowledged_batches) + 1))
        assert client.registry.refresh_snapshot("default").ranking.items.equals(second_ranking.items)
        monkeypatch.setattr("troth.service.refit_scheduler._REFIT_DELAY_SECONDS", 0)
        wait_until(lambda: client.get("/camps").json()["votes"] == len(VOTES) + stored_count)


def test_two_servers_share_postgres_and_recover_from_its_restart(postgres, postgres_server):
    database_url = create_database(postgres)
    with (
        run_server_process("--db", database_url, "--no-auto-refit") as first_client,
        run_server_thread(database_url) as second_client,
    ):
        database = second_client.registry.database
        clients = (first_client, second_client)
        with ThreadPoolExecutor() as pool:
            rows = VOTES.to_dicts()
            responses = list(pool.map(post_votes, clients, (rows, rows[::-1])))
            assert sorted(response["changed"] for response in responses) == [0, len(rows)]

            with database.lock_for_refit(1):
                refit_futures = [pool.submit(client.post, "/refit") for client in clients]
                wait_until(lambda: all(client.get("/health").json()["refitting"] for client in clients))
            assert [future.result().status_code for future in refit_futures] == [200, 200]
        with database.begin_read() as connection:
            assert read_state(connection, "default").fit.number == 1
        assert (
            get_feed_items(first_client)
            == get_feed_items(second_client)
            == troth.rank(VOTES).feed().to_dicts()
        )
        cursor = first_client.get("/feed?limit=3").json()["next"]
        assert get_feed_items(second_client, cursor=cursor) == get_feed_items(first_client)[3:]

        batch = [{"voter": "a", "item": "new", "vote": 1}]
        postgres_server.stop()
        try:
            failed_response = first_client.post("/votes", json=batch)
            assert failed_response.status_code == 503
            assert postgres_server.password not in failed_response.text
            wait_until(
                lambda: (
                    first_client.get("/feed").status_code == first_client.get("/health").status_code == 503
                )
            )
        finally:
            postgres_server.start()
        wait_until(lambda: first_client.get("/health").is_success and second_client.get("/health").is_success)
        post_votes(first_client, batch)
        wait_until(lambda: get_vote_count(second_client, "new") == 1)
        assert first_client.post("/refit").json()["votes"] == len(VOTES) + 1


@pytest.fixture(scope="module")
def demo_client(tmp_path_factory):
    """Serve the demo votes as `troth demo` suggests, with the default database and a generated token."""
    directory = tmp_path_factory.mktemp("town")
    VOTES.write_csv(directory / "votes.csv")
    with run_server_process("--votes", "votes.csv", cwd=directory, token="") as client:
        assert (directory / "troth.db").exists()
        yield client


def test_demo_votes_are_served_on_loopback(demo_client):
    assert demo_client.base_url.host == "127.0.0.1"
    assert_serves_ranking(demo_client, troth.rank(VOTES))


def test_every_route_except_health_requires_the_token(demo_client):
    token = demo_client.headers["Authorization"].split()[1]
    paths = demo_client.get("/openapi.json").json()["paths"]
    routes = [(method, path.format(id="p1", forum="default")) for path in paths for method in paths[path]]
    assert len(routes) == 32
    for method, path in [*routes, ("GET", "/docs"), ("GET", "/openapi.json")]:
        for header in ("", f"Bearer {TOKEN}", token, "Basic ?"):
            status = demo_client.request(method, path, headers={"Authorization": header}).status_code
            assert status == (200 if path == "/health" else 401)
    assert demo_client.get("/camps", auth=("anyone", token)).status_code == 200
    assert demo_client.post("/refit", auth=("anyone", token)).status_code == 401


VALID_VOTE = {"voter": "a", "item": "refused", "vote": 1}


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        (VALID_VOTE | {"vote": 2}, "from -1 to 1"),
        (VALID_VOTE | {"vote": "maybe"}, "a vote must be a number"),
        (VALID_VOTE | {"vote": True}, "a vote must be a number"),
        (VALID_VOTE | {"voter": " "}, "voter: an id must have"),
        (VALID_VOTE | {"item": "a\tb"}, "control characters"),
        (VALID_VOTE | {"item": "x" * 201}, "1 to 200"),
        (VALID_VOTE | {"item": 1.5}, "a string or an integer"),
        (VALID_VOTE | {"time": "soon"}, "a time must be ISO 8601"),
        (VALID_VOTE | {"time": "2999-01-01"}, "in the future"),
        (VALID_VOTE | {"text": "\0"}, "null character"),
        (VALID_VOTE | {"tiem": 1}, "tiem:"),
        ({"voter": "a", "item": "b"}, "vote: field required"),
        (7, "dictionary"),
    ],
)
def test_batch_with_an_invalid_row_is_rejected_atomically(demo_client, row, expected_message):
    response = demo_client.post("/votes", json=[VALID_VOTE, row, VALID_VOTE])
    assert (response.status_code, response.json()["row"]) == (422, 2)
    assert expected_message in response.json()["detail"]
    assert demo_client.get("/items/refused").status_code == 404


def test_invalid_requests_get_a_status_and_an_error_message(demo_client):
    json_headers = {"Content-Type": "application/json"}
    for response, expected_status, expected_message in [
        (demo_client.post("/votes", content="[{", headers=json_headers), 422, "not valid JSON"),
        (demo_client.post("/votes", data={"vote": 1}), 422, "Content-Type"),
        (demo_client.post("/votes", json=VALID_VOTE), 422, "list"),
        (demo_client.post("/votes", json=[VALID_VOTE] * 100_001), 413, "100,000"),
        (demo_client.post("/votes", content=b" " * (17 << 20), headers=json_headers), 413, "Too Large"),
        (demo_client.put("/items/p1", json={"anchor": 2}), 422, "an anchor must be"),
        (demo_client.get("/items/%00"), 422, "control characters"),
        (demo_client.get("/feed?camp=9"), 422, "camps are: 1, 2"),
        (demo_client.get("/feed?cmap=1"), 422, "cmap"),
        (demo_client.get("/feed?limit=0"), 422, "limit"),
        (demo_client.get("/feed?recency=nan"), 422, "recency"),
        (demo_client.get("/feed?cursor=abc"), 422, "cursor"),
        (demo_client.get("/feed?thread="), 422, "thread: an id must have"),
        (demo_client.get("/export?format=xlsx"), 422, "format"),
        (demo_client.put("/items/p1", json={"hidden": "yes"}), 422, "hidden"),
        (demo_client.put("/forums/a%00", json={}), 422, "A forum's name must have"),
        (demo_client.put("/forums/new", json={"scale": [1, 1]}), 422, "two different finite numbers"),
        (demo_client.put("/forums/new", json={"groups": "groups.csv"}), 422, "groups"),
        (demo_client.put("/forums/new", json={"groups": {n: n for n in range(65)}}), 422, "limit is 64"),
        (demo_client.post("/forums/new/votes", json=[VALID_VOTE]), 404, "no forum named 'new'"),
    ]:
        assert response.status_code == expected_status
        assert expected_message in response.text


def test_no_response_contains_a_voter_id(demo_client):
    assert demo_client.get("/items/resident-1").status_code == 404
    for path in ("/feed", "/feed?camp=2", "/camps", "/report", "/items/p1", "/health", "/metrics"):
        assert "resident-" not in demo_client.get(path).raise_for_status().text


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the path")
def test_openapi_page_makes_no_external_requests(demo_client):
    from playwright.sync_api import sync_playwright

    external_urls = []
    token = demo_client.headers["Authorization"].split()[1]
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(http_credentials={"username": "anyone", "password": token})
        page.route(
            lambda url: not url.startswith(str(demo_client.base_url)),
            lambda route: (external_urls.append(route.request.url), route.abort()),
        )
        page.goto(f"{demo_client.base_url}/docs")
        page.get_by_text("/voters").first.wait_for()
        browser.close()
    assert external_urls == []


def test_read_token_cannot_write_export_or_see_a_hidden_item(forum):
    post_votes(forum, [{"voter": "a", "item": item, "vote": 1} for item in ("shown", "hidden")])
    forum.put("/items/hidden", json={"hidden": True}).raise_for_status()
    headers = {"Authorization": f"Bearer {READ_TOKEN}"}
    for path, methods in forum.get(forum.base_url.join("/openapi.json")).json()["paths"].items():
        url = forum.base_url.join(path.format(id="shown", forum=forum.name))
        for method in methods:
            is_permitted = method == "get" and not path.endswith(("/export", "/next", "/hidden"))
            assert (forum.request(method, url, headers=headers).status_code != 403) == is_permitted
    assert forum.get("/items/shown", auth=("anyone", READ_TOKEN)).status_code == 200
    assert forum.get("/items/hidden", headers=headers).status_code == 404
    with pytest.raises(troth.InputError, match="must differ"):
        Tokens(TOKEN, TOKEN)


def test_stalled_requests_time_out_and_slow_responses_do_not(forum, monkeypatch):
    monkeypatch.setattr("troth.service.timeouts.REQUEST_TIMEOUT_SECONDS", 0.3)
    headers = f"POST /votes HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: 9\r\n\r\n"
    with ExitStack() as stack:
        connections = []
        for partial_request in ("", headers[:20], headers + "["):
            address = (forum.base_url.host, forum.base_url.port)
            connections.append(stack.enter_context(socket.create_connection(address, timeout=30)))
            connections[-1].sendall(partial_request.encode())
        monkeypatch.setattr("troth.service.refit_scheduler.run_refit_job", lambda *_: time.sleep(0.7))
        forum.post("/refit").raise_for_status()
        assert all(connection.recv(99).startswith(b"HTTP/1.1 408") for connection in connections)


def test_unread_response_times_out(forum, monkeypatch):
    post_votes(forum, [{"voter": "a", "item": item, "vote": 1, "text": "x" * 20_000} for item in range(600)])
    monkeypatch.setattr("troth.service.timeouts.REQUEST_TIMEOUT_SECONDS", 0.3)
    closed_addresses = []
    connection_lost = TimeoutHTTPProtocol.connection_lost

    def record_closed_address(protocol, error):
        closed_addresses.append(protocol.client)
        connection_lost(protocol, error)

    monkeypatch.setattr(TimeoutHTTPProtocol, "connection_lost", record_closed_address)
    with socket.create_connection((forum.base_url.host, forum.base_url.port), timeout=30) as connection:
        headers = f"Host: x\r\nAuthorization: Bearer {TOKEN}"
        connection.sendall(f"GET /forums/{forum.name}/feed?limit=600 HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        wait_until(lambda: connection.getsockname() in closed_addresses)
        with connection.makefile("rb") as file:
            response = file.read()
    assert response.startswith(b"HTTP/1.1 200") and len(response) < 600 * 20_000


def test_accepted_sockets_disable_nagles_algorithm():
    with (
        create_server_socket("127.0.0.1", 0) as server_socket,
        socket.create_connection(server_socket.getsockname()),
        server_socket.accept()[0] as accepted_socket,
    ):
        assert accepted_socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
