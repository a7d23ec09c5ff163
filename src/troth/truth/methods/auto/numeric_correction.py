"""Corrects the weighted mean with a ridge regression of its error on the known answers.

The features are a quadratic polynomial of the estimate, the deviations of selected sources from it, and the
slice. The penalties are averaged by their leave-one-out errors, which also set the width of the intervals.
"""

from itertools import product
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from troth.base.model import AlignedModel
from troth.core.arrays import Floats, Ints, build_one_hot
from troth.truth.methods.auto.config import CorrectionConfig
from troth.truth.methods.auto.trust import Z_90
from troth.truth.stored_tables import ModelTables

_INTERVAL_COVERAGE = 0.9  # the coverage to which Z_90 corresponds
_POLYNOMIAL_TERMS = 3  # intercept, linear and quadratic; the sources' features follow them


class PolynomialCorrection(NamedTuple):
    """A correction that depends on the estimate alone, with the parameters of the interval.

    The polynomial is in x = (estimate - center) / radius, which is in [-1, 1] on the known objects. The
    defaults make no correction, and give a normal interval.
    """

    critical_value: float = Z_90  # half-width of the 90% interval, in standard errors
    error_floor: float = 0.0  # added in quadrature, since sources can agree and all be wrong
    center: float = 0.0
    radius: float = np.inf
    intercept: float = 0.0
    slope: float = 0.0
    quadratic: float = 0.0

    def inflate_errors(self, standard_errors: Floats) -> Floats:
        return np.hypot(standard_errors, self.error_floor)

    def build_features(self, estimates: Floats) -> Floats:
        """Return (n_objects, 3): 1, x and min(x**2, 1). Extrapolation is thus linear."""
        scaled = estimates / self.radius - self.center / self.radius  # dividing first avoids overflow
        return np.column_stack([np.ones(len(scaled)), scaled, scaled.clip(-1, 1) ** 2])

    def predict_offsets(self, estimates: Floats) -> Floats:
        """Return the amount to add to each estimate."""
        return self.build_features(estimates) @ (self.intercept, self.slope, self.quadratic)


class NumericCorrection(NamedTuple):
    """The coefficients of the regression."""

    polynomial: PolynomialCorrection
    source_coefficients: Floats  # (n_sources,); on the deviation of each source's claim from the estimate
    slice_offsets: Floats | None = None  # (n_slices,); None without several slices

    def align_to_sources(self, model: AlignedModel) -> "NumericCorrection":
        """Return the coefficients for new claims. An unseen source gets 0, and so does the slice code -1."""
        slice_offsets = None if self.slice_offsets is None else np.append(self.slice_offsets, 0)
        source_coefficients = model.take_rows("sources", self.source_coefficients, 0)
        return NumericCorrection(self.polynomial, source_coefficients, slice_offsets)

    def to_tables(self) -> ModelTables:
        polynomial = self.polynomial
        row = {
            "width": polynomial.critical_value,
            "least_error": polynomial.error_floor,
            "centre": polynomial.center,
            "reach": polynomial.radius,
            "offset": polynomial.intercept,
            "slope": polynomial.slope,
            "bend": polynomial.quadratic,
        }
        tables = {
            "curve": pl.DataFrame([row]),
            "distances": pl.DataFrame({"weight": self.source_coefficients}),
        }
        if self.slice_offsets is not None:
            tables["correction_slices"] = pl.DataFrame({"weight": self.slice_offsets})
        return tables

    @classmethod
    def from_tables(cls, tables: ModelTables) -> Self:
        row = tables["curve"].row(0, named=True)
        polynomial = PolynomialCorrection(
            critical_value=row["width"],
            error_floor=row["least_error"],
            center=row["centre"],
            radius=row["reach"],
            intercept=row["offset"],
            slope=row["slope"],
            quadratic=row["bend"],
        )
        slice_offsets = (
            tables["correction_slices"]["weight"].to_numpy() if "correction_slices" in tables else None
        )
        return cls(polynomial, tables["distances"]["weight"].to_numpy(), slice_offsets)


