"""Converts the scores of open values to calibrated probabilities.

Only each object's winner is calibrated: its log-odds are compressed, and then rescaled by the known answers.
The other values share the remaining probability.
"""

from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import expit, logit

from troth.core.arrays import Bools, Floats
from troth.core.executor import Shards
from troth.truth.claims import Claims, ClaimShard
from troth.truth.known_answers import UNKNOWN, KnownAnswers
from troth.truth.methods.auto.config import AutoConfig, CalibrationConfig
from troth.truth.methods.auto.selection_bias import is_almost_all_wrong
from troth.truth.segment_ops import (
    broadcast_to_facts,
    compute_object_max,
    find_first_marked_facts,
    sum_facts_by_object,
)
from troth.truth.stored_tables import ModelTables

_TIE_LOG_ODDS = 1e-8  # scores that differ by at most this are tied
_IMPOSSIBLE_SCORE = -1e300  # finite, so that a difference of two such scores is not NaN
_MAX_EXPONENT = 700  # exp overflows above about 709


class OpenValueScores(NamedTuple):
    """The uncalibrated output of the model on one shard."""

    fact_scores: Floats  # (n_facts,); unnormalized log posterior
    winner_log_odds: Floats  # (n_objects,); the best fact against all other values, claimed or not
    claim_weights: Floats  # (n_claims,), in log-odds


class OpenValueCalibration(NamedTuple):
    """The mapping from a winner's log-odds under the model to its reported log-odds."""

    correlation_probability: float  # P(errors on one object are correlated)
    slope: float = 1.0  # fitted to the known answers
    intercept: float = 0.0  # likewise

    def calibrate_log_odds(self, log_odds: Floats, config: CalibrationConfig) -> Floats:
        """Mix the compressed and the uncompressed probability, and apply the line to their log-odds."""
        compressed_log_odds = 2 * np.arcsinh(log_odds / 2)  # small log-odds are unchanged
        correlated = (1 - config.unanimous_error_probability) * expit(compressed_log_odds)
        correlation = self.correlation_probability
        probability = correlation * correlated + (1 - correlation) * expit(log_odds)
        limit = config.max_log_odds
        calibrated: Floats = self.slope * logit(probability).clip(-limit, limit) + self.intercept
        return calibrated.clip(-limit, limit)

    def to_tables(self) -> ModelTables:
        row = {"correlated": self.correlation_probability, "slope": self.slope, "shift": self.intercept}
        return {"scale": pl.DataFrame([row])}

    @classmethod
    def from_tables(cls, tables: ModelTables) -> Self:
        row = tables["scale"].row(0, named=True)
        return cls(row["correlated"], row["slope"], row["shift"])


def build_open_value_scores(
    shard: ClaimShard, fact_scores: Floats, unclaimed_scores: Floats, claim_weights: Floats
) -> OpenValueScores:
    """Compute each winner's log-odds: its score minus the log-sum-exp of all alternatives.

    `unclaimed_scores` (n_objects,) is the score of the alternative that no source is correct.
    """
    fact_scores = np.where(shard.fact_claim_counts > 0, fact_scores, _IMPOSSIBLE_SCORE)
    best_scores = compute_object_max(shard, fact_scores)
    winners = find_first_marked_facts(
        shard, fact_scores >= broadcast_to_facts(shard, best_scores - _TIE_LOG_ODDS)
    )
    loser_scores = fact_scores.copy()
    loser_scores[winners] = _IMPOSSIBLE_SCORE
    runner_up_scores = np.maximum(compute_object_max(shard, loser_scores), unclaimed_scores)
    loser_mass = sum_facts_by_object(
        shard, np.exp(loser_scores - broadcast_to_facts(shard, runner_up_scores))
    )
    alternative_mass = loser_mass + np.exp(unclaimed_scores - runner_up_scores)
    log_odds = np.clip(
        best_scores - runner_up_scores - np.log(alternative_mass), -_MAX_EXPONENT, _MAX_EXPONENT
    )
    return OpenValueScores(fact_scores, log_odds, claim_weights.astype(np.float32))


