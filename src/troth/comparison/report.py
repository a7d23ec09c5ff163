"""The report of a comparison of methods. `tables` are those of `Comparison`."""

from dataclasses import replace

import polars as pl

from troth.bridging.methods.registry import METHODS
from troth.bridging.report.items import get_item_text
from troth.bridging.report.scatter_plots import iter_item_series
from troth.comparison.summary import ClaimComparisonSummary, ComparisonSummary, VoteComparisonSummary
from troth.core.formatting import format_count
from troth.reporting import plots
from troth.reporting.calibration import build_calibration_chart
from troth.reporting.components import Chart, ChartGroup, DataTable, Finding, Report, Section
from troth.reporting.formatting import (
    format_claim_totals,
    format_list,
    format_number,
    format_percent,
    format_vote_totals,
    truncate_text,
)
from troth.reporting.tables import Tables, has_values
from troth.truth.kinds.registry import KINDS

_DIMENSION_SUFFIXES = {"intercept": " (1D)", "entropy-2": " (2D)", "entropy-3": " (3D)"}
_TOP_ITEM_COUNT = 10  # items in the top whose overlap the headline states
_MIN_FULL_AGREEMENT = 1 - 1e-12  # an agreement of 1, up to rounding error


def build_comparison_report(summary: ComparisonSummary, tables: Tables) -> Report:
    """Return the report for claims or for votes, with a finding for each method that was skipped."""
    report = (
        _build_vote_report(summary, tables)
        if summary["of"] == "votes"
        else _build_claim_report(summary, tables)
    )
    skip_findings = [
        Finding(f"{name} was left out", truncate_text(message, 300))
        for name, message in summary["skipped"].items()
    ]
    return replace(report, findings=[*report.findings, *skip_findings], preview_table=tables["methods"])


def _build_claim_report(summary: ClaimComparisonSummary, tables: Tables) -> Report:
    """Report the methods' agreement on claims and, if true values were given, their accuracy."""
    methods = tables["methods"]
    disagreements = tables["disagreements"]
    kind = KINDS[summary["kind"]]
    disagreements = disagreements.with_columns(map(kind.format_display_values, disagreements.drop("object")))
    method_caption = f"Differs counts the answers that are not {kind.baseline_description}."
    if has_values(methods, "log_loss"):
        method_caption += " Calibration error and log loss judge the stated probabilities: lower is better."
    data_tables = [
        DataTable("Methods", methods, method_caption, len(methods)),
        DataTable("Disagreements", disagreements, "Each method's answer, the most disputed objects first."),
    ]
    findings = _describe_extreme_pairs(tables, is_correlation=kind.comparator.is_correlation)
    sections = [
        _build_agreement_section(tables, is_correlation=kind.comparator.is_correlation),
        _build_table_section(data_tables),
    ]
    if has_values(methods, kind.primary_metric):
        headline, accuracy_finding, accuracy_section = _describe_accuracy(
            summary, tables, kind.primary_metric
        )
        findings.insert(0, accuracy_finding)
        sections.insert(0, accuracy_section)
    else:
        headline = "The methods agree on every object"
        if len(disagreements):
            object_count_text = format_count(summary["objects"], "object")
            headline = f"The methods disagree on {len(disagreements):,} of {object_count_text}"
        findings.append(
            Finding("No method was graded", "Give some true values with --truth to see which is right.")
        )
    subtitle = f"{format_count(len(methods), 'method')} on the same {format_claim_totals(summary)}."
    return Report("Comparison", headline, subtitle, findings, sections)


