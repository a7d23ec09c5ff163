"""The report for numbers, whose baseline is the median of the claims."""

from typing import Any

import numpy as np
import polars as pl

from troth.core.formatting import format_count
from troth.reporting import plots
from troth.reporting.components import Chart, DataTable, Finding
from troth.reporting.data_table import MAX_TABLE_ROWS, round_for_display
from troth.reporting.formatting import choose_word_form, format_number, format_percent
from troth.reporting.tables import has_values
from troth.truth.estimate_rounding import round_estimates
from troth.truth.report.answers import format_truncation_note
from troth.truth.report.details import HAS_OTHER_SOURCES, SINGLE_SOURCE_RULE, ReasonRule, SourceRecordSpec
from troth.truth.report.single_value import SingleValueReportBuilder

_DISPLAY_NAMES = {"value": "answer", "low": "answer_low", "high": "answer_high", "vote": "median"}
_DISTANCE_FROM_ANSWER = (pl.col("value") - pl.col("answer")).abs()


class NumericReportBuilder(SingleValueReportBuilder):
    """Compares values by their absolute difference."""

    source_record_spec = SourceRecordSpec(
        statistic=_DISTANCE_FROM_ANSWER.filter(HAS_OTHER_SOURCES)
        .median()
        .alias("median_distance_from_the_answer"),
        disagreement_title="Its furthest claims",
        severity=_DISTANCE_FROM_ANSWER,
    )

    def build_headline(self) -> str:
        estimates = format_count(self.result.summary["objects"], "estimate")
        sources = format_count(self.result.summary["sources"], "source")
        return f"{estimates} from {sources}"

    def describe_metrics(self, metrics: dict[str, Any], baseline_metrics: dict[str, Any]) -> tuple[str, str]:
        detail = f"The median is off by {format_number(baseline_metrics['mean_error'] or 0)}."
        if metrics["within_interval"] is not None:
            detail += f" The intervals hold {format_percent(metrics['within_interval'])} of the true values."
        return f"The answers are off by {format_number(metrics['mean_error'])} on average", detail

    def build_baseline_finding(self) -> Finding:
        answers = self.result.answers
        differences = (answers["value"] - answers["vote"]).abs().filter(answers["overruled"]).to_numpy()
        if not len(differences):
            return Finding("Every answer is the median of its claims")
        verb = choose_word_form(len(differences), "differs", "differ")
        median_difference = format_number(float(np.median(differences)))
        max_difference = format_number(differences.max())
        return Finding(
            f"{format_count(len(differences), 'answer')} {verb} from the median of the claims",
            f"The typical difference is {median_difference}, and the largest {max_difference}.",
        )

    def build_baseline_table(self) -> DataTable:
        differing_answers = self.result.answers.filter("overruled")
        difference = (pl.col("value") - pl.col("vote")).abs()
        top_rows = differing_answers.top_k(MAX_TABLE_ROWS, by=difference).sort(-difference, "object")
        table = self.format_answer_rows(top_rows).select("object", "answer", "median", "claims")
        text = "The largest differences first." + format_truncation_note(len(table), len(differing_answers))
        return DataTable("Where the answer differs from the median", table, text, details=self.answer_details)

    def build_baseline_chart(self) -> Chart | None:
        answers = self.result.answers
        if not answers["overruled"].any():
            return None
        shown = plots.downsample_rows(answers)
        hover_texts = [
            plots.format_hover_text(
                object_id, f"Answer {format_number(value)}, median {format_number(median)}"
            )
            for object_id, value, median in shown.select("object", "value", "vote").rows()
        ]
        differences = shown["value"] - shown["vote"]
        trace = plots.build_scatter_trace(
            shown["vote"], differences, "", plots.get_marker_style(0), len(shown), hovertext=hover_texts
        )
        caption = "Each dot is an object. Away from the line at 0, the answer departs from the median."
        caption += plots.format_sample_note(len(shown), len(answers), "answers")
        layout = plots.build_layout(
            plots.build_axis("Median of the claims"), plots.build_axis("Answer minus median"), 340
        )
        return Chart("estimates", "The answers beside the median", caption, [trace], layout)

    def format_answer_rows(self, answers: pl.DataFrame) -> pl.DataFrame:
        """Round estimates to about a hundredth of the narrowest interval, as more digits are noise."""
        answers = round_estimates(answers, _DISPLAY_NAMES, self.result.answers)
        table = answers.select("object", "^slice$", *_DISPLAY_NAMES, "probability", "tied", "claims").rename(
            _DISPLAY_NAMES
        )
        if has_values(answers, "probability"):  # the answers are claimed numbers, so every digit is real
            return table
        return table.with_columns(round_for_display(pl.col(name)) for name in _DISPLAY_NAMES.values())

    def format_least_certain_rows(self, answers: pl.DataFrame) -> pl.DataFrame:
        return self.format_answer_rows(answers).drop("median")

    def list_reason_rules(self) -> list[ReasonRule]:
        return [SINGLE_SOURCE_RULE]

    def should_list_values(self, answers: pl.DataFrame) -> bool:
        """Return whether the answers were selected among the claimed numbers."""
        return answers["probability"].count() > 0
