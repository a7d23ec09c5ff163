"""The wording of a status that does not cover every camp."""

import polars as pl

import troth
from tests.support import report_results
from tests.support.report_lookup import get_data_table, get_section
from troth.cli.demo_data import generate_town_votes


def test_small_group_is_not_claimed_as_support_and_names_no_axis():
    town_ranking = report_results.get_town_ranking()
    top_item = town_ranking.items["item"][0]
    outlier = town_ranking.voters.sort("polarity_1")["voter"][-1]
    votes = generate_town_votes().filter((pl.col("voter") != outlier) | (pl.col("item") != top_item))
    votes = pl.concat(
        [votes, votes.filter(item=top_item).head(1).with_columns(voter=pl.lit(outlier), vote=-1)],
        how="vertical_relaxed",
    )
    groups = {
        voter: f"Party {camp}" for voter, camp in town_ranking.voters["voter", "camp"].drop_nulls().rows()
    }
    ranking = troth.rank(votes, groups=groups | {outlier: "Independent"})
    reasons = get_data_table(ranking, "Items").details.get_tables(pl.Series([top_item]))["Why"]
    for text in (
        str(ranking.explain(top_item)),
        str(ranking.explain(top_item, votes=votes)),
        reasons["why"][0],
    ):
        assert "Every group of 5 or more voters is clearly for it." in text
    assert "every group of 5 or more" in get_section(ranking, "Common ground").text
    assert ranking._compose_report().lay_summary.sections[0].blocks[0].header[2:] == ["Party 1", "Party 2"]
    axis_title = ranking.figure("items").layout.xaxis.title.text
    assert "Party 1" in axis_title and "Party 2" in axis_title


def test_item_in_one_part_of_a_forum_is_not_said_to_have_every_camp():
    votes = generate_town_votes()
    ranking = troth.rank(pl.concat([votes, votes.with_columns(pl.col("voter", "item") + "-other")]))
    explanation = str(ranking.explain(ranking.items.filter(status="supported")["item"][0]))
    assert "The camps in its part of the forum are clearly for it." in explanation
    assert "Every camp" not in explanation
