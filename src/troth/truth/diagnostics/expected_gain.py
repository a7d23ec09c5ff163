"""The expected gain in accuracy from further claims, for one object and for a whole labelling budget.

Each object has its own distribution of claims, drawn from a Dirichlet distribution around the row of the
crowd's confusion matrix for its true value. If the true value is k, and n_v of the n claims so far were v,
the next claim is v with probability

    (concentration * confusion[k, v] + n_v) / (concentration + n).

The dependence on k weakens as n grows, so an object whose many claims still disagree counts as ambiguous.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.special import gammaln, logit, ndtr, softmax

from troth.core.arrays import Floats, Ints, iter_slices
from troth.core.errors import InputError, mark_option
from troth.truth.diagnostics.encoding import (
    encode_fact_counts,
    find_indices,
    get_candidate_values,
    get_claims,
    get_known_objects,
    has_value_probabilities,
    sample_evenly,
    select_objects,
    subsample_evenly,
    sum_by_group,
)
from troth.truth.methods.auto.labels import LABEL_MODEL_TAG
from troth.truth.probabilities import build_probability_matrix, get_stated_probabilities
from troth.truth.stored_tables import has_stored_claims

if TYPE_CHECKING:
    from troth.truth.result import Resolution


@dataclass(frozen=True)
class ExpectedGainConfig:
    """The priors and sample sizes of the crowd model and its forecast.

    Claims on one object have correlation 1 / (1 + concentration). The skill is the share of the crowd's
    apparent advantage over guessing that is real, and its prior is half-normal with its mode at 1.
    """

    max_label_count: int = 20  # labels; with more, or with open values, only the top values are distinguished
    top_value_count: int = 3  # values of each object; the others rarely overturn an answer
    sample_size: int = 5000  # objects from which the confusion matrix is estimated; bounds the time
    max_likelihood_cells: int = 20_000  # objects times values in the grid search; bounds the time
    min_concentration: float = 1  # pseudo-claims; the lower end of a log-uniform prior, correlation 0.5
    max_concentration: float = 50  # pseudo-claims; its upper end, at which claims are nearly independent
    concentration_grid_size: int = 12  # grid points; the posterior mean interpolates between them
    min_skill: float = 0.3  # the lower end of a grid up to 1; the prior has almost no mass below it
    skill_grid_size: int = 36  # grid points, which gives steps of 0.02
    skill_prior_weight: int = 10  # known answers that would make the skill's posterior as narrow as its prior
    ranking_concentration: float = 1.5  # pseudo-claims; low, since claims on ambiguous objects are wasted
    min_known_count: int = 50  # for a forecast of accuracy; with 30 it was up to 18 points too high
    simulated_object_count: int = 4000  # objects; a larger result is sampled, and a smaller one repeated
    simulated_batch_size: int = 400  # claims between updates of the ranking; a tenth of the simulated objects
    max_simulated_trust: float = 0.99  # a probability; keeps each source's odds finite


DEFAULT_GAIN_CONFIG = ExpectedGainConfig()

MAX_FORECAST_CLAIMS_PER_OBJECT = 100  # bounds the time of the simulation
_DEFAULT_FORECAST_BUDGETS = (0, 0.25, 0.5, 1, 2, 3)  # further claims per object
_BLOCK_CELLS = 1 << 18  # objects times values processed at a time, to stay in the CPU cache
_OPTIMAL_Z_SCORE = 0.612  # the margin, in standard deviations of a run, that maximizes the gain per claim


class DirichletCrowdModel(NamedTuple):
    """The fitted model of the module docstring, with the objects that it was fitted on."""

    probabilities: Floats  # (n_objects, n_values): the posterior of the true value
    counts: Floats  # (n_objects, n_values): the claims so far
    confusion: Floats  # (n_values, n_values): P(claimed value | true value), with true values as rows
    concentration: float

    def predict_next_claim(self, counts: Floats) -> Floats:
        """Return P(next claim | true value, `counts`), of shape (n_objects, n_true, n_claimed)."""
        pseudo_counts = self.concentration * self.confusion + counts[:, None, :]
        predictive: Floats = pseudo_counts / (self.concentration + counts.sum(1))[:, None, None]
        return predictive

    def compute_gains(self, probabilities: Floats, counts: Floats) -> Floats:
        """Return each object's expected gain in accuracy per claim, for the best number of further claims.

        Claims help only if they overturn the answer, which one claim often cannot. So the margin between the
        two most probable values is modelled as a Gaussian random walk, and the gain per claim is maximized
        over the walk's length: the KG(*) policy of Frazier and Powell (2010).
        """
        gains = np.zeros(len(probabilities))
        if probabilities.shape[1] < 2:
            return gains
        for block in iter_slices(len(probabilities), _BLOCK_CELLS // probabilities.shape[1]):
            variance = self._compute_update_variance(probabilities[block], counts[block])
            step_size = np.sqrt(2 * np.maximum(variance, 1e-30))
            second_probability, top_probability = np.partition(probabilities[block], -2, 1)[:, -2:].T
            margin = (top_probability - second_probability) / step_size
            z_score = np.minimum(margin, _OPTIMAL_Z_SCORE)
            normal_loss = np.exp(-z_score * z_score / 2) / np.sqrt(2 * np.pi) - z_score * ndtr(-z_score)
            gains[block] = (
                (variance > 0)
                * step_size
                * normal_loss
                * _OPTIMAL_Z_SCORE
                / np.maximum(margin, _OPTIMAL_Z_SCORE)
            )
        return gains

    def _compute_update_variance(self, probabilities: Floats, counts: Floats) -> Floats:
        """Return the variance of each object's posterior after one more claim, summed over the values.

        It is E[sum_k p'_k^2] - sum_k p_k^2. The square is expanded so that no array of shape
        (n_objects, n_values, n_values) is formed.
        """
        prior_counts = self.concentration * self.confusion
        squared = probabilities * probabilities
        squared_norm = squared.sum(1, keepdims=True)
        joint_squared_norm = (
            squared @ prior_counts**2 + 2 * counts * (squared @ prior_counts) + counts * counts * squared_norm
        )
        claim_terms = joint_squared_norm / (probabilities @ prior_counts + counts)
        variance: Floats = claim_terms.sum(1) / (self.concentration + counts.sum(1)) - squared_norm[:, 0]
        return variance


def fit_crowd_model(
    result: Resolution, config: ExpectedGainConfig = DEFAULT_GAIN_CONFIG
) -> DirichletCrowdModel:
    """Fit the confusion matrix and the concentration on an evenly spaced sample of the objects."""
    sample = select_objects(result, subsample_evenly(len(result.answers), config.sample_size))
    probabilities, counts = _build_value_matrices(sample, config)
    confusion = _estimate_confusion(sample, probabilities, counts, config)
    return _fit_concentration(probabilities, counts, confusion, len(get_known_objects(result)), config)


def compute_object_gains(
    result: Resolution, answer_rows: Ints, config: ExpectedGainConfig = DEFAULT_GAIN_CONFIG
) -> Floats:
    """Return the expected gain per claim for each of `answer_rows`.

    Disagreement among guessing sources says nothing about an object, but disagreement among skilled sources
    shows that it is ambiguous. So each claim is weighted by its source's squared chance-corrected trust.
    The concentration is fixed, because the first few claims on each object cannot identify it.
    """
    sample_rows = subsample_evenly(len(result.answers), config.sample_size)
    selected_rows = np.union1d(sample_rows, answer_rows)
    selected = select_objects(result, selected_rows)
    sample_indices = np.searchsorted(selected_rows, sample_rows)
    requested_indices = np.searchsorted(selected_rows, answer_rows)
    probabilities, counts = _build_value_matrices(selected, config)
    confusion = _estimate_confusion(selected, probabilities[sample_indices], counts[sample_indices], config)
    guessing_accuracy = 1 / max(counts.shape[1], 2)
    trust = result.sources["trust"].to_numpy()
    source_weights = ((trust - guessing_accuracy) / (1 - guessing_accuracy)).clip(0, 1) ** 2
    if has_stored_claims(selected.model):
        facts = selected.facts
        claim_weights = source_weights[find_indices(result.sources["source"], get_claims(selected)["source"])]
        fact_weights = sum_by_group(
            np.repeat(np.arange(len(facts)), facts["claims"]), claim_weights, len(facts)
        )
        _, counts = _build_value_matrices(
            replace(selected, facts=facts.with_columns(claims=fact_weights)), config
        )
    else:
        counts *= source_weights.mean()
    model = DirichletCrowdModel(probabilities, counts, confusion, config.ranking_concentration)
    return model.compute_gains(probabilities[requested_indices], counts[requested_indices])


def compute_part_gains(parts: pl.DataFrame, config: ExpectedGainConfig = DEFAULT_GAIN_CONFIG) -> Floats:
    """Return the expected gain per claim for each part or word, as a binary choice of absent or present."""
    probability = parts["probability"].to_numpy()
    support = parts["support"].to_numpy()
    probabilities = np.stack([1 - probability, probability], 1)
    counts = np.stack([parts["claims"].to_numpy() - support, support], 1).astype(float).clip(0)
    sample = subsample_evenly(len(parts), config.sample_size)
    confusion = _estimate_symmetric_confusion(probabilities[sample], counts[sample])
    model = _fit_concentration(probabilities[sample], counts[sample], confusion, 0, config)
    return model.compute_gains(probabilities, counts)


def forecast_accuracy(
    result: Resolution, claims: int | Iterable[int] | None, config: ExpectedGainConfig = DEFAULT_GAIN_CONFIG
) -> pl.DataFrame:
    """Return the expected `rise` and `accuracy` for each number of further `claims`, or for default numbers.

    The claims cannot show how often all sources are wrong together, so the current accuracy is unknown, and
    `accuracy` is null, unless enough known answers have calibrated the probabilities.
    """
    if not has_value_probabilities(result):
        raise InputError(
            "forecast needs one value with a probability for each object, which "
            f"{mark_option('method', result.summary['method'])} does not give for "
            f"{mark_option('kind', result.kind.name)}."
        )
    object_count = len(result.answers)
    if claims is None:
        claims = sorted({round(object_count * budget) for budget in _DEFAULT_FORECAST_BUDGETS})
    budgets = list(claims) if isinstance(claims, Iterable) else [claims]
    max_budget = MAX_FORECAST_CLAIMS_PER_OBJECT * object_count
    if not budgets or not all(
        isinstance(budget, Integral) and 0 <= int(budget) <= max_budget for budget in budgets
    ):
        raise InputError(f"claims must be whole numbers from 0 to {max_budget:,}, not {str(claims)[:60]}.")
    current_accuracy = result.answers["probability"].to_numpy().mean()
    accuracy_gains = _simulate_accuracy_gains(
        fit_crowd_model(result, config), result.sources, np.array(budgets) / object_count, config
    )
    rises = np.minimum(accuracy_gains, 1 - current_accuracy)
    accuracies = current_accuracy + rises if _is_calibrated_by_known_answers(result, config) else None
    columns = {"claims": np.array(budgets), "rise": rises, "accuracy": accuracies}
    return pl.DataFrame(columns, schema_overrides={"accuracy": pl.Float64})


def _is_calibrated_by_known_answers(result: Resolution, config: ExpectedGainConfig) -> bool:
    """Return whether `auto` had enough known answers, and did not reject them as a biased sample."""
    if result.summary["method"] != "auto" or result.summary["known"] < config.min_known_count:
        return False
    return result.model.tag != LABEL_MODEL_TAG or "correction_models" in result.model.tables


def _simulate_accuracy_gains(
    model: DirichletCrowdModel, sources: pl.DataFrame, budgets: Floats, config: ExpectedGainConfig
) -> Floats:
    """Return the gain in accuracy for each budget, in claims per object, by a seeded simulation.

    Each batch requests one claim on each of the objects with the highest gains. Sources are drawn in
    proportion to their claims so far.
    """
    rng = np.random.default_rng(0)
    object_count = config.simulated_object_count
    batch_size = config.simulated_batch_size
    simulated_rows = sample_evenly(len(model.probabilities), object_count)
    probabilities = model.probabilities[simulated_rows]
    counts = model.counts[simulated_rows]
    claim_counts = sources["claims"].to_numpy()
    source_shares = claim_counts / claim_counts.sum()
    trust = sources["trust"].to_numpy().clip(1 - config.max_simulated_trust, config.max_simulated_trust)
    # Each source's odds of a correct claim, relative to the crowd's.
    odds_ratios = np.exp(logit(trust) - logit(source_shares @ trust))
    gains = model.compute_gains(probabilities, counts)
    cumulative_gains = [0.0]
    for _ in range(int(np.ceil(budgets.max() * object_count / batch_size))):
        batch = np.argsort(-gains, kind="stable")[:batch_size]
        likelihood = model.predict_next_claim(counts[batch])
        batch_odds_ratios = rng.choice(odds_ratios, (batch_size, 1, 1), p=source_shares)
        likelihood *= np.where(np.eye(probabilities.shape[1]), batch_odds_ratios, 1)
        joint = probabilities[batch, :, None] * likelihood / likelihood.sum(2, keepdims=True)
        # The gain is an expectation over the next claim, so the curve is smooth and never decreases.
        batch_gain = joint.max(1).sum() - probabilities[batch].max(1).sum()
        cumulative_gains.append(cumulative_gains[-1] + batch_gain / object_count)
        claimed_values = (joint.sum(1).cumsum(1)[:, :-1] < rng.random((batch_size, 1))).sum(1)
        posterior = joint[np.arange(batch_size), :, claimed_values]
        probabilities[batch] = posterior / posterior.sum(1, keepdims=True)
        counts[batch, claimed_values] += 1
        gains[batch] = model.compute_gains(probabilities[batch], counts[batch])
    return np.interp(budgets, np.arange(len(cumulative_gains)) * batch_size / object_count, cumulative_gains)


def _has_column_per_label(result: Resolution, config: ExpectedGainConfig) -> bool:
    """Return whether the model's columns are shared labels, rather than each object's own top values."""
    return result.kind.has_labels and len(get_candidate_values(result)) <= config.max_label_count


def _build_value_matrices(result: Resolution, config: ExpectedGainConfig) -> tuple[Floats, Floats]:
    """Return the probabilities and the claim counts, each of shape (n_objects, n_values)."""
    if not _has_column_per_label(result, config):
        return _build_top_value_matrices(result, config.top_value_count)
    probabilities, labels = build_probability_matrix(result)
    facts = encode_fact_counts(result)
    counts = np.zeros_like(probabilities)
    counts[facts.object_index, find_indices(labels, facts.values)[facts.value_index]] = facts.claim_count
    return probabilities, counts


def _build_top_value_matrices(result: Resolution, top_value_count: int) -> tuple[Floats, Floats]:
    """Return the probabilities and claim counts of each object's most probable values, and one more column.

    The remaining probability is spread over all unused columns, because it belongs to no single alternative.
    """
    claim_counts = result.facts.select("object", "value", "claims")
    top_values = (
        get_stated_probabilities(result)
        .join(claim_counts, ["object", "value"], "left", maintain_order="left")
        .with_columns(column=pl.col("probability").rank("ordinal", descending=True).over("object") - 1)
        .filter(pl.col("column") < top_value_count)
    )
    rows = find_indices(result.answers["object"], top_values["object"])
    columns = top_values["column"].to_numpy()
    probabilities, counts = np.zeros((2, len(result.answers), top_value_count + 1))
    probabilities[rows, columns] = top_values["probability"]
    counts[rows, columns] = top_values["claims"].fill_null(0)
    is_unused = np.ones(probabilities.shape, bool)
    is_unused[rows, columns] = False
    remainder = np.maximum(1 - probabilities.sum(1, keepdims=True), 0)
    probabilities += is_unused * remainder / is_unused.sum(1, keepdims=True)
    return probabilities / probabilities.sum(1, keepdims=True), counts


def _estimate_confusion(
    result: Resolution, probabilities: Floats, counts: Floats, config: ExpectedGainConfig
) -> Floats:
    """Return the crowd's confusion matrix: the symmetric one, plus the soft counts if columns are labels."""
    confusion = _estimate_symmetric_confusion(probabilities, counts)
    if _has_column_per_label(result, config):
        confusion = confusion + probabilities.T @ counts
    confusion /= confusion.sum(1, keepdims=True)
    return confusion


def _estimate_symmetric_confusion(probabilities: Floats, counts: Floats) -> Floats:
    """Return the confusion matrix with the crowd's Laplace-smoothed accuracy and uniform errors."""
    value_count = probabilities.shape[1]
    if value_count <= 1:
        return np.ones((1, 1))
    accuracy = ((probabilities * counts).sum() + 1) / (counts.sum() + 2)
    confusion: Floats = np.where(np.eye(value_count), accuracy, (1 - accuracy) / (value_count - 1))
    return confusion


def _fit_concentration(
    probabilities: Floats, counts: Floats, confusion: Floats, known_count: int, config: ExpectedGainConfig
) -> DirichletCrowdModel:
    """Return the model with the posterior means, on a grid, of the log concentration and the skill.

    A fit mistakes shared errors for skill, so `confusion` is the best case, and is shrunk toward guessing.
    Two or three claims per object cannot separate skill from correlation, and then the prior decides. More
    claims can, and so can known answers, of which there are `known_count`.
    """
    concentrations = np.geomspace(
        config.min_concentration, config.max_concentration, config.concentration_grid_size
    )
    skills = np.linspace(config.min_skill, 1, config.skill_grid_size)
    prevalence = probabilities.mean(0)
    guessing = prevalence @ confusion
    confusions = guessing + skills[:, None, None] * (confusion - guessing)
    sample = subsample_evenly(len(counts), config.max_likelihood_cells // len(prevalence))
    log_likelihood = _compute_log_likelihoods(counts[sample], prevalence, confusions, concentrations)
    posterior = softmax(log_likelihood - (known_count + config.skill_prior_weight) * (1 - skills) ** 2 / 2)
    concentration = np.exp(posterior.sum(1) @ np.log(concentrations))
    mean_confusion = np.tensordot(posterior.sum(0), confusions, 1)
    return DirichletCrowdModel(probabilities, counts, mean_confusion, float(concentration))


def _compute_log_likelihoods(
    counts: Floats, prevalence: Floats, confusions: Floats, concentrations: Floats
) -> Floats:
    """Return the log-likelihood (n_concentrations, n_skills) of `counts` in a Dirichlet-multinomial mixture.

    `confusions` has shape (n_skills, n_values, n_values), and `prevalence` mixes over the true value. Each
    distinct row of `counts` (a pattern) and each distinct (value, count) (a term) is evaluated once.
    """
    patterns, pattern_frequencies = np.unique(counts, axis=0, return_counts=True)
    entry_pattern, entry_value = np.nonzero(patterns)
    entry_count = patterns[entry_pattern, entry_value].astype(int)
    (term_value, term_count), entry_term = np.unique(
        np.stack([entry_value, entry_count]), axis=1, return_inverse=True
    )
    pattern_terms = csr_array(
        (np.ones(len(entry_pattern)), (entry_pattern, entry_term)), shape=(len(patterns), len(term_value))
    )
    log_likelihoods = np.empty((len(concentrations), len(confusions)))
    for index, concentration in enumerate(concentrations):
        # The columns of these two arrays run through the true values for each skill.
        prior_counts = concentration * confusions.reshape(-1, len(prevalence)).T[term_value]
        log_components = pattern_terms @ (gammaln(prior_counts + term_count[:, None]) - gammaln(prior_counts))
        log_normalizer = gammaln(concentration) - gammaln(concentration + patterns.sum(1))
        max_log_component = log_components.max(1)
        components = np.exp(log_components - max_log_component[:, None]).reshape(
            len(patterns), len(confusions), -1
        )
        log_mixture = np.log(components @ prevalence + 1e-300) + (max_log_component + log_normalizer)[:, None]
        log_likelihoods[index] = pattern_frequencies @ log_mixture
    return log_likelihoods
