"""The tuning parameters of `bridge`, with one class for each stage.

A "mean vote" is on the scale from -1 to 1. A "share" is a fraction from 0 to 1. Log-odds are in nats.

Each field is varied by a row of benchmarks/bridge_stages.py, or has a comment that starts with its role:

    Prior         a parameter of a prior distribution or of a likelihood
    Error rate    the level of a test, or a bound on an expected error
    Effect size   the least difference that counts, however many votes show it
    Accuracy      trades time for Monte Carlo or numerical error
    Output        defines a reported quantity, and affects no camp, score or status

Properties and class variables are derived from the fields' values and defaults respectively.
"""

import math
from dataclasses import dataclass, field
from typing import ClassVar

from troth.bridging.methods.cold_start import ColdStartConfig


@dataclass(frozen=True)
class SamplingConfig:
    """The size of the sample on which camps are selected."""

    # Accuracy: votes. Model selection fits the mixture many times, so this bounds its cost.
    target_vote_count: int = 150_000


@dataclass(frozen=True)
class PriorConfig:
    """The empirical Bayes estimate of the normal prior on an item's mean votes."""

    # Prior: the initial variance of each of two terms of a mean vote, one that all camps share and one
    # that is specific to a camp. So camps start with a correlation of 1/2.
    initial_variance: float = 0.1


@dataclass(frozen=True)
class MixtureConfig:
    """Belief propagation in the mixture model. The user's `max_iter` and `tol` override those here."""

    # Prior: the classes in the first fit. They are only merged afterwards, so this also limits the camps.
    max_class_count: int = 7
    # Prior: the least probability of any vote under any class, since any voter may dissent from the class.
    min_vote_probability: float = 0.05
    # Accuracy: the root mean square change in the mean votes at which a fit stops.
    tol: float = 0.004
    # Accuracy: iterations of each fit that can become the result.
    max_iter: int = 50
    # Accuracy: iterations of the embedding, k-means, the first mixture and the prior, which are approximate.
    coarse_max_iter: int = 15

    @property
    def min_noise_variance(self) -> float:
        """The variance of a vote of 1 or -1 at `min_vote_probability`. It bounds a class's precision."""
        return 4 * self.min_vote_probability * (1 - self.min_vote_probability)


@dataclass(frozen=True)
class MergingConfig:
    """The conditions under which a class is a camp. A class that fails one is merged into another."""

    # Effect size: the share of voters from which a class can be a camp, or can withhold a status.
    min_camp_share: float = 0.04
    # Effect size: the variance of the votes that one of two classes explains. It is low, because missing the
    # only division is worse than reporting a weak one.
    min_first_distinctness: float = 0.007
    # Effect size: the same quantity for one of three or more classes.
    min_additional_distinctness: float = 0.03
    # The same quantity for what all other classes together do not explain. It outweighs any correlation.
    min_own_distinctness: float = 0.016
    # Magnitude of a strong correlation. A class that has it with a larger class follows that class. One that
    # has its negative with the population may be fake, so it is merged last.
    strong_correlation: float = 0.65
    # Fraction of the largest class variance over items. Below it, a class does not distinguish items.
    flat_variance_ratio: float = 0.1
    # Factor by which two classes' likes or down votes must differ to count in the test for cohorts.
    cohort_ratio: float = 2


@dataclass(frozen=True)
class StatusConfig:
    """The sign test and the quorum behind each status."""

    # Error rate: the critical value of a one-sided test at 95%.
    z_threshold: float = 1.645
    # Effect size: a mean vote, equal to an approval of 55%. With many votes, any majority passes the test.
    min_mean_vote: float = 0.1
    # Standard errors of a one-sided test at 90%, by which a class withholds a status. It is below
    # `z_threshold`, because a wrong status costs more than a missing one.
    objection_z_threshold: float = 1.282
    # Error rate: at most 1 in this many of a camp's votes on an item may be expected from misassigned voters.
    misassignment_margin: float = 4
    # Effect size: the fraction of another camp's turnout that a camp needs, however certain its members are.
    min_turnout_ratio: float = 0.1

    @property
    def min_vote_count(self) -> int:
        """The fewest votes that can pass the sign test, and so the fewest members of a camp."""
        return int(self.z_threshold**2) + 1


