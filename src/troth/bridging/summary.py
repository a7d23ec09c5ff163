"""Types of the keys in a ranking's summary."""

from typing import Any, NotRequired, TypedDict

from troth.base.summary import FitSummary
from troth.core.read_summary import ReadSummary


class VoteReadSummary(ReadSummary):
    """Input statistics, with the vote scale: `VoteScale.to_dict()`, or "words" if no scale was needed."""

    vote_scale: NotRequired[dict[str, Any] | str]
    title: NotRequired[str]  # from the export, or the argument of `rank`
    question: NotRequired[str]  # the argument of `rank`
    description: NotRequired[str]  # from a Polis export
    vote_dates: NotRequired[list[str]]  # of the first and the last vote; ISO 8601, in UTC
    statement_dates: NotRequired[list[str]]  # likewise, of the comments in a Polis export
    excluded_items: NotRequired[dict[str, int]]  # counts, by cause, of the items that were left out


class StabilitySummary(TypedDict):
    """Fractions of the result that are unchanged when a random fifth of the voters are left out."""

    resamples: int  # number of refits; 0 if the camps were held fixed
    camps: float
    top_ten: float
    statuses: float


class RankMethodSummary(TypedDict, total=False):
    """Keys that a ranking method adds."""

    dims: int
    loss: float
    counted_raters: int  # raters who passed X's filter on helpfulness
    rules_not_applied: list[str]  # a sentence for each input of X's rules that was missing
    entropy: list[float]
    basis: list[list[float]]
    say: list[float]  # each camp's weight in the score
    opposed_voters: int
    brigades: int
    down_rate: float  # the share of dislikes that are recorded as down votes
    likes_only: bool  # present if every vote is a like, so that text can speak of likes
    stability: StabilitySummary
    message: str


class RankArgumentSummary(TypedDict, total=False):
    """Keys that record how the optional arguments of `rank` were used."""

    anchors_used: int
    anchors_not_found: int
    groups: list[str]
    seen_used: int
    seen_not_found: int
    verified: bool
    until: str
    rerun_arguments: list[str]  # those of `troth rank` that repeat a contested ranking of files
    shared_with_previous: dict[str, int]


class RankSummary(FitSummary, VoteReadSummary, RankMethodSummary, RankArgumentSummary):
    """The complete summary of a ranking."""

    votes: int
    passes: int
    voters: int
    items: int
    camps: int
    contested: bool
    correlation_with_mean_vote: float | None
