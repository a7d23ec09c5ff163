"""Dominance counting among sets of equal size.

Each set is a row of integers, such as its members' levels in ascending order. One set dominates another if
its row is elementwise greater than or equal to the other's, and the rows differ.
"""

from collections.abc import Iterable
from math import isqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from troth.core.arrays import Ints
from troth.core.errors import LimitError
from troth.core.executor import ThreadExecutor
from troth.truth.methods.operators.config import DominationConfig
from troth.truth.methods.operators.graph import argsort_rows

Bitsets = NDArray[np.uint64]  # one bitset in each row


class DominationCounts(NamedTuple):
    """For each node, the number of other nodes whose sets its own set dominates. Shapes are (n_nodes,)."""

    total: Ints
    at_or_above: Ints  # counts only the dominated nodes whose level is at least this node's
    above: Ints  # counts only those whose level is greater
    is_complete: bool  # if false, the nodes outside the sample have zeros


class _SortedSets(NamedTuple):
    """Sets of one size in lexicographic order, so that a set can dominate only earlier ones."""

    nodes: Ints  # (n_sets,)
    rows: Ints  # (n_sets, width + 1); the set, then the node's depth, which is max(level) - level
    run_sizes: Ints  # (n_runs,); a run is a sequence of equal rows, which have equal counts
    query_runs: Ints  # (n_queries,); the runs for which counts are computed
    query_rows: Ints  # (n_queries,); the first row of each of those runs
    candidate_counts: Ints  # (n_queries,); the number of rows before the first one with an equal set


class _ThresholdIndex(NamedTuple):
    """An index of one column of a tile, which finds the values that are less than a threshold."""

    counts_below: Ints  # (max_threshold + 1,); the number of values less than each threshold
    prefix_bitsets: Bitsets  # row k has the bits of the k smallest values set

    def get_bitsets_below(self, thresholds: Ints) -> Bitsets:
        """Return, for each threshold, the bitset of the values that are less than it."""
        return self.prefix_bitsets.take(self.counts_below.take(thresholds), axis=0)


def count_dominated_sets(
    groups: Iterable[tuple[Ints, Ints]],
    levels: Ints,
    executor: ThreadExecutor,
    config: DominationConfig,
    max_queries: int | None = None,
) -> DominationCounts:
    """Count the sets that each node's set dominates, within its group.

    A group is (nodes, rows), with shapes (n_sets,) and (n_sets, width). `levels`, (n_nodes,), ranks the
    nodes themselves, and higher is better. With `max_queries`, only that many evenly spaced distinct rows of
    each group are compared with all the others, which takes linear time.
    """
    sort_calls = [
        (nodes, rows, levels, max_queries) for nodes, rows in groups if len(nodes) > 1 and rows.size
    ]
    sorted_groups = executor.submit_calls(_sort_sets, sort_calls)
    comparison_count = sum(
        int(sets.candidate_counts.sum()) * (sets.rows.shape[1] - 1) for sets in sorted_groups
    )
    if comparison_count > config.max_comparisons:
        raise LimitError(
            f"Counting dominated sets needs {comparison_count:.1e} comparisons. "
            f"The limit is {config.max_comparisons:.0e}."
        )
    counts = np.zeros((3, len(levels)), np.int64)
    group_results = executor.fetch_results(_count_in_group, [(sets, config) for sets in sorted_groups])
    for sets, group_counts in zip(sorted_groups, group_results, strict=True):
        counts[:, sets.nodes] = group_counts
    is_complete = all(len(sets.query_rows) == len(sets.run_sizes) for sets in sorted_groups)
    return DominationCounts(counts[0], counts[1], counts[2], is_complete)


def _sort_sets(nodes: Ints, rows: Ints, levels: Ints, max_queries: int | None) -> _SortedSets:
    """Sort one group's rows, find the runs of equal rows, and select the runs to query."""
    node_levels = levels[nodes, None]
    rows = np.concatenate([rows, node_levels.max() - node_levels], axis=1, dtype=np.int32)
    order, run_starts = argsort_rows(rows)
    rows = rows[order]
    # Runs that differ only in depth have the same set, and so share the first such run's start.
    starts_new_set = (rows[run_starts[1:], :-1] != rows[run_starts[:-1], :-1]).any(axis=1)
    set_starts = run_starts.copy()
    set_starts[1:] *= starts_new_set
    set_starts = np.maximum.accumulate(set_starts)
    run_count = len(run_starts)
    query_runs: Ints = np.arange(run_count)
    if max_queries and max_queries < run_count:
        query_runs = np.linspace(0, run_count - 1, max_queries).round().astype(int)
    run_sizes = np.concatenate([run_starts[1:], [len(nodes)]]) - run_starts
    return _SortedSets(
        nodes[order], rows, run_sizes, query_runs, run_starts[query_runs], set_starts[query_runs]
    )


def _count_in_group(sets: _SortedSets, config: DominationConfig) -> Ints:
    """Return the three counts of `DominationCounts` for each set, with shape (3, n_sets)."""
    run_counts = np.zeros((3, len(sets.run_sizes)), np.int64)
    if len(sets.nodes) <= config.max_direct_sets:
        run_counts[:, sets.query_runs] = _count_by_direct_comparison(sets)
    else:
        run_counts[:, sets.query_runs] = _count_with_bitsets(sets, config.tile_size)
    return run_counts.repeat(sets.run_sizes, axis=1)


