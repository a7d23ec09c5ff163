"""Decides which classes are adversarial: those that vote against whatever the other classes agree on.

Sockpuppets and an honest opposition can cast identical votes. So votes alone can only make a class
"contested": it has no weight in the score, but remains a camp whose votes every status needs. A class is
"removed" only on the evidence of anchors, or of a previous ranking that was not contested.
"""

from typing import NamedTuple

import numpy as np

from troth.bridging.methods.bridge.approval import estimate_mean_votes
from troth.bridging.methods.bridge.config import AdversaryConfig, BridgeConfig
from troth.bridging.methods.bridge.gaussian import Gaussian, compute_correlation_matrix
from troth.bridging.methods.bridge.partition import VoterPartition
from troth.bridging.methods.bridge.statuses import SignCounts, run_sign_tests
from troth.bridging.votes import VoteNetwork
from troth.core.arrays import Bools, Floats, Ints

_HALF_NORMAL_MEAN = (2 / np.pi) ** 0.5  # E|z| for a standard normal z


class AdversaryAssessment(NamedTuple):
    """The decision on each class. The masks have shape (n_classes,)."""

    is_removed: Bools
    is_contested: Bools
    is_ambiguous: bool  # whether the votes also support another assessment; the ranking is then contested


class ClassProfiles(NamedTuple):
    """The voting behaviour of the classes."""

    prior: Gaussian  # the distribution of the classes' mean votes over items
    shares: Floats  # (n_classes,): expected shares of the voters
    posterior_means: Floats  # (n_items, n_classes): estimated mean votes
    sample_means: Floats  # (n_items, n_classes): the mean of the assigned voters' votes
    stances: Ints  # (n_items, n_classes): results of the sign tests, -1, 0 or 1

    @classmethod
    def from_partition(
        cls, votes: VoteNetwork, classes: VoterPartition, config: BridgeConfig
    ) -> "ClassProfiles":
        counts = SignCounts.from_totals(classes.totals)
        quorum = classes.build_quorum(votes, has_given_groups=False, config=config.statuses)
        return cls(
            prior=classes.prior,
            shares=classes.membership.sum(axis=0) / classes.membership.sum(),
            posterior_means=estimate_mean_votes(classes.statistics, classes.prior),
            sample_means=counts.mean_votes,
            stances=run_sign_tests(counts, quorum, config.statuses),
        )


def compute_anchor_log_odds(profiles: ClassProfiles, anchors: Floats, config: AdversaryConfig) -> Floats:
    """Return the log-odds that each class is adversarial, given `anchors` of 1, -1 or 0 for each item.

    Let z be a class's standardised mean vote on a good item. It is modelled as Normal(1/2, 1) for an honest
    class and Normal(-1/2, 1) for an adversary, so the log-likelihood ratio is -z. Signs are reversed for a
    bad item. If the best class's mean z exceeds E|z|, the anchors are easy to judge, and every class gains
    the excess. A few anchors could all be wrong, so n of them have the weight min(1, n / anchor_count)^2.
    """
    anchor_items = np.flatnonzero(anchors)
    anchor_count = len(anchor_items)
    centered_means = profiles.posterior_means[anchor_items] - profiles.prior.mean
    log_odds: Floats = -anchors[anchor_items] @ centered_means / np.sqrt(np.diag(profiles.prior.covariance))
    excess_agreement = max(-log_odds.min() - _HALF_NORMAL_MEAN * anchor_count, 0)
    reliability: float = min(anchor_count / config.anchor_count, 1) ** 2
    return (log_odds + excess_agreement) * reliability


