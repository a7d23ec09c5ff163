"""Compares `troth.leaderboard` with evalica and crowd-kit, for accuracy and for speed.

    python -m benchmarks.leaderboard [accuracy|coverage|speed] [--crowdkit]

Each library gets its input in its native format. Only troth's time includes intervals.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import evalica
import numpy as np
import polars as pl
from crowdkit.aggregation import BradleyTerry, NoisyBradleyTerry

import troth
from benchmarks.measure import measure_seconds, print_header, print_row
from tests.support.arenas import compute_strength_coverage, get_leaderboard_column, simulate_arena

EVALICA_WINNERS = {"left": evalica.Winner.X, "right": evalica.Winner.Y, "tie": evalica.Winner.Draw}
JUDGE_COUNT = 80
SPEED_INPUT_SIZES = ((20_000, 50), (200_000, 100), (2_000_000, 200), (200_000, 3000))  # (comparisons, items)
MAX_NOISY_MODEL_ITEMS = 100  # crowd-kit's noisy Bradley-Terry takes minutes on the larger inputs


def simulate_comparisons(
    seed: int, row_count: int, item_count: int, unreliable_share: float
) -> tuple[pl.DataFrame, np.ndarray]:
    """Return a table of comparisons, and the items' true strengths in log-odds.

    `unreliable_share` is a share of the judges. A quarter of those reverse the order, and the others ignore
    the items and favour the left side.
    """
    rng = np.random.default_rng(seed)
    strengths = rng.normal(size=item_count)
    judges = rng.integers(JUDGE_COUNT, size=row_count)
    left_items = rng.integers(item_count, size=row_count)
    right_items = (left_items + rng.integers(1, item_count, size=row_count)) % item_count
    unreliable_count = JUDGE_COUNT * unreliable_share
    trusts = np.select([judges < unreliable_count / 4, judges < unreliable_count], [-1, 0], 1)
    side_biases = np.where(trusts == 0, 1.5, 0.0)
    differences = strengths[left_items] - strengths[right_items]
    preferences = trusts * differences + side_biases + rng.logistic(size=row_count)
    winners = np.select([preferences > 0.3, preferences < -0.3], ["left", "right"], "tie")
    table = pl.DataFrame({"left": left_items, "right": right_items, "worker": judges}).cast(pl.String)
    return table.with_columns(winner=winners), strengths


def build_peer_fitters(table: pl.DataFrame) -> dict[str, Callable[[], Any]]:
    """Return a function for each peer method, which fits `table` and returns log-odds scores by item.

    The input is converted here, so that the conversion is not timed. crowd-kit does not accept ties.
    """
    left_items = table["left"].to_list()
    right_items = table["right"].to_list()
    evalica_winners = [EVALICA_WINNERS[winner] for winner in table["winner"]]
    winner_name = pl.when(winner="left").then("left").otherwise("right")
    crowdkit_frame = table.filter(pl.col("winner") != "tie").with_columns(label=winner_name).to_pandas()

    def fit_evalica() -> Any:
        return np.log(evalica.bradley_terry(left_items, right_items, evalica_winners).scores)

    def fit_crowdkit() -> Any:
        return np.log(BradleyTerry(n_iter=100).fit_predict(crowdkit_frame))

    def fit_crowdkit_noisy() -> Any:
        probabilities = NoisyBradleyTerry().fit_predict(crowdkit_frame)
        return np.log(probabilities / (1 - probabilities))

    return {
        "evalica Bradley-Terry": fit_evalica,
        "crowd-kit Bradley-Terry": fit_crowdkit,
        "crowd-kit noisy Bradley-Terry": fit_crowdkit_noisy,
    }


def fit_troth_scores(table: pl.DataFrame, method: str) -> dict[str, float]:
    return dict(troth.leaderboard(table, method).items.select("item", "score").rows())


def measure_unexplained_variance(unreliable_share: float) -> dict[str, float]:
    """Return each method's mean of 1 - r^2 over five seeds, for the correlation r of scores and strengths."""
    errors = defaultdict(list)
    for seed in range(5):
        table, strengths = simulate_comparisons(seed, 6000, 50, unreliable_share)
        fitters = {
            f"`{method}`": partial(fit_troth_scores, table, method) for method in ("auto", "bradley-terry")
        }
        for method_name, fit_scores in (fitters | build_peer_fitters(table)).items():
            scores = fit_scores()
            correlation = np.corrcoef([scores[str(item)] for item in range(len(strengths))], strengths)[0, 1]
            errors[method_name].append(1 - correlation**2)
    return {method_name: np.mean(seed_errors) for method_name, seed_errors in errors.items()}


