"""Weighted quantiles of each object's claimed numbers, and distances from them.

`fact_values` (n_facts,) has the number of each of a shard's facts, which ascend within each object.
"""

import numpy as np

from troth.core.arrays import Floats, Ints, expand_group_offsets
from troth.truth.claims import ClaimShard
from troth.truth.segment_ops import broadcast_to_facts, divide_or_zero, sum_facts_by_object

_CUMSUM_TOLERANCE = 1e-7  # covers the rounding error of a cumulative sum over a whole shard
_MAX_HALF_DEVIATION = 1e300  # leaves room to sum deviations without overflow


def find_quantile_rows(group_offsets: Ints, weights: Floats, level: float) -> tuple[Ints, Ints]:
    """Return each group's lower and upper weighted quantile at `level`, as row indices.

    They are the rows at which the group's cumulative share of `weights` reaches `level` and exceeds it.
    A group whose weights are all 0 is weighted uniformly.
    """
    groups = expand_group_offsets(group_offsets)
    totals = np.add.reduceat(weights, group_offsets[:-1])[groups]
    cumulative_shares = np.cumsum(
        np.where(totals > 0, divide_or_zero(weights, totals), 1 / np.diff(group_offsets)[groups])
    )
    targets = np.append(0, cumulative_shares)[group_offsets[:-1]] + level
    return (
        np.searchsorted(cumulative_shares, targets - _CUMSUM_TOLERANCE),
        np.searchsorted(cumulative_shares, targets + _CUMSUM_TOLERANCE),
    )


def compute_weighted_medians(shard: ClaimShard, fact_values: Floats, fact_weights: Floats | None) -> Floats:
    """Return (n_objects,): the weighted median. An even split gives the midpoint of two values.

    `fact_weights=None` weighs all facts equally, which needs no pass over them.
    """
    if fact_weights is None:
        offset_sums = shard.object_offsets[:-1].astype(np.intp) + shard.object_offsets[1:]
        lower_rows: Ints = (offset_sums - 1) // 2
        upper_rows: Ints = offset_sums // 2
    else:
        lower_rows, upper_rows = find_quantile_rows(shard.object_offsets, fact_weights, 0.5)
    lower = fact_values[lower_rows]
    upper = fact_values[upper_rows]
    return np.clip(lower / 2 + upper / 2, lower, upper)


def clip_to_claim_range(shard: ClaimShard, fact_values: Floats, estimates: Floats) -> Floats:
    """Clip `estimates` (n_objects,) to the range of each object's claims, which rounding can exceed."""
    return np.clip(
        estimates, fact_values[shard.object_offsets[:-1]], fact_values[shard.object_offsets[1:] - 1]
    )


def compute_deviations(shard: ClaimShard, fact_values: Floats, centers: Floats) -> Floats:
    """Return (n_facts,): each value minus its object's center, clipped so that it cannot overflow."""
    return 2 * np.clip(
        fact_values / 2 - broadcast_to_facts(shard, centers) / 2, -_MAX_HALF_DEVIATION, _MAX_HALF_DEVIATION
    )


def estimate_dissent_error(shard: ClaimShard, fact_values: Floats, estimates: Floats) -> Floats:
    """Return (n_objects,): a substitute for the standard error of `estimates`, where no scale is available.

    It is the distance to the nearest claim that differs from the estimate, times the share of such claims.
    """
    distances = np.abs(compute_deviations(shard, fact_values, estimates))
    is_dissenting = distances > 0
    min_distances = np.minimum.reduceat(
        np.where(is_dissenting, distances, distances.max()), shard.object_offsets[:-1]
    )
    dissent_shares = (
        sum_facts_by_object(shard, shard.fact_claim_counts * is_dissenting) / shard.object_claim_counts
    )
    return min_distances * dissent_shares


def compute_proximity_beliefs(shard: ClaimShard, fact_values: Floats, estimates: Floats) -> Floats:
    """Return (n_facts,): 1 / (1 + distance from the estimate / mean distance of the object's facts)."""
    distances = np.abs(compute_deviations(shard, fact_values, estimates))
    mean_distances = sum_facts_by_object(shard, distances) / np.diff(shard.object_offsets)
    return 1 / (1 + divide_or_zero(distances, broadcast_to_facts(shard, mean_distances)))
