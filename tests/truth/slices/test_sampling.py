"""The test for a random sample, within slices and for every method."""

import polars as pl
import pytest

import troth
from tests.support.doc_examples import run_command
from tests.support.systems import simulate_scores, simulate_verdicts
from troth.truth.prevalence import CORRECTED_NOTE, NONRANDOM_SAMPLE_NOTE, REJECTED_SLICE_NOTE
from troth.truth.share_summary import describe_shares


def test_slices_may_be_sampled_at_different_rates():
    evaluation = simulate_verdicts([0.2, 0.9], [0.05, 0.05])
    known = evaluation.truth.filter(pl.col("prompt") < pl.when(system="A").then(200).otherwise(20))
    assert {*troth.resolve(evaluation.claims, by="system", known=known).shares["note"]} == {CORRECTED_NOTE}


@pytest.mark.parametrize("method", ["auto", "voting"])
def test_opposite_selections_in_two_slices_do_not_cancel(method):
    evaluation = simulate_verdicts([0.5, 0.5], [0.05, 0.05])
    is_selected = (pl.col("system") == "A") == (pl.col("verdict") == "pass")
    known = evaluation.truth.filter(is_selected, pl.col("prompt") < 100)
    result = troth.resolve(evaluation.claims, method, by="system", known=known)
    assert {*result.shares["note"]} == {NONRANDOM_SAMPLE_NOTE}
    assert result.differences["low"].count() == result.differences["settled"].sum() == 0


@pytest.mark.parametrize("pass_quotas", [(30, 10), (35, 10)])
def test_quotas_of_each_label_settle_no_difference_between_equal_slices(pass_quotas):
    for seed in range(3):
        evaluation = simulate_verdicts([0.6, 0.6], [0.05, 0.5], seed=seed)
        known = pl.concat(
            evaluation.truth.filter(system=system, verdict=verdict).head(count)
            for system, pass_count in zip("AB", pass_quotas, strict=True)
            for verdict, count in (("pass", pass_count), ("fail", 40 - pass_count))
        )
        result = troth.resolve(evaluation.claims, by="system", known=known)
        assert {*result.shares["note"]} == {NONRANDOM_SAMPLE_NOTE}


@pytest.mark.parametrize("method", ["auto", "median"])
def test_the_lowest_numbers_are_no_random_sample(method):
    evaluation = simulate_scores([3], [0])
    known = evaluation.truth.sort("verdict").head(50).drop("system")
    shares = troth.resolve(evaluation.claims.drop("system"), method, known=known).shares
    assert shares.select("low", "note").row(0) == (None, NONRANDOM_SAMPLE_NOTE)


@pytest.mark.parametrize("method", ["auto", "voting"])
@pytest.mark.parametrize("failure_count", [3, 8, 30, 60])
def test_failures_of_one_slice_give_no_interval_and_change_no_other_answer(method, failure_count):
    evaluation = simulate_verdicts([0.7, 0.55], [0.05, 0.7])
    sample = evaluation.truth.filter(system="A").head(80)
    failures = evaluation.truth.filter(system="B", verdict="fail").head(failure_count)
    expected = troth.resolve(evaluation.claims, method, by="system", known=sample)
    result = troth.resolve(evaluation.claims, method, by="system", known=pl.concat([sample, failures]))
    assert result.shares["note"].to_list() == [CORRECTED_NOTE] * 2 + [REJECTED_SLICE_NOTE] * 2
    assert result.shares.drop("note").equals(expected.shares.drop("note"))
    assert not result.differences["settled"].any()
    assert "of B do not look like a random sample" in describe_shares(result).headline
    changed_objects = result.answers.filter(pl.col("value") != expected.answers["value"])["object"]
    assert {*changed_objects} <= {f"{prompt}/B" for prompt in failures["prompt"]}


@pytest.mark.parametrize(
    ("sample_count", "failure_count"), [(80, 1), (80, 5), (1, 1), (3, 3), (5, 5), (8, 8)]
)
def test_a_few_failures_do_not_relabel_their_slice(sample_count, failure_count):
    evaluation = simulate_verdicts([0.7, 0.55], [0.05, 0.7])
    failures = evaluation.truth.filter(system="B", verdict="fail").head(failure_count)
    known = pl.concat([evaluation.truth.filter(system="A").head(sample_count), failures])
    result = troth.resolve(evaluation.claims, by="system", known=known)
    assert result.answers.filter(slice="B")["overruled"].mean() < 0.1
    assert not result.differences["settled"].any()


@pytest.mark.parametrize("method", ["auto", "voting"])
@pytest.mark.parametrize(("sample_count", "pass_count"), [(80, 10), (80, 40), (40, 40)])
def test_passes_of_one_slice_are_no_random_sample(method, sample_count, pass_count):
    evaluation = simulate_verdicts([0.7, 0.55], [0.05, 0.7])
    passes = evaluation.truth.filter(system="B", verdict="pass").head(pass_count)
    known = pl.concat([evaluation.truth.filter(system="A").head(sample_count), passes])
    result = troth.resolve(evaluation.claims, method, by="system", known=known)
    assert result.shares["note"].to_list() == [CORRECTED_NOTE] * 2 + [REJECTED_SLICE_NOTE] * 2


def test_one_label_corrects_its_slice_in_a_sample_of_many_slices():
    evaluation = simulate_verdicts([0] + [0.5] * 19, [0.6] + [0.05] * 19, prompt_count=60)
    known = evaluation.sample_truth(120, is_paired=True)
    answers = troth.resolve(evaluation.claims, by="system", known=known).answers
    assert (answers.filter(slice="A")["value"] == "fail").mean() > 0.9


def test_a_slice_that_always_passes_keeps_its_interval():
    evaluation = simulate_verdicts([0.7, 1], [0.05, 0.05])
    result = troth.resolve(evaluation.claims, by="system", known=evaluation.sample_truth(120))
    assert {*result.shares["note"]} == {CORRECTED_NOTE}


def test_the_output_directory_may_have_the_name_of_the_slice_column(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulate_verdicts([0.7, 0.5], [0.05, 0.05], prompt_count=30).claims.write_csv("claims.csv")
    for _ in range(2):
        run_command("resolve", "claims.csv", "--by", "system", "--out", "system", "--no-report")
    assert troth.load("system").summary["slices"] == 2
