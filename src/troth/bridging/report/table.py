"""The report's searchable table of all items, whose rows expand to show each camp's votes."""

from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from troth.bridging.report.items import (
    CAMP_COUNT_COLUMNS,
    LIKES_APPROVAL_NOTE,
    X_STATUS_LABELS,
    CampNames,
    filter_items_by_id,
    sum_camp_votes,
)
from troth.bridging.status_scope import qualify_status_reasons
from troth.reporting.components import DataTable, RowDetails, Section
from troth.reporting.tables import get_numbered_columns, has_values

if TYPE_CHECKING:
    from troth.bridging.result import Ranking

_MAX_APPROVAL_COLUMNS = 7  # more would push the other columns off the page
_COLUMN_TITLES = {
    "pass_rate": "skip_rate",
    "x_status": "on_X",
    "x_core_status": "X_core_model",
    "core_status": "status_here",
}
# Each sentence is shown if its column has values.
_COLUMN_NOTES = {
    "core_status": "Status here is what the rules in X's guide give.",
    "low": "Low and High are the ends of the score's likely range.",
    "stability": "Stability is how often the status stands without a random fifth of the voters.",
    "polarity_1": "Polarity is the item's place across the map.",
}


def build_item_table_section(ranking: "Ranking", items: pl.DataFrame, camp_names: CampNames) -> Section:
    """Return the section with the table of `items`, which come from `build_report_items`."""
    notes = []
    details = None
    if camp_names:
        notes.append("Open a row for each camp's votes.")
        details = RowDetails(
            "item", partial(_build_row_details, ranking, items, camp_names), len(camp_names) + 1
        )
    if ranking.summary.get("likes_only"):
        notes.append(LIKES_APPROVAL_NOTE)
    notes += [note for column, note in _COLUMN_NOTES.items() if has_values(items, column)]
    text = (
        "Search the table, or click a heading to sort by it. "
        "Voters are not listed, since that would show their sides to anyone who is sent this page."
    )
    table = DataTable("Items", _select_display_columns(items, camp_names), " ".join(notes), details=details)
    return Section("Tables", text, [table])


def _select_display_columns(items: pl.DataFrame, camp_names: CampNames) -> pl.DataFrame:
    """Select, order and rename the columns that the table shows."""
    all_zero_columns = [name for name in ("pass_rate", "discounted") if not (items[name] > 0).any()]
    approval_columns = get_numbered_columns(items, "approval")[:_MAX_APPROVAL_COLUMNS]
    x_statuses = pl.col("^(x|x_core|core)_status$").cast(pl.String).replace(X_STATUS_LABELS)
    leading = items.select("^(place|item|text|score|low|high|status)$", x_statuses, *approval_columns)
    trailing = items.drop(
        *leading.columns, *all_zero_columns, "passes", "^(feed|approval)_.*$", CAMP_COUNT_COLUMNS
    )
    approval_titles = {
        f"approval_{camp}": f"{name} approval" if len(camp_names) > 1 else "approval"
        for camp, name in camp_names.items()
    }
    table = leading.hstack(trailing).with_columns(pl.col("^discounted$").round())
    return table.rename(approval_titles | _COLUMN_TITLES, strict=False)


def _build_row_details(
    ranking: "Ranking", items: pl.DataFrame, camp_names: CampNames, item_ids: pl.Series
) -> dict[str, pl.DataFrame]:
    """Return, for the items `item_ids`, the reasons for their statuses and each camp's vote counts."""
    reasons = pl.DataFrame({"item": ranking._params.item_ids, "reason": ranking._params.status_reasons})
    selected_items = filter_items_by_id(items, item_ids).join(
        filter_items_by_id(reasons, item_ids), "item", "left"
    )
    selected_items = selected_items.with_columns(qualify_status_reasons(ranking, selected_items["reason"]))
    camp_counts = pl.concat(
        selected_items.select(
            "item",
            pl.lit(name).alias("camp"),
            *(pl.col(f"{prefix}_{camp}").alias(prefix) for prefix in ("for", "against", "skipped")),
        )
        for camp, name in camp_names.items()
    )
    if ranking.summary.get("likes_only"):
        camp_counts = camp_counts.select("item", "camp", likes="for", seen_but_not_liked="skipped")
        if not camp_counts["seen_but_not_liked"].sum():
            camp_counts = camp_counts.drop("seen_but_not_liked")
    excluded_count = pl.col("votes") - sum_camp_votes()
    discounted_count = pl.col("discounted").round().cast(pl.Int64)
    explanation = pl.concat_str(
        pl.format("It is {}.", "status"),
        pl.col("reason").cast(pl.String),
        pl.when(excluded_count > 0).then(
            pl.format(
                "Not counted below, as neutral or from voters in no camp: {} of its votes.", excluded_count
            )
        ),
        pl.when(discounted_count > 0).then(
            pl.format("The score leaves out the weight of {} of its votes.", discounted_count)
        ),
        separator=" ",
        ignore_nulls=True,
    )
    explanations = selected_items.select("item", why=explanation).filter(pl.col("why") != "")
    return {"Why": explanations, "Votes": camp_counts}
