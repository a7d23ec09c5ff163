"""Infers which candidates are real: the two-coin model of Dawid and Skene (1979), with label effects.

`DetectionParams` defines the model. A probability of marking has the form 1 - exp(-source rate * label
factor), so the log likelihood of all the sources that did not mark a candidate is one product, and an EM
iteration takes time linear in the votes. Every rate is shrunk toward the overall rate by empirical Bayes.

Real sources do not vote independently, since some parts are conspicuous to all of them and others are
borderline. After EM, the intraclass correlation of the votes on real parts is estimated by moments, and the
log odds of a candidate with n exposed sources are divided by the design effect 1 + (n - 1) * correlation
(Kish, 1965). That changes no candidate's side of 1/2.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from troth.core.arrays import Floats, Ints
from troth.core.convergence import Convergence, StoppingCriteria, iterate_until_converged
from troth.core.executor import Shards
from troth.truth.methods.structured.candidates import PartCandidates
from troth.truth.methods.structured.config import DetectionConfig
from troth.truth.methods.structured.parameters import DetectionParams
from troth.truth.methods.structured.shrinkage import RATE_EPSILON, estimate_pooled_rates, shrink_rates
from troth.truth.segment_ops import divide_or_zero

_REAL = 0  # the row of the sufficient statistics for real parts
_EMPTY = 1  # the row for empty places
_MAX_BASELINE_PROBABILITY = 0.999  # keeps log(1 - p) finite
_MAJORITY_RATE = 0.5  # a label's minimum recall and maximum false alarm rate, unless its baseline is worse

_EmState = tuple[DetectionParams, Shards[Floats]]  # the parameters, and the candidates' probabilities


class DetectionFit(NamedTuple):
    """The result of `detect_parts`. The arrays have the shape (n_sources,)."""

    probabilities: Shards[Floats]  # (n_candidates,) in each shard; P(the candidate is real)
    source_weights: Floats  # the difference in log odds between the source's vote and its absence
    recall: Floats
    precision: Floats
    params: DetectionParams  # not fitted if `is_voting` was true
    convergence: Convergence


class _DetectionStatistics(NamedTuple):
    """The expected sufficient statistics, weighted by size. Each has the rows `_REAL` and `_EMPTY`."""

    source_votes: Floats  # (2, n_sources)
    source_trials: Floats  # (2, n_sources); the places to which the source was exposed
    label_votes: Floats  # (2, n_labels)
    label_trials: Floats  # (2, n_labels); (place, exposed source) pairs
    label_baseline_votes: Floats  # (2, n_labels); the expected votes if the label's factor were 1
    label_places: Floats  # (2, n_labels)


def detect_parts(
    candidates: Shards[PartCandidates],
    source_count: int,
    label_count: int,
    stopping: StoppingCriteria,
    config: DetectionConfig,
    *,
    fitted_params: DetectionParams | None,
    is_voting: bool,
) -> DetectionFit:
    """Infer each candidate's probability, with `fitted_params` or else by EM from the vote shares.

    If `is_voting`, the probability is the vote share, and all sources have weight 1.
    """

    def run_em_iteration(state: _EmState) -> tuple[_EmState, float]:
        previous_params, previous_probabilities = state
        statistics = candidates.sum(_compute_statistics, previous_probabilities, previous_params, config)
        new_params = _estimate_params(statistics, config)
        change = np.abs(
            _compute_silence_probabilities(new_params) - _compute_silence_probabilities(previous_params)
        )
        return (new_params, candidates.map(_compute_posteriors, new_params)), float(change.max())

    convergence = Convergence()
    if fitted_params is not None:
        params = fitted_params
        probabilities = candidates.map(_compute_posteriors, params)
    else:
        params = _initialize_params(source_count, label_count)
        probabilities = candidates.map(_compute_vote_shares)
        if not is_voting:
            (params, probabilities), convergence = iterate_until_converged(
                run_em_iteration, (params, probabilities), stopping, max_iter=config.max_iter, tol=config.tol
            )
            covariance, max_covariance = candidates.sum(_sum_vote_covariances, probabilities, params)
            correlation = covariance / (max_covariance + config.correlation_prior_weight)
            params = replace(params, vote_correlation=float(np.clip(correlation, 0, 1)))

    statistics = candidates.sum(_compute_statistics, probabilities, params, config)
    hits = statistics.source_votes[_REAL]
    recall = estimate_pooled_rates(
        hits, statistics.source_trials[_REAL], config.prior_recall, config.shrinkage
    )
    precision = estimate_pooled_rates(
        hits, statistics.source_votes.sum(axis=0), config.prior_precision, config.shrinkage
    )
    if is_voting:
        source_weights = np.ones(source_count)
    else:
        log_odds = _compute_vote_log_odds(params.hit_rates, params.false_alarm_rates)
        source_weights = np.maximum(log_odds, config.min_source_weight)
        probabilities = candidates.map(_compute_posteriors, params, params.vote_correlation)
    return DetectionFit(probabilities, source_weights, recall, precision, params, convergence)


def _initialize_params(source_count: int, label_count: int) -> DetectionParams:
    """Return uninformative parameters. With zero prevalence, the first E-step counts no missed parts."""
    return DetectionParams(
        hit_rates=np.ones(source_count),
        false_alarm_rates=np.ones(source_count),
        prevalence=np.zeros(label_count),
        hit_factors=np.ones(label_count),
        false_alarm_factors=np.ones(label_count),
    )


def _compute_silence_probabilities(params: DetectionParams) -> Floats:
    """Return P(no vote) on a real part and on an empty place, with shape (2, n_sources)."""
    probabilities: Floats = np.exp(-np.array([params.hit_rates, params.false_alarm_rates]))
    return probabilities


def _compute_vote_log_odds(hit_rates: Floats, false_alarm_rates: Floats) -> Floats:
    """Return the change in a candidate's log odds when a source votes for it instead of staying silent."""
    log_odds: Floats = np.log(np.expm1(hit_rates) / np.expm1(false_alarm_rates))
    return log_odds


