"""Segmented sums, maxima and broadcasts among a shard's claims, facts, objects and sources.

A parameter named `fact_array` has one element for each fact of the shard, and likewise for the others.
A fact may have no claims.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from troth.core.arrays import (
    Bools,
    Floats,
    Ints,
    Scalar,
    Sparse,
    build_csr_matrix,
    iter_slices,
    mark_run_starts,
)
from troth.truth.claims import ClaimShard
from troth.truth.ties import TIE_TOLERANCE

_BLOCK_CELLS = 1 << 20  # cells in one dense block; 8 MiB of float64


def broadcast_to_facts(shard: ClaimShard, object_array: NDArray[Scalar]) -> NDArray[Scalar]:
    """Return, for each fact, the element of its object."""
    return object_array.take(shard.fact_object)


def broadcast_to_claims(shard: ClaimShard, fact_array: NDArray[Scalar]) -> NDArray[Scalar]:
    """Return, for each claim, the element of its fact."""
    return np.repeat(fact_array, shard.fact_claim_counts)


def sum_claims_by_fact(shard: ClaimShard, claim_array: Floats) -> Floats:
    """Return, for each fact, the sum over its claims."""
    return np.bincount(shard.claim_fact, claim_array, shard.n_facts).astype(float, copy=False)


def sum_sources_by_fact(shard: ClaimShard, source_array: NDArray[Any]) -> Floats:
    """Return, for each fact, the sum over the sources that claim it."""
    totals: Floats = shard.claim_matrix @ source_array.astype(float, copy=False)
    return totals


def sum_facts_by_source(shard: ClaimShard, fact_array: NDArray[Any]) -> Floats:
    """Return, for each source, the sum over the facts that it claims."""
    totals: Floats = shard.transposed_claim_matrix @ fact_array.astype(float, copy=False)
    return totals


def sum_claims_by_source(shard: ClaimShard, claim_array: Floats) -> Floats:
    """Return, for each source, the sum over its claims."""
    return np.bincount(shard.claim_source, claim_array, shard.n_sources).astype(float, copy=False)


def sum_facts_by_object(shard: ClaimShard, fact_array: NDArray[Any]) -> Floats:
    """Return, for each object, the sum over its facts."""
    return np.bincount(shard.fact_object, fact_array, shard.n_objects).astype(float, copy=False)


def count_claims_by_value(shard: ClaimShard, value_count: int) -> Floats:
    """Return, for each value code, the number of claims of that value."""
    return np.bincount(shard.fact_value, shard.fact_claim_counts, value_count).astype(float)


def count_objects_by_value(shard: ClaimShard, value_count: int) -> Ints:
    """Return, for each value code, the number of objects for which it is claimed."""
    return np.bincount(shard.fact_value, minlength=value_count)


def compute_object_max(shard: ClaimShard, fact_array: NDArray[Scalar]) -> NDArray[Scalar]:
    """Return, for each object, the maximum over its facts."""
    maxima = fact_array.take(shard.object_offsets[:-1])
    np.maximum.at(maxima, shard.fact_object, fact_array)
    return maxima


def get_object_claim_offsets(shard: ClaimShard) -> Ints:
    """Return the CSR offsets (n_objects + 1,) of each object's claims."""
    return shard.fact_offsets[shard.object_offsets]


def build_object_claim_matrix(shard: ClaimShard, claim_weights: Floats | None) -> Sparse:
    """Return the matrix (n_objects, n_claims) that sums a claim array by object. None gives unit weights."""
    claim_count = len(shard.claim_source)
    claim_indices = np.arange(claim_count, dtype=np.int32)
    return build_csr_matrix(get_object_claim_offsets(shard), claim_indices, claim_count, claim_weights)


def divide_or_zero(numerator: NDArray[Any], denominator: NDArray[Any] | float) -> Floats:
    """Return the elementwise quotient, with 0 where the denominator is 0."""
    quotient: Floats = numerator / np.where(np.equal(denominator, 0), np.inf, denominator)
    return quotient


def normalize_by_object(shard: ClaimShard, fact_array: NDArray[Any]) -> Floats:
    """Divide each fact's element by its object's sum. A sum of 0 gives zeros."""
    return divide_or_zero(fact_array, broadcast_to_facts(shard, sum_facts_by_object(shard, fact_array)))


def mark_top_facts(shard: ClaimShard, fact_scores: Floats) -> Bools:
    """Mark the facts whose score is their object's maximum, within the relative TIE_TOLERANCE."""
    max_scores = broadcast_to_facts(shard, compute_object_max(shard, fact_scores))
    return fact_scores >= max_scores - TIE_TOLERANCE * np.abs(max_scores)


def find_first_marked_facts(shard: ClaimShard, fact_mask: Bools) -> Ints:
    """Return the index of each object's first marked fact. Every object must have one."""
    marked_facts = np.flatnonzero(fact_mask)
    return marked_facts[mark_run_starts(shard.fact_object[marked_facts])]


def iter_row_blocks(row_count: int, column_count: int) -> Iterator[slice]:
    """Yield slices of rows, so that a dense block of `column_count` columns has about _BLOCK_CELLS."""
    return iter_slices(row_count, max(1, _BLOCK_CELLS // max(column_count, 1)))


def iter_shard_blocks(shard: ClaimShard, column_count: int) -> Iterator[ClaimShard]:
    """Yield shards of consecutive objects, each small enough for a dense table of objects by columns."""
    for block in iter_row_blocks(shard.n_objects, column_count):
        object_offsets = shard.object_offsets[block.start : block.stop + 1]
        fact_offsets = shard.fact_offsets[object_offsets[0] : object_offsets[-1] + 1]
        yield ClaimShard(
            shard.first_object + block.start,
            shard.n_sources,
            object_offsets - object_offsets[0],
            shard.fact_value[object_offsets[0] : object_offsets[-1]],
            fact_offsets - fact_offsets[0],
            shard.claim_source[fact_offsets[0] : fact_offsets[-1]],
        )
