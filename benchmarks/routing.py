"""Replays real conversations with live refits, and compares routing with a random order.

python -m benchmarks.routing [--polis DIRECTORY] [--votes FILE...] [--seeds 4]

A replayed voter can only be shown items to which they really responded. Each order is judged against the
ranking of all those responses.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measure import print_header, print_row
from benchmarks.polis import read_conversation
from tests.support.replay import (
    convert_to_sequential,
    draw_simultaneous_schedule,
    get_item_statuses,
    iter_routed_fits,
    rank_responses,
    show_random_items,
)
from troth.bridging.result import Ranking

# The dense part of a conversation.
MIN_VOTER_RESPONSES = 20
MIN_ITEM_RESPONSES = 30
MIN_VOTER_COUNT = 100
MAX_RESPONSE_COUNT = 40_000  # a larger conversation is replayed with a random sample of its voters

# Shares of all responses. Routing is judged at each of BUDGETS, and a random order also at larger shares.
BUDGETS = 0.5 / 1.25 ** np.arange(4, -1, -1)
RANDOM_BUDGETS = np.append(BUDGETS, [0.625, 0.8])
EARLY_REFITS = [0.04, 0.08, 0.14]
SEQUENTIAL_BUDGET_INDEX = 3
SEQUENTIAL_REFITS = 1 / 1.4 ** np.arange(8, -1, -1)  # shares of that budget

rank_consultation = partial(rank_responses, down_rate=1)  # as `troth serve` ranks a public forum


def build_dense_responses(votes: pl.DataFrame) -> np.ndarray:
    """Return the responses of the dense part of `votes`, of shape (n_voters, n_items), with NaN for none."""
    voters, items = (votes[name].rank("dense").to_numpy() - 1 for name in ("voter", "item"))
    responses = np.full((voters.max() + 1, items.max() + 1), np.nan)
    responses[voters, items] = votes["vote"].to_numpy()
    responses = np.random.default_rng(0).permutation(responses)
    responses = responses[np.isfinite(responses).sum(axis=1) >= MIN_VOTER_RESPONSES]
    responses = responses[np.isfinite(responses).sum(axis=1).cumsum() <= MAX_RESPONSE_COUNT]
    return responses[:, np.isfinite(responses).sum(axis=0) >= MIN_ITEM_RESPONSES]


def iter_conversations(options: argparse.Namespace) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield each input's directory name and votes, including the passes."""
    for path in sorted(options.polis.glob("*/participants-votes.csv")) if options.polis else []:
        yield path.parent.name, read_conversation(path.parent, with_passes=True)
    for path in options.votes:
        yield path.parent.name, pl.read_parquet(path)


def compare_rankings(ranking: Ranking, reference: Ranking) -> list[float]:
    """Return the shares of equal and of wrongly awarded statuses, the top ten's overlap and the brigades."""
    statuses, expected = (get_item_statuses(each, len(reference.items)) for each in (ranking, reference))
    return [
        (statuses == expected).mean(),
        ((statuses != expected) & (statuses != "undecided")).mean(),
        len(set(ranking.items["item"][:10]) & set(reference.items["item"][:10])),
        ranking.summary["brigades"],
    ]


def replay_conversation(responses: np.ndarray, reference: Ranking, seed: int) -> list[list[list[float]]]:
    """Return `compare_rankings` at each budget, for the random, the simultaneous and the sequential order."""
    rng = np.random.default_rng(seed)
    schedule = draw_simultaneous_schedule(responses, rng)

    def route_schedule(voters: np.ndarray, refit_shares: np.ndarray) -> list[Ranking]:
        refit_counts = (len(voters) * refit_shares).astype(int)
        fits = iter_routed_fits(responses, voters, refit_counts, rng, rank_consultation)
        return [ranking for _, ranking in fits]

    prefixes = [schedule[: int(len(schedule) * budget)] for budget in RANDOM_BUDGETS]
    orders = [
        [rank_consultation(responses, show_random_items(responses, prefix, rng)) for prefix in prefixes],
        route_schedule(schedule, np.append(EARLY_REFITS, BUDGETS))[len(EARLY_REFITS) :],
        route_schedule(convert_to_sequential(prefixes[SEQUENTIAL_BUDGET_INDEX], rng), SEQUENTIAL_REFITS)[-1:],
    ]
    return [[compare_rankings(ranking, reference) for ranking in rankings] for rankings in orders]


