"""The last stage of a fit, and of `Resolution.answer`: pools the crowd's posterior with the classifiers.

There are up to two classifiers: the user's, whose output is `predictions`, and one that is trained here on
`features`. The model stores the latter and the parameters of the pooling, so that both apply to new objects.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from troth.core.arrays import Bools, Floats, Ints
from troth.core.errors import InputError, mark_option
from troth.core.executor import ThreadExecutor
from troth.core.formatting import quote_value
from troth.core.id_index import get_indexer
from troth.io import ReadOptions
from troth.truth.diagnostics.encoding import (
    find_indices,
    get_candidate_values,
    get_claims,
    get_known_objects,
    require_labels,
)
from troth.truth.features.classifier import FeatureClassifier, fit_classifier
from troth.truth.features.config import FeatureConfig
from troth.truth.features.reader import FeatureTable
from troth.truth.known_answers import build_unmatched_objects_error, find_value_codes
from troth.truth.methods.auto.calibration import CalibrationParams
from troth.truth.ordinal_scale import sort_levels
from troth.truth.predictions.pooling import (
    ClaimIndices,
    PoolingConfig,
    PoolingInputs,
    PoolingParams,
    apply_pooling,
    build_pooling_inputs,
    fit_pooling,
    has_memorized_claims,
    invert_calibration,
)
from troth.truth.predictions.reader import match_objects, merge_objects, read_predictions
from troth.truth.predictions.shared_errors import discount_shared_errors
from troth.truth.predictions.update import build_pooled_answers, replace_posterior
from troth.truth.probabilities import build_probability_matrix
from troth.truth.stored_tables import get_source_ids
from troth.truth.summary import FeatureNotes, PredictionNotes

if TYPE_CHECKING:
    from troth.truth.features.encoder import SentenceEncoder
    from troth.truth.result import Resolution

_DEFAULT_POOLING_CONFIG = PoolingConfig()
_DEFAULT_FEATURE_CONFIG = FeatureConfig()


class ClassifierInputs(NamedTuple):
    """The arguments that give evidence about objects apart from the claims."""

    predictions: Any  # as the caller gave them, or None
    features: FeatureTable | None
    options: ReadOptions
    encoder: SentenceEncoder | None = None  # only in a fit; a fitted model names its own

    @property
    def option_name(self) -> str | None:
        """The name of the first argument that was given, or None."""
        if self.predictions is not None:
            return "predictions"
        return None if self.features is None else "features"


class _AlignedInputs(NamedTuple):
    """The crowd and the classifiers' inputs, over all their objects and labels."""

    objects: pl.Series  # sorted
    labels: pl.Series
    crowd: Floats  # (n_objects, n_labels); zeros for an object with no claims
    claims: ClaimIndices
    predicted: Floats | None  # (n_objects, n_labels); zeros for an object with no prediction
    features: FeatureTable | None  # in the order of `objects`
    has_features: Bools  # (n_objects,)


