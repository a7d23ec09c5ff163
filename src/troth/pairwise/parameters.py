"""The fitted parameters of a leaderboard, and the keys under which a `Model` stores them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit, ndtr

from troth.base.model import AlignedModel, Arrays, Model
from troth.core.arrays import Floats, Ints
from troth.core.id_index import get_indexer


class JudgeParams(NamedTuple):
    """Each judge's parameters, of shape (n_judges,).

    A judge perceives the gap `weight * (left score - right score) + side_bias` with logistic noise, and
    declares a tie if the result is within `tie_margin` of 0.
    """

    weight: Floats
    side_bias: Floats
    tie_margin: Floats


class CovariateEffects(NamedTuple):
    """What each covariate adds to a gap per unit of (left - right) / (left + right), in log-odds."""

    mean: Floats  # (n_covariates,)
    variance: Floats  # (n_covariates,)

    def to_arrays(self) -> Arrays:
        return {"effect": self.mean, "effect_variance": self.variance}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "CovariateEffects":
        return cls(arrays["effect"], arrays["effect_variance"])


NO_EFFECTS = CovariateEffects(np.zeros(0), np.zeros(0))


class ScoreCovariance(NamedTuple):
    """The posterior covariance of the scores, in the form `diag(diagonal) + factor @ factor.T`."""

    diagonal: Floats  # (n_items,)
    factor: Floats  # (n_items, n_factors)

    @property
    def variance(self) -> Floats:
        """The variance of each score."""
        variance: Floats = self.diagonal + np.einsum("ik,ik->i", self.factor, self.factor)
        return variance

    def compute_gap_variance(self, items: Ints, opponents: Ints) -> Floats:
        """Return the variance of each item's score minus its opponent's."""
        factor_gaps = self.factor[items] - self.factor[opponents]
        variance: Floats = (
            self.diagonal[items] + self.diagonal[opponents] + np.einsum("ik,ik->i", factor_gaps, factor_gaps)
        )
        return variance

    def scale_deviations(self, factors: Floats) -> "ScoreCovariance":
        """Multiply each score's standard deviation by its entry of `factors`, keeping the correlations."""
        return ScoreCovariance(self.diagonal * factors**2, self.factor * factors[:, None])

    def center_scores(self) -> "ScoreCovariance":
        """Remove the variance of the mean score, which comparisons do not identify, from `factor`."""
        return ScoreCovariance(self.diagonal, self.factor - self.factor.mean(axis=0))


class PopulationParams(NamedTuple):
    """The parameters that apply to an item or a judge that the fit did not see."""

    prior_variance: float  # of a score
    mean_tie_margin: float
    mean_weight: float | None = None  # None if the method does not model judges
    mean_side_bias: float | None = None

    def to_values(self) -> dict[str, Any]:
        """Return the parameters that are not None, under their saved keys."""
        values = {
            "prior_variance": self.prior_variance,
            "weight": self.mean_weight,
            "side_bias": self.mean_side_bias,
            "tie_margin": self.mean_tie_margin,
        }
        return {key: value for key, value in values.items() if value is not None}

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> "PopulationParams":
        """Read the parameters from their saved keys."""
        return cls(
            values["prior_variance"], values["tie_margin"], values.get("weight"), values.get("side_bias")
        )


@dataclass(frozen=True)
class LeaderboardParams:
    """Everything that a leaderboard stores besides its public tables. Arrays are in the order of the ids."""

    score: Floats  # (n_items,)
    covariance: ScoreCovariance
    widening: Floats  # (n_items,): the factor by which shared prompts widened each interval
    effects: CovariateEffects
    judges: JudgeParams
    population: PopulationParams
    item_ids: pl.Series
    item_groups: pl.Series
    judge_ids: pl.Series
    pair_outcomes: pl.DataFrame  # item indices `left` and `right`, and the count of each outcome

    def to_model(self, method_name: str) -> Model:
        """Return the parameters under their saved keys."""
        rows: dict[str, Arrays] = {
            "items": {
                "score": self.score,
                "widening": self.widening,
                "own": self.covariance.diagonal,
                "factor": self.covariance.factor,
            },
            "judges": {
                "weight": self.judges.weight,
                "side_bias": self.judges.side_bias,
                "tie_margin": self.judges.tie_margin,
            },
        }
        tables = {
            "items": pl.DataFrame({"item": self.item_ids, "group": self.item_groups}),
            "judges": self.judge_ids.to_frame("judge"),
            "pairs": self.pair_outcomes,
        }
        return Model(method_name, rows, self.effects.to_arrays(), tables, values=self.population.to_values())

    @classmethod
    def from_model(cls, model: Model | AlignedModel) -> "LeaderboardParams":
        """Read the parameters from their saved keys.

        For an aligned model, the arrays follow the later network, with zeros for its new ids. The ids, groups
        and pair outcomes remain those of the fit.
        """
        item_arrays = model.rows["items"]
        judge_arrays = model.rows["judges"]
        return cls(
            score=item_arrays["score"],
            covariance=ScoreCovariance(item_arrays["own"], item_arrays["factor"]),
            widening=item_arrays["widening"],
            effects=CovariateEffects.from_arrays(model.shared),
            judges=JudgeParams(judge_arrays["weight"], judge_arrays["side_bias"], judge_arrays["tie_margin"]),
            population=PopulationParams.from_values(model.values),
            item_ids=model.tables["items"]["item"],
            item_groups=model.tables["items"]["group"],
            judge_ids=model.tables["judges"]["judge"],
            pair_outcomes=model.tables["pairs"],
        )

    def get_item_indices(self, item_ids: pl.Series) -> Ints:
        """Return the index of each id, or -1 for an unknown id."""
        return get_indexer(self.item_ids, item_ids)

    def compute_gap_moments(self, items: Ints, opponents: Ints) -> tuple[Floats, Floats]:
        """Return the posterior mean and variance of each item's score minus its opponent's."""
        variance = self.covariance.compute_gap_variance(items, opponents)
        return self.score[items] - self.score[opponents], np.maximum(variance, 1e-12)

    def compute_win_probabilities(self, items: Ints, opponents: Ints) -> tuple[Floats, Floats]:
        """Return the probabilities that each item beats its opponent, and that its true score is higher.

        The first counts a tie as half a win, for a judge with weight 1 and no side bias. It is averaged over
        the posterior of the gap by the probit approximation of MacKay (1992). Both probabilities are 1/2
        between different groups, whose scores have no common origin.
        """
        gap, variance = self.compute_gap_moments(items, opponents)
        margin = self.population.mean_tie_margin
        attenuation = np.sqrt(1 + np.pi * variance / 8)
        win_probability = (expit((gap - margin) / attenuation) + expit((gap + margin) / attenuation)) / 2
        order_probability = ndtr(gap / np.sqrt(variance))
        groups = self.item_groups.to_numpy()
        is_connected = groups[items] == groups[opponents]
        return np.where(is_connected, win_probability, 0.5), np.where(is_connected, order_probability, 0.5)
