"""Overlaps among spans or boxes: intersection over union (IoU), overlapping pairs, and their clustering.

Coordinates are the lower corner followed by the upper one: (start, end) or (x1, y1, x2, y2).
"""

import numpy as np

from troth.core.arrays import Bools, Floats, Ints, concatenate_ranges, hash_splitmix64, mark_run_starts
from troth.core.errors import LimitError
from troth.core.sorting import sort_keys_stably

# The limits within one object, which bound time and memory.
MAX_COMPARED_PAIRS = 30_000_000
MAX_OVERLAPPING_PAIRS = 3_000_000

_BLOCK_PAIRS = 1 << 18  # pairs whose IoU is computed at once


def validate_pair_counts(objects: Ints, pair_counts: Ints, max_pairs: int = MAX_COMPARED_PAIRS) -> None:
    """Raise LimitError if the `pair_counts` of one object's parts add up to more than `max_pairs`."""
    if not len(objects):
        return
    object_totals = np.bincount(objects, pair_counts)
    if object_totals.max() > max_pairs:
        part_count = np.count_nonzero(objects == object_totals.argmax())
        raise LimitError(
            f"One object has {part_count:,} parts, which exceed the limit of {max_pairs:,} overlapping "
            "pairs. Split it into several objects."
        )


def compute_iou(first: Floats, second: Floats) -> Floats:
    """Return the IoU of each pair. Both arguments have the shape (n_coordinates, n_pairs)."""
    dimension = len(first) // 2
    first_lower, first_upper = np.split(first, [dimension])
    second_lower, second_upper = np.split(second, [dimension])
    intersection = (
        (np.minimum(first_upper, second_upper) - np.maximum(first_lower, second_lower)).clip(0).prod(axis=0)
    )
    union = (
        (first_upper - first_lower).prod(axis=0) + (second_upper - second_lower).prod(axis=0) - intersection
    )
    iou: Floats = intersection / np.maximum(union, np.finfo(float).tiny)
    return iou


