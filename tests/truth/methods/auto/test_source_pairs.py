"""Sums over pairs of sources, against dense references."""

import numpy as np
import polars as pl
import pytest

from troth.core.executor import ThreadExecutor
from troth.io import read_claims
from troth.truth.claims import build_claims
from troth.truth.methods.auto.source_pairs import (
    build_source_subset,
    sum_link_strengths,
    sum_shared_facts,
    sum_shared_objects,
)


def test_pair_sums_match_dense_products_on_dense_and_sparse_objects():
    rng = np.random.default_rng(0)
    has_claim = rng.random((40, 100)) < np.geomspace(0.02, 0.9, 40)[:, None]  # (n_objects, n_sources)
    has_claim[:, 0] = True
    has_claim[-1] = True
    objects, sources = np.nonzero(has_claim)
    frame = pl.DataFrame({"source": sources, "object": objects, "value": rng.integers(3, size=len(objects))})
    (shard,) = build_claims(read_claims(frame), ThreadExecutor(1)).shards.handles
    subset = build_source_subset(np.arange(10, 100), 100)
    fact_weights = rng.random(shard.n_facts)
    link_matrix = np.triu(rng.random((90, 90)), 1)
    link_matrix += link_matrix.T

    fact_matrix = shard.claim_matrix.toarray()[:, 10:]
    object_matrix = has_claim[:, 10:].astype(float)
    link_sums = np.pad(object_matrix @ link_matrix, ((0, 0), (10, 0)))
    expected_strengths = link_sums[shard.fact_object[shard.claim_fact], shard.claim_source]

    shared_object_counts, _ = sum_shared_objects(shard, subset, np.ones(40, bool), fact_weights)
    assert sum_shared_facts(shard, subset, fact_weights) == pytest.approx(
        fact_matrix.T * fact_weights @ fact_matrix
    )
    assert shared_object_counts == pytest.approx(object_matrix.T @ object_matrix)
    assert sum_link_strengths(shard, subset, link_matrix) == pytest.approx(expected_strengths)
