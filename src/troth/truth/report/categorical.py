"""The report for labels, ratings and open values, whose baseline is a plurality vote."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from troth.core.formatting import format_count
from troth.reporting.components import DataTable, Finding
from troth.reporting.data_table import MAX_TABLE_ROWS
from troth.reporting.formatting import choose_word_form, truncate_text
from troth.truth.diagnostics.encoding import get_known_objects
from troth.truth.report.answers import format_truncation_note, get_object_facts
from troth.truth.report.details import (
    DIFFERS_FROM_ANSWER,
    HAS_OTHER_SOURCES,
    SINGLE_SOURCE_RULE,
    ReasonRule,
    SourceRecordSpec,
)
from troth.truth.report.single_value import SingleValueReportBuilder

if TYPE_CHECKING:
    from troth.truth.result import Resolution


class CategoricalReportBuilder(SingleValueReportBuilder):
    """Compares values for equality. `lower_weight_reason` is the kind's sentence of that name."""

    source_record_spec = SourceRecordSpec(
        statistic=(HAS_OTHER_SOURCES & ~DIFFERS_FROM_ANSWER).sum().alias("of_those_same_as_the_answer"),
        disagreement_title="Where it differs, surest answers first",
        severity=pl.col("probability"),
    )

    def __init__(self, result: Resolution, truth: Any, lower_weight_reason: str) -> None:
        super().__init__(result, truth)
        self.lower_weight_reason = lower_weight_reason

    @cached_property
    def _differing_answers(self) -> pl.DataFrame:
        """The answers that differ from the vote, with the claim counts of both values.

        `is_minority` says that the answer has fewer claims, and `is_inferred` that it was not given as known.
        """
        answers = self.result.answers.filter(pl.col("value") != pl.col("vote"))
        facts = get_object_facts(self.result, answers["object"]).select("object", "value", "claims")
        for value_column, count_column in ("value", "claims_for_answer"), ("vote", "claims_for_vote"):
            claim_counts = facts.rename({"value": value_column, "claims": count_column})
            answers = answers.join(claim_counts, ["object", value_column], "left", maintain_order="left")
        answers = answers.with_columns(pl.col("claims_for_answer", "claims_for_vote").fill_null(0))
        return answers.with_columns(
            is_minority=pl.col("claims_for_answer") < pl.col("claims_for_vote"),
            is_inferred=~pl.col("object").is_in(get_known_objects(self.result).implode()),
        )

    def build_headline(self) -> str:
        object_count = self.result.summary["objects"]
        differing_count = len(self._differing_answers)
        if differing_count:
            verb = choose_word_form(differing_count, "differs", "differ")
            return f"{differing_count:,} of {format_count(object_count, 'answer')} {verb} from a plain vote"
        subject = choose_word_form(object_count, "The answer agrees", f"All {object_count:,} answers agree")
        return f"{subject} with a plain vote"

    def describe_metrics(self, metrics: dict[str, Any], baseline_metrics: dict[str, Any]) -> tuple[str, str]:
        detail = f"A plain vote gets {baseline_metrics['accuracy']:.1%}."
        calibration_error = metrics["calibration_error"]
        if calibration_error is not None:
            detail += f" The stated probabilities are off by {100 * calibration_error:.1f} points on average."
        return f"{metrics['accuracy']:.1%} of the checked answers are right", detail

    def build_baseline_finding(self) -> Finding | None:
        """Count the answers that have fewer claims than the vote's, and those that only break its tie."""
        if self._differing_answers.is_empty():
            return None
        minority_answers = self._differing_answers.filter("is_minority")
        minority_count = len(minority_answers)
        tie_count = len(self._differing_answers) - minority_count
        tie_predicate = f"{choose_word_form(tie_count, 'breaks', 'break')} a tie in a plain vote"
        if not minority_count:
            detail = (
                "A plain vote takes the first of the tied values in sort order. No answer has fewer claims."
            )
            return Finding(f"{format_count(tie_count, 'answer')} {tie_predicate}", detail)
        # The example has the largest deficit of claims among the inferred answers that some source claimed.
        answer_claims = pl.col("claims_for_answer")
        deficit = (pl.col("claims_for_vote") - answer_claims) * (answer_claims > 0) * pl.col("is_inferred")
        example = minority_answers.row(minority_answers.select(deficit.arg_max()).item(), named=True)
        object_id, value, vote = (truncate_text(example[name], 60) for name in ("object", "value", "vote"))
        detail = (
            f"For {object_id}, “{value}” wins with {format_count(example['claims_for_answer'], 'claim')} "
            f"against {example['claims_for_vote']:,} for “{vote}”."
        )
        if tie_count:
            detail += f" Another {tie_count:,} {tie_predicate}."
        verb = choose_word_form(minority_count, "has", "have")
        return Finding(
            f"{format_count(minority_count, 'answer')} {verb} fewer claims than another value", detail
        )

    def build_baseline_table(self) -> DataTable:
        sort_columns = ["is_inferred", "is_minority", "probability"]
        table = (
            self._differing_answers.sort(sort_columns, descending=True, nulls_last=True, maintain_order=True)
            .head(MAX_TABLE_ROWS)
            .select("object", "value", "claims_for_answer", "vote", "claims_for_vote", "probability")
        )
        text = "Open a row to see why." + format_truncation_note(len(table), len(self._differing_answers))
        title = "Where the answer differs from a plain vote"
        return DataTable(title, self.format_answer_rows(table), text, details=self.answer_details)

    def format_answer_rows(self, answers: pl.DataFrame) -> pl.DataFrame:
        return answers.rename({"value": "answer", "vote": "plain_vote"})

    def format_least_certain_rows(self, answers: pl.DataFrame) -> pl.DataFrame:
        """Add each object's best-ranked other value, as `runner_up`."""
        facts = get_object_facts(self.result, answers["object"])
        alternatives = facts.join(answers, ["object", "value"], "anti", maintain_order="left")
        runners_up = alternatives.unique("object", keep="first").select("object", runner_up="value")
        answers = answers.join(runners_up, "object", "left", maintain_order="left")
        return answers.select("object", pl.col("value").alias("answer"), "probability", "runner_up", "claims")

    def list_reason_rules(self) -> list[ReasonRule]:
        answer_claims = pl.col("answer_claims")
        alternative_claims = pl.col("alternative_claims")
        has_more_weight = pl.col("answer_weight") > pl.col("alternative_weight")
        prediction_note = " The model's prediction counts too." if "predictions" in self.result.extras else ""
        return [
            ReasonRule(
                answer_claims == 0,
                f"Nobody claimed the answer. It rests on what such claims usually mean.{prediction_note}",
            ),
            SINGLE_SOURCE_RULE,
            ReasonRule(alternative_claims == 0, "All the sources agree."),
            ReasonRule(pl.col("tied"), "Values tie, and the first in sort order is shown."),
            ReasonRule(
                has_more_weight & (answer_claims < alternative_claims),
                "The answer has fewer claims than another value, but they weigh more.",
            ),
            ReasonRule(has_more_weight, "The answer's claims weigh more than any other value's."),
            ReasonRule(
                answer_claims > alternative_claims,
                f"The answer has the most claims, but not the most weight.{prediction_note}",
            ),
            ReasonRule(
                pl.lit(self.result.summary["method"] == "auto"),
                f"Another value's claims weigh as much or more. {self.lower_weight_reason}{prediction_note}",
            ),
        ]

    def should_list_values(self, answers: pl.DataFrame) -> bool:
        return True
