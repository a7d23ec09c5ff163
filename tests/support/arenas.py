"""Simulated pairwise comparisons with known item strengths, and metrics of a leaderboard against them."""

import numpy as np
import polars as pl

import troth


def simulate_arena(
    row_count=3000,
    item_count=20,
    judge_trusts=(1,) * 10,
    side_bias=0.0,
    *,
    prompt_count=0,
    tie_margin=0.3,
    seed=0,
    judge_shares=None,
):
    """Return a table of comparisons, and the items' strengths in log-odds, centred on 0.

    A verdict is the sign of `trust * (left strength - right strength) + side_bias + logistic noise`, or a tie
    within `tie_margin` of 0. `side_bias` is one number, or one for each judge. `judge_shares` is each judge's
    expected share of the rows, and is uniform by default. If `prompt_count` is positive, the table has a
    `prompt` column, and an item's strength varies by prompt.
    """
    rng = np.random.default_rng(seed)
    strengths = rng.normal(size=item_count)
    judges = rng.choice(len(judge_trusts), row_count, p=judge_shares)
    left_items = rng.integers(item_count, size=row_count)
    right_items = (left_items + rng.integers(1, item_count, size=row_count)) % item_count
    prompts = rng.integers(max(prompt_count, 1), size=row_count)
    prompt_deviation = 0.6 if prompt_count else 0.0
    prompt_strengths = strengths + rng.normal(0, prompt_deviation, (max(prompt_count, 1), item_count))
    differences = prompt_strengths[prompts, left_items] - prompt_strengths[prompts, right_items]
    preferences = np.array(judge_trusts)[judges] * differences
    preferences += np.broadcast_to(side_bias, len(judge_trusts))[judges] + rng.logistic(size=row_count)
    winners = np.select([preferences > tie_margin, preferences < -tie_margin], ["left", "right"], "tie")
    table = pl.DataFrame({"left": left_items, "right": right_items, "winner": winners, "judge": judges})
    if prompt_count:
        table = table.with_columns(prompt=prompts)
    return table, strengths - strengths.mean()


def generate_named_comparisons():
    """Return 400 comparisons of the items "m0" to "m4" by four judges, of whom judge 3 is adversarial."""
    table, _ = simulate_arena(400, 5, (1, 1, 1, -1))
    return table.with_columns(pl.format("m{}", side).alias(side) for side in ("left", "right"))


def fit_both_methods(comparisons):
    """Return the leaderboards by `auto` and by `bradley-terry`."""
    return troth.leaderboard(comparisons), troth.leaderboard(comparisons, "bradley-terry")


def get_leaderboard_column(board, column="score"):
    """Return a column of `board.items` in the order of the item ids."""
    return board.items.sort("item")[column].to_numpy()


def compute_unexplained_variance(board, strengths):
    """Return 1 - r^2, where r is the correlation of the scores with the true strengths."""
    return 1 - np.corrcoef(get_leaderboard_column(board), strengths)[0, 1] ** 2


def compute_strength_coverage(board, strengths):
    """Return the share of the items whose interval contains the true strength."""
    lower_bounds = get_leaderboard_column(board, "low")
    upper_bounds = get_leaderboard_column(board, "high")
    return np.mean((lower_bounds <= strengths) & (strengths <= upper_bounds))
