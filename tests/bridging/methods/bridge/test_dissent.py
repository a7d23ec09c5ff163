"""The likelihood ratio of a brigade to a club."""

import numpy as np
import pytest
from scipy.special import expit

from troth.bridging.methods.bridge.config import BrigadeConfig
from troth.bridging.methods.bridge.dissent import compute_unanimity_evidence
from troth.bridging.methods.bridge.exposure import Responses

CONFIG = BrigadeConfig()
OUTSIDER_COUNT = 200


def draw_votes(member_count, item_count, odds_ratio, seed=0):
    """Return a matrix of 1 and -1, in which the members' rows follow the outsiders'."""
    rng = np.random.default_rng(seed)
    shifts = np.repeat([0, np.log(odds_ratio)], [OUTSIDER_COUNT, member_count])
    up_probabilities = expit(rng.normal(-1, 0.5, item_count) + shifts[:, None])
    return np.where(rng.random(up_probabilities.shape) < up_probabilities, 1.0, -1.0)


def compute_evidence(vote_matrix):
    voters, columns = np.indices(vote_matrix.shape).reshape(2, -1)
    is_member = np.arange(len(vote_matrix)) >= OUTSIDER_COUNT
    responses = Responses(voters, columns, vote_matrix.ravel())
    return compute_unanimity_evidence(responses, np.ones(vote_matrix.shape[1]), is_member, CONFIG)


@pytest.mark.parametrize("mismatch", [-1, 0], ids=["down votes", "passes"])
@pytest.mark.parametrize(("member_count", "item_count"), [(20, 3), (25, 20), (60, 5), (500, 8)])
def test_club_at_the_bound_is_rarely_significant(member_count, item_count, mismatch):
    matrices = (draw_votes(member_count, item_count, CONFIG.max_club_odds_ratio, seed) for seed in range(30))
    evidence = np.array([compute_evidence(np.where(matrix > 0, 1.0, mismatch)) for matrix in matrices])
    assert (evidence > CONFIG.min_evidence).sum() <= 1
    assert np.median(evidence) < 1


def test_unanimous_cohort_has_the_evidence_of_the_dissent_that_it_lacks():
    vote_matrix = np.ones((OUTSIDER_COUNT + 50, 5))
    vote_matrix[: OUTSIDER_COUNT // 2] = -1
    assert compute_evidence(vote_matrix) == pytest.approx(250 * np.log(21 / 20), rel=0.01)


def test_brigade_is_significant_despite_outsiders_in_its_cohort_and_items_with_dissent():
    vote_matrix = draw_votes(100, 12, odds_ratio=10)
    vote_matrix[OUTSIDER_COUNT:, :5] = 1
    vote_matrix[-15:] = vote_matrix[:15]
    assert compute_evidence(vote_matrix) > CONFIG.min_evidence


def test_one_opposite_vote_changes_the_evidence_little():
    vote_matrix = draw_votes(100, 5, odds_ratio=np.inf)
    unanimous_evidence = compute_evidence(vote_matrix)
    vote_matrix[-1, 0] = -1
    assert 0.8 * unanimous_evidence < compute_evidence(vote_matrix) < unanimous_evidence
