"""A small input on which the sharded factorisations are compared with dense reference implementations."""

import numpy as np
import polars as pl
import pytest

from tests.support.samples import sample_votes

VOTER_COUNT = 50
ITEM_COUNT = 20


@pytest.fixture
def sharded_votes(small_shards):
    """Up and down votes with integer ids, which a fit partitions into several shards."""
    votes = sample_votes(voter_count=VOTER_COUNT, item_count=ITEM_COUNT)
    integer_ids = pl.col("voter", "item").str.slice(1).cast(int)
    return votes.with_columns(integer_ids).filter(pl.col("vote") != 0)


@pytest.fixture
def vote_matrix(sharded_votes):
    """The same votes in an array of shape (n_voters, n_items), with 0 for a missing vote."""
    matrix = np.zeros((VOTER_COUNT, ITEM_COUNT))
    matrix[sharded_votes["voter"], sharded_votes["item"]] = sharded_votes["vote"]
    return matrix
