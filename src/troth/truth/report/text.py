"""The report for transcripts, whose baseline is a plurality vote on each word."""

import polars as pl

from troth.core.formatting import format_count
from troth.reporting.components import DataTable, Finding
from troth.truth.report.annotations import PART_PROBABILITY, SUPPORT_NOTE, AnnotationReportBuilder
from troth.truth.report.findings import CONFIDENT_PROBABILITY

_LISTED_TEXT_COUNT = 200  # rows in the table of the least certain texts


class TextReportBuilder(AnnotationReportBuilder):
    """Presents fused texts, whose parts are their words."""

    vote_column_name = "plain_vote"
    answers_note = ""
    sources_note = "The least trusted first."
    parts_note = "Every {noun}. " + SUPPORT_NOTE

    def get_accepted_parts(self) -> pl.DataFrame:
        return self.parts

    def format_part_count(self, count: int) -> str:
        return format_count(count, self.part_noun)

    def build_uncertainty_block(self, objects: pl.Series) -> DataTable | None:
        word = (
            pl.when(PART_PROBABILITY.lt(CONFIDENT_PROBABILITY))
            .then(pl.format("[{}]", "value"))
            .otherwise("value")
        )
        texts = self.parts.group_by("object").agg(answer=word.str.join(" "))
        table = objects.head(_LISTED_TEXT_COUNT).to_frame().join(texts, "object", maintain_order="left")
        if table.is_empty():
            return None
        return DataTable("The least certain texts", table, "Words in doubt are in brackets.")

    def build_baseline_finding(self) -> Finding | None:
        changed_count = self.result.summary["differs_from_vote"]
        if not changed_count:
            return None
        return Finding(f"Trust changed the wording of {format_count(changed_count, 'text')}")
