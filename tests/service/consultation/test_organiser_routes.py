"""The organiser's routes, and their effect on participants: moderation, invitations and erasure."""

import io
import re
from dataclasses import replace

import httpx
import pytest
from PIL import Image
from sqlalchemy import select

import troth
from tests.support.consultations import (
    JSON_HEADERS,
    call_organiser_route,
    cast_vote,
    create_invitation_links,
    create_participant_client,
    get_refusal,
    join_consultation,
    moderate_statements,
    open_consultation,
    submit_statement,
    update_consultation,
)
from tests.support.servers import (
    READ_TOKEN,
    TOKEN,
    get_json,
    make_two_camp_votes,
    post_votes,
    read_export,
    refit_forum,
    refresh_forum,
)
from tests.support.service_marks import each_backend
from troth.service import tables
from troth.service.auth import Tokens
from troth.service.consultation import links, moderation
from troth.service.consultation.catalogue import DEFAULT_CATALOGUE
from troth.service.consultation.organiser_routes import create_organiser_routes
from troth.service.consultation.similarity import find_similar_texts


@pytest.fixture
def visitor(server):
    """A client without a token."""
    with httpx.Client(
        base_url=server.base_url, headers=JSON_HEADERS, trust_env=False, verify=False
    ) as client:
        yield client


def read_public_text(forum, participant):
    """Concatenate the responses of the participant's routes, the feed, the report and /next."""
    refit_forum(forum)
    responses = [
        *(participant.get(path) for path in ("/next", "/history", "/results")),
        *(forum.get(path) for path in ("/feed", "/camps", "/report", "/next?voter=new")),
    ]
    return "".join(response.raise_for_status().text for response in responses)


def test_every_organiser_route_requires_the_write_token_or_its_cookie(server, consultation, visitor):
    participant_cookie = join_consultation(consultation).cookies["troth_participant"]
    credentials = [
        {},
        {"Authorization": f"Bearer {READ_TOKEN}"},
        {"Cookie": "troth_organiser=organiser"},
        {"Cookie": f"troth_organiser={participant_cookie}"},
    ]
    for route in create_organiser_routes(server.registry, Tokens(TOKEN)):
        [method] = route.methods - {"HEAD"}
        for headers in credentials if route.path != "/session" else []:
            response = visitor.request(method, route.path.format(forum=consultation.name), headers=headers)
            assert response.status_code == 401 and "Town" not in response.text


def test_organiser_cookie_works_only_on_same_origin_organiser_routes(consultation, visitor):
    path = f"/organise/{consultation.name}"
    for token in ("", READ_TOKEN, "é"):
        assert visitor.post("/session", json={"token": token}).status_code == 401
    visitor.post("/session", json={"token": TOKEN}).raise_for_status()
    assert visitor.get(path).status_code == 200
    assert visitor.get("/forums").status_code == 401
    assert visitor.get("/organise/missing").status_code == 404
    assert visitor.delete(path, headers={"Origin": "https://other.example"}).status_code == 403
    assert visitor.post(f"{path}/refit", headers={"Content-Type": "text/plain"}).status_code == 415
    visitor.delete("/session").raise_for_status()
    assert visitor.get(path).status_code == 401
    assert visitor.delete(path, auth=("any", TOKEN)).status_code == 401


def test_new_consultation_is_private_and_has_one_statement_for_each_line(server, visitor):
    lines = "1. More trees\n\n- Fewer  cars\r\nMore trees\n30 km/h everywhere"
    name = server.post("/organise", json={"title": "Café's future", "statements": lines}).json()["forum"]
    assert re.fullmatch("cafes-future-[0-9a-f]{6}", name)
    assert visitor.get(f"/participate/{name}").status_code == 404
    next_items = get_json(server, f"/forums/{name}/next", voter="new", limit=9)["items"]
    assert sorted(row["text"] for row in next_items) == ["30 km/h everywhere", "Fewer cars", "More trees"]
    forum_count = len(get_json(server, "/forums")["forums"])
    response = server.post("/organise", json={"title": "Town", "statements": "a\n" + "b" * 281})
    assert "line 2 has 281 characters" in response.json()["detail"]
    assert server.post("/organise", json={"title": " "}).status_code == 422
    assert len(get_json(server, "/forums")["forums"]) == forum_count
    assert re.fullmatch("[0-9a-f]{6}", links.generate_forum_name("未来"))


