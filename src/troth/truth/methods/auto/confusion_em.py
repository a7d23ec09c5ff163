"""Expectation maximization (EM) for the confusion matrices of `confusion_model`, over the shards.

`einsum` subscripts are v for the claimed label, k for the true label, s for the source and o for the object.
"""

from operator import attrgetter
from typing import NamedTuple

import numpy as np
import polars as pl

from troth.core.arrays import Bools, Floats, Ints, Sparse, build_csr_matrix
from troth.core.executor import Shards
from troth.truth.claims import Claims, ClaimShard
from troth.truth.methods.auto.calibration import estimate_correlation_probability
from troth.truth.methods.auto.config import AutoConfig, LabelModelConfig
from troth.truth.methods.auto.confusion_model import (
    ConfusionDesign,
    ConfusionFactors,
    build_nominal_design,
    build_ordinal_design,
    compute_confusion_matrices,
    initialize_factors,
    update_factors,
)
from troth.truth.methods.auto.dependence import (
    Discounts,
    FactErrors,
    SourcePairCounts,
    compute_vote_shares,
    count_source_pairs,
    count_source_pairs_by_vote,
)
from troth.truth.methods.auto.overdispersion import compute_overdispersion_score, sample_claim_matrix
from troth.truth.methods.auto.source_pairs import NO_LINKS, SourceLinks
from troth.truth.methods.auto.trust import AccuracyCounts
from troth.truth.methods.label_tables import (
    apply_softmax,
    compute_claim_columns,
    gather_from_label_table,
    scatter_to_label_table,
)
from troth.truth.ordinal_scale import mask_outlier_levels, parse_level_scores
from troth.truth.segment_ops import broadcast_to_facts, divide_or_zero, get_object_claim_offsets

MIN_PROBABILITY = 1e-9  # stands for 0 where a logarithm is taken: the weight of a rating off the scale


class ClaimIndicatorMatrix(NamedTuple):
    """A shard's claims as the CSR arrays of a matrix (n_objects, n_sources * n_labels).

    The claim of label v by source s is an entry in column s * n_labels + v.
    """

    row_offsets: Ints  # (n_objects + 1,)
    column_indices: Ints  # (n_claims,)
    column_count: int
    has_several_claims: Bools  # (n_objects,); an object's only claim is no evidence about its source

    def to_csr(self, discounts: Floats | None = None) -> Sparse:
        """Return the matrix, whose entries are the claims' discounts."""
        return build_csr_matrix(self.row_offsets, self.column_indices, self.column_count, discounts)


class LogProbabilityTables(NamedTuple):
    """The parameters that the E-step reads."""

    # log P(claim v | truth k, source s) at [s * n_labels + v, k]. A fit appends rows for an unseen source.
    log_confusion: Floats
    log_prior: Floats  # (n_labels,); log P(truth k)


class ConfusionState(NamedTuple):
    """The state of EM after an iteration. Counts cover only the objects that have several claims."""

    counts: Floats  # (n_labels, n_labels, n_sources); expected claims of v by s on objects whose truth is k
    class_counts: Floats  # (n_labels,); expected objects with each true label
    factors: ConfusionFactors
    vote_class_counts: Floats  # (n_labels,); `class_counts` under the initial vote

    @property
    def accuracy_counts(self) -> AccuracyCounts:
        return AccuracyCounts(np.einsum("kks->s", self.counts), self.counts.sum(axis=(0, 1)))


class ResidualAnalysis(NamedTuple):
    """What the errors of a fit show about dependence between sources."""

    correlation_probability: float  # P(errors on one object are correlated)
    pair_counts: SourcePairCounts
    errors: Shards[FactErrors]  # from which `pair_counts` was computed


