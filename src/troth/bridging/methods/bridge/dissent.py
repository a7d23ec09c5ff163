"""Distinguishes a brigade from a club, by the members who do not cast the cohort's vote.

A club is a group of real voters who favour their own items. Its members still judge each item, so some of
them dissent, most often where outsiders do. A brigade's accounts can skip a target, but do not oppose it.
Let p[t] be the outsiders' probabilities of a match, a pass and an opposite vote on item t. The models are

    club:     p[t], with the odds of a match multiplied by a ratio of at most `max_club_odds_ratio`
    brigade:  a pass with one probability on every item, and otherwise a match

In both, an estimated share of the cohort are outsiders who met the items by chance, and follow p[t].
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, xlog1py, xlogy

from troth.bridging.methods.bridge.config import BrigadeConfig
from troth.bridging.methods.bridge.exposure import (
    ITERATION_COUNT,
    MIN_TARGET_COUNT,
    Responses,
    compute_log_binomial,
)
from troth.core.arrays import Bools, Floats


class _CohortOutcomes(NamedTuple):
    """The members' responses on the tested items, of which each subset is a hypothesis."""

    matches: Floats  # (n_members, n_items): 1 for the cohort's prevailing vote, and else 0
    passes: Floats  # (n_members, n_items)
    responses: Floats  # (n_members, n_items): 1 for a match, a pass or an opposite vote
    match_rates: Floats  # (n_items,): the outsiders' probability of a match
    pass_rates: Floats  # (n_items,): their probability of a pass


def is_unanimous(responses: Responses, target_signs: Floats, is_member: Bools, config: BrigadeConfig) -> bool:
    """Return whether the club model is rejected for the cohort `is_member`, of shape (n_voters,)."""
    return bool(
        np.count_nonzero(target_signs) >= MIN_TARGET_COUNT
        and compute_unanimity_evidence(responses, target_signs, is_member, config) > config.min_evidence
    )


def compute_unanimity_evidence(
    responses: Responses, target_signs: Floats, is_member: Bools, config: BrigadeConfig
) -> float:
    """Return the log-likelihood ratio of the brigade model to the club model, in nats.

    `target_signs` has the cohort's vote on each item of `responses`, or 0 if the item is not tested. Accounts
    can also share items on which their votes vary. So the ratio is maximised over the j items with the least
    dissent, for j >= MIN_TARGET_COUNT, less log(C(n, j) * (1 + n - j)^2) for their selection from n items.
    That is a weighted Bonferroni correction, whose weights have a finite sum over j.
    """
    outcomes = _tabulate_outcomes(responses, target_signs, is_member)
    mismatch_counts = (outcomes.responses - outcomes.matches).sum(axis=0)
    club_mismatch_rates = expit(-logit(outcomes.match_rates) - np.log(config.max_club_odds_ratio))
    relative_dissent = (mismatch_counts + 1) / (outcomes.responses.sum(axis=0) * club_mismatch_rates + 1)
    subset_sizes = np.arange(MIN_TARGET_COUNT, len(relative_dissent) + 1)
    subsets = (relative_dissent.argsort(kind="stable").argsort()[:, None] < subset_sizes).astype(float)
    log_ratios = _fit_brigade_model(outcomes, subsets, config) - _fit_club_model(outcomes, subsets, config)
    item_count = len(target_signs)
    log_choices = compute_log_binomial(item_count, subset_sizes) + 2 * np.log1p(item_count - subset_sizes)
    return float((log_ratios - log_choices).max())


