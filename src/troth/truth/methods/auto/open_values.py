"""Open values: one accuracy for each source, and a vote weighted by its log-odds.

`accuracy_em` has the model. The fit has three stages:

1. A few EM iterations from a vote, after which the dependence between sources is measured.
2. EM to convergence, with the claims of dependent sources discounted.
3. Calibration of each object's winner, with the known answers if there are any.
"""

from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from troth.base.model import AlignedModel, Model
from troth.core.arrays import Floats, Ints, Sparse, build_csr_matrix
from troth.truth.claims import Claims, ClaimShard
from troth.truth.fit import ClaimFit, KindTraits, ResolveSettings, get_source_weights
from troth.truth.known_answers import KnownAnswers
from troth.truth.methods.auto.accuracy_em import (
    AccuracyEM,
    AccuracyParams,
    AccuracyState,
    SupportMatrices,
    compute_final_scores,
)
from troth.truth.methods.auto.config import AutoConfig, OpenValueConfig, TextSimilarityConfig, TrustConfig
from troth.truth.methods.auto.dependence import (
    FactErrors,
    SourcePairCounts,
    build_copying_table,
    compute_discounts,
    compute_independence,
    compute_vote_shares,
    count_source_pairs,
    count_source_pairs_by_vote,
)
from troth.truth.methods.auto.open_value_calibration import (
    OpenValueCalibration,
    compute_fact_probabilities,
    fit_calibration_line,
)
from troth.truth.methods.auto.readings import Reading
from troth.truth.methods.auto.schedule import EMSchedule
from troth.truth.methods.auto.similarity import build_support_matrix
from troth.truth.methods.auto.source_pairs import SourceLinks
from troth.truth.methods.auto.trust import (
    AccuracyCounts,
    estimate_trust_from_fit,
    estimate_trust_from_known_answers,
)
from troth.truth.segment_ops import count_objects_by_value, mark_top_facts
from troth.truth.stored_tables import ModelTables

OPEN_VALUE_MODEL_TAG = "accuracies"  # identifies the model in summaries and saved results


@dataclass(frozen=True)
class OpenValueModelParams:
    """What a fit stores."""

    accuracy_counts: AccuracyCounts
    diversity: Floats  # (n_sources,)
    wrong_value_count: float  # F
    guessing_share: float
    calibration: OpenValueCalibration
    links: SourceLinks

    def align_to_sources(self, model: AlignedModel, config: TrustConfig) -> AccuracyParams:
        """Return the parameters for the sources of new claims. An unseen source gets the pooled accuracy."""
        counts = self.accuracy_counts
        prior_correct = config.prior_claims * counts.estimate_pooled_accuracy(config)
        return AccuracyParams(
            correct=model.take_rows("sources", counts.correct, 0) + prior_correct,
            total=model.take_rows("sources", counts.checked, 0) + config.prior_claims,
            diversity=model.take_rows("sources", self.diversity, 1),
            wrong_value_count=self.wrong_value_count,
            guessing_share=self.guessing_share,
        )

    def to_tables(self) -> ModelTables:
        counts = self.accuracy_counts
        return {
            "records": pl.DataFrame(
                {"right": counts.correct, "checked": counts.checked, "variety": self.diversity}
            ),
            "errors": pl.DataFrame(
                {"wrong_values": [self.wrong_value_count], "baffling": [self.guessing_share]}
            ),
            **self.calibration.to_tables(),
            **self.links.to_tables(),
        }

    @classmethod
    def from_tables(cls, tables: ModelTables) -> Self:
        records = tables["records"]
        return cls(
            AccuracyCounts(records["right"].to_numpy(), records["checked"].to_numpy()),
            diversity=records["variety"].to_numpy(),
            wrong_value_count=tables["errors"]["wrong_values"][0],
            guessing_share=tables["errors"]["baffling"][0],
            calibration=OpenValueCalibration.from_tables(tables),
            links=SourceLinks.from_tables(tables),
        )


class _OpenValueWarmup(NamedTuple):
    state: AccuracyState
    links: SourceLinks  # the links that were discounted from the first iteration


