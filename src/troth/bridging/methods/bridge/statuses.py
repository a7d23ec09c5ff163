"""Decides each item's status by sign tests on the camps' counted votes.

No estimated mean vote is used. Ignored dislikes are estimates, and count against `supported`.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl

from troth.bridging.camps import CampVoteTotals
from troth.bridging.methods.bridge.config import StatusConfig
from troth.bridging.methods.bridge.implicit_feedback import IgnoredDislikes
from troth.core.arrays import Bools, Floats, Ints

_DEFAULT_CONFIG = StatusConfig()


class StatusCode(IntEnum):
    """A status together with its reason. Every code after DIVISIVE has the status "undecided"."""

    SUPPORTED = 0
    REJECTED = 1
    DIVISIVE = 2
    NO_QUORUM = 3
    NOT_SIGNIFICANT = 4
    COORDINATED = 5
    DISPUTED = 6
    OBJECTION = 7
    IGNORED = 8


class _StatusText(NamedTuple):
    status: str
    reason: str


_STATUS_TEXTS = {
    StatusCode.SUPPORTED: _StatusText("supported", "Every camp's own votes are clearly for it."),
    StatusCode.REJECTED: _StatusText("rejected", "Every camp's own votes are clearly against it."),
    StatusCode.DIVISIVE: _StatusText("divisive", "One camp is clearly for it, and another clearly against."),
    StatusCode.NO_QUORUM: _StatusText("undecided", "Some camp has cast too few votes on it."),
    StatusCode.NOT_SIGNIFICANT: _StatusText(
        "undecided", "Some camp is neither clearly for it nor clearly against."
    ),
    StatusCode.COORDINATED: _StatusText(
        "undecided", "It would have a status but for votes that may be coordinated."
    ),
    StatusCode.DISPUTED: _StatusText(
        "undecided", "The camps agree on it, but the discounted voters are not clearly with them."
    ),
    StatusCode.OBJECTION: _StatusText(
        "undecided", "The camps agree on it, but a sizeable class of their voters leans the other way."
    ),
    StatusCode.IGNORED: _StatusText(
        "undecided",
        "The recorded votes are for it, but too many in some camp may have seen it and not voted.",
    ),
}


class SignCounts(NamedTuple):
    """The input of the sign test. Shapes are (n_items, n_camps)."""

    up_counts: Floats
    down_counts: Floats
    mean_votes: Floats  # the sample mean, which the two counts determine only if every vote is 1 or -1

    @classmethod
    def from_totals(cls, totals: CampVoteTotals, extra_down_counts: Floats | float = 0.0) -> "SignCounts":
        """Count the recorded votes, and `extra_down_counts` more votes of -1."""
        vote_counts = np.maximum(totals.vote_counts + extra_down_counts, 1e-9)
        mean_votes = (totals.vote_sums - extra_down_counts) / vote_counts
        return cls(totals.up_counts, totals.down_counts + extra_down_counts, mean_votes)

    @classmethod
    def from_opinions(cls, totals: CampVoteTotals, ignored: IgnoredDislikes | None) -> "SignCounts":
        """Count the recorded votes, and the ignored dislikes as down votes."""
        return cls.from_totals(totals, 0.0 if ignored is None else ignored.counts)


class Quorum(NamedTuple):
    """The camps whose votes a status needs, and the number of votes that each must cast on an item."""

    # (n_camps,). A camp that is not required can make an item divisive, but its absence blocks no status.
    is_required: Bools
    # (n_camps, n_camps). Camp b needs at least `min_vote_ratios[a, b]` times as many votes as each camp a.
    min_vote_ratios: Floats

    @classmethod
    def from_required_camps(cls, is_required: Bools) -> "Quorum":
        """Build a quorum in which no camp's vote count is compared with another's."""
        return cls(is_required, np.zeros((len(is_required), len(is_required))))


def compute_min_vote_ratios(
    membership: Floats, voter_camps: Ints, voter_vote_counts: Ints, config: StatusConfig
) -> Floats:
    """Return `Quorum.min_vote_ratios`, so that misassigned voters alone cannot give a camp its quorum.

    Entry [a, b] is `config.misassignment_margin` times the expected number of votes that members of camp a
    cast while assigned to camp b, for each vote that they cast while assigned to a. An equal turnout always
    suffices. Voters with few votes are misassigned more often, which their membership reflects.
    """
    camp_count = membership.shape[1]
    # Expected vote counts, by true camp (rows) and assigned camp (columns).
    confusion = 1e-9 + np.array(
        [
            np.bincount(voter_camps, probabilities * voter_vote_counts, camp_count + 1)[1:]
            for probabilities in membership.T
        ]
    )
    misassignment_ratios = confusion / np.diag(confusion)[:, None]
    assigned_counts = confusion.sum(axis=0)
    equal_turnout_ratios = assigned_counts / assigned_counts[:, None]
    min_vote_ratios: Floats = np.clip(
        config.misassignment_margin * misassignment_ratios,
        config.min_turnout_ratio * equal_turnout_ratios,
        equal_turnout_ratios,
    )
    return min_vote_ratios


def compute_required_lead(vote_counts: Floats, config: StatusConfig = _DEFAULT_CONFIG) -> Floats:
    """Return the critical value of (up votes - down votes) in a one-sided sign test on n votes.

    The normal approximation gives z sqrt(n), which is raised to `min_mean_vote` * n.
    """
    critical_lead: Floats = config.z_threshold * np.sqrt(vote_counts)
    return critical_lead.clip(config.min_mean_vote * vote_counts)


def run_sign_tests(counts: SignCounts, quorum: Quorum, config: StatusConfig) -> Ints:
    """Return each camp's stance on each item: 1 if significantly for, -1 if significantly against, else 0.

    The shape is (n_items, n_camps). A stance also needs the quorum, and a mean vote of `min_mean_vote` in
    the same direction.
    """
    vote_counts = counts.up_counts + counts.down_counts
    leads = counts.up_counts - counts.down_counts
    signs = np.sign(leads).astype(np.int8)
    is_significant = np.abs(leads) > compute_required_lead(vote_counts, config)
    has_min_mean = signs * counts.mean_votes >= config.min_mean_vote
    stances: Ints = signs * (is_significant & _mark_quorum(vote_counts, quorum, config) & has_min_mean)
    return stances


def compute_status_codes(
    totals: CampVoteTotals,
    ignored: IgnoredDislikes | None,
    max_down_rate: float,
    quorum: Quorum,
    is_item_camp: Bools,
    config: StatusConfig,
) -> Ints:
    """Return each item's `StatusCode`: the first whose condition holds, or else NOT_SIGNIFICANT.

    `supported` must hold with the ignored dislikes, and `rejected` without them. `is_item_camp` broadcasts
    to (n_items, n_camps), and excludes the camps in other parts of the forum from the quorum.
    """
    # Camps are the first axis here, because NumPy reduces slowly along short rows.
    counts = SignCounts.from_totals(totals)
    recorded_stances = np.ascontiguousarray(run_sign_tests(counts, quorum, config).T)
    is_for = recorded_stances > 0
    is_against = recorded_stances < 0
    if ignored is not None:
        counts = SignCounts.from_opinions(totals, ignored)
        stances = run_sign_tests(counts, quorum, config).T
        is_for = run_sign_tests(SignCounts.from_totals(totals, ignored.cautious_counts), quorum, config).T > 0
        is_against |= (stances < 0) & _mark_evident_dislikes(totals, ignored, max_down_rate, config).T
    has_quorum = _mark_quorum(counts.up_counts + counts.down_counts, quorum, config).T
    is_required = (quorum.is_required & is_item_camp).T
    conditions = {
        StatusCode.DIVISIVE: is_for.any(axis=0) & is_against.any(axis=0),
        StatusCode.SUPPORTED: is_for.all(axis=0, where=is_required),
        StatusCode.REJECTED: (recorded_stances < 0).all(axis=0, where=is_required),
        StatusCode.NO_QUORUM: ~has_quorum.all(axis=0, where=is_required),
        StatusCode.IGNORED: (recorded_stances > 0).all(axis=0, where=is_required),
    }
    return np.select(list(conditions.values()), list(conditions), StatusCode.NOT_SIGNIFICANT)


def format_status_codes(status_codes: Ints) -> tuple[pl.Series, pl.Series]:
    """Return each item's status name, and the sentence that gives its reason."""
    statuses, reasons = zip(*(_STATUS_TEXTS[code] for code in StatusCode), strict=True)
    return pl.Series(statuses).gather(status_codes), pl.Series(reasons, dtype=pl.Enum(reasons)).gather(
        status_codes
    )


