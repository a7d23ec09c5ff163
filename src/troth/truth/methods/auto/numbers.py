"""Selects the model for numbers, which sources either quote or estimate.

Quoted numbers, such as a town's population, often match exactly, and are fitted as open values. Estimated
numbers get a weighted mean.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from troth.base.model import AlignedModel
from troth.core.arrays import Bools, Floats, Ints
from troth.truth.claims import Claims, ClaimShard
from troth.truth.fit import ClaimFit, FittedAnswers, ResolveSettings
from troth.truth.known_answers import KnownAnswers
from troth.truth.methods.auto.config import AutoConfig, NumberDetectionConfig
from troth.truth.methods.auto.disputes import add_empty_dispute_tables
from troth.truth.methods.auto.model_selection import fit_categorical, score_categorical
from troth.truth.methods.auto.numeric_readings import NUMERIC_OPERATIONS
from troth.truth.methods.auto.readings import fit_readings, score_readings
from troth.truth.methods.auto.robust_scale import compute_median_distances
from troth.truth.methods.auto.weighted_mean import WEIGHTED_MEAN_TAG, fit_weighted_mean, score_weighted_mean
from troth.truth.methods.medians import compute_deviations, estimate_dissent_error, find_quantile_rows
from troth.truth.segment_ops import (
    broadcast_to_facts,
    compute_object_max,
    count_claims_by_value,
    count_objects_by_value,
    divide_or_zero,
    find_first_marked_facts,
    mark_top_facts,
    sum_claims_by_fact,
    sum_facts_by_object,
    sum_sources_by_fact,
)


def fit_numbers(claims: Claims, settings: ResolveSettings, config: AutoConfig) -> ClaimFit:
    """Fit the model of open values if the numbers are quoted, and otherwise the weighted mean."""
    is_quoted = _are_numbers_quoted(claims, config.number_detection)
    if is_quoted and not _is_truth_mostly_unclaimed(
        claims, settings.known, config.correction.min_numeric_answers
    ):
        return _add_posterior_medians(claims, fit_categorical(claims, settings, config))
    rating_range = _detect_rating_range(claims, config.number_detection)
    fit_reading = partial(fit_weighted_mean, claims, settings, rating_range, config)
    if rating_range is not None:  # the mean of ratings is nearly unweighted, so it has one fixed point
        return add_empty_dispute_tables(claims, fit_reading(None).fit)
    return fit_readings(claims, settings.known, fit_reading, NUMERIC_OPERATIONS, config)


def score_numbers(
    claims: Claims, settings: ResolveSettings, model: AlignedModel, config: AutoConfig
) -> ClaimFit:
    """Answer new objects with whichever model `fit_numbers` selected."""
    if model.tag == WEIGHTED_MEAN_TAG:
        score_reading = partial(score_weighted_mean, claims, config=config)
        return score_readings(claims, model, score_reading, NUMERIC_OPERATIONS)
    return _add_posterior_medians(claims, score_categorical(claims, settings, model, config))


def _add_posterior_medians(claims: Claims, fit: ClaimFit) -> ClaimFit:
    """Set each answer to the posterior median, which minimizes expected absolute error, with a 90% interval.

    If one value has that whole interval but a source disputes it, the interval gets a small positive width.
    It also covers half of the weight of the claims. A round number can be the mode of widely spread
    estimates, and the model takes those coincidences for independent quotations.
    """
    fact_counts, value_codes = claims.shards.concat(_get_fact_layout)
    object_offsets = np.append(0, np.cumsum(fact_counts))
    fact_values = claims.numeric_values[value_codes]
    leading_belief = fit.belief if fit.leading_belief is None else fit.leading_belief
    median, low, high = (
        fact_values[find_quantile_rows(object_offsets, beliefs, level)[0]]
        for beliefs, level in ((leading_belief, 0.5), (fit.belief, 0.05), (fit.belief, 0.95))
    )
    margins = claims.shards.concat(
        _compute_dispute_margins, claims.numeric_values, median, claims.split_by_shard(fit.belief)
    )
    margins = np.where(low < high, 0, margins)
    majority_low, majority_high = claims.shards.concat(
        _find_majority_ranges, claims.numeric_values, median, fit.claim_weight
    )
    low = np.minimum(low - margins, majority_low)
    high = np.maximum(high + margins, majority_high)
    return replace(fit, answers=FittedAnswers(median, low, high))


def _find_majority_ranges(
    shard: ClaimShard, numeric_values: Floats, medians: Floats, claim_weights: Floats
) -> tuple[Floats, Floats]:
    """Return the lowest and highest value among the claims nearest each answer that have half of the weight.

    Both equal the answer if its own claims have that weight. `medians` covers the objects of all shards.
    """
    fact_values = numeric_values[shard.fact_value]
    distances = np.abs(compute_deviations(shard, fact_values, medians[shard.object_slice]))
    radii = compute_median_distances(shard, distances, sum_claims_by_fact(shard, claim_weights))
    is_near = distances <= broadcast_to_facts(shard, radii)
    return (
        -compute_object_max(shard, np.where(is_near, -fact_values, -np.inf)),
        compute_object_max(shard, np.where(is_near, fact_values, -np.inf)),
    )


def _get_fact_layout(shard: ClaimShard) -> tuple[Ints, Ints]:
    """Return each object's number of facts, and each fact's value code."""
    return np.diff(shard.object_offsets), shard.fact_value


def _compute_dispute_margins(
    shard: ClaimShard, numeric_values: Floats, medians: Floats, beliefs: Floats
) -> Floats:
    """Return (n_objects,): the dissent error, times the probability that the most believed fact is wrong.

    The dissent error is the distance from the median to the nearest claim that differs from it, times the
    share of such claims. `medians` covers the objects of all shards.
    """
    dissent_errors = estimate_dissent_error(
        shard, numeric_values[shard.fact_value], medians[shard.object_slice]
    )
    return dissent_errors * (1 - compute_object_max(shard, beliefs))


def _detect_rating_range(claims: Claims, config: NumberDetectionConfig) -> float | None:
    """Return the highest minus the lowest level if the numbers are ratings, and otherwise None.

    Numbers are ratings if few are distinct, or if both the minimum and the maximum are frequent.
    """
    claim_counts = claims.shards.sum(count_claims_by_value, len(claims.values))
    is_frequent = claim_counts >= config.min_level_share * claim_counts.sum()
    levels = np.flatnonzero(is_frequent & (claim_counts >= config.min_level_claims))
    if len(claims.objects) <= config.small_object_count or len(levels) < 2:
        return None
    has_frequent_extremes = levels[0] == 0 and levels[-1] == len(claim_counts) - 1
    if len(claim_counts) > config.max_rating_levels and not has_frequent_extremes:
        return None
    return float(claims.numeric_values[levels[-1]] - claims.numeric_values[levels[0]])


def _is_truth_mostly_unclaimed(claims: Claims, known: KnownAnswers, min_known_count: int) -> bool:
    """Return whether no source claims the true number of most known objects, so no claim can be right."""
    return len(known) >= min_known_count and 2 * claims.shards.sum(_count_claimed_truths, known) < len(known)


def _count_claimed_truths(shard: ClaimShard, known: KnownAnswers) -> int:
    return int(known.get_fact_masks(shard)[1].sum())


def _are_numbers_quoted(claims: Claims, config: NumberDetectionConfig) -> bool:
    """Return whether claims on one object are equal more often than chance, rounding and copying explain.

    The test is (match_rate - chance_rate) / (1 - chance_rate) > threshold. `chance_rate` is the probability
    that a random claim of a value in `value_mask` equals a random claim of any value.
    """
    has_many_objects = len(claims.objects) > config.small_object_count
    if has_many_objects and len(claims.values) <= config.max_rating_levels:
        return False
    # A default such as 0, which most objects receive, is no evidence of quoting.
    object_counts = claims.shards.sum(count_objects_by_value, len(claims.values))
    value_mask = object_counts <= max(len(claims.objects) / 2, config.small_object_count)
    if has_many_objects:
        value_mask[[0, -1]] = False  # ratings accumulate at the ends of their scale
    matches, adjacent_matches, compared_claims = claims.shards.sum(_count_matches, value_mask)
    if not compared_claims.any():
        return False

    chance_rate = 0.0
    threshold = config.max_match_rate
    if has_many_objects:
        claim_counts = claims.shards.sum(count_claims_by_value, len(claims.values))
        masked_counts = claim_counts[value_mask]
        chance_rate = float(masked_counts @ masked_counts / masked_counts.sum() / claim_counts.sum())
        if adjacent_matches > matches.sum():
            threshold = config.rounded_match_rate
        else:
            threshold = min(threshold, config.min_match_rate + config.match_rate_slope * chance_rate)
    if matches.sum() / compared_claims.sum() - chance_rate <= threshold * (1 - chance_rate):
        return False
    return not _are_matches_copied_estimates(claims, matches, compared_claims, config)


def _are_matches_copied_estimates(
    claims: Claims, matches: Floats, compared_claims: Floats, config: NumberDetectionConfig
) -> bool:
    """Return whether the matching claims are copies of one estimate, and not quotations of the truth.

    If they are, the sources that estimate independently tend to fall on the same side of the modal value.
    `matches` and `compared_claims` (n_sources,) are from `_count_matches`.
    """
    rarely_matches = matches < config.max_isolated_match_rate * compared_claims
    is_isolated = (compared_claims >= config.min_isolated_claims) & rarely_matches
    if compared_claims @ is_isolated < config.min_isolated_share * compared_claims.sum():
        return False
    same_side_pairs, pair_count = claims.shards.sum(_count_same_side_pairs, is_isolated)
    return bool(same_side_pairs > config.max_same_side_share * pair_count + np.sqrt(pair_count))


def _count_matches(shard: ClaimShard, value_mask: Bools) -> tuple[Floats, float, Floats]:
    """Compare each claim of a value in `value_mask` with a random other claim on its object.

    Returns the expected number of equal claims per source, the expected total of claims of an adjacent
    distinct value, and the number of compared claims per source.
    """
    fact_sizes = shard.fact_claim_counts.astype(float)
    other_claims = broadcast_to_facts(shard, shard.object_claim_counts) - 1.0
    is_compared = (value_mask[shard.fact_value] & (other_claims > 0)).astype(float)
    pair_weights = divide_or_zero(is_compared, other_claims)
    is_next_adjacent = (np.diff(shard.fact_value) == 1) & (np.diff(shard.fact_object) == 0)
    adjacent_pairs = fact_sizes[1:] * fact_sizes[:-1] * (pair_weights[1:] + pair_weights[:-1])
    return (
        shard.transposed_claim_matrix @ (pair_weights * (fact_sizes - 1)),
        float(adjacent_pairs @ is_next_adjacent),
        shard.transposed_claim_matrix @ is_compared,
    )


def _count_same_side_pairs(shard: ClaimShard, source_mask: Bools) -> tuple[float, float]:
    """Count the ordered pairs of claims by `source_mask` that differ from their object's modal value.

    Returns the pairs on the same side of that value, and all pairs. The modal value needs two claims.
    """
    modal_facts = find_first_marked_facts(shard, mark_top_facts(shard, shard.fact_claim_counts.astype(float)))
    has_repeated_mode = shard.fact_claim_counts[modal_facts] > 1
    sides = np.sign(
        np.arange(shard.n_facts) - broadcast_to_facts(shard, modal_facts)
    )  # facts are in value order
    masked_claims = sum_sources_by_fact(shard, source_mask)
    above = sum_facts_by_object(shard, masked_claims * (sides == 1))[has_repeated_mode]
    below = sum_facts_by_object(shard, masked_claims * (sides == -1))[has_repeated_mode]
    return float(above @ (above - 1) + below @ (below - 1)), float((above + below) @ (above + below - 1))
