"""Redacts what no route may show: voter ids, hidden and deleted items, and figures that reveal a camp.

Every route gets its figures through this module, and the scores of items with few votes through `masking`.
"""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from troth.base.explanation import Explanation
from troth.base.model import Arrays
from troth.bridging.camp_labels import describe_camps_and_axes
from troth.bridging.camps import CampVoteTotals
from troth.bridging.result import Ranking
from troth.core.arrays import Floats
from troth.core.id_index import get_indexer
from troth.service.item_table import ItemTable

# With fewer votes on an item, its per-camp statistics reveal the camp of anyone known to have voted on it.
MIN_VOTES_FOR_CAMP_STATISTICS = 5
# With this many votes of a camp on an item, its stance and the sign test behind a status are both consistent
# with two dissenters. So neither implies anyone's vote, even to a participant who is one of the two.
MIN_CAMP_VOTES_FOR_PARTICIPANTS = 9
# A smaller camp would often have too few votes on an item, and must not withhold all items of a consultation.
_MIN_LARGE_CAMP_SIZE = 2 * MIN_VOTES_FOR_CAMP_STATISTICS
_MIN_STANCE_SHARE = 2 / 3  # a camp is for or against an item if this share of its votes do

_IS_TINY_CAMP = pl.col("voters") < MIN_VOTES_FOR_CAMP_STATISTICS  # in `Ranking.camps`
_CAMP_VOTE_COUNT = pl.col("votes_for") + pl.col("votes_against")  # in `Ranking.counts`
# In a reason of an explanation, these mark figures that may be about any camp, or about a class within one.
_CAMP_FIGURE_PATTERN = re.compile(r"% in camp \d|^That class has ")
_ANCHOR_REQUEST = 'send each verdict with PUT /items/{id} and a body such as {"anchor": "good"}'
REDACTION_NOTE = (
    f"How each camp voted is shown from {MIN_VOTES_FOR_CAMP_STATISTICS} votes, "
    "so as to give nobody's camp away."
)


def redact_feed_scores(items: pl.DataFrame, ranking: Ranking) -> pl.DataFrame:
    """Replace the feed score of each tiny camp with the common score."""
    tiny_camps = ranking.camps.filter(_IS_TINY_CAMP)["camp"]
    return items.with_columns(pl.col("score").alias(f"feed_{camp}") for camp in tiny_camps)


def count_member_votes(ranking: Ranking, item_ids: pl.Series) -> Floats:
    """Return the number of votes by members of any camp on each of `item_ids`, which must be in the fit."""
    params = ranking._params
    vote_counts: Floats = params.camp_totals.vote_counts[get_indexer(params.item_ids, item_ids)].sum(axis=1)
    return vote_counts


