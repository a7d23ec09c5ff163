"""Assigns voters to camps, keeps camp numbers and axis signs stable across fits, and totals camps' votes.

Camps are numbered from 1, and 0 means that a voter is in no camp.
"""

from typing import NamedTuple

import numpy as np

from troth.base.model import AlignedModel, Arrays
from troth.bridging.votes import VoteNetwork, VoteShard
from troth.core.arrays import Floats, Ints
from troth.core.executor import Shards

# A camp below either limit is too small to be meaningful.
MIN_CAMP_SIZE = 5  # voters
MIN_CAMP_SHARE = 0.02  # fraction of the voters

VOTER_CAMPS_KEY = "camp"  # key of each voter's camp number in `Model.rows["voters"]`

_POLARITY_EPSILON = 1e-6  # a polarity of this magnitude or less is rounding error


class CampVoteTotals(NamedTuple):
    """Totals of each camp's votes on each item. Every array has shape (n_items, n_camps)."""

    vote_counts: Floats
    vote_sums: Floats
    pass_counts: Floats
    up_counts: Floats  # votes above the midpoint of the scale
    down_counts: Floats  # votes below the midpoint

    def to_arrays(self) -> Arrays:
        """Return the arrays under the keys that a saved model uses."""
        return {
            "camp_votes": self.vote_counts,
            "camp_sums": self.vote_sums,
            "camp_passes": self.pass_counts,
            "camp_up": self.up_counts,
            "camp_down": self.down_counts,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "CampVoteTotals":
        """Read the arrays that `to_arrays` wrote."""
        return cls(
            vote_counts=arrays["camp_votes"],
            vote_sums=arrays["camp_sums"],
            pass_counts=arrays["camp_passes"],
            up_counts=arrays["camp_up"],
            down_counts=arrays["camp_down"],
        )


def get_voter_camps(model: AlignedModel) -> Ints:
    """Return each voter's camp in `model`, shape (n_voters,), with 0 for voters that its fit did not have."""
    return model.rows["voters"][VOTER_CAMPS_KEY]


def split_by_sign(polarity: Floats, previous_model: AlignedModel | None) -> tuple[Ints, Floats]:
    """Split voters into at most two camps by the sign of `polarity`, shape (n_voters,).

    Return each voter's camp, and each camp's sign (-1 or 1). A side that is too small forms no camp.
    The larger camp is number 1, unless `previous_model` numbered the camps otherwise.
    """
    voter_signs = np.sign(polarity) * (np.abs(polarity) > _POLARITY_EPSILON)
    size_by_sign = {sign: np.count_nonzero(voter_signs == sign) for sign in (-1, 1)}
    min_size = max(MIN_CAMP_SIZE, MIN_CAMP_SHARE * sum(size_by_sign.values()))
    signs_by_size = sorted(size_by_sign, key=lambda sign: -size_by_sign[sign])
    camp_signs = np.array([sign for sign in signs_by_size if size_by_sign[sign] >= min_size], float)
    voter_camps = (voter_signs[:, None] == camp_signs) @ np.arange(1, len(camp_signs) + 1)
    new_numbers = match_camp_numbers(voter_camps, previous_model)
    return new_numbers[voter_camps], camp_signs[np.argsort(new_numbers[1:])]


def match_camp_numbers(voter_camps: Ints, previous_model: AlignedModel | None) -> Ints:
    """Return the renumbering of camps that maximises the number of voters who keep their previous number.

    This is a linear assignment problem. The result maps each current number to a new one, and 0 to 0.
    """
    camp_count = int(voter_camps.max(initial=0))
    if previous_model is None or camp_count < 2:
        return np.arange(camp_count + 1)
    from scipy.optimize import linear_sum_assignment

    previous_camps = get_voter_camps(previous_model).astype(np.int64)
    previous_camps = np.where(previous_camps > camp_count, 0, previous_camps)
    size = camp_count + 1
    contingency = np.bincount(voter_camps.astype(np.int64) * size + previous_camps, minlength=size**2)
    # The diagonal term sums to less than one voter, and breaks ties in favour of the current numbers.
    overlap = contingency.reshape(size, size)[1:, 1:] + np.eye(camp_count) / size
    return np.append(0, linear_sum_assignment(overlap, maximize=True)[1] + 1)


def match_axis_signs(polarity: Floats, previous_polarity: Floats) -> Floats:
    """Return a sign per column of `polarity` that makes its dot product with the previous one non-negative.

    Both arrays have a row per item; rows of new items are zero in `previous_polarity`. New axes get 1.
    """
    shared_count = min(polarity.shape[1], previous_polarity.shape[1])
    dot_products = (polarity[:, :shared_count] * previous_polarity[:, :shared_count]).sum(axis=0)
    signs = np.ones(polarity.shape[1])
    signs[:shared_count] = np.where(dot_products < 0, -1, 1)
    return signs


def compute_camp_totals(
    network: VoteNetwork,
    voter_camps: Ints,
    camp_count: int,
    vote_weights: Shards[Floats] | None = None,
    voter_weights: Floats | None = None,
) -> CampVoteTotals:
    """Total each camp's votes on each item. The optional weights apply to votes, but not to passes."""
    if not camp_count:
        return CampVoteTotals(*np.zeros((len(CampVoteTotals._fields), len(network.item_ids), 0)))
    return network.shards.sum(_compute_shard_totals, voter_camps, camp_count, vote_weights, voter_weights)


def _compute_shard_totals(
    shard: VoteShard,
    voter_camps: Ints,
    camp_count: int,
    vote_weights: Floats | None,
    voter_weights: Floats | None,
) -> CampVoteTotals:
    """Return one shard's contribution to `compute_camp_totals`."""
    shard_camps = voter_camps[shard.voter_slice]
    membership = (shard_camps[:, None] == np.arange(1, camp_count + 1)).astype(float)
    if voter_weights is not None:
        membership *= voter_weights[shard.voter_slice, None]

    def sum_by_camp(entries: Floats) -> Floats:
        sums: Floats = (
            shard.build_matrix(entries if vote_weights is None else entries * vote_weights) @ membership
        )
        return sums

    vote_counts = shard.build_matrix(vote_weights) @ membership
    vote_sums = sum_by_camp(shard.vote_values)
    # If every vote is 1 or -1, the two products above already give these totals.
    signs = np.sign(shard.vote_values)
    up_plus_down = vote_counts if signs.all() else sum_by_camp(np.abs(signs))
    up_minus_down = vote_sums if np.array_equal(signs, shard.vote_values) else sum_by_camp(signs)
    column_count = camp_count + 1  # column 0 collects the voters in no camp
    pass_keys = (
        shard.pass_item_indices.astype(np.int64) * column_count + shard_camps[shard.pass_voter_indices]
    )
    pass_counts = np.bincount(pass_keys, minlength=shard.item_count * column_count).reshape(-1, column_count)
    return CampVoteTotals(
        vote_counts,
        vote_sums,
        pass_counts[:, 1:].astype(np.float32),
        up_counts=(up_plus_down + up_minus_down) / 2,
        down_counts=(up_plus_down - up_minus_down) / 2,
    )
