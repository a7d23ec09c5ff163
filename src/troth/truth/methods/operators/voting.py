"""Voting: the belief in a fact is its number of sources, and all sources have equal trust."""

import numpy as np

from troth.core.arrays import Floats
from troth.truth.claims import Claims, ClaimShard
from troth.truth.fit import ClaimFit, ResolveSettings


def fit_voting(claims: Claims, settings: ResolveSettings) -> ClaimFit:
    return ClaimFit(np.ones(len(claims.sources)), claims.shards.concat(_count_votes), notes={"exact": True})


def _count_votes(shard: ClaimShard) -> Floats:
    return shard.fact_claim_counts.astype(float)
