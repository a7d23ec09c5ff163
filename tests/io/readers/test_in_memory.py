"""Data frames, arrays and rows in memory."""

import dataclasses
import enum
import io
from collections import namedtuple
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from tests.support.file_formats import CLAIM_ROLES, PET_FRAME, PET_RECORDS
from tests.support.reading import PET_CLAIMS, parse_claims
from troth.core.errors import InputError

Pet = enum.Enum("Pet", "cat dog")
ReversedClaim = namedtuple("ReversedClaim", CLAIM_ROLES[::-1])

TABLES_BY_TYPE = {
    "pandas": PET_FRAME,
    "pandas objects": PET_FRAME.astype(object).assign(other=[[1], {}, None, 2]),
    "pandas categories": PET_FRAME.astype("category"),
    "pandas index": PET_FRAME.set_index(["object", "source"]),
    "pandas series": PET_FRAME.set_index(["object", "source"])["value"],
    "crowd-kit": PET_FRAME.set_axis(["performer", "task", "label"], axis=1),
    "polars": pl.DataFrame(PET_RECORDS),
    "lazy": pl.LazyFrame(PET_RECORDS),
    "arrow": pa.Table.from_pandas(PET_FRAME),
    "tuples": PET_CLAIMS,
    "tuples with a header": [CLAIM_ROLES, *PET_CLAIMS],
    "named tuples": [ReversedClaim(*row[::-1]) for row in PET_CLAIMS],
    "dicts": PET_RECORDS,
    "dict of columns": PET_FRAME.to_dict("list"),
    "array": np.array(PET_CLAIMS),
}


@pytest.mark.parametrize("table_type", TABLES_BY_TYPE)
def test_table_types_give_the_same_rows(table_type):
    assert parse_claims(TABLES_BY_TYPE[table_type]).rows == PET_CLAIMS


def test_dataclass_rows_are_read_by_field_name():
    claim_class = dataclasses.make_dataclass("Claim", ["object", "source", "value"])
    rows = [claim_class(object_id, source, value) for source, object_id, value in PET_CLAIMS]
    assert parse_claims(rows).rows == PET_CLAIMS


def test_cells_keep_their_type_and_mixed_types_become_text():
    day = date(2024, 1, 1)
    typed_rows = iter([(1, day, 1), (np.int64(2), day, 2.5)])
    assert parse_claims(typed_rows).rows == [(1, day, 1.0), (2, day, 2.5)]
    mixed_rows = [("a", 1, "x"), ("b", "p", float("nan")), ("c", "p", 3)]
    assert parse_claims(mixed_rows).rows == [("a", "1", "x"), ("c", "p", "3")]


@pytest.mark.parametrize(
    ("cells", "expected_values"),
    [
        (pd.period_range("2024-01", periods=2, freq="M"), ["2024-01", "2024-02"]),
        (pd.cut([1, 3], [0, 2, 4]), ["(0, 2]", "(2, 4]"]),
        (pd.arrays.SparseArray([np.nan, 2.5]), [2.5]),
        (pd.Categorical([None, 7], categories=[9, 7]), [7]),
        (pd.Categorical([None, None]), []),
        ([Pet.dog, None], ["dog"]),
    ],
)
def test_extension_types_and_enums_convert_to_their_displayed_values(cells, expected_values):
    frame = pd.DataFrame({"source": ["a", "b"], "object": "o", "value": cells})
    assert parse_claims(frame).values == expected_values


@pytest.mark.parametrize(
    "matrix",
    [
        PET_FRAME.pivot(index="object", columns="source"),
        {"p1": {"ann": "cat", "bo": "cat", "cy": "dog"}, "p2": {"ann": "dog"}},
    ],
)
def test_pivot_table_and_nested_dict_are_read_as_matrices(matrix):
    assert sorted(parse_claims(matrix, wide=True).rows) == sorted(PET_CLAIMS)


def test_column_numbers_match_integer_labels_and_otherwise_count_from_one():
    rows = [(object_id, source, value, 0, 0) for source, object_id, value in PET_CLAIMS]
    assert parse_claims(pd.DataFrame(rows).iloc[:, :3], source=1, object=0, value=2).rows == PET_CLAIMS
    assert parse_claims(rows, source=2, object=1, value=3).rows == PET_CLAIMS


@pytest.mark.parametrize(
    "data", [None, 5, [], [1, 2], [("a", "o")], [PET_CLAIMS[0], ("a",)], [("a", "o", [1])], b"a,b"]
)
def test_malformed_input_raises(data):
    with pytest.raises(InputError):
        parse_claims(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([PET_FRAME, PET_FRAME], "list of tables"),
        (scipy.sparse.eye_array(3), "sparse matrix"),
        (io.StringIO("source,object,value\n"), "open file"),
        ({"p1": {"ann": "cat"}}, "wide=True"),
        (pl.LazyFrame({"value": ["x"]}).cast(pl.Int8), "cannot be collected"),
    ],
)
def test_unsupported_input_raises_with_the_cause(data, message):
    with pytest.raises(InputError, match=message):
        parse_claims(data)
