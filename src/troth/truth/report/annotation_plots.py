"""Charts of one object's parts beside the marks of each source: tags, spans or boxes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import polars as pl

from troth.reporting import plots
from troth.reporting.components import Chart, PlotlySpec
from troth.reporting.formatting import format_heading, format_percent, truncate_labels_uniquely, truncate_text
from troth.reporting.plots import BLUE, GREY, ORANGE

# More of each would make a chart unreadable.
_MAX_MARKS = 300  # marks, and separately parts
_MAX_SOURCES = 15
_MAX_TAGS = 12
_MAX_LEGEND_CHARACTERS = 20

_SPAN_WIDTH = 9  # pixels
_ROW_BOX_CHART_HEIGHT = 520  # pixels
_ACCEPTED_BOX_FILL = "rgba(29, 36, 48, 0.08)"
_REJECTED_BOX_COLOR = "#cfd4db"

# Takes one object's marks, its parts, the sources to show and the names of the coordinates.
# Returns the traces and the layout.
AnnotationPlotter = Callable[
    [pl.DataFrame, pl.DataFrame, list[object], Sequence[str]], tuple[list[PlotlySpec], PlotlySpec]
]


class _Polyline(NamedTuple):
    """The shape of one mark or part."""

    x: list[float]
    y: list[float]
    row: dict[str, Any]  # supplies the hover text


def build_annotation_chart(
    name: str,
    marks: pl.DataFrame,
    parts: pl.DataFrame,
    coordinates: Sequence[str],
    plotter: AnnotationPlotter,
) -> Chart:
    """Plot one object's claims, `marks`, and its candidate `parts`, with the kind's `plotter`."""
    sources = marks["source"].unique(maintain_order=True).head(_MAX_SOURCES).to_list()
    shown_marks = marks.drop_nulls(coordinates[0] if coordinates else "value").head(_MAX_MARKS)
    traces, layout = plotter(shown_marks, parts.head(_MAX_MARKS), sources, coordinates)
    caption = f"{parts['accepted'].sum():,} of {len(parts):,} accepted."
    if max(len(marks), len(parts)) > _MAX_MARKS:
        caption += " Not every mark is shown."
    if (source_count := marks["source"].n_unique()) > _MAX_SOURCES:
        caption += f" Names {_MAX_SOURCES} of {source_count:,} sources."
    title = truncate_text(marks["object"][0], 60)
    return Chart(name, f"Object {title}" if title.isdecimal() else title, caption, traces, layout)


def plot_boxes(
    marks: pl.DataFrame, parts: pl.DataFrame, sources: list[object], coordinates: Sequence[str]
) -> tuple[list[PlotlySpec], PlotlySpec]:
    """Return rectangles in image coordinates. Each of `sources` has its own color and corner symbol."""

    def to_rectangle(row: dict[str, Any]) -> _Polyline:
        left, top, right, bottom = (row[name] for name in coordinates)
        return _Polyline([left, right, right, left, left], [top, top, bottom, bottom, top], row)

    accepted_style, rejected_style = _build_box_part_styles()
    layers = [
        (rejected_style, parts.filter(~pl.col("accepted"))),
        (_build_line_style("Other sources", GREY, 1), marks.filter(~pl.col("source").is_in(sources))),
    ]
    names = truncate_labels_uniquely(sources, _MAX_LEGEND_CHARACTERS)
    layers += [
        (_build_box_source_style(index, name), marks.filter(source=source))
        for index, (source, name) in enumerate(zip(sources, names, strict=True))
    ]
    layers.append((accepted_style, parts.filter("accepted")))  # on top, or the marks would cover it
    traces = [
        _build_polyline_trace(style, map(to_rectangle, table.to_dicts()))
        for style, table in layers
        if len(table)
    ]
    return traces, _build_box_layout()


def plot_spans(
    marks: pl.DataFrame, parts: pl.DataFrame, sources: list[object], coordinates: Sequence[str]
) -> tuple[list[PlotlySpec], PlotlySpec]:
    """Return horizontal segments in rows: the accepted parts, the rejected parts, and then each source."""

    def to_segment(row: dict[str, Any]) -> _Polyline:
        y = sources.index(row["source"]) + 2 if "source" in row else int(not row["accepted"])
        return _Polyline([row[name] for name in coordinates], [y, y], row)

    traces = [
        _build_polyline_trace(_build_line_style(name, color, _SPAN_WIDTH), map(to_segment, table.to_dicts()))
        for name, table, color in _split_into_layers(marks.filter(pl.col("source").is_in(sources)), parts)
    ]
    return traces, _build_span_layout(sources)


def build_row_chart_template(coordinates: Sequence[str], part_title: str, mark_title: str) -> PlotlySpec:
    """Return the styles with which `assets/row_chart.js` draws the detail tables with these titles.

    Four `coordinates` are a box, and two a span. A chart for each object would make the page several times
    as large, so the page builds the traces from the tables that it has anyway.
    """
    if len(coordinates) == 4:
        part_styles = _build_box_part_styles()
        source_styles = [_build_box_source_style(index) for index in range(plots.MARKER_STYLE_COUNT**2)]
        layout = _build_box_layout() | {"height": _ROW_BOX_CHART_HEIGHT}
    else:
        part_styles = (
            _build_line_style("Accepted", BLUE, _SPAN_WIDTH),
            _build_line_style("Rejected", ORANGE, _SPAN_WIDTH),
        )
        source_styles = [_build_line_style("", GREY, _SPAN_WIDTH)]
        layout = _build_span_layout([])
    return {
        "coordinates": [format_heading(name) for name in coordinates],
        "partTitle": part_title,
        "markTitle": mark_title,
        "partStyles": part_styles,
        "sourceStyles": source_styles,
        "layout": layout,
    }


def plot_tags(
    marks: pl.DataFrame, parts: pl.DataFrame, sources: list[object], coordinates: Sequence[str]
) -> tuple[list[PlotlySpec], PlotlySpec]:
    """Return a grid with a column for each tag, a row for the answer, and a row for each source."""
    parts = parts.sort("accepted", "support", descending=True, maintain_order=True).head(_MAX_TAGS)
    tags = parts["value"].to_list()
    marks = marks.filter(pl.col("source").is_in(sources), pl.col("value").is_in(tags))
    traces = []
    for name, table, color in _split_into_layers(marks, parts):
        rows = table.to_dicts()
        x = [tags.index(row["value"]) for row in rows]
        y = [sources.index(row["source"]) + 1 if "source" in row else 0 for row in rows]
        style = plots.MarkerStyle(color, "x" if color == ORANGE else "square")
        hover_texts = [_format_hover_text(row) for row in rows]
        traces.append(plots.build_scatter_trace(x, y, name, style, 1, hovertext=hover_texts))
    x_axis = plots.build_category_axis(tags, range=[-0.5, len(tags) - 0.5])
    y_axis = plots.build_category_axis(["The answer", *sources], range=[len(sources) + 0.5, -0.5])
    return traces, plots.build_layout(x_axis, y_axis, plots.compute_chart_height(len(sources) + 3))


def _split_into_layers(marks: pl.DataFrame, parts: pl.DataFrame) -> list[tuple[str, pl.DataFrame, str]]:
    """Return the legend name, rows and color of each trace, from the bottom layer to the top."""
    return [
        ("Marks", marks, GREY),
        ("Rejected", parts.filter(~pl.col("accepted")), ORANGE),
        ("Accepted", parts.filter("accepted"), BLUE),
    ]


def _build_box_layout() -> PlotlySpec:
    """Return axes of equal scale, with y increasing downward."""
    x_axis = plots.build_axis(zeroline=False, showgrid=False)
    y_axis = plots.build_axis(autorange="reversed", scaleanchor="x", zeroline=False, showgrid=False)
    return plots.build_layout(x_axis, y_axis)


def _build_span_layout(sources: list[object]) -> PlotlySpec:
    x_axis = plots.build_axis("Position", zeroline=False)
    y_axis = plots.build_category_axis(["The answer", "Rejected", *sources], range=[len(sources) + 1.5, -0.5])
    return plots.build_layout(x_axis, y_axis, plots.compute_chart_height(len(sources) + 3))


def _build_line_style(name: str, color: str, width: float) -> PlotlySpec:
    """Return a trace of lines without points."""
    return plots.build_line_trace([], [], color, width) | {
        "name": plots.format_label(name, _MAX_LEGEND_CHARACTERS),
        "showlegend": True,
        "hoverinfo": "text",
        "marker": {"color": color, "symbol": "square"},
    }


def _build_box_part_styles() -> tuple[PlotlySpec, PlotlySpec]:
    """Return the traces of accepted and of rejected boxes. The colors are left to the sources."""
    fill = {"fill": "toself", "fillcolor": _ACCEPTED_BOX_FILL, "hoveron": "points"}
    return (
        _build_line_style("Accepted", plots.TEXT_COLOR, 2) | fill,
        _build_line_style("Rejected", _REJECTED_BOX_COLOR, 6),
    )


def _build_box_source_style(index: int, name: str = "") -> PlotlySpec:
    """Return the trace of a source's boxes. When the colors repeat, they pair with other symbols."""
    color = plots.get_marker_style(index).color
    symbol = plots.get_marker_style(index + index // plots.MARKER_STYLE_COUNT).symbol
    marker = {"color": color, "symbol": symbol, "size": 6}
    return _build_line_style(name, color, 1) | {"mode": "lines+markers", "marker": marker}


def _build_polyline_trace(style: PlotlySpec, polylines: Iterable[_Polyline]) -> PlotlySpec:
    """Add `polylines` to the trace `style`, separated by the null points at which Plotly breaks a line."""
    x: list[float | None] = []
    y: list[float | None] = []
    hover_texts: list[str] = []
    for polyline in polylines:
        x += [*polyline.x, None]
        y += [*polyline.y, None]
        hover_texts += [_format_hover_text(polyline.row)] * (len(polyline.x) + 1)
    return style | {"x": plots.to_json_numbers(x), "y": plots.to_json_numbers(y), "hovertext": hover_texts}


def _format_hover_text(row: dict[str, Any]) -> str:
    """Describe a mark, which has a `source`, or else a part."""
    label = "No label" if row["value"] is None else row["value"]
    if "source" in row:
        return plots.format_hover_text(label, f"Marked by {truncate_text(row['source'], 90)}")
    lines = [f"Marked by {row['support']} of {row['claims']}"]
    if row["probability"] is not None:
        lines.append(f"Probability {format_percent(row['probability'])}")
    return plots.format_hover_text(label, *lines)
