"""The choice of pairs to compare next."""

import polars as pl

import troth
from tests.support.arenas import simulate_arena


def test_next_pairs_are_distinct_and_start_with_the_most_uncertain_item():
    table, _ = simulate_arena(4000, 10)
    new_item_row = pl.DataFrame({"left": [10], "right": [3], "winner": ["tie"], "judge": [0]})
    board = troth.leaderboard(pl.concat([table, new_item_row]))
    pairs = board.next_pairs(1000).select("left", "right").rows()
    assert 10 in pairs[0]
    assert len(pairs) == len(set(map(frozenset, pairs))) == 55
