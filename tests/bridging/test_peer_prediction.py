"""The correlated-agreement score in the column `honesty`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import troth
from tests.support.communities import CAMP_METHODS, add_uninformative_voters
from troth.bridging.simulation import SCENARIOS


@pytest.mark.parametrize("method", CAMP_METHODS)
def test_honesty_is_positive_in_both_camps_and_zero_for_uninformative_voters(method):
    votes, voter_types = add_uninformative_voters(SCENARIOS["majority-80"](0), 0)
    dims = 3 if method == "entropy" else None  # it has no intercepts, so constant voters take up an axis
    honesty = troth.rank(votes, method, dims).voters.sort("voter")["honesty"].to_numpy()
    assert np.abs(honesty[voter_types == "constant"]).max() < 1e-9
    random_honesty = honesty[voter_types == "random"]
    assert abs(random_honesty.mean()) < 4 * random_honesty.std() / np.sqrt(len(random_honesty))
    assert min(honesty[voter_types == "majority"].mean(), honesty[voter_types == "minority"].mean()) > 0.05


@given(
    vote_by_pair=st.dictionaries(
        st.tuples(st.integers(0, 3), st.integers(0, 4)), st.sampled_from([-1, -0.5, 0.5, 1]), min_size=1
    )
)
def test_honesty_equals_same_item_agreement_minus_cross_item_agreement(vote_by_pair):
    vote_by_pair |= {(8, 0): -1, (9, 0): 1}  # these two votes fix the scale
    overall_mean = np.mean(list(vote_by_pair.values()))

    def compute_peer_mean(excluded_voter, target_item):
        """Return the item's mean vote, with the overall mean in place of the excluded voter's vote."""
        return np.mean(
            [
                overall_mean if voter == excluded_voter else vote
                for (voter, item), vote in vote_by_pair.items()
                if item == target_item
            ]
        )

    ranking = troth.rank([(*pair, float(vote)) for pair, vote in vote_by_pair.items()], "mean")
    for voter_id, honesty in ranking.voters.select("voter", "honesty").rows():
        vote_by_item = {item: vote for (voter, item), vote in vote_by_pair.items() if voter == voter_id}
        payments = [
            (vote_by_item[item] - vote_by_item[other_item]) * compute_peer_mean(voter_id, item) / 2
            for item in vote_by_item
            for other_item in vote_by_item
            if other_item != item
        ]
        assert honesty == (pytest.approx(np.mean(payments), abs=1e-8) if payments else None)
