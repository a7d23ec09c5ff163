"""Builds the table of probabilities, with rows of `object`, `value` and `probability`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from troth.core.arrays import Floats
from troth.core.errors import InputError, LimitError, mark_option
from troth.truth.diagnostics.encoding import find_indices, sum_by_group
from troth.truth.stored_tables import LabelPosterior

if TYPE_CHECKING:
    from troth.truth.result import Resolution

MAX_PROBABILITY_ROWS = 500_000_000  # objects times labels; bounds the memory of the table
_MIN_NULL_ROW_PROBABILITY = 1e-9  # below this, the mass left for unclaimed values is rounding error


def build_probability_table(result: Resolution) -> pl.DataFrame:
    """Return the stored posterior over all labels if there is one, or else the table that the kind builds."""
    _require_probabilities(result)
    if LabelPosterior.from_model(result.model) is not None:
        return build_label_probability_table(result)
    return result.kind.build_probability_table(result)


def build_label_probability_table(result: Resolution) -> pl.DataFrame:
    """Return a row for every label of every object, ordered by object and then by label."""
    matrix, labels = build_probability_matrix(result)
    object_count, label_count = matrix.shape
    objects = result.answers["object"].gather(np.arange(object_count, dtype=np.uint32).repeat(label_count))
    values = labels.gather(np.tile(np.arange(label_count, dtype=np.uint32), object_count))
    return pl.DataFrame({"object": objects, "value": values, "probability": matrix.ravel()})


def build_probability_matrix(result: Resolution) -> tuple[Floats, pl.Series]:
    """Return the probabilities as a new array of shape (n_objects, n_labels), and the labels.

    Without a stored posterior, an object's unclaimed labels share its remaining mass equally.
    """
    _require_probabilities(result)
    objects = result.answers["object"]
    posterior = LabelPosterior.from_model(result.model)
    labels = result.labels if posterior is None else posterior.labels
    if len(objects) * len(labels) > MAX_PROBABILITY_ROWS:
        raise LimitError(
            f"{len(objects):,} objects by {len(labels):,} labels exceed the limit of "
            f"{MAX_PROBABILITY_ROWS:,} probabilities. Use the facts table, which has the claimed labels only."
        )
    if posterior is None:
        stated = get_stated_probabilities(result).drop_nulls()
        rows = find_indices(objects, stated["object"])
        probabilities = stated["probability"].to_numpy()
        remaining_mass = np.maximum(1 - sum_by_group(rows, probabilities, len(objects)), 0)
        unclaimed_counts = len(labels) - np.bincount(rows, minlength=len(objects))
        matrix = (remaining_mass / np.maximum(unclaimed_counts, 1))[:, None].repeat(len(labels), axis=1)
        matrix[rows, find_indices(labels, stated["value"])] = probabilities
    else:
        matrix = posterior.probabilities.to_numpy().astype(float).reshape(len(objects), len(labels))
    matrix /= matrix.sum(1, keepdims=True)
    return matrix, labels.alias("value")


def get_stated_probabilities(result: Resolution) -> pl.DataFrame:
    """Return the probability of each answer and each claimed value. The cost is independent of the labels."""
    key_columns = ["object", "value"]
    answers = result.answers.select(*key_columns, "probability")
    facts = result.facts.select(*key_columns, probability="belief")
    combined = pl.concat([answers, facts], how="vertical_relaxed")
    return combined.unique(key_columns, keep="first", maintain_order=True)


def build_from_beliefs(result: Resolution) -> pl.DataFrame:
    """Return the stated probabilities, with each object's remaining mass in a row with a null value."""
    null_rows = result.answers.select("object")
    table = pl.concat([get_stated_probabilities(result), null_rows], how="diagonal")
    table = table.sort("object", "value", nulls_last=True)
    probability = pl.col("probability")
    unclaimed_probability = ((1 - probability.sum()).clip(0) / probability.null_count()).over("object")
    table = table.with_columns(probability.fill_null(unclaimed_probability))
    table = table.with_columns(probability / probability.sum().over("object"))
    return table.filter(pl.col("value").is_not_null() | (probability > _MIN_NULL_ROW_PROBABILITY))


def _require_probabilities(result: Resolution) -> None:
    if not result.answers["probability"].count():
        raise InputError(
            f"{mark_option('method', result.summary['method'])} gives these answers no probabilities."
        )
