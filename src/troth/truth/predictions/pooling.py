"""Pools a classifier's probabilities with the crowd's, using a weight and a calibration fitted to the claims.

For one object and label k, with ~ meaning proportional:

    prior(k)     ~ share(k) * exp(offset[k] + sum over f of weight[f] * input[f](k))
    adjusted(k)  ~ crowd(k) * exp(sum of shift[s] over the sources s that claim k)
    posterior(k) ~ adjusted(k) * prior(k) / mean prior(k)

The inputs are log(predicted(k) + floor) for each of two floors, and the log-odds from the objects' features.
`crowd` is the posterior from the claims alone, and `share` is its mean over the objects. A source's shift is
the change in the log-odds of its accuracy, now that the classifier checks it.

The parameters maximize the likelihood of the predictions given the claims, with the mean prior constrained
toward the shares. Only a classifier that predicts the claims can raise that likelihood, so with any other the
posterior is the crowd's.

Within this module, tables have shape (n_labels, n_objects), because NumPy is fastest along a long last axis.
`einsum` subscripts are f for the input, k for the label and o for the object.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import expit, logit

from troth.core.arrays import Bools, Floats, Ints
from troth.truth.diagnostics.encoding import sum_by_group
from troth.truth.methods.auto.calibration import CalibrationParams
from troth.truth.methods.auto.config import CalibrationConfig
from troth.truth.methods.label_tables import apply_softmax
from troth.truth.stored_tables import ModelTables


@dataclass(frozen=True)
class PoolingConfig:
    """The settings of the pooling of predictions and claims."""

    # Probabilities added before the logarithm, one input each. The higher floor lets the fit disbelieve a
    # classifier that calls a label impossible.
    probability_floors: tuple[float, ...] = (1e-12, 0.01)
    # Prior mean of their weights. With few claims, the predictions are used nearly as given.
    prior_weights: tuple[float, ...] = (0.0, 1.0)
    # Prior mean of the weight of the classifier of features, which is already scaled to the crowd's labels.
    feature_prior_weight: float = 1.0
    # Prior standard deviation of each weight.
    weight_sd: float = 1.0
    # Upper limit on each weight, which is the factor by which the classifier's log-odds are multiplied.
    max_weight: float = 10
    # Prior standard deviation of each label's offset, in log-odds.
    offset_sd: float = 1.0
    # Prior standard deviation of each source's shift, in log-odds.
    shift_sd: float = 0.7
    # Objects with the labels' shares that are added to the mean prior, so that it is stable on small inputs.
    share_prior_objects: float = 10
    # Expected / observed departures from the crowd above which the classifier was trained on these claims.
    # It is more than poor calibration explains.
    memorization_ratio: float = 5
    # Iterations of L-BFGS-B.
    max_iterations: int = 100
    # Relative decrease of the loss at which L-BFGS-B stops.
    tolerance: float = 1e-6
    # The calibration of the crowd's probabilities, which is inverted and then reapplied.
    calibration: CalibrationConfig = field(default_factory=CalibrationConfig)


class ClaimIndices(NamedTuple):
    """Each claim's object, label and source. All arrays have shape (n_claims,)."""

    objects: Ints
    labels: Ints
    sources: Ints


class PoolingInputs(NamedTuple):
    """What the classifiers say about each object."""

    names: list[str]  # (n_inputs,)
    log_odds: Floats  # (n_inputs, n_labels, n_objects); centered over the labels, and 0 if there are none
    prior_weights: Floats  # (n_inputs,)
    object_mask: Bools  # (n_objects,); whether any classifier has seen the object


class _PoolingCoefficients(NamedTuple):
    weights: Floats  # (n_inputs,); 1 uses the log-odds as given
    offsets: Floats  # (n_labels,)
    shifts: Floats  # (n_sources,), in log-odds


