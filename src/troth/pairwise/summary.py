"""The keys of a leaderboard's summary."""

from troth.base.summary import FitSummary


class LeaderboardSummary(FitSummary):
    """The counts and diagnostics in `Leaderboard.summary`."""

    comparisons: int
    items: int
    judges: int  # excludes the null judge of the rows that name none
    prompts: int
    left_wins: int
    right_wins: int
    ties: int
    both_bad: int  # verdicts that reject both items; they are not in `ties`
    groups: int  # connected components of the graph of compared items
    unbeaten: int  # items that won every comparison
    winless: int  # items that lost every comparison
    contested: bool  # whether the judges split about evenly between this order and its reverse
    widening: float  # the median factor by which shared prompts widened an interval
