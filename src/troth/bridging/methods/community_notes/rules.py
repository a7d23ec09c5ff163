"""X's rules for a note's status, as conditions on a table with a row of statistics for each note.

A rule applies if all its conditions hold and the note has one of the rule's required statuses. Rules run in
order. A rule is skipped if the table lacks one of its statistics. The names are those of X's scorer, apart
from those of the last two rules.
"""

import operator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl

from troth.bridging.methods.community_notes.config import StatusRuleConfig
from troth.core.arrays import Bools, Floats, Ints

NEEDS_MORE_RATINGS = "NEEDS_MORE_RATINGS"
HELPFUL = "CURRENTLY_RATED_HELPFUL"
NOT_HELPFUL = "CURRENTLY_RATED_NOT_HELPFUL"
CORE_STATUSES = (NEEDS_MORE_RATINGS, HELPFUL, NOT_HELPFUL)

_OPERATORS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}


class Outcome(IntEnum):
    """What a rule does. The first three are indices into CORE_STATUSES."""

    WITHHELD = 0
    HELPFUL = 1
    NOT_HELPFUL = 2


class Condition(NamedTuple):
    """A comparison of one measure with a threshold."""

    measure: str  # for explanations
    value: pl.Expr
    comparison: str  # a key of _OPERATORS
    threshold: pl.Expr | float

    def to_expression(self) -> pl.Expr:
        return pl.Expr.fill_null(_OPERATORS[self.comparison](self.value, self.threshold), False)


class Rule(NamedTuple):
    name: str
    description: str  # a sentence on a note to which the rule applies
    outcome: Outcome
    required_outcomes: tuple[Outcome, ...]
    conditions: tuple[Condition, ...]

    def is_applicable(self, statistics: pl.DataFrame) -> bool:
        """Return whether `statistics` has every column that the conditions read."""
        expressions = (condition.to_expression() for condition in self.conditions)
        return {name for expression in expressions for name in expression.meta.root_names()} <= set(
            statistics.columns
        )


def build_rules(config: StatusRuleConfig) -> list[Rule]:
    """Return every rule, in the order in which they run."""
    return [
        *_build_helpful_rules(config),
        *_build_not_helpful_rules(config),
        *_build_withholding_rules(config),
    ]


def apply_rules(statistics: pl.DataFrame, rules: list[Rule]) -> dict[str, pl.Series]:
    """Return the columns `core_status` and `rules`, which names the rules that applied to each note."""
    rules = [rule for rule in rules if rule.is_applicable(statistics)]
    conditions_hold = statistics.select(
        pl.all_horizontal(map(Condition.to_expression, rule.conditions)).alias(rule.name) for rule in rules
    )
    outcomes = np.full(len(statistics), Outcome.WITHHELD)
    rule_masks = np.zeros(len(statistics), np.int64)  # bit i is set if rule i applied
    for index, rule in enumerate(rules):
        is_applied = conditions_hold[rule.name].to_numpy() & np.isin(outcomes, rule.required_outcomes)
        outcomes[is_applied] = rule.outcome
        rule_masks[is_applied] |= 1 << index
    distinct_masks, mask_indices = np.unique(rule_masks, return_inverse=True)
    rule_lists = [
        ",".join(rule.name for index, rule in enumerate(rules) if mask >> index & 1)
        for mask in distinct_masks
    ]
    return {
        "core_status": pl.Series(CORE_STATUSES).gather(outcomes),
        "rules": pl.Series(rule_lists, dtype=pl.String).gather(mask_indices),
    }


def compute_provisional_signs(
    intercepts: Floats, factor_sizes: Floats, is_misleading: Bools, config: StatusRuleConfig
) -> Ints:
    """Return 1 for Helpful, -1 for Not Helpful and otherwise 0, by the thresholds on the intercept alone."""
    is_helpful = is_misleading & (intercepts >= config.min_helpful_intercept)
    is_not_helpful = intercepts <= config.not_helpful_intercept - config.not_helpful_slope * factor_sizes
    is_not_helpful |= ~is_misleading & (intercepts < config.not_misleading_intercept)
    return is_helpful.astype(np.int8) - is_not_helpful


def _build_intercept_condition(comparison: str, threshold: pl.Expr | float) -> Condition:
    return Condition("intercept", pl.col("intercept"), comparison, threshold)


def _build_rating_count_condition(config: StatusRuleConfig) -> Condition:
    return Condition("ratings", pl.col("ratings"), ">=", config.min_ratings)