def fit_open_value_model(
    claims: Claims, settings: ResolveSettings, config: AutoConfig, bloc_weights: Floats | None
) -> Reading:
    """Estimate each fact's probability and each source's trust, by the three stages above.

    With `bloc_weights` (n_sources,), EM starts from the vote with those weights.
    """
    shards = claims.shards
    known = settings.known
    if bloc_weights is not None or len(known):  # either start can put a minority against copiers
        min_count = _compute_min_wrong_values_with_copies(claims, config.open_values)
        config = replace(config, open_values=replace(config.open_values, min_wrong_values=min_count))
    support = _build_support_matrices(claims, settings.kind, config.similarity)
    if settings.kind.has_open_values:
        diversity = _compute_diversity(claims, config.open_values)
    else:
        diversity = np.ones(len(claims.sources))
    em = AccuracyEM(claims, known, diversity, support, config)
    schedule = EMSchedule(settings.stopping, config.schedule)

    state, initial_links = _run_warmup(em, schedule, bloc_weights, config)
    pair_counts = _count_pairs_under_state(claims, state, config)
    copying_table = build_copying_table(claims, pair_counts, state.errors, config.dependence)
    links = initial_links.concatenate_links(pair_counts.build_links(config.dependence))

    discounts = compute_discounts(claims, links, config.dependence)
    state = schedule.run_final_stage(partial(em.run_iteration, discounts=discounts), state)
    accuracy_counts = state.counts.accuracy_counts
    correlation_probability = 1.0 if len(links.first) else em.estimate_correlation_probability(state)
    params = em.estimate_params(state)._replace(guessing_share=em.estimate_guessing_share(state, discounts))
    scores = shards.map(compute_final_scores, state.errors, params, discounts, support, config.open_values)
    independence = compute_independence(claims, discounts)
    del state, discounts  # each `del` frees arrays whose size grows with the claims

    calibration = OpenValueCalibration(
        max(correlation_probability, config.calibration.min_open_correlation_probability)
    )
    uncorrected_belief = None
    if len(known):
        uncorrected_belief = shards.concat(
            compute_fact_probabilities, scores, calibration, config.calibration
        )
    fitted_calibration = fit_calibration_line(claims, scores, calibration, known, config)
    if fitted_calibration is not None:
        calibration = fitted_calibration
    probabilities = shards.map(compute_fact_probabilities, scores, calibration, config.calibration)
    claim_weights = scores.map(attrgetter("claim_weights"))
    del scores

    if fitted_calibration is not None:
        trust, trust_interval = estimate_trust_from_known_answers(claims, probabilities, known, config)
    else:
        trust, trust_interval = estimate_trust_from_fit(
            accuracy_counts,
            calibration.correlation_probability,
            config.open_values.panel_error_weight,
            config.trust,
        )
    beliefs = shards.concat(_impose_known_answers, probabilities, known)
    model_params = OpenValueModelParams(
        accuracy_counts, diversity, params.wrong_value_count, params.guessing_share, calibration, links
    )
    fit = ClaimFit(
        trust,
        belief=beliefs,
        probability=beliefs,
        convergence=schedule.convergence,
        notes={"model": OPEN_VALUE_MODEL_TAG},
        tables={"copying": copying_table},
        trust_interval=trust_interval,
        independence=independence,
        claim_weight=claim_weights,
        model=Model(OPEN_VALUE_MODEL_TAG, tables=model_params.to_tables()),
    )
    uncorrected_fit = fit if uncorrected_belief is None else replace(fit, belief=uncorrected_belief)
    return Reading(fit, uncorrected_fit, pair_counts, pair_counts, copying_table)


