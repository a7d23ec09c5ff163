"""Uses the most certain items of a previous ranking as anchors, and selects those of the next ranking."""

import numpy as np

from troth.base.model import AlignedModel
from troth.bridging.fit import RankSettings, VoteFit
from troth.bridging.methods.bridge.adversaries import (
    AdversaryAssessment,
    ClassProfiles,
    assess_adversaries,
    compute_anchor_log_odds,
)
from troth.bridging.methods.bridge.config import AdversaryConfig, BridgeConfig
from troth.bridging.methods.bridge.parameters import AnchorHistory, BridgeParams
from troth.bridging.methods.bridge.partition import VoterPartition
from troth.bridging.parameters import get_ranking_arrays
from troth.bridging.votes import VoteNetwork
from troth.core.arrays import Bools, Floats, Ints


def assess_with_history(
    votes: VoteNetwork, classes: VoterPartition, settings: RankSettings, config: BridgeConfig
) -> tuple[AdversaryAssessment, bool]:
    """Assess the classes from the votes, the user's anchors and the previous ranking.

    Also return whether the assessment is confirmed: it is unambiguous, and the current votes and anchors
    remove the same classes, unambiguously, without the previous ranking.
    """
    profiles = ClassProfiles.from_partition(votes, classes, config)
    zero_log_odds = np.zeros(classes.camp_count)
    anchor_log_odds: Floats = zero_log_odds
    if settings.anchors is not None:
        anchor_log_odds = compute_anchor_log_odds(profiles, settings.anchors, config.adversaries)
    without_history = assess_adversaries(profiles, anchor_log_odds, zero_log_odds, config.adversaries)
    if settings.previous_model is None:
        return without_history, not without_history.is_ambiguous

    history_log_odds = _compute_history_log_odds(votes, classes, profiles, settings.previous_model, config)
    assessment = assess_adversaries(profiles, anchor_log_odds, history_log_odds, config.adversaries)
    is_confirmed = (
        not assessment.is_ambiguous
        and not without_history.is_ambiguous
        and np.array_equal(assessment.is_removed, without_history.is_removed)
    )
    return assessment, is_confirmed


def build_anchor_history(
    fit: VoteFit,
    votes: VoteNetwork,
    is_confirmed: bool,
    previous_model: AlignedModel | None,
    config: AdversaryConfig,
) -> AnchorHistory:
    """Return the anchors for the next ranking.

    Only a confirmed ranking selects new anchors. Any other passes on those that it received. So no ranking
    is evidence for itself, and an early error loses weight as the number of votes grows.
    """
    if is_confirmed:
        assert fit.low is not None and fit.high is not None and fit.voter_camps is not None
        anchors = _select_anchor_items(fit.low, fit.high, config.anchor_count)
        return AnchorHistory(anchors, votes.vote_count, int(fit.voter_camps.max()))
    if previous_model is None:
        return AnchorHistory(np.zeros(len(votes.item_ids), np.int8), vote_count=0, camp_count=0)
    return BridgeParams.from_model(previous_model).history


def _compute_history_log_odds(
    votes: VoteNetwork,
    classes: VoterPartition,
    profiles: ClassProfiles,
    previous_model: AlignedModel,
    config: BridgeConfig,
) -> Floats:
    """Return the log-odds that each class is adversarial, according to the previous ranking's anchors.

    They are weighted by the share of the current votes that the ranking which selected those anchors had.
    """
    history = BridgeParams.from_model(previous_model).history
    log_odds = compute_anchor_log_odds(profiles, history.anchors.astype(float), config.adversaries)
    log_odds *= min(1.0, history.vote_count / votes.vote_count)
    is_returning = get_ranking_arrays(previous_model).voter_camps > 0
    returning_shares = is_returning @ classes.membership / (classes.membership.sum(axis=0) + 1e-9)
    return _clip_history_log_odds(log_odds, returning_shares, history.camp_count > 1, config)


def _clip_history_log_odds(
    log_odds: Floats, returning_shares: Floats, had_multiple_camps: bool, config: BridgeConfig
) -> Floats:
    """Cap the adversarial log-odds that the previous ranking gives each class.

    `returning_shares` is the share of each class's voters that the previous ranking counted. That ranking was
    uncontested with those voters, so an established class is capped below `contest_log_odds`. A new class is
    capped below `remove_log_odds` unless `had_multiple_camps`, since one camp's top items may be partisan.
    """
    contest_log_odds = config.adversaries.contest_log_odds
    remove_log_odds = config.adversaries.remove_log_odds
    # A class is new if most of its voters are, relative to the class with the most returning voters.
    is_new_class = 2 * returning_shares < returning_shares.max()
    new_class_cap = np.inf if had_multiple_camps else (contest_log_odds + remove_log_odds) / 2
    return np.minimum(log_odds, np.where(is_new_class, new_class_cap, contest_log_odds / 2))


def _select_anchor_items(low: Floats, high: Floats, anchor_count: int) -> Ints:
    """Return 1 for the items most certainly above the median score, -1 for those below it, and else 0.

    `low` and `high` are the score intervals. Certainty is the distance from the median to the middle half of
    an interval. Each end has up to `anchor_count` items, or more if there are ties.
    """
    inner_low = (3 * low + high) / 4
    inner_high = (low + 3 * high) / 4
    median_score = np.median(inner_low + inner_high) / 2
    anchor_count = min(anchor_count, len(low))

    def mark_largest_margins(margins: Floats) -> Bools:
        min_margin = float(np.partition(margins, -anchor_count)[-anchor_count])
        return (margins > 0) & (margins >= min_margin)

    is_good = mark_largest_margins(inner_low - median_score)
    is_bad = mark_largest_margins(median_score - inner_high)
    return is_good.astype(np.int8) - is_bad.astype(np.int8)
