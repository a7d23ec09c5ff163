"""Each source's `bias`, and the account of which source is best."""

import numpy as np
import polars as pl
import pytest

import troth
from tests.support.crowds import build_claims_and_truth, format_rating
from tests.support.doc_examples import run_command
from tests.support.report_lookup import find_finding


def simulate_judges():
    """Three harsh judges follow the true ratings, which are mostly 5. A fourth nearly always says 5."""
    rng = np.random.default_rng(0)
    truth = rng.choice([3, 4, 5], 400, p=[0.2, 0.2, 0.6])
    ratings = {f"harsh-{index}": truth - rng.choice(3, 400, p=[0.1, 0.8, 0.1]) for index in range(3)}
    ratings["constant"] = rng.choice([4, 5], 400, p=[0.05, 0.95])
    claims = pl.DataFrame(ratings).with_row_index("object").unpivot(index="object", variable_name="source")
    return claims, truth


@pytest.mark.parametrize("kind", ["ratings", "numbers"])
def test_bias_is_the_mean_error_in_the_units_of_the_scale(kind):
    claims, truth = simulate_judges()
    result = troth.resolve(claims, kind=kind, known=dict(enumerate(truth[:150].tolist())))
    expected = claims.group_by("source").agg(pl.mean("value") - truth.mean())
    assert dict(result.sources.select("source", "bias").rows()) == pytest.approx(
        dict(expected.rows()), abs=0.1
    )


def test_a_source_that_nothing_checks_has_no_bias():
    rows = [("ann", "x", 1.0), ("bo", "x", 3.0), ("cy", "y", 9.0)]
    sources = troth.resolve(rows, "mean").sources
    assert dict(sources.select("source", "bias").rows()) == {"ann": -1, "bo": 1, "cy": None}


def test_a_judge_that_gives_the_usual_rating_is_not_called_the_best(tmp_path):
    claims, truth = simulate_judges()
    result = troth.resolve(claims, kind="ratings", known=dict(enumerate(truth[:150].tolist())))
    sources = result.sources
    assert sources.sort("trust")["source"][-1] == sources["source"][-1] == "constant"
    assert sources["skill"].to_list() == pytest.approx([0.85] * 3 + [0], abs=0.15)
    review = result.review_sources()
    assert review.filter(pl.col("skill") < 0.4).select("source", "pattern").rows() == [("constant", "habit")]
    assert review["source"][0] == "constant"
    finding = find_finding(result, "The least skilled source is constant")
    assert f"The most skilled is {sources['source'][0]}" in finding.detail

    claims.write_csv(tmp_path / "claims.csv")
    pl.DataFrame({"object": range(150), "value": truth[:150]}).write_csv(tmp_path / "known.csv")
    output = run_command("resolve", str(tmp_path / "claims.csv"), "--known", str(tmp_path / "known.csv"))
    table = output.partition("Sources, most skilled first")[2]
    assert sorted(sources["source"], key=table.index) == sources["source"].to_list()


def test_the_skill_on_labels_is_cohens_kappa_with_the_truth():
    rng = np.random.default_rng(0)
    passes = rng.random(3000) < 0.85
    verdicts = {f"judge-{index}": passes ^ (rng.random(3000) < 0.2) for index in range(5)}
    verdicts["constant"] = rng.random(3000) < 0.99
    claims = pl.DataFrame(verdicts).with_row_index("object").unpivot(index="object", variable_name="source")
    sources = troth.resolve(claims).sources
    assert sources.sort("trust")["source"][-1] == sources["source"][-1] == "constant"
    for source, skill in sources.select("source", "skill").rows():
        chance = np.where(verdicts[source], passes.mean(), 1 - passes.mean()).mean()
        assert skill == pytest.approx(((verdicts[source] == passes).mean() - chance) / (1 - chance), abs=0.08)


@pytest.mark.parametrize("kind", ["labels", "ratings"])
@pytest.mark.parametrize("object_count", [1, 200])
def test_the_only_source_that_errs_is_last_if_one_answer_is_always_true(kind, object_count):
    rows = [
        (source, index, 3 if source == "ann" and index % 10 == 0 else 5)
        for source in ("ann", "bo", "cy")
        for index in range(object_count)
    ]
    sources = troth.resolve(rows, kind=kind).sources
    assert sources.select("source", "rank").rows() == [("bo", 1), ("cy", 1), ("ann", 2)]


def test_the_terminal_explains_a_skilled_source_with_low_trust_and_counts_broken_ties(tmp_path):
    rng = np.random.default_rng(0)
    true_levels = rng.choice(5, 300, p=[0.03, 0.05, 0.12, 0.2, 0.6])
    errors = {"harsh": (-1, 0.3), "good": (0, 0.7), "medium": (0, 0.9), "noisy": (0, 1.2)}
    levels = {
        source: np.rint(true_levels + rng.normal(bias, noise_sd, 300)).clip(0, 4)
        for source, (bias, noise_sd) in errors.items()
    }
    claims, truth = build_claims_and_truth(levels, true_levels, format_rating)
    claims.write_csv(tmp_path / "claims.csv")
    pl.DataFrame({"object": list(truth), "value": list(truth.values())})[:80].write_csv(
        tmp_path / "known.csv"
    )
    output = run_command("resolve", str(tmp_path / "claims.csv"), "--known", str(tmp_path / "known.csv"))
    assert "harsh has the most skill, although good has the highest trust" in output
    result = troth.resolve(claims, known=tmp_path / "known.csv")
    differing_count = (result.answers["value"] != result.answers["vote"]).sum()
    assert differing_count > result.summary["differs_from_vote"]
    assert f"more where the vote is tied, {differing_count} differ from it." in output
