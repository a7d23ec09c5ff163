"""Expectation maximization (EM) for the model of open values, over the shards.

A source claims the true value with probability a, its accuracy, and otherwise one of F wrong values.
A claim therefore has the weight log(F * a / (1 - a)), as in Dong, Berti-Equille and Srivastava (2009).
A fact's score is the sum of its claims' weights, and a value that no source claims has the score 0.

Unlike in that paper, F is estimated, and a is the source's accuracy on the other objects (leave-one-out).
"""

from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy.special import expit, logit

from troth.core.arrays import Floats, Sparse
from troth.core.executor import Shards
from troth.truth.claims import Claims, ClaimShard
from troth.truth.known_answers import KnownAnswers
from troth.truth.methods.auto.calibration import ScoreStatistic, estimate_correlation_probability
from troth.truth.methods.auto.config import AutoConfig, OpenValueConfig
from troth.truth.methods.auto.dependence import Discounts, FactErrors, compute_claim_weights
from troth.truth.methods.auto.open_value_calibration import OpenValueScores, build_open_value_scores
from troth.truth.methods.auto.trust import AccuracyCounts, mark_checkable_objects
from troth.truth.segment_ops import (
    broadcast_to_claims,
    broadcast_to_facts,
    build_object_claim_matrix,
    compute_object_max,
    sum_claims_by_fact,
    sum_facts_by_object,
)

# For each shard, the matrix from `build_support_matrix`. None if the values are not text.
SupportMatrices: TypeAlias = Shards[Sparse] | None

_EPSILON = 1e-9  # keeps the log-odds of an accuracy finite, and is the resolution of the guessing share


class OpenValueCounts(NamedTuple):
    """The sufficient statistics of an E-step, which add across shards. Pairs are ordered."""

    accuracy_counts: AccuracyCounts
    wrong_pairs: float  # expected pairs of wrong claims on one object
    equal_wrong_pairs: float  # those in which both claims have the same value
    probability_change: float  # total variation distance from the previous E-step, summed over objects
    object_count: float  # objects that contribute

    def estimate_wrong_value_count(self, config: OpenValueConfig) -> float:
        """Return F, as the reciprocal of the smoothed probability that two errors on an object are equal."""
        wrong_value_count = (self.wrong_pairs + config.prior_wrong_values) / (self.equal_wrong_pairs + 1)
        return float(np.clip(wrong_value_count, config.min_wrong_values, config.max_wrong_values))


class AccuracyParams(NamedTuple):
    """The parameters that the E-step reads. A source's accuracy is `correct / total`."""

    correct: Floats  # (n_sources,); expected correct claims, including the prior's
    total: Floats  # (n_sources,); checked claims, including the prior's
    diversity: Floats  # (n_sources,); a factor on the weight, near 0 for a source that repeats one value
    wrong_value_count: float  # F
    guessing_share: float = 0.0  # share of the objects on which every source guesses

    @classmethod
    def from_counts(cls, counts: OpenValueCounts, diversity: Floats, config: AutoConfig) -> Self:
        """Run the M-step."""
        accuracy_counts = counts.accuracy_counts
        prior_claims = config.trust.prior_claims
        return cls(
            accuracy_counts.correct + prior_claims * accuracy_counts.estimate_pooled_accuracy(config.trust),
            accuracy_counts.checked + prior_claims,
            diversity,
            counts.estimate_wrong_value_count(config.open_values),
        )


class AccuracyState(NamedTuple):
    """The state of EM after an E-step."""

    errors: Shards[FactErrors]
    counts: OpenValueCounts


