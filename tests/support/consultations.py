"""Sets up consultations on a test server, and calls their routes as a participant."""

import httpx
from sqlalchemy import select

from tests.support.servers import refresh_forum
from troth.service.tables import statements

JSON_HEADERS = {"Content-Type": "application/json"}


def open_consultation(server, forum, statement_count=3):
    """Make a forum from `open_forum` public, with the statements i0, i1 and so on."""
    server.put(f"/forums/{forum.name}", json={"public": True, "title": "Town"}).raise_for_status()
    for index in range(statement_count):
        forum.put(f"/items/i{index}", json={"text": f"Statement {index}"}).raise_for_status()
    refresh_forum(forum)


def create_participant_client(forum, **headers):
    """Return a client without a token, whose paths are relative to the forum's participant page."""
    return httpx.Client(
        base_url=forum.base_url.join(f"/participate/{forum.name}"),
        headers=JSON_HEADERS | {"Connection": "close"} | headers,
        timeout=600,
        trust_env=False,
        verify=False,
    )


def join_consultation(forum, invitation=None):
    """Return a participant's client that has the cookie."""
    client = create_participant_client(forum)
    client.post("/session", json={"invitation": invitation}).raise_for_status()
    return client


def cast_vote(participant, item_id, vote):
    return participant.post("/votes", json={"statement": item_id, "vote": vote})


def get_refusal(response):
    """Return the status code and the error's code."""
    return response.status_code, response.json().get("code")


def call_organiser_route(forum, method, path="", **body):
    """Call a route below /organise/{forum} with the token."""
    return forum.request(method, forum.base_url.join(f"/organise/{forum.name}{path}"), json=body)


def update_consultation(forum, **fields):
    call_organiser_route(forum, "PATCH", **fields).raise_for_status()


def submit_statement(forum, participant, text):
    """Submit a statement, and return its id."""
    participant.post("/statements", json={"text": text}).raise_for_status()
    query = select(statements.c.item).filter_by(forum=refresh_forum(forum).state.key, text=text)
    with forum.registry.database.begin_read() as connection:
        return connection.scalar(query.order_by(statements.c.time.desc()))


def moderate_statements(forum, decision, *item_ids):
    call_organiser_route(forum, "POST", "/decisions", decision=decision, items=item_ids).raise_for_status()


def create_invitation_links(forum, count):
    header, *links = call_organiser_route(forum, "POST", "/invitations", count=count).text.split()
    assert header == "link"
    return links
