"""Parses the levels of a rating scale from their spelling, and tests whether claims behave as ordinal."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from troth.core.arrays import Floats, build_csr_matrix
from troth.core.normalization import normalize_values, parse_finite_numbers
from troth.truth.claims import Claims, ClaimShard
from troth.truth.segment_ops import broadcast_to_facts, divide_or_zero


@dataclass(frozen=True)
class OrdinalScaleConfig:
    """Thresholds for recognizing a rating scale."""

    max_outlier_share: float = 0.005  # of all claims; a more frequent value is a level, not a typing error
    min_positive_share: float = 0.8  # of the z-scores; on a scale, nearly every level favors its neighbor
    min_combined_z_score: float = 3  # standard deviations; unordered labels rarely reach it


_DEFAULT_CONFIG = OrdinalScaleConfig()

# The scores of Likert phrases only define an order. 0 is neutral, and a negative term negates the strength.
_POSITIVE_TERMS = (
    "agree|satisfied|likely|positive|good|relevant|important|helpful|useful|happy|easy|high|better|similar"
)
_NEGATIVE_TERMS = "negative|bad|poor|irrelevant|difficult|hard|low|worse"
_NEUTRAL_TERMS = (
    r"neutral|neither .* nor .*|undecided|mixed|average|fair|ok|okay|medium|moderate|(about the )?same"
)
_ADVERB_STRENGTHS = {
    "slightly|a little|marginally": 1,
    "somewhat|mostly|partly|partially|moderately|fairly|rather": 2,
    "very|highly|strongly|much": 4,
    "extremely|completely|totally|perfectly": 5,
}
_UNMODIFIED_STRENGTH = 3  # of a term without an adverb
_EXTREME_WORD_SCORES = {"terrible": -5, "awful": -5, "great": 4.5, "excellent": 5, "perfect": 6}
_FREQUENCY_SCALE = ("never", "rarely", "seldom", "occasionally", "sometimes", "often", "usually", "always")
_SEVERITY_SCALE = ("none", "minimal", "mild", "moderate", "severe", "critical")
_LEADING_NUMBER_PATTERN = r"^([+-]?\d+(?:\.\d+)?)(?:$|\s|[/:)])"  # as in "2 fair" or "4/5"


def parse_level_scores(values: pl.Series) -> Floats:
    """Return the numeric score of each value, or NaN. Verbal levels are numbered from 1 in their order.

    The values are parsed as numbers, stars, Likert phrases, letter grades, frequencies and severities. The
    first of these with the fewest unparsed values is returned.
    """
    keys = normalize_values(values).str.replace_all("_", " ")
    numbers = parse_finite_numbers(values)
    leading_numbers = parse_finite_numbers(keys.str.extract(_LEADING_NUMBER_PATTERN))
    star_counts = keys.str.count_matches("[★⭐*]").cast(pl.Float64).replace(0, np.nan).to_numpy()
    verbal_scores = [[_parse_likert_phrase(key) for key in keys], [_parse_letter_grade(key) for key in keys]]
    verbal_scores += [
        [scale.index(key) if key in scale else np.nan for key in keys]
        for scale in (_FREQUENCY_SCALE, _SEVERITY_SCALE)
    ]
    candidates = [
        np.where(np.isnan(numbers), leading_numbers, numbers),
        star_counts,
        *(_to_dense_ranks(np.array(scores)) for scores in verbal_scores),
    ]
    return min(candidates, key=lambda scores: int(np.isnan(scores).sum()))


def sort_levels(values: pl.Series) -> pl.Series:
    """Sort `values` by ascending score, with unparsed values last."""
    return values.gather(np.argsort(parse_level_scores(values), kind="stable"))


def mask_outlier_levels(
    scores: Floats, claim_counts: Floats, config: OrdinalScaleConfig = _DEFAULT_CONFIG
) -> Floats:
    """Return `scores` with NaN for each rare value that does not fit the grid of the frequent values.

    A rare value fits if it is on a grid point, and no unused grid point separates it from their range.
    Both arrays have one element for each distinct value.
    """
    is_frequent = ~np.isnan(scores) & (claim_counts >= config.max_outlier_share * claim_counts.sum())
    frequent_scores = np.unique(scores[is_frequent])
    if len(frequent_scores) < 2:
        return scores
    steps = ((scores - frequent_scores[0]) / np.diff(frequent_scores).min()).round(6)
    min_step = 0
    max_step = steps[is_frequent].max()
    while min_step - 1 in steps:
        min_step -= 1
    while max_step + 1 in steps:
        max_step += 1
    is_on_grid = (steps == steps.round()) & (steps >= min_step) & (steps <= max_step)
    return np.where(is_frequent | is_on_grid, scores, np.nan)


def is_parsable_scale(
    scores: Floats, claim_counts: Floats, config: OrdinalScaleConfig = _DEFAULT_CONFIG
) -> bool:
    """Return whether at least one value has a score, and every value without one is rare."""
    is_unparsed = np.isnan(scores)
    is_rare = claim_counts < config.max_outlier_share * claim_counts.sum()
    return bool(is_rare[is_unparsed].all() and not is_unparsed.all())


def has_ordinal_structure(
    claims: Claims, scores: Floats, config: OrdinalScaleConfig = _DEFAULT_CONFIG
) -> bool:
    """Return whether disagreeing sources give adjacent levels more often than the marginal rates predict.

    For each level and direction, a binomial z-score compares the coincidences with the adjacent level to
    those with all levels in that direction. Stouffer's method combines the z-scores.
    """
    level_order = np.argsort(scores)[: np.count_nonzero(~np.isnan(scores))]
    if len(level_order) < 3:
        return False
    observed = claims.shards.sum(_compute_coincidence_matrix, len(scores))[np.ix_(level_order, level_order)]
    expected = divide_or_zero(np.outer(observed.sum(0), observed.sum(0)), observed.sum())
    z_scores = [
        *_compute_adjacency_z_scores(observed, expected),
        *_compute_adjacency_z_scores(observed[::-1, ::-1], expected[::-1, ::-1]),
    ]
    is_consistent = len(z_scores) > 1 and np.mean(np.greater(z_scores, 0)) >= config.min_positive_share
    return bool(is_consistent and sum(z_scores) > config.min_combined_z_score * np.sqrt(len(z_scores)))


def _compute_adjacency_z_scores(observed: Floats, expected: Floats) -> Floats:
    """Return each level's z-score for the next higher level, omitting those with a variance of at most 1.

    Both coincidence matrices have shape (n_levels, n_levels), with the levels in order.
    """
    adjacent_counts = np.diag(observed, 1)[:-1]
    higher_counts = np.triu(observed, 1).sum(1)[:-2]
    expected_share = divide_or_zero(np.diag(expected, 1)[:-1], np.triu(expected, 1).sum(1)[:-2])
    variance = higher_counts * expected_share * (1 - expected_share)
    z_scores = divide_or_zero(adjacent_counts - higher_counts * expected_share, np.sqrt(variance))
    informative_z_scores: Floats = z_scores[variance > 1]
    return informative_z_scores


def _compute_coincidence_matrix(shard: ClaimShard, value_count: int) -> Floats:
    """Return Krippendorff's coincidence matrix (n_values, n_values).

    Each ordered pair of claims on an object with m claims adds 1 / (m - 1), so each claim adds 1 in total.
    """
    claim_counts = shard.fact_claim_counts.astype(float)
    pair_weight = divide_or_zero(np.ones(shard.n_objects), shard.object_claim_counts - 1)
    weighted_counts = broadcast_to_facts(shard, pair_weight) * claim_counts
    weighted_matrix = build_csr_matrix(shard.object_offsets, shard.fact_value, value_count, weighted_counts)
    count_matrix = build_csr_matrix(shard.object_offsets, shard.fact_value, value_count, claim_counts)
    coincidences: Floats = (weighted_matrix.T @ count_matrix).toarray()
    self_pairs = np.bincount(shard.fact_value, weighted_counts, value_count)
    return coincidences - np.diag(self_pairs)


def _parse_likert_phrase(key: str) -> float:
    """Return the signed strength of a normalized phrase such as "strongly disagree", or NaN."""
    if re.fullmatch(_NEUTRAL_TERMS, key):
        return 0
    if re.fullmatch(f"not at all ({_POSITIVE_TERMS})|not ({_POSITIVE_TERMS}) at all", key):
        return -_UNMODIFIED_STRENGTH - 3
    if re.fullmatch(f"not (very|so) ({_POSITIVE_TERMS})", key):
        return -1
    for adverbs, strength in {**_ADVERB_STRENGTHS, "": _UNMODIFIED_STRENGTH}.items():
        term = re.sub(f"^({adverbs}) | ({adverbs})$", "", key)
        if term != key or not adverbs:
            if re.fullmatch(_POSITIVE_TERMS, term):
                return strength
            if re.fullmatch(f"(dis|un|not )({_POSITIVE_TERMS})|{_NEGATIVE_TERMS}", term):
                return -strength
    return _EXTREME_WORD_SCORES.get(key, np.nan)


def _parse_letter_grade(key: str) -> float:
    """Return a score that rises from "f-" to "a+", or NaN."""
    if not re.fullmatch("[a-f][+-]?", key):
        return np.nan
    return -3 * ord(key[0]) + key.endswith("+") - key.endswith("-")


def _to_dense_ranks(scores: Floats) -> Floats:
    """Number the distinct scores from 1 in ascending order, keeping NaN."""
    return np.where(np.isnan(scores), np.nan, np.searchsorted(np.unique(scores), scores) + 1)
