"""The organiser's results, report and download: their freshness, totals and redaction."""

import codecs
import io
import re
import zipfile

import polars as pl
import pytest

from tests.support.consultations import (
    call_organiser_route,
    cast_vote,
    join_consultation,
    moderate_statements,
    open_consultation,
    submit_statement,
    update_consultation,
)
from tests.support.retry_commands import invoke_command
from tests.support.servers import (
    get_json,
    get_vote_counts,
    make_two_camp_votes,
    post_vote_rows,
    post_votes,
    refit_forum,
    refresh_forum,
)
from tests.support.service_marks import each_backend
from troth.service.consultation.organiser_results import build_organiser_results


@pytest.fixture
def fitted_consultation(server, forum):
    """A public forum with a fit of `make_two_camp_votes`."""
    open_consultation(server, forum, 0)
    post_votes(forum, make_two_camp_votes())
    refit_forum(forum)
    return forum


def read_page_text(forum, path):
    """Return the text of one of the organiser's pages, with single spaces in place of the tags."""
    page = call_organiser_route(forum, "GET", path).raise_for_status().text
    return " ".join(re.sub(r"(?s)<(script|style).*?</\1>|<[^>]*>", " ", page).split())


def post_camp_votes(forum, item_id, even_count, odd_count):
    """Post up votes by that many voters of each camp of `make_two_camp_votes`."""
    indices = [*range(0, 2 * even_count, 2), *range(1, 2 * odd_count, 2)]
    post_vote_rows(forum, *((f"voter-{index}", item_id, 1) for index in indices))


def post_new_voters(forum, voter_count, template_id):
    """Add `voter_count` voters who vote as `template_id` does in `make_two_camp_votes`."""
    votes = [vote for vote in make_two_camp_votes() if vote["voter"] == template_id]
    post_votes(forum, [vote | {"voter": f"new-{index}"} for index in range(voter_count) for vote in votes])


def test_results_and_reports_include_the_latest_vote(fitted_consultation):
    forum = fitted_consultation
    post_vote_rows(forum, ("late-1", "i0", 1))
    assert "1,201 votes by 61 voters" in read_page_text(forum, "/report")
    post_vote_rows(forum, ("late-2", "i0", 1))
    assert "1,202 votes by 62 voters" in forum.get("/report").text
    post_vote_rows(forum, ("late-3", "i0", 1))
    assert "1,203 votes and 0 passes from 63 participants" in read_page_text(forum, "/results")
    fit_number = refresh_forum(forum).state.fit.number
    read_page_text(forum, "/report")
    assert refresh_forum(forum).state.fit.number == fit_number


def test_only_a_closed_consultation_is_refitted_for_a_periodic_refresh(fitted_consultation):
    forum = fitted_consultation
    participant = join_consultation(forum)
    url = forum.base_url.join(f"/organise/{forum.name}/results")
    cast_vote(participant, "i0", 1)
    assert "Later changes are not counted" in forum.get(url, headers={"Troth-Refresh": "1"}).text
    update_consultation(forum, closed=True, shows_results=True)
    assert not get_json(participant, "/results")["final"]
    assert "1,201 votes" in forum.get(url, headers={"Troth-Refresh": "1"}).text
    assert get_json(participant, "/results")["final"]


def test_poll_applies_a_judgement_without_automatic_refits(fitted_consultation):
    forum = fitted_consultation
    url = forum.base_url.join(f"/organise/{forum.name}/results")
    call_organiser_route(forum, "POST", "/anchors", item="i0", anchor=1).raise_for_status()
    for refresh_kind, is_stale in [("action", True), ("poll", False)]:
        page = forum.get(url, headers={"Troth-Refresh": refresh_kind}).text
        assert ("Later changes are not counted" in page) == is_stale
    post_vote_rows(forum, ("late", "i0", 1))
    assert "Later changes are not counted" in forum.get(url, headers={"Troth-Refresh": "poll"}).text