def print_accuracy_table() -> None:
    reliable_errors = measure_unexplained_variance(unreliable_share=0)
    unreliable_errors = measure_unexplained_variance(unreliable_share=0.5)
    print_header("method", "no bad judges", "half of them bad")
    for method_name, reliable_error in reliable_errors.items():
        print_row(method_name, reliable_error, unreliable_errors[method_name])


def print_coverage_table() -> None:
    """Print means over 20 simulations in which half of the judges ignore the items."""
    print_header(
        "comparisons per judge", "scores over true strengths", "intervals cover", "rank ranges cover"
    )
    for judge_count in (80, 300, 2000):
        rows = []
        for seed in range(20):
            table, strengths = simulate_arena(6000, 50, [1, 0] * (judge_count // 2), seed=seed)
            board = troth.leaderboard(table)
            ranks = (-strengths).argsort().argsort() + 1
            best_ranks, worst_ranks = (
                get_leaderboard_column(board, name) for name in ("best_rank", "worst_rank")
            )
            slope = get_leaderboard_column(board) @ strengths / (strengths @ strengths)
            rank_coverage = np.mean((best_ranks <= ranks) & (ranks <= worst_ranks))
            rows.append((slope, compute_strength_coverage(board, strengths), rank_coverage))
        print_row(6000 // judge_count, *np.mean(rows, axis=0))


def print_speed_table(includes_crowdkit: bool) -> None:
    print_header(
        "comparisons",
        "items",
        "judges",
        "troth, seconds",
        "with a covariate",
        "peer",
        "seconds",
        "times faster",
    )
    for row_count, item_count in SPEED_INPUT_SIZES:
        table, _ = simulate_comparisons(0, row_count, item_count, unreliable_share=0.5)
        run_count = 2 + 300_000 // row_count
        peer_seconds = {
            name: measure_seconds(fit_scores, run_count if "evalica" in name else 1)
            for name, fit_scores in build_peer_fitters(table).items()
            if "evalica" in name
            or (includes_crowdkit and ("noisy" not in name or item_count <= MAX_NOISY_MODEL_ITEMS))
        }
        lengths = np.random.default_rng(0).integers(1, 2000, (2, row_count))
        for judge_count, rows in ((JUDGE_COUNT, table), (1, table.drop("worker"))):
            troth_seconds = measure_seconds(partial(troth.leaderboard, rows), run_count)
            rows = rows.with_columns(left_length=lengths[0], right_length=lengths[1])
            covariate_seconds = measure_seconds(
                partial(troth.leaderboard, rows, covariates="length"), run_count
            )
            sizes = (f"{row_count:,}", f"{item_count:,}", judge_count)
            for name, seconds in peer_seconds.items():
                print_row(*sizes, troth_seconds, covariate_seconds, name, seconds, seconds / troth_seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "table", nargs="?", choices=["accuracy", "coverage", "speed"], help="the default is all"
    )
    parser.add_argument("--crowdkit", action="store_true", help="also time crowd-kit, which takes minutes")
    arguments = parser.parse_args()
    if arguments.table in (None, "accuracy"):
        print_accuracy_table()
    if arguments.table in (None, "coverage"):
        print_coverage_table()
    if arguments.table in (None, "speed"):
        print_speed_table(arguments.crowdkit)


if __name__ == "__main__":
    main()
