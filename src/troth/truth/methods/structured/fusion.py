"""Builds a word confusion network from each object's transcripts, and decodes it into one text.

The network is a sequence of slots. An option is one word in one slot, and a transcript that has no word in
a slot votes for leaving it empty.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from rapidfuzz.distance import Indel
from rapidfuzz.process import cpdist

from troth.core.arrays import (
    Bools,
    Floats,
    Ints,
    compute_group_offsets,
    concatenate_ranges,
    expand_group_offsets,
)
from troth.core.sorting import factorize_keys
from troth.truth.claims import ClaimShard
from troth.truth.methods.structured.alignment import WordSequences, align_to_pivots
from troth.truth.methods.structured.config import TextConfig
from troth.truth.methods.structured.edit_distance import compute_edit_distances
from troth.truth.methods.structured.overlaps import find_group_argmax
from troth.truth.methods.structured.parameters import TextParams
from troth.truth.methods.structured.transcripts import (
    EncodedTranscripts,
    compute_peer_distances,
    pair_with_top_rows,
)
from troth.truth.segment_ops import sum_facts_by_object

_TIE_MARGIN = 1e-4  # relative; the bonus that decides a tie between scores


class WordNetwork(NamedTuple):
    """The confusion networks of one shard's objects. Options are sorted by slot, and slots by object."""

    slot_object: Ints  # (n_slots,)
    option_slot: Ints  # (n_options,)
    option_word: Ints  # (n_options,); the word code
    option_token: Ints  # (n_options,); the way of writing the word that has the most weight
    option_support: Ints  # (n_options,); the number of claims
    option_weight: Floats  # (n_options,); the total weight of those claims
    is_pivot_option: Bools  # (n_options,); whether the object's pivot has this word in this slot
    object_weight: Floats  # (n_objects,); the total weight of the object's claims
    claim_weight: Floats  # (n_claims,)


class FusedTranscripts(NamedTuple):
    """The decoded texts of one shard."""

    word_table: pl.DataFrame  # object (a global index), position, value, probability, support, claims
    probability: Floats  # (n_objects,); P(every slot is decoded correctly)
    belief: Floats  # (n_facts,); 1 minus the fact's distance from the decoded text


