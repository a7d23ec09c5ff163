"""What the terminal and the report say first, and the random sample that they offer."""

import polars as pl
from click.testing import CliRunner

import troth
from tests.support.report_lookup import get_data_table
from tests.support.systems import simulate_scores, simulate_verdicts
from troth.cli.app import app
from troth.truth.share_summary import describe_shares

EVALUATION = simulate_verdicts([0.5, 0.8], [0.05, 0.3], prompt_count=300)


def test_the_terminal_and_the_report_lead_with_the_same_sentence(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    EVALUATION.claims.write_csv("in.csv")
    EVALUATION.sample_truth(100).write_csv("known.csv")
    output = (
        CliRunner()
        .invoke(app, ["resolve", "in.csv", "--by", "system", "--known", "known.csv", "--out", "out"])
        .stdout
    )
    first, second = pl.read_csv("out/shares.csv").filter(value="pass")["share"]
    difference = pl.read_csv("out/differences.csv").filter(slice="B", value="pass")["difference"].item()
    sentence = (
        "If the known answers are a random sample, "
        f"the corrected share of “pass” is {second:.0%} for B and {first:.0%} for A, "
        f"and the difference of {100 * difference:.1f} points is settled"
    )
    assert output.splitlines()[0] == f"{sentence}."
    assert troth.load("out")._compose_report().headline == sentence

    CliRunner().invoke(app, ["next", "out", "--random", "-n", "20"])
    sample = pl.read_csv("out/next-random.csv")
    assert sample["value"].null_count() == 20
    assert troth.load("out").answers.join(sample, "object", "semi")["probability"].max() < 1  # none is known


def test_without_known_answers_no_difference_is_settled():
    result = troth.resolve(EVALUATION.claims, by="system")
    headline = describe_shares(result).headline
    assert headline.startswith("The uncorrected share")
    assert headline.endswith("is not settled")
    assert get_data_table(result, "How common each label is among the answers")


def test_an_open_difference_of_ratings_says_how_many_more_answers_it_needs():
    evaluation = simulate_scores([3, 3.2, 2], [0, 0, 0], prompt_count=600, is_rating=True)
    result = troth.resolve(evaluation.claims, by="system", known=evaluation.sample_truth(45, seed=1))
    headline, _, detail = describe_shares(result)
    more_known = result.tables["mean_differences"].filter(slice="A", other="B")["more_known"].item()
    assert headline.startswith("If the known answers are a random sample, the corrected mean is 3.")
    assert f"about {more_known:,} more known answer" in detail
    assert "highest of 3 slices" in detail
    assert "slices" in result.figures()


def test_a_sample_that_is_not_random_is_reported_first_and_no_rate_is_called_true():
    result = troth.resolve(
        EVALUATION.claims, by="system", known=EVALUATION.truth.filter(verdict="fail").head(80)
    )
    assert result._compose_report().headline.startswith("The known answers do not look like a random sample")
    page = result.page()
    assert "truly is" not in page
    assert "next-random.csv" in page


def test_the_random_sample_has_the_same_prompts_in_each_slice(tmp_path):
    sample = troth.resolve(EVALUATION.claims, by="system").write_next(
        tmp_path / "sample.csv", 40, random=True
    )
    prompts = sample["object"].str.extract(r"(\d+)/").cast(int)
    assert prompts.unique_counts().to_list() == [2] * 20
    assert 100 < prompts.mean() < 200
