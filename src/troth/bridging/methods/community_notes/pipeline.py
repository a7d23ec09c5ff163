"""Fits `community-notes`, and scores new notes with a fitted model.

A first fit gives provisional statuses, by which the raters are scored. A second fit uses the raters who pass.
Every note is then refitted with those raters held fixed, and the rules decide its status.
"""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from troth.base.model import AlignedModel
from troth.bridging.fit import RankingMethod, RankSettings, VoteFit
from troth.bridging.methods.community_notes.config import CommunityNotesConfig
from troth.bridging.methods.community_notes.explanation import NOTE_STATISTICS_TABLE, list_skipped_rules
from troth.bridging.methods.community_notes.filters import (
    get_note_column,
    has_rating_details,
    mark_dense_ratings,
    select_core_ratings,
    select_ratings,
)
from troth.bridging.methods.community_notes.note_statistics import (
    NoteRegression,
    TagEvidence,
    compute_note_statistics,
)
from troth.bridging.methods.community_notes.parameters import CommunityNotesParams, TagParams
from troth.bridging.methods.community_notes.rater_scores import (
    RaterScores,
    apply_abuse_penalty,
    compute_rater_scores,
    find_last_rating_time,
    mark_heavy_raters,
)
from troth.bridging.methods.community_notes.rules import apply_rules, build_rules, compute_provisional_signs
from troth.bridging.methods.community_notes.tag_model import fit_tag_model, select_tag_labels
from troth.bridging.methods.community_notes.tag_statistics import (
    ABUSE_MASK,
    DILIGENCE_MASK,
    compute_incorrect_rates,
    compute_tag_share_limits,
    find_used_tags,
)
from troth.bridging.methods.intercept.config import InterceptConfig
from troth.bridging.methods.intercept.parameters import InterceptParams
from troth.bridging.methods.intercept.pipeline import fit_factorization
from troth.bridging.methods.intercept.regression import (
    SideParams,
    build_regression_features,
    compute_intercept_half_widths,
    select_shard_totals,
    solve_voters_with_error,
)
from troth.bridging.votes import VoteNetwork
from troth.core.arrays import Bools, Floats


class _SubnetworkFit(NamedTuple):
    """A factorisation of some raters and notes. Its arrays are extended to the whole network with zeros."""

    fit: VoteFit  # not extended
    params: InterceptParams
    note_intercepts: Floats
    rater_mask: Bools
    note_mask: Bools


def build_community_notes_method(config: InterceptConfig, bridge: RankingMethod) -> RankingMethod:
    """Return the `community-notes` method. On a download, it also gives the statuses of `bridge`."""
    return RankingMethod(
        "community-notes",
        partial(fit_community_notes, config=config, bridge=bridge),
        partial(score_by_community_notes, config=config.community_notes),
        "The core model of X's Community Notes: two fits, a filter of raters, and rules for each status.",
        filter_votes=partial(select_core_ratings, config=config.community_notes.filters),
        reads_rating_details=True,
    )