class ConfusionEM:
    """The steps of EM on one set of claims.

    A *rule* is a source that only ever claims one label and otherwise abstains, like a labeling function in
    Snorkel. It has a precision in place of a confusion matrix, and is left out of the factors.

    The caller sets `discounts` and `shared_bias_shrinkage` between stages, once dependence is measured.
    """

    def __init__(self, claims: Claims, is_ordinal: bool, config: AutoConfig) -> None:
        self.claims = claims
        self.config = config
        self.label_count = len(claims.values)
        self.indicators = claims.shards.map(build_claim_indicators, self.label_count)
        self.discounts: Discounts = None
        self.shared_bias_shrinkage = 0.0

        source_label_counts = self.indicators.sum(_count_claims_by_column).reshape(-1, self.label_count)
        label_counts = source_label_counts.sum(axis=0)
        self.modal_labels = source_label_counts.argmax(axis=1)
        self.is_rule = mark_rule_sources(source_label_counts, config.labels)
        if is_ordinal:
            self.design = _build_rating_design(claims.values, label_counts)
        else:
            self.design = build_nominal_design(self.label_count)

    def initialize_state(self, vote_weights: Floats | None = None) -> ConfusionState:
        """Return the state in which each object's posterior is its vote shares, with any `vote_weights`."""
        # A rule is informative only through its abstentions, so its vote falls as its coverage rises.
        coverage = self.claims.source_claim_counts / (len(self.claims.objects) + 1)
        source_weights = np.where(self.is_rule, 1 - coverage, 1 if vote_weights is None else vote_weights)
        flat_counts, class_counts = self.claims.shards.sum(
            _count_expected_claims_by_vote, self.indicators, source_weights, self.discounts, self.label_count
        )
        counts = self._unflatten_counts(flat_counts)
        del flat_counts
        factors = initialize_factors(self.design, counts * ~self.is_rule, self.config)
        return ConfusionState(counts, class_counts, factors, vote_class_counts=class_counts)

    def run_iteration(self, state: ConfusionState) -> tuple[ConfusionState, float]:
        """Run an E-step and an M-step. Return the new state and the relative L1 change of the counts."""
        flat_counts, class_counts = self.indicators.sum(
            _run_e_step, self.compute_log_probabilities(state), self.discounts
        )
        counts = self._unflatten_counts(flat_counts)
        del flat_counts
        factors = update_factors(self.design, state.factors, counts * ~self.is_rule, self.config)
        change = float(np.abs(counts - state.counts).sum() / max(counts.sum(), 1))
        return ConfusionState(counts, class_counts, factors, state.vote_class_counts), change

    def compute_log_probabilities(self, state: ConfusionState) -> LogProbabilityTables:
        """Return the log confusion matrices and the log class prior that `state` implies."""
        matrices = compute_confusion_matrices(
            self.design, state.factors, state.counts, self.shared_bias_shrinkage, self.config.labels
        )
        rules = np.flatnonzero(self.is_rule)
        if len(rules):
            # These likelihood ratios move the probability of a rule's label from its base rate to the
            # rule's precision.
            rule_labels = self.modal_labels[rules]
            precision = state.accuracy_counts.estimate_accuracies(self.config.trust)[rules]
            base_rate = ((state.class_counts + 1) / (state.class_counts + 1).sum())[rule_labels]
            matrices[rule_labels, :, rules] = ((1 - precision) / (1 - base_rate))[:, None]
            matrices[rule_labels, rule_labels, rules] = precision / base_rate
        if self.design.is_ordinal:
            prior = self._compute_ordinal_prior(state)
        else:
            prior = self._compute_nominal_prior(state)
        return LogProbabilityTables(compute_log_confusion(matrices), np.log(prior / prior.sum()))

    def analyze_residuals(
        self, state: ConfusionState, discounted_links: SourceLinks = NO_LINKS
    ) -> ResidualAnalysis:
        """Measure the dependence between pairs of sources, and the correlation of errors within objects.

        The correlation excludes the sources in `discounted_links`, whose discounts already account for it.
        """
        config = self.config
        log_probabilities = self.compute_log_probabilities(state)
        errors = self.claims.shards.map(
            _compute_fact_errors, self.indicators, log_probabilities, self.discounts
        )
        pair_counts = count_source_pairs(
            self.claims, errors, self._compute_error_profiles(state), config.dependence, ~self.is_rule
        )
        # Near-copies are discounted already, and a rule has no distribution over the labels.
        copies = pair_counts.select_copies(config.dependence.near_copy_ratio, config.dependence)
        source_mask = ~self.is_rule
        source_mask[np.append(copies.first_sources, copies.second_sources)] = False
        source_mask[np.append(discounted_links.first, discounted_links.second)] = False
        claim_columns = self.indicators.map(attrgetter("column_indices"))
        claim_matrix = sample_claim_matrix(self.claims, claim_columns, source_mask, config.labels)
        statistic = compute_overdispersion_score(claim_matrix, *log_probabilities, config)
        correlation_probability = estimate_correlation_probability(
            statistic, config.calibration.typical_dispersion, config.calibration
        )
        return ResidualAnalysis(correlation_probability, pair_counts, errors)

    def count_pairs_by_vote(
        self, state: ConfusionState, vote_weights: Floats | None = None
    ) -> SourcePairCounts:
        """Count the agreements and errors of pairs, with the vote that initialized `state` as the truth."""
        return count_source_pairs_by_vote(
            self.claims,
            self._compute_error_profiles(state),
            self.config.dependence,
            ~self.is_rule,
            vote_weights,
        )

    def find_self_reinforcing_links(
        self, state: ConfusionState, pair_counts: SourcePairCounts
    ) -> SourceLinks:
        """Return the links between near-copies, if the fit has accepted their shared errors as the truth.

        That is the case if, for some pair, the first source's fitted error rate is under half of its error
        rate against the plain vote. `pair_counts` is from the fit, and only screens for strong dependence.
        """
        config = self.config.dependence
        if not pair_counts.mark_significant_pairs(2 * config.typical_hidden_error_rate, config).any():
            return NO_LINKS
        vote_pair_counts = self.count_pairs_by_vote(self.initialize_state())
        near_copies = vote_pair_counts.select_copies(config.near_copy_ratio, config)
        fitted_error_rate = (
            1 - state.accuracy_counts.estimate_accuracies(self.config.trust)[near_copies.first_sources]
        )
        vote_error_rate = near_copies.first_errors / near_copies.shared_counts
        if (2 * fitted_error_rate < vote_error_rate).any():
            return near_copies.build_links(config)
        return NO_LINKS

    def _compute_error_profiles(self, state: ConfusionState) -> Floats:
        """Return (n_sources, n_labels**2): each source's distribution of errors over (v, k), scaled.

        The dot product of two rows is P(both sources claim the same wrong label) divided by the product of
        their error rates, if they are independent given the truth.
        """
        off_diagonal = (1 - np.eye(self.label_count))[..., None]
        smoothed_counts = state.counts + 0.1
        error_rates = smoothed_counts / smoothed_counts.sum(axis=0) * off_diagonal
        prior = divide_or_zero(state.class_counts, state.class_counts.sum())
        profiles = divide_or_zero(error_rates * np.sqrt(prior)[:, None], prior @ error_rates.sum(axis=0))
        return profiles.reshape(self.label_count**2, -1).T

    def _unflatten_counts(self, flat_counts: Floats) -> Floats:
        """Convert counts from the layout [s * n_labels + v, k] to [v, k, s]."""
        counts = flat_counts.reshape(-1, self.label_count, self.label_count)
        return np.ascontiguousarray(counts.transpose(1, 2, 0))

    def _compute_ordinal_prior(self, state: ConfusionState) -> Floats:
        """Return the unnormalized class prior of ratings: the geometric mean of uniform and the vote shares.

        A fitted prior would let the levels drift along the scale. A uniform one would assign the objects of a
        very common level to the rare ones, and attribute the difference to the raters' bias.
        """
        smoothed_counts = state.vote_class_counts + self.config.labels.class_prior_objects
        prior: Floats = self.design.level_weights * np.sqrt(smoothed_counts)
        return prior

    def _compute_nominal_prior(self, state: ConfusionState) -> Floats:
        """Return the unnormalized class prior of labels: the fitted class counts, shrunk toward the vote.

        The fitted counts get the weight that the sources' own counts have in their matrices, on average. With
        few claims per source, the fit cannot detect that the crowd favors a label. An unconstrained prior
        would then assign that label to more objects in each iteration, until it had all of them.
        """
        config = self.config.labels
        if not config.shrink_prior_to_vote:
            return state.class_counts + config.class_prior_objects
        claim_counts = state.accuracy_counts.checked
        data_weights = claim_counts / (claim_counts + config.matrix_prior_claims * self.label_count)
        fit_weight = divide_or_zero(claim_counts, claim_counts.sum()) @ data_weights
        class_counts: Floats = fit_weight * state.class_counts + (1 - fit_weight) * state.vote_class_counts
        return class_counts + config.class_prior_objects


