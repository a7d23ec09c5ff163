"""The heading of a served report, and the labels that a language model makes at a refit."""

import json

from tests.support.chat_server import run_chat_server
from tests.support.servers import (
    get_json,
    make_two_camp_votes,
    open_forum,
    post_votes,
    refit_forum,
    run_server_thread,
)
from tests.support.service_marks import each_backend
from troth.bridging.model_namer import ModelNamer


def post_votes_with_texts(forum):
    votes = make_two_camp_votes()
    post_votes(
        forum, [vote | {"text": f"Text of {vote['item']}.", "time": "2024-03-01T12:00:00Z"} for vote in votes]
    )


@each_backend
def test_report_has_the_forums_current_title_question_and_moderation(server, forum):
    post_votes_with_texts(forum)
    refit_forum(forum)
    assert "Votes were cast on 1 March 2024." in forum.get("/report").text
    server.put(f"/forums/{forum.name}", json={"title": "<b>Square", "description": "What next?"})
    forum.put("/items/i5", json={"hidden": True})
    page = forum.get("/report").text
    assert ">&lt;b&gt;Square</h1>" in page and ">What next?</p>" in page
    assert "19 are covered here. Left out: 1 removed by moderators." in page


def test_refit_reuses_labels_omits_hidden_texts_and_survives_a_failing_namer(tmp_path, caplog):
    with (
        run_chat_server() as chat_server,
        run_server_thread(
            f"sqlite:///{tmp_path / 'troth.db'}", namer=ModelNamer(chat_server.url, "tiny")
        ) as server,
        open_forum(server, "town") as forum,
    ):
        post_votes_with_texts(forum)
        refit_forum(forum)
        post_votes(forum, [{"voter": "new", "item": "i0", "vote": 1}])
        refit_forum(forum)
        camps = get_json(forum, "/camps")["camps"]
        assert {(camp["label"], camp["label_model"]) for camp in camps} == {
            ("Left name", "tiny"),
            ("Right name", "tiny"),
        }
        assert "made by a language model (tiny)" in forum.get("/report").text
        assert len(chat_server.requests) == 1

        chat_server.status = 500
        forum.put("/items/i5", json={"hidden": True})
        post_votes(forum, [{"voter": "newer", "item": "i0", "vote": 1}])
        ranking = refit_forum(forum).ranking
        assert (ranking.summary["voters"], ranking.camps["label"].count()) == (62, 0)
        assert "status 500" in caplog.text
        assert ["Text of i5." in json.dumps(request) for request in chat_server.requests] == [True, False]
