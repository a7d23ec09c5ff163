"""The report pages in Chromium, with WebGL disabled."""

import re
import shutil
from dataclasses import dataclass, replace
from types import MappingProxyType

import polars as pl
import pytest

import troth
from tests.support import report_results
from tests.support.report_results import MARKUP_STRINGS, RESULT_FACTORIES
from troth.base.result import Result
from troth.cli.demo_data import generate_town_votes
from troth.reporting.components import (
    ChartGroup,
    DataTable,
    EntryList,
    ListEntry,
    Report,
    RowDetails,
    Section,
    TextLine,
)
from troth.reporting.render import render_page

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM_PATH is None, reason="There is no chromium on the PATH")

# Viewport widths, in CSS pixels.
DESKTOP_WIDTH = 1200
PHONE_WIDTH = 360
A4_WIDTH = 688


@dataclass(frozen=True)
class StubResult(Result):
    """A result whose report contains only `blocks`."""

    blocks: list
    summary = MappingProxyType({"job": "test"})

    def _build_report(self):
        return Report("Test", "Headline", "", [], [Section("All", "", self.blocks)])


def combine_reports(*results, chart_names):
    """Combine the blocks of `results`, keeping only the named charts, because drawing is slow."""
    reports = [result._compose_report() for result in results]
    other_blocks = [
        block for report in reports for block in report.blocks if not isinstance(block, ChartGroup)
    ]
    return StubResult(
        [
            ChartGroup([chart for report in reports for chart in report.charts if chart.name in chart_names]),
            *other_blocks,
        ]
    )


@pytest.fixture(scope="module")
def browser_page():
    """Yield a page that all tests share, and a list of its console messages, errors and request URLs."""
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=CHROMIUM_PATH, args=["--disable-3d-apis", "--disable-gpu"]
        )
        page = browser.new_page()
        events = []
        page.set_default_timeout(120_000)
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", lambda error: events.append(str(error)))
        page.on("request", lambda request: events.append(request.url))
        yield page, events
        browser.close()


@pytest.fixture
def open_report(browser_page, tmp_path):
    """Yield a function that opens a result's report and returns the page.

    A console message, a network request, horizontal overflow, or an empty chart or table fails the test.
    """
    page, events = browser_page
    path = tmp_path / "report.html"
    events.clear()

    def open_report(result, width=DESKTOP_WIDTH):
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(result.report(path).as_uri())
        if page.locator(".plot").count():
            page.wait_for_selector("body[data-drawn]")
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator(".plot:not(:has(.trace, .hm, canvas)), .listing:not(:has(td))").count() == 0
        return page

    yield open_report
    assert [event for event in events if not event.startswith((path.as_uri(), "data:"))] == []


def locate_table(page, title):
    return page.locator(f".listing[data-title='{title}']")


def get_column_texts(table, title):
    column_index = table.locator("th").all_text_contents().index(title)
    return table.locator(f"td:nth-child({column_index + 1})").all_text_contents()


def collect_hover_texts(page, figure_selector):
    """Hover over each marker of the figure, and return the hover texts."""
    page.locator(figure_selector).scroll_into_view_if_needed()
    labels = []
    for marker in page.locator(f"{figure_selector} .point").all():
        box = marker.bounding_box()
        page.mouse.move(0, 0)
        page.wait_for_selector(".hovertext", state="detached")
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        page.wait_for_selector(".hovertext")
        labels.append(" ".join(page.locator(".hovertext .line").all_text_contents()))
    return labels


def assert_markup_not_interpreted(page):
    """Assert that no string of MARKUP_STRINGS ran a script or created an element."""
    assert page.evaluate("window.ran") is None
    assert page.locator("img, svg a, a[href='x']").count() == 0


def test_stress_and_comparison_charts_fit_a_phone_viewport(open_report):
    chart_names = ("brigade", "scores_entropy-2", "accuracy", "calibration", "agreement")
    page = open_report(
        combine_reports(
            report_results.get_stress_result(),
            report_results.get_vote_comparison(),
            report_results.get_claim_comparison(),
            chart_names=chart_names,
        ),
        PHONE_WIDTH,
    )
    assert page.locator(".plot").count() == len(chart_names) + 1  # both comparisons have an agreement


def test_contested_page_offers_the_anchor_file_for_download(open_report):
    ranking = RESULT_FACTORIES["contested"]()
    page = open_report(combine_reports(ranking, chart_names=[]), PHONE_WIDTH)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename in page.locator("pre").last.inner_text()
    assert set(pl.read_csv(download.value.path())["item"]) == set(ranking.tables["to_label"]["item"])


