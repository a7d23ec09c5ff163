"""The warning and the first section of a contested resolution's report."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from troth.io.writer import sanitize_for_spreadsheet
from troth.reporting.components import Block, DataTable, Finding, Report, Section, Snippet
from troth.truth.contested import describe_dispute, format_contested_headline

if TYPE_CHECKING:
    from troth.truth.result import Resolution

_KNOWN_FILE_NAME = "known.csv"


def add_dispute_to_report(report: Report, result: Resolution) -> Report:
    """Return `report` with a headline, a warning and a first section on the two readings."""
    warning = Finding("Check a few objects before you use these answers.", describe_dispute(result))
    return replace(
        report,
        headline=format_contested_headline(result),
        warnings=[warning, *report.warnings],
        sections=[_build_dispute_section(result), *report.sections],
    )


def _build_dispute_section(result: Resolution) -> Section:
    """Return the template of known answers and the blocs. The template omits the answers, to avoid bias."""
    text = (
        f"Look up the true values of a few of these objects, from the top. In {_KNOWN_FILE_NAME}, write each "
        f"after its comma, and delete the other lines. Then resolve again with --known {_KNOWN_FILE_NAME}."
    )
    template = sanitize_for_spreadsheet(result.extras["to_label"].select("object", value=None)).write_csv()
    bloc_text = (
        "Each source's claims on the disputed objects. Leading counts those that match the answers, and "
        "Alternative those that match the other reading."
    )
    blocks: list[Block] = [
        Snippet(f"Fill in {_KNOWN_FILE_NAME}", template, _KNOWN_FILE_NAME),
        DataTable("The two blocs", result.extras["blocs"], bloc_text),
    ]
    return Section("What to do", text, blocks)
