"""Selects the judges that a leaderboard's report names as unreliable."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from scipy.special import bdtrc

if TYPE_CHECKING:
    from troth.pairwise.result import Leaderboard

LOW_TRUST_THRESHOLD = 0.5  # midway between a careful judge and one who ignores the items
_SIGNIFICANCE_LEVEL = 0.05  # of the tests for one-sided judges, over all judges and both sides


def has_judge_trust(board: "Leaderboard") -> bool:
    """Return whether the method estimated trust for at least two named judges."""
    return board.summary["method"] == "auto" and board.sources["source"].count() >= 2


def select_one_sided_judges(board: "Leaderboard") -> pl.DataFrame:
    """Return the named judges whose verdicts are predicted better by the side than by the scores.

    A judge's share of verdicts for its more frequent side must exceed max(0.5, agreement) in a binomial test
    with Bonferroni's correction. The rows of `board.sources` gain `side`, `side_count` and `decided_count`,
    and are in ascending order of p-value.
    """
    judges = board.sources.drop_nulls("source").with_columns(
        side=pl.when(pl.col("left") > pl.col("right")).then(pl.lit("left")).otherwise(pl.lit("right")),
        side_count=pl.max_horizontal("left", "right"),
        decided_count=pl.col("left") + pl.col("right"),
    )
    # If one side never wins, the table lists each winner in the same column.
    if len(judges) < 2 or not (board.summary["left_wins"] and board.summary["right_wins"]):
        return judges.clear()
    judges = judges.drop_nulls("agreement")
    p_values = bdtrc(
        judges["side_count"].to_numpy() - 1,
        judges["decided_count"].to_numpy(),
        judges["agreement"].to_numpy().clip(0.5, 1),
    )
    order = np.argsort(p_values, kind="stable")
    return judges[order[2 * len(judges) * p_values[order] < _SIGNIFICANCE_LEVEL]]


def build_unreliable_judge_table(board: "Leaderboard") -> pl.DataFrame:
    """Return each judge that is one-sided or has low trust, with the `reason`, the lowest trust first."""
    sides = select_one_sided_judges(board).select("source", "side")
    judges = board.sources.drop_nulls("source").join(sides, "source", "left", maintain_order="left")
    trust = pl.col("trust")
    reason = (
        pl.when(pl.col("side").is_not_null())
        .then(pl.format("Favours the {}", "side"))
        .when(pl.lit(not has_judge_trust(board)) | (trust >= LOW_TRUST_THRESHOLD))
        .then(None)
        .when(trust < -LOW_TRUST_THRESHOLD)
        .then(pl.lit("Reverses the order"))
        .otherwise(pl.lit("Low trust"))
    )
    columns = ("trust", "comparisons", "left", "right", "agreement")
    return judges.select("source", reason.alias("reason"), *columns).drop_nulls("reason").reverse()