def _compute_vote_shares(candidates: PartCandidates) -> Floats:
    """Return the share of the exposed sources that marked each candidate, or its known truth."""
    vote_shares = candidates.vote_counts / candidates.exposure_counts
    return np.where(np.isnan(candidates.known_truth), vote_shares, candidates.known_truth)


def _compute_unmarked_log_odds(
    candidates: PartCandidates, params: DetectionParams, objects: Ints, labels: Ints
) -> Floats:
    """Return the log odds of a real part where no source votes. `objects` and `labels` are broadcast."""
    log_odds: Floats = (
        logit(params.prevalence)[labels]
        - (candidates.exposure_matrix @ params.hit_rates)[objects] * params.hit_factors[labels]
        + (candidates.exposure_matrix @ params.false_alarm_rates)[objects]
        * params.false_alarm_factors[labels]
    )
    return log_odds


def _compute_posteriors(
    candidates: PartCandidates, params: DetectionParams, vote_correlation: float = 0
) -> Floats:
    """Return P(real | votes) for each candidate, or its known truth. EM treats the votes as independent."""
    vote_label = candidates.label[candidates.vote_candidate]
    hit_rates = params.hit_rates[candidates.vote_source] * params.hit_factors[vote_label]
    false_alarm_rates = (
        params.false_alarm_rates[candidates.vote_source] * params.false_alarm_factors[vote_label]
    )
    # A longer annotation is weaker evidence. The cap keeps length from making it evidence against the part.
    false_alarm_rates = np.minimum(
        false_alarm_rates * candidates.vote_extent, np.maximum(false_alarm_rates, hit_rates / 2)
    )
    log_odds = _compute_unmarked_log_odds(candidates, params, candidates.object, candidates.label)
    log_odds += np.bincount(
        candidates.vote_candidate,
        _compute_vote_log_odds(hit_rates, false_alarm_rates),
        len(candidates.object),
    )
    if vote_correlation:
        log_odds /= 1 + (candidates.exposure_counts - 1) * vote_correlation
    return np.where(np.isnan(candidates.known_truth), expit(log_odds), candidates.known_truth)


