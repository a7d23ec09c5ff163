"""The probability of a fused box's extent."""

import polars as pl
import pytest
from scipy.stats import beta

import troth

RIDER = (0, 0, 10, 10)
RIDER_WITH_BICYCLE = (0, 0, 10, 30)


def build_claims(disputed_boxes):
    """Return claims on 20 unanimous images, and on image 0, for which source k drew `disputed_boxes[k]`."""
    rows = [(source, image, *RIDER) for source in range(len(disputed_boxes)) for image in range(1, 21)]
    rows += [(source, 0, *box) for source, boxes in enumerate(disputed_boxes) for box in boxes]
    return pl.DataFrame(rows, ["source", "object", "x1", "y1", "x2", "y2"], orient="row")


def test_box_with_a_competing_extent_has_the_beta_posterior_of_a_matching_majority():
    result = troth.resolve(build_claims([[RIDER]] * 7 + [[RIDER_WITH_BICYCLE]] * 2))
    mismatch_rate = (2 + 2 * 0.05) / (21 * 9 + 2)
    expected = beta.cdf(0.5, 2 + 2 * mismatch_rate, 7 + 2 * (1 - mismatch_rate))
    assert result.answers.filter(object=0)["probability"].item() == pytest.approx(expected, abs=0.003)
    assert result.answers.filter(object=1)["probability"].item() > 0.999


def test_second_box_of_a_source_that_drew_the_fused_box_is_no_competitor():
    result = troth.resolve(build_claims([[RIDER]] * 7 + [[RIDER, RIDER_WITH_BICYCLE]] * 2))
    assert result.answers.filter(object=0)["probability"].item() > 0.999


def test_known_box_is_certain_despite_a_competing_extent():
    claims = build_claims([[RIDER]] * 5 + [[RIDER_WITH_BICYCLE]] * 4)
    assert troth.resolve(claims, known={0: [RIDER]}).answers.filter(object=0)["probability"].item() == 1
