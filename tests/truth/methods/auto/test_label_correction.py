"""The correction that known answers train. Tests that hold for numbers too include them."""

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import troth
from tests.support.crowds import (
    build_claims_and_truth,
    format_number,
    simulate_crowd,
    simulate_sensors,
    split_truth,
)


def test_known_answers_calibrate_errors_that_all_sources_share():
    claims, truth = simulate_crowd([0.9] * 5, object_count=600)
    truth |= dict.fromkeys(range(0, 600, 3), "unclaimed")
    known, held_out = split_truth(truth, 150)
    assert troth.resolve(claims).grade(held_out)["calibration_error"] > 0.25
    assert troth.resolve(claims, known=known).grade(held_out)["calibration_error"] < 0.08


@pytest.mark.parametrize("kind", ["labels", "ratings", "numbers"])
def test_a_shared_bias_is_corrected_for_fitted_and_new_objects(kind, tmp_path):
    true_levels = np.random.default_rng(0).integers(2, 6, 400)
    claims, truth = build_claims_and_truth(
        dict.fromkeys("abc", true_levels - 1), true_levels, lambda _, level: int(level)
    )
    known, _ = split_truth(truth, 100)
    result = troth.resolve(claims, kind=kind, known=known)
    assert result.answers["value"].to_list() == pytest.approx(true_levels, abs=0.01)
    new_answers = troth.load(result.save(tmp_path / "out")).answer([(source, "new", 4) for source in "abc"])
    assert new_answers["value"].item() == pytest.approx(5, abs=0.01)


def test_a_corrected_model_scores_unseen_labels_and_sources():
    claims, truth = simulate_crowd([0.9] * 4)
    known, _ = split_truth(truth, 50)
    new_claims = [("x", 1, "new"), ("y", 1, "new"), ("x", 2, "v2")]
    assert troth.resolve(claims, known=known).answer(new_claims)["value"].to_list() == ["new", "v2"]


@pytest.mark.parametrize("is_numeric", [False, True])
def test_the_correction_is_invariant_to_sharding(is_numeric, request):
    if is_numeric:
        claims, truth = build_claims_and_truth(*simulate_sensors([1, 2, 3]), format_number)
    else:
        claims, truth = simulate_crowd([0.9, 0.7, 0.6])
    known = dict(list(truth.items())[::4])
    unsharded = troth.resolve(claims, known=known)
    request.getfixturevalue("small_shards")
    sharded = troth.resolve(claims, known=known)
    for name in ("answers", "sources", "shares"):
        assert_frame_equal(getattr(sharded, name), getattr(unsharded, name), abs_tol=1e-4)
