"""Builds the explanation of one item or voter in a ranking."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from troth.base.explanation import Explanation
from troth.bridging.camp_labels import LABEL_MODEL_COLUMN
from troth.bridging.camps import CampVoteTotals
from troth.bridging.methods.community_notes.explanation import (
    NOTE_STATISTICS_TABLE,
    describe_rater_scores,
    explain_note_status,
)
from troth.bridging.status_scope import qualify_status_reasons
from troth.bridging.tables import compute_up_shares
from troth.core.errors import InputError
from troth.core.formatting import format_count, quote_value
from troth.core.id_index import get_indexer
from troth.core.table import VoteScale
from troth.io.dataframes import to_series

if TYPE_CHECKING:
    from troth.bridging.result import Ranking

# Used where the method stored no reason of its own.
_DEFAULT_STATUS_REASONS = {
    "supported": "Every camp approves of it.",
    "rejected": "Every camp disapproves of it.",
    "divisive": "One camp approves of it and another does not.",
    "undecided": "The votes do not yet show whether every camp approves or disapproves.",
}
_MIN_DISCOUNTED_VOTES = 0.05  # votes; a smaller weight would be printed as 0.0
_MIN_PRINTED_DOWN_RATE = 0.01  # a lower rate is too imprecise for its reciprocal to be printed
_MIN_FULL_WEIGHT = 0.995  # a voter's weight from this value up would be printed as 1.00


def explain_item_or_voter(ranking: "Ranking", requested_id: Any, role: str | None) -> Explanation:
    """Explain the item or voter `requested_id`. If `role` is None, look among the items first."""
    explainers = {
        "item": (ranking._params.item_ids, _explain_item),
        "voter": (ranking._params.voter_ids, _explain_voter),
    }
    if role not in (None, *explainers):
        raise InputError(f"of must be 'item' or 'voter', not {quote_value(role)}.")
    for candidate_role, (known_ids, explain_index) in explainers.items():
        if role in (None, candidate_role):
            index = int(get_indexer(known_ids, to_series([requested_id], candidate_role))[0])
            if index >= 0:
                return explain_index(ranking, index)
    message = f"This ranking has no {role or 'item or voter'} {quote_value(requested_id)}."
    if ranking.summary["dropped"].get("X's filters"):
        message += " X's filters leave out ineligible notes, those with too few ratings, and some raters."
    raise InputError(message)


def describe_item_score(item: dict[str, Any], rank: int, item_count: int) -> str:
    """Return the first reason of an item's explanation. `item` is a row of `Ranking.items`."""
    interval = "" if item["low"] is None else f" (95% interval {item['low']:.3f} to {item['high']:.3f})"
    return f"It scores {item['score']:.3f}{interval} and ranks {rank:,} of {item_count:,}."


def _explain_item(ranking: "Ranking", item_index: int) -> Explanation:
    """Explain the item at `item_index` in the sorted ids: its rank, each camp's votes and its status."""
    item = ranking.items.row(ranking._params.item_rows[item_index], named=True)
    rank = int((ranking.items["score"] > item["score"]).sum()) + 1
    reasons = [describe_item_score(item, rank, len(ranking.items))]
    camp_table = _build_camp_table(ranking, item_index, item)
    reasons += (_describe_camp_votes(camp, ranking) for camp in camp_table.iter_rows(named=True))
    if ranking.summary.get("down_rate", 1) < 1:
        reasons += _describe_ignored_dislikes(camp_table, ranking.summary["down_rate"])
    vote_count_text = format_count(item["votes"], "vote")
    unassigned_vote_count = item["votes"] - camp_table["votes"].sum()
    if camp_table.is_empty():
        reasons.append(f"It has {vote_count_text}, and the ranking has no camps.")
    elif unassigned_vote_count:
        reasons.append(f"Voters in no camp cast {unassigned_vote_count:,} of its {vote_count_text}.")
    if item["discounted"] >= _MIN_DISCOUNTED_VOTES:
        reasons.append(f"The score leaves out the weight of {item['discounted']:,.1f} of its votes.")
    else:
        reasons.append("Nothing was discounted.")
    method_tables = _filter_method_tables(ranking, item["item"])
    if NOTE_STATISTICS_TABLE in method_tables:
        rule_reasons, method_tables["rules"] = explain_note_status(
            item, method_tables.pop(NOTE_STATISTICS_TABLE)
        )
        reasons += rule_reasons
        if "until" in ranking.summary:
            reasons.append(f"This is where it stood at {ranking.summary['until']}.")
    elif item["status"] is None:
        reasons.append(f"The method {ranking.summary['method']} gives no status.")
    else:
        [status_reason] = qualify_status_reasons(ranking, ranking._params.status_reasons.slice(item_index, 1))
        reasons.append(f"It is {item['status']}. {status_reason or _DEFAULT_STATUS_REASONS[item['status']]}")
    if "objections" in method_tables:
        reasons.append(_describe_objection(method_tables["objections"].row(0, named=True)))
    if "stability" in method_tables:
        stability = method_tables.pop("stability")["stability"][0]
        reasons.append(
            f"Without a random fifth of the voters, it keeps that status {stability:.0%} of the time."
        )
    if ranking.contested:
        reasons.append(ranking.summary.get("message", "The ranking is contested."))
    title = f"Item {item['item']}" + (f": {item['text']}" if item.get("text") else "")
    tables = ({"camps": camp_table} if len(camp_table) else {}) | method_tables
    return Explanation(title, tuple(reasons), tables, item)


