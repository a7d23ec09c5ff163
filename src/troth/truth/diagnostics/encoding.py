"""Access to a resolution's tables as arrays of integer codes, shared by the diagnostics."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from troth.core.arrays import Floats, Ints
from troth.core.errors import InputError
from troth.truth.claim_table import build_claim_table
from troth.truth.stored_tables import LabelPosterior, get_known_object_ids, select_stored_rows

if TYPE_CHECKING:
    from troth.truth.result import Resolution


class FactCounts(NamedTuple):
    """The sparse matrix of claim counts by object and value, in coordinate format."""

    object_index: Ints  # (n_facts,)
    value_index: Ints  # (n_facts,): indices into `values`
    claim_count: Floats  # (n_facts,)
    values: pl.Series


def find_indices(ids: pl.Series, requested_ids: pl.Series) -> Ints:
    """Return the index in `ids` of each requested id, or -1. `ids` are distinct and need not be sorted."""
    indexed_ids = ids.to_frame("id").with_row_index("index")
    matches = requested_ids.to_frame("id").join(indexed_ids, "id", "left", maintain_order="left")
    return matches["index"].cast(pl.Int64).fill_null(-1).to_numpy()


def sum_by_group(group_indices: Ints, weights: NDArray[Any], min_group_count: int = 0) -> Floats:
    """Return the sum of `weights` in each group, as floats even if there are no weights."""
    return np.bincount(group_indices, weights, min_group_count).astype(float, copy=False)


def sample_evenly(row_count: int, sample_size: int) -> Ints:
    """Return `sample_size` evenly spaced row indices, which repeat if `row_count` is smaller."""
    return np.arange(sample_size) * row_count // sample_size


def subsample_evenly(row_count: int, max_size: int) -> Ints:
    """Return all row indices, or `max_size` evenly spaced ones if there are more."""
    return sample_evenly(row_count, min(row_count, max_size))


def get_candidate_values(result: Resolution) -> pl.Series:
    """Return every value that can be an answer. The levels of a rating scale are in ascending order."""
    posterior = LabelPosterior.from_model(result.model)
    return result.labels if posterior is None else posterior.labels


def encode_fact_counts(result: Resolution) -> FactCounts:
    """Return the facts' claim counts, with objects numbered by their row in `result.answers`."""
    facts = result.facts
    values = get_candidate_values(result)
    return FactCounts(
        object_index=find_indices(result.answers["object"], facts["object"]),
        value_index=find_indices(values, facts["value"]),
        claim_count=facts["claims"].to_numpy().astype(float),
        values=values,
    )


def get_claims(result: Resolution, objects: pl.Series | None = None) -> pl.DataFrame:
    """Return the claims on `objects`, or all claims. Unlike `result.claims`, this does not sort them."""
    if objects is None:
        return build_claim_table(result.facts, result.model)
    fact_indices = result.facts["object"].is_in(objects.implode()).arg_true().to_numpy()
    return build_claim_table(result.facts, result.model, fact_indices)


def get_known_objects(result: Resolution) -> pl.Series:
    """Return the objects whose answers were given as `known`, which may be none."""
    known_objects = get_known_object_ids(result.model)
    return result.answers["object"].clear() if known_objects is None else known_objects


def select_objects(result: Resolution, answer_rows: Ints) -> Resolution:
    """Return the result restricted to `answer_rows`, which are distinct and ascending."""
    if len(answer_rows) == len(result.answers):
        return result
    answers = result.answers[answer_rows]
    fact_mask = result.facts["object"].is_in(answers["object"].implode())
    model = select_stored_rows(result.model, fact_mask, answer_rows)
    return replace(result, answers=answers, facts=result.facts.filter(fact_mask), model=model)


def has_part_table(result: Resolution) -> bool:
    """Return whether the result has a table of candidate parts: tags, spans, boxes or words."""
    return "parts" in result.extras


def has_value_probabilities(result: Resolution) -> bool:
    """Return whether each answer was selected among values that have probabilities."""
    return not has_part_table(result) and result.answers["probability"].count() > 0


def require_labels(result: Resolution, what: str, advice: str = "") -> None:
    """Raise InputError unless the answers are labels or ratings."""
    if not result.kind.has_labels:
        raise InputError(
            f"{what} labels or ratings, and these claims were read as {result.kind.name}.{advice}"
        )
