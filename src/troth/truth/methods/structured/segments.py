"""Cuts spans into elementary segments, which are the candidates, and joins segments into fused spans.

For each object and label, the text is cut at every edge of every annotation. A source's own annotations that
overlap, such as nested entities, are in different layers, which are cut and joined separately.
"""

from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from troth.core.arrays import (
    Bools,
    Floats,
    Ints,
    Sparse,
    build_csr_matrix,
    compute_group_offsets,
    concatenate_ranges,
)
from troth.core.sorting import factorize_keys
from troth.truth.methods.structured.annotations import ShardAnnotations
from troth.truth.methods.structured.candidates import PartCandidates, build_candidates
from troth.truth.methods.structured.config import SpanConfig
from troth.truth.methods.structured.overlaps import validate_pair_counts

_KNOWN_WEIGHT = 1e7  # outweighs all sources, so that a known span determines its edges
_TIE_FACTOR = 1 - 1e-9  # makes `>=` true for sums that differ only by rounding


class SpanSegments(NamedTuple):
    """One shard's segments. Segment k is candidate k, and extends from `edges[k]` to `edges[k + 1]`.

    The last segment of each track is a sentinel of size 0. A vote is a (segment, source) pair
    in which the source covers the segment. Unlike those of `candidates`, these votes include the known parts.
    """

    candidates: PartCandidates
    edges: Floats  # (n_segments,)
    annotation_start: Ints  # (n_annotations,); the annotation's first segment
    annotation_stop: Ints  # (n_annotations,); one past its last segment
    vote_segment: Ints  # (n_votes,)
    vote_source: Ints  # (n_votes,)
    vote_continues: Bools  # (n_votes,); whether the same annotation also covers the next segment


class FusedSpans(NamedTuple):
    """Runs of segments, and the (annotation, span) pairs that have a segment in common."""

    start: Ints  # (n_spans,); the first segment
    stop: Ints  # (n_spans,); one past the last segment
    is_accepted: Bools  # (n_spans,)
    supporter_matrix: Sparse  # (n_spans, n_sources + 1); 1 if the source covers any segment of the run
    pair_annotation: Ints  # (n_pairs,)
    pair_span: Ints  # (n_pairs,)


