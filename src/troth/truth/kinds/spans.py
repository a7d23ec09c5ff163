"""Spans: half-open intervals in a text or a recording, each with an optional label."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from troth.core.arrays import Bools, Floats, Ints
from troth.truth.kinds.structured import StructuredKind

if TYPE_CHECKING:
    from troth.truth.report.annotation_plots import AnnotationPlotter


class SpansKind(StructuredKind):
    """The answer is a set of spans."""

    name = "spans"
    part_noun = "span"
    coordinates = ("start", "end")
    prefers_integer_coordinates = True
    extra_metric_names = ("exact_f1", "character_f1")

    def get_plotter(self) -> AnnotationPlotter:
        from troth.truth.report.annotation_plots import plot_spans

        return plot_spans

    def compute_extra_metrics(
        self, groups: Ints, coordinates: Floats, matched_iou: Floats
    ) -> tuple[float, ...]:
        """Return the F1 score of exact matches, and the F1 score of the covered length."""
        # Complex numbers sort by their real part first, so the endpoints sort by group and then by position.
        endpoints, endpoint_indices = np.unique(
            (groups[:, None] + 1j * coordinates).ravel(), return_inverse=True
        )
        predicted_indices, true_indices = np.split(endpoint_indices, [2 * len(matched_iou)])
        is_predicted = _mark_covered_segments(predicted_indices, len(endpoints))
        is_true = _mark_covered_segments(true_indices, len(endpoints))
        lengths = np.diff(endpoints.imag)
        total_length = lengths[is_predicted].sum() + lengths[is_true].sum()
        character_f1 = 2 * lengths[is_predicted & is_true].sum() / total_length
        exact_f1 = 2 * int((matched_iou == 1).sum()) / len(groups)
        return exact_f1, float(character_f1)


def _mark_covered_segments(endpoint_indices: Ints, endpoint_count: int) -> Bools:
    """Mark the segments between consecutive endpoints that a span covers. Starts and ends alternate."""
    depth_changes = np.bincount(endpoint_indices, np.resize([1, -1], len(endpoint_indices)), endpoint_count)
    return np.cumsum(depth_changes)[:-1] > 0
