"""Structured kinds: accuracy on simulated crowds, and speed beside ROVER and weighted boxes fusion.

python -m benchmarks.parts
"""

import time
import warnings

import numpy as np
import polars as pl
from crowdkit.aggregation import ROVER
from ensemble_boxes import weighted_boxes_fusion

import troth
from benchmarks.measure import measure_seconds, print_header, print_row
from tests.support.structured_crowds import (
    LABELS,
    STRUCTURED_SIMULATORS,
    simulate_boxes,
    simulate_transcripts,
)
from troth.truth.metrics import AnswerEvaluation

_BOX_COLUMNS = ["x1", "y1", "x2", "y2"]
# Weighted boxes fusion needs coordinates from 0 to 1, and a noisy box can extend beyond the image.
_IMAGE_MARGIN = 100  # pixels
_PADDED_IMAGE_SIZE = 1200  # pixels
_MIN_FUSED_CONFIDENCE = 0.3  # accepts a box from two of the five sources


def print_accuracy_table() -> None:
    print_header("kind", "measure", "`voting`", "`auto`", "calibration error")
    for kind, simulate_crowd in STRUCTURED_SIMULATORS.items():
        claims, truth = simulate_crowd(0, 30, 1000)
        voting_metrics = troth.resolve(claims, "voting", kind).grade(truth)
        auto_metrics = troth.resolve(claims, "auto", kind).grade(truth)
        metric = "f1" if "f1" in auto_metrics else "word_error_rate"
        print_row(
            kind, metric, voting_metrics[metric], auto_metrics[metric], auto_metrics["calibration_error"]
        )


def compare_with_peer(kind, claims, truth, peer_name, run_peer, to_answers, metric) -> None:
    """Print a row with both running times and both values of `metric`.

    The peer's time excludes converting its input, and converting its output by `to_answers`. The time of
    troth is from a table of claims to the result's tables.
    """
    start = time.perf_counter()
    peer_output = run_peer()
    peer_seconds = time.perf_counter() - start
    troth_seconds = measure_seconds(lambda: troth.resolve(claims, kind=kind))
    result = troth.resolve(claims, kind=kind)
    peer_answers = to_answers(peer_output).with_columns(probability=pl.lit(None, pl.Float64)).sort("object")
    peer_metrics = AnswerEvaluation(
        peer_answers, result.kind.read_truth(truth), result.kind, result.facts["value"], exact=False
    ).compute_metrics()
    print_row(
        kind,
        len(claims),
        troth_seconds,
        peer_name,
        peer_seconds,
        peer_seconds / troth_seconds,
        metric,
        result.grade(truth)[metric],
        peer_metrics[metric],
    )


def compare_with_rover() -> None:
    claims, truth = simulate_transcripts(0, 100, 2000)
    peer_input = claims.rename({"source": "worker", "object": "task", "value": "text"}).to_pandas()

    def run_rover():
        return ROVER(str.split, " ".join).fit_predict(peer_input)

    def to_answers(fused_texts):
        return pl.DataFrame({"object": list(fused_texts.index), "value": list(fused_texts)})

    compare_with_peer("text", claims, truth, "crowd-kit ROVER", run_rover, to_answers, "word_error_rate")


def compare_with_weighted_boxes_fusion() -> None:
    claims, truth = simulate_boxes(0, 100, 2000)
    peer_inputs = {}  # for each image, the boxes, confidences and labels of each source
    for (image,), rows in claims.group_by("object"):
        source_tables = [table.drop_nulls() for table in rows.partition_by("source")]
        peer_inputs[image] = (
            [
                (table[_BOX_COLUMNS].to_numpy() + _IMAGE_MARGIN) / _PADDED_IMAGE_SIZE
                for table in source_tables
            ],
            [np.ones(len(table)) for table in source_tables],
            [[LABELS.index(label) for label in table["value"]] for table in source_tables],
        )

    def run_fusion():
        return {image: weighted_boxes_fusion(*inputs, iou_thr=0.5) for image, inputs in peer_inputs.items()}

    def to_answers(fused_by_image):
        rows = []
        for image, (boxes, confidences, labels) in fused_by_image.items():
            accepted_rows = [
                (image, LABELS[int(label)], *(box * _PADDED_IMAGE_SIZE - _IMAGE_MARGIN))
                for box, confidence, label in zip(boxes, confidences, labels, strict=True)
                if confidence > _MIN_FUSED_CONFIDENCE
            ]
            rows += accepted_rows or [(image, *[None] * 5)]
        return pl.DataFrame(rows, ["object", "value", *_BOX_COLUMNS], orient="row")

    compare_with_peer("boxes", claims, truth, "weighted boxes fusion", run_fusion, to_answers, "mean_f1")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_accuracy_table()
    print_header(
        "kind", "rows", "seconds", "peer", "its seconds", "times as fast", "measure", "troth", "the peer"
    )
    compare_with_rover()
    compare_with_weighted_boxes_fusion()
