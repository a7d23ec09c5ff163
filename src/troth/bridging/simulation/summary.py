"""Types of the keys in the summaries of a simulation and a stress test."""

from troth.base.summary import Summary
from troth.bridging.summary import VoteReadSummary


class _SeededSummary(Summary):
    """Keys that both jobs have."""

    seed: int
    votes: int
    voters: int  # excludes attackers and fake accounts
    items: int


class SimulationSummary(_SeededSummary):
    """The summary of `troth.simulate`."""

    scenario: str
    about: str  # the scenario's description
    attackers: int


class StressSummary(_SeededSummary, VoteReadSummary):
    """The summary of `troth.stress`."""

    top: int  # number of top items that are attacked
    most: int  # maximum number of fake accounts
    previous: bool
