"""Numbers: an answer can be approximately correct, and need not be a claimed value."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from troth.core.arrays import Bools, Floats, Ints
from troth.core.errors import InputError, mark_option
from troth.core.formatting import format_count, quote_value
from troth.core.normalization import parse_finite_numbers
from troth.truth.claims import Claims, ClaimShard
from troth.truth.comparators import NUMERIC_COMPARATOR
from troth.truth.diagnostics.source_scoring import NumericScorer, SourceScorer
from troth.truth.fit import ClaimFit
from troth.truth.kinds.base import Feature, Kind, TableRow, build_answer_table, format_value
from troth.truth.kinds.categorical import iter_support_reasons, mark_best_ranked_facts
from troth.truth.known_answers import KnownAnswers
from troth.truth.methods import auto, baselines
from troth.truth.methods.medians import compute_weighted_medians
from troth.truth.segment_ops import broadcast_to_facts, sum_facts_by_object
from troth.truth.source_bias import compute_source_bias
from troth.truth.stored_tables import StoredPrevalence
from troth.truth.vote_prevalence import estimate_mean_from_medians

if TYPE_CHECKING:
    from troth.reporting.components import Report
    from troth.truth.result import Resolution

_MEDIAN_TOLERANCE = 1e-14  # a smaller relative difference from the median is rounding error
_ESTIMATOR_NAMES = {"auto": "weighted mean", "crh": "weighted median"}  # the others are named for theirs


class NumbersKind(Kind):
    """The answer is a real number, and the baseline is the median of the claims."""

    name = "numbers"
    resolvers = (auto.NUMERIC_METHOD, *baselines.NUMERIC_METHODS)
    features = frozenset[Feature]({"pair_agreement", "shares"})
    measurement_level = "interval"
    primary_metric = "mean_error"
    is_higher_metric_better = False
    comparator = NUMERIC_COMPARATOR
    baseline_description = "the median"
    overruled_description = "differ from the median"
    is_estimate = True

    def parse_values(self, claims: Claims) -> pl.Series:
        advice = f" If it means no answer, name it with {mark_option('abstain')}."
        return _validate_numbers(claims.numeric_values, claims.values, "value", advice)

    def parse_known_values(self, claims: Claims, known: KnownAnswers) -> pl.Series:
        return _validate_numbers(known.numbers, known.raw_values, "known value")

    def build_answers(self, claims: Claims, fit: ClaimFit, fact_ranks: Ints) -> pl.DataFrame:
        assert fit.answers is not None
        estimates = np.asarray(fit.answers.value)
        medians, claim_counts = claims.shards.concat(_compute_medians, claims.numeric_values)
        # Only an answer that was selected among the claimed numbers has a probability, or can tie.
        probability = None
        is_tied = np.zeros(len(claim_counts), bool)
        if fit.probability is not None:
            probability = claims.shards.concat(
                _get_answer_probabilities,
                claims.split_by_shard(fit.probability),
                claims.numeric_values,
                estimates,
            )
            is_tied = claims.shards.concat(_mark_tied_objects, claims.split_by_shard(fact_ranks))
        # Halving first keeps the difference of two extreme numbers from overflowing.
        is_overruled = np.abs(estimates / 2 - medians / 2) > _MEDIAN_TOLERANCE * np.abs(medians / 2)
        return build_answer_table(
            claims,
            value=estimates,
            probability=probability,
            tied=is_tied,
            claims=claim_counts,
            low=fit.answers.low,
            high=fit.answers.high,
            vote=medians,
            overruled=is_overruled,
        )

    def compute_source_columns(
        self, claims: Claims, answers: pl.DataFrame, known: KnownAnswers
    ) -> dict[str, Floats]:
        return {
            "bias": compute_source_bias(claims, claims.numeric_values, answers["value"].to_numpy(), known)
        }

    def format_display_values(self, values: pl.Series) -> pl.Series:
        return values

    def mark_baseline_differences(self) -> pl.Expr:
        return pl.col("overruled")  # which ignores rounding error

    def iter_reasons(
        self, answer: TableRow, tables: Mapping[str, pl.DataFrame], method: str
    ) -> Iterator[str]:
        if answer["probability"] is not None:
            reason = "The answer is the middle of the claimed numbers, counted by their probabilities."
            yield from iter_support_reasons(answer, tables["values"], reason)
            return
        estimator = _ESTIMATOR_NAMES.get(method, method)
        claim_count = format_count(answer["claims"], "claim")
        yield f"It is the {estimator} of {claim_count}. Their plain median is {format_value(answer['vote'])}."
        if answer["low"] is not None:
            low = format_value(answer["low"])
            high = format_value(answer["high"])
            yield f"The 90% interval runs from {low} to {high}."
            yield "A claim weighs more if its source is usually close, and almost nothing if it is wild."

    def estimate_prevalence(self, result: Resolution) -> StoredPrevalence:
        return estimate_mean_from_medians(result)

    def compare_row_by_row(self, answers: pl.DataFrame, true_values: pl.Series, exact: bool) -> pl.DataFrame:
        truth = _validate_numbers(parse_finite_numbers(true_values), true_values, "true value")
        return answers.with_columns(truth=truth, right=pl.col("value") == truth)

    def get_metric_expressions(self) -> dict[str, pl.Expr]:
        return {
            "mean_error": (pl.col("value") - pl.col("truth")).abs().mean(),
            "within_interval": pl.col("truth").is_between("low", "high").mean(),
        }

    def compute_disagreement(self, answers: pl.DataFrame, facts: pl.DataFrame) -> pl.Series:
        """Return the range of each object's claimed numbers."""
        return facts.group_by("object").agg(range=pl.max("value") - pl.min("value")).sort("object")["range"]

    def create_source_scorer(self, result: Resolution) -> SourceScorer:
        return NumericScorer(result)

    def build_report(self, result: Resolution, truth: Any) -> Report:
        from troth.truth.report.numeric import NumericReportBuilder

        return NumericReportBuilder(result, truth).build_report()


def _validate_numbers(numbers: Floats, raw_values: pl.Series, noun: str, advice: str = "") -> pl.Series:
    """Return `numbers`, which were parsed from `raw_values`, as a series. Raise InputError if one is NaN."""
    invalid_values = raw_values.filter(np.isnan(numbers))
    if len(invalid_values):
        raise InputError(f"The {noun} {quote_value(invalid_values[0])} is not a number.{advice}")
    return pl.Series("value", numbers)


def _compute_medians(shard: ClaimShard, numbers: Floats) -> tuple[Floats, Ints]:
    """Return the median of each object's claims, and their count."""
    weights = shard.fact_claim_counts.astype(float)
    return compute_weighted_medians(shard, numbers[shard.fact_value], weights), shard.object_claim_counts


def _get_answer_probabilities(
    shard: ClaimShard, fact_probabilities: Floats, numbers: Floats, estimates: Floats
) -> Floats:
    """Return, for each object, the probability of the fact that equals its element of `estimates`."""
    is_answer = numbers[shard.fact_value] == broadcast_to_facts(shard, estimates[shard.object_slice])
    return sum_facts_by_object(shard, fact_probabilities * is_answer)


def _mark_tied_objects(shard: ClaimShard, fact_ranks: Ints) -> Bools:
    return sum_facts_by_object(shard, mark_best_ranked_facts(shard, fact_ranks)) > 1
