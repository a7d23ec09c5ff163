"""Leave-one-source-out ablation: what the answers would lose without each source.

`source_scoring` defines a trial and its tables.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from troth.reporting.formatting import format_number, truncate_labels_uniquely
from troth.truth.diagnostics.agreement import is_alpha_defined
from troth.truth.diagnostics.encoding import get_claims, has_value_probabilities
from troth.truth.diagnostics.source_scoring import SourceAblationConfig, SourceScorer, align_to_trials
from troth.truth.metrics import match_truth_to_objects, read_true_values
from troth.truth.probabilities import get_stated_probabilities
from troth.truth.tables import has_skill

if TYPE_CHECKING:
    from troth.truth.result import Resolution

_DEFAULT_CONFIG = SourceAblationConfig()
_SUMMARY_CONFIG = SourceAblationConfig(max_replayed_claims=200_000)  # a smaller sample keeps the output fast
_MAX_SUMMARY_CLAIMS = 500_000  # a larger result is reviewed only on request


def review_sources(
    result: Resolution, truth: Any, config: SourceAblationConfig = _DEFAULT_CONFIG
) -> pl.DataFrame:
    """Return the table of `Resolution.review_sources`. Trials use the fitted model, without refitting."""
    scorer = result.kind.create_source_scorer(result)
    claims = get_claims(result).drop("weight")
    true_answers = None
    if truth is not None:
        true_answers = match_truth_to_objects(read_true_values(result, truth), result.answers["object"])
    trials = _select_trials(claims, config)
    full_answers = _expand_to_trials(
        trials, _answer_claims(result, claims.join(trials, "object", "semi"), trials, "object")
    )
    remaining_claims = _build_remaining_claims(trials.filter("is_replayed"), claims)
    ablated_answers = full_answers.join(
        trials.filter(~pl.col("is_replayed")).select(pair="trial"), "pair", "semi"
    )
    if len(remaining_claims):
        replayed_answers = _answer_claims(result, remaining_claims, trials, "trial").rename(
            {"object": "pair"}
        )
        ablated_answers = pl.concat([replayed_answers, ablated_answers], how="diagonal_relaxed")
    full_scores = _score_trials(scorer, trials, full_answers, true_answers)
    ablated_scores = _score_trials(scorer, trials, ablated_answers, true_answers)
    trials = trials.with_columns(
        full_answer=align_to_trials(trials, _format_trial_answers(result, full_answers)),
        ablated_answer=align_to_trials(trials, _format_trial_answers(result, ablated_answers)),
        alone=~pl.col("trial").is_in(ablated_answers["pair"].implode()),
        worth=pl.when("is_replayed").then(full_scores - ablated_scores),
    )

    table = result.sources.select("source", "trust", "claims", "rank")
    for source_columns in (
        _sum_losses_by_source(trials),
        scorer.assess_sources(claims, trials, ablated_answers, config),
        _find_copied_sources(result, config.min_copy_dependence),
    ):
        table = table.join(source_columns, "source", "left", maintain_order="left")
    copying_pattern = pl.when(pl.col("copies").is_not_null()).then(pl.lit("copying"))
    table = table.with_columns(pattern=pl.coalesce("pattern", copying_pattern))
    # Rounded, so that floating-point error does not decide the order.
    worth_per_claim = (pl.col("worth") / pl.col("claims")).round(9)
    return table.sort(worth_per_claim, -pl.col("rank"), "source", nulls_last=True).drop("rank")


def review_sources_for_summary(result: Resolution, truth: Any) -> pl.DataFrame | None:
    """Return a quicker `review_sources`, or None if the result is large or its agreement is undefined."""
    if result.summary["claims"] > _MAX_SUMMARY_CLAIMS or not is_alpha_defined(result):
        return None
    return review_sources(result, truth, _SUMMARY_CONFIG)


def describe_misleading_trust(result: Resolution, review: pl.DataFrame | None) -> tuple[str, str] | None:
    """Name the best source and give the reason, if `review` shows that the most trusted one is not the best.

    Trust counts exact matches, so a source earns it by giving the most common answer whatever the object.
    Sources that are ranked by their skill need no such warning.
    """
    if review is None or has_skill(result.sources) or result.sources["rank"].n_unique() == 1:
        return None
    trusted = review.filter(source=result.sources["source"][0]).row(0, named=True)
    best = review.sort("skill", descending=True, nulls_last=True, maintain_order=True).row(0, named=True)
    is_first_to_drop = trusted["source"] == review["source"][0] and trusted["worth"] is not None
    if trusted["skill"] is None or trusted["skill"] >= best["skill"]:
        return None
    if not is_first_to_drop and trusted["pattern"] in (None, "copying"):
        return None
    best_name, trusted_name = truncate_labels_uniquely([best["source"], trusted["source"]], 60)
    return (
        f"The best source is {best_name}, although {trusted_name} has the highest trust",
        f"Trust also rewards a source for favouring the usual answer. Skill does not: it is "
        f"{format_number(best['skill'])} for {best_name} and {format_number(trusted['skill'])} for "
        f"{trusted_name}{', which is the first to drop' if is_first_to_drop else ''}.",
    )


def describe_skill_order(sources: pl.DataFrame) -> tuple[str, str] | None:
    """Explain why the most skilled of `sources`, the first, is not the most trusted. Return None if it is."""
    best = sources.row(0, named=True)
    trusted = sources.sort("trust", descending=True, maintain_order=True).row(0, named=True)
    if format_number(trusted["trust"]) == format_number(best["trust"]):
        return None
    best_name, trusted_name = truncate_labels_uniquely([best["source"], trusted["source"]], 60)
    detail = "Trust counts exact matches with the answers, so favouring the usual answer earns it too. "
    if best.get("bias") is None:
        detail += "Skill is corrected for those chance matches."
    else:
        detail += (
            "Skill is the correlation with the answers, which a constant bias does not lower: "
            f"{best_name} has a bias of {format_number(best['bias'])}."
        )
    return f"{best_name} has the most skill, although {trusted_name} has the highest trust", detail


def _answer_claims(
    result: Resolution, claims: pl.DataFrame, trials: pl.DataFrame, id_column: str
) -> pl.DataFrame:
    """Answer `claims`, whose objects are the `id_column` of `trials`, each in the slice of its trial."""
    by = None
    if "slice" in result.answers:
        by = trials.join(result.answers.select("object", "slice"), "object").select("slice", object=id_column)
    return result.answer(claims, by=by).drop("slice", strict=False)


def _select_trials(claims: pl.DataFrame, config: SourceAblationConfig) -> pl.DataFrame:
    """Return a trial for each source and object, or for evenly spaced objects if that would cost too much.

    A trial costs the number of claims on its object. `object_count` is the source's number before sampling.
    A trial whose `is_replayed` is false keeps the full answer, at no cost; see `_find_max_replayed_cost`.
    """
    candidates = claims.group_by("source", "object").len().sort("source", "object")
    candidates = candidates.with_columns(
        cost=pl.sum("len").over("object"),
        object_count=pl.len().over("source"),
        index_in_source=pl.int_range(pl.len()).over("source"),
    )
    max_cost = _find_max_replayed_cost(
        candidates.filter(index_in_source=0)["cost"], config.max_overrun_factor * config.max_replayed_claims
    )
    candidates = candidates.with_columns(is_replayed=pl.col("cost") <= max_cost)
    sources = candidates.group_by("source").agg(
        pl.len(), cost=pl.when("is_replayed").then("cost").otherwise(1).mean()
    )
    object_counts = sources["len"].to_numpy()
    mean_costs = sources["cost"].to_numpy()
    trials_per_source = int(object_counts.max())
    while (
        trials_per_source > 1
        and np.minimum(object_counts, trials_per_source) @ mean_costs > config.max_replayed_claims
    ):
        trials_per_source = trials_per_source * 4 // 5
    is_sampled = pl.col("index_in_source") * trials_per_source % pl.col("object_count") < trials_per_source
    return (
        candidates.filter(is_sampled)
        .select("source", "object", "object_count", "is_replayed")
        .with_row_index("trial")
    )


def _find_max_replayed_cost(first_trial_costs: pl.Series, max_total_cost: int) -> float:
    """Return the highest cost per trial with which each source's first trial fits in `max_total_cost`.

    Every source needs a trial, so an object with n claims can cost n squared however few trials are sampled.
    The objects with the most claims are skipped first, since one claim has the least influence on them.
    """
    costs = np.sort(first_trial_costs.to_numpy().astype(np.int64))
    return float(costs[costs.cumsum() > max_total_cost].astype(float).min(initial=np.inf) - 1)


def _build_remaining_claims(trials: pl.DataFrame, claims: pl.DataFrame) -> pl.DataFrame:
    """Return the other sources' claims on each trial's object, with the trial's number as the object."""
    return (
        trials.join(claims, "object", suffix="_other")
        .filter(pl.col("source") != pl.col("source_other"))
        .drop("object", "source", "object_count", "is_replayed")
        .rename({"trial": "object", "source_other": "source"})
    )