def _build_helpful_rules(config: StatusRuleConfig) -> list[Rule]:
    common = (
        _build_rating_count_condition(config),
        Condition("calls the post not misleading", pl.col("not_misleading"), "<", 1),
    )
    return [
        Rule(
            "GeneralCRH",
            "Its intercept is high enough for Helpful.",
            Outcome.HELPFUL,
            (Outcome.WITHHELD,),
            (_build_intercept_condition(">=", config.min_helpful_intercept), *common),
        ),
        Rule(
            "GeneralCRHInertia",
            "It was Helpful already, and its intercept has fallen only slightly.",
            Outcome.HELPFUL,
            (Outcome.WITHHELD,),
            (
                _build_intercept_condition(">=", config.min_inertia_intercept),
                Condition("was Helpful", pl.col("was_helpful"), ">=", 1),
                *common,
            ),
        ),
    ]


def _build_not_helpful_rules(config: StatusRuleConfig) -> list[Rule]:
    common = (
        _build_rating_count_condition(config),
        Condition(
            "Not Helpful ratings on the side with fewer",
            pl.col("side_rejections"),
            ">=",
            config.min_side_rejections,
        ),
    )
    intercept_threshold = config.not_helpful_intercept - config.not_helpful_slope * pl.col("factor_size")
    definitions: dict[str, tuple[str, *tuple[Condition, ...]]] = {
        "GeneralCRNH": (
            "Its intercept is low, given the size of its factor.",
            _build_intercept_condition("<=", intercept_threshold),
        ),
        "UcbCRNH": (
            "Its intercept stays low even after the most favourable further rating.",
            Condition("upper bound", pl.col("upper_bound"), "<", config.not_helpful_upper_bound),
        ),
        "RatioCRNH": (
            "Both sides give it a low mean rating.",
            Condition("higher side's mean rating", pl.col("max_side_rating"), "<=", config.max_side_rating),
            Condition("mean of the two sides", pl.col("balanced_rating"), "<=", config.max_balanced_rating),
        ),
        "NmCRNH": (
            "It calls the post not misleading, and its intercept is low.",
            _build_intercept_condition("<", config.not_misleading_intercept),
            Condition("calls the post not misleading", pl.col("not_misleading"), ">=", 1),
        ),
    }
    return [
        Rule(name, description, Outcome.NOT_HELPFUL, tuple(Outcome), (*conditions, *common))
        for name, (description, *conditions) in definitions.items()
    ]


def _build_withholding_rules(config: StatusRuleConfig) -> list[Rule]:
    """Return the rules after which a note needs more ratings."""
    not_rejected = (Outcome.WITHHELD, Outcome.HELPFUL)
    helpful = (Outcome.HELPFUL,)
    required_net_helpful = (config.min_net_helpful_share * pl.col("ratings")).clip(
        config.min_net_helpful, config.sufficient_net_helpful
    )

    def build_rule(
        name: str, description: str, required: tuple[Outcome, ...], *conditions: Condition
    ) -> Rule:
        return Rule(name, description, Outcome.WITHHELD, required, conditions)

    return [
        build_rule(
            "TagFilter",
            "Raters near it give one complaint far more often than they do on Helpful notes.",
            not_rejected,
            Condition("weight of its most unusual tag", pl.col("tag_weight"), ">", config.min_tag_weight),
            Condition("that tag's share of the weight", pl.col("tag_share"), ">", pl.col("tag_share_limit")),
        ),
        build_rule(
            "FilterIncorrect",
            "Raters near it call it incorrect more often than their habits explain.",
            not_rejected,
            Condition("Incorrect tags near it", pl.col("incorrect_tags"), ">=", config.min_incorrect_tags),
            Condition("complainants near it", pl.col("near_raters"), ">=", config.min_near_raters),
            Condition("Incorrect score", pl.col("incorrect_score"), ">=", config.min_incorrect_score),
        ),
        build_rule(
            "FilterLowDiligence",
            "Raters on both sides fault its accuracy or its sources.",
            not_rejected,
            Condition("diligence intercept", pl.col("diligence"), ">", config.max_diligence_intercept),
        ),
        build_rule(
            "FilterLargeFactor",
            "Its ratings depend too much on the rater's side.",
            helpful,
            Condition("size of its factor", pl.col("factor_size"), ">", config.max_helpful_factor),
        ),
        build_rule(
            "RejectLowIntercept",
            "Its intercept is too low for any of X's models to make it Helpful.",
            not_rejected,
            _build_intercept_condition("<", config.firm_reject_intercept),
        ),
        build_rule(
            "MinMinorityRaters",
            "One side has given it too few more Helpful than Not Helpful ratings.",
            helpful,
            Condition("net Helpful on the weaker side", pl.col("net_helpful"), "<", required_net_helpful),
        ),
        build_rule(
            "HeavyRaterControl",
            "Its intercept is too low without the most active raters.",
            helpful,
            Condition("control intercept", pl.col("control_intercept"), "<", config.min_control_intercept),
        ),
        build_rule(
            "OutsideCore",
            "Most of its raters belong to X's other models.",
            tuple(Outcome),
            Condition("share of ratings by core raters", pl.col("core_share"), "<", config.min_core_share),
        ),
    ]