def build_word_network(
    shard: ClaimShard,
    transcripts: EncodedTranscripts,
    source_weights: Floats,
    is_voting: bool,
    config: TextConfig,
) -> WordNetwork:
    """Align each object's transcripts to its pivot, the weighted medoid, and total each option's weight.

    Unless `is_voting`, a claim that is far from the other claims on its object is down-weighted.
    """
    sequences = transcripts.sequences
    claim_weights = source_weights[shard.claim_source]
    if not is_voting:
        claim_object = shard.fact_object[shard.claim_fact]
        similarity = config.similarity_offset - compute_peer_distances(shard, transcripts, source_weights)
        similarity_totals = np.bincount(claim_object, similarity * claim_weights)
        mean_similarity = similarity_totals / np.bincount(claim_object, claim_weights)
        claim_weights = claim_weights * np.minimum(similarity / mean_similarity[claim_object], 1) ** 2
    fact_weights = np.bincount(shard.claim_fact, claim_weights)

    distance_totals = np.bincount(
        transcripts.pair_fact, transcripts.pair_distance * fact_weights[transcripts.pair_other_fact]
    )
    pivot_facts = _find_rounded_argmax(shard.fact_object, -distance_totals)
    pivot_starts = sequences.offsets[pivot_facts]
    pivot_stops = sequences.offsets[pivot_facts + 1]
    pivots = WordSequences(
        offsets=np.append(0, np.cumsum(pivot_stops - pivot_starts)),
        words=sequences.words[concatenate_ranges(pivot_starts, pivot_stops)],
    )
    word_slot, slot_object = align_to_pivots(sequences, shard.fact_object, pivots)

    vocabulary_size = max(len(transcripts.vocabulary), 1)
    option_keys, word_option = factorize_keys(word_slot * vocabulary_size + sequences.words)
    option_slot, option_word = np.divmod(option_keys, vocabulary_size)
    option_count = len(option_keys)
    word_fact = expand_group_offsets(sequences.offsets)
    word_weights = fact_weights[word_fact]
    is_pivot_word = pivot_facts[shard.fact_object[word_fact]] == word_fact

    # A variant is one way of writing an option, with its case and punctuation.
    token_count = max(len(transcripts.tokens), 1)
    variant_keys, word_variant = factorize_keys(word_option * token_count + transcripts.token_codes)
    best_variants = _find_rounded_argmax(variant_keys // token_count, np.bincount(word_variant, word_weights))
    return WordNetwork(
        slot_object=slot_object,
        option_slot=option_slot,
        option_word=option_word,
        option_token=variant_keys[best_variants] % token_count,
        option_support=np.bincount(word_option, shard.fact_claim_counts[word_fact], option_count).astype(
            np.int64
        ),
        option_weight=np.bincount(word_option, word_weights, option_count).astype(float),
        is_pivot_option=np.bincount(word_option, is_pivot_word, option_count) > 0,
        object_weight=sum_facts_by_object(shard, fact_weights),
        claim_weight=claim_weights,
    )


def count_error_coincidences(network: WordNetwork) -> tuple[float, float]:
    """Count ordered pairs of claims that both have a minority word in a slot: with the same word, and all."""
    minority_counts = network.option_support.astype(float)
    minority_counts[find_group_argmax(network.option_slot, minority_counts)] = 0
    slot_counts = np.bincount(network.option_slot, minority_counts)
    return float((minority_counts * (minority_counts - 1)).sum()), float(
        (slot_counts * (slot_counts - 1)).sum()
    )


def decode_word_network(
    shard: ClaimShard,
    transcripts: EncodedTranscripts,
    network: WordNetwork,
    params: TextParams | None,
    config: TextConfig,
) -> FusedTranscripts:
    """Choose the best word, or none, in each slot. If `params` is None, every claim has one vote.

    A slot's probability is its winner's share of the squared scores. It is a heuristic, not a posterior.
    """
    option_slot = network.option_slot
    slot_claim_counts = shard.object_claim_counts[network.slot_object]
    if params is None:
        scores = network.option_support.astype(float)
        empty_scores = slot_claim_counts - np.bincount(option_slot, network.option_support)
        unseen_word_score = 0.0
    else:
        # Agreement is stronger evidence where two errors rarely coincide.
        agreement_exponent = -config.agreement_strength * np.log(params.coincidence_rate)
        scores = network.option_weight * network.option_support**agreement_exponent
        words = transcripts.vocabulary.gather(network.option_word)
        scores = scores + config.spelling_share * _sum_similar_word_scores(network, words, scores, config)
        slot_weights = np.bincount(option_slot, network.option_weight)
        empty_scores = (network.object_weight[network.slot_object] - slot_weights).clip(0)
        unseen_word_score = params.median_error_rate  # for the true word being in no transcript

    # The pivot's word wins a tie with another word, and any word wins a tie with the empty slot.
    best_options = _find_rounded_argmax(option_slot, scores * (1 + _TIE_MARGIN * network.is_pivot_option))
    has_word = scores[best_options] * (1 + _TIE_MARGIN) > empty_scores
    normalizers = np.bincount(option_slot, scores**2) + empty_scores**2 + unseen_word_score
    slot_probabilities = np.maximum(scores[best_options], empty_scores) ** 2 / normalizers

    selected_options = best_options[has_word]
    word_object = network.slot_object[has_word]
    offsets = compute_group_offsets(word_object, shard.n_objects)
    word_table = pl.DataFrame(
        {
            "object": word_object + shard.first_object,
            "position": np.arange(len(selected_options)) - offsets[word_object],
            "value": transcripts.tokens.gather(network.option_token[selected_options]),
            "probability": slot_probabilities[has_word],
            "support": network.option_support[selected_options],
            "claims": slot_claim_counts[has_word].astype(np.int64),
        }
    )
    text_probabilities = np.exp(np.bincount(network.slot_object, np.log(slot_probabilities), shard.n_objects))
    decoded_strings = np.array(
        WordSequences(offsets, network.option_word[selected_options]).to_strings(), object
    )
    distances = compute_edit_distances(
        transcripts.sequences.to_strings(), decoded_strings[shard.fact_object].tolist()
    )
    return FusedTranscripts(word_table, text_probabilities, 1 - distances)


def _sum_similar_word_scores(
    network: WordNetwork, words: pl.Series, scores: Floats, config: TextConfig
) -> Floats:
    """Sum the `scores` of each option's alternatives, weighted by their squared spelling similarity."""
    options, alternatives = pair_with_top_rows(
        network.option_slot, network.option_support, config.max_comparisons
    )
    is_distinct = options != alternatives
    options = options[is_distinct]
    alternatives = alternatives[is_distinct]
    similarity = cpdist(
        words.gather(options).to_list(),
        words.gather(alternatives).to_list(),
        scorer=Indel.normalized_similarity,
        dtype=np.float64,
    )
    return np.bincount(options, similarity**2 * scores[alternatives], len(scores)).astype(float)


def _find_rounded_argmax(groups: Ints, scores: Floats | Ints) -> Ints:
    """Return each group's argmax in single precision, so that the order of summation does not break ties."""
    return find_group_argmax(groups, scores.astype(np.float32))
