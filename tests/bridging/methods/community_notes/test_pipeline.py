"""The `community-notes` method on a simulated download."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import troth
from tests.support.contracts import assert_identical_tables
from tests.support.notes_downloads import (
    CONTRARIAN,
    DISPUTED_NOTE,
    HOUR_MILLIS,
    LATE_RATER,
    POOR_AUTHOR,
    START_MILLIS,
    simulate_notes_download,
    write_notes_download,
)
from tests.support.report_lookup import get_section

TABLES = simulate_notes_download()


def rank_download(directory, tables, **options):
    return troth.rank(write_notes_download(directory, tables), "community-notes", **options)


def get_row(table, row_id):
    return table.filter(pl.first() == row_id).row(0, named=True)


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    return write_notes_download(tmp_path_factory.mktemp("download"), TABLES)


@pytest.fixture(scope="module")
def ranking(download):
    return troth.rank(download, "community-notes")


def test_statuses_follow_the_notes_types_unless_tags_withhold_one(ranking, download):
    differing_notes = ranking.items.filter(pl.col("core_status") != pl.col("x_core_status"))
    assert DISPUTED_NOTE in differing_notes["item"]
    assert len(differing_notes) <= 3
    assert get_row(ranking.items, DISPUTED_NOTE)["rules"].startswith("GeneralCRH,TagFilter")
    first_fit_items = troth.rank(download, "intercept").items
    assert first_fit_items["core_status"].equals(first_fit_items["x_core_status"])
    assert len(ranking.feed(thread=0)) == 3


def test_contrarians_late_raters_and_poor_authors_are_not_counted(ranking):
    raters = ranking.extras["raters"]
    assert set(raters.filter(~pl.col("counted"))["voter"]) == {CONTRARIAN, LATE_RATER, POOR_AUTHOR}
    assert get_row(raters, CONTRARIAN)["rater_helpfulness"] < 0.2
    assert get_row(raters, LATE_RATER)["valid_ratings"] == 0
    assert get_row(raters, POOR_AUTHOR)["author_balance"] == -5
    assert "no valid rating" in " ".join(ranking.explain(LATE_RATER).reasons)


def test_only_the_first_five_ratings_of_an_old_note_are_valid(tmp_path):
    earlier = pl.col("createdAtMillis") - 160_000_000_000
    old_ranking = rank_download(
        tmp_path, {name: table.with_columns(earlier) for name, table in TABLES.items()}
    )
    assert old_ranking.extras["raters"]["valid_ratings"].sum() == 5 * 30


def test_a_helpful_rating_of_an_abusive_note_costs_its_rater(tmp_path):
    is_abusive = pl.col("noteId") == 1001
    is_supporter = is_abusive & (pl.col("raterParticipantId") == "r7")
    ratings = TABLES["ratings"].with_columns(
        helpfulnessLevel=pl.when(is_supporter).then(pl.lit("HELPFUL")).otherwise("helpfulnessLevel"),
        notHelpfulSpamHarassmentOrAbuse=pl.when(is_abusive)
        .then((~is_supporter).cast(pl.Int64))
        .otherwise("notHelpfulSpamHarassmentOrAbuse"),
    )
    raters = rank_download(tmp_path, TABLES | {"ratings": ratings}).extras["raters"]
    assert get_row(raters, "r7")["rater_helpfulness"] < 0.66 < get_row(raters, "r9")["rater_helpfulness"]


def test_raters_outside_the_core_groups_are_left_out(tmp_path):
    groups = [4] * 45 + [13] * 20 + [0] * 5 + [None] * 5
    enrolment = pl.DataFrame({"participantId": [f"r{index}" for index in range(75)], "modelingGroup": groups})
    core_ranking = rank_download(tmp_path, TABLES | {"userEnrollment": enrolment})
    assert set(core_ranking.voters["voter"]) == {f"r{index}" for index in range(45, 80)}
    assert get_row(core_ranking.items, "1001")["rules"].endswith("OutsideCore")
    assert core_ranking.summary["rules_not_applied"] == []


def test_a_download_of_ratings_alone_names_the_rules_that_were_not_applied(tmp_path):
    bare_ranking = rank_download(tmp_path, {"ratings": TABLES["ratings"].drop("^notHelpful.*$")})
    sentences = " ".join(bare_ranking.summary["rules_not_applied"])
    assert all(name in sentences for name in ("NmCRNH", "TagFilter", "GeneralCRHInertia", "OutsideCore"))
    assert sentences in get_section(bare_ranking, "Beside X's statuses").text
    assert get_row(bare_ranking.items, DISPUTED_NOTE)["core_status"] == "CURRENTLY_RATED_HELPFUL"


def test_explain_gives_the_deciding_rules_and_every_margin(ranking):
    explanation = ranking.explain(DISPUTED_NOTE)
    assert any(reason.startswith("TagFilter: ") for reason in explanation.reasons)
    margin = explanation.tables["rules"].filter(rule="GeneralCRH", measure="intercept")["margin"].item()
    assert margin == pytest.approx(explanation.summary["score"] - 0.4, abs=1e-6)
    assert "GeneralCRH needs: intercept at least 0.4" in " ".join(ranking.explain("1002").reasons)


def test_until_gives_the_statuses_of_that_time(download, tmp_path):
    cutoff = START_MILLIS + 50 * HOUR_MILLIS
    early_ratings = TABLES["ratings"].filter(pl.col("createdAtMillis") <= cutoff)
    early_ranking = troth.rank(download, "community-notes", until=cutoff)
    assert_frame_equal(
        early_ranking.items, rank_download(tmp_path, TABLES | {"ratings": early_ratings}).items
    )
    assert "where it stood" in early_ranking.explain("1004").reasons[-1]


def test_a_saved_ranking_scores_the_download_as_the_fit_did(ranking, download, tmp_path):
    loaded = troth.load(ranking.save(tmp_path / "ranking"))
    assert_identical_tables(ranking, loaded)
    columns = ["item", "score", "core_status", "rules"]
    assert_frame_equal(loaded.score(download).select(columns), ranking.items.select(columns))
    assert (
        loaded.explain("1004", votes=download).tables["rules"].equals(ranking.explain("1004").tables["rules"])
    )


def test_row_order_and_sharding_do_not_affect_a_download(ranking, tmp_path, small_shards):
    shuffled = {name: table.sample(fraction=1, shuffle=True, seed=1) for name, table in TABLES.items()}
    sharded_ranking = rank_download(tmp_path, shuffled)
    for name in ("items", "raters", "note_statistics"):
        assert_frame_equal(sharded_ranking.tables[name], ranking.tables[name], abs_tol=1e-6)


def test_the_report_compares_with_xs_core_status_and_with_bridge(ranking):
    match_count = (ranking.items["core_status"] == ranking.items["x_core_status"]).sum()
    assert f"(currentCoreStatus) for {match_count} of 60" in get_section(ranking, "Beside X's statuses").text
    [table] = get_section(ranking, "Where X's model and bridge disagree").blocks
    assert get_row(table.frame, DISPUTED_NOTE)["bridge"] == "supported"


def test_incomplete_downloads_name_what_is_missing(tmp_path):
    listed_tables = {name: TABLES[name].head(40) for name in ("notes", "history")}
    partial_ranking = rank_download(tmp_path / "partial", TABLES | listed_tables)
    unlisted_count = len(TABLES["ratings"].filter(pl.col("noteId") >= 1040))
    assert (
        partial_ranking.summary["dropped"]["note in neither the notes file nor the history"] == unlisted_count
    )
    with pytest.raises(troth.InputError, match="none of its ratings"):
        rank_download(tmp_path / "no_ratings", listed_tables)
    enrolment = TABLES["ratings"].select(participantId="raterParticipantId", modelingGroup=4).unique()
    with pytest.raises(troth.InputError, match="core groups"):
        rank_download(tmp_path / "no_core", TABLES | {"userEnrollment": enrolment})
