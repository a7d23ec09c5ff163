"""Two fixed points: the flag `contested`, the mixed probabilities, the blocs and the objects to label."""

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import troth
from tests.support.crowds import (
    build_claims_and_truth,
    format_label,
    format_open_value,
    simulate_crowd,
    simulate_labels,
)
from troth.cli.app import app
from troth.truth.methods.auto.categorical_readings import _compute_alternative_weights
from troth.truth.methods.auto.readings import AlternativeParams


def format_quoted_number(object_id, value):
    return float(object_id * 10 + value)


parametrize_formats = pytest.mark.parametrize(
    "format_value", [format_label, format_open_value, format_quoted_number], ids=["labels", "open", "numbers"]
)


def simulate_copying_majority(format_value=format_label, copy_probability=0.95, seed=0):
    """Return the claims and truth of 3 accurate sources and 6 copies of one that is usually wrong."""
    return simulate_crowd(
        [0.95] * 3,
        copier_count=6,
        original_accuracy=0.4,
        copy_probability=copy_probability,
        label_count=8,
        seed=seed,
        format_value=format_value,
    )


@parametrize_formats
@pytest.mark.parametrize("copy_probability", [1, 0.95])
def test_a_copying_majority_is_contested_until_requested_answers_are_known(format_value, copy_probability):
    claims, truth = simulate_copying_majority(format_value, copy_probability)
    result = troth.resolve(claims)
    assert result.contested
    assert result.answers["probability"].mean() < 0.72
    known = {object_id: truth[object_id] for object_id in result.tables["to_label"]["object"].head(10)}
    settled = troth.resolve(claims, known=known)
    assert not settled.contested
    assert settled.tables["to_label"].is_empty()
    assert np.mean([truth[row[0]] == row[1] for row in settled.answers.rows()]) > 0.95


@pytest.mark.parametrize("format_value", [format_label, format_open_value], ids=["labels", "open"])
@pytest.mark.parametrize(("copier_count", "noise_rate"), [(9, 0.15), (9, 0.2), (9, 0.28), (14, 0.2)])
def test_noise_in_both_blocs_leaves_the_result_contested_until_answers_are_known(
    format_value, copier_count, noise_rate
):
    rng = np.random.default_rng(0)
    true_codes = rng.integers(10, size=300)
    original_codes = simulate_labels(rng, true_codes, 0.5, 10)
    values_by_source = {
        f"source-{index}": simulate_labels(
            rng, true_codes if index < 3 else original_codes, 1 - noise_rate, 10
        )
        for index in range(3 + copier_count)
    }
    claims, truth = build_claims_and_truth(values_by_source, true_codes, format_value)
    result = troth.resolve(claims)
    assert result.contested
    assert result.answers["probability"].mean() < 0.77
    known = {object_id: truth[object_id] for object_id in result.tables["to_label"]["object"].head(10)}
    assert troth.resolve(claims, known=known).grade(truth)["accuracy"] > 0.8


@parametrize_formats
def test_a_contested_result_describes_the_sources_under_both_readings(format_value):
    result = troth.resolve(simulate_copying_majority(format_value)[0])
    groups = {
        (source.split("-")[0], reading) for source, reading in result.copying["source", "reading"].rows()
    }
    assert groups == {("honest", "leading"), ("copier", "alternative")}
    for source, low, high in result.sources.select("source", "low", "high").rows():
        assert low < (0.95 if source.startswith("honest") else 0.4) < high
    assert result.sources["alternative_trust"][-1] > 0.9


@parametrize_formats
def test_the_blocs_and_the_objects_to_label_can_be_recounted_from_the_claims(format_value):
    claims, truth = simulate_copying_majority(format_value)
    result = troth.resolve(claims)
    blocs = result.tables["blocs"]
    groups = {(source.split("-")[0], bloc) for source, bloc in blocs.select("source", "bloc").rows()}
    assert groups == {("copier", "leading"), ("honest", "alternative")}
    assert blocs["claims"].unique().to_list() == [result.summary["alternative"]["objects"]]
    answers = dict(result.answers.select("object", "value").rows())
    for object_id, value, alternative in result.tables["to_label"].rows():
        assert (value, alternative) == (answers[object_id], truth[object_id])


def test_both_answers_of_a_disputed_object_share_its_probability():
    result = troth.resolve(simulate_copying_majority()[0])
    object_id, value, alternative = result.tables["to_label"].row(0)
    probabilities = dict(result.probabilities.filter(object=object_id).drop("object").rows())
    assert 0.4 < probabilities[alternative] < probabilities[value] < 0.6
    assert result.worth_knowing(3)["object"].equals(result.tables["to_label"]["object"].head(3))
    assert "contested" in str(result.explain(object_id))


def test_the_interval_of_a_disputed_number_covers_both_readings():
    result = troth.resolve(simulate_copying_majority(format_quoted_number)[0])
    disputed = result.tables["to_label"].drop("value").join(result.answers, "object")
    assert disputed["alternative"].is_between(disputed["low"], disputed["high"]).all()


