"""Charts of the sources: their trust, their dependence and their confusion matrices."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from troth.core.formatting import format_count
from troth.reporting import plots
from troth.reporting.components import Chart, PlotlySpec
from troth.reporting.formatting import format_number, format_percent, truncate_labels_uniquely, truncate_text
from troth.reporting.plots import BLUE, MarkerStyle
from troth.reporting.tables import has_values
from troth.truth.tables import describe_ranking

if TYPE_CHECKING:
    from troth.truth.result import Resolution

_MAX_NAMED_SOURCES = 40  # up to this many, the trust chart has a row for every source
_LEAST_TRUSTED_COUNT = 20  # the rows of that chart if there are more sources
_MAX_DEPENDENCE_SOURCES = 24  # rows of the dependence heatmap; more would make the labels unreadable
_MAX_DEPENDENCE_PAIRS = 10_000  # rows read from the table of copying; bounds the time
_CLUSTER_THRESHOLDS = (0.8, 0.5, 0)  # dependence; the heatmap nests the connected components above each
_MAX_CONFUSION_CHARTS = 6
_MAX_CONFUSION_LABELS = 10  # the most frequent; more would make a matrix unreadable
_MAX_ANNOTATED_LABELS = 6  # up to this many, the cells have room for their percentages
_MIN_CONFUSION_CLAIMS = 5  # a source's matrix from fewer claims is noise
_MAX_CONFUSION_CLAIM_READS = 3_000_000  # each matrix reads every claim once, so a large input gets fewer


def select_most_active_sources(sources: pl.DataFrame, max_count: int) -> pl.DataFrame:
    """Return the `max_count` rows with the most claims, in their original order."""
    top_rows = np.argsort(-sources["claims"].to_numpy(), kind="stable")[:max_count]
    return sources[np.sort(top_rows)]


def build_trust_charts(sources: pl.DataFrame) -> list[Chart]:
    """Plot the trust of named sources and, if not all can be named, trust against the number of claims.

    `sources` is in order of rank.
    """
    if len(sources) <= _MAX_NAMED_SOURCES:
        return [_build_named_trust_chart(sources.reverse(), "")]
    note = f" Shows {_LEAST_TRUSTED_COUNT} of {len(sources):,}."
    charts = [_build_named_trust_chart(sources.tail(_LEAST_TRUSTED_COUNT).reverse(), note)]
    if sources["rank"].n_unique() > 1:
        charts.append(_build_activity_chart(sources))
    return charts


def build_interval_trace(rows: pl.DataFrame, column: str, hover_texts: list[str]) -> PlotlySpec:
    """Plot `column` with a row for each of `rows`, and lines from `low` to `high` where they have values."""
    values = rows[column]
    trace = plots.build_scatter_trace(
        values, range(len(rows)), "", MarkerStyle(BLUE), 100, hovertext=hover_texts
    )
    trace["marker"] |= {"size": 9, "opacity": 1}
    if has_values(rows, "low", "high"):
        trace["error_x"] = {
            "array": plots.to_json_numbers(rows["high"] - values),
            "arrayminus": plots.to_json_numbers(values - rows["low"]),
            "color": plots.SKY_BLUE,
            "thickness": 3,
            "width": 0,
        }
    return trace


def _build_named_trust_chart(sources: pl.DataFrame, note: str) -> Chart:
    """Plot a row for each source, with its 90% interval if the method gives one."""
    trace = build_interval_trace(sources, "trust", _format_hover_texts(sources))
    caption = f"The least {describe_ranking(sources)} first."
    if has_values(sources, "low", "high"):
        caption += (
            " Each line is a 90% interval. It is long for a source with few claims, and for all the sources "
            "if they may share errors. More claims cannot rule that out, but known answers can."
        )
    y_axis = plots.build_category_axis(sources["source"], width=24, range=[len(sources) - 0.5, -0.5])
    layout = plots.build_layout(plots.build_axis("Trust"), y_axis, plots.compute_chart_height(len(sources)))
    return Chart("sources", "Trust in each source", caption + note, [trace], layout)


def _build_activity_chart(sources: pl.DataFrame) -> Chart:
    shown = plots.downsample_rows(sources)
    trace = plots.build_scatter_trace(
        shown["claims"],
        shown["trust"],
        "",
        MarkerStyle(BLUE),
        len(shown),
        hovertext=_format_hover_texts(shown),
    )
    caption = "Those at the lower right matter most: they say a lot, and are trusted little."
    caption += plots.format_sample_note(len(shown), len(sources), "sources")
    x_axis = plots.build_count_axis("Claims", shown["claims"])
    layout = plots.build_layout(
        x_axis, plots.build_axis("Trust"), plots.compute_chart_height(_LEAST_TRUSTED_COUNT)
    )
    return Chart("activity", "Trust against number of claims", caption, [trace], layout)


def _format_hover_texts(sources: pl.DataFrame) -> list[str]:
    return [
        plots.format_hover_text(
            source, f"Trust {format_number(trust)} from {format_count(claim_count, 'claim')}"
        )
        for source, trust, claim_count in sources.select("source", "trust", "claims").iter_rows()
    ]


def build_copying_chart(copying: pl.DataFrame) -> Chart:
    """Plot the dependence among the sources of the first pairs in `copying`, with clusters adjacent."""
    from scipy.sparse.csgraph import connected_components

    pairs = copying.select("source", "other", "dependence").head(_MAX_DEPENDENCE_PAIRS).rows()
    sources = list(dict.fromkeys(name for source, other, _ in pairs for name in (source, other)))
    source_indices = {name: index for index, name in enumerate(sources[:_MAX_DEPENDENCE_SOURCES])}
    matrix = np.zeros((len(source_indices), len(source_indices)))
    for source, other, dependence in pairs:
        if source in source_indices and other in source_indices:
            matrix[source_indices[source], source_indices[other]] = dependence
            matrix[source_indices[other], source_indices[source]] = dependence
    order = np.lexsort([connected_components(matrix > threshold)[1] for threshold in _CLUSTER_THRESHOLDS])
    names = [sources[index] for index in order]
    matrix = matrix[order][:, order]
    hover_texts = [
        [
            plots.format_hover_text(
                f"{truncate_text(source, 90)} and {truncate_text(other, 90)}",
                f"Dependence {dependence:.2f}" if dependence else "Not suspected",
            )
            for other, dependence in zip(names, row, strict=True)
        ]
        for source, row in zip(names, matrix, strict=True)
    ]
    np.fill_diagonal(matrix, np.nan)
    caption = (
        "The darker a square, the more two sources depend on each other. A dark block is a family of copies."
    )
    if len(names) < len(sources):
        caption += f" Shows the {len(names)} most dependent sources."
    trace = plots.build_heatmap_trace(matrix.tolist(), hover_texts, show_percentages=False)
    return Chart("copying", "Who depends on whom", caption, [trace], plots.build_heatmap_layout(names))


def build_confusion_charts(result: Resolution) -> list[Chart]:
    """Plot the confusion matrices of the worst and the best among the most active sources."""
    chart_count = min(_MAX_CONFUSION_CLAIM_READS // result.summary["claims"], _MAX_CONFUSION_CHARTS)
    # A threshold keeps all tied sources, such as judges that each rated every object.
    min_claim_count = pl.col("claims").top_k(2 * _MAX_CONFUSION_CHARTS).min().clip(_MIN_CONFUSION_CLAIMS)
    sources = result.sources.filter(pl.col("claims") >= min_claim_count)
    if not chart_count or sources.is_empty():
        return []
    if len(sources) > chart_count:
        sources = pl.concat([sources.head(chart_count // 2), sources.tail(chart_count - chart_count // 2)])
    sources = sources.reverse()
    confusions = [result.confusion(source) for source in sources["source"]]
    label_counts = (
        pl.concat(confusions)
        .unpivot(["truth", "claimed"], index="claims")
        .group_by("value")
        .agg(pl.sum("claims"))
        .sort("claims", "value", descending=[True, False])
    )
    frequent_labels = label_counts["value"].head(_MAX_CONFUSION_LABELS)
    labels = result.labels.filter(result.labels.is_in(frequent_labels.implode())).to_list()
    note = f" Shows {len(labels)} of {len(label_counts):,} labels." if len(labels) < len(label_counts) else ""
    sources = sources.with_columns(source=pl.Series(truncate_labels_uniquely(sources["source"], 40)))
    return [
        _build_confusion_chart(f"confusion_{number}", source, confusion, labels, note)
        for number, (source, confusion) in enumerate(zip(sources.to_dicts(), confusions, strict=True), 1)
    ]


def _build_confusion_chart(
    name: str, source: dict[str, Any], confusion: pl.DataFrame, labels: list[object], note: str
) -> Chart:
    """Plot one source's `confusion` table. The row of a label that was never its objects' answer is blank."""
    cells = {(cell["truth"], cell["claimed"]): cell for cell in confusion.iter_rows(named=True)}
    observed_answers = set(confusion["truth"])
    empty_cell = {"share": 0.0, "claims": 0}
    grid = [[cells.get((answer, claimed), empty_cell) for claimed in labels] for answer in labels]
    shares = [
        [cell["share"] if answer in observed_answers else None for cell in row]
        for answer, row in zip(labels, grid, strict=True)
    ]
    hover_texts = [
        [
            plots.format_hover_text(
                f"Said {truncate_text(claimed, 30)} for {truncate_text(answer, 30)}",
                f"{format_count(cell['claims'], 'time')}, {format_percent(cell['share'])}",
            )
            for claimed, cell in zip(labels, row, strict=True)
        ]
        for answer, row in zip(labels, grid, strict=True)
    ]
    caption = f"Trust {format_number(source['trust'])} from {format_count(source['claims'], 'claim')}.{note}"
    trace = plots.build_heatmap_trace(
        shares, hover_texts, show_percentages=len(labels) <= _MAX_ANNOTATED_LABELS
    )
    layout = plots.build_heatmap_layout(labels, "What it said", "The answer")
    return Chart(name, source["source"], caption, [trace], layout)
