"""Compares and mixes two readings of estimated numbers.

A reading takes each object's truth to be normal, with the answer as its mean and the answer's 90% interval.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from troth.core.arrays import Bools, Floats
from troth.core.executor import Shards
from troth.truth.claims import Claims, ClaimShard
from troth.truth.fit import ClaimFit
from troth.truth.known_answers import KnownAnswers
from troth.truth.methods.auto.disputes import Dispute
from troth.truth.methods.auto.readings import ReadingOperations
from troth.truth.methods.auto.trust import Z_90
from troth.truth.methods.medians import compute_deviations
from troth.truth.segment_ops import broadcast_to_facts

_TAIL_PROBABILITY = ndtr(-Z_90)  # on each side of an interval


def _stack_answers(fit: ClaimFit) -> Floats:
    """Return (3, n_objects): the answers, and the lower and upper limits of their intervals."""
    assert fit.answers is not None
    return np.array(fit.answers[:3])


def _standardize_values(values: Floats, answers: Floats) -> Floats:
    """Return the z-scores of `values` under `answers`, from `_stack_answers`. They may be infinite."""
    means, lows, highs = answers
    with np.errstate(all="ignore"):  # halving keeps a difference of finite numbers finite
        z_scores = (values / 2 - means / 2) / (highs / 2 - lows / 2) * (2 * Z_90)
    return np.where(values == means, 0, z_scores)


def _mark_answer_facts(claims: Claims, fit: ClaimFit) -> Shards[Bools]:
    return claims.shards.map(_mark_facts_in_interval, claims.numeric_values, _stack_answers(fit))


def _mark_facts_in_interval(shard: ClaimShard, numeric_values: Floats, answers: Floats) -> Bools:
    lows, highs = (broadcast_to_facts(shard, limits) for limits in answers[1:, shard.object_slice])
    fact_values = numeric_values[shard.fact_value]
    return (lows <= fact_values) & (fact_values <= highs)


def _mark_correct_facts(claims: Claims, fit: ClaimFit, known: KnownAnswers) -> Shards[Bools]:
    """Mark the facts that are inside their answer's interval, after it is moved to the known number."""
    answers = _stack_answers(fit)
    true_values = np.full(len(claims.objects), np.nan)
    true_values[known.objects] = known.numbers
    with np.errstate(over="ignore"):
        moved_answers = answers - answers[0] + true_values
    return claims.shards.map(_mark_facts_in_interval, claims.numeric_values, moved_answers)


def _find_disputes(
    claims: Claims, first: ClaimFit, second: ClaimFit, known: KnownAnswers, floor: float
) -> Shards[Dispute]:
    answers = [_stack_answers(fit) for fit in (first, second)]
    return claims.shards.map(_find_shard_disputes, claims.numeric_values, *answers, known, floor)


def _find_shard_disputes(
    shard: ClaimShard,
    numeric_values: Floats,
    first_answers: Floats,
    second_answers: Floats,
    known: KnownAnswers,
    floor: float,
) -> Dispute:
    """Mark the objects on which each answer is outside the other's interval. A fact supports the nearer one.

    A reading's margin is its probability of its own interval, less that of the other's. The likelihood of a
    known answer is the density relative to its maximum, so one that is far from both readings is no evidence.
    """
    readings = np.array([first_answers[:, shard.object_slice], second_answers[:, shard.object_slice]])
    # [reading, value, object]: the other reading's answer and limits, as z-scores under this one.
    z_scores = np.array([_standardize_values(readings[1 - index], readings[index]) for index in range(2)])
    is_disputed = (np.abs(z_scores[:, 0]) > Z_90).all(axis=0)
    margins = 1 - 2 * _TAIL_PROBABILITY - (ndtr(z_scores[:, 2]) - ndtr(z_scores[:, 1]))
    fact_values = numeric_values[shard.fact_value]
    distances = np.abs([compute_deviations(shard, fact_values, means) for means in readings[:, 0]])
    support_masks = (distances < distances[::-1]) & broadcast_to_facts(shard, is_disputed)

    true_values = known.get_shard_numbers(shard)
    is_evidence = is_disputed & ~np.isnan(true_values)
    errors = np.array([_standardize_values(true_values, answers)[is_evidence] for answers in readings])
    with np.errstate(over="ignore"):
        first_sum, second_sum = np.log(np.exp(-(errors**2) / 2) + floor).sum(axis=1)
    return Dispute(
        is_disputed,
        support_masks,
        readings[:, 0, is_disputed],
        margins[:, is_disputed],
        float(first_sum - second_sum),
    )


def _mix_fits(
    claims: Claims, leading: ClaimFit, alternative: ClaimFit, alternative_probability: float
) -> ClaimFit:
    """Return `leading` with each interval extended, until `alternative` adds at most 5% beyond either limit.

    An alternative whose probability is within the 10% that an interval leaves out extends none.
    """
    if alternative_probability <= 2 * _TAIL_PROBABILITY:
        return leading
    assert leading.answers is not None
    _, lows, highs = _stack_answers(leading)
    alternative_means, alternative_lows, alternative_highs = _stack_answers(alternative)
    width_ratio = -ndtri(_TAIL_PROBABILITY / alternative_probability) / Z_90
    with np.errstate(over="ignore"):
        offsets = width_ratio * (alternative_highs / 2 - alternative_lows / 2)
        lows = np.nan_to_num(np.minimum(lows, alternative_means - offsets))
        highs = np.nan_to_num(np.maximum(highs, alternative_means + offsets))
    return replace(leading, answers=leading.answers._replace(low=lows, high=highs))


NUMERIC_OPERATIONS = ReadingOperations(_mark_answer_facts, _mark_correct_facts, _find_disputes, _mix_fits)
