"""The settings of the operators. Each fit function takes its own as `config`."""

from dataclasses import dataclass

MAX_GRAPH_CLAIMS = 20_000_000  # the default limit on the claims that one process gathers into a graph


@dataclass(frozen=True)
class SumsConfig:
    """The settings of Sums and UnboundedSums."""

    max_exact_nodes: int = 100  # sources plus facts; exact arithmetic is too slow for larger networks
    max_iter: int = 5_000  # iterations in floating point, unless the user sets `max_iter`
    tol: float = 1e-12  # largest change of a score relative to itself, because small scores are ranked too
    warmup_iterations: int = 10  # iterations exactly as published, before acceleration starts
    warmup_with_max_iter: int = 100  # the same if the user sets `max_iter`, and so expects published iterates
    anderson_history: int = 5  # iterations that Anderson acceleration combines
    stall_window: int = 10  # iterations over which the progress of Anderson acceleration is measured
    min_residual_reduction: float = 3  # factor per window; below it, Nesterov momentum takes over
    connectivity_steps: int = 4  # breadth-first steps that show most networks to be connected


@dataclass(frozen=True)
class RefinedVotingConfig:
    """The settings of Refined Voting."""

    max_claims: int = MAX_GRAPH_CLAIMS  # bounds the memory of the process that holds the graph
    max_iter: int = 100_000  # iterations; a path graph needs one for every two claims
    max_serial_nodes: int = 10_000  # up to this many nodes, one thread sorts faster than several


@dataclass(frozen=True)
class DominationConfig:
    """The settings for counting dominated sets, in SC-Voting and in an audit of data."""

    max_comparisons: int = 10**13  # pairs of integers, of which a bit operation compares 64; bounds the time
    max_direct_sets: int = 128  # up to this many sets, direct comparison is faster than building bitsets
    tile_size: int = 2048  # sets whose bitsets fit in the processor's cache
