"""Options that select a field inside cells of JSON."""

import json

import pandas as pd
import polars as pl
import pytest

from tests.support.layouts import ANIMAL_CLAIMS, RATING_CLAIMS, RATING_MATRIX
from tests.support.reading import parse_claims
from troth.core.errors import InputError


def test_value_option_selects_a_nested_field(write_input):
    sources, objects, labels = zip(*ANIMAL_CLAIMS, strict=True)
    cells = [[{"task": "T0", "value": [{"choice": label, "n": [1, 2]}]}] for label in labels]
    frame = pd.DataFrame({"user": sources, "subject": objects, "marks": cells})
    json_frame = frame.assign(marks=[json.dumps(cell) for cell in cells])
    paths = [
        write_input(frame.to_csv(), "python.csv"),
        write_input(json_frame.to_csv(), "in.csv"),
        write_input(frame.to_json(orient="records"), "a.json"),
    ]
    for data in (*paths, frame, pl.from_pandas(frame)):
        assert parse_claims(data, value="marks.value.choice").rows == ANIMAL_CLAIMS
    assert set(parse_claims(frame, value="marks.value.n.1").values) == {"2"}
    for options in ({}, {"value": "marks.value.pick"}):
        with pytest.raises(InputError, match=r"'marks\.value\.choice'"):
            parse_claims("in.csv", **options)


def test_fields_of_different_questions_are_not_read_as_tags():
    sources, objects, labels = zip(*ANIMAL_CLAIMS, strict=True)
    value_cells = [json.dumps([{"value": label}, {"value": "day"}]) for label in labels]
    object_cells = [json.dumps({object_id: {"name": object_id}}) for object_id in objects]
    frame = pl.DataFrame({"user": sources, "about": object_cells, "marks": value_cells})
    with pytest.raises(InputError, match=r"value='marks\.0\.value'"):
        parse_claims(frame, object="about.*.name", value="marks.value")
    assert parse_claims(frame, object="about.*.name", value="marks.0.value").rows == ANIMAL_CLAIMS


def test_id_inside_a_list_expands_each_element_to_a_row(write_input):
    posts = [
        {"post": item, "ratings": [{"by": source, "label": int(rating)} for source, rating in row.items()]}
        for item, row in RATING_MATRIX.iterrows()
    ]
    json_frame = pd.DataFrame(posts).assign(ratings=[json.dumps(post["ratings"]) for post in posts])
    jsonl_path = write_input("\n".join(map(json.dumps, posts)))
    csv_path = write_input(json_frame.to_csv(index=False), "p.csv")
    for data in (posts, jsonl_path, csv_path):
        loaded = parse_claims(data, source="ratings.by", object="post", value="ratings.label")
        assert set(loaded.rows) == RATING_CLAIMS
    with_subkey = parse_claims(posts, source="ratings.by", object="post,ratings.by", value="ratings.label")
    assert ("a", "i0/a", str(RATING_MATRIX["a"]["i0"])) in with_subkey.rows
