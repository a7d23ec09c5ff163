"""The report's provenance section and input warnings, which are derived from a result's summary."""

from collections.abc import Mapping
from dataclasses import replace
from posixpath import basename
from typing import Any

import troth
from troth.core.formatting import format_count
from troth.core.read_summary import LocatedReason
from troth.io.inference.summary import describe_inferred_settings
from troth.reporting.components import DefinitionList, Finding, Report, Section
from troth.reporting.formatting import format_heading, format_list, truncate_text


def add_provenance(report: Report, summary: Mapping[str, Any], suggest_options: bool = True) -> Report:
    """Return `report` with the provenance section and the common warnings, and without empty sections.

    Unless `suggest_options` is true, no warning names a command-line option.
    """
    all_sections = (*report.sections, _build_provenance_section(report, summary))
    warnings = [
        *report.warnings,
        *_build_convergence_warnings(summary, suggest_options),
        *_build_input_warnings(summary),
    ]
    return replace(
        report, sections=[section for section in all_sections if section.blocks], warnings=warnings
    )


def _build_provenance_section(report: Report, summary: Mapping[str, Any]) -> Section:
    """Build the section that lists the method, the input, the dropped rows and the inferred options."""
    column_mapping = "; ".join(
        f"{role}: {truncate_text(column, 40)}"
        for role, column in summary.get("columns", {}).items()
        if column != role
    )
    definitions = {
        "Method": truncate_text(summary.get("method", "")),
        **report.provenance,
        "Input": _format_file_names(summary),
        "Format": truncate_text(summary.get("format", "")),
        "Columns": column_mapping,
        "Rows read": f"{summary['rows_read']:,}" if "rows_read" in summary else "",
        "Left out": _format_row_counts(summary.get("dropped", {})),
        "Merged": _format_row_counts(summary.get("merged", {})),
        **{
            format_heading(name): truncate_text(value, 300)
            for name, value in describe_inferred_settings(summary).items()
        },
        "Rounds of fitting": f"{summary['rounds']:,}" if summary.get("rounds") else "",
        "Written by": f"troth {troth.__version__}",
    }
    non_empty_definitions = {term: text for term, text in definitions.items() if text}
    return Section("How this was made", "", [DefinitionList(non_empty_definitions)])


def _build_input_warnings(summary: Mapping[str, Any]) -> list[Finding]:
    """Return one warning that lists the counts in `summary["doubts"]`, or none if there are none."""
    detail = "; ".join(
        f"{_format_reason(reason)}: {count:,}" for reason, count in summary.get("doubts", {}).items()
    )
    return [Finding("Check the input. These were kept, but may be mistakes.", detail)] if detail else []


def _build_convergence_warnings(summary: Mapping[str, Any], suggest_options: bool) -> list[Finding]:
    """Return one warning if the fit reached its iteration limit, and otherwise none."""
    if summary.get("converged") is not False:
        return []
    detail = f"It stopped after {format_count(summary['rounds'], 'round')}."
    if suggest_options:
        detail += " Run it again with a higher --max-iter."
    return [Finding("The method had not settled, so these figures may still move.", detail)]


def _format_file_names(summary: Mapping[str, Any]) -> str:
    """List the first five input files, and the number of other files."""
    file_names = [truncate_text(name) for name in summary.get("files_read", ())[:5]]
    omitted_count = summary.get("files", 0) - len(file_names)
    return format_list([*file_names, f"{omitted_count:,} more"] if omitted_count > 0 else file_names)


def _format_row_counts(row_counts_by_reason: Mapping[str, int]) -> str:
    """Join the nonzero counts as "2 rows: reason; 1 row: reason"."""
    return "; ".join(
        f"{format_count(row_count, 'row')}: {_format_reason(reason)}"
        for reason, row_count in row_counts_by_reason.items()
        if row_count
    )


def _format_reason(key: str) -> str:
    """Format a key of `dropped`, `merged` or `doubts`, with the file name in place of a location's path.

    A directory can contain a user name, and reports are shared.
    """
    reason = LocatedReason.from_key(key)
    if reason is None:
        return truncate_text(key, 300)
    # The result may have been saved on another operating system, so both separators are recognized.
    file_name = basename(reason.path.replace("\\", "/"))
    return truncate_text(reason._replace(path=file_name).to_key(), 300)
