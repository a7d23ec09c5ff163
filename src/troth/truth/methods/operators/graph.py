"""The claims as one bipartite graph in one process, for algorithms that compare whole adjacency lists."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from troth.core.arrays import (
    Ints,
    compute_group_offsets,
    concatenate_ranges,
    expand_group_offsets,
    mark_run_starts,
)
from troth.core.errors import LimitError
from troth.core.executor import Shards
from troth.core.sorting import sort_keys_stably
from troth.truth.claims import Claims, ClaimShard

_MAX_SINGLE_SORT_ROWS = 1000  # up to this many rows, a preliminary integer sort saves no time


@dataclass(frozen=True)
class BipartiteGraph:
    """An undirected graph in CSR form, whose nodes are the sources and then the facts."""

    source_count: int
    offsets: Ints  # (n_nodes + 1,); node n is adjacent to neighbors[offsets[n]:offsets[n + 1]]
    neighbors: Ints  # (2 * n_claims,)
    degrees: Ints  # (n_nodes,)

    @property
    def source_nodes(self) -> Ints:
        return np.arange(self.source_count)

    @property
    def fact_nodes(self) -> Ints:
        return np.arange(self.source_count, len(self.degrees))

    def iter_degree_groups(self, nodes: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Group `nodes` by ascending degree. Yield each group, (n,), and its neighbors, (n, degree)."""
        degrees, order = sort_keys_stably(self.degrees[nodes])
        nodes = nodes[order]
        boundaries = [*mark_run_starts(degrees).nonzero()[0].tolist(), len(nodes)]
        for start, stop in pairwise(boundaries):
            group = nodes[start:stop]
            yield group, self.neighbors[self.offsets[group, None] + np.arange(degrees[start])]

    def find_adjacent_nodes(self, nodes: Ints) -> Ints:
        """Return the sorted union of the neighbors of `nodes`."""
        # Sorting a short list of edges is faster than scanning a mask over the whole graph.
        if self.degrees[nodes].sum() < len(self.degrees):
            adjacent = np.sort(
                self.neighbors[concatenate_ranges(self.offsets[nodes], self.offsets[nodes + 1])]
            )
            return adjacent[mark_run_starts(adjacent)]
        is_selected = np.zeros(len(self.degrees), bool)
        is_selected[nodes] = True
        is_adjacent = np.zeros(len(self.degrees), bool)
        is_adjacent[self.neighbors[is_selected.repeat(self.degrees)]] = True
        return np.flatnonzero(is_adjacent)


def gather_claim_graph(claims: Claims, caller_name: str, max_claims: int) -> Shards[BipartiteGraph]:
    """Gather all claims into a single shard, which on a cluster stays on one worker.

    Raise LimitError, naming `caller_name`, if there are more than `max_claims`.
    """
    if claims.n_claims > max_claims:
        raise LimitError(f"{caller_name} takes at most {max_claims:,} claims, not {claims.n_claims:,}.")
    return claims.shards.repartition(1, _get_shard_edges, _build_graph, len(claims.sources))


def argsort_rows(rows: Ints) -> tuple[Ints, Ints]:
    """Return the stable lexicographic order of `rows`, and where each run of equal rows starts in it.

    `rows` has shape (n_rows, width), and holds non-negative integers of at most 32 bits.
    """
    # Big-endian byte strings compare as the rows do, and sort in one pass however wide the rows are.
    row_bytes = np.ascontiguousarray(rows, ">u4").view(f"S{4 * rows.shape[1]}").ravel()
    if len(rows) > _MAX_SINGLE_SORT_ROWS:
        _, prefix_order = sort_keys_stably(_pack_row_prefixes(rows))
    else:
        prefix_order = np.arange(len(rows))
    row_bytes = row_bytes[prefix_order]
    refinement = row_bytes.argsort(kind="stable")  # fast on nearly sorted input
    return prefix_order[refinement], mark_run_starts(row_bytes[refinement]).nonzero()[0]


def _pack_row_prefixes(rows: Ints) -> Ints:
    """Pack the leading bits of each row into one integer, short enough for the fast `sort_keys_stably`."""
    keys = np.zeros(len(rows), np.int64)
    free_bits = 63 - len(rows).bit_length()
    for column in rows.T:
        column = column - column.min()
        column_bits = int(column.max()).bit_length()
        keys = keys << min(column_bits, free_bits) | column >> max(column_bits - free_bits, 0)
        free_bits -= column_bits
        if free_bits <= 0:
            break
    return keys


def _get_shard_edges(shard: ClaimShard, shard_index: int) -> tuple[Ints, Ints]:
    return shard.fact_claim_counts, shard.claim_source


def _build_graph(shard_index: int, shard_edges: list[tuple[Ints, Ints]], source_count: int) -> BipartiteGraph:
    """Concatenate the shards' lists of each fact's sources, and prepend the lists of each source's facts."""
    fact_degrees, claim_source = map(np.concatenate, zip(*shard_edges, strict=True))
    fact_offsets = np.concatenate([[0], fact_degrees.cumsum()])
    source_neighbors = (
        expand_group_offsets(fact_offsets).take(sort_keys_stably(claim_source)[1]) + source_count
    )
    source_offsets = compute_group_offsets(claim_source, source_count)[:-1]
    offsets = np.concatenate([source_offsets, fact_offsets + len(claim_source)], dtype=np.int32)
    neighbors = np.concatenate([source_neighbors, claim_source])
    return BipartiteGraph(source_count, offsets, neighbors, offsets[1:] - offsets[:-1])
