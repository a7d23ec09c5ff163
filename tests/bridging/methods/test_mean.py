"""The `mean` method."""

import pytest

import troth
from tests.support.ranking_metrics import get_item_column


def test_scores_equal_the_dense_mean_vote(sharded_votes, vote_matrix):
    expected = vote_matrix.sum(axis=0) / (vote_matrix != 0).sum(axis=0)
    assert get_item_column(troth.rank(sharded_votes, "mean")) == pytest.approx(expected)
