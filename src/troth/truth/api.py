"""The entry point `troth.resolve`, which turns claims into a Resolution."""

from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from troth.base.execution import build_read_options, normalize_choice, open_executor, record_input_files
from troth.base.model import Model
from troth.core.convergence import StoppingCriteria
from troth.core.executor import ThreadExecutor
from troth.core.runtime import limit_blas_threads
from troth.core.sorting import sort_columns
from troth.truth import tables
from troth.truth.features.claim_text import get_text_column, read_requested_features, select_text_column
from troth.truth.inputs import ResolveTask, coerce_task_to_labels, prepare_task
from troth.truth.kinds.registry import ANY_KIND_SCHEMA, DEFAULT_METHOD, METHOD_KINDS
from troth.truth.result import Resolution
from troth.truth.slices.assignment import add_slice_column
from troth.truth.stored_tables import has_stored_claims
from troth.truth.summary import ResolveSummary


class PartialResolution(NamedTuple):
    """A result without the facts table, which is the largest and so is built after the shards are freed."""

    answers: pl.DataFrame
    sources: pl.DataFrame
    summary: ResolveSummary
    extras: dict[str, pl.DataFrame]
    model: Model
    objects: pl.Series
    values: pl.Series
    coordinates: dict[str, pl.DataType]
    fact_columns: dict[str, NDArray[Any]]  # in the order of `Claims`; `finish_resolution` empties it


@record_input_files
def resolve(
    claims: Any,
    method: str = DEFAULT_METHOD,
    kind: str = "auto",
    known: Any = None,
    max_iter: int | None = None,
    tol: float | None = None,
    *,
    predictions: Any = None,
    features: Any = None,
    encoder: str | PathLike[str] | None = None,
    by: Any = None,
    exact: bool = False,
    threads: int | None = None,
    cluster: Any = None,
    **reading: Any,
) -> Resolution:
    """Estimate the true value of each object and the trust in each source from conflicting claims.

    Parameters
    ----------
    claims : path, paths, directory, table or rows
        Rows of `source`, `object` and `value`.
    method : str
        The default, "auto", accepts every kind. For labels, ratings and open values there are also "voting",
        "sc-voting", "refined-voting", "sums", "unbounded-sums", "average-log", "investment",
        "pooled-investment", "truthfinder", "crh", "dawid-skene", "bwa". For numbers there are "crh", "mean"
        and "median", and for the other kinds "voting".
    kind : str
        The type of the values: "labels", "ratings", "open", "numbers", "tags", "spans", "boxes", "text", or
        "auto" to infer it.
    known : mapping, table or path, optional
        The true values of some objects.
    max_iter : int, optional
        The maximum number of iterations, at least 1. Each method has its own default.
    tol : float, optional
        The change in the parameters below which fitting stops. With 0, all `max_iter` iterations run.
    predictions : table, path or array, optional
        A model's probabilities: rows of `object`, `value` and `probability`, or a column for each label.
    features : table, path, mapping, array or str, optional
        Each `object` with numeric columns or a `text` column, or the name of the claims' column of text.
        A classifier is trained on them and pooled with the claims. Objects with no claim get answers too.
    encoder : str or path, optional
        The name on the Hugging Face Hub, or the directory, of a sentence-embedding model for the text.
        It needs the extra `troth[features]`. By default text becomes n-grams, and nothing is downloaded.
    by : str, mapping, table or path, optional
        A column of the claims, or each object's slice: the system under test, the question or the language.
        Each slice gets its own correction by the known answers, its own `shares` and its own `agreement`.
    exact : bool
        Treat values that differ only in spelling as distinct.
    threads : int, optional
        The number of threads, from 1 to 1,024. By default, one for each core.
    cluster : Client or str, optional
        A Dask client, or the address of its scheduler.
    **reading
        [Read options][read-options], such as `source="annotator"` or `wide=True`.

    Returns
    -------
    Resolution
        The answers with their probabilities, and the trust in each source.

    Examples
    --------
    >>> rows = [("ann", "photo", "cat"), ("bo", "photo", "cat"), ("cy", "photo", "dog")]
    >>> troth.resolve(rows).answers["value"].to_list()
    ['cat']
    """
    method = normalize_choice("method", method, METHOD_KINDS)
    stopping = StoppingCriteria(max_iter, tol)
    options = build_read_options(reading, ANY_KIND_SCHEMA)
    text_column = get_text_column(features, encoder is not None, options)
    has_text = text_column is not None
    claim_options = select_text_column(options, text_column)
    with open_executor(threads, cluster) as executor:
        task = prepare_task(
            claims,
            [method],
            kind,
            known,
            stopping,
            exact,
            executor,
            claim_options,
            has_text=has_text,
            by=by,
            allow_unclaimed_known=has_text or features is not None or predictions is not None,
        )
        feature_table = read_requested_features(features, text_column, task.table, options)
        classifier_inputs = None
        if predictions is not None or feature_table is not None:
            from troth.truth.features.vectorizers import load_encoder
            from troth.truth.predictions.pipeline import ClassifierInputs, fit_classifier_stage

            sentence_encoder = None if encoder is None else load_encoder(str(encoder))
            classifier_inputs = ClassifierInputs(predictions, feature_table, options, sentence_encoder)
            task = coerce_task_to_labels(task, kind, f"there are {classifier_inputs.option_name}")
        truth = task.truth
        partial_resolution = fit_partial_resolution(method, task)
        del task  # frees the shards
    result = finish_resolution(partial_resolution, executor.local_executor)
    if classifier_inputs is None:
        return result
    with limit_blas_threads():
        result = fit_classifier_stage(result, classifier_inputs, truth, executor.local_executor)
    if has_text:
        result.summary["features"]["from_claims"] = True
    return result


