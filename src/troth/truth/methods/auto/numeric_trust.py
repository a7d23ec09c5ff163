"""The trust in sources that estimate numbers, which is a function of their relative precision."""

import numpy as np

from troth.core.arrays import Floats
from troth.core.executor import Shards
from troth.truth.claims import Claims, ClaimShard
from troth.truth.fit import FittedAnswers
from troth.truth.known_answers import KnownAnswers
from troth.truth.methods.auto.config import AutoConfig, RobustScaleConfig, WeightedMeanConfig
from troth.truth.methods.auto.precision_model import estimate_source_weights
from troth.truth.methods.auto.robust_scale import LocationScale, standardize_facts
from troth.truth.methods.auto.trust import Z_90, TrustEstimate, mark_checkable_objects
from troth.truth.segment_ops import broadcast_to_facts, divide_or_zero, sum_facts_by_source


def count_checked_claims(shard: ClaimShard, known: KnownAnswers) -> Floats:
    """Return (n_sources,): the claims on objects that have another claim or a known answer."""
    return sum_facts_by_source(
        shard, broadcast_to_facts(shard, mark_checkable_objects(shard, known)).astype(float)
    )


def estimate_trust_from_precisions(
    precisions: Floats, claim_counts: Floats, config: WeightedMeanConfig
) -> TrustEstimate:
    """Convert relative `precisions` to trust. The log of a variance from n claims has a variance of 2 / n."""
    margins = np.exp(Z_90 * np.sqrt(2 / (claim_counts + config.precision_prior_claims)))
    interval = (
        convert_weights_to_trust(precisions / margins),
        convert_weights_to_trust(precisions * margins),
    )
    return TrustEstimate(convert_weights_to_trust(precisions), interval)


def convert_weights_to_trust(source_weights: Floats) -> Floats:
    """Return each source's share of a mean of itself and one typical source, whose weight is 1."""
    return source_weights / (1 + source_weights)


def estimate_trust_from_answers(
    claims: Claims,
    location_scales: Shards[LocationScale],
    answers: FittedAnswers,
    known: KnownAnswers,
    config: AutoConfig,
) -> TrustEstimate:
    """Estimate trust from the `answers` that the `known` answers have corrected.

    The fit measures errors from its own mean, so it overrates sources that share an error. A corrected answer
    is the expected truth, so a claim's expected squared error is (claim - answer)**2 + the answer's variance.
    """
    squared_errors = claims.shards.sum(
        _sum_expected_squared_errors,
        claims.numeric_values,
        location_scales,
        np.array(answers[:3]),
        known,
        config.robust_scale,
    )
    claim_counts = claims.shards.sum(count_checked_claims, known)
    precisions = estimate_source_weights(squared_errors, claim_counts, config.weighted_mean)
    return estimate_trust_from_precisions(precisions, claim_counts, config.weighted_mean)


def _sum_expected_squared_errors(
    shard: ClaimShard,
    numeric_values: Floats,
    location_scale: LocationScale,
    answers: Floats,
    known: KnownAnswers,
    config: RobustScaleConfig,
) -> Floats:
    """Return (n_sources,), in squared scales. `answers` (3, n_objects) has all shards' values and limits."""
    means, lows, highs = answers[:, shard.object_slice]
    true_values = known.get_shard_numbers(shard)
    is_unknown = np.isnan(true_values)
    standard_errors = (highs / 2 - lows / 2) / Z_90
    # The larger scale keeps an error that the claims share from being winsorized as an outlier.
    scales = np.maximum(location_scale.scale, standard_errors)
    around_truth = LocationScale(np.where(is_unknown, means, true_values), scales)
    z_scores = standardize_facts(shard, numeric_values[shard.fact_value], around_truth, config)[0]
    variances = is_unknown * divide_or_zero(standard_errors, scales) ** 2
    is_checked = broadcast_to_facts(shard, mark_checkable_objects(shard, known))
    return sum_facts_by_source(shard, (z_scores**2 + broadcast_to_facts(shard, variances)) * is_checked)
