"""Labels and ratings: a confusion matrix for each source, fitted by EM as in Dawid and Skene (1979).

The fit has four stages:

1. A few EM iterations from the vote, after which the dependence between sources is measured.
2. EM to convergence, with the claims of dependent sources discounted.
3. Calibration of the posterior.
4. Correction by the known answers, if any. The earlier stages never see them.
"""

from dataclasses import dataclass, replace
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from troth.base.model import AlignedModel, Model
from troth.core.arrays import Bools, Floats, Ints
from troth.core.executor import Shards
from troth.truth.claims import Claims, ClaimShard
from troth.truth.fit import ClaimFit, FittedAnswers, ResolveSettings, get_source_weights
from troth.truth.known_answers import KnownAnswers
from troth.truth.methods.auto.calibration import (
    CalibrationParams,
    compute_compression_scale,
    estimate_skill_probability,
)
from troth.truth.methods.auto.config import AutoConfig, CalibrationConfig, LabelModelConfig
from troth.truth.methods.auto.confusion_em import (
    MIN_PROBABILITY,
    ClaimIndicatorMatrix,
    ConfusionEM,
    ConfusionState,
    LogProbabilityTables,
    build_claim_indicators,
    compute_log_scores,
)
from troth.truth.methods.auto.dependence import (
    SourcePairCounts,
    build_copying_table,
    compute_discounts,
    compute_independence,
)
from troth.truth.methods.auto.label_correction import LabelCorrection
from troth.truth.methods.auto.label_supervision import (
    CorrectedPosterior,
    apply_correction,
    apply_known_answers,
)
from troth.truth.methods.auto.readings import Reading
from troth.truth.methods.auto.schedule import EMSchedule
from troth.truth.methods.auto.source_pairs import SourceLinks
from troth.truth.methods.auto.trust import (
    AccuracyCounts,
    estimate_trust_from_fit,
    estimate_trust_from_known_answers,
)
from troth.truth.methods.label_tables import (
    compute_claim_log_odds,
    gather_from_label_table,
    impose_known_labels,
    recode_claims,
)
from troth.truth.ordinal_scale import sort_levels
from troth.truth.segment_ops import (
    compute_object_max,
    find_first_marked_facts,
    mark_top_facts,
)
from troth.truth.stored_tables import LabelPosterior, ModelTables, StoredPrevalence
from troth.truth.tables import MAX_STORED_CLAIMS

LABEL_MODEL_TAG = "confusion matrices"  # identifies the model in summaries and saved results


@dataclass(frozen=True)
class LabelModelParams:
    """What a fit stores, apart from the posterior of its own objects."""

    labels: pl.Series
    log_probabilities: LogProbabilityTables
    calibration: CalibrationParams
    links: SourceLinks
    correction: LabelCorrection | None = None  # if known answers trained one
    prevalence: StoredPrevalence | None = None  # if there were known answers

    def to_tables(self) -> ModelTables:
        log_confusion, log_prior = self.log_probabilities
        return {
            "labels": pl.DataFrame({"value": self.labels, "log_prior": log_prior}),
            "evidence": pl.DataFrame({"log_rate": log_confusion.ravel().astype(np.float32)}),
            **self.calibration.to_tables(),
            **self.links.to_tables(),
            **({} if self.correction is None else self.correction.to_tables()),
            **({} if self.prevalence is None else self.prevalence.to_tables()),
        }

    @classmethod
    def from_tables(cls, tables: ModelTables) -> Self:
        labels = tables["labels"]["value"]
        log_confusion = tables["evidence"]["log_rate"].to_numpy().reshape(-1, len(labels))
        return cls(
            labels,
            LogProbabilityTables(log_confusion, tables["labels"]["log_prior"].to_numpy()),
            CalibrationParams.from_tables(tables),
            SourceLinks.from_tables(tables),
            LabelCorrection.from_tables(tables, len(labels)),
            StoredPrevalence.from_tables(tables),
        )


