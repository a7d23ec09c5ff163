"""Scatter plots of voters and items, with polarity on the x axis and common ground on the y axis."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from troth.bridging.report.items import X_STATUS_LABELS, CampNames, ItemRow, format_approvals, get_item_text
from troth.core.formatting import format_count
from troth.reporting import plots
from troth.reporting.components import Chart, PlotlySpec
from troth.reporting.formatting import format_number
from troth.reporting.plots import BLUE, GREY, RED, TEXT_COLOR, VIOLET, MarkerStyle
from troth.reporting.tables import has_values

_IS_DISCOUNTED = pl.col("weight") < 0.5
_UNSAMPLED_ITEM_COUNT = 50  # top items that are always plotted, since readers look for them

_DARK_GREEN = "#00543c"  # colour-blind readers confuse a lighter green with the grey of undecided items
_POSITIVE_STYLE = MarkerStyle(_DARK_GREEN, "triangle-up")
_NEGATIVE_STYLE = MarkerStyle(RED, "triangle-down")
_NEUTRAL_STYLE = MarkerStyle(GREY)
_STATUS_STYLES = {
    "supported": _POSITIVE_STYLE,
    "divisive": MarkerStyle(VIOLET, "diamond"),
    "rejected": _NEGATIVE_STYLE,
    "undecided": _NEUTRAL_STYLE,
}
_X_STATUS_STYLES = {
    **dict(zip(X_STATUS_LABELS.values(), (_POSITIVE_STYLE, _NEGATIVE_STYLE, _NEUTRAL_STYLE), strict=True)),
    "no status": MarkerStyle(GREY, "square"),
}


class ScatterSeries(NamedTuple):
    """The rows that share one legend entry."""

    name: str
    style: MarkerStyle
    members: pl.DataFrame


def iter_voter_series(voters: pl.DataFrame, camp_names: CampNames) -> Iterator[ScatterSeries]:
    """Yield a series per camp, then one for voters in no camp and one for discounted voters, if any."""
    counted_voters = voters.filter(~_IS_DISCOUNTED)
    discounted_voters = voters.filter(_IS_DISCOUNTED)
    if has_values(voters, "camp"):
        sorted_voters = counted_voters.sort("camp", nulls_last=True, maintain_order=True)
        for (camp,), members in sorted_voters.group_by("camp", maintain_order=True):
            if camp is None:
                yield ScatterSeries("No camp", _NEUTRAL_STYLE, members)
            else:
                yield ScatterSeries(camp_names[camp], plots.get_marker_style(camp - 1), members)
    else:
        yield ScatterSeries("Voters", MarkerStyle(BLUE), counted_voters)
    if len(discounted_voters):
        yield ScatterSeries("Discounted", MarkerStyle(TEXT_COLOR, "x"), discounted_voters)


def iter_item_series(items: pl.DataFrame) -> Iterator[ScatterSeries]:
    """Yield a series per status on X if that is known, else per status, else one series of all items."""
    has_x_status = has_values(items, "x_status")
    if has_x_status:
        styles = _X_STATUS_STYLES
        category = pl.col("x_status").replace_strict(X_STATUS_LABELS, default="no status")
    elif has_values(items, "status"):
        styles = _STATUS_STYLES
        category = pl.col("status")
    else:
        styles = {"items": MarkerStyle(BLUE)}
        category = pl.lit("items")
    for name, style in styles.items():
        members = items.filter(category == name)
        if len(members):
            yield ScatterSeries(f"X: {name}" if has_x_status else name.capitalize(), style, members)


def build_voter_traces(
    voters: pl.DataFrame, x_column: str, y_column: str, camp_names: CampNames
) -> list[PlotlySpec]:
    """Return a trace per series. Hover text omits ids and vote counts, which would reveal a voter's camp."""
    traces = []
    for name, style, members in iter_voter_series(voters, camp_names):
        hover_texts = [plots.format_label(name, 40)] * len(members)
        traces.append(
            plots.build_scatter_trace(
                members[x_column], members[y_column], name, style, len(voters), hovertext=hover_texts
            )
        )
    return traces


def build_item_traces(
    items: pl.DataFrame, x_column: str, y_column: str, camp_names: CampNames
) -> list[PlotlySpec]:
    """Return a trace per series, with grey markers behind the others."""
    traces = []
    for name, style, members in iter_item_series(items):
        hover_texts = [_format_item_hover(item, camp_names) for item in members.iter_rows(named=True)]
        # Markers shrink as their count grows. Decided items are counted separately so that a few stand out.
        marker_count = len(members) if style in (_POSITIVE_STYLE, _NEGATIVE_STYLE) else len(items)
        trace = plots.build_scatter_trace(
            members[x_column], members[y_column], name, style, marker_count, hovertext=hover_texts
        )
        traces.append(trace | {"zorder": 0 if style.color == GREY else 1})
    return traces


