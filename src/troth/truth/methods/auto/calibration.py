"""Calibrates the probabilities of labels, and tests the two assumptions on which they depend.

The models assume independent errors. In real data errors concentrate on difficult objects, so large log-odds
are overstated. If the errors on one object correlate, log-odds x are therefore compressed to a multiple of
asinh(x / scale). If the sources may be no better than random, the probabilities are mixed with uniform ones.
"""

from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy.special import erfcx, expit, log_ndtr

from troth.core.arrays import Bools, Floats
from troth.truth.claims import Claims, ClaimShard
from troth.truth.methods.auto.config import AutoConfig, CalibrationConfig
from troth.truth.methods.label_tables import apply_softmax
from troth.truth.segment_ops import count_claims_by_value
from troth.truth.stored_tables import ModelTables

_MAX_NEWTON_STEPS = 20  # about 5 are needed


class ScoreStatistic(NamedTuple):
    """Evidence about an effect: score / information estimates it, with the variance 1 / information."""

    score: float
    information: float


class CalibrationParams(NamedTuple):
    """The two mixture weights of the calibration of labels, and the scale of its compression."""

    correlation_probability: float  # P(errors on one object are correlated)
    skill_probability: float  # P(sources are more accurate than random)
    scale: float = 1.0  # of the compression, for one claim, in log-odds
    claim_exponent: float = 0.5  # the scale grows like the standard deviation of a sum of claims
    reference_label_count: int = 2  # with more labels than this, the compression starts later

    def compute_probabilities(
        self, log_scores: Floats, claim_counts: Floats, label_mask: Bools, config: CalibrationConfig
    ) -> Floats:
        """Return a mixture of the compressed, the uncompressed and the uniform distribution over labels.

        `log_scores` is the unnormalized log posterior, and has the result's shape, (n_labels, n_objects).
        `claim_counts` (n_objects,) are sums of discounts. `label_mask` (n_labels,) excludes the labels that
        cannot be true. The mixture keeps the order of each object's labels.
        """
        label_count = int(label_mask.sum())
        log_odds_gaps = log_scores.max(axis=0) - log_scores
        correlated = apply_softmax(
            np.where(
                label_mask[:, None],
                -self._compress_log_odds(log_odds_gaps, claim_counts, label_count, config),
                -np.inf,
            )
        )
        independent = apply_softmax(-log_odds_gaps)
        skill = min(self.skill_probability, expit(config.max_log_odds))
        correlation = self.correlation_probability if config.compress_label_odds else 0
        uniform_term = (1 - skill) * (label_mask + 1e-9)[:, None] / label_count
        probabilities: Floats = (
            skill * correlation * correlated + skill * (1 - correlation) * independent + uniform_term
        )
        return probabilities

    def calibrate_gaps(
        self, gaps: Floats, claim_counts: Floats, label_count: int, config: CalibrationConfig
    ) -> Floats:
        """Return -log(p * exp(-compressed gap) + (1 - p) * exp(-gap)), with p = `correlation_probability`.

        This approximates the mixture of `compute_probabilities` by a function of each gap, which has an
        inverse. The arguments are those of `_compress_log_odds`.
        """
        log_correlated, log_independent = self._compute_log_weights()
        compressed_gaps = self._compress_log_odds(gaps, claim_counts, label_count, config)
        calibrated_gaps: Floats = -np.logaddexp(log_correlated - compressed_gaps, log_independent - gaps)
        return calibrated_gaps

    def recover_gaps(
        self, calibrated_gaps: Floats, claim_counts: Floats, label_count: int, config: CalibrationConfig
    ) -> Floats:
        """Invert `calibrate_gaps` by Newton's method, from the gap at which one term alone has the value."""
        log_correlated, log_independent = self._compute_log_weights()
        offset, scale = self._compute_offset_and_scale(claim_counts, label_count)
        slope = config.compression_slope
        expanded = np.sinh(
            (calibrated_gaps + log_correlated).clip(min=0) / slope - np.arcsinh(offset / scale)
        )
        gaps: Floats = np.maximum(offset + scale * expanded, calibrated_gaps + log_independent)
        for _ in range(_MAX_NEWTON_STEPS):
            current = self.calibrate_gaps(gaps, claim_counts, label_count, config)
            errors = calibrated_gaps - current
            if not (np.abs(errors) > 1e-9).any():
                break
            independent_share = np.exp(current + log_independent - gaps)
            gaps += errors / (
                independent_share + (1 - independent_share) * slope / np.hypot(scale, gaps - offset)
            )
        return gaps

    def _compute_log_weights(self) -> Floats:
        """Return the logarithms of p and 1 - p, which are -inf for 0."""
        with np.errstate(divide="ignore"):
            return np.log([self.correlation_probability, 1 - self.correlation_probability])

    def _compress_log_odds(
        self, gaps: Floats, claim_counts: Floats, label_count: int, config: CalibrationConfig
    ) -> Floats:
        """Return slope * (asinh((gap - offset) / scale) + asinh(offset / scale)), which is 0 at gap = 0.

        `gaps` (n_labels, n_objects) are the log-odds by which each label trails its object's best label,
        assuming independent errors. `claim_counts` (n_objects,) are the effective numbers of claims.
        """
        offset, scale = self._compute_offset_and_scale(claim_counts, label_count)
        compressed_gaps: Floats = config.compression_slope * (
            np.arcsinh((gaps - offset) / scale) + np.arcsinh(offset / scale)
        )
        return compressed_gaps

    def _compute_offset_and_scale(self, claim_counts: Floats, label_count: int) -> tuple[float, Floats]:
        """Return the offset of the compression, and its scale (n_objects,), both in log-odds.

        The offset delays the compression if there are many labels, so that unlikely ones do not add up to a
        large probability.
        """
        offset = np.log(max(label_count / self.reference_label_count, 1))
        return offset, self.scale * np.maximum(claim_counts, 1) ** self.claim_exponent

    def to_tables(self) -> ModelTables:
        row = {
            "correlated": self.correlation_probability,
            "skilled": self.skill_probability,
            "scale": self.scale,
            "claim_exponent": self.claim_exponent,
            "reference_label_count": self.reference_label_count,
        }
        return {"hedge": pl.DataFrame([row])}

    @classmethod
    def from_tables(cls, tables: ModelTables) -> Self:
        """Read the parameters. A model that stores none is uncalibrated: independent and skilled."""
        if "hedge" not in tables:
            return cls(correlation_probability=0, skill_probability=1)
        columns = ("correlated", "skilled", "scale", "claim_exponent", "reference_label_count")
        return cls(*tables["hedge"].select(columns).row(0))