class AccuracyEM:
    """The steps of EM on one set of claims. Known answers replace the posterior of their objects."""

    def __init__(
        self,
        claims: Claims,
        known: KnownAnswers,
        diversity: Floats,
        support: SupportMatrices,
        config: AutoConfig,
    ) -> None:
        self.claims = claims
        self.known = known
        self.diversity = diversity
        self.support = support
        self.config = config

    def initialize_state(self, beliefs: Shards[Floats]) -> AccuracyState:
        """Return the state in which `beliefs` (n_facts,) is the posterior."""
        errors = self.claims.shards.map(_compute_fact_errors, beliefs, self.known)
        return AccuracyState(errors, self.claims.shards.sum(_count_expected_claims, errors, errors))

    def run_iteration(self, state: AccuracyState, discounts: Discounts) -> tuple[AccuracyState, float]:
        """Run an M-step and an E-step. Return the new state and the mean change of an object's posterior."""
        params = self.estimate_params(state)
        errors = self.claims.shards.map(
            _run_e_step, state.errors, params, discounts, self.support, self.known, self.config.open_values
        )
        counts = self.claims.shards.sum(_count_expected_claims, errors, state.errors)
        return AccuracyState(errors, counts), counts.probability_change / max(counts.object_count, 1)

    def estimate_params(self, state: AccuracyState) -> AccuracyParams:
        """Return the parameters that `state` implies, with a guessing share of 0."""
        return AccuracyParams.from_counts(state.counts, self.diversity, self.config)

    def estimate_correlation_probability(self, state: AccuracyState) -> float:
        """Return the posterior probability that the errors on one object correlate."""
        params = self.estimate_params(state)
        residual_products, squared_products, sd_products = self.claims.shards.sum(
            _compute_correlation_statistics, state.errors, params
        )
        # The intraclass correlation is residual_products / sd_products, with a cluster-robust variance.
        factor = sd_products / (squared_products + 1)
        statistic = ScoreStatistic(factor * residual_products, factor * sd_products)
        config = self.config.calibration
        return estimate_correlation_probability(statistic, config.typical_correlation, config)

    def estimate_guessing_share(self, state: AccuracyState, discounts: Discounts) -> float:
        """Return the share of objects on which every source guesses, as the weight of a two-part mixture.

        At the penalized maximum likelihood, share = sum of posteriors / (n_objects + prior objects). That
        equation is solved by bisection.
        """
        config = self.config.open_values
        log_ratios = self.claims.shards.concat(
            _compute_guessing_log_ratios,
            state.errors,
            self.estimate_params(state),
            discounts,
            self.support,
            config,
        )
        object_count = len(log_ratios) + config.guessing_prior_objects
        low = 0.0
        high = 1.0
        while high - low > _EPSILON:
            share = (low + high) / 2
            if expit(log_ratios + logit(share)).sum() > share * object_count:
                low = share
            else:
                high = share
        return low


def compute_final_scores(
    shard: ClaimShard,
    errors: FactErrors | None,
    params: AccuracyParams,
    discounts: Floats | None,
    support: "Sparse | None",
    config: OpenValueConfig,
) -> OpenValueScores:
    """Score each fact against the alternatives that the truth is unclaimed, or that every source guessed.

    `errors` is the shard's contribution to `params`, or None if its objects are new.
    """
    accuracies = _compute_leave_one_out_accuracies(shard, errors, params)
    claim_weights, fact_scores = _compute_weights_and_scores(
        shard, accuracies, params, discounts, support, config
    )
    unclaimed_scores = np.log(_count_unclaimed_values(shard, params))
    if params.guessing_share:
        guessing_scores = _compute_guessing_scores(shard, accuracies, params, discounts, config)
        unclaimed_scores = np.logaddexp(unclaimed_scores, guessing_scores + logit(params.guessing_share))
    return build_open_value_scores(shard, fact_scores, unclaimed_scores, claim_weights)


