"""Estimates the dislikes that voters did not record as down votes.

    down rate   r = P(down vote | dislike), from 0 in a forum of likes to 1 where every opinion is a vote
    exposure    the number of a group's voters who saw an item and have an opinion of it

For each item and group, with U up votes, D down votes and a prior exposure E, the dislikes have an
exponential prior with mean m = E - U, and D ~ Poisson(r * dislikes). The posterior mean gives

    ignored dislikes = (1 - r) * m * (1 + D) / (1 + r * m)

which is 0 at r = 1, and m at r = 0. E assumes that everyone who saw a group's top item liked it.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from troth.bridging.camps import CampVoteTotals
from troth.bridging.methods.bridge.activity import (
    ActivityProfile,
    compute_activity_moments,
    compute_like_rates,
    fit_activity_profile,
)
from troth.bridging.methods.bridge.config import ImplicitFeedbackConfig
from troth.bridging.methods.bridge.down_rate import DownRates, infer_down_rates
from troth.bridging.votes import VoteNetwork
from troth.core.arrays import Bools, Floats, Ints


class ExposureBaselines(NamedTuple):
    """The fitted values that give the exposure of a group to any item. Shapes are (n_groups,)."""

    down_rates: Floats
    top_like_rates: Floats  # the highest result of `compute_like_rates`
    top_view_rates: Floats  # the most up votes per view, among the items that have recorded views
    top_up_counts: Floats  # the most up votes on one item
    activity_moments: Floats  # (n_groups, n_strata, n_strata)


class IgnoredDislikes(NamedTuple):
    """The dislikes that are imputed to each group."""

    counts: Floats  # (n_items, n_groups)
    cautious_counts: Floats  # the same under a higher prior, since the exposure is uncertain
    view_coverage: Floats  # (n_items, 1): the weight of recorded views in the item's exposure, from 0 to 1


class UnknownVisibility(NamedTuple):
    """Items that may so far have reached only a share of a fitted item's exposure: their *visibility*."""

    is_unknown: Bools  # (n_items, n_groups)
    group_parts: Ints  # (n_groups,): the groups in one part of the forum have the same visibility
    approvals: Floats  # (n_groups,): the approval that is assumed of the group with the highest turnout

    def estimate_shares(self, vote_counts: Floats, exposure: Floats, down_rates: Floats) -> Floats:
        """Return the visibility, of shape (n_items, n_groups), or 1 where it is known.

        With a = `approvals`, it is the maximum of votes / (E (a + r (1 - a))) in the part, up to 1.
        """
        expected_counts = exposure * (self.approvals + down_rates * (1 - self.approvals))
        turnouts = np.minimum(vote_counts / np.maximum(expected_counts, 1e-9), 1)
        is_same_part = self.group_parts[:, None] == self.group_parts
        return np.where(self.is_unknown, (turnouts[:, None] * is_same_part).max(axis=2), 1)


@dataclass(frozen=True)
class DislikeEstimator:
    """Fits the model of ignored dislikes to one network, for any grouping of its voters."""

    votes: VoteNetwork
    given_down_rate: float | None
    config: ImplicitFeedbackConfig

    @cached_property
    def profile(self) -> ActivityProfile:
        """The voters' activity. It is not computed unless some down rate is below 1."""
        return fit_activity_profile(self.votes, self.config)

    def estimate_down_rates(self, totals: CampVoteTotals, use_turnout: bool = True) -> DownRates:
        """Return the user's rate if there is one, 1 for ratings such as stars, and otherwise an estimate."""
        scale = self.votes.scale
        if self.given_down_rate is None and scale is not None and max(abs(scale.down), abs(scale.up)) > 1:
            return DownRates(np.ones(totals.up_counts.shape[1]), 1.0)
        if self.given_down_rate is None:
            return infer_down_rates(self.votes, totals, self.config, use_turnout)
        estimate = infer_down_rates(self.votes, totals, self.config, use_turnout=False)
        # Down votes that contradict a low given rate must not be multiplied by its reciprocal.
        upper_bound = max(estimate.upper_bound, self.given_down_rate)
        return DownRates(np.full_like(estimate.by_group, self.given_down_rate), upper_bound)

    def fit_baselines(
        self, voter_groups: Ints, totals: CampVoteTotals, down_rates: Floats, is_item_group: Bools
    ) -> tuple[ExposureBaselines, IgnoredDislikes] | tuple[None, None]:
        """Return the groups' baselines and ignored dislikes, or None for both if every rate is 1."""
        if (down_rates == 1).all():
            return None, None
        moments = compute_activity_moments(self.profile, voter_groups, len(down_rates))
        is_fitted_item = np.ones(len(self.votes.item_ids), bool)
        like_rates = compute_like_rates(self.votes, self.profile, voter_groups, moments, is_fitted_item)
        has_views = self.votes.item_totals.pass_counts[:, None] > 0
        view_rates = has_views * totals.up_counts / np.maximum(totals.vote_counts + totals.pass_counts, 1)
        baselines = ExposureBaselines(
            down_rates,
            _find_top_rates(like_rates, totals.up_counts),
            _find_top_rates(view_rates, totals.up_counts),
            totals.up_counts.max(axis=0),
            moments,
        )
        return baselines, _impute_dislikes(
            self.votes, self.profile, totals, like_rates, baselines, is_item_group, self.config
        )


