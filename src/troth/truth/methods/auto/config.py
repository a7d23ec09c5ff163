"""The settings of `auto`.

A field named `*_prior_claims`, `*_prior_objects` or the like is the strength of a prior, as a number of
pseudo-observations. A boolean field switches off one stage, so that benchmarks/ablation.py can measure it.
Saved results do not store the settings: scoring uses those of the registered method.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class EMScheduleConfig:
    """Iteration limits of the fits. Estimated numbers have no warm-up."""

    # Iterations before dependence is measured. Judged by a plain vote, accurate sources look like copiers.
    warmup_iterations: int = 8
    # One warm-up uses at most max_iter // this, so that two warm-ups leave iterations for the final stage.
    warmup_budget_divisor: int = 3
    # Iterations of the final stage, unless the user sets max_iter.
    max_iterations: int = 100
    # A stage stops below this, unless the user sets tol: the relative L1 change of the expected counts for
    # labels, the mean total variation between successive posteriors for open values, and the largest
    # relative change of a weight for estimated numbers.
    tolerance: float = 1e-3


@dataclass(frozen=True)
class TrustConfig:
    """Priors and error estimates for the accuracy of a source."""

    # Claims at the mean accuracy that are added to each source, so that a few claims give no extreme trust.
    prior_claims: float = 5
    # Prior mean accuracy of all sources. It is above 1/2 because the sources are assumed to be informative.
    prior_accuracy: float = 0.75
    # Claims at `prior_accuracy` that are added to the pooled counts. They matter only on tiny inputs.
    pooled_prior_claims: float = 2
    # Prior standard deviation of (fitted accuracy - true accuracy), which known answers then update.
    model_error_sd: float = 0.1
    # The same standard deviation without known answers, as measured on large crowds.
    crowd_error_sd: float = 0.05
    # The same standard deviation without known answers, as measured on small panels.
    panel_error_sd: float = 0.3


@dataclass(frozen=True)
class LabelModelConfig:
    """The confusion-matrix model of labels and ratings."""

    # Prior variance of skill between sources, in squared log-odds.
    skill_variance: float = 1.0
    # Claims in the gamma prior, with mean 1, of each bias and crowd factor. 1 means no effect.
    factor_prior_claims: float = 2
    # Claims per label that the factored matrix adds to a source's own counts for each true label.
    matrix_prior_claims: float = 8
    # Independent sources at which half of a bias that all sources share is kept. Fewer cannot identify it.
    shared_bias_prior_sources: float = 6
    # Objects added to each label in the class prior, so that a rare label stays possible.
    class_prior_objects: float = 5
    # Whether the class prior is shrunk toward the vote shares when sources have few claims.
    shrink_prior_to_vote: bool = True
    # A source that claims a single label is a rule if the probability of that by chance is below this.
    rule_p_value: float = 1e-3
    # Limit on n_labels * n_claims in the test of overdispersion. Beyond it, the objects are sampled.
    max_overdispersion_terms: int = 400_000


@dataclass(frozen=True)
class LabelModelLimits:
    """Memory limits of the confusion-matrix model, in array elements.

    Each array may have a fixed size or a size in proportion to the claims, whichever is larger.
    """

    # Fixed limit on n_sources * n_labels**2, the confusion matrices.
    max_matrix_cells: int = 1_000_000
    # The same limit per claim.
    max_matrix_cells_per_claim: int = 3
    # Fixed limit on n_labels * n_claims, the terms of one E-step.
    max_likelihood_terms: int = 20_000_000
    # The same limit per claim.
    max_likelihood_terms_per_claim: int = 20
    # Fixed limit on n_labels * n_objects, the posterior.
    max_posterior_cells: int = 10_000_000
    # The same limit per claim.
    max_posterior_cells_per_claim: int = 2


@dataclass(frozen=True)
class OpenValueConfig:
    """The model of open values. F is the effective number of wrong values that an error can take."""

    # Lower limit on F, in values. With F = 2, a source needs an accuracy of 1/3 for a positive weight.
    min_wrong_values: float = 2
    # F, in values, before any pair of errors has been observed.
    prior_wrong_values: float = 10
    # Upper limit on F, in values, which also is the number of values among which a source guesses.
    max_wrong_values: float = 100
    # Lower limit on a claim's weight, in log-odds. Even the worst source's claim is weak evidence.
    min_claim_weight: float = 0.05
    # Most frequent values on which a source's repetition is measured. The limit bounds the cost.
    max_frequent_values: int = 16
    # Pairs of different claims added to each source, so that a few equal claims do not remove its weight.
    diversity_prior_pairs: float = 25
    # Ordinary objects added when estimating the share of objects on which every source guesses.
    guessing_prior_objects: float = 5
    # Where the error of trust lies between `crowd_error_sd` (0) and `panel_error_sd` (1).
    panel_error_weight: float = 0.2


@dataclass(frozen=True)
class TextSimilarityConfig:
    """Support between similar texts that are claimed for one object."""

    # Share of a claim's weight that an almost identical text receives. Below 1, so that exact votes win.
    max_support: float = 0.8
    # Exponent on the trigram overlap. Above 1, so that incidental overlap gives little support.
    overlap_exponent: float = 2
    # Support at or below this share is dropped, which keeps the matrix sparse.
    min_support: float = 0.01
    # Values compared per object, the most claimed first. The cost is quadratic in this.
    max_compared_values: int = 20
    # Leading characters compared per text, which bounds the cost of a pair.
    max_characters: int = 1000


@dataclass(frozen=True)
class NumberDetectionConfig:
    """The tests of whether numbers are quoted, estimated, or ratings.

    The match rate is the probability that two claims on one object are equal, corrected for chance.
    """

    # Match rate that shows quoting if numbers are so finely resolved that none match by chance.
    min_match_rate: float = 0.06
    # Increase of that threshold per unit of the chance match rate, since coarse numbers match more often.
    match_rate_slope: float = 10
    # Upper limit on that threshold, and its value if there are too few objects to estimate chance.
    max_match_rate: float = 0.2
    # The threshold if adjacent values are more frequent than matches, which is what rounding produces.
    rounded_match_rate: float = 0.4
    # With at most this many objects, the distribution of values across objects is not used.
    small_object_count: int = 10
    # At most this many distinct numbers are a rating scale, such as 0 to 10 in steps of 0.5.
    max_rating_levels: int = 21
    # Share of all claims that a value needs to be a level of the scale, so that a typo does not extend it.
    min_level_share: float = 0.01
    # Claims that a value needs to be a level of the scale, for inputs on which that share is one claim.
    min_level_claims: int = 3
    # A source is isolated, and so is estimating, if it matches other sources at a rate below this.
    max_isolated_match_rate: float = 0.1
    # Comparable claims that a source needs before its match rate is judged.
    min_isolated_claims: int = 10
    # Share of the claims that isolated sources need before they can show that matches are copied estimates.
    min_isolated_share: float = 0.1
    # Share of pairs of isolated claims on one side of the modal value, above which that value is itself an
    # estimate. It would be 0.5 for symmetric errors around the truth.
    max_same_side_share: float = 0.65


@dataclass(frozen=True)
class WeightedMeanConfig:
    """The precision-weighted mean of estimated numbers."""

    # Claims that shrink a source's log variance toward the mean of all sources.
    precision_prior_claims: float = 20
    # Degrees of freedom that shrink an object's variance toward the pooled variance.
    variance_prior_claims: float = 10
    # Lower limit on 1 - leverage, so that a dominant source's residual stays finite.
    min_residual_share: float = 0.02
    # Raters at which weights have the exponent 1/2. A smaller panel gets nearly the unweighted mean.
    small_panel_sources: float = 20
    # Variance of the error that an object's claims share, relative to their variance around their own mean.
    # Averaging does not remove it, and the claims do not show it. benchmarks/calibration.py fits it.
    shared_variance_ratio: float = 1.5
    # Share of all claims from which matches on a value, such as 0, are no evidence of copying.
    common_value_share: float = 0.05
    # Probability that two independent rounded estimates are equal.
    rounding_match_probability: float = 0.15
    # Short passes before the final one. They lower the weight of outlying sources in each center and scale.
    preliminary_passes: int = 2
    # Iterations in each of those passes.
    preliminary_iterations: int = 2


@dataclass(frozen=True)
class RobustScaleConfig:
    """Each object's robust center and scale."""

    # Scales from the center beyond which a claim is an outlier, and its weight falls quadratically.
    outlier_threshold: float = 5
    # Typical scales from every other claim beyond which a claim is isolated.
    isolation_threshold: float = 30
    # Objects needed for their median scale to be used as a typical scale.
    min_objects_per_scale: int = 5


