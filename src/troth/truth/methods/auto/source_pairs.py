"""Sums over the pairs of sources that claim the same object or fact, at a bounded cost per claim.

Only a subset of the sources takes part, of size n_selected. Rows with many of them use dense matrix products,
and the other rows sparse ones.
"""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from troth.base.model import AlignedModel
from troth.core.arrays import (
    Bools,
    Floats,
    Ints,
    Sparse,
    build_csr_matrix,
    expand_group_offsets,
    mark_run_starts,
)
from troth.truth.claims import ClaimShard
from troth.truth.segment_ops import get_object_claim_offsets, iter_row_blocks
from troth.truth.stored_tables import ModelTables

_DENSE_ROW_SHARE = 1 / 14  # share of nonzero columns above which a dense product is faster


class SourceSubset(NamedTuple):
    """Selected sources and the inverse index."""

    sources: Ints  # (n_selected,), ascending
    indices: Ints  # (n_sources,); each source's index in `sources`, or -1


class SourceLinks(NamedTuple):
    """Pairs of dependent sources. All arrays have shape (n_links,)."""

    first: Ints
    second: Ints
    strength: Floats  # from 0 for independent sources to 1 for exact copies

    def concatenate_links(self, other: "SourceLinks") -> "SourceLinks":
        """Return these links followed by `other`. A pair may then occur twice."""
        return SourceLinks._make(np.concatenate(columns) for columns in zip(self, other, strict=True))

    def align_to_sources(self, model: AlignedModel) -> "SourceLinks":
        """Renumber the sources from the fit's order to that of new claims, and drop links to absent ones."""
        fitted_indices = model.row_indices["sources"]
        # Sources that the fit has not seen have index -1, and so write to the extra last element.
        new_indices = np.full(len(model.tables["sources"]) + 1, -1)
        new_indices[fitted_indices] = np.arange(len(fitted_indices))
        first = new_indices[self.first]
        second = new_indices[self.second]
        is_present = (first >= 0) & (second >= 0)
        return SourceLinks(first[is_present], second[is_present], self.strength[is_present])

    def to_tables(self) -> ModelTables:
        indices = {"first": self.first.astype(np.int32), "second": self.second.astype(np.int32)}
        return {"links": pl.DataFrame({**indices, "strength": self.strength})}

    @classmethod
    def from_tables(cls, tables: ModelTables) -> Self:
        table = tables["links"]
        return cls(table["first"].to_numpy(), table["second"].to_numpy(), table["strength"].to_numpy())


NO_LINKS = SourceLinks(np.zeros(0, int), np.zeros(0, int), np.zeros(0))


def build_source_subset(sources: Ints, source_count: int) -> SourceSubset:
    """Return the subset of the distinct `sources`, out of `source_count` in all."""
    distinct_sources = np.flatnonzero(np.bincount(sources))
    indices = np.full(source_count, -1, np.int32)
    indices[distinct_sources] = np.arange(len(distinct_sources))
    return SourceSubset(distinct_sources, indices)


def select_top_sources(scores: Floats, min_score: float, max_count: int) -> SourceSubset:
    """Return up to `max_count` sources with the highest `scores` (n_sources,) of at least `min_score`."""
    top_sources = np.argsort(-scores, kind="stable")[:max_count]
    return build_source_subset(top_sources[scores[top_sources] >= min_score], len(scores))


def sum_shared_facts(shard: ClaimShard, subset: SourceSubset, fact_weights: Floats) -> Floats:
    """Return (n_selected, n_selected): the sum of `fact_weights` over the facts that both sources claim."""
    matrix, claim_indices = _build_incidence_matrix(
        shard.fact_offsets, shard.claim_source, subset, fact_weights > 0
    )
    return _compute_cross_product(matrix, np.repeat(fact_weights, shard.fact_claim_counts)[claim_indices])


def sum_shared_objects(
    shard: ClaimShard, subset: SourceSubset, object_mask: Bools, fact_weights: Floats
) -> tuple[Floats, Floats]:
    """Return two sums (n_selected, n_selected) over the objects in `object_mask` that both sources claim.

    The first counts those objects. The second adds the `fact_weights` of the row source's claims on them.
    """
    matrix, claim_indices = _build_incidence_matrix(
        get_object_claim_offsets(shard), shard.claim_source, subset, object_mask
    )
    claim_weights = np.repeat(fact_weights, shard.fact_claim_counts)[claim_indices]
    # Complex weights give both sums in one pass over the pairs of claims.
    sums = _compute_cross_product(matrix, 1 + 1j * claim_weights.astype(float))
    return sums.real, sums.imag


