"""`troth.rank`: reads votes, fits a method and builds the `Ranking`."""

from dataclasses import replace
from numbers import Real
from typing import Any, cast

import numpy as np
import polars as pl

from troth.base.execution import (
    build_read_options,
    get_choice,
    open_executor,
    record_input_files,
    validate_count,
)
from troth.base.fitted_result import load_result
from troth.base.model import AlignedModel, Model
from troth.bridging.camp_labels import Namer, describe_camps_and_axes, validate_namer
from troth.bridging.camps import CampVoteTotals
from troth.bridging.fit import MAX_DIMS, RankingMethod, RankSettings, VoteFit
from troth.bridging.inputs import (
    add_impressions,
    align_anchors,
    build_anchor_table,
    read_anchors,
    read_voter_groups,
)
from troth.bridging.methods.registry import DEFAULT_METHOD, METHODS
from troth.bridging.parameters import RankingParams
from troth.bridging.peer_prediction import compute_honesty
from troth.bridging.rerun import build_rerun_arguments
from troth.bridging.result import Ranking
from troth.bridging.summary import RankArgumentSummary, RankSummary, VoteReadSummary
from troth.bridging.tables import (
    VoteAggregates,
    aggregate_votes,
    build_item_table,
    build_voter_table,
    get_status_reasons,
    sort_descending,
)
from troth.bridging.votes import VoteNetwork, load_votes
from troth.core.arrays import Floats, Ints
from troth.core.convergence import StoppingCriteria
from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.core.table import VoteScale

_MAX_RESAMPLES = 1000  # each resample is a complete refit


@record_input_files
def rank(
    votes: Any,
    method: str = DEFAULT_METHOD,
    dims: int | None = None,
    anchors: Any = None,
    previous: Any = None,
    max_iter: int | None = None,
    tol: float | None = None,
    *,
    groups: Any = None,
    verified: bool = False,
    seen: Any = None,
    down_rate: float | None = None,
    until: Any = None,
    resamples: int = 0,
    title: str | None = None,
    question: str | None = None,
    namer: Namer | None = None,
    threads: int | None = None,
    cluster: Any = None,
    **reading: Any,
) -> Ranking:
    """Rank items by how far opposed camps of voters agree on them.

    Parameters
    ----------
    votes : path, paths, directory, table or rows
        One row per vote, with the columns `voter`, `item` and `vote`.
    method : {"bridge", "community-notes", "entropy", "intercept", "mean"}
        The default, "bridge", clusters the voters into camps and balances the camps' weights in the score.
    dims : int, optional
        The number of latent dimensions to fit or, for `bridge`, to display, from 1 to 16. The default is 1
        for `intercept`. `entropy` needs at least 2, which is its default.
    anchors : mapping, table or path, optional
        Items that are known to be good (1 or "good") or bad (-1 or "bad"). For `bridge` and `entropy`.
    previous : Ranking or path, optional
        An earlier ranking by the same method, from which the fit continues.
    max_iter : int, optional
        The maximum number of iterations, at least 1. Each method has its own default.
    tol : float, optional
        The change in the parameters below which fitting stops. With 0, all `max_iter` iterations run.
    groups : mapping, table or path, optional
        Each voter's group, such as a party or district. The groups are the camps, and no voter is discounted.
        For `bridge`, with up to 64 groups.
    verified : bool
        Whether every account is a real person. If true, no voter is discounted and nothing is contested.
    seen : table, rows or path, optional
        The items that each voter was shown, as `voter` and `item`, for a forum that has few down votes.
    down_rate : float, optional
        For `bridge`, the probability that a dislike is recorded as a down vote. By default it is estimated.
    until : datetime, text or number, optional
        Use only the votes cast at or before this time, such as "2024-05-31 18:00". The default zone is UTC.
    resamples : int
        For `bridge`, the number of refits that measure stability, from 0 to 1,000. With 0, it is estimated
        with the camps held fixed.
    title, question : str, optional
        The subject of the vote and the question that was asked, which head the report. In a Polis export, the
        default title is the topic, and the description is quoted if there is no question.
    namer : callable, optional
        As for `Ranking.named`.
    threads : int, optional
        The number of threads, from 1 to 1,024. The default is one per core.
    cluster : Client or str, optional
        A Dask client, or the address of its scheduler.
    **reading
        [Read options][read-options], such as `voter="user"` or `scale=(1, 5)`.

    Returns
    -------
    Ranking
        The items in descending order of score, with the voters and camps.

    Examples
    --------
    >>> troth.rank("demo/votes.csv").items["status"][0]
    'supported'
    """
    validate_count("dims", dims, MAX_DIMS)
    ranking_method = get_choice("method", method, METHODS)
    stopping = StoppingCriteria(max_iter, tol)
    validate_count("resamples", resamples or None, _MAX_RESAMPLES)
    if not isinstance(verified, bool | np.bool_):
        raise InputError(f"{mark_option('verified')} must be true or false, not {quote_value(verified)}.")
    if down_rate is not None and not (isinstance(down_rate, Real) and 0 <= down_rate <= 1):
        raise InputError(
            f"{mark_option('down_rate')} must be a number from 0 to 1, not {quote_value(down_rate)}."
        )
    heading = _build_heading(title=title, question=question)
    options = build_read_options(reading)
    anchor_table = read_anchors(anchors, options)
    previous_ranking = _load_previous_ranking(previous, ranking_method)
    _validate_method_support(
        ranking_method,
        anchors=anchor_table is not None,
        groups=groups is not None,
        resamples=bool(resamples),
        down_rate=down_rate is not None,
    )
    with open_executor(threads, cluster) as executor:
        vote_options = replace(options, rating_details=ranking_method.reads_rating_details)
        network, seen_summary = add_impressions(
            load_votes(votes, executor, vote_options, until), seen, options
        )
        network.read_summary.update(heading)
        network = apply_method_filter(network, ranking_method)
        if namer is not None:
            validate_namer(namer, [] if network.item_metadata is None else network.item_metadata.columns)
        anchor_signs, anchor_summary = align_anchors(anchor_table, network)
        previous_model, previous_summary = _align_previous_model(previous_ranking, network)
        voter_groups, group_summary = read_voter_groups(groups, network, options, previous_model)
        settings = RankSettings(
            stopping,
            dims,
            anchor_signs,
            previous_model,
            voter_groups,
            verified,
            resamples,
            None if down_rate is None else float(down_rate),
        )
        fit = ranking_method.fit(network, settings)
        aggregates, honesty = _compute_vote_statistics(network, fit)
    if anchor_signs is not None:
        fit = replace(
            fit, tables=fit.tables | {"anchors_used": build_anchor_table(anchor_signs, network.item_ids)}
        )
    argument_summary = anchor_summary | previous_summary | group_summary | seen_summary
    if verified:
        argument_summary["verified"] = True
    if until is not None:
        argument_summary["until"] = str(until)
    if fit.contested:
        fit_options = {
            "method": None if ranking_method.name == DEFAULT_METHOD else ranking_method.name,
            "dims": dims,
            "previous": previous,
            "max_iter": max_iter,
            "tol": tol,
            "seen": seen,
            "down_rate": down_rate,
            "until": until,
            "resamples": resamples or None,
            **heading,
        }
        if rerun_arguments := build_rerun_arguments(votes, fit_options | reading):
            argument_summary["rerun_arguments"] = rerun_arguments
    # The network and the result tables are both large, and need not be in memory at the same time.
    del network
    ranking = _assemble_ranking(aggregates, honesty, ranking_method.name, fit, argument_summary)
    if namer is not None:
        return ranking.named(namer)
    return ranking if previous_ranking is None else ranking._copy_labels_from(previous_ranking)


