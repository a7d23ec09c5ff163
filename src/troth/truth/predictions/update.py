"""Rebuilds the tables of a resolution from the pooled probabilities."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from scipy.special import expit, logit

from troth.core.arrays import Floats
from troth.truth.diagnostics.encoding import find_indices
from troth.truth.ordinal_scale import parse_level_scores
from troth.truth.segment_ops import divide_or_zero
from troth.truth.stored_tables import LabelPosterior, get_source_ids
from troth.truth.tables import compute_source_ranks, has_skill
from troth.truth.ties import TIE_TOLERANCE, compute_dense_ranks

if TYPE_CHECKING:
    from troth.truth.result import Resolution


def replace_posterior(
    result: Resolution, objects: pl.Series, labels: pl.Series, posterior: Floats, source_shifts: Floats
) -> Resolution:
    """Return `result` with its answers and beliefs from `posterior` (n_objects, n_labels), and shifted trust.

    `objects` and `labels` include those of `result`. `source_shifts` follow the sources' codes.
    """
    answers = build_pooled_answers(result.answers, result.facts, objects, labels, posterior)
    facts, fact_order = _update_facts(result, objects, labels, posterior)
    shifts = source_shifts[find_indices(get_source_ids(result.model), result.sources["source"])]
    trust_is_accuracy = result.sources["trust"].is_between(0, 1).all()  # that of `bwa` is a precision
    stored_posterior = LabelPosterior(labels, pl.Series(posterior.ravel()), includes_predictions=True)
    return replace(
        result,
        answers=answers,
        facts=facts,
        sources=_shift_trust(result.sources, shifts, result.kind.measurement_level == "ordinal")
        if shifts.any() and trust_is_accuracy
        else result.sources,
        summary={
            **result.summary,
            "objects": len(objects),
            "differs_from_vote": int(answers["overruled"].sum()),
        },
        model=result.model.add_tables(
            facts=result.model.tables["facts"][fact_order], **stored_posterior.to_tables()
        ),
    )


def build_pooled_answers(
    crowd_answers: pl.DataFrame, facts: pl.DataFrame, objects: pl.Series, labels: pl.Series, posterior: Floats
) -> pl.DataFrame:
    """Return the answers for `objects` under `posterior`, which has shape (n_objects, n_labels).

    Among tied labels, the crowd's answer is retained.
    """
    is_best = posterior >= posterior.max(axis=1, keepdims=True) * (1 - TIE_TOLERANCE)
    answers = objects.to_frame("object").join(crowd_answers, "object", "left", maintain_order="left")
    is_crowd_label = find_indices(labels, answers["value"])[:, None] == np.arange(len(labels))
    answers = answers.with_columns(
        value=labels.gather((is_best * (1 + is_crowd_label)).argmax(axis=1)),
        probability=posterior.max(axis=1),
        tied=is_best.sum(axis=1) > 1,
        claims=pl.col("claims").fill_null(0),
    )
    if "mean" in answers.columns:  # the expected rating, over the levels that have a score
        scores = parse_level_scores(labels)
        scored_mass = pl.Series(posterior @ ~np.isnan(scores))
        answers = answers.with_columns(
            mean=(pl.Series(posterior @ np.nan_to_num(scores)) / scored_mass).fill_nan(None)
        )
    fact_claims = facts.select("object", "value", "claims")

    def count_claims_of(column: str) -> pl.Series:
        """Return, for each object, the number of claims of the value in `column`."""
        keys = answers.select("object", value=column)
        joined = keys.join(fact_claims, ["object", "value"], "left", maintain_order="left")
        return joined["claims"].fill_null(0)

    return answers.with_columns(overruled=count_claims_of("value") < count_claims_of("vote"))


def _update_facts(
    result: Resolution, objects: pl.Series, labels: pl.Series, posterior: Floats
) -> tuple[pl.DataFrame, pl.Series]:
    """Return the facts with beliefs from `posterior`, sorted by new rank, and their previous indices."""
    facts = result.facts
    beliefs = posterior[find_indices(objects, facts["object"]), find_indices(labels, facts["value"])]
    facts = facts.with_columns(belief=beliefs, rank=compute_dense_ranks(beliefs)).with_row_index()
    facts = facts.sort("rank", "object", "value")
    return facts.drop("index"), facts["index"]


def _shift_trust(sources: pl.DataFrame, shifts: Floats, is_ordinal: bool) -> pl.DataFrame:
    """Add `shifts` (n_sources,) to the log-odds of trust and of its interval, and rank the sources again."""
    shifted = sources.with_columns(
        pl.Series(column, expit(logit(sources[column].to_numpy()) + shifts), nan_to_null=True)
        for column in ("trust", "low", "high")
    )
    trust = shifted["trust"].to_numpy()
    skill = sources["skill"].to_numpy() if has_skill(sources) else None
    if skill is not None and not is_ordinal:  # 1 - kappa is proportional to 1 - trust
        skill = 1 - (1 - skill) * divide_or_zero(1 - trust, 1 - sources["trust"].to_numpy())
        shifted = shifted.with_columns(skill=skill)
    return shifted.with_columns(rank=compute_source_ranks(trust, skill)).sort("rank", "source")
