"""Side tables, which map a key to a value."""

import pandas as pd
import pytest

from troth.core.errors import InputError
from troth.io import read_side_table


def test_mappings_rows_and_files_give_the_same_table(write_input):
    inputs = [
        {"p1": "cat"},
        pd.Series({"p1": "cat", "p2": None}),
        [("p1", "cat")] * 2,
        write_input("task;gold\np1; cat \np2;\n"),
        write_input('{"p1": "cat", "p2": null}', "gold.json"),
    ]
    for data in inputs:
        assert read_side_table(data).rows() == [("p1", "cat")]


def test_columns_get_the_requested_names(write_input):
    table = read_side_table(write_input("item,side\n7,-1\n"), "item", "sign")
    assert table.to_dicts() == [{"item": "7", "sign": "-1"}]


def test_key_with_two_values_raises():
    with pytest.raises(InputError, match="'p1' is given more than one value"):
        read_side_table([("p1", "cat"), ("p1", "dog")])


def test_file_without_a_header_raises(write_input):
    with pytest.raises(InputError, match="needs a header"):
        read_side_table(write_input("p1,cat\np2,dog\n"))