def apply_method_filter(network: VoteNetwork, method: RankingMethod) -> VoteNetwork:
    """Return the part of `network` that `method` fits. Raise InputError if the network has only passes."""
    if not network.vote_count:
        raise InputError("Every vote is a pass, so there is nothing to rank by.")
    return method.filter_votes(network) if method.filter_votes else network


def build_ranking(network: VoteNetwork, method_name: str, fit: VoteFit) -> Ranking:
    """Build the result of a fit that used none of the optional arguments of `rank`."""
    aggregates, honesty = _compute_vote_statistics(network, fit)
    return _assemble_ranking(aggregates, honesty, method_name, fit, {})


def _compute_vote_statistics(network: VoteNetwork, fit: VoteFit) -> tuple[VoteAggregates, Floats]:
    """Return the vote totals and each voter's honesty: all that the result needs from the shards."""
    if fit.voter_camps is None:
        voter_camps = np.zeros(len(network.voter_ids), np.int8)
    else:
        voter_camps = fit.voter_camps.astype(np.int8)
    aggregates = aggregate_votes(network, voter_camps, int(voter_camps.max()), fit.camp_totals)
    return aggregates, compute_honesty(network, voter_camps, aggregates.camp_totals, fit.score)


def _assemble_ranking(
    aggregates: VoteAggregates,
    honesty: Floats,
    method_name: str,
    fit: VoteFit,
    argument_summary: RankArgumentSummary,
) -> Ranking:
    """Build the sorted tables, the summary and the model of a ranking."""
    items, item_rows = sort_descending(build_item_table(aggregates, fit), "score")
    voter_sort_column = "honesty" if fit.helpfulness is None else "helpfulness"
    voters, voter_rows = sort_descending(build_voter_table(aggregates, fit, honesty), voter_sort_column)
    camps, axes = describe_camps_and_axes(items, aggregates.voter_camps)
    if "groups" in argument_summary:
        camps = camps.with_columns(label=pl.Series(argument_summary["groups"], dtype=pl.String))
    totals = aggregates.item_totals
    mean_votes = totals.vote_sums / np.maximum(totals.vote_counts, 1)
    summary: RankSummary = {
        "job": "rank",
        "method": method_name,
        **aggregates.read_summary,
        "votes": int(totals.vote_counts.sum()),
        "passes": int(totals.pass_counts.sum()),
        "voters": len(aggregates.voter_ids),
        "items": len(aggregates.item_ids),
        "camps": len(camps),
        "rounds": fit.convergence.iteration_count,
        "converged": fit.convergence.converged,
        "contested": bool(fit.contested),
        "correlation_with_mean_vote": _compute_correlation(fit.score, mean_votes),
        **argument_summary,
        **fit.summary_fields,
    }
    model = _build_model(aggregates, method_name, fit, voter_rows, item_rows)
    return Ranking(items, voters, camps, axes, summary, fit.tables, model)


