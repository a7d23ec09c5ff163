"""Estimates each source's trust, which is its accuracy, with a 90% interval.

The estimate is the fit's expected share of correct claims. Known answers correct it, if there are any.
"""

from typing import NamedTuple

import numpy as np

from troth.core.arrays import Bools, Floats, Ints
from troth.core.executor import Shards
from troth.truth.claims import Claims, ClaimShard
from troth.truth.known_answers import UNKNOWN, KnownAnswers
from troth.truth.methods.auto.config import AutoConfig, CorrectionConfig, TrustConfig
from troth.truth.segment_ops import broadcast_to_facts, divide_or_zero, sum_facts_by_source

Z_90 = 1.645  # standard deviations on each side of a 90% normal interval


class AccuracyCounts(NamedTuple):
    """The sufficient statistics of the sources' accuracies. Both arrays have shape (n_sources,)."""

    correct: Floats  # expected number of correct claims among the checked ones
    checked: Floats  # claims on objects that have another claim or a known answer

    def estimate_pooled_accuracy(self, config: TrustConfig) -> float:
        """Return the posterior mean accuracy of all sources together, under a beta prior."""
        prior_correct = config.pooled_prior_claims * config.prior_accuracy
        return float((self.correct.sum() + prior_correct) / (self.checked.sum() + config.pooled_prior_claims))

    def estimate_accuracies(self, config: TrustConfig) -> Floats:
        """Return each source's posterior mean accuracy, under a beta prior at the pooled accuracy."""
        prior_correct = config.prior_claims * self.estimate_pooled_accuracy(config)
        return (self.correct + prior_correct) / (self.checked + config.prior_claims)


class TrustEstimate(NamedTuple):
    """The sources' accuracies. All arrays have shape (n_sources,)."""

    trust: Floats
    interval: tuple[Floats, Floats]  # lower and upper limits, at 90%


def mark_checkable_objects(shard: ClaimShard, known: KnownAnswers) -> Bools:
    """Return a mask (n_objects,) of the objects that have several claims or a known answer.

    An object's only claim always wins, so it is otherwise no evidence about its source.
    """
    has_several_claims = shard.object_claim_counts > 1
    if not len(known):
        return has_several_claims
    is_known: Bools = known.get_shard_values(shard) != UNKNOWN
    return has_several_claims | is_known


def select_corrected_sources(known_claim_counts: Ints, config: CorrectionConfig) -> Ints:
    """Return the sources that get their own coefficients in a correction, by descending count.

    `known_claim_counts` has each source's number of claims on known objects.
    """
    top_sources = np.argsort(-known_claim_counts, kind="stable")[: config.max_sources]
    return top_sources[known_claim_counts[top_sources] >= config.min_source_claims]


def estimate_trust_from_fit(
    counts: AccuracyCounts, correlation_probability: float, panel_weight: float, config: TrustConfig
) -> TrustEstimate:
    """Estimate trust without known answers.

    The fit is biased if errors correlate, so the interval is widened in proportion to
    `correlation_probability`. `panel_weight` interpolates the size of that bias between the one measured on
    large crowds (0) and the one measured on small panels (1).
    """
    error_sd = np.interp(panel_weight, [0, 1], [config.crowd_error_sd, config.panel_error_sd])
    return _build_trust_estimate(counts, (correlation_probability * error_sd) ** 2, config)


def estimate_trust_from_known_answers(
    claims: Claims, beliefs: Shards[Floats], known: KnownAnswers, config: AutoConfig
) -> TrustEstimate:
    """Estimate trust by prediction-powered inference (Angelopoulos et al., 2023), with a normal prior.

    `beliefs` has each fact's probability of being true. On known objects these must be held-out
    probabilities, so that (correct - belief) measures the fit's bias about a source. The posterior mean of
    that bias corrects the source's expected number of correct claims on the other objects.
    """
    expected_correct, unknown_claims = claims.shards.sum(_count_claims_on_unknown_objects, beliefs, known)
    known_correct, known_claims, residual_sums, residual_squares = claims.shards.sum(
        _count_claims_on_known_objects, beliefs, known
    )
    # Two pseudo-claims have the largest variance of a Bernoulli variable, 1/4.
    noise_variance = (residual_squares + 0.5) / (known_claims + 2)
    # Held-out errors come from a fit to this share of the known answers.
    noise_variance /= 1 - 1 / config.correction.fold_count
    bias_variance = 1 / (config.trust.model_error_sd**-2 + known_claims / noise_variance)
    correction = unknown_claims * bias_variance * residual_sums / noise_variance
    expected_correct = np.clip(expected_correct + correction, 0, unknown_claims)
    counts = AccuracyCounts(known_correct + expected_correct, known_claims + unknown_claims)
    unknown_share = 1 - divide_or_zero(known_claims, counts.checked)
    return _build_trust_estimate(counts, bias_variance * unknown_share**2, config.trust)


def _build_trust_estimate(
    counts: AccuracyCounts, model_variance: Floats | float, config: TrustConfig
) -> TrustEstimate:
    """Return the accuracies with Wilson's (1927) score interval, widened by `model_variance`."""
    accuracy = counts.estimate_accuracies(config)
    z2_over_n = Z_90**2 / (counts.checked + config.prior_claims)
    center = (accuracy + z2_over_n / 2) / (1 + z2_over_n)
    squared_half_width = (z2_over_n * accuracy * (1 - accuracy) + z2_over_n**2 / 4) / (1 + z2_over_n) ** 2
    half_width = np.sqrt(squared_half_width + Z_90**2 * model_variance)
    return TrustEstimate(accuracy, (np.maximum(center - half_width, 0), np.minimum(center + half_width, 1)))


def _count_claims_on_unknown_objects(shard: ClaimShard, beliefs: Floats, known: KnownAnswers) -> Floats:
    """Return (2, n_sources): expected correct and total claims, on unknown objects with several claims."""
    object_mask = (shard.object_claim_counts > 1) & (known.get_shard_values(shard) == UNKNOWN)
    fact_mask = broadcast_to_facts(shard, object_mask)
    return np.array([sum_facts_by_source(shard, beliefs * fact_mask), sum_facts_by_source(shard, fact_mask)])


def _count_claims_on_known_objects(shard: ClaimShard, beliefs: Floats, known: KnownAnswers) -> Floats:
    """Return (4, n_sources): correct claims, all claims, and the sums of residuals and of their squares."""
    is_known, is_correct = known.get_fact_masks(shard)
    residuals = (is_correct - beliefs) * is_known
    fact_statistics = (is_correct, is_known, residuals, residuals**2)
    return np.array([sum_facts_by_source(shard, statistic) for statistic in fact_statistics])
