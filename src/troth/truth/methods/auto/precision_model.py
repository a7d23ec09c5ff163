"""The model of estimated numbers: each source has a precision, and each object a variance.

A claim is the truth plus an error with variance (object's variance) / (source's weight). Errors are measured
in each object's robust scale, so objects may differ in size by any factor, and outliers are down-weighted.

`numeric_values` maps value codes to numbers, and `fact_values` has the number of each of a shard's facts.
"""

from typing import NamedTuple

import numpy as np

from troth.core.arrays import Floats
from troth.truth.claims import ClaimShard
from troth.truth.known_answers import KnownAnswers
from troth.truth.methods.auto.config import AutoConfig, RobustScaleConfig, WeightedMeanConfig
from troth.truth.methods.auto.dependence import compute_claim_weights
from troth.truth.methods.auto.robust_scale import LocationScale, standardize_facts
from troth.truth.methods.medians import clip_to_claim_range, compute_proximity_beliefs, estimate_dissent_error
from troth.truth.segment_ops import (
    broadcast_to_claims,
    broadcast_to_facts,
    divide_or_zero,
    sum_claims_by_fact,
    sum_claims_by_source,
    sum_facts_by_object,
)


class PrecisionParams(NamedTuple):
    """The fitted precisions."""

    source_weights: Floats  # (n_sources,); relative precision, which is 1 for a typical source
    pooled_variance: float  # of a typical source's claim, in squared scales


class DesignEffect(NamedTuple):
    """The factor intercept + slope * n on the variance of a mean of n claims, for their shared error."""

    slope: float
    intercept: float = 1.0


class NumericEstimates(NamedTuple):
    """The weighted means, in the units of the claims."""

    means: Floats  # (n_objects,)
    standard_errors: Floats  # (n_objects,)
    beliefs: Floats  # (n_facts,); 1 at the object's mean, and falling with the distance from it


class _WeightedMoments(NamedTuple):
    """Weighted statistics of the claims' z-scores. Those after the first two have shape (n_objects,)."""

    z_scores: Floats  # (n_facts,)
    robustness_weights: Floats  # (n_facts,)
    total_weights: Floats
    means: Floats
    sums_of_squares: Floats  # weighted, around the mean
    degrees_of_freedom: Floats  # effective number of claims, less 1

    def estimate_variances(self, pooled_variance: float, config: WeightedMeanConfig) -> Floats:
        """Return (n_objects,): a typical claim's variance in squared scales, shrunk toward the pooled one."""
        prior_claims = config.variance_prior_claims
        return (self.sums_of_squares + prior_claims * pooled_variance) / (
            self.degrees_of_freedom + prior_claims
        )


def sum_squared_errors(
    shard: ClaimShard,
    numeric_values: Floats,
    location_scale: LocationScale,
    precision: PrecisionParams,
    discounts: Floats | None,
    known: KnownAnswers,
    config: AutoConfig,
) -> tuple[Floats, float, float]:
    """Return each source's sum of squared errors, and the pooled sum of squares and degrees of freedom.

    An error is measured from the known answer, or else from the weighted mean with a correction for leverage.
    Its square is divided by the object's variance.
    """
    fact_values = numeric_values[shard.fact_value]
    claim_counts = shard.object_claim_counts
    moments = _compute_moments(
        shard, fact_values, location_scale, precision.source_weights, discounts, config.robust_scale
    )
    # Leverage is the claim's share of the mean. It is not discounted, since copies move the mean together.
    leverage = divide_or_zero(
        precision.source_weights.take(shard.claim_source)
        * broadcast_to_claims(shard, moments.robustness_weights),
        np.repeat(moments.total_weights, claim_counts),
    )
    residuals = broadcast_to_claims(shard, moments.z_scores - broadcast_to_facts(shard, moments.means))
    mean_config = config.weighted_mean
    squared_errors = residuals**2 / np.maximum(1 - leverage, mean_config.min_residual_share)
    if len(known):
        true_values = known.get_shard_numbers(shard)
        around_truth = LocationScale(np.nan_to_num(true_values), location_scale.scale)
        true_errors = standardize_facts(shard, fact_values, around_truth, config.robust_scale)[0]
        is_unknown = np.repeat(np.isnan(true_values), claim_counts)
        squared_errors = np.where(is_unknown, squared_errors, broadcast_to_claims(shard, true_errors**2))
    squared_errors /= np.repeat(
        moments.estimate_variances(precision.pooled_variance, mean_config), claim_counts
    )
    return (
        sum_claims_by_source(shard, squared_errors),
        float(moments.sums_of_squares.sum()),
        float(moments.degrees_of_freedom.sum()),
    )


