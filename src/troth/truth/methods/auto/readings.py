"""Searches for an alternative fixed point of EM, and shares the probabilities between the two.

A *reading* is one fixed point: a set of answers, and the trust in the sources that reproduces them. If two
blocs of sources each agree internally, then either bloc can be the accurate one, and the other then appears
as copies of a wrong source. The likelihood cannot choose, since it assumes independent errors. So:

1. If some sources share errors, EM is restarted from the vote of the largest bloc among them.
2. The readings are weighed by their votes on the objects that they dispute, and by the known answers.
3. The answers and the trust are those of the leading reading, and the probabilities are a mixture of both.

`categorical_readings` and `numeric_readings` have the steps that depend on the type of the answers.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy.special import expit

from troth.base.model import AlignedModel
from troth.core.arrays import Bools, Floats
from troth.core.executor import Shards
from troth.core.id_index import get_indexer
from troth.truth.claims import Claims, ClaimShard
from troth.truth.fit import ClaimFit
from troth.truth.known_answers import KnownAnswers
from troth.truth.methods.auto.config import AutoConfig
from troth.truth.methods.auto.dependence import EXCLUDED_WEIGHT, SourcePairCounts
from troth.truth.methods.auto.disputes import (
    Dispute,
    add_empty_dispute_tables,
    compute_vote_log_odds,
    mark_contested,
    sum_disputes,
)
from troth.truth.segment_ops import compute_object_max, sum_facts_by_source
from troth.truth.stored_tables import ModelTables, select_parameter_tables

_ALTERNATIVE_PREFIX = "alternative_"  # of the names of the alternative's tables in a model


class Reading(NamedTuple):
    """One fixed point of a model."""

    fit: ClaimFit
    uncorrected_fit: ClaimFit  # with the beliefs or estimates before the known answers correct them
    pair_counts: SourcePairCounts  # with this reading as the truth
    match_counts: SourcePairCounts  # the same for equal values; only estimated numbers also agree otherwise
    dependent_pairs: pl.DataFrame  # the table `copying`, and for estimated numbers the pairs with one bias


class ReadingOperations(NamedTuple):
    """The steps that depend on the type of the answers."""

    # Returns masks (n_facts,) of the facts that agree with a fit's answers.
    mark_answer_facts: Callable[[Claims, ClaimFit], Shards[Bools]]
    # Returns masks (n_facts,) of the facts that agree with the known answers, within a fit's uncertainty.
    mark_correct_facts: Callable[[Claims, ClaimFit, KnownAnswers], Shards[Bools]]
    # The last argument is added to each likelihood, so that one wrong known answer is not decisive.
    find_disputes: Callable[[Claims, ClaimFit, ClaimFit, KnownAnswers, float], Shards[Dispute]]
    # Takes the leading fit, the alternative, and the alternative's probability. It keeps the leading answers.
    mix_fits: Callable[[Claims, ClaimFit, ClaimFit, float], ClaimFit]


class AlternativeParams(NamedTuple):
    """What a model stores of the reading that does not lead."""

    probability: float  # P(the alternative reading is the true one), at most 1/2
    tables: ModelTables  # the alternative's own parameters

    def to_tables(self) -> ModelTables:
        tables = {"probability": pl.DataFrame({"probability": [self.probability]}), **self.tables}
        return {_ALTERNATIVE_PREFIX + name: table for name, table in tables.items()}

    @classmethod
    def from_tables(cls, tables: ModelTables) -> Self | None:
        """Return the stored alternative, or None if the fit had one reading."""
        alternative_tables = {
            name.removeprefix(_ALTERNATIVE_PREFIX): table
            for name, table in tables.items()
            if name.startswith(_ALTERNATIVE_PREFIX)
        }
        return (
            cls(alternative_tables.pop("probability").item(), alternative_tables)
            if alternative_tables
            else None
        )


def fit_readings(
    claims: Claims,
    known: KnownAnswers,
    fit_reading: Callable[[Floats | None], Reading],
    operations: ReadingOperations,
    config: AutoConfig,
) -> ClaimFit:
    """Return the leading reading's fit, with the mixed probabilities and the tables `blocs` and `to_label`.

    `fit_reading` fits the model from a vote with the given weights (n_sources,), or None for its own start.
    The readings are compared before the `known` answers correct them, since a correction moves the wrong
    reading part of the way to the right one, and would hide that there are two.
    """
    first = fit_reading(None)
    bloc_weights = _find_dissenting_bloc(claims, first, known, operations, config)
    if bloc_weights is None:
        return add_empty_dispute_tables(claims, first.fit)
    second = fit_reading(bloc_weights)
    floor = config.calibration.unanimous_error_probability
    disputes = operations.find_disputes(claims, first.uncorrected_fit, second.uncorrected_fit, known, floor)
    _, loss, known_log_ratio = disputes.sum(sum_disputes)
    min_loss = config.readings.min_contested_share * len(claims.objects)
    if loss < 2 * min_loss:  # not contested even at even odds
        return add_empty_dispute_tables(claims, first.fit)

    exact_links = first.match_counts.link_exact_copies(config.dependence).concatenate_links(
        second.match_counts.link_exact_copies(config.dependence)
    )
    pair_counts = (first.pair_counts, second.pair_counts)
    log_odds = compute_vote_log_odds(claims, disputes, exact_links, pair_counts, config) + known_log_ratio
    leading, alternative = (first.fit, second.fit) if log_odds >= 0 else (second.fit, first.fit)
    alternative_probability = float(expit(-abs(log_odds)))
    if abs(log_odds) > config.calibration.max_log_odds:
        return add_empty_dispute_tables(claims, leading)
    alternative_tables = select_parameter_tables(alternative.model)
    if alternative.source_weight is not None:
        alternative_tables["sources"] = pl.DataFrame({"weight": alternative.source_weight})
    fit = operations.mix_fits(claims, leading, alternative, alternative_probability)
    fit = replace(
        fit,
        model=fit.model.add_tables(
            **AlternativeParams(alternative_probability, alternative_tables).to_tables()
        ),
    )
    disputes = operations.find_disputes(claims, leading, alternative, known, floor)
    if alternative_probability * disputes.sum(sum_disputes)[1] < min_loss:
        return add_empty_dispute_tables(claims, fit)
    return mark_contested(claims, fit, alternative, alternative_probability, disputes)


def score_readings(
    claims: Claims,
    model: AlignedModel,
    score_reading: Callable[[AlignedModel], ClaimFit],
    operations: ReadingOperations,
) -> ClaimFit:
    """Answer new objects under each stored reading, and mix the probabilities as the fit did."""
    leading = score_reading(model)
    alternative_params = AlternativeParams.from_tables(model.tables)
    if alternative_params is None:
        return leading
    alternative = score_reading(
        replace(model, tables={"sources": model.tables["sources"]} | alternative_params.tables)
    )
    return operations.mix_fits(claims, leading, alternative, alternative_params.probability)


def _find_dissenting_bloc(
    claims: Claims, reading: Reading, known: KnownAnswers, operations: ReadingOperations, config: AutoConfig
) -> Floats | None:
    """Return vote weights (n_sources,) that select the largest bloc of copies, or None if there is none.

    The weights are the leading eigenvector of the matrix of shared errors in excess of chance. Each pair is
    scaled by its sources' accuracies on the `known` answers, so that an accurate bloc precedes a larger one.
    A bloc whose vote differs from the fit on too few objects to make the result contested is not returned.
    """
    copies = reading.dependent_pairs
    if len(copies):  # a query costs as much as a tenth of a tiny fit, of which an audit makes thousands
        copies = copies.filter(pl.col("shared_errors") > pl.col("expected_errors"))
    if copies.is_empty():
        return None
    pair_sources = get_indexer(claims.sources, pl.concat([copies["source"], copies["other"]]))
    sources, indices = np.unique(pair_sources, return_inverse=True)
    excess_errors = np.zeros((len(sources), len(sources)))
    excess_errors[*indices.reshape(2, -1)] = copies["shared_errors"] - copies["expected_errors"]
    if len(known):
        correct_masks = operations.mark_correct_facts(claims, reading.uncorrected_fit, known)
        correct_counts, claim_counts = claims.shards.sum(_count_known_claims, correct_masks, known)[
            :, sources
        ]
        accuracies = (correct_counts + 1) / (claim_counts + 2)  # Laplace's rule of succession
        excess_errors *= np.outer(accuracies, accuracies)
    loadings = np.abs(np.linalg.eigh(excess_errors + excess_errors.T).eigenvectors[:, -1])
    weights = np.full(len(claims.sources), EXCLUDED_WEIGHT)
    weights[sources] += (loadings / loadings.max()).round(6)  # rounding keeps the ties of symmetric sources
    answer_masks = operations.mark_answer_facts(claims, reading.uncorrected_fit)
    dissent_count = claims.shards.sum(_count_bloc_dissent, answer_masks, weights)
    return weights if dissent_count >= config.readings.min_contested_share * len(claims.objects) else None


def _count_known_claims(shard: ClaimShard, is_correct: Bools, known: KnownAnswers) -> Floats:
    """Return (2, n_sources): the correct claims and all claims on the `known` objects."""
    is_known = known.get_fact_masks(shard)[0]
    return np.array([sum_facts_by_source(shard, mask) for mask in (is_correct, is_known)])


def _count_bloc_dissent(shard: ClaimShard, is_answer: Bools, source_weights: Floats) -> float:
    """Return the sum over objects of the weight against the answer, capped at 1 for each object."""
    dissent = (shard.claim_matrix @ (source_weights - EXCLUDED_WEIGHT)) * ~is_answer
    return float(np.minimum(compute_object_max(shard, dissent), 1).sum())