def fit_classifier_stage(
    result: Resolution,
    inputs: ClassifierInputs,
    truth: pl.DataFrame | None,
    executor: ThreadExecutor,
    config: PoolingConfig = _DEFAULT_POOLING_CONFIG,
    feature_config: FeatureConfig = _DEFAULT_FEATURE_CONFIG,
) -> Resolution:
    """Return the crowd's `result` with its answers, beliefs and trust pooled with `inputs`.

    Objects and labels that only `inputs` have are added. `truth` holds the known answers, which stay as they
    are. Predictions that repeat the claims count only for objects with no claims.
    """
    _validate_result(result, str(inputs.option_name))
    aligned = _align_inputs(result, get_candidate_values(result), inputs, is_fit=True)
    objects, labels, crowd, claims, predicted, features, has_features = aligned
    is_claimed: Bools = crowd.sum(axis=1) > 0
    result = _add_unclaimed_known_answers(result, aligned, truth)
    crowd_scores = invert_calibration(crowd, claims, _get_calibration(result), config)
    repeats_claims = predicted is not None and has_memorized_claims(
        crowd_scores, predicted, config.memorization_ratio
    )
    log_odds = None
    if features is not None:
        if not (has_features & is_claimed).any():
            raise InputError(f"No object has both claims and {mark_option('features')} to train on.")
        if inputs.encoder is not None and (features.texts is None or not features.texts.count()):
            raise InputError(
                f"{mark_option('encoder')} encodes text, but {mark_option('features')} has no column 'text'."
            )
        classifier, feature_log_odds = fit_classifier(
            features, crowd[has_features], inputs.encoder, executor, feature_config
        )
        log_odds = _scatter_log_odds(feature_log_odds, aligned)
        result = replace(result, model=result.model.add_tables(**classifier.to_tables()))
    pooling_inputs = _build_inputs(aligned, log_odds, repeats_claims, config)
    params = fit_pooling(crowd_scores, pooling_inputs, len(result.sources), config)
    agreement = 0.0
    if log_odds is not None:
        training_rows = has_features & crowd_scores.object_mask
        held_out_labels = (log_odds[training_rows] + np.log(params.label_shares.T)).argmax(axis=1)
        agreement = float(np.mean(held_out_labels == crowd[training_rows].argmax(axis=1)))
        confidence = float(crowd[training_rows].max(axis=1).mean())
        params = discount_shared_errors(params, crowd_scores, pooling_inputs, confidence, agreement, config)
    prior, posterior = apply_pooling(crowd_scores, pooling_inputs, params, config)
    known_rows = find_indices(objects, get_known_objects(result))
    posterior[known_rows] = crowd[known_rows]

    pooled = replace_posterior(result, objects, labels, posterior, params.coefficients.shifts)
    summary = pooled.summary.copy()
    changed_count = int((pooled.answers["value"].filter(is_claimed) != result.answers["value"]).sum())
    if predicted is not None:
        has_prediction = predicted.any(axis=1)
        summary["predictions"] = PredictionNotes(
            objects=int(has_prediction.sum()),
            unclaimed=int((has_prediction & ~is_claimed).sum()),
            weight=params.get_total_weight("predictions"),
            repeats_claims=repeats_claims,
            changed=changed_count,
        )
    if features is not None and log_odds is not None:
        text_name = "n-grams" if inputs.encoder is None else inputs.encoder.files.name
        summary["features"] = FeatureNotes(
            objects=int(has_features.sum()),
            unclaimed=int((has_features & ~is_claimed).sum()),
            numeric_columns=features.numbers.width,
            text=None if features.texts is None else text_name,
            ignored_columns=features.ignored_columns,
            agreement=agreement,
            weight=params.get_total_weight("features") if log_odds.any() else 0.0,
            changed=changed_count,
        )
    prior_table = pl.DataFrame(
        {"object": objects, "value": labels.gather(prior.argmax(axis=1)), "probability": prior.max(axis=1)}
    )
    return replace(
        pooled,
        summary=summary,
        extras=pooled.extras | {"predictions": prior_table.filter(pooling_inputs.object_mask)},
        model=pooled.model.add_tables(**params.to_tables()),
    )


def apply_classifier_stage(
    fitted: Resolution,
    scored: Resolution,
    inputs: ClassifierInputs,
    executor: ThreadExecutor,
    config: PoolingConfig = _DEFAULT_POOLING_CONFIG,
    feature_config: FeatureConfig = _DEFAULT_FEATURE_CONFIG,
) -> pl.DataFrame:
    """Return the answers of `scored`, the crowd's result for new claims, pooled as in the fit of `fitted`.

    `scored` may have no answers. Objects that only `inputs` have are added.
    """
    params = PoolingParams.from_tables(fitted.model.tables)
    if params is None or (len(scored.answers) and not scored.answers["probability"].count()):
        if inputs.option_name:
            _validate_result(scored, inputs.option_name)
        return scored.answers
    fitted_labels = get_candidate_values(fitted)
    aligned = _align_inputs(scored, fitted_labels, inputs, is_fit=False)
    classifier = FeatureClassifier.from_tables(fitted.model.tables, len(fitted_labels))
    log_odds = None
    if classifier is not None and aligned.features is not None:
        feature_log_odds = classifier.predict_log_odds(aligned.features, executor, feature_config)
        log_odds = _scatter_log_odds(feature_log_odds, aligned)
    crowd_scores = invert_calibration(aligned.crowd, aligned.claims, _get_calibration(fitted), config)
    repeats_claims = "predictions" in fitted.summary and fitted.summary["predictions"]["repeats_claims"]
    source_indices = get_indexer(get_source_ids(fitted.model), get_source_ids(scored.model))
    pooling_inputs = _build_inputs(aligned, log_odds, repeats_claims, config)
    params = params.align_to_claims(pooling_inputs.names, len(aligned.labels), source_indices)
    posterior = apply_pooling(crowd_scores, pooling_inputs, params, config).posterior

    def convert_ids(table: pl.DataFrame, *label_columns: str) -> pl.DataFrame:
        """Return `table` with the aligned objects' type, and its labels spelled as in the fit."""
        exact = fitted.summary["exact_values"]
        return table.cast({"object": aligned.objects.dtype}).with_columns(
            aligned.labels.gather(_find_label_indices(aligned.labels, table[name], exact)).alias(name)
            for name in label_columns
        )

    answers = convert_ids(scored.answers, "value", "vote")
    facts = convert_ids(scored.facts, "value")
    return build_pooled_answers(answers, facts, aligned.objects, aligned.labels, posterior)