def assess_adversaries(
    profiles: ClassProfiles, anchor_log_odds: Floats, history_log_odds: Floats, config: AdversaryConfig
) -> AdversaryAssessment:
    """Discount classes one at a time, until the remaining classes have common ground.

    Both log-odds have shape (n_classes,). The user's anchors apply to every class, except the one that agrees
    with them most. The history applies only to classes that the votes make suspect.
    """
    is_exempt = np.arange(len(anchor_log_odds)) == anchor_log_odds.argmin()
    is_removed = (anchor_log_odds >= config.remove_log_odds) & ~is_exempt
    is_contested = (anchor_log_odds >= config.contest_log_odds) & ~is_exempt & ~is_removed
    log_odds = anchor_log_odds + history_log_odds
    mean_squares = profiles.prior.mean**2 + np.diag(profiles.prior.covariance)

    while True:
        is_active = ~is_removed & ~is_contested
        margin_gains = _compute_suspect_gains(profiles, is_active, config)
        is_suspect = (margin_gains > 0) & (log_odds > -config.contest_log_odds)
        if not is_suspect.any():
            return AdversaryAssessment(is_removed, is_contested, bool(is_contested.any()))

        # Use the anchors and the history, if they are strong enough for some suspect.
        top_suspect = np.where(is_suspect, log_odds, -np.inf).argmax()
        if log_odds[top_suspect] >= config.remove_log_odds:
            is_removed[top_suspect] = True
            continue
        if log_odds[top_suspect] >= config.contest_log_odds:
            is_contested[top_suspect] = True
            continue

        # Otherwise use the votes alone, which can only take the weight of a minority. If the top suspect
        # is too large for that, no other is discounted instead.
        top_suspect = (is_suspect * margin_gains / (profiles.shares + 1e-9)).argmax()
        is_too_large = profiles.shares[top_suspect] >= config.max_discounted_share
        if is_too_large or mean_squares[is_active].min() > config.polarization_mean_square:
            return AdversaryAssessment(is_removed, is_contested, is_ambiguous=True)
        is_contested[top_suspect] = True


def compute_margin(correlation: Floats) -> float:
    """Return the highest correlation that a score can have with every class at once.

    By duality, that is the minimum of sqrt(w @ correlation @ w) over weights w >= 0 that sum to 1, so
    splitting a class does not change it. On its support, the optimal w is proportional to
    inverse(correlation) @ 1. There are few classes, so every support is tried, which is exact.
    """
    class_count = len(correlation)
    supports = (np.arange(1, 2**class_count)[:, None] >> np.arange(class_count)) & 1
    # Each matrix is `correlation` on its support and the identity elsewhere, so other weights are 0.
    matrices = np.where(supports[:, :, None] & supports[:, None, :], correlation, np.eye(class_count))
    weights = np.linalg.solve(matrices, supports[:, :, None].astype(float))[:, :, 0]
    return float(weights[(weights >= 0).all(axis=1)].sum(axis=1).max() ** -0.5)


def _compute_suspect_gains(profiles: ClassProfiles, is_active: Bools, config: AdversaryConfig) -> Floats:
    """Return the margin that the active classes gain without each suspect class, and 0 for other classes.

    No class is suspect if the margin is at least `config.min_margin`, or if the classes agree on enough
    items. A mediator is a class whose correlation with every class is above minus the margin. It shows that
    the others only disagree with each other, so none is suspect if a mediator outnumbers one of them.
    """
    gains = np.zeros(len(is_active))
    classes = np.flatnonzero(is_active)
    correlation = compute_correlation_matrix(profiles.prior.covariance[np.ix_(classes, classes)])
    margin = compute_margin(correlation)
    if margin >= config.min_margin or _has_agreed_items(profiles, is_active, config):
        return gains
    is_mediator = correlation.min(axis=1) > -margin
    shares = profiles.shares[classes]
    if is_mediator.all() or shares[is_mediator].max(initial=0) > shares[~is_mediator].min():
        return gains
    for index in np.flatnonzero(~is_mediator):
        others = np.arange(len(classes)) != index
        gains[classes[index]] = round(compute_margin(correlation[np.ix_(others, others)]) - margin, 9)
    return gains


def _has_agreed_items(profiles: ClassProfiles, is_active: Bools, config: AdversaryConfig) -> bool:
    """Return whether the active classes agree on enough of the items on which all of them have a stance.

    They need either enough favourites in common, which reach the upper quartile of every
    class, or both enough items that all support and enough that all reject. Votes are counted.
    """
    has_all_stances = (profiles.stances[:, is_active] != 0).all(axis=1)
    if not has_all_stances.any():
        return False
    sample_means = profiles.sample_means[has_all_stances][:, is_active]
    stances = profiles.stances[has_all_stances][:, is_active]
    is_supported = (stances > 0).all(axis=1)
    is_favorite = sample_means >= np.quantile(sample_means, 3 / 4, axis=0) - config.tie_tolerance
    favorite_count = (is_supported & is_favorite.all(axis=1)).sum()
    agreed_count = max(favorite_count, min(is_supported.sum(), (stances < 0).all(axis=1).sum()))
    return bool(agreed_count >= config.agreement_factor * np.sqrt(len(stances)))
