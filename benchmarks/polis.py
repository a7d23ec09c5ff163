"""Held-out evaluation of a ranking on Polis conversations, for benchmarks.rankers and bridge_stages.

A conversation has no ground truth. A ranking of half of its voters is therefore compared with each item's
lowest approval across Polis' own groups in the other half.
"""

from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit
from scipy.stats import spearmanr

from troth.bridging.result import Ranking

# Names of training samples, which are also row labels in the printed tables.
HALF_SAMPLE = "a random half"
LIGHT_ATTACK_SAMPLE = "10% sockpuppets"
HISTORY_SAMPLE = "40% sockpuppets, `previous` given"

MIN_GROUP_SIZE = 30  # voters; a smaller group's approvals are too noisy to be a target
MIN_GROUP_VOTES = 5  # held-out votes from every group that an item needs to be evaluated


def read_conversations(root_directory: Path) -> list[pl.DataFrame]:
    """Read each subdirectory of `root_directory` that has a Polis export."""
    paths = sorted(root_directory.glob("*/participants-votes.csv"))
    return [read_conversation(path.parent) for path in paths]


def read_conversation(directory: Path, with_passes: bool = False) -> pl.DataFrame:
    """Return the up and down votes on statements that passed moderation, with each voter's Polis group."""
    participants = pl.read_csv(directory / "participants-votes.csv", infer_schema=False)
    statements = pl.read_csv(directory / "comments.csv", infer_schema=False)
    accepted_ids = set(statements.filter(pl.col("moderated") != "-1")["comment-id"])
    vote_columns = sorted(accepted_ids & set(participants.columns))
    votes = participants.with_row_index("voter").unpivot(
        vote_columns, index=["voter", "group-id"], variable_name="item", value_name="vote"
    )
    votes = votes.rename({"group-id": "group"}).cast(pl.Int64, strict=False).drop_nulls("vote")
    return votes if with_passes else votes.filter(pl.col("vote") != 0)


def compute_group_approvals(votes: pl.DataFrame, groups: list[int]) -> pl.DataFrame:
    """Return each item's `min_approval`, `mean_approval` and `min_vote_count` over `groups`.

    A group's approval is its share of up votes, with Laplace smoothing.
    """
    group_votes = votes.filter(pl.col("group").is_in(groups)).group_by("item", "group")
    approvals = group_votes.agg(
        approval=((pl.col("vote") > 0).sum() + 1) / (pl.len() + 2), vote_count=pl.len()
    )
    has_all_groups = pl.len() == len(groups)
    item_approvals = approvals.group_by("item").agg(
        min_approval=pl.col("approval").min(),
        mean_approval=pl.col("approval").mean(),
        min_vote_count=pl.when(has_all_groups).then(pl.col("vote_count").min()).otherwise(0),
    )
    return item_approvals.sort("item")


def add_sockpuppets(
    votes: pl.DataFrame, item_quality: pl.DataFrame, attacker_share: float, rng: np.random.Generator
) -> pl.DataFrame:
    """Add accounts that each see one real voter's items, and vote up with probability expit(-4 * quality).

    `attacker_share` is the new accounts' share of all accounts. Their ids are negative.
    """
    voters = votes["voter"].unique().sort().to_numpy()
    account_count = round(len(voters) * attacker_share / (1 - attacker_share))
    accounts = pl.DataFrame(
        {"voter": rng.choice(voters, account_count), "account": -1 - np.arange(account_count)}
    )
    views = accounts.join(votes, on="voter").join(item_quality, on="item", how="left").sort("account", "item")
    is_up = rng.random(len(views)) < expit(-4 * views["quality"].fill_null(0).to_numpy())
    vote_values = pl.Series(np.where(is_up, 1, -1), dtype=pl.Int64)
    return pl.concat([votes, views.select(voter="account", group="group", item="item", vote=vote_values)])


def split_conversation(votes: pl.DataFrame, seed: int) -> tuple[dict[str, pl.DataFrame], pl.DataFrame]:
    """Return named training samples from a random half of the voters, and the other half's approvals."""
    rng = np.random.default_rng(seed)
    voters = votes.select("voter", "group").unique().sort("voter")
    group_sizes = voters["group"].drop_nulls().value_counts().sort("count", "group", descending=True)
    groups = group_sizes.filter(pl.col("count") >= MIN_GROUP_SIZE)["group"].to_list()
    training_voters = voters.filter(rng.random(len(voters)) < 0.5)
    training_votes = votes.join(training_voters, on="voter", how="semi")
    held_out_approvals = compute_group_approvals(votes.join(training_voters, on="voter", how="anti"), groups)

    # The skewed sample has the largest group, and one voter from the other groups for every nine in it.
    majority = training_voters.filter(group=groups[0])
    minority = training_voters.filter(pl.col("group").is_in(groups[1:]))
    minority = minority[rng.permutation(len(minority))[: max(len(majority) // 9, 4)]]

    mean_approval = pl.col("mean_approval")
    item_quality = compute_group_approvals(training_votes, groups).select(
        "item", quality=(mean_approval - mean_approval.median()) / mean_approval.std()
    )
    samples = {
        HALF_SAMPLE: training_votes,
        "groups skewed 90/10": training_votes.join(pl.concat([majority, minority]), on="voter", how="semi"),
        LIGHT_ATTACK_SAMPLE: add_sockpuppets(training_votes, item_quality, 0.1, rng),
        "20% sockpuppets": add_sockpuppets(training_votes, item_quality, 0.2, rng),
        HISTORY_SAMPLE: add_sockpuppets(training_votes, item_quality, 0.4, rng),
    }
    return (
        {name: sample.drop("group") for name, sample in samples.items()},
        held_out_approvals.filter(pl.col("min_vote_count") >= MIN_GROUP_VOTES),
    )


def compute_held_out_correlation(ranking: Ranking, held_out_approvals: pl.DataFrame) -> float:
    """Return Spearman's correlation of the scores with the lowest group approval among held-out voters."""
    items = held_out_approvals.join(ranking.items, on="item")
    return spearmanr(items["score"], items["min_approval"])[0]
