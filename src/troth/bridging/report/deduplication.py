"""Clusters near-duplicate statements, so that one subject does not fill a list in the report."""

from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from troth.bridging.keywords import extract_stems, extract_token_lists, is_content_token
from troth.core.arrays import Floats
from troth.reporting.plots import downsample_rows
from troth.reporting.tables import get_numbered_columns, has_values


@dataclass(frozen=True)
class DeduplicationConfig:
    """Thresholds for treating two statements as near-duplicates."""

    corpus_size: int = 1000  # texts sampled to estimate document frequencies; bounds the cost
    min_similarity: float = 0.25  # cosine of the IDF vectors; short paraphrases share few words
    max_approval_gap: float = 0.2  # in any camp; words alone cannot tell a proposal from its opposite
    min_template_share: float = 0.5  # fraction of the shorter text's tokens that the other has in order
    min_template_tokens: int = 3  # unless the first tokens match; fewer may be only the subject


DEFAULT_DEDUPLICATION_CONFIG = DeduplicationConfig()


def cluster_similar_items(
    candidates: pl.DataFrame,
    items: pl.DataFrame,
    max_clusters: int,
    config: DeduplicationConfig = DEFAULT_DEDUPLICATION_CONFIG,
) -> list[list[int]]:
    """Cluster the rows of `candidates`, and return the row indices of the first `max_clusters` clusters.

    This is agglomerative clustering by the cosine between the clusters' summed IDF vectors, with document
    frequencies from `items`. Two items never share a cluster if their approval differs too much, or if they
    are different instances of one template.
    """
    clusters = [[row_index] for row_index in range(len(candidates))]
    if not has_values(candidates, "text"):
        return clusters[:max_clusters]
    corpus = downsample_rows(items.select("text"), config.corpus_size)["text"]
    vectors = compute_idf_vectors(candidates["text"], corpus).toarray()
    # The column of zeros keeps the matrix non-empty if there are no camps.
    approvals = candidates.select(
        *get_numbered_columns(candidates, "approval"), pl.col("votes") * 0.0
    ).to_numpy()
    cannot_link = (np.abs(approvals[:, None] - approvals) > config.max_approval_gap).any(axis=2)
    token_lists = extract_token_lists(candidates["text"])
    for first, second in np.argwhere(np.triu((vectors @ vectors.T > 0) & ~cannot_link, 1)):
        if _is_template_pair(token_lists[first], token_lists[second], config):
            cannot_link[[first, second], [second, first]] = True
    while True:
        similarities = np.triu(_normalize_rows(vectors) @ _normalize_rows(vectors).T * ~cannot_link, 1)
        target, source = np.unravel_index(similarities.argmax(), similarities.shape)
        if similarities[target, source] < config.min_similarity:
            return [sorted(cluster) for cluster in clusters if cluster][:max_clusters]
        clusters[target] = clusters[target] + clusters[source]
        clusters[source] = []
        vectors[target] = vectors[target] + vectors[source]
        vectors[source] = 0
        merged_constraints = cannot_link[target] | cannot_link[source]
        cannot_link[target] = merged_constraints
        cannot_link[:, target] = merged_constraints


def compute_idf_vectors(texts: pl.Series, corpus: pl.Series) -> csr_array:
    """Return a unit vector per text, in which each stem has its inverse document frequency in `corpus`."""
    stems = extract_stems(pl.concat([texts, corpus]).cast(pl.String))
    is_in_corpus = pl.col("text_index") >= len(texts)
    document_frequency = is_in_corpus.sum().over("term").clip(1)
    text_stems = stems.with_columns(idf=((len(corpus) + 1) / document_frequency).log()).filter(~is_in_corpus)
    column_indices = text_stems["term"].rank("dense").to_numpy().astype(int)
    row_indices = text_stems["text_index"].to_numpy().astype(int)
    weights = text_stems["idf"].to_numpy()
    row_norms = np.sqrt(np.bincount(row_indices, weights**2))
    shape = (len(texts), int(column_indices.max(initial=0)) + 1)
    return csr_array((weights / row_norms[row_indices], (row_indices, column_indices)), shape)


def _is_template_pair(first_tokens: list[str], second_tokens: list[str], config: DeduplicationConfig) -> bool:
    """Return whether two texts share much of their wording, and one substitutes other content in it.

    Such texts, as in "Open a library in Ward 3" and "Open a clinic in Ward 3", have a high cosine although
    they are distinct proposals. An insertion, a plural or another stop word is not a substitution.
    """
    first_tokens, second_tokens = sorted([first_tokens, second_tokens])  # the alignment is not symmetric
    first_singulars = [token.removesuffix("s") for token in first_tokens]
    second_singulars = [token.removesuffix("s") for token in second_tokens]
    matcher = SequenceMatcher(None, first_singulars, second_singulars, autojunk=False)
    shared_count = sum(block.size for block in matcher.get_matching_blocks())
    if shared_count < config.min_template_share * min(len(first_tokens), len(second_tokens)):
        return False
    if shared_count < config.min_template_tokens and first_tokens[0] != second_tokens[0]:
        return False
    return any(
        any(
            map(
                is_content_token,
                first_tokens[first_start:first_stop] + second_tokens[second_start:second_stop],
            )
        )
        for operation, first_start, first_stop, second_start, second_stop in matcher.get_opcodes()
        if operation == "replace"
    )


def _normalize_rows(matrix: Floats) -> Floats:
    """Scale each row to unit Euclidean norm. A row of zeros is unchanged."""
    normalized: Floats = matrix / np.maximum(np.linalg.norm(matrix, axis=-1, keepdims=True), 1e-12)
    return normalized
