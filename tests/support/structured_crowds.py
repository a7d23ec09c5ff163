"""Simulated crowds for tags, spans, boxes and text. Each simulator returns the claims and the truth.

Sources are numbered from the most accurate to the least, and five of them see each object. A source's noise
level, from 0 to 1, scales all of its error rates.
"""

import numpy as np
import polars as pl

LABELS = ["car", "bus", "bike"]


def _sample_assignments(rng, source_count, object_count):
    """Return the sources that see each object."""
    return [rng.choice(source_count, min(5, source_count), replace=False) for _ in range(object_count)]


def _build_frames(claim_rows, truth_rows, value_schema):
    """Convert rows that start with source and object indices to frames with the ids s0, o0 and so on."""
    claims = [(f"s{source}", f"o{object_index}", *values) for source, object_index, *values in claim_rows]
    truth = [(f"o{object_index}", *values) for object_index, *values in truth_rows]
    return (
        pl.DataFrame(claims, {"source": pl.String, "object": pl.String, **value_schema}, orient="row"),
        pl.DataFrame(truth, {"object": pl.String, **value_schema}, orient="row"),
    )


def _sample_label(rng, true_label, noise):
    """Return the true label, or with probability 0.3 * `noise` a uniformly random one."""
    return LABELS[rng.integers(3) if rng.random() < 0.3 * noise else true_label]


def _sample_boxes(rng, count):
    """Return `count` (box, label index) pairs, placed uniformly."""
    corners = rng.uniform(0, 800, (count, 2))
    sizes = rng.uniform(40, 200, (count, 2))
    return list(zip(np.hstack([corners, corners + sizes]), rng.integers(3, size=count), strict=True))


def simulate_tags(seed=0, source_count=12, object_count=200):
    """Simulate eight tags, whose prevalence falls geometrically from 0.4 to 0.05."""
    rng = np.random.default_rng(seed)
    noise_levels = np.linspace(0, 1, source_count)
    tags = np.array([f"tag{index}" for index in range(8)])
    claim_rows = []
    truth_rows = []
    for object_index, sources in enumerate(_sample_assignments(rng, source_count, object_count)):
        is_true = rng.random(8) < np.geomspace(0.4, 0.05, 8)
        truth_rows.append((object_index, tags[is_true].tolist()))
        for source in sources:
            noise = noise_levels[source]
            probabilities = np.where(is_true, 0.9 - 0.6 * noise, 0.01 + 0.12 * noise)
            claim_rows.append((source, object_index, tags[rng.random(8) < probabilities].tolist()))
    return _build_frames(claim_rows, truth_rows, {"value": pl.List(pl.String)})


def simulate_spans(seed=0, source_count=12, object_count=200):
    """Simulate entities of one to three words, where each word has six characters."""
    rng = np.random.default_rng(seed)
    noise_levels = np.linspace(0, 1, source_count)
    empty_span = (None, None, None)
    claim_rows = []
    truth_rows = []
    for object_index, sources in enumerate(_sample_assignments(rng, source_count, object_count)):
        starts = 60 * np.flatnonzero(rng.random(8) < 0.35) + 18
        true_spans = [(int(start), int(start + 6 * rng.integers(1, 4)), rng.integers(3)) for start in starts]
        labeled_spans = [(start, end, LABELS[label]) for start, end, label in true_spans]
        truth_rows += [(object_index, *span) for span in labeled_spans or [empty_span]]
        for source in sources:
            noise = noise_levels[source]
            spans = []
            for start, end, label in true_spans:
                is_shifted = rng.random(2) < 0.05 + 0.3 * noise
                left_shift, right_shift = 6 * is_shifted * rng.choice([-1, 1, 1, 2], 2)
                shifted_edges = (start - left_shift, end + right_shift)
                edges = shifted_edges if shifted_edges[0] < shifted_edges[1] else (start, end)
                claimed_label = _sample_label(rng, label, noise)
                if rng.random() < 0.95 - 0.55 * noise:
                    spans.append((*edges, claimed_label))
            for start in 6 * rng.integers(80, size=rng.poisson(0.1 + noise)):  # false positives
                spans.append((start, start + 6 * rng.integers(1, 4), LABELS[rng.integers(3)]))
            claim_rows += [(source, object_index, *span) for span in spans or [empty_span]]
    return _build_frames(claim_rows, truth_rows, {"start": pl.Int64, "end": pl.Int64, "value": pl.String})


def simulate_boxes(seed=0, source_count=12, object_count=200):
    """Simulate a Poisson number of boxes in each image, with Gaussian noise in proportion to their size."""
    rng = np.random.default_rng(seed)
    noise_levels = np.linspace(0, 1, source_count)
    empty_box = (None,) * 5
    claim_rows = []
    truth_rows = []
    for object_index, sources in enumerate(_sample_assignments(rng, source_count, object_count)):
        true_boxes = _sample_boxes(rng, rng.poisson(3))
        labeled_boxes = [(*box, LABELS[label]) for box, label in true_boxes]
        truth_rows += [(object_index, *box) for box in labeled_boxes or [empty_box]]
        for source in sources:
            noise = noise_levels[source]
            detected_boxes = [pair for pair in true_boxes if rng.random() < 0.95 - 0.55 * noise]
            false_boxes = _sample_boxes(rng, rng.poisson(0.1 + noise))
            boxes = []
            for box, label in detected_boxes + false_boxes:
                relative_errors = ((0.02 + 0.1 * noise) * rng.normal(size=4)).clip(-0.45, 0.45)
                noisy_box = box + relative_errors * np.tile(box[2:] - box[:2], 2)
                boxes.append((*noisy_box, _sample_label(rng, label, noise)))
            claim_rows += [(source, object_index, *box) for box in boxes or [empty_box]]
    value_schema = dict.fromkeys(("x1", "y1", "x2", "y2"), pl.Float64) | {"value": pl.String}
    return _build_frames(claim_rows, truth_rows, value_schema)


def simulate_transcripts(seed=0, source_count=12, object_count=200):
    """Simulate substitutions, deletions and repetitions. Half of the substitutes are the word's successor."""
    rng = np.random.default_rng(seed)
    noise_levels = np.linspace(0, 1, source_count)
    assignments = _sample_assignments(rng, source_count, object_count)
    vocabulary = np.array(["".join(rng.choice(list("aeioubdklmnrst"), 5)) for _ in range(500)])
    claim_rows = []
    truth_rows = []
    for object_index, sources in enumerate(assignments):
        true_words = rng.integers(499, size=rng.integers(5, 25))
        truth_rows.append((object_index, " ".join(vocabulary[true_words])))
        for source in sources:
            error_rate = 0.05 + 0.4 * noise_levels[source]
            draws = rng.random((4, len(true_words)))
            substitutes = np.where(draws[0] < 0.5, true_words + 1, rng.integers(500, size=len(true_words)))
            words = np.where(draws[1] < error_rate, substitutes, true_words)
            repeat_counts = 1 - (draws[2] < error_rate / 4) + (draws[3] < error_rate / 10)
            claim_rows.append((source, object_index, " ".join(vocabulary[np.repeat(words, repeat_counts)])))
    return _build_frames(claim_rows, truth_rows, {"value": pl.String})


STRUCTURED_SIMULATORS = {
    "tags": simulate_tags,
    "spans": simulate_spans,
    "boxes": simulate_boxes,
    "text": simulate_transcripts,
}
