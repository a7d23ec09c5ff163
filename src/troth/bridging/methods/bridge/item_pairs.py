"""Proposes sets of items that may be a brigade's targets, by growing pairs of items on a bounded sample.

The search decides nothing: each proposal is then tested on all of its responses. `sample_size` and
`beam_width` bound the cost of the search.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from troth.bridging.methods.bridge.config import BrigadeConfig
from troth.bridging.methods.bridge.exposure import (
    MIN_TARGET_COUNT,
    ResponseNetwork,
    ResponseShard,
    compute_cohort_margins,
    replace_entries,
)
from troth.core.arrays import Floats, Ints, Sparse, expand_group_offsets
from troth.core.executor import ThreadExecutor

_MIN_Z_SCORE = 2  # standard errors below which an item is not worth proposing


class _SearchSample(NamedTuple):
    """Sampled responses. The matrices have shape (n_voters, n_items) and the same stored positions."""

    signs: Sparse
    indicators: Sparse
    residuals: Sparse  # signs minus their item's mean
    log_ratios: Sparse  # from `ResponseNetwork.compute_log_ratios`
    item_counts: Floats  # (n_items, 1): all of the item's responses, at the sample's rate
    item_variances: Floats  # (n_items, 1): of the signs


def propose_target_sets(network: ResponseNetwork, config: BrigadeConfig) -> list[Ints]:
    """Return distinct sets of items on which a cohort votes unlike the other voters, strongest first."""
    items = _select_candidate_items(network, config)
    if len(items) < MIN_TARGET_COUNT:
        return []
    voters, signs = network.draw_sample(items, network.voter_counts > 0, config.sample_size)
    if len(voters) < config.min_account_count:
        return []
    sample = _build_search_sample(network, voters, items, signs, config)
    executor = network.shards.executor.local_executor
    target_signs = _select_seed_pairs(sample, network.voter_counts[voters], config, executor)
    for step in range(config.beam_width.bit_length()):  # the items added to a pair double, up to beam_width
        target_signs, strengths = _update_targets(sample, target_signs, 2 + 2**step, config)
    target_sets = (tuple(np.flatnonzero(column)) for column in target_signs.T[np.argsort(-strengths)])
    return [items[list(columns)] for columns in dict.fromkeys(target_sets)]


def _build_search_sample(
    network: ResponseNetwork, voters: Ints, items: Ints, signs: Sparse, config: BrigadeConfig
) -> _SearchSample:
    """Centre the signs on their item's mean in the whole network, which includes the least active voters."""
    counts = network.item_counts[items]
    sign_sums, square_sums = network.shards.sum(_sum_shard_moments, items)
    means = sign_sums / counts
    log_ratios = network.compute_log_ratios(
        voters[expand_group_offsets(signs.indptr)], items[signs.indices], config.participation
    )
    return _SearchSample(
        signs,
        replace_entries(signs),
        replace_entries(signs, (signs.data - means[signs.indices]).astype(np.float32)),
        replace_entries(signs, log_ratios.astype(np.float32)),
        item_counts=counts[:, None].astype(np.float32),
        # One pseudo-response of variance 1 keeps the variance of a unanimous item positive.
        item_variances=((square_sums - counts * means**2 + 1) / counts)[:, None].astype(np.float32),
    )


def _compute_z_scores(
    sample: _SearchSample, residual_sums: Floats, weight_sums: Floats, square_sums: Floats
) -> Floats:
    """Standardise weighted sums of an item's residuals, under random permutation of its signs.

    The arguments have one row per item, and are the sums of w * residual, w and w^2 over its responses. One
    response of typical weight is added to the variance, so that one or two responses are not significant.
    """
    weight_variances = np.maximum(square_sums - weight_sums**2 / sample.item_counts, 0)
    typical_weights = square_sums / (weight_sums + 1e-9) + 1e-3
    return residual_sums / np.sqrt(sample.item_variances * (weight_variances + typical_weights**2))


def _select_seed_pairs(
    sample: _SearchSample, activities: Ints, config: BrigadeConfig, executor: ThreadExecutor
) -> Floats:
    """Return signs of shape (n_items, n_seeds), with the two items of one pair in each column.

    z[a, b] compares the signs on a of the voters who also responded to b with those of a's other voters. Each
    item is paired with the one that maximises min(|z[a, b]|, |z[b, a]|). A voter has the weight
    1 / sqrt(activity), and the most active voters are left out if the number of products requires it.
    """
    row_lengths = np.diff(sample.signs.indptr)
    voters = np.argsort(row_lengths, kind="stable")
    voters = voters[np.cumsum(row_lengths[voters] ** 2) <= config.beam_width * config.sample_size]
    indicators = sample.indicators[voters]
    weights = np.repeat(activities[voters] ** -0.5, row_lengths[voters]).astype(np.float32)
    weighted = replace_entries(indicators, weights)
    # One complex sparse product is faster than two real ones.
    weight_moments, residual_sums = executor.fetch_results(
        lambda matrix: (matrix.T @ weighted).toarray(),
        [(replace_entries(indicators, 1 + 1j * weights),), (sample.residuals[voters],)],
    )
    z_scores = _compute_z_scores(sample, residual_sums, weight_moments.real, weight_moments.imag)
    np.fill_diagonal(z_scores, 0)

    pair_scores = np.minimum(np.abs(z_scores), np.abs(z_scores.T))
    partners = pair_scores.argmax(axis=1)
    best_scores = pair_scores.max(axis=1)
    items = np.argsort(-best_scores, kind="stable")
    is_duplicate = (partners[partners[items]] == items) & (partners[items] < items)
    items = items[(best_scores[items] > _MIN_Z_SCORE) & ~is_duplicate][: config.beam_width]
    target_signs = np.zeros((len(z_scores), len(items)), np.float32)
    for first, second in ((items, partners[items]), (partners[items], items)):
        target_signs[first, np.arange(len(items))] = np.sign(z_scores[first, second])
    return target_signs


