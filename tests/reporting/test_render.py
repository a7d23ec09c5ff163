"""The rendered page and notebook view: size, privacy, escaping and degenerate results."""

import html
import json
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import troth
from tests.support import report_results
from tests.support.report_results import MARKUP_STRINGS, RESULT_FACTORIES
from tests.support.samples import sample_claims, sample_votes
from troth.base.result import Result
from troth.bridging.methods.registry import METHODS as RANKERS
from troth.cli.demo_data import generate_town_votes
from troth.reporting import plots
from troth.reporting.components import DataTable
from troth.reporting.data_table import serialize_table
from troth.reporting.formatting import truncate_text
from troth.truth.kinds.registry import KINDS
from troth.truth.kinds.registry import METHOD_KINDS as RESOLVERS

DEGENERATE_VOTES = {
    "one vote": [("a", "x", 1)],
    "one voter": [("a", item, vote) for item, vote in zip("xyz", (1, -1, 1), strict=True)],
    "unanimous": [(voter, item, 1) for voter in "abcdefgh" for item in "xyz"],
    "disconnected": [(f"v{index}", f"i{index}", (-1) ** index) for index in range(6)],
    "an item with only passes": sample_votes().with_columns(vote=pl.col("vote") * (pl.col("item") != "i0")),
}
DEGENERATE_CLAIMS = {
    "one claim": [("s", "o", 1)],
    "a tie": [("s", "o", 1), ("t", "o", 2)],
    "unanimous": [(source, object_id, 7) for source in "stu" for object_id in range(30)],
    "huge": [("s", "o", 1e100), ("t", "o", -1e100), ("u", "o", 0.0)],
}


def strip_scripts(page):
    """Return `page` without the scripts that follow its main element."""
    return page.partition("</main>")[0]


def assert_renders_valid_values(result):
    """Assert that the page has no NaN, infinity or None, and that the notebook view is not empty."""
    page = strip_scripts(Result.page(result)).partition("</style>")[2]
    assert not re.search(r"\b(nan|NaN|inf|Infinity)\b|\bNone\b(?! found)", page)
    assert result._repr_html_()


@pytest.mark.parametrize("result_type", RESULT_FACTORIES)
def test_small_report_is_under_8_mb_and_has_figures_and_a_notebook_view(result_type, tmp_path):
    result = RESULT_FACTORIES[result_type]()
    assert result.report(tmp_path / "report.html").stat().st_size < 8e6
    assert all(figure.data and figure.layout.title.text for figure in result.figures().values())
    notebook_html = result._repr_html_()
    assert "<table>" in notebook_html and "<script" not in notebook_html and len(notebook_html) < 20_000


@pytest.mark.parametrize("method", RANKERS)
@pytest.mark.parametrize("case", DEGENERATE_VOTES)
def test_ranking_of_degenerate_votes_renders(method, case):
    assert_renders_valid_values(troth.rank(DEGENERATE_VOTES[case], method))


@pytest.mark.parametrize("method", RESOLVERS)
def test_resolution_of_degenerate_claims_renders(method):
    kinds = [kind for kind in RESOLVERS[method] if not KINDS[kind].coordinates]  # these claims have none
    for kind in kinds if method in ("auto", "crh") else kinds[:1]:
        for claims in DEGENERATE_CLAIMS.values():
            assert_renders_valid_values(troth.resolve(claims, method, kind))


@pytest.mark.parametrize("data", [DEGENERATE_VOTES["one vote"], DEGENERATE_VOTES["unanimous"]])
def test_comparison_on_degenerate_data_renders(data):
    assert_renders_valid_values(troth.compare(pl.DataFrame(data, ["voter", "item", "vote"], orient="row")))
    claims = pl.DataFrame(data, ["source", "object", "value"], orient="row")
    assert_renders_valid_values(troth.compare(claims, {"x": 1}))
    assert_renders_valid_values(troth.compare(claims, {"x": 1}, ["mean"], "numbers"))