@dataclass(frozen=True)
class ImplicitFeedbackConfig:
    """The estimates of the down rate, and of who saw each item."""

    # Ratio of the down votes on the least liked items to the up votes on the most liked ones, from which
    # every dislike is taken to be recorded. It is below 1 because most forums have more likes than dislikes.
    neutral_ratio: float = 1 / 3
    # Factor by which that ratio can exceed the ratio of down to up votes on liked items, which excludes spam.
    # It is therefore also the factor by which the estimated down rate can exceed a given one.
    max_ratio_gain: float = 5
    # Error rate: the down votes needed to refuse a given down rate. Their relative standard error is 10%.
    min_conflict_down_count: int = 100
    # Accuracy: interpolation knots of item depth, at least 2. More follow arrival times more closely.
    stratum_count: int = 8
    # Prior: the squared coefficient of variation of vote counts if voters arrive evenly and see all items so
    # far, which is that of a uniform distribution. From this value, the voters' activity is not smoothed.
    full_weight_dispersion: float = 1 / 3

    # Factor on the prior dislikes in the test for `supported`: their exponential prior's quantile at the
    # sign test's level, over its mean. It is 3, so with only likes an item needs 3/4 of the top item's rate.
    cautious_prior_factor: ClassVar[float] = -math.log(math.erfc(StatusConfig.z_threshold / 2**0.5) / 2)

    @property
    def neutral_turnout_ratio(self) -> float:
        """The analogue of `neutral_ratio` for a camp's turnout on disliked items. It allows for passes."""
        return 2 * self.neutral_ratio

    @property
    def factor_count(self) -> int:
        """The factors of the likes in one batch of tests for exposure. Each resolves a period or topic."""
        return 3 * self.stratum_count

    @property
    def max_batch_count(self) -> int:
        """The most batches of factors, which bounds the time spent on a long history."""
        return self.stratum_count


@dataclass(frozen=True)
class CampWeightConfig:
    """Each camp's weight in the score."""

    # Added to the diagonal of the camps' correlation matrix, which is nearly singular if camps vote alike.
    # It is also the least fraction of the largest decorrelation, so that a redundant camp has some weight.
    correlation_ridge: float = 0.25

    @property
    def min_relative_deviation(self) -> float:
        """The same floor on a camp's relative variance, which keeps an indifferent camp from dominating."""
        return math.sqrt(self.correlation_ridge)


@dataclass(frozen=True)
class AdversaryConfig:
    """The detection of classes that vote against the consensus of the others."""

    # Highest correlation that a score can have with every class. Below it, the classes lack common ground.
    min_margin: float = 0.37
    # Classes that agree on this factor times the square root of the items have common ground regardless.
    agreement_factor: float = 0.4
    # Effect size: the gap in mean vote below which an item ties with a quartile, or 2.5 points of approval.
    tie_tolerance: float = 0.05
    # Share of voters. Votes alone never discount a class of this size, which may be an honest half.
    max_discounted_share: float = 3 / 8
    # Mean square of the mean votes. If every class exceeds it, all vote on party lines, and none of them
    # represents quality.
    polarization_mean_square: float = 0.7
    # Error rate: the log-odds from which a class loses its weight. Below its negative, a class is cleared.
    contest_log_odds: float = 2.0
    # Anchors from which they have their full effect. A ranking passes on as many from each of its ends.
    anchor_count: int = 6

    @property
    def remove_log_odds(self) -> float:
        """The log-odds from which a class is removed: two findings that would each take its weight."""
        return 2 * self.contest_log_odds


