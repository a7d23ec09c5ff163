"""`troth.leaderboard`: fits pairwise comparisons, and assembles a `Leaderboard`."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from troth.base.execution import build_read_options, get_choice, open_executor, record_input_files
from troth.core.convergence import StoppingCriteria
from troth.pairwise.comparisons import ComparisonNetwork
from troth.pairwise.covariates import add_covariate_roles, parse_covariate_names
from troth.pairwise.encoding import build_comparison_network
from troth.pairwise.fit import IS_UNBEATEN, IS_WINLESS, PairwiseFit
from troth.pairwise.inputs import COMPARISON_SCHEMA, read_comparisons
from troth.pairwise.methods.registry import DEFAULT_METHOD, METHODS
from troth.pairwise.parameters import LeaderboardParams
from troth.pairwise.result import Leaderboard
from troth.pairwise.summary import LeaderboardSummary
from troth.pairwise.tables import (
    build_covariate_table,
    build_judge_table,
    build_pair_outcome_table,
    build_standings_table,
)


@record_input_files
def leaderboard(
    comparisons: Any,
    method: str = DEFAULT_METHOD,
    max_iter: int | None = None,
    tol: float | None = None,
    *,
    covariates: str | Iterable[str] | None = None,
    threads: int | None = None,
    cluster: Any = None,
    **reading: Any,
) -> Leaderboard:
    """Score items from pairwise comparisons, and estimate the trust in each judge.

    Parameters
    ----------
    comparisons : path, paths, directory, table or rows
        `left`, `right` and `winner`, and optionally `judge` and `prompt`. The winner is `left`, `right` or
        `tie`, or the winning item's name. Chatbot Arena's and crowd-kit's names are read too, and so is a
        table of `winner` and `loser`.
    method : {"auto", "bradley-terry"}
        The default, "auto", discounts careless and hostile judges, and corrects for a bias toward one side.
    max_iter : int, optional
        The maximum number of iterations, at least 1. Each method has its own default.
    tol : float, optional
        The change in the parameters below which fitting stops. With 0, all `max_iter` iterations run.
    covariates : str or list of str, optional
        Up to 20 features of the answers to control for, such as "length". Each has two columns, such as
        `left_length` and `right_length`. Without those, "length" is measured on the answers' text.
    threads : int, optional
        The number of threads, from 1 to 1,024. By default, one for each core.
    cluster : Client or str, optional
        A Dask client, or the address of its scheduler.
    **reading
        [Read options][read-options], such as `judge="annotator"`.

    Returns
    -------
    Leaderboard
        The items, best first, with their intervals, and the judges.

    Examples
    --------
    >>> troth.leaderboard("demo/comparisons.csv").items["item"][0]
    'albatross'
    """
    pairwise_method = get_choice("method", method, METHODS)
    stopping = StoppingCriteria(max_iter, tol)
    covariate_names = parse_covariate_names(covariates)
    options = build_read_options(reading, add_covariate_roles(COMPARISON_SCHEMA, covariate_names))
    with open_executor(threads, cluster) as executor:
        table = read_comparisons(comparisons, options, covariate_names)
        network = build_comparison_network(table, executor, covariate_names)
        return _assemble_leaderboard(network, pairwise_method.name, pairwise_method.fit(network, stopping))


def _assemble_leaderboard(network: ComparisonNetwork, method_name: str, fit: PairwiseFit) -> Leaderboard:
    """Build the tables, the summary and the stored model from a fit."""
    items = build_standings_table(network, fit)
    params = LeaderboardParams(
        score=fit.score,
        covariance=fit.covariance,
        widening=fit.widening,
        effects=fit.effects,
        judges=fit.judges,
        population=fit.population,
        item_ids=items["item"],
        item_groups=items["group"],
        judge_ids=network.judge_ids,
        pair_outcomes=build_pair_outcome_table(network),
    )
    outcomes = network.judge_outcomes
    unbeaten_count, winless_count = items.select(IS_UNBEATEN.sum(), IS_WINLESS.sum()).row(0)
    summary: LeaderboardSummary = {
        "job": "leaderboard",
        "method": method_name,
        **network.read_summary,
        "comparisons": int(outcomes.total.sum()),
        "items": len(items),
        "judges": network.judge_ids.count(),
        "prompts": network.prompt_count,
        "left_wins": int(outcomes.left_wins.sum()),
        "right_wins": int(outcomes.right_wins.sum()),
        "ties": int(outcomes.draws.sum()),
        "both_bad": int(outcomes.both_bad.sum()),
        "groups": items["group"].n_unique(),
        "unbeaten": unbeaten_count,
        "winless": winless_count,
        "contested": fit.contested,
        "widening": float(np.median(fit.widening)),
        "rounds": fit.convergence.iteration_count,
        "converged": bool(fit.convergence.converged),
    }
    return Leaderboard(
        items=items[np.argsort(items["rank"].to_numpy(), kind="stable")],
        sources=build_judge_table(network, fit),
        covariates=build_covariate_table(network.covariate_names, fit.effects),
        summary=summary,
        model=params.to_model(method_name),
    )
