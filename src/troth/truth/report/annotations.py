"""The layout of the report for a result with a table of parts. `structured` and `text` complete it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import polars as pl

from troth.core.formatting import format_count
from troth.reporting import plots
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
from troth.reporting.formatting import choose_word_form, format_list
from troth.reporting.tables import has_values
from troth.truth.diagnostics.encoding import get_claims
from troth.truth.metrics import AnswerEvaluation, evaluate_answers
from troth.truth.report.diagnostics import build_agreement_section, build_next_objects_section
from troth.truth.report.findings import CONFIDENT_PROBABILITY, build_trust_finding, describe_source
from troth.truth.report.sections import (
    assemble_report,
    build_answer_calibration_chart,
    build_result_tables_section,
)
from troth.truth.report.sources import build_trust_charts
from troth.truth.stored_tables import has_stored_claims

if TYPE_CHECKING:
    from troth.truth.result import Resolution

CLAIM_TABLE_TITLE = "Who said what"
SUPPORT_NOTE = "Support is how many sources gave it, and Seen by how many looked at the object."
# A part's probability or, if the method gives none, the share of the object's sources that gave it.
PART_PROBABILITY = pl.col("probability").fill_null(pl.col("support") / pl.col("claims"))

_UNLISTED_METRICS = ("gold", "coverage", "calibration_error", "log_loss")  # not percentages of correct parts
_MIN_AGREEMENT_LABELS = 2  # a table of one label has nothing to compare
_MIN_SOURCE_CHART_HEIGHT = 300  # pixels


class AnnotationReportBuilder(ABC):
    """Builds one report. The abstract members supply what differs between sets of parts and texts."""

    vote_column_name: str  # the displayed name of the answers' column `vote`
    answers_note: str  # captions of three of the result's tables
    sources_note: str
    parts_note: str  # a template with the field `noun`
    has_object_table = False  # if true, the claims are in that table, and not repeated for each answer

    def __init__(self, result: Resolution, truth: Any, part_noun: str) -> None:
        self.result = result
        self.parts = result.extras["parts"]
        self.part_noun = part_noun
        self.evaluation = None if truth is None else evaluate_answers(result, truth)

    @abstractmethod
    def get_accepted_parts(self) -> pl.DataFrame:
        """Return the parts that are in the answers."""

    @abstractmethod
    def format_part_count(self, count: int) -> str:
        """Return `count` with the noun for parts, as in "3 boxes"."""

    def format_empty_rows(self, table: pl.DataFrame) -> pl.DataFrame:
        """Return `table`, of answers or claims, with a readable `value` in each row that has no part."""
        return table

    @abstractmethod
    def build_uncertainty_block(self, objects: pl.Series) -> Block | None:
        """Show the first few of `objects`, which are in descending order of uncertainty."""

    def describe_checked_parts(self) -> str:
        """Count the wrong accepted parts, or return "" unless the evaluation has a row for each part."""
        return ""

    def build_object_table(self, objects: pl.Series) -> DataTable | None:
        """List `objects` with a drawing of each, if their parts have coordinates."""
        return None

    def build_label_table(self) -> DataTable | None:
        """Count the parts by label, if they have labels."""
        return None

    @abstractmethod
    def build_baseline_finding(self) -> Finding | None:
        """Summarize how the answers differ from those of an unweighted vote."""

    def build_report(self) -> Report:
        result = self.result
        accepted_parts = self.get_accepted_parts()
        object_count = format_count(result.summary["objects"], "object")
        headline = f"{self.format_part_count(len(accepted_parts))} in {object_count}"
        answers = self.format_empty_rows(result.answers.drop("tied", "low", "high", "overruled"))
        answers = answers.rename({"vote": self.vote_column_name, "claims": "seen_by"})
        sections = [
            build_agreement_section(result, _MIN_AGREEMENT_LABELS),
            self._build_answers_section(),
            build_next_objects_section(result),
            _build_sources_section(result.sources),
            self._build_tables_section(answers),
        ]
        findings = [
            _build_evaluation_finding(self.evaluation),
            self.build_baseline_finding(),
            _build_certainty_finding(accepted_parts, self.describe_checked_parts()),
            build_trust_finding(result.sources),
        ]
        return assemble_report(result, headline, findings, sections, answers)

    def get_sorted_claims(self, objects: pl.Series) -> pl.DataFrame:
        """Return the claims on `objects`, by object and then by descending weight."""
        claims = get_claims(self.result, objects)
        return claims.sort("object", -pl.col("weight"), "source", *self.result.kind.coordinates, "value")

    def build_claim_tables(self, objects: pl.Series) -> dict[str, pl.DataFrame]:
        claims = self.format_empty_rows(self.get_sorted_claims(objects))
        return {CLAIM_TABLE_TITLE: claims.select("object", pl.exclude("object"))}

    def _build_answers_section(self) -> Section:
        variances = self.parts.group_by("object").agg(
            variance=(PART_PROBABILITY * (1 - PART_PROBABILITY)).sum()
        )
        objects_by_uncertainty = variances.sort(-pl.col("variance"), "object")["object"]
        calibration_chart = build_answer_calibration_chart(self.result, self.evaluation)
        blocks = [
            self.build_uncertainty_block(objects_by_uncertainty),
            self.build_object_table(objects_by_uncertainty),
            ChartGroup([calibration_chart]) if calibration_chart else None,
            self.build_label_table(),
        ]
        return Section("Answers", "", [block for block in blocks if block is not None])

    def _build_tables_section(self, answers: pl.DataFrame) -> Section:
        details = None
        answers_text = self.answers_note
        if has_stored_claims(self.result.model) and not self.has_object_table:
            details = RowDetails("object", self.build_claim_tables, "seen_by")
            answers_text = f"Open a row for who said what. {answers_text}".strip()
        sources = self.result.sources.drop("low", "high", "independence").reverse()
        tables = [
            DataTable("Answers", answers, answers_text, details=details),
            DataTable(
                "Parts", self.parts.rename({"claims": "seen_by"}), self.parts_note.format(noun=self.part_noun)
            ),
            DataTable("Sources", sources, self.sources_note),
        ]
        return build_result_tables_section([table for table in tables if len(table.frame)])


def _build_sources_section(sources: pl.DataFrame) -> Section:
    """Plot the sources' trust and, if they have them, their precision against their recall."""
    trust_chart = build_trust_charts(sources)[0]
    charts = [trust_chart]
    text = "Trust is the share of its words that a source seems to get right."
    if has_values(sources, "recall", "precision"):
        height = max(trust_chart.layout["height"], _MIN_SOURCE_CHART_HEIGHT)
        trust_chart.layout["height"] = height  # the two charts are side by side
        charts.append(_build_precision_recall_chart(sources, height))
        text = (
            "Recall is the share of the real parts that a source marks, and precision the share of its marks "
            "that are real. A mark with a wrong label counts against both. Trust is their harmonic mean."
        )
    if sources["rank"].n_unique() == 1:
        text = "All are trusted equally."
    return Section("Sources", text, [ChartGroup(charts)])


