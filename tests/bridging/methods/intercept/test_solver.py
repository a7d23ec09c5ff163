"""The acceleration and the iteration limit of the `intercept` solver."""

import numpy as np

import troth
from tests.support.configured_rankers import rank_with_config
from troth.bridging.methods.intercept.config import InterceptConfig


def generate_path_votes(vote_count):
    """Return random votes whose voter-item graph is one path, on which convergence is slow."""
    vote_values = np.random.default_rng(0).integers(2, size=vote_count)
    return [((index + 1) // 2, index // 2, vote) for index, vote in enumerate(vote_values)]


def test_momentum_reaches_the_same_loss_in_fewer_sweeps():
    votes = generate_path_votes(4000)
    accelerated = rank_with_config(votes, InterceptConfig(max_local_vote_share=0)).summary
    baseline = rank_with_config(votes, InterceptConfig(max_local_vote_share=0, momentum=0)).summary
    assert accelerated["converged"]
    assert accelerated["rounds"] < 0.7 * baseline["rounds"]
    assert accelerated["loss"] < baseline["loss"] * 1.001


def test_local_refinement_reaches_the_same_scores_in_fewer_sweeps(small_shards):
    votes = generate_path_votes(20_000)
    refined = troth.rank(votes, "intercept")
    baseline = rank_with_config(votes, InterceptConfig(max_local_vote_share=0))
    assert refined.summary["converged"]
    assert refined.summary["rounds"] < 0.7 * baseline.summary["rounds"]
    assert refined.summary["loss"] < baseline.summary["loss"] * 1.001
    score_differences = refined.items.sort("item")["score"] - baseline.items.sort("item")["score"]
    assert score_differences.abs().quantile(0.99) < 0.002


def test_reaching_max_iter_is_reported_as_not_converged(sharded_votes):
    summary = troth.rank(sharded_votes, "intercept", max_iter=2).summary
    assert (summary["rounds"], summary["converged"]) == (2, False)