def score_open_value_model(
    claims: Claims, settings: ResolveSettings, model: AlignedModel, config: AutoConfig
) -> ClaimFit:
    """Answer new objects with the fitted accuracies, links and calibration."""
    model_params = OpenValueModelParams.from_tables(model.tables)
    params = model_params.align_to_sources(model, config.trust)
    discounts = compute_discounts(claims, model_params.links.align_to_sources(model), config.dependence)
    support = _build_support_matrices(claims, settings.kind, config.similarity)
    scores = claims.shards.map(compute_final_scores, None, params, discounts, support, config.open_values)
    beliefs = claims.shards.concat(
        compute_fact_probabilities, scores, model_params.calibration, config.calibration
    )
    claim_weights = scores.map(attrgetter("claim_weights"))
    return ClaimFit(
        get_source_weights(model), belief=beliefs, probability=beliefs, claim_weight=claim_weights
    )


def _run_warmup(
    em: AccuracyEM, schedule: EMSchedule, bloc_weights: Floats | None, config: AutoConfig
) -> _OpenValueWarmup:
    """Run the first EM iterations. Sources that are exact copies under the vote are always discounted.

    With `bloc_weights`, start from that vote, and merge the copies that it implies.
    """
    claims = em.claims
    if bloc_weights is not None:
        bloc_state = em.initialize_state(claims.shards.map(compute_vote_shares, bloc_weights, None))
        bloc_links = _count_pairs_under_state(claims, bloc_state, config).merge_copies(config.dependence)
        return _run_warmup_from_vote(em, schedule, bloc_weights, bloc_links)
    error_profiles = _build_error_profiles(claims, config.open_values.min_wrong_values, config.open_values)
    vote_pair_counts = count_source_pairs_by_vote(claims, error_profiles, config.dependence)
    exact_links = vote_pair_counts.link_exact_copies(config.dependence)
    if len(em.known):
        source_weights, known_links = _assess_sources_on_known_objects(em, config)
        return _run_warmup_from_vote(em, schedule, source_weights, exact_links.concatenate_links(known_links))

    equal_weights = np.ones(len(claims.sources))
    warmup = _run_warmup_from_vote(em, schedule, equal_weights, exact_links)
    near_links = vote_pair_counts.link_near_copies(config.dependence)
    if len(near_links.first) <= len(exact_links.first):
        return warmup
    # Near-copies either quote an accurate authority or repeat each other's errors. The fit that discounts
    # them is preferred only if its answers have clearly more independent votes.
    alternative = _run_warmup_from_vote(em, schedule, equal_weights, near_links)
    near_discounts = compute_discounts(claims, near_links, config.dependence)
    votes, alternative_votes = claims.shards.sum(
        _count_disputed_votes, warmup.state.errors, alternative.state.errors, em.diversity, near_discounts
    )
    return alternative if alternative_votes > config.readings.min_vote_ratio * votes else warmup


def _run_warmup_from_vote(
    em: AccuracyEM, schedule: EMSchedule, source_weights: Floats, links: SourceLinks
) -> _OpenValueWarmup:
    """Run the warm-up iterations from a vote with `source_weights` (n_sources,), with `links` discounted."""
    discounts = compute_discounts(em.claims, links, em.config.dependence)
    state = schedule.run_warmup(
        partial(em.run_iteration, discounts=discounts),
        em.initialize_state(
            em.claims.shards.map(compute_vote_shares, source_weights * em.diversity, discounts)
        ),
    )
    return _OpenValueWarmup(state, links)


def _assess_sources_on_known_objects(em: AccuracyEM, config: AutoConfig) -> tuple[Floats, SourceLinks]:
    """Return initial vote weights (n_sources,) and the links between copies, from the known objects alone.

    A source's weight is the square of the odds of its accuracy.
    """
    state = em.initialize_state(em.claims.shards.map(_mark_known_facts, em.known))
    accuracies = state.counts.accuracy_counts.estimate_accuracies(config.trust)
    links = _count_pairs_under_state(em.claims, state, config).build_links(config.dependence)
    return (accuracies / (1 - accuracies)) ** 2, links


def _count_pairs_under_state(claims: Claims, state: AccuracyState, config: AutoConfig) -> SourcePairCounts:
    """Count the agreements and errors of pairs of sources, with the posterior in `state` as the truth."""
    wrong_value_count = state.counts.estimate_wrong_value_count(config.open_values)
    error_profiles = _build_error_profiles(claims, wrong_value_count, config.open_values)
    return count_source_pairs(claims, state.errors, error_profiles, config.dependence)