def fit_partial_resolution(method: str, task: ResolveTask) -> PartialResolution:
    """Fit the method named `method`, and build every part of the result that needs the shards."""
    claims = task.claims
    kind = task.kind
    known = task.settings.known
    fit = kind.methods[method].fit(claims, task.settings)
    model = replace(tables.add_claim_tables(claims, fit), tag=fit.model.tag or method)
    model = model.add_tables(**task.export_tables)
    fit = replace(fit, claim_weight=None)  # frees the weights, which the model now holds
    fact_ranks = tables.compute_fact_ranks(claims, fit)
    answers = kind.build_answers(claims, fit, fact_ranks)
    answers = kind.apply_known_answers(claims, answers, known.objects, task.known_values)
    fit = replace(
        fit, source_columns=fit.source_columns | kind.compute_source_columns(claims, answers, known)
    )
    skill = kind.compute_source_skill(claims, fit, answers, known) if method == DEFAULT_METHOD else None
    answers = add_slice_column(answers, claims.slices)
    summary: ResolveSummary = {
        "job": "resolve",
        "method": method,
        **claims.read_summary,
        **task.notes,
        "claims": claims.n_claims,
        "sources": len(claims.sources),
        "objects": len(claims.objects),
        "rounds": fit.convergence.iteration_count,
        "converged": fit.convergence.converged,
        "differs_from_vote": int(answers["overruled"].sum()),
        "contested": False,
        **fit.notes,
    }
    if len(known):
        model = model.add_tables(known=pl.DataFrame({"object": claims.objects.gather(known.objects)}))
    fact_columns = tables.collect_fact_columns(claims) | {"belief": fit.belief, "rank": fact_ranks}
    return PartialResolution(
        answers=answers,
        sources=tables.build_source_table(claims, fit, skill),
        summary=summary,
        extras=fit.tables,
        model=model,
        objects=claims.objects,
        values=kind.parse_values(claims),
        coordinates=claims.coordinates,
        fact_columns=fact_columns,
    )


def finish_resolution(partial: PartialResolution, executor: ThreadExecutor) -> Resolution:
    """Sort the facts by rank, decode their ids, and return the complete result."""
    columns = partial.fact_columns
    model = partial.model
    # The stored claims keep their order, so each fact carries the offset of its first claim through the sort.
    if has_stored_claims(model):
        columns["first_claim"] = np.cumsum(columns["claims"], dtype=np.int32) - columns["claims"]
    sort_columns(columns, "rank", executor)
    if has_stored_claims(model):
        model = model.add_tables(facts=pl.DataFrame({"first_claim": columns.pop("first_claim")}))
    facts = tables.build_fact_table(partial.objects, partial.values, columns, partial.coordinates)
    return Resolution(partial.answers, facts, partial.sources, partial.summary, partial.extras, model)
