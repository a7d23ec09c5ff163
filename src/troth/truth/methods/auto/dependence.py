"""Measures the dependence between pairs of sources, and discounts the claims of dependent sources.

Independent sources disagree whenever one errs without the other. A pair's dependence is the share of those
expected disagreements that did not occur. Agreement on the truth is thus no evidence of copying, and shared
errors are (Dong, Berti-Equille and Srivastava, 2009).
"""

from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from troth.core.arrays import Bools, Floats, Ints
from troth.core.executor import Shards
from troth.truth.claims import Claims, ClaimShard
from troth.truth.methods.auto.config import DependenceConfig
from troth.truth.methods.auto.source_pairs import (
    SourceLinks,
    SourceSubset,
    build_link_matrix,
    build_source_subset,
    select_top_sources,
    sum_link_strengths,
    sum_shared_facts,
    sum_shared_objects,
)
from troth.truth.segment_ops import (
    broadcast_to_facts,
    divide_or_zero,
    mark_top_facts,
    normalize_by_object,
    sum_claims_by_fact,
    sum_claims_by_source,
    sum_facts_by_source,
    sum_sources_by_fact,
)

# For each shard, the factors (n_claims,) in (0, 1] on the claims' weights. None means that all are 1.
Discounts: TypeAlias = Shards[Floats] | None

EXCLUDED_WEIGHT = 1e-3  # of an excluded claim; positive, so that it decides where an object has no other


class FactErrors(NamedTuple):
    """An estimate of which of a shard's facts are wrong."""

    probabilities: Floats  # (n_facts,); P(the fact is wrong), or 0 if its object is not in `object_mask`
    object_mask: Bools  # (n_objects,); the objects that are evidence about their sources


class SourcePairCounts(NamedTuple):
    """Counts over the objects that both sources of a pair claim. All arrays have shape (n_pairs,)."""

    first_sources: Ints
    second_sources: Ints
    shared_counts: Floats  # objects that both claim
    agreement_counts: Floats  # those on which they claim the same value
    first_errors: Floats  # expected errors of the first source on the shared objects
    second_errors: Floats
    # P(both claim the same wrong value) / (product of their error rates), for independent sources. It exceeds
    # 1 if both tend to err on the same true label.
    coincidence: Floats

    @property
    def disagreed(self) -> Floats:
        return self.shared_counts - self.agreement_counts

    def compute_expected_disagreements(self, hidden_error_rate: float) -> Floats:
        """Return the disagreements expected of independent sources: objects with an error, less equal errors.

        `hidden_error_rate` is the share of the apparently correct claims that are assumed to be wrong.
        """
        first_errors = hidden_error_rate * self.shared_counts + (1 - hidden_error_rate) * self.first_errors
        second_errors = hidden_error_rate * self.shared_counts + (1 - hidden_error_rate) * self.second_errors
        independent_overlap = first_errors * second_errors / self.shared_counts
        both_wrong = independent_overlap * np.maximum(self.coincidence, 1)  # similar biases err together
        equal_errors = independent_overlap * self.coincidence
        expected: Floats = first_errors + second_errors - both_wrong - equal_errors
        return np.maximum(expected, 0)

    def compute_dependence(self, hidden_error_rate: float, config: DependenceConfig) -> Floats:
        """Return (expected - observed disagreements) / (expected + prior), which is below 1."""
        expected = self.compute_expected_disagreements(hidden_error_rate)
        return (expected - self.disagreed) / (expected + config.prior_disagreements)

    def mark_significant_pairs(self, hidden_error_rate: float, config: DependenceConfig) -> Bools:
        """Mark the pairs that disagree significantly less than expected, by a Poisson z-test."""
        expected = self.compute_expected_disagreements(hidden_error_rate)
        return expected - self.disagreed > config.min_z_score * np.sqrt(expected)

    def mark_copies(self, config: DependenceConfig) -> Bools:
        """Mark the pairs whose dependence is significant and above `copy_threshold`."""
        is_significant = self.mark_significant_pairs(config.min_hidden_error_rate, config)
        dependence = self.compute_dependence(config.min_hidden_error_rate, config)
        return is_significant & (dependence > config.copy_threshold)

    def select_pairs(self, selection: Bools | Ints) -> "SourcePairCounts":
        return SourcePairCounts._make(column[selection] for column in self)

    def select_copies(self, max_disagreement_ratio: float, config: DependenceConfig) -> "SourcePairCounts":
        """Return the copies whose observed / expected disagreements are below `max_disagreement_ratio`."""
        expected = self.compute_expected_disagreements(config.min_hidden_error_rate)
        return self.select_pairs(
            self.mark_copies(config) & (self.disagreed < max_disagreement_ratio * expected)
        )

    def link_exact_copies(self, config: DependenceConfig) -> SourceLinks:
        return self.select_copies(config.exact_copy_ratio, config).build_links(config)

    def link_near_copies(self, config: DependenceConfig) -> SourceLinks:
        return self.select_copies(config.near_copy_ratio, config).build_links(config)

    def merge_copies(self, config: DependenceConfig) -> SourceLinks:
        """Link all copies at full strength, so that each bloc counts as one source however noisy it is."""
        copies = self.select_pairs(self.mark_copies(config))
        return SourceLinks(copies.first_sources, copies.second_sources, np.ones(len(copies.first_sources)))

    def build_links(self, config: DependenceConfig, correlation_probability: float = 0) -> SourceLinks:
        """Convert dependence to link strengths, as the greater of two terms.

        For copies, strength rises linearly from 0 at `copy_threshold` to 1 at `full_copy_threshold`. For any
        pair, it is `correlation_probability` times the dependence at the expected hidden error rate, which
        is that probability times the typical rate.
        """
        copy_strength = self.mark_copies(config) * np.interp(
            self.compute_dependence(config.min_hidden_error_rate, config),
            [config.copy_threshold, config.full_copy_threshold],
            [0, 1],
        )
        typical_dependence = self.compute_dependence(
            correlation_probability * config.typical_hidden_error_rate, config
        )
        strength = np.maximum(copy_strength, correlation_probability * typical_dependence)
        is_linked = strength > config.min_link_strength
        return SourceLinks(self.first_sources[is_linked], self.second_sources[is_linked], strength[is_linked])