def _run_e_step(
    shard: ClaimShard,
    errors: FactErrors,
    params: AccuracyParams,
    discounts: Floats | None,
    support: "Sparse | None",
    known: KnownAnswers,
    config: OpenValueConfig,
) -> FactErrors:
    """Return the new error probabilities, from a softmax over each object's claimed and unclaimed values."""
    fact_scores = _compute_weights_and_scores(
        shard, _compute_leave_one_out_accuracies(shard, errors, params), params, discounts, support, config
    )[1]
    best_scores = compute_object_max(shard, fact_scores)
    likelihoods = np.exp(fact_scores - broadcast_to_facts(shard, best_scores)) * (shard.fact_claim_counts > 0)
    totals = sum_facts_by_object(shard, likelihoods) + _count_unclaimed_values(shard, params) * np.exp(
        -best_scores
    )
    return _compute_fact_errors(shard, likelihoods / broadcast_to_facts(shard, totals), known)


def _compute_fact_errors(shard: ClaimShard, beliefs: Floats, known: KnownAnswers) -> FactErrors:
    """Return 1 - `beliefs`, with the known answers imposed, on the checkable objects that have any belief."""
    object_mask = mark_checkable_objects(shard, known) & (sum_facts_by_object(shard, beliefs) > 0)
    probabilities = (1 - known.override_probabilities(shard, beliefs)) * broadcast_to_facts(
        shard, object_mask
    )
    return FactErrors(probabilities, object_mask)


def _count_expected_claims(
    shard: ClaimShard, errors: FactErrors, previous_errors: FactErrors
) -> OpenValueCounts:
    """Return the shard's sufficient statistics under the posterior that `errors` represents."""
    is_checked = broadcast_to_facts(shard, errors.object_mask).astype(float)
    correct_probabilities = is_checked - errors.probabilities
    fact_sizes = shard.fact_claim_counts.astype(float)
    object_sizes = shard.object_claim_counts.astype(float)
    # If a fact is true, the object's other claims are wrong. If none is true, all claims are wrong.
    other_claims = broadcast_to_facts(shard, object_sizes) - fact_sizes
    all_wrong_probabilities = np.maximum(
        errors.object_mask - sum_facts_by_object(shard, correct_probabilities), 0
    )
    wrong_pairs = correct_probabilities @ (other_claims * (other_claims - 1))
    wrong_pairs += all_wrong_probabilities @ (object_sizes * (object_sizes - 1))
    return OpenValueCounts(
        AccuracyCounts(
            shard.transposed_claim_matrix @ correct_probabilities, shard.transposed_claim_matrix @ is_checked
        ),
        wrong_pairs=float(wrong_pairs),
        equal_wrong_pairs=float(errors.probabilities @ (fact_sizes * (fact_sizes - 1))),
        probability_change=float(np.abs(errors.probabilities - previous_errors.probabilities).sum() / 2),
        object_count=float(errors.object_mask.sum()),
    )


def _compute_leave_one_out_accuracies(
    shard: ClaimShard, errors: FactErrors | None, params: AccuracyParams
) -> Floats:
    """Return (n_claims,): the accuracy of each claim's source, less that claim's own term in `errors`."""
    correct = params.correct.take(shard.claim_source)
    total = params.total.take(shard.claim_source)
    if errors is not None:
        is_checked = broadcast_to_facts(shard, errors.object_mask)
        correct -= broadcast_to_claims(shard, is_checked - errors.probabilities)
        total -= broadcast_to_claims(shard, is_checked)
    return np.clip(correct / total, _EPSILON, 1 - _EPSILON)


def _compute_weights_and_scores(
    shard: ClaimShard,
    accuracies: Floats,
    params: AccuracyParams,
    discounts: Floats | None,
    support: "Sparse | None",
    config: OpenValueConfig,
) -> tuple[Floats, Floats]:
    """Return the claims' weights (n_claims,), and the facts' scores (n_facts,) including `support`."""
    claim_weights = np.maximum(
        np.log(params.wrong_value_count * accuracies / (1 - accuracies)), config.min_claim_weight
    )
    claim_weights *= compute_claim_weights(shard, params.diversity, discounts)
    fact_scores = sum_claims_by_fact(shard, claim_weights)
    return claim_weights, fact_scores if support is None else fact_scores + support @ fact_scores