@dataclass(frozen=True, eq=False)
class PublicFit:
    """What the routes may show of a fit, given the items as they are now. Each part is computed on demand.

    A camp has no figures on an item below the minimum vote count. If that camp is large, a consultation
    withholds the whole item, because its score and status would imply those figures.
    """

    _ranking: Ranking
    _table: ItemTable
    is_consultation: bool = False
    # An item with a higher number was created after the fit. If the fit has its id, that is a deleted item.
    last_item_number: float = math.inf

    @property
    def has_masked_camps(self) -> bool:
        """Whether `ranking` lacks some camp's votes on one of its items."""
        shown_count = self.ranking._params.camp_totals.vote_counts.sum()
        return bool(shown_count < count_member_votes(self._ranking, self.ranking.items["item"]).sum())

    @cached_property
    def items_to_label(self) -> list[str]:
        """The sorted ids of the items that a contested ranking needs anchors for, and that have none yet."""
        return self._requested_items.filter(pl.col("anchor").is_null())["item"].sort().to_list()

    @cached_property
    def message(self) -> str | None:
        """The method's message, without the ids of hidden and deleted items."""
        message = self._ranking.summary.get("message")
        if not message or self._requested_ids.is_empty():
            return message
        visible_ids = self._requested_items["item"]
        return message.replace(f": {', '.join(self._requested_ids)}.", f": {', '.join(visible_ids)}.")

    @property
    def api_message(self) -> str | None:
        """`message`, with the request that sets an anchor in place of the argument of `troth.rank`."""
        return self.message and self.message.replace("pass them as anchors", _ANCHOR_REQUEST)

    @cached_property
    def low_vote_items(self) -> pl.DataFrame:
        """The visible items that `ranking` omits, with only columns that are not about camps.

        Those of a consultation are sorted by id and have no score or status, which would imply their votes.
        Others have the figures of the common feed, because those of the fit depend on their voters' camps.
        """
        items = self._visible_items.join(self._reportable_items, "item", "anti", maintain_order="left")
        if self.is_consultation:
            return items.select("item", "text", "votes").sort("item")
        served_scores = self._table.scan_rows().select("item", "score", "status", "votes").collect()
        items = items.select("item", "text").join(served_scores, "item")
        return items.sort("score", "item", descending=[True, False], nulls_last=True)

    @cached_property
    def ranking(self) -> Ranking:
        """A copy for display only, with just the visible items that have the minimum vote count.

        A saved report lists the discounted accounts, but a served one may be shown to the whole forum.
        """
        ranking = self._ranking
        items = self._reportable_items
        item_ids = items["item"].implode()
        descriptions = [
            table.with_columns(pl.col("items").list.filter(pl.element().is_in(item_ids)))
            for table in self._describe_camps_and_axes(items)
        ]
        extras = {
            name: table.filter(pl.col("item").is_in(item_ids)) if "item" in table else table
            for name, table in ranking.extras.items()
        }
        extras |= {
            name: table.with_columns(voter=pl.lit("(withheld)"))
            for name, table in extras.items()
            if "voter" in table
        }
        summary = ranking.summary.copy()
        if self.message:
            summary["message"] = self.message
        # The model's item arrays are in the order of the ids, and `row` is the index in `items`.
        model = ranking.model
        new_rows = items.select("item", row=pl.row_index())
        id_table = model.tables["items"].drop("row").join(new_rows, "item", "left", maintain_order="left")
        is_retained = id_table["row"].is_not_null().to_numpy()
        item_arrays = {name: array[is_retained] for name, array in model.rows["items"].items()}
        camps, axes = descriptions
        items, item_arrays = _mask_small_camp_counts(items, item_arrays, id_table["row"].drop_nulls(), camps)
        camps = camps.with_columns(
            pl.when(~_IS_TINY_CAMP).then("keywords"),
            pl.when(_IS_TINY_CAMP).then(pl.col("items").list.head(0)).otherwise("items"),
        )
        if self.is_consultation:
            # Keywords name a topic without the camp's stance on it, so a reader may infer the opposite one.
            camps = camps.with_columns(keywords=pl.lit(None, pl.String))
        model = replace(
            model,
            rows=model.rows | {"items": item_arrays},
            tables=model.tables | {"items": id_table.drop_nulls("row")},
        )
        if not items["text"].count():
            items = items.drop("text")
        return replace(
            ranking, items=items, camps=camps, axes=axes, summary=summary, extras=extras, model=model
        )

    @cached_property
    def camp_stances(self) -> pl.DataFrame:
        """The only per-camp figures for participants: `item`, `camp` and `stance`, which is 1, 0 or -1.

        A pair of an item and a camp has a row only from `MIN_CAMP_VOTES_FOR_PARTICIPANTS` votes.
        """
        is_for, is_against = (
            (pl.col(name) / _CAMP_VOTE_COUNT >= _MIN_STANCE_SHARE).cast(pl.Int8)
            for name in ("votes_for", "votes_against")
        )
        return (
            self._ranking.counts.join(self._visible_items, "item", "semi", maintain_order="left")
            .filter(_CAMP_VOTE_COUNT >= MIN_CAMP_VOTES_FOR_PARTICIPANTS)
            .select("item", "camp", stance=is_for - is_against)
        )

    @cached_property
    def participant_items(self) -> pl.DataFrame:
        """The `item`, `text` and `status` of the visible items that have every camp's stance, best first."""
        complete_stances = self.camp_stances.filter(pl.len().over("item") == len(self._ranking.camps))
        items = self._visible_items.join(complete_stances, "item", "semi", maintain_order="left")
        return items.select("item", "text", "status")

    def redact_explanation(self, explanation: Explanation) -> dict[str, Any]:
        """Return the item's row with `camps`, and with `explanation`: the reasons after the first."""
        camp_rows = explanation.tables["camps"].to_dicts() if "camps" in explanation.tables else []
        masked_camps = [row["camp"] for row in camp_rows if row["votes"] < MIN_VOTES_FOR_CAMP_STATISTICS]
        message = self._ranking.summary.get("message")
        reasons = [self.api_message if reason == message else reason for reason in explanation.reasons[1:]]
        if not masked_camps:
            return explanation.summary | {"explanation": reasons, "camps": camp_rows}
        if self.is_consultation:
            masked_camps = [row["camp"] for row in camp_rows]
        masked_pattern = re.compile(rf"polarity_\d+|(approval|feed)_({'|'.join(map(str, masked_camps))})")
        fields = explanation.summary | dict.fromkeys(filter(masked_pattern.fullmatch, explanation.summary))
        # The reasons start with one sentence for each row of `camp_rows`.
        shown_indices = [index for index, row in enumerate(camp_rows) if row["camp"] not in masked_camps]
        other_reasons = [
            reason for reason in reasons[len(camp_rows) :] if not _CAMP_FIGURE_PATTERN.search(reason or "")
        ]
        return fields | {
            "explanation": [
                *(reasons[index] for index in shown_indices),
                REDACTION_NOTE,
                *(other_reasons if shown_indices else []),
            ],
            "camps": [camp_rows[index] for index in shown_indices],
        }

    @property
    def _requested_ids(self) -> pl.Series:
        requested_items = self._ranking.extras.get("to_label")
        return pl.Series("item", [], pl.String) if requested_items is None else requested_items["item"]

    @cached_property
    def _requested_items(self) -> pl.DataFrame:
        """The `item` and `anchor` of the visible items among `_requested_ids`, in that order."""
        requested_items = self._requested_ids.to_frame()
        if requested_items.is_empty():
            return requested_items.with_columns(anchor=None).clear()
        return self._join_visible_items(requested_items, "anchor")

    @cached_property
    def _visible_items(self) -> pl.DataFrame:
        """The fit's items that are neither hidden nor deleted, with their current texts."""
        return self._join_visible_items(self._ranking.items.drop("text", strict=False), "text")

    @cached_property
    def _reportable_items(self) -> pl.DataFrame:
        """Visible items with enough votes by camps' members; in a consultation, by each large camp."""
        items = self._visible_items
        vote_counts = (
            count_member_votes(self._ranking, items["item"]) if len(self._ranking.camps) else items["votes"]
        )
        items = items.filter(vote_counts >= MIN_VOTES_FOR_CAMP_STATISTICS)
        if not self.is_consultation:
            return items
        large_camps = self._ranking.camps.filter(pl.col("voters") >= _MIN_LARGE_CAMP_SIZE)
        small_counts = self._ranking.counts.filter(_CAMP_VOTE_COUNT < MIN_VOTES_FOR_CAMP_STATISTICS)
        return items.join(
            small_counts.join(large_camps, "camp", "semi"), "item", "anti", maintain_order="left"
        )

    def _join_visible_items(self, rows: pl.DataFrame, column: str) -> pl.DataFrame:
        is_visible = ~pl.col("hidden") & (pl.col("number") <= self.last_item_number)
        visible_items = self._table.scan_rows().filter(is_visible).select("item", column)
        return rows.lazy().join(visible_items, "item", maintain_order="left").collect()

    def _describe_camps_and_axes(self, items: pl.DataFrame) -> list[pl.DataFrame]:
        """Return the camps and the axes, with keywords from the texts in `items` only."""
        ranking = self._ranking
        tables = [ranking.camps, ranking.axes]
        if "text" not in ranking.items or not len(
            ranking.items.drop_nulls("text").join(items, ["item", "text"], "anti")
        ):
            return tables
        if items.is_empty():
            return [table.with_columns(keywords=pl.lit(None, pl.String)) for table in tables]
        new_tables = describe_camps_and_axes(items, np.asarray(ranking._params.voter_camps))
        # If no item has a value on an axis, the new table lacks its rows.
        return [
            table.with_columns(new_table["keywords"].extend_constant(None, len(table)).head(len(table)))
            for table, new_table in zip(tables, new_tables, strict=True)
        ]