class _SliceDesign(NamedTuple):
    """The columns of the slices' offsets. Each row has one nonzero entry, so they are eliminated in O(n)."""

    codes: Ints  # (n_known,)
    entries: Floats  # (n_known,), with a mean square of 1
    slice_count: int
    penalty: float = np.inf  # in known answers; infinite for no offsets

    def compute_denominators(self) -> Floats:
        """Return (n_slices,): the diagonal of Z.T @ Z + penalty, for this matrix Z."""
        return np.bincount(self.codes, self.entries**2, self.slice_count) + self.penalty

    def fit_offsets(self, targets: Floats) -> Floats:
        """Return (n_slices, n_columns): the ridge coefficients for each column of `targets`."""
        matrix = build_one_hot(self.codes, self.slice_count, self.entries)
        offsets: Floats = matrix.T @ targets / self.compute_denominators()[:, None]
        return offsets

    def remove_offsets(self, targets: Floats) -> Floats:
        """Return the residuals of `fit_offsets`."""
        return targets - self.entries[:, None] * self.fit_offsets(targets)[self.codes]


def fit_numeric_correction(
    estimates: Floats,
    standard_errors: Floats,
    true_values: Floats,
    source_deviations: Floats,
    sources: Ints,
    source_count: int,
    slice_codes: Ints,
    slice_count: int,
    outlier_threshold: float,
    config: CorrectionConfig,
) -> tuple[NumericCorrection, Floats]:
    """Return the correction, and each known object's leave-one-out corrected estimate.

    The first three arrays and `slice_codes` have shape (n_known,). `source_deviations` has a row for each
    known object, and a column for each of `sources`, out of `source_count` in all. Rows are weighted by
    inverse variance. With fewer than `min_numeric_answers` rows, only the interval is fitted, since
    they may be a list of mistakes.
    """
    unit = np.abs(np.concatenate([estimates, true_values, [1e-300]])).max()  # so that no square overflows
    errors = true_values / unit - estimates / unit
    error_floor = np.median(standard_errors) or unit * np.abs(errors).mean()
    if config.min_bias_answers <= len(errors) < config.min_numeric_answers:
        # If all errors have one sign, the one nearest 0 is the sign test's confidence limit for a bias.
        error_floor = np.hypot(error_floor, unit * max(errors.min(), -errors.max(), 0))
    polynomial = PolynomialCorrection(error_floor=float(error_floor))
    error_scales = np.maximum(polynomial.inflate_errors(standard_errors) / unit, 1e-12)
    residuals = errors / error_scales
    source_coefficients = np.zeros(source_count)
    slice_offsets = None
    if len(true_values) >= config.min_numeric_answers:
        center = unit * np.average(estimates / unit, weights=error_scales**-2)
        radius = np.abs(estimates - center).max() or np.inf
        polynomial = polynomial._replace(center=float(center), radius=float(radius))
        design = (
            np.column_stack([polynomial.build_features(estimates), source_deviations / unit])
            / error_scales[:, None]
        )
        offset_scale = np.sqrt(np.mean(error_scales**-2))
        slice_design = _SliceDesign(slice_codes, 1 / error_scales / offset_scale, slice_count)
        target = _winsorize_errors(residuals, slice_codes, outlier_threshold)
        clipped_parts = residuals - target
        if slice_count > 1:
            slice_design = slice_design._replace(
                penalty=_choose_slice_penalty(design, target, slice_design, config)
            )
        penalties = list(product(config.polynomial_penalties, config.source_penalties))
        coefficients, residuals = _fit_averaged_ridge(design, target, slice_design, penalties, config)
        residuals += clipped_parts
        if slice_count > 1:
            offsets = slice_design.fit_offsets((target - design @ coefficients)[:, None])
            slice_offsets = unit * (offsets[:, 0] / offset_scale)
        intercept, slope, quadratic = map(float, unit * coefficients[:_POLYNOMIAL_TERMS])
        polynomial = polynomial._replace(intercept=intercept, slope=slope, quadratic=quadratic)
        source_coefficients[sources] = coefficients[_POLYNOMIAL_TERMS:]
    polynomial = polynomial._replace(critical_value=_estimate_critical_value(residuals, config))
    correction = NumericCorrection(polynomial, source_coefficients, slice_offsets)
    return correction, true_values - unit * error_scales * residuals


def _winsorize_errors(errors: Floats, slice_codes: Ints, outlier_threshold: float) -> Floats:
    """Return the standardized `errors`, clipped so that a mistyped known answer has a bounded effect.

    With q the 90% quantile of a slice's absolute errors and m their median, the limit is
    q + outlier_threshold * max(q - m, 1). So an error that over a tenth of a slice shares is not clipped.
    """
    quantile = pl.col("size").quantile(_INTERVAL_COVERAGE, "lower")
    limit = quantile + outlier_threshold * (quantile - pl.median("size")).clip(lower_bound=1)
    sizes = pl.DataFrame({"size": np.abs(errors), "slice": slice_codes})
    limits = sizes.select(limit.over("slice")).to_series().to_numpy()
    return np.clip(errors, -limits, limits)


