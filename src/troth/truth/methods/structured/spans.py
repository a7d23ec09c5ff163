"""The method for spans: each segment of text with a label is one candidate, and a run of them is a span.

A span's edges come from a vote among the sources that marked it, weighted by how often each source's edges
equal the fused ones. Overlapping spans with different labels then compete.
"""

from operator import attrgetter

import numpy as np
from scipy.sparse import csr_array

from troth.base.model import AlignedModel
from troth.core.arrays import Floats, Ints, Sparse, concatenate_ranges
from troth.truth.claims import Claims
from troth.truth.fit import ClaimFit, ResolveSettings
from troth.truth.methods.structured.annotations import ShardAnnotations, extract_annotations
from troth.truth.methods.structured.candidates import count_annotations_by_label, find_frequent_labels
from troth.truth.methods.structured.config import SpanConfig
from troth.truth.methods.structured.detection import detect_parts
from troth.truth.methods.structured.fit import InferredParts, build_methods, build_parts_fit
from troth.truth.methods.structured.overlaps import compute_iou, find_overlapping_pairs
from troth.truth.methods.structured.parameters import SpanParams
from troth.truth.methods.structured.segments import SpanSegments, cut_into_segments, join_segments
from troth.truth.methods.structured.shrinkage import estimate_pooled_rates
from troth.truth.segment_ops import divide_or_zero

_ODDS_EPSILON = 1e-12  # keeps the odds finite at a probability of 1
_MAX_LOG_ODDS = 30  # keeps exp() from overflowing

_DEFAULT_CONFIG = SpanConfig()


def fit_spans(
    claims: Claims,
    settings: ResolveSettings,
    model: AlignedModel | None = None,
    *,
    is_voting: bool = False,
    config: SpanConfig = _DEFAULT_CONFIG,
) -> ClaimFit:
    """Infer each object's spans: by fitting, with the parameters of `model`, or by majority vote."""
    annotations, labels = extract_annotations(claims, settings.known)
    fitted = None if model is None or is_voting else SpanParams.from_model(model, labels)
    length_totals, annotation_counts = annotations.sum(_sum_lengths_by_label, len(labels))
    mean_length = float(length_totals.sum() / annotation_counts.sum()) if annotation_counts.any() else 1.0
    if fitted is None:
        label_lengths = (length_totals + mean_length) / (annotation_counts + 1)
    else:
        label_lengths = fitted.label_lengths

    frequent_labels = find_frequent_labels(annotations, len(labels), config.detection.max_frequent_labels)
    segments = annotations.map(cut_into_segments, mean_length, label_lengths, frequent_labels, config)
    detection = detect_parts(
        segments.map(attrgetter("candidates")),
        len(claims.sources),
        len(labels),
        settings.stopping,
        config.detection,
        fitted_params=None if fitted is None else fitted.detection,
        is_voting=is_voting,
    )

    equal_weights = np.ones(len(claims.sources))
    if fitted is None:
        matching_counts, edge_counts = annotations.sum(
            _count_matching_edges, segments, detection.probabilities, equal_weights
        )
        edge_accuracy = estimate_pooled_rates(
            matching_counts, edge_counts, config.prior_edge_accuracy, config.detection.shrinkage
        )
    else:
        edge_accuracy = fitted.edge_accuracy
    edge_weights = equal_weights if is_voting else -np.log1p(-edge_accuracy)

    parts = annotations.map(
        _infer_spans,
        segments,
        detection.probabilities,
        edge_weights,
        detection.source_weights,
        is_voting,
        config,
    )
    return build_parts_fit(
        claims,
        annotations,
        parts,
        labels,
        detection,
        SpanParams(detection.params, label_lengths, edge_accuracy).to_model(labels),
        is_voting=is_voting,
        edge_accuracy=edge_accuracy,
    )


def _sum_lengths_by_label(annotations: ShardAnnotations, label_count: int) -> tuple[Floats, Ints]:
    """Return the total length and the number of each label's annotations."""
    length_totals = np.bincount(annotations.label, np.diff(annotations.coordinates)[:, 0], label_count)
    return length_totals.astype(float), count_annotations_by_label(annotations, label_count)


def _count_matching_edges(
    annotations: ShardAnnotations, segments: SpanSegments, probabilities: Floats, edge_weights: Floats
) -> tuple[Floats, Floats]:
    """Count each source's edges that equal the fused edge, and all its edges. Shapes are (n_sources,).

    Only accepted spans with at least two supporters are counted.
    """
    spans = join_segments(segments, probabilities, edge_weights)
    is_counted = (spans.is_accepted & (spans.supporter_matrix.sum(axis=1) > 1))[spans.pair_span]
    start_matches = segments.annotation_start[spans.pair_annotation] == spans.start[spans.pair_span]
    stop_matches = segments.annotation_stop[spans.pair_annotation] == spans.stop[spans.pair_span]
    pair_source = annotations.source[spans.pair_annotation]

    def sum_by_source(values: Floats | float) -> Floats:
        totals = np.bincount(pair_source, is_counted * values, annotations.source_count + 1)
        return totals[:-1].astype(float)  # omits the virtual source of known parts

    return sum_by_source(start_matches.astype(float) + stop_matches), sum_by_source(2.0)


