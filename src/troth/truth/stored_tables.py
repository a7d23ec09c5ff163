"""Typed access to the tables of a `Model` that a resolution reads, whichever method stored them.

The table and column names are those of the saved format.
"""

from dataclasses import replace
from typing import NamedTuple, Self, TypeAlias

import polars as pl

from troth.base.model import Model
from troth.core.arrays import Ints, concatenate_ranges

ModelTables: TypeAlias = dict[str, pl.DataFrame]  # the type of `Model.tables`


class StoredClaims(NamedTuple):
    """The individual claims, grouped by fact."""

    sources: pl.DataFrame  # `source` and `weight`, in the order of the source codes
    claim_source: pl.Series  # the source code of each claim
    claim_weight: pl.Series | None  # None if every claim has the weight of its source
    first_claim: pl.Series  # for each row of the facts table, the index of its first claim

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Return the claims of a model for which `has_stored_claims` is true."""
        claims = model.tables["claims"]
        claim_weight = claims.get_column("weight", default=None)
        return cls(
            model.tables["sources"], claims["source"], claim_weight, model.tables["facts"]["first_claim"]
        )


class LabelPosterior(NamedTuple):
    """The probability of every label for every object, including labels that no source claimed for it."""

    labels: pl.Series
    probabilities: pl.Series  # the matrix (n_objects, n_labels), flattened by rows
    # Predictions can add labels, so theirs are stored apart from those of the fitted parameters.
    includes_predictions: bool = False

    def to_tables(self) -> ModelTables:
        labels_key = "predicted_labels" if self.includes_predictions else "labels"
        return {labels_key: self.labels.to_frame("value"), **self.to_probability_table()}

    def to_probability_table(self) -> ModelTables:
        return {"chances": self.probabilities.to_frame("chance")}

    @classmethod
    def from_model(cls, model: Model) -> Self | None:
        """Return the stored posterior, or None if the method stores only the beliefs in claimed values."""
        tables = model.tables
        if "chances" not in tables:
            return None
        includes_predictions = "predicted_labels" in tables
        labels = tables["predicted_labels" if includes_predictions else "labels"]
        return cls(labels["value"], tables["chances"]["chance"], includes_predictions)


class StoredPrevalence(NamedTuple):
    """The result's tables of these names. A method stores them if it estimated them from known answers."""

    shares: pl.DataFrame
    differences: pl.DataFrame | None = None  # only with `by`
    means: pl.DataFrame | None = None  # only for ratings with `by`
    mean_differences: pl.DataFrame | None = None

    def to_tables(self) -> ModelTables:
        return {name: table for name, table in self._asdict().items() if table is not None}

    @classmethod
    def from_tables(cls, tables: ModelTables) -> Self | None:
        """Return the stored prevalence, or None if the method stored none."""
        return cls(tables["shares"], *map(tables.get, cls._fields[1:])) if "shares" in tables else None


def has_stored_claims(model: Model) -> bool:
    """Return whether the model holds the individual claims, which it does up to MAX_STORED_CLAIMS."""
    return "claims" in model.tables


def get_source_ids(model: Model) -> pl.Series:
    """Return the source ids in sort order, so that an id's index is its code."""
    return model.tables["sources"]["source"]


def get_known_object_ids(model: Model) -> pl.Series | None:
    """Return the objects whose answers were given as `known`, or None if there were none."""
    return model.tables["known"]["object"] if "known" in model.tables else None


def select_stored_rows(model: Model, fact_mask: pl.Series, object_indices: Ints) -> Model:
    """Return the model for a subset of the facts and objects, without the per-source arrays."""
    tables = dict(model.tables)
    if "facts" in tables:
        tables["facts"] = tables["facts"].filter(fact_mask)
    posterior = LabelPosterior.from_model(model)
    if posterior is not None:
        label_count = len(posterior.labels)
        cell_indices = concatenate_ranges(object_indices * label_count, (object_indices + 1) * label_count)
        tables["chances"] = tables["chances"][cell_indices]
    return replace(model, tables=tables, rows={})


def select_parameter_tables(model: Model) -> ModelTables:
    """Return a method's tables without those that describe the fitted objects, which scoring never reads."""
    object_tables = ("chances", *StoredPrevalence._fields)
    return {name: table for name, table in model.tables.items() if name not in object_tables}


def validate_stored_tables(model: Model, source_count: int, fact_count: int, claim_count: int) -> None:
    """Raise ValueError if the row counts of a loaded model differ from those of its result."""
    expected_counts = {"sources": source_count}
    if "facts" in model.tables:
        expected_counts |= {"facts": fact_count, "claims": claim_count}
    for name, expected_count in expected_counts.items():
        row_count = len(model.tables[name])
        if row_count != expected_count:
            raise ValueError(f"the model has {row_count:,} {name}, but the result has {expected_count:,}")
