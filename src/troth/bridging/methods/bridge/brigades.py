"""Detects brigades, and removes their votes on their targets before camps are sought.

A brigade is a cohort (see `exposure.py`) whose votes on at least three items differ from those of voters with
similar opinions (`brigade_evidence.py`), and have too little dissent for a club (`dissent.py`).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from troth.bridging.hashing import Hashes
from troth.bridging.methods.bridge.brigade_evidence import compute_prevailing_signs, is_coordinated
from troth.bridging.methods.bridge.config import BrigadeConfig
from troth.bridging.methods.bridge.dissent import is_unanimous
from troth.bridging.methods.bridge.exposure import (
    ITERATION_COUNT,
    ResponseNetwork,
    Responses,
    compute_cohort_margins,
)
from troth.bridging.methods.bridge.item_pairs import propose_target_sets
from troth.bridging.votes import VoteNetwork, VoteShard
from troth.core.arrays import Bools, Floats, Ints, compute_group_offsets


class _Brigade(NamedTuple):
    accounts: Ints  # voter indices
    targets: Ints  # item indices


@dataclass(frozen=True)
class BrigadeDetection:
    """The brigades, which are numbered from 1, and the votes that remain without theirs."""

    retained_votes: VoteNetwork  # has the same voters, items and passes as the input
    target_items: Ints  # (n_targets,): item indices; an item is listed once for each brigade that targets it
    target_brigades: Ints  # (n_targets,): the brigade of each of those entries
    voter_brigades: Ints  # (n_voters,): each voter's first brigade, or 0
    voter_weights: Floats  # (n_voters,): the share of each voter's votes that are retained


def detect_brigades(
    votes: VoteNetwork, item_hashes: Hashes, config: BrigadeConfig
) -> BrigadeDetection | None:
    """Return the brigades, or None if there are none."""
    network = ResponseNetwork(votes, item_hashes)
    voter_brigades = np.zeros(len(votes.voter_ids), np.int64)
    brigades: list[_Brigade] = []
    for targets in propose_target_sets(network, config):
        responses = network.select_responses(targets)
        is_member = _mark_cohort(network, targets, responses, config)
        # Several proposals can lead to one brigade, so only accounts that are in none yet are counted.
        if (is_member & (voter_brigades == 0)).sum() < config.min_account_count:
            continue
        brigade = _test_cohort(network, targets, responses, is_member, config)
        if brigade is not None:
            new_accounts = brigade.accounts[voter_brigades[brigade.accounts] == 0]
            if len(new_accounts) >= config.min_account_count:
                brigades.append(brigade)
                voter_brigades[new_accounts] = len(brigades)
    if not brigades:
        return None

    retained_votes = replace(votes, shards=votes.shards.map(_remove_brigade_votes, brigades))
    vote_counts = votes.voter_totals.vote_counts
    removed_counts = vote_counts - retained_votes.voter_totals.vote_counts
    target_counts = [len(brigade.targets) for brigade in brigades]
    return BrigadeDetection(
        retained_votes,
        target_items=np.concatenate([brigade.targets for brigade in brigades]),
        target_brigades=np.repeat(np.arange(len(brigades)) + 1, target_counts),
        voter_brigades=voter_brigades,
        voter_weights=1 - removed_counts / np.maximum(vote_counts, 1),
    )


def _mark_cohort(network: ResponseNetwork, items: Ints, responses: Responses, config: BrigadeConfig) -> Bools:
    """Return a mask of the cohort of `items`, of shape (n_voters,). `responses` are those on `items`."""
    voter_count = len(network.voter_counts)
    log_ratios = network.compute_log_ratios(responses.voters, items[responses.columns], config.participation)
    log_ratio_sums = np.bincount(responses.voters, log_ratios, voter_count).astype(float)
    response_counts = np.bincount(responses.voters, minlength=voter_count).astype(float)
    return compute_cohort_margins(log_ratio_sums, response_counts, len(items), config) > 0


def _estimate_account_probabilities(
    network: ResponseNetwork,
    items: Ints,
    responses: Responses,
    target_signs: Floats,
    is_member: Bools,
    config: BrigadeConfig,
) -> Floats:
    """Return each voter's probability of being an account of the brigade, by expectation-maximisation.

    Exposure alone cannot identify a very active account, so the likelihood is that of casting the brigade's
    votes. The prior is estimated for each doubling of activity, so a brigade of new accounts casts no
    suspicion on established voters. An account must have cast the brigade's vote on most targets.
    """
    voter_count = len(is_member)
    is_match = responses.signs * target_signs[responses.columns] > 0
    voters = responses.voters[is_match]
    columns = responses.columns[is_match]
    target_count = np.count_nonzero(target_signs)
    match_counts = np.bincount(voters, minlength=voter_count)
    response_counts = np.bincount(responses.voters, target_signs[responses.columns] != 0, voter_count)
    is_eligible = (2 * match_counts > target_count) & (match_counts >= config.participation * response_counts)
    strata = np.frexp(network.voter_counts)[1]
    probabilities = (is_member & is_eligible).astype(float)
    for _ in range(ITERATION_COUNT):
        # The other voters' responses, plus one pseudo-response, match at the highest rate under the null.
        other_counts = np.bincount(responses.columns, 1 - probabilities[responses.voters], len(items)) + 1
        match_rates = (np.bincount(columns, 1 - probabilities[voters], len(items)) + 0.5) / other_counts
        match_rates = expit(logit(match_rates) + np.log(config.interest_ratio))
        match_shares = match_rates * other_counts / (network.item_counts[items] + 1)
        participation = (probabilities @ match_counts + 1) / (probabilities.sum() * target_count + 2)
        log_ratios = network.compute_log_ratios(voters, items[columns], participation, match_shares[columns])
        absence_log_ratios = (target_count - match_counts) * np.log1p(-participation)
        priors = (np.bincount(strata, probabilities) + probabilities.mean()) / (np.bincount(strata) + 1)
        log_odds = logit(priors)[strata] + np.bincount(voters, log_ratios, voter_count) + absence_log_ratios
        probabilities = expit(log_odds) * is_eligible
    return probabilities


def _test_cohort(
    network: ResponseNetwork, items: Ints, responses: Responses, is_member: Bools, config: BrigadeConfig
) -> _Brigade | None:
    """Return the brigade that the cohort `is_member` reveals, or None. `responses` are those on `items`.

    A proposal has a limited size, and can omit a target. So the regressions also include every other item on
    which most of the cohort voted unexpectedly. The targets are those, and the items with a prevailing sign.
    """
    if not is_unanimous(responses, compute_prevailing_signs(responses, is_member, config), is_member, config):
        return None
    common_items = np.flatnonzero(2 * network.count_responses_per_item(is_member) > is_member.sum())
    common = network.select_responses(common_items, is_member)
    log_ratios = network.compute_log_ratios(common.voters, common_items[common.columns], config.participation)
    is_unexpected = (log_ratios > np.log(config.interest_ratio)) & (common.signs != 0)
    unexpected_items = common_items[2 * np.bincount(common.columns, is_unexpected) > is_member.sum()]

    items = np.union1d(items, unexpected_items)
    responses = network.select_responses(items)
    target_signs = compute_prevailing_signs(responses, is_member, config)
    if not is_coordinated(network, items, responses, target_signs, is_member, len(common_items), config):
        return None
    probabilities = _estimate_account_probabilities(
        network, items, responses, target_signs, is_member, config
    )
    return _Brigade(
        np.flatnonzero(probabilities > 0.5), np.union1d(items[target_signs != 0], unexpected_items)
    )


def _remove_brigade_votes(shard: VoteShard, brigades: list[_Brigade]) -> VoteShard:
    """Return the shard without the votes of each brigade's accounts on its targets."""
    is_retained = np.ones(len(shard.vote_values), bool)
    for accounts, targets in brigades:
        is_account = np.isin(np.arange(shard.voter_count) + shard.voter_offset, accounts)
        for item in targets:
            item_votes = slice(shard.item_offsets[item], shard.item_offsets[item + 1])
            is_retained[item_votes] &= ~is_account[shard.voter_indices[item_votes]]
    return replace(
        shard,
        item_offsets=compute_group_offsets(shard.item_indices[is_retained], shard.item_count),
        voter_indices=shard.voter_indices[is_retained],
        vote_values=shard.vote_values[is_retained],
        forecasts=None if shard.forecasts is None else shard.forecasts[is_retained],
    )
