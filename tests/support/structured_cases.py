"""Small inputs and cached results for the tests of tags, spans, boxes and text."""

from functools import cache

import troth
from tests.support.structured_crowds import STRUCTURED_SIMULATORS


@cache
def resolve_simulated_crowd(kind, source_count=12):
    """Return the claims, the truth and the default result for 150 objects. Only text needs its kind named."""
    claims, truth = STRUCTURED_SIMULATORS[kind](0, source_count, 150)
    return claims, truth, troth.resolve(claims, kind="text" if kind == "text" else "auto")


def to_span_records(*rows):
    """Convert (source, object, start, end[, label]) tuples to dicts."""
    return [dict(zip(("source", "object", "start", "end", "value"), row, strict=False)) for row in rows]


def to_box_records(*rows):
    """Convert (source, object, x1, y1, x2, y2[, label]) tuples to dicts."""
    columns = ("source", "object", "x1", "y1", "x2", "y2", "value")
    return [dict(zip(columns, row, strict=False)) for row in rows]


def get_answer_rows(result):
    """Return (object, value, *coordinates) for each answer."""
    return result.answers.select("object", "value", *result.kind.coordinates).rows()