def cut_into_segments(
    annotations: ShardAnnotations,
    mean_length: float,
    label_lengths: Floats,
    frequent_labels: Ints,
    config: SpanConfig,
) -> SpanSegments:
    """Build the segments and their votes.

    Sizes are in units of `mean_length`, the mean length of all annotations. A vote's extent is relative to
    `label_lengths`, (n_labels,), the mean length for each label.
    """
    label_count = len(label_lengths)
    # A track is an (object, label, layer) triple. Complex numbers sort by their real part first.
    label_keys = annotations.object * label_count + annotations.label
    layers = _assign_layers(
        label_keys * (annotations.source_count + 1) + annotations.source, annotations.coordinates
    )
    layer_count = int(layers.max(initial=0)) + 1
    track_keys, annotation_track = factorize_keys(label_keys * layer_count + layers)
    cuts, cut_indices = np.unique(
        (annotation_track[:, None] + 1j * annotations.coordinates).ravel(), return_inverse=True
    )
    starts = cut_indices[::2]
    stops = cut_indices[1::2]
    validate_pair_counts(annotations.object, stops - starts)
    edges = cuts.imag.copy()
    objects, labels = np.divmod(track_keys[cuts.real.astype(int)] // layer_count, label_count)
    has_next_edge = np.diff(cuts.real, append=-1) == 0
    sizes = np.diff(edges, append=0) * has_next_edge / mean_length

    # In one track, a source's annotations are disjoint, so it has at most one vote for each segment.
    vote_annotation = np.repeat(np.arange(len(starts)), stops - starts)
    vote_segment = concatenate_ranges(starts, stops)
    vote_source = annotations.source[vote_annotation]
    vote_continues = vote_segment + 1 < stops[vote_annotation]
    # The probability that a false span covers a given place is proportional to its length.
    relative_lengths = np.diff(annotations.coordinates)[:, 0] / label_lengths[annotations.label]
    vote_extent = relative_lengths.clip(config.min_relative_length)[vote_annotation]

    # The length of the text is not known, so it is estimated from the annotated range.
    min_edges = np.full(annotations.object_count, np.inf)
    max_edges = np.full(annotations.object_count, -np.inf)
    np.minimum.at(min_edges, objects, edges)
    np.maximum.at(max_edges, objects, edges)
    candidates = build_candidates(
        annotations,
        objects=objects,
        labels=labels,
        vote_candidate=vote_segment,
        vote_source=vote_source,
        object_capacity=(max_edges - min_edges).clip(0) / mean_length + config.margin_lengths,
        frequent_labels=frequent_labels,
        sizes=sizes,
        vote_extent=vote_extent,
    )
    return SpanSegments(candidates, edges, starts, stops, vote_segment, vote_source, vote_continues)


def _assign_layers(groups: Ints, coordinates: Floats) -> Ints:
    """Return each span's layer: the first in which it overlaps no earlier span of its group.

    Spans are ordered by start, and the longer first. This is the greedy colouring of an interval graph.
    """
    order = np.lexsort((-coordinates[:, 1], coordinates[:, 0], groups))
    sorted_groups = groups[order]
    starts, ends = coordinates[order].T
    # If any two spans of a group overlap, then so do two consecutive ones.
    overlaps_previous = (sorted_groups[1:] == sorted_groups[:-1]) & (starts[1:] < ends[:-1])
    rows = np.flatnonzero(np.isin(sorted_groups, sorted_groups[1:][overlaps_previous]))
    layers = np.zeros(len(groups), int)
    for group_rows in np.split(rows, np.flatnonzero(np.diff(sorted_groups[rows])) + 1):
        open_spans: list[tuple[float, int]] = []  # a heap of (end, layer)
        free_layers: list[int] = []  # a heap
        for row in group_rows:
            while open_spans and open_spans[0][0] <= starts[row]:
                heappush(free_layers, heappop(open_spans)[1])
            layer = heappop(free_layers) if free_layers else len(open_spans)
            heappush(open_spans, (ends[row], layer))
            layers[order[row]] = layer
    return layers


def join_segments(segments: SpanSegments, probabilities: Floats, edge_weights: Floats) -> FusedSpans:
    """Join runs of segments into spans, and trim each to what half of its supporters' weight covers.

    Only supporters count, since a source that missed a span says nothing about its edges. `probabilities`
    has the shape (n_segments,), and `edge_weights`, (n_sources,), weighs each source's edges.
    """
    weights = np.append(edge_weights, _KNOWN_WEIGHT)
    is_accepted = segments.candidates.mark_accepted(probabilities)
    segment_span = _assign_segments_to_spans(segments, is_accepted, weights)
    span_count = int(segment_span.max(initial=-1)) + 1
    vote_span = segment_span[segments.vote_segment]
    is_in_span = vote_span >= 0
    supporter_keys, _ = factorize_keys(
        vote_span[is_in_span] * len(weights) + segments.vote_source[is_in_span]
    )
    supported_spans, supporters = np.divmod(supporter_keys, len(weights))
    supporter_matrix = build_csr_matrix(
        compute_group_offsets(supported_spans, span_count), supporters.astype(np.int32), len(weights)
    )

    # If no segment reaches half of the supporters' weight, those with the most weight are retained.
    members = np.flatnonzero(segment_span >= 0)
    member_weights = np.bincount(segments.vote_segment, weights[segments.vote_source], len(segment_span))[
        members
    ]
    max_weights = np.zeros(span_count)
    np.maximum.at(max_weights, segment_span[members], member_weights)
    thresholds = np.minimum(supporter_matrix @ weights / 2, max_weights)
    retained = members[member_weights >= _TIE_FACTOR * thresholds[segment_span[members]]]
    offsets = compute_group_offsets(segment_span[retained], span_count)
    starts = retained[offsets[:-1]]
    stops = retained[offsets[1:] - 1] + 1

    # Spans are disjoint and sorted, so each annotation overlaps a contiguous range of them.
    first_spans = np.searchsorted(stops, segments.annotation_start, "right")
    stop_spans = np.searchsorted(starts, segments.annotation_stop)
    pair_annotation = np.repeat(np.arange(len(first_spans)), stop_spans - first_spans)
    pair_span = concatenate_ranges(first_spans, stop_spans)
    return FusedSpans(starts, stops, is_accepted[starts], supporter_matrix, pair_annotation, pair_span)


def _assign_segments_to_spans(segments: SpanSegments, is_accepted: Bools, weights: Floats) -> Ints:
    """Return each segment's span index, or -1. `weights` has the shape (n_sources + 1,).

    Spans are made of accepted segments, and of the annotated regions that have none, which become rejected
    spans. Two adjacent segments are in one span unless more weight ends and restarts a span between them
    than continues one.
    """
    vote_segment = segments.vote_segment
    vote_weights = weights[segments.vote_source]
    segment_count = len(is_accepted)
    vote_keys = vote_segment * len(weights) + segments.vote_source
    covers_next_segment = np.isin(vote_keys + len(weights), vote_keys, assume_unique=True)
    vote_restarts = ~segments.vote_continues & covers_next_segment
    continuing_weights = np.bincount(vote_segment, vote_weights * segments.vote_continues, segment_count)
    restarting_weights = np.bincount(vote_segment, vote_weights * vote_restarts, segment_count)

    # A region is a maximal run of segments that annotations connect.
    segment_region = np.cumsum(np.roll(continuing_weights, 1) == 0)
    is_in_rejected_region = (np.bincount(segment_region, is_accepted) == 0)[segment_region]
    has_votes = np.bincount(vote_segment, minlength=segment_count) > 0
    is_in_span = is_accepted | (has_votes & is_in_rejected_region)
    joins_next = (
        is_in_span & (continuing_weights > 0) & (continuing_weights >= _TIE_FACTOR * restarting_weights)
    )
    starts_span = is_in_span & ~np.roll(joins_next, 1)
    return np.where(is_in_span, np.cumsum(starts_span) - 1, -1)
