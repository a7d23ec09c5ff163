"""Estimates the true mean of each slice, and the differences between slices, from a random known sample.

This is prediction-powered inference (Angelopoulos, Bates, Fannjiang, Jordan and Zrnic, 2023). In a slice of N
objects with predictions f, of which n have known values y and residuals r = y - f:

    mean = sum(f) / N + sum(r) / n
    variance = var(y) / N + var(r) * (1 / n - 1 / N)

The first term of the variance treats the objects as a sample of many more. The second is the error of the
correction. An interval rests on its slice's own residuals, so it is valid however that slice is biased.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.special import stdtrit

from troth.core.arrays import Floats, Ints, Sparse
from troth.truth.segment_ops import divide_or_zero
from troth.truth.slices.assignment import Slices, to_dense


@dataclass(frozen=True)
class SliceEstimatorConfig:
    """How much a slice borrows from the others."""

    # Degrees of freedom with which the other slices' variance enters that of a slice.
    variance_prior_answers: int = 4
    # Known answers at which a slice's own mean residual has half the weight, if the slices seem alike.
    residual_prior_answers: float = 10
    # Share of the (prompt, slice) cells that are filled, from which a dense product is the faster.
    min_dense_share: float = 0.05


class KnownSample(NamedTuple):
    """Predictions for all objects, and true values for some. A column is a label's indicator, or a number."""

    predictions: "Floats | Sparse"  # (n_objects, n_columns); held out on the known objects
    known_objects: Ints  # (n_known,)
    truth: Floats  # (n_known, n_columns)


class _SliceVariances(NamedTuple):
    sampling: Floats  # (n_slices, n_columns): var(y) / N
    correction: Floats  # (n_slices, n_columns): var(r) * (1 / n - 1 / N); NaN if the slice has no interval
    degrees_of_freedom: Floats  # (n_slices, 1)


_DEFAULT_CONFIG = SliceEstimatorConfig()


