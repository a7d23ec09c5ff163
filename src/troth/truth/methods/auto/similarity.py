"""Measures how far one text supports another that is claimed for the same object, by character trigrams."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from troth.core.arrays import (
    Ints,
    Sparse,
    build_csr_matrix,
    compute_group_offsets,
    concatenate_ranges,
    hash_splitmix64,
    mark_run_starts,
)
from troth.core.normalization import normalize_values
from troth.core.sorting import sort_keys_stably
from troth.truth.claims import ClaimShard
from troth.truth.methods.auto.config import TextSimilarityConfig
from troth.truth.segment_ops import broadcast_to_facts, divide_or_zero, iter_row_blocks

_CODE_POINT_BITS = 21  # three Unicode code points fit in 64 bits
_HASH_BITS = 30  # a trigram's hash is a 32-bit column index


def build_support_matrix(shard: ClaimShard, values: pl.Series, config: TextSimilarityConfig) -> Sparse:
    """Return (n_facts, n_facts): the share of the column fact's weight that the row fact receives.

    Support is max_support * ((containment + Jaccard index) / 2) ** overlap_exponent, where containment is the
    share of the column's trigrams that the row also has. It is asymmetric, so that a partial answer supports
    the full one more than the reverse. `values` are the texts that `shard.fact_value` indexes.
    """
    first_facts, second_facts = _list_fact_pairs(shard, config.max_compared_values)
    mean_length = int(values.str.len_bytes().clip(0, config.max_characters).cast(pl.Int64).sum()) // len(
        values
    )
    trigram_counts = np.zeros((3, len(first_facts)))
    for block in iter_row_blocks(len(first_facts), mean_length):
        first_codes = shard.fact_value[first_facts[block]]
        second_codes = shard.fact_value[second_facts[block]]
        trigram_counts[:, block] = _count_trigrams(values, first_codes, second_codes, config.max_characters)
    common_counts, first_counts, second_counts = trigram_counts

    # Each pair has two entries: (first, second), and then (second, first).
    jaccard = divide_or_zero(common_counts, first_counts + second_counts - common_counts)
    overlap = np.append(
        divide_or_zero(common_counts, second_counts), divide_or_zero(common_counts, first_counts)
    )
    overlap = (overlap + np.tile(jaccard, 2)) / 2
    support = config.max_support * overlap**config.overlap_exponent
    del overlap
    is_stored = support > config.min_support
    rows = np.append(first_facts, second_facts)[is_stored].astype(np.int32)
    columns = np.append(second_facts, first_facts)[is_stored].astype(np.int32)
    return csr_array(
        (support[is_stored].astype(np.float32), (rows, columns)), shape=(shard.n_facts, shard.n_facts)
    )


def _list_fact_pairs(shard: ClaimShard, max_facts: int) -> tuple[Ints, Ints]:
    """Return the two fact indices of each unordered pair among an object's `max_facts` most claimed facts."""
    # Sorts by object, and within an object by descending number of claims.
    sort_keys = (shard.fact_object + np.int64(1)) * (shard.n_sources + 1) - shard.fact_claim_counts
    order = sort_keys_stably(sort_keys)[1]
    rank_in_object = np.arange(shard.n_facts) - broadcast_to_facts(shard, shard.object_offsets[:-1])
    compared_counts = broadcast_to_facts(shard, np.minimum(np.diff(shard.object_offsets), max_facts))
    partner_counts = np.maximum(compared_counts - rank_in_object - 1, 0)  # compared facts that rank lower
    partner_starts = np.arange(shard.n_facts) + 1
    partners = concatenate_ranges(partner_starts, partner_starts + partner_counts)
    return np.repeat(order, partner_counts), order[partners]


def _count_trigrams(
    values: pl.Series, first_codes: Ints, second_codes: Ints, max_characters: int
) -> tuple[Ints, Ints, Ints]:
    """Count, for each pair of texts, the distinct trigrams in both, in the first and in the second."""
    distinct_codes, rows = np.unique(np.append(first_codes, second_codes), return_inverse=True)
    trigrams = _build_trigram_matrix(values.gather(distinct_codes), max_characters)
    first = trigrams[rows[: len(first_codes)]]
    second = trigrams[rows[len(first_codes) :]]
    return np.diff(first.multiply(second).tocsr().indptr), np.diff(first.indptr), np.diff(second.indptr)


def _build_trigram_matrix(values: pl.Series, max_characters: int) -> Sparse:
    """Return a 0/1 matrix of texts by hashed trigrams. Each text is normalized and padded with spaces."""
    texts = " " + normalize_values(values.str.head(max_characters)) + " "
    code_points = np.frombuffer(texts.str.join().item().encode("utf-32-le"), np.uint32).astype(np.uint64)
    text_indices = np.repeat(np.arange(len(texts), dtype=np.uint64), texts.str.len_chars().to_numpy())
    trigrams = (
        code_points[:-2] << np.uint64(2 * _CODE_POINT_BITS)
        | code_points[1:-1] << np.uint64(_CODE_POINT_BITS)
        | code_points[2:]
    )
    hashes = hash_splitmix64(trigrams) >> np.uint64(64 - _HASH_BITS)
    is_within_text = text_indices[2:] == text_indices[:-2]
    # A key is (text index, hash), so sorting the keys orders the entries of the matrix.
    keys = np.sort((text_indices[2:] << np.uint64(_HASH_BITS) | hashes)[is_within_text]).view(np.int64)
    keys = keys[mark_run_starts(keys)]
    column_count = 1 << _HASH_BITS
    row_offsets = compute_group_offsets(keys >> _HASH_BITS, len(texts))
    return build_csr_matrix(row_offsets, (keys & (column_count - 1)).astype(np.int32), column_count)
