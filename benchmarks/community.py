"""Prints the tables in docs/community.md.

python -m benchmarks.community [cold-start camps honesty forecasts latency] [--seeds 5]
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
from scipy.stats import spearmanr

import troth
from benchmarks.synthetic import iter_vote_chunks
from tests.support.communities import (
    CAMP_METHODS,
    add_uninformative_voters,
    generate_forecast_votes,
    generate_item_split,
    sample_votes_per_item,
)
from troth.bridging.methods.registry import METHODS
from troth.bridging.simulation import SCENARIOS

FIRST_SEED = 100  # above the seeds that the tests use
ResultRows = Iterator[dict[str, object]]


def measure_cold_start(seed: int) -> ResultRows:
    """Measure the rank correlation of new items' scores with their true quality."""
    for scenario in ("expert-forum", "majority-80"):
        community, training_votes, held_out_votes = generate_item_split(scenario, seed)
        for method in METHODS:
            ranking = troth.rank(training_votes, method)
            correlations = {}
            for votes_per_item in (3, 10):
                items = ranking.score(sample_votes_per_item(held_out_votes, votes_per_item, seed))
                true_quality = community.quality[items["item"]]
                correlations[f"{votes_per_item} votes"] = spearmanr(items["score"], true_quality)[0]
            yield {"scenario": scenario, "method": method, **correlations}


def measure_camp_recovery(seed: int) -> ResultRows:
    """Measure camp recall at 90 to 10, and how well the minority's feed matches its preferences."""
    community = SCENARIOS["majority-90"](seed)
    minority_preference = 1.25 * community.quality - 2 * community.polarity[:, 0]
    for method in CAMP_METHODS:
        ranking = troth.rank(community.votes, method)
        voter_camps = ranking.voters.sort("voter")["camp"].to_numpy()
        feed = ranking.feed(2)
        yield {
            "method": method,
            "majority assigned": np.mean(voter_camps[community.voter_sides == 1] == 1),
            "minority assigned": np.mean(voter_camps[community.voter_sides == -1] == 2),
            "minority's feed": spearmanr(feed["score"], minority_preference[feed["item"]])[0],
        }


def measure_honesty(seed: int) -> ResultRows:
    """Measure the mean honesty of each type of voter, in camps of 80 to 20."""
    votes, voter_types = add_uninformative_voters(SCENARIOS["majority-80"](seed), seed)
    type_names = ("majority", "minority", "constant", "random")
    for method in METHODS:
        honesty = troth.rank(votes, method).voters.sort("voter")["honesty"].to_numpy()
        yield {"method": method} | {name: honesty[voter_types == name].mean() for name in type_names}


def measure_forecast_accuracy(seed: int) -> ResultRows:
    """Measure the accuracy of the majority and of the surprisingly popular answer."""
    votes, true_answers = generate_forecast_votes(seed)
    items = troth.rank(votes, "mean").items.sort("item")
    is_majority_correct = np.sign(items["score"].to_numpy()) == true_answers
    is_surprising_correct = np.sign(items["surprisingly_popular"].to_numpy()) == true_answers
    for answer, is_correct in (
        ("majority", is_majority_correct),
        ("surprisingly popular", is_surprising_correct),
    ):
        yield {
            "answer": answer,
            "all items": is_correct.mean(),
            "where the majority is wrong": is_correct[~is_majority_correct].mean(),
        }


def measure_latency(seed: int) -> ResultRows:
    """Measure the milliseconds to fit ten votes per voter, and to score three votes on the loaded result."""
    rankings = {}
    fit_seconds = {}
    for voter_count in (1_000, 1_000_000):
        rankings[voter_count], fit_seconds[voter_count] = fit_and_reload(voter_count, seed)
    rng = np.random.default_rng(seed)
    score_seconds = {voter_count: [] for voter_count in rankings}
    # The sizes alternate, so that a load on the machine slows both equally.
    for voter_count in 200 * list(rankings):
        new_votes = [(f"u{voter}", -1, 1) for voter in rng.integers(voter_count, size=3)]
        start_time = time.perf_counter()
        rankings[voter_count].score(new_votes)
        score_seconds[voter_count].append(time.perf_counter() - start_time)
    for voter_count in rankings:
        yield {
            "voters": f"{voter_count:,}",
            "refit": 1e3 * fit_seconds[voter_count],
            "score": 1e3 * np.median(score_seconds[voter_count]),
        }


def fit_and_reload(voter_count: int, seed: int) -> tuple[troth.Ranking, float]:
    """Rank synthetic votes. Return the ranking after saving and loading it, and the seconds of the fit."""
    votes = pl.concat(iter_vote_chunks(10 * voter_count, voter_count, max(voter_count // 20, 100), seed))
    # The first rows are reassigned so that every voter has a vote.
    row_index = pl.int_range(pl.len())
    votes = votes.with_columns(
        voter=pl.format("u{}", pl.when(row_index < voter_count).then(row_index).otherwise("voter"))
    )
    start_time = time.perf_counter()
    ranking = troth.rank(votes)
    fit_seconds = time.perf_counter() - start_time
    with tempfile.TemporaryDirectory() as output_directory:
        return troth.load(ranking.save(output_directory, "parquet")), fit_seconds


BENCHMARKS: dict[str, Callable[[int], ResultRows]] = {
    "cold-start": measure_cold_start,
    "camps": measure_camp_recovery,
    "honesty": measure_honesty,
    "forecasts": measure_forecast_accuracy,
    "latency": measure_latency,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(BENCHMARKS))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    pl.Config(tbl_formatting="MARKDOWN", tbl_rows=-1, float_precision=3, fmt_str_lengths=40).__enter__()
    pl.Config.set_tbl_hide_column_data_types().set_tbl_hide_dataframe_shape()
    for name in arguments.parts:
        measure = BENCHMARKS[name]
        seeds = range(FIRST_SEED, FIRST_SEED + (1 if name == "latency" else arguments.seeds))
        rows = pl.DataFrame([row for seed in seeds for row in measure(seed)])
        print(measure.__doc__, rows.group_by(pl.col(pl.String), maintain_order=True).mean(), "", sep="\n")


if __name__ == "__main__":
    main()
