from functools import cache

import pytest

import troth
from troth.bridging.simulation import SCENARIOS, CommunitySize


@pytest.fixture(scope="session")
def fit_scenario():
    """Return a cached function from a method and a scenario to the community and its ranking."""

    @cache
    def fit_ranking(method, scenario="majority-80"):
        community = SCENARIOS[scenario](7, CommunitySize(500, 150, 40))
        return community, troth.rank(community.votes, method)

    return fit_ranking