class _LabelWarmup(NamedTuple):
    state: ConfusionState
    links: SourceLinks
    pair_counts: SourcePairCounts
    copying_table: pl.DataFrame
    correlation_probability: float  # P(errors on one object are correlated), apart from copying


def fit_label_model(
    claims: Claims, settings: ResolveSettings, config: AutoConfig, bloc_weights: Floats | None
) -> Reading:
    """Estimate each object's label and each source's trust, by the four stages above.

    With `bloc_weights` (n_sources,), EM starts from the vote with those weights.
    """
    is_ordinal = settings.kind.measurement_level == "ordinal"
    labels = settings.known.extend_labels(claims)
    if is_ordinal:
        labels = sort_levels(labels)
    known = settings.known.recode_to_labels(labels, claims)
    claims = recode_claims(claims, labels)

    em = ConfusionEM(claims, is_ordinal, config)
    schedule = EMSchedule(settings.stopping, config.schedule)
    warmup = _run_warmup(em, schedule, bloc_weights, config)

    em.discounts = compute_discounts(claims, warmup.links, config.dependence)
    independence = compute_independence(claims, em.discounts)
    shared_bias_shrinkage = _compute_shared_bias_shrinkage(claims, independence, config.labels)
    em.shared_bias_shrinkage = shared_bias_shrinkage
    state = schedule.run_final_stage(em.run_iteration, warmup.state)
    log_probabilities = em.compute_log_probabilities(state)

    skill_probability = estimate_skill_probability(claims, config.calibration)
    compression_scale = compute_compression_scale(len(claims.sources), warmup.correlation_probability, config)
    calibration = CalibrationParams(
        warmup.correlation_probability,
        skill_probability,
        compression_scale,
        reference_label_count=config.calibration.reference_label_count,
    )
    indicators = em.indicators
    stores_claims = claims.n_claims <= MAX_STORED_CLAIMS
    shard_results = claims.shards.map(
        _compute_posterior,
        indicators,
        log_probabilities,
        em.discounts,
        calibration,
        config.calibration,
        stores_claims,
    )
    posterior = CorrectedPosterior(shard_results.map(itemgetter(0)))
    claim_weights = shard_results.map(itemgetter(1)) if stores_claims else None
    del shard_results, em  # each `del` frees arrays whose size grows with the claims

    uncorrected_belief = None
    if len(known):
        uncorrected_belief = claims.shards.concat(_gather_beliefs, posterior.probabilities)
        posterior = apply_known_answers(
            claims, indicators, posterior.probabilities, known, is_ordinal, config
        )
    del indicators
    if posterior.trust_sample is not None:
        trust, trust_interval = estimate_trust_from_known_answers(
            claims,
            claims.shards.map(gather_from_label_table, posterior.probabilities),
            posterior.trust_sample,
            config,
        )
    else:
        counts = _mix_with_random_accuracy(state.accuracy_counts, skill_probability, len(labels))
        trust, trust_interval = estimate_trust_from_fit(
            counts, calibration.correlation_probability, shared_bias_shrinkage, config.trust
        )

    fit = _build_claim_fit(claims, posterior.probabilities, known, trust)
    params = LabelModelParams(
        labels, log_probabilities, calibration, warmup.links, posterior.correction, posterior.prevalence
    )
    fit = replace(
        fit,
        convergence=schedule.convergence,
        notes={"model": LABEL_MODEL_TAG},
        tables={"copying": warmup.copying_table},
        trust_interval=trust_interval,
        independence=independence,
        claim_weight=claim_weights,
        model=Model(LABEL_MODEL_TAG, tables=fit.model.tables | params.to_tables()),
    )
    uncorrected_fit = fit if uncorrected_belief is None else replace(fit, belief=uncorrected_belief)
    return Reading(fit, uncorrected_fit, warmup.pair_counts, warmup.pair_counts, warmup.copying_table)


