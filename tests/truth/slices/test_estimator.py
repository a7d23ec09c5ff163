"""The shares of slices, their differences, and the intervals of both."""

import numpy as np
import polars as pl
import pytest

import troth
from tests.support.systems import simulate_scores, simulate_verdicts
from troth.truth.slices.assignment import Slices
from troth.truth.slices.estimator import KnownSample, SliceMeanEstimator


def get_difference(result):
    return result.differences.filter(pl.col("value").is_in(["pass", "mean"]), slice="A").row(0, named=True)


@pytest.mark.parametrize("method", ["auto", "voting"])
def test_equal_systems_stay_equal_although_the_judges_favour_one(method):
    evaluation = simulate_verdicts([0.6, 0.6], [0.05, 0.6], prompt_count=1000)
    assert get_difference(troth.resolve(evaluation.claims, method, by="system"))["difference"] < -0.15
    result = troth.resolve(evaluation.claims, method, by="system", known=evaluation.sample_truth(400, seed=1))
    row = get_difference(result)
    assert row["low"] < 0 < row["high"] < row["low"] + 0.16
    assert not row["settled"]
    assert result.shares.filter(value="pass")["share"].to_list() == pytest.approx([0.6, 0.6], abs=0.05)
    assert result.shares.group_by("slice").agg(pl.sum("share"))["share"].to_list() == pytest.approx([1, 1])
    reverse = result.differences.filter(slice="B", value="pass").row(0, named=True)
    assert (reverse["low"], reverse["high"]) == pytest.approx((-row["high"], -row["low"]))


@pytest.mark.parametrize("is_rating", [False, True])
def test_the_means_of_numbers_and_ratings_are_corrected_in_each_slice(is_rating):
    evaluation = simulate_scores([3, 3], [0, 0.8], is_rating=is_rating)
    result = troth.resolve(evaluation.claims, by="system", known=evaluation.sample_truth(200))
    row = result.tables["mean_differences" if is_rating else "differences"].row(0, named=True)
    assert -0.35 < row["low"] < 0 < row["high"] < 0.35
    means = result.answers.group_by("slice").agg(pl.mean("mean" if is_rating else "value")).to_series(1)
    assert means.to_list() == pytest.approx([3, 3], abs=0.15)


def estimate_difference(rng, known_count, correlation, are_ids_paired=True, true_difference=0.0):
    """Return the limits and `more_known` for two slices of 1,000 numbers, known on the same prompts."""

    def draw_pairs():
        shared = np.sqrt(correlation) * rng.normal(size=(1000, 1))
        return (shared + np.sqrt(1 - correlation) * rng.normal(size=(1000, 2))).reshape(-1, 1)

    predictions = draw_pairs()
    truth = predictions + draw_pairs() + np.tile([true_difference, 0], 1000)[:, None]
    codes = np.tile([0, 1], 1000)
    objects = pl.Series(
        [f"{index // 2}/{'AB'[index % 2] if are_ids_paired else index}" for index in range(2000)]
    )
    sample = KnownSample(predictions, np.arange(known_count), truth[:known_count])
    estimator = SliceMeanEstimator(sample, Slices(pl.Series(["A", "B"]), codes, objects), are_shares=False)
    arrays = estimator.estimate_differences(np.array([0]), np.array([1]), np.array([[true_difference]]))
    center = estimator.unbiased_means[0, 0] - estimator.unbiased_means[1, 0]
    return center, *(array.item() for array in arrays)


@pytest.mark.parametrize("are_ids_paired", [True, False])
def test_only_shared_prompts_narrow_the_interval_to_the_true_spread(are_ids_paired):
    rng = np.random.default_rng(0)
    centers, lows, highs, _ = np.transpose(
        [estimate_difference(rng, 100, 0.8, are_ids_paired) for _ in range(100)]
    )
    expected_ratio = 1 if are_ids_paired else np.sqrt(1 / (1 - 0.8))
    assert np.median(highs - lows) / (2 * 1.66 * centers.std()) == pytest.approx(expected_ratio, rel=0.15)


def test_more_known_is_the_number_at_which_the_interval_would_reach_zero():
    rng = np.random.default_rng(0)
    more_known = np.median([estimate_difference(rng, 100, 0.5, true_difference=0.1)[3] for _ in range(30)])
    # The variance of the difference is 1 / 1000 from the predictions, and 1 / n from n known prompts.
    assert 100 + more_known == pytest.approx(2 / ((0.1 / 1.66) ** 2 - 1 / 1000), rel=0.15)
    assert np.isnan(estimate_difference(rng, 100, 0.5, true_difference=0.01)[3])


def test_a_slice_without_known_answers_has_no_interval():
    evaluation = simulate_verdicts([0.6] * 3, [0.2] * 3, prompt_count=100)
    known = evaluation.sample_truth(90).filter(pl.col("system") != "C")
    result = troth.resolve(evaluation.claims, by="system", known=known)
    assert result.shares.filter(pl.col("low").is_null())["slice"].to_list() == ["C", "C"]
    unsampled = result.differences.filter(slice="C")
    assert unsampled.select("low", "high", "more_known").count().row(0) == (0, 0, 0)
    assert not unsampled["settled"].any()


def test_differences_need_slices():
    with pytest.raises(troth.InputError, match="needs by="):
        _ = troth.resolve([("ann", "photo", "cat")], kind="labels").differences


@pytest.mark.parametrize(
    ("object_ids", "expected_codes"),
    [(["1/1", "1/2", "2/1"], [0, 0, 1]), (["1/x", "2/x", "1/y"], [0, 0, 1]), (["a/b", "a/c", "d"], None)],
)
def test_objects_are_paired_by_their_ids_without_the_slice(object_ids, expected_codes):
    codes = Slices.from_column(pl.Series(object_ids), pl.Series([1, 2, 1])).prompt_codes
    assert (None if codes is None else codes.tolist()) == expected_codes
