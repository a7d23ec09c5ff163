"""The constants of X's core scorer. Unless a comment says otherwise, each is X's value."""

from dataclasses import dataclass, field

_HOUR_MICROSECONDS = 3600 * 10**6


@dataclass(frozen=True)
class RatingFilterConfig:
    """Which notes and raters are fitted."""

    # Ratings that a note needs to be fitted.
    min_note_ratings: int = 5
    # Ratings that a rater needs to be fitted.
    min_rater_ratings: int = 10
    # The modelling groups of the core model. It also takes raters who have no group.
    core_groups: tuple[int, ...] = (1, 2, 3, 6, 8, 9, 10, 11, 13, 14, 19, 21, 25)


@dataclass(frozen=True)
class RaterScoreConfig:
    """The helpfulness scores, which decide whose ratings count in the second fit."""

    # Microseconds after a note was written within which a rating can be valid.
    valid_rating_window: int = 48 * _HOUR_MICROSECONDS
    # 18 May 2022, in microseconds since the Unix epoch. Earlier notes have no record of their statuses.
    status_history_start: int = 1_652_832_000 * 10**6
    # Ratings of such an earlier note that are valid, counted from its first.
    old_note_valid_ratings: int = 5
    # Share of a rater's valid ratings that must agree with the note's provisional status.
    min_agreement: float = 0.66
    # Mean intercept that an author's notes must reach.
    min_author_intercept: float = 0.05
    # Helpful notes that an author needs for each Not Helpful one.
    helpful_notes_per_rejection: float = 5
    # Intercept in the model of the abuse tag from which a note is abusive.
    min_abuse_intercept: float = 2.0
    # Agreements that a Helpful rating of an abusive note costs, per unit of that intercept.
    abuse_penalty: float = 5
    # Share of the raters who are heavy raters, by their ratings in any of `heavy_rater_windows`.
    heavy_rater_share: float = 0.001
    # Microseconds before the last rating: 7 and 28 days.
    heavy_rater_windows: tuple[int, ...] = (7 * 24 * _HOUR_MICROSECONDS, 28 * 24 * _HOUR_MICROSECONDS)


@dataclass(frozen=True)
class TagModelConfig:
    """A logistic factorisation of a tag. X's guide gives no values, so the defaults are the main fit's."""

    # Coefficient of the mean squared note intercepts in the loss.
    note_intercept_penalty: float = 0.15
    # Coefficient of the mean squared rater intercepts.
    rater_intercept_penalty: float = 0.15
    # Coefficient of the squared global intercept.
    global_intercept_penalty: float = 0.15
    # Coefficient of the mean squared factors.
    factor_penalty: float = 0.03
    # Coefficient of the mean squared difference between a rater's reputation and 1. This fixes it at 1.
    reputation_penalty: float = 1e6
    # Whether the tagged examples are weighted up to equal the others in total.
    balances_classes: bool = True
    # Sweeps. Only the intercepts near a threshold matter, and they move little after these.
    sweep_count: int = 6


# Chosen so that the diligence rule applies to about the same notes as in X's scorer.
_DILIGENCE_MODEL = TagModelConfig(
    note_intercept_penalty=0.05,
    rater_intercept_penalty=0.3,
    global_intercept_penalty=1e-4,
    factor_penalty=0.003,
    reputation_penalty=1.5,
    balances_classes=False,
    sweep_count=12,
)


@dataclass(frozen=True)
class TagConfig:
    """The statistics of the tags that raters give with a rating."""

    # Quantile of the distances between raters and notes at which a tag has half its weight.
    half_weight_quantile: float = 0.4
    # Exponent with which a tag's weight falls with that distance.
    weight_exponent: int = 5
    # Quantile among Helpful notes above which a tag's share of the weight is an outlier.
    outlier_quantile: float = 0.95
    # Distance between factors within which a rater is near a note, for the tag `Incorrect`.
    near_distance: float = 0.3
    # Newton steps in a note's diligence parameters, with the raters held fixed. Not in X's guide.
    note_step_count: int = 4
    abuse_model: TagModelConfig = field(default_factory=TagModelConfig)
    diligence_model: TagModelConfig = _DILIGENCE_MODEL


@dataclass(frozen=True)
class StatusRuleConfig:
    """The thresholds of the rules in `rules.py`, which describes each."""

    min_ratings: int = 5
    min_helpful_intercept: float = 0.40
    min_inertia_intercept: float = 0.39
    min_control_intercept: float = 0.37
    firm_reject_intercept: float = 0.30
    max_helpful_factor: float = 0.50
    min_core_share: float = 0.5

    min_side_rejections: int = 2
    not_helpful_intercept: float = -0.05
    not_helpful_slope: float = 0.8
    not_helpful_upper_bound: float = -0.04
    not_misleading_intercept: float = -0.15
    max_side_rating: float = 0.4
    max_balanced_rating: float = 0.3

    sufficient_net_helpful: int = 10
    min_net_helpful: int = 4
    min_net_helpful_share: float = 0.05

    min_tag_weight: float = 2.5
    min_incorrect_tags: int = 2
    min_near_raters: int = 3
    min_incorrect_score: float = 2.5
    max_diligence_intercept: float = 0.263


@dataclass(frozen=True)
class CommunityNotesConfig:
    """All constants besides those of the factorisation, which are in `InterceptConfig`."""

    filters: RatingFilterConfig = field(default_factory=RatingFilterConfig)
    raters: RaterScoreConfig = field(default_factory=RaterScoreConfig)
    tags: TagConfig = field(default_factory=TagConfig)
    rules: StatusRuleConfig = field(default_factory=StatusRuleConfig)
