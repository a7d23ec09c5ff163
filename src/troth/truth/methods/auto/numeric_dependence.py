"""Counts the shared errors of sources that estimate numbers.

Every estimate has some error. Two claims share it if they are equal, which shows exact copying, or if they
are on the same side of the object's center, which also shows copying with added noise.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from troth.core.arrays import Bools, Floats
from troth.core.executor import Shards
from troth.truth.claims import Claims, ClaimShard
from troth.truth.methods.auto.config import AutoConfig, DependenceConfig
from troth.truth.methods.auto.dependence import (
    NO_PAIRS,
    FactErrors,
    SourcePairCounts,
    build_copying_table,
    count_source_pairs,
)
from troth.truth.methods.auto.robust_scale import LocationScale
from troth.truth.methods.auto.source_pairs import SourceSubset, select_top_sources, sum_sign_products
from troth.truth.methods.medians import compute_deviations
from troth.truth.segment_ops import (
    broadcast_to_facts,
    count_claims_by_value,
    divide_or_zero,
    sum_facts_by_source,
)

_MAX_Z_SCORE = 1e300  # keeps a bias, and the difference of two, finite


class SameSideCounts(NamedTuple):
    """The sign test's counts, which differ in the agreement that they expect of independent sources."""

    given_biases: SourcePairCounts = NO_PAIRS  # a constant offset is no evidence, so these show copying
    # A common constant offset is a shared error too. Such sources are not copies, but they form a bloc.
    with_shared_biases: SourcePairCounts = NO_PAIRS


def count_exact_matches(claims: Claims, config: AutoConfig) -> tuple[SourcePairCounts, pl.DataFrame]:
    """Return the pairs' counts and their `copying` table. A match on an uncommon value is a shared error."""
    claim_counts = claims.shards.sum(count_claims_by_value, len(claims.values))
    is_uncommon_value = claim_counts < config.weighted_mean.common_value_share * claim_counts.sum()
    errors = claims.shards.map(_mark_values_as_errors, is_uncommon_value)
    error_profiles = np.full(
        (len(claims.sources), 1), np.sqrt(config.weighted_mean.rounding_match_probability)
    )
    pair_counts = count_source_pairs(claims, errors, error_profiles, config.dependence)
    return pair_counts, build_copying_table(claims, pair_counts, errors, config.dependence)


def count_same_side_errors(
    claims: Claims, location_scales: Shards[LocationScale], config: DependenceConfig
) -> SameSideCounts:
    """Count how often the claims of each pair are on the same side of the center, where neither equals it.

    This is a sign test, so outliers and the objects' scales have no effect. Independent sources whose mean
    signs are a and b agree with probability (1 + a * b) / 2, and unbiased ones with probability 1 / 2.
    """
    # A pair with fewer objects in common cannot be significant.
    subset = select_top_sources(
        claims.source_claim_counts.astype(float), config.min_z_score**2, config.max_compared_sources
    )
    shared, sign_products, sign_sums, asinh_sums, sign_counts = claims.shards.sum(
        _sum_signs, claims.numeric_values, location_scales, subset
    )
    rows, columns = np.nonzero(np.triu(shared >= config.min_shared_claims, 1))
    shared_counts = shared[rows, columns]
    mean_signs = divide_or_zero(sign_sums, sign_counts)[subset.sources]
    pair_counts = SourcePairCounts(
        first_sources=subset.sources[rows],
        second_sources=subset.sources[columns],
        shared_counts=shared_counts,
        agreement_counts=(shared_counts + sign_products[rows, columns]) / 2,
        first_errors=shared_counts,
        second_errors=shared_counts,
        coincidence=(1 + mean_signs[rows] * mean_signs[columns]) / 2,
    )
    # In scales. Averaging on the asinh scale limits the effect of outliers.
    biases = np.sinh(divide_or_zero(asinh_sums, sign_counts))[subset.sources]
    coincidence = np.where(_mark_shared_biases(biases)[rows, columns], 0.5, pair_counts.coincidence)
    return SameSideCounts(pair_counts, pair_counts._replace(coincidence=coincidence))


def _mark_shared_biases(biases: Floats) -> Bools:
    """Return (n_selected, n_selected): whether two of the `biases` are in one mode, away from the center.

    Independent biases have a unimodal distribution, so their density at b is below that at b / 2. A bias is
    in a separate mode if more other sources are near b than near b / 2, in adjacent windows of equal width.
    """
    radii = np.abs(biases)[:, None] / 4
    is_near = np.abs(biases - biases[:, None]) < radii
    is_near_midpoint = np.abs(biases - biases[:, None] / 2) < radii
    is_near &= (is_near.sum(axis=1) - 1 > is_near_midpoint.sum(axis=1))[:, None]
    shares_bias: Bools = is_near & is_near.T
    return shares_bias


def _mark_values_as_errors(shard: ClaimShard, value_mask: Bools) -> FactErrors:
    return FactErrors(value_mask[shard.fact_value].astype(float), np.ones(shard.n_objects, bool))


def _sum_signs(
    shard: ClaimShard, numeric_values: Floats, location_scale: LocationScale, subset: SourceSubset
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Return the matrices of `sum_sign_products`, and three sums (n_sources,) over each source's claims.

    They add the sign of the deviation from the center, asinh(deviation / scale), and the absolute sign.
    """
    deviations = compute_deviations(shard, numeric_values[shard.fact_value], location_scale.center)
    signs = np.sign(deviations)
    with np.errstate(over="ignore"):
        z_scores = divide_or_zero(deviations, broadcast_to_facts(shard, location_scale.scale))
    return (
        *sum_sign_products(shard, subset, signs),
        sum_facts_by_source(shard, signs),
        sum_facts_by_source(shard, np.arcsinh(z_scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE))),
        sum_facts_by_source(shard, np.abs(signs)),
    )
