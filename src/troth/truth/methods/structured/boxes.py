"""The method for boxes: each cluster of overlapping boxes from different sources is one candidate.

A side that a source draws is the true side, plus the source's bias, plus Student's t noise at the source's
own scale. Bias and noise are proportional to the box's width or height. Labels follow a one-coin model: a
source gives the true label with its own probability, and otherwise any other label uniformly.
"""

from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from troth.base.model import AlignedModel
from troth.core.arrays import Floats, Ints, Sparse, build_csr_matrix, compute_group_offsets
from troth.core.sorting import factorize_keys, sort_keys_stably
from troth.truth.claims import Claims
from troth.truth.fit import ClaimFit, ResolveSettings
from troth.truth.methods.structured.annotations import ShardAnnotations, extract_annotations
from troth.truth.methods.structured.box_extents import (
    apply_extent_probabilities,
    count_extent_matches,
    estimate_mismatch_rate,
    sum_extent_mismatches,
)
from troth.truth.methods.structured.candidates import PartCandidates, build_candidates
from troth.truth.methods.structured.config import BoxConfig
from troth.truth.methods.structured.detection import detect_parts
from troth.truth.methods.structured.fit import InferredParts, build_methods, build_parts_fit
from troth.truth.methods.structured.overlaps import (
    cluster_annotations,
    find_group_argmax,
    find_overlapping_pairs,
)
from troth.truth.methods.structured.parameters import BoxErrorParams, BoxParams
from troth.truth.methods.structured.shrinkage import estimate_pooled_rates

_KNOWN_WEIGHT = 1e30  # effectively infinite, so that a known box determines its cluster's sides and label

_DEFAULT_CONFIG = BoxConfig()


class _BoxClusters(NamedTuple):
    """One shard's clusters of boxes. Cluster k is candidate k."""

    candidates: PartCandidates
    annotation_cluster: Ints  # (n_annotations,)
    membership_matrix: Sparse  # (n_clusters, n_annotations)
    mean_boxes: Floats  # (n_clusters, 4); unweighted
    annotation_offsets: Floats  # (n_annotations, 4); from the mean box, in shares of its width and height


class _BoxErrorStatistics(NamedTuple):
    """Sums over each source's boxes in clusters of two or more, weighted by the cluster's probability."""

    box_counts: Floats  # (n_sources,)
    squared_errors: Floats  # (n_sources,); robustly weighted, and averaged over the four sides
    weighted_residuals: Floats  # (n_sources, 4)
    residual_weights: Floats  # (n_sources, 4)
    correct_label_counts: Floats  # (n_sources,)