def _build_precision_recall_chart(sources: pl.DataFrame, height: int) -> Chart:
    shown = plots.downsample_rows(sources)
    hover_texts = [
        plots.format_hover_text(source["source"], describe_source(source).capitalize())
        for source in shown.iter_rows(named=True)
    ]
    trace = plots.build_scatter_trace(
        shown["recall"], shown["precision"], "", plots.get_marker_style(0), len(shown), hovertext=hover_texts
    )
    caption = "Sources on the left miss parts, and those low down invent them."
    caption += plots.format_sample_note(len(shown), len(sources), "sources")
    layout = plots.build_layout(
        plots.build_percent_axis("Recall"), plots.build_percent_axis("Precision"), height
    )
    return Chart("rates", "What they miss and invent", caption, [trace], layout)


def _build_evaluation_finding(evaluation: AnswerEvaluation | None) -> Finding | None:
    if evaluation is None:
        return None
    metrics = [
        f"{name.replace('_', ' ').replace('f1', 'F1')} {value:.1%}"
        for name, value in evaluation.compute_metrics().items()
        if value is not None and name not in _UNLISTED_METRICS
    ]
    title = f"Checked against the truth for {format_count(evaluation.table['object'].n_unique(), 'object')}"
    return Finding(title, f"The answers have {format_list(metrics)}." if metrics else "Neither has any part.")


def _build_certainty_finding(accepted_parts: pl.DataFrame, checked_text: str) -> Finding | None:
    if not has_values(accepted_parts, "probability"):
        return None
    confident_count = int((accepted_parts["probability"] >= CONFIDENT_PROBABILITY).sum())
    verb = choose_word_form(confident_count, "is", "are")
    return Finding(
        f"{confident_count:,} of the {len(accepted_parts):,} {verb} "
        f"at least {CONFIDENT_PROBABILITY:.0%} sure",
        checked_text or "That is an estimate, which cannot see an error that all the sources share.",
    )