def test_excluded_accounts_are_counted_apart_from_other_unassigned_voters(server, forum):
    open_consultation(server, forum, 0)
    post_votes(forum, make_two_camp_votes())
    post_vote_rows(
        forum, *((f"voter-{index}", f"bad-{item}", -1) for index in range(60) for item in range(8))
    )
    for item_id, vote in [
        *((f"i{item}", 1) for item in range(4)),
        *((f"bad-{item}", -1) for item in range(8)),
    ]:
        forum.put(f"/items/{item_id}", json={"anchor": vote})
        post_vote_rows(forum, *((f"fake-{index}", item_id, -vote) for index in range(25)))
    post_vote_rows(forum, ("passer", "i0", "pass"))
    text = read_page_text(forum, "/results")
    assert "Set aside: 25 participants" in text and "In no group: 1 participant," in text
    assert "i0 85 votes, of which the bars show 60" in text


def test_failed_refit_gives_no_stale_report(fitted_consultation, monkeypatch):
    forum = fitted_consultation
    post_vote_rows(forum, ("late", "i0", 1))
    monkeypatch.setattr("troth.service.refit_job._fit_ranking", None)
    assert call_organiser_route(forum, "GET", "/report").status_code == 500
    assert "Later changes are not counted" in read_page_text(forum, "/results")


def test_command_in_the_download_reproduces_the_results(fitted_consultation, tmp_path, monkeypatch):
    forum = fitted_consultation
    second_camp_id = refresh_forum(forum).ranking.voters.filter(camp=2)["voter"][0]
    post_new_voters(forum, 10, second_camp_id)  # camp 2 becomes the larger one
    forum.put("/items/i0", json={"text": "Café für £5"})
    forum.put("/items/i1", json={"text": "Zebra"})
    moderate_statements(forum, "hide", "i1")
    text = read_page_text(forum, "/results")
    assert "Group 1 40 participants" in text and "Group 2 30 participants" in text
    zipfile.ZipFile(io.BytesIO(call_organiser_route(forum, "GET", "/export").content)).extractall(tmp_path)
    for name in ("votes.csv", "items.csv"):
        content = (tmp_path / name).read_bytes()
        assert content.startswith(codecs.BOM_UTF8) and "Café für £5".encode() in content
        assert not re.search(rb"Zebra|\bi1,", content)
    monkeypatch.chdir(tmp_path)
    invoke_command((tmp_path / "README.txt").read_text().splitlines()[-1])
    columns = ["item", "status", "score", "approval_1", "approval_2"]
    expected_items = refresh_forum(forum).ranking.items.select(columns)
    assert pl.read_csv("result/items.csv").select(columns).equals(expected_items)


def test_hidden_statement_leaves_the_fit_and_keeps_its_votes(fitted_consultation):
    forum = fitted_consultation
    moderate_statements(forum, "hide", "i1")
    state = refresh_forum(forum).state
    assert state.forced_refit_revision > state.fit.revision
    assert "i1" not in refit_forum(forum).ranking.items["item"]
    assert get_json(forum, "/items/i1")["votes"] == 60
    moderate_statements(forum, "show", "i1")
    assert get_vote_counts(forum)["i1"] == 60


@each_backend
def test_totals_agree_on_every_page(fitted_consultation):
    forum = fitted_consultation
    post_vote_rows(forum, ("passer", "i0", "pass"), ("passer", "i2", "pass"), ("voter-0", "rare", 1))
    moderate_statements(forum, "hide", "i1")
    assert "people voted 61 votes, and 2 passes 1,141 published statements 20" in read_page_text(forum, "")
    results_text = read_page_text(forum, "/results")
    for expected_text in (
        "1,141 votes and 2 passes from 61 participants",
        "Of 20 published statements, 1 had too few votes",
        "In no group: 1 participant",
        "50% of the weight",
    ):
        assert expected_text in results_text
    report_text = read_page_text(forum, "/report")
    for expected_text in (
        "3 of 19 items",
        "1,141 votes by 61 voters on 20 items",
        "leaves out 2 passes. The report covers 19 items, and omits 1 with too few votes.",
        "50% of the weight",
    ):
        assert expected_text in report_text


