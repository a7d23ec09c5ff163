"""Chooses the items to show a voter next, so that a ranking needs fewer votes.

Each item is drawn from a mixture of four distributions over the items that the voter has not yet answered:

    placement     items on which the camps differ most, which tell the voter's camp
    status        items whose status may be wrong for lack of votes from the voter's camp
    top           items that may be in the top ten, and whose score a vote from the voter's camp would refine
    exploration   all items alike

Placement takes most of a voter's first few votes. docs/routing.md has the method and its measurements.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from scipy.special import ndtr

from troth.bridging.methods.bridge.statuses import compute_required_lead
from troth.bridging.result import Ranking
from troth.core.arrays import Bools, Floats, Ints
from troth.core.intervals import Z_95

_MIN_WEIGHT = 1e-30  # keeps each distribution defined on any set of items


@dataclass(frozen=True)
class RoutingConfig:
    """The tuning parameters of routing. Each share is of a voter's items, after the first few."""

    # A smaller share lets the camps drift toward whatever divides voters on the uncertain items.
    placement_share: float = 0.25
    # Clear statuses get few votes, so without this share the best items would be compared on too few.
    top_share: float = 0.3
    # It gives every item votes from every camp, whatever the current ranking says.
    exploration_share: float = 0.05
    # Responses after which placement's initial share, which is 1, has fallen halfway to `placement_share`.
    placement_half_life: float = 3
    # Items. Three quarters of placement goes to this many, so that voters overlap and can be compared.
    placement_item_count: float = 20
    # Items at the top of the ranking whose membership is a goal.
    top_count: int = 10
    # Exponent of the gains. A higher one is greedier, and sends more simultaneous voters to the same item.
    gain_exponent: float = 3
    # Votes added to a count that divides, so that an item without votes has a finite gain.
    pseudo_count: float = 4
    # An item with fewer votes by members of camps is routed as a new one, or it would reveal their camps.
    min_vote_count: int = 5


_DEFAULT_CONFIG = RoutingConfig()


