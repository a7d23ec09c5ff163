"""Migrates the model of a resolution from saved formats 1 and 2 to the current format.

The numbers here define those formats, and are not settings.
"""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import expit, logit

from troth.base.model import Model
from troth.core.arrays import Floats
from troth.truth.methods.auto.calibration import CalibrationParams
from troth.truth.methods.auto.confusion_em import LogProbabilityTables, compute_log_confusion
from troth.truth.methods.auto.label_correction import LabelCorrection
from troth.truth.methods.auto.labels import LABEL_MODEL_TAG, LabelModelParams
from troth.truth.methods.auto.numeric_correction import NumericCorrection, PolynomialCorrection
from troth.truth.methods.auto.open_values import OPEN_VALUE_MODEL_TAG
from troth.truth.methods.auto.precision_model import DesignEffect
from troth.truth.methods.auto.source_pairs import SourceLinks
from troth.truth.methods.auto.weighted_mean import WEIGHTED_MEAN_TAG
from troth.truth.methods.structured.parameters import DETECTION_MODEL_TAG
from troth.truth.stored_tables import ModelTables
from troth.truth.summary import ResolveSummary

_V1_PRIOR_CLAIMS = 5  # claims at the pooled accuracy that format 1 added to each source
# The compression of the log-odds of labels, also in format 1.
_V2_COMPRESSION = {"scale": 1.25, "claim_exponent": 1 / 3, "reference_label_count": 10}
_V2_DESIGN_EFFECT = DesignEffect(slope=0.1, intercept=0.9)  # also in format 1


def migrate_summary(summary: ResolveSummary) -> ResolveSummary:
    """Return `summary` with `contested`, which formats 1 and 2 lack because their fits had one reading."""
    return summary | {"contested": summary.get("contested", False)}


def migrate_model(model: Model, summary: ResolveSummary, version: int) -> Model:
    """Return `model`, which was saved in format `version`, with the current tag and tables."""
    if version < 2:
        model = _migrate_v1_model(model, summary)
    if version < 3:
        model = _add_v2_calibration(model)
    return model


def _add_v2_calibration(model: Model) -> Model:
    """Store the constants that format 2 implied, so that new objects get the probabilities that they did."""
    if "hedge" in model.tables:
        return model.add_tables(hedge=model.tables["hedge"].with_columns(**_V2_COMPRESSION))
    if model.tag == WEIGHTED_MEAN_TAG:
        return model.add_tables(design_effect=pl.DataFrame([_V2_DESIGN_EFFECT._asdict()]))
    if model.tag == DETECTION_MODEL_TAG:  # votes were independent, and a box's extent was certain
        return replace(model, values=model.values | {"vote_correlation": 0, "mismatch_rate": None})
    return model


def _migrate_v1_model(model: Model, summary: ResolveSummary) -> Model:
    """Return `model` with the tag and tables of format 2."""
    # Format 1 had no tag. Only the summary of `auto` named its model, and Dawid-Skene stored `counts`.
    tag = summary.get("model", LABEL_MODEL_TAG if "counts" in model.tables else summary["method"])
    if summary["method"] != "auto":
        return replace(model, tag=tag)
    migrate_tables = {
        LABEL_MODEL_TAG: _migrate_label_tables,
        OPEN_VALUE_MODEL_TAG: _migrate_open_value_tables,
        WEIGHTED_MEAN_TAG: _migrate_weighted_mean_tables,
    }[tag]
    return replace(model, tag=tag, tables=migrate_tables(model.tables))


def _migrate_label_tables(v1_tables: ModelTables) -> ModelTables:
    """Compute the confusion matrices from the expected counts and the prior strength that format 1 stored."""
    tables = dict(v1_tables)
    labels = tables["labels"]["value"]
    label_count = len(labels)
    v1_calibration = tables.pop("scale").row(0, named=True)
    counts = tables.pop("counts")["count"].to_numpy().astype(float).reshape(-1, label_count, label_count)
    prior_strength = tables.pop("prior")["row"][0]

    padded_counts = np.pad(counts, ((0, 1), (0, 0), (0, 0)))  # the last source is one with no claims
    smoothed_counts = padded_counts + prior_strength * _compute_v1_prior_matrices(padded_counts)
    matrices = (smoothed_counts / smoothed_counts.sum(axis=1, keepdims=True)).transpose(1, 2, 0)
    class_counts = tables["labels"]["objects"].to_numpy() + 1
    correction = None
    if v1_calibration["slope"] != 1:  # fitted to known answers
        correction = LabelCorrection(
            score_weights=np.array([v1_calibration["slope"], 0]),
            vote_weights=np.zeros((label_count + 1, label_count)),
            claim_weights=np.zeros((len(counts) * label_count, label_count)),
        )
    params = LabelModelParams(
        labels,
        LogProbabilityTables(compute_log_confusion(matrices), np.log(class_counts / class_counts.sum())),
        CalibrationParams(correlation_probability=v1_calibration["bunching"], skill_probability=1.0),
        SourceLinks.from_tables(tables),
        correction,
    )
    return tables | params.to_tables()


def _compute_v1_prior_matrices(counts: Floats) -> Floats:
    """Return format 1's prior mean of each confusion matrix: the crowd's, shifted to the source's accuracy.

    `counts` and the result have shape (n_sources, n_labels, n_labels), indexed [source, claimed, true]. The
    crowd's matrix is the mean of the pooled matrix and a symmetric one with the same accuracy.
    """
    label_count = counts.shape[1]
    identity = np.eye(label_count)
    pooled_counts = counts.sum(axis=0) + identity + 1 / label_count
    pooled_accuracy = np.trace(pooled_counts) / pooled_counts.sum()
    symmetric_matrix = np.where(identity, pooled_accuracy, (1 - pooled_accuracy) / (label_count - 1))
    pooled_matrix = (pooled_counts + label_count * symmetric_matrix) / (
        pooled_counts.sum(axis=0) + label_count
    )
    crowd_matrix = (pooled_matrix + symmetric_matrix) / 2
    correct_counts = np.einsum("skk->s", counts) + _V1_PRIOR_CLAIMS * pooled_accuracy
    accuracies = correct_counts / (counts.sum(axis=(1, 2)) + _V1_PRIOR_CLAIMS)
    crowd_diagonal = np.diag(crowd_matrix)
    diagonals = expit(logit(crowd_diagonal) + logit(accuracies)[:, None, None] - logit(pooled_accuracy))
    matrices: Floats = np.where(identity, diagonals, (1 - diagonals) * crowd_matrix / (1 - crowd_diagonal))
    return matrices


def _migrate_open_value_tables(v1_tables: ModelTables) -> ModelTables:
    """Add a diversity of 1 and a guessing share of 0, which format 1 lacked, and rename the calibration."""
    return v1_tables | {
        "records": v1_tables["records"].with_columns(variety=1.0),
        "errors": v1_tables["errors"].with_columns(baffling=0.0),
        "scale": v1_tables["scale"].select(correlated="bunching", slope="slope", shift="shift"),
    }


def _migrate_weighted_mean_tables(v1_tables: ModelTables) -> ModelTables:
    """Add a correction that changes nothing but the interval's critical value, which format 1 stored."""
    tables = dict(v1_tables)
    spread = tables.pop("spread")
    polynomial = PolynomialCorrection(critical_value=spread["width"][0])
    correction = NumericCorrection(polynomial, np.zeros(len(tables["sources"])))
    return tables | correction.to_tables() | {"noise": spread.select("variance", "otherwise")}