def _update_targets(
    sample: _SearchSample, target_signs: Floats, max_count: int, config: BrigadeConfig
) -> tuple[Floats, Floats]:
    """Find each column's cohort, and then the `max_count` items on which that cohort differs most.

    An item qualifies if the cohort's exposure to it is unexpectedly high. Return the new signs and each
    column's sum of scores, without the columns that have under MIN_TARGET_COUNT items.
    """
    is_target = np.abs(target_signs)
    response_counts = sample.indicators @ is_target
    margins = compute_cohort_margins(
        sample.log_ratios @ is_target, response_counts, is_target.sum(axis=0), config
    )
    membership = expit(margins).astype(np.float32)
    if max_count <= 2 * MIN_TARGET_COUNT:
        # Many voters are exposed to a few items by chance, so a member must also agree with the signs.
        membership *= 2 * (sample.signs @ target_signs) > response_counts
    cohort_sizes = membership.sum(axis=0) + 1e-9
    weight_sums = sample.indicators.T @ membership
    z_scores = _compute_z_scores(
        sample, sample.residuals.T @ membership, weight_sums, sample.indicators.T @ membership**2
    )
    turnouts = weight_sums / cohort_sizes
    exposure_evidence = sample.log_ratios.T @ membership / cohort_sizes
    exposure_evidence += (1 - turnouts) * np.log1p(-config.participation)
    scores = np.abs(z_scores) * turnouts * (exposure_evidence > 0)
    min_scores = np.sort(scores, axis=0)[-min(max_count, len(scores))]
    is_selected = (scores >= min_scores) & (scores > _MIN_Z_SCORE / 2)
    is_retained = is_selected.sum(axis=0) >= MIN_TARGET_COUNT
    return (np.sign(z_scores) * is_selected)[:, is_retained], (scores * is_selected).sum(axis=0)[is_retained]


def _select_candidate_items(network: ResponseNetwork, config: BrigadeConfig) -> Ints:
    """Return the items with enough responses or, of too many, those most dependent on other items."""
    priorities = (network.item_counts > config.min_account_count).astype(float)
    if priorities.sum() > config.max_item_count:
        priorities *= _estimate_item_dependence(network, config.beam_width // 4).round(6)
    return network.select_top_items(priorities, config.max_item_count)


def _estimate_item_dependence(network: ResponseNetwork, probe_count: int) -> Floats:
    """Estimate how strongly each item's residuals covary with those of all other items, in linear time.

    Let R be the votes minus their item's mean, of shape (n_items, n_voters), with each voter's column scaled
    by (1 + its squared norm)^(-1/4), and C = R @ R.T. The squared norm of each row of C, without its diagonal
    entry, is estimated from products of C with `probe_count` random sign vectors. The result is proportional
    to that norm over its expected value under independence.
    """
    item_means = network.shards.sum(_sum_shard_signs) / np.maximum(network.item_counts, 1)
    # Each probe is one bit of the items' hashes.
    bits = network.item_hashes[:, None] >> np.arange(probe_count, dtype=np.uint64) & np.uint64(1)
    products, null_variances = network.shards.sum(_compute_probe_products, item_means, 2.0 * bits - 1)
    dependence: Floats = np.einsum("jk,jk->j", products, products) / (null_variances + 1)
    return dependence


def _sum_shard_signs(shard: ResponseShard) -> Ints:
    """Return the sum of the signs on each item."""
    sums: Ints = shard.signs @ np.ones(shard.signs.shape[1], np.int32)
    return sums


def _sum_shard_moments(shard: ResponseShard, items: Ints) -> tuple[Floats, Floats]:
    """Return the sums of the signs on each of `items`, and of their squares."""
    signs = shard.signs[items]
    ones = np.ones(signs.shape[1])
    return signs @ ones, replace_entries(signs, np.abs(signs.data)) @ ones


def _compute_probe_products(
    shard: ResponseShard, item_means: Floats, probes: Floats
) -> tuple[Floats, Floats]:
    """Return the shard's terms of C @ probes without C's diagonal, and of each row's norm under independence.

    The shapes are (n_items, n_probes) and (n_items,), and the norms are squared. The voters' scales keep
    a very active voter from masking a brigade. They are applied to the products, which are smaller than R.
    """
    signs = shard.signs
    residuals = replace_entries(signs, signs.data - np.repeat(item_means, np.diff(signs.indptr)))
    squares = replace_entries(signs, np.square(residuals.data))
    squared_norms = squares.T @ np.ones(len(item_means))
    squared_scales = (squared_norms + 1) ** -0.5
    products = residuals @ (squared_scales[:, None] * (residuals.T @ probes))
    products -= (squares @ squared_scales)[:, None] * probes
    return products, squares @ (squared_scales**2 * squared_norms)
