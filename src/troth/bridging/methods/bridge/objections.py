"""Lets any sizeable class of voters withhold a status, even if the class was merged into a larger camp."""

from typing import NamedTuple

import numpy as np
import polars as pl

from troth.bridging.camps import CampVoteTotals, compute_camp_totals
from troth.bridging.methods.bridge.config import StatusConfig
from troth.bridging.methods.bridge.statuses import StatusCode
from troth.bridging.votes import VoteNetwork
from troth.core.arrays import Floats, Ints


class ClassVotes(NamedTuple):
    """The votes of the classes that can object. Class number k is column k - 1."""

    sizes: Floats  # (n_classes,): voters
    totals: CampVoteTotals

    @classmethod
    def from_votes(cls, votes: VoteNetwork, voter_classes: Ints, sizes: Floats) -> "ClassVotes":
        return cls(sizes, compute_camp_totals(votes, voter_classes, len(sizes)))


def merge_confused_classes(class_membership: Floats, vote_counts: Ints) -> Floats:
    """Merge classes until most of each one's votes are expected to come from its true members.

    Near-duplicate classes share their voters, so the few who are probably in one are those with extreme
    votes. A test of those same votes would object by selection alone. `vote_counts` has shape (n_voters,).
    """
    overlap = (class_membership.T * vote_counts) @ class_membership + 1e-9 * np.eye(class_membership.shape[1])
    merge_matrix = np.eye(len(overlap))
    while True:
        merged_overlap = merge_matrix.T @ overlap @ merge_matrix
        sizes = merged_overlap.sum(axis=0)
        purities = np.diag(merged_overlap) / sizes
        source = purities.argmin()
        if purities[source] > 1 / 2:
            return class_membership @ merge_matrix
        # Relative to its size, so that the halves of a small party join each other and not a large class.
        target = np.where(np.arange(len(sizes)) == source, -1, merged_overlap[source] / sizes).argmax()
        merge_matrix[:, target] += merge_matrix[:, source]
        merge_matrix = np.delete(merge_matrix, source, axis=1)


def assign_voter_classes(class_membership: Floats, voter_camps: Ints, min_share: float) -> Ints:
    """Return each voter's class number. Classes are numbered from 1 by descending size.

    The number is 0 for a voter in no camp, and in a class with less than `min_share` of the other voters.
    It is also 0 if no class has a probability above 1/2: the vote on one item would then decide the class.
    """
    is_assigned = (voter_camps > 0) & (class_membership.max(axis=1) > 0.5)
    columns = class_membership.argmax(axis=1)
    sizes = np.bincount(columns[is_assigned], minlength=class_membership.shape[1])
    min_size = max(min_share * np.count_nonzero(voter_camps), 1)
    large_columns = np.argsort(-sizes, kind="stable")[: (sizes >= min_size).sum()]
    numbers = np.zeros(len(sizes), np.int8)
    numbers[large_columns] = np.arange(1, len(large_columns) + 1)
    voter_classes: Ints = numbers[columns] * is_assigned
    return voter_classes


def find_objections(
    status_codes: Ints,
    classes: ClassVotes,
    dislikes_per_pass: Floats,
    down_rate: float,
    item_ids: pl.Series,
    config: StatusConfig,
) -> tuple[Ints, pl.DataFrame]:
    """Return the items whose status a class withholds, and a table of the strongest objection to each.

    An objection is a one-sided sign test at `config.objection_z_threshold`. Against `supported`, it tests
    either the down votes, whose odds in an evenly divided class are `down_rate`, or those together with the
    share `dislikes_per_pass` (n_items,) of the passes. Missing votes are not used, since a class may consist
    of voters who never saw the item.
    """
    items = np.flatnonzero(status_codes <= StatusCode.REJECTED)
    up_counts = classes.totals.up_counts[items]
    down_counts = classes.totals.down_counts[items]
    pass_counts = classes.totals.pass_counts[items]
    dislike_counts = down_counts + dislikes_per_pass[items, None] * pass_counts
    z_scores = np.where(
        status_codes[items, None] == StatusCode.SUPPORTED,
        np.maximum(
            _compute_z_scores(down_counts, up_counts, down_rate),
            _compute_z_scores(dislike_counts, up_counts, 1),
        ),
        _compute_z_scores(up_counts, down_counts, 1),
    )

    rows = np.flatnonzero((z_scores > config.objection_z_threshold).any(axis=1))
    columns = z_scores[rows].argmax(axis=1) if len(rows) else rows
    table = {
        "item": item_ids.gather(items[rows]),
        "class": columns + 1,
        "voters": classes.sizes[columns].astype(np.int64),
        "votes_for": up_counts[rows, columns].astype(np.int64),
        "votes_against": down_counts[rows, columns].astype(np.int64),
        "passes": pass_counts[rows, columns].astype(np.int64),
    }
    return items[rows], pl.DataFrame(table)


def _compute_z_scores(successes: Floats, failures: Floats, null_odds: float) -> Floats:
    """Return the z statistic of a sign test. The 1 in its variance keeps a single vote from passing."""
    z_scores: Floats = (successes - null_odds * failures) / np.sqrt(null_odds * (successes + failures) + 1)
    return z_scores