def _mask_small_camp_counts(
    items: pl.DataFrame, item_arrays: Arrays, item_rows: pl.Series, camps: pl.DataFrame
) -> tuple[pl.DataFrame, Arrays]:
    """Remove each camp's approval, feed score and totals on the items where it has too few votes.

    `item_rows` has the index in `items` of each row of `item_arrays`. An estimate from no votes is kept,
    except for a tiny camp, where its presence would tell which items the members voted on.
    """
    totals = CampVoteTotals.from_arrays(item_arrays)
    is_tiny_camp = camps.select(_IS_TINY_CAMP).to_series().to_numpy()
    is_unmasked = (totals.vote_counts >= MIN_VOTES_FOR_CAMP_STATISTICS) | (
        totals.vote_counts == 0
    ) & ~is_tiny_camp
    masked_totals = CampVoteTotals(*(array * is_unmasked for array in totals))
    for camp, camp_mask in enumerate(is_unmasked[np.argsort(item_rows.to_numpy())].T, 1):
        is_shown = pl.Series(camp_mask)
        items = items.with_columns(
            pl.when(is_shown).then(f"approval_{camp}").alias(f"approval_{camp}"),
            pl.when(is_shown).then(f"feed_{camp}").otherwise("score").alias(f"feed_{camp}"),
        )
    return items, item_arrays | masked_totals.to_arrays()