def _count_by_direct_comparison(sets: _SortedSets) -> Ints:
    """Compare each query with each of its candidates, and return counts of shape (3, n_queries)."""
    counts = np.zeros((3, len(sets.query_rows)), np.int64)
    queries = zip(sets.query_rows.tolist(), sets.candidate_counts.tolist(), strict=True)
    for query_index, (row_index, candidate_count) in enumerate(queries):
        if candidate_count:
            query = sets.rows[row_index]
            is_dominated = (sets.rows[:candidate_count, :-1] <= query[:-1]).all(axis=1)
            depths = sets.rows[:candidate_count, -1][is_dominated]
            counts[:, query_index] = len(depths), (depths <= query[-1]).sum(), (depths < query[-1]).sum()
    return counts


def _count_with_bitsets(sets: _SortedSets, tile_size: int) -> Ints:
    """Intersect bitsets over tiles of candidates and queries, and return counts of shape (3, n_queries).

    A query dominates a candidate if each of the candidate's values is less than the query's threshold for
    that column. The last two columns compare depths, and restrict only the second and third counts.
    """
    candidates, thresholds = _encode_as_thresholds(sets)
    candidates = candidates[:, _order_into_tiles(candidates, tile_size)]
    query_order = _order_into_tiles(thresholds, tile_size)
    thresholds = thresholds.take(query_order, axis=1)
    tile_starts = np.arange(0, len(query_order), tile_size)
    min_thresholds = np.minimum.reduceat(thresholds, tile_starts, axis=1).T  # (n_query_tiles, n_columns)
    max_thresholds = np.maximum.reduceat(thresholds, tile_starts, axis=1).T
    column_max_thresholds = max_thresholds.max(axis=0)
    counts = np.zeros((3, len(query_order)), np.int64)
    for candidate_start in range(0, len(sets.nodes), tile_size):
        candidate_tile = candidates[:, candidate_start : candidate_start + tile_size]
        indexes = list(map(_build_threshold_index, candidate_tile, column_max_thresholds))
        # For most pairs of tiles and most columns, either every candidate passes or none does.
        any_passes = max_thresholds > candidate_tile.min(axis=1)
        all_pass = min_thresholds > candidate_tile.max(axis=1)
        for tile in any_passes[:, :-2].all(axis=1).nonzero()[0]:
            queries = slice(tile_starts[tile], tile_starts[tile] + tile_size)
            dominated = None  # None means every candidate of the tile
            for column in (~all_pass[tile, :-2]).nonzero()[0]:
                passing = indexes[column].get_bitsets_below(thresholds[column, queries])
                dominated = (
                    passing if dominated is None else np.bitwise_and(dominated, passing, out=dominated)
                )
            counts[0, queries] += candidate_tile.shape[1] if dominated is None else _count_set_bits(dominated)
            # The two depth columns correspond to the last two rows of `counts`.
            for column in (-2, -1):
                if not any_passes[tile, column]:
                    break
                if dominated is None:
                    counts[column, queries] += indexes[column].counts_below[thresholds[column, queries]]
                    continue
                dominated &= indexes[column].get_bitsets_below(thresholds[column, queries])
                if not dominated.any():
                    break
                counts[column, queries] += _count_set_bits(dominated)
    return counts[:, query_order.argsort()]


def _encode_as_thresholds(sets: _SortedSets) -> tuple[Ints, Ints]:
    """Return the candidates' values, (n_columns, n_sets), and exclusive thresholds, (n_columns, n_queries).

    Column 0 is the position in the sort order. It replaces the set's first value, and also excludes equal
    sets. Then come the dense ranks of the set's other values, and that of the depth twice: for <= and for <.
    """
    _, *set_columns, depths = sets.rows.T
    rank_columns = [np.unique(column, return_inverse=True)[1] for column in (*set_columns, depths)]
    candidates = np.stack([np.arange(len(depths)), *rank_columns, rank_columns[-1]], dtype=np.int32)
    thresholds = candidates[:, sets.query_rows] + 1
    thresholds[0] = sets.candidate_counts
    thresholds[-1] -= 1
    return candidates, thresholds


def _order_into_tiles(columns: Ints, tile_size: int) -> Ints:
    """Return an order in which each tile spans a small range of both the first and the last set values.

    This is sort-tile-recursive packing: `columns`, (n_columns, n), is already sorted by the first value, and
    is cut into about sqrt(n / tile_size) slabs, each of which is sorted by the last value.
    """
    count = columns.shape[1]
    slab_size = tile_size * isqrt(count // tile_size + 1)
    return np.lexsort((columns[-3], np.arange(count) // slab_size))


def _build_threshold_index(values: Ints, max_threshold: int) -> _ThresholdIndex:
    """Index `values` for thresholds from 0 to `max_threshold`. Bit i of a bitset represents `values[i]`."""
    order = values.argsort()
    count = len(values)
    bitsets = np.zeros((count + 1, (count + 63) // 64), np.uint64)
    bitsets[np.arange(1, count + 1), order >> 6] = np.uint64(1) << (order & 63).astype(np.uint64)
    gaps = np.diff(np.minimum(values[order], max_threshold), prepend=-1, append=max_threshold)
    counts_below = np.arange(count + 1, dtype=np.int16).repeat(gaps)
    return _ThresholdIndex(counts_below, np.bitwise_or.accumulate(bitsets, out=bitsets))


def _count_set_bits(bitsets: Bitsets) -> Ints:
    counts: Ints = np.einsum("ij->i", np.bitwise_count(bitsets), dtype=np.uint16)
    return counts
