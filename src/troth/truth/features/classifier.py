"""A linear classifier of the objects' features, trained on the crowd's soft labels.

The numeric columns and the text each have a ridge regression. The classifier's log-odds are a weighted sum
of their scores. A training object gets only held-out scores, so that its own claims are not counted twice.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import log_softmax

from troth.core.arrays import Bools, Floats
from troth.core.executor import ThreadExecutor
from troth.truth.features.config import FeatureConfig
from troth.truth.features.reader import FeatureTable
from troth.truth.features.ridge import FeatureMatrix, choose_fold_count, fit_ridge
from troth.truth.features.vectorizers import (
    EmbeddingVectorizer,
    FeatureVectors,
    NgramVectorizer,
    NumericVectorizer,
    Vectorizer,
)
from troth.truth.stored_tables import ModelTables

if TYPE_CHECKING:
    from troth.truth.features.encoder import SentenceEncoder

# The name of each vectorizer's saved table, and its reader. Its coefficients are in NAME_coefficients.
_VECTORIZER_READERS: dict[str, Callable[[pl.DataFrame], Vectorizer]] = {
    "numeric_features": NumericVectorizer,
    "ngram_features": NgramVectorizer.from_table,
    "embedding_features": EmbeddingVectorizer.from_table,
}


class _LinearModel(NamedTuple):
    vectorizer: Vectorizer
    coefficients: Floats  # (n_features + 1, n_labels), in log-odds; the last row is the intercept


@dataclass(frozen=True)
class FeatureClassifier:
    """The fitted parameters: a linear model for each type of feature, by the name of its saved table."""

    models: dict[str, _LinearModel]

    def predict_log_odds(
        self, table: FeatureTable, executor: ThreadExecutor, config: FeatureConfig
    ) -> Floats:
        """Return the log-odds (n_rows, n_labels) of new objects, relative to the labels' shares."""
        label_count = next(iter(self.models.values())).coefficients.shape[1]
        log_odds = np.zeros((len(table.objects), label_count))
        for model in self.models.values():
            rows, matrix = model.vectorizer.vectorize(table, executor, config)
            if len(rows):
                log_odds[rows] += _apply_coefficients(matrix, model.coefficients)
        return log_odds

    def to_tables(self) -> ModelTables:
        tables = {}
        for name, model in self.models.items():
            tables[name] = model.vectorizer.to_table()
            tables[f"{name}_coefficients"] = pl.DataFrame({"coefficient": model.coefficients.ravel()})
        return tables

    @classmethod
    def from_tables(cls, tables: ModelTables, label_count: int) -> Self | None:
        """Return the stored classifier, or None if the fit had no features."""
        models = {
            name: _LinearModel(
                read_vectorizer(tables[name]),
                tables[f"{name}_coefficients"]["coefficient"].to_numpy().reshape(-1, label_count),
            )
            for name, read_vectorizer in _VECTORIZER_READERS.items()
            if name in tables
        }
        return cls(models) if models else None


def fit_classifier(
    table: FeatureTable,
    soft_labels: Floats,
    encoder: "SentenceEncoder | None",
    executor: ThreadExecutor,
    config: FeatureConfig,
) -> tuple[FeatureClassifier, Floats]:
    """Return the classifier, and its log-odds for the rows of `table`, relative to the labels' shares.

    `soft_labels` and the log-odds have shape (n_rows, n_labels). A row of zeros is not trained on.
    """
    is_training = soft_labels.sum(axis=1) > 0
    label_count = soft_labels.shape[1]
    max_vocabulary_size = min(
        config.max_vocabulary_size,
        config.max_coefficient_count // (label_count * choose_fold_count(int(is_training.sum()), config)),
    )
    vectorized = _fit_vectorizers(table, encoder, max_vocabulary_size, executor, config)
    coefficients, scores = zip(
        *(
            _fit_held_out_scores(vectors, soft_labels, is_training, executor, config)
            for _, vectors in vectorized.values()
        ),
        strict=True,
    )
    stacked_scores = np.stack(scores)
    scales = _fit_score_scales(stacked_scores[:, is_training], soft_labels[is_training], config)
    models = {
        name: _LinearModel(vectorizer, (scales[index] * coefficients[index]).astype(np.float32))
        for index, (name, (vectorizer, _)) in enumerate(vectorized.items())
    }
    return FeatureClassifier(models), np.tensordot(scales, stacked_scores, 1)


