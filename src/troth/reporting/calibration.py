"""The reliability diagram: predicted probability against observed accuracy."""

from collections.abc import Mapping

import polars as pl

from troth.core.formatting import format_count
from troth.reporting import plots
from troth.reporting.components import Chart
from troth.reporting.formatting import format_percent


def build_calibration_chart(bins_by_method: Mapping[str, pl.DataFrame]) -> Chart:
    """Build a reliability diagram with one trace for each method.

    Each table in `bins_by_method` has one row per probability bin, with the columns `probability`,
    `accuracy` and `objects` (the bin's size). Marker size increases with the bin's share of the objects.
    """
    traces = [plots.build_diagonal_trace(0, 1)]
    for method_index, (method, bins) in enumerate(bins_by_method.items()):
        hover_texts = [
            plots.format_hover_text(
                method,
                f"{format_count(object_count, 'answer')} stated at {format_percent(probability)}",
                f"{format_percent(accuracy)} right",
            )
            for probability, accuracy, object_count in bins.select(
                "probability", "accuracy", "objects"
            ).rows()
        ]
        style = plots.get_marker_style(method_index)
        trace = plots.build_curve_trace(bins["probability"], bins["accuracy"], method, style, hover_texts)
        object_shares = bins["objects"] / bins["objects"].sum()
        trace["marker"]["size"] = plots.to_json_numbers(6 + 14 * object_shares.sqrt())
        # A connecting line would overemphasize a bin with a single answer.
        traces.append(trace | {"mode": "markers"})
    caption = (
        "On the dotted line, probabilities mean what they say. Below it they are too sure. "
        "A larger marker holds more answers."
    )
    layout = plots.build_layout(
        plots.build_percent_axis("Stated probability"),
        plots.build_percent_axis("Share that was right"),
        showlegend=len(bins_by_method) > 1,
    )
    return Chart("calibration", "Calibration against the true values", caption, traces, layout)