def _describe_accuracy(
    summary: ClaimComparisonSummary, tables: Tables, metric: str
) -> tuple[str, Finding, Section]:
    """Return a headline, a finding and a section of charts on the column `metric` of the methods' table."""
    methods = tables["methods"]
    metric_label = metric.replace("_", " ").replace("f1", "F1")
    values = dict(methods.select("method", metric).rows())
    value_texts = {
        name: f"{value:.1%}" if metric == "accuracy" else format_number(value)
        for name, value in values.items()
    }
    best_name = methods["method"][0]
    worst_name = methods["method"][-1]
    leaders = [name for name in values if values[name] == values[best_name]]
    baselines = [
        name for name in values if name in ("auto", "voting", "median", worst_name) and name not in leaders
    ]
    evaluated_count = round(summary["gold"] * methods["coverage"][0])
    detail = f"Checked against {format_count(evaluated_count, 'true value')}."
    if baselines:
        detail += f" Beside that, {format_list(f'{name} gets {value_texts[name]}' for name in baselines)}."
    if metric == "accuracy":
        margin = _compute_margin_of_error(values[best_name], evaluated_count)
        detail += f" On that many, an accuracy is known to about ± {100 * margin:.1f} points."

    trace = plots.build_scatter_trace(
        values.values(), range(len(values)), "", plots.get_marker_style(0), 1, text=list(value_texts.values())
    )
    trace |= {"mode": "markers+text", "textposition": "middle right", "cliponaxis": False}
    x_axis = plots.build_axis(metric_label.capitalize(), tickformat=".1~%" if metric == "accuracy" else "")
    layout = plots.build_layout(x_axis, plots.build_category_axis(values, range=[len(values) - 0.5, -0.5]))
    layout["margin"]["r"] = 44  # pixels, for the label of the rightmost marker
    charts = [
        Chart("accuracy", f"{metric_label.capitalize()} of each method", "Best first.", [trace], layout)
    ]
    if len(tables["calibration"]):
        bins_by_method = {bins["method"][0]: bins for bins in tables["calibration"].partition_by("method")}
        charts.append(build_calibration_chart(bins_by_method))
    return (
        f"Closest to the truth: {format_list(leaders, 4)}",
        Finding(f"The best {metric_label} is {value_texts[best_name]}", detail),
        Section("Against the truth", "", [ChartGroup(charts)]),
    )


def _compute_margin_of_error(accuracy: float, sample_size: int) -> float:
    """Return the half-width of the 95% Agresti-Coull interval, which is positive even at an accuracy of 1."""
    adjusted_accuracy = (accuracy * sample_size + 2) / (sample_size + 4)
    return float(2 * (adjusted_accuracy * (1 - adjusted_accuracy) / (sample_size + 4)) ** 0.5)


def _build_vote_report(summary: VoteComparisonSummary, tables: Tables) -> Report:
    """Report the agreement between the methods' rankings, and plot their scores against each other."""
    methods = tables["methods"]
    scores = tables["scores"]
    disagreements = tables["disagreements"]
    names = methods["method"].to_list()
    findings = _describe_extreme_pairs(tables, is_correlation=True)
    if len(disagreements):
        item = disagreements.row(0, named=True)
        ranks = format_list(f"{item[name]:,} by {name}" for name in names if item[name] is not None)
        quote = truncate_text(get_item_text(item), 200)
        findings.insert(0, Finding("The most disputed item", f"Its place is {ranks}.", quote))

    x_method = "intercept" if "intercept" in names else names[0]
    sample = plots.downsample_rows(scores)
    charts = [_build_score_chart(sample, x_method, name) for name in names if name != x_method]
    text = "Each dot is an item. Where two methods agree, the dots lie along a rising line."
    text += plots.format_sample_note(len(sample), len(scores), "items")
    data_tables = [
        DataTable(
            "Methods", methods, f"Correlation and overlap of the top ten are with {names[0]}.", len(names)
        ),
        DataTable("Disagreements", disagreements, "Each item's place by each method, the widest gaps first."),
    ]
    sections = [
        Section("Score against score", text, [ChartGroup(charts)] if charts else []),
        _build_agreement_section(tables, is_correlation=True),
        _build_table_section(data_tables),
    ]
    subtitle = f"{format_count(len(names), 'method')} on the same {format_vote_totals(summary)}."
    names_without_dims = (name.partition("-")[0] for name in names)
    provenance = {name: METHODS[name].description for name in names_without_dims}
    headline = _format_vote_headline(scores, names, len(disagreements))
    return Report("Comparison", headline, subtitle, findings, sections, provenance=provenance)


