"""Boxes: axis-aligned rectangles in an image, each with an optional label."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from troth.core.arrays import Floats, Ints
from troth.truth.kinds.structured import StructuredKind

if TYPE_CHECKING:
    from troth.truth.report.annotation_plots import AnnotationPlotter

_IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)  # intersection over union, as in the COCO benchmark


class BoxesKind(StructuredKind):
    """The answer is a set of boxes."""

    name = "boxes"
    part_noun = "box"
    coordinates = ("x1", "y1", "x2", "y2")
    extra_metric_names = ("mean_f1",)

    def get_plotter(self) -> AnnotationPlotter:
        from troth.truth.report.annotation_plots import plot_boxes

        return plot_boxes

    def compute_extra_metrics(
        self, groups: Ints, coordinates: Floats, matched_iou: Floats
    ) -> tuple[float, ...]:
        """Return the F1 score averaged over _IOU_THRESHOLDS."""
        mean_true_positives = float((matched_iou[:, None] >= _IOU_THRESHOLDS).sum(0).mean())
        return (2 * mean_true_positives / len(groups),)
