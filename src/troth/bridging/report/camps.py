"""The report's section on camps, which lists each camp's representative items as Polis does.

See Small et al. (2021).
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from troth.bridging.methods.bridge.parts import mark_item_camps
from troth.bridging.methods.bridge.statuses import compute_required_lead
from troth.bridging.report.deduplication import cluster_similar_items
from troth.bridging.report.items import (
    CampNames,
    ItemRow,
    format_label_origin,
    get_item_text,
    select_top_items,
)
from troth.core.arrays import Bools, Floats, Ints
from troth.core.formatting import format_count
from troth.reporting.components import Card, CardGroup, Section, TextLine
from troth.reporting.formatting import format_percent, truncate_text
from troth.reporting.plots import get_marker_style
from troth.reporting.tables import has_values

if TYPE_CHECKING:
    from troth.bridging.result import Ranking

FEED_LIST_TITLE = "The top of its feed"

_ITEMS_PER_LIST = 3
_CANDIDATES_PER_LIST = 4 * _ITEMS_PER_LIST  # some candidates are merged as near-duplicates
_MAX_COMPARED_ITEMS = 20_000  # items with most votes; the others have too few to distinguish camps
_DIFFERENCE_Z_SCORE = 2.5  # standard errors subtracted from a difference of proportions
_MAX_TEXT_LENGTH = 240  # characters of an item's text on a card


class CampContrast(NamedTuple):
    """The votes on one side of each item, in one camp and in all the others. Shapes are (n_items,)."""

    camp_successes: Floats  # votes on that side
    camp_trials: Floats  # votes on either side
    other_successes: Floats
    other_trials: Floats


def build_camps_section(
    ranking: "Ranking", items: pl.DataFrame, camp_names: CampNames, camp_parts: Ints
) -> Section:
    """Return a card for each camp, or an empty section if there are fewer than two camps.

    `camp_parts` has the index of each camp's part of the forum. A card covers only the camps and items there.
    """
    has_given_groups = "groups" in ranking.summary
    likes_only = ranking.summary.get("likes_only", False)
    title = "Groups" if has_given_groups else "Camps"
    if len(camp_names) < 2:
        return Section(title, "", [])
    text = (
        "The groups that were given."
        if has_given_groups
        else "Voters who vote alike, found from the votes alone."
    )
    if camp_parts.any():
        text += " Each camp is compared only with those in the same part of the forum."
    if not likes_only:
        text += " “It alone” means that the camp is clearly on that side, and no other leans that way."
    text += " A feed ranks the items by that side's own taste together with common ground."

    part_items = _split_items_by_part(items, camp_parts)
    part_counts = [
        _count_part_votes(part_items[part], ranking.camps["voters"], camp_parts == part, likes_only)
        for part in range(len(part_items))
    ]
    camp_weights = ranking.summary.get("say")
    cards = []
    for camp_index, camp in enumerate(ranking.camps.iter_rows(named=True)):
        part = int(camp_parts[camp_index])
        index_in_part = int((camp_parts[:camp_index] == part).sum())
        lists = _list_representative_items(*part_counts[part], index_in_part, likes_only)
        feed_column = f"feed_{camp['camp']}"
        if has_values(items, feed_column):
            feed_items = select_top_items(part_items[part], pl.col(feed_column), _ITEMS_PER_LIST).to_dicts()
            lists[FEED_LIST_TITLE] = [
                TextLine(truncate_text(get_item_text(item), _MAX_TEXT_LENGTH)) for item in feed_items
            ]
        weight_text = f" · {format_percent(camp_weights[camp_index])} of the weight" if camp_weights else ""
        label_text = f": {truncate_text(camp['label'], 60)}" if camp["label"] and not has_given_groups else ""
        cards.append(
            Card(
                camp_names[camp["camp"]] + label_text,
                f"{format_count(camp['voters'], 'voter')}, {format_percent(camp['share'])}{weight_text}",
                get_marker_style(camp_index).color,
                camp["share"],
                format_label_origin(camp),
                lists,
            )
        )
    return Section(title, text, [CardGroup(cards)])


def _split_items_by_part(items: pl.DataFrame, camp_parts: Ints) -> list[pl.DataFrame]:
    """Return the rows of `items` that belong to each part of the forum."""
    if not camp_parts.any():
        return [items]
    vote_counts = items.select("^for_[0-9]+$").to_numpy() + items.select("^against_[0-9]+$").to_numpy()
    is_item_camp = mark_item_camps(vote_counts, camp_parts)
    return [items.filter(is_item_camp[:, camp_parts == part][:, 0]) for part in range(camp_parts.max() + 1)]


def _count_part_votes(
    items: pl.DataFrame, camp_sizes: pl.Series, camp_mask: Bools, likes_only: bool
) -> tuple[pl.DataFrame, Floats, Floats]:
    """Return the most voted `items`, and the votes for and against them in each camp of `camp_mask`."""
    compared_items = select_top_items(items, pl.col("votes"), _MAX_COMPARED_ITEMS)
    up_counts = compared_items.select("^for_[0-9]+$").to_numpy().astype(float)
    if likes_only:  # every member who did not like the item counts against it
        down_counts = camp_sizes.to_numpy() - up_counts
    else:
        down_counts = compared_items.select("^against_[0-9]+$").to_numpy().astype(float)
    return compared_items, up_counts[:, camp_mask], down_counts[:, camp_mask]


def _list_representative_items(
    items: pl.DataFrame, up_counts: Floats, down_counts: Floats, camp_index: int, likes_only: bool
) -> dict[str, list[TextLine]]:
    """Return, by title, the items that only this camp supports and those that only it rejects.

    The counts have shape (n_items, n_camps). A camp that lies between others may have no such item, and then
    gets the items on which it differs most from the others.
    """
    if likes_only:
        sides = [("likes", "liked it", up_counts, down_counts)]
    else:
        sides = [
            ("votes for", "for", up_counts, down_counts),
            ("votes against", "against", down_counts, up_counts),
        ]
    is_other_camp = np.arange(up_counts.shape[1]) != camp_index
    lists = {}
    for verb, side_label, successes, failures in sides:
        trials = successes + failures
        contrast = CampContrast(
            camp_successes=successes[:, camp_index],
            camp_trials=trials[:, camp_index],
            other_successes=successes[:, is_other_camp].sum(axis=1),
            other_trials=trials[:, is_other_camp].sum(axis=1),
        )
        lower_bounds = compute_difference_lower_bound(contrast)
        is_significant = successes - failures > compute_required_lead(trials)
        # An item is not exclusive if another camp has a majority on the same side, even of a few votes.
        has_no_other_majority = (successes <= failures)[:, is_other_camp].all(axis=1)
        is_exclusive = is_significant[:, camp_index] & has_no_other_majority & (not likes_only)
        title = f"It alone {verb}"
        row_indices = _select_distinct_rows(items, lower_bounds * is_exclusive)
        if not row_indices:
            title = f"It {verb} more often than the others"
            row_indices = _select_distinct_rows(items, lower_bounds)
        lists[title] = [
            _format_contrast(items.row(row_index, named=True), side_label, contrast, row_index)
            for row_index in row_indices
        ]
    return lists


def compute_difference_lower_bound(contrast: CampContrast) -> Floats:
    """Return the Agresti-Caffo lower bound on the camp's proportion minus the others', or 0 without votes."""
    camp_share = (contrast.camp_successes + 1) / (contrast.camp_trials + 2)
    other_share = (contrast.other_successes + 1) / (contrast.other_trials + 2)
    standard_error = np.sqrt(
        camp_share * (1 - camp_share) / (contrast.camp_trials + 2)
        + other_share * (1 - other_share) / (contrast.other_trials + 2)
    )
    lower_bound: Floats = camp_share - other_share - _DIFFERENCE_Z_SCORE * standard_error
    return lower_bound * (contrast.camp_trials > 0) * (contrast.other_trials > 0)


def _select_distinct_rows(items: pl.DataFrame, sort_keys: Floats) -> list[int]:
    """Return up to `_ITEMS_PER_LIST` rows with the largest positive `sort_keys`, skipping near-duplicates."""
    row_indices = np.flatnonzero(sort_keys > 0)
    row_indices = row_indices[np.argsort(-sort_keys[row_indices], kind="stable")[:_CANDIDATES_PER_LIST]]
    clusters = cluster_similar_items(items[row_indices], items, _ITEMS_PER_LIST)
    return [int(row_indices[cluster[0]]) for cluster in clusters]


def _format_contrast(item: ItemRow, side_label: str, contrast: CampContrast, row_index: int) -> TextLine:
    """Quote `item`, with the camp's and the others' shares of votes from row `row_index` of `contrast`."""
    successes, trials, other_successes, other_trials = (int(counts[row_index]) for counts in contrast)
    note = (
        f"{format_percent(successes / trials)} {side_label} ({successes:,} of {trials:,}); "
        f"others {format_percent(other_successes / other_trials)} ({other_successes:,} of {other_trials:,})"
    )
    return TextLine(truncate_text(get_item_text(item), _MAX_TEXT_LENGTH), note)
