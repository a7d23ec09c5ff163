"""Scores items with the voters held fixed. This is the last stage of a fit, and it also scores new items."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from troth.base.model import AlignedModel
from troth.bridging.camps import CampVoteTotals, compute_camp_totals
from troth.bridging.fit import RankSettings, VoteFit
from troth.bridging.methods.bridge.approval import (
    ItemEstimates,
    VoteStatistics,
    compute_vote_statistics,
    estimate_items,
)
from troth.bridging.methods.bridge.config import BridgeConfig, ScoringConfig
from troth.bridging.methods.bridge.implicit_feedback import (
    IgnoredDislikes,
    UnknownVisibility,
    estimate_ignored_dislikes,
)
from troth.bridging.methods.bridge.objections import ClassVotes, find_objections
from troth.bridging.methods.bridge.parameters import BridgeParams, ItemScoringParams
from troth.bridging.methods.bridge.parts import mark_item_camps, restrict_camp_weights
from troth.bridging.methods.bridge.statuses import (
    Quorum,
    SignCounts,
    StatusCode,
    compute_status_codes,
    format_status_codes,
    run_sign_tests,
)
from troth.bridging.methods.cold_start import sum_unknown_votes
from troth.bridging.parameters import get_ranking_arrays
from troth.bridging.votes import VoteNetwork
from troth.core.arrays import Bools, Floats, Ints
from troth.core.intervals import Z_95

_MIN_SUPPORTED_SCORE = 1e-3  # keeps a supported item strictly above all others in a contested ranking


class StatusTotals(NamedTuple):
    """The vote totals on which statuses are decided. The optional ones can only withhold a status."""

    unweighted: CampVoteTotals
    ignored: IgnoredDislikes | None  # the camps' ignored dislikes, unless the down rate is 1
    classes: ClassVotes
    is_item_camp: Bools  # the result of `mark_item_camps`
    weighted: CampVoteTotals | None = None  # after the discount of coordinated votes, if there are any
    objectors: CampVoteTotals | None = None  # one column, for the voters in `BridgeParams.is_objector`


def score_by_bridge(
    votes: VoteNetwork, settings: RankSettings, model: AlignedModel, config: BridgeConfig
) -> VoteFit:
    """Score the items in `votes` with the camps and parameters of a fitted model."""
    params = BridgeParams.from_model(model)
    ranking_arrays = get_ranking_arrays(model)
    scoring = params.scoring
    camp_count = len(scoring.camp_weights)
    voter_camps = ranking_arrays.voter_camps
    brigade_weights = params.brigade_weights.astype(float)

    camp_totals = compute_camp_totals(votes, voter_camps, camp_count)
    is_item_camp = mark_item_camps(camp_totals.vote_counts, scoring.camp_parts)
    ignored = None
    dislike_limits: tuple[Floats, ...] = ()
    if scoring.camp_baselines is not None and params.activity is not None:
        is_fitted_item = model.get_known_mask("items")
        # The fit inferred the exposure only of its own items.
        visibility = UnknownVisibility(
            is_item_camp & ~is_fitted_item[:, None], scoring.camp_parts, (scoring.prior.mean + 1) / 2
        )
        ignored, dislike_limits = estimate_ignored_dislikes(
            votes,
            params.activity,
            voter_camps,
            camp_totals,
            scoring.camp_baselines,
            is_fitted_item,
            is_item_camp,
            visibility,
            config.implicit_feedback,
        )
    classes = ClassVotes.from_votes(votes, params.voter_classes, params.class_sizes)
    totals = StatusTotals(camp_totals, ignored, classes, is_item_camp)
    if (brigade_weights[voter_camps > 0] < 1).any():
        weighted_totals = compute_camp_totals(votes, voter_camps, camp_count, voter_weights=brigade_weights)
        totals = totals._replace(weighted=weighted_totals)
    if params.is_objector is not None:
        totals = totals._replace(objectors=compute_camp_totals(votes, params.is_objector.astype(np.int8), 1))

    known_statistics = compute_vote_statistics(votes, params.membership * brigade_weights[:, None])
    # The membership of a voter whom the fit did not see is the prior: the camps' shares.
    unknown_votes = sum_unknown_votes(votes, model, config.cold_start)
    unknown_counts = unknown_votes.vote_counts[:, None] * scoring.camp_shares
    statistics = VoteStatistics(
        known_statistics.vote_counts + unknown_counts,
        known_statistics.vote_sums + unknown_votes.vote_sums[:, None] * scoring.camp_shares,
        known_statistics.effective_counts + unknown_counts * scoring.camp_shares,
    )

    item_camp_weights = restrict_camp_weights(scoring.camp_weights, scoring.camp_parts, is_item_camp)

    def estimate_with_dislikes(dislike_counts: Floats | None) -> ItemEstimates:
        opinions = statistics if dislike_counts is None else statistics.add_down_votes(dislike_counts)
        return estimate_items(opinions, scoring.prior, item_camp_weights)

    estimates = estimate_with_dislikes(None if ignored is None else ignored.counts)
    is_known_voter = ranking_arrays.voter_vote_counts > 0
    discounted_votes = votes.count_votes_per_item(1 - params.voter_weights * is_known_voter)
    fit = score_items(votes.item_ids, scoring, estimates, totals, discounted_votes, config)

    # Where the visibility is unknown, the interval covers its whole range.
    for dislike_counts in dislike_limits:
        assert fit.status is not None and fit.low is not None and fit.high is not None
        is_supported = (fit.status == "supported").to_numpy()
        _, low, high = _compute_scores(
            scoring, estimate_with_dislikes(dislike_counts), is_item_camp, is_supported
        )
        fit = replace(fit, low=np.minimum(fit.low, low), high=np.maximum(fit.high, high))
    return fit


def score_items(
    item_ids: pl.Series,
    params: ItemScoringParams,
    estimates: ItemEstimates,
    totals: StatusTotals,
    discounted_votes: Floats,
    config: BridgeConfig,
) -> VoteFit:
    """Return a fit with every per-item result: scores from `estimates`, and statuses from `totals`."""
    counts = SignCounts.from_opinions(totals.unweighted, totals.ignored)
    status_codes = _decide_statuses(params, totals, config)
    dislikes_per_pass: Floats = np.zeros(len(item_ids))
    if totals.ignored is not None:
        viewed_counts = (totals.ignored.view_coverage * totals.ignored.counts).sum(axis=1)
        dislikes_per_pass = np.minimum(
            viewed_counts / np.maximum(totals.unweighted.pass_counts.sum(axis=1), 1), 1
        )
    # The down rate can be overestimated about twofold, so objections are tested at half of its odds.
    cautious_down_rate = params.down_rate / (2 - params.down_rate)
    opposed_items, objections = find_objections(
        status_codes, totals.classes, dislikes_per_pass, cautious_down_rate, item_ids, config.statuses
    )
    status_codes[opposed_items] = StatusCode.OBJECTION
    status, reason = format_status_codes(status_codes)
    score, low, high = _compute_scores(
        params, estimates, totals.is_item_camp, status_codes == StatusCode.SUPPORTED
    )
    has_votes = counts.up_counts + counts.down_counts + totals.unweighted.vote_counts > 0
    feed_camp_weight = config.scoring.feed_camp_weight
    return VoteFit(
        score=score,
        low=low,
        high=high,
        status=status,
        reason=reason,
        approval=np.where(has_votes, (counts.mean_votes + 1) / 2, np.nan),
        feed_scores=feed_camp_weight * estimates.mean_votes + (1 - feed_camp_weight) * score[:, None],
        discounted_votes=discounted_votes,
        item_polarity=estimates.mean_votes @ params.polarity_map[:-1] + params.polarity_map[-1],
        camp_totals=totals.unweighted,
        contested=params.is_contested,
        tables={"objections": objections},
    )


def compute_shortfall_weights(
    camp_weights: Floats, camp_parts: Ints, down_rate: float, config: ScoringConfig
) -> Floats:
    """Return the share of each camp's shortfall from the weighted mean that can be subtracted from a score.

    It is proportional to the camp's weight within its part of the forum. It triples as `down_rate` falls to
    0, since an error in an item's exposure moves the camps' mean votes together, and leaves their difference.
    """
    max_weights = (camp_weights * (camp_parts[:, None] == camp_parts)).max(axis=1)
    shortfall_weights: Floats = config.lowest_camp_weight * (3 - 2 * down_rate) * camp_weights / max_weights
    return shortfall_weights


def _decide_statuses(params: ItemScoringParams, totals: StatusTotals, config: BridgeConfig) -> Ints:
    """Return the camps' status codes, except where the weighted votes or the objectors disagree."""

    def compute_codes(camp_totals: CampVoteTotals) -> Ints:
        return compute_status_codes(
            camp_totals,
            totals.ignored,
            params.max_down_rate,
            params.quorum,
            totals.is_item_camp,
            config.statuses,
        )

    status_codes = compute_codes(totals.unweighted)
    if totals.weighted is not None:
        weighted_codes = compute_codes(totals.weighted)
        is_decided = status_codes <= StatusCode.DIVISIVE
        status_codes[is_decided & (status_codes != weighted_codes)] = StatusCode.COORDINATED
    if totals.objectors is not None:
        objector_quorum = Quorum.from_required_camps(np.ones(1, bool))
        objector_counts = SignCounts.from_totals(totals.objectors)
        objector_stances = run_sign_tests(objector_counts, objector_quorum, config.statuses)[:, 0]
        lacks_support = (status_codes == StatusCode.SUPPORTED) & (objector_stances < 1)
        lacks_rejection = (status_codes == StatusCode.REJECTED) & (objector_stances > -1)
        status_codes[lacks_support | lacks_rejection] = StatusCode.DISPUTED
    return status_codes


