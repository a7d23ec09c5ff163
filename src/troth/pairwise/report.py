"""Builds the HTML report of a leaderboard."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from troth.core.formatting import format_count
from troth.pairwise.findings import (
    build_findings,
    build_leaderboard_headline,
    build_warnings,
    describe_comparisons,
    format_outcome_counts,
    format_rank_range,
)
from troth.pairwise.methods.registry import METHODS
from troth.pairwise.next_pairs import select_next_pairs
from troth.pairwise.parameters import LeaderboardParams
from troth.pairwise.unreliable_judges import (
    LOW_TRUST_THRESHOLD,
    build_unreliable_judge_table,
    has_judge_trust,
)
from troth.reporting import plots
from troth.reporting.components import (
    Block,
    Chart,
    ChartGroup,
    DataTable,
    EntryList,
    ListEntry,
    Report,
    ScoreGauge,
    Section,
)
from troth.reporting.formatting import format_number, format_percent, truncate_text
from troth.reporting.tables import build_tables_section

if TYPE_CHECKING:
    from troth.pairwise.result import Leaderboard

_MAX_LISTED_ITEMS = 20  # in the first section; the table at the end has the others
_MAX_HEATMAP_ITEMS = 8  # rows and columns of win probabilities, which must stay legible
_NEXT_PAIR_COUNT = 10
_TABLE_DESCRIPTIONS = {
    "items": "Scores are log-odds with a mean of 0. Low and high are the ends of the 95% interval.",
    "sources": "A row for each judge. Trust is 1 for a careful judge, and 0 for one whose verdicts say "
    "nothing about the items. A side bias above 0 favours the left. "
    "Left, right, ties and both bad count its verdicts, and agreement is the share "
    "of the first two that went to the item with the higher score.",
    "covariates": "An answer with twice the amount gains a third of the effect, in log-odds. "
    "Low and high are the ends of the 95% interval.",
}


def build_leaderboard_report(board: "Leaderboard") -> Report:
    """Return the report's content: the findings, four sections and the tables."""
    # `weight` is the model's slope, which the verdicts of a judge who always picks one side do not identify.
    tables = {**board.tables, "sources": board.sources.drop("weight")}
    sections = [
        _build_order_section(board),
        _build_head_to_head_section(board),
        _build_judge_section(board),
        _build_next_pairs_section(board),
        build_tables_section(tables, _TABLE_DESCRIPTIONS),
    ]
    return Report(
        "Leaderboard",
        build_leaderboard_headline(board),
        f"From {describe_comparisons(board.summary)}.",
        build_findings(board),
        sections,
        build_warnings(board),
        board.items,
        {"How it works": METHODS[board.summary["method"]].description},
    )


def _build_order_section(board: "Leaderboard") -> Section:
    """List the top items, with their intervals drawn on a common axis."""
    top_items = board.items.head(_MAX_LISTED_ITEMS)
    axis_min = float(top_items["low"].to_numpy().min())
    axis_max = float(top_items["high"].to_numpy().max())
    entries = []
    for item in top_items.iter_rows(named=True):
        positions = ((item[column] - axis_min) / (axis_max - axis_min) for column in ("score", "low", "high"))
        interval = f"({format_number(item['low'])} to {format_number(item['high'])})"
        gauge = ScoreGauge(format_number(item["score"]), interval, *positions)
        group_prefix = f"Group {item['group']:,}. " if board.summary["groups"] > 1 else ""
        note = f"{group_prefix}{format_rank_range(item).capitalize()}; {format_outcome_counts(item)}."
        entries.append(ListEntry(str(item["rank"]), truncate_text(item["item"]), note, gauge=gauge))
    text = (
        "Each score has its 95% interval. An item could hold any rank in its range: "
        "it is not clearly above or below the items that would change places with it."
    )
    if len(top_items) < len(board.items):
        text += f" These are the first {len(top_items)} of {len(board.items):,} items."
    return Section("The order", text, [EntryList(entries)])


