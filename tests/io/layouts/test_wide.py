"""Matrices, with a row for each object and a column for each source, or the transpose."""

import json

import numpy as np
import pandas as pd
import pytest

import troth
from tests.support.layouts import RATING_CLAIMS, RATING_MATRIX, normalize_integer_values
from tests.support.reading import PET_CLAIMS, parse_claims, parse_votes
from troth.cli.terminal import print_summary_notes
from troth.core.errors import InputError

PET_MATRIX = "pet,ann,bo,cy,di\np1,cat,cat,dog,\np2,dog,,,\np3,,,,\n"


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (PET_MATRIX, {"wide": True}),
        *(
            (title + PET_MATRIX, {"wide": True})
            for title in (
                "Pets,by us,in May,2024,v2\n\n",
                "A,b\nC,d\nE,f\nG,h\nI,j\n\n",
                ",Team A,,Team B,\n",
            )
        ),
        (PET_MATRIX.replace("\n", "\n\n"), {"wide": True}),
        (PET_MATRIX.removeprefix("pet"), {"wide": True}),
        ("Pets, 2024\n\n" + PET_MATRIX.replace(",", ";"), {"wide": True}),
        ("ann,bo,cy,pet\ncat,cat,dog,p1\ndog,,,p2\n", {"wide": True, "object": "pet"}),
        (",image,ann,bo,cy,notes\n0,p1,cat,cat,dog,dark\n1,p2,dog,,,\n", {"wide": True}),
        ("pet,ann,bo,cy,gold\np1,cat,cat,dog,cat\np2,dog,,,dog\n", {"wide": True, "source": "ann, bo,cy"}),
        ("who,p1,p2\nann,cat,dog\nbo,cat,\ncy,dog,\n", {"transpose": True}),
        ("pet,ann,bo,cy\np1,cat,cat,dog\np2,dog,?,?\n", {"wide": True, "abstain": "?"}),
        (json.dumps({"p1": {"ann": "cat", "bo": "cat", "cy": "dog"}, "p2": {"ann": "dog"}}), {"wide": True}),
        ('{"pet":"p2","ann":"dog"}\n{"pet":"p1","ann":"cat","bo":"cat","cy":"dog"}\n', {"wide": True}),
    ],
)
def test_matrix_variants_give_the_same_claims(write_input, any_block_size, content, options):
    assert sorted(parse_claims(write_input(content), **options).rows) == sorted(PET_CLAIMS)


def test_ignore_and_where_apply_to_a_matrix(write_input):
    path = write_input("pet,part,ann,bo\np1,dev,cat,cat\np2,test,dog,dog\np3,dev,eel,eel\n")
    loaded = parse_claims(path, wide=True, where="part=dev", ignore="bo,p3")
    assert loaded.rows == [("ann", "p1", "cat")]
    assert loaded.dropped == {"not part=dev": 1, "listed as ignored": 1}
    with pytest.raises(InputError, match="no column 'p4' for ignore="):
        parse_claims(path, wide=True, ignore="p4")


@pytest.mark.parametrize("number", ["1,200.5", "1.200,5", "1 200.5"])
def test_first_row_with_grouped_digits_is_not_a_header(write_input, number):
    rows = "".join(f"w{index};{index};{index + 1}\n" for index in range(0, 10, 2))
    loaded = parse_claims(write_input(f"sample;ann;bo\nbig;{number};{number}\n{rows}"), wide=True)
    assert ("ann", "big", "1200.5") in loaded.rows


def test_matrix_without_header_numbers_its_rows_and_columns(write_input):
    loaded = parse_claims(write_input("1.5,,3\n2,4,\n"), transpose=True, no_header=True)
    assert sorted(loaded.rows) == [("1", "1", "1.5"), ("1", "3", "3"), ("2", "1", "2"), ("2", "2", "4")]


def test_minus_one_is_an_abstention_only_with_the_abstain_option():
    snorkel_matrix = np.array([[0, -1], [1, 1]])
    assert len(parse_claims(snorkel_matrix, wide=True).rows) == 4
    loaded = parse_claims(snorkel_matrix, wide=True, abstain=-1)
    assert sorted(loaded.rows) == [(0, 0, 0), (0, 1, 1), (1, 1, 1)]
    assert loaded.dropped == {"abstained": 1}


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_numpy_matrix_class_is_accepted():
    result = troth.resolve(np.matrix([[1, 1, 0], [0, 0, 0]]), method="voting", wide=True)
    assert result.answers["value"].to_list() == [1, 0]


def test_text_column_of_a_vote_matrix_holds_the_item_texts(write_input):
    loaded = parse_votes(write_input("idea,text,ann,bo\ni,Parks,1,-1\nj,Roads,,1\n"), wide=True)
    assert sorted(loaded.rows) == [("ann", "i", "1"), ("bo", "i", "-1"), ("bo", "j", "1")]
    assert loaded.table.items.rows() == [("i", "Parks"), ("j", "Roads")]


def test_duplicate_source_names_are_rejected(write_input):
    with pytest.raises(InputError, match="2 columns for the source 'ann'"):
        parse_claims(write_input("pet,ann,ann\np1,cat,dog\n"), wide=True)


def test_second_header_row_names_the_columns_of_a_grid_question(write_input):
    rows = RATING_MATRIX.assign(Ended="2024-05-01").to_csv(header=False)
    path = write_input("Respondent ID,Rate these,,,,Ended\n,a,b,c,d,\n" + rows)
    expected = {(row_id, f"Rate these/{column_id}", rating) for column_id, row_id, rating in RATING_CLAIMS}
    for data in (path, pd.read_csv(path)):
        assert normalize_integer_values(parse_claims(data, transpose=True).rows) == expected


def test_unnamed_answer_columns_are_rejected(write_input):
    with pytest.raises(InputError, match="with no name"):
        parse_claims(write_input("item,a,,,d\n" + RATING_MATRIX.to_csv(header=False)), wide=True)


@pytest.mark.parametrize(
    ("content", "expected_note"),
    [(PET_MATRIX, "named by the column 'pet'"), ("a,b\nx,x\nx,y\n", "numbered by row")],
)
def test_terminal_reports_the_origin_of_the_row_ids(write_input, capsys, content, expected_note):
    print_summary_notes(parse_claims(write_input(content), wide=True).metadata)
    assert expected_note in capsys.readouterr().err