def find_overlapping_pairs(objects: Ints, coordinates: Floats, min_iou: float) -> tuple[Ints, Ints, Floats]:
    """Find the unordered pairs of parts of one object whose IoU is at least `min_iou`, by sweep and prune.

    `coordinates` has the shape (n_parts, n_coordinates). Return both indices and the IoU of each pair.
    """
    order, successor_counts = _sweep_first_axis(objects, coordinates, min_iou)
    if coordinates.shape[1] == 4:
        pair_counts = np.bincount(objects[order], successor_counts)
        if pair_counts.max(initial=0) > _BLOCK_PAIRS:
            # Vertically stacked boxes, such as lines of print, need fewer comparisons in a sweep along y.
            transposed = coordinates[:, [1, 0, 3, 2]]
            transposed_counts = np.bincount(
                objects[order], _sweep_first_axis(objects, transposed, min_iou)[1]
            )
            should_transpose = (transposed_counts < pair_counts) & (pair_counts > _BLOCK_PAIRS)
            coordinates = np.where(should_transpose[objects, None], transposed, coordinates)
            order, successor_counts = _sweep_first_axis(objects, coordinates, min_iou)
    validate_pair_counts(objects[order], successor_counts)

    sorted_coordinates = np.ascontiguousarray(coordinates[order].T)
    block_starts = np.flatnonzero(mark_run_starts(np.cumsum(successor_counts) // _BLOCK_PAIRS))
    block_results = []
    for block in np.split(np.arange(len(order)), block_starts[1:]):
        first = np.repeat(block, successor_counts[block])
        second = concatenate_ranges(block + 1, block + 1 + successor_counts[block])
        iou = compute_iou(sorted_coordinates.take(first, axis=1), sorted_coordinates.take(second, axis=1))
        matches = np.flatnonzero(iou >= min_iou)
        block_results.append((order[first[matches]], order[second[matches]], iou[matches]))
    first, second, iou = map(np.concatenate, zip(*block_results, strict=True))
    validate_pair_counts(objects, np.bincount(first, minlength=len(objects)), MAX_OVERLAPPING_PAIRS)
    return first, second, iou


def _sweep_first_axis(objects: Ints, coordinates: Floats, min_iou: float) -> tuple[Ints, Ints]:
    """Sort the parts by object and first coordinate.

    Return that order, and for each sorted part the number of following parts that could reach `min_iou`.
    """
    starts = coordinates[:, 0]
    ends = coordinates[:, coordinates.shape[1] // 2]
    keys = objects + 1j * starts  # complex numbers sort by their real part first
    order = np.argsort(keys, kind="stable")
    # A part that starts after this limit overlaps too little. The factor 0.999 allows for rounding.
    limits = objects + 1j * (ends - 0.999 * min_iou * (ends - starts))
    return order, np.searchsorted(keys[order], limits[order], "right") - np.arange(len(order)) - 1


def find_group_argmax(groups: Ints, scores: Floats) -> Ints:
    """Return the index of the first row with the highest score in each non-empty group, in group order."""
    sorted_groups, order = sort_keys_stably(groups)
    if not len(order):
        return order
    is_group_start = mark_run_starts(sorted_groups)
    sorted_scores = scores[order]
    group_maxima = np.maximum.reduceat(sorted_scores, np.flatnonzero(is_group_start))
    maximal_rows = np.flatnonzero(sorted_scores == group_maxima[np.cumsum(is_group_start) - 1])
    return order[maximal_rows[mark_run_starts(sorted_groups[maximal_rows])]]


def cluster_annotations(
    coordinates: Floats,
    sources: Ints,
    first: Ints,
    second: Ints,
    similarity: Floats,
    has_priority: Bools,
    max_rounds: int,
) -> Ints:
    """Cluster annotations greedily, with at most one from each source, and return each one's leader's index.

    `first`, `second` and `similarity`, each (n_pairs,), are the edges of a graph. In each round, an
    annotation becomes a leader if its density, the total similarity of its edges, is a local maximum, or if
    it `has_priority`. Others join their most similar adjacent leader, and the rest enter the next round.
    """
    is_cross_source = sources[first] != sources[second]
    first = first[is_cross_source]
    second = second[is_cross_source]
    similarity = similarity[is_cross_source]
    annotation_count = len(sources)
    source_count = int(sources.max(initial=0)) + 1
    leaders = np.arange(annotation_count)
    is_unassigned = np.ones(annotation_count, bool)
    tie_breakers = _hash_coordinates(coordinates)
    for _ in range(max_rounds):
        if not len(first):
            break
        density = np.bincount(first, similarity, annotation_count)
        density += np.bincount(second, similarity, annotation_count)
        # Orders by `has_priority`, then by density to four decimals, and then by the hash.
        leader_scores = np.round(density * 1e4) + tie_breakers + 1e9 * has_priority
        is_leader = is_unassigned.copy()
        is_leader[np.where(leader_scores[first] >= leader_scores[second], second, first)] = False

        edges = np.flatnonzero(is_leader[first] | is_leader[second])
        edge_leader = np.where(is_leader[first[edges]], first[edges], second[edges])
        edge_member = first[edges] + second[edges] - edge_leader
        edge_similarity = similarity[edges]
        # Each member proposes to its best leader, which accepts the best proposal from each source.
        proposals = find_group_argmax(edge_member, edge_similarity)
        leader_source_keys = edge_leader[proposals] * source_count + sources[edge_member[proposals]]
        accepted = proposals[find_group_argmax(leader_source_keys, edge_similarity[proposals])]
        leaders[edge_member[accepted]] = edge_leader[accepted]
        is_unassigned[edge_member[accepted]] = False
        is_unassigned[is_leader] = False

        remaining_edges = np.flatnonzero(is_unassigned[first] & is_unassigned[second])
        first = first[remaining_edges]
        second = second[remaining_edges]
        similarity = similarity[remaining_edges]
    return leaders


def _hash_coordinates(coordinates: Floats) -> Floats:
    """Hash each row to [0, 1), to break ties independently of the ids and of any regular grid."""
    bits = np.zeros(len(coordinates), np.uint64)
    for column in coordinates.T:
        bits = hash_splitmix64(bits ^ column.copy().view(np.uint64))
    return (bits >> np.uint64(44)) / 2**20
