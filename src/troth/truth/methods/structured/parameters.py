"""The fitted parameters of the structured models, and their conversion to and from a saved `Model`.

`from_model` returns parameters for the sources and labels of later claims. A source that the fit did not
have gets the saved default, and such a label gets the median over the fitted labels. The string keys in this
module are part of the saved format.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from troth.base.model import AlignedModel, Model
from troth.core.arrays import Floats
from troth.truth.known_answers import find_value_codes

DETECTION_MODEL_TAG = "two coins"


@dataclass(frozen=True, eq=False)
class DetectionParams:
    """The parameters of the two-coin model.

    Source s marks a real part of label k with probability 1 - exp(-hit_rates[s] * hit_factors[k]), and an
    empty place with probability 1 - exp(-false_alarm_rates[s] * false_alarm_factors[k]).
    """

    hit_rates: Floats  # (n_sources,)
    false_alarm_rates: Floats  # (n_sources,)
    prevalence: Floats  # (n_labels,); P(a place has a real part of the label)
    hit_factors: Floats  # (n_labels,)
    false_alarm_factors: Floats  # (n_labels,)
    vote_correlation: float = 0  # between two sources' votes on one real part

    def to_model(self, labels: pl.Series) -> Model:
        label_table = pl.DataFrame(
            {
                "value": labels,
                "prevalence": self.prevalence,
                "ease": self.hit_factors,
                "lure": self.false_alarm_factors,
            }
        )
        model = Model(
            DETECTION_MODEL_TAG,
            tables={"classes": label_table},
            values={"vote_correlation": self.vote_correlation},
        )
        return _add_source_arrays(model, {"finds": self.hit_rates, "invents": self.false_alarm_rates})

    @classmethod
    def from_model(cls, model: AlignedModel, labels: pl.Series) -> Self:
        return cls(
            hit_rates=_get_source_array(model, "finds"),
            false_alarm_rates=_get_source_array(model, "invents"),
            prevalence=_get_label_array(model, "prevalence", labels),
            hit_factors=_get_label_array(model, "ease", labels),
            false_alarm_factors=_get_label_array(model, "lure", labels),
            vote_correlation=model.values["vote_correlation"],
        )


@dataclass(frozen=True, eq=False)
class SpanParams:
    """The parameters of the model of spans."""

    detection: DetectionParams
    label_lengths: Floats  # (n_labels,); the smoothed mean length of each label's spans
    edge_accuracy: Floats  # (n_sources,); P(an edge that the source gives equals the fused edge)

    def to_model(self, labels: pl.Series) -> Model:
        model = _add_source_arrays(self.detection.to_model(labels), {"edge_accuracy": self.edge_accuracy})
        return model.add_tables(classes=model.tables["classes"].with_columns(length=self.label_lengths))

    @classmethod
    def from_model(cls, model: AlignedModel, labels: pl.Series) -> Self:
        return cls(
            detection=DetectionParams.from_model(model, labels),
            label_lengths=_get_label_array(model, "length", labels),
            edge_accuracy=_get_source_array(model, "edge_accuracy"),
        )


@dataclass(frozen=True, eq=False)
class BoxErrorParams:
    """How each source's boxes deviate from the true ones, in shares of a box's width or height."""

    edge_error: Floats  # (n_sources,); the scale of the noise on a side
    edge_bias: Floats  # (n_sources, 4); the mean offset of x1, y1, x2 and y2
    label_accuracy: Floats  # (n_sources,); P(the source gives the true label)
    label_count: int  # the number of possible labels, at least 2


@dataclass(frozen=True, eq=False)
class BoxParams:
    """The parameters of the model of boxes. Detection ignores labels, so its `labels` is a single null."""

    detection: DetectionParams
    errors: BoxErrorParams
    mismatch_rate: float | None  # P(a source's box does not match the fused box); None in format 2

    def to_model(self, labels: pl.Series) -> Model:
        errors = self.errors
        arrays = {"error": errors.edge_error, "bias": errors.edge_bias, "accuracy": errors.label_accuracy}
        model = _add_source_arrays(self.detection.to_model(labels), arrays)
        return replace(
            model, values=model.values | {"labels": errors.label_count, "mismatch_rate": self.mismatch_rate}
        )

    @classmethod
    def from_model(cls, model: AlignedModel, labels: pl.Series) -> Self:
        errors = BoxErrorParams(
            edge_error=_get_source_array(model, "error"),
            edge_bias=_get_source_array(model, "bias"),
            label_accuracy=_get_source_array(model, "accuracy"),
            label_count=model.values["labels"],
        )
        return cls(DetectionParams.from_model(model, labels), errors, model.values["mismatch_rate"])


@dataclass(frozen=True, eq=False)
class TextParams:
    """The parameters of the model of transcripts."""

    error_rates: Floats  # (n_sources,); edits per word
    median_error_rate: float  # over the sources of the fit; also the default for a new source
    coincidence_rate: float  # P(two wrong words in one slot are the same word)

    def to_model(self) -> Model:
        return Model(
            "word errors",
            rows={"sources": {"error": self.error_rates}},
            shared={"error": np.array([self.median_error_rate])},
            values={"coincidence": self.coincidence_rate},
        )

    @classmethod
    def from_model(cls, model: AlignedModel) -> Self:
        return cls(
            error_rates=_get_source_array(model, "error"),
            median_error_rate=float(model.shared["error"][0]),
            coincidence_rate=model.values["coincidence"],
        )


def _add_source_arrays(model: Model, arrays: dict[str, Floats]) -> Model:
    """Add arrays that have a row for each source, with their means as the defaults for new sources."""
    means = {key: array.mean(axis=0, keepdims=True) for key, array in arrays.items()}
    source_arrays = model.rows.get("sources", {}) | arrays
    return replace(model, rows={"sources": source_arrays}, shared=model.shared | means)


def _get_source_array(model: AlignedModel, key: str) -> Floats:
    """Return the array with a row for each later source, which for a new source is the saved default."""
    array = model.rows["sources"][key]
    is_fitted = model.get_known_mask("sources").reshape(-1, *[1] * (array.ndim - 1))
    return np.where(is_fitted, array, model.shared[key])


def _get_label_array(model: AlignedModel, key: str, labels: pl.Series) -> Floats:
    """Return the value of each of `labels`, which for a new label is the median of the fitted values."""
    label_table = model.tables["classes"]
    fitted_labels = label_table["value"].cast(pl.String).fill_null("")
    row_indices = find_value_codes(fitted_labels, labels.cast(pl.String).fill_null(""))
    values = label_table[key].to_numpy()
    return np.where(row_indices < 0, np.median(values), values[row_indices])
