"""Refined Voting: an ordered form of colour refinement on the claim graph.

Sources and facts are first ranked by degree. Each iteration then breaks ties by comparing the sorted ranks
of the nodes' neighbors lexicographically, until no tie can be broken.
"""

from typing import NamedTuple

import numpy as np

from troth.core.arrays import Ints, compute_group_offsets, mark_run_starts
from troth.core.convergence import StoppingCriteria, iterate_until_converged
from troth.core.executor import SERIAL_EXECUTOR, ThreadExecutor
from troth.truth.claims import Claims
from troth.truth.fit import ClaimFit, ResolveSettings
from troth.truth.methods.operators.config import RefinedVotingConfig
from troth.truth.methods.operators.graph import BipartiteGraph, argsort_rows, gather_claim_graph

_DEFAULT_CONFIG = RefinedVotingConfig()


def fit_refined_voting(
    claims: Claims, settings: ResolveSettings, config: RefinedVotingConfig = _DEFAULT_CONFIG
) -> ClaimFit:
    """Refine the ranking. A node's score is the share of the nodes of its side that rank at or below it."""
    graph_shard = gather_claim_graph(claims, "refined-voting", config.max_claims)
    executor = claims.shards.executor.local_executor
    return next(graph_shard.iter_results(_refine_ranking, settings.stopping.max_iter, executor, config))


def _refine_ranking(
    graph: BipartiteGraph, max_iter: int | None, executor: ThreadExecutor, config: RefinedVotingConfig
) -> ClaimFit:
    """Split tiers until no node moves, or for `max_iter` iterations if the user set it."""
    partition = _OrderedPartition(graph, executor, config.max_serial_nodes)
    non_isolated_nodes: Ints = graph.degrees.nonzero()[0]
    # The change is a count of moved nodes, and any move alters the ranking, so the user's `tol` is ignored.
    _, convergence = iterate_until_converged(
        partition.split_tiers,
        non_isolated_nodes,
        StoppingCriteria(max_iter),
        max_iter=config.max_iter,
        tol=0.5,
    )
    counts_at_or_below = (partition.tier_offset + partition.tier_size)[partition.node_tier]
    source_count = graph.source_count
    fact_count = len(counts_at_or_below) - source_count
    return ClaimFit(
        trust=counts_at_or_below[:source_count] / source_count,
        belief=(counts_at_or_below[source_count:] - source_count) / fact_count,
        convergence=convergence,
        notes={"exact": convergence.converged},
    )


class _SortedEntries(NamedTuple):
    """Nodes sorted by tier, and then by their neighbors' ranks. All arrays have the shape (n_entries,)."""

    node: Ints  # -1 for the placeholder that represents all inactive nodes of a tier
    tier: Ints
    multiplicity: Ints  # the number of nodes that the entry represents
    is_run_start: Ints  # 1 if the entry's tier or neighbors' ranks differ from the previous entry's


