"""Corrects the probabilities of labels with a softmax regression on the known answers.

The features are the fit's log probabilities, the vote, the individual claims and the slice. Normal priors
shrink the coefficients toward no correction, and so each slice toward the correction that all slices share.
The fit never sees the known answers, so cross-validating the regression alone gives held-out probabilities.

`einsum` subscripts are f for the feature, k for the true label, o for the object and s for the source.
"""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from troth.base.model import AlignedModel
from troth.core.arrays import Floats, Ints, Sparse, build_one_hot
from troth.truth.methods.auto.config import CorrectionConfig
from troth.truth.methods.auto.label_shift import LabelShift
from troth.truth.methods.auto.trust import select_corrected_sources
from troth.truth.methods.label_tables import apply_softmax
from troth.truth.stored_tables import ModelTables

_UNCORRECTED_SCORE_WEIGHTS = (1, 0)  # on the fit's log probabilities and on the log vote counts
_SLICE_SD_GRID = np.linspace(0.05, 2.95, 30)  # in multiples of `slice_sd_scale`


class CorrectionInputs(NamedTuple):
    """What the regression knows about some objects."""

    log_probabilities: Floats  # (n_labels, n_objects), from the fit
    votes: Floats  # (n_labels, n_objects); claims of each label
    claim_matrix: Sparse  # (n_objects, n_sources * n_labels); 1 for each claim
    slice_codes: Ints  # (n_objects,)

    def select_objects(self, objects: Ints) -> "CorrectionInputs":
        return CorrectionInputs(
            self.log_probabilities[:, objects],
            self.votes[:, objects],
            self.claim_matrix[objects],
            self.slice_codes[objects],
        )


class _CorrectionFeatures(NamedTuple):
    scores: Floats  # (2, n_labels, n_objects); the fit's log probabilities, and the log vote counts
    vote_shares: Floats  # (n_labels + 1, n_objects); the last row is 1, for the intercept
    claim_matrix: Sparse
    slice_codes: Ints


class _SlicePrior(NamedTuple):
    """The normal prior of the slices' intercepts."""

    # (n_slices,): the factors on the fitted intercepts; empty for a regression without them
    intercept_scales: Floats = np.zeros(0)
    sd: float = 0  # in log-odds


class LabelCorrection(NamedTuple):
    """The coefficients of the regression. In the two matrices, a column is a true label."""

    score_weights: Floats  # (2,); on the fit's log probabilities and on the log vote counts
    vote_weights: Floats  # (n_labels + 1, n_labels); on each label's vote share, and then the intercepts
    claim_weights: Floats  # (n_sources * n_labels, n_labels); on each (source, claimed label)
    slice_weights: Floats | None = None  # (n_slices, n_labels); intercepts, if there are several slices

    def predict_probabilities(self, inputs: CorrectionInputs) -> Floats:
        """Return the corrected probabilities, (n_labels, n_objects)."""
        return _predict_from_features(self, _build_features(inputs))

    def align_to_claims(self, model: AlignedModel, label_count: int) -> "LabelCorrection":
        """Return the coefficients for the sources of new claims, which have `label_count` labels.

        Sources, labels and slices that the fit has not seen get zeros. Such labels come last.
        """
        fitted_count = self.vote_weights.shape[1]
        new_count = label_count - fitted_count
        vote_weights = np.pad(self.vote_weights, ((0, 0), (0, new_count)))
        vote_weights = np.insert(vote_weights, [fitted_count] * new_count, 0, axis=0)  # before the intercepts
        claim_weights = self.claim_weights.reshape(-1, fitted_count, fitted_count)
        claim_weights = model.take_rows("sources", claim_weights, 0)
        claim_weights = np.pad(claim_weights, ((0, 0), (0, new_count), (0, new_count)))
        slice_weights = self.slice_weights
        if slice_weights is not None:  # the added last row is for the slice code -1
            slice_weights = np.pad(slice_weights, ((0, 1), (0, new_count)))
        return LabelCorrection(
            self.score_weights, vote_weights, claim_weights.reshape(-1, label_count), slice_weights
        )

    def to_tables(self) -> ModelTables:
        tables = {
            "correction_models": pl.DataFrame({"weight": self.score_weights}),
            "correction_shift": pl.DataFrame({"weight": self.vote_weights.ravel()}),
            "correction_claims": pl.DataFrame({"weight": self.claim_weights.ravel()}),
        }
        if self.slice_weights is not None:
            tables["correction_slices"] = pl.DataFrame({"weight": self.slice_weights.ravel()})
        return tables

    @classmethod
    def from_tables(cls, tables: ModelTables, label_count: int) -> Self | None:
        """Read the coefficients, or return None if the model has no correction."""
        if "correction_models" not in tables:
            return None
        slice_table = tables.get("correction_slices")
        return cls(
            tables["correction_models"]["weight"].to_numpy(),
            tables["correction_shift"]["weight"].to_numpy().reshape(-1, label_count),
            tables["correction_claims"]["weight"].to_numpy().reshape(-1, label_count),
            None if slice_table is None else slice_table["weight"].to_numpy().reshape(-1, label_count),
        )