def _format_vote_headline(scores: pl.DataFrame, method_names: list[str], disagreement_count: int) -> str:
    """State how many items are in every method's top or, if the top is all items, how many ranks differ."""
    if len(method_names) == 1:
        return f"There is no method to compare with {method_names[0]}"
    top_text = format_count(min(_TOP_ITEM_COUNT, len(scores)), "item")
    if len(scores) <= _TOP_ITEM_COUNT:
        return f"The methods differ on the place of {disagreement_count:,} of {top_text}"
    top_sets = (
        set(scores.select("item", name).top_k(_TOP_ITEM_COUNT, by=[name, "item"])["item"])
        for name in method_names
    )
    return f"The methods share {len(set.intersection(*top_sets))} of their top {top_text}"


def _build_score_chart(scores: pl.DataFrame, x_method: str, y_method: str) -> Chart:
    """Plot each item's score by `y_method` against its score by `x_method`."""
    traces = []
    for name, style, members in iter_item_series(scores):
        hover_texts = [plots.format_hover_text(get_item_text(item)) for item in members.iter_rows(named=True)]
        traces.append(
            plots.build_scatter_trace(
                members[x_method], members[y_method], name, style, len(scores), hovertext=hover_texts
            )
        )
    x_title, y_title = (name + _DIMENSION_SUFFIXES.get(name, "") for name in (x_method, y_method))
    layout = plots.build_layout(
        plots.build_axis(plots.format_label(x_title)), plots.build_axis(plots.format_label(y_title)), 320
    )
    return Chart(f"scores_{y_method}", f"{y_title} against {x_title}", "", traces, layout)


def _describe_extreme_pairs(tables: Tables, is_correlation: bool) -> list[Finding]:
    """Describe the pairs of methods with the lowest and the highest agreement, unless those are equal."""
    pairs = tables["agreement"].drop_nulls("agreement").filter(pl.col("method") < pl.col("other"))
    pairs = pairs.sort("agreement", maintain_order=True)
    if pairs.is_empty() or pairs["agreement"][0] == pairs["agreement"][-1]:
        return []
    findings = []
    for predicate, row_index in (("differ most", 0), ("are most alike", -1)):
        first_name, second_name, agreement = pairs.row(row_index)
        if not is_correlation:
            detail = f"They agree on {format_percent(agreement)} of the objects."
        elif 0.995 <= agreement < _MIN_FULL_AGREEMENT:  # would be rounded to 1.00
            detail = "Their rank correlation is over 0.99."
        else:
            detail = f"Their rank correlation is {format_number(agreement)}."
        findings.append(Finding(f"{first_name} and {second_name} {predicate}", detail))
    return findings


def _build_agreement_section(tables: Tables, is_correlation: bool) -> Section:
    """Return a heatmap of the agreement of each pair of methods, or an empty section if there is no pair."""
    names = tables["methods"]["method"].to_list()
    pairs = tables["agreement"].drop_nulls("agreement")
    agreement_by_pair = {(first, second): agreement for first, second, agreement in pairs.rows()}
    if not agreement_by_pair:
        return Section("Agreement", "", [])
    matrix = [[agreement_by_pair.get((row_name, column_name)) for column_name in names] for row_name in names]
    cell_texts = [
        ["" if agreement is None else _format_agreement(agreement, is_correlation) for agreement in row]
        for row in matrix
    ]
    hover_texts = [
        [
            plots.format_hover_text(f"{row_name} and {column_name}", text)
            for column_name, text in zip(names, row, strict=True)
        ]
        for row_name, row in zip(names, cell_texts, strict=True)
    ]
    trace = plots.build_heatmap_trace(matrix, hover_texts, show_percentages=True)
    trace |= {"text": cell_texts, "zmin": min(agreement_by_pair.values()) - 0.02}
    caption = (
        "Rank correlation: 1 is the same order." if is_correlation else "The percentage with the same answer."
    )
    chart = Chart(
        "agreement", "How far each pair agrees", caption, [trace], plots.build_heatmap_layout(names)
    )
    return Section("Agreement", "", [ChartGroup([chart])])


def _format_agreement(agreement: float, is_correlation: bool) -> str:
    """Format a correlation or a percentage for a heatmap cell, never rounding up to full agreement."""
    capped = agreement if agreement >= _MIN_FULL_AGREEMENT else min(agreement, 0.99)
    return f"{capped:.2f}" if is_correlation else f"{100 * capped:.0f}"


def _build_table_section(data_tables: list[DataTable]) -> Section:
    return Section("Tables", "", [table for table in data_tables if len(table.frame)])