def fit_calibration_line(
    claims: Claims,
    scores: Shards[OpenValueScores],
    calibration: OpenValueCalibration,
    known: KnownAnswers,
    config: AutoConfig,
) -> OpenValueCalibration | None:
    """Fit the slope and the intercept by logistic regression of the winners' correctness (Platt scaling).

    The normal prior is centered on no change. Returns None if there are no known answers, or if they are a
    list of mistakes.
    """
    if not len(known):
        return None
    from scipy.optimize import minimize  # slow to import

    log_odds, is_correct = claims.shards.concat(_evaluate_known_predictions, scores, known)
    if is_almost_all_wrong(is_correct, config.selection_bias):
        return None
    design = np.column_stack(
        [calibration.calibrate_log_odds(log_odds, config.calibration), np.ones(len(is_correct))]
    )
    prior_mean = np.array([1.0, 0.0])
    prior_sds = np.array([config.correction.score_weight_sd, config.correction.intercept_sd])

    def compute_loss_and_gradient(coefficients: Floats) -> tuple[float, NDArray[np.float64]]:
        logits = design @ coefficients
        z_scores = (coefficients - prior_mean) / prior_sds
        loss = np.logaddexp(0, logits).sum() - logits @ is_correct + z_scores @ z_scores / 2
        return loss, design.T @ (expit(logits) - is_correct) + z_scores / prior_sds

    bounds = [(config.correction.min_open_slope, None), (None, None)]
    coefficients = minimize(compute_loss_and_gradient, prior_mean, jac=True, bounds=bounds, tol=1e-12).x
    return calibration._replace(slope=float(coefficients[0]), intercept=float(coefficients[1]))


def compute_fact_probabilities(
    shard: ClaimShard, scores: OpenValueScores, calibration: OpenValueCalibration, config: CalibrationConfig
) -> Floats:
    """Return (n_facts,): the calibrated probability of each fact.

    Tied winners get equal probabilities. The losers share the remainder as they do under the model, and stay
    below the winner.
    """
    gaps = _compute_score_gaps(shard, scores.fact_scores)
    winner_counts = sum_facts_by_object(shard, gaps == 0)
    winner_log_odds = calibration.calibrate_log_odds(scores.winner_log_odds, config)
    winner_probabilities = np.minimum(expit(winner_log_odds), 1 / winner_counts)
    # The winner's odds are against all alternatives, so odds * exp(-gap) is a loser's share of those.
    loser_shares = np.exp(np.minimum(broadcast_to_facts(shard, scores.winner_log_odds) - gaps, 0))
    loser_probabilities = loser_shares * broadcast_to_facts(shard, 1 - winner_counts * winner_probabilities)
    best_probabilities = broadcast_to_facts(shard, winner_probabilities)
    loser_probabilities = np.minimum(loser_probabilities, best_probabilities / (1 + gaps))
    return np.where(gaps == 0, best_probabilities, loser_probabilities) * (shard.fact_claim_counts > 0)


def _evaluate_known_predictions(
    shard: ClaimShard, scores: OpenValueScores, known: KnownAnswers
) -> tuple[Floats, Bools]:
    """Return, for each known object, the winner's log-odds and whether the winner is correct."""
    true_values = known.get_shard_values(shard)
    is_known = true_values != UNKNOWN
    winners = find_first_marked_facts(shard, _compute_score_gaps(shard, scores.fact_scores) == 0)
    return scores.winner_log_odds[is_known], (shard.fact_value[winners] == true_values)[is_known]


def _compute_score_gaps(shard: ClaimShard, fact_scores: Floats) -> Floats:
    """Return (n_facts,): how far each score is below its object's best. A tie gives exactly 0."""
    gaps = broadcast_to_facts(shard, compute_object_max(shard, fact_scores)) - fact_scores
    return np.where(gaps <= _TIE_LOG_ODDS, 0, gaps)
