"""Ratings: labels that are the ordered levels of a scale, such as stars, grades or Likert phrases."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from troth.core.arrays import Floats, Ints
from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.truth import ordinal_scale
from troth.truth.claims import Claims, ClaimShard
from troth.truth.diagnostics.source_scoring import RatingScorer, SourceScorer
from troth.truth.fit import ClaimFit
from troth.truth.kinds.categorical import LabelsKind
from troth.truth.known_answers import KnownAnswers, find_value_codes
from troth.truth.segment_ops import count_claims_by_value, divide_or_zero, sum_facts_by_object
from troth.truth.source_bias import compute_source_bias
from troth.truth.source_skill import compute_rating_skill
from troth.truth.stored_tables import LabelPosterior

if TYPE_CHECKING:
    from troth.truth.result import Resolution


class RatingsKind(LabelsKind):
    """The answer is one level. The answers table also has the expected score, as `mean`."""

    name = "ratings"
    measurement_level = "ordinal"
    lower_weight_reason = (
        "It wins on how harsh and how precise each source is, and on the claims of nearby levels."
    )

    def parse_values(self, claims: Claims) -> pl.Series:
        scores = ordinal_scale.parse_level_scores(claims.values)
        claim_counts = claims.shards.sum(count_claims_by_value, len(claims.values))
        if not ordinal_scale.is_parsable_scale(scores, claim_counts):
            unparsed_value = claims.values[int(np.argmax(claim_counts * np.isnan(scores)))]
            raise InputError(
                f"The rating {quote_value(unparsed_value)} has no known place on a scale. Start each level "
                'with its number, as in "2 fair". '
                f"If it means no answer, name it with {mark_option('abstain')}."
            )
        return claims.values

    def build_answers(self, claims: Claims, fit: ClaimFit, fact_ranks: Ints) -> pl.DataFrame:
        """Add `mean`: the expected score, or the mean of the claims if the method has no probabilities."""
        posterior = LabelPosterior.from_model(fit.model)
        if posterior is not None:
            scores = ordinal_scale.parse_level_scores(posterior.labels)
            probabilities = posterior.probabilities.to_numpy().reshape(-1, len(scores))
            score_sums = np.einsum("ok,k->o", probabilities, np.nan_to_num(scores))
            weight_sums = np.einsum("ok,k->o", probabilities, (~np.isnan(scores)).astype(float))
        else:
            scores = _parse_claimed_scores(claims)
            fact_probabilities = None if fit.probability is None else claims.split_by_shard(fit.probability)
            score_sums, weight_sums = claims.shards.concat(_sum_weighted_scores, fact_probabilities, scores)
        means = np.where(weight_sums > 0, divide_or_zero(score_sums, weight_sums), np.nan)
        return (
            super()
            .build_answers(claims, fit, fact_ranks)
            .with_columns(mean=pl.Series(means, nan_to_null=True))
        )

    def apply_known_answers(
        self, claims: Claims, answers: pl.DataFrame, known_rows: Ints, known_values: pl.Series
    ) -> pl.DataFrame:
        """Also set `mean` to the score of the known level."""
        if len(known_rows):
            labels = pl.concat([claims.values, known_values]).unique(maintain_order=True)
            scores = ordinal_scale.parse_level_scores(labels)[
                find_value_codes(labels, known_values, exact=True)
            ]
            means = answers["mean"].clone().scatter(known_rows, pl.Series(scores, nan_to_null=True))
            answers = answers.with_columns(means)
        return super().apply_known_answers(claims, answers, known_rows, known_values)

    def compute_source_columns(
        self, claims: Claims, answers: pl.DataFrame, known: KnownAnswers
    ) -> dict[str, Floats]:
        return {
            "bias": compute_source_bias(
                claims, _parse_claimed_scores(claims), answers["mean"].to_numpy(), known
            )
        }

    def compute_source_skill(
        self, claims: Claims, fit: ClaimFit, answers: pl.DataFrame, known: KnownAnswers
    ) -> Floats:
        # The expected score would vary with each source's own claim even where the answer does not.
        levels = answers["value"].unique()
        labels = pl.concat([claims.values, levels]).unique(maintain_order=True)
        scores = pl.Series(ordinal_scale.parse_level_scores(labels))
        answer_scores = answers["value"].replace_strict(labels, scores).to_numpy()
        return compute_rating_skill(claims, _parse_claimed_scores(claims), answer_scores, known)

    def create_source_scorer(self, result: Resolution) -> SourceScorer:
        return RatingScorer(result)

    def sort_labels(self, labels: pl.Series) -> pl.Series:
        return ordinal_scale.sort_levels(labels)


def _parse_claimed_scores(claims: Claims) -> Floats:
    """Return the score of each claimed value, or NaN for a stray one."""
    claim_counts = claims.shards.sum(count_claims_by_value, len(claims.values))
    return ordinal_scale.mask_outlier_levels(ordinal_scale.parse_level_scores(claims.values), claim_counts)


def _sum_weighted_scores(
    shard: ClaimShard, fact_probabilities: Floats | None, value_scores: Floats
) -> tuple[Floats, Floats]:
    """Return each object's weighted sum of scores and its sum of weights, omitting scores that are NaN.

    A fact's weight is its probability, or its claim count if `fact_probabilities` is None.
    """
    fact_scores = value_scores[shard.fact_value]
    weights = shard.fact_claim_counts if fact_probabilities is None else fact_probabilities
    weights = weights * ~np.isnan(fact_scores)
    return sum_facts_by_object(shard, weights * np.nan_to_num(fact_scores)), sum_facts_by_object(
        shard, weights
    )
