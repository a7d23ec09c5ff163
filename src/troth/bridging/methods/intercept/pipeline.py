"""Fits `intercept`, and scores new items with a fitted model."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from troth.base.model import AlignedModel
from troth.bridging.camps import match_axis_signs, split_by_sign
from troth.bridging.fit import RankingMethod, RankSettings, VoteFit
from troth.bridging.methods.als import choose_axis_signs, draw_initial_factors, solve_ridge_systems
from troth.bridging.methods.cold_start import sum_unknown_votes
from troth.bridging.methods.community_notes.filters import is_notes_download, select_first_fit_ratings
from troth.bridging.methods.community_notes.rules import apply_rules, build_rules
from troth.bridging.methods.community_notes.side_counts import compute_basic_statistics
from troth.bridging.methods.intercept.config import InterceptConfig
from troth.bridging.methods.intercept.parameters import InterceptParams
from troth.bridging.methods.intercept.regression import (
    SideParams,
    build_normal_equations,
    compute_intercept_half_widths,
    sum_weighted_features,
)
from troth.bridging.methods.intercept.solver import minimize_intercept_loss
from troth.bridging.parameters import get_ranking_arrays
from troth.bridging.votes import VoteNetwork
from troth.core.arrays import Floats


def build_intercept_method(config: InterceptConfig) -> RankingMethod:
    """Return the `intercept` method, with `config` bound to its functions."""
    return RankingMethod(
        "intercept",
        partial(fit_intercept, config=config),
        partial(score_by_intercept, config=config),
        "As in X's Community Notes: the approval that voters' leanings do not explain.",
        filter_votes=partial(select_first_fit_ratings, config=config.community_notes.filters),
    )


def fit_intercept(votes: VoteNetwork, settings: RankSettings, config: InterceptConfig) -> VoteFit:
    """Fit the factorisation and, for a Community Notes download, add `core_status`."""
    fit = fit_factorization(votes, settings, config)
    params = InterceptParams.from_model(fit.model)
    status_columns = _build_status_columns(
        votes, fit.score, params.item_factors, params.voter_factors, config
    )
    return replace(fit, extra_columns=status_columns)


def fit_factorization(votes: VoteNetwork, settings: RankSettings, config: InterceptConfig) -> VoteFit:
    """Minimise the loss, and rotate the factors to their principal axes, which are the polarities.

    The camps are the two sides of the first axis. A camp's feed sorts by the rating predicted at its centre.
    """
    dims = settings.dims or 1
    previous_model = settings.previous_model
    initial_items = _initialize_items(votes, dims, previous_model)
    solution = minimize_intercept_loss(votes, initial_items, settings.stopping, config)
    items = solution.items
    voters = solution.voters

    axes = np.linalg.eigh(items.factors.T @ items.factors).eigenvectors[:, ::-1]
    axes = axes * choose_axis_signs(voters.factors @ axes, items.factors @ axes)
    if previous_model is not None:
        previous_polarity = InterceptParams.from_model(previous_model).item_factors
        axes = axes * match_axis_signs(items.factors @ axes, previous_polarity)
    item_polarity = items.factors @ axes
    voter_polarity = voters.factors @ axes

    voter_camps, camp_sides = split_by_sign(voter_polarity[:, 0], previous_model)
    camp_means = [voter_polarity[voter_camps == camp].mean(axis=0) for camp in range(1, len(camp_sides) + 1)]
    params = InterceptParams(
        global_intercept=items.global_intercept,
        voter_intercepts=voters.intercepts,
        voter_factors=voter_polarity,
        item_factors=item_polarity,
        item_ridge=solution.item_ridge,
        camp_centers=np.array(camp_means).reshape(-1, dims),
    )
    return VoteFit(
        items.intercepts,
        item_polarity=item_polarity,
        voter_polarity=voter_polarity,
        feed_scores=items.intercepts[:, None] + item_polarity @ params.camp_centers.T,
        voter_camps=voter_camps,
        model=params.to_model(),
        convergence=solution.convergence,
        summary_fields={"dims": dims, "loss": solution.loss},
    )


def score_by_intercept(
    votes: VoteNetwork, settings: RankSettings, model: AlignedModel, config: InterceptConfig
) -> VoteFit:
    """Solve each item's weighted ridge regression on the fitted voters.

    A voter's weight is proportional to the number of fitted votes, up to `full_weight_vote_count`.
    """
    params = InterceptParams.from_model(model)
    fitted_vote_counts = get_ranking_arrays(model).voter_vote_counts
    voter_weights = np.minimum(fitted_vote_counts / config.cold_start.full_weight_vote_count, 1)
    voters = SideParams(params.voter_factors, params.voter_intercepts, params.global_intercept)
    feature_sums, vote_counts, vote_sums = sum_weighted_features(votes, voters, voter_weights)

    # An unknown voter has zero factors and the mean voter intercept, which equals the global intercept. So
    # it contributes only to the offsets.
    unknown_votes = sum_unknown_votes(votes, model, config.cold_start)
    feature_sums.unweighted[:, -1] += unknown_votes.vote_counts * (2 * params.global_intercept - 0.5)
    vote_counts = vote_counts + unknown_votes.vote_counts
    vote_sums = vote_sums + unknown_votes.vote_sums

    packed_gram, cross_products = build_normal_equations(feature_sums, vote_counts, vote_sums)
    solution = solve_ridge_systems(packed_gram, cross_products, params.item_ridge)
    score = solution[:, -1]
    polarity = solution[:, :-1]

    half_width = compute_intercept_half_widths(packed_gram, params.item_ridge)
    return VoteFit(
        score,
        low=score - half_width,
        high=score + half_width,
        item_polarity=polarity,
        feed_scores=score[:, None] + polarity @ params.camp_centers.T,
        extra_columns=_build_status_columns(votes, score, polarity, params.voter_factors, config),
    )


def _build_status_columns(
    votes: VoteNetwork, score: Floats, item_factors: Floats, voter_factors: Floats, config: InterceptConfig
) -> dict[str, pl.Series]:
    """Return `core_status` for a download, by those of X's rules that need no further fit and no tags."""
    if not is_notes_download(votes):
        return {}
    is_counted = np.ones(len(voter_factors), bool)
    statistics = compute_basic_statistics(votes, score, item_factors, voter_factors, is_counted)
    return {"core_status": apply_rules(statistics, build_rules(config.community_notes.rules))["core_status"]}


def _initialize_items(votes: VoteNetwork, dims: int, previous_model: AlignedModel | None) -> SideParams:
    """Return random item factors, or the items of `previous_model` if it has the same `dims`.

    The global, voter and item intercepts each start at a third of the mean rating.
    """
    mean_vote = votes.item_totals.vote_sums.sum() / votes.vote_count
    initial_intercept = (mean_vote + 1) / 6
    factors = draw_initial_factors(votes, dims) / 2
    intercepts = np.full(len(factors), initial_intercept)
    if previous_model is not None:
        previous_factors = InterceptParams.from_model(previous_model).item_factors
        if previous_factors.shape == factors.shape:
            # A small random part remains, so that an axis that had shrunk to zero can grow again.
            factors = previous_factors + factors / 100
            previous_scores = get_ranking_arrays(previous_model).item_scores
            intercepts = np.where(previous_model.get_known_mask("items"), previous_scores, initial_intercept)
    return SideParams(factors, intercepts, initial_intercept)