@each_backend
def test_only_approved_and_visible_statements_reach_participants(server, forum):
    open_consultation(server, forum, 0)
    update_consultation(forum, shows_results=True)
    author = join_consultation(forum)
    item_ids = {state: submit_statement(forum, author, f"Zebra {state}") for state in moderation.LIST_NAMES}
    moderate_statements(forum, "reject", item_ids["rejected"])
    moderate_statements(forum, "approve", item_ids["published"], item_ids["hidden"])
    moderate_statements(forum, "reject", item_ids["published"])  # a second moderator's page is out of date
    post_votes(
        forum,
        [
            {"voter": voter, "item": item_ids[state], "vote": 1}
            for voter in range(12)
            for state in ("published", "hidden")
        ],
    )
    cast_vote(author, item_ids["hidden"], 1).raise_for_status()
    refit_forum(forum)
    assert "Zebra hidden" in author.get("/results").text
    moderate_statements(forum, "hide", item_ids["hidden"], item_ids["pending"])
    assert "Zebra hidden" not in author.get("/results").text
    assert set(re.findall(r"Zebra (\w+)", read_public_text(forum, author))) == {"published"}
    assert set(read_export(forum)["items"]["text"]) == {"Zebra published"}
    assert set(read_export(forum, include_hidden=True)["items"]["text"]) == {
        "Zebra published",
        "Zebra hidden",
    }
    for state in ("pending", "rejected", "hidden"):
        assert get_refusal(cast_vote(author, item_ids[state], 1)) == (404, "no_statement")
    expected_history = {"votes": [], "published": ["Zebra published"], "pending": 1, "unpublished": 2}
    assert get_json(author, "/history") == expected_history
    for state in moderation.LIST_NAMES:
        assert f">Zebra {state}</p>" in call_organiser_route(forum, "GET", f"/statements?list={state}").text
    for path in ("", "/results", "/invitations", "/settings", "/poster", "/statements?list=x&page=-1"):
        call_organiser_route(forum, "GET", path).raise_for_status()
    moderate_statements(forum, "show", item_ids["hidden"])
    moderate_statements(forum, "approve", item_ids["rejected"])
    assert get_json(author, "/next")["total"] == 3


def test_rejecting_an_author_rejects_only_their_pending_statements(consultation):
    author = join_consultation(consultation)
    other_author = join_consultation(consultation)
    item_ids = [submit_statement(consultation, author, text) for text in "abc"]
    submit_statement(consultation, other_author, "b")
    moderate_statements(consultation, "approve", item_ids[0])
    moderate_statements(consultation, "reject_author", item_ids[1])
    assert get_json(author, "/history") == {"votes": [], "published": ["a"], "pending": 0, "unpublished": 2}
    assert get_json(other_author, "/history")["pending"] == 1


@each_backend
def test_statement_can_be_corrected_only_until_it_is_answered(consultation):
    def correct_statement(item_id, text):
        return call_organiser_route(consultation, "PATCH", "/statements", item=item_id, text=text)

    author = join_consultation(consultation)
    item_id = submit_statement(consultation, author, "Mroe tres")
    correct_statement(item_id, "More tres").raise_for_status()
    moderate_statements(consultation, "approve", item_id)
    assert get_json(author, "/history")["published"] == ["More tres"]
    correct_statement(item_id, " More  trees ").raise_for_status()
    assert get_json(author, "/history")["published"] == ["More trees"]
    assert get_refusal(cast_vote(author, item_id, 1)) == (404, "no_statement")  # the page shows the old text
    cast_vote(author, "i0", 0).raise_for_status()
    correct_statement("i1", "Fewer cars").raise_for_status()
    for refused_id, text, expected_message in [
        ("i0", "More cars", "has answered"),
        ("i1", "More cars", "changed or removed"),
        ("i2", "Fewer cars", "already has that wording"),
        ("i2", " ", "from 1 to 280"),
        ("i2", "x" * 281, "from 1 to 280"),
    ]:
        assert expected_message in correct_statement(refused_id, text).json()["detail"]
    next_items = get_json(consultation, "/next", voter="new", limit=9)["items"]
    assert {row["text"] for row in next_items} == {"Statement 0", "Fewer cars", "Statement 2", "More trees"}
    author.delete("/session").raise_for_status()
    assert read_export(consultation)["items"]["text"].to_list() == [
        "Statement 0",
        "Fewer cars",
        "Statement 2",
    ]


