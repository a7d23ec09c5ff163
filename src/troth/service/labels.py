"""Labels a refit's axes and camps with the server's language model."""

import logging

import polars as pl

from troth.bridging.model_namer import ModelNamer, NamerError
from troth.bridging.result import Ranking

logger = logging.getLogger("troth")


def label_ranking(
    ranking: Ranking, previous_ranking: Ranking | None, hidden_ids: pl.Series, namer: ModelNamer
) -> Ranking:
    """Return `ranking` with labels from the texts of its visible items. A failure of `namer` is only logged.

    No request is made if `ranking` has inherited all its labels from `previous_ranking`, and the number of
    hidden items is unchanged. Otherwise a label could outlast the text from which it was made.
    """
    ranking.summary["excluded_items"] = {"rejected": len(hidden_ids)}
    is_current = (
        previous_ranking is not None
        and previous_ranking.summary.get("excluded_items") == ranking.summary["excluded_items"]
        and not (ranking.axes["label"].has_nulls() or ranking.camps["label"].has_nulls())
    )
    if is_current or "text" not in ranking.items:
        return ranking
    items = ranking.items.with_columns(pl.when(~pl.col("item").is_in(hidden_ids.implode())).then("text"))
    try:
        return ranking._generate_labels(namer, items, namer.model)
    except NamerError as error:
        logger.warning("--namer-url gave no names, and the refit is stored without them. %s", error)
        return ranking._clear_labels()