def _build_model(
    aggregates: VoteAggregates, method_name: str, fit: VoteFit, voter_rows: Ints, item_rows: Ints
) -> Model:
    """Add the method-independent parameters to `fit.model`. The rows index the sorted result tables."""
    params = RankingParams(
        voter_ids=aggregates.voter_ids,
        voter_rows=pl.Series(voter_rows),
        voter_camps=aggregates.voter_camps,
        voter_vote_counts=aggregates.voter_totals.vote_counts,
        item_ids=aggregates.item_ids,
        item_rows=pl.Series(item_rows),
        item_scores=fit.score,
        status_reasons=get_status_reasons(fit),
        camp_totals=CampVoteTotals(*(array.astype(np.float32) for array in aggregates.camp_totals)),
        vote_scale=_get_reusable_scale(aggregates),
    )
    return params.add_to_model(replace(fit.model, tag=fit.model.tag or method_name))


def _get_reusable_scale(aggregates: VoteAggregates) -> VoteScale | None:
    """Return the scale for reading later votes. Votes that are all 1 do not show whether down is 0 or -1."""
    is_all_up = (aggregates.item_totals.vote_sums == aggregates.item_totals.vote_counts).all()
    return None if is_all_up and aggregates.scale == VoteScale(0, 1) else aggregates.scale


def _build_heading(**texts: str | None) -> VoteReadSummary:
    """Return the `texts` that are not None, as summary keys. Raise InputError if one is not a string."""
    for name, text in texts.items():
        if not isinstance(text, str | None):
            raise InputError(f"{mark_option(name)} must be text, not {quote_value(text)}.")
    return cast(VoteReadSummary, {name: text for name, text in texts.items() if text is not None})


def _validate_method_support(method: RankingMethod, **is_given: bool) -> None:
    """Raise InputError if `method` does not support one of the arguments that `is_given` marks as true."""
    for argument in filter(is_given.get, is_given):
        supporting_names = [
            candidate.name
            for candidate in METHODS.values()
            if (candidate.supports_anchors if argument == "anchors" else candidate.supports_groups)
        ]
        if method.name not in supporting_names:
            raise InputError(
                f"The method {method.name} cannot use {argument}. "
                f"Set {mark_option('method')} to {' or '.join(supporting_names)}."
            )


def _load_previous_ranking(previous: Any, method: RankingMethod) -> Ranking | None:
    """Return `previous`, loaded if it is a path. Raise InputError unless it is a ranking by `method`."""
    if previous is None:
        return None
    ranking = previous if hasattr(previous, "summary") else load_result(previous, {"rank": Ranking})
    if not isinstance(ranking, Ranking):
        raise InputError(
            f"{mark_option('previous')} must be a ranking or the directory of a saved one, "
            f"not a {type(ranking).__name__}."
        )
    previous_method_name = ranking.summary["method"]
    if previous_method_name != method.name:
        raise InputError(
            f"The ranking in {mark_option('previous')} is by {previous_method_name}, "
            f"so the method {method.name} cannot continue from it."
        )
    return ranking


def _align_previous_model(
    previous_ranking: Ranking | None, network: VoteNetwork
) -> tuple[AlignedModel | None, RankArgumentSummary]:
    """Return the previous model aligned to `network` (None if no id is shared), and the shared id counts."""
    if previous_ranking is None:
        return None, {}
    model = previous_ranking.model.align_to_ids(voters=network.voter_ids, items=network.item_ids)
    shared_counts = {role: int(model.get_known_mask(role).sum()) for role in ("voters", "items")}
    return model if any(shared_counts.values()) else None, {"shared_with_previous": shared_counts}


def _compute_correlation(first: Floats, second: Floats) -> float | None:
    """Return Pearson's correlation, or None if either array is constant."""
    return float(np.corrcoef(first, second)[0, 1]) if min(first.std(), second.std()) > 1e-9 else None
