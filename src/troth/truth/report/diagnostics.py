"""The report's sections on agreement, on what to label next, and on which sources to drop."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from troth.core.formatting import format_count
from troth.io.writer import sanitize_for_spreadsheet
from troth.reporting import plots
from troth.reporting.components import Block, Chart, ChartGroup, DataTable, Section, Snippet
from troth.reporting.formatting import format_number, format_percent, truncate_text
from troth.truth.contested import CONTESTED_REVIEW_WARNING
from troth.truth.diagnostics.agreement import is_alpha_defined
from troth.truth.diagnostics.encoding import has_value_probabilities
from troth.truth.report.sources import select_most_active_sources

if TYPE_CHECKING:
    from troth.truth.result import Resolution

_MAX_CLAIMS = 500_000  # above this, the report omits the diagnostics that read every claim
_MAX_HEATMAP_SOURCES = 12  # more would make the labels unreadable
_NEXT_OBJECT_COUNT = 200  # rows in the list of objects to label
_MIN_LABEL_CLAIMS = 10  # a label with fewer claims is listed last, since its alpha is unreliable
_MEASURE_NAMES = {
    "alpha": "Krippendorff's alpha",
    "fleiss_kappa": "Fleiss' kappa",
    "raw": "Raw agreement",
}


def build_agreement_section(result: Resolution, min_label_count: int) -> Section:
    """Return the agreement overall, of each pair, and on each label if there are `min_label_count`."""
    subject = "Alpha and kappa are" if "fleiss_kappa" in result.agreement["measure"] else "Alpha is"
    measure_names = _MEASURE_NAMES
    raw_text = "Raw agreement is the share of pairs of claims that are exactly the same."
    if result.kind.coordinates:
        measure_names = _MEASURE_NAMES | {"raw": "Identical annotations"}
        raw_text = (
            f"Two sources' annotations of an object are identical only if all their {result.kind.name} have "
            "the same labels and coordinates. Alpha also credits partial overlap."
        )
    text = (
        f"{subject} 1 for perfect agreement and 0 for chance. {raw_text} "
        "Low and High are the ends of a 90% interval."
    )
    if not is_alpha_defined(result):
        return Section("Agreement", text, [])
    overall = result.agreement.rename({"value": "estimate"}).with_columns(
        pl.col("measure").replace(measure_names)
    )
    blocks: list[Block | None] = [
        DataTable("Within each slice" if "slice" in overall else "Overall", overall)
    ]
    if result.summary["claims"] <= _MAX_CLAIMS:
        if result.kind.supports_feature("label_agreement"):
            blocks.append(_build_label_agreement_table(result, min_label_count))
        if result.kind.supports_feature("pair_agreement"):
            blocks.append(_build_pair_agreement_chart(result))
    return Section("Agreement", text, [block for block in blocks if block is not None])


def build_next_objects_section(result: Resolution) -> Section:
    """Return the objects with the highest expected gain, also as a file, and the forecast of accuracy."""
    title = "What to label next"
    text = "One more claim is worth most on these objects."
    if result.summary["claims"] > _MAX_CLAIMS:
        return Section(title, text, [])
    table = result.doubtful(_NEXT_OBJECT_COUNT).select(
        "object", "claims", pl.col("gain").round_sig_figs(4), pl.col("^ask_.$").cast(pl.String)
    )
    if table.is_empty():
        return Section(title, text, [])
    notes = []
    if table["gain"].count():
        notes.append("Gain is how much surer each further claim should make the answer.")
    if table["ask_1"].count():
        notes.append("The sources to ask are the best that have not spoken on the object.")
    blocks: list[Block] = []
    if has_value_probabilities(result):
        blocks.append(ChartGroup([_build_forecast_chart(result)]))
    csv_text = sanitize_for_spreadsheet(table.drop("claims")).write_csv()
    blocks.append(DataTable("Most worth another claim", table, " ".join(notes)))
    blocks.append(Snippet("The list as a file", csv_text, "next.csv"))
    return Section(title, text, blocks)


def build_source_review_section(review: pl.DataFrame | None, has_truth: bool, is_contested: bool) -> Section:
    """Present the table of `review_sources_for_summary`. `has_truth` says how it was scored."""
    title = "Which sources to drop"
    text = (
        "Without a source, Changed answers would differ and Alone would have no claim. Worth is what the "
        f"answers would lose, going by {'the true values' if has_truth else 'the result itself'}."
    )
    if review is None:
        return Section(title, text, [])
    table_title = "The least useful for each claim first"
    if is_contested and not has_truth:
        text = f"{CONTESTED_REVIEW_WARNING} {text}"
        table_title += ", if the answers are right"
    if "skill" in review:
        text += " Skill is its agreement with the others' answers: 0 for chance and 1 at best."
    table = review.with_columns(pl.col("copies").cast(pl.String))
    return Section(title, text, [DataTable(table_title, table)])


def _build_label_agreement_table(result: Resolution, min_label_count: int) -> DataTable | None:
    labels = result.label_agreement()
    if len(labels) < min_label_count:
        return None
    text = "The least agreed first, but for rare ones. Their instructions may need work. "
    labels = labels.sort(pl.col("claims") < _MIN_LABEL_CLAIMS, "alpha", "value", nulls_last=True)
    if not result.kind.coordinates:
        text += "Raw is the chance that a second source gives the label when one has."
        return DataTable("On each label", labels, text)
    text += (
        "This table ignores positions. Uses counts a label once for each source and object, however many "
        f"{result.kind.name} have it. Confirmed is the chance that a second source uses it there too."
    )
    return DataTable("On each label", labels.rename({"claims": "uses", "raw": "confirmed"}), text)


def _build_pair_agreement_chart(result: Resolution) -> ChartGroup | None:
    """Return a heatmap of alpha among the most active sources, if at least two pairs have an interval."""
    sources = select_most_active_sources(result.sources, _MAX_HEATMAP_SOURCES)["source"].to_list()
    pairs = result.pair_agreement(sources).drop_nulls("low")
    if len(pairs) < 2:
        return None
    alphas = np.full((len(sources), len(sources)), np.nan)
    hover_texts = [[""] * len(sources) for _ in sources]
    for source, other, shared_count, alpha in pairs.select("source", "other", "shared", "alpha").rows():
        hover_text = plots.format_hover_text(
            f"{truncate_text(source, 90)} and {truncate_text(other, 90)}",
            f"Alpha {format_number(alpha)} on {format_count(shared_count, 'object')}",
        )
        source_index = sources.index(source)
        other_index = sources.index(other)
        for row, column in (source_index, other_index), (other_index, source_index):
            alphas[row, column] = alpha
            hover_texts[row][column] = hover_text
    caption = "The darker a square, the higher the alpha of two sources. A pale row agrees with nobody."
    if len(sources) < len(result.sources):
        caption += f" Shows the {len(sources)} that made the most claims."
    trace = plots.build_heatmap_trace(alphas.tolist(), hover_texts, show_percentages=False)
    layout = plots.build_heatmap_layout(sources)
    return ChartGroup([Chart("agreement", "Who agrees with whom", caption, [trace], layout)])


def _build_forecast_chart(result: Resolution) -> Chart:
    forecast = result.forecast()
    if forecast["accuracy"].count():
        column = "accuracy"
        title = "Accuracy"
        template = "Expect {} to be right"
    else:
        column = "rise"
        title = "Rise in accuracy"
        template = "Expect {} more of the answers to be right"
    hover_texts = [
        plots.format_hover_text(
            format_count(claim_count, "more claim"), template.format(format_percent(share))
        )
        for claim_count, share in forecast.select("claims", column).rows()
    ]
    trace = plots.build_curve_trace(
        forecast["claims"], forecast[column], "", plots.get_marker_style(0), hover_texts
    )
    layout = plots.build_layout(
        plots.build_axis("Further claims"), plots.build_axis(title, tickformat=".1%"), 300
    )
    caption = "Stop where the curve flattens. It cannot see an error that all sources share."
    return Chart("forecast", f"{title} to expect", caption, [trace], layout)