def test_answer_and_source_rows_expand_to_their_details(open_report):
    result = report_results.get_copying_resolution()
    page = open_report(combine_reports(result, chart_names=["copying", "certainty"]), PHONE_WIDTH)
    table = locate_table(page, "Answers")
    object_id = get_column_texts(table, "Object")[0]
    table.get_by_role("button", name="Details").first.click()
    assert table.locator(".opens td").evaluate_all(
        "cells => cells.every(td => td.scrollWidth <= td.offsetWidth)"
    )
    claim_table = table.locator(".details table").last
    expected_claims = result.claims.filter(object=object_id)
    assert set(
        zip(get_column_texts(claim_table, "Source"), get_column_texts(claim_table, "Value"), strict=True)
    ) == set(expected_claims["source", "value"].rows())
    assert list(map(float, get_column_texts(claim_table, "Weight"))) == pytest.approx(
        sorted(expected_claims["weight"])[::-1], abs=0.002
    )

    table = locate_table(page, "Sources")
    least_trusted = result.sources.row(-1, named=True)
    assert get_column_texts(table, "Source")[0] == least_trusted["source"]
    table.get_by_role("button", name="Details").first.click()
    assert get_column_texts(table.locator(".details table").first, "Claims") == [str(least_trusted["claims"])]


def test_cells_show_booleans_and_do_not_round_shares_to_0_or_100_percent(open_report):
    frame = pl.DataFrame(
        {"probability": [0, 1e-4, 0.9999, 1], "accepted": [False, None, True, True]}, strict=False
    )
    table = locate_table(open_report(StubResult([DataTable("Parts", frame)])), "Parts")
    assert get_column_texts(table, "Probability") == ["0.0%", "<0.1%", ">99.9%", "100.0%"]
    assert get_column_texts(table, "Accepted") == ["no", "", "yes", "yes"]


def test_ranking_page_works_on_screen_and_in_print(open_report):
    page = open_report(report_results.get_town_ranking())
    assert_camps_and_counts(page)
    assert_print_layout(page)
    assert_search_sorting_and_pagination(page)


def test_long_table_of_texts_prints_its_first_page_and_says_so(open_report):
    table = DataTable("Items", pl.DataFrame({"text": [f"Statement {index}" for index in range(101)]}))
    page = open_report(StubResult([table]))
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert len(get_column_texts(locate_table(page, "Items"), "Text")) == 10
    assert "1 to 10 of 101. The other rows" in page.locator(".pager span").inner_text()


def assert_camps_and_counts(page):
    ranking = report_results.get_town_ranking()
    assert page.locator("#section-1 .status").all_text_contents() == ["supported"] * len(
        ranking.items.filter(status="supported")
    )
    for card in page.locator(".cards article").all():
        assert re.search(r"it alone votes for\n.+\n\d+% for \(\d+ of \d+\)", card.inner_text(), re.IGNORECASE)
    table = locate_table(page, "Items")
    table.get_by_role("button", name="Details").first.click()
    counts = ranking.counts.filter(item=ranking.items["item"][0])
    for title, name in {"For": "votes_for", "Against": "votes_against", "Skipped": "passes"}.items():
        assert (
            get_column_texts(table.locator(".details table"), title) == counts[name].cast(pl.String).to_list()
        )


def assert_print_layout(page):
    """Assert that printing includes all rows, and that nothing is wider than A4."""
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_WIDTH, "height": 900})
    assert len(get_column_texts(locate_table(page, "Items"), "Text")) == len(
        report_results.get_town_ranking().items
    )
    right_edges = page.locator("table, .main-svg").evaluate_all(
        "elements => elements.map(element => element.getBoundingClientRect().right)"
    )
    assert max(right_edges) <= A4_WIDTH + 1
    page.emulate_media(media="null")
    page.set_viewport_size({"width": DESKTOP_WIDTH, "height": 900})
    page.evaluate("dispatchEvent(new Event('afterprint'))")


def assert_search_sorting_and_pagination(page):
    items = report_results.get_town_ranking().items
    table = locate_table(page, "Items")
    assert get_column_texts(table, "Text") == items["text"].head(10).to_list()
    table.get_by_role("button", name="Next").click()
    assert get_column_texts(table, "Text") == items["text"].slice(10, 10).to_list()

    table.get_by_role("button", name="Votes", exact=True).click()
    assert get_column_texts(table, "Votes") == [
        str(votes) for votes in items["votes"].sort(descending=True).head(10)
    ]
    table.get_by_role("button", name="Score").click(click_count=2)
    assert get_column_texts(table, "Text") == items["text"].reverse().head(10).to_list()
    table.get_by_role("button", name="Item").click()
    assert get_column_texts(table, "Item") == [f"p{number}" for number in range(1, 11)]

    table.get_by_role("searchbox").fill("BRIDGE lane")
    assert get_column_texts(table, "Text") == [
        "Add a lane for cars on the bridge",
        "Build a protected bike lane on the bridge",
    ]
    table.get_by_role("searchbox").fill("(.*")
    assert get_column_texts(table, "Text") == []
    assert "No rows match" in table.inner_text()


