"""Reading with different schemas, and with the columns of a previous result."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.support.file_formats import PET_CSV
from tests.support.reading import PET_CLAIMS, parse_votes
from troth.core.errors import InputError
from troth.core.executor import SERIAL_EXECUTOR
from troth.core.id_encoding import encode_table
from troth.core.schema import CLAIM_SCHEMA, Schema
from troth.io import ReadOptions, detect_input_type, read_table, read_votes

GAME_SCHEMA = Schema(
    "game",
    required_roles=("home", "away", "won"),
    key_roles=(),
    optional_roles=("umpire",),
    column_aliases={"home": "home host", "umpire": "referee"},
    value_role="won",
)
ANNOTATION_SCHEMA = replace(
    CLAIM_SCHEMA,
    required_roles=("source", "object"),
    optional_roles=("value", "time", "start", "end"),
    numeric_roles=("start", "end"),
    list_roles=("value",),
)


def read_rows(data, schema, **keywords):
    table = read_table(data, schema, ReadOptions.from_keywords(keywords, schema))
    return pl.concat(batch.rows for part in table.parts for batch in part()).select(table.roles).rows()


def test_custom_roles_are_found_by_alias_or_by_option(write_input):
    path = write_input("Results,,,\nreferee_id,host,visitor,won\nu,a,b,a\n")
    assert read_rows(path, GAME_SCHEMA, away="visitor") == [("a", "b", "a", "u")]
    assert read_rows(path, GAME_SCHEMA, away=3, umpire="none") == [("a", "b", "a")]
    assert read_rows([("a", "b", "a", "u")], GAME_SCHEMA) == [("a", "b", "a", "u")]
    with pytest.raises(InputError, match="away="):
        read_rows(path, GAME_SCHEMA)


def test_numeric_roles_are_encoded_as_floats(write_input):
    schema = ANNOTATION_SCHEMA
    table = read_table(write_input("source,object,start,end\na,x,1,2.5\n,x,3,4\nb,x,,NA\n"), schema)
    encoded = encode_table(
        table, schema.required_roles, SERIAL_EXECUTOR, numeric_columns=schema.numeric_roles
    )
    [part] = encoded.parts.iter_results(dict)
    np.testing.assert_equal([part["start"], part["end"]], [[1, np.nan], [2.5, np.nan]])
    with pytest.raises(InputError, match="value="):
        read_rows(write_input("source,object,start\na,x,Monday\n"), schema)


def test_list_cells_require_a_schema_with_list_roles(write_input):
    rows = [("a", "x", ["p", "it's"]), ("b", "x", []), ("c", "x", None)]
    records = [dict(zip(CLAIM_SCHEMA.required_roles, row, strict=True)) for row in rows]
    parquet_path = write_input("", "in.parquet")
    pl.DataFrame(records).write_parquet(parquet_path)
    inputs_with_lists = [
        rows,
        pl.DataFrame(records),
        pd.DataFrame(records),
        parquet_path,
        write_input(json.dumps(records), "a.json"),
        write_input("\n".join(map(json.dumps, records)), "a.jsonl"),
    ]
    for data in (*inputs_with_lists, write_input(pd.DataFrame(records).to_csv())):
        assert read_rows(data, ANNOTATION_SCHEMA) == rows
    for data in inputs_with_lists:
        with pytest.raises(InputError, match="lists"):
            read_rows(data, replace(ANNOTATION_SCHEMA, list_roles=()))


@pytest.mark.parametrize("header", ["voter,item,vote,text", "user_id,comment_id,rating,comment"])
def test_text_column_becomes_the_item_table(write_input, header):
    loaded = parse_votes(write_input(header + "\na,i,1,Hello\nb,i,1,\na,j,0,Bye\n"))
    assert loaded.table.items.rows() == [("i", "Hello"), ("j", "Bye")]


def test_input_type_is_detected_from_the_header(write_input):
    assert detect_input_type(write_input(PET_CSV)) == "claims"
    assert detect_input_type(PET_CLAIMS) == "claims"
    assert detect_input_type(write_input("user,item,vote\na,i,1\n")) == "votes"
    assert detect_input_type(write_input("user,post,rating\na,i,1\n")) == "votes"


def test_previous_columns_are_reused_unless_overridden_or_absent(write_input):
    path = write_input("user,post,score,stars\na,i,9,1\n")
    previous_summary = parse_votes(path, vote="stars").metadata

    def get_vote_column(data, **options):
        return read_votes(data, ReadOptions(**options), previous_summary).metadata["columns"]["vote"]

    assert get_vote_column(path) == "stars"
    assert get_vote_column(path, vote="score") == "score"
    assert get_vote_column([("a", "i", 1)]) == "vote"
