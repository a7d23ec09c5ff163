"""The comparison network: integer-encoded judges and items, with each judge's comparisons in one shard."""

from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import polars as pl

from troth.core.arrays import Floats, Ints, compute_group_offsets
from troth.core.executor import Shards
from troth.core.read_summary import ReadSummary


class PromptedComparisons(NamedTuple):
    """The individual comparisons that name a prompt. Shapes are (n_comparisons,) unless stated."""

    prompt_indices: Ints
    judge_indices: Ints
    pair_indices: Ints
    outcomes: Ints  # LEFT, RIGHT or TIE
    covariates: Floats  # (n_comparisons, n_covariates)


class TieCounts(NamedTuple):
    """The ties of a shard, by judge and by pair."""

    by_judge: Ints  # (n_shard_judges,)
    by_pair: Ints  # (n_pairs,)


class CovariateSums(NamedTuple):
    """Sums of each covariate over the comparisons."""

    by_pair: Floats  # (n_covariates, n_pairs)
    squares: Floats  # (n_covariates,)


@dataclass(frozen=True)
class WinShard:
    """Win counts, with one entry for each (judge, winning side, pair), sorted in that order.

    A tie counts as a win for both sides. A "run" is the entries of one judge and side: run `2 * judge` holds
    the left wins, and run `2 * judge + 1` the right wins. Judges are numbered from 0 in each shard.
    With covariates, every win has its own entry.
    """

    judge_offset: int  # the network index of the shard's first judge
    run_lengths: Ints  # (2 * n_shard_judges,)
    pair_indices: Ints  # (n_entries,)
    win_counts: Floats  # (n_entries,), float32
    covariates: Floats  # (n_covariates, n_entries), float32: (left - right) / (left + right)
    row_shares: Floats  # (n_entries,) with covariates, and otherwise empty: 1/2 for a tie and 1 for a win
    ties: TieCounts
    both_bad: TieCounts  # the ties in which the judge rejected both items
    prompted: PromptedComparisons | None  # None if the table has no prompt column

    @property
    def judge_slice(self) -> slice:
        """The shard's rows in an array over all judges."""
        return slice(self.judge_offset, self.judge_offset + len(self.ties.by_judge))

    @cached_property
    def _nonempty_runs(self) -> tuple[Ints, Ints]:
        return _find_nonempty_runs(self.run_lengths)

    def broadcast_from_pairs(self, values: Floats) -> Floats:
        """Give each entry its pair's element of `values` (n_pairs,)."""
        return values.take(self.pair_indices, mode="wrap")  # faster than checking the bounds

    def compute_entry_gaps(self, pair_gaps: Floats, effects: Floats) -> Floats:
        """Return each entry's gap between the scores, plus the terms of its covariates."""
        gaps = self.broadcast_from_pairs(pair_gaps)
        for effect, covariate in zip(effects, self.covariates, strict=True):
            gaps += effect * covariate
        return gaps

    def sum_by_judge(self, values: Floats) -> Floats:
        """Sum per-entry `values` by judge and winning side. The result has shape (n_shard_judges, 2)."""
        sums = np.zeros(len(self.run_lengths))
        runs, offsets = self._nonempty_runs
        sums[runs] = np.add.reduceat(values, offsets)
        return sums.reshape(-1, 2)

    def sum_by_pair(self, values: Floats) -> Floats:
        """Sum per-entry `values` by pair. The result has shape (n_pairs,)."""
        return np.bincount(self.pair_indices, values, len(self.ties.by_pair)).astype(float, copy=False)

    def sum_rows_by_pair(self, values: Floats) -> Floats:
        """Sum each row of `values` (n_rows, n_entries) by pair. The result has shape (n_rows, n_pairs)."""
        return np.array([self.sum_by_pair(row) for row in values]).reshape(-1, len(self.ties.by_pair))

    def broadcast_to_entries(self, left_values: Floats, right_values: Floats) -> Floats:
        """Give each entry its judge's value in `left_values` or `right_values`, by its winning side."""
        return np.array([left_values, right_values], np.float32).T.repeat(self.run_lengths)


class OutcomeCounts(NamedTuple):
    """The number of comparisons with each outcome, for each pair or for each judge."""

    left_wins: Floats
    right_wins: Floats
    ties: Floats
    both_bad: Floats  # included in `ties`

    @property
    def draws(self) -> Floats:
        """The ties other than those in which both items were rejected."""
        return self.ties - self.both_bad

    @property
    def total(self) -> Floats:
        return self.left_wins + self.right_wins + self.ties


