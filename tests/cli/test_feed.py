"""`troth feed` and `troth explain` with votes that were not in the fit."""

import json

import polars as pl
import pytest
from click.testing import CliRunner

import troth
from troth.cli.app import app
from troth.cli.demo_data import generate_town_votes


@pytest.fixture(scope="module")
def saved_ranking_paths(tmp_path_factory):
    """Return the directory of a ranking without the item p1, and the path of the votes on p1."""
    directory = tmp_path_factory.mktemp("town")
    votes = generate_town_votes()
    troth.rank(votes.filter(pl.col("item") != "p1")).save(directory / "ranking")
    votes.filter(item="p1").write_csv(directory / "new.csv")
    return directory / "ranking", directory / "new.csv"


def get_cli_stdout(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_camp_feed_includes_the_items_of_new_votes(saved_ranking_paths):
    result_directory, new_votes_path = saved_ranking_paths
    ranking = troth.load(result_directory)
    feed_items = json.loads(
        get_cli_stdout("feed", result_directory, "--camp", 2, "--votes", new_votes_path, "--json")
    )["items"]
    assert feed_items == ranking.feed(2, new=ranking.score(new_votes_path)).to_dicts()
    assert len(feed_items) == len(ranking.items) + 1
    assert "The common feed" in get_cli_stdout("feed", result_directory)


def test_explain_counts_each_camps_votes_on_a_new_item(saved_ranking_paths):
    result_directory, new_votes_path = saved_ranking_paths
    ranking = troth.load(result_directory)
    output = json.loads(
        get_cli_stdout("explain", result_directory, "p1", "--votes", new_votes_path, "--json")
    )
    expected_counts = (
        pl.read_csv(new_votes_path).join(ranking.voters, on="voter").drop_nulls("camp")["camp"].value_counts()
    )
    assert {camp["camp"]: camp["votes"] for camp in output["camps"]} == dict(expected_counts.rows())
    assert output["summary"]["score"] == ranking.score(new_votes_path)["score"].item()
    assert f"of {len(ranking.items) + 1}." in output["summary"]["reasons"][0]


def test_fitted_item_is_explained_by_the_new_votes(saved_ranking_paths):
    ranking = troth.load(saved_ranking_paths[0])
    explanation = ranking.explain("p2", votes=generate_town_votes().filter(item="p2").head(7))
    assert explanation.summary["votes"] == 7
    assert f"of {len(ranking.items)}." in explanation.reasons[0]
