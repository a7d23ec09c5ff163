"""Selects the model for answers that are either right or wrong: confusion matrices or single accuracies."""

from functools import partial

from troth.base.model import AlignedModel
from troth.truth.claims import MAX_DENSE_VALUES, Claims
from troth.truth.fit import ClaimFit, ResolveSettings
from troth.truth.known_answers import KnownAnswers
from troth.truth.methods.auto.categorical_readings import CATEGORICAL_OPERATIONS
from troth.truth.methods.auto.config import AutoConfig, LabelModelLimits
from troth.truth.methods.auto.labels import LABEL_MODEL_TAG, fit_label_model, score_label_model
from troth.truth.methods.auto.open_values import fit_open_value_model, score_open_value_model
from troth.truth.methods.auto.readings import fit_readings, score_readings
from troth.truth.methods.label_tables import MAX_TABLE_CELLS


def fit_categorical(claims: Claims, settings: ResolveSettings, config: AutoConfig) -> ClaimFit:
    """Fit confusion matrices to labels and ratings if memory allows, or else one accuracy per source."""
    has_matrices = settings.kind.has_labels and _can_fit_label_model(
        claims, settings.known, config.label_limits
    )
    fit_model = fit_label_model if has_matrices else fit_open_value_model
    fit_reading = partial(fit_model, claims, settings, config)
    return fit_readings(claims, settings.known, fit_reading, CATEGORICAL_OPERATIONS, config)


def score_categorical(
    claims: Claims, settings: ResolveSettings, model: AlignedModel, config: AutoConfig
) -> ClaimFit:
    """Answer new objects with whichever model `fit_categorical` selected."""
    if model.tag == LABEL_MODEL_TAG:
        score_reading = partial(score_label_model, claims, config=config)
    else:
        score_reading = partial(score_open_value_model, claims, settings, config=config)
    return score_readings(claims, model, score_reading, CATEGORICAL_OPERATIONS)


def _can_fit_label_model(claims: Claims, known: KnownAnswers, limits: LabelModelLimits) -> bool:
    """Return whether there are at least two labels, and the dense arrays stay within `limits`."""
    if len(claims.values) > MAX_DENSE_VALUES:
        return False
    label_count = len(known.extend_labels(claims))
    claim_count = claims.n_claims
    max_matrix_cells = max(limits.max_matrix_cells, limits.max_matrix_cells_per_claim * claim_count)
    max_terms = max(limits.max_likelihood_terms, limits.max_likelihood_terms_per_claim * claim_count)
    max_posterior_cells = max(limits.max_posterior_cells, limits.max_posterior_cells_per_claim * claim_count)
    return (
        1 < label_count <= MAX_DENSE_VALUES
        and len(claims.sources) * label_count**2 <= min(max_matrix_cells, MAX_TABLE_CELLS // 3)
        and label_count * claim_count <= max_terms
        and label_count * len(claims.objects) <= max_posterior_cells
    )
