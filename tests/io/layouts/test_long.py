"""Long tables, with one row for each claim."""

import json
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import troth
from tests.support.layouts import ANIMAL_CLAIMS, RATING_CLAIMS
from tests.support.reading import format_rows, parse_claims
from troth.core.errors import InputError


def test_file_name_is_the_source_when_each_source_has_a_file(write_input):
    for source in ("ann", "bo", "cy", "di"):
        rows = [claim[1:] for claim in ANIMAL_CLAIMS if claim[0] == source]
        write_input("id,label\n" + format_rows(rows), f"flat/{source}.csv")
        records = [{"text": object_id, "label": label, "user": "admin"} for object_id, label in rows]
        write_input(json.dumps(records), f"deep/{source}/all.json")
    write_input("id,label\n" + format_rows(rows), "flat/gold.csv")
    assert sorted(parse_claims("deep", source="(file)").rows) == sorted(ANIMAL_CLAIMS)
    assert sorted(parse_claims("flat", object="id").rows) == sorted(ANIMAL_CLAIMS)


def test_shards_are_not_read_as_sources(write_input):
    for shard_index in (0, 1):
        write_input("who,task,label\n" + format_rows(ANIMAL_CLAIMS[shard_index::2]), f"in/{shard_index}.csv")
    with pytest.raises(InputError, match=r"(?s)recognized as source.*source='who'"):
        parse_claims("in")


@pytest.mark.parametrize("header", ['"","rater","item","label"', '"rater","item","label"'])
def test_r_output_has_row_names_and_unquoted_na_is_missing(write_input, header):
    content = header + '\n"1","ann",1,"cat"\n"2","bo",1,NA\n'
    assert parse_claims(write_input(content)).rows == [("ann", "1", "cat")]
    assert parse_claims(write_input(content.replace("NA", '"NA"'))).values == ["cat", "NA"]


@pytest.mark.parametrize("marker", ["\\N", ".", "-", "?"])
def test_marker_in_a_numeric_column_is_missing(write_input, marker):
    path = write_input("source,object,value\n" + format_rows([*RATING_CLAIMS, ("e", "i0", marker)]))
    assert troth.resolve(path, "voting").summary["dropped"] == {"empty value": 1}


def test_latest_measurement_in_a_sensor_log_is_used():
    rng = np.random.default_rng(0)
    keys = [(sensor, entity) for entity in range(40) for sensor in "abcde"] * 3
    rows = [(sensor, entity, round(rng.normal(20, 1), 1), time) for time, (sensor, entity) in enumerate(keys)]
    frame = pd.DataFrame(rows, columns=["sensor", "entity", "value", "time"])
    assert troth.resolve(frame, "median").answers.equals(troth.resolve(frame[400:], "median").answers)


def test_durations_can_be_objects_and_values(tmp_path):
    rows = [
        (source, timedelta(seconds=index), timedelta(minutes=index % 3))
        for source in "abc"
        for index in range(9)
    ]
    result = troth.resolve(rows)
    assert troth.load(result.save(tmp_path / "out", report=True)).answers.equals(result.answers)
    assert result.explain(timedelta(seconds=1)) is not None


def test_file_name_is_the_source_when_the_object_has_several_columns(write_input):
    rows = [(index, variant, "cat") for index in range(6) for variant in ("strict", "loose")]
    for source in "abc":
        write_input("doc_id,variant,label\n" + format_rows(rows), f"in/{source}/samples.csv")
    result = troth.resolve("in", "voting", object="doc_id,variant")
    assert (len(result.sources), len(result.answers)) == (3, 12)


def test_summary_lists_the_columns_that_were_not_read(write_input):
    path = write_input("rater,item,label,seconds,score\nann,p1,cat,4,0.9\n")
    assert parse_claims(path, ignore="score").metadata["ignored_columns"] == ["seconds", "score"]
    with pytest.raises(InputError, match="no column 'scor' for ignore="):
        parse_claims(path, ignore="scor")
