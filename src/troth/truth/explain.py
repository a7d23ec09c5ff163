"""Explains one answer with its claims, their weights, and sentences on why it was chosen."""

from __future__ import annotations

from typing import TYPE_CHECKING

import polars as pl

from troth.base.explanation import Explanation
from troth.core.formatting import format_count, quote_value
from troth.truth.claim_table import build_claim_table
from troth.truth.kinds.base import TableRow, format_value
from troth.truth.stored_tables import get_known_object_ids, has_stored_claims
from troth.truth.tables import MAX_STORED_CLAIMS

if TYPE_CHECKING:
    from troth.truth.result import Resolution


def explain_answer(result: Resolution, answer: TableRow) -> Explanation:
    """Explain the object of `answer`, which is that object's first row in `result.answers`."""
    tables = _build_object_tables(result, answer)
    known_objects = get_known_object_ids(result.model)
    if known_objects is not None and answer["object"] in known_objects:
        reasons = ["This answer was given as known."]
    else:
        reasons = []
        if answer["claims"]:
            reasons += result.kind.iter_reasons(answer, tables, result.summary["method"])
        reasons += _describe_prediction(result, answer)
        if result.contested:
            reasons.append("The result is contested, so the probabilities allow for an alternative reading.")
    if "claims" in tables:
        reasons += _describe_copying(result, tables["claims"]["source"])
    else:
        reasons.append(f"Past {MAX_STORED_CLAIMS:,} claims, a result does not record who said what.")
    summary = result.kind.summarize_answer(answer, result.answers)
    title = f"Object {quote_value(summary['object'])}: {format_value(summary['value'])}"
    if summary["probability"] is not None:
        title += f", with probability {summary['probability']:.3f}"
    return Explanation(title, tuple(reasons), tables, summary)


def _build_object_tables(result: Resolution, answer: TableRow) -> dict[str, pl.DataFrame]:
    """Return the object's `values`, and its `parts` and `claims` if the result has them."""
    fact_indices = (result.facts["object"] == answer["object"]).arg_true().to_numpy()
    tables = {}
    if "parts" in result.extras:
        tables["parts"] = result.extras["parts"].filter(object=answer["object"]).drop("object")
    tables["values"] = result.facts[fact_indices].drop("object", "rank")
    if has_stored_claims(result.model):
        fact_key = ["value", *result.kind.coordinates]
        claims = build_claim_table(result.facts, result.model, fact_indices).drop("object")
        trust = result.sources.select("source", "trust", "independence")
        weights = claims.group_by(fact_key).agg(pl.sum("weight"))
        tables["values"] = tables["values"].join(weights, fact_key, nulls_equal=True, maintain_order="left")
        tables["claims"] = claims.join(trust, "source").sort(-pl.col("weight"), "source", *fact_key)
    return tables


def _describe_prediction(result: Resolution, answer: TableRow) -> list[str]:
    """Return a sentence on the calibrated prediction for the object, if `predictions` had one."""
    predictions = result.extras.get("predictions", result.answers.clear()).filter(object=answer["object"])
    prefix = "The" if answer["claims"] else "No source spoke. The"
    return [
        f"{prefix} model, once calibrated, gives {format_value(value)} a probability of {probability:.3f}."
        for value, probability in predictions.select("value", "probability").rows()
    ]


def _describe_copying(result: Resolution, sources: pl.Series) -> list[str]:
    """Return a sentence on the most dependent pair among `sources`, if any pair is suspected of copying."""
    if "copying" not in result.extras:
        return []
    is_among_sources = pl.col("source", "other").is_in(sources.implode())
    pairs = result.extras["copying"].filter(pl.all_horizontal(is_among_sources))
    if result.contested:  # the claims' weights are those of the leading reading
        pairs = pairs.filter(pl.col("reading") != "alternative")
    if pairs.is_empty():
        return []
    other_pairs = f", like {format_count(len(pairs) - 1, 'more pair')} here" if len(pairs) > 1 else ""
    first = quote_value(pairs["source"][0])
    second = quote_value(pairs["other"][0])
    return [f"{first} and {second} seem to copy each other{other_pairs}, so their claims count for less."]