def _fit_vectorizers(
    table: FeatureTable,
    encoder: "SentenceEncoder | None",
    max_vocabulary_size: int,
    executor: ThreadExecutor,
    config: FeatureConfig,
) -> dict[str, tuple[Vectorizer, FeatureVectors]]:
    """Return a vectorizer for each type of feature in `table`, with the vectors of its rows.

    Embeddings replace the n-grams. Where sources react to keywords, n-grams learn those sources' errors, and
    a combination of the two is less accurate than the embeddings alone.
    """
    vectorized: dict[str, tuple[Vectorizer, FeatureVectors]] = {}
    if table.numbers.width:
        numeric = NumericVectorizer.fit(table.numbers)
        vectorized["numeric_features"] = (numeric, numeric.vectorize(table, executor, config))
    if encoder is not None:
        vectorized["embedding_features"] = EmbeddingVectorizer.fit_and_vectorize(table, encoder, executor)
    elif table.texts is not None:
        vectorized["ngram_features"] = NgramVectorizer.fit_and_vectorize(table, max_vocabulary_size, config)
    return vectorized


def _fit_held_out_scores(
    vectors: FeatureVectors,
    soft_labels: Floats,
    is_training: Bools,
    executor: ThreadExecutor,
    config: FeatureConfig,
) -> tuple[Floats, Floats]:
    """Return the coefficients with the intercept, and scores like `soft_labels`, with 0 for absent rows."""
    rows, matrix = vectors
    scores = np.zeros(soft_labels.shape)
    row_mask = is_training[rows]
    if not row_mask.any() or not matrix.shape[1]:
        return np.zeros((matrix.shape[1] + 1, soft_labels.shape[1])), scores
    training_matrix = matrix if row_mask.all() else matrix[row_mask]
    ridge = fit_ridge(training_matrix, soft_labels[rows[row_mask]], executor, config)
    coefficients = np.vstack([ridge.coefficients, ridge.intercepts])
    scores[rows[row_mask]] = ridge.held_out_scores
    scores[rows[~row_mask]] = _apply_coefficients(matrix[~row_mask], coefficients)
    return coefficients, scores


def _apply_coefficients(matrix: FeatureMatrix, coefficients: Floats) -> Floats:
    scores: Floats = matrix @ coefficients[:-1] + coefficients[-1]
    return scores


def _fit_score_scales(scores: Floats, soft_labels: Floats, config: FeatureConfig) -> Floats:
    """Return the factors (n_models,) that convert held-out `scores` (n_models, n_rows, n_labels) to log-odds.

    They minimize the cross-entropy with `soft_labels`. Each is then multiplied by max(0, 1 - (z0 / z)^2),
    where z tests its scores' covariance with the labels and z0 is `config.min_z_score`. So useless features
    get exactly 0, and cannot even break ties.
    """
    from scipy.optimize import Bounds, minimize  # slow to import

    shares = soft_labels.mean(axis=0)
    products = np.einsum("mok,ok->mo", scores, soft_labels - shares)
    z_scores = products.sum(axis=1) / (np.linalg.norm(products, axis=1) + 1e-30)
    shrinkage = 1 - (config.min_z_score / np.maximum(z_scores, config.min_z_score)) ** 2
    if not shrinkage.any():
        return np.zeros(len(scores))
    units = (shrinkage > 0) / (np.sqrt((scores * scores).mean(axis=(1, 2))) + 1e-30)
    log_shares = np.log(shares + 1e-12)

    def compute_loss_and_gradient(scaled: Floats) -> tuple[float, NDArray[np.float64]]:
        log_probabilities = log_softmax(log_shares + np.tensordot(scaled * units, scores, 1), axis=1)
        gradient = np.tensordot(scores, np.exp(log_probabilities) - soft_labels, 2) * units
        return -(soft_labels * log_probabilities).sum() / len(soft_labels), gradient / len(soft_labels)

    bounds = Bounds(0, config.max_log_odds_scale)
    solution = minimize(
        compute_loss_and_gradient, np.zeros(len(scores)), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-5
    )
    scales: Floats = solution.x * units * shrinkage
    return scales