def fit_boxes(
    claims: Claims,
    settings: ResolveSettings,
    model: AlignedModel | None = None,
    *,
    is_voting: bool = False,
    config: BoxConfig = _DEFAULT_CONFIG,
) -> ClaimFit:
    """Infer each object's boxes: by fitting, with the parameters of `model`, or by majority vote."""
    annotations, labels = extract_annotations(claims, settings.known)
    source_count = len(claims.sources)
    label_count = max(len(labels) - 1, 2)  # one element of `labels` is the null
    detection_labels = labels.clear(1)
    fitted = None if model is None or is_voting else BoxParams.from_model(model, detection_labels)
    clusters = annotations.map(_cluster_boxes, config)
    detection = detect_parts(
        clusters.map(attrgetter("candidates")),
        source_count,
        len(detection_labels),
        settings.stopping,
        config.detection,
        fitted_params=None if fitted is None else fitted.detection,
        is_voting=is_voting,
    )

    prior_errors = _initialize_error_params(source_count, label_count, config)
    errors = prior_errors
    if fitted is not None:
        errors = replace(fitted.errors, label_count=max(label_count, fitted.errors.label_count))
    elif model is None:
        # Voting treats the sources equally, and estimates their errors once, only to report them.
        for _ in range(1 if is_voting else config.error_iterations):
            statistics = annotations.sum(
                _sum_error_statistics, clusters, detection.probabilities, errors, config
            )
            errors = _estimate_error_params(statistics, label_count, config)

    parts = annotations.map(
        _infer_boxes,
        clusters,
        detection.probabilities,
        prior_errors if is_voting else errors,
        is_voting,
        config,
    )
    mismatch_rate = None if fitted is None else fitted.mismatch_rate
    if not is_voting and (fitted is None or mismatch_rate is not None):
        annotation_parts = clusters.map(attrgetter("annotation_cluster"))
        extent_counts = annotations.map(count_extent_matches, annotation_parts, parts, config)
        if mismatch_rate is None:
            mismatch_rate = estimate_mismatch_rate(extent_counts.sum(sum_extent_mismatches, parts), config)
        parts = annotations.map(apply_extent_probabilities, parts, extent_counts, mismatch_rate, config)
    if len(labels) - 1 > 1:
        # Detection ignores the labels, but a box with a wrong label is both a miss and a false alarm.
        detection = detection._replace(
            recall=detection.recall * errors.label_accuracy,
            precision=detection.precision * errors.label_accuracy,
        )
    return build_parts_fit(
        claims,
        annotations,
        parts,
        labels,
        detection,
        BoxParams(detection.params, errors, mismatch_rate).to_model(detection_labels),
        is_voting=is_voting,
        edge_error=errors.edge_error,
    )


def _initialize_error_params(source_count: int, label_count: int, config: BoxConfig) -> BoxErrorParams:
    return BoxErrorParams(
        edge_error=np.full(source_count, config.prior_edge_error),
        edge_bias=np.zeros((source_count, 4)),
        label_accuracy=np.full(source_count, config.prior_label_accuracy),
        label_count=label_count,
    )


def _cluster_boxes(annotations: ShardAnnotations, config: BoxConfig) -> _BoxClusters:
    """Cluster the boxes by IoU, with each known box as a leader, and make each cluster a candidate."""
    boxes = annotations.coordinates
    first, second, iou = find_overlapping_pairs(annotations.object, boxes, config.min_iou)
    has_same_label = annotations.label[first] == annotations.label[second]
    similarity = iou * np.where(has_same_label, 1, config.label_mismatch_factor)
    annotation_leaders = cluster_annotations(
        boxes,
        annotations.source,
        first,
        second,
        similarity,
        annotations.is_known_part,
        config.max_clustering_rounds,
    )
    leaders, annotation_cluster = factorize_keys(annotation_leaders)
    cluster_objects = annotations.object[leaders]
    cluster_counts = np.bincount(cluster_objects, minlength=annotations.object_count)
    candidates = build_candidates(
        annotations,
        objects=cluster_objects,
        labels=np.zeros(len(leaders), int),  # detection ignores the labels
        vote_candidate=annotation_cluster,
        vote_source=annotations.source,
        object_capacity=(cluster_counts + 1) * (1 + config.empty_places_per_candidate),
        frequent_labels=np.zeros(1, int),
    )
    membership_matrix = build_csr_matrix(
        compute_group_offsets(annotation_cluster, len(leaders)),
        sort_keys_stably(annotation_cluster)[1].astype(np.int32),
        len(annotation_cluster),
    )
    mean_boxes = membership_matrix @ boxes / membership_matrix.sum(axis=1)[:, None]
    offsets = (boxes - mean_boxes[annotation_cluster]) / _compute_side_scales(mean_boxes)[annotation_cluster]
    return _BoxClusters(candidates, annotation_cluster, membership_matrix, mean_boxes, offsets)


def _compute_side_scales(boxes: Floats) -> Floats:
    """Return (width, height, width, height) for each row (x1, y1, x2, y2)."""
    return np.tile(boxes[:, 2:] - boxes[:, :2], 2)


