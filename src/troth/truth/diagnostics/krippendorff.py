"""Krippendorff's alpha for many groups of units at once, in memory proportional to the number of claims.

Alpha is 1 - D_o / D_e. D_o is the mean distance between two claims on one unit, and D_e is the mean distance
between any two claims of the group. The 90% intervals use the jackknife over units, on log(D_o / D_e).
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from troth.core.arrays import Floats, Ints
from troth.truth.diagnostics.encoding import sum_by_group

MeasurementLevel = Literal["nominal", "ordinal", "interval"]

_ZERO_TOLERANCE = 1e-12  # a relative disagreement below this is rounding error
_MAX_LOG_HALF_WIDTH = 50  # keeps exp() finite where the standard error dwarfs the estimate


class ReliabilityData(NamedTuple):
    """Sparse claim counts for several groups of units. Alpha is computed separately for each group.

    A unit has at least two claims. A cell is one value within one group, and cells are sorted by group and
    value. An entry is the number of claims of one cell's value on one unit.
    """

    unit_group: Ints  # (n_units,)
    unit_weight: Floats  # (n_units,): the number of identical units that each represents
    entry_unit: Ints  # (n_entries,)
    entry_cell: Ints  # (n_entries,)
    entry_count: Floats  # (n_entries,)
    cell_group: Ints  # (n_cells,)
    cell_value: Floats  # (n_cells,): used only at the interval level

    def sum_by_unit(self, entry_array: Floats) -> Floats:
        """Sum an array over the entries within each unit."""
        return sum_by_group(self.entry_unit, entry_array, len(self.unit_group))

    def sum_by_group(self, unit_array: Floats) -> Floats:
        """Sum an array over the units within each group, weighted by `unit_weight`."""
        return sum_by_group(self.unit_group, self.unit_weight * unit_array)

    def count_claims_by_cell(self) -> Floats:
        """Return the number of claims in each cell, weighted by `unit_weight`."""
        weighted_counts = self.entry_count * self.unit_weight[self.entry_unit]
        return sum_by_group(self.entry_cell, weighted_counts, len(self.cell_group))


class AgreementEstimate(NamedTuple):
    """An estimate with its 90% interval. Each array has shape (n_groups,), with NaN where undefined."""

    value: Floats
    low: Floats
    high: Floats


def estimate_alpha(
    data: ReliabilityData, level: MeasurementLevel, group_pool: Ints | None = None
) -> AgreementEstimate:
    """Return Krippendorff's alpha for each group, with the distance of the measurement level `level`.

    With `group_pool` (n_groups,), return it for each pool instead. The groups are then strata, within which
    D_e is measured. A stratum of one unit says nothing about chance, and is left out.
    """
    unit_size = data.sum_by_unit(data.entry_count)
    if level == "nominal":
        within_distance, total_distance = _sum_nominal_distances(data, unit_size)
    else:
        within_distance, total_distance = _sum_squared_distances(data, unit_size, level)
    unit_observed = within_distance / (unit_size - 1)
    group_size = data.sum_by_group(unit_size)
    group_observed = data.sum_by_group(unit_observed)
    group_expected = data.sum_by_group(total_distance)
    group = data.unit_group

    # The sums of each group, and of its other units when one is left out. D_e is scaled like D_o.
    remaining_observed = group_observed[group] - unit_observed
    remaining_expected = group_expected[group] - 2 * total_distance + within_distance
    remaining_expected *= remaining_expected > _ZERO_TOLERANCE * group_expected[group]
    remaining_expected /= np.maximum(group_size[group] - unit_size - 1, 1)
    group_expected /= group_size - 1
    if group_pool is not None:
        is_informative = data.sum_by_group(np.ones(len(group))) > 1
        group_observed *= is_informative
        group_expected *= is_informative
        pool_observed = sum_by_group(group_pool, group_observed)
        pool_expected = sum_by_group(group_pool, group_expected)
        remaining_observed += (pool_observed[group_pool] - group_observed)[group]
        remaining_expected += (pool_expected[group_pool] - group_expected)[group]
        group_observed = pool_observed
        group_expected = pool_expected
        data = data._replace(unit_group=group_pool[group])
    jackknife_ratios = _divide_or_nan(remaining_observed, remaining_expected)
    return _build_estimate(
        data, _divide_or_nan(group_observed, group_expected), jackknife_ratios, lower_limit=-1
    )


def estimate_raw_agreement(data: ReliabilityData) -> AgreementEstimate:
    """Return the share of equal pairs among a unit's claims, averaged over each group's units."""
    unit_size = data.sum_by_unit(data.entry_count)
    unequal_share = (unit_size * unit_size - data.sum_by_unit(data.entry_count**2)) / (
        unit_size * (unit_size - 1)
    )
    group_total = data.sum_by_group(unequal_share)
    unit_count = data.sum_by_group(np.ones(len(unit_size)))
    group = data.unit_group
    jackknife_means = _divide_or_nan(group_total[group] - unequal_share, unit_count[group] - 1)
    return _build_estimate(data, group_total / unit_count, jackknife_means, lower_limit=0)


def estimate_from_distance_sums(
    observed: Floats, expected: Floats, unit_group: Ints, lower_limit: float
) -> AgreementEstimate:
    """Return 1 - sum(observed) / sum(expected) for each group. The arrays have shape (n_units,)."""
    no_indices = np.zeros(0, int)
    data = ReliabilityData(
        unit_group=unit_group,
        unit_weight=np.ones(len(observed)),
        entry_unit=no_indices,
        entry_cell=no_indices,
        entry_count=np.zeros(0),
        cell_group=no_indices,
        cell_value=np.zeros(0),
    )
    group_observed = data.sum_by_group(observed)
    group_expected = data.sum_by_group(expected)
    ratio = _divide_or_nan(group_observed, group_expected)
    jackknife_ratios = _divide_or_nan(
        group_observed[unit_group] - observed, group_expected[unit_group] - expected
    )
    return _build_estimate(data, ratio, jackknife_ratios, lower_limit)


def _sum_nominal_distances(data: ReliabilityData, unit_size: Floats) -> tuple[Floats, Floats]:
    """Count each unit's unequal ordered pairs: among its claims, and between them and its group's claims."""
    other_value_counts = data.sum_by_group(unit_size)[data.cell_group] - data.count_claims_by_cell()
    within_distance = unit_size * unit_size - data.sum_by_unit(data.entry_count**2)
    return within_distance, data.sum_by_unit(data.entry_count * other_value_counts[data.entry_cell])


def _sum_squared_distances(
    data: ReliabilityData, unit_size: Floats, level: MeasurementLevel
) -> tuple[Floats, Floats]:
    """Sum each unit's squared differences: among its claims, and between them and its group's claims."""
    cell_counts = data.count_claims_by_cell()
    group_size = data.sum_by_group(unit_size)
    cell_group = data.cell_group
    # The ordinal distance is the interval distance between mid-ranks.
    cell_score = data.cell_value
    if level == "ordinal":
        cell_score = (np.cumsum(cell_counts) - cell_counts / 2) / group_size[cell_group]
    cell_score = cell_score / (np.abs(cell_score).max() or 1)  # keeps the squares in range
    # Center the scores. Subtracting the group's first score gives exact zeros to a group with one value.
    cell_score = cell_score - cell_score[np.searchsorted(cell_group, cell_group)]
    cell_score -= (sum_by_group(cell_group, cell_counts * cell_score) / group_size)[cell_group]
    entry_score = cell_score[data.entry_cell]
    unit_mean = data.sum_by_unit(data.entry_count * entry_score) / unit_size
    unit_squares = data.sum_by_unit(data.entry_count * entry_score * entry_score)
    entry_deviation = entry_score - unit_mean[data.entry_unit]
    within_distance = 2 * unit_size * data.sum_by_unit(data.entry_count * entry_deviation**2)
    group = data.unit_group
    total_distance = group_size[group] * unit_squares + unit_size * data.sum_by_group(unit_squares)[group]
    return within_distance, total_distance


def _divide_or_nan(numerator: Floats, denominator: Floats) -> Floats:
    """Return the elementwise quotient, with NaN where the denominator is not positive."""
    quotient: Floats = np.divide(
        numerator, denominator, out=np.full(len(numerator), np.nan), where=denominator > 0
    )
    return quotient


def _build_estimate(
    data: ReliabilityData, disagreement: Floats, jackknife_values: Floats, lower_limit: float
) -> AgreementEstimate:
    """Return 1 - `disagreement` with a 90% jackknife t interval on the log scale, clipped at `lower_limit`.

    `disagreement` has shape (n_groups,). `jackknife_values` (n_units,) is its value without each unit.
    """
    unit_count = data.sum_by_group(np.ones(len(jackknife_values)))
    deviations = jackknife_values - (data.sum_by_group(jackknife_values) / unit_count)[data.unit_group]
    standard_error = np.sqrt(data.sum_by_group(deviations**2) * (unit_count - 1) / unit_count)
    distinct_counts, count_indices = np.unique(unit_count, return_inverse=True)
    t_quantile = stdtrit(distinct_counts - 1, 0.95)[count_indices]
    log_half_width = _divide_or_nan(t_quantile * standard_error, disagreement)
    interval_factor = np.exp(np.minimum(log_half_width, _MAX_LOG_HALF_WIDTH))
    # With no disagreement, use the binomial 95% upper bound on the share of units answered at random.
    is_perfect = disagreement < _ZERO_TOLERANCE
    max_disagreement = np.where(is_perfect, 1 - 0.05 ** (1 / unit_count), disagreement * interval_factor)
    min_disagreement = np.where(is_perfect, 0, disagreement / interval_factor)
    return AgreementEstimate(
        1 - disagreement, np.maximum(1 - max_disagreement, lower_limit), 1 - min_disagreement
    )
