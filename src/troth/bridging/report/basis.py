"""Charts of the change of basis that finds common ground.

They follow the figures in Jonathan Warden's "Improving Bridge-Based Ranking".
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from troth.bridging.methods.axes import compute_directional_entropy
from troth.bridging.report.items import CampNames
from troth.bridging.report.scatter_plots import build_item_traces, build_voter_traces, iter_voter_series
from troth.bridging.summary import RankSummary
from troth.core.arrays import Floats
from troth.reporting import plots
from troth.reporting.components import Chart, ChartGroup, PlotlySpec
from troth.reporting.plots import BLUE, GREY, GRID_COLOR, MUTED_TEXT_COLOR, TEXT_COLOR
from troth.reporting.tables import get_numbered_columns, has_values

_MAX_SMALL_CHART_MARKERS = 600  # markers in each of up to four small charts
_MAX_ENTROPY_VOTERS = 20_000  # voters sampled for the entropy curve; bounds its cost


def build_basis_charts(
    summary: RankSummary, voters: pl.DataFrame, items: pl.DataFrame, camp_names: CampNames
) -> list[ChartGroup]:
    """Return the charts, or nothing unless helpfulness and the polarities span the voters' latent space."""
    polarity_columns = get_numbered_columns(voters, "polarity")
    axis_count = len(polarity_columns)
    if not (has_values(voters, "helpfulness") and axis_count and summary.get("dims") == axis_count + 1):
        return []
    voter_columns = ["helpfulness", *polarity_columns]
    voters = voters.drop_nulls(voter_columns)
    principal_axes = _compute_principal_axes(voters.select(voter_columns).to_numpy())
    rotation_charts = _build_rotation_charts(
        "voters", voters, voter_columns, principal_axes, partial(build_voter_traces, camp_names=camp_names)
    )
    if "basis" in summary:  # otherwise an item's score is not one of its coordinates
        item_columns = ["score", *polarity_columns]
        rotation_charts += _build_rotation_charts(
            "items",
            items.drop_nulls(item_columns),
            item_columns,
            principal_axes,
            partial(build_item_traces, camp_names=camp_names),
        )
    direction_charts = [_build_entropy_chart(voters)]
    if axis_count > 1:
        direction_charts.append(_build_3d_chart(voters, camp_names))
    title = "How common ground is found"
    text = (
        "Votes show who is near whom, but not which way is up. The arrow is the direction that voters share. "
        "A change of basis turns the picture until it points up, and what still lies across is polarity."
    )
    if "basis" not in summary:
        title = "Common ground as a direction"
        text += " This describes the voters, and sets no score."
    elif axis_count == 1:
        text += " Ranking with --dims 3 adds a 3D view to rotate."
    if len(rotation_charts) + len(direction_charts) == 3:  # three charts fit in one row
        return [ChartGroup(rotation_charts + direction_charts, title, text)]
    return [ChartGroup(rotation_charts, title, text), ChartGroup(direction_charts)]


def _build_rotation_charts(
    noun: str,
    table: pl.DataFrame,
    coordinate_columns: list[str],
    principal_axes: Floats,
    build_traces: Callable[[pl.DataFrame, str, str], list[PlotlySpec]],
) -> list[Chart]:
    """Plot the rows of `table` on `principal_axes`, and then on polarity and common ground.

    The first of `coordinate_columns` is common ground. `build_traces` takes a table and its x and y columns.
    """
    sample = plots.downsample_rows(table, _MAX_SMALL_CHART_MARKERS)
    coordinates = sample.select(coordinate_columns).to_numpy()
    first_factor, second_factor = (coordinates @ principal_axes).T
    sample = sample.with_columns(first_factor=first_factor, second_factor=second_factor)
    arrow_length = float(np.quantile(np.linalg.norm(coordinates, axis=1), 0.9))
    common_ground_direction = principal_axes[0]
    is_out_of_plane = np.linalg.norm(common_ground_direction) < 0.5
    sample_note = plots.format_sample_note(len(sample), len(table), noun)
    chart_before = Chart(
        f"{noun}_before",
        f"{noun.capitalize()} before the change of basis",
        f"Here the arrow points out of the page.{sample_note}" if is_out_of_plane else sample_note,
        build_traces(sample, "first_factor", "second_factor"),
        _build_arrow_layout("Strongest factor", "Second factor", arrow_length * common_ground_direction),
    )
    chart_after = Chart(
        f"{noun}_after",
        f"{noun.capitalize()} after the change of basis",
        sample_note,
        build_traces(sample, "polarity_1", coordinate_columns[0]),
        _build_arrow_layout("Polarity", "Common ground", np.array([0, arrow_length])),
    )
    return [chart_before, chart_after]


def _compute_principal_axes(coordinates: Floats) -> Floats:
    """Return the two leading right singular vectors of `coordinates`, as the columns of (n_dims, 2).

    A plain factorisation would report these axes first. Their signs keep the plot from being mirrored.
    """
    axes: Floats = np.linalg.eigh(coordinates.T @ coordinates)[1][:, :-3:-1]
    axes[:, 0] *= -1 if axes[0, 0] < 0 else 1
    axes[:, 1] *= -1 if np.linalg.det(axes[:2]) > 0 else 1
    return axes


