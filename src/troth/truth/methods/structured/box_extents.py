"""The probability that a fused box has the right extent, given that a part exists there.

Sources can agree on a part and not on its extent, as when some draw a rider alone and others with the
bicycle. A source's box *matches* the fused box if their IoU is at least `min_match_iou`. The share of all
possible sources whose boxes would not match has a beta prior, whose mean is the mismatch rate over all boxes.
The extent is right if that share is under one half. With m mismatches and a matches:

    P(right extent) = P(share < 1/2), for share ~ Beta(m + c * rate, a + c * (1 - rate))

where c is `prior_box_count`.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from troth.core.arrays import Floats, Ints
from troth.core.sorting import factorize_keys
from troth.truth.methods.structured.annotations import ShardAnnotations
from troth.truth.methods.structured.config import BoxConfig
from troth.truth.methods.structured.fit import InferredParts
from troth.truth.methods.structured.overlaps import compute_iou, find_group_argmax, find_overlapping_pairs


class ExtentCounts(NamedTuple):
    """The numbers of sources that drew each fused box's part. The arrays have the shape (n_parts,)."""

    matches: Ints
    mismatches: Ints


def count_extent_matches(
    annotations: ShardAnnotations, annotation_part: Ints, parts: InferredParts, config: BoxConfig
) -> ExtentCounts:
    """Count each source once for a part, by its closest box in the part's cluster or in a competing cluster.

    A rejected cluster is an alternative to the accepted part that it overlaps most. `annotation_part` has the
    shape (n_annotations,).
    """
    part_count = len(parts.object)
    first, second, iou = find_overlapping_pairs(parts.object, parts.coordinates, config.min_competitor_iou)
    pairs = np.flatnonzero(parts.is_accepted[first] != parts.is_accepted[second])
    accepted = np.where(parts.is_accepted[first], first, second)[pairs]
    rejected = (first + second)[pairs] - accepted
    best_pairs = find_group_argmax(rejected, iou[pairs].astype(np.float32))
    competitor_target = np.full(part_count, -1)
    competitor_target[rejected[best_pairs]] = accepted[best_pairs]

    targets = np.append(annotation_part, competitor_target[annotation_part])
    rows = np.tile(np.arange(len(annotation_part)), 2)
    is_counted = (targets >= 0) & ~annotations.is_known_part[rows]
    targets = targets[is_counted]
    rows = rows[is_counted]
    is_match = (
        compute_iou(annotations.coordinates[rows].T, parts.coordinates[targets].T) >= config.min_match_iou
    )
    keys, key_indices = factorize_keys(targets * annotations.source_count + annotations.source[rows])
    has_match = np.bincount(key_indices, is_match, len(keys)) > 0
    key_parts = keys // annotations.source_count
    return ExtentCounts(
        np.bincount(key_parts[has_match], minlength=part_count),
        np.bincount(key_parts[~has_match], minlength=part_count),
    )


def sum_extent_mismatches(counts: ExtentCounts, parts: InferredParts) -> Floats:
    """Return the numbers of mismatches and of all boxes, over the accepted parts with several boxes."""
    box_counts = counts.matches + counts.mismatches
    is_counted = parts.is_accepted & (box_counts > 1)
    return np.array([counts.mismatches @ is_counted, box_counts @ is_counted], float)


def estimate_mismatch_rate(totals: Floats, config: BoxConfig) -> float:
    """Return the smoothed mismatch rate, from the `totals` of `sum_extent_mismatches`."""
    mismatch_count, box_count = totals
    prior_count = config.prior_box_count
    return float((mismatch_count + prior_count * config.prior_mismatch_rate) / (box_count + prior_count))


def apply_extent_probabilities(
    annotations: ShardAnnotations,
    parts: InferredParts,
    counts: ExtentCounts,
    mismatch_rate: float,
    config: BoxConfig,
) -> InferredParts:
    """Multiply each part's probability by that of its extent, unless its object is known."""
    probabilities = betainc(
        counts.mismatches + config.prior_box_count * mismatch_rate,
        counts.matches + config.prior_box_count * (1 - mismatch_rate),
        0.5,
    )
    probabilities[annotations.is_known_object[parts.object]] = 1
    return parts._replace(probability=parts.probability * probabilities)