def _estimate_critical_value(residuals: Floats, config: CorrectionConfig) -> float:
    """Return the conformal 90% quantile of the standardized `residuals`, shrunk geometrically toward Z_90."""
    sample_size = len(residuals)
    rank = min(int(np.ceil(_INTERVAL_COVERAGE * (sample_size + 1))), sample_size)
    quantile = max(np.sort(np.abs(residuals))[rank - 1], Z_90 / 10)  # so that no interval has zero width
    data_weight = sample_size**2 / (sample_size**2 + config.width_prior_answers**2)
    return float(Z_90 * (quantile / Z_90) ** data_weight)


def _choose_slice_penalty(
    design: Floats, target: Floats, slice_design: _SliceDesign, config: CorrectionConfig
) -> float:
    """Return the geometric mean of the slices' penalties, weighted by their leave-one-out likelihoods.

    The other penalties are held at their medians.
    """
    penalties = [(float(np.median(config.polynomial_penalties)), float(np.median(config.source_penalties)))]
    all_residuals = [
        _fit_averaged_ridge(design, target, slice_design._replace(penalty=penalty), penalties, config)[1]
        for penalty in config.slice_penalties
    ]
    return float(
        np.exp(np.average(np.log(config.slice_penalties), weights=_compute_likelihoods(all_residuals)))
    )


def _compute_likelihoods(all_residuals: list[Floats]) -> Floats:
    """Return each array's relative Laplace likelihood, which is (mean absolute residual) ** -n."""
    losses = np.abs(all_residuals).mean(axis=1) + 1e-12
    likelihoods: Floats = (losses.min() / losses) ** len(all_residuals[0])
    return likelihoods


def _fit_averaged_ridge(
    design: Floats,
    target: Floats,
    slice_design: _SliceDesign,
    penalty_pairs: list[tuple[float, float]],
    config: CorrectionConfig,
) -> tuple[Floats, Floats]:
    """Return the coefficients and the leave-one-out residuals of ridge regressions, averaged over penalties.

    Each pair of a polynomial and a source penalty is weighted by the likelihood of its leave-one-out
    residuals. The slices' offsets are fitted jointly, by block elimination, and are not returned.
    """
    transform = _build_standardizing_transform(design)
    full_design = design @ transform
    design = slice_design.remove_offsets(full_design)
    target_residuals = slice_design.remove_offsets(target[:, None])[:, 0]
    slice_leverage = slice_design.entries**2 / slice_design.compute_denominators()[slice_design.codes]
    gram_matrix = full_design.T @ design
    source_count = len(transform) - _POLYNOMIAL_TERMS
    all_coefficients = []
    all_residuals = []
    for polynomial_penalty, source_penalty in penalty_pairs:
        quadratic_penalty = max(polynomial_penalty, config.min_quadratic_penalty)
        penalties = [
            polynomial_penalty,
            polynomial_penalty,
            quadratic_penalty,
            *[source_penalty] * source_count,
        ]
        estimator = np.linalg.solve(gram_matrix + np.diag(penalties), design.T)
        coefficients = estimator @ target
        leverage = slice_leverage + np.einsum("ij,ji->i", design, estimator)
        all_coefficients.append(coefficients)
        all_residuals.append((target_residuals - design @ coefficients) / np.maximum(1 - leverage, 1e-9))
    likelihoods = _compute_likelihoods(all_residuals)
    return (
        transform @ np.average(all_coefficients, axis=0, weights=likelihoods),
        np.average(all_residuals, axis=0, weights=likelihoods),
    )


def _build_standardizing_transform(design: Floats) -> Floats:
    """Return the square matrix T for which the penalties on `design @ T` are in units of observations.

    T makes the linear and quadratic columns orthogonal to the intercept column, and scales columns to a mean
    square of 1. The sources' columns share one scale. A column that is numerically zero becomes exactly zero.
    """
    intercept_column = design[:, 0]
    transform = np.eye(design.shape[1])
    projections = (intercept_column @ design[:, 1:_POLYNOMIAL_TERMS]) / (intercept_column @ intercept_column)
    transform[0, 1:_POLYNOMIAL_TERMS] = -projections
    mean_squares = ((design @ transform) ** 2).mean(axis=0)
    source_squares = mean_squares[_POLYNOMIAL_TERMS:]
    mean_squares[_POLYNOMIAL_TERMS:] = source_squares.sum() / max(len(source_squares), 1)
    transform /= np.sqrt(np.where(mean_squares > 1e-18 * mean_squares[0], mean_squares, np.inf))
    return transform
