"""Converts a table of features to matrices: one for the numeric columns, and one for the text.

A vectorizer holds what the fit learned about the conversion, so that new objects get the same columns.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import numpy as np
import polars as pl

from troth.core.arrays import Floats, Ints, iter_slices
from troth.core.errors import InputError, mark_option
from troth.core.executor import ThreadExecutor
from troth.core.formatting import quote_value
from troth.core.progress import report_progress
from troth.truth.features.config import FeatureConfig
from troth.truth.features.ngrams import NgramVocabulary, count_terms
from troth.truth.features.reader import FeatureTable
from troth.truth.features.ridge import FeatureMatrix

if TYPE_CHECKING:
    from troth.truth.features.encoder import SentenceEncoder

_BLOCK_CELLS = 1 << 17  # standardized at a time, to stay in the CPU cache


class FeatureVectors(NamedTuple):
    """The vectors of those rows of a `FeatureTable` that have this type of feature."""

    rows: Ints  # ascending
    matrix: FeatureMatrix


class Vectorizer(Protocol):
    def vectorize(
        self, table: FeatureTable, executor: ThreadExecutor, config: FeatureConfig
    ) -> FeatureVectors:
        """Convert new objects. Raise InputError if `table` lacks a column that the fit had."""

    def to_table(self) -> pl.DataFrame:
        """Return the saved form."""


@dataclass(frozen=True)
class NumericVectorizer:
    """Standardizes each numeric column. A missing value becomes the column's mean."""

    columns: pl.DataFrame  # `column`, `mean` and `scale`, which is 1 / sd, or 0 for a constant column

    @classmethod
    def fit(cls, numbers: pl.DataFrame) -> Self:
        means = np.array([column.mean() or 0 for column in numbers], float)
        sds = np.array([column.std() or np.inf for column in numbers], float)
        return cls(pl.DataFrame({"column": numbers.columns, "mean": means, "scale": 1 / sds}))

    def vectorize(
        self, table: FeatureTable, executor: ThreadExecutor, config: FeatureConfig
    ) -> FeatureVectors:
        names = self.columns["column"].to_list()
        if missing_names := sorted(set(names) - set(table.numbers.columns)):
            raise InputError(
                f"{mark_option('features')} lacks the numeric column {quote_value(missing_names[0])}, "
                "which the fit had."
            )
        numbers = table.numbers[names]
        means = self.columns["mean"].to_numpy()
        scales = self.columns["scale"].to_numpy()
        matrix = np.empty(numbers.shape, np.float32)
        cells = numbers.to_numpy()

        def standardize_rows(rows: slice) -> None:
            z_scores = ((cells[rows] - means) * scales).clip(-config.max_z_score, config.max_z_score)
            z_scores[np.isnan(z_scores)] = 0
            matrix[rows] = z_scores / np.sqrt(len(names))

        row_slices = iter_slices(len(matrix), _BLOCK_CELLS // len(names) + 1)
        executor.submit_calls(standardize_rows, [(rows,) for rows in row_slices])
        return FeatureVectors(np.arange(len(matrix)), matrix)

    def to_table(self) -> pl.DataFrame:
        return self.columns


@dataclass(frozen=True)
class NgramVectorizer:
    """Converts text to TF-IDF vectors."""

    vocabulary: NgramVocabulary

    @classmethod
    def fit_and_vectorize(
        cls, table: FeatureTable, max_size: int, config: FeatureConfig
    ) -> tuple[Self, FeatureVectors]:
        rows, texts = _select_texts(table)
        report_progress("Counting n-grams")
        term_counts = count_terms(texts, config)
        vocabulary = NgramVocabulary.from_counts(term_counts, max_size)
        return cls(vocabulary), FeatureVectors(rows, vocabulary.compute_tf_idf(term_counts))

    def vectorize(
        self, table: FeatureTable, executor: ThreadExecutor, config: FeatureConfig
    ) -> FeatureVectors:
        rows, texts = _select_texts(table)
        return FeatureVectors(rows, self.vocabulary.compute_tf_idf(count_terms(texts, config)))

    def to_table(self) -> pl.DataFrame:
        return pl.DataFrame({"term": self.vocabulary.terms, "idf": self.vocabulary.idf})

    @classmethod
    def from_table(cls, table: pl.DataFrame) -> Self:
        return cls(NgramVocabulary(table["term"], table["idf"].to_numpy()))


@dataclass(frozen=True)
class EmbeddingVectorizer:
    """Converts text to the embeddings of the model that the fit used."""

    name: str  # on the Hugging Face Hub, or a directory
    revision: str | None
    fingerprint: str  # of the model's files

    @classmethod
    def fit_and_vectorize(
        cls, table: FeatureTable, encoder: "SentenceEncoder", executor: ThreadExecutor
    ) -> tuple[Self, FeatureVectors]:
        vectorizer = cls(encoder.files.name, encoder.files.revision, encoder.fingerprint)
        return vectorizer, _embed_texts(table, encoder, executor)

    def vectorize(
        self, table: FeatureTable, executor: ThreadExecutor, config: FeatureConfig
    ) -> FeatureVectors:
        encoder = load_encoder(self.name, self.revision)
        if encoder.fingerprint != self.fingerprint:
            raise InputError(
                f"The files of the encoder {quote_value(self.name, 200)} have changed since the fit. "
                "Restore them, or fit again."
            )
        return _embed_texts(table, encoder, executor)

    def to_table(self) -> pl.DataFrame:
        row = {"name": [self.name], "revision": [self.revision], "fingerprint": [self.fingerprint]}
        return pl.DataFrame(row, dict.fromkeys(row, pl.String))

    @classmethod
    def from_table(cls, table: pl.DataFrame) -> Self:
        return cls(*table.select("name", "revision", "fingerprint").row(0))


def load_encoder(name: str, revision: str | None = None) -> "SentenceEncoder":
    """Return the model `name`, which may be downloaded. Raise InputError if it or the extra is missing."""
    try:
        from troth.truth.features.encoder import SentenceEncoder
    except ImportError as error:
        raise InputError(
            f"{mark_option('encoder')} requires the module {error.name}. "
            "Install troth with the extra troth[features]."
        ) from error
    return SentenceEncoder(name, revision)


def _embed_texts(table: FeatureTable, encoder: "SentenceEncoder", executor: ThreadExecutor) -> FeatureVectors:
    rows, texts = _select_texts(table)
    embeddings: Floats = encoder.encode_texts(texts, executor)
    return FeatureVectors(rows, embeddings)


def _select_texts(table: FeatureTable) -> tuple[Ints, pl.Series]:
    """Return the rows that have a text, and their texts."""
    if table.texts is None:
        raise InputError(f"{mark_option('features')} has no text, which the fit had. Add a column 'text'.")
    return table.texts.is_not_null().arg_true().to_numpy(), table.texts.drop_nulls()
