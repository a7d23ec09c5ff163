"""The result type of every `leaderboard` method, and the constants that describe it."""

from dataclasses import dataclass

import polars as pl

from troth.base.method import Fit, Method
from troth.core.arrays import Floats
from troth.core.convergence import StoppingCriteria
from troth.pairwise.comparisons import ComparisonNetwork
from troth.pairwise.parameters import CovariateEffects, JudgeParams, PopulationParams, ScoreCovariance

# Filters on the table of items. Only the prior keeps the scores of these items finite.
IS_UNBEATEN = (pl.col("wins") > 0) & (pl.col("wins") == pl.col("comparisons"))
IS_WINLESS = (pl.col("losses") > 0) & (pl.col("losses") == pl.col("comparisons"))


@dataclass(frozen=True)
class PairwiseFit(Fit):
    """The estimates of a method. Arrays follow the network's order of items or judges."""

    score: Floats
    covariance: ScoreCovariance  # includes `widening`
    widening: Floats  # the factor by which shared prompts widened each item's interval
    effects: CovariateEffects
    judges: JudgeParams
    trust: Floats  # 1 for a careful judge, 0 for one who ignores the items, -1 for one who reverses them
    population: PopulationParams
    contested: bool = False  # whether about as many judges support the reverse order


PairwiseMethod = Method[ComparisonNetwork, StoppingCriteria, PairwiseFit]