def _build_camp_table(ranking: "Ranking", item_index: int, item: dict[str, Any]) -> pl.DataFrame:
    """Return one row per camp, with its votes on the item and its approval."""
    totals = CampVoteTotals(*(array[item_index].astype(float) for array in ranking._params.camp_totals))
    return ranking.camps.select("camp", f"^(label|{LABEL_MODEL_COLUMN})$", "voters").with_columns(
        votes=totals.vote_counts.astype(np.int64),
        votes_for=totals.up_counts.astype(np.int64),
        votes_against=totals.down_counts.astype(np.int64),
        passes=totals.pass_counts.astype(np.int64),
        up=pl.Series(compute_up_shares(totals.vote_counts, totals.vote_sums), nan_to_null=True),
        approval=pl.Series([item[f"approval_{camp}"] for camp in ranking.camps["camp"]], dtype=pl.Float64),
    )


def _describe_camp_votes(camp: dict[str, Any], ranking: "Ranking") -> str:
    """Return a sentence for one row of the table that `_build_camp_table` returns."""
    origin = ", a model-made name" if camp.get(LABEL_MODEL_COLUMN) else ""
    subject = f"Camp {camp['camp']}" + (f" ({camp['label']}{origin})" if camp["label"] else "")
    if ranking.summary.get("likes_only") and not camp["votes_against"]:
        predicate = f"gave it {format_count(camp['votes'], 'like')}"
    elif camp["votes"]:
        predicate = (
            f"cast {format_count(camp['votes'], 'vote')}, {_format_vote_split(camp, ranking.vote_scale)}"
        )
    else:
        predicate = "cast no votes"
    passes_clause = f", and passed {format_count(camp['passes'], 'time')}" if camp["passes"] else ""
    return f"{subject} {predicate}{passes_clause}."


def _describe_ignored_dislikes(camp_table: pl.DataFrame, down_rate: float) -> list[str]:
    """Return sentences on what a down vote implies at `down_rate`, and on the approvals that follow."""
    if down_rate < _MIN_PRINTED_DOWN_RATE:
        cause = "Few or no dislikes are recorded as down votes, so they are estimated from who did not vote."
    else:
        cause = (
            f"{'Few' if down_rate < 0.5 else 'Not all'} dislikes are recorded: about {down_rate:.0%} become "
            f"down votes, so each down vote stands for about {round(1 / down_rate, 1):.3g} dislikes."
        )
    approvals = [
        f"{approval:.0%} in camp {camp}"
        for camp, approval in camp_table.select("camp", "approval").drop_nulls().rows()
    ]
    if not approvals:
        return [cause]
    return [cause, f"Counting the unrecorded dislikes, approval is an estimated {', '.join(approvals)}."]


def _describe_objection(objection: dict[str, Any]) -> str:
    """Return a sentence for a row of the table `objections`."""
    passes_clause = f", and passed {format_count(objection['passes'], 'time')}" if objection["passes"] else ""
    return (
        f"That class has {format_count(objection['voters'], 'voter')}, who vote alike. They voted "
        f"{objection['votes_for']:,} for and {objection['votes_against']:,} against{passes_clause}."
    )


def _format_vote_split(camp: dict[str, Any], scale: VoteScale | None) -> str:
    """Format a camp's votes as counts for and against or, on a rating scale, as their mean."""
    up_share = camp["up"]
    if scale is None or max(abs(scale.down), abs(scale.up)) <= 1:
        return f"{camp['votes_for']:,} for and {camp['votes_against']:,} against ({up_share:.0%} up)"
    mean_rating = scale.down * (1 - up_share) + scale.up * up_share
    return f"averaging {mean_rating:.3g} on a scale of {scale.down:g} to {scale.up:g}"


def _explain_voter(ranking: "Ranking", voter_index: int) -> Explanation:
    """Explain the voter at `voter_index` in the sorted ids: their camp, weight and percentile ranks."""
    voter = ranking.voters.row(ranking._params.voter_rows[voter_index], named=True)
    camp_name = "no camp" if voter["camp"] is None else f"camp {voter['camp']}"
    reasons = [f"They cast {format_count(voter['votes'], 'vote')} and are in {camp_name}."]
    if "raters" in ranking.extras:
        reasons += describe_rater_scores(ranking.extras["raters"].filter(voter=voter["voter"]))
    elif voter["weight"] < _MIN_FULL_WEIGHT:
        reasons.append(f"Their votes have a mean weight of {voter['weight']:.2f} in the score.")
        reasons.append("That follows from a pattern of votes, which honest voters can share.")
    elif voter["camp"] is None and "say" in ranking.summary:
        reasons.append("Only the votes of a camp's members are counted.")
    else:
        reasons.append("Their votes count in full.")
    for column in ("helpfulness", "honesty"):
        if voter[column] is not None:
            lower_share = (ranking.voters[column] < voter[column]).sum() / ranking.voters[column].count()
            reasons.append(
                f"Their {column} is {voter[column]:.3f}, above that of {lower_share:.0%} of voters."
            )
    return Explanation(f"Voter {voter['voter']}", tuple(reasons), {}, voter)


def _filter_method_tables(ranking: "Ranking", item_id: Any) -> dict[str, pl.DataFrame]:
    """Return the rows about `item_id` in the method's own tables, omitting tables that only list ids."""
    filtered_tables = {
        name: table.filter(table["item"] == item_id)
        for name, table in ranking.extras.items()
        if "item" in table
    }
    return {name: table for name, table in filtered_tables.items() if len(table) and table.width > 1}