def score_label_model(claims: Claims, model: AlignedModel, config: AutoConfig) -> ClaimFit:
    """Answer new objects with one E-step under the fitted parameters, then calibrate and correct it."""
    params = LabelModelParams.from_tables(model.tables)
    claims = recode_claims(claims, params.labels)
    label_count = len(claims.values)
    log_probabilities = _align_log_probabilities(params.log_probabilities, model, label_count)
    indicators = claims.shards.map(build_claim_indicators, label_count)
    discounts = compute_discounts(claims, params.links.align_to_sources(model), config.dependence)
    probabilities = claims.shards.map(
        _compute_posterior, indicators, log_probabilities, discounts, params.calibration, config.calibration
    ).map(itemgetter(0))
    if params.correction is not None:
        correction = params.correction.align_to_claims(model, label_count)
        probabilities = apply_correction(claims, indicators, probabilities, correction)
    return _build_claim_fit(claims, probabilities, KnownAnswers(), get_source_weights(model))


def _run_warmup(
    em: ConfusionEM, schedule: EMSchedule, bloc_weights: Floats | None, config: AutoConfig
) -> _LabelWarmup:
    """Run the first EM iterations, and measure the dependence between sources.

    If near-copies dominate the posterior, start again with them discounted, which sets `em.discounts`.
    With `bloc_weights`, start from that vote, and merge the copies that it implies.
    """
    state = em.initialize_state(bloc_weights)
    if bloc_weights is None:
        state = schedule.run_warmup(em.run_iteration, state)
        analysis = em.analyze_residuals(state)
        vote_links = em.find_self_reinforcing_links(state, analysis.pair_counts)
    else:
        vote_links = em.count_pairs_by_vote(state, bloc_weights).merge_copies(config.dependence)
    if len(vote_links.first) or bloc_weights is not None:
        em.discounts = compute_discounts(em.claims, vote_links, config.dependence)
        state = schedule.run_warmup(em.run_iteration, em.initialize_state(bloc_weights))
        analysis = em.analyze_residuals(state, vote_links)
    copying_table = build_copying_table(em.claims, analysis.pair_counts, analysis.errors, config.dependence)
    fit_links = analysis.pair_counts.build_links(
        config.dependence, analysis.correlation_probability if config.dependence.link_non_copies else 0
    )
    links = vote_links.concatenate_links(fit_links)
    return _LabelWarmup(state, links, analysis.pair_counts, copying_table, analysis.correlation_probability)


def _compute_shared_bias_shrinkage(claims: Claims, independence: Floats, config: LabelModelConfig) -> float:
    """Return prior / (prior + n): the share of a bias common to all sources that the model removes.

    n is Kish's effective number of sources, weighted by their claims, times their mean `independence`.
    """
    claim_shares = claims.source_claim_counts / claims.n_claims
    effective_sources = independence @ claim_shares / (claim_shares @ claim_shares)
    return float(config.shared_bias_prior_sources / (config.shared_bias_prior_sources + effective_sources))


def _mix_with_random_accuracy(
    counts: AccuracyCounts, skill_probability: float, label_count: int
) -> AccuracyCounts:
    """Average the fitted counts with those of sources that guess uniformly, by `skill_probability`."""
    correct = skill_probability * counts.correct + (1 - skill_probability) * counts.checked / label_count
    return AccuracyCounts(correct, counts.checked)


def _align_log_probabilities(
    fitted: LogProbabilityTables, model: AlignedModel, label_count: int
) -> LogProbabilityTables:
    """Return the tables for the sources of new claims, which have `label_count` labels.

    A source that the fit has not seen gets the fit's last matrix. A label that it has not seen comes last,
    and gets the lowest prior and the mean diagonal and off-diagonal log probabilities of that matrix.
    """
    fitted_count = len(fitted.log_prior)
    new_count = label_count - fitted_count
    fitted_matrices = fitted.log_confusion.reshape(-1, fitted_count, fitted_count)  # [source, claimed, true]
    default_matrix = fitted_matrices[-1]
    mean_off_diagonal = default_matrix[~np.eye(fitted_count, dtype=bool)].mean()
    matrices = model.take_rows("sources", fitted_matrices[:-1], default_matrix)
    matrices = np.pad(matrices, ((0, 0), (0, new_count), (0, new_count)), constant_values=mean_off_diagonal)
    new_labels = np.arange(fitted_count, label_count)
    matrices[:, new_labels, new_labels] = default_matrix.diagonal().mean()
    log_prior = np.pad(fitted.log_prior, (0, new_count), "minimum")
    return LogProbabilityTables(matrices.reshape(-1, label_count), log_prior)