def sum_sign_products(shard: ClaimShard, subset: SourceSubset, fact_signs: Floats) -> tuple[Floats, Floats]:
    """Return two sums (n_selected, n_selected) over the objects that both sources claim.

    With `fact_signs` of -1, 0 or 1, they add the absolute and the signed product of the two claims' signs.
    """
    matrix, claim_indices = _build_incidence_matrix(
        get_object_claim_offsets(shard), shard.claim_source, subset, shard.object_claim_counts > 1
    )
    matrix.data = np.repeat(fact_signs, shard.fact_claim_counts)[claim_indices]
    absolute = abs(matrix)
    return _compute_cross_product(absolute, absolute.data), _compute_cross_product(matrix, matrix.data)


def build_link_matrix(links: SourceLinks, source_count: int) -> tuple[SourceSubset, Floats]:
    """Return the linked sources and their symmetric matrix of strengths, (n_selected, n_selected).

    A pair that occurs twice gets the greater strength.
    """
    subset = build_source_subset(np.append(links.first, links.second), source_count)
    strengths = np.zeros((len(subset.sources), len(subset.sources)), np.float32)
    np.maximum.at(strengths, (subset.indices[links.first], subset.indices[links.second]), links.strength)
    return subset, np.maximum(strengths, strengths.T)


def sum_link_strengths(shard: ClaimShard, subset: SourceSubset, link_matrix: Floats) -> Floats:
    """Return (n_claims,): the total link strength between a claim's source and the others on its object."""
    all_objects = np.ones(shard.n_objects, bool)
    matrix, claim_indices = _build_incidence_matrix(
        get_object_claim_offsets(shard), shard.claim_source, subset, all_objects
    )
    entry_rows = expand_group_offsets(matrix.indptr)
    entry_sums = np.zeros(matrix.nnz)
    is_dense_row = _mark_dense_rows(matrix)

    # Dense rows: multiply by the link matrix, and read the product at the rows' own entries.
    dense_entries = np.flatnonzero(is_dense_row[entry_rows])
    dense_rows = matrix[is_dense_row]
    for row_slice in iter_row_blocks(dense_rows.shape[0], len(link_matrix)):
        block = dense_rows[row_slice]
        product = block.toarray() @ link_matrix
        block_entries = dense_entries[dense_rows.indptr[row_slice.start] : dense_rows.indptr[row_slice.stop]]
        entry_sums[block_entries] = product[expand_group_offsets(block.indptr), block.indices]

    # Sparse rows: visit the pairs of entries in a row that are 1, 2, ... positions apart.
    entries = np.flatnonzero(~is_dense_row[entry_rows])
    row_ends = matrix.indptr[1:][entry_rows]
    for lag in range(1, len(link_matrix)):
        entries = entries[entries + lag < row_ends[entries]]
        if not len(entries):
            break
        strengths = link_matrix[matrix.indices[entries], matrix.indices[entries + lag]]
        entry_sums[entries] += strengths
        entry_sums[entries + lag] += strengths

    claim_sums = np.zeros(len(shard.claim_source))
    claim_sums[claim_indices] = entry_sums
    return claim_sums


def _build_incidence_matrix(
    group_offsets: Ints, claim_sources: Ints, subset: SourceSubset, group_mask: Bools
) -> tuple[Sparse, Ints]:
    """Return a 0/1 matrix of groups of claims by selected sources, and the claim index of each entry.

    A group is a fact or an object, and `group_offsets` delimits its claims. A group has a row only if it is
    in `group_mask` and has a claim by a selected source.
    """
    columns = subset.indices.take(claim_sources)
    claim_indices = np.flatnonzero((columns >= 0) & np.repeat(group_mask, np.diff(group_offsets)))
    row_starts = np.flatnonzero(mark_run_starts(expand_group_offsets(group_offsets).take(claim_indices)))
    row_offsets = np.append(row_starts, len(claim_indices)).astype(np.int32)
    return build_csr_matrix(row_offsets, columns.take(claim_indices), len(subset.sources)), claim_indices


def _mark_dense_rows(matrix: Sparse) -> Bools:
    return np.diff(matrix.indptr) > _DENSE_ROW_SHARE * matrix.shape[1]


def _compute_cross_product(matrix: Sparse, entry_weights: Floats) -> Floats:
    """Return the dense product W.T @ `matrix`, where W is `matrix` with `entry_weights` as its entries."""
    weighted = build_csr_matrix(matrix.indptr, matrix.indices, matrix.shape[1], entry_weights)
    is_dense_row = _mark_dense_rows(matrix)
    dense_rows = np.flatnonzero(is_dense_row)
    sparse_weighted = weighted[~is_dense_row] if len(dense_rows) else weighted
    sparse_matrix = matrix[~is_dense_row] if len(dense_rows) else matrix
    product: Floats = (sparse_weighted.T.tocsr() @ sparse_matrix).toarray()
    for row_slice in iter_row_blocks(len(dense_rows), matrix.shape[1]):
        rows = dense_rows[row_slice]
        # Viewing complex weights as pairs of real ones avoids a complex product, which costs twice as much.
        weight_parts = weighted[rows].toarray().view(entry_weights.real.dtype)
        product += (matrix[rows].toarray().T @ weight_parts).view(product.dtype).T
    return product
