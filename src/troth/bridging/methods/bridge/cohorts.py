"""Recognises classes that differ in which items they saw, and not in what they think of them."""

import numpy as np

from troth.bridging.methods.bridge.config import BridgeConfig
from troth.bridging.methods.bridge.gaussian import compute_item_weights
from troth.bridging.methods.bridge.implicit_feedback import compute_posterior_dislikes
from troth.core.arrays import Bools, Floats


def mark_visitor_classes(
    up_counts: Floats, down_counts: Floats, down_rate: float, config: BridgeConfig
) -> Bools:
    """Mark the classes that came for a few items, and whose missing votes on the others are not dislikes.

    The counts have shape (n_items, n_classes). With t = `config.statuses.min_turnout_ratio`, a class's own
    items are those on which the other voters cast under t times its share of votes. It is a class of visitors
    if those are a small share of the items, and have most of its opinions. Its dislikes of the other items
    are estimated from its down votes, with the cautious prior that they are a multiple of its likes there.
    """
    min_turnout_ratio = config.statuses.min_turnout_ratio
    vote_counts = up_counts + down_counts
    other_counts = vote_counts.sum(axis=1, keepdims=True) - vote_counts
    # One vote is left out and one added, so that sparse counts do not look concentrated.
    vote_shares = (vote_counts - 1) / (vote_counts.sum(axis=0) + 1)
    is_own_item = min_turnout_ratio * vote_shares > (other_counts + 1) / (other_counts.sum(axis=0) + 1)
    item_weights = compute_item_weights(vote_counts.sum(axis=1), config.prior)
    has_few_items = config.merging.cohort_ratio**2 * item_weights @ is_own_item < item_weights.sum()

    other_likes = up_counts.sum(axis=0, where=~is_own_item)
    other_dislikes = compute_posterior_dislikes(
        config.implicit_feedback.cautious_prior_factor * (other_likes + 1),
        down_counts.sum(axis=0, where=~is_own_item),
        down_rate,
    )
    is_visitor: Bools = has_few_items & (
        vote_counts.sum(axis=0, where=is_own_item) > other_likes + other_dislikes
    )
    return is_visitor


def mark_cohort_pairs(
    up_counts: Floats, down_counts: Floats, sizes: Floats, down_rate: float, config: BridgeConfig
) -> Bools:
    """Mark the pairs of classes whose down votes show that their missing up votes are not dislikes.

    The counts have shape (n_items, n_classes), and the result is symmetric, of shape (n_classes, n_classes).
    With k = `config.merging.cohort_ratio`, take the items that one class likes under 1 / k times as often as
    the other, relative to their totals. Its down votes there must be

    - not significantly more than k times those that the other class's share of down votes predicts, and
    - above that prediction by significantly less than 1 / k of the down votes that dislikes would have left.

    At a `down_rate` of 0 the second cannot hold. It is waived for a class of early voters, which has
    either of two patterns. `sizes` are numbers of voters.

    - Its members like fewer items, and it likes nothing that the other class does not.
    - Most of the likes that it lacks are on items from which it is absent, and the other class is absent
      from almost none. A class is absent if it has no more likes than a few misassigned voters would add.
      Opposed camps lack each other's items in both directions, or by degrees.
    """
    ratio = config.merging.cohort_ratio
    z_threshold = config.statuses.z_threshold
    vote_counts = up_counts + down_counts
    like_totals = up_counts.sum(axis=0) + 1e-9

    # These arrays broadcast to (n_items, class that lacks likes, other class).
    expected_likes = (up_counts / like_totals)[:, None, :] * like_totals[:, None]
    is_lacking = ratio * up_counts[:, :, None] < expected_likes

    def sum_both_directions(values: Floats) -> Floats:
        sums: Floats = (values * is_lacking).sum(axis=0)
        return sums + sums.T

    observed = sum_both_directions(down_counts[:, :, None])
    predicted = sum_both_directions(
        vote_counts[:, :, None] * (down_counts / (vote_counts + 1e-9))[:, None, :]
    )
    missing_likes = sum_both_directions(expected_likes - up_counts[:, :, None])

    has_no_excess = observed < ratio * predicted + z_threshold * np.sqrt(ratio * predicted + 1)
    max_excess = np.maximum(observed - predicted, 0) + z_threshold * np.sqrt(observed + 1)
    lacks_down_votes = ratio * max_excess < down_rate * (1 - down_rate) * missing_likes

    # Entry [a, b] compares class a, which may be the early one, with class b.
    relative_likes = up_counts / (up_counts.max(axis=0) + 1e-9)
    own_likes = np.maximum(relative_likes[:, :, None] - ratio * relative_likes[:, None, :], 0).sum(axis=0)
    is_nested = own_likes < config.merging.min_camp_share * relative_likes.sum(axis=0)[:, None]
    likes_per_voter = like_totals / sizes
    is_early = is_nested & (ratio**0.5 * likes_per_voter[:, None] < likes_per_voter)

    leakage = config.merging.min_camp_share
    lacking_shares = (expected_likes - up_counts[:, :, None]) * is_lacking / like_totals[:, None]
    absent_shares = (lacking_shares * (up_counts[:, :, None] < leakage * expected_likes)).sum(axis=0)
    is_early |= (ratio * absent_shares > lacking_shares.sum(axis=0)) & (
        leakage * absent_shares > absent_shares.T
    )
    is_cohort_pair: Bools = has_no_excess & (lacks_down_votes | is_early | is_early.T)
    return is_cohort_pair
