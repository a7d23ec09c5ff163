"""What troth writes for a spreadsheet, it reads back."""

import csv
from pathlib import Path

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

import troth
from tests.support.reading import CLAIM_HEADER, format_rows, parse_claims
from troth.io.converters.spreadsheet_text import escape_formulas, restore_cell_text


@given(st.lists(st.text("'=@-+1a. ", max_size=5)))
def test_restoring_inverts_escaping(texts):
    assert restore_cell_text(escape_formulas(pl.Series(texts, dtype=pl.String))).to_list() == texts


def test_ids_in_written_files_match_the_original_objects(write_input):
    object_ids = ["'@quoted", "'tis", "-5", "-Xy3k", "=1+1", "@bob"]
    claims = [(source, object_id, value) for object_id in object_ids for source, value in ("a+", "b-")]
    result = troth.resolve(claims)
    result.write_next("next.csv", len(object_ids))
    rows = csv.DictReader(Path("next.csv").read_text().splitlines())
    write_input(CLAIM_HEADER + format_rows(("c", row["object"], "+") for row in rows), "round2.csv")
    assert sorted(object_id for _, object_id, _ in parse_claims("round2.csv").rows) == object_ids
    assert result.grade(result.save("out") / "answers.csv")["accuracy"] == 1
    assert troth.resolve(claims, known="out/answers.csv").summary["known"] == len(object_ids)


def test_non_breaking_space_or_padding_does_not_split_an_id(write_input):
    path = write_input(
        CLAIM_HEADER + "Ann Lee,photo 1,cat\nAnn\u00a0Lee,photo 2,cat\nbo,photo\u202f1\0,cat\n"
    )
    result = troth.resolve(path, "voting", known={"photo\u00a02": "cat"})
    assert (result.summary["sources"], result.summary["objects"], result.summary["known"]) == (2, 2, 1)


def test_text_is_restored_in_a_matrix_with_many_columns(write_input):
    rows = [["object", *(f"s{index}" for index in range(1200))], ["p", *["'@x"] * 1200]]
    assert parse_claims(write_input(format_rows(rows)), wide=True).values == ["@x"] * 1200
