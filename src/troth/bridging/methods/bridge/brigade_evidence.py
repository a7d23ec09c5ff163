"""Tests whether a cohort's votes on a set of items are coordinated.

The test is conditional on every response's existence, so the allocation of items to voters is no evidence.
For each item t, a logistic regression predicts whether a response has the cohort's prevailing sign:

    logit P(voter u matches on t) = a[t] + b[t] @ opinions[u] + d[t] * agreement[u, t] + c[t] * is_member[u]

`opinions` come from the items outside the set, and `agreement` from the rest of the set. A router that
selects items by a voter's earlier votes can show a camp nothing else, so that only `agreement` reveals it.

The null hypothesis is c[t] <= log(interest_ratio), as in the sensitivity analysis of observational studies
(Rosenbaum, 2002): an interest that `opinions` does not capture may multiply the odds by that much. If a
constant share of the down votes is not recorded, only a[t] changes.
"""

import numpy as np
from scipy.special import expit

from troth.bridging.hashing import Hashes, hash_to_uniform
from troth.bridging.methods.bridge.config import BrigadeConfig
from troth.bridging.methods.bridge.exposure import (
    ITERATION_COUNT,
    MIN_TARGET_COUNT,
    ResponseNetwork,
    Responses,
    ResponseShard,
    compute_log_binomial,
    replace_entries,
)
from troth.bridging.methods.bridge.subspace import find_leading_subspace
from troth.core.arrays import Bools, Floats, Ints, Sparse

_WEAK_PRECISION = 0.01  # of the normal priors that keep a[t] and c[t] finite; b[t] and d[t] have precision 1
_MAX_NEWTON_ITER = 50
_NEWTON_TOL = 1e-3  # largest change in a coefficient at which a regression has converged


def compute_prevailing_signs(responses: Responses, is_member: Bools, config: BrigadeConfig) -> Floats:
    """Return, for each item, the sign of at least `config.participation` of the members' responses, or 0."""
    columns = responses.columns[is_member[responses.voters]]
    signs = responses.signs[is_member[responses.voters]]
    item_count = responses.columns.max() + 1
    min_counts = config.participation * np.bincount(columns, minlength=item_count)
    has_up_votes, has_down_votes = (
        np.bincount(columns, signs == sign, item_count) >= min_counts for sign in (1, -1)
    )
    return np.where(has_up_votes, 1.0, 0.0) - np.where(has_down_votes, 1.0, 0.0)


def is_coordinated(
    network: ResponseNetwork,
    targets: Ints,
    responses: Responses,
    target_signs: Floats,
    is_member: Bools,
    common_item_count: int,
    config: BrigadeConfig,
) -> bool:
    """Return whether the null hypothesis is rejected for the cohort `is_member`, of shape (n_voters,).

    `responses` are those on `targets`, and most of the cohort responded to `common_item_count` items.
    The null must be rejected both without and with the opinions, which cost far more to compute.
    """
    # Members all have the highest agreement, so that only outsiders inform d[t].
    agreements = np.where(is_member[responses.voters], 1, _compute_agreements(responses, target_signs))

    def is_significant(opinions: Floats) -> bool:
        evidence = np.zeros(len(targets))
        for column in np.flatnonzero(target_signs):
            rows = np.flatnonzero(responses.columns == column)
            voters = responses.voters[rows]
            is_match = responses.signs[rows] == target_signs[column]
            covariates = np.column_stack([opinions[voters], agreements[rows]])
            evidence[column] = compute_item_evidence(is_match, is_member[voters], covariates, config)
        return combine_evidence(evidence, common_item_count) > config.min_evidence

    if not is_significant(np.zeros((len(is_member), 0))):
        return False
    is_tested = np.zeros(len(is_member), bool)
    is_tested[responses.voters] = True
    return is_significant(_compute_opinions(network, targets, is_tested, is_member, config))


def _compute_agreements(responses: Responses, target_signs: Floats) -> Floats:
    """Return, for each response, the mean of its voter's other responses on the items whose sign is not 0.

    A match counts as 1 and anything else as -1. The mean is 0 if the voter has no other such response.
    """
    signs = target_signs[responses.columns]
    outcomes = np.where(responses.signs == signs, 1, -1) * np.abs(signs)
    other_sums = np.bincount(responses.voters, outcomes)[responses.voters] - outcomes
    other_counts = np.bincount(responses.voters, np.abs(signs))[responses.voters] - np.abs(signs)
    agreements: Floats = other_sums / np.maximum(other_counts, 1)
    return agreements


