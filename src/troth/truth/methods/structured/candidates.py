"""Candidates: the places where a part may exist, which are the units of the detection model.

A candidate is a tag of an object, a segment of text with a label, or a cluster of boxes. A vote is a source
marking a candidate, which it does at most once. Sizes and capacities are in units of one typical part.
"""

from typing import NamedTuple

import numpy as np

from troth.core.arrays import Bools, Floats, Ints, Sparse
from troth.core.executor import Shards
from troth.truth.methods.structured.annotations import ShardAnnotations


class PartCandidates(NamedTuple):
    """One shard's candidates and votes, and the remaining space, where all sources may have missed parts."""

    object: Ints  # (n_candidates,)
    label: Ints  # (n_candidates,)
    size: Floats  # (n_candidates,)
    known_truth: Floats  # (n_candidates,); 1 or 0 if the object is known, and otherwise NaN
    vote_candidate: Ints  # (n_votes,)
    vote_source: Ints  # (n_votes,)
    vote_extent: Floats  # (n_votes,); the annotation's relative length, which scales its false alarm rate
    exposure_matrix: Sparse  # (n_objects, n_sources)
    object_capacity: Floats  # (n_objects,); the total size that each label can occupy
    frequent_labels: Ints  # (n_frequent,)
    unused_capacity: Floats  # (n_objects, n_frequent); the capacity that no candidate occupies
    is_informative: Bools  # (n_objects,); known or seen by several sources, so evidence of the sources' rates

    @property
    def vote_counts(self) -> Ints:
        """The number of sources that marked each candidate."""
        return np.bincount(self.vote_candidate, minlength=len(self.object))

    @property
    def exposure_counts(self) -> Ints:
        """The number of sources that are exposed to each candidate's object."""
        return np.diff(self.exposure_matrix.indptr).take(self.object)

    def mark_accepted(self, probabilities: Floats) -> Bools:
        """Accept the known parts, and other candidates that have a vote and are probable or unanimous."""
        vote_counts = self.vote_counts
        is_supported = (vote_counts > 0) & ((probabilities > 0.5) | (vote_counts == self.exposure_counts))
        is_accepted: Bools = np.where(np.isnan(self.known_truth), is_supported, self.known_truth == 1)
        return is_accepted


def build_candidates(
    annotations: ShardAnnotations,
    *,
    objects: Ints,
    labels: Ints,
    vote_candidate: Ints,
    vote_source: Ints,
    object_capacity: Floats,
    frequent_labels: Ints,
    sizes: Floats | None = None,
    vote_extent: Floats | None = None,
) -> PartCandidates:
    """Assemble a shard's candidates. `sizes` and `vote_extent` default to ones.

    The votes include those of the virtual source of known parts, which become `known_truth`.
    """
    if sizes is None:
        sizes = np.ones(len(objects))
    if vote_extent is None:
        vote_extent = np.ones(len(vote_candidate))
    is_real_source = vote_source < annotations.source_count
    known_truth = np.where(annotations.is_known_object[objects], 0.0, np.nan)
    known_truth[vote_candidate[~is_real_source]] = 1
    object_count = len(object_capacity)
    used_capacity = np.reshape(
        [np.bincount(objects, sizes * (labels == label), object_count) for label in frequent_labels],
        (len(frequent_labels), object_count),
    )
    unused_capacity = (object_capacity - used_capacity).clip(0).T
    return PartCandidates(
        object=objects,
        label=labels,
        size=sizes,
        known_truth=known_truth,
        vote_candidate=vote_candidate[is_real_source],
        vote_source=vote_source[is_real_source],
        vote_extent=vote_extent[is_real_source],
        exposure_matrix=annotations.exposure_matrix,
        object_capacity=object_capacity,
        frequent_labels=frequent_labels,
        unused_capacity=unused_capacity * ~annotations.is_known_object[:, None],  # known: no missed parts
        is_informative=annotations.is_known_object | (annotations.exposure_counts > 1),
    )


def find_frequent_labels(annotations: Shards[ShardAnnotations], label_count: int, max_count: int) -> Ints:
    """Return the codes of at most `max_count` labels that occur, in descending order of frequency."""
    frequencies = annotations.sum(count_annotations_by_label, label_count)
    return np.argsort(-frequencies, kind="stable")[: min(max_count, np.count_nonzero(frequencies))]


def count_annotations_by_label(annotations: ShardAnnotations, label_count: int) -> Ints:
    return np.bincount(annotations.label, minlength=label_count)
