"""The rules by which `source_ablation` scores answers and classifies sources. Each kind selects a scorer.

A trial answers one object again without one source. A table of trials has the columns `trial` (its number),
`source` and `object`. In a table of answers for trials, the column `pair` holds that number.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from troth.truth.diagnostics.agreement import get_agreement_slices
from troth.truth.diagnostics.distances import DistanceFunction
from troth.truth.diagnostics.encoding import get_candidate_values
from troth.truth.slices.assignment import Slices

if TYPE_CHECKING:
    from troth.truth.result import Resolution

_CORRELATION_SKILL = (pl.col("agreement"), 1 / pl.col("claim_count").sqrt())  # with its standard error


@dataclass(frozen=True)
class SourceAblationConfig:
    """The cost limit of the ablation, and the thresholds for naming a pattern in a source's claims."""

    max_replayed_claims: int = 2_000_000  # claims; above this, each source's objects are sampled
    max_overrun_factor: int = 10  # times that limit, which one trial for each source may cost in total
    min_checked_claims: int = 10  # claims on objects with other sources; fewer cannot show a pattern
    z_score: float = 1.645  # standard errors; a one-sided 95% bound on the skill
    reference_quantile: float = 0.75  # of the skills; a relative standard flags no source on a hard task
    min_habit_share: float = 0.8  # of a source's claims with one value, for the pattern "habit"
    min_copy_dependence: float = 0.5  # in [0, 1]; a weaker dependence is not reported as copying


def align_to_trials(trials: pl.DataFrame, table: pl.DataFrame) -> pl.Series:
    """Return, for each trial, the second column of `table`, whose first is `pair`. It is null if absent."""
    return trials.select(pair="trial").join(table, "pair", "left", maintain_order="left").to_series(1)


class SourceScorer(ABC):
    """Scores the answers of trials, and each source's agreement with the answers of the other sources."""

    missing_answer_score: float | None = 0  # for an object left without claims; None omits it from `worth`

    def __init__(self, result: Resolution) -> None:
        self.result = result

    def get_reference_answers(self) -> pl.DataFrame | None:
        """Return the stand-in for the truth if there are neither true values nor probabilities, or None."""
        return self.result.answers

    @abstractmethod
    def score_answers(self, answers: pl.DataFrame, reference: pl.DataFrame) -> pl.DataFrame:
        """Return `pair` and `score` for each `pair` in both tables. Higher is closer to `reference`."""

    @abstractmethod
    def assess_sources(
        self,
        claims: pl.DataFrame,
        trials: pl.DataFrame,
        ablated_answers: pl.DataFrame,
        config: SourceAblationConfig,
    ) -> pl.DataFrame:
        """Return each `source` with its `skill` and `pattern`.

        `trials` also has the formatted `ablated_answer`, and `alone` for an object with no other source.
        """


class DistanceScorer(SourceScorer):
    """Scores annotations by 1 minus their distance. It detects no patterns."""

    def __init__(self, result: Resolution, compute_distances: DistanceFunction) -> None:
        super().__init__(result)
        self.compute_distances = compute_distances

    def score_answers(self, answers: pl.DataFrame, reference: pl.DataFrame) -> pl.DataFrame:
        return self.compute_distances(answers, reference).select("pair", score=1 - pl.col("distance"))

    def assess_sources(
        self,
        claims: pl.DataFrame,
        trials: pl.DataFrame,
        ablated_answers: pl.DataFrame,
        config: SourceAblationConfig,
    ) -> pl.DataFrame:
        omitted_claims = trials.select("source", "object", pair="trial").join(claims, ["source", "object"])
        distances = align_to_trials(trials, self.compute_distances(omitted_claims, ablated_answers))
        return (
            trials.with_columns(distance=distances)
            .group_by("source")
            .agg(skill=1 - pl.mean("distance"))
            .with_columns(pattern=pl.lit(None, pl.String))
        )


class SingleValueScorer(SourceScorer):
    """Scores claims that are one value each, and detects the patterns "habit", "contrary" and "guessing"."""

    @abstractmethod
    def get_score_expression(self) -> pl.Expr:
        """Return the score of a row from `Kind.compare_row_by_row`."""

    @abstractmethod
    def get_agreement_expression(self) -> pl.Expr:
        """Return the aggregation that compares a source's `value` with the `ablated_answer`."""

    @abstractmethod
    def get_skill_expressions(self) -> tuple[pl.Expr, pl.Expr]:
        """Return the skill and its standard error from `agreement`, `expected_agreement`, `claim_count`."""

    def score_answers(self, answers: pl.DataFrame, reference: pl.DataFrame) -> pl.DataFrame:
        joined = answers.join(reference.select("pair", reference_value="value"), "pair")
        exact = self.result.summary["exact_values"]
        compared = self.result.kind.compare_row_by_row(joined, joined["reference_value"], exact)
        return compared.select("pair", score=self.get_score_expression().cast(pl.Float64))

    def assess_sources(
        self,
        claims: pl.DataFrame,
        trials: pl.DataFrame,
        ablated_answers: pl.DataFrame,
        config: SourceAblationConfig,
    ) -> pl.DataFrame:
        checked_claims = trials.filter(~pl.col("alone")).join(
            claims, ["source", "object"], maintain_order="left"
        )
        skill, standard_error = self.get_skill_expressions()
        marginals = _compute_marginals(checked_claims)
        slices = get_agreement_slices(self.result)
        if slices.count > 1:
            marginals = marginals.update(
                _compute_expected_agreement_in_slices(checked_claims, slices), "source"
            )
        statistics = (
            checked_claims.group_by("source")
            .agg(claim_count=pl.len(), agreement=self.get_agreement_expression())
            .join(marginals, "source")
            .with_columns(skill=skill.fill_nan(None), standard_error=standard_error)
        )
        return statistics.select("source", "skill", pattern=_build_pattern_expression(statistics, config))


