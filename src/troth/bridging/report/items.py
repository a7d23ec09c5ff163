"""Selects and formats items for the report of a ranking.

Unless noted, `items` is the table from `build_report_items`, and `item` is one of its rows as a mapping.
"""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from troth.bridging.camp_labels import LABEL_MODEL_COLUMN
from troth.core.formatting import format_count
from troth.reporting.components import EntryList, ListEntry, ScoreGauge, ShareBar, TextLine
from troth.reporting.formatting import (
    choose_word_form,
    format_list,
    format_number,
    format_percent,
    truncate_labels_uniquely,
    truncate_text,
)
from troth.reporting.plots import get_marker_style
from troth.reporting.tables import get_numbered_columns, has_values

if TYPE_CHECKING:
    from troth.bridging.result import Ranking

ItemRow = Mapping[str, Any]
CampNames = Mapping[int, str]  # display name by camp number

CAMP_COUNT_COLUMNS = "^(for|against|skipped)_[0-9]+$"
MAX_APPROVAL_BARS = 12  # camps shown in one list entry
MAX_CAMPS_IN_SENTENCE = 4  # with more camps, a sentence gives only the range
_MAX_SIMILAR_ITEMS = 4  # near-duplicates quoted under one list entry
_APPROVAL_PRIOR_VOTES = 4  # pseudo-votes that shrink a camp's approval toward 0.5

LIKES_APPROVAL_NOTE = (
    "Approval is an estimate of the share that liked the item, among a camp's members who saw it. "
    "The camp's most liked item is taken as 100%."
)
X_STATUS_LABELS = {
    "CURRENTLY_RATED_HELPFUL": "helpful",
    "CURRENTLY_RATED_NOT_HELPFUL": "not helpful",
    "NEEDS_MORE_RATINGS": "needs more ratings",
}


def get_camp_names(ranking: "Ranking") -> CampNames:
    """Return a distinct display name for each camp. User-supplied groups keep their own names."""
    camp_numbers = ranking.camps["camp"].to_list()
    if "groups" not in ranking.summary:
        return {camp: f"Camp {camp}" if len(camp_numbers) > 1 else "All" for camp in camp_numbers}
    names = [
        f"Group {name}" if len(name) < 2 or name.isdecimal() else name
        for name in truncate_labels_uniquely(ranking.camps["label"], 24)
    ]
    if len(set(names)) < len(names):  # the labels differ only in whitespace, which HTML collapses
        names = [f"{name} ({camp})" for camp, name in zip(camp_numbers, names, strict=True)]
    return dict(zip(camp_numbers, names, strict=True))


def format_label_origin(row: Mapping[str, Any]) -> str:
    """Say that a language model made the label in a row of `camps` or `axes`, or return "" if none did."""
    model = row.get(LABEL_MODEL_COLUMN)
    return f"Name made by a language model ({truncate_text(model, 40)}), and not checked." if model else ""


def get_camp_noun(summary: Mapping[str, Any]) -> str:
    """Return "group" if the user supplied the camps, otherwise "camp"."""
    return "group" if "groups" in summary else "camp"


def build_report_items(ranking: "Ranking") -> pl.DataFrame:
    """Return `ranking.items` with the columns that the report adds.

    These are `place`, the rank from 1 with ties sharing the lowest; `stability`, if it was estimated;
    and the counts `for_N`, `against_N` and `skipped_N` for each camp N.
    """
    camp_count = len(ranking.camps)
    padding_columns = [f"approval_{camp}" for camp in (1, 2) if camp > camp_count]
    rank_at_new_score = pl.when(pl.col("score").ne_missing(pl.col("score").shift())).then(pl.row_index() + 1)
    rank = rank_at_new_score.forward_fill().fill_null(1).alias("place")
    items = ranking.items.select(rank, "item", "^text$", pl.exclude("item", "text", *padding_columns))
    if "stability" in ranking.extras:
        items = items.join(ranking.extras["stability"], on="item", how="left", maintain_order="left")
    return items.with_columns(
        ranking.counts[column].gather_every(camp_count, camp_index).alias(f"{prefix}_{camp_index + 1}")
        for prefix, column in {"for": "votes_for", "against": "votes_against", "skipped": "passes"}.items()
        for camp_index in range(camp_count)
    )


