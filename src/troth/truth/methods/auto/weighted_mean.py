"""Estimated numbers: a robust mean, weighted by each source's precision. `precision_model` has the model.

The fit has three stages:

1. Detection of copies, from exact matches, and after a warm-up from errors on the same side.
2. Iteratively reweighted least squares for the precisions, with the claims of copies discounted.
3. Correction of the means and their intervals by the known answers, if any.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy.sparse import coo_array

from troth.base.model import AlignedModel, Model
from troth.core.arrays import Floats, Ints
from troth.core.convergence import Convergence, StoppingCriteria, iterate_until_converged
from troth.core.executor import Shards
from troth.truth.claims import Claims, ClaimShard
from troth.truth.fit import ClaimFit, FittedAnswers, ResolveSettings
from troth.truth.known_answers import KnownAnswers
from troth.truth.methods.auto.config import AutoConfig, RobustScaleConfig, WeightedMeanConfig
from troth.truth.methods.auto.dependence import (
    Discounts,
    build_copying_table,
    compute_discounts,
    compute_independence,
    sort_copying_table,
)
from troth.truth.methods.auto.numeric_correction import (
    NumericCorrection,
    PolynomialCorrection,
    fit_numeric_correction,
)
from troth.truth.methods.auto.numeric_dependence import (
    SameSideCounts,
    count_exact_matches,
    count_same_side_errors,
)
from troth.truth.methods.auto.numeric_trust import (
    convert_weights_to_trust,
    count_checked_claims,
    estimate_trust_from_answers,
    estimate_trust_from_precisions,
)
from troth.truth.methods.auto.precision_model import (
    DesignEffect,
    NumericEstimates,
    PrecisionParams,
    compute_numeric_estimates,
    compute_robust_claim_weights,
    estimate_source_weights,
    sum_squared_errors,
)
from troth.truth.methods.auto.readings import Reading
from troth.truth.methods.auto.robust_scale import (
    LocationScale,
    TypicalScales,
    compute_medians_and_spreads,
    estimate_location_scale,
    estimate_typical_scales,
    standardize_facts,
)
from troth.truth.methods.auto.selection_bias import is_random_numeric_sample
from troth.truth.methods.auto.source_pairs import SourceLinks
from troth.truth.methods.auto.trust import TrustEstimate, select_corrected_sources
from troth.truth.prevalence import NONRANDOM_SAMPLE_NOTE, count_mean, estimate_true_mean
from troth.truth.segment_ops import (
    broadcast_to_claims,
    broadcast_to_facts,
    sum_facts_by_object,
    sum_sources_by_fact,
)
from troth.truth.stored_tables import ModelTables, StoredPrevalence

WEIGHTED_MEAN_TAG = "precisions"  # identifies the model in summaries and saved results


@dataclass(frozen=True)
class WeightedMeanParams:
    """What a fit stores."""

    precision: PrecisionParams
    design_effect: DesignEffect
    typical_scales: TypicalScales
    links: SourceLinks
    correction: NumericCorrection
    prevalence: StoredPrevalence | None = None  # the mean over all objects, if there were known answers

    def to_tables(self) -> ModelTables:
        """Return all but the source weights, which `resolve` stores in `sources` for every method."""
        scales = self.typical_scales
        return {
            **self.links.to_tables(),
            **self.correction.to_tables(),
            **({} if self.prevalence is None else self.prevalence.to_tables()),
            "design_effect": pl.DataFrame([self.design_effect._asdict()]),
            "magnitudes": pl.DataFrame({"magnitude": scales.magnitudes, "scale": scales.scales}),
            "noise": pl.DataFrame(
                [{"variance": self.precision.pooled_variance, "otherwise": scales.default_scale}]
            ),
        }

    @classmethod
    def from_tables(cls, tables: ModelTables) -> Self:
        noise = tables["noise"].row(0, named=True)
        magnitudes = tables["magnitudes"]
        return cls(
            PrecisionParams(tables["sources"]["weight"].to_numpy(), noise["variance"]),
            DesignEffect(**tables["design_effect"].row(0, named=True)),
            TypicalScales(
                magnitudes["magnitude"].to_numpy(), magnitudes["scale"].to_numpy(), noise["otherwise"]
            ),
            SourceLinks.from_tables(tables),
            NumericCorrection.from_tables(tables),
            StoredPrevalence.from_tables(tables),
        )


class _PrecisionFit(NamedTuple):
    precision: PrecisionParams
    typical_scales: TypicalScales
    location_scales: Shards[LocationScale]
    trust: TrustEstimate
    convergence: Convergence  # of the final pass
    side_counts: SameSideCounts
    links: SourceLinks
    discounts: Discounts


def fit_weighted_mean(
    claims: Claims,
    settings: ResolveSettings,
    rating_range: float | None,
    config: AutoConfig,
    bloc_weights: Floats | None,
) -> Reading:
    """Estimate each object's number and each source's trust, by the three stages above.

    `rating_range` is the length of the scale if the numbers are ratings. No claim within it is an outlier.
    With `bloc_weights` (n_sources,), the fit starts from those precisions.
    """
    known = settings.known
    match_counts, match_table = count_exact_matches(claims, config)
    fit = _fit_precisions(
        claims, settings, match_counts.build_links(config.dependence), rating_range, bloc_weights, config
    )
    side_table = build_copying_table(claims, fit.side_counts.given_biases, None, config.dependence)
    discounts = fit.discounts
    location_scales = fit.location_scales
    design_effect = DesignEffect(config.weighted_mean.shared_variance_ratio)
    estimates = claims.shards.concat(
        compute_numeric_estimates,
        claims.numeric_values,
        location_scales,
        fit.precision,
        design_effect,
        discounts,
        config,
    )

    correction = NumericCorrection(PolynomialCorrection(), np.zeros(len(claims.sources)))
    answers = _apply_correction(claims, location_scales, estimates, correction, config.robust_scale)
    uncorrected_answers = answers
    prevalence = None
    trust = fit.trust
    if len(known):
        slices = claims.get_slices()
        training = known.subsample_evenly(config.correction.max_training_answers, slices.codes)
        correction, held_out_means = _fit_correction(claims, location_scales, estimates, training, config)
        answers = _apply_correction(claims, location_scales, estimates, correction, config.robust_scale)
        predictions = np.array(answers.value)
        if is_random_numeric_sample(
            estimates.means, estimates.standard_errors, known.objects, slices, config.selection_bias
        ):
            predictions[training.objects] = held_out_means
            prevalence = estimate_true_mean(predictions, known.objects, known.numbers, slices)
        else:
            predictions[known.objects] = known.numbers
            prevalence = count_mean(predictions, slices, NONRANDOM_SAMPLE_NOTE)
        if len(training) >= config.correction.min_numeric_answers:
            trust = estimate_trust_from_answers(claims, location_scales, answers, known, config)

    source_weights = fit.precision.source_weights
    claim_weights = claims.shards.map(
        compute_robust_claim_weights,
        claims.numeric_values,
        location_scales,
        source_weights,
        discounts,
        config.robust_scale,
    )
    params = WeightedMeanParams(
        fit.precision, design_effect, fit.typical_scales, fit.links, correction, prevalence
    )
    claim_fit = ClaimFit(
        trust.trust,
        belief=estimates.beliefs,
        convergence=fit.convergence,
        notes={"model": WEIGHTED_MEAN_TAG},
        tables={"copying": sort_copying_table(pl.concat([match_table, side_table]))},
        answers=answers,
        trust_interval=trust.interval,
        independence=compute_independence(claims, discounts),
        source_weight=source_weights,
        claim_weight=claim_weights,
        model=Model(WEIGHTED_MEAN_TAG, tables=params.to_tables()),
    )
    pair_counts = fit.side_counts.with_shared_biases
    dependent_pairs = sort_copying_table(
        pl.concat([match_table, build_copying_table(claims, pair_counts, None, config.dependence)])
    )
    uncorrected_fit = replace(claim_fit, answers=uncorrected_answers)
    return Reading(claim_fit, uncorrected_fit, pair_counts, match_counts, dependent_pairs)


def score_weighted_mean(claims: Claims, model: AlignedModel, config: AutoConfig) -> ClaimFit:
    """Answer new objects with the fitted precisions, scales and correction. An unseen source has weight 1."""
    params = WeightedMeanParams.from_tables(model.tables)
    source_weights = model.take_rows("sources", params.precision.source_weights, 1)
    precision = PrecisionParams(source_weights, params.precision.pooled_variance)
    discounts = compute_discounts(claims, params.links.align_to_sources(model), config.dependence)
    location_scales = claims.shards.map(
        estimate_location_scale,
        claims.numeric_values,
        source_weights,
        discounts,
        params.typical_scales,
        config.robust_scale,
    )
    estimates = claims.shards.concat(
        compute_numeric_estimates,
        claims.numeric_values,
        location_scales,
        precision,
        params.design_effect,
        discounts,
        config,
    )
    correction = params.correction.align_to_sources(model)
    answers = _apply_correction(claims, location_scales, estimates, correction, config.robust_scale)
    return ClaimFit(convert_weights_to_trust(source_weights), belief=estimates.beliefs, answers=answers)


def _fit_precisions(
    claims: Claims,
    settings: ResolveSettings,
    links: SourceLinks,
    rating_range: float | None,
    bloc_weights: Floats | None,
    config: AutoConfig,
) -> _PrecisionFit:
    """Fit the precisions in several passes, each with fixed centers and scales, and with `links` discounted.

    The preliminary passes find the outlying sources, which then have little weight in the next pass's centers
    and scales. The final pass also discounts the near-copies among the sources that err on the same side of
    those centers. With `bloc_weights`, all sources that share errors or a bias around the bloc's centers are
    merged from the start.
    """
    mean_config = config.weighted_mean
    numeric_values = claims.numeric_values
    checked_claims = claims.shards.sum(count_checked_claims, settings.known)
    weight_exponent = 1 if rating_range is None else _compute_rating_weight_exponent(claims, mean_config)
    discounts = compute_discounts(claims, links, config.dependence)

    def update_precision(
        location_scales: Shards[LocationScale], previous: PrecisionParams
    ) -> tuple[PrecisionParams, float]:
        squared_errors, sum_of_squares, degrees_of_freedom = claims.shards.sum(
            sum_squared_errors, numeric_values, location_scales, previous, discounts, settings.known, config
        )
        weights = estimate_source_weights(squared_errors, checked_claims, mean_config) ** weight_exponent
        pooled_variance = (sum_of_squares + 1) / (degrees_of_freedom + 1)
        change = float(np.abs(weights / previous.source_weights - 1).max())
        return PrecisionParams(weights, pooled_variance), change

    def estimate_scales(source_weights: Floats) -> tuple[TypicalScales, Shards[LocationScale]]:
        typical_scales = _choose_typical_scales(
            claims, source_weights, discounts, rating_range, config.robust_scale
        )
        return typical_scales, claims.shards.map(
            estimate_location_scale,
            numeric_values,
            source_weights,
            discounts,
            typical_scales,
            config.robust_scale,
        )

    precision = PrecisionParams(np.ones(len(claims.sources)) if bloc_weights is None else bloc_weights, 1.0)
    side_counts = SameSideCounts()
    for pass_index in range(mean_config.preliminary_passes + 1):
        is_final = pass_index == mean_config.preliminary_passes
        typical_scales, location_scales = estimate_scales(precision.source_weights)
        # Raters on one side of a scale's center often share a valid opinion, so they are not discounted.
        if rating_range is None and (is_final or (pass_index == 0 and bloc_weights is not None)):
            side_counts = count_same_side_errors(claims, location_scales, config.dependence)
            if is_final:
                side_links = side_counts.given_biases.link_near_copies(config.dependence)
            else:
                side_links = side_counts.with_shared_biases.merge_copies(config.dependence)
            if len(side_links.first):
                links = links.concatenate_links(side_links)
                discounts = compute_discounts(claims, links, config.dependence)
                typical_scales, location_scales = estimate_scales(precision.source_weights)
        precision, convergence = iterate_until_converged(
            partial(update_precision, location_scales),
            precision,
            settings.stopping if is_final else StoppingCriteria(mean_config.preliminary_iterations),
            max_iter=config.schedule.max_iterations,
            tol=config.schedule.tolerance,
        )
    # Trust reports each source's precision, even where the exponent makes the mean nearly unweighted.
    precisions = precision.source_weights ** (1 / weight_exponent)
    trust = estimate_trust_from_precisions(precisions, checked_claims, mean_config)
    return _PrecisionFit(
        precision, typical_scales, location_scales, trust, convergence, side_counts, links, discounts
    )


def _compute_rating_weight_exponent(claims: Claims, config: WeightedMeanConfig) -> float:
    """Return the exponent n**2 / (n**2 + small_panel_sources**2), for Kish's effective number n of raters.

    Raters share biases, so in a small panel the most deviant rater is as often the best as the worst.
    """
    rater_count = claims.n_claims**2 / (claims.source_claim_counts.astype(float) ** 2).sum()
    exponent: float = rater_count**2 / (rater_count**2 + config.small_panel_sources**2)
    return exponent


def _choose_typical_scales(
    claims: Claims,
    source_weights: Floats,
    discounts: Discounts,
    rating_range: float | None,
    config: RobustScaleConfig,
) -> TypicalScales:
    """Estimate the typical scales. For ratings, use a scale at which no level is an outlier."""
    if rating_range is not None:
        return TypicalScales(np.zeros(0), np.zeros(0), rating_range / config.outlier_threshold)
    medians, spreads = claims.shards.concat(
        compute_medians_and_spreads, claims.numeric_values, source_weights, discounts
    )
    return estimate_typical_scales(medians, spreads, config)


def _fit_correction(
    claims: Claims,
    location_scales: Shards[LocationScale],
    estimates: NumericEstimates,
    training: KnownAnswers,
    config: AutoConfig,
) -> tuple[NumericCorrection, Floats]:
    """Return the correction that the `training` answers give, and their objects' leave-one-out estimates."""
    means = estimates.means[training.objects]
    rows, claim_sources, deviations = claims.shards.concat(
        _collect_known_deviations,
        claims.numeric_values,
        location_scales,
        means,
        training,
        config.robust_scale,
    )
    sources = select_corrected_sources(np.bincount(claim_sources), config.correction)
    deviation_matrix = coo_array((deviations, (rows, claim_sources)), (len(training), len(claims.sources)))
    slices = claims.get_slices()
    return fit_numeric_correction(
        estimates=means,
        standard_errors=estimates.standard_errors[training.objects],
        true_values=training.numbers,
        source_deviations=deviation_matrix.tocsc()[:, sources].toarray(),
        sources=sources,
        source_count=len(claims.sources),
        slice_codes=slices.codes[training.objects],
        slice_count=slices.count,
        outlier_threshold=config.robust_scale.outlier_threshold,
        config=config.correction,
    )


