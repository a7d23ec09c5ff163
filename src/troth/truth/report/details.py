"""The tables that a row expands to: an answer's claims with their weights, and a source's record."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from troth.reporting.components import RowDetails
from troth.truth.diagnostics.encoding import get_claims, get_known_objects
from troth.truth.stored_tables import has_stored_claims

if TYPE_CHECKING:
    from troth.truth.result import Resolution

_MAX_RECORD_CLAIMS = 500_000  # claims in the result; building the sources' records reads all of them
_MAX_LISTED_DISAGREEMENTS = 10  # claims shown for each source

# Conditions on a source's claim, which has the columns `value`, `answer`, `probability` and `object_claims`.
DIFFERS_FROM_ANSWER = pl.col("value") != pl.col("answer")
HAS_OTHER_SOURCES = pl.col("object_claims") > 1


class ReasonRule(NamedTuple):
    """A sentence that explains the answers that meet a condition.

    The condition may use the columns of the answers, and `answer_claims`, `answer_weight`,
    `alternative_claims` and `alternative_weight`. The last two are maxima over the object's other values.
    """

    condition: pl.Expr
    sentence: str


SINGLE_SOURCE_RULE = ReasonRule(pl.col("claims") == 1, "Only one source spoke.")


class SourceRecordSpec(NamedTuple):
    """How a source's claims are compared with the answers."""

    statistic: pl.Expr  # a named aggregation over the source's claims
    disagreement_title: str
    severity: pl.Expr  # orders the claims that differ from the answer, the highest first


def build_answer_details(
    result: Resolution, rules: Sequence[ReasonRule], should_list_values: Callable[[pl.DataFrame], bool]
) -> RowDetails | None:
    """Return the expansion of an answer's row, or None if the result does not store its claims.

    The first of `rules` that applies gives the reason. `should_list_values` receives the expanded answers.
    """
    if not has_stored_claims(result.model):
        return None
    claims_per_object = -(-result.summary["claims"] // result.summary["objects"])  # the mean, rounded up
    return RowDetails(
        "object", partial(_build_answer_tables, result, rules, should_list_values), claims_per_object + 3
    )


def build_source_details(result: Resolution, spec: SourceRecordSpec) -> RowDetails | None:
    """Return the expansion of a source's row, or None if the claims are not stored or are too many."""
    if not has_stored_claims(result.model) or result.summary["claims"] > _MAX_RECORD_CLAIMS:
        return None
    return RowDetails("source", partial(_build_source_tables, result, spec), _MAX_LISTED_DISAGREEMENTS + 1)


def _build_answer_tables(
    result: Resolution,
    rules: Sequence[ReasonRule],
    should_list_values: Callable[[pl.DataFrame], bool],
    objects: pl.Series,
) -> dict[str, pl.DataFrame]:
    is_requested = pl.col("object").is_in(objects.implode())
    claims = get_claims(result, objects)
    answers = result.answers.filter(is_requested)
    weights = claims.group_by("object", "value").agg(total_weight=pl.sum("weight"))
    facts = result.facts.filter(is_requested).join(weights, ["object", "value"], maintain_order="left")
    tables = {"Why": _build_reason_table(result, answers, facts, rules)}
    if should_list_values(answers):
        tables["Each value"] = facts.select(
            "object", "value", "claims", _round_column("total_weight"), _round_column("belief")
        )
    claims = claims.sort("weight", "source", descending=[True, False])
    return tables | {"Who said what": claims.select("object", "source", "value", _round_column("weight"))}


def _build_reason_table(
    result: Resolution, answers: pl.DataFrame, facts: pl.DataFrame, rules: Sequence[ReasonRule]
) -> pl.DataFrame:
    """Return `object` and `why` for the answers that are known, are predicted, or meet one of `rules`."""
    is_answer = pl.col("value") == pl.col("answer")
    weight = pl.col("total_weight")
    claim_count = pl.col("claims")
    support = (
        facts.join(answers.select("object", answer="value"), "object")
        .with_columns(
            answer_claims=claim_count * is_answer,
            answer_weight=weight * is_answer,
            alternative_claims=claim_count * ~is_answer,
            alternative_weight=pl.when(~is_answer).then(weight),
        )
        .group_by("object")
        .agg(pl.sum("answer_claims", "answer_weight"), pl.max("alternative_claims", "alternative_weight"))
    )
    all_rules = [
        ReasonRule(
            pl.col("object").is_in(get_known_objects(result).implode()), "This answer was given as known."
        ),
        ReasonRule(claim_count == 0, "No source spoke, so the answer is the model's prediction."),
        *rules,
    ]
    reason = pl.coalesce(pl.when(rule.condition).then(pl.lit(rule.sentence)) for rule in all_rules)
    return answers.join(support, "object", "left").select("object", why=reason).drop_nulls()


def _build_source_tables(
    result: Resolution, spec: SourceRecordSpec, sources: pl.Series
) -> dict[str, pl.DataFrame]:
    answers = result.answers.select("object", "probability", answer="value", object_claims="claims")
    claims = get_claims(result).filter(pl.col("source").is_in(sources.implode())).join(answers, "object")
    records = claims.group_by("source").agg(
        pl.len().alias("claims"), HAS_OTHER_SOURCES.sum().alias("checked_by_others"), spec.statistic
    )
    disagreements = (
        claims.filter(DIFFERS_FROM_ANSWER)
        .sort(spec.severity, "object_claims", "object", descending=[True, True, False])
        .filter(pl.int_range(pl.len()).over("source") < _MAX_LISTED_DISAGREEMENTS)
        .select("source", "object", "value", "answer", _round_column("probability"))
    )
    return {"Its record": records, spec.disagreement_title: disagreements}


def _round_column(name: str) -> pl.Expr:
    """Round to 3 decimals, or 3 significant digits below 1. The page stores each distinct cell only once."""
    column = pl.col(name)
    return pl.when(column.abs() < 1).then(column.round_sig_figs(3)).otherwise(column.round(3))