@dataclass(frozen=True)
class BrigadeConfig:
    """The tests for cohorts of voters whose votes on a few items are coordinated."""

    # Effect size (Rosenbaum's gamma): the factor by which an unmeasured interest may raise a
    # voter's odds of meeting an item, and of a given vote on it. A cohort must exceed it in both.
    interest_ratio: float = 2
    # Error rate: the nominal probability of rejecting a true null hypothesis, for one cohort and one test.
    significance_level: float = 0.001
    # Prior: the probability that an account of a brigade casts the brigade's vote on a given target.
    participation: float = 0.8
    # Accounts. A smaller group with a shared interest, such as a delegation, is ordinary.
    min_account_count: int = 20
    # Accuracy: the sets of items that the search grows at once. The search's other limits scale with it.
    beam_width: int = 32

    # Factor by which a club's odds of a vote may exceed those of outsiders. Where those are evenly split, its
    # members dissent at the least rate of any class. A brigade has significantly less dissent than that.
    max_club_odds_ratio: ClassVar[float] = 1 / MixtureConfig.min_vote_probability
    # Latent dimensions of opinion for which the test adjusts: those that the mixture's classes span.
    factor_count: ClassVar[int] = MixtureConfig.max_class_count - 1
    # Responses in the samples from which targets are proposed and factors are fitted.
    sample_size: ClassVar[int] = SamplingConfig.target_vote_count

    @property
    def min_evidence(self) -> float:
        """The log-likelihood ratio above which a null hypothesis is rejected."""
        return -math.log(self.significance_level)

    @property
    def max_item_count(self) -> int:
        """The most items in a sample. The comparison of pairs is quadratic in this."""
        return self.beam_width**2


@dataclass(frozen=True)
class ScoringConfig:
    """Scores and feeds."""

    # Share of the lowest camp's shortfall that is subtracted from the score, at a down rate of 1.
    lowest_camp_weight: float = 0.2
    # Output: the share of a camp's feed score that is its own mean vote. The rest is the score.
    feed_camp_weight: float = 0.75


@dataclass(frozen=True)
class ProjectionConfig:
    """Polarity and helpfulness, which describe the result and affect no score."""

    # Output: axes, unless the user gives `dims`. A scatter plot shows two.
    default_axis_count: int = 2


@dataclass(frozen=True)
class StabilityConfig:
    """The stability of the result when voters are subsampled."""

    # Output: the share of voters in a subsample. The summary is defined as leaving out one voter in five.
    subsample_share: float = 0.8
    # Accuracy: Monte Carlo draws, and the top items in each. The standard error is about 0.01.
    draw_count: int = 200


@dataclass(frozen=True)
class DiagnosticsConfig:
    """The advice to the user."""

    # Output: items that a contested ranking asks the user to label. It exceeds `anchor_count` by a margin.
    label_request_count: int = 10
    # Output: the ratio of a camp's weight to its share of voters above which the message warns of it.
    max_weight_to_share_ratio: float = 3


@dataclass(frozen=True)
class BridgeConfig:
    """All tuning parameters of `bridge`. Pass an instance to `build_bridge_method`."""

    sampling: SamplingConfig = field(default_factory=SamplingConfig)
    prior: PriorConfig = field(default_factory=PriorConfig)
    mixture: MixtureConfig = field(default_factory=MixtureConfig)
    merging: MergingConfig = field(default_factory=MergingConfig)
    implicit_feedback: ImplicitFeedbackConfig = field(default_factory=ImplicitFeedbackConfig)
    camp_weights: CampWeightConfig = field(default_factory=CampWeightConfig)
    adversaries: AdversaryConfig = field(default_factory=AdversaryConfig)
    brigades: BrigadeConfig = field(default_factory=BrigadeConfig)
    scoring: ScoringConfig = field(default_factory=ScoringConfig)
    statuses: StatusConfig = field(default_factory=StatusConfig)
    projection: ProjectionConfig = field(default_factory=ProjectionConfig)
    stability: StabilityConfig = field(default_factory=StabilityConfig)
    diagnostics: DiagnosticsConfig = field(default_factory=DiagnosticsConfig)
    cold_start: ColdStartConfig = field(default_factory=ColdStartConfig)
