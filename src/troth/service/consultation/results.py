"""The results that participants see. Every figure comes from `PublicFit`."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict
from weakref import WeakKeyDictionary

import polars as pl

from troth.service.consultation.progress import OwnVote
from troth.service.privacy import PublicFit
from troth.service.snapshot import ForumSnapshot

_MAX_STATEMENTS_PER_STATUS = 10
_STATUSES = ("supported", "rejected", "divisive")


class ResultRow(TypedDict):
    text: str
    stances: list[int]  # of each camp: 1, 0 or -1
    vote: int | None  # the participant's own


class CampComparison(TypedDict):
    """Of the `compared` statements on which the participant voted and the camp has a stance, `same` match."""

    camp: int
    same: int
    compared: int


class Results(TypedDict):
    statements: dict[str, list[ResultRow]]  # keyed by status
    camps: list[CampComparison]
    contested: bool
    final: bool  # whether the consultation is closed, and the fit includes every change


class _SharedResults(NamedTuple):
    """The part of the results that is the same for all participants."""

    stances: dict[int, dict[str, int]]  # keyed by camp, and then by item id
    top_items: dict[str, list[tuple[str, str]]]  # (id, text), keyed by status


_shared_cache: WeakKeyDictionary[PublicFit, _SharedResults] = WeakKeyDictionary()


def build_results(snapshot: ForumSnapshot, own_votes: Sequence[OwnVote]) -> Results:
    """Return the statements with a status in the latest fit, and compare `own_votes` with each camp."""
    is_final = snapshot.state.settings.closed and not snapshot.state.pending_change_count
    if not snapshot.is_fitted:
        return Results(
            statements={status: [] for status in _STATUSES}, camps=[], contested=False, final=is_final
        )
    public_fit = snapshot.public_fit
    if public_fit not in _shared_cache:
        _shared_cache[public_fit] = _compute_shared_results(public_fit)
    stances, top_items = _shared_cache[public_fit]
    vote_by_item = {row["id"]: row["vote"] for row in own_votes}
    comparisons: list[CampComparison] = []
    for camp, stance_by_item in stances.items():
        products = [vote * stance_by_item.get(item_id, 0) for item_id, vote in vote_by_item.items()]
        same_count = products.count(1)
        comparisons.append({"camp": camp, "same": same_count, "compared": same_count + products.count(-1)})
    statements: dict[str, list[ResultRow]] = {
        status: [
            {
                "text": text,
                "stances": [stances[camp][item_id] for camp in stances],
                "vote": vote_by_item.get(item_id),
            }
            for item_id, text in rows
        ]
        for status, rows in top_items.items()
    }
    return Results(
        statements=statements, camps=comparisons, contested=snapshot.ranking.contested, final=is_final
    )


def _compute_shared_results(public_fit: PublicFit) -> _SharedResults:
    stances: dict[int, dict[str, int]] = {}
    for item_id, camp, stance in public_fit.camp_stances.sort("camp").iter_rows():
        stances.setdefault(camp, {})[item_id] = stance
    items = public_fit.participant_items
    top_items = {}
    for status in _STATUSES:
        rows = items.filter(pl.col("status") == status).select(
            "item", pl.coalesce("text", "item").alias("text")
        )
        best_first_rows = rows.reverse() if status == "rejected" else rows
        top_items[status] = best_first_rows.head(_MAX_STATEMENTS_PER_STATUS).rows()
    return _SharedResults(stances, top_items)
