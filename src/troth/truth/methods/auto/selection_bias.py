"""Tests whether the known objects are a random sample, and decides what they can train if they are not.

Users also supply equal numbers of each label, examples of one label, or only the mistakes that they noticed.
The fit never sees the known answers, so its probabilities have the same distribution on a random sample as on
all objects.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from troth.core.arrays import Bools, Floats, Ints, Sparse
from troth.truth.methods.auto.config import SelectionBiasConfig
from troth.truth.slices.assignment import Slices, to_dense
from troth.truth.slices.sampling import compute_heterogeneity_p_value, compute_selection_p_value
from troth.truth.slices.selection_odds import compute_selection_log_odds, compute_single_label_log_factors


class LabelSample(NamedTuple):
    """The known objects of a task with labels."""

    objects: Ints  # (n_known,)
    true_labels: Ints  # (n_known,)
    votes: Floats  # (n_labels, n_known); proportional to the claims of each label

    def select_rows(self, mask: Bools) -> "LabelSample":
        return LabelSample(self.objects[mask], self.true_labels[mask], self.votes[:, mask])


class SampleAssessment(NamedTuple):
    """How the known objects relate to all objects."""

    is_random: bool  # outside `rejected_slices`
    rejected_slices: Bools  # (n_slices,); whether a slice's known answers are more probably a selection
    training_slices: Bools  # (n_slices,); whether a slice's known answers can train the correction
    intercept_scales: Floats  # (n_slices,), in [0, 1]; the factor on each slice's own correction


class _PooledAssessment(NamedTuple):
    """How the known objects of several slices together relate to all objects."""

    is_random: bool
    can_train: bool  # whether a correction that is fitted to them is valid for the other objects


def is_random_numeric_sample(
    estimates: Floats, spreads: Floats, known_objects: Ints, slices: Slices, config: SelectionBiasConfig
) -> bool:
    """Return whether the known objects resemble all objects in their estimates and their uncertainty.

    `estimates` and `spreads` (n_objects,) must not depend on the known answers. They are compared by rank, as
    is the distance of an estimate's rank from the median, so outliers have no effect.
    """
    estimate_ranks, spread_ranks = (
        (pl.Series(values).rank().to_numpy() - 0.5) / len(values) for values in (estimates, spreads)
    )
    statistics = np.column_stack([estimate_ranks, np.abs(2 * estimate_ranks - 1), spread_ranks])
    p_value = statistics.shape[1] * compute_selection_p_value(statistics, known_objects, slices)
    return bool(p_value > config.significance_level)


def is_almost_all_wrong(is_correct: Bools, config: SelectionBiasConfig) -> bool:
    """Return whether almost no known object was answered correctly.

    A list of corrections is then far more likely than sources that are always wrong.
    """
    return bool(is_correct.mean() < config.negligible_share)


def assess_sample(
    predictions: "Floats | Sparse",
    sample: LabelSample,
    slices: Slices,
    is_claimed_label: Bools,
    is_ordinal: bool,
    config: SelectionBiasConfig,
) -> SampleAssessment:
    """Test the known objects against all objects, in each slice and in all slices together.

    `predictions` (n_objects, n_labels) has probabilities that do not depend on the known answers.
    `is_claimed_label` (n_labels,) marks the labels in the claims.
    """
    known_slices = slices.codes[sample.objects]
    label_counts = np.zeros((slices.count, len(is_claimed_label)), int)
    np.add.at(label_counts, (known_slices, sample.true_labels), 1)
    known_counts = label_counts.sum(axis=1)
    log_odds = _estimate_selection_log_odds(
        predictions, sample, slices, label_counts, is_claimed_label, is_ordinal, config
    )
    is_rejected = log_odds > 0
    # P(random) - P(selection), so a slice's correction reaches 0 continuously as the slice is rejected.
    intercept_scales = np.maximum(np.tanh(-log_odds / 2), 0)

    def assess_slices(slice_mask: Bools) -> _PooledAssessment:
        subsample = sample.select_rows(slice_mask[known_slices])
        if not len(subsample.objects):
            return _PooledAssessment(False, False)
        return _assess_pooled_sample(predictions, subsample, slices, is_claimed_label, is_ordinal, config)

    assessment = assess_slices(~is_rejected)
    is_random = assessment.is_random
    training_slices = (known_counts > 0) & ~is_rejected
    if not is_random:
        intercept_scales[np.isfinite(log_odds)] = 0  # there is no random sample of which they could be part
        expected_counts = known_counts[:, None] * slices.compute_means(predictions)
        training_slices &= (expected_counts * (label_counts == 0)).sum(axis=1) < config.max_missing_objects
        assessment = assess_slices(training_slices)
    can_train = assessment.can_train and np.count_nonzero(training_slices @ label_counts) > 1
    return SampleAssessment(is_random, is_rejected, training_slices & can_train, intercept_scales)


def _estimate_selection_log_odds(
    predictions: "Floats | Sparse",
    sample: LabelSample,
    slices: Slices,
    label_counts: Ints,
    is_claimed_label: Bools,
    is_ordinal: bool,
    config: SelectionBiasConfig,
) -> Floats:
    """Return (n_slices,): the log odds that a slice's known answers are examples of one label, or mistakes.

    They are -inf if the answers are neither. `label_counts` (n_slices, n_labels) counts the known answers.
    """
    known_slices = slices.codes[sample.objects]
    known_counts = label_counts.sum(axis=1)
    log_factors = np.full((2, slices.count), -np.inf)
    single_label_factors, mistake_factors = log_factors
    has_one_label = np.count_nonzero(label_counts, axis=1) == 1
    if has_one_label.any():
        has_other_answer = np.ravel(predictions.argmax(axis=1)) != label_counts.argmax(axis=1)[slices.codes]
        other_shares = np.bincount(slices.codes, has_other_answer, slices.count) / slices.sizes
        error_counts = np.bincount(known_slices[has_other_answer[sample.objects]], minlength=slices.count)
        single_label_factors[has_one_label] = compute_single_label_log_factors(
            known_counts[has_one_label], error_counts[has_one_label], 1 - other_shares[has_one_label]
        )
    probabilities = to_dense(predictions[sample.objects]).T
    for code in np.flatnonzero(known_counts):
        is_in_slice = known_slices == code
        _, true_labels, votes = sample.select_rows(is_in_slice)
        if _is_list_of_mistakes(
            probabilities[:, is_in_slice], votes, true_labels, is_claimed_label, is_ordinal, config
        ):
            mistake_factors[code] = -known_counts[code] * np.log(config.max_error_share)
    return compute_selection_log_odds(log_factors, known_counts, slices.sizes)


def _assess_pooled_sample(
    predictions: "Floats | Sparse",
    sample: LabelSample,
    slices: Slices,
    is_claimed_label: Bools,
    is_ordinal: bool,
    config: SelectionBiasConfig,
) -> _PooledAssessment:
    """Test `sample` as a whole, with Bonferroni-corrected z-tests of mean probabilities."""
    true_labels = sample.true_labels
    probabilities = to_dense(predictions[sample.objects]).T
    label_count, sample_size = probabilities.shape
    if _is_list_of_mistakes(probabilities, sample.votes, true_labels, is_claimed_label, is_ordinal, config):
        return _PooledAssessment(is_random=False, can_train=False)

    max_probabilities = to_dense(predictions.max(axis=1)).reshape(-1, 1)
    # The factor counts the labels, and not the further statistic, their greatest probability.
    p_value = label_count * min(
        compute_selection_p_value(statistics, sample.objects, slices)
        for statistics in (predictions, max_probabilities)
    )

    sample_counts = np.bincount(true_labels, minlength=label_count)
    is_balanced = bool(np.ptp(sample_counts[sample_counts > 0]) <= 1)
    has_several_labels = sample_counts.max() < sample_size  # one label cannot train a classifier
    level = _choose_significance_level(slices.codes[sample.objects], true_labels, is_balanced, config)
    if level > config.significance_level:  # the counts look like quotas, which may differ between slices
        heterogeneity_p_value = compute_heterogeneity_p_value(predictions, sample.objects, slices)
        p_value = min(p_value, max(label_count - 1, 1) * heterogeneity_p_value)
    if p_value > level:
        return _PooledAssessment(is_random=True, can_train=has_several_labels)

    predicted_shares = slices.compute_means(predictions)[slices.codes[sample.objects]].mean(axis=0)
    expected_missing_objects = (sample_size * predicted_shares) @ (sample_counts == 0)
    can_train = has_several_labels and expected_missing_objects < config.max_missing_objects
    return _PooledAssessment(is_random=False, can_train=can_train)


def _choose_significance_level(
    known_slices: Ints, true_labels: Ints, is_balanced: bool, config: SelectionBiasConfig
) -> float:
    """Return the level of the test, which is higher if the counts of the labels look like quotas.

    Let g be the greatest common divisor of the counts of each label in each slice, of which f are free given
    the slices' totals. A random sample has that divisor with a probability of about g**-f. The level is
    divided by that probability, up to `balanced_significance_level`.
    """
    counts = np.unique(np.stack([known_slices, true_labels]), axis=1, return_counts=True)[1]
    free_count = len(counts) - len(np.unique(known_slices))
    probability = 0 if is_balanced else float(np.gcd.reduce(counts)) ** -free_count
    return float(
        config.significance_level
        / max(probability, config.significance_level / config.balanced_significance_level)
    )


def _is_list_of_mistakes(
    probabilities: Floats,
    votes: Floats,
    true_labels: Ints,
    is_claimed_label: Bools,
    is_ordinal: bool,
    config: SelectionBiasConfig,
) -> bool:
    """Return whether the fit or the vote is wrong on almost every known object, with no systematic cause.

    Systematic causes are ratings that err in one direction, and true labels that no source uses.
    `probabilities` and `votes` have shape (n_labels, n_known).
    """
    level_errors = true_labels - probabilities.argmax(axis=0)
    minority_direction_share = min((level_errors > 0).mean(), (level_errors < 0).mean())
    is_shifted_scale = is_ordinal and minority_direction_share < config.negligible_share
    has_unclaimed_labels = (~is_claimed_label[true_labels]).mean() > config.negligible_share
    if is_shifted_scale or has_unclaimed_labels:
        return False
    objects = np.arange(len(true_labels))
    return any(
        is_almost_all_wrong(scores[true_labels, objects] >= scores.max(axis=0), config)
        for scores in (probabilities, votes)
    )
