"""Converts texts to TF-IDF vectors of words, pairs of adjacent words, and character n-grams."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array, hstack

from troth.core.arrays import Floats, Ints, Sparse
from troth.truth.diagnostics.encoding import find_indices
from troth.truth.features.config import FeatureConfig

# A token is a run of word characters or one other character. Scripts without spaces have one per character.
_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TOKEN_PATTERN = rf"[\w--[{_UNSPACED_SCRIPTS}]]+|\S"
_CHARACTER_TERM_PREFIX = "\t"  # no token has whitespace, so a character n-gram cannot equal a word


class TermCounts(NamedTuple):
    """The number of times that each term occurs in each text."""

    terms: pl.Series  # (n_terms,); distinct
    counts: Sparse  # (n_texts, n_terms)


class NgramVocabulary(NamedTuple):
    """The terms that are features, and their inverse document frequencies."""

    terms: pl.Series  # (n_terms,)
    idf: Floats  # (n_terms,)

    @classmethod
    def from_counts(cls, term_counts: TermCounts, max_size: int) -> Self:
        """Select up to `max_size` of the most frequent terms. One that is in a single text cannot predict."""
        text_count, term_count = term_counts.counts.shape
        frequencies = np.bincount(term_counts.counts.indices, minlength=term_count)
        selected = (
            pl.DataFrame({"term": term_counts.terms, "frequency": frequencies})
            .filter(pl.col("frequency") > 1)
            .sort("frequency", "term", descending=[True, False])
            .head(max_size)
        )
        idf = 1 + np.log(text_count / selected["frequency"].to_numpy())
        return cls(selected["term"], idf.astype(np.float32))

    def compute_tf_idf(self, term_counts: TermCounts) -> Sparse:
        """Return (1 + log count) * idf, of shape (n_texts, n_terms), with rows of unit length or zero.

        Words and character n-grams are normalized separately, because the latter are several times as many.
        """
        columns = find_indices(self.terms, term_counts.terms)
        is_selected = columns >= 0
        selection = _count_pairs(
            np.flatnonzero(is_selected), columns[is_selected], (len(columns), len(self.terms))
        )
        matrix = csr_array(term_counts.counts @ selection)
        matrix.sort_indices()
        matrix.data = (1 + np.log(matrix.data)) * self.idf[matrix.indices]
        is_character_term = self.terms.str.starts_with(_CHARACTER_TERM_PREFIX).to_numpy()
        rows = np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
        groups = 2 * rows + is_character_term[matrix.indices]
        matrix.data /= np.sqrt(2 * np.bincount(groups, matrix.data**2)).astype(np.float32)[groups]
        return matrix


def count_terms(texts: pl.Series, config: FeatureConfig) -> TermCounts:
    """Count the words, the pairs of adjacent words and the words' character n-grams, ignoring case."""
    normalized = texts.str.head(config.max_text_length).str.normalize("NFKC").str.to_lowercase()
    token_lists = normalized.str.extract_all(_TOKEN_PATTERN)
    token_texts = np.repeat(np.arange(len(texts), dtype=np.int32), token_lists.list.len())
    tokens = token_lists.explode().drop_nulls()
    words = tokens.unique().sort()
    token_words = find_indices(words, tokens)
    word_counts = _count_pairs(token_texts, token_words, (len(texts), len(words)))

    is_pair = token_texts[:-1] == token_texts[1:]
    pair_codes, token_pairs = np.unique(
        (token_words[:-1] * len(words) + token_words[1:])[is_pair], return_inverse=True
    )
    first_words, second_words = np.divmod(pair_codes, max(len(words), 1))
    pairs = words.gather(first_words) + " " + words.gather(second_words)
    pair_counts = _count_pairs(token_texts[1:][is_pair], token_pairs, (len(texts), len(pairs)))

    ngrams, ngrams_by_word = _count_character_ngrams(words, config.character_ngram_length)
    counts = hstack([word_counts, pair_counts, word_counts @ ngrams_by_word], format="csr")
    return TermCounts(pl.concat([words, pairs, _CHARACTER_TERM_PREFIX + ngrams]), counts)


def _count_character_ngrams(words: pl.Series, length: int) -> TermCounts:
    """Count the substrings of `length` characters of each word, with a space added at both of its ends."""
    occurrences = (
        (" " + words + " ")
        .to_frame("word")
        .with_row_index()
        .with_columns(offset=pl.int_ranges(pl.col("word").str.len_chars().cast(pl.Int64) - length + 1))
        .explode("offset")
        .drop_nulls()
        .select("index", ngram=pl.col("word").str.slice(pl.col("offset"), length))
    )
    ngrams = occurrences["ngram"].unique().sort()
    columns = find_indices(ngrams, occurrences["ngram"])
    return TermCounts(
        ngrams, _count_pairs(occurrences["index"].to_numpy(), columns, (len(words), len(ngrams)))
    )


def _count_pairs(rows: Ints, columns: Ints, shape: tuple[int, int]) -> Sparse:
    """Return the matrix of the number of times that each (row, column) occurs."""
    indices = (rows.astype(np.int32), columns.astype(np.int32))
    return csr_array((np.ones(len(rows), np.float32), indices), shape=shape)
