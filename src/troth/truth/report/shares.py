"""The report's section on the shares: by slice, their differences, and a random sample to label."""

from __future__ import annotations

from typing import TYPE_CHECKING

import polars as pl

from troth.io.writer import sanitize_for_spreadsheet
from troth.reporting import plots
from troth.reporting.components import Block, Chart, ChartGroup, DataTable, Section, Snippet
from troth.reporting.tables import has_values
from troth.truth.diagnostics.task_export import build_random_task_table
from troth.truth.prevalence import CORRECTED_NOTE
from troth.truth.report.sources import build_interval_trace
from troth.truth.share_summary import SliceComparison, build_slice_comparison, has_reported_shares

if TYPE_CHECKING:
    from troth.truth.result import Resolution

_MAX_CHART_SLICES = 40  # rows of the chart; more would make the labels unreadable
_SAMPLE_SIZE_PER_SLICE = 100  # objects offered for labelling, up to _MAX_SAMPLE_SIZE
_MAX_SAMPLE_SIZE = 1000


def build_shares_section(result: Resolution) -> Section:
    """Return the section, which is empty without known answers or slices."""
    title = "Shares" if result.kind.has_labels else "Means"
    if not has_reported_shares(result):
        return Section(title, "", [])
    comparison = build_slice_comparison(result)
    blocks: list[Block] = []
    if comparison is not None:
        blocks.append(ChartGroup([_build_slice_chart(comparison)]))
        if comparison.differences is not None:
            blocks.append(_build_difference_table(comparison, comparison.differences))
    blocks.append(_build_share_table(result))
    if not has_values(result.shares, "low"):
        sample_size = min(_SAMPLE_SIZE_PER_SLICE * result.summary.get("slices", 1), _MAX_SAMPLE_SIZE)
        csv_text = sanitize_for_spreadsheet(build_random_task_table(result, sample_size)).write_csv()
        blocks.append(
            Snippet("A random sample to label, and to give as the known answers", csv_text, "next-random.csv")
        )
    return Section(title, "", blocks)


def _build_share_table(result: Resolution) -> DataTable:
    """Present `result.shares`. The title calls them true only if they have intervals."""
    shares = result.shares
    is_estimated = has_values(shares, "low")
    text = f"This is {CORRECTED_NOTE if is_estimated else shares['note'][0]}."
    if is_estimated:
        text += " Low and High are the ends of a 90% interval."
        if shares["low"].has_nulls():
            text += " A slice without known answers has none."
    if result.kind.has_labels:
        title = (
            "How common each label truly is" if is_estimated else "How common each label is among the answers"
        )
        table = shares.select("^slice$", "value", "share", share_low="low", share_high="high")
    else:
        title = "The mean of the true values" if is_estimated else "The mean of the answers"
        table = shares.select("^slice$", "low", "high", mean="share")
    return DataTable(title, table, text)


def _build_difference_table(comparison: SliceComparison, differences: pl.DataFrame) -> DataTable:
    """List each pair of slices once, with the higher first, in the order of the chart."""
    names = comparison.estimates["slice"]
    first_rank, second_rank = (
        pl.col(name).replace_strict(names, range(len(names)), return_dtype=pl.Int64)
        for name in ("slice", "other")
    )
    table = differences.filter(first_rank < second_rank).sort(first_rank, second_rank).drop("value")
    text = f"The {comparison.measure_name} in Slice, minus that in Other"
    if comparison.label is not None:
        table = table.with_columns((pl.col("difference", "low", "high") * 100).round(1))
        text += ", in points"
    text += "."
    if has_values(table, "low"):
        text += (
            " It is settled if its 90% interval, from Low to High, excludes 0. More known is about "
            "how many further known answers would settle it."
        )
        if len(table) > 1:
            text += " About one in ten pairs of equal slices will seem settled by chance."
    return DataTable("Differences", table, text)


def _build_slice_chart(comparison: SliceComparison) -> Chart:
    estimates = comparison.estimates.head(_MAX_CHART_SLICES)
    hover_texts = [
        plots.format_hover_text(name, comparison.format_estimate(share))
        for name, share in estimates.select("slice", "share").rows()
    ]
    caption = "The highest first. "
    caption += "Each line is a 90% interval." if has_values(estimates, "low") else "Counted from the answers."
    if len(estimates) < len(comparison.estimates):
        caption += f" Shows {len(estimates)} of {len(comparison.estimates):,}."
    x_axis = (
        plots.build_axis("Mean") if comparison.label is None else plots.build_axis("Share", tickformat=".0%")
    )
    y_axis = plots.build_category_axis(estimates["slice"], width=24, range=[len(estimates) - 0.5, -0.5])
    layout = plots.build_layout(x_axis, y_axis, plots.compute_chart_height(len(estimates)))
    trace = build_interval_trace(estimates, "share", hover_texts)
    return Chart("slices", f"The {comparison.measure_name} in each slice", caption, [trace], layout)