class PoolingParams(NamedTuple):
    """The fitted parameters."""

    input_names: list[str]
    coefficients: _PoolingCoefficients
    label_shares: Floats  # (n_labels, 1)
    mean_prior: Floats  # (n_labels, 1)
    skill_probability: float  # that of the calibration, raised by the agreement of the classifiers
    inverse_temperature: float = 1  # multiplies the final log-odds of an object that a classifier has seen

    def get_total_weight(self, prefix: str) -> float:
        """Return the sum of the weights of the inputs whose names start with `prefix`."""
        return float(self.coefficients.weights[[name.startswith(prefix) for name in self.input_names]].sum())

    def to_tables(self) -> ModelTables:
        weights, offsets, shifts = self.coefficients
        labels = {"offset": offsets, "share": self.label_shares[:, 0], "mean_prior": self.mean_prior[:, 0]}
        scalars = {
            "skill_probability": self.skill_probability,
            "inverse_temperature": float(self.inverse_temperature),
        }
        return {
            "pooling": pl.DataFrame([scalars]),
            "pooling_inputs": pl.DataFrame({"input": self.input_names, "weight": weights}),
            "pooling_labels": pl.DataFrame(labels),
            "pooling_sources": pl.DataFrame({"shift": shifts}),
        }

    @classmethod
    def from_tables(cls, tables: ModelTables) -> Self | None:
        """Return the stored parameters, or None if the fit had no classifier or was saved in format 2."""
        if "pooling" not in tables:
            return None
        inputs = tables["pooling_inputs"]
        labels = tables["pooling_labels"]
        coefficients = _PoolingCoefficients(
            inputs["weight"].to_numpy(),
            labels["offset"].to_numpy(),
            tables["pooling_sources"]["shift"].to_numpy(),
        )
        return cls(
            inputs["input"].to_list(),
            coefficients,
            labels["share"].to_numpy()[:, None],
            labels["mean_prior"].to_numpy()[:, None],
            *tables["pooling"].select("skill_probability", "inverse_temperature").row(0),
        )

    def align_to_claims(self, input_names: list[str], label_count: int, source_indices: Ints) -> Self:
        """Return the parameters for new claims, whose sources have `source_indices` in the fit, or -1.

        New labels come last, and get the share of the rarest fitted label. New sources get no shift.
        """
        weights, offsets, shifts = self.coefficients
        padding = (0, label_count - len(offsets))
        coefficients = _PoolingCoefficients(
            weights[[self.input_names.index(name) for name in input_names]],
            np.pad(offsets, padding),
            np.append(shifts, 0)[source_indices],
        )
        label_shares, mean_prior = (
            np.pad(shares, (padding, (0, 0)), constant_values=self.label_shares.min())
            for shares in (self.label_shares, self.mean_prior)
        )
        return self._replace(
            input_names=input_names,
            coefficients=coefficients,
            label_shares=label_shares,
            mean_prior=mean_prior,
        )


class CrowdScores(NamedTuple):
    """The crowd's posterior with its calibration inverted.

    The calibration is applied again after pooling. A classifier shares the crowd's errors as another source
    would, and calibrated probabilities are too flat to check it.
    """

    log_scores: Floats  # (n_labels, n_objects); unnormalized
    object_mask: Bools  # (n_objects,); whether the object has a claim or a known answer
    claims: ClaimIndices
    claim_counts: Floats  # (n_objects,)
    calibration: CalibrationParams
    skill_probability: float


class PooledProbabilities(NamedTuple):
    """The result of pooling. Both tables have shape (n_objects, n_labels)."""

    prior: Floats  # from the recalibrated classifiers alone
    posterior: Floats  # from the classifiers and the claims