@dataclass(frozen=True)
class DependenceConfig:
    """Dependence between two sources: the share of their expected disagreements that did not occur."""

    # Error rate added to each source in the test for copies. A fit cannot see the errors of the sources that
    # it trusts most.
    min_hidden_error_rate: float = 0.005
    # Error rate added to each source when linking sources that are not copies, as is typical of real data.
    typical_hidden_error_rate: float = 0.1
    # Disagreements added to the denominator, so that a pair with few common objects has little dependence.
    prior_disagreements: float = 20
    # Poisson standard deviations by which disagreements must fall short. It is high as many pairs are tested.
    min_z_score: float = 4
    # Dependence above which a pair are copies. Difficult objects alone cause up to about this much.
    copy_threshold: float = 0.3
    # Dependence from which a pair counts as one source.
    full_copy_threshold: float = 0.8
    # Observed / expected disagreements below which copies are near-copies, which may reinforce each other.
    near_copy_ratio: float = 0.4
    # Observed / expected disagreements below which copies are treated as identical.
    exact_copy_ratio: float = 0.02
    # Links of at most this strength, from 0 to 1, are dropped, since they barely change a discount.
    min_link_strength: float = 0.02
    # Shared errors that a source needs to be compared, and agreements that a pair needs to be kept.
    min_shared_claims: int = 3
    # Sources compared, those with the most shared errors first. It bounds the cost per claim.
    max_compared_sources: int = 500
    # Whether links discount claims at all.
    discount_claims: bool = True
    # Whether sources of labels that are not copies are linked when errors correlate.
    link_non_copies: bool = True
    # Whether dependence is also measured with the plain vote as the truth.
    measure_against_vote: bool = True


