"""Types of the keys in a comparison's summary."""

from typing import Literal, TypeAlias

from troth.base.summary import Summary
from troth.bridging.summary import VoteReadSummary


class ClaimComparisonSummary(Summary):
    """The summary of a comparison on claims."""

    of: Literal["claims"]
    skipped: dict[str, str]  # the error message of each method that rejected the input
    kind: str
    kind_reason: str
    exact_values: bool
    claims: int
    sources: int
    objects: int
    gold: int  # number of true values
    disputed: int  # number of objects on which the methods disagree


class VoteComparisonSummary(Summary, VoteReadSummary):
    """The summary of a comparison on votes."""

    of: Literal["votes"]
    skipped: dict[str, str]  # the error message of each method that rejected the input
    votes: int
    voters: int
    items: int


ComparisonSummary: TypeAlias = ClaimComparisonSummary | VoteComparisonSummary