def test_summary_with_four_groups_and_long_texts_prints_on_two_pages(open_report):
    voters = report_results.get_town_ranking().voters.drop_nulls("camp")
    group_names = pl.format("A long name {} {}", "camp", pl.row_index() % 2)
    ranking = troth.rank(generate_town_votes(), groups=voters.select("voter", group=group_names))
    texts = [
        f"{text} " + " ".join(f"word{row}x{index}" for index in range(60))
        for row, text in enumerate(ranking.items["text"])
    ]
    summary = ranking.summary | {"title": "A long title " * 20, "question": "A long question? " * 50}
    ranking = replace(ranking, items=ranking.items.with_columns(text=pl.Series(texts)), summary=summary)
    report = replace(ranking._compose_report(), sections=[])
    page = open_report(StubResult([]))
    page.set_content(render_page(report))
    page.evaluate("window.print = () => {}")
    page.get_by_role("button", name="Print the summary only").click()
    assert len(re.findall(rb"/Type /Page\b", page.pdf(prefer_css_page_size=True))) == 2


def test_long_ids_stay_exact_and_values_sort_as_numbers(open_report):
    ids = [2**62 + step for step in range(4)]
    claims = pl.DataFrame({"source": "s", "object": ids, "value": [10.5, -2.0, 9.0, -10.0]})
    table = locate_table(
        open_report(StubResult([DataTable("Answers", claims.select("object", answer="value"))])), "Answers"
    )
    assert get_column_texts(table, "Object") == list(map(str, ids))
    table.get_by_role("button", name="Answer", exact=True).click()
    assert get_column_texts(table, "Answer") == ["-10", "-2", "9", "10.5"]


def test_markup_in_a_ranking_is_displayed_literally(open_report):
    page = open_report(combine_reports(report_results.get_markup_ranking(), chart_names=["items", "voters"]))
    assert set(page.locator(".entries p, .cards li bdi").all_text_contents()) == set(MARKUP_STRINGS)
    assert set(page.locator("#figure-voters .legend span").all_text_contents()) == {"●<b>&amp;", "■$x^2$"}
    table = locate_table(page, "Items")
    assert set(MARKUP_STRINGS) <= set(get_column_texts(table, "Item")) & set(get_column_texts(table, "Text"))
    assert {label.split(" Score ")[0] for label in collect_hover_texts(page, "#figure-items")} == set(
        MARKUP_STRINGS
    )
    assert_markup_not_interpreted(page)


def test_markup_in_a_resolution_is_displayed_literally(open_report):
    page = open_report(
        combine_reports(report_results.get_markup_resolution(), chart_names=["sources", "confusion_1"])
    )
    assert set(get_column_texts(locate_table(page, "Sources"), "Source")) == set(MARKUP_STRINGS)
    assert {label.split(" Trust ")[0] for label in collect_hover_texts(page, "#figure-sources")} == set(
        MARKUP_STRINGS
    )
    ticks = page.locator("#figure-sources .ytick, #figure-confusion_1 .xtick").all_text_contents()
    assert len(ticks) == 2 * len(MARKUP_STRINGS)
    assert all(any(text.startswith(tick.removesuffix("…")) for text in MARKUP_STRINGS) for tick in ticks)
    assert_markup_not_interpreted(page)


@pytest.mark.parametrize("coordinates", [("start", "end"), ("x1", "y1", "x2", "y2")])
def test_object_row_expands_to_a_drawing_of_each_source(open_report, coordinates):
    sources = ["<b>&amp;", "$x^2$", "%{x}"]
    corner = (0, 50) if len(coordinates) == 2 else (0, 0, 50, 50)
    rows = [
        {"source": source, "object": f"o{index}"}
        | {name: 10 * index + offset + value for name, value in zip(coordinates, corner, strict=True)}
        for offset, source in enumerate(sources)
        for index in range(9)
    ]
    page = open_report(combine_reports(troth.resolve(rows), chart_names=["sources"]), PHONE_WIDTH)
    table = locate_table(page, "Every object")
    table.get_by_role("searchbox").fill("o8")
    table.get_by_role("button", name="Details").click()
    chart = table.locator(".row-chart:has(.trace)")
    assert chart.evaluate("chart => chart.data.slice(1).map(trace => trace.x[0]).sort()") == [80, 81, 82]
    assert set(sources) <= set(chart.locator(".legendtext, .ytick").all_text_contents())
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE_WIDTH


