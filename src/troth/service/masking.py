"""Scores an item that has few votes without regard to who cast them.

A score depends on the camps of an item's voters, so with few votes it would reveal them. An item is *masked*
while it has fewer than `MIN_VOTES_FOR_CAMP_STATISTICS` votes by members of camps. Before it is scored, those
members are replaced by *surrogates*: a sequence of typical members that is the same for all items. The model
then receives only the sorted values of the members' votes, so no result can depend on their voters.

The assignment is pessimistic, so that masking does not promote an item: up votes go to one camp, and down
votes are spread over all camps.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from troth.bridging.result import Ranking
from troth.core.arrays import Bools
from troth.core.id_index import get_indexer
from troth.service.privacy import MIN_VOTES_FOR_CAMP_STATISTICS
from troth.service.settings import UP_DOWN_SCALE

MASKED_STATUS = "undecided"  # a status is a statement about the camps' votes

_surrogates_by_ranking: WeakKeyDictionary[Ranking, pl.Series] = WeakKeyDictionary()


class MaskedVotes(NamedTuple):
    votes: pl.DataFrame  # `item`, `voter` and `vote`, with surrogates on the masked items
    masked_ids: pl.Series


def mark_masked_items(ranking: Ranking, item_ids: pl.Series) -> Bools:
    """Return whether each of `item_ids` was masked in the fit, whose scores for it must not be served."""
    if len(ranking.camps) < 2:
        return np.zeros(len(item_ids), bool)
    indices = get_indexer(ranking._params.item_ids, item_ids)
    member_vote_counts = ranking._params.camp_totals.vote_counts[indices].sum(axis=1)
    is_masked: Bools = (indices >= 0) & (member_vote_counts < MIN_VOTES_FOR_CAMP_STATISTICS)
    return is_masked


def mask_votes(ranking: Ranking, votes: pl.DataFrame, scale: tuple[float, float]) -> MaskedVotes:
    """Assign the members' votes and passes on each masked item to surrogates, the most extreme vote first.

    `votes` has all votes on its items. With fewer than two camps, no item is masked.
    """
    if len(ranking.camps) < 2:
        return MaskedVotes(votes, votes["item"].clear())
    voter_indices = get_indexer(ranking._params.voter_ids, votes["voter"])
    rows = votes.with_columns(
        is_member=(voter_indices >= 0) & (ranking._params.voter_camps[voter_indices] > 0),
        is_pass=(pl.col("vote") == 0) & (scale == UP_DOWN_SCALE),
    )
    member_vote_count = (pl.col("is_member") & ~pl.col("is_pass")).sum().over("item")
    rows = rows.with_columns(is_masked=member_vote_count < MIN_VOTES_FOR_CAMP_STATISTICS)
    masked_ids = rows.filter("is_masked")["item"].unique()
    if masked_ids.is_empty():
        return MaskedVotes(votes, masked_ids)
    is_replaced = pl.col("is_masked") & pl.col("is_member")
    centered_vote = pl.col("vote") - sum(scale) / 2
    is_up = centered_vote > 0
    replaced_rows = rows.filter(is_replaced).sort(-centered_vote.abs())
    index = pl.int_range(pl.len()).over("item", is_up)
    surrogate_indices = replaced_rows.select(pl.when(is_up).then(-1 - index).otherwise(index)).to_series()
    replaced_rows = replaced_rows.with_columns(voter=_get_surrogates(ranking).gather(surrogate_indices))
    return MaskedVotes(pl.concat([rows.filter(~is_replaced), replaced_rows])[votes.columns], masked_ids)


def redact_masked_scores(scores: pl.DataFrame, masked_ids: pl.Series) -> pl.DataFrame:
    """Give the masked items `MASKED_STATUS`, and their common score in every camp's feed."""
    if masked_ids.is_empty():
        return scores
    is_unmasked = ~pl.col("item").is_in(masked_ids.implode())
    return scores.with_columns(
        pl.when(is_unmasked).then(pl.col(r"^feed_\d+$")).otherwise("score"),
        pl.when(is_unmasked).then("status").otherwise(pl.lit(MASKED_STATUS)),
    )


def _get_surrogates(ranking: Ranking) -> pl.Series:
    """Return the ids of all members. Up votes take them from the end, and other votes from the start.

    Every prefix has the camps in proportion to their weights in the score, by the Sainte-Laguë method. The
    last ids are of the camp with the lowest weight, of those that are not tiny. Within a camp, the members
    whose vote count is nearest to its median are used first. Discounted members, and those of a camp without
    weight, are used last.
    """
    if ranking not in _surrogates_by_ranking:
        members = ranking.voters.drop_nulls("camp")
        camp_weights = pl.Series(ranking.model.shared["say"]).gather(members["camp"] - 1)
        members = members.with_columns(camp_weight=camp_weights).with_columns(
            is_discounted=(pl.col("weight") < 0.5) | (pl.col("camp_weight") == 0),
            is_tiny_camp=pl.len().over("camp") < MIN_VOTES_FOR_CAMP_STATISTICS,
            distance=(pl.col("votes") - pl.col("votes").median().over("camp")).abs(),
        )
        members = members.sort(
            "is_discounted", "is_tiny_camp", "camp_weight", -pl.col("camp"), "distance", "voter"
        )
        max_up_count = MIN_VOTES_FOR_CAMP_STATISTICS - 1
        quotient = (pl.int_range(pl.len()).over("camp", "is_discounted") + 0.5) / pl.col("camp_weight")
        other_members = members[max_up_count:].sort("is_discounted", quotient, "camp", maintain_order=True)
        _surrogates_by_ranking[ranking] = pl.concat([other_members, members[:max_up_count].reverse()])[
            "voter"
        ]
    return _surrogates_by_ranking[ranking]
