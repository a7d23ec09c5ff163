"""Warnings about rows and ids that are retained but may be errors, which the summary lists as `doubts`."""

import pytest

import troth
from tests.support.reading import CLAIM_HEADER, PET_CLAIMS, format_rows
from troth.cli.terminal import print_summary_notes


def collect_warnings(data, **options):
    return troth.resolve(data, method="voting", **options).summary["doubts"]


def test_rows_with_missing_fields_are_counted(write_input, any_block_size, capsys):
    warnings = collect_warnings(
        write_input("source,object,value,note\na,o,x,hm\n\nb,o,x\n,\nc,o,y\nd,o,x,\n")
    )
    assert warnings == {"rows with fewer cells than the header (first in in.csv, line 4)": 2}
    print_summary_notes({"doubts": warnings})
    assert "line 4): 2." in capsys.readouterr().err


def test_matrix_rows_with_missing_fields_are_counted(write_input):
    assert list(collect_warnings(write_input("pet,ann,bo\np1,cat,cat\np2,dog\n"), wide=True).values()) == [1]


@pytest.mark.parametrize(
    "ids", [("Ann", "ann"), ("Zo\u00eb", "Zoe\u0308"), ("a b", "a\u00a0b"), ("ann", "ann\u200b")]
)
def test_near_duplicate_ids_stay_distinct_and_are_counted(ids):
    result = troth.resolve([(source, "o", "x") for source in (*ids, "Bo")], method="voting")
    [(reason, id_count)] = result.summary["doubts"].items()
    assert len(result.sources) == 3
    assert reason.split()[0] == "source"
    assert id_count == 2


def test_clean_input_has_no_warnings(write_input):
    rows = [*PET_CLAIMS, ("Di", "007", "x"), ("Di", "7", "x")]
    assert collect_warnings(write_input(CLAIM_HEADER + format_rows(rows))) == {}


@pytest.mark.parametrize("data_rows", ["", "a,o,\n"])
def test_file_without_usable_rows_raises_with_its_name(write_input, data_rows):
    with pytest.raises(troth.InputError, match=r"empty: no usable rows are in in\.csv"):
        collect_warnings(write_input(CLAIM_HEADER + data_rows))