def _tabulate_outcomes(responses: Responses, target_signs: Floats, is_member: Bools) -> _CohortOutcomes:
    """Return the outcomes on the items whose sign is not 0.

    The outsiders' rates include one pseudo-response. Half of it is a match, and the rest is divided between a
    pass and an opposite vote as all mismatches are, since a forum may lack either kind.
    """
    # The outcome codes are 0 for an opposite vote, 1 for a pass and 2 for a match.
    codes = (responses.signs * target_signs[responses.columns]).astype(int) + 1
    is_tested = target_signs != 0
    is_from_member = is_member[responses.voters]
    member_indices = (np.cumsum(is_member) - 1)[responses.voters[is_from_member]]
    indicators = np.zeros((3, is_member.sum(), len(target_signs)))
    indicators[codes[is_from_member], member_indices, responses.columns[is_from_member]] = 1
    indicators = indicators[:, :, is_tested]

    cells = codes * len(target_signs) + responses.columns
    counts = np.bincount(cells, minlength=3 * len(target_signs)).reshape(3, -1)[:, is_tested]
    _, pass_counts, match_counts = outsider_counts = counts - indicators.sum(axis=1)
    pass_share = counts[1].sum() / max(counts[:2].sum(), 1)
    totals = outsider_counts.sum(axis=0) + 1
    return _CohortOutcomes(
        matches=indicators[2],
        passes=indicators[1],
        responses=indicators.sum(axis=0),
        match_rates=(match_counts + 1 / 2) / totals,
        pass_rates=(pass_counts + pass_share / 2) / totals,
    )


def _fit_brigade_model(outcomes: _CohortOutcomes, subsets: Floats, config: BrigadeConfig) -> Floats:
    """Return the model's log-likelihood ratio to a cohort of outsiders, for each column of `subsets`."""
    match_counts = outcomes.matches @ subsets
    pass_counts = outcomes.passes @ subsets
    has_opposite_vote = outcomes.responses @ subsets > match_counts + pass_counts
    outsider_log_likelihoods = (
        xlogy(outcomes.matches, outcomes.match_rates) + xlogy(outcomes.passes, outcomes.pass_rates)
    ) @ subsets

    def fit_log_ratios(weights: Floats) -> Floats:
        pass_sums = (weights * pass_counts).sum(axis=0)
        response_sums = (weights * (match_counts + pass_counts)).sum(axis=0)
        pass_rates = np.minimum(pass_sums / (response_sums + 1), 1 - config.participation)
        log_likelihoods = xlog1py(match_counts, -pass_rates) + xlogy(pass_counts, pass_rates)
        return np.where(has_opposite_vote, -np.inf, log_likelihoods - outsider_log_likelihoods)

    return _fit_outsider_mixture(fit_log_ratios, match_counts.shape)


def _fit_club_model(outcomes: _CohortOutcomes, subsets: Floats, config: BrigadeConfig) -> Floats:
    """Return the model's log-likelihood ratio to a cohort of outsiders, for each column of `subsets`."""
    match_counts = outcomes.matches @ subsets
    rates = outcomes.match_rates[:, None]
    odds_ratios = np.full(subsets.shape[1], float(config.max_club_odds_ratio))

    def fit_log_ratios(weights: Floats) -> Floats:
        # One step of iterative scaling, toward the ratio at which the expected mismatches are the observed.
        response_sums = outcomes.responses.T @ weights * subsets
        expected_sums = (response_sums * (1 - rates) / (1 - rates + odds_ratios * rates)).sum(axis=0)
        observed_sums = response_sums.sum(axis=0) - (weights * match_counts).sum(axis=0)
        scale_factors = expected_sums / np.maximum(observed_sums, 1e-9)
        odds_ratios[:] = np.clip(odds_ratios * scale_factors, 1, config.max_club_odds_ratio)
        log_normalizers = np.log(1 - rates + odds_ratios * rates) * subsets
        log_ratios: Floats = match_counts * np.log(odds_ratios) - outcomes.responses @ log_normalizers
        return log_ratios

    return _fit_outsider_mixture(fit_log_ratios, match_counts.shape)


def _fit_outsider_mixture(fit_log_ratios: Callable[[Floats], Floats], shape: tuple[int, ...]) -> Floats:
    """Return the log-likelihood ratio of a mixture of a model and outsiders, by expectation-maximisation.

    `fit_log_ratios` takes each member's probability of following the model, updates the model, and returns
    its log-likelihood ratios to an outsider. Both arrays have `shape`, which is (n_members, n_subsets).
    """
    weights = np.ones(shape)
    for _ in range(ITERATION_COUNT):
        model_shares = (weights.sum(axis=0) + 1 / 2) / (len(weights) + 1)
        log_odds = logit(model_shares) + fit_log_ratios(weights)
        weights = expit(log_odds)
    log_ratios: Floats = (np.logaddexp(0, log_odds) + np.log1p(-model_shares)).sum(axis=0)
    return log_ratios