def estimate_ignored_dislikes(
    votes: VoteNetwork,
    profile: ActivityProfile,
    voter_groups: Ints,
    totals: CampVoteTotals,
    baselines: ExposureBaselines,
    is_fitted_item: Bools,
    is_item_group: Bools,
    visibility: UnknownVisibility,
    config: ImplicitFeedbackConfig,
) -> tuple[IgnoredDislikes, tuple[Floats, ...]]:
    """Return the ignored dislikes of the items in `votes`, under a fitted `profile` and `baselines`.

    The second result has their counts at the lowest visibility and at a visibility of 1, or is empty if no
    visibility is unknown. `cautious_counts` assumes 1, so that an unknown visibility awards no status.
    """
    like_rates = compute_like_rates(votes, profile, voter_groups, baselines.activity_moments, is_fitted_item)
    impute = partial(_impute_dislikes, votes, profile, totals, like_rates, baselines, is_item_group, config)
    fully_visible = impute()
    if not visibility.is_unknown.any():
        return fully_visible, ()
    minimally_visible = impute(visibility._replace(approvals=np.ones_like(visibility.approvals)))
    ignored = fully_visible._replace(counts=impute(visibility).counts)
    return ignored, (minimally_visible.counts, fully_visible.counts)


def _shrink_rates(rates: Floats, up_counts: Floats) -> Floats:
    """Shrink the rates that rest on few up votes toward 0."""
    return rates * up_counts / (up_counts + 1)


def _find_top_rates(rates: Floats, up_counts: Floats) -> Floats:
    """Return each group's highest rate. One standard error is subtracted, since a maximum is biased high."""
    shrunk_rates = _shrink_rates(rates, up_counts)
    top_rates: Floats = (shrunk_rates * (1 - np.sqrt((1 - rates) / np.maximum(up_counts, 1)))).max(axis=0)
    return top_rates


def compute_posterior_dislikes(
    prior_means: Floats, down_counts: Floats, down_rates: Floats | float
) -> Floats:
    """Return the posterior mean of all dislikes, recorded or not, under an exponential prior."""
    return prior_means * (1 + down_counts) / (1 + down_rates * prior_means)


def _impute_dislikes(
    votes: VoteNetwork,
    profile: ActivityProfile,
    totals: CampVoteTotals,
    like_rates: Floats,
    baselines: ExposureBaselines,
    is_item_group: Bools,
    config: ImplicitFeedbackConfig,
    visibility: UnknownVisibility | None = None,
) -> IgnoredDislikes:
    """Apply the formula in the module's docstring. `like_rates` has shape (n_items, n_groups).

    `is_item_group` broadcasts to that shape, and is false where a group is in another part of the forum.
    """
    up_counts = totals.up_counts
    down_rates = baselines.down_rates

    # The prior exposure is from the recorded views as far as they are complete, and else from the activity.
    view_coverage = profile.view_coverage * (votes.item_totals.pass_counts[:, None] > 0)
    approvals = _shrink_rates(like_rates, up_counts) / np.maximum(baselines.top_like_rates, 1e-9)
    inferred_exposure = np.minimum(
        (up_counts + 1e-9) / (approvals + 1e-18), baselines.top_up_counts * is_item_group
    )
    if visibility is not None:
        inferred_exposure *= visibility.estimate_shares(totals.vote_counts, inferred_exposure, down_rates)
    viewed_exposure = (totals.vote_counts + totals.pass_counts) * baselines.top_view_rates
    exposure = np.maximum(
        view_coverage * viewed_exposure + (1 - view_coverage) * inferred_exposure, up_counts
    )

    prior_means = exposure - up_counts
    if len(down_rates) > 1:
        # An item's visibility is common to all groups, so the down votes of all first rescale the exposure.
        pooled_means = prior_means.sum(axis=1)
        pooled_rates = prior_means @ down_rates / np.maximum(pooled_means, 1e-9)
        pooled_dislikes = compute_posterior_dislikes(
            pooled_means, totals.down_counts.sum(axis=1), pooled_rates
        )
        scales = (up_counts.sum(axis=1) + pooled_dislikes) / np.maximum(exposure.sum(axis=1), 1)
        prior_means = np.maximum(scales[:, None] * exposure - up_counts, np.minimum(prior_means, 1))

    def count_ignored(prior_dislikes: Floats) -> Floats:
        counts: Floats = (1 - down_rates) * compute_posterior_dislikes(
            prior_dislikes, totals.down_counts, down_rates
        )
        # Where views are recorded, only a pass can be an ignored dislike.
        counts -= view_coverage * np.maximum(counts - totals.pass_counts, 0)
        return counts

    cautious_factors = view_coverage + (1 - view_coverage) * config.cautious_prior_factor
    return IgnoredDislikes(
        count_ignored(prior_means), count_ignored(cautious_factors * prior_means), view_coverage
    )
