"""The layout of the report for claims that are one value each. `categorical` and `numeric` complete it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from troth.core.formatting import format_count
from troth.reporting.components import (
    Block,
    Chart,
    ChartGroup,
    DataTable,
    Finding,
    Report,
    RowDetails,
    Section,
)
from troth.reporting.formatting import format_number
from troth.reporting.tables import has_values
from troth.truth.contested import describe_contested_trust
from troth.truth.diagnostics.source_ablation import describe_misleading_trust, review_sources_for_summary
from troth.truth.metrics import AnswerEvaluation, evaluate_answers, read_true_values
from troth.truth.report import findings
from troth.truth.report.answers import build_certainty_chart, build_graph_chart, select_least_certain_rows
from troth.truth.report.contested import add_dispute_to_report
from troth.truth.report.details import (
    ReasonRule,
    SourceRecordSpec,
    build_answer_details,
    build_source_details,
)
from troth.truth.report.diagnostics import (
    build_agreement_section,
    build_next_objects_section,
    build_source_review_section,
)
from troth.truth.report.sections import (
    assemble_report,
    build_answer_calibration_chart,
    build_result_tables_section,
)
from troth.truth.report.shares import build_shares_section
from troth.truth.report.sources import build_confusion_charts, build_copying_chart, build_trust_charts
from troth.truth.stored_tables import get_known_object_ids
from troth.truth.tables import describe_ranking, has_skill

if TYPE_CHECKING:
    from troth.truth.result import Resolution

_SUPERVISED_METHODS = ("auto", "dawid-skene")  # these estimate trust from the known answers too
_MIN_AGREEMENT_LABELS = 3  # with two labels, the agreement on each equals the overall agreement


class SingleValueReportBuilder(ABC):
    """Builds one report. The abstract methods supply what depends on how two values are compared."""

    source_record_spec: SourceRecordSpec

    def __init__(self, result: Resolution, truth: Any) -> None:
        self.result = result
        self.truth = None if truth is None else read_true_values(result, truth)

    @abstractmethod
    def build_headline(self) -> str:
        """Return the report's title."""

    @abstractmethod
    def describe_metrics(self, metrics: dict[str, Any], baseline_metrics: dict[str, Any]) -> tuple[str, str]:
        """Return a finding's title and detail, given the metrics of the answers and of the column `vote`."""

    @abstractmethod
    def build_baseline_finding(self) -> Finding | None:
        """Summarize how the answers differ from the unweighted baseline."""

    @abstractmethod
    def build_baseline_table(self) -> DataTable:
        """List the answers that differ from the unweighted baseline."""

    def build_baseline_chart(self) -> Chart | None:
        """Plot the answers against the unweighted baseline, if the values have a scale."""
        return None

    @abstractmethod
    def format_answer_rows(self, answers: pl.DataFrame) -> pl.DataFrame:
        """Rename and round the columns of some rows of the answers for display."""

    @abstractmethod
    def format_least_certain_rows(self, answers: pl.DataFrame) -> pl.DataFrame:
        """Return the displayed columns for the least certain rows of the answers."""

    @abstractmethod
    def list_reason_rules(self) -> list[ReasonRule]:
        """Return the rules that explain an expanded answer, in order of precedence."""

    @abstractmethod
    def should_list_values(self, answers: pl.DataFrame) -> bool:
        """Return whether the expansion of `answers` includes a table of the distinct claimed values."""

    @cached_property
    def answer_details(self) -> RowDetails | None:
        return build_answer_details(self.result, self.list_reason_rules(), self.should_list_values)

    def build_report(self) -> Report:
        result = self.result
        evaluation = None if self.truth is None else evaluate_answers(result, self.truth)
        answers = self.format_answer_rows(result.answers)
        copying = result.extras.get("copying", pl.DataFrame())
        known_count = result.summary["known"]
        review = review_sources_for_summary(result, self.truth)
        trust_warning = (
            describe_contested_trust(result)
            if result.contested
            else describe_misleading_trust(result, review)
        )
        if review is not None and has_skill(result.sources):
            review = review.drop("skill")  # the page has one skill for each source, by which it is ranked
        sections = [
            build_shares_section(result),
            build_agreement_section(result, _MIN_AGREEMENT_LABELS),
            self._build_answers_section(evaluation),
            build_next_objects_section(result),
            self._build_sources_section(),
            build_source_review_section(review, self.truth is not None, result.contested),
            _build_copying_section(copying),
            self._build_tables_section(answers),
        ]
        report_findings = [
            self._build_evaluation_finding(evaluation),
            self.build_baseline_finding(),
            findings.build_certainty_finding(result.answers, evaluation, known_count > 0),
            findings.build_tie_finding(result.answers),
            Finding(*trust_warning) if trust_warning else findings.build_trust_finding(result.sources),
            findings.build_copying_finding(copying),
            findings.build_prediction_finding(result),
            findings.build_feature_finding(result),
            findings.build_known_answer_finding(known_count),
        ]
        report = assemble_report(result, self.build_headline(), report_findings, sections, answers)
        return add_dispute_to_report(report, result) if result.contested else report

    def _build_evaluation_finding(self, evaluation: AnswerEvaluation | None) -> Finding | None:
        if evaluation is None or self.truth is None:
            return None
        metrics = evaluation.compute_metrics()
        baseline_metrics = evaluate_answers(self.result, self.truth, "vote").compute_metrics()
        title, detail = self.describe_metrics(metrics, baseline_metrics)
        checked_count = round(len(self.truth) * metrics["coverage"])
        return Finding(title, f"Checked against {format_count(checked_count, 'true value')}. {detail}")

    def _build_answers_section(self, evaluation: AnswerEvaluation | None) -> Section:
        result = self.result
        optional_charts = [
            build_graph_chart(result) or build_certainty_chart(result.answers),
            self.build_baseline_chart(),
            build_answer_calibration_chart(result, evaluation),
        ]
        charts = [chart for chart in optional_charts if chart]
        blocks: list[Block] = [ChartGroup(charts)] if charts else []
        least_certain_rows, text = select_least_certain_rows(result)
        least_certain_rows = self.format_least_certain_rows(least_certain_rows)
        tables = [
            self.build_baseline_table(),
            DataTable("The least certain answers", least_certain_rows, text, details=self.answer_details),
        ]
        blocks += [table for table in tables if len(table.frame)]
        return Section("Answers", "", blocks)

    def _build_sources_section(self) -> Section:
        result = self.result
        sources = result.sources.reverse()
        details = build_source_details(result, self.source_record_spec)
        table_text = "Open a row for that source's record. " if details else ""
        if has_values(sources, "low"):
            table_text += "Low and High are the ends of the trust's likely range. "
        if result.contested:
            table_text += "Alternative trust is the trust if the alternative reading is right. "
        if "bias" in sources:
            table_text += "Bias is the mean of its claims minus the answers, in the units of the scale. "
        if (sources["independence"] < 1).any():
            table_text += "Independence is how much of its weight a source keeps despite copying."
        else:
            sources = sources.drop("independence")
        blocks: list[Block] = [
            ChartGroup(build_trust_charts(result.sources)),
            DataTable("Sources", sources, table_text, details=details),
        ]
        confusion_charts = build_confusion_charts(result) if result.kind.supports_feature("confusion") else []
        if confusion_charts:
            chart_text = (
                "A grid for each of the busiest sources that rank lowest and highest. Each row shows "
                "what it said when the answer was that label. "
                "One that always agrees has only a dark diagonal."
            )
            blocks.append(ChartGroup(confusion_charts, "Which labels they confuse", chart_text))
        return Section("Sources", _describe_trust(result), blocks)

    def _build_tables_section(self, answers: pl.DataFrame) -> Section:
        text = "One for each object, which is whatever the sources made claims about."
        if self.answer_details:
            text += " Open a row for its claims."
        return build_result_tables_section(
            [
                DataTable("Answers", answers, text, details=self.answer_details),
                DataTable(
                    "Facts", self.result.facts, "Every value that anyone claimed, the most believed first."
                ),
            ]
        )


