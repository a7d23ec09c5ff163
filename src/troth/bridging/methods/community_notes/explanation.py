"""Explains which of X's rules decided a note, why a rater counts, and which rules an input did not allow."""

from typing import Any

import polars as pl

from troth.bridging.methods.community_notes.config import CommunityNotesConfig
from troth.bridging.methods.community_notes.filters import get_note_column
from troth.bridging.methods.community_notes.rules import Condition, Outcome, Rule, build_rules
from troth.bridging.methods.community_notes.tag_statistics import ABUSE_MASK
from troth.bridging.votes import VoteNetwork
from troth.core.formatting import format_count

NOTE_STATISTICS_TABLE = "note_statistics"

_COMPARISON_WORDS = {">=": "at least", ">": "above", "<=": "at most", "<": "below"}


def list_skipped_rules(
    votes: VoteNetwork, statistics: pl.DataFrame, used_tags: int, filters_raters: bool
) -> list[str]:
    """Return a sentence for each missing input, which names the rules that were not applied without it."""
    is_missing_by_sentence = {
        "Without the notes file, every note counts as calling its post misleading: NmCRNH was not applied.": (
            not get_note_column(votes, "x_misleading", pl.Boolean).count()
        ),
        "Without the notes' authors, the limits on authors were not applied.": (
            not get_note_column(votes, "x_author", pl.String).count()
        ),
        "Without tags, TagFilter, FilterIncorrect and FilterLowDiligence were not applied.": not used_tags,
        "Without tags for abuse, the harassment penalty was not applied.": not used_tags & ABUSE_MASK,
        "Without the status history, GeneralCRHInertia was not applied, and ratings made after a status "
        "count as valid.": "was_helpful" not in statistics,
        "Without the ratings' times, HeavyRaterControl was not applied, and late ratings count as valid.": (
            "control_intercept" not in statistics
        ),
        "Without the enrolment file, every rater counts as a core rater: OutsideCore was not applied.": (
            "core_share" not in statistics
        ),
        "No rater passed the filter on helpfulness, so it was not applied.": not filters_raters,
    }
    return [sentence for sentence, is_missing in is_missing_by_sentence.items() if is_missing]


def explain_note_status(item: dict[str, Any], statistics: pl.DataFrame) -> tuple[list[str], pl.DataFrame]:
    """Return sentences on the rules that decided a note, and a table of its distance from every threshold.

    `item` is the note's row of `items`, and `statistics` has only its row.
    """
    rules = [rule for rule in build_rules(CommunityNotesConfig().rules) if rule.is_applicable(statistics)]
    applied_names = item["rules"].split(",")
    table = pl.concat(
        _evaluate_condition(rule.name, rule.name in applied_names, condition, statistics)
        for rule in rules
        for condition in rule.conditions
    )
    reasons = [f"By X's core model it is {item['core_status']}."]
    reasons += [_describe_applied_rule(rule, table) for rule in rules if rule.name in applied_names]
    if not any(rule.name in applied_names for rule in rules if rule.outcome != Outcome.WITHHELD):
        unmet_conditions = table.filter(rule=rules[0].name, holds=False).iter_rows(named=True)
        reasons.append(f"{rules[0].name} needs: {'; '.join(map(_format_condition, unmet_conditions))}.")
    return reasons, table


def describe_rater_scores(rater_rows: pl.DataFrame) -> list[str]:
    """Return sentences on whether a rater is counted. `rater_rows` has their row of `raters`, or none."""
    config = CommunityNotesConfig()
    if rater_rows.is_empty():
        return [f"X's model does not count a rater with under {config.filters.min_rater_ratings} ratings."]
    rater = rater_rows.row(0, named=True)
    reasons = [f"X's model {'counts' if rater['counted'] else 'does not count'} their ratings."]
    if rater["valid_ratings"]:
        reasons.append(
            f"Their rater helpfulness is {rater['rater_helpfulness']:.2f} over "
            f"{format_count(rater['valid_ratings'], 'valid rating')}, and must be at least "
            f"{config.raters.min_agreement}."
        )
    else:
        reasons.append("They have no valid rating: an early one on a note that reached a status.")
    if rater["author_intercept"] is not None:
        reasons.append(
            f"Their own notes have a mean intercept of {rater['author_intercept']:.2f}, which must be "
            f"at least {config.raters.min_author_intercept}, and a balance of "
            f"{rater['author_balance']:.2f}, which must be at least 0."
        )
    return reasons


def _evaluate_condition(
    rule_name: str, is_applied: bool, condition: Condition, statistics: pl.DataFrame
) -> pl.DataFrame:
    """Return one row. `margin` is how far the value is from the threshold, and is negative if it fails."""
    threshold = (
        condition.threshold if isinstance(condition.threshold, pl.Expr) else pl.lit(condition.threshold)
    )
    difference = condition.value - threshold
    return statistics.select(
        rule=pl.lit(rule_name),
        applied=is_applied,
        measure=pl.lit(condition.measure),
        value=condition.value.cast(pl.Float64).round(6),
        needs=pl.lit(_COMPARISON_WORDS[condition.comparison]),
        threshold=threshold.cast(pl.Float64),
        margin=(difference if condition.comparison.startswith(">") else -difference).cast(pl.Float64),
        holds=condition.to_expression(),
    )


def _describe_applied_rule(rule: Rule, table: pl.DataFrame) -> str:
    condition = _format_condition(table.filter(rule=rule.name).row(0, named=True))
    return f"{rule.name}: {rule.description} It applies with {condition}."


def _format_condition(row: dict[str, Any]) -> str:
    return (
        f"{row['measure']} {row['needs']} {round(row['threshold'], 3):g} (it has {round(row['value'], 3):g})"
    )
