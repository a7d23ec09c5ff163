"""Converts a report's charts to Plotly figures, for use from Python."""

from plotly.graph_objects import Figure

from troth.core.errors import InputError
from troth.reporting.components import Chart, Report
from troth.reporting.plots import TEXT_COLOR, format_label

_TITLE_HEIGHT = 70  # pixels of top margin that hold the title


def build_all_figures(report: Report) -> dict[str, Figure]:
    """Return a figure for each chart of `report`, keyed by chart name."""
    return {chart.name: build_figure(chart) for chart in report.charts}


def build_named_figure(report: Report, name: str) -> Figure:
    """Return the figure of the chart `name`, or raise InputError if `report` has no such chart."""
    charts = {chart.name: chart for chart in report.charts}
    if name not in charts:
        raise InputError(
            f"This result has no figure with name={name!r}. Available figures: {', '.join(charts) or 'none'}."
        )
    return build_figure(charts[name])


def build_figure(chart: Chart) -> Figure:
    """Convert `chart` to a figure with its title in the layout. The page renders the title as HTML."""
    title = {
        "text": format_label(chart.title, 100),
        "x": 0.01,
        "y": 1,
        "yanchor": "top",
        "pad": {"t": 14},
        "font": {"color": TEXT_COLOR},
    }
    layout = chart.layout | {
        "title": title,
        "height": chart.layout["height"] + _TITLE_HEIGHT,
        "margin": chart.layout["margin"] | {"t": _TITLE_HEIGHT},
        "template": {},
    }
    return Figure(chart.traces, layout)
