"""Votes by planted camps, and accounts that are added to them.

`up_probabilities` has shape (n_camps, n_items), and holds the probability that a camp's member votes up.
"""

import numpy as np
import polars as pl

CONSENSUS_ITEM_COUNT = 10  # the first items, which every camp supports
# The planted camp of each voter in `sample_votes()`.
SAMPLE_VOTER_GROUPS = {f"u{voter}": "left" if voter < 97 else "right" for voter in range(150)}


def generate_up_probabilities(camp_count, item_count=60):
    """Return probabilities by which all camps support the consensus items, and disagree on every other."""
    # Bit k of an item's mask says whether camp k supports it. No mask is all zeros or all ones.
    support_masks = np.random.default_rng(0).integers(1, 2**camp_count - 1, item_count)
    is_supported = (support_masks >> np.arange(camp_count)[:, None]) & 1
    is_supported[:, :CONSENSUS_ITEM_COUNT] = 1
    return np.where(is_supported, 0.88, 0.12)


def sample_camp_votes(up_probabilities, camp_sizes, view_probabilities):
    """Return a vote for each item that a voter views. `view_probabilities` broadcasts to camps by items."""
    rng = np.random.default_rng(1)
    voter_camps = np.repeat(np.arange(len(camp_sizes)), camp_sizes)
    voter_view_probabilities = np.broadcast_to(view_probabilities, up_probabilities.shape)[voter_camps]
    voters, items = np.nonzero(rng.random(voter_view_probabilities.shape) < voter_view_probabilities)
    is_up = rng.random(len(voters)) < up_probabilities[voter_camps[voters], items]
    return pl.DataFrame({"voter": voters, "item": items, "vote": np.where(is_up, 1, -1)})


def assert_camps_recovered(ranking, up_probabilities, min_supported_count=CONSENSUS_ITEM_COUNT // 2):
    """Check the camp count, and that no supported item is opposed by a camp, as happens if one is missed."""
    supported_items = ranking.items.filter(status="supported")["item"].to_numpy()
    assert len(ranking.camps) == len(up_probabilities)
    assert len(supported_items) >= min_supported_count
    assert (up_probabilities[:, supported_items] > 0.5).all()


def add_identical_accounts(votes, account_count, vote_by_item):
    """Return `votes` with new accounts that each cast the votes in `vote_by_item`."""
    first_account = votes["voter"].max() + 1
    rows = [
        (account, item, vote)
        for account in range(first_account, first_account + account_count)
        for item, vote in vote_by_item.items()
    ]
    return pl.concat([votes, pl.DataFrame(rows, schema=votes.schema, orient="row")])


def get_voter_column(ranking, column):
    """Return a column of `ranking.voters` in the order of the voter ids."""
    return ranking.voters.sort("voter")[column].to_numpy()


def sample_arrival_likes(seed):
    """Return the likes of two equally active cohorts that agree. The first saw only 35 of the 60 items."""
    rng = np.random.default_rng(seed)
    view_probabilities = np.repeat([[0.6, 0], [0.15, 0.65]], [35, 25], axis=1).repeat(300, axis=0)
    voters, items = np.nonzero(rng.random((600, 60)) < view_probabilities * rng.uniform(0.5, 1, 60))
    return pl.DataFrame({"voter": voters, "item": items, "vote": 1})


def generate_bloc_probabilities():
    """Return probabilities for two blocs of two parties. The parties of each bloc differ on six items."""
    up_probabilities = generate_up_probabilities(2)[[0, 0, 1, 1]]
    up_probabilities[1, 10:16] = 1 - up_probabilities[1, 10:16]
    up_probabilities[3, 16:22] = 1 - up_probabilities[3, 16:22]
    return up_probabilities


def sample_thinned_votes(up_probabilities, camp_sizes, view_probabilities, down_rate, seed=0):
    """Return the recorded votes if each dislike becomes a down vote with probability `down_rate`.

    `view_probabilities` broadcasts to voters by items.
    """
    rng = np.random.default_rng(seed)
    voter_up_probabilities = np.repeat(up_probabilities, camp_sizes, axis=0)
    shape = voter_up_probabilities.shape
    is_up = rng.random(shape) < voter_up_probabilities
    is_recorded = (rng.random(shape) < view_probabilities) & (is_up | (rng.random(shape) < down_rate))
    voters, items = np.nonzero(is_recorded)
    return pl.DataFrame({"voter": voters, "item": items, "vote": np.where(is_up[is_recorded], 1, -1)})


def generate_turnover_views(voter_count, item_count, lifetime):
    """Return view probabilities if each voter is active for the share `lifetime` of the forum's history."""
    rng = np.random.default_rng(3)
    posting_times = rng.permutation(item_count) / item_count
    return 0.8 * (np.abs(rng.random((voter_count, 1)) - posting_times) < lifetime / 2)


def generate_topic_views(voter_count, item_count, topic_count, concentration=0.2):
    """Return view probabilities if each voter mostly reads a few of `topic_count` topics."""
    interests = np.random.default_rng(3).dirichlet(np.full(topic_count, concentration), voter_count)
    return interests[:, np.arange(item_count) % topic_count]
