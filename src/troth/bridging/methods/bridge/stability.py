"""Measures how much of a ranking is unchanged in a random subsample of the voters."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from troth.bridging.fit import RankSettings, VoteFit
from troth.bridging.hashing import Hashes, compute_voter_hashes, hash_to_uniform
from troth.bridging.methods.bridge.approval import ItemEstimates
from troth.bridging.methods.bridge.config import BridgeConfig, StabilityConfig
from troth.bridging.methods.bridge.partition import VoterPartition
from troth.bridging.methods.bridge.statuses import SignCounts, compute_required_lead
from troth.bridging.summary import StabilitySummary
from troth.bridging.votes import VoteNetwork
from troth.core.arrays import Bools, Floats, Ints
from troth.core.progress import report_progress

_TOP_ITEM_COUNT = 10  # defines the summary's `top_ten`


def approximate_stability(
    fit: VoteFit,
    camps: VoterPartition,
    is_required: Bools,
    estimates: ItemEstimates,
    item_hashes: Hashes,
    config: BridgeConfig,
) -> tuple[StabilitySummary, Floats]:
    """Approximate the stability with the camps held fixed, without a pass over the votes.

    Return the summary, and each item's probability of keeping its status. The stability of the camps is the
    voters' mean probability of belonging to their assigned camp.
    `is_required` marks the camps that a status needs, with a row for each item or one for all.
    """
    counts = SignCounts.from_totals(
        camps.totals, 0.0 if camps.ignored is None else camps.ignored.cautious_counts
    )
    status_stability = _approximate_status_stability(fit, counts, is_required, config)
    top_stability = _simulate_top_stability(fit, estimates.score_variance, item_hashes, config.stability)
    camp_stability = camps.membership.max(axis=1).sum() / camps.membership.sum()
    return _summarize_stability(0, camp_stability, top_stability, status_stability), status_stability


def resample_stability(
    fit: VoteFit,
    fit_votes: Callable[[VoteNetwork, RankSettings], VoteFit],
    votes: VoteNetwork,
    settings: RankSettings,
    item_hashes: Hashes,
    config: StabilityConfig,
) -> tuple[StabilitySummary, Floats]:
    """Measure the stability by calling `fit_votes` on subsamples of the voters, so the camps can change too.

    Return the summary, and the share of the subsamples in which each item keeps its status.
    """
    assert fit.status is not None and fit.voter_camps is not None
    resample_count = settings.resample_count
    voter_hashes = compute_voter_hashes(votes, item_hashes)
    all_items = np.ones(len(item_hashes), bool)
    top_items = _select_top_items(fit.score, item_hashes, _TOP_ITEM_COUNT)
    # The most active assigned voter is in every subsample, so that even the smallest one has a counted vote.
    most_active_voter = np.where(fit.voter_camps > 0, votes.voter_totals.vote_counts, 0).argmax()

    camp_agreement_sum = 0.0
    top_overlap_sum = 0.0
    same_status_counts = np.zeros(len(item_hashes))
    for resample_index in range(resample_count):
        report_progress("Resampling", resample_index, resample_count)
        voter_mask = hash_to_uniform(voter_hashes, resample_index + 1) < config.subsample_share
        voter_mask[most_active_voter] = True
        refit = fit_votes(
            votes.select_subnetwork(voter_mask, all_items),
            replace(settings.select_voters(voter_mask), resample_count=0),
        )
        assert refit.status is not None and refit.voter_camps is not None
        camp_agreement_sum += _compute_camp_agreement(fit.voter_camps[voter_mask], refit.voter_camps)
        refit_top_items = _select_top_items(refit.score, item_hashes, _TOP_ITEM_COUNT)
        top_overlap_sum += np.isin(top_items, refit_top_items).mean()
        same_status_counts += (refit.status == fit.status).to_numpy()

    status_stability = same_status_counts / resample_count
    summary = _summarize_stability(
        resample_count,
        camp_agreement_sum / resample_count,
        top_overlap_sum / resample_count,
        status_stability,
    )
    return summary, status_stability


def _approximate_status_stability(
    fit: VoteFit, counts: SignCounts, is_required: Bools, config: BridgeConfig
) -> Floats:
    """Return each item's probability of keeping its status, if each vote is retained with probability q.

    A camp's lead (up votes - down votes) among n votes is then approximately normal, with mean q * lead and
    variance q (1 - q) n. The camps' sign tests are independent.
    """
    assert fit.status is not None
    share = config.stability.subsample_share
    vote_counts = (counts.up_counts + counts.down_counts).T  # (n_camps, n_items)
    expected_leads = share * (counts.up_counts - counts.down_counts).T
    required_leads = compute_required_lead(share * vote_counts, config.statuses)
    lead_deviations = np.sqrt(share * (1 - share) * vote_counts) + 1e-9
    for_probabilities = ndtr((expected_leads - required_leads - 1e-6) / lead_deviations)
    against_probabilities = ndtr((-expected_leads - required_leads - 1e-6) / lead_deviations)

    status_probabilities = {
        "supported": for_probabilities.prod(axis=0, where=is_required.T),
        "rejected": against_probabilities.prod(axis=0, where=is_required.T),
        # By inclusion-exclusion: 1 - P(no camp is for) - P(no camp is against) + P(no camp is either).
        "divisive": 1
        - (1 - for_probabilities).prod(axis=0)
        - (1 - against_probabilities).prod(axis=0)
        + (1 - for_probabilities - against_probabilities).prod(axis=0),
    }
    # An item that passes the sign tests and is still undecided fails another rule, and is likely to again.
    undecided_probability = np.maximum(1 - sum(status_probabilities.values()), 0.5)
    has_status = [(fit.status == status).to_numpy() for status in status_probabilities]
    stability: Floats = np.select(has_status, list(status_probabilities.values()), undecided_probability)
    return stability.clip(0, 1)


def _simulate_top_stability(
    fit: VoteFit, score_variance: Floats, item_hashes: Hashes, config: StabilityConfig
) -> float:
    """Return the expected share of the top ten that stays there, with normal noise added to the scores.

    In a subsample with share q, a score differs from its full-sample value with (1 - q) / q of its variance.
    """
    share = config.subsample_share
    contenders = _select_top_items(fit.score, item_hashes, config.draw_count)
    deviations = np.sqrt(score_variance[contenders] * (1 - share) / share)
    if fit.contested:
        deviations = deviations / 2  # the scores were halved
    noise = np.random.default_rng(0).normal(size=(config.draw_count, len(contenders)))
    simulated_scores = fit.score[contenders] + deviations * noise
    simulated_top = np.argsort(-simulated_scores, axis=1)[:, :_TOP_ITEM_COUNT]
    return float((simulated_top < _TOP_ITEM_COUNT).mean())


def _compute_camp_agreement(original_camps: Ints, refit_camps: Ints) -> float:
    """Return the share of assigned voters who keep their camp, under the best matching of camp numbers."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and rarely needed

    contingency = np.zeros((original_camps.max() + 1, refit_camps.max() + 1))
    np.add.at(contingency, (original_camps, refit_camps), 1)
    camp_overlaps = contingency[1:, 1:]
    matched_count = camp_overlaps[linear_sum_assignment(camp_overlaps, maximize=True)].sum()
    return float(matched_count / contingency[1:].sum())


def _select_top_items(score: Floats, item_hashes: Hashes, max_count: int) -> Ints:
    """Return the indices of up to `max_count` items, highest score first. The hashes break ties."""
    score = score.round(9)
    item_count = min(max_count, len(score))
    candidates = np.flatnonzero(score >= np.partition(score, -item_count)[-item_count])
    return candidates[np.lexsort((item_hashes[candidates], -score[candidates]))[:item_count]]


def _summarize_stability(
    resample_count: int, camp_stability: float, top_stability: float, status_stability: Floats
) -> StabilitySummary:
    return {
        "resamples": resample_count,
        "camps": round(float(camp_stability), 3),
        "top_ten": round(float(top_stability), 3),
        "statuses": round(float(status_stability.mean()), 3),
    }
