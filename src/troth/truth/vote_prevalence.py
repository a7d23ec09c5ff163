"""Shares and means for a method that estimated none during its fit.

The vote's shares, or the medians, are the predictions, since they do not depend on the known answers.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from troth.core.arrays import Ints
from troth.truth import prevalence
from troth.truth.diagnostics.encoding import find_indices, get_known_objects, select_objects
from troth.truth.methods.auto.config import SelectionBiasConfig
from troth.truth.methods.auto.selection_bias import LabelSample, assess_sample, is_random_numeric_sample
from troth.truth.slices.assignment import Slices
from troth.truth.stored_tables import StoredPrevalence

if TYPE_CHECKING:
    from troth.truth.result import Resolution

_SELECTION_CONFIG = SelectionBiasConfig()


def estimate_prevalence_from_votes(result: Resolution) -> StoredPrevalence:
    """Estimate each label's share in each slice."""
    labels = result.labels
    is_ordinal = result.kind.measurement_level == "ordinal"
    result, slices = _select_sliced_objects(result)
    answers = find_indices(labels, result.answers["value"])
    known_objects = _find_known_rows(result)
    if not len(known_objects):
        return prevalence.count_label_prevalence(
            labels, answers, slices, is_ordinal, prevalence.UNCORRECTED_NOTE
        )
    fact_objects = find_indices(result.answers["object"], result.facts["object"])
    fact_labels = find_indices(labels, result.facts["value"])
    fact_shares = result.facts["claims"].to_numpy() / result.answers["claims"].to_numpy()[fact_objects]
    vote_shares = csr_array((fact_shares, (fact_objects, fact_labels)), (len(answers), len(labels)))
    sample = LabelSample(known_objects, answers[known_objects], vote_shares[known_objects].toarray().T)
    is_claimed_label = np.bincount(fact_labels, minlength=len(labels)) > 0
    assessment = assess_sample(vote_shares, sample, slices, is_claimed_label, is_ordinal, _SELECTION_CONFIG)
    if not assessment.is_random:
        return prevalence.count_label_prevalence(
            labels, answers, slices, is_ordinal, prevalence.NONRANDOM_SAMPLE_NOTE
        )
    return prevalence.estimate_label_prevalence(
        labels, vote_shares, known_objects, sample.true_labels, slices, is_ordinal, assessment.rejected_slices
    )


def estimate_mean_from_medians(result: Resolution) -> StoredPrevalence:
    """Estimate the true mean in each slice."""
    result, slices = _select_sliced_objects(result)
    answers = result.answers["value"].to_numpy()
    known_objects = _find_known_rows(result)
    if not len(known_objects):
        return prevalence.count_mean(answers, slices, prevalence.UNCORRECTED_NOTE)
    medians = result.answers["vote"].to_numpy()
    spreads = result.kind.compute_disagreement(result.answers, result.facts).to_numpy()
    if not is_random_numeric_sample(medians, spreads, known_objects, slices, _SELECTION_CONFIG):
        return prevalence.count_mean(answers, slices, prevalence.NONRANDOM_SAMPLE_NOTE)
    return prevalence.estimate_true_mean(medians, known_objects, answers[known_objects], slices)


def _find_known_rows(result: Resolution) -> Ints:
    return result.answers["object"].is_in(get_known_objects(result).implode()).arg_true().to_numpy()


def _select_sliced_objects(result: Resolution) -> tuple[Resolution, Slices]:
    """Return the result and its slices.

    An object without claims is left out. It has neither a slice nor a vote, and a weak classifier gives all
    such objects the most common label, which would inflate that label's share.
    """
    result = select_objects(result, np.flatnonzero(result.answers["claims"].to_numpy()))
    return result, Slices.from_column(
        result.answers["object"], result.answers.get_column("slice", default=None)
    )
