"""The locations that the report shows for dropped rows and input warnings."""

from dataclasses import replace

import pytest

import troth
from tests.support.report_lookup import get_section


@pytest.mark.parametrize(
    "directory", ["/home/private/", "C:\\Users\\private\\", "private, line 2)/data.zip/", ""]
)
def test_report_of_a_loaded_result_omits_the_directory(tmp_path, directory):
    result = troth.resolve([("ann", "p1", "cat")], "voting")
    row_counts = {f"a problem (first in {directory}in.csv, line 4)": 2}
    replace(result, summary=result.summary | {"dropped": row_counts, "doubts": row_counts}).save(tmp_path)

    loaded = troth.load(tmp_path)
    assert loaded.summary["dropped"] == row_counts
    definitions = get_section(loaded, "How this was made").blocks[0].definitions
    assert definitions["Left out"] == "2 rows: a problem (first in in.csv, line 4)"
    assert loaded._compose_report().warnings[-1].detail == "a problem (first in in.csv, line 4): 2"