@dataclass(frozen=True)
class ComparisonNetwork:
    """All comparisons of a table. Ids are sorted, and an index is a position among them.

    Pairs are sorted by left item and then by right item, and may include pairs that were never compared.
    """

    shards: Shards[WinShard]
    judge_ids: pl.Series  # a null id represents all rows that name no judge
    item_ids: pl.Series
    left_items: Ints  # (n_pairs,)
    right_items: Ints  # (n_pairs,)
    prompt_count: int
    covariate_names: tuple[str, ...]
    read_summary: ReadSummary

    @cached_property
    def pair_outcomes(self) -> OutcomeCounts:
        return self.shards.sum(_count_pair_outcomes)

    @cached_property
    def judge_outcomes(self) -> OutcomeCounts:
        return self.shards.concat(_count_judge_outcomes)

    @cached_property
    def covariate_sums(self) -> CovariateSums:
        return self.shards.sum(_sum_covariates)

    @cached_property
    def covariate_scales(self) -> Floats:
        """The root mean square of each covariate, with one more comparison of 1 so that it is positive."""
        scales: Floats = np.sqrt((self.covariate_sums.squares + 1) / (self.pair_outcomes.total.sum() + 1))
        return scales

    @cached_property
    def pair_keys(self) -> Ints:
        """Each pair's index in a flattened matrix of shape (n_items, n_items), by left and right item."""
        return self.left_items * len(self.item_ids) + self.right_items

    @cached_property
    def left_item_offsets(self) -> Ints:
        """The CSR row offsets of the pairs, with a row for each left item."""
        return compute_group_offsets(self.left_items, len(self.item_ids))

    @cached_property
    def _left_item_runs(self) -> tuple[Ints, Ints]:
        return _find_nonempty_runs(np.diff(self.left_item_offsets))

    def sum_by_item(self, left_values: Floats, right_values: Floats) -> Floats:
        """Sum per-pair values by item: `left_values` go to the left item and `right_values` to the right."""
        sums = np.bincount(self.right_items, right_values, len(self.item_ids)).astype(float, copy=False)
        items, offsets = self._left_item_runs
        sums[items] += np.add.reduceat(left_values, offsets)  # several times as fast as a sorted `bincount`
        return sums

    def sum_signed_by_item(self, values: Floats) -> Floats:
        """Sum `values` (n_rows, n_pairs) by item, negated for right items. The shape is (n_items, n_rows)."""
        return np.array([self.sum_by_item(row, -row) for row in values]).reshape(-1, len(self.item_ids)).T

    def compute_gaps(self, score: Floats) -> Floats:
        """Return each pair's left score minus its right score."""
        return score.take(self.left_items) - score.take(self.right_items)

    def compute_net_agreement(self, score: Floats, effects: Floats) -> Floats:
        """Return each judge's verdicts for the side that scores and covariates favour, less the others."""
        gaps = self.compute_gaps(score).round(9).astype(np.float32)
        return self.shards.concat(_compute_shard_agreement, gaps, effects.astype(np.float32))

    def collect_prompted_comparisons(self) -> PromptedComparisons:
        """Concatenate the prompted comparisons of all shards. The table must have a prompt column."""
        return PromptedComparisons(*self.shards.concat(attrgetter("prompted")))


def _find_nonempty_runs(run_lengths: Ints) -> tuple[Ints, Ints]:
    """Return the indices of the runs that have elements, and the offsets of their first elements."""
    runs = np.flatnonzero(run_lengths)
    return runs, (np.cumsum(run_lengths) - run_lengths)[runs]


def _count_pair_outcomes(shard: WinShard) -> OutcomeCounts:
    judge_count = len(shard.ties.by_judge)
    is_left_win = shard.broadcast_to_entries(np.ones(judge_count), np.zeros(judge_count))
    left_wins_and_ties = shard.sum_by_pair(shard.win_counts * is_left_win)
    right_wins_and_ties = shard.sum_by_pair(shard.win_counts) - left_wins_and_ties
    ties = shard.ties.by_pair.astype(float)
    return OutcomeCounts(
        left_wins_and_ties - ties, right_wins_and_ties - ties, ties, shard.both_bad.by_pair.astype(float)
    )


def _count_judge_outcomes(shard: WinShard) -> OutcomeCounts:
    wins_and_ties = shard.sum_by_judge(shard.win_counts.astype(float))
    ties = shard.ties.by_judge.astype(float)
    return OutcomeCounts(
        wins_and_ties[:, 0] - ties, wins_and_ties[:, 1] - ties, ties, shard.both_bad.by_judge.astype(float)
    )


def _sum_covariates(shard: WinShard) -> CovariateSums:
    if not len(shard.covariates):
        return CovariateSums(np.zeros((0, len(shard.ties.by_pair))), np.zeros(0))
    weighted_covariates = shard.covariates * shard.row_shares
    squares = (weighted_covariates * shard.covariates).sum(axis=1, dtype=float)
    return CovariateSums(shard.sum_rows_by_pair(weighted_covariates), squares)


def _compute_shard_agreement(shard: WinShard, pair_gaps: Floats, effects: Floats) -> Floats:
    gap_signs = np.sign(shard.compute_entry_gaps(pair_gaps, effects))
    signed_wins = shard.sum_by_judge((shard.win_counts * gap_signs).astype(float))
    return signed_wins[:, 0] - signed_wins[:, 1]