def build_item_chart(items: pl.DataFrame, voters: pl.DataFrame, camp_names: CampNames) -> Chart | None:
    """Plot score against polarity or, without polarity, against the vote count if there are several items."""
    other_items = plots.downsample_rows(
        items.slice(_UNSAMPLED_ITEM_COUNT), plots.MAX_MARKERS - _UNSAMPLED_ITEM_COUNT
    )
    sample = pl.concat([items.head(_UNSAMPLED_ITEM_COUNT), other_items])
    if has_values(items, "polarity_1"):
        caption = (
            "The higher, the more common ground. Across is the side it leans to, beside the other items."
        )
        x_column = "polarity_1"
        x_axis = _build_polarity_axis(voters, camp_names)
    elif len(items) > 1:
        caption = "This result has no polarity, so items are spread by how many votes they have."
        x_column = "votes"
        x_axis = plots.build_axis("Votes", rangemode="tozero")
    else:
        return None
    if len(sample) < len(items):
        caption += (
            f" Shows the top {_UNSAMPLED_ITEM_COUNT} and an even sample: "
            f"{len(sample):,} of the {len(items):,} items."
        )
    layout = plots.build_layout(x_axis, plots.build_axis("Common ground (score)"), 420)
    return Chart("items", "Items", caption, build_item_traces(sample, x_column, "score", camp_names), layout)


def build_voter_chart(voters: pl.DataFrame, camp_names: CampNames) -> Chart | None:
    """Plot helpfulness, or else the vote count, against polarity. Return None if voters have no polarity."""
    if not has_values(voters, "polarity_1"):
        return None
    sample = plots.downsample_rows(voters)
    if has_values(voters, "helpfulness"):
        caption = "Voters who vote alike sit together. The higher, the more their votes follow common ground."
        y_column = "helpfulness"
        y_axis = plots.build_axis("Taste for common ground", rangemode="tozero")
    else:
        caption = (
            "Voters who vote alike are on the same side. The higher, the more votes they cast. "
            "Counts are rounded, and the busiest tenth are drawn level."
        )
        # An exact count, or the highest count, would identify a voter and so reveal their camp.
        vote_count = pl.col("votes")
        capped_count = vote_count.clip(upper_bound=vote_count.quantile(0.9).cast(pl.Int64))
        sample = sample.with_columns(capped_count.round_sig_figs(1))
        y_column = "votes"
        y_axis = plots.build_count_axis("Votes", sample["votes"])
    caption += plots.format_sample_note(len(sample), len(voters), "voters")
    layout = plots.build_layout(_build_polarity_axis(voters, camp_names), y_axis, 420)
    return Chart(
        "voters", "Voters", caption, build_voter_traces(sample, "polarity_1", y_column, camp_names), layout
    )


def _format_item_hover(item: ItemRow, camp_names: CampNames) -> str:
    """Format the item's text, score, vote count and approvals."""
    lines = []
    if item.get("score") is not None:
        lines.append(f"Score {format_number(item['score'])} from {format_count(item['votes'], 'vote')}")
    approvals = format_approvals(item, camp_names)
    if approvals:
        lines.append(f"Approval: {approvals}")
    return plots.format_hover_text(get_item_text(item), *lines)


def _build_polarity_axis(voters: pl.DataFrame, camp_names: CampNames) -> PlotlySpec:
    """Return an axis whose title names, at each end, the camp that contributes most to the axis.

    A camp's contribution is its size times its squared distance from the mean, so outliers count little.
    """
    polarity = pl.col("polarity_1")
    offsets = voters.select("camp", "polarity_1").drop_nulls().with_columns(polarity - polarity.mean())
    contributions = offsets.group_by("camp").agg(contribution=polarity.sum() * polarity.mean().abs())
    if len(contributions) < 2:
        return plots.build_axis("Polarity")
    camps = contributions.sort("contribution", "camp")["camp"]
    left_name, right_name = (plots.format_label(camp_names[camp], 24) for camp in (camps[0], camps[-1]))
    return plots.build_axis(f"← {left_name}\u2003\u2003Polarity\u2003\u2003{right_name} →")