def has_classifier_stage(result: Resolution) -> bool:
    """Return whether the model of `result` has the parameters that `apply_classifier_stage` needs."""
    return PoolingParams.from_tables(result.model.tables) is not None


def validate_fitted_inputs(fitted: Resolution, has_predictions: bool, has_features: bool) -> None:
    """Raise InputError if new objects come with an input for which `fitted` has no parameters."""
    for option, is_given in (("predictions", has_predictions), ("features", has_features)):
        if is_given and not (has_classifier_stage(fitted) and option in fitted.summary):
            cause = "was saved by an earlier release" if option in fitted.summary else "had none"
            raise InputError(
                f"{mark_option(option)} needs a fit that learned their weight, and this one {cause}. "
                f"Resolve the claims again with {mark_option(option)}."
            )


def _build_inputs(
    aligned: _AlignedInputs, log_odds: Floats | None, repeats_claims: bool, config: PoolingConfig
) -> PoolingInputs:
    """Return the inputs of the pooling, without the claimed objects' predictions if they `repeats_claims`."""
    predicted = aligned.predicted
    if predicted is not None and repeats_claims:
        predicted = predicted.copy()
        predicted[aligned.claims.objects] = 0
    return build_pooling_inputs(predicted, log_odds, aligned.has_features, len(aligned.labels), config)


def _scatter_log_odds(feature_log_odds: Floats, aligned: _AlignedInputs) -> Floats:
    """Expand the classifier's output to (n_objects, n_labels), with 0 for other objects and new labels."""
    log_odds = np.zeros_like(aligned.crowd)
    log_odds[aligned.has_features, : feature_log_odds.shape[1]] = feature_log_odds
    return log_odds


def _validate_result(result: Resolution, option: str) -> None:
    """Raise InputError unless `result` has probabilities of labels or ratings."""
    advice = f" If they are labels, set {mark_option('kind', 'labels')}."
    require_labels(result, f"{mark_option(option)} is for", advice)
    if not result.answers["probability"].count():
        raise InputError(
            f"{mark_option(option)} needs a method that gives probabilities, and "
            f"{mark_option('method', result.summary['method'])} gives none. "
            f"Use {mark_option('method', 'auto')}."
        )