def _mark_evident_dislikes(
    totals: CampVoteTotals, ignored: IgnoredDislikes, max_down_rate: float, config: StatusConfig
) -> Bools:
    """Mark the items and camps where recorded rows, and not only missing ones, show a majority against.

    The rows are either views without a vote, or down votes. In an evenly divided camp, the odds that a vote
    is down are at most r = `max_down_rate`, so the sign test becomes down - r * up > z sqrt(r * votes).
    """
    up_counts = totals.up_counts
    down_counts = totals.down_counts
    viewed_counts = down_counts + ignored.view_coverage * ignored.counts
    has_views = viewed_counts - up_counts > compute_required_lead(viewed_counts + up_counts, config)
    critical_leads = config.z_threshold * np.sqrt(max_down_rate * (up_counts + down_counts))
    has_down_votes = down_counts - max_down_rate * up_counts > critical_leads
    return has_views | (has_down_votes & (down_counts >= config.min_vote_count))


def _mark_quorum(vote_counts: Floats, quorum: Quorum, config: StatusConfig) -> Bools:
    """Mark the entries of `vote_counts`, of shape (n_items, n_camps), that are large enough for a stance."""
    camp_vote_counts = np.ascontiguousarray(vote_counts.T)
    has_quorum: Bools = camp_vote_counts > config.min_vote_count - 0.5  # weighted counts are rounded
    for other_camp in np.flatnonzero(quorum.min_vote_ratios.any(axis=1)):
        min_counts = quorum.min_vote_ratios[other_camp, :, None] * camp_vote_counts[other_camp]
        has_quorum &= camp_vote_counts >= min_counts
    return has_quorum.T