def _compute_missed_sizes(candidates: PartCandidates, params: DetectionParams) -> Floats:
    """Return the expected size of the real parts outside the candidates, (n_objects, n_frequent)."""
    objects = np.arange(len(candidates.object_capacity))[:, None]
    probabilities = expit(_compute_unmarked_log_odds(candidates, params, objects, candidates.frequent_labels))
    sizes: Floats = probabilities * candidates.unused_capacity * candidates.is_informative[:, None]
    return sizes


def _sum_vote_covariances(
    candidates: PartCandidates, probabilities: Floats, params: DetectionParams
) -> Floats:
    """Return two sums over the real parts and the ordered pairs (s, t) of their exposed sources.

    With votes v and hit probabilities p, the terms are (v[s] - p[s]) * (v[t] - p[t]), whose expectation is 0
    if votes are independent, and sqrt(p[s] * (1 - p[s]) * p[t] * (1 - p[t])). A label scales every source's
    p, and its standard deviation, as it scales those of the mean source, which keeps the time linear.
    """
    hit_probabilities = -np.expm1(-params.hit_rates)
    mean_probability = hit_probabilities.mean()
    label_probabilities = -np.expm1(np.log1p(-mean_probability) * params.hit_factors)
    label_scales = label_probabilities / mean_probability
    variance_scales = label_scales * (1 - label_probabilities) / (1 - mean_probability)

    def sum_pair_products(values: Floats) -> Floats:
        """Return, for each object, the sum of values[s] * values[t] over its pairs of exposed sources."""
        products: Floats = (candidates.exposure_matrix @ values) ** 2 - candidates.exposure_matrix @ values**2
        return products

    probability_products = sum_pair_products(hit_probabilities)
    deviation_products = sum_pair_products(np.sqrt(hit_probabilities * (1 - hit_probabilities)))
    real_sizes = candidates.size * probabilities
    missed_sizes = _compute_missed_sizes(candidates, params)

    def sum_over_real_parts(object_values: Floats, label_values: Floats) -> float:
        marked_total = real_sizes @ (object_values[candidates.object] * label_values[candidates.label])
        return float(marked_total + object_values @ missed_sizes @ label_values[candidates.frequent_labels])

    # A vote by s adds v[t] - 2 * p[t] for each other exposed source t, to the sum of p[s] * p[t].
    voted = candidates.vote_candidate
    other_probabilities = (candidates.exposure_matrix @ hit_probabilities)[candidates.object[voted]]
    other_probabilities -= hit_probabilities[candidates.vote_source]
    vote_terms = (
        candidates.vote_counts[voted] - 1 - 2 * label_scales[candidates.label[voted]] * other_probabilities
    )
    covariance = real_sizes[voted] @ vote_terms + sum_over_real_parts(probability_products, label_scales**2)
    return np.array([covariance, sum_over_real_parts(deviation_products, variance_scales)])