def mark_rule_sources(source_label_counts: Floats, config: LabelModelConfig) -> Bools:
    """Mark the sources that claim a single label, more often than the labels' shares explain.

    `source_label_counts` has shape (n_sources, n_labels), and the result has shape (n_sources,).
    """
    claim_counts = source_label_counts.sum(axis=1)
    label_shares = source_label_counts.sum(axis=0) / claim_counts.sum()
    p_values = label_shares[source_label_counts.argmax(axis=1)] ** claim_counts
    is_rule: Bools = (source_label_counts.max(axis=1) == claim_counts) & (p_values < config.rule_p_value)
    return is_rule


def build_claim_indicators(shard: ClaimShard, label_count: int) -> ClaimIndicatorMatrix:
    return ClaimIndicatorMatrix(
        row_offsets=get_object_claim_offsets(shard),
        column_indices=compute_claim_columns(shard, label_count),
        column_count=shard.n_sources * label_count,
        has_several_claims=shard.object_claim_counts > 1,
    )


def compute_log_confusion(matrices: Floats) -> Floats:
    """Return the logarithm of `matrices` [v, k, s] in the layout [s * n_labels + v, k]."""
    return np.log(matrices).transpose(2, 0, 1).reshape(-1, len(matrices))


def compute_log_scores(
    indicators: ClaimIndicatorMatrix, log_probabilities: LogProbabilityTables, discounts: Floats | None
) -> Floats:
    """Return the unnormalized log posterior (n_labels, n_objects).

    It is log P(k) plus, summed over the object's claims, discount * log P(claim | k, source).
    """
    log_likelihoods = (
        indicators.to_csr(discounts) @ log_probabilities.log_confusion[: indicators.column_count]
    )
    return np.add(log_likelihoods.T, log_probabilities.log_prior[:, None], order="C")


