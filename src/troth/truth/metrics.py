"""Evaluates answers against true values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from troth.core.errors import InputError
from troth.core.id_index import get_indexer
from troth.io import ReadOptions
from troth.truth.label_spelling import validate_true_labels
from troth.truth.slices.reader import build_side_table_options

if TYPE_CHECKING:
    from troth.truth.kinds.base import Kind
    from troth.truth.result import Resolution

METRIC_NAMES = ("coverage", "accuracy", "calibration_error", "log_loss", "mean_error", "within_interval")

_CALIBRATION_BIN_COUNT = 10  # equal-width bins of probability
_MAX_LOG_LOSS_PROBABILITY = 1 - 1e-6  # keeps the log loss finite after a confident error


class AnswerEvaluation:
    """The answers that have a true value, compared with it by the rule of their kind."""

    def __init__(
        self, answers: pl.DataFrame, truth: pl.DataFrame, kind: Kind, claimed_values: pl.Series, exact: bool
    ) -> None:
        self.kind = kind
        matched_truth = match_truth_to_objects(truth, answers["object"])
        self.table = kind.compare_with_truth(answers, matched_truth, exact)
        if kind.has_labels:
            is_ordinal = kind.measurement_level == "ordinal"
            labels = claimed_values.unique()
            validate_true_labels(matched_truth["value"], self.table["vote"], labels, is_ordinal, exact)
        self.truth_count = truth["object"].n_unique()  # includes the objects that have no answer

    def compute_calibration(self) -> pl.DataFrame:
        """Return the number of answers, their mean probability and their accuracy in each non-empty bin."""
        bin_count = _CALIBRATION_BIN_COUNT
        bin_index = (pl.col("probability") * bin_count).floor().clip(0, bin_count - 1)
        return (
            self.table.drop_nulls("probability")
            .group_by(low=bin_index / bin_count, high=(bin_index + 1) / bin_count)
            .agg(pl.len().cast(pl.Int64).alias("objects"), pl.mean("probability"), accuracy=pl.mean("right"))
            .sort("low")
        )

    def compute_metrics(self) -> dict[str, Any]:
        """Return `gold`, each of METRIC_NAMES or None where it does not apply, and the kind's own metrics.

        `gold` is `truth_count`. `calibration_error` is the expected calibration error: the absolute
        difference between mean probability and accuracy, averaged over the bins by their size.
        """
        expressions = {
            "coverage": pl.n_unique("object") / self.truth_count,
            **self.kind.get_metric_expressions(),
        }
        bins = self.compute_calibration()
        if len(bins):
            probability = pl.col("probability").clip(1 - _MAX_LOG_LOSS_PROBABILITY, _MAX_LOG_LOSS_PROBABILITY)
            expressions["log_loss"] = (
                -pl.when("right").then(probability).otherwise(1 - probability).log().mean()
            )
            bin_errors = (bins["probability"] - bins["accuracy"]).abs()
            expressions["calibration_error"] = pl.lit(float(np.average(bin_errors, weights=bins["objects"])))
        metrics = self.table.select(**expressions).row(0, named=True)
        return {"gold": self.truth_count} | dict.fromkeys(METRIC_NAMES) | metrics


def read_true_values(result: Resolution, truth: Any) -> pl.DataFrame:
    """Read `truth`, in any form that `known` takes, with ids that are formed like those of `result`."""
    return result.kind.read_truth(truth, build_side_table_options(ReadOptions(), result.summary))


def evaluate_answers(result: Resolution, truth: Any, column: str = "value") -> AnswerEvaluation:
    """Compare `column` of the result's answers with `truth`, which has any form that `known` takes."""
    answers = result.answers.with_columns(value=column)
    return AnswerEvaluation(
        answers,
        read_true_values(result, truth),
        result.kind,
        result.facts["value"],
        result.summary["exact_values"],
    )


def match_truth_to_objects(truth: pl.DataFrame, objects: pl.Series) -> pl.DataFrame:
    """Return the rows of `truth` whose object is in the sorted `objects`, with the ids of `objects`."""
    object_indices = get_indexer(objects, truth["object"])
    is_matched = object_indices >= 0
    if not is_matched.any():
        raise InputError("None of the objects in the true values occurs in the claims. Check the ids.")
    return truth.filter(is_matched).with_columns(objects.gather(object_indices[is_matched]))