def test_near_duplicates_are_earlier_statements_with_shared_stems():
    earlier_texts = ["Plant more trees on Main Street", "Keep the library open on Sundays", "多种一些树木"]
    new_texts = [
        "We should be planting trees along main street!",
        "Lower the parking fees",
        "Parking fees are too high",
        "请多种一些树木",
        "the",
    ]
    assert find_similar_texts(earlier_texts, new_texts) == [[0], [], [4], [2], []]
    assert find_similar_texts([], ["the"]) == [[]]


def test_closed_consultation_refuses_contributions_but_allows_erasure(consultation):
    participant = join_consultation(consultation)
    cast_vote(participant, "i0", 1)
    update_consultation(consultation, closed=True)
    for response in (
        cast_vote(participant, "i0", -1),
        participant.post("/statements", json={"text": "Late"}),
        create_participant_client(consultation).post("/session", json={}),
    ):
        assert get_refusal(response) == (409, "closed")
    assert get_json(participant, "/next") == {"statement": None, "answered": 1, "total": 3, "closed": True}
    assert participant.delete("/session").json() == {"erased": 1}


@each_backend
@pytest.mark.parametrize("is_by_operator", [False, True])
def test_erasure_leaves_no_row_of_the_participant(server, consultation, is_by_operator):
    author = join_consultation(consultation)
    other_participant = join_consultation(consultation)
    cookie = author.cookies["troth_participant"]
    voter_id = cookie.partition(".")[0]
    item_ids = [submit_statement(consultation, author, f"Zebra {index}") for index in range(3)]
    moderate_statements(consultation, "approve", item_ids[0])
    moderate_statements(consultation, "reject", item_ids[1])
    for participant in (author, other_participant):
        for item_id in ("i0", item_ids[0]):
            cast_vote(participant, item_id, 1).raise_for_status()
    response = consultation.delete(f"/voters/{voter_id}") if is_by_operator else author.delete("/session")
    assert response.json() == {"erased": 2}
    moderate_statements(consultation, "approve", *item_ids)  # from a page that is out of date
    forum_key = refresh_forum(consultation).state.key
    with server.registry.database.begin_read() as connection:
        stored_rows = [
            connection.execute(select(table).filter_by(forum=forum_key)).all()
            for table in tables.FORUM_DATA_TABLES
        ]
    assert not re.search(f"Zebra|{voter_id}", str([list(map(tuple, rows)) for rows in stored_rows]))
    assert [row["id"] for row in get_json(other_participant, "/history")["votes"]] == ["i0"]
    old_device = create_participant_client(consultation, Cookie=f"troth_participant={cookie}")
    assert get_refusal(cast_vote(old_device, "i0", 1)) == (401, "not_joined")


@each_backend
def test_invitation_is_one_voter_on_any_device_and_after_erasure(server, consultation):
    uninvited = join_consultation(consultation)
    code, unused_code = (
        link.partition("#invitation=")[2] for link in create_invitation_links(consultation, 2)
    )
    update_consultation(consultation, shows_results=True)
    assert get_json(server, f"/forums/{consultation.name}")["verified"]
    assert get_refusal(cast_vote(uninvited, "i0", 1)) == (401, "not_joined")
    assert get_refusal(uninvited.get("/results")) == (401, "not_joined")
    assert get_refusal(uninvited.post("/session", json={})) == (403, "invitation_required")
    assert get_refusal(uninvited.post("/session", json={"invitation": code[:-1]})) == (403, "bad_invitation")
    phone = join_consultation(consultation, code)
    laptop = join_consultation(consultation, code)
    cast_vote(phone, "i0", 1)
    cast_vote(laptop, "i0", -1)
    assert read_export(consultation)["votes"]["vote"].to_list() == [-1]
    phone.delete("/session").raise_for_status()
    cast_vote(join_consultation(consultation, code), "i0", 1).raise_for_status()
    assert get_refusal(cast_vote(laptop, "i0", 1)) == (401, "not_joined")
    call_organiser_route(consultation, "DELETE", "/invitations").raise_for_status()
    assert get_refusal(uninvited.post("/session", json={"invitation": unused_code})) == (
        403,
        "bad_invitation",
    )
    assert get_json(join_consultation(consultation, code), "/next")["answered"] == 1