def compute_item_evidence(
    is_match: Bools, is_member: Bools, covariates: Floats, config: BrigadeConfig
) -> float:
    """Return the log-likelihood ratio of one item's regression, with c[t] free against c[t] at its bound.

    The arguments have one row per response. The ratio is 0 if the estimate of c[t] is within the bound.
    """
    design = np.column_stack([covariates, np.ones(len(is_match)), is_member])
    precisions = np.append(np.ones(covariates.shape[1]), [_WEAK_PRECISION] * 2)
    offsets = is_member * np.log(config.interest_ratio)
    coefficients, log_likelihood = _fit_logistic(design, is_match, offsets, precisions)
    if coefficients[-1] <= 0:
        return 0.0
    return log_likelihood - _fit_logistic(design[:, :-1], is_match, offsets, precisions[:-1])[1]


def combine_evidence(evidence: Floats, common_item_count: int) -> float:
    """Return the items' joint evidence in nats, with a Bonferroni correction for their selection.

    The strongest item is omitted, since one item can have its own constituency. The j next strongest were
    chosen, each with one of two signs, from the m items to which most of the cohort responded, so
    log(2^j * C(m, j)) is subtracted from their sum. The result is the maximum over j >= MIN_TARGET_COUNT - 1.
    """
    sums = np.cumsum(np.sort(evidence)[-2::-1])
    counts = np.arange(1, len(evidence))
    log_choices = compute_log_binomial(max(common_item_count, len(evidence)), counts)
    return float((sums - log_choices - counts * np.log(2))[MIN_TARGET_COUNT - 2 :].max())


def _fit_logistic(
    design: Floats, outcomes: Bools, offsets: Floats, precisions: Floats
) -> tuple[Floats, float]:
    """Return the coefficients and penalised log-likelihood of a ridge logistic regression."""
    coefficients = np.zeros(design.shape[1])
    for _ in range(_MAX_NEWTON_ITER):
        probabilities = expit(design @ coefficients + offsets)
        gradient = design.T @ (outcomes - probabilities) - precisions * coefficients
        hessian = (design.T * (probabilities * (1 - probabilities))) @ design + np.diag(precisions)
        step = np.linalg.solve(hessian, gradient)
        step_size = np.abs(step).max()
        coefficients += step / max(step_size, 1)
        if step_size < _NEWTON_TOL:
            break
    logits = design @ coefficients + offsets
    log_likelihood = -np.logaddexp(0, np.where(outcomes, -logits, logits)).sum()
    return coefficients, float(log_likelihood - precisions @ coefficients**2 / 2)


def _compute_opinions(
    network: ResponseNetwork, targets: Ints, is_tested: Bools, is_member: Bools, config: BrigadeConfig
) -> Floats:
    """Return standardised factor scores of shape (n_voters, n_features), from the items other than `targets`.

    The features are the voter's mean residual, factors of the residuals, and factors of the uncentred signs.
    The last capture which items a voter likes, which is most of an opinion where down votes are rare. The
    loadings are fitted without the cohort, so that a script which its members share cannot become a factor.
    """
    item_counts = network.count_responses_per_item(is_tested)
    item_counts[targets] = 0
    items = network.select_top_items(item_counts, config.max_item_count)
    _, signs = network.draw_sample(items, ~is_member, config.sample_size)
    if not signs.nnz:
        return np.zeros((len(is_member), 0))
    means = signs.sum(axis=0) / np.maximum(np.bincount(signs.indices, minlength=len(items)), 1)
    residuals = replace_entries(signs, signs.data - means[signs.indices])
    hashes = network.item_hashes[items]
    residual_loadings = np.column_stack(
        [np.full(len(items), len(items) ** -0.5), _fit_loadings(residuals, hashes, config.factor_count)]
    )
    # The first factor of the uncentred signs is activity, which would identify any cohort of new voters.
    sign_loadings = _fit_loadings(signs, hashes, config.factor_count + 1)[:, 1:]
    scores = network.shards.concat(_project_shard_voters, items, means, residual_loadings, sign_loadings)
    opinions: Floats = (scores - scores[is_tested].mean(axis=0)) / (scores[is_tested].std(axis=0) + 1e-6)
    return opinions


def _fit_loadings(matrix: Sparse, item_hashes: Hashes, factor_count: int) -> Floats:
    """Return approximate leading right singular vectors of `matrix`, by subspace iteration."""
    basis = np.column_stack([hash_to_uniform(item_hashes, salt) - 0.5 for salt in range(factor_count)])
    return find_leading_subspace(lambda basis: matrix.T @ (matrix @ basis), basis, ITERATION_COUNT)


def _project_shard_voters(
    shard: ResponseShard, items: Ints, means: Floats, residual_loadings: Floats, sign_loadings: Floats
) -> Floats:
    """Return the factor scores of the shard's voters, each shrunk toward 0 by one pseudo-response."""
    signs = shard.signs[items]
    residuals = replace_entries(signs, signs.data - np.repeat(means, np.diff(signs.indptr)))
    indicators = replace_entries(signs).T
    residual_scores = residuals.T @ residual_loadings / (indicators @ residual_loadings**2 + 1 / len(items))
    sign_scores = signs.T @ sign_loadings / np.sqrt(indicators @ np.ones((len(items), 1)) + 1)
    return np.hstack([residual_scores, sign_scores])
