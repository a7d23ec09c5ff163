"""Finds the camps of each part of a forum, and discounts the adversarial ones."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from troth.bridging.camps import MIN_CAMP_SIZE
from troth.bridging.fit import RankSettings
from troth.bridging.hashing import Hashes
from troth.bridging.methods.bridge.adversaries import AdversaryAssessment
from troth.bridging.methods.bridge.config import BridgeConfig
from troth.bridging.methods.bridge.history import assess_with_history
from troth.bridging.methods.bridge.implicit_feedback import DislikeEstimator
from troth.bridging.methods.bridge.membership import MembershipFit, fit_membership
from troth.bridging.methods.bridge.objections import assign_voter_classes, merge_confused_classes
from troth.bridging.methods.bridge.partition import VoterPartition, compute_camp_order
from troth.bridging.methods.bridge.parts import find_forum_parts
from troth.bridging.votes import VoteNetwork
from troth.core.arrays import Bools, Floats, Ints
from troth.core.convergence import Convergence


class CampSearch(NamedTuple):
    """The camps of a forum, with statistics of their recorded votes, and the assessment of adversaries."""

    camps: VoterPartition
    camp_parts: Ints  # (n_camps,): the index of each camp's part of the forum
    is_contested_camp: Bools  # (n_camps,)
    honest_probabilities: Floats  # (n_voters,): of not belonging to an adversarial class
    voter_classes: Ints  # (n_voters,): the number of the class if it can withhold a status, and else 0
    is_ambiguous: bool  # whether the ranking is contested
    is_confirmed: bool  # whether the assessment holds without the previous ranking
    convergence: Convergence


def search_camps(
    estimator: DislikeEstimator, item_hashes: Hashes, settings: RankSettings, config: BridgeConfig
) -> CampSearch:
    """Search each part of `estimator.votes` separately, unless the user gave the groups."""
    votes = estimator.votes
    voter_masks = []
    if settings.voter_groups is None:
        # A part must be able to hold two camps of the least size.
        voter_count = np.count_nonzero(votes.voter_totals.vote_counts)
        min_size = 2 * max(config.merging.min_camp_share * voter_count, MIN_CAMP_SIZE)
        voter_masks = find_forum_parts(votes, item_hashes, min_size)
    if len(voter_masks) < 2:
        return _search_part(estimator, item_hashes, settings, config)

    all_items = np.ones(len(item_hashes), bool)
    searches = [
        _search_part(
            replace(estimator, votes=votes.select_subnetwork(voter_mask, all_items)),
            item_hashes,
            settings.select_voters(voter_mask),
            config,
        )
        for voter_mask in voter_masks
    ]
    camp_parts = np.repeat(np.arange(len(searches)), [search.camps.camp_count for search in searches])
    membership = np.zeros((len(votes.voter_ids), len(camp_parts)))
    honest_probabilities = np.ones(len(membership))
    voter_classes = np.zeros(len(membership), np.int8)
    for part, (voter_mask, search) in enumerate(zip(voter_masks, searches, strict=True)):
        membership[np.ix_(voter_mask, camp_parts == part)] = search.camps.membership
        honest_probabilities[voter_mask] = search.honest_probabilities
        voter_classes[voter_mask] = (search.voter_classes + voter_classes.max()) * (search.voter_classes > 0)
    order = compute_camp_order(membership, settings.previous_model)
    return CampSearch(
        VoterPartition.from_membership(votes, item_hashes, membership[:, order], config),
        camp_parts[order],
        np.concatenate([search.is_contested_camp for search in searches])[order],
        honest_probabilities,
        voter_classes,
        is_ambiguous=any(search.is_ambiguous for search in searches),
        is_confirmed=all(search.is_confirmed for search in searches),
        convergence=Convergence(
            sum(search.convergence.iteration_count for search in searches),
            all(search.convergence.converged for search in searches),
        ),
    )


def _search_part(
    estimator: DislikeEstimator, item_hashes: Hashes, settings: RankSettings, config: BridgeConfig
) -> CampSearch:
    """Partition the voters into classes. Those that are not removed as adversarial are the camps.

    Nobody is discounted if the user vouches for the voters. The evidence is the recorded votes alone.
    """
    votes = estimator.votes
    fit = _partition_voters(estimator, item_hashes, settings, config)
    classes = VoterPartition.from_membership(votes, item_hashes, fit.membership, config)
    if settings.voter_groups is None and not settings.verified:
        assessment, is_confirmed = assess_with_history(votes, classes, settings, config)
    else:
        no_classes = np.zeros(classes.camp_count, bool)
        assessment = AdversaryAssessment(no_classes, no_classes, is_ambiguous=False)
        is_confirmed = True
    camps, is_contested_camp = _remove_adversaries(votes, item_hashes, classes, assessment, settings, config)
    class_membership = merge_confused_classes(fit.class_membership, votes.voter_totals.vote_counts)
    return CampSearch(
        camps,
        np.zeros(camps.camp_count, np.int64),
        is_contested_camp,
        1 - classes.membership @ (assessment.is_removed | assessment.is_contested),
        assign_voter_classes(class_membership, camps.voter_camps, config.merging.min_camp_share),
        assessment.is_ambiguous,
        is_confirmed,
        fit.convergence,
    )


def _partition_voters(
    estimator: DislikeEstimator, item_hashes: Hashes, settings: RankSettings, config: BridgeConfig
) -> MembershipFit:
    """Return the user's groups if there are any, and otherwise the camps of the mixture model."""
    if settings.voter_groups is not None:
        # One-hot rows, without the column of group 0, which means no group.
        membership: Floats = np.eye(settings.voter_groups.max() + 1)[:, 1:][settings.voter_groups]
        return MembershipFit(membership, np.zeros((len(membership), 1)), Convergence())
    search = fit_membership(estimator, item_hashes, settings.stopping, config)
    camp_order = compute_camp_order(search.membership, settings.previous_model)
    return search._replace(membership=search.membership[:, camp_order])