def _get_annotation_biases(annotations: ShardAnnotations, errors: BoxErrorParams) -> Floats:
    """Return the bias of each annotation's source, (n_annotations, 4). A known box has none."""
    biases: Floats = np.vstack([errors.edge_bias, np.zeros(4)])[annotations.source]
    return biases


def _fuse_sides(
    annotations: ShardAnnotations, clusters: _BoxClusters, errors: BoxErrorParams, config: BoxConfig
) -> tuple[Floats, Floats, Floats]:
    """Estimate each cluster's sides under Student's t noise, by iteratively reweighted least squares.

    Return the offsets from the mean boxes, (n_clusters, 4), and two arrays of shape (n_annotations, 4): the
    weights that gave those offsets, and the updated Student's t factors, which are small for outliers.
    """
    precisions = np.append(errors.edge_error**-2.0, _KNOWN_WEIGHT)[annotations.source, None]
    debiased_offsets = clusters.annotation_offsets - _get_annotation_biases(annotations, errors)
    is_from_source = ~annotations.is_known_part[:, None]
    membership = clusters.membership_matrix
    robust_factors = np.ones_like(debiased_offsets)
    for _ in range(config.fusion_iterations):
        weights = precisions * robust_factors
        fused_offsets = membership @ (weights * debiased_offsets) / (membership @ weights)
        squared_z_scores = (
            (debiased_offsets - fused_offsets[clusters.annotation_cluster]) ** 2 * precisions * is_from_source
        )
        robust_factors = (config.degrees_of_freedom + 1) / (config.degrees_of_freedom + squared_z_scores)
    return fused_offsets, weights, robust_factors


def _infer_labels(
    annotations: ShardAnnotations, clusters: _BoxClusters, errors: BoxErrorParams, config: BoxConfig
) -> tuple[Ints, Floats, Floats]:
    """Compute the one-coin posterior over the labels that each cluster's boxes have.

    Return each cluster's best label, its probability, and the probability of each annotation's label.
    """
    key_stride = int(annotations.label.max(initial=0)) + 1
    keys, annotation_option = factorize_keys(clusters.annotation_cluster * key_stride + annotations.label)
    option_cluster, option_label = np.divmod(keys, key_stride)  # an option is a (cluster, label) pair
    odds = (errors.label_count - 1) * errors.label_accuracy / (1 - errors.label_accuracy)
    source_weights = np.append(np.log(odds).clip(config.min_label_weight), _KNOWN_WEIGHT)
    log_scores = np.bincount(annotation_option, source_weights[annotations.source], len(keys))
    # In single precision, the order of summation does not break ties.
    best_options = find_group_argmax(option_cluster, log_scores.astype(np.float32))
    unnormalized = np.exp(log_scores - log_scores[best_options][option_cluster])
    posteriors = unnormalized / np.bincount(option_cluster, unnormalized)[option_cluster]
    return option_label[best_options], posteriors[best_options], posteriors[annotation_option]


def _sum_error_statistics(
    annotations: ShardAnnotations,
    clusters: _BoxClusters,
    probabilities: Floats,
    errors: BoxErrorParams,
    config: BoxConfig,
) -> _BoxErrorStatistics:
    """Fuse the boxes with `errors`, and sum each source's deviations from the fused boxes."""
    annotation_cluster = clusters.annotation_cluster
    fused_offsets, weights, robust_factors = _fuse_sides(annotations, clusters, errors, config)
    annotation_weights = (probabilities * (clusters.membership_matrix.sum(axis=1) > 1))[annotation_cluster]
    residuals = clusters.annotation_offsets - fused_offsets[annotation_cluster]
    # Without the fused side's own variance, a source that outweighs the others would seem to have no error.
    fused_variances = (1 / (clusters.membership_matrix @ weights))[annotation_cluster]
    biases = _get_annotation_biases(annotations, errors)
    squared_errors = robust_factors * ((residuals - biases) ** 2 + fused_variances)
    _, _, label_probabilities = _infer_labels(annotations, clusters, errors, config)

    def sum_by_source(values: Floats | float) -> Floats:
        totals = np.bincount(annotations.source, annotation_weights * values, annotations.source_count + 1)
        return totals[:-1].astype(float)  # omits the virtual source of known parts

    def sum_sides_by_source(values: Floats) -> Floats:
        return np.column_stack([sum_by_source(side_values) for side_values in values.T])

    return _BoxErrorStatistics(
        box_counts=sum_by_source(1.0),
        squared_errors=sum_by_source(squared_errors.mean(axis=1)),
        weighted_residuals=sum_sides_by_source(robust_factors * residuals),
        residual_weights=sum_sides_by_source(robust_factors),
        correct_label_counts=sum_by_source(label_probabilities),
    )