@pytest.mark.parametrize("known_count", [10, 30, 100])
def test_any_number_of_random_known_answers_selects_the_accurate_bloc(known_count):
    rng = np.random.default_rng(0)
    true_codes = rng.integers(3, size=300)
    wrong_codes = (true_codes + (rng.random(300) < 0.4)) % 3
    values_by_source = {
        f"source-{index}": ((true_codes if index < 3 else wrong_codes) + (rng.random(300) < 0.05)) % 3
        for index in range(8)
    }
    claims, truth = build_claims_and_truth(values_by_source, true_codes)
    result = troth.resolve(claims, known={key: truth[key] for key in range(known_count)})
    assert not result.contested
    assert result.grade(truth)["accuracy"] > 0.98


@pytest.mark.parametrize("format_value", [format_label, format_open_value], ids=["labels", "open"])
def test_known_answers_find_the_accurate_bloc_behind_two_larger_ones(format_value):
    rng = np.random.default_rng(1)
    true_codes = rng.integers(6, size=300)
    originals = [true_codes, *(simulate_labels(rng, true_codes, 0.4, 6) for _ in range(2))]
    values_by_source = {
        f"source-{bloc}-{index}": simulate_labels(rng, originals[bloc], 0.95, 6)
        for bloc, size in enumerate([3, 7, 5])
        for index in range(size)
    }
    claims, truth = build_claims_and_truth(values_by_source, true_codes, format_value)
    for known_objects in troth.resolve(claims).tables["to_label"]["object"].head(10), range(20):
        result = troth.resolve(claims, known={key: truth[key] for key in known_objects})
        assert not result.contested
        assert result.grade(truth)["accuracy"] > 0.97


@parametrize_formats
def test_known_answers_on_which_the_readings_agree_do_not_settle_them(format_value):
    claims, truth = simulate_copying_majority(format_value)
    unanimous = claims.group_by("object").agg(pl.n_unique("value")).filter(value=1)["object"].sort()
    assert troth.resolve(claims, known={key: truth[key] for key in unanimous.head(5)}).contested


@pytest.mark.parametrize("format_value", [format_label, format_open_value], ids=["labels", "open"])
@pytest.mark.parametrize(
    ("accuracies", "copier_count"), [([0.9] * 6, 0), ([0.9] * 6, 2), ([0.8] * 7, 3), ([0.95] * 30, 2)]
)
def test_independent_sources_with_few_copiers_are_not_contested(format_value, accuracies, copier_count):
    claims, _ = simulate_crowd(accuracies, copier_count, label_count=8, format_value=format_value)
    result = troth.resolve(claims)
    assert not result.contested
    assert result.tables["blocs"].is_empty()
    alternative = AlternativeParams.from_tables(result.model.tables)
    assert alternative is None or alternative.probability < 0.15
    assert result.answers["probability"].mean() > 0.8


@parametrize_formats
def test_a_saved_contested_result_shares_the_probabilities_of_new_objects(format_value, tmp_path):
    claims, _ = simulate_copying_majority(format_value)
    result = troth.resolve(claims)
    result.save(tmp_path)
    loaded = troth.load(tmp_path)
    assert loaded.contested
    assert_frame_equal(loaded.tables["blocs"], result.tables["blocs"])
    rescored = loaded.answer(claims)
    assert (rescored["value"] == result.answers["value"]).mean() > 0.98
    assert (rescored["probability"] - result.answers["probability"]).abs().mean() < 0.01


@parametrize_formats
def test_a_contested_result_is_invariant_to_sharding(format_value, request):
    claims, _ = simulate_copying_majority(format_value)
    unsharded = troth.resolve(claims)
    request.getfixturevalue("small_shards")
    sharded = troth.resolve(claims)
    for name in ("answers", "blocs", "to_label"):
        assert_frame_equal(sharded.tables[name], unsharded.tables[name], abs_tol=1e-5)


def test_the_mixture_keeps_each_objects_leading_answer():
    rng = np.random.default_rng(0)
    leading, alternative = rng.dirichlet([0.3] * 4, (2, 500))
    weights = _compute_alternative_weights(leading.ravel(), alternative.ravel(), np.full(500, 4), 0.5)[
        :, None
    ]
    mixture = (1 - weights) * leading + weights * alternative
    assert (mixture.argmax(axis=1) == leading.argmax(axis=1)).all()
    assert (weights[leading.argmax(axis=1) == alternative.argmax(axis=1)] == 0.5).all()


def test_the_terminal_and_the_report_lead_with_the_dispute(tmp_path):
    simulate_copying_majority()[0].write_csv(tmp_path / "claims.csv")
    arguments = ["resolve", str(tmp_path / "claims.csv"), "--out", str(tmp_path / "out")]
    lines = CliRunner().invoke(app, arguments).stdout.splitlines()
    assert lines[0] == "These answers are contested."
    assert "The alternative reading follows 3 sources (honest-" in lines[1]
    report = troth.load(tmp_path / "out")._build_report()
    assert (report.headline, report.sections[0].title) == ("These answers are contested", "What to do")
    assert report.warnings[0].detail == lines[1]
    for condition in "the answers are", "the alternative reading is":
        assert any(f"Suspected of copying, if {condition} right" in line for line in lines)
    titles = [finding.title for finding in report.findings]
    assert "Which sources to trust depends on the reading" in titles
    assert "Which sources copy depends on the reading" in titles
    assert not any("least skilled" in title for title in titles)
