"""The Argilla importer, on synthetic exports."""

import json

import polars as pl
import pytest

import troth
from tests.support.reading import parse_claims
from troth.core.errors import InputError


def test_all_layouts_give_the_same_claims(write_input):
    rows = [("u1", "pos", "submitted"), ("u2", "neg", "submitted"), ("u3", "neg", "discarded")]
    responses = [{"user_id": user, "value": value, "status": status} for user, value, status in rows]
    users, values, statuses = map(list, zip(*rows, strict=True))
    nested = {"id": "r", "fields": {"text": "t"}, "responses": {"mood": responses}, "_server_id": "s"}
    flattened = {
        "id": "r",
        "mood.responses": values,
        "mood.responses.users": users,
        "mood.responses.status": statuses,
    }
    version_1 = {"external_id": "r", "mood": responses, "mood-suggestion": "neg"}
    for record in (nested, flattened, version_1):
        frame = pl.DataFrame([record])
        inputs = [write_input(json.dumps([record]), "in.json"), [record], frame, frame.to_pandas()]
        if record is not nested:
            frame.write_parquet("in.parquet")
            inputs.append("in.parquet")
        for data in inputs:
            assert parse_claims(data).rows == [("u1", "r", "pos"), ("u2", "r", "neg")]
    assert parse_claims([nested], object="text").rows[0] == ("u1", "t", "pos")


def test_ranking_text_and_span_questions_are_distinguished():
    def make_responses(*values):
        return [{"user_id": f"u{index}", "value": value} for index, value in enumerate(values)]

    span = {"start": 0, "end": 3, "label": "PER"}
    responses = {
        "order": make_responses(["b", "a"], ["a", "b"]),
        "why": make_responses("It reads very well", "The first is too long"),
        "names": make_responses([span], [span]),
    }
    records = [{"id": "r", "fields": {"text": "t"}, "responses": responses}]
    assert parse_claims(records).values == ["b > a", "a > b"]
    assert troth.resolve(records, kind="spans").answers["end"].to_list() == [3]
    responses["order"] = [{"user_id": "u", "value": [{"start": "x"}]}]
    with pytest.raises(InputError, match="invalid structure; expected Argilla"):
        parse_claims(records)
