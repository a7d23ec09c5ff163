"""The mean and the median of each object's numeric claims. These methods have no parameters to fit."""

import numpy as np

from troth.core.arrays import Floats
from troth.truth.claims import Claims, ClaimShard
from troth.truth.fit import ClaimFit, FittedAnswers
from troth.truth.methods.medians import (
    clip_to_claim_range,
    compute_proximity_beliefs,
    compute_weighted_medians,
)
from troth.truth.segment_ops import normalize_by_object, sum_facts_by_object


def fit_mean(claims: Claims, *_: object) -> ClaimFit:
    """Answer each object with its arithmetic mean, and give every source a trust of 1.

    The settings and any fitted model are ignored, so this function also scores new claims.
    """
    means, belief = claims.shards.concat(_compute_shard_means, claims.numeric_values)
    return ClaimFit(np.ones(len(claims.sources)), belief, answers=FittedAnswers(means))


def fit_median(claims: Claims, *_: object) -> ClaimFit:
    """Answer each object with its median, and give every source a trust of 1.

    The settings and any fitted model are ignored, so this function also scores new claims.
    """
    return build_weighted_median_fit(claims, np.ones(len(claims.sources)))


def build_weighted_median_fit(claims: Claims, source_weights: Floats) -> ClaimFit:
    """Answer each object with its weighted median. `source_weights`, (n_sources,), become the trust."""
    medians, belief = claims.shards.concat(_compute_shard_medians, claims.numeric_values, source_weights)
    return ClaimFit(source_weights, belief, answers=FittedAnswers(medians))


def _compute_shard_means(shard: ClaimShard, numeric_values: Floats) -> tuple[Floats, Floats]:
    """Return the mean of each object, (n_objects,), and the belief in each fact, (n_facts,)."""
    fact_numbers = numeric_values[shard.fact_value]
    means = sum_facts_by_object(shard, fact_numbers * normalize_by_object(shard, shard.fact_claim_counts))
    means = clip_to_claim_range(shard, fact_numbers, means)
    return means, compute_proximity_beliefs(shard, fact_numbers, means)


def _compute_shard_medians(
    shard: ClaimShard, numeric_values: Floats, source_weights: Floats
) -> tuple[Floats, Floats]:
    """Return the weighted median of each object, (n_objects,), and the belief in each fact, (n_facts,)."""
    fact_numbers = numeric_values[shard.fact_value]
    medians = compute_weighted_medians(shard, fact_numbers, shard.claim_matrix @ source_weights)
    return medians, compute_proximity_beliefs(shard, fact_numbers, medians)
