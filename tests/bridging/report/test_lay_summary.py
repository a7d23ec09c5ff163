"""The summary that opens a ranking's report."""

import re
from collections import Counter
from dataclasses import replace
from datetime import date

import polars as pl
import pytest

import troth
from tests.support import report_results
from troth.bridging.report.lay_summary import _describe_ungrouped_cause
from troth.cli.demo_data import generate_town_votes


def get_lay_summary(ranking):
    return ranking._compose_report().lay_summary


def write_polis_export(directory, prefix=""):
    """Write the town's votes, of 1 to 3 March 2024, with two rejected comments of which one has no votes."""
    votes = generate_town_votes()
    timestamp = 1_709_294_400_000 + pl.row_index().cast(pl.Int64) % 3 * 86_400_000
    votes.select("vote", timestamp=timestamp, **{"comment-id": "item", "voter-id": "voter"}).write_csv(
        directory / f"{prefix}votes.csv"
    )
    comments = [(*row, -1 if row[0] == "p2" else 1) for row in votes.select("item", "text").unique().rows()]
    pl.DataFrame(
        [*comments, ("p99", "Spam", -1)], ["comment-id", "comment-body", "moderated"], orient="row"
    ).write_csv(directory / f"{prefix}comments.csv")
    summary_text = (
        'Topic,Our <town>\nviews,9\nconversation-description,"What next,\nand [why](https://example.org)?"\n'
    )
    (directory / f"{prefix}summary.csv").write_text(summary_text)


@pytest.mark.parametrize(
    ("prefix", "input_name"), [("", ""), ("2025-01-06-1001-abc-", "2025-01-06-1001-abc-votes.csv")]
)
def test_title_description_dates_and_moderation_come_from_a_polis_export(tmp_path, prefix, input_name):
    write_polis_export(tmp_path, prefix)
    summary = get_lay_summary(troth.rank(tmp_path / input_name))
    assert (summary.title, summary.question) == ("Our <town>", "")
    assert summary.facts["Organiser's note"] == "“What next, and why?”"
    assert summary.facts["Period"] == "Votes were cast from 1 March 2024 to 3 March 2024."
    assert str(date.today().year) in summary.facts["Report date"]
    assert summary.facts["Statements"] == "23 are covered here. Left out: 2 removed by moderators."


def test_arguments_replace_the_heading_of_an_export_for_any_method(tmp_path):
    write_polis_export(tmp_path)
    ranking = troth.load(
        troth.rank(tmp_path, "mean", title="Parking", question="Where?").save(tmp_path / "out")
    )
    summary = get_lay_summary(ranking)
    assert (summary.title, summary.question, summary.sections) == ("Parking", "Where?", ())
    assert "Organiser's note" not in summary.facts
    with pytest.raises(troth.InputError, match="title= must be text"):
        troth.rank(tmp_path, title=7)


def test_row_numbers_in_a_time_column_are_not_dates():
    assert "vote_dates" not in troth.rank(generate_town_votes().with_row_index("time"), "mean").summary


def test_each_list_has_its_status_and_the_counted_votes():
    ranking = report_results.get_town_ranking()
    votes = generate_town_votes().join(ranking.voters.select("voter", "camp"), "voter")
    vote_counts = Counter(votes.select("text", "camp", "vote").rows())
    sections = get_lay_summary(ranking).sections
    for section, status in zip(sections, ("supported", "rejected", "divisive"), strict=False):
        texts = ranking.items.filter(status=status)["text"]
        assert f" {len(texts)} statement" in section.text
        [table] = section.blocks
        for row in table.rows:
            assert row.text in texts
            for bar, camps in zip(row.bars, ((1, 2), (1,), (2,)), strict=True):
                up_count, down_count = (
                    sum(vote_counts[row.text, camp, vote] for camp in camps) for vote in (1, -1)
                )
                assert bar.note == f"{up_count} of {up_count + down_count}"
                assert bar.share == up_count / (up_count + down_count)


@pytest.mark.parametrize("name", ["bridge", "contested", "groups", "likes"])
def test_summary_has_no_technical_terms_or_options(name):
    page = report_results.RESULT_FACTORIES[name]().page()
    html = page[page.index('<div class="summary"') : page.index("The appendix has the method")]
    text = re.sub("<[^>]*>", " ", html)
    assert not re.findall(r"\b(?:[Cc]amps?|items?|score|entropy|basis|polarity|anchors?|feed)\b|--\w", text)
    assert ("not final" in text) == (name == "contested")


def test_lists_report_the_votes_and_no_attitude():
    votes = [(voter, item, vote) for voter in range(40) for item, vote in (("I walk", 1), ("I drive", -1))]
    sections = get_lay_summary(troth.rank(votes)).sections
    assert [(section.title, section.text) for section in sections] == [
        ("Where people agree", "A clear majority agreed with 1 statement."),
        ("Statements that most people disagreed with", "A clear majority disagreed with 1 statement."),
    ]


def test_templated_statements_are_listed_in_rank_order():
    ranking = troth.rank(
        generate_town_votes().with_columns(text=pl.format("Proposal {} (good)", pl.col("item").str.slice(1)))
    )
    [table] = get_lay_summary(ranking).sections[0].blocks
    expected_texts = ranking.items.filter(status="supported")["text"].head(7).to_list()
    assert [row.text for row in table.rows] == expected_texts


def test_empty_list_says_that_there_is_no_such_statement():
    sections = get_lay_summary(
        troth.rank([(voter, "I walk", 1 if voter else -1) for voter in range(40)])
    ).sections
    assert sections[1].text == "There is no statement that a clear majority disagreed with."


def test_summary_says_why_participants_are_in_no_group():
    votes = generate_town_votes().select("voter", "item", "vote").rows()
    ranking = troth.rank([*votes, ("late 1", "p1", 1), ("late 2", "p1", 0)])
    assert (
        get_lay_summary(ranking)
        .facts["Groups"]
        .endswith(
            "2 participants are in no group, so not in the figures below. "
            "They agreed or disagreed with at most one statement, which is too few to tell their group."
        )
    )


def test_summary_says_that_discounted_accounts_are_in_no_group():
    ranking = report_results.get_town_ranking()
    discounted_voters = ranking.voters.head(3).select("voter")
    voters = ranking.voters.with_columns(pl.when(pl.row_index() >= 3).then("camp"))
    ranking = replace(
        ranking, voters=voters, extras=ranking.extras | {"discounted_voters": discounted_voters}
    )
    assert _describe_ungrouped_cause(ranking) == " They had votes set aside."