def fit_label_correction(
    inputs: CorrectionInputs,
    true_labels: Ints,
    label_shift: LabelShift,
    is_random_sample: bool,
    intercept_scales: Floats,
    config: CorrectionConfig,
) -> tuple[LabelCorrection, Floats]:
    """Return the correction, and the known objects' cross-validated probabilities, (n_labels, n_known).

    `label_shift` gives offsets that apply only during training, as in the prior correction of a case-control
    study. The cross-validated probabilities keep them unless `is_random_sample`, for which prediction-powered
    inference needs the same predictor on the known objects as on the others.
    `intercept_scales` (n_slices,) multiplies each slice's fitted intercepts. It is below 1 where the slice's
    known answers may have been selected by their label, which would bias those intercepts alone.
    """
    label_count = len(inputs.votes)
    column_count = inputs.claim_matrix.shape[1]
    claim_sources = inputs.claim_matrix.indices // label_count
    known_claim_counts = np.bincount(claim_sources, minlength=column_count // label_count)
    sources = select_corrected_sources(known_claim_counts, config)
    columns = (sources[:, None] * label_count + np.arange(label_count)).ravel()
    inputs = inputs._replace(claim_matrix=inputs.claim_matrix[:, columns])

    slice_prior = _SlicePrior()
    unshifted_loss, shifted_loss = (
        _fit_softmax_regression(inputs, true_labels, offsets, slice_prior, config)[1]
        for offsets in (np.zeros(label_count), label_shift.log_sampling_ratios)
    )
    offsets = label_shift.compute_offsets(unshifted_loss - shifted_loss)
    correction, _ = _fit_softmax_regression(inputs, true_labels, offsets, slice_prior, config)
    if len(intercept_scales) > 1:
        slice_sd = _estimate_slice_sd(
            correction.predict_probabilities(inputs), true_labels, inputs.slice_codes, config
        )
        slice_prior = _SlicePrior(intercept_scales, slice_sd)
        correction, _ = _fit_softmax_regression(inputs, true_labels, offsets, slice_prior, config)
    held_out_probabilities = _cross_validate(inputs, true_labels, offsets, slice_prior, config)
    if is_random_sample:
        held_out_probabilities *= np.exp(-offsets)[:, None]
        held_out_probabilities /= held_out_probabilities.sum(axis=0)
    correction.vote_weights[-1] -= offsets
    claim_weights = np.zeros((column_count, label_count))
    claim_weights[columns] = correction.claim_weights
    return correction._replace(claim_weights=claim_weights), held_out_probabilities


def _estimate_slice_sd(
    probabilities: Floats, true_labels: Ints, slice_codes: Ints, config: CorrectionConfig
) -> float:
    """Return the root of the posterior mean of the variance of the slices' intercepts.

    `probabilities` (n_labels, n_known) are from the regression without them. With the score g and the
    information h of an intercept at 0, Laplace's approximation to its log marginal likelihood under a prior
    variance v is (g**2 * v / (1 + h * v) - log(1 + h * v)) / 2. A slice's k intercepts have k - 1 degrees of
    freedom, since the softmax ignores their sum.
    """
    label_count = len(probabilities)
    freedom_share = (label_count - 1) / label_count
    indicators = _build_slice_indicators(np.unique(slice_codes, return_inverse=True)[1])
    scores = indicators @ (np.eye(label_count)[true_labels] - probabilities.T)
    information = indicators @ (probabilities * (1 - probabilities)).T / freedom_share
    sds = config.slice_sd_scale * _SLICE_SD_GRID
    log_posterior = np.log(_SLICE_SD_GRID) - _SLICE_SD_GRID**2 / 2
    for index, variance in enumerate(sds**2):
        inflation = 1 + information * variance
        log_posterior[index] += (
            scores**2 * variance / inflation - freedom_share * np.log(inflation)
        ).sum() / 2
    return float(np.sqrt(np.average(sds**2, weights=np.exp(log_posterior - log_posterior.max()))))


def _build_slice_indicators(slice_codes: Ints, min_slice_count: int = 0) -> Sparse:
    """Return the indicator matrix (n_slices, n_objects)."""
    slice_count = max(int(slice_codes.max()) + 1, min_slice_count)
    return build_one_hot(slice_codes, slice_count).T.tocsr()


def _cross_validate(
    inputs: CorrectionInputs,
    true_labels: Ints,
    offsets: Floats,
    slice_prior: _SlicePrior,
    config: CorrectionConfig,
) -> Floats:
    """Predict each fold from the others. A single known object keeps its uncorrected probabilities."""
    probabilities: Floats = np.exp(inputs.log_probabilities)
    if len(true_labels) <= 1:
        return probabilities
    # Stratified, so that no fold holds a whole slice.
    folds = np.argsort(np.argsort(inputs.slice_codes, kind="stable")) % config.fold_count
    for fold in range(min(config.fold_count, len(true_labels))):
        train_indices = np.flatnonzero(folds != fold)
        test_indices = np.flatnonzero(folds == fold)
        correction, _ = _fit_softmax_regression(
            inputs.select_objects(train_indices), true_labels[train_indices], offsets, slice_prior, config
        )
        probabilities[:, test_indices] = correction.predict_probabilities(inputs.select_objects(test_indices))
    return probabilities


def _build_features(inputs: CorrectionInputs) -> _CorrectionFeatures:
    vote_shares = inputs.votes / np.maximum(inputs.votes.sum(axis=0), 1)
    return _CorrectionFeatures(
        scores=np.stack([inputs.log_probabilities, np.log(inputs.votes + 0.5)]),
        vote_shares=np.vstack([vote_shares, np.ones(vote_shares.shape[1])]),
        claim_matrix=inputs.claim_matrix,
        slice_codes=inputs.slice_codes,
    )


def _predict_from_features(correction: LabelCorrection, features: _CorrectionFeatures) -> Floats:
    """Return the softmax of the linear predictor, (n_labels, n_objects)."""
    logits = (
        np.einsum("f,fko->ko", correction.score_weights, features.scores)
        + correction.vote_weights.T @ features.vote_shares
    )
    if correction.slice_weights is not None:
        logits += correction.slice_weights[features.slice_codes].T
    return apply_softmax(logits + (features.claim_matrix @ correction.claim_weights).T)


def _fit_softmax_regression(
    inputs: CorrectionInputs,
    true_labels: Ints,
    offsets: Floats,
    slice_prior: _SlicePrior,
    config: CorrectionConfig,
) -> tuple[LabelCorrection, float]:
    """Return the maximum a posteriori coefficients, by L-BFGS-B, and their negative log posterior.

    The intercepts include `offsets`. The optimizer works on standardized parameters, whose prior is standard
    normal. They are, in order: two score weights, the vote weights, one skill per source, one confusion
    effect per claim weight, and any intercepts of the slices. A claim weight is its confusion effect, plus
    the source's skill if the claimed label is the true one.
    """
    from scipy.optimize import minimize  # slow to import, and needed only here

    label_count = len(inputs.votes)
    source_count = inputs.claim_matrix.shape[1] // label_count
    features = _build_features(inputs)
    transposed_claims = inputs.claim_matrix.T.tocsr()
    # The summed effects of an object's claims have the same prior variance, however many claims it has.
    confusion_sd = config.source_confusion_sd / np.sqrt(inputs.votes.sum(axis=0).mean())
    true_cells = (true_labels, np.arange(len(true_labels)))
    split_indices = np.cumsum(
        [len(features.scores), (label_count + 1) * label_count, source_count, source_count * label_count**2]
    )
    intercept_scales, slice_sd = slice_prior
    slice_count = len(intercept_scales)
    slice_indicators = _build_slice_indicators(inputs.slice_codes, slice_count)
    identity = np.eye(label_count)

    def unpack_parameters(parameters: Floats) -> LabelCorrection:
        score_part, vote_part, skill_part, confusion_part, slice_part = np.split(parameters, split_indices)
        score_weights = config.score_weight_sd * score_part + _UNCORRECTED_SCORE_WEIGHTS
        vote_weights = config.intercept_sd * vote_part.reshape(-1, label_count)
        vote_weights[-1] += offsets
        skill_effects = (config.source_skill_sd * skill_part[:, None, None] * identity).ravel()
        claim_weights = skill_effects + confusion_sd * confusion_part
        slice_weights = slice_sd * slice_part.reshape(slice_count, -1) if slice_count else None
        return LabelCorrection(
            score_weights, vote_weights, claim_weights.reshape(-1, label_count), slice_weights
        )

    def compute_loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        probabilities = _predict_from_features(unpack_parameters(parameters), features)
        cross_entropy = -np.log(probabilities[true_cells] + 1e-300).sum()
        logit_gradient = probabilities  # becomes probabilities - one-hot truth, in place
        logit_gradient[true_cells] -= 1
        claim_gradient = transposed_claims @ logit_gradient.T
        gradients = (
            config.score_weight_sd * np.einsum("fko,ko->f", features.scores, logit_gradient),
            (config.intercept_sd * features.vote_shares) @ logit_gradient.T,
            config.source_skill_sd
            * np.einsum("skk->s", claim_gradient.reshape(-1, label_count, label_count)),
            confusion_sd * claim_gradient,
            slice_sd * (slice_indicators @ logit_gradient.T) if slice_count else np.zeros(0),
        )
        return cross_entropy + parameters @ parameters / 2, parameters + np.concatenate(gradients, axis=None)

    solution = minimize(
        compute_loss_and_gradient,
        np.zeros(split_indices[-1] + slice_count * label_count),
        jac=True,
        method="L-BFGS-B",
        options={"ftol": config.tolerance},
    )
    solution.x[split_indices[-1] :] *= np.repeat(intercept_scales, label_count)
    return unpack_parameters(solution.x), float(solution.fun)
