"""Blocs among sources that estimate numbers: their detection, the two readings, and the sources' trust."""

import re

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import troth
from tests.support.crowds import build_claims_and_truth, format_number, simulate_sensors, split_truth


def simulate_copied_estimates(sensor_count=3, copier_count=5, copier_noise_sd=0.3):
    """Return the claims and truth of sensors with an error SD of 1, and of noisy copies of one with 8."""
    readings, truth = simulate_sensors([1] * sensor_count + [8], object_count=200)
    original = readings.pop(f"sensor-{sensor_count}")
    noise = np.random.default_rng(1).normal(0, copier_noise_sd, (copier_count, 200))
    readings |= {f"copier-{index}": original + row for index, row in enumerate(noise)}
    return build_claims_and_truth(readings, truth, format_number)


def list_groups_by_rank(result):
    return result.sources["source"].str.split("-").list.first().unique(maintain_order=True).to_list()


@pytest.mark.parametrize("copier_noise_sd", [0, 0.3, 2])
def test_copied_estimates_are_contested_until_five_answers_are_known(copier_noise_sd):
    claims, truth = simulate_copied_estimates(copier_noise_sd=copier_noise_sd)
    result = troth.resolve(claims, kind="numbers")
    assert result.contested
    assert result.grade(truth)["within_interval"] > 0.9
    blocs = result.tables["blocs"].group_by("bloc").len()
    assert sorted(blocs["len"]) == [3, 5]

    known = {object_id: truth[object_id] for object_id in result.tables["to_label"]["object"].head(5)}
    settled = troth.resolve(claims, kind="numbers", known=known)
    assert not settled.contested
    assert list_groups_by_rank(settled) == ["sensor", "copier"]
    metrics = settled.grade(truth)
    assert metrics["mean_error"] < 0.6
    assert metrics["within_interval"] > 0.85


def test_known_answers_rank_one_accurate_source_above_a_bloc():
    claims, truth = simulate_copied_estimates(sensor_count=1)
    assert list_groups_by_rank(troth.resolve(claims, known=split_truth(truth, 60)[0])) == ["sensor", "copier"]


def test_a_small_bloc_among_many_sources_is_listed_and_not_contested():
    result = troth.resolve(simulate_copied_estimates(sensor_count=30, copier_count=2)[0])
    assert not result.contested
    assert result.copying.select("source", "other").rows() == [("copier-0", "copier-1")]


@pytest.mark.parametrize("offsets", [[0] * 6, [3, 3, 0, 0, 0, -2]])
def test_independent_errors_and_constant_offsets_are_not_copying(offsets):
    readings, truth = simulate_sensors([1, 1, 1, 2, 4, 8])
    readings = {source: readings[source] + offset for source, offset in zip(readings, offsets, strict=True)}
    result = troth.resolve(build_claims_and_truth(readings, truth, format_number)[0])
    assert not result.contested
    assert result.copying.is_empty()


def simulate_biased_sensors(offsets):
    """Return the claims and truth of sensors with an error SD of 1 and the constant `offsets`."""
    readings, truth = simulate_sensors([1] * len(offsets), object_count=200)
    readings = {source: readings[source] + offset for source, offset in zip(readings, offsets, strict=True)}
    return build_claims_and_truth(readings, truth, format_number)


@pytest.mark.parametrize(("biased_count", "offset"), [(5, 3), (3, 10), (9, 5), (5, -100)])
def test_a_bloc_with_a_constant_offset_is_contested_until_five_answers_are_known(biased_count, offset):
    claims, truth = simulate_biased_sensors([0] * 3 + [offset] * biased_count)
    result = troth.resolve(claims)
    assert result.contested
    assert result.copying.is_empty()
    assert result.grade(truth)["within_interval"] > 0.9
    assert sorted(result.tables["blocs"].group_by("bloc").len()["len"]) == [3, biased_count]
    direction = "high" if offset > 0 else "low"
    assert re.fullmatch(
        rf"These answers are contested: (they|some) may be about [\d.]+ too {direction}",
        result._build_report().headline,
    )

    settled = troth.resolve(claims, known=split_truth(truth, 5)[0])
    assert not settled.contested
    assert settled.grade(truth)["mean_error"] < 0.55  # the mean of the three unbiased sensors has 0.46


@pytest.mark.parametrize("offsets", [[0] * 6 + [10, 30], [0] * 30 + [10, 10], np.linspace(-6, 6, 12)])
def test_different_offsets_and_a_small_bloc_are_not_contested(offsets):
    assert not troth.resolve(simulate_biased_sensors(offsets)[0]).contested


def test_blocs_are_found_despite_small_individual_offsets_and_a_source_between_them():
    assert troth.resolve(simulate_biased_sensors([-0.5, 0, 0.5, 5, 9, 9.5, 10, 10.5, 11])[0]).contested


def test_known_answers_find_the_unbiased_bloc_behind_two_larger_ones():
    claims, truth = simulate_biased_sensors([0] * 3 + [10] * 7 + [30] * 5)
    assert troth.resolve(claims, known=split_truth(truth, 5)[0]).grade(truth)["mean_error"] < 0.55


def test_a_saved_result_gives_new_objects_the_intervals_of_both_readings(tmp_path):
    claims, _ = simulate_copied_estimates()
    result = troth.resolve(claims)
    result.save(tmp_path)
    columns = ["value", "low", "high"]
    rescored = troth.load(tmp_path).answer(claims)
    assert np.abs(rescored[columns].to_numpy() - result.answers[columns].to_numpy()).mean() < 0.05
    assert result._build_report().headline == "These answers are contested: some may be off by about 5.55"


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_readings_are_invariant_to_the_unit_and_to_sharding(unit, request):
    claims, _ = simulate_copied_estimates()
    expected = troth.resolve(claims)
    request.getfixturevalue("small_shards")
    result = troth.resolve(claims.with_columns(pl.col("value") * unit))
    assert_frame_equal(result.tables["blocs"], expected.tables["blocs"])
    assert result.answers["high"].to_numpy() / unit == pytest.approx(expected.answers["high"], abs=1e-3)