def _apply_correction(
    claims: Claims,
    location_scales: Shards[LocationScale],
    estimates: NumericEstimates,
    correction: NumericCorrection,
    config: RobustScaleConfig,
) -> FittedAnswers:
    """Return the corrected means with their 90% intervals. An overflow gives the largest finite number."""
    polynomial, source_coefficients, slice_offsets = correction
    means = estimates.means
    offsets = np.zeros(1, means.dtype)
    with np.errstate(over="ignore"):
        if source_coefficients.any():
            offsets = claims.shards.concat(
                _predict_source_offsets,
                claims.numeric_values,
                location_scales,
                means,
                source_coefficients,
                config,
            )
        if slice_offsets is not None:
            offsets = offsets + slice_offsets[claims.get_slices().codes]
        values = np.nan_to_num(means + polynomial.predict_offsets(means) + offsets)
        half_widths = polynomial.critical_value * polynomial.inflate_errors(estimates.standard_errors)
        return FittedAnswers(values, np.nan_to_num(values - half_widths), np.nan_to_num(values + half_widths))


def _compute_winsorized_deviations(
    shard: ClaimShard, numeric_values: Floats, means: Floats, scales: Floats, config: RobustScaleConfig
) -> Floats:
    """Return (n_facts,): each fact minus its object's mean, clipped at the outlier threshold."""
    z_scores = standardize_facts(
        shard, numeric_values[shard.fact_value], LocationScale(means, scales), config
    )[0]
    return z_scores * broadcast_to_facts(shard, scales)


