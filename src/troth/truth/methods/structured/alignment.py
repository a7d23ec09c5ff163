"""Tokenises transcripts into words, and aligns the words of each object's transcripts into slots."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from troth.core.arrays import Ints, expand_group_offsets, mark_run_starts
from troth.core.sorting import factorize_keys

# In scripts that are written without spaces, each character is a word.
_UNSPACED_SCRIPT = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_SPACED_CHARACTER = rf"[\w--{_UNSPACED_SCRIPT}]"
# One unspaced character with its combining marks, or a word that may have apostrophes and digit separators.
_WORD_PATTERN = (
    rf"(?:[\w&&{_UNSPACED_SCRIPT}]\p{{M}}*|{_SPACED_CHARACTER}+(?:(?:['’]|[.,:]\d){_SPACED_CHARACTER}*)*)"
)
# A token is a word with its adjacent punctuation and trailing space, or a text that has only symbols.
_TOKEN_PATTERN = rf"\W*{_WORD_PATTERN}(?:\W*$|[^\w\s]*\s*)|[^\w\s]\W*$"
_FIRST_SURROGATE = 0xD800  # each smaller code point is one valid UTF-16 code unit


class WordSequences(NamedTuple):
    """Sequences of word codes in CSR form: sequence k is `words[offsets[k]:offsets[k + 1]]`."""

    offsets: Ints  # (n_sequences + 1,)
    words: Ints  # (n_words,)

    def to_strings(self) -> list[str]:
        """Encode each word as one character, since RapidFuzz compares strings faster than lists."""
        characters = (self.words % _FIRST_SURROGATE).astype("<u2").tobytes().decode("utf-16-le")
        return [characters[start:stop] for start, stop in pairwise(self.offsets.tolist())]


def split_into_tokens(texts: pl.Series) -> tuple[Ints, pl.Series]:
    """Return the CSR offsets of each text's tokens, (n_texts + 1,), and all the tokens.

    Concatenating a text's tokens restores it, apart from Unicode normalisation and white space.
    """
    cleaned = texts.cast(pl.String).str.normalize("NFC").str.replace_all(r"\s+", " ").str.strip_chars()
    # The last token also needs a trailing space, because it may not be last in the fused text.
    padded = cleaned.zip_with(cleaned.str.contains(rf"{_UNSPACED_SCRIPT}\W*$"), cleaned + " ")
    token_lists = padded.str.extract_all(_TOKEN_PATTERN)
    offsets = np.append(0, np.cumsum(token_lists.list.len().fill_null(0).to_numpy(), dtype=np.int64))
    return offsets, token_lists.filter(token_lists.list.len() > 0).explode().drop_nulls().alias("token")


def normalize_tokens(tokens: pl.Series, exact: bool) -> pl.Series:
    """Return the word by which each token is compared: without case and punctuation, unless `exact`."""
    if exact:
        return tokens.str.strip_chars()
    words = tokens.str.extract(_WORD_PATTERN, 0).fill_null(tokens)
    return words.str.normalize("NFKC").str.to_lowercase().str.replace_all("’", "'")


def tokenize_texts(texts: pl.Series, exact: bool) -> pl.Series:
    """Return the list of each text's words, as `normalize_tokens` gives them."""
    offsets, tokens = split_into_tokens(texts)
    distinct_tokens = tokens.unique()
    words = tokens.replace_strict(
        distinct_tokens, normalize_tokens(distinct_tokens, exact), return_dtype=pl.String
    )
    word_lists = (
        pl.DataFrame({"row": expand_group_offsets(offsets), "word": words}).group_by("row").agg("word")
    )
    rows = pl.DataFrame({"row": np.arange(len(texts), dtype=np.int32)})
    return rows.join(word_lists, "row", "left", maintain_order="left")["word"].fill_null([])


def align_to_pivots(
    sequences: WordSequences, sequence_object: Ints, pivots: WordSequences
) -> tuple[Ints, Ints]:
    """Align each sequence to its object's pivot by Levenshtein edit operations: a centre-star alignment.

    Each pivot word has a slot. Words that are inserted before it, or after the last one, get further slots:
    one for every sequence's first insertion there, one for the second, and so on. Return the slot of each
    word, (n_words,), and the object of each slot, (n_slots,).
    """
    from troth.truth.methods.structured.edit_distance import find_edit_operations  # imports RapidFuzz

    pivot_strings = pivots.to_strings()
    edits = find_edit_operations(
        [pivot_strings[object_index] for object_index in sequence_object.tolist()], sequences.to_strings()
    )
    edit_word = sequences.offsets[edits.pair_index] + edits.position

    word_count = len(sequences.words)
    word_sequence = expand_group_offsets(sequences.offsets)
    is_inserted = np.zeros(word_count, bool)
    is_inserted[edit_word[edits.is_insertion]] = True
    is_deletion_before_word = edits.is_deletion & (edit_word < sequences.offsets[edits.pair_index + 1])
    deletion_counts = np.bincount(edit_word[is_deletion_before_word], minlength=word_count)

    # Pivot positions are numbered across objects. Each object has an extra one, for words after its last.
    consumed_counts = np.append(0, np.cumsum(~is_inserted + deletion_counts))  # pivot words, cumulatively
    first_positions = pivots.offsets + np.arange(len(pivots.offsets))
    positions = (
        first_positions[sequence_object[word_sequence]]
        + consumed_counts[:-1]
        - consumed_counts[sequences.offsets[word_sequence]]
        + deletion_counts
    )

    # At each position, the insertions come first, in their order, and the pivot word's slot comes last.
    word_indices = np.arange(word_count)
    is_run_start = mark_run_starts(positions) | mark_run_starts(word_sequence)
    insertion_indices = word_indices - np.maximum.accumulate(np.where(is_run_start, word_indices, 0))
    key_stride = int(insertion_indices.max(initial=0)) + 2
    slot_keys, word_slot = factorize_keys(
        positions * key_stride + np.where(is_inserted, insertion_indices, key_stride - 1)
    )
    return word_slot, np.searchsorted(first_positions, slot_keys // key_stride, "right") - 1