def sum_camp_votes() -> pl.Expr:
    """Return an expression for an item's number of votes for or against, over all camps."""
    return pl.sum_horizontal("^(for|against)_[0-9]+$")


def has_graded_votes(items: pl.DataFrame) -> bool:
    """Return whether approval is a mean of graded votes, so that it differs from the share of up votes."""
    for camp, up_counts in enumerate(items.select("^for_[0-9]+$"), 1):
        implied_up_counts = items[f"approval_{camp}"] * (up_counts + items[f"against_{camp}"])
        if ((implied_up_counts - up_counts).abs() > 0.01).any():
            return True
    return False


def get_item_text(item: ItemRow) -> str:
    """Return the item's text or, if it has none, its id. A numeric id is prefixed with "Item"."""
    item_id = str(item["item"])
    return str(item.get("text") or (f"Item {item_id}" if item_id.isdecimal() else item_id))


def format_inline_name(camp_name: str) -> str:
    """Return a camp's name for use inside a sentence: "camp 2" for "Camp 2", and a proper name unchanged."""
    is_generic = re.fullmatch(r"(Camp|Group) (\d+|.)", camp_name)
    return camp_name[0].lower() + camp_name[1:] if is_generic else camp_name


def format_approvals(item: ItemRow, camp_names: CampNames) -> str:
    """Format the camps' approval of `item`, as in "91% in camp 1 and 40% in camp 2"."""
    approvals = [(approval, camp) for camp, approval in _get_approvals(item).items() if approval is not None]
    if len(camp_names) == 1:
        return "".join(format_percent(approval) for approval, _ in approvals)
    phrases = {
        camp: f"{format_percent(approval)} in {format_inline_name(camp_names[camp])}"
        for approval, camp in approvals
    }
    if len(approvals) > MAX_CAMPS_IN_SENTENCE:
        return f"from {phrases[min(approvals)[1]]} to {phrases[max(approvals)[1]]}"
    return format_list(phrases.values())


def select_divisive_items(items: pl.DataFrame, max_count: int, likes_only: bool) -> pl.DataFrame:
    """Return up to `max_count` items with the largest range of approval over the camps.

    The candidates have the status "divisive" or, if the method gives no statuses, camps on both sides of 0.5.
    """
    approval_columns = get_numbered_columns(items, "approval")
    if len(approval_columns) < 2:
        return items.clear()
    if likes_only:  # the absence of likes from a camp is evidence too
        vote_counts = [sum_camp_votes()] * len(approval_columns)
    else:
        vote_counts = [
            pl.sum_horizontal(f"^(for|against)_{column.removeprefix('approval_')}$")
            for column in approval_columns
        ]
    # Without shrinkage, a handful of votes would often split 100% to 0% by chance.
    margins = [
        (pl.col(column) - 0.5) * vote_count / (vote_count + _APPROVAL_PRIOR_VOTES)
        for column, vote_count in zip(approval_columns, vote_counts, strict=True)
    ]
    max_margin = pl.max_horizontal(margins)
    min_margin = pl.min_horizontal(margins)
    is_divisive = (
        pl.col("status") == "divisive" if has_values(items, "status") else (max_margin > 0) & (min_margin < 0)
    )
    return select_top_items(items, pl.when(is_divisive).then(max_margin - min_margin), max_count)


def select_top_items(items: pl.DataFrame, sort_key: pl.Expr, max_count: int) -> pl.DataFrame:
    """Return up to `max_count` rows with the largest non-null `sort_key`. Ties go to the earlier row.

    The full table is neither sorted nor copied, since it may have millions of texts.
    """
    keys = items.select(key=sort_key).with_row_index().drop_nulls()
    top_keys = keys.top_k(max_count, by=["key", "index"], reverse=[False, True])
    return items[top_keys.sort("key", "index", descending=[True, False])["index"]]


def filter_items_by_id(items: pl.DataFrame, item_ids: pl.Series) -> pl.DataFrame:
    return items.filter(pl.col("item").is_in(item_ids.implode()))


