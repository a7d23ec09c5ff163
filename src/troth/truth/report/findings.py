"""The findings at the top of the report that several kinds share. None means that one does not apply."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

from troth.core.formatting import format_count
from troth.reporting.components import Finding
from troth.reporting.formatting import (
    choose_word_form,
    format_number,
    format_percent,
    truncate_labels_uniquely,
)
from troth.reporting.tables import has_values
from troth.truth.features.description import describe_features
from troth.truth.tables import describe_ranking

if TYPE_CHECKING:
    from troth.truth.metrics import AnswerEvaluation
    from troth.truth.result import Resolution

CONFIDENT_PROBABILITY = 0.9  # the report counts an answer or part as confident from this probability


def build_certainty_finding(
    answers: pl.DataFrame, evaluation: AnswerEvaluation | None, has_known: bool
) -> Finding | None:
    """Count the confident answers or, if the answers have intervals instead, give their typical extent."""
    if has_values(answers, "probability"):
        return _build_probability_finding(answers, evaluation, has_known)
    if not has_values(answers, "low", "high"):
        return None
    detail = "It allows for disagreement among the sources. The claims cannot show an error that all share"
    detail += ", but the known answers can." if has_known else "."
    return Finding(f"A typical answer's 90% interval {_describe_typical_interval(answers)}", detail)


def _describe_typical_interval(answers: pl.DataFrame) -> str:
    """Return a predicate with the median distances from an answer to the two limits of its interval."""
    below = pl.col("value") - pl.col("low")
    above = pl.col("high") - pl.col("value")
    shorter, longer, median_below, median_above = map(
        format_number,
        answers.select(
            shorter=pl.min_horizontal(below, above).median(),
            longer=pl.max_horizontal(below, above).median(),
            below=below.median(),
            above=above.median(),
        ).row(0),
    )
    if shorter == longer:
        return f"is ± {longer}"
    if {median_below, median_above} == {shorter, longer}:
        return f"runs from {median_below} below it to {median_above} above"
    return f"extends {longer} to one side and {shorter} to the other"


def _build_probability_finding(
    answers: pl.DataFrame, evaluation: AnswerEvaluation | None, has_known: bool
) -> Finding:
    probabilities = answers["probability"].drop_nulls().to_numpy()
    confident_count = int((probabilities >= CONFIDENT_PROBABILITY).sum())
    expected_error_count = round(float((1 - probabilities).sum()))
    if confident_count:
        title = (
            f"{confident_count:,} of {format_count(len(probabilities), 'answer')} "
            f"{choose_word_form(confident_count, 'is', 'are')} at least {CONFIDENT_PROBABILITY:.0%} sure"
        )
    else:
        title = f"No answer is as much as {CONFIDENT_PROBABILITY:.0%} sure"
    sentences = []
    if has_known and confident_count:
        sentences.append("That includes the known answers.")
    if evaluation is not None and has_values(evaluation.table, "probability"):
        return Finding(
            title, " ".join([*sentences, describe_counted_errors(evaluation.table, "answer", "answers")])
        )
    if expected_error_count:
        sentences.append(f"Going by their probabilities, expect about {expected_error_count:,} to be wrong.")
    else:
        sentences.append(f"The least sure has a probability of {format_percent(probabilities.min())}.")
    sentences.append("That is an estimate, not a check against the truth.")
    return Finding(title, " ".join(sentences))


def describe_counted_errors(checked: pl.DataFrame, noun: str, plural_noun: str) -> str:
    """Count the wrong rows of `checked`, which has `right` and `probability`: in all, and when confident."""
    checked = checked.drop_nulls("probability")
    error_count = int((~checked["right"]).sum())
    predicted_count = round(float((1 - checked["probability"]).sum()))
    subject = choose_word_form(len(checked), noun, plural_noun)
    text = (
        f"Of the {len(checked):,} checked {subject}, {error_count:,} "
        f"{choose_word_form(error_count, 'is', 'are')} wrong; the probabilities predict {predicted_count:,}."
    )
    is_right = checked.filter(pl.col("probability") >= CONFIDENT_PROBABILITY)["right"]
    if error_count and len(is_right):
        text += (
            f" The errors include {int((~is_right).sum()):,} of the {len(is_right):,} "
            f"at {CONFIDENT_PROBABILITY:.0%} or more."
        )
    return text


def build_tie_finding(answers: pl.DataFrame) -> Finding | None:
    tie_count = int(answers["tied"].sum())
    if not tie_count:
        return None
    title = f"{format_count(tie_count, 'answer')} {choose_word_form(tie_count, 'is a tie', 'are ties')}"
    return Finding(
        title, "The method does not settle a tie. The value shown is merely the first in sort order."
    )


def build_trust_finding(sources: pl.DataFrame) -> Finding:
    """Name the worst and the best of `sources`, which are in order of rank."""
    if len(sources) == 1:
        return Finding("There is only one source", "Nothing checks its claims.")
    best = sources.row(0, named=True)
    worst = sources.row(-1, named=True)
    if best["rank"] == worst["rank"]:
        return Finding("All sources are trusted equally")
    best_name, worst_name = truncate_labels_uniquely([best["source"], worst["source"]], 60)
    best_count = int((sources["rank"] == best["rank"]).sum())
    worst_count = int((sources["rank"] == worst["rank"]).sum())
    adjective = describe_ranking(sources)
    if worst_count > 1:
        title = f"{worst_count:,} sources tie as the least {adjective}"
        detail = f"One is {worst_name}, with {describe_source(worst)}."
    else:
        title = f"The least {adjective} source is {worst_name}"
        detail = f"It has {describe_source(worst)}."
    subject = f"Among the {best_count:,} most {adjective}" if best_count > 1 else f"The most {adjective}"
    return Finding(title, f"{detail} {subject} is {best_name}, with {describe_source(best)}.")


def describe_source(source: Mapping[str, Any]) -> str:
    """Return a noun phrase with the recall and precision of a row of the sources, or its skill and trust."""
    recall = source.get("recall")
    precision = source.get("precision")
    if recall is not None and precision is not None:
        return f"a recall of {format_percent(recall)} and a precision of {format_percent(precision)}"
    skill = f"a skill of {format_number(source['skill'])} and " if source.get("skill") is not None else ""
    return (
        f"{skill}a trust of {format_number(source['trust'])} from {format_count(source['claims'], 'claim')}"
    )


def build_copying_finding(pairs: pl.DataFrame) -> Finding | None:
    """Count the sources in the table of copying, `pairs`, and describe its first pair."""
    if pairs.is_empty():
        return None
    if "reading" in pairs:
        leading_count, alternative_count = (
            _count_paired_sources(pairs.filter(pl.col("reading") != other))
            for other in ("alternative", "leading")
        )
        return Finding(
            "Which sources copy depends on the reading",
            f"If the answers are right, {format_count(leading_count, 'source')} may be copying one another. "
            f"If the alternative reading is right, {alternative_count:,} may be.",
        )
    pair = pairs.row(0, named=True)
    detail = (
        f"{' and '.join(truncate_labels_uniquely([pair['source'], pair['other']], 60))} share about "
        f"{format_count(round(pair['shared_errors']), 'error')}, where chance would give "
        f"{pair['expected_errors']:,.0f}. Close copies count for less."
    )
    return Finding(f"{_count_paired_sources(pairs):,} sources may be copying one another", detail)


def _count_paired_sources(pairs: pl.DataFrame) -> int:
    return pl.concat([pairs["source"], pairs["other"]]).n_unique()


def build_prediction_finding(result: Resolution) -> Finding | None:
    """Describe the weight and effect of `predictions`."""
    notes = result.summary.get("predictions")
    if not notes:
        return None
    if notes["repeats_claims"]:
        detail = "It repeats the claims that it was trained on. Give out-of-sample predictions."
    else:
        detail = f"Its log odds count {notes['weight']:.2f} times, which is what foretells the claims best."
    if notes["unclaimed"]:
        detail += f" It alone answers {format_count(notes['unclaimed'], 'object')}."
    return Finding(f"The model's predictions change {format_count(notes['changed'], 'answer')}", detail)


def build_known_answer_finding(known_count: int) -> Finding | None:
    if not known_count:
        return None
    verb = choose_word_form(known_count, "was", "were")
    title = f"{format_count(known_count, 'answer')} {verb} known beforehand"
    return Finding(title, "A known answer stands, whatever the sources say.")


def build_feature_finding(result: Resolution) -> Finding | None:
    """Describe the effect of `features`."""
    notes = result.summary.get("features")
    return Finding(*describe_features(notes)) if notes else None
