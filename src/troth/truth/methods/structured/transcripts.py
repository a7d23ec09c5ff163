"""Encodes transcripts as word sequences, and measures their distances from each other and from known texts.

A distance is the word-level Levenshtein distance, divided by the length of the longer transcript.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from troth.core.arrays import Floats, Ints, compute_group_offsets, concatenate_ranges
from troth.truth.claims import ClaimShard
from troth.truth.known_answers import KnownAnswers
from troth.truth.methods.structured.alignment import WordSequences, normalize_tokens, split_into_tokens
from troth.truth.methods.structured.edit_distance import compute_edit_distances
from troth.truth.segment_ops import divide_or_zero, sum_facts_by_source, sum_sources_by_fact


@dataclass(frozen=True, kw_only=True)
class KnownTexts(KnownAnswers):
    """Known answers, with the true text of each known object."""

    texts: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))


class EncodedTranscripts(NamedTuple):
    """One shard's facts as sequences of word codes, with the distances between facts of the same object."""

    sequences: WordSequences  # one for each fact
    vocabulary: pl.Series  # the normalised word of each word code
    tokens: pl.Series  # the distinct words as written, with their case and punctuation
    token_codes: Ints  # for each element of `sequences.words`, its index in `tokens`
    pair_fact: Ints  # (n_pairs,)
    pair_other_fact: Ints  # (n_pairs,); one of the object's most claimed facts, which may be the same fact
    pair_distance: Floats  # (n_pairs,)
    known_distance: Floats  # (n_facts,); from the object's known text, or NaN


def pair_with_top_rows(groups: Ints, counts: Ints, max_partners: int) -> tuple[Ints, Ints]:
    """Pair each row with the `max_partners` rows of its group that have the highest `counts`.

    `groups` must be sorted. A row can be paired with itself. Return both row indices of each pair.
    """
    offsets = compute_group_offsets(groups, int(groups.max(initial=-1)) + 1)
    order = np.lexsort((-counts, groups))
    partner_counts = np.minimum(np.diff(offsets), max_partners)[groups]
    partners = order[concatenate_ranges(offsets[groups], offsets[groups] + partner_counts)]
    return np.repeat(np.arange(len(groups)), partner_counts), partners


def encode_transcripts(
    shard: ClaimShard, values: pl.Series, known: KnownTexts, exact: bool, max_comparisons: int
) -> EncodedTranscripts:
    """Tokenise the shard's facts, and compare each with its known text and with `max_comparisons` facts."""
    object_range = shard.object_slice
    known_rows = np.flatnonzero((known.objects >= object_range.start) & (known.objects < object_range.stop))
    # The known texts follow the facts, so that they share the vocabulary.
    texts = pl.concat([values.gather(shard.fact_value).cast(pl.String), known.texts.gather(known_rows)])
    offsets, all_tokens = split_into_tokens(texts)
    tokens = all_tokens.unique().sort()
    token_codes = all_tokens.cast(pl.Enum(tokens)).to_physical().to_numpy().astype(np.int64)
    token_words = normalize_tokens(tokens, exact)
    word_codes = token_words.rank("dense").to_numpy().astype(np.int64)[token_codes] - 1
    strings = np.array(WordSequences(offsets, word_codes).to_strings(), object)

    known_text_indices = np.full(shard.n_objects, -1)
    known_text_indices[known.objects[known_rows] - shard.first_object] = shard.n_facts + np.arange(
        len(known_rows)
    )
    known_facts = np.flatnonzero(known_text_indices[shard.fact_object] >= 0)
    known_strings = strings[known_text_indices[shard.fact_object[known_facts]]]
    known_distance = np.full(shard.n_facts, np.nan)
    known_distance[known_facts] = compute_edit_distances(
        strings[known_facts].tolist(), known_strings.tolist()
    )

    pair_fact, pair_other_fact = pair_with_top_rows(
        shard.fact_object, shard.fact_claim_counts, max_comparisons
    )
    fact_word_count = offsets[shard.n_facts]
    return EncodedTranscripts(
        sequences=WordSequences(offsets[: shard.n_facts + 1], word_codes[:fact_word_count]),
        vocabulary=token_words.unique().sort(),
        tokens=tokens,
        token_codes=token_codes[:fact_word_count],
        pair_fact=pair_fact,
        pair_other_fact=pair_other_fact,
        pair_distance=compute_edit_distances(strings[pair_fact].tolist(), strings[pair_other_fact].tolist()),
        known_distance=known_distance,
    )


def compute_peer_distances(
    shard: ClaimShard, transcripts: EncodedTranscripts, source_weights: Floats
) -> Floats:
    """Return each claim's weighted mean distance from the other claims on its object, (n_claims,)."""
    pair_fact = transcripts.pair_fact
    claim_fact = shard.claim_fact
    pair_weights = sum_sources_by_fact(shard, source_weights)[transcripts.pair_other_fact]
    distance_totals = np.bincount(pair_fact, pair_weights * transcripts.pair_distance, shard.n_facts)
    weight_totals = np.bincount(pair_fact, pair_weights, shard.n_facts)
    # If a fact is paired with itself, its total includes the claim's own weight.
    self_pair_counts = np.bincount(pair_fact, pair_fact == transcripts.pair_other_fact, shard.n_facts)
    peer_weights = (
        weight_totals[claim_fact] - self_pair_counts[claim_fact] * source_weights[shard.claim_source]
    )
    return divide_or_zero(distance_totals[claim_fact], peer_weights).clip(0, 1)


def sum_transcript_errors(
    shard: ClaimShard, transcripts: EncodedTranscripts, source_weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """Estimate each claim's error rate, and return three sums over each source's claims, each (n_sources,).

    They are the claims' error rates, the mean error rates on the same objects, and the number of claims that
    could be checked against another claim or a known text.
    """
    claim_object = shard.fact_object[shard.claim_fact]
    claim_weights = source_weights[shard.claim_source]
    peer_distances = compute_peer_distances(shard, transcripts, source_weights)
    known_distances = transcripts.known_distance[shard.claim_fact]
    # The distance between two transcripts is about the sum of their error rates, so half of an object's mean
    # distance estimates the error rate of a peer.
    peer_errors = (
        np.bincount(claim_object, claim_weights * peer_distances)
        / np.bincount(claim_object, claim_weights)
        / 2
    )
    estimated_errors = (peer_distances - peer_errors[claim_object]).clip(0)
    claim_errors = np.where(np.isnan(known_distances), estimated_errors, known_distances)
    object_errors = np.bincount(claim_object, claim_errors) / shard.object_claim_counts
    is_checked = (shard.object_claim_counts[shard.fact_object] > 1) | ~np.isnan(transcripts.known_distance)
    return (
        np.bincount(shard.claim_source, claim_errors, shard.n_sources).astype(float),
        sum_facts_by_source(shard, object_errors[shard.fact_object]),
        sum_facts_by_source(shard, is_checked),
    )