def fit_community_notes(
    votes: VoteNetwork, settings: RankSettings, config: InterceptConfig, bridge: RankingMethod
) -> VoteFit:
    """Run both fits and the rules. If no rater passes the filter on helpfulness, the first fit stands."""
    model_config = config.community_notes
    rater_mask, note_mask = mark_dense_ratings(
        votes, np.ones(len(votes.item_ids), bool), model_config.filters
    )
    if not note_mask.any():  # too few ratings for any status, but each item still gets a score
        rater_mask = votes.voter_totals.vote_counts > 0
        note_mask = votes.item_totals.vote_counts > 0
    first = _fit_subnetwork(votes, rater_mask, note_mask, settings, config)
    used_tags = find_used_tags(votes)
    scores = _score_raters(votes, first, bool(used_tags & ABUSE_MASK), model_config)

    is_counted = rater_mask & scores.mark_counted_raters(model_config.raters)
    second = first
    if is_counted.any():
        note_mask = note_mask & (votes.count_votes_per_item(is_counted) > 0)
        second = _fit_subnetwork(votes, is_counted, note_mask, settings, config)
    regression = NoteRegression.from_raters(votes, second.params, second.rater_mask)
    notes = regression.notes
    last_time = find_last_rating_time(votes)
    tag_params, tag_evidence = (
        _fit_tag_params(votes, second, notes, model_config) if used_tags else (None, None)
    )
    params = CommunityNotesParams(
        factorization=replace(second.params, item_factors=notes[:, :-1]),
        is_counted=second.rater_mask,
        is_heavy=mark_heavy_raters(votes, last_time, model_config.raters),
        pseudo_raters=_build_pseudo_raters(second),
        tags=tag_params,
    )

    statistics = compute_note_statistics(votes, regression, params, tag_evidence, last_time, model_config)
    fit = _apply_status_rules(votes, notes, statistics, params, model_config)
    extra_columns = dict(fit.extra_columns)
    if has_rating_details(votes):
        bridge_statuses = bridge.fit(votes, RankSettings()).status
        assert bridge_statuses is not None
        extra_columns["bridge_status"] = bridge_statuses.cast(pl.String)
    skipped_rules = list_skipped_rules(votes, statistics, used_tags, bool(is_counted.any()))
    voter_polarity = _compute_rater_polarity(votes, second, notes)
    is_in_camp = np.sign(voter_polarity[:, :1].round(9)) == np.sign(second.params.camp_centers[:, 0])
    return replace(
        fit,
        voter_polarity=voter_polarity,
        voter_camps=is_in_camp @ np.arange(1, is_in_camp.shape[1] + 1),
        voter_weights=params.is_counted.astype(float),
        extra_columns=extra_columns,
        tables=fit.tables | {"raters": _build_rater_table(votes, scores, first.rater_mask, params)},
        model=params.to_model(),
        convergence=second.fit.convergence,
        summary_fields={
            **second.fit.summary_fields,
            "counted_raters": int(params.is_counted.sum()),
            "rules_not_applied": skipped_rules,
        },
    )


def score_by_community_notes(
    votes: VoteNetwork, settings: RankSettings, model: AlignedModel, config: CommunityNotesConfig
) -> VoteFit:
    """Score the notes from the ratings of the raters whom the fit counted, as X's final scoring does."""
    params = CommunityNotesParams.from_model(model)
    regression = NoteRegression.from_raters(votes, params.factorization, params.is_counted)
    tag_evidence = None
    if params.tags is not None and has_rating_details(votes):
        tag_evidence = TagEvidence.from_factors(
            votes,
            regression.notes,
            params.factorization,
            params.is_counted,
            config.tags,
            params.tags.half_weight_distance,
        )
    statistics = compute_note_statistics(
        votes, regression, params, tag_evidence, find_last_rating_time(votes), config
    )
    fit = _apply_status_rules(votes, regression.notes, statistics, params, config)
    half_widths = compute_intercept_half_widths(regression.packed_gram, regression.ridge)
    return replace(fit, low=fit.score - half_widths, high=fit.score + half_widths)


def _apply_status_rules(
    votes: VoteNetwork,
    notes: Floats,
    statistics: pl.DataFrame,
    params: CommunityNotesParams,
    config: CommunityNotesConfig,
) -> VoteFit:
    return VoteFit(
        notes[:, -1],
        item_polarity=notes[:, :-1],
        feed_scores=notes[:, -1:] + notes[:, :-1] @ params.factorization.camp_centers.T,
        discounted_votes=votes.count_votes_per_item(~params.is_counted),
        extra_columns=apply_rules(statistics, build_rules(config.rules)),
        tables={NOTE_STATISTICS_TABLE: statistics},
    )


def _fit_subnetwork(
    votes: VoteNetwork, rater_mask: Bools, note_mask: Bools, settings: RankSettings, config: InterceptConfig
) -> _SubnetworkFit:
    previous_model = settings.previous_model
    if previous_model is not None:
        previous_model = previous_model.select_rows(voters=rater_mask, items=note_mask)
    fit = fit_factorization(
        select_ratings(votes, rater_mask, note_mask), replace(settings, previous_model=previous_model), config
    )
    params = InterceptParams.from_model(fit.model)
    params = replace(
        params,
        voter_intercepts=_extend_rows(params.voter_intercepts, rater_mask),
        voter_factors=_extend_rows(params.voter_factors, rater_mask),
        item_factors=_extend_rows(params.item_factors, note_mask),
    )
    return _SubnetworkFit(fit, params, _extend_rows(fit.score, note_mask), rater_mask, note_mask)


