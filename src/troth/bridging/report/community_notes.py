"""Compares a ranking of Community Notes with the statuses that X published, and with those of `bridge`."""

import polars as pl

from troth.bridging.methods.community_notes.rules import CORE_STATUSES, HELPFUL
from troth.bridging.report.items import X_STATUS_LABELS
from troth.bridging.summary import RankSummary
from troth.core.formatting import format_count
from troth.reporting.components import DataTable, Finding, Section, StaticTable, TableCell
from troth.reporting.formatting import choose_word_form
from troth.reporting.tables import has_values

_MAX_LISTED_DISAGREEMENTS = 500  # rows in the page; the table of items has them all


def describe_x_overlap(items: pl.DataFrame) -> Finding | None:
    """Report how many of the n notes that X rates helpful are among the first n `items`, if n > 0."""
    if not has_values(items, "x_status"):
        return None
    is_helpful = items["x_status"] == HELPFUL
    helpful_count = int(is_helpful.sum())
    if not helpful_count:
        return None
    overlap_count = int(is_helpful.head(helpful_count).sum())
    verb = choose_word_form(overlap_count, "is", "are")
    detail = f"{overlap_count:,} of them {verb} in this ranking's top {helpful_count:,}."
    return Finding(f"X rates {format_count(helpful_count, 'note')} helpful", detail)


def build_x_status_section(summary: RankSummary, items: pl.DataFrame) -> Section:
    """Return the confusion matrix of X's statuses against `core_status`, and the rules that were not applied.

    The reference is the status by X's core model or, if the download lacks that, X's final status.
    """
    title = "Beside X's statuses"
    if not has_values(items, "core_status"):
        return Section(title, "", [])
    if "rules_not_applied" in summary:
        limits = " ".join(summary["rules_not_applied"])
    else:
        limits = "This method has only the first fit. The method community-notes has X's other rules."
    is_core = has_values(items, "x_core_status")
    reference = "x_core_status" if is_core else "x_status"
    if not has_values(items, reference):
        return Section(
            title, f"The input has none of X's statuses to compare with. {limits}", [_count_statuses(items)]
        )
    notes = items.filter(pl.col(reference).is_in(CORE_STATUSES))
    rows = [
        [
            TableCell(X_STATUS_LABELS[x_status].capitalize()),
            *(
                TableCell(f"{len(notes.filter(pl.col(reference) == x_status, core_status=status)):,}")
                for status in CORE_STATUSES
            ),
        ]
        for x_status in CORE_STATUSES
    ]
    matches = (
        f"{int((notes[reference] == notes['core_status']).sum()):,} of {format_count(len(notes), 'note')}"
    )
    if is_core:
        text = f"The status here equals that of X's core model (currentCoreStatus) for {matches}."
    else:
        text = (
            f"The status here equals X's final status, which further models and locks affect, for {matches}."
        )
    header = ["On X", *(f"Here: {X_STATUS_LABELS[status]}" for status in CORE_STATUSES)]
    return Section(title, f"{text} {limits}".strip(), [StaticTable(header, rows)])


def _count_statuses(items: pl.DataFrame) -> StaticTable:
    rows = [
        [
            TableCell(X_STATUS_LABELS[status].capitalize()),
            TableCell(f"{len(items.filter(core_status=status)):,}"),
        ]
        for status in CORE_STATUSES
    ]
    return StaticTable(["Status here", "Notes"], rows)


def build_bridge_disagreement_section(items: pl.DataFrame) -> Section:
    """List the notes that only one of X's model and `bridge` would show, those with most ratings first."""
    title = "Where X's model and bridge disagree"
    x_column = "core_status"
    bridge_column = "bridge_status"
    if not has_values(items, bridge_column):  # a ranking by `bridge` itself is compared with the download
        x_column = "x_core_status"
        bridge_column = "status"
    if not has_values(items, x_column, bridge_column):
        return Section(title, "", [])
    is_helpful = pl.col(x_column) == HELPFUL
    notes = items.filter(
        pl.col(x_column).is_in(CORE_STATUSES), is_helpful != (pl.col(bridge_column) == "supported")
    )
    x_only_count = len(notes.filter(is_helpful))
    text = (
        f"X's model rates {format_count(x_only_count, 'note')} helpful that bridge does not call supported, "
        f"and bridge supports {len(notes) - x_only_count:,} that X's model does not rate helpful."
    )
    if len(notes) > _MAX_LISTED_DISAGREEMENTS:
        text += f" These are the {_MAX_LISTED_DISAGREEMENTS} with most ratings."
    listed_notes = notes.sort("votes", descending=True, maintain_order=True).head(_MAX_LISTED_DISAGREEMENTS)
    table = listed_notes.select(
        "^(item|text)$",
        pl.col(x_column).replace(X_STATUS_LABELS).alias("X_model"),
        pl.col(bridge_column).alias("bridge"),
        "^(score|votes|rules)$",
    )
    return Section(title, text, [DataTable("Notes on which they disagree", table)])
