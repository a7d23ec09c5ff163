"""Builds a ranking's tables of items and voters, which have the same columns for every method."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from troth.bridging.camps import CampVoteTotals, compute_camp_totals
from troth.bridging.fit import VoteFit
from troth.bridging.forecasts import ForecastScores, score_forecasts
from troth.bridging.summary import VoteReadSummary
from troth.bridging.votes import VoteNetwork, VoteTotals
from troth.core.arrays import Floats, Ints
from troth.core.table import VoteScale
from troth.io.importers.community_notes import INTERNAL_NOTE_COLUMNS

_DECIMALS = 10  # later decimal digits depend on the order in which the votes were summed


@dataclass(frozen=True)
class VoteAggregates:
    """Everything that the tables need from a vote network, so that its shards can be freed first."""

    voter_ids: pl.Series
    item_ids: pl.Series
    item_metadata: pl.DataFrame | None
    scale: VoteScale | None
    read_summary: VoteReadSummary
    voter_totals: VoteTotals
    item_totals: VoteTotals
    voter_camps: Ints
    camp_totals: CampVoteTotals
    forecast_scores: ForecastScores | None


def aggregate_votes(
    network: VoteNetwork, voter_camps: Ints, camp_count: int, camp_totals: CampVoteTotals | None = None
) -> VoteAggregates:
    """Compute the totals per voter, item and camp. `camp_totals` is reused if it is given."""
    return VoteAggregates(
        voter_ids=network.voter_ids,
        item_ids=network.item_ids,
        item_metadata=network.item_metadata,
        scale=network.scale,
        read_summary=network.read_summary,
        voter_camps=voter_camps,
        camp_totals=camp_totals or compute_camp_totals(network, voter_camps, camp_count),
        forecast_scores=score_forecasts(network),
        voter_totals=network.voter_totals,
        item_totals=network.item_totals,
    )


def build_item_table(aggregates: VoteAggregates, fit: VoteFit) -> pl.DataFrame:
    """Return the columns of `Ranking.items`, with the rows in the order of the item ids."""
    totals = aggregates.item_totals
    approval = fit.approval
    if approval is None:
        approval = compute_up_shares(aggregates.camp_totals.vote_counts, aggregates.camp_totals.vote_sums)
    item_count = len(aggregates.item_ids)
    columns = {
        "item": aggregates.item_ids,
        "score": fit.score,
        "low": fit.low,
        "high": fit.high,
        "status": pl.Series([None], dtype=pl.String) if fit.status is None else fit.status.cast(pl.String),
        "votes": totals.vote_counts.astype(np.int64),
        "passes": totals.pass_counts,
        "pass_rate": totals.pass_counts / np.maximum(totals.vote_counts + totals.pass_counts, 1),
        "discounted": np.zeros(item_count) if fit.discounted_votes is None else fit.discounted_votes,
        **_split_into_columns("polarity", fit.item_polarity, min_column_count=1),
        **_split_into_columns("approval", approval, min_column_count=2),
        **_split_into_columns(
            "feed", fit.approval if fit.feed_scores is None else fit.feed_scores, min_column_count=2
        ),
    }
    if aggregates.forecast_scores:
        answers = pl.Series(aggregates.forecast_scores.surprisingly_popular, nan_to_null=True)
        columns["forecast"] = aggregates.forecast_scores.mean_forecasts
        columns["surprisingly_popular"] = answers.cast(pl.Int64)
    items = _build_frame(columns)
    if aggregates.item_metadata is not None:
        items = items.hstack(aggregates.item_metadata.drop("item", *INTERNAL_NOTE_COLUMNS, strict=False))
    return items.with_columns(**fit.extra_columns)


def build_voter_table(aggregates: VoteAggregates, fit: VoteFit, honesty: Floats) -> pl.DataFrame:
    """Return the columns of `Ranking.voters`, with the rows in the order of the voter ids."""
    columns = {
        "voter": aggregates.voter_ids,
        "helpfulness": fit.helpfulness,
        "camp": pl.Series(aggregates.voter_camps, dtype=pl.Int64).replace(0, None),
        "weight": np.ones(len(aggregates.voter_camps)) if fit.voter_weights is None else fit.voter_weights,
        "honesty": honesty,
        "votes": aggregates.voter_totals.vote_counts.astype(np.int64),
        **_split_into_columns("polarity", fit.voter_polarity, min_column_count=1),
    }
    if aggregates.forecast_scores:
        columns["truth_serum"] = aggregates.forecast_scores.truth_serum
    return _build_frame(columns)


def get_status_reasons(fit: VoteFit) -> pl.Series:
    """Return the sentence that explains each item's status, or nulls if the method gives none."""
    return pl.repeat(None, len(fit.score), eager=True) if fit.reason is None else fit.reason


def sort_descending(table: pl.DataFrame, column: str) -> tuple[pl.DataFrame, Ints]:
    """Sort stably by descending `column`, nulls last. Also return the new index of each original row."""
    order = np.argsort(-table[column].fill_null(-np.inf).to_numpy(), kind="stable")
    new_indices = np.empty(len(order), np.int32)
    new_indices[order] = np.arange(len(order))
    return table[order], new_indices


def compute_up_shares(vote_counts: Floats, vote_sums: Floats) -> Floats:
    """Return the mean vote rescaled from [-1, 1] to [0, 1], or NaN where there are no votes."""
    return np.where(vote_counts > 0, (vote_sums / np.maximum(vote_counts, 1) + 1) / 2, np.nan)


def _split_into_columns(
    prefix: str, matrix: Floats | None, min_column_count: int
) -> dict[str, Floats | None]:
    """Name the columns of `matrix` prefix_1, prefix_2 and so on, padded with None to `min_column_count`."""
    columns = [] if matrix is None else list(matrix.T)
    columns += [None] * (min_column_count - len(columns))
    return {f"{prefix}_{number}": column for number, column in enumerate(columns, 1)}


def _build_frame(columns: dict[str, Any]) -> pl.DataFrame:
    """Build a table with as many rows as the first of `columns`."""
    row_count = len(next(iter(columns.values())))
    return pl.DataFrame([_to_series(values, row_count).alias(name) for name, values in columns.items()])


def _to_series(values: Any, row_count: int) -> pl.Series:
    """Convert an array, rounding floats and turning NaN into null. Broadcast None or a one-element series."""
    if values is None:
        values = pl.Series([None], dtype=pl.Float64)
    if isinstance(values, pl.Series):
        return values if len(values) == row_count else values.new_from_index(0, row_count)
    if values.dtype.kind == "f":
        # Adding 0.0 turns -0.0 into 0.0.
        return pl.Series(np.round(values.astype(float, copy=False), _DECIMALS) + 0.0, nan_to_null=True)
    return pl.Series(values)