def build_pooling_inputs(
    predicted: Floats | None,
    feature_log_odds: Floats | None,
    has_features: Bools,
    label_count: int,
    config: PoolingConfig,
) -> PoolingInputs:
    """Stack the user's `predicted` probabilities and the log-odds of the classifier of features.

    Both have shape (n_objects, n_labels), with zeros for an object that they lack.
    """
    inputs = {}
    prior_weights: list[float] = []
    object_mask = has_features
    if predicted is not None:
        for index, floor in enumerate(config.probability_floors):
            inputs[f"predictions_{index}"] = np.log(predicted.T + floor)
        prior_weights += config.prior_weights
        object_mask = object_mask | predicted.any(axis=1)
    if feature_log_odds is not None:
        inputs["features"] = feature_log_odds.T
        prior_weights.append(config.feature_prior_weight)
    log_odds = np.zeros((len(inputs), label_count, len(object_mask)))
    for index, values in enumerate(inputs.values()):
        log_odds[index] = values - values.mean(axis=0)
    return PoolingInputs(list(inputs), log_odds, np.array(prior_weights), object_mask)


def invert_calibration(
    crowd: Floats, claims: ClaimIndices, calibration: CalibrationParams, config: PoolingConfig
) -> CrowdScores:
    """Remove the uniform component and then the compression from `crowd` (n_objects, n_labels).

    `crowd` has zeros for an object with neither claims nor a known answer.
    """
    object_count, label_count = crowd.shape
    claim_counts = np.bincount(claims.objects, minlength=object_count).astype(float)
    skill_probability = min(calibration.skill_probability, expit(config.calibration.max_log_odds))
    crowd = crowd.T.copy()
    log_scores = np.log(np.maximum(crowd - (1 - skill_probability) / label_count, crowd * 1e-6) + 1e-100)
    gaps = log_scores.max(axis=0) - log_scores
    log_scores = -calibration.recover_gaps(gaps, claim_counts, label_count, config.calibration)
    return CrowdScores(
        log_scores, crowd.sum(axis=0) > 0, claims, claim_counts, calibration, skill_probability
    )


def fit_pooling(
    crowd: CrowdScores, inputs: PoolingInputs, source_count: int, config: PoolingConfig
) -> PoolingParams:
    """Fit the model above on the objects that both the crowd and a classifier have seen."""
    uncalibrated = apply_softmax(crowd.log_scores.compress(crowd.object_mask, axis=1))
    label_shares = uncalibrated.sum(axis=1, keepdims=True) + 1e-3
    label_shares /= label_shares.sum()
    is_training = crowd.object_mask & inputs.object_mask
    likelihood = _build_likelihood(
        crowd.log_scores, inputs.log_odds, crowd.claims, is_training, label_shares, config
    )
    coefficients = likelihood.fit_coefficients(inputs.prior_weights, source_count)
    # Random claims could not be predicted, so the gain in log likelihood is evidence of the sources' skill.
    log_likelihood_ratio = max(likelihood.compute_value_and_gradient(coefficients)[0], 0)
    skill_log_odds = logit(crowd.skill_probability) + log_likelihood_ratio
    return PoolingParams(
        inputs.names,
        coefficients,
        label_shares,
        likelihood.compute_mean_prior(_compute_prior(likelihood.inputs, label_shares, coefficients)),
        float(expit(min(skill_log_odds, config.calibration.max_log_odds))),
    )


def apply_pooling(
    crowd: CrowdScores, inputs: PoolingInputs, params: PoolingParams, config: PoolingConfig
) -> PooledProbabilities:
    """Return the calibrated prior and posterior of every object."""
    label_count, object_count = crowd.log_scores.shape
    prior = _compute_prior(inputs.log_odds, params.label_shares, params.coefficients)
    prior_log_ratios = np.where(inputs.object_mask, np.log(prior / params.mean_prior + 1e-100), 0)
    skill = params.skill_probability
    inverse_temperatures = np.where(inputs.object_mask, params.inverse_temperature, 1)

    def pool_and_calibrate(base_scores: Floats, claim_counts: Floats) -> Floats:
        scores = base_scores + prior_log_ratios
        gaps = scores.max(axis=0) - scores
        scores = -crowd.calibration.calibrate_gaps(gaps, claim_counts, label_count, config.calibration)
        probabilities = skill * apply_softmax(scores) + (1 - skill) / label_count
        if params.inverse_temperature != 1:
            probabilities = apply_softmax(inverse_temperatures * np.log(probabilities))
        return np.ascontiguousarray(probabilities.T)

    log_shares = np.log(params.label_shares)
    claim_cells = crowd.claims.labels * object_count + crowd.claims.objects
    shifts = sum_by_group(claim_cells, params.coefficients.shifts[crowd.claims.sources], prior.size)
    log_scores = np.where(crowd.object_mask, crowd.log_scores, log_shares) + shifts.reshape(prior.shape)
    return PooledProbabilities(
        prior=pool_and_calibrate(log_shares, np.zeros(object_count)),
        posterior=pool_and_calibrate(log_scores, crowd.claim_counts),
    )