class _OrderedPartition:
    """A partition of the nodes into tiers of tied nodes, with all sources below all facts.

    A tier's id is stable while its offset, the number of nodes below it, changes. A node has moved if it got
    a new tier id. Only the neighbors of moved nodes are active in the next iteration, which keeps the many
    iterations on a long path cheap.
    """

    def __init__(self, graph: BipartiteGraph, executor: ThreadExecutor, max_serial_nodes: int) -> None:
        self._graph = graph
        self._executor = executor
        self._max_serial_nodes = max_serial_nodes
        node_count = len(graph.degrees)
        sort_keys = graph.degrees.copy()
        sort_keys[graph.source_count :] += node_count
        # An initial tier's id equals its offset. Ids from `node_count` upward are for tiers created later.
        self.node_tier: Ints = compute_group_offsets(sort_keys, 2 * node_count)[sort_keys]
        self.tier_offset = np.arange(2 * node_count, dtype=np.int32)
        self.tier_size = np.bincount(self.node_tier, minlength=2 * node_count).astype(np.int32)
        self._previous_node_tier = self.node_tier.copy()
        self._next_tier_id = node_count
        self._moved_nodes: Ints = np.arange(0)

    def split_tiers(self, active_nodes: Ints) -> tuple[Ints, float]:
        """Run one iteration. Return the next active nodes, and the number of nodes that moved."""
        active_nodes = active_nodes[self.tier_size[self.node_tier[active_nodes]] > 1]
        if not len(active_nodes):
            return active_nodes, 0
        executor = self._executor if len(active_nodes) > self._max_serial_nodes else SERIAL_EXECUTOR
        groups = executor.submit_calls(self._sort_entries, list(self._graph.iter_degree_groups(active_nodes)))
        self._assign_tiers(_SortedEntries(*map(np.concatenate, zip(*groups, strict=True))))
        return self._graph.find_adjacent_nodes(self._moved_nodes), len(self._moved_nodes)

    def _sort_entries(self, nodes: Ints, neighbors: Ints) -> _SortedEntries:
        """Sort active `nodes` of one degree, (n,), by tier and by the ranks of `neighbors`, (n, degree)."""
        tiers, first_members, active_counts = np.unique(
            self.node_tier[nodes], return_index=True, return_counts=True
        )
        # No neighbor of an inactive node has moved. A placeholder's neighbor tiers are therefore those that
        # any member of its tier had before the last moves.
        entry_tier = np.concatenate([self.node_tier[nodes], tiers])
        neighbor_ranks = self.tier_offset.take(
            np.concatenate(
                [self.node_tier.take(neighbors), self._previous_node_tier[neighbors[first_members]]]
            )
        )
        neighbor_ranks.sort(axis=1)
        order, run_starts = argsort_rows(np.concatenate([entry_tier[:, None], neighbor_ranks], axis=1))
        entry_node = np.full_like(entry_tier, -1)
        entry_node[: len(nodes)] = nodes
        multiplicity = np.ones_like(entry_tier)
        multiplicity[len(nodes) :] = self.tier_size[tiers] - active_counts
        is_run_start = np.zeros_like(entry_tier)
        is_run_start[run_starts] = 1
        return _SortedEntries(entry_node[order], entry_tier[order], multiplicity[order], is_run_start)

    def _assign_tiers(self, entries: _SortedEntries) -> None:
        """Make each non-empty run of equal entries a tier, and record the nodes that moved."""
        run_starts = entries.is_run_start.nonzero()[0]
        entry_run = entries.is_run_start.cumsum() - 1
        parent_tier = entries.tier[run_starts]
        run_size = np.add.reduceat(entries.multiplicity, run_starts)
        preceding_counts = run_size.cumsum() - run_size
        is_first_of_parent = mark_run_starts(parent_tier)
        parent_preceding_counts = np.maximum.accumulate(preceding_counts * is_first_of_parent)
        run_offset = self.tier_offset[parent_tier] + preceding_counts - parent_preceding_counts

        # The run with the inactive nodes inherits its parent's id. If there are none, the largest run does.
        priority = run_size.copy()
        priority[entry_run[(entries.node < 0) & (entries.multiplicity > 0)]] = len(self.node_tier) + 1
        inheriting_runs = np.lexsort((-priority, is_first_of_parent.cumsum()))[is_first_of_parent]
        is_nonempty = run_size > 0
        needs_new_id = is_nonempty.copy()
        needs_new_id[inheriting_runs] = False
        run_tier = np.where(needs_new_id, self._next_tier_id + needs_new_id.cumsum() - 1, parent_tier)
        self._next_tier_id += int(needs_new_id.sum())
        self.tier_offset[run_tier[is_nonempty]] = run_offset[is_nonempty]
        self.tier_size[run_tier[is_nonempty]] = run_size[is_nonempty]

        is_moved = needs_new_id[entry_run] & (entries.node >= 0)
        self._previous_node_tier[self._moved_nodes] = self.node_tier[self._moved_nodes]
        self._moved_nodes = entries.node[is_moved]
        self.node_tier[self._moved_nodes] = run_tier[entry_run[is_moved]]