def build_entry_list(
    selected_items: pl.DataFrame,
    clusters: Sequence[Sequence[int]],
    items: pl.DataFrame,
    camp_names: CampNames,
    likes_only: bool,
) -> EntryList:
    """Return one entry per cluster of row indices in `selected_items`, headed by the cluster's first item.

    The gauges span the scores of all `items`, and the intervals of the selected ones.
    """
    bounds = (
        pl.concat([items["score"], selected_items["low"], selected_items["high"]]).drop_nulls().to_numpy()
    )
    min_score = float(bounds.min())
    score_range = float(bounds.max() - bounds.min()) or 1.0
    rows = selected_items.to_dicts()
    entries = []
    for cluster in clusters:
        item, *similar_items = (rows[row_index] for row_index in cluster)
        entries.append(
            ListEntry(
                f"{item['place']:,}",
                truncate_text(get_item_text(item), 500),
                _format_item_note(item, likes_only),
                item["status"],
                _build_score_gauge(item, min_score, score_range),
                _build_approval_bars(item, camp_names, likes_only),
                _list_similar_items(similar_items),
            )
        )
    return EntryList(entries)


def _get_approvals(item: ItemRow) -> dict[int, float | None]:
    """Return each camp's approval of `item`, by camp number."""
    prefix = "approval_"
    return {int(name.removeprefix(prefix)): value for name, value in item.items() if name.startswith(prefix)}


def _list_similar_items(similar_items: Sequence[ItemRow]) -> list[TextLine]:
    """Quote the first `_MAX_SIMILAR_ITEMS` items, and give only the ranks of the others."""
    lines = [
        TextLine(truncate_text(get_item_text(item), 200), f"place {item['place']:,}")
        for item in similar_items[:_MAX_SIMILAR_ITEMS]
    ]
    ranks = [f"{item['place']:,}" for item in similar_items[_MAX_SIMILAR_ITEMS:]]
    if ranks:
        noun = choose_word_form(len(ranks), "place", "places")
        lines.append(TextLine(f"Also {noun} {format_list(ranks, len(ranks))}."))
    return lines


def _format_item_note(item: ItemRow, likes_only: bool) -> str:
    """Format the item's counts, its status on X and its id, omitting those that do not apply."""
    parts = [format_count(item["votes"], "like" if likes_only else "vote")]
    if item["passes"]:
        parts.append(f"{item['passes']:,} {'more saw it' if likes_only else 'skipped it'}")
    if item["discounted"] >= 1:
        parts.append(f"{item['discounted']:,.0f} discounted")
    if item.get("core_status"):
        parts.append(f"here: {X_STATUS_LABELS[item['core_status']]}")
    if item.get("x_status"):
        parts.append(f"on X: {X_STATUS_LABELS.get(item['x_status'], truncate_text(item['x_status']))}")
    if item.get("text"):
        parts.append(f"item {truncate_text(item['item'], 30)}")
    return " · ".join(parts)


def _build_score_gauge(item: ItemRow, min_score: float, score_range: float) -> ScoreGauge | None:
    """Return the item's score and interval as fractions of `score_range`, or None if it has no score."""
    score = item["score"]
    if score is None:
        return None
    if item["low"] is None:
        low = score
        high = score
        interval_text = ""
    else:
        low = item["low"]
        high = item["high"]
        interval_text = f"({format_number(round(low, 2))} to {format_number(round(high, 2))})"
    positions = ((value - min_score) / score_range for value in (score, low, high))
    return ScoreGauge(format_number(round(score, 2)), interval_text, *positions)


def _build_approval_bars(item: ItemRow, camp_names: CampNames, likes_only: bool) -> list[ShareBar]:
    """Return a bar with the approval and vote count of each of the first `MAX_APPROVAL_BARS` camps."""
    bars = []
    for camp, approval in list(_get_approvals(item).items())[:MAX_APPROVAL_BARS]:
        vote_count = item[f"for_{camp}"] + item[f"against_{camp}"]
        note = format_count(vote_count, "like") if likes_only else f"of {vote_count:,}"
        bars.append(ShareBar(camp_names[camp], approval, get_marker_style(camp - 1).color, note))
    return bars
