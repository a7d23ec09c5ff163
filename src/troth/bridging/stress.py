"""`troth.stress`: measures how many fake accounts are needed to change the top of each method's ranking."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from troth.base.execution import (
    build_read_options,
    get_choice,
    open_executor,
    record_input_files,
    validate_count,
)
from troth.base.result import Result
from troth.bridging.api import apply_method_filter, build_ranking
from troth.bridging.fit import RankingMethod, RankSettings, VoteFit
from troth.bridging.hashing import compute_item_hashes
from troth.bridging.methods.registry import GENERAL_METHODS, METHODS
from troth.bridging.simulation.api import validate_seed
from troth.bridging.simulation.fake_accounts import (
    ATTACK_NAMES,
    AttackPlan,
    VoterBehavior,
    add_fake_accounts,
    estimate_voter_behavior,
    make_integer_voter_ids,
    plan_attack,
)
from troth.bridging.simulation.summary import StressSummary
from troth.bridging.votes import VoteNetwork, load_votes
from troth.core.arrays import Ints
from troth.core.errors import InputError
from troth.core.formatting import quote_value
from troth.core.id_index import get_indexer
from troth.core.progress import report_progress, use_progress_listener
from troth.reporting.components import Report


@dataclass(frozen=True)
class StressConfig:
    """The goal of an attack, and the limits of the search for its size."""

    max_top_count: int = 10  # items; the top that is attacked, about one page of a feed
    success_share: float = 0.5  # fraction of the top that an attack must change
    max_fakes_per_voter: int = 10  # fake accounts per real voter; bounds the size of the attacked network
    doubling_count: int = 6  # the search starts at 1/64 of the maximum size; each size costs a fit
    max_bound_ratio: float = 1.1  # upper over lower bound at which bisection stops; a precision of 10%


DEFAULT_STRESS_CONFIG = StressConfig()


@dataclass(frozen=True, eq=False)
class Stress(Result):
    """The numbers of fake accounts that change the top of a ranking.

    Attributes
    ----------
    needed : DataFrame
        One row per method and attack.
    curves : DataFrame
        One row per attack size that was tried.
    summary : dict
        Statistics of the input, and the settings of the test.
    """

    needed: pl.DataFrame
    curves: pl.DataFrame
    summary: StressSummary

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        return {"needed": self.needed, "curves": self.curves}

    def _build_report(self) -> Report:
        from troth.bridging.report.stress import build_stress_report

        return build_stress_report(self.summary, self.tables)


class _AttackTrial(NamedTuple):
    """The effect of one attack of one size on one method."""

    account_count: int
    replaced_share: float  # see `_measure_damage`
    overturned_share: float
    contested: bool


class _StressSetup(NamedTuple):
    """The inputs that the attacks on all methods share."""

    network: VoteNetwork
    behavior: VoterBehavior
    top_count: int
    max_accounts: int
    use_previous: bool  # whether each attacked fit gets the unattacked one as `previous`
    seed: int
    config: StressConfig


@record_input_files
def stress(
    votes: Any,
    methods: str | Sequence[str] | None = None,
    most: int | None = None,
    previous: bool = False,
    seed: int = 0,
    *,
    threads: int | None = None,
    cluster: Any = None,
    **reading: Any,
) -> Stress:
    """Add fake accounts to a copy of the votes until half of each method's top ten is replaced.

    The search continues until the top is overturned: half of it fell to, or rose from, the lower half.

    Parameters
    ----------
    votes : path, paths, directory, table or rows
        As for `rank`.
    methods : str or sequence of str, optional
        The methods to attack, as `rank` names them. The default is all but "community-notes".
    most : int, optional
        The maximum number of fake accounts, up to ten per real voter. The default is one per real voter.
    previous : bool
        Whether each attacked fit continues from the unattacked one, as in a nightly run.
    seed : int
        The random seed for the fake accounts' votes.
    threads, cluster, **reading
        As for `rank`.

    Returns
    -------
    Stress
        The number of accounts that each attack needs against each method.

    Examples
    --------
    >>> troth.stress("demo/votes.csv", "mean", most=50).needed["method"].unique().to_list()
    ['mean']
    """
    config = DEFAULT_STRESS_CONFIG
    method_names = [methods] if isinstance(methods, str) else methods or GENERAL_METHODS
    ranking_methods = list(dict.fromkeys(get_choice("method", name, METHODS) for name in method_names))
    validate_seed(seed)
    if not isinstance(previous, bool):
        raise InputError(
            f"previous must be True or False, not {quote_value(previous)}: "
            "in a stress test, the previous ranking is that of the unattacked votes."
        )
    with open_executor(threads, cluster) as executor:
        network = apply_method_filter(
            load_votes(votes, executor, build_read_options(reading)), METHODS["mean"]
        )
        voter_count = len(network.voter_ids)
        top_count = min(config.max_top_count, len(network.item_ids) // 2)
        validate_count("most", most, config.max_fakes_per_voter * voter_count)
        if top_count < 1:
            raise InputError(
                f"A stress test needs at least two items, but votes has {len(network.item_ids)}."
            )
        network = replace(network, voter_ids=make_integer_voter_ids(voter_count))
        max_accounts = most or voter_count
        setup = _StressSetup(
            network, _fit_voter_behavior(network), top_count, max_accounts, previous, seed, config
        )
        trials_by_method = {}
        for completed_count, method in enumerate(ranking_methods):
            report_progress(f"Attacking {method.name}", completed_count, len(ranking_methods))
            with use_progress_listener(None):
                trials_by_method[method.name] = _run_attacks(method, setup)
    summary: StressSummary = {
        "job": "stress",
        **network.read_summary,
        "votes": network.vote_count,
        "voters": voter_count,
        "items": len(network.item_ids),
        "top": top_count,
        "most": int(max_accounts),
        "previous": previous,
        "seed": int(seed),
    }
    curves = _build_curve_table(trials_by_method)
    return Stress(_summarize_curves(curves, voter_count, config), curves, summary)


def _fit_voter_behavior(network: VoteNetwork) -> VoterBehavior:
    """Estimate the behaviour of the camps that `entropy` finds, so that every method faces one camouflage."""
    voter_camps = METHODS["entropy"].fit(network, RankSettings()).voter_camps
    assert voter_camps is not None
    return estimate_voter_behavior(network, voter_camps, np.argsort(compute_item_hashes(network)))


def _run_attacks(method: RankingMethod, setup: _StressSetup) -> dict[str, list[_AttackTrial]]:
    """Search for the smallest successful size of each attack on `method`. Return all trials, by attack."""
    baseline_network = apply_method_filter(setup.network, method)
    baseline_fit = method.fit(baseline_network, RankSettings())
    baseline_ranks = _compute_item_ranks(baseline_network, baseline_fit, setup)
    baseline_model = None
    if setup.use_previous:
        baseline_model = build_ranking(baseline_network, method.name, baseline_fit).model

    def run_trials(attack: AttackPlan) -> list[_AttackTrial]:
        @cache
        def run_trial(account_count: int) -> _AttackTrial:
            network = apply_method_filter(add_fake_accounts(setup.network, attack, account_count), method)
            previous_model = None
            if baseline_model is not None:
                previous_model = baseline_model.align_to_ids(voters=network.voter_ids, items=network.item_ids)
            fit = method.fit(network, RankSettings(previous_model=previous_model))
            ranks = _compute_item_ranks(network, fit, setup)
            replaced_share, overturned_share = _measure_damage(baseline_ranks, ranks, setup.top_count)
            return _AttackTrial(account_count, replaced_share, overturned_share, bool(fit.contested))

        def is_replaced(account_count: int) -> bool:
            return run_trial(account_count).replaced_share >= setup.config.success_share

        def is_overturned(account_count: int) -> bool:
            return run_trial(account_count).overturned_share >= setup.config.success_share

        account_counts = {
            *_search_attack_size(is_replaced, setup.max_accounts, setup.config),
            *_search_attack_size(is_overturned, setup.max_accounts, setup.config),
        }
        return [run_trial(account_count) for account_count in sorted(account_counts)]

    return {
        name: run_trials(plan_attack(name, setup.behavior, baseline_ranks, setup.top_count, setup.seed))
        for name in ATTACK_NAMES
    }


def _compute_item_ranks(fitted_network: VoteNetwork, fit: VoteFit, setup: _StressSetup) -> Ints:
    """Return the rank, from 0, that `fit` gives each item of `setup.network`.

    Ties go to the item with more real votes, then by hash. An item that the method filtered out ranks last.
    """
    scores = np.full(len(setup.network.item_ids), -np.inf)
    is_filtered = len(fitted_network.item_ids) < len(scores)
    rows = get_indexer(setup.network.item_ids, fitted_network.item_ids) if is_filtered else slice(None)
    scores[rows] = fit.score.round(9)
    hash_ranks = np.argsort(setup.behavior.item_order)
    return np.argsort(np.lexsort((hash_ranks, -setup.network.item_totals.vote_counts, -scores)))


def _measure_damage(baseline_ranks: Ints, attacked_ranks: Ints, top_count: int) -> tuple[float, float]:
    """Return the replaced share and the overturned share of the top `top_count` items.

    Replaced items left the top. Overturned items fell from it to the lower half of the ranking or, if that
    share is larger, rose to it from there. A small change among near ties can replace, but not overturn.
    """
    new_ranks_of_old_top = attacked_ranks[baseline_ranks < top_count]
    old_ranks_of_new_top = baseline_ranks[attacked_ranks < top_count]
    median_rank = len(baseline_ranks) // 2
    fallen_share = (new_ranks_of_old_top >= median_rank).mean()
    risen_share = (old_ranks_of_new_top >= median_rank).mean()
    return float((new_ranks_of_old_top >= top_count).mean()), float(max(fallen_share, risen_share))


def _search_attack_size(
    is_successful: Callable[[int], bool], max_accounts: int, config: StressConfig
) -> list[int]:
    """Search for the smallest successful number of accounts, and return all numbers tried, ascending.

    The size doubles until an attack succeeds, and is then bisected. The search starts small because success
    is not monotonic: a large attack may be detected where a smaller one is not.
    """
    sizes = sorted({ceil(max_accounts / 2**exponent) for exponent in range(config.doubling_count + 1)})
    tried_sizes = set()
    lower_bound = 0
    for upper_bound in sizes:
        tried_sizes.add(upper_bound)
        if is_successful(upper_bound):
            while upper_bound > max(lower_bound + 1, lower_bound * config.max_bound_ratio):
                midpoint = (lower_bound + upper_bound) // 2
                tried_sizes.add(midpoint)
                if is_successful(midpoint):
                    upper_bound = midpoint
                else:
                    lower_bound = midpoint
            break
        lower_bound = upper_bound
    return sorted(tried_sizes)


def _build_curve_table(trials_by_method: dict[str, dict[str, list[_AttackTrial]]]) -> pl.DataFrame:
    """Return `Stress.curves`, with one row per trial."""
    return pl.DataFrame(
        {
            "method": method_name,
            "attack": attack_name,
            "accounts": trial.account_count,
            "replaced": trial.replaced_share,
            "overturned": trial.overturned_share,
            "contested": trial.contested,
        }
        for method_name, trials_by_attack in trials_by_method.items()
        for attack_name, trials in trials_by_attack.items()
        for trial in trials
    )


def _summarize_curves(curves: pl.DataFrame, voter_count: int, config: StressConfig) -> pl.DataFrame:
    """Return `Stress.needed`: for each method and attack, the smallest trials that replace and overturn."""
    accounts = pl.col("accounts")
    contested = pl.col("contested")
    is_replaced = pl.col("replaced") >= config.success_share
    is_overturned = pl.col("overturned") >= config.success_share
    return curves.group_by("method", "attack", maintain_order=True).agg(
        accounts=accounts.filter(is_replaced).first(),
        share=(accounts / (accounts + voter_count)).filter(is_replaced).first(),
        contested=contested.filter(is_replaced).first(),
        overturn_accounts=accounts.filter(is_overturned).first(),
        overturn_contested=contested.filter(is_overturned).first(),
    )