def _build_rating_design(levels: pl.Series, claim_counts: Floats) -> ConfusionDesign:
    """Return the design in which the levels of the scale are one step apart.

    `claim_counts` (n_labels,) has the claims of each level. A rare value that is off the scale gets an
    interpolated position and a weight near 0.
    """
    scores = parse_level_scores(levels)
    scale_scores = mask_outlier_levels(scores, claim_counts)
    is_off_scale = np.isnan(scale_scores)
    distinct_scores = np.unique(scale_scores[~is_off_scale])
    positions = np.interp(scores, distinct_scores, np.arange(len(distinct_scores)))
    # The weight is 0.01 for a level with no claims, so that its logarithm is finite, and tends to 1.
    level_weights = np.where(is_off_scale, MIN_PROBABILITY, (claim_counts + 0.01) / (claim_counts + 1))
    return build_ordinal_design(positions, level_weights)


def _count_claims_by_column(indicators: ClaimIndicatorMatrix) -> Floats:
    return np.bincount(indicators.column_indices, minlength=indicators.column_count).astype(float)


def _count_expected_claims(indicators: ClaimIndicatorMatrix, posterior: Floats) -> tuple[Floats, Floats]:
    """Return the expected claims [s * n_labels + v, k] and objects [k], over objects with several claims.

    `posterior` (n_labels, n_objects) is overwritten.
    """
    posterior *= indicators.has_several_claims
    return indicators.to_csr().T @ posterior.T, posterior.sum(axis=1)


def _count_expected_claims_by_vote(
    shard: ClaimShard,
    indicators: ClaimIndicatorMatrix,
    source_weights: Floats,
    discounts: Floats | None,
    label_count: int,
) -> tuple[Floats, Floats]:
    """Return the expected claims and objects, with the weighted vote shares as the posterior."""
    vote_shares = compute_vote_shares(shard, source_weights, discounts)
    return _count_expected_claims(indicators, scatter_to_label_table(shard, vote_shares, label_count))


def _run_e_step(
    indicators: ClaimIndicatorMatrix, log_probabilities: LogProbabilityTables, discounts: Floats | None
) -> tuple[Floats, Floats]:
    """Return the expected claims and objects under the model's posterior."""
    posterior = apply_softmax(compute_log_scores(indicators, log_probabilities, discounts))
    return _count_expected_claims(indicators, posterior)


def _compute_fact_errors(
    shard: ClaimShard,
    indicators: ClaimIndicatorMatrix,
    log_probabilities: LogProbabilityTables,
    discounts: Floats | None,
) -> FactErrors:
    """Return the posterior probability that each fact is wrong, on the objects that have several claims."""
    posterior = apply_softmax(compute_log_scores(indicators, log_probabilities, discounts))
    is_measured = broadcast_to_facts(shard, indicators.has_several_claims)
    error_probabilities = (1 - gather_from_label_table(shard, posterior)) * is_measured
    return FactErrors(error_probabilities, indicators.has_several_claims)