@dataclass(frozen=True)
class ReadingsConfig:
    """The choice between two fixed points of one model."""

    # Ratio of independent votes up to which they do not favor either. Accurate sites that quote an airline's
    # flight times were outvoted by up to 2.1.
    min_vote_ratio: float = 2.2
    # The odds are this power of the excess over that ratio, so that a ratio of 4 gives about 100 to 1.
    vote_ratio_exponent: float = 8
    # Expected share of the answers that are wrong by the choice of reading, from which it is contested.
    min_contested_share: float = 0.05


@dataclass(frozen=True)
class CalibrationConfig:
    """The mapping from a model's log-odds, which assume independent errors, to reported probabilities."""

    # Upper limit on reported log-odds: about 1 error in 8,000.
    max_log_odds: float = 9.0
    # Labels: the factor on asinh(gap / scale). benchmarks/calibration.py fits it to real data.
    compression_slope: float = 1.65
    # Labels: that scale for one claim in a large crowd, in log-odds. It is fitted with the slope.
    compression_scale: float = 1.25
    # Labels beyond which that curve is shifted. It is chosen with those two.
    reference_label_count: int = 4
    # Whether the log-odds of labels are compressed at all.
    compress_label_odds: bool = True
    # Labels: mean variance of an object's random effect on the logit of a label, in real crowds.
    typical_dispersion: float = 0.4
    # Open values: mean correlation between the errors on one object, in real crowds.
    typical_correlation: float = 0.05
    # Share of either mean that is added in quadrature to its standard error, so that a negligible effect is
    # not decisive in a large input.
    min_relative_effect_error: float = 0.04
    # Prior odds that errors correlate, as they do in most real data.
    correlation_prior_odds: float = 4
    # Prior odds that the sources are more accurate than random.
    skill_prior_odds: float = 9
    # Open values: the probability of an error that all sources share.
    unanimous_error_probability: float = 0.03
    # Open values: lower limit on the probability that errors correlate. A value that every source has wrong
    # is indistinguishable from one that all have right.
    min_open_correlation_probability: float = 0.5


