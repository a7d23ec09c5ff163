"""The kinds whose answer is one value that is either correct or incorrect: labels and open values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from troth.core.arrays import Bools, Floats, Ints
from troth.core.executor import Executor
from troth.core.formatting import format_count
from troth.core.spelling_distinctions import mark_distinct_pairs
from troth.core.table import InputTable
from troth.truth import probabilities
from troth.truth.claims import Claims, ClaimShard, build_claims
from troth.truth.diagnostics import agreement
from troth.truth.diagnostics.krippendorff import AgreementEstimate
from troth.truth.diagnostics.source_scoring import CategoricalScorer, SourceScorer
from troth.truth.fit import ClaimFit
from troth.truth.kinds.base import Feature, Kind, TableRow, build_answer_table, format_value
from troth.truth.known_answers import KnownAnswers, build_comparison_keys
from troth.truth.methods import auto, baselines, operators
from troth.truth.segment_ops import (
    broadcast_to_facts,
    compute_object_max,
    find_first_marked_facts,
    sum_facts_by_object,
)
from troth.truth.slices.assignment import Slices
from troth.truth.source_skill import compute_label_skill
from troth.truth.stored_tables import StoredPrevalence
from troth.truth.vote_prevalence import estimate_prevalence_from_votes

if TYPE_CHECKING:
    from troth.reporting.components import Report
    from troth.truth.result import Resolution


class _SelectedValues(NamedTuple):
    """Arrays with one element for each object."""

    claim_count: Ints
    plurality_value: Ints  # the code of the first value with the most claims
    selected_value: Ints  # the code of the first value with the best rank
    is_tied: Bools  # several values have the best rank
    is_overruled: Bools  # the selected value has fewer claims than the plurality value
    probability: Floats  # of the selected value; empty if the method gives no probabilities


class CategoricalKind(Kind):
    """A kind whose values are compared only for equality."""

    resolvers = (auto.CATEGORICAL_METHOD, *operators.METHODS, *baselines.CATEGORICAL_METHODS)
    lower_weight_reason: str  # the sentence for an answer with less total weight than another value

    def parse_known_values(self, claims: Claims, known: KnownAnswers) -> pl.Series:
        return known.cast_like(claims.values)

    def build_answers(self, claims: Claims, fit: ClaimFit, fact_ranks: Ints) -> pl.DataFrame:
        """Select each object's best-ranked fact, unless the fit has answers of its own."""
        fact_probabilities = None if fit.probability is None else claims.split_by_shard(fit.probability)
        selected = claims.shards.concat(_select_values, claims.split_by_shard(fact_ranks), fact_probabilities)
        answers = build_answer_table(
            claims,
            value=claims.values.gather(selected.selected_value),
            probability=None if fact_probabilities is None else selected.probability,
            tied=selected.is_tied,
            claims=selected.claim_count,
            vote=claims.values.gather(selected.plurality_value),
            overruled=selected.is_overruled,
        )
        if fit.answers is None:
            return answers
        fitted_values = pl.Series(fit.answers.value)
        is_best_ranked = fitted_values == pl.col("value")
        return answers.with_columns(
            value=fitted_values,
            probability=pl.lit(fit.answers.probability, pl.Float64),
            tied=pl.col("tied") & is_best_ranked,
            overruled=pl.when(is_best_ranked).then("overruled").otherwise(fitted_values != pl.col("vote")),
        )

    def iter_reasons(
        self, answer: TableRow, tables: Mapping[str, pl.DataFrame], method: str
    ) -> Iterator[str]:
        yield from iter_support_reasons(answer, tables["values"], self.lower_weight_reason)
        if answer["overruled"]:
            yield f"A plain vote would choose {format_value(answer['vote'])}."

    def compare_row_by_row(self, answers: pl.DataFrame, true_values: pl.Series, exact: bool) -> pl.DataFrame:
        answer_keys, true_keys = build_comparison_keys(answers["value"], true_values, exact)
        is_distinct = mark_distinct_pairs(answers["value"], true_values)
        return answers.with_columns(right=(answer_keys == true_keys) & ~is_distinct)

    def get_metric_expressions(self) -> dict[str, pl.Expr]:
        return {"accuracy": pl.mean("right")}

    def compute_disagreement(self, answers: pl.DataFrame, facts: pl.DataFrame) -> pl.Series:
        """Return -(claims of the answer) / (claims on the object + 1)."""
        columns = ["object", "value", "claims"]
        joined = answers[columns].join(facts[columns], ["object", "value"], "left", maintain_order="left")
        return -joined["claims_right"].fill_null(0) / (joined["claims"] + 1)

    def create_source_scorer(self, result: Resolution) -> SourceScorer:
        return CategoricalScorer(result)

    def build_report(self, result: Resolution, truth: Any) -> Report:
        from troth.truth.report.categorical import CategoricalReportBuilder

        return CategoricalReportBuilder(result, truth, self.lower_weight_reason).build_report()


