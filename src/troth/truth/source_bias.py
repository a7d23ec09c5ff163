"""Each source's bias: the mean of its claims minus the answers, in the units of the scale."""

import numpy as np

from troth.core.arrays import Floats
from troth.truth.claims import Claims, ClaimShard
from troth.truth.known_answers import KnownAnswers
from troth.truth.methods.auto.trust import mark_checkable_objects
from troth.truth.segment_ops import broadcast_to_facts, sum_facts_by_source


def compute_source_bias(
    claims: Claims, value_scores: Floats, answer_scores: Floats, known: KnownAnswers
) -> Floats:
    """Return (n_sources,): the bias on objects that have another claim or a known answer, or else NaN.

    `value_scores` (n_values,) and `answer_scores` (n_objects,) are numbers, or NaN to leave claims out.
    """
    unit = np.fmax.reduce(np.abs(value_scores), initial=1)  # prevents overflow
    sums, counts = claims.shards.sum(_sum_deviations, value_scores / unit, answer_scores / unit, known)
    with np.errstate(invalid="ignore", over="ignore"):
        bias: Floats = sums / counts * unit
    return bias


def _sum_deviations(
    shard: ClaimShard, value_scores: Floats, answer_scores: Floats, known: KnownAnswers
) -> tuple[Floats, Floats]:
    """Return each source's sum of claim minus answer, and its number of terms."""
    answers = np.where(mark_checkable_objects(shard, known), answer_scores[shard.object_slice], np.nan)
    deviations = value_scores[shard.fact_value] - broadcast_to_facts(shard, answers)
    is_scored = ~np.isnan(deviations)
    return sum_facts_by_source(shard, np.where(is_scored, deviations, 0)), sum_facts_by_source(
        shard, is_scored
    )