def _compute_statistics(
    candidates: PartCandidates, probabilities: Floats, params: DetectionParams, config: DetectionConfig
) -> _DetectionStatistics:
    """Run the E-step on the informative objects, including the parts that all sources may have missed."""
    source_count = len(params.hit_rates)
    label_count = len(params.hit_factors)
    exposure_matrix = candidates.exposure_matrix
    sizes = candidates.size * candidates.is_informative[candidates.object]
    capacity = candidates.object_capacity * candidates.is_informative
    object_count = len(capacity)

    # The expected size of the real parts: by candidate, and by (object, frequent label) outside candidates.
    is_split_pair = (
        (candidates.exposure_counts == 2) & (candidates.vote_counts == 1) & np.isnan(candidates.known_truth)
    )
    prior_shift = is_split_pair * config.split_pair_weight * (config.split_pair_probability - probabilities)
    real_sizes = sizes * (probabilities + prior_shift)
    missed_sizes = _compute_missed_sizes(candidates, params)
    real_by_object = np.bincount(candidates.object, real_sizes, object_count) + missed_sizes.sum(axis=1)
    empty_by_object = np.maximum(capacity * label_count - real_by_object, 0)
    vote_sizes = (real_sizes[candidates.vote_candidate], (sizes - real_sizes)[candidates.vote_candidate])

    def sum_votes_by_group(vote_group: Ints, group_count: int) -> Floats:
        """Return the sizes of the real and the empty places with a vote, (2, group_count)."""
        return np.array([np.bincount(vote_group, weights, group_count) for weights in vote_sizes])

    def sum_places_by_label(object_weights: Floats | Ints) -> Floats:
        """Return the sizes of the real and the empty places, weighted by object, (2, n_labels)."""
        weighted_sizes = real_sizes * object_weights[candidates.object]
        real_totals = np.bincount(candidates.label, weighted_sizes, label_count).astype(float)
        real_totals[candidates.frequent_labels] += object_weights @ missed_sizes
        return np.array([real_totals, np.maximum(capacity @ object_weights - real_totals, 0)])

    # The expected number of votes for a real and for an empty place of each object, without label effects.
    baseline_hits = exposure_matrix @ -np.expm1(-params.hit_rates)
    baseline_false_alarms = exposure_matrix @ -np.expm1(-params.false_alarm_rates)
    return _DetectionStatistics(
        source_votes=sum_votes_by_group(candidates.vote_source, source_count),
        source_trials=np.array([real_by_object @ exposure_matrix, empty_by_object @ exposure_matrix]),
        label_votes=sum_votes_by_group(candidates.label[candidates.vote_candidate], label_count),
        label_trials=sum_places_by_label(np.diff(exposure_matrix.indptr)),
        label_baseline_votes=np.array(
            [sum_places_by_label(baseline_hits)[_REAL], sum_places_by_label(baseline_false_alarms)[_EMPTY]]
        ),
        label_places=sum_places_by_label(np.ones(object_count)),
    )


def _estimate_params(statistics: _DetectionStatistics, config: DetectionConfig) -> DetectionParams:
    """Run the M-step, with empirical Bayes shrinkage."""

    def estimate_source_rates(row: int, prior_probability: float) -> Floats:
        probabilities = estimate_pooled_rates(
            statistics.source_votes[row], statistics.source_trials[row], prior_probability, config.shrinkage
        )
        rates: Floats = -np.log1p(-probabilities)
        return rates

    def estimate_label_factors(row: int) -> Floats:
        """Return each label's rate relative to the baseline that its sources' own rates predict."""
        votes = statistics.label_votes[row]
        trials = statistics.label_trials[row]
        baseline_votes = statistics.label_baseline_votes[row]
        rescaled_votes = baseline_votes * divide_or_zero(votes.sum(), baseline_votes.sum())
        baseline = divide_or_zero(rescaled_votes, trials).clip(RATE_EPSILON, _MAX_BASELINE_PROBABILITY)
        rates = shrink_rates(votes, trials, baseline, config.shrinkage)
        # A label's votes fit equally well as all hits or as all false alarms. This constraint identifies
        # the model: most sources mark a real part, and most do not mark an empty place.
        if row == _REAL:
            rates = np.maximum(rates, np.minimum(baseline, _MAJORITY_RATE))
        else:
            rates = np.minimum(rates, np.maximum(baseline, _MAJORITY_RATE))
        factors: Floats = np.log1p(-rates) / np.log1p(-baseline)
        return factors

    places = statistics.label_places
    return DetectionParams(
        hit_rates=estimate_source_rates(_REAL, config.prior_recall),
        false_alarm_rates=estimate_source_rates(_EMPTY, config.prior_false_alarm_probability),
        prevalence=estimate_pooled_rates(
            places[_REAL], places.sum(axis=0), config.prior_prevalence, config.shrinkage
        ),
        hit_factors=estimate_label_factors(_REAL),
        false_alarm_factors=estimate_label_factors(_EMPTY),
    )