def compute_saving(budgets: np.ndarray, agreement: float, random_agreements: np.ndarray) -> float:
    """Return 1 - 1/c, where a random order with c times `budgets` has a mean of `agreement` equal statuses.

    The random order's curve is interpolated linearly, from no equal statuses to all of them.
    """
    factors = np.geomspace(0.25, 1 / budgets.min(), 1000)
    curve = np.interp(factors[:, None] * budgets, [0, *RANDOM_BUDGETS, 1], [0, *random_agreements, 1])
    return 1 - 1 / factors[np.argmax(curve.mean(axis=1) >= agreement - 1e-9)]


def compute_standard_error(differences: np.ndarray) -> float:
    """Return the standard error of the mean of `differences`, of shape (n_seeds, n_budgets).

    The orders of one seed share a schedule, so their differences are paired.
    """
    return differences.mean(axis=1).std(ddof=1) / np.sqrt(len(differences))


def format_comparison(routed: np.ndarray, random: np.ndarray, indices: slice) -> list[str]:
    """Format results of shape (n_seeds, n_budgets, 4). `indices` selects `routed`'s budgets from `random`."""
    agreement, wrong_share, top_overlap, _ = routed.mean(axis=(0, 1))
    baseline = random[:, indices].mean(axis=(0, 1))
    differences = routed - random[:, indices]
    return [
        f"{agreement:.0%} / {baseline[0]:.0%} ± {100 * compute_standard_error(differences[..., 0]):.1f}",
        f"{wrong_share:.0%} / {baseline[1]:.0%}",
        f"{top_overlap:.1f} / {baseline[2]:.1f} ± {compute_standard_error(differences[..., 2]):.1f}",
        f"{compute_saving(BUDGETS[indices], agreement, random[:, :, 0].mean(axis=0)):.0%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--polis", type=Path, help="a directory with one Polis export in each subdirectory")
    parser.add_argument(
        "--votes", nargs="*", type=Path, default=[], help="Parquet: voter, item, vote of -1, 0, 1"
    )
    parser.add_argument("--seeds", type=int, default=4)
    options = parser.parse_args()
    if not (options.polis or options.votes):
        parser.error("give --polis or --votes")
    if options.seeds < 2:
        parser.error("--seeds must be at least 2")
    measures = ("same status", "wrong status", "of the top ten", "votes saved")
    print("Each pair of figures is routing / a random order, ± the standard error of their difference.")
    print_header(
        "conversation",
        "voters x items",
        *(f"{order}: {measure}" for order in ("simultaneous", "sequential") for measure in measures),
        "routed fits with a brigade",
    )
    for name, votes in iter_conversations(options):
        responses = build_dense_responses(votes)
        if len(responses) < MIN_VOTER_COUNT:
            print_row(name, f"only {len(responses)} voters have {MIN_VOTER_RESPONSES} responses")
            continue
        reference = rank_consultation(responses, np.isfinite(responses))
        replays = [replay_conversation(responses, reference, seed) for seed in range(options.seeds)]
        random, simultaneous, sequential = map(np.array, zip(*replays, strict=True))
        print_row(
            name,
            "{:,} x {}".format(*responses.shape),
            *format_comparison(simultaneous, random, slice(len(BUDGETS))),
            *format_comparison(
                sequential, random, slice(SEQUENTIAL_BUDGET_INDEX, SEQUENTIAL_BUDGET_INDEX + 1)
            ),
            np.count_nonzero(simultaneous[:, :, 3]) + np.count_nonzero(sequential[:, :, 3]),
        )


if __name__ == "__main__":
    main()
