"""Merges the classes of a fitted mixture agglomeratively, until each one qualifies as a camp."""

from itertools import combinations

import numpy as np

from troth.bridging.methods.bridge.cohorts import mark_cohort_pairs
from troth.bridging.methods.bridge.config import BridgeConfig, MergingConfig
from troth.bridging.methods.bridge.gaussian import Gaussian, compute_correlation_matrix, compute_item_weights
from troth.bridging.methods.bridge.mixture import VoterMixture
from troth.bridging.methods.bridge.sample import VoteSample
from troth.core.arrays import Bools, Floats


def build_merge_matrix(
    sample: VoteSample, mixture: VoterMixture, min_count: int, max_count: int, config: BridgeConfig
) -> Floats:
    """Return a 0/1 matrix of shape (n_classes, n_merged) that maps each class to a merged class.

    Pairs of classes are merged while there are more than `max_count`, or while one is too small or redundant.
    Merging always stops at `min_count`. The mixture is not refitted between merges.
    """
    class_sizes = mixture.membership.sum(axis=0) + 1e-9
    class_counts = None if sample.exposure is None else sample.count_class_votes(mixture.membership)

    merge_matrix = np.eye(len(class_sizes))
    while merge_matrix.shape[1] > min_count:
        merged_count = merge_matrix.shape[1]
        sizes = class_sizes @ merge_matrix
        mean_votes = (mixture.mean_votes * class_sizes) @ merge_matrix / sizes
        overall_means, covariance = _compute_class_moments(sample, mean_votes, config)

        is_contrarian = _mark_contrarian_classes(covariance, sizes, config.merging)
        is_redundant = _mark_redundant_classes(
            overall_means, covariance, sizes, is_contrarian, sample.down_rate, config.merging
        )
        min_size = max(config.merging.min_camp_share * sizes.sum(), config.statuses.min_vote_count - 0.5)
        must_merge = (sizes < min_size) | is_redundant
        is_cohort_pair = np.zeros((merged_count, merged_count), bool)
        if class_counts is not None:
            up_counts, down_counts = (counts @ merge_matrix for counts in class_counts)
            is_cohort_pair = mark_cohort_pairs(up_counts, down_counts, sizes, sample.down_rate, config)
            must_merge |= is_cohort_pair.any(axis=1)
        if merged_count <= max_count and not must_merge.any():
            break

        target, source = _choose_merge_pair(
            covariance, sizes, must_merge, is_contrarian, is_cohort_pair, config
        )
        merge_matrix[:, target] += merge_matrix[:, source]
        merge_matrix = np.delete(merge_matrix, source, axis=1)
    return merge_matrix


def have_own_dimensions(sample: VoteSample, mixture: VoterMixture, config: BridgeConfig) -> bool:
    """Return whether every class of `mixture` has opinions that no combination of the others explains."""
    covariance = _compute_class_moments(sample, mixture.mean_votes, config).covariance
    sizes = mixture.membership.sum(axis=0)
    return bool(_mark_own_dimensions(covariance, sizes, sample.down_rate, config.merging).all())


def _compute_class_moments(sample: VoteSample, mean_votes: Floats, config: BridgeConfig) -> Gaussian:
    """Return the mean and covariance over items of `mean_votes` (n_items, n_classes).

    A mean vote above 1 results from an underestimated exposure, and counts as 1.
    """
    item_weights = compute_item_weights(sample.item_vote_counts, config.prior)
    item_weights /= item_weights.sum()
    mean_votes = np.minimum(mean_votes, 1)
    overall_means = item_weights @ mean_votes
    centered = mean_votes - overall_means
    return Gaussian(overall_means, (centered.T * item_weights) @ centered + 1e-9 * np.eye(len(overall_means)))