def compute_compression_scale(source_count: int, correlation_probability: float, config: AutoConfig) -> float:
    """Return compression_scale * (1 + evidence * shared_bias_prior_sources / source_count).

    A small panel whose errors correlate shares more of them than a crowd does. `evidence` rises from 0 at the
    prior `correlation_probability` to 1 at certainty. The ratio stops at 1, as no smaller panel was measured.
    """
    evidence = max(1 - (1 - correlation_probability) * (1 + config.calibration.correlation_prior_odds), 0)
    panel_ratio = min(config.labels.shared_bias_prior_sources / source_count, 1)
    return config.calibration.compression_scale * (1 + evidence * panel_ratio)


def estimate_correlation_probability(
    statistic: ScoreStatistic, typical_effect: float, config: CalibrationConfig
) -> float:
    """Return the posterior probability that the errors on one object correlate.

    The Bayes factor compares an effect of 0 with one from a gamma distribution of shape 2 and mean
    `typical_effect`, given a normal estimate. With that estimate t and its standard error s, both in units of
    the gamma's scale, and z = t / s - s, it is s**2 * (1 + z * Phi(z) / phi(z)). It is 1 without information.
    """
    scale = typical_effect / 2
    information = statistic.information * scale**2
    bayes_factor = 1.0
    if information > 1e-9:
        estimate = max(statistic.score * scale / information, 0)  # a negative one shows only a poor fit
        standard_error = np.hypot(information**-0.5, config.min_relative_effect_error * 2)
        z_score = estimate / standard_error - standard_error
        mills_ratio = np.sqrt(np.pi / 2) * erfcx(-min(z_score, config.max_log_odds) / np.sqrt(2))
        bayes_factor = standard_error**2 * (1 + z_score * mills_ratio)
    return float(1 - 1 / (1 + config.correlation_prior_odds * bayes_factor))


def estimate_skill_probability(claims: Claims, config: CalibrationConfig) -> float:
    """Return the posterior probability that the sources are more accurate than random.

    Kappa is the chance-corrected agreement of pairs of claims on one object. A normal Bayes factor compares
    kappa = 0 with kappa in (0, 1). The result is 1 if kappa is undefined.
    """
    label_counts, agreeing_pairs, object_pairs = claims.shards.sum(_count_claim_pairs, len(claims.values))
    claim_count = label_counts.sum()
    # Chance agreement is measured between claims on different objects.
    chance_agreement = (label_counts @ label_counts - agreeing_pairs) / max(claim_count**2 - object_pairs, 1)
    if object_pairs == claim_count or not 0 < chance_agreement < 1:
        return 1.0
    distinct_pairs = object_pairs - claim_count
    observed_agreement = (agreeing_pairs - claim_count) / distinct_pairs
    kappa = (observed_agreement - chance_agreement) / (1 - chance_agreement)
    standard_error = np.sqrt(2 * chance_agreement / (1 - chance_agreement) / distinct_pairs)
    log_mass_above_zero = log_ndtr(kappa / standard_error)
    log_mass_above_one = log_ndtr((kappa - 1) / standard_error)
    log_mass_between = log_mass_above_zero + np.log1p(-np.exp(log_mass_above_one - log_mass_above_zero))
    # The prior density is the triangular 2 * kappa, capped at 1 and taken one standard error above the
    # estimate. It rises from 0, since real crowds are seldom only slightly better than random.
    prior_density = min(2 * (max(kappa, 0) + standard_error), 1)
    log_bayes_factor = (
        log_mass_between
        + (kappa / standard_error) ** 2 / 2
        + np.log(standard_error * np.sqrt(2 * np.pi) * prior_density)
    )
    log_odds = np.log(config.skill_prior_odds) + log_bayes_factor
    return float(expit(max(log_odds, -config.max_log_odds)))  # positive, so that the labels keep their order


def _count_claim_pairs(shard: ClaimShard, label_count: int) -> tuple[Floats, float, float]:
    """Return the claims per label, and the numbers of pairs of claims on one fact and on one object.

    Pairs are ordered, and include each claim paired with itself.
    """
    fact_sizes = shard.fact_claim_counts.astype(float)
    object_sizes = shard.object_claim_counts.astype(float)
    return (
        count_claims_by_value(shard, label_count),
        float(fact_sizes @ fact_sizes),
        float(object_sizes @ object_sizes),
    )
