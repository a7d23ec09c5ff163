"""Shared chart styles, and builders of Plotly traces, axes and layouts.

The builders return dicts, because Plotly's graph objects are slow to construct. Their `**overrides` are
Plotly attributes.
"""

import html
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
from unicodedata import east_asian_width

import numpy as np
import polars as pl

from troth.reporting.components import PlotlySpec
from troth.reporting.formatting import truncate_labels_uniquely, truncate_text

MAX_MARKERS = 1500  # per chart; more would overlap and make the page slow to load

TEXT_COLOR = "#1d2430"
MUTED_TEXT_COLOR = "#5b6472"
GREY = "#98a0ab"
GRID_COLOR = "#e9ebee"
# Adapted from Okabe and Ito's palette for color vision deficiency. Marker symbols encode the same groups.
BLUE = "#0072b2"
ORANGE = "#e69f00"
DARK_RED = "#b03a5b"
SKY_BLUE = "#56b4e9"
RED = "#d55e00"
VIOLET = "#4b3a8f"
BLUE_COLORSCALE = [[0, "#f1f6fa"], [0.5, "#8cc0e2"], [1, "#08517f"]]
FONT_FAMILY = '-apple-system, BlinkMacSystemFont, "Segoe UI", Roboto, Arial, sans-serif'


class MarkerStyle(NamedTuple):
    """The color and the Plotly marker symbol of one series."""

    color: str
    symbol: str = "circle"


_MARKER_STYLES = (
    MarkerStyle(BLUE),
    MarkerStyle(ORANGE, "square"),
    MarkerStyle(DARK_RED, "diamond"),
    MarkerStyle(VIOLET, "cross"),
    MarkerStyle(SKY_BLUE, "triangle-up"),
    MarkerStyle(MUTED_TEXT_COLOR, "triangle-down"),
    MarkerStyle(RED, "star"),
)
MARKER_STYLE_COUNT = len(_MARKER_STYLES)


def get_marker_style(series_index: int) -> MarkerStyle:
    """Return the style of a series. Styles repeat when the palette is exhausted."""
    return _MARKER_STYLES[series_index % MARKER_STYLE_COUNT]


def format_label(text: object, width: int = 24) -> str:
    """Truncate user text to `width` characters, and escape it so that Plotly displays it literally."""
    return _escape_plotly_markup(truncate_text(text, width))


def format_hover_text(title: object, *lines: str) -> str:
    """Return escaped and wrapped hover text: `title` in bold, followed by `lines`."""
    title_rows = [f"<b>{row}</b>" for row in _wrap_and_escape(truncate_text(title, 200), 40)]
    body_rows = [row for line in lines for row in _wrap_and_escape(truncate_text(line, 200), 44)]
    return "<br>".join(title_rows + body_rows)


