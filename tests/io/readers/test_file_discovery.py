"""Paths, directories and standard input."""

import io
import sys

import pytest

from tests.support.file_formats import PET_CSV, PET_FILES_BY_FORMAT
from tests.support.reading import PET_CLAIMS, parse_claims, parse_votes
from troth.core.errors import InputError
from troth.io import detect_input_type
from troth.io.writer import write_directory


def test_standard_input_can_be_read_twice(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(PET_FILES_BY_FORMAT["gzip"])))
    assert detect_input_type("-") == "claims"
    assert parse_claims("-").rows == PET_CLAIMS


def test_directory_skips_side_tables_and_previous_results(write_input):
    write_input(PET_CSV, "data/claims.csv")
    write_input("object,value\np1,cat\n", "data/truth.csv")
    write_input("voter,item,vote\na,i,1\n", "data/votes.csv")
    write_input("Hello", "data/README.md")
    write_directory("data/out", lambda directory: (directory / "old.csv").write_text(PET_CSV))
    loaded = parse_claims("data")
    assert loaded.rows == PET_CLAIMS
    assert loaded.metadata["ignored_files"] == 3
    assert parse_votes("data").rows == [("a", "i", "1")]


def test_shard_with_a_missing_column_raises(write_input):
    write_input(PET_CSV, "data/1.csv")
    write_input("source,object,valeu\na,o,x\n", "data/2.csv")
    with pytest.raises(InputError, match=r"2\.csv has no column"):
        parse_claims("data")


def test_file_passed_twice_is_read_once(write_input):
    assert parse_claims([write_input(PET_CSV), "./in.csv"]).rows == PET_CLAIMS


def test_missing_file_raises_with_its_name(write_input):
    with pytest.raises(InputError, match=r"no file or directory named nope\.csv"):
        parse_claims("nope.csv")