class CategoricalScorer(SingleValueScorer):
    """Scores an answer as 0 or 1. The skill is Cohen's kappa with the answers of the other sources."""

    def get_reference_answers(self) -> pl.DataFrame | None:
        """Return None, since a score against the result's own answers would only repeat `changed`."""
        return None

    def get_score_expression(self) -> pl.Expr:
        return pl.col("right")

    def get_agreement_expression(self) -> pl.Expr:
        return (pl.col("value") == pl.col("ablated_answer")).mean()

    def get_skill_expressions(self) -> tuple[pl.Expr, pl.Expr]:
        claim_count = pl.col("claim_count")
        agreement = pl.col("agreement")
        expected_agreement = pl.col("expected_agreement")
        smoothed_agreement = (agreement * claim_count + 1) / (claim_count + 2)  # Laplace's rule of succession
        kappa = (agreement - expected_agreement) / (1 - expected_agreement)
        agreement_error = (smoothed_agreement * (1 - smoothed_agreement) / claim_count).sqrt()
        return kappa, agreement_error / (1 - expected_agreement)


class RatingScorer(CategoricalScorer):
    """The skill is Spearman's correlation with the others' answers, which a constant bias does not lower."""

    def get_agreement_expression(self) -> pl.Expr:
        levels = get_candidate_values(self.result)
        claimed_level, answered_level = (
            pl.col(name).replace_strict(levels, range(len(levels)), return_dtype=pl.Int64)
            for name in ("value", "ablated_answer")
        )
        return pl.corr(claimed_level, answered_level, method="spearman").fill_nan(0)

    def get_skill_expressions(self) -> tuple[pl.Expr, pl.Expr]:
        return _CORRELATION_SKILL


class NumericScorer(SingleValueScorer):
    """Scores an answer by its negated absolute error. The skill is Spearman's correlation with the others."""

    missing_answer_score = None  # an absolute error has no worst value

    def get_score_expression(self) -> pl.Expr:
        return -(pl.col("value") - pl.col("truth")).abs()

    def get_agreement_expression(self) -> pl.Expr:
        return pl.corr("value", "ablated_answer", method="spearman").fill_nan(0)

    def get_skill_expressions(self) -> tuple[pl.Expr, pl.Expr]:
        return _CORRELATION_SKILL


def _compute_marginals(checked_claims: pl.DataFrame) -> pl.DataFrame:
    """Compare each source's distribution of values with that of the other sources' answers on its objects.

    `expected_agreement` is the agreement under independence. `mode_share` is the share of the source's most
    frequent value among its claims, and `mode_answer_share` is that value's share among the answers.
    """
    claim_counts = checked_claims.group_by("source", "value").agg(claimed=pl.len())
    answer_counts = checked_claims.group_by("source", value="ablated_answer").agg(answered=pl.len())
    total = pl.sum("claimed")
    return (
        claim_counts.join(answer_counts, ["source", "value"], "left")
        .fill_null(0)
        .sort("claimed", "answered", descending=[True, False])
        .group_by("source")
        .agg(
            expected_agreement=(pl.col("claimed").cast(pl.Float64) * pl.col("answered")).sum()
            / total.cast(pl.Float64) ** 2,
            mode_share=pl.first("claimed") / total,
            mode_answer_share=pl.first("answered") / total,
        )
    )


def _compute_expected_agreement_in_slices(checked_claims: pl.DataFrame, slices: Slices) -> pl.DataFrame:
    """Return each source's `expected_agreement` with answers that are drawn at random within each slice."""
    claims = checked_claims.join(pl.DataFrame({"object": slices.objects, "slice": slices.codes}), "object")
    answer_shares = (
        claims.group_by("slice", value="ablated_answer")
        .len()
        .select("slice", "value", share=pl.col("len") / pl.sum("len").over("slice"))
    )
    return (
        claims.join(answer_shares, ["slice", "value"], "left")
        .group_by("source")
        .agg(expected_agreement=pl.col("share").fill_null(0).sort().mean())
    )


def _build_pattern_expression(statistics: pl.DataFrame, config: SourceAblationConfig) -> pl.Expr:
    """Return an expression for each source's pattern, or null, relative to the skill of the better sources.

    "habit": it overuses one value, and has under half the reference skill. "guessing": it has under a
    quarter, and significantly under half. "contrary": as for guessing, with a significantly negative skill.
    """
    skill = pl.col("skill")
    standard_error = pl.col("standard_error")
    claim_count = pl.col("claim_count")
    has_enough_claims = claim_count >= config.min_checked_claims
    reference_skill = (
        statistics.filter(has_enough_claims)["skill"].quantile(config.reference_quantile, "higher") or 0
    )
    is_unskilled = (
        has_enough_claims
        & (skill + config.z_score * standard_error < reference_skill / 2)
        & (skill < reference_skill / 4)
    )
    is_negative = (skill + 2 * config.z_score * standard_error < 0) & (skill < -reference_skill / 4)
    has_habit = (
        has_enough_claims
        & (pl.col("mode_share") >= config.min_habit_share)
        & (pl.col("mode_share") - pl.col("mode_answer_share") > 1 / claim_count.sqrt())
        & (skill < reference_skill / 2)
    )
    return (
        pl.when(has_habit)
        .then(pl.lit("habit"))
        .when(is_unskilled & is_negative)
        .then(pl.lit("contrary"))
        .when(is_unskilled)
        .then(pl.lit("guessing"))
    )