def wrap_label(text: object, width: int) -> str:
    """Return an escaped label on up to about three lines of `width` characters."""
    return "<br>".join(_wrap_and_escape(truncate_text(text, 5 * width // 2), width))


def _wrap_and_escape(text: str, width: int) -> list[str]:
    """Split `text` into escaped lines of `width` characters, or half that if it has wide characters."""
    if not text.isascii() and any(east_asian_width(character) == "W" for character in text):
        width //= 2
    lines = textwrap.wrap(text, width) if len(text) > width else [text]
    return [_escape_plotly_markup(line) for line in lines if line]


def _escape_plotly_markup(text: str) -> str:
    """Escape HTML tags, TeX delimiters and template placeholders."""
    return html.escape(text, quote=False).replace("$", "&#36;").replace("%{", "%&#123;")


def to_json_numbers(values: Iterable[Any]) -> list[float | None]:
    """Round to 6 significant digits, which keeps the page small. Non-finite values become None."""
    return [None if value is None or not math.isfinite(value) else float(f"{value:.6g}") for value in values]


def build_scatter_trace(
    x: Iterable[Any], y: Iterable[Any], name: str, style: MarkerStyle, marker_count: int, **overrides: Any
) -> PlotlySpec:
    """Build a trace of markers whose size and opacity decrease with the whole chart's `marker_count`."""
    if marker_count <= 150:
        size = 10
        opacity = 0.9
    elif marker_count <= 500:
        size = 7
        opacity = 0.75
    else:
        size = 5
        opacity = 0.55
    if style.symbol.startswith("triangle"):  # Plotly draws triangles smaller than other symbols
        size = round(size * 1.35)
    marker = {
        "color": style.color,
        "symbol": style.symbol,
        "size": size,
        "opacity": opacity,
        "line": {"color": "white", "width": 0.7 if marker_count <= 500 else 0},
    }
    return {
        "type": "scatter",
        "mode": "markers",
        "x": to_json_numbers(x),
        "y": to_json_numbers(y),
        "name": format_label(name, 40),
        "marker": marker,
        "hoverinfo": "text" if "hovertext" in overrides else "skip",
        **overrides,
    }


def build_line_trace(
    x: Iterable[Any], y: Iterable[Any], color: str, width: float = 2, dash: str = "solid"
) -> PlotlySpec:
    """Build a line without markers, hover text or a legend entry."""
    return {
        "type": "scatter",
        "mode": "lines",
        "x": to_json_numbers(x),
        "y": to_json_numbers(y),
        "showlegend": False,
        "line": {"color": color, "width": width, "dash": dash},
        "hoverinfo": "skip",
    }


def build_curve_trace(
    x: Iterable[Any], y: Iterable[Any], name: str, style: MarkerStyle, hover_texts: Sequence[str]
) -> PlotlySpec:
    """Build a line with a marker and a hover text at each point."""
    trace = build_scatter_trace(x, y, name, style, marker_count=100, hovertext=list(hover_texts))
    trace["marker"] |= {"opacity": 1, "size": 8}
    return trace | {"mode": "lines+markers", "line": {"color": style.color, "width": 2}, "cliponaxis": False}


def build_diagonal_trace(start: float, end: float) -> PlotlySpec:
    """Build the dotted reference line y = x."""
    return build_line_trace([start, end], [start, end], GREY, 1, "dot")


def build_heatmap_trace(
    shares: Sequence[Sequence[float | None]], hover_texts: Sequence[Sequence[str]], show_percentages: bool
) -> PlotlySpec:
    """Build a heatmap of values in [0, 1]. `shares` and `hover_texts` have shape (n_rows, n_columns)."""
    trace = {
        "type": "heatmap",
        "z": [to_json_numbers(row) for row in shares],
        "zmin": 0,
        "zmax": 1,
        "xgap": 2,
        "ygap": 2,
        "colorscale": BLUE_COLORSCALE,
        "showscale": False,
        "hoverongaps": False,
        "hovertext": hover_texts,
        "hoverinfo": "text",
    }
    if show_percentages:
        trace |= {
            "text": [["" if share is None else f"{share:.0%}" for share in row] for row in shares],
            "texttemplate": "%{text}",
            "textfont": {"color": TEXT_COLOR},
            # A lighter scale keeps the dark text legible in every cell.
            "colorscale": [BLUE_COLORSCALE[0], [1, SKY_BLUE]],
        }
    return trace


def build_heatmap_layout(names: Sequence[object], x_title: str = "", y_title: str = "") -> PlotlySpec:
    """Build the layout of a square heatmap whose rows and columns are both labeled with `names`."""
    font = {"size": 12 if len(names) <= 16 else 9}
    x_axis = build_category_axis(names, x_title, 20, showgrid=False, tickfont=font)
    y_axis = build_category_axis(names, y_title, 20, showgrid=False, tickfont=font)
    height = min(170 + 30 * len(names), 560)
    return build_layout(
        x_axis | {"autotickangles": [0, -45, -90]}, y_axis | {"autorange": "reversed"}, height
    )


def build_axis(title: str = "", **overrides: Any) -> PlotlySpec:
    """Build a linear axis in the shared style."""
    return {
        "title": {"text": title, "standoff": 8, "font": {"size": 13}},
        "gridcolor": GRID_COLOR,
        "zerolinecolor": "#c4c9d1",
        "automargin": True,
        "tickfont": {"size": 12},
        **overrides,
    }


def build_category_axis(
    names: Iterable[object], title: str = "", width: int = 20, **overrides: Any
) -> PlotlySpec:
    """Build an axis with `names`, truncated to `width` characters, as the tick labels of 0, 1, 2, ...

    The axis is numeric, because Plotly would parse some category names as dates or numbers.
    """
    labels = [_escape_plotly_markup(name) for name in truncate_labels_uniquely(names, width)]
    ticks = {"tickvals": list(range(len(labels))), "ticktext": labels, "ticks": "", "ticklabelstandoff": 6}
    return build_axis(title, **ticks, zeroline=False, fixedrange=True) | overrides


def build_count_axis(title: str, counts: pl.Series) -> PlotlySpec:
    """Build a logarithmic axis, or a linear one if `counts` span less than a factor of 10.

    A logarithmic axis over a narrower range might contain no tick.
    """
    is_narrow_range = counts.to_numpy().max() < 10 * counts.to_numpy().min()
    return build_axis(title, rangemode="tozero") if is_narrow_range else build_log_axis(title)


def build_log_axis(title: str) -> PlotlySpec:
    """Build a logarithmic axis with ticks at 1, 3, 10, 30, ..."""
    tick_values = [mantissa * 10**exponent for exponent in range(10) for mantissa in (1, 3)]
    return build_axis(title, type="log", tickvals=tick_values, tickformat="~s")


def build_percent_axis(title: str, **overrides: Any) -> PlotlySpec:
    """Build an axis over [0, 1] with percentages as tick labels."""
    return build_axis(title, tickformat=".0%", range=[-0.03, 1.03], zeroline=False) | overrides


def build_layout(x_axis: PlotlySpec, y_axis: PlotlySpec, height: int = 380, **overrides: Any) -> PlotlySpec:
    """Build a layout in the shared style. `height` is in pixels."""
    return {
        "xaxis": x_axis,
        "yaxis": y_axis,
        "height": height,
        "margin": {"l": 8, "r": 12, "t": 12, "b": 8},
        "font": {"family": FONT_FAMILY, "size": 13, "color": MUTED_TEXT_COLOR},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "hovermode": "closest",
        "hoverlabel": {
            "bgcolor": "white",
            "bordercolor": GREY,
            "align": "left",
            "font": {"color": TEXT_COLOR},
        },
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        **overrides,
    }


def compute_chart_height(row_count: int) -> int:
    """Return the height in pixels of a chart with `row_count` categories on its y axis."""
    return 90 + 22 * max(row_count, 3)


def downsample_rows(frame: pl.DataFrame, max_rows: int = MAX_MARKERS) -> pl.DataFrame:
    """Select up to `max_rows` evenly spaced rows, so that a sorted table keeps its range and distribution."""
    return frame if len(frame) <= max_rows else frame[np.linspace(0, len(frame) - 1, max_rows).astype(int)]


def format_sample_note(sample_size: int, total_count: int, plural_noun: str) -> str:
    """Return the sentence to append to the caption of a downsampled chart, or "" if it is complete."""
    if sample_size < total_count:
        return f" Shows an even sample of {sample_size:,} of the {total_count:,} {plural_noun}."
    return ""