def test_million_items_fit_in_20_mb_with_a_sampling_note():
    ranking = report_results.get_town_ranking()
    row_indices = np.arange(1_000_000)
    ids = pl.Series(row_indices).cast(pl.String)
    text = pl.lit("<長>" * 500)
    page = Result.page(
        report_results.replace_items(ranking, row_indices * 24 // len(row_indices), item=ids, text=text)
    )
    assert len(page.encode()) < 20e6
    assert "an even sample: 1,500 of the 1,000,000 items" in page
    assert re.search(r"the first [\d,]+ and the last [\d,]+ of 1,000,000 rows", page)


def test_oversized_table_keeps_its_first_and_last_rows():
    serialized = serialize_table(DataTable("", pl.DataFrame({"votes": range(10_000)})), max_bytes=5_000)
    [cells] = json.loads(serialized.columns_json).values()
    assert len(serialized.columns_json) <= 5_000 and (cells[0], cells[-1]) == (0, 9_999)
    assert (
        serialized.sample_note
        and not serialize_table(DataTable("", pl.DataFrame({"votes": range(100)})), 5_000).sample_note
    )


def test_page_contains_no_regular_voter_id_and_no_directory(tmp_path):
    directory = tmp_path / "a-private-folder"
    directory.mkdir()
    for name, votes in {
        "town.csv": generate_town_votes().head(3000),
        "more.csv": generate_town_votes().slice(3000),
    }.items():
        votes.write_csv(directory / name)
    page = strip_scripts(Result.page(troth.rank(directory)))
    assert "town.csv" in page and "a-private-folder" not in page and "resident-" not in page


@pytest.mark.parametrize("file_name", ["", "pets.csv"])
def test_page_contains_the_file_name_but_not_its_directory(tmp_path, file_name):
    directory = tmp_path / "a-private-folder"
    directory.mkdir()
    (directory / "gold.csv").write_text("object,value\np1,cat\n")
    rows = ["source,object,value,note", "ann,p1,cat,", "bo,p1,cat", "cy,p1,cat,too,long"]
    (directory / "pets.csv").write_text("\n".join(rows))
    page = strip_scripts(Result.page(troth.resolve(directory / file_name)))
    assert "<dd>pets.csv</dd>" in page and "a-private-folder" not in page
    assert "first in pets.csv, line 3" in page and "first in pets.csv, line 4" in page
    assert ("gold.csv" in page) == (not file_name)


@pytest.mark.parametrize(
    "get_result",
    [
        report_results.get_town_ranking,
        report_results.get_photo_resolution,
        report_results.get_copying_resolution,
    ],
)
def test_loaded_result_renders_the_same_page(get_result, tmp_path):
    loaded = troth.load(get_result().save(tmp_path / "saved"))
    assert strip_scripts(Result.page(loaded)) == strip_scripts(Result.page(get_result()))


@pytest.mark.parametrize(
    "get_result", [report_results.get_markup_ranking, report_results.get_markup_resolution]
)
def test_markup_is_escaped_in_a_notebook(get_result):
    notebook_html = get_result()._repr_html_()
    assert [text for text in MARKUP_STRINGS if text in notebook_html] == []
    assert all(text in html.unescape(notebook_html) for text in MARKUP_STRINGS)


def test_invalid_arguments_raise_and_write_nothing(tmp_path):
    with pytest.raises(troth.InputError, match=r"name='pie'\. Available figures: items, voters"):
        report_results.get_town_ranking().figure("pie")
    with pytest.raises(troth.InputError, match="only to the result of resolve"):
        report_results.get_town_ranking().report(tmp_path / "report.html", truth={"p1": 1})
    with pytest.raises(troth.InputError, match="None of the objects"):
        troth.resolve(sample_claims()).report(tmp_path / "report.html", truth={"unheard of": "v1"})
    with pytest.raises(troth.OutputError, match="is a folder"):
        report_results.get_town_ranking().report(tmp_path)
    assert list(tmp_path.iterdir()) == []


@given(st.text("<>&$%{}/ab;#\"' \n\u202e\x1b長", max_size=60))
def test_arbitrary_text_round_trips_through_labels_and_tables(text):
    label = plots.format_label(text, 60)
    assert html.unescape(label) == truncate_text(text, 60) and not re.search("[<>$\u202e\x1b]|%{", label)
    assert "<" not in re.sub("</?b>|<br>", "", plots.format_hover_text(text, text))
    serialized = serialize_table(DataTable("", pl.DataFrame({"text": [text]})), 10_000).columns_json
    assert "<" not in serialized and json.loads(serialized) == {":Text": [text]}
