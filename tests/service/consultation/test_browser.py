"""Both roles' pages in Chromium. Set TROTH_SCREENSHOTS to a directory to save an image of each screen."""

import io
import json
import os
import re
import shutil
import zipfile
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

import troth
from tests.support.consultations import (
    call_organiser_route,
    create_invitation_links,
    join_consultation,
    moderate_statements,
    open_consultation,
    submit_statement,
    update_consultation,
)
from tests.support.servers import (
    TOKEN,
    get_json,
    open_forum,
    post_votes,
    read_export,
    refit_forum,
    run_server_thread,
)
from troth.cli.demo_data import generate_town_votes
from troth.service.consultation.catalogue import DEFAULT_CATALOGUE, MAX_CATALOGUE_BYTES

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM_PATH is None, reason="There is no chromium on the PATH")

PHONE_WIDTH = 320  # CSS pixels; the width at which WCAG requires reflow
DESKTOP_WIDTH = 1200
TIMEOUT_MS = 60_000
AXE_TAGS = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa", "best-practice"]
MARKUP_TEXT = "</script><img src=x onerror=alert(1)> {{ 7 * 7 }} & '\"{vote}"
TITLE = "The future of Market Square"
QUESTION = "What would make the square better for everyone?"

on_desktop = pytest.mark.parametrize("page", [DESKTOP_WIDTH], indirect=True)


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM_PATH, args=["--disable-gpu"])


@pytest.fixture
def page(request, browser):
    """A page that must raise no script error, violate no security policy and request only the loopback."""
    viewport = {"width": getattr(request, "param", PHONE_WIDTH), "height": 700}
    with browser.new_context(viewport=viewport) as context:
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        errors = []
        urls = []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        page.on("request", lambda request: urls.append(request.url))
        yield page
    assert errors == []
    assert [url for url in urls if not re.match(r"(blob:)?http://127\.0\.0\.1:", url)] == []


