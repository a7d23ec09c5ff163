"""Compares and mixes two readings whose answers are selected among discrete values."""

from dataclasses import replace
from operator import itemgetter

import numpy as np
import polars as pl

from troth.core.arrays import Bools, Floats, Ints
from troth.core.executor import Shards
from troth.truth.claims import Claims, ClaimShard
from troth.truth.fit import ClaimFit
from troth.truth.known_answers import KnownAnswers
from troth.truth.methods.auto.disputes import Dispute
from troth.truth.methods.auto.readings import ReadingOperations
from troth.truth.segment_ops import (
    broadcast_to_facts,
    compute_object_max,
    divide_or_zero,
    find_first_marked_facts,
    mark_top_facts,
)
from troth.truth.stored_tables import LabelPosterior

_ORDER_MARGIN = 0.99  # keeps the mixture just short of a tie with the leading answer


def _mark_answer_facts(claims: Claims, fit: ClaimFit) -> Shards[Bools]:
    return claims.shards.map(mark_top_facts, claims.split_by_shard(fit.belief))


def _mark_correct_facts(claims: Claims, fit: ClaimFit, known: KnownAnswers) -> Shards[Bools]:
    return claims.shards.map(known.get_fact_masks).map(itemgetter(1))


def _find_disputes(
    claims: Claims, first: ClaimFit, second: ClaimFit, known: KnownAnswers, floor: float
) -> Shards[Dispute]:
    beliefs = [claims.split_by_shard(fit.belief) for fit in (first, second)]
    return claims.shards.map(_find_shard_disputes, *beliefs, known, floor)


def _find_shard_disputes(
    shard: ClaimShard, first_beliefs: Floats, second_beliefs: Floats, known: KnownAnswers, floor: float
) -> Dispute:
    """Mark one answer of each reading, on the objects for which no fact is a best one under both."""
    top_masks = [mark_top_facts(shard, beliefs) for beliefs in (first_beliefs, second_beliefs)]
    is_disputed = ~compute_object_max(shard, top_masks[0] & top_masks[1])
    answers = np.array([find_first_marked_facts(shard, top_mask)[is_disputed] for top_mask in top_masks])
    answer_masks = np.zeros((2, shard.n_facts), bool)
    np.put_along_axis(answer_masks, answers, True, axis=1)
    first_margins = first_beliefs[answers[0]] - first_beliefs[answers[1]]
    second_margins = second_beliefs[answers[1]] - second_beliefs[answers[0]]
    margins = np.array([first_margins, second_margins])
    is_evidence = known.get_fact_masks(shard)[1] & broadcast_to_facts(shard, is_disputed)
    log_ratio = np.log((first_beliefs[is_evidence] + floor) / (second_beliefs[is_evidence] + floor)).sum()
    return Dispute(is_disputed, answer_masks, shard.fact_value[answers], margins, float(log_ratio))


def _mix_fits(
    claims: Claims, leading: ClaimFit, alternative: ClaimFit, alternative_probability: float
) -> ClaimFit:
    """Return `leading` with its probabilities mixed with `alternative`'s, and its answers unchanged."""
    fact_counts = claims.shards.concat(_count_facts_by_object)
    posterior = LabelPosterior.from_model(leading.model)
    alternative_posterior = LabelPosterior.from_model(alternative.model)
    if posterior is None or alternative_posterior is None:
        weights = _compute_alternative_weights(
            leading.belief, alternative.belief, fact_counts, alternative_probability
        )
    else:
        label_counts = np.full(len(fact_counts), len(posterior.labels))
        cells = posterior.probabilities.to_numpy()
        alternative_cells = alternative_posterior.probabilities.to_numpy()
        weights = _compute_alternative_weights(
            cells, alternative_cells, label_counts, alternative_probability
        )
        cells = cells + np.repeat(weights, label_counts) * (alternative_cells - cells)
        posterior = posterior._replace(probabilities=pl.Series(cells, dtype=pl.Float32))
        leading = replace(leading, model=leading.model.add_tables(**posterior.to_probability_table()))
        if leading.answers is not None:
            best_probabilities = cells.reshape(len(fact_counts), -1).max(axis=1)
            leading = replace(leading, answers=leading.answers._replace(probability=best_probabilities))
    beliefs = leading.belief + np.repeat(weights, fact_counts) * (alternative.belief - leading.belief)
    return replace(leading, belief=beliefs, probability=beliefs, leading_belief=leading.belief)


def _count_facts_by_object(shard: ClaimShard) -> Ints:
    return np.diff(shard.object_offsets)


def _compute_alternative_weights(
    leading: Floats, alternative: Floats, value_counts: Ints, max_weight: float
) -> Floats:
    """Return (n_objects,): `max_weight`, or less where that would let another value overtake the answer.

    At even odds, noise would otherwise choose between the readings anew for each object. `leading` and
    `alternative` have the probabilities of all objects' values, and `value_counts` (n_objects,) their
    numbers.
    """
    starts = np.cumsum(value_counts) - value_counts

    def broadcast_object_max(probabilities: Floats) -> Floats:
        return np.repeat(np.maximum.reduceat(probabilities, starts), value_counts)

    leading_gaps = broadcast_object_max(leading) - leading
    alternative_gaps = (alternative - broadcast_object_max(alternative * (leading_gaps == 0))).clip(min=0)
    limits = np.where(alternative_gaps > 0, divide_or_zero(leading_gaps, leading_gaps + alternative_gaps), 1)
    weights: Floats = np.minimum(_ORDER_MARGIN * np.minimum.reduceat(limits, starts), max_weight)
    return weights


CATEGORICAL_OPERATIONS = ReadingOperations(_mark_answer_facts, _mark_correct_facts, _find_disputes, _mix_fits)
