import csv
import io
import json

import pandas as pd
import pytest

import troth
from tests.support.reading import parse_claims, parse_votes

SURVEY_MONKEY_CSV = (
    "Respondent ID,Collector ID,panel,How do you view each plan?,,Rents are fair,Which parks?,,More?\n"
    ",,,Bench,Pond,Response,North,South,Open-Ended Response\n"
    "30,9,x,Agree,Disagree,Agree,North,South,No thanks\n"
    "31,9,y,Agree,,Disagree,,South,\n"
)


def format_qualtrics(import_ids, responses, question_text="How ripe?", separator=",", header_row_count=3):
    """Return an export with a column for each key of `import_ids`. Each response starts with its status."""
    metadata_names = ["StartDate", "EndDate", "ResponseId", "Duration (in seconds)", "Status"]
    header_rows = [
        [*metadata_names, *import_ids],
        [
            "Start Date",
            "End Date",
            "Response ID",
            "Duration",
            "Response Type",
            *[question_text] * len(import_ids),
        ],
        [json.dumps({"ImportId": name}) for name in (*metadata_names, *import_ids.values())],
    ]
    rows = [["2025-03-02", "2025-03-02", f"R_{index}", 60, *cells] for index, cells in enumerate(responses)]
    output = io.StringIO()
    csv.writer(output, delimiter=separator).writerows(header_rows[:header_row_count] + rows)
    return output.getvalue()


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8"), ("\t", "utf-16")])
@pytest.mark.parametrize("options", [{}, {"transpose": True}])
def test_qualtrics_reads_only_valid_answers(write_input, separator, encoding, options):
    import_ids = {
        "Q1": "QID1",
        "Q1_t_First Click": "QID2_FIRST_CLICK",
        "Q3": "QID3_TEXT",
        "Q4": "QID4",
        "arm": "arm",
    }
    responses = [
        (0, 4, 1.5, "Nice", -99, "a"),
        ("Survey Preview", 1, 2.5, "", 1, "a"),
        (0, 5, 3.5, "", 2, "b"),
    ]
    path = write_input(format_qualtrics(import_ids, responses, separator=separator).encode(encoding))
    loaded = parse_claims(path, **options)
    assert loaded.rows == [("R_0", "Q1", "4"), ("R_2", "Q1", "5"), ("R_2", "Q4", "2")]
    assert loaded.dropped == {"part of the header": 2, "preview, test or spam response": 1}
    assert {"Q1_t_First Click", "Q3", "arm", "Status"} <= set(loaded.metadata["ignored_columns"])


@pytest.mark.parametrize("header_row_count", [1, 2, 3])
def test_qualtrics_with_any_number_of_header_rows(write_input, header_row_count):
    content = format_qualtrics({"Q1": "QID1"}, [(0, "a"), (0, "b")], header_row_count=header_row_count)
    for data in (write_input(content), pd.read_csv("in.csv")):
        assert parse_claims(data, transpose=True).rows == [("R_0", "Q1", "a"), ("R_1", "Q1", "b")]


def test_qualtrics_with_long_question_texts_keeps_every_respondent(write_input):
    import_ids = {f"{index}_Q1": f"{index}_QID1" for index in range(400)}
    content = format_qualtrics(import_ids, [(0, *[3] * 400)] * 5, "Read the line below.\n" * 45)
    summary = troth.resolve(write_input(content), "voting", transpose=True).summary
    assert (summary["sources"], summary["objects"]) == (5, 400)


def test_qualtrics_options_select_columns(write_input):
    import_ids = {"Q1_1": "QID1_1", "Q1_2": "QID1_2", "age": "QID2", "panel": "panel"}
    path = write_input(format_qualtrics(import_ids, [(0, "a", "b", 30, "p7")]))
    assert parse_claims(path, object="Q1", source="panel").rows == [("p7", "Q1_1", "a"), ("p7", "Q1_2", "b")]
    assert parse_claims(path, object="panel", value="Q1_2").rows == [("R_0", "p7", "b")]
    assert parse_claims(path, ignore="age").values == parse_claims(path, where="age=30").values == ["a", "b"]
    assert parse_claims(path, where="panel=p8").values == []
    with pytest.raises(troth.InputError, match="has no question 'Q9'"):
        parse_claims(path, object="Q9")


def test_survey_monkey_second_header_row_names_the_objects(write_input):
    for data in (write_input(SURVEY_MONKEY_CSV), pd.read_csv("in.csv", dtype=str)):
        loaded = parse_claims(data)
        assert [row[1:] for row in loaded.rows if row[0] == "30"] == [
            ("How do you view each plan?/Bench", "Agree"),
            ("How do you view each plan?/Pond", "Disagree"),
            ("Rents are fair", "Agree"),
            ("Which parks?", "North | South"),
        ]
        assert loaded.metadata["ignored_columns"] == ["Collector ID", "panel", "More?"]


def test_survey_monkey_votes(write_input):
    path = write_input(SURVEY_MONKEY_CSV)
    ranking = troth.rank(path, "mean", transpose=True, item="How do you view each plan?")
    assert [item.rpartition("/")[2] for item in ranking.items["item"]] == ["Bench", "Pond"]
    assert parse_votes(path, item="Which parks?").values == ["1", "1", "1"]


def test_long_table_with_a_respondent_id_is_no_survey(write_input):
    assert parse_claims(write_input("respondent_id,question,answer\n1,q,a\n")).rows == [("1", "q", "a")]
