"""The report for tags, spans and boxes, whose baseline is a majority vote on each part."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import polars as pl

from troth.reporting.components import Chart, ChartGroup, DataTable, Finding, RowDetails
from troth.reporting.formatting import choose_word_form, format_list
from troth.reporting.tables import has_values
from troth.truth.report.annotation_plots import (
    AnnotationPlotter,
    build_annotation_chart,
    build_row_chart_template,
)
from troth.truth.report.annotations import CLAIM_TABLE_TITLE, SUPPORT_NOTE, AnnotationReportBuilder
from troth.truth.report.findings import describe_counted_errors
from troth.truth.stored_tables import has_stored_claims
from troth.truth.structured_truth import is_part

if TYPE_CHECKING:
    from troth.truth.result import Resolution

_PLOTTED_OBJECT_COUNT = 6  # the most uncertain objects, each with its own chart
_PART_TABLE_TITLE = "Candidates"
_BOX_SUPPORT_NOTE = (
    "Support is how many sources drew it, with any label, and Seen by how many looked at the object."
)


class StructuredReportBuilder(AnnotationReportBuilder):
    """Presents candidate parts that are accepted or rejected."""

    vote_column_name = "a_vote_keeps_it"
    answers_note = SUPPORT_NOTE
    sources_note = "The least trusted first. Each mark is a claim, and so is marking nothing on an object."
    parts_note = "Every {noun} that was weighed. " + SUPPORT_NOTE

    def __init__(self, result: Resolution, truth: Any, part_noun: str, plotter: AnnotationPlotter) -> None:
        super().__init__(result, truth, part_noun)
        self.plotter = plotter
        if result.kind.name == "boxes":
            self.answers_note = _BOX_SUPPORT_NOTE
            self.parts_note = self.parts_note.replace(SUPPORT_NOTE, _BOX_SUPPORT_NOTE)
        self.has_object_table = bool(result.kind.coordinates) and not self.parts.is_empty()

    def get_accepted_parts(self) -> pl.DataFrame:
        return self.parts.filter("accepted")

    def format_part_count(self, count: int) -> str:
        return f"{count:,} {choose_word_form(count, self.part_noun, self.result.kind.name)}"

    def format_empty_rows(self, table: pl.DataFrame) -> pl.DataFrame:
        """Label the rows of nulls, which would otherwise look like missing data."""
        kind = self.result.kind
        is_empty = pl.all_horizontal(pl.col("value", *kind.coordinates).is_null())
        value = pl.when(is_empty).then(pl.lit(f"(no {kind.name})")).otherwise(pl.col("value").cast(pl.String))
        return table.with_columns(value=value)

    def build_uncertainty_block(self, objects: pl.Series) -> ChartGroup | None:
        if not has_stored_claims(self.result.model) or self.parts.is_empty():
            return None
        charts = self.build_object_charts(objects.head(_PLOTTED_OBJECT_COUNT))
        return ChartGroup(
            charts, "The objects most in doubt", "What each source marked, and what was made of it."
        )

    def build_object_charts(self, objects: pl.Series) -> list[Chart]:
        """Return a chart of each object's marks and parts, named `object_1`, `object_2` and so on."""
        marks = self.get_sorted_claims(objects)
        return [
            build_annotation_chart(
                f"object_{number}",
                marks.filter(object=object_id),
                self.parts.filter(object=object_id),
                self.result.kind.coordinates,
                self.plotter,
            )
            for number, object_id in enumerate(objects, 1)
        ]

    def build_object_table(self, objects: pl.Series) -> DataTable | None:
        """List `objects`, followed by those on which nothing was marked."""
        result = self.result
        if not (self.has_object_table and has_stored_claims(result.model)):
            return None
        coordinates = result.kind.coordinates
        part_counts = self.parts.group_by("object").agg(
            accepted=pl.sum("accepted"), rejected=(~pl.col("accepted")).sum()
        )
        mark_counts = result.facts.drop_nulls(coordinates[0]).group_by("object").agg(marks=pl.sum("claims"))
        source_counts = result.answers.group_by("object").agg(seen_by=pl.first("claims"))
        table = pl.concat([objects, result.answers["object"]]).unique(maintain_order=True).to_frame()
        for counts in part_counts, mark_counts, source_counts:
            table = table.join(counts, "object", "left", maintain_order="left")
        chart = build_row_chart_template(coordinates, _PART_TABLE_TITLE, CLAIM_TABLE_TITLE)
        return DataTable(
            "Every object",
            table.with_columns(pl.exclude("object").fill_null(0)),
            f"The most doubtful first. Open a row to see its {result.kind.name} drawn and listed.",
            details=RowDetails("object", self._build_object_tables, "marks", chart),
        )

    def _build_object_tables(self, objects: pl.Series) -> dict[str, pl.DataFrame]:
        parts = self.parts.filter(pl.col("object").is_in(objects.implode()))
        parts = parts.sort("accepted", descending=True, maintain_order=True).select(
            "object", "value", *self.result.kind.coordinates, "probability", "support", "accepted"
        )
        return {_PART_TABLE_TITLE: parts} | self.build_claim_tables(objects)

    def describe_checked_parts(self) -> str:
        if self.evaluation is None:
            return ""
        checked_parts = self.evaluation.table.filter(is_part(self.result.kind.coordinates))
        if not has_values(checked_parts, "probability"):
            return ""
        return describe_counted_errors(checked_parts, self.part_noun, self.result.kind.name)

    def build_label_table(self) -> DataTable | None:
        if not has_values(self.parts, "value"):
            return None
        part_counts = self.parts.group_by("value").agg(
            accepted=pl.sum("accepted"), rejected=(~pl.col("accepted")).sum()
        )
        # A box's support includes the marks with other labels, so the marks are counted from the claims.
        marks = self.result.facts.filter(is_part(self.result.kind.coordinates))
        mark_counts = marks.group_by("value").agg(marks=pl.sum("claims"))
        labels = part_counts.join(mark_counts, "value", "full", coalesce=True, nulls_equal=True)
        labels = labels.with_columns(pl.exclude("value").fill_null(0))
        text = (
            f"Accepted and Rejected count the candidate {self.result.kind.name} by their final label. "
            "Marks counts the sources' own marks with that label."
        )
        return DataTable("Labels", labels.sort("accepted", "value", descending=[True, False]), text)

    def build_baseline_finding(self) -> Finding:
        is_accepted = self.parts["accepted"]
        has_majority = 2 * self.parts["support"] > self.parts["claims"]
        added_count = int((is_accepted & ~has_majority).sum())
        removed_count = int((~is_accepted & has_majority).sum())
        changes = []
        if added_count:
            changes.append(
                f"lose {added_count:,} that {choose_word_form(added_count, 'was', 'were')} accepted"
            )
        if removed_count:
            changes.append(
                f"keep {removed_count:,} that {choose_word_form(removed_count, 'was', 'were')} rejected"
            )
        if not changes:
            return Finding(f"A plain vote would keep the same {self.result.kind.name}")
        detail = f"It keeps what more than half the sources marked, so it would {format_list(changes)}."
        tie_count = int((is_accepted & (2 * self.parts["support"] == self.parts["claims"])).sum())
        if tie_count:
            detail += f" The sources split evenly on {tie_count:,} of them."
        return Finding(
            f"A plain vote would differ on {self.format_part_count(added_count + removed_count)}", detail
        )
