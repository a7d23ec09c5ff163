"""Estimates the down rate from how much less a group votes on the items that it dislikes.

At a rate r, N votes of which a share d is down stand for N (1 + d (1 / r - 1)) opinions. At the true rate,
the logarithm of that number is uncorrelated with d, unless something else links exposure to opinion. The root
of that covariance is found in two comparisons, each of which has its own confounder:

    across items    is too low if a feed shows popular items more
    within items    compares the groups, and is too low in an echo chamber

Recorded views remove both confounders.
"""

from typing import NamedTuple

import numpy as np

from troth.bridging.camps import CampVoteTotals
from troth.core.arrays import Floats

_GRID_SIZE = 16  # points between which the root of a smooth estimating function is interpolated


class _TurnoutComparison(NamedTuple):
    """Shapes are (n_groups, n_items), because NumPy reduces slowly along short rows."""

    up_counts: Floats
    down_counts: Floats
    log_exposure: Floats  # the part that is known
    effect_axes: tuple[int, ...]  # the axes along which means are removed in turn, as fixed effects

    def compute_covariance_limits(self, rates: Floats) -> Floats:
        """Return the covariance plus and minus one standard error, of shape (2, len(rates))."""
        vote_counts = np.maximum(self.up_counts + self.down_counts, 1)
        weights = np.sqrt(vote_counts - 1)  # so that a few popular items do not decide
        weight_sums = [np.maximum(weights.sum(axis=axis, keepdims=True), 1) for axis in (0, 1)]

        def remove_fixed_effects(values: Floats) -> Floats:
            for axis in self.effect_axes:
                values = values - (weights * values).sum(axis=axis, keepdims=True) / weight_sums[axis]
            return values

        instruments = weights * remove_fixed_effects(self.down_counts / vote_counts)
        # Binomial noise in d also moves the number of opinions. Stein's identity gives that covariance.
        leverages = weights / weight_sums[self.effect_axes[0]]
        noise_weights = (1 - leverages) * self.up_counts * self.down_counts / vote_counts / weights.clip(1)
        limits = []
        for odds in 1 / rates - 1:
            opinion_counts = vote_counts + odds * self.down_counts
            terms = instruments * remove_fixed_effects(np.log(opinion_counts) - self.log_exposure)
            terms -= noise_weights * np.log(opinion_counts / np.maximum(opinion_counts - odds, 1))
            item_terms = terms.sum(axis=0)
            limits.append(item_terms.sum() + np.linalg.norm(item_terms) * np.array([1, -1]))
        return np.array(limits).T

    def find_rate_limits(self, min_rate: float, max_rate: float) -> tuple[float, float]:
        """Return the upper and the lower limit of the rate, each clipped to the given range."""
        if self.compute_covariance_limits(np.array([max_rate]))[1, 0] > 0:
            return max_rate, max_rate
        rates = np.geomspace(max_rate, min_rate, _GRID_SIZE)
        # The covariance rises as the rate falls. If it is 0 throughout, the limits are the range.
        upper_limits, lower_limits = np.maximum.accumulate(self.compute_covariance_limits(rates), axis=1)
        return (
            max_rate if upper_limits[0] >= 0 else float(np.interp(0, upper_limits, rates)),
            float(np.interp(0, lower_limits, rates)),
        )


def estimate_turnout_ratio(
    totals: CampVoteTotals, view_coverage: float, count_ratio: float, min_ratio: float, max_ratio: float
) -> float:
    """Return an upper limit of the down rate, from `min_ratio` to `max_ratio`.

    It is the lower of the two comparisons' upper limits, unless the comparison within items excludes that.
    `view_coverage` is the share of the views that are recorded. `count_ratio` is the ratio of the down votes
    on the least liked items to the up votes on the most liked, which is the rate in a balanced forum.
    """
    counts = np.array(
        [totals.up_counts.T, totals.down_counts.T, (totals.vote_counts + totals.pass_counts).T], order="C"
    )

    def build_comparison(counts: Floats, effect_axes: tuple[int, ...]) -> _TurnoutComparison:
        up_counts, down_counts, view_counts = counts
        return _TurnoutComparison(
            up_counts, down_counts, view_coverage * np.log(view_counts.clip(1)), effect_axes
        )

    across_items = build_comparison(counts.sum(axis=1, keepdims=True), (1,))
    lowest_rate = min_ratio**2 / max_ratio
    across_limit = _reflect_below(across_items.find_rate_limits(lowest_rate, max_ratio)[0], min_ratio)
    if counts.shape[1] < 2:
        return across_limit
    within_items = build_comparison(counts, (0, 1, 0))
    upper_limit, lower_limit = within_items.find_rate_limits(lowest_rate, max_ratio)
    return max(min(across_limit, _reflect_below(upper_limit, count_ratio)), lower_limit)


def _reflect_below(rate: float, bound: float) -> float:
    """Reflect a `rate` below `bound` in log scale, since a far lower one shows only a confounder."""
    return max(rate, bound**2 / rate)
