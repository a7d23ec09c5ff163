"""Known answers that are not a random sample of the objects."""

import numpy as np
import pytest

import troth
from tests.support.crowds import (
    build_claims_and_truth,
    format_open_value,
    get_column_by_id,
    simulate_crowd,
    simulate_labels,
    split_truth,
)


def select_single_label(result, truth, count):
    """Return the true values of the first `count` objects whose label is "v1"."""
    return dict([(object_id, value) for object_id, value in truth.items() if value == "v1"][:count])


def select_errors(result, truth, count):
    """Return the true values of the first `count` objects that `result` answers incorrectly."""
    answers = get_column_by_id(result.answers, "value")
    return dict(
        [(object_id, value) for object_id, value in truth.items() if value != answers[object_id]][:count]
    )


@pytest.mark.parametrize(
    ("select_known", "known_count"), [(select_single_label, 50), (select_errors, 3), (select_errors, 40)]
)
@pytest.mark.parametrize("label_count", [2, 4])
def test_a_sample_of_one_label_or_of_errors_does_not_change_other_answers(
    select_known, known_count, label_count
):
    claims, truth = simulate_crowd([0.75] * 4, label_count=label_count, object_count=600)
    baseline = troth.resolve(claims)
    known = select_known(baseline, truth, known_count)
    result = troth.resolve(claims, known=known)
    assert get_column_by_id(result.answers, "value") == get_column_by_id(baseline.answers, "value") | known
    assert result.sources["trust"].to_list() == pytest.approx([0.75] * 4, abs=0.06)
    assert result.shares["low"].is_null().all()
    assert "do not look like a random sample" in result.shares["note"][0]


def test_a_sample_of_errors_does_not_recalibrate_open_values():
    claims, truth = simulate_crowd([0.7] * 4, label_count=8, format_value=format_open_value)
    known = select_errors(troth.resolve(claims), truth, 20)
    held_out = {object_id: value for object_id, value in truth.items() if object_id not in known}
    assert troth.resolve(claims, known=known).grade(held_out)["calibration_error"] < 0.15


def test_a_balanced_sample_does_not_inflate_the_share_of_a_rare_label():
    rng = np.random.default_rng(0)
    true_codes = (rng.random(2000) < 0.1).astype(int)
    values_by_source = {source: simulate_labels(rng, true_codes, 0.8, 2) for source in "abcd"}
    claims, truth = build_claims_and_truth(values_by_source, true_codes)
    known = {
        int(object_id): truth[object_id]
        for label in (0, 1)
        for object_id in np.flatnonzero(true_codes == label)[:50]
    }
    result = troth.resolve(claims, known=known)
    assert result.grade(truth)["accuracy"] > troth.resolve(claims).grade(truth)["accuracy"] - 0.01
    assert get_column_by_id(result.shares, "share")["v1"] < 0.15


@pytest.mark.parametrize("seed", range(5))
def test_a_random_sample_is_not_rejected(seed):
    claims, truth = simulate_crowd([0.7] * 3, seed=seed)
    known, _ = split_truth(truth, 30)
    assert troth.resolve(claims, known=known).shares["low"].null_count() == 0
