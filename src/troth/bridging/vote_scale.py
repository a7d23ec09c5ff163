"""Converts raw votes, which are words or numbers on some scale, to values from -1 to 1 or to passes.

A numeric scale is inferred from the inliers, so that a typing error or a sentinel such as 99 does not set it.
A *level* is a distinct numeric vote.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from troth.core.arrays import Floats, Ints
from troth.core.errors import InputError, mark_option
from troth.core.formatting import format_count, quote_value
from troth.core.normalization import normalize_values, parse_finite_numbers
from troth.core.table import InputTable, VoteScale
from troth.core.value_counts import ValueCounts

# The words for each vote value, separated by "|". NaN is a pass.
_WORDS_BY_VALUE = {
    1.0: "up|upvote|agree|agreed|yes|y|true|t|liked|upvoted|thumbs up|approved"
    "|helpful|like|for|approve|support|good|+|👍|strongly agree",
    0.5: "somewhat agree",
    0.0: "somewhat helpful|neutral|neither agree nor disagree|neither agree or disagree",
    -0.5: "somewhat disagree",
    -1.0: "down|downvote|disagree|disagreed|no|n|false|f|disliked|downvoted|thumbs down|rejected"
    "|not helpful|unhelpful|dislike|against|reject|oppose|bad|-|👎|strongly disagree",
    np.nan: "pass|passed|skip|skipped|abstain|unsure|not sure|don't know|don’t know|dont know",
}
_VALUE_BY_WORD = {word: value for value, words in _WORDS_BY_VALUE.items() for word in words.split("|")}

_UNKNOWN_WORD_MESSAGE = (
    "is not a vote. Use numbers, or words such as up/down, agree/disagree/pass or yes/no. "
    f"If it means no vote, pass it as {mark_option('abstain')}; "
    f"if the votes are in another column, set {mark_option('vote')}."
)
_ABSTAIN_OR_SCALE_HINT = (
    f"If it means no vote, pass it as {mark_option('abstain')}. "
    f"If it is a vote, set {mark_option('scale')} to the minimum and maximum possible vote."
)


@dataclass(frozen=True)
class ScaleInferenceConfig:
    """Thresholds for inferring a numeric vote scale."""

    standard_maxima: tuple[int, ...] = (5, 7, 10, 20, 100)  # vote units, ascending; the scales in common use
    one_based_maxima: tuple[int, ...] = (5, 7)  # vote units; these scales normally start at 1, not 0
    max_discrete_levels: int = 11  # levels; on a scale this short, every level is expected to occur
    tail_fraction: float = 0.01  # fraction of the votes at each end that are treated as outliers
    min_votes_for_outlier: int = 20  # votes; in a smaller sample, a single vote is not rare


DEFAULT_SCALE_INFERENCE_CONFIG = ScaleInferenceConfig()


def convert_votes(
    raw_votes: ValueCounts,
    table: InputTable,
    user_scale: VoteScale | None = None,
    config: ScaleInferenceConfig = DEFAULT_SCALE_INFERENCE_CONFIG,
) -> tuple[Floats, VoteScale | None]:
    """Return the value of each distinct raw vote (from -1 to 1, or NaN for a pass), and the scale used.

    The scale is `user_scale`, else that of the file format, else inferred. It is None if all votes are words
    with fixed values. Raise InputError for an unknown word, or a number that is ambiguous or off the scale.
    """
    is_used = raw_votes.counts > 0
    parsed_numbers = parse_finite_numbers(raw_votes.values)
    number_codes = np.flatnonzero(is_used & ~np.isnan(parsed_numbers))
    word_codes = np.flatnonzero(is_used & np.isnan(parsed_numbers))
    vote_values = np.zeros(len(parsed_numbers), np.float32)
    scale = user_scale or table.scale

    def raise_if_any(invalid_codes: Ints, message: str) -> None:
        if len(invalid_codes):
            raw_vote = raw_votes.values.gather(invalid_codes).sort()[0]
            raise InputError(f"{table.locate_value('vote', raw_vote)}{str(raw_vote)[:40]!r} {message}")

    if len(number_codes):
        numbers = parsed_numbers[number_codes]
        levels, level_indices = np.unique(numbers, return_inverse=True)
        level_counts = np.bincount(level_indices, raw_votes.counts[number_codes]).astype(int)
        if scale is None:
            scale = _infer_scale(levels, level_counts, config)
            is_on_scale = ~(np.abs(_rescale_votes(scale, levels)) > 1)  # true for a pass, which is NaN
            ambiguous_level = _find_ambiguous_minimum(levels[is_on_scale], level_counts[is_on_scale], config)
            if ambiguous_level is not None:
                raise_if_any(
                    number_codes[numbers == ambiguous_level],
                    f"may be the lowest vote, or may mean unrated. {_ABSTAIN_OR_SCALE_HINT}",
                )
        rescaled = _rescale_votes(scale, numbers)
        outlier_codes = number_codes[np.abs(rescaled) > 1]
        outlier_count = int(raw_votes.counts[outlier_codes].sum())
        raise_if_any(
            outlier_codes,
            f"is outside the vote scale, on which {scale.down:g} is down and {scale.up:g} is up "
            f"({format_count(outlier_count, 'such vote')}). {_ABSTAIN_OR_SCALE_HINT}",
        )
        vote_values[number_codes] = rescaled
    if len(word_codes):
        words = normalize_values(raw_votes.values.gather(word_codes)).str.replace_all(r"\b-\b|_", " ")
        raise_if_any(word_codes[~words.is_in(list(_VALUE_BY_WORD)).to_numpy()], _UNKNOWN_WORD_MESSAGE)
        if table.scale is None and words.str.starts_with("strongly").any():
            # On a Likert scale, "agree" lies between "strongly agree" and the next lower answer.
            agree_value = 0.75 if words.str.starts_with("somewhat").any() else 0.5
            scale = replace(scale or VoteScale(-1, 1), agree=agree_value)
        agree_value = scale.agree if scale else 1.0
        value_by_word = _VALUE_BY_WORD | {"agree": agree_value, "disagree": -agree_value}
        vote_values[word_codes] = [value_by_word[word] for word in words]
    return vote_values, scale


def parse_vote_scale(scale_option: Any) -> VoteScale:
    """Parse the `scale` argument: a pair of numbers, or text such as "1,5", "1-5" or "1 to 5"."""
    is_text = isinstance(scale_option, str)
    try:
        down, up = map(float, re.split(r"\s*(?:,|to|(?<=\d)-)\s*", scale_option) if is_text else scale_option)
    except (TypeError, ValueError):
        down = np.nan
        up = np.nan
    if down == up or not np.isfinite([down, up]).all():
        raise InputError(
            f"{mark_option('scale')} takes two different finite numbers, the minimum and maximum possible "
            f"vote, not {quote_value(scale_option)}."
        )
    return VoteScale(down, up, middle_is_pass=abs(down) == 1 and up == -down)


def _rescale_votes(scale: VoteScale, votes: Floats) -> Floats:
    """Map `scale.down` to -1 and `scale.up` to 1, linearly. Return NaN for a pass."""
    # The operands are halved so that the differences cannot overflow.
    rescaled = (votes / 2 - scale.down / 2) / (scale.up / 2 - scale.down / 2) * 2 - 1
    return np.where(rescaled == 0, np.nan, rescaled) if scale.middle_is_pass else rescaled


def _infer_scale(levels: Floats, counts: Ints, config: ScaleInferenceConfig) -> VoteScale:
    """Infer the scale from the ascending `levels` and their vote `counts`. Outliers may lie outside it."""
    inliers = _select_inlier_levels(levels, counts, config)
    inlier_scale = _find_enclosing_scale(inliers, levels, config)
    full_scale = _find_enclosing_scale(levels, levels, config)
    # Rare votes may widen the scale if the inliers keep their values, as a few -1s among 1s do.
    preserves_inliers = np.array_equal(
        _rescale_votes(inlier_scale, inliers), _rescale_votes(full_scale, inliers), equal_nan=True
    )
    return full_scale if preserves_inliers else inlier_scale


def _find_ambiguous_minimum(levels: Floats, counts: Ints, config: ScaleInferenceConfig) -> float | None:
    """Return the lowest level if it could be either a vote or a sentinel for "unrated", otherwise None."""
    minimum = levels[0]
    maximum = levels[-1]
    if len(levels) < 3 or maximum <= 1 or minimum > 0:
        return None
    if minimum < 0:
        is_roughly_symmetric = -minimum / 2 <= maximum <= -2 * minimum
        return float(minimum) if levels[1] >= 0 and not is_roughly_symmetric else None
    # Zero is ambiguous on a one-based scale, or if it is much more frequent than the levels just above it.
    step = levels[1] if np.allclose(np.diff(levels), levels[1]) else 1  # 25 for 0, 25, 50, 75, 100
    neighbour_count = counts[1:][levels[1:] <= max(step, maximum / 5)].sum()
    is_zero_inflated = counts[0] > max(2 * neighbour_count, config.tail_fraction * counts.sum(), 1)
    return 0.0 if maximum in config.one_based_maxima or is_zero_inflated else None


def _select_inlier_levels(levels: Floats, counts: Ints, config: ScaleInferenceConfig) -> Floats:
    """Return `levels` without those in the tails of the distribution and without high sentinels."""
    total_count = counts.sum()
    cumulative_counts = np.cumsum(counts)
    min_tail_count = 1 if total_count >= config.min_votes_for_outlier else 0
    tail_count = max(config.tail_fraction * total_count, min_tail_count)
    counts_at_or_above = total_count - cumulative_counts + counts
    inliers: Floats = levels[(cumulative_counts > tail_count) & (counts_at_or_above > tail_count)]
    # However frequent, a top level is a sentinel (9, 99) if its gap is at least the range of the others.
    maxima = config.standard_maxima
    while len(inliers) > 2 and inliers[-1] > maxima[0] and inliers[-1] not in maxima:
        if inliers[-1] / 2 - inliers[-2] / 2 < inliers[-2] / 2 - inliers[0] / 2:
            break
        inliers = inliers[:-1]
    return inliers


def _find_enclosing_scale(inliers: Floats, all_levels: Floats, config: ScaleInferenceConfig) -> VoteScale:
    """Return the conventional scale that contains `inliers`, a subset of `all_levels`. Both are ascending."""
    minimum = float(inliers[0])
    maximum = float(inliers[-1])
    if minimum >= 0 and maximum <= 1:
        return VoteScale(0, 1)
    if minimum >= -1 and maximum <= 1:
        return VoteScale(-1, 1, middle_is_pass=minimum == -1)
    if minimum < 0 or maximum > config.standard_maxima[-1]:
        # No standard scale applies, so the bound is the most extreme level within `margin` of the inliers.
        margin = 0 if len(all_levels) <= config.max_discrete_levels else maximum / 2 - minimum / 2
        is_within_margin = (all_levels / 2 >= minimum / 2 - margin / 2) & (
            all_levels / 2 <= maximum / 2 + margin / 2
        )
        bound = float(np.abs(all_levels[is_within_margin]).max())
        return VoteScale(-bound if minimum < 0 else 0, bound)
    standard_maximum = next(candidate for candidate in config.standard_maxima if maximum <= candidate)
    if standard_maximum > config.max_discrete_levels:
        return VoteScale(0, standard_maximum)
    # A rare half star is the minimum only if the inliers are fractional too. Among integers it is an error.
    lowest_positive = float(all_levels[all_levels > 0][0]) if (inliers % 1).any() else 1.0
    scale_minimum = 0.0 if minimum == 0 else min(1.0, lowest_positive)
    # If every step from the minimum up occurs, a higher step would have occurred too, so the scale ends here.
    has_every_step = np.array_equal(inliers, np.arange(scale_minimum, maximum + 1))
    has_rare_maximum = maximum + 1 == standard_maximum and standard_maximum in all_levels
    return VoteScale(scale_minimum, maximum if has_every_step and not has_rare_maximum else standard_maximum)
