"""Minimises the loss of `intercept` by alternating least squares, with momentum and local refinement."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from troth.bridging.methods.als import compute_balancing_matrix
from troth.bridging.methods.intercept.config import InterceptConfig
from troth.bridging.methods.intercept.regression import (
    SideParams,
    build_regression_features,
    run_shard_sweep,
    select_shard_totals,
    solve_side,
    solve_voters_with_error,
)
from troth.bridging.votes import VoteNetwork
from troth.core.arrays import Bools, Floats, Ints
from troth.core.convergence import Convergence, StoppingCriteria, iterate_until_converged


class InterceptSolution(NamedTuple):
    """A local minimum of the loss."""

    items: SideParams
    voters: SideParams
    item_ridge: Floats  # (dims + 1,): the penalties on an item's factors and intercept
    loss: float
    convergence: Convergence


class _SweepState(NamedTuple):
    items: SideParams
    previous_items: SideParams  # of the sweep before, for the momentum
    sweep_count: int


def minimize_intercept_loss(
    votes: VoteNetwork, initial_items: SideParams, stopping: StoppingCriteria, config: InterceptConfig
) -> InterceptSolution:
    """Sweep from `initial_items` until the items' parameters converge."""
    item_count, dims = initial_items.factors.shape
    voter_count = len(votes.voter_ids)
    # The loss is a sum of means, so the ridge on one row is the penalty times the mean votes per row.
    penalties = np.append(np.full(dims, config.factor_penalty / dims), config.intercept_penalty)
    voter_ridge = penalties * votes.vote_count / voter_count
    item_ridge = penalties * votes.vote_count / item_count
    shard_totals = votes.shards.map(select_shard_totals, votes.voter_totals)
    tol = config.tol if stopping.tol is None else stopping.tol

    def run_sweep(state: _SweepState) -> tuple[_SweepState, float]:
        is_accelerated = state.sweep_count >= config.warmup_sweep_count
        start = state.items
        if is_accelerated:
            start = _extrapolate_params(state.items, state.previous_items, config.momentum)
        feature_sums, voter_moment = votes.shards.sum(
            run_shard_sweep,
            shard_totals,
            build_regression_features(start),
            start.global_intercept,
            voter_ridge,
        )
        items = _minimize_penalty(
            solve_side(feature_sums, votes.item_totals, start.global_intercept, item_ridge),
            voter_moment / voter_count,
            penalties[0] / config.intercept_penalty,
        )
        changes = _compute_item_changes(start, items)
        change = float(changes.max())

        previous_items = state.items
        if is_accelerated and state.sweep_count % config.local_refinement_interval == 0 and change >= tol:
            items, previous_items = _refine_locally(
                votes, items, previous_items, changes >= tol, voter_ridge, item_ridge, config
            )
        if is_accelerated and item_count > config.large_item_count:
            rms_change = _compute_standardized_change(changes, votes.item_totals.vote_counts)
            change = min(change, rms_change * config.tol / config.negligible_change)
        return _SweepState(items, previous_items, state.sweep_count + 1), change

    state, convergence = iterate_until_converged(
        run_sweep,
        _SweepState(initial_items, initial_items, 0),
        stopping,
        max_iter=config.max_iter,
        tol=config.tol,
    )
    items = state.items
    voter_rows, squared_errors = votes.shards.concat(
        solve_voters_with_error, shard_totals, build_regression_features(items), voter_ridge
    )
    item_mean_squares = np.append((items.factors**2).mean(axis=0), (items.intercepts**2).mean())
    loss = (
        squared_errors.sum() / votes.vote_count
        + penalties @ ((voter_rows**2).mean(axis=0) + item_mean_squares)
        + config.intercept_penalty * items.global_intercept**2
    )
    voters = SideParams(voter_rows[:, :-1], voter_rows[:, -1], items.global_intercept)
    return InterceptSolution(items, voters, item_ridge, float(loss), convergence)