def assert_accessible(page, screen_name, widths=(PHONE_WIDTH, DESKTOP_WIDTH)):
    """Assert that at each of `widths` axe-core finds no violation, and the page does not scroll sideways."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(Axe().axe_script)
    original_viewport = page.viewport_size
    options = {"runOnly": AXE_TAGS, "resultTypes": ["violations"]}
    for width in widths:
        page.set_viewport_size(original_viewport | {"width": width})
        if directory := os.environ.get("TROTH_SCREENSHOTS"):
            path = Path(directory, f"{width}-{screen_name}.png")
            page.screenshot(path=path, full_page=True, caret="initial")
        violations = page.evaluate("async (options) => (await axe.run(options)).violations", options)
        assert [(rule["id"], node["html"]) for rule in violations for node in rule["nodes"]] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.set_viewport_size(original_viewport)


def click_button(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def click_link(page, name):
    page.get_by_role("link", name=name).first.click()


def expect_text(page, text):
    expect(page.get_by_text(text).locator("visible=true").first).to_be_visible()


def start_voting(page, forum):
    page.goto(str(forum.base_url.join(f"/participate/{forum.name}")))
    page.locator("#start").click()
    expect(page.locator("#ballot")).to_be_visible()


def sign_in(page, url):
    page.goto(str(url))
    page.get_by_label("Token").fill(TOKEN)
    click_button(page, "Sign in")
    expect_text(page, "Sign out")


def download_file(page, role, name):
    with page.expect_download() as download:
        page.get_by_role(role, name=name).click()
    return download.value.path().read_bytes()


def test_participant_votes_contributes_returns_and_erases(page, server, forum):
    open_consultation(server, forum, 0)
    update_consultation(forum, title=TITLE, description=QUESTION, shows_results=True)
    post_votes(forum, generate_town_votes().to_dicts())
    refit_forum(forum)
    page.goto(str(server.base_url.join(f"/participate/{forum.name}")))
    assert_accessible(page, "participant-welcome")
    click_button(page, "Start")
    answered_texts = []
    for index, label in enumerate(["Agree", "Disagree", "Pass"]):
        expect_text(page, f"{index} of 24 answered")
        answered_texts.append(page.locator("#statement").inner_text())
        click_button(page, label)
        expect_text(page, f"Saved: {label}.")
    assert_accessible(page, "participant-vote")
    click_button(page, "Change that vote")
    expect(page.locator("#statement")).to_have_text(answered_texts[2])
    click_button(page, "Agree")
    expect_text(page, "Saved: Agree.")

    page.reload()
    expect_text(page, "3 of 24 answered")
    click_link(page, "Add")
    click_button(page, "Send")
    expect(page.get_by_role("alert")).to_have_text(DEFAULT_CATALOGUE["error_empty"])
    page.get_by_role("textbox").fill("Hold a market on Saturdays")
    page.reload()
    expect(page.get_by_role("textbox")).to_have_value("Hold a market on Saturdays")
    click_button(page, "Send")
    expect_text(page, "waiting for the organiser's approval")
    assert_accessible(page, "participant-add")

    click_link(page, "My votes")
    choices = page.get_by_role("group", name=answered_texts[0])
    click_button(choices, "Pass")
    expect(choices.get_by_role("button", pressed=True)).to_have_text("Pass")
    expect_text(page, "Waiting for approval: 1")
    assert_accessible(page, "participant-history")
    history = page.request.get(f"{page.url.partition('#')[0]}/history").json()
    assert {row["text"]: row["vote"] for row in history["votes"]} == dict(
        zip(answered_texts, [0, -1, 1], strict=True)
    )
    click_link(page, "Results")
    for text in ("Common ground", "Group 2 mostly agrees", "match the majority"):
        expect_text(page, text)
    assert_accessible(page, "participant-results")

    update_consultation(forum, closed=True)
    click_link(page, "Vote")
    click_button(page, "Agree")
    expect(page.get_by_role("alert")).to_have_text(DEFAULT_CATALOGUE["error_closed"])
    assert_accessible(page, "participant-closed")
    click_link(page, "My votes")
    click_button(page, "Erase my votes and statements")
    assert_accessible(page, "participant-erase")
    click_button(page, "Yes, erase them")
    expect_text(page, "have been erased")
    assert_accessible(page, "participant-erased")
    assert (len(read_export(forum)["votes"]), page.context.cookies()) == (len(generate_town_votes()), [])
    update_consultation(forum, public=False)
    page.reload()
    assert_accessible(page, "participant-unavailable")


def test_invited_participant_needs_only_the_keyboard(page, server, forum):
    open_consultation(server, forum, 2)
    [link] = create_invitation_links(forum, 1)
    page.goto(link.partition("#")[0])
    expect_text(page, "This consultation is by invitation")
    assert_accessible(page, "participant-uninvited", [PHONE_WIDTH])
    page.goto("about:blank")
    page.goto(link)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Do you agree?")).to_be_focused()
    assert "invitation" not in page.url
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    expect_text(page, "1 of 2 answered")
    expect(page.get_by_role("button", name="Agree", exact=True)).to_be_enabled()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Thank you!")).to_be_focused()
    assert_accessible(page, "participant-finished", [PHONE_WIDTH])
    assert sorted(read_export(forum)["votes"]["vote"]) == [-1, 1]


@pytest.mark.parametrize("is_invited", [False, True])
def test_shared_device_passes_to_the_next_participant(page, server, forum, is_invited):
    open_consultation(server, forum)
    open_link = str(forum.base_url.join(f"/participate/{forum.name}"))
    first_link, second_link = create_invitation_links(forum, 2) if is_invited else [open_link] * 2
    page.goto(first_link)
    click_button(page, "Start")
    click_link(page, "Add")
    page.get_by_role("textbox").fill("A private draft")
    click_link(page, "Vote")
    held_routes = []
    page.route("**/votes", lambda route: held_routes.append(route), times=1)
    click_button(page, "Agree")
    if is_invited:  # the next person opens their link, although the first has not signed out
        page.goto(second_link)
        click_button(page, "Start")
    else:
        click_button(page, DEFAULT_CATALOGUE["sign_out_button"])
        assert_accessible(page, "participant-sign-out", [PHONE_WIDTH])
        click_button(page, DEFAULT_CATALOGUE["sign_out_confirm"])
    expect_text(page, DEFAULT_CATALOGUE["retrying_write"])
    held_routes.pop().continue_()
    if not is_invited:
        expect_text(page, "ready for the next person")
        click_button(page, "Start")
    expect_text(page, "0 of 3 answered")
    page.reload()
    click_button(page, "Disagree")
    expect_text(page, "Saved: Disagree.")
    expect(page.locator("#add-text")).to_have_value("")
    votes = read_export(forum)["votes"]
    assert (sorted(votes["vote"]), votes["voter"].n_unique()) == ([-1, 1], 2)


def test_vote_is_retried_and_shown_as_saved_only_once_confirmed(page, server, forum):
    open_consultation(server, forum)
    page.clock.install()
    start_voting(page, forum)
    first_text = page.locator("#statement").inner_text()
    held_routes = []
    page.route("**/votes", lambda route: held_routes.append(route))

    def wait_for_attempt():
        while not held_routes:
            page.clock.run_for(500)
        return held_routes.pop()

    failures = [
        lambda route: route.abort("internetdisconnected"),
        lambda route: route.fulfill(status=200, body="<p>Sign in to this Wi-Fi network"),
        lambda route: route.fulfill(status=503, json={}),
        lambda route: (route.fetch(), route.abort()),  # the vote is stored, but the response is lost
        lambda route: None,  # the request times out
    ]
    click_button(page, "Disagree")
    route = wait_for_attempt()
    for fail_request in failures:
        fail_request(route)
        route = wait_for_attempt()
        expect(page.locator("#vote-status")).to_have_text(
            DEFAULT_CATALOGUE["retrying_vote"].format(vote="Disagree")
        )
        expect(page.locator("button.pending")).to_have_text("Disagree")
        expect(page.locator("#statement")).to_have_text(first_text)
    page.get_by_role("button", name="Pass").click(force=True)
    page.unroute("**/votes")
    expect_text(page, "Saved: Disagree.")
    expect(page.locator("button.pending")).to_have_count(0)
    assert read_export(forum)["votes"].select("text", "vote").rows() == [(first_text, -1)]


def test_late_response_for_a_changed_vote_does_not_redirect_the_next_vote(page, server, forum):
    open_consultation(server, forum)
    start_voting(page, forum)
    click_button(page, "Agree")
    click_link(page, "My votes")
    held_routes = []
    page.route("**/votes", lambda route: held_routes.append(route), times=1)
    click_button(page.locator("#own-votes"), "Pass")
    click_link(page, "Vote")
    expect(page.locator("#ballot")).to_be_visible()
    shown_text = page.locator("#statement").inner_text()
    progress = {"statement": {"id": "unseen", "text": "Unseen"}, "answered": 1, "total": 3, "closed": False}
    held_routes.pop().fulfill(json=progress)
    expect(page.locator("#own-votes")).to_contain_text("Saved: Pass.")
    click_button(page, "Disagree")
    expect_text(page, "Saved: Disagree.")
    assert (shown_text, -1) in read_export(forum)["votes"].select("text", "vote").rows()


def test_markup_stays_text_on_every_page(page, server, forum):
    open_consultation(server, forum, 0)
    update_consultation(forum, title=MARKUP_TEXT, description=MARKUP_TEXT, shows_results=True)
    author = join_consultation(forum)
    item_id = submit_statement(forum, author, MARKUP_TEXT)
    moderate_statements(forum, "approve", item_id)
    submit_statement(forum, author, f"{MARKUP_TEXT} again")
    post_votes(forum, [{"voter": voter, "item": item_id, "vote": 1} for voter in range(9)])
    refit_forum(forum)
    start_voting(page, forum)
    expect(page.locator("#statement")).to_have_text(MARKUP_TEXT)
    click_button(page, "Agree")
    expect_text(page, "Thank you!")
    for link_name, selector in [("My votes", "#own-votes"), ("Results", "#results-supported")]:
        click_link(page, link_name)
        expect(page.locator(f"{selector} .statement")).to_have_text(MARKUP_TEXT)
    assert_accessible(page, "participant-results-without-camps", [PHONE_WIDTH])
    sign_in(page, server.base_url.join(f"/organise/{forum.name}"))
    for path in ("/statements", "/statements?list=published", "/results", "/settings", "/poster"):
        page.goto(str(server.base_url.join(f"/organise/{forum.name}{path}")))
        assert page.locator("h1").inner_text() == MARKUP_TEXT
        assert all(MARKUP_TEXT in text for text in page.locator(".statement, .similar").all_inner_texts())
        assert page.locator("img[src=x]").count() == 0
    assert "<img src=x" not in call_organiser_route(forum, "GET", "/report").raise_for_status().text


def test_translation_replaces_every_word_and_the_page_stays_under_100_kb(page, server, forum):
    open_consultation(server, forum, 0)
    catalogue = {key: re.sub(r"[A-Za-z](?!\w*\})", "ש", text) for key, text in DEFAULT_CATALOGUE.items()}
    catalogue |= {"language": "he", "direction": "rtl"}
    unused_bytes = MAX_CATALOGUE_BYTES - len(json.dumps(catalogue, ensure_ascii=False).encode())
    padded_keys = [key for key in catalogue if key.startswith(("welcome", "erase", "results", "add"))]
    for key in padded_keys:  # these are both in the HTML and in the script's data
        catalogue[key] += "ש" * (unused_bytes // len(padded_keys) // 2)
    update_consultation(
        forum, title="כיכר", description="כיכר " * 200, catalogue=catalogue, shows_results=True
    )
    call_organiser_route(forum, "POST", "/statements", statements="יותר עצים").raise_for_status()
    start_voting(page, forum)
    assert_accessible(page, "participant-translated", [PHONE_WIDTH])
    page.locator("#ballot button").first.click()
    expect(page.locator("#finished")).to_be_visible()
    for view_id in ("add", "mine", "results"):
        page.locator(f"#tabs [href='#{view_id}']").click()
        expect(page.locator(f"#{view_id}")).to_be_visible()
    assert re.findall("[A-Za-z]+", "".join(page.locator("header, main").all_text_contents())) == []
    assert page.evaluate("[document.documentElement.lang, document.dir]") == ["he", "rtl"]
    sizes = page.evaluate("performance.getEntries().map((entry) => entry.decodedBodySize ?? 0)")
    assert MAX_CATALOGUE_BYTES < sum(sizes) < 100_000


def test_long_labels_leave_every_vote_button_on_a_small_screen(page, server, forum):
    open_consultation(server, forum)
    labels = {f"tab_{name}": f"Abstimmungsübersicht {name}" for name in ("vote", "add", "mine", "results")}
    labels |= {"agree": "Einverstanden", "disagree": "Nicht einverstanden", "pass": "Stimmenthaltung"}
    update_consultation(forum, title=TITLE, description=QUESTION, catalogue=labels, shows_results=True)
    page.set_viewport_size({"width": PHONE_WIDTH, "height": 640})
    start_voting(page, forum)
    page.evaluate("scrollTo(0, 0)")
    expect(page.locator("#ballot button").last).to_be_in_viewport(ratio=1)
    assert_accessible(page, "participant-long-labels", [PHONE_WIDTH])
    page.evaluate("location.hash = 'results'")
    expect(page.locator("#tabs a").last).to_be_in_viewport(ratio=0.99)


@on_desktop
def test_organiser_creates_moderates_closes_and_downloads(page, tmp_path):
    with run_server_thread(f"sqlite:///{tmp_path / 'troth.db'}") as server:
        page.goto(str(server.base_url))
        page.get_by_label("Token").fill("wrong")
        click_button(page, "Sign in")
        expect(page.get_by_role("alert")).to_have_text("That is not this server's token.")
        assert_accessible(page, "organiser-sign-in")
        sign_in(page, server.base_url)
        assert_accessible(page, "organiser-home-empty")
        click_link(page, "New consultation")
        page.get_by_label("Title").fill(TITLE)
        page.get_by_label("Question").fill(QUESTION)
        page.get_by_label("First statements").fill("Put benches in the shade\nKeep the fountain running")
        assert_accessible(page, "organiser-create")
        click_button(page, "Create draft")
        expect_text(page, "This is a draft")
        assert_accessible(page, "organiser-draft")
        link = page.locator("#link").inner_text()
        assert page.request.get(link).status == 404
        click_button(page, "Open the consultation")
        expect_text(page, "Anyone with the link can vote")
        assert page.request.get(link).status == 200
        with open_forum(server, link.rpartition("/")[2]) as forum:
            post_votes(forum, generate_town_votes().to_dicts())
            refit_forum(forum)
            moderate_in_browser(page, forum)
            close_and_download_in_browser(page)
            change_settings_in_browser(page, link)
        assert page.request.get(link).status == 404
        click_button(page, "Sign out")
        expect(page.get_by_label("Token")).to_be_visible()


def moderate_in_browser(page, forum):
    author = join_consultation(forum)
    for text in ("We need more shaded benches", "Buy cheap watches", "Hold a market on Saturdays"):
        submit_statement(forum, author, text)
    click_link(page, "All consultations")
    expect_text(page, "3 statements waiting")
    assert_accessible(page, "organiser-home")
    click_link(page, TITLE)
    assert_accessible(page, "organiser-overview")
    click_link(page, "Make a poster")
    assert_accessible(page, "organiser-poster")
    page.go_back()
    click_link(page, "waiting for approval")
    expect_text(page, "Similar to a published statement: Put benches in the shade")
    assert_accessible(page, "organiser-pending")
    rows = page.locator(".rows > li")
    click_button(rows.filter(has_text="watches"), "Reject")
    expect(rows.filter(has_text="Saturdays")).to_be_focused()
    click_button(rows.filter(has_text="Saturdays"), "Approve")
    click_link(page, "Published (27)")
    click_button(rows.filter(has_text="fountain"), "Hide")
    expect_text(page, "Hidden (1)")
    page.get_by_label("New statements").fill("Repair the colck")
    click_button(page, "Publish")
    expect(rows.first).to_contain_text("Repair the colck")
    rows.first.get_by_text("Correct a typo").click()
    rows.first.get_by_label("Corrected wording").fill("Repair the clock")
    assert_accessible(page, "organiser-published")
    click_button(rows.first, "Save correction")
    expect(rows.first.locator(".statement")).to_have_text("Repair the clock")
    expected_history = {"published": ["Hold a market on Saturdays"], "pending": 1, "unpublished": 1}
    assert get_json(author, "/history") == {"votes": []} | expected_history


def close_and_download_in_browser(page):
    click_link(page, "Overview")
    click_button(page, "Close the consultation")
    assert_accessible(page, "organiser-confirm")
    click_button(page.get_by_role("dialog"), "Close the consultation")
    click_link(page, "See the results")
    expect_text(page, "2 opinion groups")
    expect(page.get_by_text("Later changes are not counted")).to_have_count(0)
    assert_accessible(page, "organiser-results")
    report = download_file(page, "link", "Download report").decode()
    assert TITLE in report and "Light the path by the school" in report
    with zipfile.ZipFile(io.BytesIO(download_file(page, "link", "Download data"))) as archive:
        assert archive.namelist() == ["votes.csv", "items.csv", "settings.json", "README.txt"]


def change_settings_in_browser(page, link):
    click_link(page, "Settings")
    catalogue = json.loads(download_file(page, "link", "download the wording"))
    for content, expected_text in [
        (b"{,}", "not valid JSON"),
        ('{"start": "Démarrer"}'.encode("cp1252"), "not UTF-8"),
        (json.dumps(catalogue | {"language": "fr", "start": "Commencer"}).encode("utf-8-sig"), "“fr”"),
    ]:
        file = {"name": "wording.json", "mimeType": "application/json", "buffer": content}
        page.get_by_label("Edited file").set_input_files(file)
        click_button(page, "Upload wording")
        expect_text(page, expected_text)
    assert ">Commencer</button>" in page.request.get(link).text()
    assert_accessible(page, "organiser-settings")
    click_button(page, "Delete consultation")
    click_button(page.get_by_role("dialog"), "Delete consultation")
    expect_text(page, "Find out what people agree on")


def test_organiser_downloads_invitations(page, server, forum):
    open_consultation(server, forum)
    sign_in(page, server.base_url.join(f"/organise/{forum.name}/invitations"))
    page.get_by_label("Number of people").fill("3")
    _, *links = download_file(page, "button", "Create and download links").decode().split()
    expect_text(page, "Only invited people can take part")
    assert_accessible(page, "organiser-invitations")
    participants = [join_consultation(forum, link.partition("=")[2]) for link in links]
    assert (
        len({participant.cookies["troth_participant"].partition(".")[0] for participant in participants}) == 3
    )


def test_printed_results_include_the_latest_vote(page, server, forum):
    open_consultation(server, forum)
    post_votes(forum, [{"voter": "early", "item": "i0", "vote": 1}])
    sign_in(page, server.base_url.join(f"/organise/{forum.name}/results"))
    page.evaluate("() => { window.print = () => { window.printedText = document.body.innerText; }; }")
    post_votes(forum, [{"voter": "late", "item": "i0", "vote": 1}])
    click_button(page, "Print this page")
    assert "from 2 participants" in page.wait_for_function("() => window.printedText").json_value()


def test_organiser_settles_a_contested_result(page, server, forum):
    open_consultation(server, forum, 0)
    simulation = troth.simulate("sockpuppets-45", voters=300, items=100)
    post_votes(forum, simulation.votes.select("voter", "item", "vote").to_dicts())
    items_to_label = refit_forum(forum).public_fit.items_to_label
    quality_by_item = {
        str(item): quality for item, quality in simulation.items.select("item", "quality").rows()
    }
    sign_in(page, server.base_url.join(f"/organise/{forum.name}/results"))
    expect_text(page, "This result is contested")
    assert_accessible(page, "organiser-contested", [PHONE_WIDTH])
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")  # no polls
    for item_id in items_to_label:
        row = page.locator(".contested li").filter(has=page.get_by_text(item_id, exact=True))
        click_button(row, "Good" if quality_by_item[item_id] > 0 else "Bad")
        expect(row).to_have_count(0)
    expect_text(page, "You have judged every statement")
    expect(page.get_by_role("button", name="Everyone is real")).to_have_count(0)
    page.mouse.move(0, 0)
    page.evaluate("delete document.hidden")
    expect(page.locator(".contested")).to_have_count(0)
    expect(page.get_by_role("button", name="Undo")).to_have_count(len(items_to_label))
