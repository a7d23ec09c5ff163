"""Detection of a file's format from its content."""

import pytest

from tests.support.file_formats import PET_FILES_BY_FORMAT
from tests.support.reading import PET_CLAIMS, parse_claims
from troth.core.errors import InputError


@pytest.mark.parametrize("file_format", PET_FILES_BY_FORMAT)
def test_format_is_detected_despite_a_wrong_suffix(write_input, file_format):
    assert parse_claims(write_input(PET_FILES_BY_FORMAT[file_format], "in.tsv")).rows == PET_CLAIMS


@pytest.mark.parametrize("file_format", ["gzip", "zip", "parquet", "workbook with notes", "pandas records"])
def test_truncated_file_raises_with_its_name(write_input, file_format):
    with pytest.raises(InputError, match=r"in\.csv"):
        parse_claims(write_input(PET_FILES_BY_FORMAT[file_format][:-12]))