def _compute_posterior(
    shard: ClaimShard,
    indicators: ClaimIndicatorMatrix,
    log_probabilities: LogProbabilityTables,
    discounts: Floats | None,
    calibration: CalibrationParams,
    config: CalibrationConfig,
    with_claim_weights: bool = False,
) -> tuple[Floats, Floats | None]:
    """Return the calibrated posterior (n_labels, n_objects), and optionally the claims' weights (n_claims,).

    A claim's weight is its discounted log likelihood ratio for its label against the best other label.
    """
    log_scores = compute_log_scores(indicators, log_probabilities, discounts)
    claim_weights = None
    if with_claim_weights:
        claim_weights = (
            compute_claim_log_odds(shard, log_probabilities.log_confusion, log_scores)
            * (1 if discounts is None else discounts)
        ).astype(np.float32)
    effective_claim_counts: Floats = indicators.to_csr(discounts) @ np.ones(indicators.column_count)
    label_mask = log_probabilities.log_prior > np.log(2 * MIN_PROBABILITY)  # excludes ratings off the scale
    probabilities = calibration.compute_probabilities(log_scores, effective_claim_counts, label_mask, config)
    return probabilities, claim_weights


class _LabelDecisions(NamedTuple):
    beliefs: Floats  # (n_facts,); the probability of each claimed label
    flat_posterior: Floats  # (n_objects * n_labels,), object by object
    best_labels: Ints  # (n_objects,)
    best_probabilities: Floats  # (n_objects,)
    is_best_claimed: Bools  # (n_objects,); whether any source claimed the best label


def _build_claim_fit(
    claims: Claims, probabilities: Shards[Floats], known: KnownAnswers, trust: Floats
) -> ClaimFit:
    """Return a fit that has the beliefs, the answers and the stored posterior."""
    decisions = claims.shards.concat(_decide_labels, probabilities, known)
    answers = None  # the default answer is each object's most believed fact
    if not decisions.is_best_claimed.all():
        best_values = claims.values.gather(decisions.best_labels)
        answers = FittedAnswers(best_values, probability=decisions.best_probabilities)
    posterior = LabelPosterior(claims.values, pl.Series(decisions.flat_posterior))
    return ClaimFit(
        trust,
        belief=decisions.beliefs,
        probability=decisions.beliefs,
        answers=answers,
        model=Model(tables=posterior.to_tables()),
    )


def _gather_beliefs(shard: ClaimShard, probabilities: Floats) -> Floats:
    """Return (n_facts,): the probability of each fact's label, or 0 for a fact with no claims."""
    beliefs: Floats = gather_from_label_table(shard, probabilities) * (shard.fact_claim_counts > 0)
    return beliefs


def _decide_labels(shard: ClaimShard, probabilities: Floats, known: KnownAnswers) -> _LabelDecisions:
    """Impose the known answers and select each object's most probable label. Claimed labels win ties."""
    if len(known):
        probabilities = probabilities.copy()
        impose_known_labels(probabilities, known.get_shard_values(shard))
    beliefs = _gather_beliefs(shard, probabilities)
    best_probabilities = probabilities.max(axis=0)
    is_best_claimed = compute_object_max(shard, beliefs) >= best_probabilities * (1 - 1e-9)
    best_labels = shard.fact_value[find_first_marked_facts(shard, mark_top_facts(shard, beliefs))]
    best_labels[~is_best_claimed] = probabilities[:, ~is_best_claimed].argmax(axis=0)
    flat_posterior = probabilities.T.astype(np.float32, order="C").ravel()
    return _LabelDecisions(beliefs, flat_posterior, best_labels, best_probabilities, is_best_claimed)