def _build_arrow_layout(x_title: str, y_title: str, arrow_tip: Floats) -> PlotlySpec:
    """Return a layout with equal axis scales and an arrow from the origin to `arrow_tip`."""
    tip_x, tip_y = arrow_tip.tolist()
    arrow = {"x": tip_x, "y": tip_y, "ax": 0, "ay": 0, "axref": "x", "ayref": "y", "text": ""}
    arrow |= {"arrowhead": 2, "arrowwidth": 2.5, "arrowcolor": TEXT_COLOR}
    return plots.build_layout(
        plots.build_axis(x_title), plots.build_axis(y_title, scaleanchor="x"), 340, annotations=[arrow]
    )


def _build_entropy_chart(voters: pl.DataFrame) -> Chart:
    """Plot the entropy of the voters' projections against the direction's angle from common ground."""
    sample = plots.downsample_rows(voters, _MAX_ENTROPY_VOTERS)
    angles = np.arange(-90, 91, 2)
    directions = np.array([np.cos(np.radians(angles)), np.sin(np.radians(angles))])
    entropies = compute_directional_entropy(sample.select("helpfulness", "polarity_1").to_numpy(), directions)
    hover_texts = [f"{angle}°: {entropy:.2f} bits" for angle, entropy in zip(angles, entropies, strict=True)]
    trace = plots.build_line_trace(angles, entropies, BLUE, 2.5) | {
        "hoverinfo": "text",
        "hovertext": hover_texts,
    }
    annotation = {
        "x": 0,
        "y": float(entropies[len(entropies) // 2]),
        "ax": 0,
        "ay": -60,
        "text": "Common ground",
        "arrowhead": 2,
        "arrowcolor": TEXT_COLOR,
        "font": {"color": TEXT_COLOR},
        "standoff": 3,
        "bgcolor": "white",
    }
    layout = plots.build_layout(
        plots.build_axis("Angle from common ground", dtick=45, ticksuffix="°", zeroline=False),
        plots.build_axis("Disagreement (entropy, in bits)", range=[-0.02, 1.05]),
        annotations=[annotation],
    )
    caption = "At 0 bits all voters lean the same way in that direction. At 1 bit they are evenly split."
    caption += plots.format_sample_note(len(sample), len(voters), "voters")
    return Chart("entropy", "Disagreement in each direction", caption, [trace], layout)


def _build_3d_chart(voters: pl.DataFrame, camp_names: CampNames) -> Chart:
    """Plot the voters by their first two polarities and their helpfulness."""
    sample = plots.downsample_rows(voters)
    column_by_axis = {"x": "polarity_1", "y": "polarity_2", "z": "helpfulness"}
    traces: list[PlotlySpec] = [
        {
            "type": "scatter3d",
            "hoverinfo": "skip",
            **{axis: plots.to_json_numbers(members[column]) for axis, column in column_by_axis.items()},
            "mode": "markers",
            "name": plots.format_label(name, 40),
            "marker": _build_3d_marker(style, len(sample)),
        }
        for name, style, members in iter_voter_series(sample, camp_names)
    ]
    traces += _build_3d_guides(sample.select(column_by_axis.values()).to_numpy())
    scene = {"aspectmode": "data", **{f"{axis}axis": {"visible": False} for axis in column_by_axis}}
    caption = "Drag to turn it. The arrow points toward common ground, and the circle spans two polarities."
    caption += plots.format_sample_note(len(sample), len(voters), "voters")
    return Chart(
        "voters_3d", "Voters in three dimensions", caption, traces, plots.build_layout({}, {}, scene=scene)
    )


def _build_3d_guides(points: Floats) -> list[PlotlySpec]:
    """Return the traces of a circle, two polarity axes and a vertical arrow, sized to `points` (n, 3)."""
    x, y, z = points.T
    radius = float(np.quantile(np.hypot(x, y), 0.98))
    height = max(1.25 * float(np.abs(z).max()), 0.7 * radius)
    angles = np.linspace(0, 2 * np.pi, 49)
    circle = np.column_stack([radius * np.cos(angles), radius * np.sin(angles), np.zeros_like(angles)])
    head_size = height / 30
    arrowhead = [
        point
        for x_sign, y_sign in ((1, 0), (0, 1), (-1, 0), (0, -1))
        for point in ((head_size * x_sign, head_size * y_sign, height - 3 * head_size), (0, 0, height))
    ]
    guides = [
        ("", GRID_COLOR, 4, circle),
        ("Polarity 1", GREY, 2, np.array([[-radius, 0, 0], [radius, 0, 0]])),
        ("Polarity 2", GREY, 2, np.array([[0, -radius, 0], [0, radius, 0]])),
        ("Common ground", TEXT_COLOR, 5, np.array([(0, 0, 0), (0, 0, height), *arrowhead])),
    ]
    return [
        {
            "type": "scatter3d",
            "hoverinfo": "skip",
            **dict(zip("xyz", map(plots.to_json_numbers, path.T), strict=True)),
            "mode": "lines+text",
            "showlegend": False,
            "line": {"color": color, "width": line_width},
            "text": ["", label],
            "textfont": {"color": TEXT_COLOR if color == TEXT_COLOR else MUTED_TEXT_COLOR},
        }
        for label, color, line_width, path in guides
    ]


def _build_3d_marker(style: plots.MarkerStyle, marker_count: int) -> PlotlySpec:
    """Convert `style` to a marker for a 3D chart, which has fewer symbols."""
    symbol = style.symbol if style.symbol in ("square", "diamond") else "circle"
    return {"color": style.color, "symbol": symbol, "size": 4 if marker_count <= 500 else 2.5}
