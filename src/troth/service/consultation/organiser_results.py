"""The results that the organiser sees and prints. Every figure comes from `PublicFit`."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from troth.bridging.report.camps import CampContrast, compute_difference_lower_bound
from troth.bridging.result import Ranking
from troth.core.arrays import Floats, Ints
from troth.service.privacy import MIN_CAMP_VOTES_FOR_PARTICIPANTS, MIN_VOTES_FOR_CAMP_STATISTICS
from troth.service.snapshot import ForumSnapshot

_MAX_ROWS_PER_LIST = 50
_MAX_DISTINCTIVE_STATEMENTS = 3  # for each camp
_STATUSES = ("supported", "divisive", "rejected", "undecided")


class CampApproval(NamedTuple):
    share: float
    vote_count: int


class StatementResult(NamedTuple):
    text: str
    vote_count: int
    omitted_vote_count: int  # those in none of `approvals`
    approvals: list[CampApproval | None]  # None for a camp with too few votes
    is_small_sample: bool  # whether some camp has too few votes for participants to see the statement


class StatusGroup(NamedTuple):
    total_count: int
    rows: list[StatementResult]


class CampDescription(NamedTuple):
    voter_count: int
    voter_share: float
    weight: float  # in the score
    statements: list[tuple[str, bool]]  # (text, whether the camp agrees), the most distinctive first


@dataclass(frozen=True)
class OrganiserResults:
    """The latest fit, as redacted by `PublicFit`."""

    fit_time: datetime
    vote_count: int
    pass_count: int
    voter_count: int
    excluded_count: int  # voters in no camp who are discounted as fake accounts
    unassigned_count: int  # other voters in no camp
    camps: list[CampDescription]
    groups: dict[str, StatusGroup]  # keyed by status
    statement_count: int  # all that are visible
    low_vote_count: int  # those that are in no `groups`
    low_vote_texts: list[str]
    is_contested: bool
    items_to_label: list[tuple[str, str]]  # (id, text)
    anchors: list[tuple[str, str, int]]  # (id, text, sign)


def build_organiser_results(snapshot: ForumSnapshot) -> OrganiserResults | None:
    """Return None if there is no fit yet."""
    if not snapshot.is_fitted:
        return None
    public_fit = snapshot.public_fit
    ranking = public_fit.ranking
    visible_items = (
        snapshot.table.scan_rows()
        .filter(~pl.col("hidden"))
        .select("item", pl.coalesce("text", "item").alias("text"), "anchor")
        .sort("item")
        .collect()
    )
    items = ranking.items.drop("text", strict=False).join(visible_items, "item", maintain_order="left")
    up_counts, down_counts = (
        ranking.counts[name].to_numpy().reshape(len(items), len(ranking.camps)).astype(float)
        for name in ("votes_for", "votes_against")
    )
    camp_vote_counts = (up_counts + down_counts).astype(np.int64)
    low_vote_texts = visible_items.join(items, "item", "anti", maintain_order="left")["text"]
    is_requested = pl.col("item").is_in(public_fit.items_to_label)
    excluded_count = _count_excluded_voters(snapshot.ranking)
    return OrganiserResults(
        fit_time=datetime.fromtimestamp(snapshot.state.fit.timestamp / 1e6, UTC),
        vote_count=ranking.summary["votes"],
        pass_count=ranking.summary["passes"],
        voter_count=ranking.summary["voters"],
        excluded_count=excluded_count,
        unassigned_count=ranking.voters["camp"].null_count() - excluded_count,
        camps=_describe_camps(ranking, items["text"], up_counts, down_counts),
        groups={status: _build_status_group(items, camp_vote_counts, status) for status in _STATUSES},
        statement_count=len(visible_items),
        low_vote_count=len(low_vote_texts),
        low_vote_texts=low_vote_texts.head(_MAX_ROWS_PER_LIST).to_list(),
        is_contested=ranking.contested,
        items_to_label=visible_items.filter(is_requested).select("item", "text").rows(),
        anchors=visible_items.drop_nulls("anchor").head(_MAX_ROWS_PER_LIST).rows(),
    )


def _count_excluded_voters(ranking: Ranking) -> int:
    """Return the number of discounted voters who are in no camp. `ranking` must have their ids."""
    discounted_voters = ranking.extras.get("discounted_voters")
    if discounted_voters is None:
        return 0
    return ranking.voters.join(discounted_voters, "voter", "semi")["camp"].null_count()


def _describe_camps(
    ranking: Ranking, texts: pl.Series, up_counts: Floats, down_counts: Floats
) -> list[CampDescription]:
    """Describe each camp by the statements on which its majority differs most clearly from the other camps.

    The counts have shape (n_items, n_camps), with rows in the order of `texts`.
    """
    vote_counts = up_counts + down_counts
    descriptions = []
    for camp_index, (voter_count, voter_share) in enumerate(ranking.camps.select("voters", "share").rows()):
        camp_trials = vote_counts[:, camp_index]
        leads = up_counts[:, camp_index] - down_counts[:, camp_index]
        successes = np.where(leads[:, None] > 0, up_counts, down_counts)  # on the side of the camp's majority
        contrast = CampContrast(
            camp_successes=successes[:, camp_index],
            camp_trials=camp_trials,
            other_successes=successes.sum(axis=1) - successes[:, camp_index],
            other_trials=vote_counts.sum(axis=1) - camp_trials,
        )
        is_candidate = (leads != 0) & (camp_trials >= MIN_VOTES_FOR_CAMP_STATISTICS)
        lower_bounds = compute_difference_lower_bound(contrast) * is_candidate
        top_rows = np.argsort(-lower_bounds, kind="stable")[:_MAX_DISTINCTIVE_STATEMENTS]
        statements = [(texts[int(row)], bool(leads[row] > 0)) for row in top_rows if lower_bounds[row] > 0]
        weight = ranking.summary["say"][camp_index]
        descriptions.append(CampDescription(voter_count, voter_share, weight, statements))
    return descriptions


def _build_status_group(items: pl.DataFrame, camp_vote_counts: Ints, status: str) -> StatusGroup:
    """List the `items` with `status`, the clearest first and small samples last.

    `camp_vote_counts` has shape (n_items, n_camps).
    """
    is_small_sample = np.asarray((camp_vote_counts < MIN_CAMP_VOTES_FOR_PARTICIPANTS).any(axis=1))
    rows = items.with_columns(index=pl.row_index(), is_small_sample=is_small_sample).filter(
        pl.col("status").fill_null("undecided") == status
    )
    rows = (rows.reverse() if status == "rejected" else rows).sort("is_small_sample", maintain_order=True)
    results = []
    for row in rows.head(_MAX_ROWS_PER_LIST).to_dicts():
        approvals = [
            CampApproval(row[f"approval_{camp}"], count) if count >= MIN_VOTES_FOR_CAMP_STATISTICS else None
            for camp, count in enumerate(camp_vote_counts[row["index"]].tolist(), 1)
        ]
        omitted_count = row["votes"] - sum(approval.vote_count for approval in approvals if approval)
        results.append(
            StatementResult(row["text"], row["votes"], omitted_count, approvals, row["is_small_sample"])
        )
    return StatusGroup(len(rows), results)