@dataclass(frozen=True, eq=False)
class RoutingPolicy:
    """What routing needs of a ranking, for a fixed list of items. The last axis of an array is the item."""

    camp_shares: Floats  # (n_camps,)
    approvals: Floats  # (n_camps, n_items): the posterior probability of an up vote
    status_gains: Floats  # (n_camps, n_items): the value of a vote from each camp, up to a common factor
    placement_weights: Floats  # (n_items,)
    top_weights: Floats  # (n_camps, n_items)
    vote_counts: Floats  # (n_items,): the votes that `status_gains` accounts for
    down_rate: float
    config: RoutingConfig

    @classmethod
    def from_ranking(cls, ranking: Ranking | None, config: RoutingConfig = _DEFAULT_CONFIG) -> Self:
        """Build the policy for the rows of `ranking.items`, and a last row that stands for any new item.

        `ranking` is by the method `bridge`, or None before the first fit.
        """
        if ranking is None or ranking.camps.is_empty():
            ones = np.ones(1 + (0 if ranking is None else len(ranking.items)))
            return cls(np.ones(1), ones[None] / 2, ones[None], ones, ones[None], 0 * ones, 1.0, config)
        down_rate = ranking.summary.get("down_rate", 1.0)
        is_known = _mark_known_items(ranking, config.min_vote_count)
        items = ranking.items.filter(is_known)
        up_counts, down_counts = (
            np.pad(counts[:, is_known], [(0, 0), (0, 1)]) for counts in _count_opinions(ranking, down_rate)
        )
        approvals = (up_counts + 1) / (up_counts + down_counts + 2)
        camp_sizes = ranking.camps["voters"].to_numpy()
        vote_counts = np.append(items["votes"].to_numpy(), 0.0)
        # Where dislikes are ignored, a pass is an opinion too.
        neutral_counts = down_rate * np.append(items["passes"].to_numpy(), 0.0)
        opinion_rates = 1 - neutral_counts / (vote_counts + neutral_counts + config.pseudo_count)
        status_gains = _compute_status_gains(up_counts, down_counts, camp_sizes, config)
        reliabilities = vote_counts / (vote_counts + config.pseudo_count)
        placement_weights = _compute_placement_weights(approvals, opinion_rates * reliabilities, config)
        # The derivative of a score by a camp's approval is about twice the camp's weight.
        vote_variances = (2 * np.array(ranking.summary["say"])[:, None]) ** 2 * approvals * (1 - approvals)
        sample_sizes = up_counts + down_counts + config.pseudo_count
        variance_reductions = vote_variances / (sample_sizes * (sample_sizes + 1))
        indices = np.append(np.where(is_known, is_known.cumsum() - 1, -1), -1)
        return cls(
            camp_shares=camp_sizes / camp_sizes.sum(),
            approvals=approvals[:, indices],
            status_gains=(opinion_rates * status_gains)[:, indices],
            placement_weights=placement_weights[indices],
            top_weights=_compute_top_weights(items, variance_reductions, config.top_count)[:, indices],
            vote_counts=vote_counts[indices],
            down_rate=down_rate,
            config=config,
        )

    def align_to_items(self, rows: pl.Series, vote_counts: Floats) -> Self:
        """Return the policy for a list of items, given each one's row in `ranking.items`, or null if new.

        `vote_counts` are the items' current counts. The fit has not placed the latest votes in camps, but
        an item's gain falls with them, so that a new item does not take every vote until the next fit.
        """
        indices = rows.cast(pl.Int64).fill_null(-1).to_numpy()
        pseudo_count = self.config.pseudo_count * len(self.camp_shares)
        count_ratios = np.minimum(
            (self.vote_counts[indices] + pseudo_count) / (vote_counts + pseudo_count), 1
        )
        return replace(
            self,
            approvals=self.approvals.take(indices, axis=1),
            status_gains=self.status_gains.take(indices, axis=1) * np.sqrt(count_ratios),
            placement_weights=self.placement_weights[indices],
            top_weights=self.top_weights.take(indices, axis=1),
            vote_counts=vote_counts,
        )

    def infer_membership(self, voted_items: Ints, votes: Floats) -> Floats:
        """Return the naive Bayes posterior of a voter's camp. `votes` are from -1 to 1, and 0 is a pass."""
        approvals = self.approvals[:, voted_items]
        down_weights = np.where(votes == 0, 1 - self.down_rate, votes < 0)
        log_likelihoods = np.log(approvals) @ (votes > 0) + np.log1p(-approvals) @ down_weights
        weights = self.camp_shares * np.exp(log_likelihoods - log_likelihoods.max())
        membership: Floats = weights / weights.sum()
        return membership

    def compute_probabilities(self, voted_items: Ints, votes: Floats, candidates: Ints) -> Floats:
        """Return the probability that each of `candidates` is the next item of a voter who cast `votes`."""
        config = self.config
        membership = self.infer_membership(voted_items, votes)
        top_weights = (membership @ self.top_weights)[candidates]
        gains = (membership @ self.status_gains)[candidates]
        weights = _MIN_WEIGHT + np.array(
            [self.placement_weights[candidates], top_weights, gains**config.gain_exponent]
        )
        later_share = 1 - 0.5 ** (len(votes) / config.placement_half_life)
        placement_share = 1 - later_share * (1 - config.placement_share)
        top_share = later_share * config.top_share
        exploration_share = later_share * config.exploration_share
        shares = np.array([placement_share, top_share, 1 - placement_share - top_share - exploration_share])
        probabilities: Floats = (shares / weights.sum(axis=1)) @ weights + exploration_share / len(candidates)
        return probabilities

    def select_items(
        self, voted_items: Ints, votes: Floats, is_eligible: Bools, limit: int, rng: np.random.Generator
    ) -> Ints:
        """Return the indices of up to `limit` eligible items, in the order in which to show them.

        The voter cast `votes` on `voted_items`, whether or not the fit included them. Those are never
        returned. The sample is an exponential race (Efraimidis and Spirakis, 2006).
        """
        is_candidate = is_eligible.copy()
        is_candidate[voted_items] = False
        candidates = np.flatnonzero(is_candidate)
        if not len(candidates):
            return candidates
        probabilities = self.compute_probabilities(voted_items, votes, candidates)
        keys = rng.standard_exponential(len(is_candidate))[candidates] / probabilities
        return candidates[np.argsort(keys)[:limit]]


def _mark_known_items(ranking: Ranking, min_vote_count: int) -> Bools:
    """Mark the rows of `ranking.items` that have `min_vote_count` votes by members of camps."""
    params = ranking._params
    is_known = np.empty(len(ranking.items), bool)
    is_known[params.item_rows.to_numpy()] = params.camp_totals.vote_counts.sum(axis=1) >= min_vote_count
    return is_known


