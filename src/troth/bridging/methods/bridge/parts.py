"""Finds the parts of a forum that share few voters, and restricts each item to the camps of its own part."""

import numpy as np

from troth.bridging.hashing import Hashes
from troth.bridging.methods.bridge.config import StatusConfig
from troth.bridging.votes import VoteNetwork
from troth.core.arrays import Bools, Floats, Ints

# Share of the smaller part's voters who may vote in both parts. It is about the share that a camp needs, so
# the shared voters are too few to show which camps of the two parts correspond.
_MAX_SHARED_SHARE = 0.05
_MIN_VOTE_COUNT = StatusConfig().min_vote_count  # the fewest votes that can pass a sign test


def find_forum_parts(votes: VoteNetwork, item_hashes: Hashes, min_size: float) -> list[Bools]:
    """Return a voter mask for each part that has `min_size` voters, the largest first.

    The voters of smaller parts are added to the first mask. Each part is grown from its most-voted item,
    which usually shows in one step that the forum has only one part.
    """
    is_remaining = votes.voter_totals.vote_counts > 0
    item_vote_counts = votes.item_totals.vote_counts.astype(float)
    parts: list[Bools] = []
    for _ in range(int(is_remaining.sum() / min_size)):
        candidates = np.flatnonzero(item_vote_counts == item_vote_counts.max())
        is_seed_item = np.arange(len(item_hashes)) == candidates[item_hashes[candidates].argmin()]
        seed_voters = is_remaining & (votes.count_votes_per_voter(is_seed_item) > 0)
        voter_mask = _grow_part(votes, seed_voters, is_remaining, item_vote_counts, min_size, bool(parts))
        is_remaining &= ~voter_mask
        if voter_mask.sum() >= min_size:
            parts.append(voter_mask)
        if is_remaining.sum() < min_size:
            break
        item_vote_counts = votes.count_votes_per_item(is_remaining)

    other_parts = sorted(parts, key=lambda mask: -mask.sum())[1:]
    return [~np.logical_or.reduce([np.zeros(len(is_remaining), bool), *other_parts]), *other_parts]


def _grow_part(
    votes: VoteNetwork,
    seed_voters: Bools,
    is_remaining: Bools,
    item_vote_counts: Floats,
    min_size: float,
    has_other_parts: bool,
) -> Bools:
    """Return the part that contains most of `seed_voters`, among the voters in `is_remaining`.

    `item_vote_counts` counts the votes of those voters. Each voter has a membership from 0 to 1, which
    spreads by a random walk through the items. Each step at least doubles it, so the seed's part reaches 1
    before a part that few voters lead to. The search ends when the voters with most of their votes on items
    of mean membership over 1/2 are a part, or when a whole connected component has reached 1.
    """
    vote_counts = np.maximum(votes.voter_totals.vote_counts, 1)

    def compute_item_means(voter_values: Bools | Floats) -> Floats:
        return (votes.count_votes_per_item(voter_values) / np.maximum(item_vote_counts, 1)).round(9)

    def compute_voter_means(item_values: Bools | Floats) -> Floats:
        return votes.count_votes_per_voter(item_values) * is_remaining / vote_counts

    membership = seed_voters.astype(float)
    while True:
        item_means = compute_item_means(membership)
        is_inside = compute_voter_means(item_means > 1 / 2) > 1 / 2
        is_outside = is_remaining & ~is_inside
        if is_outside.sum() < min_size:
            if not has_other_parts:
                return is_remaining.copy()
        elif is_inside.sum() >= min_size:
            inside_shares = compute_voter_means(compute_item_means(is_inside) > 1 / 2)
            is_shared = (inside_shares > 0) & (inside_shares < 1)
            if _has_few_shared_voters(is_shared, is_inside, is_outside, vote_counts):
                return inside_shares > 1 / 2
        voter_means = compute_voter_means(item_means)
        voter_sums = voter_means * vote_counts
        # The divisor is half of the size-biased mean, so a small seed in a well-mixed part spreads at once.
        updated = np.clip(2 * voter_means * voter_sums.sum() / (voter_means @ voter_sums), membership, 1)
        if np.array_equal(updated, membership):
            return membership > 0
        membership = updated


def _has_few_shared_voters(is_shared: Bools, is_inside: Bools, is_outside: Bools, vote_counts: Ints) -> bool:
    """Return whether the voters in `is_shared` are too few to connect two parts. Shapes are (n_voters,).

    Each voter has the weight sqrt(votes), so that neither many single votes nor one moderator decides.
    """
    weights = np.sqrt(vote_counts)
    max_shared_weight = _MAX_SHARED_SHARE * min(weights[is_inside].sum(), weights[is_outside].sum())
    return bool(is_shared.sum() < _MIN_VOTE_COUNT or weights[is_shared].sum() < max_shared_weight)


def mark_item_camps(vote_counts: Floats, camp_parts: Ints, min_vote_count: float = _MIN_VOTE_COUNT) -> Bools:
    """Mark the camps of the part that cast most of each item's `vote_counts`, of shape (n_items, n_camps).

    The camps of another part are marked too if it cast `min_vote_count` votes more than twice the share that
    shared voters can have. `camp_parts` has each camp's part index. If there is one part, the result is a
    single row for all items.
    """
    if not camp_parts.any():
        return np.ones((1, len(camp_parts)), bool)
    part_counts = vote_counts @ np.eye(camp_parts.max() + 1)[camp_parts]
    min_counts = min_vote_count + 2 * _MAX_SHARED_SHARE * part_counts.sum(axis=1, keepdims=True)
    is_main_camp = part_counts.argmax(axis=1)[:, None] == camp_parts
    is_item_camp: Bools = is_main_camp | (part_counts >= min_counts)[:, camp_parts]
    return is_item_camp


def restrict_camp_weights(camp_weights: Floats, camp_parts: Ints, is_item_camp: Bools) -> Floats:
    """Return weights of the same shape as `is_item_camp`, which sum to 1 over each item's own camps.

    If an item's camps are in several parts, each part has the same total weight.
    """
    weights = camp_weights / np.bincount(camp_parts, camp_weights)[camp_parts] * is_item_camp
    item_weights: Floats = weights / weights.sum(axis=1, keepdims=True)
    return item_weights