def _refine_locally(
    votes: VoteNetwork,
    items: SideParams,
    previous_items: SideParams,
    is_unconverged: Bools,
    voter_ridge: Floats,
    item_ridge: Floats,
    config: InterceptConfig,
) -> tuple[SideParams, SideParams]:
    """Run sweeps on the neighbourhood of the unconverged items alone, if that neighbourhood is small.

    Return the updated `items` and `previous_items`. An item with votes outside the neighbourhood is fixed.
    """
    item_mask = is_unconverged
    for _ in range(config.local_hop_count):
        voter_mask = votes.count_votes_per_voter(item_mask) > 0
        if votes.voter_totals.vote_counts[voter_mask].sum() > config.max_local_vote_share * votes.vote_count:
            return items, previous_items
        item_mask = votes.count_votes_per_item(voter_mask) > 0

    local_votes = votes.select_subnetwork(voter_mask, item_mask)
    shard_totals = local_votes.shards.map(select_shard_totals, local_votes.voter_totals)
    is_boundary = local_votes.item_totals.vote_counts < votes.item_totals.vote_counts[item_mask]
    local_items = items.select_rows(item_mask)
    previous_local_items = local_items
    boundary_items = local_items.select_rows(is_boundary)
    for _ in range(config.local_sweep_count):
        start = _extrapolate_params(local_items, previous_local_items, config.momentum)
        feature_sums, _ = local_votes.shards.sum(
            run_shard_sweep,
            shard_totals,
            build_regression_features(start),
            items.global_intercept,
            voter_ridge,
        )
        solved_items = solve_side(feature_sums, local_votes.item_totals, items.global_intercept, item_ridge)
        previous_local_items = local_items
        local_items = solved_items.replace_rows(is_boundary, boundary_items)
    return (
        items.replace_rows(item_mask, local_items),
        previous_items.replace_rows(item_mask, previous_local_items),
    )


def _compute_item_changes(old: SideParams, new: SideParams) -> Floats:
    """Return the largest absolute change among each item's parameters."""
    return reduce(np.maximum, np.abs(new.factors - old.factors).T, np.abs(new.intercepts - old.intercepts))


def _compute_standardized_change(changes: Floats, vote_counts: Ints) -> float:
    """Return the root mean square change in standard errors, taking a rating's standard deviation as 1/2."""
    return 2 * float(np.sqrt(changes**2 @ vote_counts / len(changes)))


def _extrapolate_params(current: SideParams, previous: SideParams, momentum: float) -> SideParams:
    """Return `current` plus `momentum` times the last step."""
    return SideParams(
        current.factors + momentum * (current.factors - previous.factors),
        current.intercepts + momentum * (current.intercepts - previous.intercepts),
        current.global_intercept + momentum * (current.global_intercept - previous.global_intercept),
    )


def _minimize_penalty(items: SideParams, voter_moment: Floats, penalty_ratio: float) -> SideParams:
    """Apply four reparameterisations that leave the predictions unchanged and reduce the penalty.

    Alternating least squares alone moves slowly in these directions. Only the items are returned, since the
    next sweep solves for the voters. `voter_moment` is the mean outer product of the voters'
    (factors, intercept, 1). `penalty_ratio` is the penalty on a factor over that on an intercept.
    """
    factors, intercepts, global_intercept = items
    item_count = len(factors)
    voter_factor_moment = voter_moment[:-2, :-2]
    voter_cross_moment = voter_moment[:-2, -2]
    voter_factor_mean = voter_moment[:-2, -1]
    ridge = penalty_ratio * np.eye(len(voter_factor_mean))

    # 1. Translate the item factors, and compensate in the voter intercepts.
    item_shift = _solve_system(
        voter_factor_moment + ridge, voter_cross_moment - penalty_ratio * (factors.sum(axis=0) / item_count)
    )
    factors = factors + item_shift
    voter_intercept_mean = voter_moment[-2, -1] - voter_factor_mean @ item_shift

    # 2. Translate the voter factors, and compensate in the item intercepts.
    item_factor_moment = factors.T @ factors / item_count
    voter_shift = _solve_system(
        item_factor_moment + ridge, intercepts @ factors / item_count - penalty_ratio * voter_factor_mean
    )
    intercepts = intercepts - factors.dot(voter_shift)
    shifted_mean = voter_factor_mean + voter_shift
    voter_covariance = voter_factor_moment - voter_factor_mean[:, None] * voter_factor_mean
    voter_factor_moment = voter_covariance + shifted_mean[:, None] * shifted_mean

    # 3. Give the voter and item factors equal second moments.
    factors = factors.dot(compute_balancing_matrix(voter_factor_moment, item_factor_moment))

    # 4. Give the global, voter and item intercepts equal means.
    item_intercept_mean = intercepts.sum() / item_count
    common_mean = (global_intercept + item_intercept_mean + voter_intercept_mean) / 3
    return SideParams(factors, intercepts + (common_mean - item_intercept_mean), common_mean)


def _solve_system(matrix: Floats, vector: Floats) -> Floats:
    """Solve a linear system. With one unknown, the default, a division avoids the overhead of LAPACK."""
    return vector / matrix[0] if len(vector) == 1 else np.linalg.solve(matrix, vector)
