"""The likelihood ratio of one item, and its combination over items."""

import numpy as np
import pytest
from scipy.special import expit

from troth.bridging.methods.bridge.brigade_evidence import combine_evidence, compute_item_evidence
from troth.bridging.methods.bridge.config import BrigadeConfig

CONFIG = BrigadeConfig()
IS_MEMBER = np.arange(4000) < 1000
NO_OPINIONS = np.zeros((4000, 0))


def draw_matches(logits, seed=0):
    return np.random.default_rng(seed).random(len(logits)) < expit(logits)


@pytest.mark.parametrize("down_rate", [1, 0.3, 0.05])
def test_odds_ratio_at_the_bound_is_rarely_significant_at_any_down_rate(down_rate):
    evidence = []
    for seed in range(40):
        is_match = draw_matches(IS_MEMBER * np.log(CONFIG.interest_ratio) - 1, seed)
        is_recorded = is_match | (np.random.default_rng([seed, 1]).random(4000) < down_rate)
        arrays = (array[is_recorded] for array in (is_match, IS_MEMBER, NO_OPINIONS))
        evidence.append(compute_item_evidence(*arrays, CONFIG))
    assert np.mean(evidence) < 0.5  # the expected value is 1/4
    assert max(evidence) < -np.log(CONFIG.significance_level)


def test_difference_that_opinions_explain_is_no_evidence():
    opinions = np.random.default_rng(1).normal(2.0 * IS_MEMBER)[:, None]
    is_match = draw_matches(2 * opinions[:, 0] - 1)
    assert compute_item_evidence(is_match, IS_MEMBER, NO_OPINIONS, CONFIG) > 50
    assert compute_item_evidence(is_match, IS_MEMBER, opinions, CONFIG) == 0


def test_combined_evidence_omits_the_strongest_item_and_corrects_for_selection():
    evidence = np.array([9.0, 100, 0, 8])
    assert combine_evidence(evidence, 10) == pytest.approx(17 - np.log(4 * 45))