def _align_inputs(
    result: Resolution, labels: pl.Series, inputs: ClassifierInputs, is_fit: bool
) -> _AlignedInputs:
    """Index the crowd's `result` and `inputs` by the union of their objects, and of their labels.

    `labels` come first, except that a fit sorts the levels of ratings. In a fit, `inputs` must have some of
    the claims' objects.
    """
    exact = result.summary["exact_values"]
    claimed_objects = objects = result.answers["object"]
    if len(objects):
        crowd_probabilities, crowd_labels = build_probability_matrix(result)
        new_labels = crowd_labels.filter(find_value_codes(labels, crowd_labels, exact) < 0)
        labels = pl.concat([labels.to_frame("value"), new_labels.to_frame("value")], how="vertical_relaxed")[
            "value"
        ]
    features = inputs.features
    if features is not None:
        features = features._replace(objects=match_objects("features", features.objects, objects, is_fit))
        objects = merge_objects(objects, features.objects)
        if len(features.empty_objects):
            empty_objects = match_objects("features", features.empty_objects, objects, require_overlap=False)
            objects = merge_objects(objects, empty_objects)
    predicted = None
    if inputs.predictions is not None:
        objects, labels, predicted = read_predictions(
            inputs.predictions, objects, labels, exact, inputs.options, require_overlap=is_fit
        )
        if is_fit and result.kind.measurement_level == "ordinal":
            sorted_labels = sort_levels(labels)
            predicted = predicted[:, find_indices(labels, sorted_labels)]
            labels = sorted_labels
    has_features = np.zeros(len(objects), bool)
    if features is not None:
        feature_rows = find_indices(objects, features.objects)
        has_features[feature_rows] = True
        if (np.diff(feature_rows) < 0).any():
            features = features.select_rows(np.argsort(feature_rows))

    crowd = np.zeros((len(objects), len(labels)))
    claim_indices = ClaimIndices(*np.zeros((3, 0), int))
    if len(claimed_objects):
        label_columns = find_value_codes(labels, crowd_labels, exact)
        _write_crowd_matrix(crowd, crowd_probabilities, find_indices(objects, claimed_objects), label_columns)
        claims = get_claims(result)
        claim_indices = ClaimIndices(
            objects=find_indices(objects, claims["object"]),
            labels=_find_label_indices(labels, claims["value"], exact),
            sources=find_indices(get_source_ids(result.model), claims["source"]),
        )
    return _AlignedInputs(objects, labels, crowd, claim_indices, predicted, features, has_features)


def _find_label_indices(labels: pl.Series, values: pl.Series, exact: bool) -> Ints:
    """Return the index in `labels` of each of `values`, comparing each distinct spelling once."""
    distinct_values = values.unique()
    return find_value_codes(labels, distinct_values, exact)[find_indices(distinct_values, values)]


def _write_crowd_matrix(crowd: Floats, probabilities: Floats, rows: Ints, columns: Ints) -> None:
    """Write `probabilities` to `rows` and `columns` of `crowd`.

    A label that no source claimed gets the object's lowest probability, divided by the number of objects.
    """
    crowd[rows] = probabilities.min(axis=1, keepdims=True) / len(probabilities)
    crowd[np.ix_(rows, columns)] = probabilities
    crowd[rows] /= crowd[rows].sum(axis=1, keepdims=True)


def _add_unclaimed_known_answers(
    result: Resolution, aligned: _AlignedInputs, truth: pl.DataFrame | None
) -> Resolution:
    """Write to `aligned.crowd` the known answers of objects with no claims, and count them in `result`."""
    if truth is None or not result.summary.get("known_not_found"):
        return result
    rows = get_indexer(aligned.objects, truth["object"])
    columns = find_value_codes(aligned.labels, truth["value"], result.summary["exact_values"])
    is_added = (rows >= 0) & (columns >= 0) & ~aligned.crowd[rows].any(axis=1)
    added_rows, first_indices = np.unique(rows[is_added], return_index=True)
    if not len(added_rows):
        if result.summary["known"]:
            return result
        if (rows < 0).all():
            raise build_unmatched_objects_error(truth)
        value = quote_value(truth["value"].filter(rows >= 0)[0])
        raise InputError(
            f"No known object has a claim, and no known value, such as {value}, is a label of the claims."
        )
    aligned.crowd[added_rows, columns[is_added][first_indices]] = 1
    known_objects = pl.concat([get_known_objects(result), aligned.objects.gather(added_rows)]).sort()
    summary = result.summary.copy()
    summary["known"] += len(added_rows)
    summary["known_not_found"] -= len(added_rows)
    model = result.model.add_tables(known=known_objects.to_frame("object"))
    return replace(result, summary=summary, model=model)


def _get_calibration(result: Resolution) -> CalibrationParams:
    """Return the calibration of the result's probabilities. Known answers of claims make skill certain."""
    calibration = CalibrationParams.from_tables(result.model.tables)
    known_answers = result.answers.filter(pl.col("object").is_in(get_known_objects(result).implode()))
    return calibration._replace(skill_probability=1) if known_answers["claims"].sum() else calibration