def _infer_spans(
    annotations: ShardAnnotations,
    segments: SpanSegments,
    probabilities: Floats,
    edge_weights: Floats,
    source_log_odds: Floats,
    is_voting: bool,
    config: SpanConfig,
) -> InferredParts:
    """Join the segments into spans. Unless `is_voting`, allow for conflicting labels and for uncertain edges.

    `probabilities` has the shape (n_segments,). `edge_weights` and `source_log_odds` have (n_sources,).
    """
    candidates = segments.candidates
    spans = join_segments(segments, probabilities, edge_weights)
    is_real_source = np.append(np.ones(annotations.source_count), 0)
    parts = InferredParts(
        object=candidates.object[spans.start],
        label=candidates.label[spans.start],
        coordinates=np.column_stack([segments.edges[spans.start], segments.edges[spans.stop]]),
        probability=_average_probabilities(spans.start, spans.stop, probabilities, candidates.size),
        support=(spans.supporter_matrix @ is_real_source).astype(int),
        is_accepted=spans.is_accepted,
        annotation_belief=_average_probabilities(
            segments.annotation_start, segments.annotation_stop, probabilities, candidates.size
        ),
    )
    if is_voting:
        return parts
    parts = _resolve_label_conflicts(annotations, parts, spans.supporter_matrix, source_log_odds, config)

    # A span's edges are less likely to be right if its supporters gave very different ones.
    span_count = len(spans.start)
    iou = compute_iou(annotations.coordinates[spans.pair_annotation].T, parts.coordinates[spans.pair_span].T)
    mismatch_counts = np.bincount(spans.pair_span, iou < config.min_agreement_iou, span_count)
    edge_confidence = 1 - mismatch_counts / (np.bincount(spans.pair_span, minlength=span_count) + 1)
    edge_confidence = np.where(annotations.is_known_object[parts.object], 1, edge_confidence)
    return parts._replace(probability=parts.probability * edge_confidence)


def _average_probabilities(starts: Ints, stops: Ints, probabilities: Floats, sizes: Floats) -> Floats:
    """Return the mean probability, weighted by size, of the segments in each range [start, stop)."""
    range_indices = np.repeat(np.arange(len(starts)), stops - starts)
    segment_indices = concatenate_ranges(starts, stops)
    weighted_totals = np.bincount(range_indices, (probabilities * sizes)[segment_indices], len(starts))
    size_totals = np.bincount(range_indices, sizes[segment_indices], len(starts))
    return divide_or_zero(weighted_totals, size_totals).clip(0, 1)


def _resolve_label_conflicts(
    annotations: ShardAnnotations,
    parts: InferredParts,
    supporter_matrix: Sparse,
    source_log_odds: Floats,
    config: SpanConfig,
) -> InferredParts:
    """Share the probability among conflicting spans, and accept none that conflicts with a better one.

    Two overlapping spans conflict unless most supporters of the less supported one support both. A source
    that gave only a conflicting label did not miss the span, so its log odds count toward the span's
    existence. The spans of known objects are unchanged.
    """
    first, second, _ = find_overlapping_pairs(parts.object, parts.coordinates, config.min_conflict_iou)
    if not len(first):
        return parts
    span_count = len(parts.label)
    is_unknown = ~annotations.is_known_object[parts.object]
    supporter_counts = supporter_matrix.sum(axis=1)
    shared_counts = supporter_matrix[first].multiply(supporter_matrix[second]).sum(axis=1)
    is_conflict = 2 * shared_counts <= np.minimum(supporter_counts[first], supporter_counts[second])
    # Each conflict is listed in both directions.
    span_indices = np.append(first[is_conflict], second[is_conflict])
    alternatives = np.append(second[is_conflict], first[is_conflict])
    conflict_matrix = csr_array(
        (np.ones(len(span_indices)), (span_indices, alternatives)), (span_count, span_count)
    )
    supports_only_alternative = (conflict_matrix @ supporter_matrix > 0) > supporter_matrix

    # P(span with this label) = P(span with any of the labels) * (this label's share of the odds).
    odds = parts.probability / (1 + _ODDS_EPSILON - parts.probability)
    alternative_odds = np.bincount(span_indices, odds[alternatives], span_count)
    total_odds = odds + alternative_odds
    evidence = np.minimum(supports_only_alternative @ np.append(source_log_odds, 0), _MAX_LOG_ODDS)
    existence_odds = total_odds * np.exp(evidence * config.conflict_evidence_share)
    existence_probability = existence_odds / (1 + existence_odds)
    has_conflict = (alternative_odds > 0) & is_unknown
    probability = np.where(
        has_conflict, existence_probability * divide_or_zero(odds, total_odds), parts.probability
    )

    # An accepted span wins a conflict, then the one with higher odds, and then the one with the first label.
    priority = np.lexsort((-parts.label, odds.astype(np.float32), parts.is_accepted)).argsort()
    loses_conflict = (
        np.bincount(span_indices, priority[alternatives] > priority[span_indices], span_count) > 0
    )
    marking_counts = parts.support + supports_only_alternative.sum(axis=1)
    is_unanimous = marking_counts == annotations.exposure_counts[parts.object]
    is_present = parts.is_accepted | (has_conflict & ((existence_probability > 0.5) | is_unanimous))
    is_accepted = np.where(is_unknown, is_present & ~loses_conflict, parts.is_accepted)
    return parts._replace(probability=probability, is_accepted=is_accepted)


METHODS = build_methods(
    fit_spans,
    "Learns how much each source misses and invents, and puts the edges where the trusted sources do.",
    "Keeps each stretch that more than half of an object's sources marked.",
)
