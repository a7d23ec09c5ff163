"""`Ranking.explain`."""

import numpy as np
import polars as pl
import pytest

import troth
from tests.support.communities import CAMP_METHODS


@pytest.mark.parametrize("method", CAMP_METHODS)
def test_explanation_matches_a_recount_of_each_camps_votes(fit_scenario, method):
    community, ranking = fit_scenario(method)
    item = ranking.items["item"][4]
    camp_votes = community.votes.filter(item=item).join(ranking.voters, on="voter").drop_nulls("camp")
    expected = camp_votes.group_by("camp").agg(pl.len(), (pl.col("vote") > 0).mean()).sort("camp")
    explanation = ranking.explain(str(item))
    assert np.allclose(explanation.tables["camps"].select("camp", "votes", "up"), expected)
    assert "ranks 5 of 150" in str(explanation)
    assert "40 votes" in str(ranking.explain(item, of="voter"))
    with pytest.raises(troth.InputError, match="no item or voter 'nobody'"):
        ranking.explain("nobody")


def test_star_ratings_are_explained_on_their_own_scale():
    votes = [
        (voter, item, (5, 2, 1)[(voter + item) % 2 * (1 + item % 2)])
        for voter in range(20)
        for item in range(6)
    ]
    explanation = str(troth.rank(votes, "intercept").explain(0))
    assert "averaging 5 on a scale of 1 to 5" in explanation
    assert "averaging 2 on a scale of 1 to 5" in explanation