class LabelsKind(CategoricalKind):
    """All objects take their answer from one shared set of values."""

    name = "labels"
    features = frozenset[Feature](
        {"confusion", "label_agreement", "label_distribution", "pair_agreement", "shares", "soft_labels"}
    )
    has_labels = True
    lower_weight_reason = "It wins on how common each label is, and on what the other claims usually mean."

    def build_probability_table(self, result: Resolution) -> pl.DataFrame:
        return probabilities.build_label_probability_table(result)

    def compute_source_skill(
        self, claims: Claims, fit: ClaimFit, answers: pl.DataFrame, known: KnownAnswers
    ) -> Floats:
        return compute_label_skill(claims, fit, known)

    def estimate_prevalence(self, result: Resolution) -> StoredPrevalence:
        return estimate_prevalence_from_votes(result)

    def estimate_agreement(self, result: Resolution, slices: Slices) -> dict[str, AgreementEstimate]:
        return agreement.estimate_value_agreement(result, slices, include_fleiss_kappa=True)


class OpenValuesKind(CategoricalKind):
    """Each object has its own set of possible values, such as a book's authors."""

    name = "open"
    features = frozenset[Feature]({"pair_agreement"})
    has_open_values = True
    lower_weight_reason = "It wins with the support of similar values."

    def build_claims(self, table: InputTable, executor: Executor, exact: bool) -> Claims:
        """Merge spellings only within an object, since `5 mW` for one is unrelated to `5 MW` for another."""
        return build_claims(table, executor, exact, merge_by_object=True)


def iter_support_reasons(answer: TableRow, values: pl.DataFrame, lower_weight_reason: str) -> Iterator[str]:
    """Yield sentences that compare the support of `answer` with that of the best alternative.

    `values` holds the object's facts in order of rank.
    """
    is_answer = pl.col("value") == answer["value"]
    answer_facts = values.filter(is_answer)
    alternatives = values.filter(~is_answer)
    if alternatives.is_empty():
        yield (
            "Only one source spoke." if answer["claims"] == 1 else f"All {answer['claims']:,} sources agree."
        )
        return
    alternative = alternatives.row(0, named=True)
    if answer_facts.is_empty():
        yield f"Nobody claimed {format_value(answer['value'])}; {_describe_support(alternative)}."
        yield "It wins on what these sources' claims usually mean."
        return
    answer_fact = answer_facts.row(0, named=True)
    yield f"{_describe_support(answer_fact)}; {_describe_support(alternative)}."
    if answer["tied"]:
        yield "They tie, and the first in sort order is shown."
    elif any(answer_fact[name] < alternative[name] for name in answer_fact.keys() & {"weight", "belief"}):
        yield lower_weight_reason


def mark_best_ranked_facts(shard: ClaimShard, fact_ranks: Ints) -> Bools:
    """Mark the facts that have the lowest rank number of their object."""
    is_best: Bools = -fact_ranks == broadcast_to_facts(shard, compute_object_max(shard, -fact_ranks))
    return is_best


def _describe_support(fact: TableRow) -> str:
    weight = f" with a total weight of {fact['weight']:.3g}" if "weight" in fact else ""
    return f"{format_value(fact['value'])} has {format_count(fact['claims'], 'claim')}{weight}"


def _select_values(shard: ClaimShard, fact_ranks: Ints, fact_probabilities: Floats | None) -> _SelectedValues:
    """Select each object's best-ranked value and its plurality value. Ties go to the first in sort order."""
    claim_counts = shard.fact_claim_counts
    is_best = mark_best_ranked_facts(shard, fact_ranks)
    is_plurality = claim_counts == broadcast_to_facts(shard, compute_object_max(shard, claim_counts))
    plurality_facts = find_first_marked_facts(shard, is_plurality)
    selected_facts = find_first_marked_facts(shard, is_best)
    return _SelectedValues(
        claim_count=shard.object_claim_counts,
        plurality_value=shard.fact_value[plurality_facts],
        selected_value=shard.fact_value[selected_facts],
        is_tied=sum_facts_by_object(shard, is_best) > 1,
        is_overruled=claim_counts[selected_facts] < claim_counts[plurality_facts],
        probability=np.zeros(0) if fact_probabilities is None else fact_probabilities[selected_facts],
    )