def _expand_to_trials(trials: pl.DataFrame, table: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `table` for each trial's object, with `pair` in place of `object`."""
    return (
        trials.select("object", pair="trial")
        .join(table, "object", maintain_order="left_right")
        .drop("object")
    )


def _format_trial_answers(result: Resolution, answers: pl.DataFrame) -> pl.DataFrame:
    """Return each `pair` with its complete answer as one value."""
    formatted = result.kind.format_answers(answers.rename({"pair": "object"}))
    return answers.select("pair").unique(maintain_order=True).with_columns(formatted)


def _score_trials(
    scorer: SourceScorer, trials: pl.DataFrame, answers: pl.DataFrame, true_answers: pl.DataFrame | None
) -> pl.Series:
    """Return the score of each trial's answer, or null where there is nothing to score it against.

    Without `true_answers`, the score is the answer's probability in the full result, if there is one.
    """
    result = scorer.result
    if true_answers is None and has_value_probabilities(result):
        values = trials.select("object", value=align_to_trials(trials, answers.select("pair", "value")))
        scored = values.join(
            get_stated_probabilities(result), ["object", "value"], "left", maintain_order="left"
        )
        return scored["probability"].fill_null(0)
    reference = scorer.get_reference_answers() if true_answers is None else true_answers
    if reference is None:
        return pl.Series(dtype=pl.Float64).clear(len(trials))
    reference = _expand_to_trials(trials, reference)
    scores = scorer.score_answers(answers, reference)
    if scorer.missing_answer_score is not None:
        scores = reference.select("pair").unique().join(scores, "pair", "left")
        scores = scores.with_columns(pl.col("score").fill_null(scorer.missing_answer_score))
    return align_to_trials(trials, scores)


def _sum_losses_by_source(trials: pl.DataFrame) -> pl.DataFrame:
    """Return each source's `alone`, `changed` and `worth`, scaled from its trials to all its objects."""
    scale = pl.first("object_count") / pl.len()
    changed_count = (pl.col("full_answer") != pl.col("ablated_answer")).sum()
    return trials.group_by("source").agg(
        alone=(pl.sum("alone") * scale).round().cast(pl.Int64),
        changed=pl.when(pl.col("is_replayed").any()).then(changed_count * scale).round().cast(pl.Int64),
        worth=pl.when(pl.col("worth").count() > 0).then(pl.sum("worth") * scale),
    )


def _find_copied_sources(result: Resolution, min_dependence: float) -> pl.DataFrame:
    """Return, as `copies`, each source's most dependent partner, if it reaches `min_dependence`."""
    pairs = result.extras.get("copying", pl.DataFrame())
    if pairs.is_empty():
        return result.sources.clear().select("source", copies="source")
    directed_pairs = pl.concat(
        [
            pairs.select("dependence", source="source", copies="other"),
            pairs.select("dependence", source="other", copies="source"),
        ]
    )
    return (
        directed_pairs.filter(pl.col("dependence") >= min_dependence)
        .sort("dependence", "copies", descending=[True, False])
        .unique("source", keep="first")
        .drop("dependence")
    )