def _describe_trust(result: Resolution) -> str:
    """Return the introduction to the section on sources."""
    if result.sources["rank"].n_unique() == 1:
        return "No source is trusted more than another."
    condition = ", if the answers are right and the alternative reading is wrong" if result.contested else ""
    text = f"The least {describe_ranking(result.sources)} come first{condition}. "
    text += "A source earns trust by agreeing with other trusted sources"
    if get_known_object_ids(result.model) is not None and result.summary["method"] in _SUPERVISED_METHODS:
        text += " and with the known answers"
    median_trust = result.sources.select(pl.median("trust")).item()
    text += f". The median trust is {format_number(median_trust)}."
    if has_skill(result.sources):
        text += (
            " Always giving the usual answer earns trust too, but no skill, which is corrected for chance."
        )
    return text


def _build_copying_section(pairs: pl.DataFrame) -> Section:
    text = (
        "Honest sources agree on right answers, but seldom on the same wrong one. These pairs share far more "
        "errors than chance allows. One may copy the other, or both may draw on a third."
    )
    if pairs.is_empty():
        return Section("Copying", text, [])
    if "reading" in pairs:
        text += " Reading says under which reading a pair's agreements are errors. Only one reading is right."
    table = pairs.with_columns(pl.col("shared_errors", "expected_errors").round())
    table = table.rename({"shared": "objects_shared"})
    return Section(
        "Copying", text, [ChartGroup([build_copying_chart(pairs)]), DataTable("Suspected pairs", table)]
    )
