"""The documented input limits, at their real sizes."""

import gzip
import io
import subprocess
import sys

import polars as pl
import pytest
import xlsxwriter

from tests.support.file_formats import build_zip
from tests.support.reading import CLAIM_HEADER, parse_claims
from troth.core.errors import LimitError
from troth.io import limits

# Reads each file in its arguments with limited memory and processor time, and prints one line for each.
RESOURCE_LIMITED_READER = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from troth.core.errors import LimitError
from troth.io import read_claims
for path in sys.argv[1:]:
    try:
        print(path, sum(len(batch.rows) for part in read_claims(path).parts for batch in part()))
    except LimitError as error:
        print(error)
"""


def build_workbook_with_maximal_range():
    """Return a small xlsx file whose used range ends at Excel's last cell."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as workbook:
        worksheet = workbook.add_worksheet()
        worksheet.write("A1", "source")
        worksheet.write("XFD1048576", 1)
    return buffer.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="The resource limits are specific to Linux.")
def test_inputs_beyond_the_limits_raise_within_bounded_resources(write_input):
    mebibyte_of_rows = (b"a,o," + b"x" * 1019 + b"\n") * 1024
    json_line = '{"source": "a", "object": "o", "value": "x"}\n'
    gzip_bomb = gzip.compress(CLAIM_HEADER.encode()) + gzip.compress(mebibyte_of_rows) * 2000
    nested_zip = build_zip({"a.zip": build_zip({"b.zip": build_zip({"c.csv": CLAIM_HEADER})})})
    cases = [
        ("cell.csv", CLAIM_HEADER + "a,o," + "x" * (limits.MAX_CELL_BYTES + 1), "line 2: a cell exceeds"),
        ("line.csv", CLAIM_HEADER + "x" * 2 * limits.MAX_LINE_BYTES, "a line that exceeds"),
        ("columns.csv", "a," * limits.MAX_COLUMNS + "z\n", "100,000 columns"),
        ("deep.json", "[" * 10**6, "64 levels"),
        ("deep.jsonl", json_line * 10**4 + '{"a":' * 10**5, "64 levels"),
        ("bomb.gz", gzip_bomb, "when decompressed"),
        ("bomb.zip", build_zip({"a.csv": mebibyte_of_rows * 65}), "when decompressed"),
        ("nested.zip", nested_zip, "nested archives"),
        ("far.xlsx", build_workbook_with_maximal_range(), "30,000,000 cells"),
    ]
    paths = [write_input(content, name) for name, content, _ in cases]
    command = [sys.executable, "-c", RESOURCE_LIMITED_READER, *paths]
    messages = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    for message, (name, _, expected_cause) in zip(messages, cases, strict=True):
        assert name in message
        assert expected_cause in message


def test_cell_of_the_maximum_size_is_read(write_input):
    cell = "x\n" * (limits.MAX_CELL_BYTES // 2 - 1) + "yz"
    assert parse_claims(write_input(f'{CLAIM_HEADER}a,o,"{cell}"\n')).values == [cell]


def test_oversized_json_document_raises_and_suggests_json_lines(write_input, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BUFFERED_FILE_BYTES", 2**20)
    with pytest.raises(LimitError, match="JSON Lines"):
        parse_claims(write_input("[" + '{"a": 1},\n' * 2**18 + "{}]"))


def build_padded_record(format_name, byte_count):
    """Return a line of `byte_count` bytes with one claim. The padding is in a column that is not read."""
    template = "a,p,x,%s" if format_name == "csv" else '{"source":"a","object":"p","value":"x","note":"%s"}'
    return template % ("n" * (byte_count - len(template % "")))


@pytest.mark.parametrize("format_name", ["csv", "jsonl"])
@pytest.mark.parametrize(("line_ending", "long_line_index"), [("\n", 0), ("\r\n", 1)])
def test_line_limit_is_exact(write_input, monkeypatch, format_name, line_ending, long_line_index):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 2**20)

    def write_lines(byte_count):
        lines = [build_padded_record(format_name, 60).replace("p", object_id) for object_id in "qr"]
        lines.insert(long_line_index, build_padded_record(format_name, byte_count))
        header = ["source,object,value,note"] if format_name == "csv" else []
        return write_input(line_ending.join([*header, *lines, ""]).encode(), f"claims.{format_name}")

    assert parse_claims(write_lines(limits.MAX_LINE_BYTES)).values == ["x"] * 3
    with pytest.raises(LimitError, match="a line that exceeds"):
        parse_claims(write_lines(limits.MAX_LINE_BYTES + 1))


def test_json_document_limit_is_exact(write_input, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BUFFERED_FILE_BYTES", 2**20)
    document = f"[{build_padded_record('json', 2**20 - 2)}]"
    assert parse_claims(write_input(document)).values == ["x"]
    with pytest.raises(LimitError, match="1 MiB for its format"):
        parse_claims(write_input(document + " "))


def write_nested_archive(write_input, suffixes):
    """Write one claim inside an archive for each of `suffixes`, the innermost first."""
    name = "claims.csv"
    content = f"{CLAIM_HEADER}a,o,x\n".encode()
    for suffix in suffixes.split():
        content = gzip.compress(content) if suffix == "gz" else build_zip({name: content})
        name += f".{suffix}"
    return write_input(content, name)


@pytest.mark.parametrize("suffixes", ["gz gz", "gz zip", "zip gz", "zip zip", "gz zip zip", "zip gz zip"])
def test_archives_within_the_depth_limit_are_read(write_input, suffixes):
    assert parse_claims(write_nested_archive(write_input, suffixes)).values == ["x"]


@pytest.mark.parametrize("suffixes", ["gz gz gz", "zip zip zip", "zip gz zip gz zip"])
def test_archives_beyond_the_depth_limit_raise(write_input, suffixes):
    with pytest.raises(LimitError, match="2 nested archives"):
        parse_claims(write_nested_archive(write_input, suffixes))


def test_compression_ratio_of_nested_gzip_is_relative_to_the_stored_file(write_input, monkeypatch):
    monkeypatch.setattr(limits, "COMPRESSION_CHECK_MIN_BYTES", 2**20)
    inner_content = gzip.compress(CLAIM_HEADER.encode() + b"a,o,x\n" * 2**18, compresslevel=1)
    assert len(inner_content) * limits.MAX_COMPRESSION_RATIO > 6 * 2**18
    with pytest.raises(LimitError, match="250 times"):
        parse_claims(write_input(gzip.compress(inner_content), "claims.csv.gz.gz"))


@pytest.mark.parametrize("format_name", ["csv", "ndjson", "json", "parquet"])
def test_cell_limit_applies_only_to_the_columns_that_are_used(tmp_path, format_name):
    oversized_cell = "n" * (limits.MAX_CELL_BYTES + 1)
    table = pl.DataFrame({"source": ["a", "b"], "object": "o", "value": "x", "blob": [oversized_cell, "n"]})
    path = tmp_path / f"claims.{format_name}"
    getattr(table, f"write_{format_name}")(path)
    assert parse_claims(path).values == ["x", "x"]
    with pytest.raises(LimitError, match="a cell exceeds"):
        parse_claims(path, value="blob")
