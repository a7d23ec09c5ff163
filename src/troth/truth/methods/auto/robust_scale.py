"""Estimates each object's center and scale so that outliers affect neither.

The center is a weighted median. The scale is the normalized median absolute deviation (MAD), but at least the
typical scale of objects of the same order of magnitude.

`numeric_values` maps value codes to numbers, and `fact_values` has the number of each of a shard's facts.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from troth.core.arrays import Floats
from troth.core.sorting import sort_keys_stably
from troth.truth.claims import ClaimShard
from troth.truth.methods.auto.config import RobustScaleConfig
from troth.truth.methods.auto.dependence import EXCLUDED_WEIGHT, compute_claim_weights
from troth.truth.methods.medians import compute_deviations, compute_weighted_medians, find_quantile_rows
from troth.truth.segment_ops import broadcast_to_facts, divide_or_zero, sum_claims_by_fact

_SD_PER_MAD = 1.48  # for a normal distribution


class LocationScale(NamedTuple):
    """Each object's center and scale, in the units of the claims. Both have shape (n_objects,)."""

    center: Floats
    scale: Floats


class TypicalScales(NamedTuple):
    """The median scale of the objects of each order of magnitude."""

    magnitudes: Floats  # ascending values of floor(log10(|center|))
    scales: Floats  # one for each magnitude
    default_scale: float  # for any other magnitude

    def look_up_scales(self, centers: Floats) -> Floats:
        """Return the typical scale for each of `centers`."""
        magnitudes = _compute_magnitudes(centers)
        indices = np.where(
            np.isin(magnitudes, self.magnitudes), np.searchsorted(self.magnitudes, magnitudes), -1
        )
        return np.append(self.scales, self.default_scale)[indices]


def compute_medians_and_spreads(
    shard: ClaimShard, numeric_values: Floats, source_weights: Floats, discounts: Floats | None
) -> tuple[Floats, Floats]:
    """Return each object's weighted median, and the weighted MAD of only the claims that differ from it."""
    fact_values = numeric_values[shard.fact_value]
    fact_weights = sum_claims_by_fact(shard, compute_claim_weights(shard, source_weights, discounts))
    medians = compute_weighted_medians(shard, fact_values, fact_weights)
    distances = np.abs(compute_deviations(shard, fact_values, medians))
    return medians, compute_median_distances(shard, distances, fact_weights * (distances > 0))


def estimate_typical_scales(medians: Floats, spreads: Floats, config: RobustScaleConfig) -> TypicalScales:
    """Pool the positive `spreads` of all objects by the order of magnitude of their `medians`."""
    objects = pl.DataFrame({"magnitude": _compute_magnitudes(medians), "scale": _SD_PER_MAD * spreads})
    objects = objects.filter(spreads > 0)
    groups = (
        objects.group_by("magnitude")
        .agg(pl.len(), pl.median("scale"))
        .filter(pl.col("len") >= config.min_objects_per_scale)
        .sort("magnitude")
    )
    default_scale = (
        float(np.median(objects["scale"])) if len(objects) >= config.min_objects_per_scale else 0.0
    )
    return TypicalScales(groups["magnitude"].to_numpy(), groups["scale"].to_numpy(), default_scale)


def estimate_location_scale(
    shard: ClaimShard,
    numeric_values: Floats,
    source_weights: Floats,
    discounts: Floats | None,
    typical_scales: TypicalScales,
    config: RobustScaleConfig,
) -> LocationScale:
    """Return each object's weighted median and scale, with isolated claims down-weighted.

    Outliers may be the majority of an object's claims, but they do not cluster.
    """
    fact_values = numeric_values[shard.fact_value]
    fact_weights = sum_claims_by_fact(shard, compute_claim_weights(shard, source_weights, discounts))
    # Outliers may have captured either median, so the smaller typical scale is used.
    weighted_medians = compute_weighted_medians(shard, fact_values, fact_weights)
    unweighted_medians = compute_weighted_medians(shard, fact_values, None)
    reference_scales = np.minimum(
        typical_scales.look_up_scales(weighted_medians), typical_scales.look_up_scales(unweighted_medians)
    )
    max_gaps = config.isolation_threshold * broadcast_to_facts(shard, reference_scales)
    # Both sides are halved so that the difference cannot overflow.
    is_near_next = (np.diff(fact_values / 2) <= max_gaps[1:] / 2) & (np.diff(shard.fact_object) == 0)
    has_neighbor = (
        np.append(is_near_next, False) | np.append(False, is_near_next) | (shard.fact_claim_counts > 1)
    )
    fact_weights *= np.where(has_neighbor, 1, EXCLUDED_WEIGHT)

    centers = compute_weighted_medians(shard, fact_values, fact_weights)
    distances = np.abs(compute_deviations(shard, fact_values, centers))
    scales = _SD_PER_MAD * compute_median_distances(shard, distances, fact_weights)
    return LocationScale(centers, np.maximum(scales, typical_scales.look_up_scales(centers)))


def standardize_facts(
    shard: ClaimShard, fact_values: Floats, location_scale: LocationScale, config: RobustScaleConfig
) -> tuple[Floats, Floats]:
    """Return each fact's z-score, winsorized at `outlier_threshold`, and its robustness weight.

    The weight is 1 within the threshold, and (threshold / z)**2 beyond it.
    """
    deviations = compute_deviations(shard, fact_values, location_scale.center)
    limits = config.outlier_threshold * broadcast_to_facts(shard, location_scale.scale)
    is_outlier = np.abs(deviations) > limits
    weights = np.where(is_outlier, divide_or_zero(limits, np.maximum(np.abs(deviations), limits)) ** 2, 1)
    z_scores = config.outlier_threshold * np.where(
        is_outlier, np.sign(deviations), divide_or_zero(np.clip(deviations, -limits, limits), limits)
    )
    return z_scores, weights


def _compute_magnitudes(centers: Floats) -> Floats:
    return np.floor(np.log10(np.maximum(np.abs(centers), 1e-300)))


def compute_median_distances(shard: ClaimShard, distances: Floats, fact_weights: Floats) -> Floats:
    """Return (n_objects,): the weighted lower median of the `distances` (n_facts,) of each object's facts."""
    order = np.argsort(distances)
    order = order[sort_keys_stably(shard.fact_object[order])[1]]  # several times as fast as lexsort
    return distances[order[find_quantile_rows(shard.object_offsets, fact_weights[order], 0.5)[0]]]