def _count_unclaimed_values(shard: ClaimShard, params: AccuracyParams) -> Floats:
    """Return (n_objects,): how many of an object's F + 1 possible values are unclaimed, but at least 1."""
    unclaimed_counts: Floats = (
        params.wrong_value_count + 1 - sum_facts_by_object(shard, shard.fact_claim_counts > 0)
    )
    return unclaimed_counts.clip(min=1)


def _compute_correlation_statistics(shard: ClaimShard, errors: FactErrors, params: AccuracyParams) -> Floats:
    """Return three sums over the objects, each in expectation over the object's truth.

    A claim's residual is its correctness (0 or 1) minus its source's accuracy. An object's terms are the sum
    of the products of residuals over its pairs of claims, the square of that, and the same sum for their
    standard deviations.
    """
    accuracies = _compute_leave_one_out_accuracies(shard, errors, params)
    object_claim_matrix = build_object_claim_matrix(shard, None)

    def sum_pair_products(claim_terms: Floats) -> Floats:
        """Return (n_objects,): the sum of x[i] * x[j] over an object's pairs of different claims."""
        products: Floats = (object_claim_matrix @ claim_terms) ** 2 - object_claim_matrix @ claim_terms**2
        return products

    # If no fact is true, each residual is -accuracy.
    residual_products = sum_pair_products(accuracies)
    sd_products = sum_pair_products(np.sqrt(accuracies * (1 - accuracies)))
    # If a fact is true, the residuals of its claims rise by 1, which changes the sum of products.
    fact_sizes = shard.fact_claim_counts.astype(float)
    accuracy_sums = broadcast_to_facts(shard, object_claim_matrix @ accuracies)
    change_if_true = fact_sizes * (fact_sizes - 1 - 2 * accuracy_sums) + 2 * sum_claims_by_fact(
        shard, accuracies
    )
    residual_products += sum_facts_by_object(shard, change_if_true * (1 - errors.probabilities))
    sums: Floats = np.stack([residual_products, residual_products**2, sd_products]) @ errors.object_mask
    return sums


def _compute_guessing_scores(
    shard: ClaimShard,
    accuracies: Floats,
    params: AccuracyParams,
    discounts: Floats | None,
    config: OpenValueConfig,
) -> Floats:
    """Return (n_objects,): the score, without its prior, of every source guessing among `max_wrong_values`.

    Scores are relative to all claims being ordinary errors, which have the probability (1 - accuracy) / F.
    The last term sums over the values that the truth could be.
    """
    claim_log_ratios = np.log(params.wrong_value_count / config.max_wrong_values) - np.log1p(-accuracies)
    weight_matrix = build_object_claim_matrix(
        shard, compute_claim_weights(shard, params.diversity, discounts)
    )
    scores: Floats = weight_matrix @ claim_log_ratios + np.log(config.max_wrong_values)
    return scores


def _compute_guessing_log_ratios(
    shard: ClaimShard,
    errors: FactErrors,
    params: AccuracyParams,
    discounts: Floats | None,
    support: "Sparse | None",
    config: OpenValueConfig,
) -> Floats:
    """Return, for each checkable object, the log likelihood ratio of guessing against the ordinary model."""
    accuracies = _compute_leave_one_out_accuracies(shard, errors, params)
    fact_scores = _compute_weights_and_scores(shard, accuracies, params, discounts, support, config)[1]
    best_scores = compute_object_max(shard, fact_scores)
    claimed_mass = sum_facts_by_object(shard, np.exp(fact_scores - broadcast_to_facts(shard, best_scores)))
    total_mass = claimed_mass + _count_unclaimed_values(shard, params) * np.exp(-best_scores)
    guessing_scores = _compute_guessing_scores(shard, accuracies, params, discounts, config)
    return (guessing_scores - best_scores - np.log(total_mass))[errors.object_mask]
