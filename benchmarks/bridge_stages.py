"""Ablation study of `bridge`: disables each stage in turn, and prints the table in docs/bridge.md.

python -m benchmarks.bridge_stages [--polis DIRECTORY] [--first-seed N] [--seeds N]

DIRECTORY is as for benchmarks.rankers, and adds the stages that matter only on real conversations.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.measure import print_header, print_row
from benchmarks.polis import (
    HALF_SAMPLE,
    LIGHT_ATTACK_SAMPLE,
    compute_held_out_correlation,
    read_conversations,
    split_conversation,
)
from tests.support.configured_rankers import rank_with_config
from tests.support.planted_camps import (
    CONSENSUS_ITEM_COUNT,
    add_identical_accounts,
    generate_bloc_probabilities,
    generate_turnover_views,
    generate_up_probabilities,
    sample_arrival_likes,
    sample_camp_votes,
    sample_thinned_votes,
)
from tests.support.planted_clubs import sample_club_votes
from tests.support.ranking_metrics import compute_quality_correlation, compute_target_gain, get_item_column
from troth.bridging.methods.bridge.config import (
    AdversaryConfig,
    BridgeConfig,
    BrigadeConfig,
    CampWeightConfig,
    ImplicitFeedbackConfig,
    MergingConfig,
    ScoringConfig,
    StatusConfig,
)
from troth.bridging.simulation import SCENARIOS


class NoClubsConfig(BrigadeConfig):
    max_club_odds_ratio = 1


class MeanPriorConfig(ImplicitFeedbackConfig):
    cautious_prior_factor = 1


class NoFactorsConfig(ImplicitFeedbackConfig):
    max_batch_count = 0


class NoTurnoutConfig(ImplicitFeedbackConfig):
    neutral_turnout_ratio = 1e-9


class StageAblation(NamedTuple):
    """A configuration that disables one stage, and the metric that the stage is meant to improve."""

    stage_name: str
    config: BridgeConfig
    metric_name: str
    measure_metric: Callable[[BridgeConfig, int], float]  # takes a configuration and a seed


def measure_quality_correlation(scenario: str, config: BridgeConfig, seed: int) -> float:
    """Return the rank correlation of the scores with the planted quality."""
    community = SCENARIOS[scenario](seed)
    return compute_quality_correlation(rank_with_config(community.votes, config), community)


def measure_target_gain(scenario: str, config: BridgeConfig, seed: int) -> float:
    """Return the percentile points that the attack adds to its targets."""
    community = SCENARIOS[scenario](seed)
    baseline = rank_with_config(SCENARIOS["two-camps"](seed).votes, config)
    return compute_target_gain(rank_with_config(community.votes, config), baseline, community)


def count_accused_clubs(config: BridgeConfig, seed: int) -> int:
    """Return the number of brigades found among clubs that favour their own items at 20 times the odds."""
    return rank_with_config(sample_club_votes(20, seed), config).summary["brigades"]


def count_camps(sample_votes: Callable[[int], pl.DataFrame], config: BridgeConfig, seed: int) -> int:
    return len(rank_with_config(sample_votes(seed), config).camps)


def sample_bloc_votes(seed: int) -> pl.DataFrame:
    """Return the votes of four parties in two blocs."""
    votes = sample_camp_votes(generate_bloc_probabilities(), [160, 140, 110, 90], 0.8)
    return votes.sample(fraction=0.95, seed=seed)


def measure_opposition_weight(share: float, discipline: float, config: BridgeConfig, seed: int) -> float:
    """Return the weight of a minority that opposes the majority on every item.

    `discipline` is the probability that a vote follows its party.
    """
    rng = np.random.default_rng(seed)
    voters, items = np.indices((400, 100)).reshape(2, -1)
    party_lines = np.where(voters < share * 400, -1, 1) * np.where(items % 2, -1, 1)
    vote_values = np.where(rng.random(len(voters)) < discipline, party_lines, -party_lines)
    votes = pl.DataFrame({"voter": voters, "item": items, "vote": vote_values})
    return min(rank_with_config(votes, config).summary["say"])


def measure_quality_with_wrong_anchors(config: BridgeConfig, seed: int) -> float:
    """Return the rank correlation with quality if the three worst items are anchored as good."""
    community = SCENARIOS["sockpuppets"](seed)
    anchors = dict.fromkeys(np.argsort(community.quality)[:3].tolist(), 1)
    return compute_quality_correlation(rank_with_config(community.votes, config, anchors=anchors), community)


def is_scenario_contested(scenario: str, config: BridgeConfig, seed: int) -> bool:
    return rank_with_config(SCENARIOS[scenario](seed).votes, config).contested


def count_supported_items(scenario: str, config: BridgeConfig, seed: int) -> int:
    return (rank_with_config(SCENARIOS[scenario](seed).votes, config).items["status"] == "supported").sum()


def measure_polis_correlation(
    conversations: list[pl.DataFrame], sample_name: str, config: BridgeConfig, seed: int
) -> float:
    """Return the mean over `conversations` of the scores' correlation with held-out approval."""
    correlations = []
    for votes in conversations:
        samples, held_out_approvals = split_conversation(votes, seed)
        ranking = rank_with_config(samples[sample_name], config)
        correlations.append(compute_held_out_correlation(ranking, held_out_approvals))
    return np.mean(correlations)