def _collect_known_deviations(
    shard: ClaimShard,
    numeric_values: Floats,
    location_scale: LocationScale,
    known_means: Floats,
    known: KnownAnswers,
    config: RobustScaleConfig,
) -> tuple[Ints, Ints, Floats]:
    """Return, for each claim on a known object: its object's index in `known`, its source and its deviation.

    `known_means` (n_known,) covers the known objects of all shards.
    """
    known_slice = known.get_shard_slice(shard)
    object_rows = np.full(shard.n_objects, -1)
    object_rows[known.objects[known_slice] - shard.first_object] = np.arange(
        known_slice.start, known_slice.stop
    )
    means = np.where(object_rows < 0, location_scale.center, known_means[object_rows])
    deviations = broadcast_to_claims(
        shard, _compute_winsorized_deviations(shard, numeric_values, means, location_scale.scale, config)
    )
    claim_rows = np.repeat(object_rows, shard.object_claim_counts)
    is_known = claim_rows >= 0
    return claim_rows[is_known], shard.claim_source[is_known], deviations[is_known]


def _predict_source_offsets(
    shard: ClaimShard,
    numeric_values: Floats,
    location_scale: LocationScale,
    means: Floats,
    source_coefficients: Floats,
    config: RobustScaleConfig,
) -> Floats:
    """Return (n_objects,): the sum of coefficient * deviation over an object's claims.

    `means` covers the objects of all shards.
    """
    deviations = _compute_winsorized_deviations(
        shard, numeric_values, means[shard.object_slice], location_scale.scale, config
    )
    return sum_facts_by_object(shard, deviations * sum_sources_by_fact(shard, source_coefficients))