def _compute_prior(inputs: Floats, label_shares: Floats, coefficients: _PoolingCoefficients) -> Floats:
    """Return the recalibrated predictions (n_labels, n_objects) from `PoolingInputs.log_odds`."""
    weighted_inputs = np.einsum("f,fko->ko", coefficients.weights, inputs)
    return apply_softmax(np.log(label_shares) + coefficients.offsets[:, None] + weighted_inputs)


def has_memorized_claims(crowd_scores: CrowdScores, predicted: Floats, min_ratio: float) -> bool:
    """Return whether the classifier was trained on these claims, and so adds no evidence about their objects.

    On disputed objects, even the truth departs from the vote, and from the crowd's answer, as often as
    the uncalibrated crowd expects. A classifier that departs `min_ratio` times less often has seen the
    claims. `predicted` has shape (n_objects, n_labels).
    """
    claims = crowd_scores.claims
    crowd = apply_softmax(crowd_scores.log_scores.copy()).T
    claim_cells = claims.objects * crowd.shape[1] + claims.labels
    votes = np.bincount(claim_cells, minlength=crowd.size).reshape(crowd.shape)
    is_tested = (np.count_nonzero(votes, axis=1) > 1) & (predicted.sum(axis=1) > 0)
    votes = votes[is_tested]
    crowd = crowd[is_tested]
    predicted_labels = predicted[is_tested].argmax(axis=1)
    for scores in (votes, crowd):
        is_departure = scores < scores.max(axis=1, keepdims=True)
        observed_departures = is_departure[np.arange(len(predicted_labels)), predicted_labels].sum()
        if min_ratio * (observed_departures + 1) < crowd[is_departure].sum():
            return True
    return False