class SliceMeanEstimator:
    """The estimates for one sample. `are_shares` says that the columns are indicators of labels."""

    def __init__(
        self,
        sample: KnownSample,
        slices: Slices,
        are_shares: bool,
        config: SliceEstimatorConfig = _DEFAULT_CONFIG,
    ) -> None:
        self.sample = sample
        self.slices = slices
        self.are_shares = are_shares
        self.config = config
        self.known_slices = slices.codes[sample.known_objects]
        self.known_counts = np.bincount(self.known_slices, minlength=slices.count)
        self.known_indicators = slices.build_indicators(sample.known_objects)
        self.residuals = sample.truth - to_dense(sample.predictions[sample.known_objects])
        self.mean_predictions = slices.compute_means(sample.predictions)
        self.mean_residuals = self._average_known(self.residuals)
        self.unbiased_means = self.mean_predictions + self.mean_residuals

    def estimate_means(self) -> tuple[Floats, Floats, Floats]:
        """Return the means and their 90% limits, each (n_slices, n_columns). A missing limit is NaN."""
        sampling, correction, degrees_of_freedom = self._variances
        half_width = _compute_t_quantiles(degrees_of_freedom) * np.sqrt(sampling + correction)
        means = self.unbiased_means + self._compute_pooling_shifts()
        low = np.minimum(self.unbiased_means - half_width, means)
        return means, low, np.maximum(self.unbiased_means + half_width, means)

    def estimate_differences(
        self, first: Ints, second: Ints, differences: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Return the 90% limits of `first` minus `second`, and how many more known answers would settle it.

        `differences` has the point estimates. It and the results have shape (n_pairs, n_columns).
        """
        sampling, correction, degrees_of_freedom = self._variances
        variances = sampling + correction
        unpaired_variance = variances[first] + variances[second]
        # The Welch-Satterthwaite approximation.
        squares = variances**2 / degrees_of_freedom
        quantiles = _compute_t_quantiles(
            divide_or_zero(unpaired_variance**2, squares[first] + squares[second])
        )
        variance = unpaired_variance
        correction_variance = correction[first] + correction[second]
        if self.slices.prompt_codes is not None:
            covariance, correction_covariance = self._estimate_covariances(self.slices.prompt_codes)
            variance = np.maximum(variance - 2 * covariance[first, second], 0)
            correction_variance = (correction_variance - 2 * correction_covariance[first, second]).clip(
                0, variance
            )
        center = self.unbiased_means[first] - self.unbiased_means[second]
        half_width = quantiles * np.sqrt(variance)
        low = np.minimum(center - half_width, differences)
        high = np.maximum(center + half_width, differences)

        # The variance of the correction is proportional to 1 / n - 1 / N. Solve for the n that it needs.
        known_count = (self.known_counts[first] + self.known_counts[second])[:, None]
        object_count = (self.slices.sizes[first] + self.slices.sizes[second])[:, None]
        allowed_variance = (differences / quantiles) ** 2 - (variance - correction_variance)
        with np.errstate(divide="ignore", invalid="ignore"):
            scaled_variance = allowed_variance / correction_variance * (1 / known_count - 1 / object_count)
            required_count = 1 / (1 / object_count + scaled_variance)
        more_known = np.maximum(np.ceil(required_count) - known_count, 1)
        can_settle = (allowed_variance > 0) & (known_count < object_count)
        return low, high, np.where((low > 0) | (high < 0), 0, np.where(can_settle, more_known, np.nan))

    def _average_known(self, matrix: Floats) -> Floats:
        """Return the mean in each slice of `matrix` (n_known, n_columns), or 0 where none is known."""
        return divide_or_zero(self.known_indicators @ matrix, self.known_counts[:, None])

    def _sum_known_squares(self, matrix: Floats) -> Floats:
        """Return (n_slices, n_columns): the sums of squares of `matrix` about each slice's mean."""
        squares: Floats = (
            self.known_indicators @ (matrix - self._average_known(matrix)[self.known_slices]) ** 2
        )
        return squares

    @cached_property
    def _variances(self) -> _SliceVariances:
        """Estimate each slice's variances, moderated toward those of the other slices (Smyth, 2004)."""
        known_counts = self.known_counts[:, None]
        sizes = self.slices.sizes[:, None]
        own_freedom = np.maximum(known_counts - 1, 0)
        other_freedom = own_freedom.sum() - own_freedom
        prior_freedom = np.minimum(other_freedom, self.config.variance_prior_answers)
        degrees_of_freedom = np.maximum(own_freedom + prior_freedom, 1).astype(float)

        def estimate_variance(matrix: Floats) -> Floats:
            squares = self._sum_known_squares(matrix)
            other_variance = divide_or_zero(np.maximum(squares.sum(axis=0) - squares, 0), other_freedom)
            variance: Floats = (squares + prior_freedom * other_variance) / degrees_of_freedom
            return variance

        # One pseudo-error for each label gives an interval to a label that the sample lacks.
        residual_variance = estimate_variance(self.residuals) + self.are_shares / degrees_of_freedom
        has_interval = (known_counts > 0) & (self.are_shares | (own_freedom + prior_freedom > 0))
        correction = residual_variance * (1 / np.maximum(known_counts, 1) - 1 / sizes)
        if self.are_shares:
            # A share that was counted from N objects keeps a variance even if it is 0 or 1.
            shares = (self.unbiased_means.clip(0, 1) * sizes + 0.5) / (sizes + 1)
            true_variance = shares * (1 - shares)
        else:
            true_variance = estimate_variance(self.sample.truth)
        return _SliceVariances(
            true_variance / sizes, np.where(has_interval, correction, np.nan), degrees_of_freedom
        )

    def _compute_pooling_shifts(self) -> Floats:
        """Return the shifts that move each slice's mean residual toward that of all slices.

        The weights are those of a random-effects model, fitted by moments. Known objects are not shifted.
        """
        known_counts = self.known_counts[:, None]
        deviations = self.mean_residuals - self.residuals.mean(axis=0)
        sampled_count = np.count_nonzero(known_counts)
        known_count = known_counts.sum()
        within_variance = self._sum_known_squares(self.residuals).sum() / max(known_count - sampled_count, 1)
        excess = max((known_counts * deviations**2).sum() - (sampled_count - 1) * within_variance, 0)
        between_variance = excess / max(known_count - (known_counts**2).sum() / known_count, 1)
        between_variance += within_variance / self.config.residual_prior_answers
        # One pseudo-error, whose squares sum to 2, keeps a few answers from determining a slice's shares.
        slice_variances = within_variance + 2 * self.are_shares / self._variances.degrees_of_freedom
        own_weights = divide_or_zero(
            known_counts * between_variance, known_counts * between_variance + slice_variances
        )
        shifts: Floats = (own_weights - 1) * deviations * (1 - known_counts / self.slices.sizes[:, None])
        return shifts

    def _estimate_covariances(self, prompt_codes: Ints) -> tuple[Floats, Floats]:
        """Return the covariances of the slices' means, and the parts that more known answers would remove.

        Both have shape (n_slices, n_slices, n_columns), and are clustered by prompt. An object's influence
        on its slice's mean is (f - mean(f)) / N, plus (r - mean(r)) / n if it is known. The sum of the
        products of two slices' influences on each prompt estimates their covariance.
        """
        slices = self.slices
        known_objects = self.sample.known_objects
        known_counts = self.known_counts[self.known_slices]
        sampled_shares = known_counts / slices.sizes[self.known_slices]
        known_prompts = np.unique(prompt_codes[known_objects], return_inverse=True)[1]
        column_count = self.residuals.shape[1]
        covariance, correction_covariance = np.zeros((2, slices.count, slices.count, column_count))
        for column in range(column_count):
            predictions = to_dense(self.sample.predictions[:, [column]])[:, 0]
            influences = (predictions - self.mean_predictions[slices.codes, column]) / slices.sizes[
                slices.codes
            ]
            residuals = self.residuals[:, column] - self.mean_residuals[self.known_slices, column]
            influences[known_objects] += residuals / known_counts
            # The correlations are estimated, and the variances are those of the slices' own intervals.
            products = self._sum_products(influences, prompt_codes, slices.codes)
            variances = np.nan_to_num(self._variances.sampling + self._variances.correction)[:, column]
            scales = np.sqrt(np.minimum(divide_or_zero(variances, products.diagonal()), 1))
            covariance[..., column] = products * np.outer(scales, scales)
            correction_influences = residuals / known_counts * np.sqrt(1 - sampled_shares)
            correction_covariance[..., column] = self._sum_products(
                correction_influences, known_prompts, self.known_slices
            )
        return covariance, correction_covariance

    def _sum_products(self, values: Floats, prompt_codes: Ints, slice_codes: Ints) -> Floats:
        """Return M.T @ M, for the matrix M (n_prompts, n_slices) with `values` at the given codes."""
        shape = (int(prompt_codes.max()) + 1, self.slices.count)
        matrix = coo_array((values, (prompt_codes, slice_codes)), shape)
        if len(values) < self.config.min_dense_share * shape[0] * shape[1]:
            return to_dense((matrix.T @ matrix).tocsr())
        dense = matrix.toarray()
        products: Floats = dense.T @ dense
        return products


def _compute_t_quantiles(degrees_of_freedom: Floats) -> Floats:
    """Return the 95% quantiles of Student's t, for degrees of freedom rounded to whole numbers from 1."""
    rounded = np.nan_to_num(degrees_of_freedom).round().clip(1).astype(int)
    is_used = np.bincount(rounded.ravel(), minlength=1) > 0
    quantiles = np.zeros(len(is_used))
    quantiles[is_used] = stdtrit(np.flatnonzero(is_used), 0.95)
    return quantiles.take(rounded)