def test_3d_chart_draws_and_rotates_without_webgl(open_report):
    page = open_report(
        combine_reports(report_results.get_town_ranking("entropy", 3), chart_names=["voters_3d"]), PHONE_WIDTH
    )
    assert page.evaluate("document.createElement('canvas').getContext('webgl')") is None
    canvas = page.locator("#figure-voters_3d canvas")

    def capture_canvas():
        return canvas.evaluate("canvas => canvas.toDataURL()")

    canvas.hover()
    initial_image = capture_canvas()
    assert len(initial_image) > 20_000  # an empty canvas has about a fifth of that length
    page.mouse.down()
    canvas.hover(position={"x": 60, "y": 60})
    page.mouse.up()
    dragged_image = capture_canvas()
    canvas.press("ArrowLeft")
    assert len({initial_image, dragged_image, capture_canvas()}) == 3


ITEM_TABLE = pl.DataFrame(
    {
        "item": [f"{index}7" if index else "7" for index in range(29, -1, -1)],
        "text": [
            *["Keep the library open on more evenings of the week"] * 28,
            "We don’t support it",
            "Plant trees",
        ],
        "status": "supported",
        **dict.fromkeys(("score", "low", "high", "approval_1", "approval_2"), 0.5),
        "votes": 3,
    }
)


def test_search_ranks_an_exact_id_before_a_text_match(open_report):
    table = locate_table(open_report(StubResult([DataTable("Items", ITEM_TABLE)])), "Items")
    for query, expected_first_item in (("7", "7"), ("support", "17"), ("don't", "17"), ("DON’T", "17")):
        table.get_by_role("searchbox").fill(query)
        assert get_column_texts(table, "Item")[0] == expected_first_item
    table.get_by_role("searchbox").fill("support")
    table.get_by_role("button", name="Item", exact=True).click()
    assert get_column_texts(table, "Item")[:3] == ["7", "17", "27"]


def test_row_fits_a_phone_viewport_and_pagination_scrolls_to_the_table(open_report):
    page = open_report(
        StubResult([DataTable("Items", ITEM_TABLE), DataTable("More", ITEM_TABLE)]), PHONE_WIDTH
    )
    table = locate_table(page, "Items")
    table.get_by_role("button", name="Next").click()
    for cell in table.locator("tbody tr").first.locator("td").all():
        box = cell.bounding_box()
        assert box["x"] + box["width"] <= PHONE_WIDTH
        assert 0 < box["y"] < 400


def test_similar_items_are_displayed_literally_below_their_entry(open_report):
    entry = ListEntry(
        "1", "Cheaper internet", similar_items=[TextLine(text, "place 2") for text in MARKUP_STRINGS]
    )
    page = open_report(StubResult([EntryList([entry])]), PHONE_WIDTH)
    assert page.locator(".alike bdi").all_text_contents() == MARKUP_STRINGS
    assert page.locator(".alike").bounding_box()["y"] > page.locator(".what").bounding_box()["y"]
    assert_markup_not_interpreted(page)


def test_row_expands_to_its_own_details_after_sorting(open_report, monkeypatch):
    def get_tables(ids):
        rows = [(item_id, f"<b>{index} of {item_id}", index / 2) for item_id in ids for index in range(3)]
        claims = pl.DataFrame(rows, ["item", "source", "weight"], orient="row")
        return {"Why": ids.to_frame().with_columns(why="Because of " + ids), "Claims": claims}

    monkeypatch.setattr("troth.reporting.data_table.MAX_DETAIL_ROWS", 3 * 29)
    table = locate_table(
        open_report(
            StubResult([DataTable("Items", ITEM_TABLE, details=RowDetails("item", get_tables, "votes"))])
        ),
        "Items",
    )
    table.get_by_role("button", name="Item", exact=True).click()
    table.get_by_role("button", name="Details").nth(1).click()
    assert table.locator(".details p").all_text_contents() == ["Because of 17"]
    assert table.locator(".details table td").all_text_contents()[2:4] == ["<b>1 of 17", "0.500"]
    table.get_by_role("button", name="Details").nth(1).click()
    table.get_by_role("button", name="Details").first.click()
    assert "no room" in table.locator(".details").inner_text()


def test_audit_link_scrolls_its_explanation_into_view(open_report):
    page = open_report(RESULT_FACTORIES["audit"](), PHONE_WIDTH)
    link = page.locator(".verdicts a").first
    link.click()
    explanation = page.locator(f"{link.get_attribute('href')} + .lede").bounding_box()
    assert page.locator("nav").bounding_box()["height"] < explanation["y"] < 300
