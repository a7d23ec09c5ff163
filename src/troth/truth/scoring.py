"""Answers new objects with a fitted model, without refitting."""

from __future__ import annotations

from collections.abc import Sized
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from troth.base.execution import open_executor
from troth.base.result import Scored
from troth.core.errors import InputError, mark_option
from troth.core.executor import Executor
from troth.core.id_index import get_indexer
from troth.io import ReadOptions
from troth.truth import tables
from troth.truth.claims import Claims
from troth.truth.features.claim_text import (
    add_text_role,
    get_text_column,
    read_claim_texts,
    read_requested_features,
    select_text_column,
)
from troth.truth.features.reader import read_features
from troth.truth.fit import ClaimFit, ResolveSettings
from troth.truth.predictions.pipeline import (
    ClassifierInputs,
    apply_classifier_stage,
    has_classifier_stage,
    validate_fitted_inputs,
)
from troth.truth.slices.assignment import Slices, add_slice_column
from troth.truth.slices.reader import SlicedTable, align_slices, is_split_by_slice, read_sliced_table

if TYPE_CHECKING:
    from troth.truth.result import Resolution


def score_new_claims(
    result: Resolution,
    data: Any,
    options: ReadOptions,
    features: Any = None,
    predictions: Any = None,
    by: Any = None,
) -> Scored:
    """Read `data` as the fitted claims were read, and answer it with the parameters held fixed.

    `features` and `predictions` may add objects. With either, `data` may be None or empty.
    `by` defaults to the slices of the fit, if the answers depend on them.
    """
    text_column = get_text_column(features, False, options)
    has_features = features is not None or text_column is not None
    validate_fitted_inputs(result, predictions is not None, has_features)
    is_empty = data is None or (isinstance(data, Sized) and not isinstance(data, str) and not len(data))
    if is_empty and text_column is None and (has_features or predictions is not None):
        return _score_unclaimed_objects(result, options, features, predictions)
    if data is None:
        raise InputError(
            f"There is nothing to answer. Give claims, or a table as {mark_option('features')} or "
            f"{mark_option('predictions')}."
        )
    claim_columns = ["source", "object", "value", *result.kind.coordinates]
    if (
        isinstance(data, pl.DataFrame)
        and data.columns[-1:] == ["weight"]
        and set(data.columns[:-1]) == set(claim_columns)
    ):
        data = data.drop("weight")  # this is `Resolution.claims`, whose weights the model computes again
    # If the fit took the text from its claims, so do new claims that have it.
    fit_read_text = "features" in result.summary and result.summary["features"].get("from_claims", False)
    has_text = text_column is not None or (fit_read_text and features is None)
    schema = add_text_role(result.kind.schema, has_text)
    if by is None and (_has_slice_correction(result) or is_split_by_slice(result.summary)):
        by = result.summary.get("by") or result.answers.select("object", "slice")
    with open_executor() as executor:
        sliced = read_sliced_table(
            data, schema, select_text_column(options, text_column), by, executor, result.summary
        )
        table = sliced.table
        claims, fit, answers, summary = _score_claims(result, sliced, executor)
        if has_classifier_stage(result):
            feature_table = read_requested_features(features, text_column, table, options)
            if feature_table is None and has_text:
                feature_table = read_claim_texts(table)
            inputs = ClassifierInputs(predictions, feature_table, options)
            crowd_result = _build_crowd_result(result, claims, fit, answers)
            answers = apply_classifier_stage(result, crowd_result, inputs, executor.local_executor)
            summary["objects"] = len(answers)
    return Scored("answers", answers, summary)


def _has_slice_correction(result: Resolution) -> bool:
    """Return whether the model, or its alternative reading, has an intercept for each slice."""
    return any(name.endswith("correction_slices") for name in result.model.tables)


def _score_claims(
    result: Resolution, sliced: SlicedTable, executor: Executor
) -> tuple[Claims, ClaimFit, pl.DataFrame, dict[str, Any]]:
    """Apply the fitted method to `sliced`. Return the claims, its output, the answers and a summary."""
    kind = result.kind
    claims = kind.build_claims(sliced.table, executor, result.summary["exact_values"])
    kind.parse_values(claims)  # rejects invalid values before scoring
    object_slices = (
        None if sliced.object_slices is None else align_slices(sliced.object_slices, claims.objects)
    )
    if object_slices is not None and _has_slice_correction(result):
        # The codes are those of the fit, so that they index its coefficients.
        names = result.answers["slice"].drop_nulls().unique().sort()
        claims = replace(claims, slices=Slices(names, get_indexer(names, object_slices), claims.objects))
    model = result.model.align_to_ids(sources=claims.sources)
    fit = kind.methods[result.summary["method"]].score(claims, ResolveSettings(kind), model)
    answers = kind.build_answers(claims, fit, tables.compute_fact_ranks(claims, fit))
    answers = add_slice_column(answers, Slices.from_column(claims.objects, object_slices))
    summary = {
        **_describe_job(result),
        **claims.read_summary,
        "claims": claims.n_claims,
        "sources": len(claims.sources),
        "unknown_sources": int(np.count_nonzero(~model.get_known_mask("sources"))),
        "objects": len(claims.objects),
    }
    return claims, fit, answers, summary


def _score_unclaimed_objects(
    result: Resolution, options: ReadOptions, features: Any, predictions: Any
) -> Scored:
    """Answer the objects of `features` and `predictions` by the classifiers alone."""
    columns = result.summary.get("columns", {})
    feature_table = None if features is None else read_features(features, options, columns)
    inputs = ClassifierInputs(predictions, feature_table, options)
    empty_result = replace(result, answers=result.answers.clear(), facts=result.facts.clear())
    with open_executor() as executor:
        answers = apply_classifier_stage(result, empty_result, inputs, executor.local_executor)
    counts = {"claims": 0, "sources": 0, "unknown_sources": 0, "objects": len(answers)}
    return Scored("answers", answers, _describe_job(result) | counts)


def _describe_job(result: Resolution) -> dict[str, Any]:
    return {"job": "score", "method": result.summary["method"], "kind": result.kind.name}


def _build_crowd_result(
    result: Resolution, claims: Claims, fit: ClaimFit, answers: pl.DataFrame
) -> Resolution:
    """Return `result` with the answers, facts, claims and posterior of the new `claims`, all of rank 1."""
    columns = tables.collect_fact_columns(claims)
    claim_counts = columns["claims"]
    first_claims = pl.DataFrame({"first_claim": np.cumsum(claim_counts, dtype=np.int32) - claim_counts})
    columns |= {"belief": fit.belief, "rank": np.ones_like(claim_counts)}
    facts = tables.build_fact_table(claims.objects, result.kind.parse_values(claims), columns, {})
    fit = replace(fit, source_weight=np.ones(len(claims.sources)))  # scoring may leave the trust out
    model = tables.add_claim_tables(claims, fit).add_tables(facts=first_claims)
    return replace(result, answers=answers, facts=facts, model=model)