def _estimate_error_params(
    statistics: _BoxErrorStatistics, label_count: int, config: BoxConfig
) -> BoxErrorParams:
    """Shrink each source's variance toward the pooled variance, and its bias toward 0."""
    box_counts = statistics.box_counts
    prior_count = config.prior_box_count
    prior_squared_error = prior_count * config.prior_edge_error**2
    pooled_variance = (statistics.squared_errors.sum() + prior_squared_error) / (
        box_counts.sum() + prior_count
    )
    variances = (statistics.squared_errors + prior_count * pooled_variance) / (box_counts + prior_count)
    return BoxErrorParams(
        edge_error=np.sqrt(variances).clip(config.min_edge_error),
        edge_bias=statistics.weighted_residuals / (statistics.residual_weights + config.bias_prior_box_count),
        label_accuracy=estimate_pooled_rates(
            statistics.correct_label_counts,
            box_counts,
            config.prior_label_accuracy,
            config.detection.shrinkage,
        ),
        label_count=label_count,
    )


def _infer_boxes(
    annotations: ShardAnnotations,
    clusters: _BoxClusters,
    probabilities: Floats,
    errors: BoxErrorParams,
    is_voting: bool,
    config: BoxConfig,
) -> InferredParts:
    """Return a labelled box for each cluster: the known one, the fused one, or the mean if `is_voting`."""
    candidates = clusters.candidates
    annotation_cluster = clusters.annotation_cluster
    boxes = clusters.mean_boxes.copy()
    if not is_voting:
        # Removing the biases can move a side outside the range of the drawn sides, so it is clipped.
        min_sides = np.full_like(boxes, np.inf)
        max_sides = np.full_like(boxes, -np.inf)
        np.minimum.at(min_sides, annotation_cluster, annotations.coordinates)
        np.maximum.at(max_sides, annotation_cluster, annotations.coordinates)
        fused_offsets, _, _ = _fuse_sides(annotations, clusters, errors, config)
        fused_boxes = (boxes + fused_offsets * _compute_side_scales(boxes)).clip(min_sides, max_sides)
        has_positive_size = (_compute_side_scales(fused_boxes) > 0).all(axis=1, keepdims=True)
        boxes = np.where(has_positive_size, fused_boxes, boxes)
    is_known_part = annotations.is_known_part
    boxes[annotation_cluster[is_known_part]] = annotations.coordinates[is_known_part]
    labels, label_probabilities, annotation_label_probabilities = _infer_labels(
        annotations, clusters, errors, config
    )
    return InferredParts(
        object=candidates.object,
        label=labels,
        coordinates=boxes,
        probability=probabilities * label_probabilities,
        support=candidates.vote_counts,
        is_accepted=candidates.mark_accepted(probabilities),
        annotation_belief=probabilities[annotation_cluster] * annotation_label_probabilities,
    )


METHODS = build_methods(
    fit_boxes,
    "Learns how often each source misses or invents a box, and how precisely it draws.",
    "Keeps each box that more than half of an object's sources drew, at the mean of their corners.",
)