class _PoolingLikelihood(NamedTuple):
    """The likelihood of the predictions, on the objects that have both claims and predictions."""

    log_scores: Floats  # (n_labels, n_objects); the crowd's unnormalized log posterior
    inputs: Floats  # (n_inputs, n_labels, n_objects); centered log-odds
    claim_cells: Ints  # (n_claims,); indices into a flattened table
    claim_sources: Ints  # (n_claims,)
    label_shares: Floats  # (n_labels, 1)
    config: PoolingConfig

    def compute_mean_prior(self, prior: Floats) -> Floats:
        """Return (n_labels, 1): the mean of `prior` over its objects, shrunk toward the label shares."""
        prior_objects = self.config.share_prior_objects
        totals: Floats = prior.sum(axis=1, keepdims=True) + prior_objects * self.label_shares
        totals /= prior.shape[1] + prior_objects
        return totals

    def compute_value_and_gradient(self, params: _PoolingCoefficients) -> tuple[float, Floats]:
        """Return the objective, and its gradient with respect to the concatenated parameters.

        The objective is the log likelihood ratio against uninformative predictions, minus n_objects times the
        Kullback-Leibler divergence of the mean prior from the label shares.
        """
        object_count = self.log_scores.shape[1]
        shift_sums = sum_by_group(self.claim_cells, params.shifts[self.claim_sources], self.log_scores.size)
        adjusted = apply_softmax(self.log_scores + shift_sums.reshape(self.log_scores.shape))
        prior = _compute_prior(self.inputs, self.label_shares, params)
        mean_prior = self.compute_mean_prior(prior)
        posterior = adjusted * prior / mean_prior + 1e-300
        likelihood_ratios = posterior.sum(axis=0)
        posterior /= likelihood_ratios
        divergence = -(self.label_shares * np.log(mean_prior / self.label_shares)).sum()
        value = np.log(likelihood_ratios).sum() - object_count * divergence

        # The derivative with respect to one object's prior, through the mean prior.
        count_deficits = object_count * self.label_shares - posterior.sum(axis=1, keepdims=True)
        mean_gradient = count_deficits / mean_prior / (object_count + self.config.share_prior_objects)
        logit_gradient = posterior + prior * (mean_gradient - 1 - (mean_gradient * prior).sum(axis=0))
        claim_gradient = (posterior - adjusted).ravel()[self.claim_cells]
        gradients = (
            np.einsum("fko,ko->f", self.inputs, logit_gradient),
            logit_gradient.sum(axis=1),
            sum_by_group(self.claim_sources, claim_gradient, len(params.shifts)),
        )
        return value, np.concatenate(gradients)

    def fit_coefficients(self, prior_weights: Floats, source_count: int) -> _PoolingCoefficients:
        """Return the maximum a posteriori parameters under independent normal priors, by L-BFGS-B."""
        from scipy.optimize import Bounds, minimize  # slow to import

        config = self.config
        label_count, object_count = self.log_scores.shape
        block_sizes = [len(prior_weights), label_count, source_count]
        split_indices = np.cumsum(block_sizes)[:-1]
        prior_sds = np.repeat([config.weight_sd, config.offset_sd, config.shift_sd], block_sizes)
        prior_means = np.pad(prior_weights, (0, label_count + source_count))
        # Each parameter is optimized in units of its approximate standard error, which saves most iterations.
        curvatures = np.concatenate(
            [
                (self.inputs**2).sum(axis=(1, 2)) / label_count,
                object_count * self.label_shares[:, 0],
                np.bincount(self.claim_sources, minlength=source_count),
            ]
        )
        units = 1 / np.sqrt(curvatures / 10 + prior_sds**-2)

        def compute_loss_and_gradient(scaled_params: Floats) -> tuple[float, NDArray[np.float64]]:
            flat_params = scaled_params * units
            value, gradient = self.compute_value_and_gradient(
                _PoolingCoefficients(*np.split(flat_params, split_indices))
            )
            z_scores = (flat_params - prior_means) / prior_sds
            return (z_scores * z_scores).sum() / 2 - value, (z_scores / prior_sds - gradient) * units

        # Only the weights are bounded. If all parameters were, the first step of L-BFGS-B would be so long
        # that the prior saturates at 0 or 1.
        is_weight = np.arange(len(units)) < len(prior_weights)
        bounds = Bounds(
            np.where(is_weight, 0, -np.inf), np.where(is_weight, config.max_weight / units, np.inf)
        )
        solution = minimize(
            compute_loss_and_gradient,
            np.zeros(len(units)),
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"ftol": config.tolerance, "maxiter": config.max_iterations},
        )
        return _PoolingCoefficients(*np.split(solution.x * units, split_indices))


def _build_likelihood(
    log_scores: Floats,
    inputs: Floats,
    claims: ClaimIndices,
    object_mask: Bools,
    label_shares: Floats,
    config: PoolingConfig,
) -> _PoolingLikelihood:
    """Restrict the tables and the claims to the objects in `object_mask`, and renumber those objects."""
    claim_mask = object_mask[claims.objects]
    new_object_indices = np.cumsum(object_mask) - 1
    claim_cells = (
        claims.labels[claim_mask] * object_mask.sum() + new_object_indices[claims.objects[claim_mask]]
    )
    return _PoolingLikelihood(
        log_scores.compress(object_mask, axis=1),
        inputs.compress(object_mask, axis=2),
        claim_cells,
        claims.sources[claim_mask],
        label_shares,
        config,
    )