def _compute_scores(
    params: ItemScoringParams,
    estimates: ItemEstimates,
    is_item_camp: Bools,
    is_supported: Bools,
) -> tuple[Floats, Floats, Floats]:
    """Return each item's score, and the lower and upper limits of its 95% interval, all from -1 to 1.

        score = weighted mean - max over camps k of shortfall_weights[k] * (weighted mean - mean_votes[k])

    The interval extends from the lower limit of the score to the upper limit of the weighted mean.
    """
    mean_votes = estimates.mean_votes
    camp_weights = restrict_camp_weights(params.camp_weights, params.camp_parts, is_item_camp)
    weighted_mean = np.einsum("jk,jk->j", mean_votes, np.broadcast_to(camp_weights, mean_votes.shape))
    shortfalls = params.shortfall_weights[:, None] * (weighted_mean - np.ascontiguousarray(mean_votes.T))
    score = weighted_mean - shortfalls.max(axis=0, where=is_item_camp.T, initial=0)
    half_width = Z_95 * np.sqrt(estimates.score_variance)
    low = score - half_width
    high = weighted_mean + half_width
    if params.is_contested:
        # Any camp may be the honest one, so the interval covers every camp's mean vote.
        low = np.minimum(low, mean_votes.min(axis=1, where=is_item_camp, initial=1))
        high = np.maximum(high, mean_votes.max(axis=1, where=is_item_camp, initial=-1))
        # Scores are halved, and those above 1/2 are reserved for the items that every camp supports.
        offset = np.where(is_supported, 0.5, 0.0)
        score = np.where(is_supported, np.maximum(score, _MIN_SUPPORTED_SCORE), score) / 2 + offset
        low = np.minimum(low / 2 + offset, score)
        high = np.maximum(high / 2 + offset, score)
    return score, low.clip(-1, 1), high.clip(-1, 1)