@dataclass(frozen=True)
class CorrectionConfig:
    """The regressions that known answers train on top of a fit."""

    # Known answers used. More cost time and change little.
    max_training_answers: int = 10_000
    # Sources that get their own coefficients, those with the most claims on known objects first.
    max_sources: int = 200
    # Claims on known objects that a source needs to get coefficients.
    min_source_claims: int = 5
    # Prior standard deviation of the coefficients on the fit's log-odds and on the log vote counts.
    score_weight_sd: float = 0.35
    # Prior standard deviation, in log-odds, of intercepts and of the coefficients on vote shares.
    intercept_sd: float = 0.55
    # Labels: prior standard deviation, in log-odds, of a source's effect on the label that it claims.
    source_skill_sd: float = 0.2
    # Labels: prior standard deviation, in log-odds, of the summed effects of an object's claims on any label.
    source_confusion_sd: float = 0.6
    # Labels: scale, in log-odds, of the Rayleigh prior on the standard deviation of the slices' intercepts.
    # Its density is 0 at 0, since a few known answers per slice seldom show a difference that is there.
    slice_sd_scale: float = 1.5
    # Labels: folds of the cross-validation that gives held-out probabilities.
    fold_count: int = 5
    # Labels: relative decrease of the loss at which L-BFGS-B stops.
    tolerance: float = 1e-5
    # Open values: lower limit on the fitted slope. It is positive so that the answers keep their order.
    min_open_slope: float = 0.05
    # Numbers: known answers needed to fit the regression, or to reject the model of quoted numbers.
    min_numeric_answers: int = 10
    # Numbers: known answers from which errors of one sign widen the intervals. Two have one sign half of the
    # time.
    min_bias_answers: int = 3
    # Numbers: ridge penalties of the polynomial, in known answers. They range from none to no correction.
    polynomial_penalties: tuple[float, ...] = (1e-6, 1, 10, 100, 1e12)
    # Numbers: lower limit on the penalty of the quadratic term, in known answers, as it overfits most easily.
    min_quadratic_penalty: float = 10
    # Numbers: ridge penalties of the sources' coefficients, in known answers.
    source_penalties: tuple[float, ...] = (1, 10, 30, 100, 300, 1000, 1e12)
    # Numbers: ridge penalties of the slices' offsets, in known answers.
    slice_penalties: tuple[float, ...] = (0.03, 0.3, 1, 3, 10, 30, 100, 1000)
    # Numbers: known answers at which the measured and the nominal interval width have equal weight.
    width_prior_answers: float = 5


@dataclass(frozen=True)
class SelectionBiasConfig:
    """The test of whether the known objects are a random sample."""

    # Significance level: the rate at which a random sample is rejected.
    significance_level: float = 0.001
    # The level if the known labels have equal counts, which seldom happens by chance.
    balanced_significance_level: float = 0.1
    # Share of the known answers that counts as almost none, as in "almost none was answered correctly".
    negligible_share: float = 0.1
    # Expected number of known objects with absent labels from which a sample is incomplete.
    max_missing_objects: float = 5
    # Share of a slice's answers that may be wrong, in the probability that a random sample has only mistakes.
    max_error_share: float = 0.5


@dataclass(frozen=True)
class AutoConfig:
    """All settings of `auto`, grouped by the part that reads them."""

    schedule: EMScheduleConfig = field(default_factory=EMScheduleConfig)
    trust: TrustConfig = field(default_factory=TrustConfig)
    labels: LabelModelConfig = field(default_factory=LabelModelConfig)
    label_limits: LabelModelLimits = field(default_factory=LabelModelLimits)
    open_values: OpenValueConfig = field(default_factory=OpenValueConfig)
    similarity: TextSimilarityConfig = field(default_factory=TextSimilarityConfig)
    number_detection: NumberDetectionConfig = field(default_factory=NumberDetectionConfig)
    weighted_mean: WeightedMeanConfig = field(default_factory=WeightedMeanConfig)
    robust_scale: RobustScaleConfig = field(default_factory=RobustScaleConfig)
    dependence: DependenceConfig = field(default_factory=DependenceConfig)
    readings: ReadingsConfig = field(default_factory=ReadingsConfig)
    calibration: CalibrationConfig = field(default_factory=CalibrationConfig)
    correction: CorrectionConfig = field(default_factory=CorrectionConfig)
    selection_bias: SelectionBiasConfig = field(default_factory=SelectionBiasConfig)
