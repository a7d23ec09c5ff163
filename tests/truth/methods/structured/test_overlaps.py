"""The search for overlapping pairs, and its limits."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import troth
from troth.truth.methods.structured.overlaps import compute_iou, find_overlapping_pairs


@given(st.lists(st.tuples(*[st.integers(0, 1)] + [st.integers(1, 6)] * 4), max_size=12))
def test_sweep_finds_the_same_pairs_as_brute_force(rows):
    table = np.array(rows, float).reshape(-1, 5)  # object, x, y, width, height
    objects = table[:, 0].astype(int)
    boxes = np.hstack([table[:, 1:3], table[:, 1:3] + table[:, 3:]])
    expected = {
        (i, j)
        for i, j in combinations(range(len(rows)), 2)
        if objects[i] == objects[j] and compute_iou(boxes[i], boxes[j]) >= 0.25
    }
    first, second, _ = find_overlapping_pairs(objects, boxes, 0.25)
    assert sorted(map(tuple, np.sort([first, second], 0).T)) == sorted(expected)


def test_thousands_of_stacked_boxes_are_resolved():
    tops = np.tile(np.arange(4000) * 10.0, 3)
    boxes = pl.DataFrame({"source": np.repeat([1, 2, 3], 4000), "y1": tops, "y2": tops + 8})
    assert len(troth.resolve(boxes.with_columns(object=1, x1=0, x2=500)).answers) == 4000


def test_thousands_of_nested_spans_exceed_the_limit():
    spans = pl.DataFrame({"start": np.arange(9000), "end": 50_000 - np.arange(9000)})
    with pytest.raises(troth.LimitError, match="9,000 parts"):
        troth.resolve(spans.with_columns(source="start", object=1))