def _extend_rows(values: NDArray[Any], row_mask: Bools) -> NDArray[Any]:
    """Return an array with `values` in the rows of `row_mask`, and zeros in the others."""
    extended = np.zeros((len(row_mask), *values.shape[1:]), values.dtype)
    extended[row_mask] = values
    return extended


def _score_raters(
    votes: VoteNetwork, first: _SubnetworkFit, has_abuse_tags: bool, config: CommunityNotesConfig
) -> RaterScores:
    """Score the raters by the first fit's statuses, and penalise those who called abuse helpful."""
    status_signs = first.note_mask * compute_provisional_signs(
        first.note_intercepts,
        np.linalg.norm(first.params.item_factors, axis=1),
        get_note_column(votes, "x_misleading", pl.Boolean).fill_null(True).to_numpy(),
        config.rules,
    )
    scores = compute_rater_scores(votes, first.note_intercepts, status_signs, first.note_mask, config.raters)
    if not has_abuse_tags:
        return scores
    rater_mask = first.rater_mask & scores.mark_counted_raters(config.raters)
    labels = select_tag_labels(votes, ABUSE_MASK, rater_mask, first.note_mask, helpful_only=True)
    _, abuse_intercepts = fit_tag_model(labels, first.params.voter_factors[:, 0], config.tags.abuse_model)
    return apply_abuse_penalty(votes, scores, abuse_intercepts, config.raters)


def _compute_rater_polarity(votes: VoteNetwork, second: _SubnetworkFit, notes: Floats) -> Floats:
    """Return (n_raters, dims): the counted raters' factors, and the others' by regression on `notes`."""
    params = second.params
    features = build_regression_features(SideParams(notes[:, :-1], notes[:, -1], params.global_intercept))
    rater_ridge = params.item_ridge * second.note_mask.sum() / second.rater_mask.sum()
    shard_totals = votes.shards.map(select_shard_totals, votes.voter_totals)
    raters, _ = votes.shards.concat(solve_voters_with_error, shard_totals, features, rater_ridge)
    return np.where(second.rater_mask[:, None], params.voter_factors, raters[:, :-1])


def _build_pseudo_raters(second: _SubnetworkFit) -> Floats:
    """Return every combination of an extreme or zero factor with an extreme intercept."""
    factors = second.params.voter_factors[second.rater_mask]
    intercepts = second.params.voter_intercepts[second.rater_mask]
    factor_choices = (factors.min(axis=0), np.zeros(factors.shape[1]), factors.max(axis=0))
    return np.array(
        [np.append(*rater) for rater in product(factor_choices, (intercepts.min(), intercepts.max()))]
    )


def _fit_tag_params(
    votes: VoteNetwork, second: _SubnetworkFit, notes: Floats, config: CommunityNotesConfig
) -> tuple[TagParams, TagEvidence]:
    """Fit what the rules on tags need. `notes` has each note's final factor and intercept."""
    evidence = TagEvidence.from_factors(votes, notes, second.params, second.rater_mask, config.tags)
    is_helpful = notes[:, -1] >= config.rules.min_helpful_intercept
    labels = select_tag_labels(votes, DILIGENCE_MASK, second.rater_mask, second.note_mask, helpful_only=False)
    params = TagParams(
        evidence.half_weight_distance,
        compute_tag_share_limits(evidence.weights, is_helpful, config.tags),
        compute_incorrect_rates(votes),
        fit_tag_model(labels, evidence.positions.raters, config.tags.diligence_model)[0],
    )
    return params, evidence


def _build_rater_table(
    votes: VoteNetwork, scores: RaterScores, is_scored: Bools, params: CommunityNotesParams
) -> pl.DataFrame:
    """Return the helpfulness scores of the raters in the first fit."""
    columns = {
        "voter": votes.voter_ids,
        "counted": params.is_counted,
        "rater_helpfulness": scores.agreement.round(9),
        "valid_ratings": scores.valid_counts.astype(np.int64),
        "author_balance": scores.author_balance,
        "author_intercept": scores.author_intercept,
        "heavy": params.is_heavy,
    }
    return pl.DataFrame(columns, nan_to_null=True).filter(is_scored)
