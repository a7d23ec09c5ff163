"""Builds a leaderboard's tables from a network and its fit."""

import numpy as np
import polars as pl
from scipy.sparse.csgraph import connected_components

from troth.core.arrays import Floats, Ints, build_csr_matrix, compute_group_offsets, iter_slices
from troth.core.intervals import Z_95
from troth.pairwise.comparisons import ComparisonNetwork
from troth.pairwise.fit import PairwiseFit
from troth.pairwise.parameters import CovariateEffects, ScoreCovariance

_BLOCK_GAP_COUNT = 1 << 18  # gaps that are tested at once, to bound memory


def build_score_table(network: ComparisonNetwork, fit: PairwiseFit) -> pl.DataFrame:
    """Return each item's score, 95% interval and outcome counts, in the order of the ids."""
    return pl.DataFrame(_build_score_columns(network, fit) | _count_item_outcomes(network))


def build_standings_table(network: ComparisonNetwork, fit: PairwiseFit) -> pl.DataFrame:
    """Return the score table with each item's rank, range of ranks and group, in the order of the ids.

    Items whose scores differ only by rounding error share a rank.
    """
    groups = _label_item_groups(network)
    best_ranks, worst_ranks = _compute_rank_ranges(fit.score, fit.covariance, groups)
    sort_keys = -fit.score.round(8)
    ranks = {
        "rank": np.searchsorted(np.sort(sort_keys), sort_keys) + 1,
        "best_rank": best_ranks,
        "worst_rank": worst_ranks,
    }
    counts = _count_item_outcomes(network)
    return pl.DataFrame(_build_score_columns(network, fit) | ranks | counts | {"group": groups})


def _build_score_columns(network: ComparisonNetwork, fit: PairwiseFit) -> dict[str, pl.Series | Floats]:
    half_width = Z_95 * np.sqrt(fit.covariance.variance)
    return {
        "item": network.item_ids,
        "score": fit.score,
        "low": fit.score - half_width,
        "high": fit.score + half_width,
    }


def _count_item_outcomes(network: ComparisonNetwork) -> dict[str, Ints]:
    outcomes = network.pair_outcomes
    return _cast_counts(
        comparisons=network.sum_by_item(outcomes.total, outcomes.total),
        wins=network.sum_by_item(outcomes.left_wins, outcomes.right_wins),
        ties=network.sum_by_item(outcomes.draws, outcomes.draws),
        losses=network.sum_by_item(outcomes.right_wins, outcomes.left_wins),
        both_bad=network.sum_by_item(outcomes.both_bad, outcomes.both_bad),
    )


def build_judge_table(network: ComparisonNetwork, fit: PairwiseFit) -> pl.DataFrame:
    """Return each judge's parameters, outcome counts and agreement with the scores, highest trust first."""
    outcomes = network.judge_outcomes
    decided_counts = outcomes.left_wins + outcomes.right_wins
    mean_agreement = network.compute_net_agreement(fit.score, fit.effects.mean) / np.where(
        decided_counts > 0, decided_counts, np.nan
    )
    counts = _cast_counts(
        comparisons=outcomes.total,
        left=outcomes.left_wins,
        right=outcomes.right_wins,
        ties=outcomes.draws,
        both_bad=outcomes.both_bad,
    )
    table = pl.DataFrame(
        {
            "source": network.judge_ids,
            "trust": fit.trust,
            "weight": fit.judges.weight,
            "side_bias": fit.judges.side_bias,
            **counts,
            "agreement": pl.Series((1 + mean_agreement) / 2, nan_to_null=True),
        }
    )
    return table[np.argsort(-fit.trust.round(8), kind="stable")]


def build_covariate_table(names: tuple[str, ...], effects: CovariateEffects) -> pl.DataFrame:
    """Return each covariate's effect and its 95% interval."""
    half_width = Z_95 * np.sqrt(effects.variance)
    return pl.DataFrame(
        {
            "covariate": pl.Series(names, dtype=pl.String),
            "effect": effects.mean,
            "low": effects.mean - half_width,
            "high": effects.mean + half_width,
        }
    )


def build_pair_outcome_table(network: ComparisonNetwork) -> pl.DataFrame:
    """Return the item indices and outcome counts of each pair that was compared."""
    outcomes = network.pair_outcomes
    counts = _cast_counts(
        left_wins=outcomes.left_wins,
        right_wins=outcomes.right_wins,
        ties=outcomes.draws,
        both_bad=outcomes.both_bad,
    )
    columns = {"left": network.left_items, "right": network.right_items} | counts
    is_compared = outcomes.total > 0
    return pl.DataFrame({name: column[is_compared] for name, column in columns.items()})


def _cast_counts(**columns: Floats) -> dict[str, Ints]:
    return {name: counts.astype(np.int64) for name, counts in columns.items()}


def _label_item_groups(network: ComparisonNetwork) -> Ints:
    """Return each item's connected component in the comparison graph, numbered from 1, largest first."""
    is_compared = network.pair_outcomes.total > 0
    item_count = len(network.item_ids)
    row_offsets = compute_group_offsets(network.left_items[is_compared], item_count)
    graph = build_csr_matrix(row_offsets, network.right_items[is_compared].astype(np.int32), item_count)
    components = connected_components(graph, directed=False)[1]
    size_ranks = np.argsort(np.argsort(-np.bincount(components), kind="stable"))
    return size_ranks[components] + 1


def _compute_rank_ranges(score: Floats, covariance: ScoreCovariance, groups: Ints) -> tuple[Ints, Ints]:
    """Return each item's best and worst rank, given the items that are significantly above and below it.

    One item is significantly above another of the same group if the 95% interval of their gap is above 0.
    """
    item_count = len(score)
    order = np.argsort(-score)
    score = score[order]
    variance = covariance.variance[order]
    factor = covariance.factor[order]
    groups = groups[order]

    above_counts = np.zeros(item_count, np.int64)
    below_counts = np.zeros(item_count, np.int64)
    for rows in iter_slices(item_count, max(_BLOCK_GAP_COUNT // item_count, 1)):
        columns = slice(rows.start, item_count)  # the earlier items have higher scores
        gap_variance = variance[rows, None] + variance[columns] - 2 * factor[rows] @ factor[columns].T
        scaled_gaps = np.maximum(score[rows, None] - score[columns], 0) / Z_95
        is_significant = scaled_gaps * scaled_gaps > gap_variance + 1e-9
        is_significant &= groups[rows, None] == groups[columns]
        below_counts[order[rows]] += is_significant.sum(axis=1)
        above_counts[order[columns]] += is_significant.sum(axis=0)
    return 1 + above_counts, item_count - below_counts
