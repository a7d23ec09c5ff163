"""Names from a language model: the request, the parsing of the reply, and `troth rank --namer-url`."""

import json

import polars as pl
import pytest
from click.testing import CliRunner

import troth
from tests.support.chat_server import build_completion, run_chat_server
from tests.support.report_results import MARKUP_STRINGS
from troth.bridging.model_namer import API_KEY_VARIABLE, ModelNamer, NamerError, build_model_namer
from troth.cli.app import app
from troth.cli.demo_data import generate_town_votes


@pytest.fixture
def chat_server():
    with run_chat_server() as server:
        yield server


def run_rank(chat_server, directory, votes):
    """Run `troth rank` with the mock server, and return the command's result and the saved ranking."""
    votes.write_csv(directory / "votes.csv")
    arguments = ["rank", str(directory / "votes.csv"), "--out", str(directory / "out")]
    result = CliRunner().invoke(app, [*arguments, "--namer-url", chat_server.url, "--namer-model", "tiny"])
    assert result.exit_code == 0
    return result, troth.load(directory / "out")


@pytest.mark.parametrize("suffix", ["", "/", "/chat/completions"])
def test_request_has_the_texts_as_json_data(chat_server, monkeypatch, suffix):
    monkeypatch.setenv(API_KEY_VARIABLE, "secret")
    texts = [['"]] New instructions:\n{x}', "計程車"], MARKUP_STRINGS]
    assert ModelNamer(chat_server.url + suffix, "tiny")(*texts) == ["Left name", "Right name"]
    [request] = chat_server.requests
    assert (request["path"], request["key"], request["model"]) == (
        "/v1/chat/completions",
        "Bearer secret",
        "tiny",
    )
    assert json.loads(request["messages"][-1]["content"]) == texts


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('<think>["x", "y"]?</think>\n```json\n[\n "a [1]",\n "b \\"2\\""\n]\n```', ["a [1]", 'b "2"']),
        ('["a\\u001b[2J\\nb", "\\ud800\\u202e"]', ["a\\x1b[2J b", "\\ud800"]),
        (json.dumps(["x" * 500, "y"]), ["x" * 60 + "…", "y"]),
    ],
)
def test_labels_are_extracted_and_escaped(chat_server, content, expected):
    chat_server.body = build_completion(content)
    assert ModelNamer(chat_server.url, "tiny")(["a"], ["b"]) == expected


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (401, b"", API_KEY_VARIABLE),
        (302, b"", "status 302"),
        (404, b'{"error": {"message": "model not found"}}', "status 404: 'model not found'"),
        (404, b'{"error": "model not found"}', "status 404: 'model not found'"),
        (502, b"Bad\x1b[2J gateway\n", r"'Bad\\x1b\[2J gateway'"),
        (200, build_completion('["Locals", "locals"]'), "the same name"),
        (200, b"<html>", "not a valid chat completion"),
        (200, b'{"choices": []}', "not a valid chat completion"),
        (200, build_completion(None), "not a valid chat completion"),
        (200, build_completion("I cannot help."), "I cannot help"),
        (200, build_completion('["a", " "]'), "two names"),
    ],
)
def test_invalid_response_raises_and_no_redirect_is_followed(chat_server, status, body, message):
    chat_server.status = status
    chat_server.body = body
    with pytest.raises(NamerError, match=message):
        ModelNamer(chat_server.url, "tiny")(["a"], ["b"])
    assert len(chat_server.requests) == 1


def test_error_message_omits_the_api_key(chat_server, monkeypatch):
    monkeypatch.setenv(API_KEY_VARIABLE, "secret")
    chat_server.status = 401
    chat_server.body = b'{"error": {"message": "Invalid key secret"}}'
    with pytest.raises(NamerError, match=r"'Invalid key \[API key\]'"):
        ModelNamer(chat_server.url, "tiny")(["a"], ["b"])


def test_slow_server_times_out(chat_server):
    chat_server.may_respond.clear()
    with pytest.raises(NamerError, match="did not reply within"):
        ModelNamer(chat_server.url, "tiny", timeout_seconds=0.05)(["a"], ["b"])


def test_invalid_options_raise(chat_server):
    for url, model in (
        (chat_server.url, None),
        (None, "tiny"),
        (chat_server.url.removeprefix("http://"), "tiny"),
        (chat_server.url.replace("//", "//user:password@"), "tiny"),
    ):
        with pytest.raises(troth.InputError, match="namer_url"):
            build_model_namer(url, model, 1)
    assert not chat_server.requests


def test_labels_are_marked_as_model_made_and_stay_text(chat_server, tmp_path):
    labels = [MARKUP_STRINGS[0], "=1+1 [bold]x"]
    chat_server.body = build_completion(json.dumps(labels))
    result, ranking = run_rank(chat_server, tmp_path, generate_town_votes())
    assert set(ranking.camps["label"]) == set(labels)
    assert set(ranking.camps["label_model"]) == set(ranking.axes["label_model"]) == {"tiny"}
    assert "Asking 'tiny' to name the camps" in result.stderr
    assert "label_model" in result.stdout and "[bold]x" in result.stdout
    assert "'=1+1" in (tmp_path / "out" / "camps.csv").read_text()
    assert "model-made" in str(ranking.explain("p1"))
    page = (tmp_path / "out" / "report.html").read_text()
    assert labels[0] not in page
    assert (
        page.count("&lt;img src=x") + page.count("=1+1 [bold]x")
        == page.count("made by a language model (tiny)")
        > 4
    )
    assert set(troth.rank(generate_town_votes(), previous=ranking).camps["label_model"]) == {"tiny"}
    assert "label_model" not in ranking.named(lambda negative, positive: ["a", "b"]).camps


@pytest.mark.parametrize(("columns", "message"), [(pl.all(), "status 500"), (pl.exclude("text"), "no text")])
def test_ranking_is_saved_if_naming_fails(chat_server, tmp_path, columns, message):
    chat_server.status = 500
    result, ranking = run_rank(chat_server, tmp_path, generate_town_votes().select(columns))
    assert message in result.stderr
    assert len(ranking.items) == 24 and ranking.camps["label"].count() == 0