def _build_head_to_head_section(board: "Leaderboard") -> Section:
    """Draw a heatmap of win probabilities, which is empty on the diagonal and between groups."""
    params = LeaderboardParams.from_model(board.model)
    top_items = board.items.head(_MAX_HEATMAP_ITEMS)
    names = top_items["item"].to_list()
    groups = top_items["group"]
    item_indices = params.get_item_indices(top_items["item"])
    cell_values = []
    cell_texts = []
    for row, name in enumerate(names):
        probabilities, _ = params.compute_win_probabilities(
            np.full(len(names), item_indices[row]), item_indices
        )
        row_values = [
            probability if column != row and groups[column] == groups[row] else None
            for column, probability in enumerate(probabilities)
        ]
        cell_values.append(row_values)
        cell_texts.append(
            [
                ""
                if probability is None
                else plots.format_hover_text(name, f"against {opponent}: {format_percent(probability)}")
                for opponent, probability in zip(names, row_values, strict=True)
            ]
        )
    caption = (
        "The chance that a careful judge prefers the row's item to the column's, with a tie as half. "
        "It is estimated from all comparisons, so the two need not have met."
    )
    chart = Chart(
        "chances",
        f"Win chances among the first {len(names)}",
        caption,
        [plots.build_heatmap_trace(cell_values, cell_texts, True)],
        plots.build_heatmap_layout(names),
    )
    return Section("Head to head", "", [ChartGroup([chart])])


def _build_judge_section(board: "Leaderboard") -> Section:
    """List any unreliable judges, and plot trust against side bias if both were fitted."""
    blocks: list[Block] = []
    unreliable_judges = build_unreliable_judge_table(board)
    text = (
        "A judge favours a side if the side predicts its verdicts better than the scores do. "
        "Agreement is the share of its left and right verdicts that went to the higher item."
    )
    if has_judge_trust(board):
        text = f"These have a trust under {LOW_TRUST_THRESHOLD} or favour one side. {text}"
    else:
        unreliable_judges = unreliable_judges.drop("trust")
    if len(unreliable_judges):
        blocks.append(DataTable("Judges to distrust", unreliable_judges, text))
    if has_judge_trust(board):
        blocks.append(ChartGroup([_build_judge_chart(board.sources.drop_nulls("source"))]))
    return Section("Judges", "", blocks)


def _build_judge_chart(judges: pl.DataFrame) -> Chart:
    plotted_judges = plots.downsample_rows(judges)
    hover_texts = [
        plots.format_hover_text(
            judge["source"],
            f"Trust {format_number(judge['trust'])}, side bias {format_number(judge['side_bias'])}",
            f"{format_count(judge['comparisons'], 'comparison')}: {judge['left']:,} left, "
            f"{judge['right']:,} right",
        )
        for judge in plotted_judges.iter_rows(named=True)
    ]
    trace = plots.build_scatter_trace(
        plotted_judges["side_bias"],
        plotted_judges["trust"],
        "Judges",
        plots.get_marker_style(0),
        len(plotted_judges),
        hovertext=hover_texts,
    )
    # Both axes include their reference values. Otherwise negligible differences would fill the chart.
    x_axis = plots.build_axis("Side bias (above 0 favours the left)", autorangeoptions={"include": [-1, 1]})
    y_axis = plots.build_axis("Trust", autorangeoptions={"include": [-0.1, 1.2]})
    caption = (
        "A careful judge has a trust near 1. At 0 a judge's verdicts do not follow the scores, and below 0 "
        "they oppose them. A judge with few comparisons is taken to be much like the rest."
    ) + plots.format_sample_note(len(plotted_judges), len(judges), "judges")
    layout = plots.build_layout(x_axis, y_axis, showlegend=False)
    return Chart("judges", "Trust and side bias", caption, [trace], layout)


def _build_next_pairs_section(board: "Leaderboard") -> Section:
    """List the pairs for which one more comparison is most informative."""
    pairs = select_next_pairs(board, _NEXT_PAIR_COUNT).select(pl.col("left", "right").cast(pl.String))
    text = "Ordered by how likely the two are to be in the wrong order, and how much one verdict would tell."
    if board.summary["groups"] > 1:
        text += " Pairs that would join the groups come first."
    table = DataTable("Pairs where a verdict is worth most", pairs, text)
    return Section("What to compare next", "", [table])
