"""Limits the confidence that a classifier adds if it was trained on the crowd's labels.

Holding an object out hides its own claims, but not the errors that the sources make on all similar objects.
A keyword rule's errors, for example, can be learned exactly. The classifier then agrees with the crowd where
both are wrong, which the pooling would take for a confirmation.
"""

import numpy as np

from troth.core.arrays import Floats
from troth.truth.methods.auto.config import LabelModelConfig
from troth.truth.methods.auto.confusion_em import mark_rule_sources
from troth.truth.methods.label_tables import apply_softmax
from troth.truth.predictions.pooling import (
    CrowdScores,
    PoolingConfig,
    PoolingInputs,
    PoolingParams,
    apply_pooling,
)


def discount_shared_errors(
    params: PoolingParams,
    crowd_scores: CrowdScores,
    inputs: PoolingInputs,
    crowd_confidence: float,
    agreement: float,
    config: PoolingConfig,
) -> PoolingParams:
    """Return `params` with no rise in the sources' mean accuracy, and with a temperature.

    `agreement` is the share of the crowd's answers that the classifier predicts, and `crowd_confidence` is
    their mean probability. `max_accuracy` is that mean before calibration, as if errors were independent.
    Even a perfect classifier agrees only where the crowd is right, so

        repeated = max(agreement - max_accuracy, 0) / (1 - max_accuracy)

    is a lower bound on the share of the crowd's errors that it repeats. It is also taken to repeat every
    error of a rule, which is a function of the features. The temperature removes the repeated share of the
    rise in the mean probability of the answers. It changes no answer.
    """
    shifts = params.coefficients.shifts
    mean_shift = shifts[crowd_scores.claims.sources].mean()
    params = params._replace(coefficients=params.coefficients._replace(shifts=shifts - max(mean_shift, 0)))
    is_training = crowd_scores.object_mask & inputs.object_mask
    max_accuracy = apply_softmax(crowd_scores.log_scores.compress(is_training, axis=1)).max(axis=0).mean()
    repeated_share = (agreement - max_accuracy) / (1 - max_accuracy) if agreement > max_accuracy else 0
    repeated_share += (1 - repeated_share) * _compute_rule_share(crowd_scores, len(shifts))
    if not repeated_share:
        return params
    posterior = apply_pooling(crowd_scores, inputs, params, config).posterior[is_training]
    pooled_confidence = posterior.max(axis=1).mean()
    if pooled_confidence <= crowd_confidence + 1e-6:
        return params
    target_confidence = pooled_confidence - repeated_share * (pooled_confidence - crowd_confidence)
    return params._replace(inverse_temperature=_fit_inverse_temperature(posterior, target_confidence))


def _compute_rule_share(crowd_scores: CrowdScores, source_count: int) -> float:
    """Return the share of the claims that come from rules, as `auto` detects them."""
    claims = crowd_scores.claims
    label_count = len(crowd_scores.log_scores)
    counts = np.bincount(claims.sources * label_count + claims.labels, minlength=source_count * label_count)
    is_rule = mark_rule_sources(counts.reshape(source_count, label_count).astype(float), LabelModelConfig())
    return float(is_rule[claims.sources].mean())


def _fit_inverse_temperature(posterior: Floats, target_confidence: float) -> float:
    """Return the power in (0, 1] of `posterior` (n_objects, n_labels) whose mean maximum is the target."""
    from scipy.optimize import minimize_scalar  # slow to import

    log_posterior = np.log(posterior.T, order="C")

    def compute_squared_error(power: float) -> float:
        return float(apply_softmax(power * log_posterior).max(axis=0).mean() - target_confidence) ** 2

    return float(minimize_scalar(compute_squared_error, bounds=(0, 1), options={"xatol": 1e-3}).x)
