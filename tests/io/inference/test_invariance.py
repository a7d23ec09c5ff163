"""Property tests: metadata columns either leave a result unchanged or cause an InputError."""

import os

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

import troth
from tests.support.layouts import LABEL_SETS, generate_answers

EXAMPLE_MULTIPLIER = int(os.environ.get("TROTH_EXAMPLES", 1))  # raise it for a longer search
METADATA_GENERATORS = {
    "serial": lambda rng, row_count: np.arange(row_count) + 1,
    "code": lambda rng, row_count: [f"R_{code:x}" for code in rng.permutation(row_count) + 4096],
    "age": lambda rng, row_count: rng.integers(18, 80, row_count),
    "seconds": lambda rng, row_count: rng.gamma(9, 9, row_count).round(1),
    "date": lambda rng, row_count: [f"2024-05-{day:02} 09:00" for day in rng.integers(1, 29, row_count)],
    "constant": lambda rng, row_count: ["web"] * row_count,
    "remark": lambda rng, row_count: [
        f"seen {code}" if code % 3 == 0 else None for code in rng.permutation(row_count)
    ],
}
# Most of these names are also aliases of a role.
METADATA_NAMES = [
    *("task_id", "question", "user_id", "source", "model", "id"),
    *("batch", "n", "link", "status", "score"),
]
# Maps a column name to a key of METADATA_GENERATORS.
metadata_specs = st.dictionaries(
    st.sampled_from(METADATA_NAMES), st.sampled_from(list(METADATA_GENERATORS)), min_size=1, max_size=3
)


def insert_metadata_columns(rng, frame, metadata_spec, min_index=0):
    """Return a copy of `frame` with each metadata column inserted at a random index."""
    columns = [
        pl.Series(name, METADATA_GENERATORS[generator_name](rng, len(frame)))
        for name, generator_name in metadata_spec.items()
    ]
    frame = frame.clone()
    for column in columns:
        frame.insert_column(int(rng.integers(min_index, frame.width + 1)), column)
    return frame


def assert_same_result_or_input_error(data, expected_claims, **options):
    try:
        result = troth.resolve(data, method="voting", **options)
    except troth.InputError:
        return
    assert result.facts.equals(troth.resolve(expected_claims, method="voting").facts)


@settings(max_examples=40 * EXAMPLE_MULTIPLIER)
@given(
    seed=st.integers(0, 999),
    labels=st.sampled_from(LABEL_SETS),
    metadata_spec=metadata_specs,
    has_incomplete_rows=st.booleans(),
)
def test_long_table_with_metadata_gives_same_result_or_error(
    write_input, seed, labels, metadata_spec, has_incomplete_rows
):
    rng = np.random.default_rng(seed)
    answers = generate_answers(rng, labels, 20, 5)
    claims = [
        (f"w{source_index}", f"i{object_index}", str(label))
        for (object_index, source_index), label in np.ndenumerate(answers)
        if rng.random() < 0.8
    ]
    incomplete_rows = []
    if has_incomplete_rows:
        incomplete_rows = [("w9", "i0", "NA" if labels[0].isdigit() else None), (None, "i1", labels[0])]
    frame = pl.DataFrame([*claims, *incomplete_rows], ["rater", "image", "label"], orient="row")
    path = write_input(insert_metadata_columns(rng, frame, metadata_spec).write_csv())
    assert_same_result_or_input_error(path, claims)


@settings(max_examples=40 * EXAMPLE_MULTIPLIER)
@given(
    seed=st.integers(0, 999),
    labels=st.sampled_from(LABEL_SETS),
    metadata_spec=metadata_specs,
    transpose=st.booleans(),
)
def test_matrix_with_metadata_gives_same_result_or_error(write_input, seed, labels, metadata_spec, transpose):
    rng = np.random.default_rng(seed)
    answers = generate_answers(rng, labels, 6, 20).T if transpose else generate_answers(rng, labels, 20, 6)
    value_columns = {f"c{index}": answers[:, index] for index in range(6)}
    frame = pl.DataFrame({"key": [f"r{index}" for index in range(20)], **value_columns})
    claims = [(f"c{column}", f"r{row}", str(label)) for (row, column), label in np.ndenumerate(answers)]
    if transpose:
        claims = [(row_id, column_id, label) for column_id, row_id, label in claims]
    path = write_input(insert_metadata_columns(rng, frame, metadata_spec, min_index=1).write_csv())
    row_role = "source" if transpose else "object"
    assert_same_result_or_input_error(path, claims, wide=True, transpose=transpose, **{row_role: "key"})
