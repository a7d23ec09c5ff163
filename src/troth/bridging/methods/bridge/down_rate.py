"""Estimates the down rate r = P(down vote | dislike)."""

from typing import NamedTuple

import numpy as np

from troth.bridging.camps import CampVoteTotals, compute_camp_totals
from troth.bridging.methods.bridge.activity import compute_view_coverage
from troth.bridging.methods.bridge.config import ImplicitFeedbackConfig
from troth.bridging.methods.bridge.turnout import estimate_turnout_ratio
from troth.bridging.votes import VoteNetwork
from troth.core.arrays import Floats
from troth.core.errors import InputError, mark_option


class DownRateConflictError(InputError):
    """The votes have far more down votes than the given `down_rate` allows."""


class DownRates(NamedTuple):
    """Estimates of P(down vote | dislike)."""

    by_group: Floats  # (n_groups,): cautiously low, for the imputation that can only withhold a status
    upper_bound: float  # cautiously high, for the test that a camp is against an item


def resolve_given_down_rate(
    votes: VoteNetwork, down_rate: float | None, config: ImplicitFeedbackConfig
) -> float | None:
    """Return `down_rate`, raised to the lowest rate that is consistent with the recorded down votes.

    A down vote implies up to 1 / `down_rate` dislikes, so too low a rate imputes more dislikes than there are
    voters. Raise DownRateConflictError if it must be raised although every dislike appears to be recorded.
    """
    if down_rate is None:
        return None
    totals = compute_camp_totals(votes, np.ones(len(votes.voter_ids), np.int8), 1)
    estimate = float(infer_down_rates(votes, totals, config).by_group[0])
    min_down_rate = estimate / config.max_ratio_gain
    down_count = int(totals.down_counts.sum())
    if estimate == 1 and down_rate < min_down_rate and down_count >= config.min_conflict_down_count:
        raise DownRateConflictError(
            f"{mark_option('down_rate')} cannot be {down_rate:g}: {down_count:,} of the {votes.vote_count:,} "
            f"votes are down votes, which implies a rate of about {estimate:.2g}. "
            "Omit it to have the rate estimated, or remove the down votes to rank by likes alone."
        )
    return max(down_rate, min_down_rate)


def infer_down_rates(
    votes: VoteNetwork, totals: CampVoteTotals, config: ImplicitFeedbackConfig, use_turnout: bool = True
) -> DownRates:
    """Compare the down votes on the least liked items with the up votes on the most liked ones.

    Recording a share r of the dislikes multiplies the third factorial moment of the down counts by r^3. With

        ratio = (sum of D (D - 1) (D - 2) / sum of U (U - 1) (U - 2)) ^ (1/3)

    the estimate is 1 / r = 1 + 1 / ratio - 1 / neutral_ratio, and r = 1 from `config.neutral_ratio` upward.
    That cannot tell a low rate from a forum whose items are mostly liked. So with `use_turnout`, r is
    also at most what the turnouts imply, by the same formula with `config.neutral_turnout_ratio`.

    Impressions correct for routing, in proportion to their coverage c. Each item's terms are scaled to the
    group's mean number of views, since a router prefers divisive items. And only a pass can be an ignored
    dislike, so r is at least c D / (D + passes), with D summed over all items. For any group, the
    same holds with c = 1 and with every missing vote as a pass.
    """
    impression_coverage = votes.impression_coverage
    up_counts = totals.up_counts
    down_counts = totals.down_counts
    view_counts = totals.vote_counts + totals.pass_counts + 1
    view_weights = (view_counts.mean(axis=0) / view_counts) ** (3 * impression_coverage)
    group_weights = np.maximum(up_counts.sum(axis=0), 1.0) ** -2  # so that a group counts by its votes
    up_moment, down_moment = (
        (np.maximum(counts * (counts - 1) * (counts - 2), 0) * view_weights).sum(axis=0) @ group_weights
        for counts in (up_counts, down_counts)
    )
    ratio = np.cbrt(down_moment / up_moment) if up_moment else float(down_counts.any())
    # Spam is voted down even where opinions are not, so a group's ratio is bounded by its down votes on the
    # items that some group likes. One pseudo-vote keeps the bound from applying to a handful of votes.
    item_weights = (up_counts / np.maximum(up_counts.max(axis=0), 1)).max(axis=1)
    bounds = config.max_ratio_gain * (item_weights @ down_counts + 1) / (item_weights @ up_counts + 1)
    ratios = np.minimum(bounds, ratio)
    rates = _convert_to_rates(ratios, config.neutral_ratio)
    if use_turnout and ratio > 0:
        view_coverage = max(compute_view_coverage(votes), impression_coverage)
        max_ratio = config.neutral_turnout_ratio
        min_ratio = min(float(ratio), max_ratio) / config.max_ratio_gain
        turnout_ratio = estimate_turnout_ratio(totals, view_coverage, float(ratio), min_ratio, max_ratio)
        rates = np.minimum(rates, _convert_to_rates(np.array(turnout_ratio), max_ratio))
    down_count = down_counts.sum()
    min_rate = float(impression_coverage * down_count / max(down_count + totals.pass_counts.sum(), 1))
    voter_count = np.count_nonzero(votes.voter_totals.vote_counts)
    missing_count = int(voter_count) * int(np.count_nonzero(votes.item_totals.vote_counts)) - votes.vote_count
    min_rates = np.maximum(
        1 - missing_count / np.maximum(down_counts.sum(axis=0) + missing_count, 1), min_rate
    )
    upper_bound = min(max(float(ratio) / config.neutral_ratio, float(min_rates.max())), 1.0)
    return DownRates(np.maximum(rates, min_rates), upper_bound)


def _convert_to_rates(ratios: Floats, neutral_ratio: float) -> Floats:
    """Return r such that 1 / r = 1 + max(1 / ratio - 1 / neutral_ratio, 0)."""
    rates: Floats = ratios / (ratios + np.maximum(1 - ratios / neutral_ratio, 0))
    return rates
