"""Applies known answers to the posterior of the label model: the correction, and the labels' prevalence."""

from typing import NamedTuple

import numpy as np

from troth.core.arrays import Floats, Ints, build_csr_matrix
from troth.core.executor import Shards
from troth.truth.claims import Claims, ClaimShard
from troth.truth.known_answers import KnownAnswers
from troth.truth.methods.auto.config import AutoConfig
from troth.truth.methods.auto.confusion_em import ClaimIndicatorMatrix
from troth.truth.methods.auto.label_correction import CorrectionInputs, LabelCorrection, fit_label_correction
from troth.truth.methods.auto.label_shift import estimate_label_shift
from troth.truth.methods.auto.selection_bias import LabelSample, assess_sample
from troth.truth.methods.label_tables import scatter_to_label_table
from troth.truth.prevalence import NONRANDOM_SAMPLE_NOTE, count_label_prevalence, estimate_label_prevalence
from troth.truth.segment_ops import count_claims_by_value
from troth.truth.slices.assignment import Slices
from troth.truth.stored_tables import StoredPrevalence


class CorrectedPosterior(NamedTuple):
    """The posterior, with what the known answers added to it."""

    probabilities: Shards[Floats]  # (n_labels, n_objects); held-out on known objects
    correction: LabelCorrection | None = None
    prevalence: StoredPrevalence | None = None
    trust_sample: KnownAnswers | None = None  # the known answers that are a valid test of the sources


def apply_known_answers(
    claims: Claims,
    indicators: Shards[ClaimIndicatorMatrix],
    probabilities: Shards[Floats],
    known: KnownAnswers,
    is_ordinal: bool,
    config: AutoConfig,
) -> CorrectedPosterior:
    """Correct the posterior and estimate the labels' prevalence, as far as the known sample allows.

    Known objects keep the probabilities that they would have if they were not known.
    """
    slices = claims.get_slices()
    training = known.subsample_evenly(config.correction.max_training_answers, slices.codes)
    inputs = _collect_training_inputs(claims, indicators, probabilities, training, slices)
    is_claimed_label = claims.shards.sum(count_claims_by_value, len(claims.values)) > 0
    predictions = probabilities.concat(np.transpose)
    sample = LabelSample(training.objects, training.values, inputs.votes)
    assessment = assess_sample(
        predictions, sample, slices, is_claimed_label, is_ordinal, config.selection_bias
    )
    correction = None
    if assessment.training_slices.any():
        slice_means = slices.compute_means(predictions)
        del predictions
        inputs = inputs.select_objects(np.flatnonzero(assessment.training_slices[inputs.slice_codes]))
        training = training.select_slices(assessment.training_slices, slices.codes)
        label_shift = estimate_label_shift(
            np.exp(inputs.log_probabilities),
            slice_means[inputs.slice_codes].T,
            training.values,
            is_claimed_label,
        )
        correction, held_out_probabilities = fit_label_correction(
            inputs,
            training.values,
            label_shift,
            assessment.is_random,
            assessment.intercept_scales,
            config.correction,
        )
        probabilities = claims.shards.map(
            _impose_held_out_probabilities,
            apply_correction(claims, indicators, probabilities, correction),
            training,
            held_out_probabilities,
        )
        predictions = probabilities.concat(np.transpose)
    if assessment.is_random:
        prevalence = estimate_label_prevalence(
            claims.values,
            predictions,
            known.objects,
            known.values,
            slices,
            is_ordinal,
            assessment.rejected_slices,
        )
    else:
        answers = predictions.argmax(axis=1)
        answers[known.objects] = known.values
        prevalence = count_label_prevalence(claims.values, answers, slices, is_ordinal, NONRANDOM_SAMPLE_NOTE)
    valid_slices = ~assessment.rejected_slices if assessment.is_random else assessment.training_slices
    trust_sample = known.select_slices(valid_slices, slices.codes)
    return CorrectedPosterior(probabilities, correction, prevalence, trust_sample or None)


def apply_correction(
    claims: Claims,
    indicators: Shards[ClaimIndicatorMatrix],
    probabilities: Shards[Floats],
    correction: LabelCorrection,
) -> Shards[Floats]:
    """Return the corrected probabilities, (n_labels, n_objects) for each shard."""
    return claims.shards.map(_correct_shard, indicators, probabilities, claims.get_slices().codes, correction)


def _correct_shard(
    shard: ClaimShard,
    indicators: ClaimIndicatorMatrix,
    probabilities: Floats,
    slice_codes: Ints,
    correction: LabelCorrection,
) -> Floats:
    return correction.predict_probabilities(_build_inputs(shard, indicators, probabilities, slice_codes))


def _impose_held_out_probabilities(
    shard: ClaimShard, probabilities: Floats, training: KnownAnswers, held_out_probabilities: Floats
) -> Floats:
    """Return a copy of `probabilities` with the cross-validated ones for the `training` objects."""
    rows = training.get_shard_slice(shard)
    probabilities = probabilities.copy()
    probabilities[:, training.objects[rows] - shard.first_object] = held_out_probabilities[:, rows]
    return probabilities


def _collect_training_inputs(
    claims: Claims,
    indicators: Shards[ClaimIndicatorMatrix],
    probabilities: Shards[Floats],
    known: KnownAnswers,
    slices: Slices,
) -> CorrectionInputs:
    """Gather the correction's inputs for the `known` objects from all shards."""
    log_probabilities, votes, claim_counts, claim_columns = claims.shards.concat(
        _select_known_inputs, indicators, probabilities, slices.codes, known
    )
    row_offsets = np.append(0, np.cumsum(claim_counts))
    claim_matrix = build_csr_matrix(row_offsets, claim_columns, len(claims.sources) * len(claims.values))
    return CorrectionInputs(log_probabilities.T, votes.T, claim_matrix, slices.codes[known.objects])


def _select_known_inputs(
    shard: ClaimShard,
    indicators: ClaimIndicatorMatrix,
    probabilities: Floats,
    slice_codes: Ints,
    known: KnownAnswers,
) -> tuple[Floats, Floats, Ints, Ints]:
    """Return the known objects' inputs as arrays that concatenate across shards.

    They are the log probabilities and the votes, both (n_known, n_labels), and the row lengths and column
    indices of the claim matrix.
    """
    known_objects = np.flatnonzero(known.get_shard_values(shard) >= 0)
    inputs = _build_inputs(shard, indicators, probabilities, slice_codes).select_objects(known_objects)
    claim_matrix = inputs.claim_matrix
    return inputs.log_probabilities.T, inputs.votes.T, np.diff(claim_matrix.indptr), claim_matrix.indices


def _build_inputs(
    shard: ClaimShard, indicators: ClaimIndicatorMatrix, probabilities: Floats, slice_codes: Ints
) -> CorrectionInputs:
    """Return the inputs for one shard. `slice_codes` covers the objects of all shards."""
    votes = scatter_to_label_table(shard, shard.fact_claim_counts.astype(float), len(probabilities))
    return CorrectionInputs(
        np.log(probabilities), votes, indicators.to_csr(), slice_codes[shard.object_slice]
    )
