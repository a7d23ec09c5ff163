"""The parts of the report's layout that every kind shares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars as pl

from troth.reporting.calibration import build_calibration_chart
from troth.reporting.components import Chart, DataTable, Finding, Report, Section
from troth.reporting.formatting import format_claim_totals
from troth.truth.metrics import AnswerEvaluation
from troth.truth.share_summary import describe_shares

if TYPE_CHECKING:
    from troth.truth.result import Resolution


def assemble_report(
    result: Resolution,
    headline: str,
    findings: Sequence[Finding | None],
    sections: Sequence[Section],
    preview_table: pl.DataFrame,
) -> Report:
    """Return the report. Findings that are None are omitted.

    Any statement on the shares is the first finding, and replaces `headline` unless the result is contested.
    """
    method = result.summary["method"]
    leading_findings = [Finding(*result.agreement_in_words())]
    statement = describe_shares(result)
    if statement and result.contested:
        leading_findings.insert(0, Finding(statement.headline, statement.detail))
    elif statement:
        headline = statement.headline
        leading_findings.insert(0, Finding(statement.topic, statement.detail))
    return Report(
        "Resolution",
        headline,
        f"{format_claim_totals(result.summary)}, resolved by the {method} method.",
        [*leading_findings, *filter(None, findings)],
        sections,
        preview_table=preview_table,
        provenance={
            "Method": f"{method}. {result.kind.methods[method].description}",
            "Kind of values": result.kind.name,
        },
    )


def build_result_tables_section(tables: Sequence[DataTable]) -> Section:
    return Section("Tables", "Search any table, or click a heading to sort by it.", tables)


def build_answer_calibration_chart(result: Resolution, evaluation: AnswerEvaluation | None) -> Chart | None:
    """Return the reliability diagram, or None without true values or probabilities."""
    if evaluation is None:
        return None
    bins = evaluation.compute_calibration()
    return build_calibration_chart({result.summary["method"]: bins}) if len(bins) else None
