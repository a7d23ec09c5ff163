"""A partition of the voters into classes or camps, with the statistics that later stages read from it."""

from typing import NamedTuple

import numpy as np

from troth.base.model import AlignedModel
from troth.bridging.camps import MIN_CAMP_SIZE, CampVoteTotals, compute_camp_totals, match_camp_numbers
from troth.bridging.hashing import Hashes
from troth.bridging.methods.bridge.approval import VoteStatistics, compute_vote_statistics, fit_item_prior
from troth.bridging.methods.bridge.config import BridgeConfig, StatusConfig
from troth.bridging.methods.bridge.gaussian import Gaussian
from troth.bridging.methods.bridge.implicit_feedback import IgnoredDislikes
from troth.bridging.methods.bridge.membership import assign_voter_camps
from troth.bridging.methods.bridge.statuses import Quorum, compute_min_vote_ratios
from troth.bridging.votes import VoteNetwork
from troth.core.arrays import Floats, Ints


class VoterPartition(NamedTuple):
    """Scores use the soft `membership`. Statuses use the hard `voter_camps`, so that users can count them."""

    membership: Floats  # (n_voters, n_camps)
    voter_camps: Ints  # (n_voters,): the most probable camp's number, or 0
    totals: CampVoteTotals  # votes counted by `voter_camps`
    statistics: VoteStatistics  # the data from which mean votes are estimated
    prior: Gaussian
    ignored: IgnoredDislikes | None = None  # the dislikes that `statistics` and `prior` include

    @classmethod
    def from_membership(
        cls,
        votes: VoteNetwork,
        item_hashes: Hashes,
        membership: Floats,
        config: BridgeConfig,
    ) -> "VoterPartition":
        """Count the camps' votes, and fit the prior on their mean votes."""
        camp_count = membership.shape[1]
        voter_camps = assign_voter_camps(membership)
        totals = compute_camp_totals(votes, voter_camps, camp_count)
        statistics = compute_vote_statistics(votes, membership)
        prior = fit_item_prior(statistics, item_hashes, config)
        return cls(membership, voter_camps, totals, statistics, prior)

    def add_ignored_dislikes(
        self, ignored: IgnoredDislikes | None, item_hashes: Hashes, config: BridgeConfig
    ) -> "VoterPartition":
        """Return the partition with `ignored` counted as down votes in its statistics and its prior."""
        if ignored is None:
            return self
        statistics = self.statistics.add_down_votes(ignored.counts)
        prior = fit_item_prior(statistics, item_hashes, config)
        return self._replace(statistics=statistics, prior=prior, ignored=ignored)

    @property
    def camp_count(self) -> int:
        return int(self.membership.shape[1])

    @property
    def camp_sizes(self) -> Floats:
        """The number of voters assigned to each camp."""
        return _count_camp_members(self.voter_camps, self.camp_count)

    @property
    def camp_shares(self) -> Floats:
        """Each camp's share of the assigned voters."""
        camp_sizes = self.camp_sizes
        return camp_sizes / float(camp_sizes.sum())

    def build_quorum(self, votes: VoteNetwork, has_given_groups: bool, config: StatusConfig) -> Quorum:
        """Return the quorum for statuses.

        Every camp is required, except a given group below MIN_CAMP_SIZE when some group reaches that size.
        Turnout is not compared between given groups, which have no misassigned voters.
        """
        is_large = self.camp_sizes >= MIN_CAMP_SIZE
        is_required = is_large if has_given_groups and is_large.any() else np.ones(self.camp_count, bool)
        if has_given_groups:
            return Quorum.from_required_camps(is_required)
        min_vote_ratios = compute_min_vote_ratios(
            self.membership, self.voter_camps, votes.voter_totals.vote_counts, config
        )
        return Quorum(is_required, min_vote_ratios)


def compute_camp_order(membership: Floats, previous_model: AlignedModel | None) -> Ints:
    """Return the column order that keeps the camp numbers of `previous_model`, or else sorts by size."""
    camp_sizes = _count_camp_members(assign_voter_camps(membership), membership.shape[1])
    size_order = np.argsort(-camp_sizes, kind="stable")
    camp_numbers = match_camp_numbers(assign_voter_camps(membership[:, size_order]), previous_model)
    return size_order[np.argsort(camp_numbers[1:])]


def _count_camp_members(voter_camps: Ints, camp_count: int) -> Floats:
    return np.bincount(voter_camps, minlength=camp_count + 1)[1:].astype(float)