def test_statement_needs_five_votes_of_each_large_camp(fitted_consultation):
    forum = fitted_consultation
    post_camp_votes(forum, "four-in-one-camp", 30, 4)
    post_camp_votes(forum, "five-in-each-camp", 5, 5)
    post_vote_rows(forum, *((f"voter-{index}", "i0", -1) for index in range(14)))
    snapshot = refit_forum(forum)
    supported_ids = snapshot.ranking.items.filter(status="supported")["item"].to_list()
    assert "four-in-one-camp" in supported_ids and supported_ids[-1] == "i0"
    assert "four-in-one-camp" not in snapshot.public_fit.ranking.items["item"]
    assert snapshot.public_fit.low_vote_items.rows() == [("four-in-one-camp", None, 34)]
    item = get_json(forum, "/items/four-in-one-camp")
    assert (item["camps"], item["approval_1"], item["approval_2"]) == ([], None, None)
    text = read_page_text(forum, "/results")
    assert (
        "77% of 30 agree five-in-each-camp 10 votes Small sample in a group "
        "Group 1 100% of 5 agree Group 2 100% of 5 agree Where the groups differ"
    ) in text
    assert text.index("four-in-one-camp") > text.index("Too few votes to show")


def test_small_camp_is_masked_without_withholding_the_statement(server, forum):
    open_consultation(server, forum, 0)
    groups = {f"voter-{index}": "small" if index < 6 else "large" for index in range(60)}
    server.put(f"/forums/{forum.name}", json={"groups": groups}).raise_for_status()
    post_votes(forum, make_two_camp_votes())
    post_vote_rows(forum, *((f"voter-{index}", "a-sparse", 1) for index in range(4, 60)))
    ranking = refit_forum(forum).public_fit.ranking
    small_camp = ranking.camps.filter(label="small")["camp"].item()
    masked_counts = ranking.counts.filter(votes_for=0, votes_against=0)
    assert masked_counts.select("item", "camp").rows() == [("a-sparse", small_camp)]
    masked_items = ranking.items.filter(pl.col(f"approval_{small_camp}").is_null())
    assert masked_items["item"].to_list() == ["a-sparse"]
    assert masked_items[f"feed_{small_camp}"].item() == masked_items["score"].item()
    assert read_page_text(forum, "/results").count(f"Group {small_camp} too few votes") == 1
    report_text = read_page_text(forum, "/report")
    assert "a-sparse" in report_text and "% of 2 " not in report_text and "appear as 0" in report_text


def test_camp_is_described_by_its_stance_on_distinctive_statements(fitted_consultation):
    forum = fitted_consultation
    for index in range(20):
        forum.put(f"/items/i{index}", json={"text": f"{('Ban', 'Allow')[index % 2]} cars {index}"})
    snapshot = refit_forum(forum)
    even_camp = snapshot.ranking.voters.filter(voter="voter-0")["camp"].item()
    for camp, description in enumerate(build_organiser_results(snapshot).camps, 1):
        assert len(description.statements) == 3
        for text, is_agreed in description.statements:
            assert int(text.split()[-1]) >= 4
            assert is_agreed == (text.startswith("Allow") == (camp == even_camp))
    assert snapshot.public_fit.ranking.camps["keywords"].count() == 0


@each_backend
def test_organiser_is_told_what_erasures_removed(consultation):
    author, voter, visitor = (join_consultation(consultation) for _ in range(3))
    item_ids = [submit_statement(consultation, author, text) for text in "abc"]
    moderate_statements(consultation, "approve", *item_ids[:2])
    for participant in (author, voter):
        for item_id in ("i0", *item_ids[:2]):
            cast_vote(participant, item_id, 1).raise_for_status()
    visitor.delete("/session").raise_for_status()
    assert "erased" not in read_page_text(consultation, "")
    update_consultation(consultation, closed=True)
    author.delete("/session").raise_for_status()
    for path in ("", "/statements", "/results", "/report"):
        assert (
            "1 participant erased their data, 1 of them after the consultation had closed. "
            "That also removed 2 published statements, with 2 answers by other people."
        ) in read_page_text(consultation, path)


def test_closed_consultation_does_not_ask_to_send_the_link(consultation):
    assert "Send this link" in read_page_text(consultation, "")
    for shows_results, expected_text in [(False, "download the report"), (True, "can see the results")]:
        update_consultation(consultation, closed=True, shows_results=shows_results)
        share_text = read_page_text(consultation, "").partition("Share")[2]
        assert expected_text in share_text and not re.search("Send this link|poster", share_text)