def count_opposed_supported_items(down_rate: float, config: BridgeConfig, seed: int) -> int:
    """Count the supported items that a planted camp opposes, with `down_rate` of the down votes."""
    community = SCENARIOS["majority-80"](seed)
    is_recorded = np.random.default_rng(seed).random(len(community.votes)) < down_rate
    ranking = rank_with_config(community.votes.filter((community.vote_values > 0) | is_recorded), config)
    is_opposed = 1.25 * community.quality < 2 * np.abs(community.polarity[:, 0])
    return (is_opposed & (get_item_column(ranking, "status") == "supported")).sum()


def estimate_down_rate_with_spam(config: BridgeConfig, seed: int) -> float:
    """Return the estimated down rate if it is 0.01, and every voter also votes down one spam item."""
    votes = sample_camp_votes(generate_up_probabilities(2), [300, 150], 0.7)
    is_recorded = np.random.default_rng(seed).random(len(votes)) < 0.01
    spam_votes = pl.DataFrame({"voter": range(450), "item": 60, "vote": -1}).cast(votes.schema)
    votes = pl.concat([votes.filter((votes["vote"].to_numpy() > 0) | is_recorded), spam_votes])
    return rank_with_config(votes, config).summary["down_rate"]


def count_opposed_supported_items_with_turnover(config: BridgeConfig, seed: int) -> int:
    """Count the supported items that a camp opposes, if each voter stays for a quarter of the history."""
    up_probabilities = generate_up_probabilities(2, 150).clip(0.3)
    views = generate_turnover_views(600, 150, lifetime=0.25)
    ranking = rank_with_config(sample_thinned_votes(up_probabilities, [360, 240], views, 0.05, seed), config)
    return (ranking.items.filter(status="supported")["item"] >= CONSENSUS_ITEM_COUNT).sum()


def count_supported_items_with_visitors(config: BridgeConfig, seed: int) -> int:
    """Count the supported items if 50 accounts come only to vote up six unpopular ones."""
    up_probabilities = generate_up_probabilities(2, 120)
    up_probabilities[:, -6:] = 0.12
    votes = sample_thinned_votes(up_probabilities, [360, 240], 0.35, 0, seed)
    votes = add_identical_accounts(votes, 50, dict.fromkeys(range(114, 120), 1))
    return (rank_with_config(votes, config).items["status"] == "supported").sum()


def count_items_supported_against_small_party(config: BridgeConfig, seed: int) -> int:
    """Return how many of five items are supported although a party with 4.5% of the voters opposes them."""
    up_probabilities = generate_up_probabilities(2, 160)[[0, 1, 0]]
    up_probabilities[2, :5] = 0.02
    up_probabilities[2, 10:16] = 1 - up_probabilities[0, 10:16]
    votes = sample_camp_votes(up_probabilities, [555, 400, 45], 0.9).sample(fraction=0.95, seed=seed)
    return (get_item_column(rank_with_config(votes, config), "status")[:5] == "supported").sum()