def _build_error_profiles(claims: Claims, wrong_value_count: float, config: OpenValueConfig) -> Floats:
    """Return profiles (n_sources, 1) under which two independent errors are equal with probability 1 / F."""
    min_count = _compute_min_wrong_values_with_copies(claims, config)
    return np.full((len(claims.sources), 1), max(wrong_value_count, min_count) ** -0.5)


def _compute_min_wrong_values_with_copies(claims: Claims, config: OpenValueConfig) -> float:
    """Return half of the prior F, as far as the claims have that many values, or else `min_wrong_values`.

    Copiers lower the estimate of F. That makes their own agreement look like chance, and that of a few
    accurate sources too.
    """
    return max(min(len(claims.values) - 1, config.prior_wrong_values / 2), config.min_wrong_values)


def _build_support_matrices(
    claims: Claims, kind: KindTraits, config: TextSimilarityConfig
) -> SupportMatrices:
    """Return the support between similar values, for free text only.

    Labels and numbers that share characters are not therefore similar.
    """
    if (
        not kind.has_open_values
        or claims.values.dtype != pl.String
        or not np.isnan(claims.numeric_values).any()
    ):
        return None
    return claims.shards.map(build_support_matrix, claims.values, config)


def _compute_diversity(claims: Claims, config: OpenValueConfig) -> Floats:
    """Return (n_sources,): the probability that two claims of a source differ, relative to the highest.

    This is the Gini-Simpson index, with repeats counted only on the most frequent values.
    """
    object_counts = claims.shards.sum(count_objects_by_value, len(claims.values))
    candidates = np.flatnonzero(object_counts > 1)
    if not len(candidates):
        return np.ones(len(claims.sources))
    order = np.argsort(-object_counts[candidates], kind="stable")
    frequent_values = np.sort(candidates[order[: config.max_frequent_values]])
    value_counts = claims.shards.sum(_count_claims_of_values, frequent_values)
    equal_pairs = value_counts.power(2).sum(axis=1) - value_counts.sum(axis=1)
    claim_counts = claims.source_claim_counts.astype(float)
    diversity = 1 - equal_pairs / (claim_counts * (claim_counts - 1) + config.diversity_prior_pairs)
    return np.asarray(diversity / diversity.max())


def _count_claims_of_values(shard: ClaimShard, value_codes: Ints) -> Sparse:
    """Return (n_sources, len(value_codes)): each source's claims of each of the sorted `value_codes`."""
    is_selected = np.isin(shard.fact_value, value_codes)
    row_offsets = np.append(0, np.cumsum(is_selected))
    columns = np.searchsorted(value_codes, shard.fact_value[is_selected])
    fact_value_matrix = build_csr_matrix(row_offsets, columns, len(value_codes))
    counts: Sparse = (fact_value_matrix.T.tocsr() @ shard.claim_matrix).T.tocsr()
    return counts


def _count_disputed_votes(
    shard: ClaimShard,
    first_errors: FactErrors,
    second_errors: FactErrors,
    source_weights: Floats,
    discounts: Floats | None,
) -> tuple[float, float]:
    """Return the total vote shares of the answers of each of two fits, on the objects where they differ."""
    is_first_answer = mark_top_facts(shard, -first_errors.probabilities)
    is_second_answer = mark_top_facts(shard, -second_errors.probabilities)
    vote_shares = compute_vote_shares(shard, source_weights, discounts)
    return (
        float(vote_shares @ (is_first_answer & ~is_second_answer)),
        float(vote_shares @ (is_second_answer & ~is_first_answer)),
    )


def _mark_known_facts(shard: ClaimShard, known: KnownAnswers) -> Floats:
    """Return (n_facts,): 1 for every fact of a known object, and 0 elsewhere."""
    return known.get_fact_masks(shard)[0].astype(float)


def _impose_known_answers(shard: ClaimShard, probabilities: Floats, known: KnownAnswers) -> Floats:
    return known.override_probabilities(shard, probabilities)