def _remove_adversaries(
    votes: VoteNetwork,
    item_hashes: Hashes,
    classes: VoterPartition,
    assessment: AdversaryAssessment,
    settings: RankSettings,
    config: BridgeConfig,
) -> tuple[VoterPartition, Bools]:
    """Return the camps that remain without the removed classes, and a mask of the contested camps."""
    if not assessment.is_removed.any():
        return classes, assessment.is_contested
    remaining = np.flatnonzero(~assessment.is_removed)
    remaining = remaining[compute_camp_order(classes.membership[:, remaining], settings.previous_model)]
    camps = VoterPartition.from_membership(votes, item_hashes, classes.membership[:, remaining], config)
    if assessment.is_ambiguous:
        return camps, assessment.is_contested[remaining]
    camps = _refit_without_adversaries(votes, item_hashes, camps, settings, config)
    return camps, np.zeros(camps.camp_count, bool)


def _refit_without_adversaries(
    votes: VoteNetwork,
    item_hashes: Hashes,
    camps: VoterPartition,
    settings: RankSettings,
    config: BridgeConfig,
) -> VoterPartition:
    """Search for camps again among the voters in `camps`, since an attack can hide a division among them.

    Return the new camps if there are more of them and none is adversarial or ambiguous, or else `camps`.
    """
    voter_mask = camps.voter_camps > 0
    remaining_votes = votes.select_subnetwork(voter_mask, np.ones(len(item_hashes), bool))
    estimator = DislikeEstimator(remaining_votes, settings.down_rate, config.implicit_feedback)
    refit = fit_membership(estimator, item_hashes, settings.stopping, config)
    camp_count = refit.membership.shape[1]
    if camp_count <= camps.camp_count:
        return camps

    membership = np.zeros((len(voter_mask), camp_count))
    membership[voter_mask] = refit.membership
    membership = membership[:, compute_camp_order(membership, settings.previous_model)]
    new_camps = VoterPartition.from_membership(votes, item_hashes, membership, config)
    assessment, _ = assess_with_history(votes, new_camps, settings, config)
    return camps if assessment.is_ambiguous or assessment.is_removed.any() else new_camps
