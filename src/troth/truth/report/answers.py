"""Charts and row selections of single-valued answers, for any such kind."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from troth.core.formatting import format_count
from troth.reporting import plots
from troth.reporting.claim_graph import ClaimGraph, GraphNode, build_graph_plot
from troth.reporting.components import Chart, PlotlySpec
from troth.reporting.formatting import format_number, truncate_text
from troth.reporting.plots import BLUE, ORANGE
from troth.reporting.tables import has_values
from troth.truth.diagnostics.active_learning import select_least_certain

if TYPE_CHECKING:
    from troth.truth.result import Resolution

_MAX_GRAPH_NODES = 24  # sources, and separately facts; with more, the edges cannot be followed
_LEAST_CERTAIN_COUNT = 200  # rows in the table of the least certain answers
# Above this many objects, computing the disagreement on each would take as long as fitting a fast method.
_MAX_DISAGREEMENT_OBJECTS = 200_000
_HISTOGRAM_EDGES = np.linspace(0, 1, 11)  # probabilities


def format_truncation_note(shown_count: int, total_count: int) -> str:
    """Return a sentence with a leading space if rows were omitted, and otherwise ""."""
    return f" Shows {shown_count:,} of {total_count:,}." if shown_count < total_count else ""


def get_object_facts(result: Resolution, objects: pl.Series) -> pl.DataFrame:
    """Return the facts of `objects`, in order of rank."""
    return result.facts.filter(pl.col("object").is_in(objects.implode()))


def select_least_certain_rows(result: Resolution) -> tuple[pl.DataFrame, str]:
    """Return the least certain answers and a caption. A large result with no uncertainty gives its ties."""
    answers = result.answers
    has_uncertainty = has_values(answers, "probability") or has_values(answers, "low")
    if has_uncertainty or len(answers) <= _MAX_DISAGREEMENT_OBJECTS:
        return select_least_certain(result, _LEAST_CERTAIN_COUNT), "The most doubtful first."
    tied_rows = answers["tied"].arg_true()
    shown = answers[tied_rows.head(_LEAST_CERTAIN_COUNT)]
    caption = "This method gives no probabilities, so these are its ties."
    return shown, caption + format_truncation_note(len(shown), len(tied_rows))


def build_certainty_chart(answers: pl.DataFrame) -> Chart | None:
    """Return a histogram of the answers' probabilities, stacked by whether they differ from the vote."""
    if not has_values(answers, "probability"):
        return None
    differs = (answers["value"] != answers["vote"]).fill_null(False)
    traces = []
    for name, color, pattern_shape, row_mask in (
        ("The rest", BLUE, "", ~differs),
        ("Differs from a plain vote", ORANGE, "/", differs),
    ):
        probabilities = answers["probability"].filter(row_mask).drop_nulls()
        if len(probabilities):
            traces.append(_build_histogram_trace(probabilities, name, color, pattern_shape))
    x_axis = plots.build_percent_axis("Probability that the answer is right", showgrid=False)
    layout = plots.build_layout(x_axis, plots.build_axis("Answers"), barmode="stack")
    layout["legend"]["traceorder"] = "normal"
    caption = "Each bar counts answers. The further right, the surer."
    return Chart("certainty", "How sure the answers are", caption, traces, layout)


def _build_histogram_trace(probabilities: pl.Series, name: str, color: str, pattern_shape: str) -> PlotlySpec:
    counts = np.histogram(probabilities.to_numpy().clip(0, 1), _HISTOGRAM_EDGES)[0].tolist()
    lower_edges = _HISTOGRAM_EDGES[:-1]
    pattern = {"shape": pattern_shape, "fgcolor": "white", "bgcolor": color, "size": 6, "solidity": 0.15}
    return {
        "type": "bar",
        "x": plots.to_json_numbers(lower_edges + 0.05),
        "y": counts,
        "width": 0.09,
        "name": name,
        "marker": {"color": color, "pattern": pattern},
        "hovertext": [
            f"{format_count(count, 'answer')} from {low:.0%} to {low + 0.1:.0%}"
            for count, low in zip(counts, lower_edges, strict=True)
        ],
        "hoverinfo": "text",
    }


def build_graph_chart(result: Resolution) -> Chart | None:
    """Return the bipartite graph of sources and facts, or None if it has too many nodes."""
    sources = result.sources
    if max(len(sources), len(result.facts)) > _MAX_GRAPH_NODES:
        return None
    facts = result.facts.sort("object", "rank", "value")
    source_indices = {source: index for index, source in enumerate(sources["source"])}
    fact_indices = {fact: index for index, fact in enumerate(facts.select("object", "value").rows())}
    edges = [
        (source_indices[source], fact_indices[object_id, value])
        for source, object_id, value in result.claims.select("source", "object", "value").rows()
    ]
    graph = ClaimGraph(
        _build_graph_nodes(sources["source"], sources["trust"]),
        _build_graph_nodes(facts["value"], facts["belief"]),
        [str(object_id) for object_id in facts["object"]],
        edges,
    )
    caption = "A line from a source to a fact is a claim. The darker, the more trusted or believed."
    return Chart("graph", "Who claims what", caption, *build_graph_plot(graph, reduce_crossings=True))


def _build_graph_nodes(names: pl.Series, scores: pl.Series) -> list[GraphNode]:
    """Return nodes shaded by score, from 0 (or the minimum, if it is negative) to the maximum."""
    min_score = min(0, *scores)
    score_range = (max(scores) - min_score) or 1
    return [
        GraphNode(
            truncate_text(name, 200),
            (score - min_score) / score_range,
            f"{scores.name.capitalize()} {format_number(score)}",
        )
        for name, score in zip(names, scores, strict=True)
    ]
