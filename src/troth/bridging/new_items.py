"""Adds newly scored items to a ranking, so that `explain` treats them like fitted items."""

from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from troth.base.model import Model
from troth.bridging.fit import VoteFit
from troth.bridging.methods.community_notes.explanation import NOTE_STATISTICS_TABLE
from troth.bridging.tables import VoteAggregates, get_status_reasons

if TYPE_CHECKING:
    from troth.bridging.result import Ranking


def add_scored_items(
    ranking: "Ranking", scored_items: pl.DataFrame, aggregates: VoteAggregates, fit: VoteFit
) -> "Ranking":
    """Return a ranking that serves only to explain `scored_items`, whose rows are in the order of their ids.

    The other fitted items keep just their scores, from which the rank of a scored item is computed.
    """
    rescored_rows = ranking._get_item_rows(scored_items["item"]).drop_nulls()
    other_items = ranking.items.filter(~pl.int_range(pl.len()).is_in(rescored_rows.cast(pl.Int64).implode()))
    params = replace(
        ranking._params,
        item_ids=aggregates.item_ids,
        item_rows=pl.int_range(len(scored_items), eager=True),
        item_scores=fit.score,
        status_reasons=get_status_reasons(fit),
        camp_totals=aggregates.camp_totals,
    )
    extras = {
        name: table for name, table in fit.tables.items() if name in (NOTE_STATISTICS_TABLE, "objections")
    }
    items = pl.concat([scored_items, other_items.select("score")], how="diagonal")
    return replace(
        ranking, items=items, extras=extras, model=params.add_to_model(Model(shared=ranking.model.shared))
    )