def _mark_own_dimensions(covariance: Floats, sizes: Floats, down_rate: float, config: MergingConfig) -> Bools:
    """Mark the classes that are distinct in a regression on all others, as a dissenting coalition party is.

    The residual variance is multiplied by `down_rate`, since a difference in exposure also leaves one.
    """
    shares = sizes / sizes.sum()
    distinctness = down_rate * shares * (1 - shares) / np.diag(np.linalg.inv(covariance))
    has_own_dimension: Bools = distinctness >= config.min_own_distinctness
    return has_own_dimension


def _mark_contrarian_classes(covariance: Floats, sizes: Floats, config: MergingConfig) -> Bools:
    """Mark the classes whose mean votes have a strong negative correlation with the whole population's."""
    population_covariance = covariance @ sizes
    deviation_products = np.sqrt(np.diag(covariance) * (sizes @ population_covariance))
    is_contrarian: Bools = population_covariance < -config.strong_correlation * deviation_products
    return is_contrarian


def _mark_redundant_classes(
    overall_means: Floats,
    covariance: Floats,
    sizes: Floats,
    is_contrarian: Bools,
    down_rate: float,
    config: MergingConfig,
) -> Bools:
    """Mark each class that is not distinct from some larger class, and has no dimension of its own.

    `covariance` has shape (n_classes, n_classes), and the other arrays (n_classes,). The distinctness of a
    class with share s of the voters is s (1 - s) times a variance. From a larger class b, that is the sum of

    - the residual variance of its mean votes in a regression on b's. If the slope is negative, the explained
      variance is added instead of subtracted;
    - the square of the distance by which its overall mean is below both 0 and b's overall mean.

    So a class that follows another more weakly or more approvingly is redundant, and a class that votes
    against everything is not.
    """
    variances = np.diag(covariance)
    share_variances = sizes / sizes.sum() * (1 - sizes / sizes.sum())
    residual_variances = variances[:, None] - covariance * np.abs(covariance) / variances
    disapproval = np.maximum(np.minimum(overall_means, 0) - overall_means[:, None], 0)
    distinctness = (residual_variances + disapproval**2) * share_variances[:, None]

    if (~is_contrarian).sum() > 2:
        is_correlated = compute_correlation_matrix(covariance) > config.strong_correlation
        is_indistinct = (distinctness < config.min_additional_distinctness) | is_correlated
    else:
        is_indistinct = distinctness < config.min_first_distinctness
    is_follower: Bools = (is_indistinct & (sizes[:, None] <= sizes) & ~np.eye(len(sizes), dtype=bool)).any(
        axis=1
    )
    return is_follower & ~_mark_own_dimensions(covariance, sizes, down_rate, config)


def _choose_merge_pair(
    covariance: Floats,
    sizes: Floats,
    must_merge: Bools,
    is_contrarian: Bools,
    is_cohort_pair: Bools,
    config: BridgeConfig,
) -> tuple[int, int]:
    """Return the indices of the class that grows and of the class that is merged into it."""
    # Voters who cast constant or random votes join the largest other class, which they dilute least.
    variances = np.diag(covariance)
    is_flat = variances < config.merging.flat_variance_ratio * variances.max()
    if (is_flat & must_merge).any():
        return int(np.where(is_flat, 0, sizes).argmax()), int((is_flat & must_merge).argmax())

    pairs = list(combinations(range(len(sizes)), 2))
    if is_cohort_pair.any():
        pairs = [pair for pair in pairs if is_cohort_pair[pair]]
    elif must_merge.any():
        pairs = [(first, second) for first, second in pairs if must_merge[first] or must_merge[second]]
    # Ward's criterion, on correlation distance, joins the fragments of a minority before the majority absorbs
    # them. A contrarian class may consist of fake accounts, so it joins an ordinary class as a last resort.
    costs = (1 - compute_correlation_matrix(covariance)) / (1 / sizes[:, None] + 1 / sizes)
    return min(pairs, key=lambda pair: (is_contrarian[pair[0]] != is_contrarian[pair[1]], costs[pair]))
