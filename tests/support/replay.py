"""Replays known responses as if a routing policy had chosen each voter's items.

`responses` has shape (n_voters, n_items), with 1, -1, 0 for a pass, and NaN where the response is unknown.
A schedule lists the voter of each successive response.
"""

import numpy as np
import polars as pl

import troth
from troth.bridging.routing import RoutingPolicy

ALIGNMENT_INTERVAL = 50  # responses between updates of the policy's vote counts, as snapshots lag in a server


def rank_responses(responses, is_shown, previous=None, **options):
    """Rank the entries of `responses` that `is_shown` marks. Ids are the row and column indices."""
    voters, items = np.nonzero(is_shown)
    votes = pl.DataFrame({"voter": voters, "item": items, "vote": responses[is_shown]})
    return troth.rank(votes, previous=previous, scale=(-1, 1), threads=1, **options)


def get_item_statuses(ranking, item_count):
    """Return the status of each item index. An item without votes is undecided."""
    statuses = np.full(item_count, "undecided")
    statuses[ranking.items["item"].to_numpy()] = ranking.items["status"].to_list()
    return statuses


def draw_simultaneous_schedule(responses, rng):
    """Return a schedule of all known responses, in which every voter proceeds evenly from start to end."""
    counts = (~np.isnan(responses)).sum(axis=1)
    times = np.concatenate([(np.arange(count) + rng.random()) / count for count in counts])
    return np.repeat(np.arange(len(counts)), counts)[np.argsort(times)]


def convert_to_sequential(schedule, rng):
    """Reorder `schedule` so that voters arrive in a random order, and each leaves before the next."""
    arrival_ranks = rng.permutation(schedule.max() + 1)
    return schedule[np.argsort(arrival_ranks[schedule])]


def show_random_items(responses, schedule, rng):
    """Return the mask of the items that a uniformly random order shows."""
    keys = np.where(np.isnan(responses), np.inf, rng.random(responses.shape))
    return keys.argsort(axis=1).argsort(axis=1) < np.bincount(schedule, minlength=len(responses))[:, None]


def iter_routed_fits(responses, schedule, refit_counts, rng, refit=rank_responses):
    """Route the responses one at a time, and yield (is_shown, ranking) after each of `refit_counts`.

    `refit(responses, is_shown, previous)` returns the ranking on which routing then depends.
    """
    item_count = responses.shape[1]
    is_known = ~np.isnan(responses)
    is_shown = np.zeros(responses.shape, bool)
    vote_counts = np.zeros(item_count)
    ranking = None
    rows = pl.Series([None] * item_count, dtype=pl.Int64)
    for voters in np.split(schedule, refit_counts)[:-1]:
        fitted_policy = RoutingPolicy.from_ranking(ranking)
        for index, voter in enumerate(voters):
            if index % ALIGNMENT_INTERVAL == 0:
                policy = fitted_policy.align_to_items(rows, vote_counts)
            voted_items = is_shown[voter].nonzero()[0]
            [item] = policy.select_items(voted_items, responses[voter, voted_items], is_known[voter], 1, rng)
            is_shown[voter, item] = True
            vote_counts[item] += responses[voter, item] != 0
        ranking = refit(responses, is_shown, ranking)
        rows = ranking._get_item_rows(pl.int_range(item_count, eager=True))
        yield is_shown.copy(), ranking