def test_invitations_do_not_verify_earlier_anonymous_votes(server, consultation):
    cast_vote(join_consultation(consultation), "i0", 1)
    assert call_organiser_route(consultation, "POST", "/invitations", count=1).status_code == 422
    assert not get_json(server, f"/forums/{consultation.name}")["verified"]


def test_results_need_publishing_and_nine_votes_of_every_camp(server, forum):
    open_consultation(server, forum, 0)
    participant = join_consultation(forum)
    sparse_votes = [
        {"voter": f"voter-{index}", "item": item_id, "vote": 1}
        for item_id, voter_count in (("eight-in-one-camp", 17), ("nine-in-each-camp", 18))
        for index in range(voter_count)
    ]
    post_votes(forum, make_two_camp_votes() + sparse_votes)
    status_by_item = dict(refit_forum(forum).ranking.items.select("item", "status").rows())
    assert status_by_item["eight-in-one-camp"] == "supported"
    assert get_refusal(participant.get("/results")) == (403, "results_private")
    update_consultation(forum, shows_results=True)
    for item_id, vote in {"i0": 1, "i4": 1, "i5": -1, "i6": 0}.items():
        cast_vote(participant, item_id, vote)
    results = get_json(participant, "/results")
    own_votes = {row["text"]: row["vote"] for row in results["statements"]["supported"]}
    assert own_votes == {"i0": 1, "i1": None, "i2": None, "i3": None, "nine-in-each-camp": None}
    assert {tuple(sorted(row["stances"])) for row in results["statements"]["divisive"]} == {(-1, 1)}
    assert sorted((camp["same"], camp["compared"]) for camp in results["camps"]) == [(1, 3), (3, 3)]


def test_link_and_qr_code_follow_the_proxy_headers(consultation):
    proxy_headers = {"Host": "say.example.org", "X-Forwarded-Proto": "https"}
    url = consultation.base_url.join(f"/organise/{consultation.name}")
    expected_link = f"https://say.example.org/participate/{consultation.name}"
    assert "only on this computer" in consultation.get(url).text
    page = consultation.get(url, headers=proxy_headers).text
    assert f'href="{expected_link}"' in page and "only on this computer" not in page
    image = Image.open(io.BytesIO(consultation.get(f"{url}/qr-code", headers=proxy_headers).content))
    pixel_rows = links.create_qr_code(expected_link).matrix_iter(scale=links.QR_CODE_SCALE)
    assert image.convert("L").tobytes() == bytes(
        0 if is_dark else 255 for row in pixel_rows for is_dark in row
    )


def test_public_url_is_the_base_of_the_link_and_of_invitations(server, consultation, monkeypatch):
    settings = replace(server.registry.settings, public_url="https://example.org/town/")
    monkeypatch.setattr(server.registry, "settings", settings)
    expected_link = f"https://example.org/town/participate/{consultation.name}"
    assert f'href="{expected_link}"' in call_organiser_route(consultation, "GET").text
    assert create_invitation_links(consultation, 1)[0].startswith(f"{expected_link}#invitation=")


@pytest.mark.parametrize("url", ["say.example.org", "ftp://example.org", "https://", "https://a.org/?b=c"])
def test_invalid_public_url_is_refused(url):
    with pytest.raises(troth.InputError, match="public_url"):
        links.validate_public_url(url)


@pytest.mark.parametrize(
    ("catalogue", "expected_message"),
    [
        ({"zustimmen": "Ja"}, "unknown key"),
        ({"agree": " "}, "is empty"),
        ({"progress": "{beantwortet} von {total}"}, "{answered} and {total}"),
        ({"language": "German!"}, "language code"),
        ({"direction": "up"}, "ltr or rtl"),
        ({"agree": "é" * 501}, "500 characters"),
        ({key: "é" * 500 for key in DEFAULT_CATALOGUE if key.startswith(("error", "results"))}, "bytes"),
        ({"agree": 1}, "string"),
    ],
)
def test_invalid_translation_is_refused(forum, catalogue, expected_message):
    assert expected_message in call_organiser_route(forum, "PATCH", catalogue=catalogue).json()["detail"]
    assert call_organiser_route(forum, "GET", "/catalogue").json() == DEFAULT_CATALOGUE