NO_PAIRS = SourcePairCounts(np.zeros(0, int), np.zeros(0, int), *np.zeros((5, 0)))


def link_by_agreement(
    first: SourcePairCounts, second: SourcePairCounts, config: DependenceConfig
) -> SourceLinks:
    """Link the copies under either of two readings, by how closely they agree relative to the closest bloc.

    A pair's ratio is its observed / expected disagreements. The baseline is the lower of the two readings'
    median ratios. Strength falls from 1 at the baseline to 0 at `near_copy_ratio` above it. So noise that
    both blocs have does not make the larger one count as independent sources.
    """
    copies = [counts.select_pairs(counts.mark_copies(config)) for counts in (first, second)]
    ratios = [
        counts.disagreed / counts.compute_expected_disagreements(config.min_hidden_error_rate)
        for counts in copies
    ]
    baseline = min((np.median(values) for values in ratios if len(values)), default=0)
    first_links, second_links = (
        SourceLinks(
            counts.first_sources,
            counts.second_sources,
            np.interp(values - baseline, [0, config.near_copy_ratio], [1, 0]),
        )
        for counts, values in zip(copies, ratios, strict=True)
    )
    return first_links.concatenate_links(second_links)


def count_source_pairs(
    claims: Claims,
    errors: Shards[FactErrors],
    error_profiles: Floats,
    config: DependenceConfig,
    source_mask: Bools | bool = True,
) -> SourcePairCounts:
    """Count the agreements and errors of pairs, among the sources that share the most errors with others.

    `error_profiles` has a row for each source, such that the dot product of two rows is the pair's
    `coincidence`. Sources outside `source_mask` are not compared.
    """
    shared_errors = claims.shards.sum(
        _count_shared_errors_by_source, errors, config.typical_hidden_error_rate
    )
    # Rounding makes the selection independent of the order of summation.
    subset = select_top_sources(
        shared_errors.round(6) * source_mask, config.min_shared_claims, config.max_compared_sources
    )
    if len(subset.sources) < 2:
        return NO_PAIRS
    shared, agreed, error_counts = claims.shards.sum(_count_shard_pairs, subset, errors)
    rows, columns = np.nonzero(np.triu(agreed >= config.min_shared_claims, 1))
    coincidence = error_profiles[subset.sources] @ error_profiles[subset.sources].T
    return SourcePairCounts(
        first_sources=subset.sources[rows],
        second_sources=subset.sources[columns],
        shared_counts=shared[rows, columns],
        agreement_counts=agreed[rows, columns],
        first_errors=error_counts[rows, columns],
        second_errors=error_counts[columns, rows],
        coincidence=coincidence[rows, columns],
    )


def count_source_pairs_by_vote(
    claims: Claims,
    error_profiles: Floats,
    config: DependenceConfig,
    source_mask: Bools | bool = True,
    vote_weights: Floats | None = None,
) -> SourcePairCounts:
    """Run `count_source_pairs` with the plurality vote as the truth, with any `vote_weights` (n_sources,).

    In a fit, copies raise each other's estimated accuracy until their shared errors count as correct.
    """
    if not config.measure_against_vote:
        return NO_PAIRS
    errors = claims.shards.map(_compute_errors_by_vote, vote_weights)
    return count_source_pairs(claims, errors, error_profiles, config, source_mask)


def compute_discounts(claims: Claims, links: SourceLinks, config: DependenceConfig) -> Discounts:
    """Return 1 / (1 + total link strength to the other sources on the object) for each claim.

    The discounts of n exact copies are 1 / n each, so together they count as one claim.
    """
    if not len(links.first) or not config.discount_claims:
        return None
    subset, link_matrix = build_link_matrix(links, len(claims.sources))
    return claims.shards.map(_compute_shard_discounts, subset, link_matrix)


