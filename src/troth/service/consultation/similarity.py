"""Finds the near-duplicates of pending statements, by the measure that the report uses."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from troth.bridging.report.deduplication import DEFAULT_DEDUPLICATION_CONFIG, compute_idf_vectors

_MAX_MATCHES = 2  # for one statement


def find_similar_texts(earlier_texts: Sequence[str], new_texts: Sequence[str]) -> list[list[int]]:
    """Return, for each of `new_texts`, the indices of its closest predecessors, most similar first.

    An index refers to the concatenation of `earlier_texts` and `new_texts`. Similarity is the cosine between
    the IDF vectors of word stems, so a statement also matches its negation.
    """
    if not new_texts:
        return []
    texts = pl.Series([*earlier_texts, *new_texts], dtype=pl.String)
    vectors = compute_idf_vectors(texts, texts)
    similarities = (vectors[len(earlier_texts) :] @ vectors.T).toarray()
    similarities = np.tril(similarities, len(earlier_texts) - 1)
    closest_indices = np.argsort(-similarities, axis=1, kind="stable")[:, :_MAX_MATCHES]
    return [
        indices[row[indices] >= DEFAULT_DEDUPLICATION_CONFIG.min_similarity].tolist()
        for row, indices in zip(similarities, closest_indices, strict=True)
    ]
