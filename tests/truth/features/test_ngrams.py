"""The terms of a text, and their TF-IDF vectors."""

import numpy as np
import polars as pl
import pytest

from troth.truth.features.config import FeatureConfig
from troth.truth.features.ngrams import NgramVocabulary, count_terms


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Cat, ＣＡＴ", {"cat": 2, ",": 1, "cat ,": 1, ", cat": 1, "\t cat": 2, "\tcat ": 2}),
        ("a猫犬", {"a": 1, "猫": 1, "犬": 1, "a 猫": 1, "猫 犬": 1}),
    ],
)
def test_terms_are_words_pairs_and_character_ngrams(text, expected):
    terms, counts = count_terms(pl.Series(["other", text, "", "words"]), FeatureConfig())
    assert {term: count for term, count in zip(terms, counts.toarray()[1], strict=True) if count} == expected


def test_vectors_have_unit_length_and_only_repeated_terms():
    config = FeatureConfig()
    term_counts = count_terms(pl.Series(["red fox", "red red hen", "owl"]), config)
    vocabulary = NgramVocabulary.from_counts(term_counts, 100)
    assert sorted(vocabulary.terms) == ["\t red", "\tred ", "red"]
    vectors = vocabulary.compute_tf_idf(count_terms(pl.Series(["a red car", "blue"]), config)).toarray()
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), [1, 0], atol=1e-6)
