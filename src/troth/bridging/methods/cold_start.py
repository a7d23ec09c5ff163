"""Code that the methods share when they score new items with the voters' parameters held fixed."""

from dataclasses import dataclass
from typing import NamedTuple

from troth.base.model import AlignedModel
from troth.bridging.parameters import get_ranking_arrays
from troth.bridging.votes import VoteNetwork, VoteShard
from troth.core.arrays import Floats


@dataclass(frozen=True)
class ColdStartConfig:
    """The weight of voters about whom the fit learned little."""

    # Prior: the fitted votes from which a voter has full weight. Community Notes requires as many of a rater.
    full_weight_vote_count: int = 10


class UnknownVoteTotals(NamedTuple):
    """Weighted totals of the votes by voters who had no vote in the fit. Shapes are (n_items,)."""

    vote_counts: Floats
    vote_sums: Floats


def sum_voter_features(votes: VoteNetwork, features: Floats, vote_features: Floats) -> tuple[Floats, Floats]:
    """Return, for each item, the sums over its voters of `features` and of `vote_features` times the vote.

    Both arguments have a row for each voter, and both results have a row for each item.
    """
    return votes.shards.sum(_sum_shard_features, features, vote_features)


def sum_unknown_votes(votes: VoteNetwork, model: AlignedModel, config: ColdStartConfig) -> UnknownVoteTotals:
    """Return the down-weighted votes of the voters who had no vote in the fit of `model`.

    With n such voters on an item, each has weight 1 / (n + full_weight_vote_count - 1). So a single one
    counts like a voter with one fitted vote, and any number of them count for less than one full vote.
    """
    is_unknown = (get_ranking_arrays(model).voter_vote_counts == 0).astype(float)
    vote_counts, vote_sums = sum_voter_features(votes, is_unknown, is_unknown)
    vote_weights = 1 / (vote_counts + config.full_weight_vote_count - 1)
    return UnknownVoteTotals(vote_counts * vote_weights, vote_sums * vote_weights)


def _sum_shard_features(shard: VoteShard, features: Floats, vote_features: Floats) -> tuple[Floats, Floats]:
    return (
        shard.build_matrix() @ features[shard.voter_slice],
        shard.build_matrix(shard.vote_values) @ vote_features[shard.voter_slice],
    )
