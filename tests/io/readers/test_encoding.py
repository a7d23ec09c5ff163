"""Detection of text encodings, and errors for invalid bytes."""

import pytest

import troth
from tests.support.file_formats import PET_CSV, PET_CSV_ROWS
from tests.support.reading import CLAIM_HEADER, PET_CLAIMS, parse_claims
from troth.core.errors import InputError
from troth.io.readers.encoding import PROBE_BYTES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_encodings_are_detected(write_input, encoding):
    text = CLAIM_HEADER + PET_CSV_ROWS * 50 + "di,p3,Müller’s café\n"
    loaded = parse_claims(write_input(text.encode(encoding)))
    assert loaded.values[-1] == "Müller’s café"
    assert ("encoding" in loaded.metadata) == (encoding != "utf-8")


@pytest.mark.parametrize(
    ("encoding", "value"),
    [
        *[("cp1252", value) for value in ("Müller’s café", "“x”", "Größe", "café", "José", "don’t")],
        ("cp1251", "кошка и собака во дворе"),
        ("cp932", "東京の猫と犬です"),
    ],
)
def test_windows_code_pages_are_detected(write_input, encoding, value):
    loaded = parse_claims(write_input((PET_CSV + f"di,p3,{value}\n" * 5).encode(encoding)))
    assert loaded.values[-1] == value
    assert "encoding" in loaded.metadata


@pytest.mark.parametrize("encoding", ["cp850", "mac-roman"])
def test_encoding_option_selects_other_code_pages(write_input, encoding):
    path = write_input((PET_CSV + "di,p3,élève\n").encode(encoding))
    assert parse_claims(path, encoding=encoding).rows == [*PET_CLAIMS, ("di", "p3", "élève")]


@pytest.mark.parametrize(
    ("encoding", "options", "expected_counts"),
    [("cp1250", {}, [2]), ("cp1250", {"encoding": "cp1250"}, []), ("utf-8", {}, []), ("utf-16", {}, [])],
)
def test_guessed_code_page_is_a_doubt(write_input, encoding, options, expected_counts):
    for index in range(2):
        write_input((CLAIM_HEADER + f"Dvořák,p{index},cat\n").encode(encoding), f"parts/{index}.csv")
    doubts = troth.resolve("parts", "voting", **options).summary["doubts"]
    assert list(doubts.values()) == expected_counts
    assert all("not Unicode" in reason and "--encoding" in reason for reason in doubts)


def test_shard_in_another_encoding_raises_and_is_not_skipped(write_input):
    write_input(PET_CSV, "parts/1.txt")
    write_input((CLAIM_HEADER + "di,p3,café\n").encode("cp1252"), "parts/2.txt")
    with pytest.raises(InputError, match=r"2\.txt, line 2: the text is not valid UTF-8.*encoding="):
        parse_claims("parts", encoding="utf-8")


def test_invalid_byte_after_the_probe_raises_with_its_line_number(write_input):
    row_count = PROBE_BYTES // 100 + 1
    text = CLAIM_HEADER + f"a,o,{'x' * 95}\n" * row_count + "b,o,café\n"
    with pytest.raises(InputError, match=f"line {row_count + 2}: the text is not valid UTF-8"):
        parse_claims(write_input(text.encode("cp1252")))