def compute_claim_weights(shard: ClaimShard, source_weights: Floats, discounts: Floats | None) -> Floats:
    """Return (n_claims,): the weight of each claim's source, times the claim's discount."""
    return source_weights.take(shard.claim_source) * (1 if discounts is None else discounts)


def compute_vote_shares(shard: ClaimShard, source_weights: Floats, discounts: Floats | None) -> Floats:
    """Return (n_facts,): each fact's share of the discounted weight of the claims on its object."""
    if discounts is None:
        votes = sum_sources_by_fact(shard, source_weights)
    else:
        votes = sum_claims_by_fact(shard, compute_claim_weights(shard, source_weights, discounts))
    return normalize_by_object(shard, votes)


def compute_independence(claims: Claims, discounts: Discounts) -> Floats:
    """Return (n_sources,): the mean discount of each source's claims."""
    if discounts is None:
        return np.ones(len(claims.sources))
    return divide_or_zero(claims.shards.sum(sum_claims_by_source, discounts), claims.source_claim_counts)


def build_copying_table(
    claims: Claims, pair_counts: SourcePairCounts, errors: Shards[FactErrors] | None, config: DependenceConfig
) -> pl.DataFrame:
    """Return the result's `copying` table: a row for each pair of copies, by descending dependence.

    If `errors` is None, every agreement is a shared error.
    """
    dependence = pair_counts.compute_dependence(config.min_hidden_error_rate, config)
    copy_indices = np.flatnonzero(pair_counts.mark_copies(config))
    order = copy_indices[np.argsort(-dependence[copy_indices].round(9), kind="stable")]
    copies = pair_counts.select_pairs(order)
    shared_errors = copies.agreement_counts.astype(float)
    if len(order) and errors is not None:
        subset = build_source_subset(
            np.append(copies.first_sources, copies.second_sources), len(claims.sources)
        )
        error_matrix = claims.shards.sum(_count_shared_errors_by_pair, subset, errors)
        shared_errors = error_matrix[
            subset.indices[copies.first_sources], subset.indices[copies.second_sources]
        ]
    return pl.DataFrame(
        {
            "source": claims.sources[copies.first_sources],
            "other": claims.sources[copies.second_sources],
            "shared": copies.shared_counts.astype(np.int64),
            "agreed": copies.agreement_counts.astype(np.int64),
            "shared_errors": shared_errors,
            "expected_errors": copies.first_errors
            * copies.second_errors
            / copies.shared_counts
            * copies.coincidence,
            "dependence": dependence[order],
        }
    )


def sort_copying_table(pairs: pl.DataFrame) -> pl.DataFrame:
    """Return the first row of each pair in concatenated `copying` tables, by descending dependence."""
    distinct_pairs = pairs.unique(["source", "other"], keep="first", maintain_order=True)
    return distinct_pairs.sort(-pl.col("dependence").round(9), maintain_order=True)


def _compute_shard_discounts(shard: ClaimShard, subset: SourceSubset, link_matrix: Floats) -> Floats:
    return (1 / (1 + sum_link_strengths(shard, subset, link_matrix))).astype(np.float32)


def _compute_errors_by_vote(shard: ClaimShard, vote_weights: Floats | None) -> FactErrors:
    """Treat each object's most claimed fact as true. Tied facts share the probability equally."""
    object_mask = shard.object_claim_counts > 1
    votes = shard.fact_claim_counts if vote_weights is None else sum_sources_by_fact(shard, vote_weights)
    is_plurality = mark_top_facts(shard, votes.astype(float))
    probabilities = (1 - normalize_by_object(shard, is_plurality)) * broadcast_to_facts(shard, object_mask)
    return FactErrors(probabilities, object_mask)


def _count_shared_errors_by_source(shard: ClaimShard, errors: FactErrors, hidden_error_rate: float) -> Floats:
    """Return (n_sources,): the expected errors, hidden ones included, that another source also makes."""
    hidden_errors = hidden_error_rate * broadcast_to_facts(shard, errors.object_mask)
    return sum_facts_by_source(shard, (errors.probabilities + hidden_errors) * (shard.fact_claim_counts > 1))


def _count_shared_errors_by_pair(shard: ClaimShard, subset: SourceSubset, errors: FactErrors) -> Floats:
    """Return (n_selected, n_selected): the expected number of wrong facts that both sources claim."""
    return sum_shared_facts(shard, subset, errors.probabilities)


def _count_shard_pairs(
    shard: ClaimShard, subset: SourceSubset, errors: FactErrors
) -> tuple[Floats, Floats, Floats]:
    """Return matrices (n_selected, n_selected) of shared objects, agreements, and the row source's errors."""
    is_shared_fact = broadcast_to_facts(shard, errors.object_mask) & (shard.fact_claim_counts > 1)
    shared, error_counts = sum_shared_objects(shard, subset, errors.object_mask, errors.probabilities)
    return shared, sum_shared_facts(shard, subset, is_shared_fact.astype(float)), error_counts
