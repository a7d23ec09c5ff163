"""Localized numbers and abstain markers."""

import pytest

import troth
from tests.support.reading import CLAIM_HEADER, format_rows, parse_claims
from troth.core.errors import InputError
from troth.io.readers.blocks import SAMPLE_BYTES


def format_semicolon_csv(values):
    """Return a file with one claim for each of `values`, which may contain commas."""
    rows = ((f"s{index}", "o", value) for index, value in enumerate(values))
    return "source;object;value\n" + format_rows(rows, ";")


@pytest.mark.parametrize(
    ("cells", "expected_values"),
    [
        (["1,5", "2", "n/a", "-0,25"], ["1.5", "2", "n/a", "-0.25"]),
        (["1.234,5", "1,234", "2.000"], ["1234.5", "1.234", "2000"]),
        (["1,234.5", "1,234", "1.234"], ["1234.5", "1234", "1.234"]),
        (["1\u00a0234,5", "7"], ["1234.5", "7"]),
        (["1,234,567", "7"], ["1234567", "7"]),
        (["−1.5", "(2.5)", "3.5-", "4"], ["-1.5", "-2.5", "-3.5", "4"]),
        (["1,2", "1,2,3", "2"], ["1,2", "1,2,3", "2"]),
        (["555 123 456", "7"], ["555 123 456", "7"]),
        (["cat", "dog", "1,5"], ["cat", "dog", "1,5"]),
        (["1.234", "007", "2-"], ["1.234", "007", "2-"]),
    ],
)
def test_localized_numbers_are_normalized_and_other_text_is_unchanged(write_input, cells, expected_values):
    assert parse_claims(write_input(format_semicolon_csv(cells))).values == expected_values


def test_full_width_digits_are_parsed_as_a_number():
    rows = [("a", "o", "－２．５"), ("b", "o", "3.5")]
    assert troth.resolve(rows, method="mean").answers["value"].to_list() == [0.5]


def test_ambiguous_number_requires_the_decimal_option(write_input):
    path = write_input(format_semicolon_csv(["7", "1,234"]))
    with pytest.raises(InputError, match=r"line 3: '1,234'.*decimal="):
        parse_claims(path)
    assert parse_claims(path, decimal="comma").values == ["7", "1.234"]
    assert parse_claims(path, decimal="point").values == ["7", "1234"]


def test_decimal_comma_after_the_sample_raises(write_input):
    with pytest.raises(InputError, match=r"'1,5'.*decimal="):
        parse_claims(write_input(format_semicolon_csv(["7"] * (SAMPLE_BYTES // 8) + ["1,5"])))


def test_ascending_digit_pair_requires_the_decimal_option(write_input):
    path = write_input(CLAIM_HEADER + 'a,o,"1,2"\nb,o,3\n')
    with pytest.raises(InputError, match="decimal="):
        parse_claims(path)
    assert parse_claims(path, decimal="point").values == ["1,2", "3"]


def test_abstentions_are_matched_numerically_and_counted(write_input):
    loaded = parse_claims(write_input(CLAIM_HEADER + "a,o,-1\nb,o,-1.0\nc,o,1\n"), abstain="-1")
    assert loaded.values == ["1"]
    assert loaded.dropped == {"abstained": 2}
