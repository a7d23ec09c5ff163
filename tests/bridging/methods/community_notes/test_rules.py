"""X's rules for a note's status, on tables of statistics."""

import polars as pl
import pytest

from troth.bridging.methods.community_notes.config import StatusRuleConfig
from troth.bridging.methods.community_notes.rules import (
    HELPFUL,
    NEEDS_MORE_RATINGS,
    NOT_HELPFUL,
    apply_rules,
    build_rules,
)

HELPFUL_NOTE = {
    "intercept": 0.4,
    "factor_size": 0.49,
    "ratings": 40,
    "not_misleading": 0,
    "side_rejections": 2,
    "max_side_rating": 0.9,
    "balanced_rating": 0.8,
    "net_helpful": 4,
    "upper_bound": 0.5,
    "control_intercept": 0.37,
    "was_helpful": 0,
    "core_share": 0.5,
    "tag_weight": 2.6,
    "tag_share": 0.1,
    "tag_share_limit": 0.1,
    "near_raters": 3,
    "incorrect_tags": 2,
    "incorrect_score": 2.4,
    "diligence": 0.263,
}
LOW_INTERCEPT = {"intercept": -0.14, "factor_size": 0.1}


@pytest.mark.parametrize(
    ("changes", "status", "rules"),
    [
        ({}, HELPFUL, "GeneralCRH"),
        ({"intercept": 0.39}, NEEDS_MORE_RATINGS, ""),
        ({"ratings": 4}, NEEDS_MORE_RATINGS, ""),
        ({"not_misleading": 1}, NEEDS_MORE_RATINGS, ""),
        ({"intercept": 0.39, "was_helpful": 1}, HELPFUL, "GeneralCRHInertia"),
        ({"intercept": 0.389, "was_helpful": 1}, NEEDS_MORE_RATINGS, ""),
        ({"factor_size": 0.51}, NEEDS_MORE_RATINGS, "GeneralCRH,FilterLargeFactor"),
        ({"tag_share": 0.11}, NEEDS_MORE_RATINGS, "GeneralCRH,TagFilter"),
        ({"tag_share": 0.11, "tag_weight": 2.5}, HELPFUL, "GeneralCRH"),
        ({"incorrect_score": 2.5}, NEEDS_MORE_RATINGS, "GeneralCRH,FilterIncorrect"),
        ({"diligence": 0.264}, NEEDS_MORE_RATINGS, "GeneralCRH,FilterLowDiligence"),
        ({"net_helpful": 3}, NEEDS_MORE_RATINGS, "GeneralCRH,MinMinorityRaters"),
        ({"ratings": 81}, NEEDS_MORE_RATINGS, "GeneralCRH,MinMinorityRaters"),
        ({"ratings": 1000, "net_helpful": 10}, HELPFUL, "GeneralCRH"),
        ({"control_intercept": 0.36}, NEEDS_MORE_RATINGS, "GeneralCRH,HeavyRaterControl"),
        ({"core_share": 0.49}, NEEDS_MORE_RATINGS, "GeneralCRH,OutsideCore"),
        (LOW_INTERCEPT, NOT_HELPFUL, "GeneralCRNH"),
        (LOW_INTERCEPT | {"intercept": -0.12}, NEEDS_MORE_RATINGS, "RejectLowIntercept"),
        (LOW_INTERCEPT | {"side_rejections": 1}, NEEDS_MORE_RATINGS, "RejectLowIntercept"),
        ({"intercept": -0.1, "upper_bound": -0.05}, NOT_HELPFUL, "UcbCRNH"),
        ({"intercept": 0.0, "max_side_rating": 0.4, "balanced_rating": 0.3}, NOT_HELPFUL, "RatioCRNH"),
        ({"intercept": -0.16, "not_misleading": 1}, NOT_HELPFUL, "NmCRNH"),
    ],
)
def test_each_rule_applies_at_its_published_threshold(changes, status, rules):
    columns = apply_rules(pl.DataFrame([HELPFUL_NOTE | changes]), build_rules(StatusRuleConfig()))
    assert (columns["core_status"].item(), columns["rules"].item()) == (status, rules)


def test_a_rule_is_skipped_without_its_statistics():
    statistics = pl.DataFrame([HELPFUL_NOTE | {"incorrect_score": 9}]).drop("near_raters")
    assert apply_rules(statistics, build_rules(StatusRuleConfig()))["core_status"].item() == HELPFUL
