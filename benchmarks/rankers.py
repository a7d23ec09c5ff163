"""Compares the ranking methods on simulated communities or real conversations: the tables in docs/bridge.md.

python -m benchmarks.rankers [--polis DIRECTORY] [--first-seed N] [--seeds N]

DIRECTORY has one subdirectory for each conversation, as in github.com/compdemocracy/openData.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import troth
from benchmarks.measure import print_header, print_row
from benchmarks.polis import (
    HALF_SAMPLE,
    HISTORY_SAMPLE,
    compute_held_out_correlation,
    read_conversations,
    split_conversation,
)
from tests.support.ranking_metrics import (
    compute_quality_correlation,
    compute_target_gain,
    measure_interval_coverage,
    sample_anchors,
)
from troth.bridging.simulation import SCENARIOS

METHODS = ("mean", "intercept", "entropy", "bridge")
ANCHOR_METHODS = ("entropy", "bridge")  # the methods that accept `anchors`
HONEST_SCENARIOS = (
    "four-profiles-80",
    "two-camps",
    "two-camps-fierce",
    "majority-80",
    "majority-90",
    "two-divides-75",
    "echo-chambers",
    "one-camp",
)
ATTACK_SCENARIOS = ("expert-forum", "sockpuppets", "sockpuppets-30", "sockpuppets-20-on-70", "partisans-40")
# In these, the votes alone cannot distinguish the attackers from a camp.
AMBIGUOUS_SCENARIOS = ("sockpuppets-45", "sockpuppets-30-on-70", "expert-forum-taste")
BRIGADE_SCENARIOS = (
    "brigade",
    "brigade-script",
    "brigade-mimic",
    "brigade-mimic-small",
    "brigade-mimic-single",
)


def print_quality_row(scenario: str, seeds: range, use_anchors: bool) -> None:
    """Print each method's mean rank correlation with quality, and how often `bridge` is contested."""
    correlations: dict[str, list[float]] = {
        method: [] for method in (ANCHOR_METHODS if use_anchors else METHODS)
    }
    contested_count = 0
    for seed in seeds:
        community = SCENARIOS[scenario](seed)
        anchors = sample_anchors(community, seed) if use_anchors else None
        rankings = {method: troth.rank(community.votes, method, anchors=anchors) for method in correlations}
        for method, ranking in rankings.items():
            correlations[method].append(compute_quality_correlation(ranking, community))
        contested_count += rankings["bridge"].contested
    label = f"`{scenario}`, ten anchors" if use_anchors else f"`{scenario}`"
    cells = [f"{np.mean(correlations[method]):.2f}" if method in correlations else "" for method in METHODS]
    print_row(label, *cells, f"{contested_count / len(seeds):.0%}")


def print_quality_table(seeds: range) -> None:
    print_header("rank correlation with quality", *METHODS, "contested")
    for scenario in HONEST_SCENARIOS + ATTACK_SCENARIOS + AMBIGUOUS_SCENARIOS:
        print_quality_row(scenario, seeds, use_anchors=False)
    for scenario in AMBIGUOUS_SCENARIOS:
        print_quality_row(scenario, seeds, use_anchors=True)


def print_brigade_table(seeds: range) -> None:
    """Print the mean gain of each brigade's targets, relative to the same community without the brigade."""
    print_header("percentile points gained by the targets", *METHODS)
    baselines = {
        (method, seed): troth.rank(SCENARIOS["two-camps"](seed).votes, method)
        for method in METHODS
        for seed in seeds
    }
    for scenario in BRIGADE_SCENARIOS:
        communities = {seed: SCENARIOS[scenario](seed) for seed in seeds}
        mean_gains = []
        for method in METHODS:
            gains = [
                compute_target_gain(troth.rank(community.votes, method), baselines[method, seed], community)
                for seed, community in communities.items()
            ]
            mean_gains.append(round(np.mean(gains)))
        print_row(f"`{scenario}`", *mean_gains)


def print_coverage_table(seeds: range) -> None:
    """Print the coverage of the intervals of `bridge`, by vote density and by the sizes of two camps."""
    print_header("coverage of the 95% intervals", "50/50", "80/20", "90/10")
    for votes_per_voter in (10, 40):
        coverages = [
            np.mean([measure_interval_coverage(seed, majority_share, votes_per_voter)[0] for seed in seeds])
            for majority_share in (0.5, 0.8, 0.9)
        ]
        print_row(f"{votes_per_voter} votes a voter", *(f"{coverage:.0%}" for coverage in coverages))


def iter_polis_trials(votes: pl.DataFrame, seed: int) -> Iterator[tuple[str, str, float, bool]]:
    """Yield the sample name, method, held-out correlation and contested flag of each fit of one split."""
    samples, held_out_approvals = split_conversation(votes, seed)
    for method in METHODS:
        baseline = troth.rank(samples[HALF_SAMPLE], method)
        for sample_name, sample in samples.items():
            ranking = troth.rank(sample, method, previous=baseline if sample_name == HISTORY_SAMPLE else None)
            correlation = compute_held_out_correlation(ranking, held_out_approvals)
            yield sample_name, method, correlation, ranking.contested


def print_polis_table(root_directory: Path, seeds: range) -> None:
    """Print each method's held-out correlation, averaged over the conversations and `seeds`."""
    rows = [
        trial
        for votes in read_conversations(root_directory)
        for seed in seeds
        for trial in iter_polis_trials(votes, seed)
    ]
    trials = pl.DataFrame(rows, schema=["sample", "method", "correlation", "contested"], orient="row")
    print_header("voters fitted", *METHODS, "contested")
    for (sample_name,), sample_trials in trials.group_by("sample", maintain_order=True):
        cells = [f"{sample_trials.filter(method=method)['correlation'].mean():.2f}" for method in METHODS]
        contested_share = sample_trials.filter(method="bridge")["contested"].mean()
        print_row(sample_name, *cells, f"{contested_share:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--polis", type=Path, metavar="DIRECTORY", help="measure these conversations, and not the simulations"
    )
    parser.add_argument("--first-seed", type=int, default=500)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    if arguments.polis:
        print_polis_table(arguments.polis, seeds)
    else:
        print_quality_table(seeds)
        print_brigade_table(seeds)
        print_coverage_table(seeds)


if __name__ == "__main__":
    main()
