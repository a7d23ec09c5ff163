"""A sparse index of a table by (source, true label, claimed label), for when nearly all cells are empty.

An object's true label is restricted to the labels that are claimed for it. A cell is then non-empty only if
its source claims its claimed label on some object for which its true label is also claimed.
"""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from troth.core.arrays import (
    Bools,
    Floats,
    Ints,
    Sparse,
    build_csr_matrix,
    concatenate_ranges,
    mark_run_starts,
)
from troth.core.errors import LimitError
from troth.core.executor import Shards, scatter_values
from troth.core.sorting import factorize_keys
from troth.truth.claims import Claims, ClaimShard
from troth.truth.methods.label_tables import MAX_TABLE_CELLS
from troth.truth.segment_ops import broadcast_to_claims, broadcast_to_facts, get_object_claim_offsets


class ShardCells(NamedTuple):
    """The non-empty cells of one shard."""

    shard: ClaimShard
    fact_cell_matrix: Sparse  # (n_facts, n_cells); the cell of each claim on the object, if the fact is true
    is_diagonal: Bools  # (n_cells,); whether the claimed label equals the true label


class SparseCellIndex(NamedTuple):
    """The non-empty cells of all shards, sorted by source, true label and claimed label.

    A row is the set of cells of one (source, true label) pair.
    """

    shards: Shards[ShardCells]
    global_indices: list[Ints]  # for each shard, the index of each of its cells among all cells
    is_diagonal: Bools  # (n_cells,)
    cell_row: Ints  # (n_cells,)
    row_source: Ints  # (n_rows,)
    row_label: Ints  # (n_rows,); the true label

    def sum_by_row(self, cell_values: Floats) -> Floats:
        """Reduce an array of shape (n_cells,) to one of shape (n_rows,)."""
        return np.bincount(self.cell_row, cell_values).astype(float, copy=False)

    def scatter_to_shards(self, cell_values: Floats) -> Shards[Floats]:
        """Send each shard the elements of `cell_values`, (n_cells,), that belong to its cells."""
        executor = self.shards.executor
        calls = [(cell_values, indices) for indices in self.global_indices]
        return scatter_values(executor, executor.local_executor.fetch_results(np.take, calls))

    def sum_statistics(
        self, function: Callable[..., tuple[Floats, Floats]], *args: Any
    ) -> tuple[Floats, Floats]:
        """Sum `function(shard_cells, *args)` over the shards, into shapes (n_cells,) and (n_labels,).

        The function returns one array over the shard's own cells, and one over all labels.
        """
        cell_totals = np.zeros(len(self.cell_row))
        label_arrays = []
        shard_results = self.shards.iter_results(function, *args)
        for indices, (cell_values, label_values) in zip(self.global_indices, shard_results, strict=True):
            np.add.at(cell_totals, indices, cell_values)
            label_arrays.append(label_values)
        return cell_totals, np.sum(label_arrays, axis=0)


def can_index_cells(claims: Claims) -> bool:
    """Return whether a cell's key fits in an int64, and the (claim, fact) pairs fit in memory."""
    key_count = len(claims.sources) * len(claims.values) ** 2
    return key_count < 2**63 and claims.shards.sum(_count_claim_fact_pairs) <= MAX_TABLE_CELLS


def build_cell_index(method_name: str, claims: Claims) -> SparseCellIndex:
    """Index the non-empty cells. Raise LimitError, naming `method_name`, if there are too many."""
    label_count = len(claims.values)
    if not can_index_cells(claims):
        raise LimitError(
            f"{method_name} pairs each claim with every value claimed for its object. For "
            f"{claims.n_claims:,} claims and {label_count:,} values, that exceeds the limit of "
            f"{MAX_TABLE_CELLS:,} pairs. Use the method auto."
        )
    shard_results = claims.shards.map(_build_shard_cells, label_count)
    shard_keys = list(shard_results.iter_results(itemgetter(1)))
    keys, global_indices = factorize_keys(np.concatenate(shard_keys))
    shard_boundaries = np.cumsum(list(map(len, shard_keys)))[:-1]
    row_keys, claimed_labels = np.divmod(keys, label_count)
    is_row_start = mark_run_starts(row_keys)
    row_source, row_label = np.divmod(row_keys[is_row_start], label_count)
    return SparseCellIndex(
        shards=shard_results.map(itemgetter(0)),
        global_indices=np.split(global_indices, shard_boundaries),
        is_diagonal=claimed_labels == row_keys % label_count,
        cell_row=np.cumsum(is_row_start) - 1,
        row_source=row_source,
        row_label=row_label,
    )


def _count_claim_fact_pairs(shard: ClaimShard) -> int:
    """Return the sum over objects of (number of claims) * (number of facts)."""
    return int(shard.object_claim_counts.astype(np.int64) @ np.diff(shard.object_offsets))


def _build_shard_cells(shard: ClaimShard, label_count: int) -> tuple[ShardCells, Ints]:
    """Return the shard's cells, and their sorted keys.

    A key is (source * label_count + true label) * label_count + claimed label.
    """
    # Each fact is paired with every claim on its object.
    pair_counts = broadcast_to_facts(shard, shard.object_claim_counts)
    first_claims = broadcast_to_facts(shard, get_object_claim_offsets(shard)[:-1])
    claim_keys = shard.claim_source.astype(np.int64) * label_count**2
    claim_keys += broadcast_to_claims(shard, shard.fact_value)
    pair_keys = claim_keys[concatenate_ranges(first_claims, first_claims + pair_counts)]
    pair_keys += np.repeat(shard.fact_value.astype(np.int64) * label_count, pair_counts)
    keys, pair_cells = factorize_keys(pair_keys)
    row_offsets = np.append(0, np.cumsum(pair_counts)).astype(np.int32)
    fact_cell_matrix = build_csr_matrix(row_offsets, pair_cells.astype(np.int32), len(keys))
    is_diagonal = keys % label_count == keys // label_count % label_count
    return ShardCells(shard, fact_cell_matrix, is_diagonal), keys