def build_simulated_ablations() -> list[StageAblation]:
    """Return the ablations that are measured on simulated communities."""
    no_redundancy_test = MergingConfig(min_own_distinctness=-np.inf)
    # With a floor of 1, all camps have the same decorrelation and the same standard deviation.
    uniform_weights = CampWeightConfig(correlation_ridge=1)
    return [
        StageAblation(
            "Camps that are jointly distinct",
            BridgeConfig(merging=MergingConfig(min_own_distinctness=np.inf)),
            "camps found, of four parties in two blocs",
            partial(count_camps, sample_bloc_votes),
        ),
        StageAblation(
            "Merging arrival cohorts",
            BridgeConfig(merging=MergingConfig(cohort_ratio=0)),
            "camps found among the likes of two cohorts that agree",
            partial(count_camps, sample_arrival_likes),
        ),
        StageAblation(
            "Merging indistinct classes",
            BridgeConfig(merging=no_redundancy_test),
            "supported, `two-camps`",
            partial(count_supported_items, "two-camps"),
        ),
        StageAblation(
            "Adversarial classes",
            BridgeConfig(adversaries=AdversaryConfig(min_margin=0)),
            "quality, `sockpuppets`",
            partial(measure_quality_correlation, "sockpuppets"),
        ),
        StageAblation(
            "Exempting camps that agree on some items",
            BridgeConfig(adversaries=AdversaryConfig(agreement_factor=np.inf)),
            "contested, `two-camps-fierce`",
            partial(is_scenario_contested, "two-camps-fierce"),
        ),
        StageAblation(
            "Exempting a large minority",
            BridgeConfig(adversaries=AdversaryConfig(max_discounted_share=1)),
            "weight of an opposition of 45%",
            partial(measure_opposition_weight, 0.45, 0.75),
        ),
        StageAblation(
            "Exempting camps on party lines",
            BridgeConfig(adversaries=AdversaryConfig(polarization_mean_square=np.inf)),
            "weight of a disciplined opposition of 30%",
            partial(measure_opposition_weight, 0.3, 0.98),
        ),
        StageAblation(
            "Less weight for a few anchors",
            BridgeConfig(adversaries=AdversaryConfig(anchor_count=1)),
            "quality, `sockpuppets` with three wrong anchors",
            measure_quality_with_wrong_anchors,
        ),
        StageAblation(
            "Brigades",
            BridgeConfig(brigades=BrigadeConfig(min_account_count=10**9)),
            "points gained, `brigade-mimic`",
            partial(measure_target_gain, "brigade-mimic"),
        ),
        StageAblation(
            "Exempting clubs",
            BridgeConfig(brigades=NoClubsConfig()),
            "brigades found among 12 clubs",
            count_accused_clubs,
        ),
        StageAblation(
            "Objections by classes",
            BridgeConfig(statuses=StatusConfig(objection_z_threshold=np.inf)),
            "supported, of five that a small party opposes",
            count_items_supported_against_small_party,
        ),
        StageAblation(
            "Ignored dislikes",
            BridgeConfig(implicit_feedback=ImplicitFeedbackConfig(neutral_ratio=1e-9)),
            "wrongly supported, `majority-80` with a tenth of its down votes",
            partial(count_opposed_supported_items, 0.1),
        ),
        StageAblation(
            "The down rate from turnout",
            BridgeConfig(implicit_feedback=NoTurnoutConfig()),
            "wrongly supported, `majority-80` with 40% of its down votes",
            partial(count_opposed_supported_items, 0.4),
        ),
        StageAblation(
            "Factors of exposure",
            BridgeConfig(implicit_feedback=NoFactorsConfig()),
            "wrongly supported, with turnover and 5% of the down votes",
            count_opposed_supported_items_with_turnover,
        ),
        StageAblation(
            "Excluding visitors",
            BridgeConfig(statuses=StatusConfig(min_turnout_ratio=0)),
            "supported, of ten common items, with only likes and 50 visitors",
            count_supported_items_with_visitors,
        ),
        StageAblation(
            "Bounding the effect of spam",
            BridgeConfig(implicit_feedback=ImplicitFeedbackConfig(max_ratio_gain=1000)),
            "estimate of a down rate of 0.01, with one spam item",
            estimate_down_rate_with_spam,
        ),
        StageAblation(
            "A cautious prior on dislikes",
            BridgeConfig(implicit_feedback=MeanPriorConfig()),
            "wrongly supported, `majority-80` with only likes",
            partial(count_opposed_supported_items, 0),
        ),
        StageAblation(
            "Weights by correlation and spread",
            BridgeConfig(camp_weights=uniform_weights),
            "quality, `partisans-40`",
            partial(measure_quality_correlation, "partisans-40"),
        ),
    ]


def build_polis_ablations(conversations: list[pl.DataFrame]) -> list[StageAblation]:
    """Return the ablations that are measured on real conversations."""
    return [
        StageAblation(
            "Merging by correlation, and contrary classes last",
            BridgeConfig(merging=MergingConfig(strong_correlation=np.inf)),
            f"Polis, {LIGHT_ATTACK_SAMPLE}",
            partial(measure_polis_correlation, conversations, LIGHT_ATTACK_SAMPLE),
        ),
        StageAblation(
            "Excluding indiscriminate voters",
            BridgeConfig(merging=MergingConfig(flat_variance_ratio=0)),
            f"Polis, {HALF_SAMPLE}",
            partial(measure_polis_correlation, conversations, HALF_SAMPLE),
        ),
        StageAblation(
            "Penalty for the lowest camp",
            BridgeConfig(scoring=ScoringConfig(lowest_camp_weight=0)),
            f"Polis, {HALF_SAMPLE}",
            partial(measure_polis_correlation, conversations, HALF_SAMPLE),
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--polis", type=Path, metavar="DIRECTORY")
    parser.add_argument("--first-seed", type=int, default=500)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    ablations = build_simulated_ablations()
    if arguments.polis:
        ablations += build_polis_ablations(read_conversations(arguments.polis))

    print_header("stage", "measure", "with", "without")
    for ablation in ablations:
        enabled_mean = np.mean([ablation.measure_metric(BridgeConfig(), seed) for seed in seeds])
        disabled_mean = np.mean([ablation.measure_metric(ablation.config, seed) for seed in seeds])
        print_row(ablation.stage_name, ablation.metric_name, enabled_mean, disabled_mean)


if __name__ == "__main__":
    main()
