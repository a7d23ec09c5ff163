"""Describes a leaderboard in sentences, each of which is generated from the numbers that it cites."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from scipy.special import expit

from troth.core.formatting import format_count
from troth.pairwise.fit import IS_UNBEATEN, IS_WINLESS
from troth.pairwise.parameters import LeaderboardParams
from troth.pairwise.summary import LeaderboardSummary
from troth.pairwise.unreliable_judges import LOW_TRUST_THRESHOLD, has_judge_trust, select_one_sided_judges
from troth.reporting.components import Finding
from troth.reporting.formatting import (
    choose_word_form,
    format_list,
    format_number,
    format_percent,
    format_summary_counts,
    truncate_text,
)

if TYPE_CHECKING:
    from troth.pairwise.result import Leaderboard

MIN_REPORTED_WIDENING = 1.05  # a smaller factor would be printed as 1.0
_MAX_NAME_LENGTH = 60  # characters of an id in a sentence
_MAX_LISTED_NAME_LENGTH = 40  # characters of an id in a list of ids
_MAX_LISTED_NAMES = 4
_DOUBLING_DIFFERENCE = 1 / 3  # (left - right) / (left + right) if left is twice right


def describe_comparisons(summary: Mapping[str, Any]) -> str:
    """Return a phrase such as "400 comparisons of 8 items by 5 judges"."""
    comparisons, items, judges = format_summary_counts(summary, "comparison", "item", "judge")
    return f"{comparisons} of {items} by {judges}" if summary["judges"] else f"{comparisons} of {items}"


def format_outcome_counts(row: Mapping[str, Any]) -> str:
    counts = f"won {row['wins']:,}, tied {row['ties']:,} and lost {row['losses']:,}"
    return f"{counts}, with {row['both_bad']:,} more judged both bad" if row["both_bad"] else counts


def format_rank_range(item: Mapping[str, Any]) -> str:
    best_rank = item["best_rank"]
    worst_rank = item["worst_rank"]
    return f"rank {best_rank:,}" if best_rank == worst_rank else f"ranks {best_rank:,} to {worst_rank:,}"


def build_leaderboard_headline(board: "Leaderboard") -> str:
    """Return a title that names the top item, and states whether its first rank is significant."""
    top_item = board.items.row(0, named=True)
    name = truncate_text(top_item["item"], _MAX_NAME_LENGTH)
    if top_item["worst_rank"] == 1:
        return f"{name} is clearly first"
    tied_count = int((board.items["rank"] == 1).sum())
    if tied_count > 1:
        return f"{tied_count:,} items share the highest score"
    alternative_count = int((board.items["best_rank"] == 1).sum()) - 1
    if alternative_count:
        return f"{name} scores highest, but {format_count(alternative_count, 'other')} could be first"
    return f"{name} scores highest, but not clearly above every other item"


def build_findings(board: "Leaderboard") -> list[Finding]:
    """Return the findings on the top two items, the covariates, the judges, the side bias and the prompts."""
    return [
        _describe_top_pair(board),
        *map(_describe_covariate, board.covariates.iter_rows(named=True)),
        *_describe_judge_trust(board),
        *_describe_one_sided_judges(board),
        _describe_side_bias(board),
        *_describe_prompt_effect(board.summary),
    ]


def build_warnings(board: "Leaderboard") -> list[Finding]:
    """Return warnings on a contested order, unconnected groups, and unbeaten or winless items."""
    warnings = []
    if board.summary["contested"]:
        warnings.append(
            Finding(
                "The judges split about evenly between this order and its reverse.",
                "Comparisons cannot tell which side is right, so the intervals allow for both. If a judge "
                "whom you know to be careful has a trust below 0, the order is upside down.",
            )
        )
    group_count = board.summary["groups"]
    if group_count > 1:
        max_group_size = int((board.items["group"] == 1).sum())
        warnings.append(
            Finding(
                f"The items fall into {group_count:,} groups that were never compared with each other.",
                f"The largest has {max_group_size:,} of the {len(board.items):,} items. Each group's scores "
                "are centred on 0, so they compare only within a group.",
            )
        )
    for condition, outcome, bound in ((IS_UNBEATEN, "won", "upper"), (IS_WINLESS, "lost", "lower")):
        item_ids = board.items.filter(condition)["item"]
        if len(item_ids):
            subject = format_count(len(item_ids), "item")
            pronoun = choose_word_form(len(item_ids), "its", "their")
            warnings.append(
                Finding(
                    f"{subject} {outcome} all of {pronoun} comparisons: {_format_id_list(item_ids)}.",
                    f"The comparisons set no {bound} limit to such a score, so the prior does.",
                )
            )
    return warnings


def _describe_top_pair(board: "Leaderboard") -> Finding:
    """Compare the first item with the second."""
    top_id = board.items[0, "item"]
    matchup = board.head_to_head(top_id).row(0, named=True)
    first = truncate_text(top_id, _MAX_NAME_LENGTH)
    second = truncate_text(matchup["opponent"], _MAX_NAME_LENGTH)
    if board.items[0, "group"] != board.items[1, "group"]:
        return Finding(f"No chain of comparisons joins {first} and {second}, the first two items.")

    comparison_count = matchup["wins"] + matchup["ties"] + matchup["losses"] + matchup["both_bad"]
    if comparison_count:
        comparisons = format_count(comparison_count, "comparison")
        record = f"In their {comparisons}, {first} {format_outcome_counts(matchup)}."
    else:
        record = "They never met."
    order_probability = _format_estimated_probability(matchup["better"])
    win_probability = _format_estimated_probability(matchup["win_chance"])
    return Finding(
        f"The probability that {first} is better than {second}, the next item, is {order_probability}.",
        f"{record} The chance that it wins a new comparison is {win_probability}, with a tie as half.",
    )


def _describe_judge_trust(board: "Leaderboard") -> list[Finding]:
    """Describe the judges with low trust, if the method estimated trust for at least two named judges."""
    if not has_judge_trust(board):
        return []
    judges = board.sources.drop_nulls("source")
    low_trust_judges = judges.filter(pl.col("trust") < LOW_TRUST_THRESHOLD)
    if low_trust_judges.is_empty():
        detail = f"The lowest is {format_number(judges[-1, 'trust'])}, where a careful judge has 1."
        return [
            Finding(f"None of the {len(judges):,} judges has a trust under {LOW_TRUST_THRESHOLD}.", detail)
        ]

    comparison_share = int(low_trust_judges["comparisons"].sum()) / board.summary["comparisons"]
    detail = f"They made {format_percent(comparison_share)} of the comparisons."
    low_trust_agreement = _compute_pooled_agreement(low_trust_judges)
    other_agreement = _compute_pooled_agreement(judges.filter(pl.col("trust") >= LOW_TRUST_THRESHOLD))
    if low_trust_agreement is not None and other_agreement is not None:
        detail += (
            f" Ties aside, {format_percent(low_trust_agreement)} of their verdicts went to the higher item, "
            f"against {format_percent(other_agreement)} of the other judges'."
        )
    reversed_count = int((low_trust_judges["weight"] < 0).sum())
    if reversed_count:
        detail += f" The verdicts of {reversed_count:,} of them count in reverse."
    verb = choose_word_form(len(low_trust_judges), "has", "have")
    title = (
        f"{len(low_trust_judges):,} of the {len(judges):,} judges {verb} a trust under "
        f"{LOW_TRUST_THRESHOLD}: {_format_id_list(low_trust_judges['source'].reverse())}."
    )
    return [Finding(title, detail)]


def _describe_one_sided_judges(board: "Leaderboard") -> list[Finding]:
    """Name the judges who favour one side, with the counts of the most significant one."""
    judges = select_one_sided_judges(board)
    if judges.is_empty():
        return []
    judge = judges.row(0, named=True)
    title = (
        f"Judge {_format_id_list(judges['source'].head(1))} picked the {judge['side']} item in "
        f"{judge['side_count']:,} of {format_count(judge['decided_count'], 'comparison')} with a winner."
    )
    if len(judges) > 1:
        verb = choose_word_form(len(judges) - 1, "favours", "favour")
        title += f" {_format_id_list(judges['source'][1:])} also {verb} one side."
    detail = (
        "The side predicts such a judge's verdicts better than the scores do: "
        f"{format_percent(judge['agreement'])} of this one's went to the higher item."
    )
    return [Finding(title, detail)]


def _describe_side_bias(board: "Leaderboard") -> Finding:
    """State how often the left item won, and whether the method corrects for that."""
    summary = board.summary
    left_wins = summary["left_wins"]
    decided_count = left_wins + summary["right_wins"]
    if not decided_count:
        return Finding("No comparison had a winner.")
    if left_wins in (0, decided_count):
        return Finding(
            "One side never won, so the table is taken to list each winner in the same column.",
            "No bias toward one side is fitted.",
        )
    if not _has_items_on_both_sides(board):
        return Finding(
            "No item appears on both sides, so the scores include any bias toward one side.",
            "To measure that bias, also show the pairs in the opposite order.",
        )
    if summary["method"] == "auto":
        correction = "The scores allow for each judge's bias toward one side."
    else:
        correction = "This method does not allow for a bias toward one side."
    left_share = format_percent(left_wins / decided_count)
    tie_share = format_percent(summary["ties"] / summary["comparisons"])
    both_bad_share = format_percent(summary["both_bad"] / summary["comparisons"])
    both_bad_note = f" Both items were rejected in {both_bad_share}." if summary["both_bad"] else ""
    return Finding(
        f"The left item won {left_share} of the {format_count(decided_count, 'comparison')} with a winner.",
        f"{correction} Ties were {tie_share} of all.{both_bad_note}",
    )


def _has_items_on_both_sides(board: "Leaderboard") -> bool:
    pairs = LeaderboardParams.from_model(board.model).pair_outcomes
    return bool(np.isin(pairs["left"].to_numpy(), pairs["right"].to_numpy()).any())


def _describe_covariate(row: Mapping[str, Any]) -> Finding:
    """State the win probability of an answer with twice the amount of a covariate, between equal items.

    If the effect's interval includes 0, only the interval is stated, since the estimate may be mere noise.
    """
    name = truncate_text(row["covariate"], _MAX_NAME_LENGTH)
    probability, low, high = (
        _format_estimated_probability(expit(row[column] * _DOUBLING_DIFFERENCE))
        for column in ("effect", "low", "high")
    )
    if row["low"] <= 0 <= row["high"]:
        return Finding(
            f"The scores control for {name}, whose effect could go either way. "
            f"Twice as much wins {low} to {high} between equal items.",
            "That is the 95% interval. Only variation among an item's own answers narrows it.",
        )
    title = f"The scores control for {name}: judges prefer {'more' if row['low'] > 0 else 'less'}."
    return Finding(
        f"{title} Twice as much wins {probability} between equal items.",
        f"The 95% interval is {low} to {high}.",
    )


def _describe_prompt_effect(summary: LeaderboardSummary) -> list[Finding]:
    """State how much shared prompts widened the intervals, if that is visible."""
    if summary["widening"] < MIN_REPORTED_WIDENING:
        return []
    prompts = format_count(summary["prompts"], "prompt")
    return [
        Finding(
            f"Shared prompts make the median interval {summary['widening']:.1f} times as wide.",
            f"The {summary['comparisons']:,} comparisons are on {prompts}, "
            "and an item's results on one prompt are alike.",
        )
    ]


def _compute_pooled_agreement(judges: pl.DataFrame) -> float | None:
    """Return the share of the judges' non-tie verdicts for the higher item, or None if there are none."""
    decided_counts = judges["left"] + judges["right"]
    decided_total = int(decided_counts.sum())
    if not decided_total:
        return None
    return float((judges["agreement"] * decided_counts).sum()) / decided_total


def _format_id_list(ids: pl.Series) -> str:
    return format_list(
        (f"“{truncate_text(name, _MAX_LISTED_NAME_LENGTH)}”" for name in ids), _MAX_LISTED_NAMES
    )


def _format_estimated_probability(probability: float) -> str:
    """Format a probability as a percentage that is never exactly 0 or 100, since it is an estimate."""
    return format_percent(min(max(probability, 1e-3), 1 - 1e-3))
