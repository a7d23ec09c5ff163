import json

import polars as pl
import pytest

import troth
from tests.support.reading import parse_claims

EXPECTED_ROWS = [("ann", "p1", "cat"), ("bo", "p1", "dog"), ("cy", "p2", "cat")]
RECORDS = [
    {"item": "p1", "workers": ["ann", "bo"], "labels": ["cat", "dog"]},
    {"item": "p2", "workers": ["cy"], "labels": ["cat"]},
]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS),
        "item,annotators,labels\np1,ann; bo,cat; dog\np2,cy,cat\n",
        "item,rater_ids,answers\np1,\"['ann', 'bo']\",\"['cat', 'dog']\"\np2,['cy'],['cat']\n",
        '{"p1": {"text": "x", "annotators": "ann,bo", "annotations": "cat,dog"},'
        ' "p2": {"text": "x", "annotators": "cy", "annotations": "cat"}}',
    ],
)
def test_lists_are_paired_by_position(write_input, content):
    assert parse_claims(write_input(content)).rows == EXPECTED_ROWS


def test_named_list_columns():
    frame = pl.DataFrame(RECORDS).rename({"workers": "who", "labels": "what"})
    assert parse_claims(frame, source="who", value="what").rows == EXPECTED_ROWS


def test_unequal_lengths_raise(write_input):
    with pytest.raises(troth.InputError, match="record 1: 'annotators' has 2 elements, and 'labels' has 1"):
        parse_claims(write_input("item,annotators,labels\np1,ann|bo,cat\n"))


def test_comma_in_a_single_id_is_not_split(write_input):
    path = write_input('who,item,label\n"Lee, Ann",p1,"big, red"\n')
    assert parse_claims(path, source="who", value="label").rows == [("Lee, Ann", "p1", "big, red")]
