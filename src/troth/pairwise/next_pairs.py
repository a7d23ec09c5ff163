"""Selects the pairs for which one more comparison is most informative."""

import heapq
from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from troth.core.arrays import Floats, Ints
from troth.pairwise.parameters import LeaderboardParams

if TYPE_CHECKING:
    from troth.pairwise.result import Leaderboard

MAX_NEXT_PAIRS = 100_000  # pairs in one request; the selection loop runs in Python
_RANK_WINDOW = 10  # ranks within which two items are a candidate pair; it grows with the pairs requested


def select_next_pairs(board: "Leaderboard", pair_count: int) -> pl.DataFrame:
    """Return up to `pair_count` pairs, with the left item's win and order probabilities.

    The first pairs connect the top item of group 1 with the top item of each other group. The others are
    selected greedily by utility, among items of similar rank. A pair's utility is divided by 1 plus the
    number of times that its items were already selected, which spreads a batch over the items.
    """
    params = LeaderboardParams.from_model(board.model)
    ranked_items = params.get_item_indices(board.items["item"])
    group_leaders = ranked_items[np.unique(board.items["group"].to_numpy(), return_index=True)[1]]
    selected_pairs = [(int(group_leaders[0]), int(leader)) for leader in group_leaders[1:]][:pair_count]
    connecting_pairs = set(map(frozenset, selected_pairs))

    # A heap entry is (-discounted utility, utility, use count in that discount, higher item, lower item).
    heap: list[tuple[float, float, int, int, int]] = []
    item_count = len(ranked_items)
    for distance in range(1, min(item_count, _RANK_WINDOW + 2 * pair_count // item_count)):
        higher_items = ranked_items[:-distance]
        lower_items = ranked_items[distance:]
        utilities = _compute_pair_utilities(params, higher_items, lower_items)
        candidates = zip(utilities.tolist(), higher_items.tolist(), lower_items.tolist(), strict=True)
        heap += [(-utility, utility, 0, higher, lower) for utility, higher, lower in candidates]
    heapq.heapify(heap)

    # Discounts are updated lazily: an entry with an outdated use count goes back on the heap.
    use_counts = Counter[int]()
    while heap and len(selected_pairs) < pair_count:
        _, utility, recorded_use_count, higher, lower = heapq.heappop(heap)
        use_count = use_counts[higher] + use_counts[lower]
        if use_count > recorded_use_count:
            heapq.heappush(heap, (-utility / (1 + use_count), utility, use_count, higher, lower))
        elif frozenset((higher, lower)) not in connecting_pairs:
            selected_pairs.append((higher, lower))
            use_counts.update((higher, lower))

    pairs = np.array(selected_pairs)
    pairs[1::2] = pairs[1::2, ::-1].copy()  # so that the higher item is not always on the left
    left_items, right_items = pairs.T
    win_probability, order_probability = params.compute_win_probabilities(left_items, right_items)
    return pl.DataFrame(
        {
            "left": params.item_ids[left_items],
            "right": params.item_ids[right_items],
            "win_chance": win_probability,
            "better": order_probability,
        }
    )


def _compute_pair_utilities(params: LeaderboardParams, items: Ints, opponents: Ints) -> Floats:
    """Return each pair's probability of being misordered, times the share of variance a verdict removes.

    A verdict has Fisher information p (1 - p) about the gap, where p is the win probability.
    """
    win_probability, order_probability = params.compute_win_probabilities(items, opponents)
    _, gap_variance = params.compute_gap_moments(items, opponents)
    information_ratio = gap_variance * win_probability * (1 - win_probability)
    error_probability = np.minimum(order_probability, 1 - order_probability)
    utilities: Floats = error_probability * information_ratio / (1 + information_ratio)
    return utilities