def estimate_source_weights(
    squared_errors: Floats, claim_counts: Floats, config: WeightedMeanConfig
) -> Floats:
    """Return (n_sources,): relative precisions, from each source's `squared_errors` over its checked claims.

    They are shrunk toward 1 on a log scale, since one sensor may be 100 times as precise as another. For a
    source with n claims, log(weight) = (mean_log_variance - log_variance) * n / (n + precision_prior_claims).
    """
    mean_squared_error = (squared_errors.sum() + 1e-9) / (claim_counts.sum() + 1e-9)
    log_variances = np.log((squared_errors / mean_squared_error + 1) / (claim_counts + 1))
    mean_log_variance = log_variances @ claim_counts / max(claim_counts.sum(), 1)
    weights: Floats = np.exp(
        (mean_log_variance - log_variances) * claim_counts / (claim_counts + config.precision_prior_claims)
    )
    return weights


def compute_numeric_estimates(
    shard: ClaimShard,
    numeric_values: Floats,
    location_scale: LocationScale,
    precision: PrecisionParams,
    design_effect: DesignEffect,
    discounts: Floats | None,
    config: AutoConfig,
) -> NumericEstimates:
    """Return each object's robust weighted mean and its standard error, and each fact's belief."""
    fact_values = numeric_values[shard.fact_value]
    centers, scales = location_scale
    moments = _compute_moments(
        shard, fact_values, location_scale, precision.source_weights, discounts, config.robust_scale
    )
    means = clip_to_claim_range(shard, fact_values, centers + scales * moments.means)
    claim_variances = moments.estimate_variances(precision.pooled_variance, config.weighted_mean)
    design_effects = design_effect.intercept + design_effect.slope * (moments.degrees_of_freedom + 1)
    standard_errors = scales * np.sqrt(
        claim_variances * divide_or_zero(design_effects, moments.total_weights)
    )
    if not scales.all():
        standard_errors = np.where(
            scales > 0, standard_errors, estimate_dissent_error(shard, fact_values, means)
        )
    return NumericEstimates(means, standard_errors, compute_proximity_beliefs(shard, fact_values, means))


def compute_robust_claim_weights(
    shard: ClaimShard,
    numeric_values: Floats,
    location_scale: LocationScale,
    source_weights: Floats,
    discounts: Floats | None,
    config: RobustScaleConfig,
) -> Floats:
    """Return (n_claims,): each claim's weight in the mean: source weight * discount * robustness weight."""
    robustness_weights = standardize_facts(shard, numeric_values[shard.fact_value], location_scale, config)[1]
    return compute_claim_weights(shard, source_weights, discounts) * broadcast_to_claims(
        shard, robustness_weights
    )


def _compute_moments(
    shard: ClaimShard,
    fact_values: Floats,
    location_scale: LocationScale,
    source_weights: Floats,
    discounts: Floats | None,
    config: RobustScaleConfig,
) -> _WeightedMoments:
    """Return the weighted mean and sum of squares of each object's winsorized z-scores."""
    z_scores, robustness_weights = standardize_facts(shard, fact_values, location_scale, config)
    fact_weights = (
        sum_claims_by_fact(shard, compute_claim_weights(shard, source_weights, discounts))
        * robustness_weights
    )
    total_weights = sum_facts_by_object(shard, fact_weights)
    means = divide_or_zero(sum_facts_by_object(shard, fact_weights * z_scores), total_weights)
    sums_of_squares = sum_facts_by_object(
        shard, fact_weights * (z_scores - broadcast_to_facts(shard, means)) ** 2
    )
    fact_sizes = shard.fact_claim_counts if discounts is None else sum_claims_by_fact(shard, discounts)
    effective_claims = sum_facts_by_object(shard, robustness_weights * fact_sizes)
    degrees_of_freedom = np.maximum(effective_claims - 1, 0)
    return _WeightedMoments(
        z_scores, robustness_weights, total_weights, means, sums_of_squares, degrees_of_freedom
    )