def _count_opinions(ranking: Ranking, down_rate: float) -> tuple[Floats, Floats]:
    """Return the up votes and the dislikes, of shape (n_camps, n_items)."""
    camp_count = len(ranking.camps)
    up_counts, down_counts = (
        ranking.counts[name].to_numpy().reshape(-1, camp_count).T.astype(float)
        for name in ("votes_for", "votes_against")
    )
    if down_rate < 1:  # approval = up / (up + down + ignored dislikes)
        columns = [f"approval_{camp}" for camp in range(1, camp_count + 1)]
        approvals = ranking.items.select(columns).fill_null(0).to_numpy().T
        down_counts = np.maximum(down_counts, up_counts * (1 - approvals) / (approvals + _MIN_WEIGHT))
    return up_counts, down_counts


def _compute_status_gains(
    up_counts: Floats, down_counts: Floats, camp_sizes: Ints, config: RoutingConfig
) -> Floats:
    """Return P(the camp's stance is wrong) * P(the status depends on it) / sqrt(votes), for each item.

    A stance is the result of the camp's sign test: for, against or neutral. It is wrong if the test would
    have another result once every member had voted. The mean vote has the normal approximation to its
    posterior under a uniform prior. Shapes are (n_camps, n_items).
    """
    counts = up_counts + down_counts
    leads = up_counts - down_counts
    means = leads / (counts + 2)
    deviations = np.sqrt((1 - means**2) / (counts + 3))
    final_counts = np.maximum(counts, camp_sizes[:, None]) + config.pseudo_count
    critical_means = compute_required_lead(final_counts) / final_counts
    for_probabilities = ndtr((means - critical_means) / deviations)
    against_probabilities = ndtr((-means - critical_means) / deviations)
    required_leads = compute_required_lead(counts)
    error_probabilities = np.select(
        [leads > required_leads, -leads > required_leads],
        [1 - for_probabilities, 1 - against_probabilities],
        for_probabilities + against_probabilities,
    )
    relevances = _compute_relevances(for_probabilities, against_probabilities)
    gains: Floats = error_probabilities * relevances / np.sqrt(counts + config.pseudo_count)
    return gains


def _compute_relevances(for_probabilities: Floats, against_probabilities: Floats) -> Floats:
    """Return the probability that an item's status changes if a camp takes a stance instead of none.

    A stance for the item matters if all other camps are for it, or if none is and some are against it. A
    stance against is the mirror image. The camps are treated as independent. Shapes are (n_camps, n_items).
    """

    def multiply_other_camps(probabilities: Floats) -> Floats:
        log_probabilities = np.log(np.maximum(probabilities, _MIN_WEIGHT))
        products: Floats = np.exp(log_probabilities.sum(axis=0) - log_probabilities)
        return products

    stance_probabilities = for_probabilities + against_probabilities
    all_neutral = multiply_other_camps(1 - stance_probabilities)
    relevances = np.zeros(stance_probabilities.shape)
    for probabilities in (for_probabilities, against_probabilities):
        is_decisive = (
            multiply_other_camps(probabilities) + multiply_other_camps(1 - probabilities) - all_neutral
        )
        relevances += is_decisive * probabilities / (stance_probabilities + _MIN_WEIGHT)
    return relevances.clip(0, 1)


def _compute_placement_weights(approvals: Floats, multipliers: Floats, config: RoutingConfig) -> Floats:
    """Return weights that fall with an item's rank by `multipliers` times its power to separate the camps.

    That power is the share of the variance of a vote that lies between camps, each counted equally. With one
    camp it is the whole variance, since a split that the ranker has not yet found must lie in such items.
    """
    mean_approvals = approvals.mean(axis=0)
    variances = mean_approvals * (1 - mean_approvals)
    separations = approvals.var(axis=0) / variances if len(approvals) > 1 else variances
    ranks = np.argsort(np.argsort(-separations * multipliers, kind="stable"))
    weights: Floats = (1 + ranks / config.placement_item_count) ** -3.0
    return weights


def _compute_top_weights(items: pl.DataFrame, variance_reductions: Floats, top_count: int) -> Floats:
    """Return P(the item is in the top)^2 * the share of its score's variance that a camp's vote removes.

    The result and `variance_reductions` have shape (n_camps, n_items + 1). The last item is new, and gets 0.
    """
    if len(items) <= top_count:
        return np.zeros(variance_reductions.shape)
    scores = items["score"].to_numpy()
    deviations = (scores - items["low"].to_numpy()) / Z_95 + _MIN_WEIGHT
    top_probabilities = ndtr((scores - scores[top_count - 1 : top_count + 1].mean()) / deviations)
    weights: Floats = np.append((top_probabilities / deviations) ** 2, 0) * variance_reductions
    return weights
