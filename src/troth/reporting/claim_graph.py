"""A layered plot of the claim graph: sources at x = 0, facts at x = 1 and objects at x = 2."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from troth.reporting import plots
from troth.reporting.components import PlotlySpec
from troth.reporting.formatting import truncate_labels_uniquely
from troth.reporting.plots import RED, TEXT_COLOR


@dataclass(frozen=True)
class GraphNode:
    """A source or a fact in a `ClaimGraph`."""

    name: str
    color_value: float  # position on the color scale: 0 for the lowest trust or belief, 1 for the highest
    note: str = ""  # second line of the hover text
    is_highlighted: bool = False  # drawn with a red outline


@dataclass(frozen=True)
class ClaimGraph:
    """A tripartite graph in which sources claim facts, and each fact belongs to one object."""

    sources: Sequence[GraphNode]
    facts: Sequence[GraphNode]  # the facts of one object are contiguous
    fact_objects: Sequence[str]  # the object name of each fact
    claims: Collection[tuple[int, int]]  # (source index, fact index)
    highlighted_claims: Collection[tuple[int, int]] = ()  # drawn in red


def build_graph_plot(
    graph: ClaimGraph, reduce_crossings: bool = False
) -> tuple[list[PlotlySpec], PlotlySpec]:
    """Return the Plotly traces and layout of `graph`.

    If `reduce_crossings` is true, sort the sources by the mean index of the facts that they claim (the
    barycenter heuristic). Every source must then have at least one claim.
    """
    row_count = max(len(graph.sources), len(graph.facts), 2)
    fact_y = _compute_node_positions(len(graph.facts), row_count)
    source_y = _compute_node_positions(len(graph.sources), row_count)
    if reduce_crossings:
        barycenters = [
            fmean(fact for claim_source, fact in graph.claims if claim_source == source)
            for source in range(len(source_y))
        ]
        source_y = [source_y[rank] for rank in np.argsort(np.argsort(barycenters, kind="stable"))]
    y_by_object = {
        name: fmean(
            y for y, fact_object in zip(fact_y, graph.fact_objects, strict=True) if fact_object == name
        )
        for name in graph.fact_objects
    }
    object_names = list(y_by_object)
    object_y = list(y_by_object.values())

    object_edges = [(y, y_by_object[name]) for y, name in zip(fact_y, graph.fact_objects, strict=True)]
    claim_edges = [(source_y[source], fact_y[fact]) for source, fact in graph.claims]
    highlighted_edges = [(source_y[source], fact_y[fact]) for source, fact in graph.highlighted_claims]
    fact_labels = truncate_labels_uniquely((fact.name for fact in graph.facts), 18)
    fact_trace = _build_node_trace(1, fact_y, graph.facts, "square") | {
        "mode": "markers+text",
        "text": [plots.format_label(label, 40) for label in fact_labels],
        "textposition": "top center",
    }
    object_style = plots.MarkerStyle(plots.GREY, "diamond")
    object_trace = plots.build_scatter_trace([2] * len(object_y), object_y, "", object_style, 1) | {
        "cliponaxis": False,
        "hoverinfo": "text",
        "hovertext": [plots.format_hover_text(name) for name in object_names],
        "yaxis": "y2",
    }
    traces = [
        _build_edge_trace(1, object_edges, "#d5d9df", 1.5),
        _build_edge_trace(0, claim_edges, "#aab1bc", 1.5 if len(claim_edges) < 40 else 1),
        _build_edge_trace(0, highlighted_edges, RED, 3),
        _build_node_trace(0, source_y, graph.sources, "circle"),
        fact_trace,
        object_trace,
    ]

    layer_axis = plots.build_category_axis(
        ["Sources", "Facts", "Objects"], side="top", showgrid=False, range=[-0.02, 2.02]
    )
    source_axis = _build_name_axis([source.name for source in graph.sources], source_y, row_count)
    object_axis = _build_name_axis(object_names, object_y, row_count) | {"overlaying": "y", "side": "right"}
    height = 70 + 48 * row_count
    layout = plots.build_layout(layer_axis, source_axis, height, yaxis2=object_axis, showlegend=False)
    layout["margin"] |= {"l": 30, "r": 30}
    return traces, layout


def _build_name_axis(names: Sequence[str], y_positions: Sequence[float], row_count: int) -> PlotlySpec:
    """Build a top-to-bottom y axis whose tick labels are the node `names`."""
    ticks: PlotlySpec = {
        "tickvals": y_positions,
        "ticktext": [plots.wrap_label(name, 12) for name in truncate_labels_uniquely(names, 24)],
        "ticklabelstandoff": 12,
    }
    return plots.build_category_axis(
        [], **ticks, range=[row_count - 0.5, -0.9], showgrid=False, tickfont={"color": TEXT_COLOR}
    )


def _compute_node_positions(node_count: int, row_count: int) -> list[float]:
    """Return the centers of `node_count` equal intervals that partition [-0.5, row_count - 0.5]."""
    return [(index + 0.5) * row_count / node_count - 0.5 for index in range(node_count)]


def _build_edge_trace(
    left_x: int, edges: Sequence[tuple[float, float]], color: str, width: float
) -> PlotlySpec:
    """Build one trace with a segment from `left_x` to `left_x + 1` for each (left y, right y) in `edges`."""
    # Plotly breaks the line at each None.
    x = [left_x, left_x + 1, None] * len(edges)
    y = [coordinate for edge in edges for coordinate in (*edge, None)]
    return plots.build_line_trace(x, y, color, width)


def _build_node_trace(
    x: int, y_positions: Sequence[float], nodes: Sequence[GraphNode], symbol: str
) -> PlotlySpec:
    """Build the markers of one layer, colored by each node's `color_value`."""
    hover_texts = [plots.format_hover_text(node.name, node.note) for node in nodes]
    marker = {"size": 18, "symbol": symbol, "colorscale": plots.BLUE_COLORSCALE, "cmin": 0, "cmax": 1}
    marker["color"] = plots.to_json_numbers(node.color_value for node in nodes)
    marker["line"] = {
        "color": [RED if node.is_highlighted else plots.MUTED_TEXT_COLOR for node in nodes],
        "width": [3 if node.is_highlighted else 1 for node in nodes],
    }
    trace = plots.build_scatter_trace(
        [x] * len(nodes), y_positions, "", plots.get_marker_style(0), 1, hovertext=hover_texts
    )
    return trace | {
        "marker": marker,
        "textfont": {"color": TEXT_COLOR, "shadow": "auto"},
        "cliponaxis": False,
    }
