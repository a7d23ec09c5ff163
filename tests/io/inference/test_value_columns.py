"""Metadata columns and extra header rows of a matrix are refused, and no answer column is dropped."""

import numpy as np
import pandas as pd
import pytest

from tests.support.layouts import LABEL_SETS, RATING_CLAIMS, RATING_MATRIX, generate_answers
from tests.support.reading import format_rows, parse_claims
from tests.support.retry_commands import parse_after_refusal, run_retry_commands
from troth.core.errors import InputError


def parse_column_ids(data, **options):
    """Return the ids of the matrix columns that are read: the sources, or with `transpose` the objects."""
    field_index = 1 if options.get("transpose") else 0
    return {claim[field_index] for claim in parse_claims(data, **options).rows}


def parse_suggested_ids(data, **options):
    """Return the sources of a matrix that is refused, as read with the first suggested options."""
    return {source for source, _, _ in parse_after_refusal(data, wide=True, **options).rows}


@pytest.mark.parametrize("column_name", ["gender", "clinic"])
def test_code_that_fits_the_scale_is_refused(write_input, column_name):
    rows = [(f"o{index}", index % 2 + 1, index % 5 + 1, index % 5 + 1) for index in range(20)]
    write_input(f"object,{column_name},ann,bo\n" + format_rows(rows))
    message, outputs = run_retry_commands("troth resolve in.csv --method voting --wide")
    assert f"'{column_name}' has" in message
    source_counts = {options: output["summary"]["sources"] for options, output in outputs.items()}
    assert source_counts == {f"--ignore {column_name}": 2, "--ignore none": 3}


@pytest.mark.parametrize("column_name", ["confidence", "ann_confidence", "Conf", "time spent", "agreement"])
def test_answer_metadata_that_fits_the_scale_is_refused(write_input, column_name):
    rows = [(f"o{index}", index % 5 + 1, index % 5 + 1, index * 2 % 5 + 1) for index in range(20)]
    path = write_input(f"id,ann,bo,{column_name}\n" + format_rows(rows))
    assert parse_suggested_ids(path) == {"ann", "bo"}


def test_objects_of_another_magnitude_are_retained():
    rng = np.random.default_rng(0)
    guesses = {
        f"q{index}": rng.normal(size, size / 4, 30).round() for index, size in enumerate([6] * 7 + [400] * 2)
    }
    frame = pd.DataFrame(guesses)
    with pytest.raises(InputError, match="ignore='none'"):
        parse_claims(frame, transpose=True)
    assert parse_column_ids(frame, transpose=True, ignore="none") == set(guesses)


def test_frequency_column_is_refused(write_input):
    path = write_input("a,b,c,n\n1,1,1,700\n2,1,1,5\n1,2,1,5\n2,2,1,59\n1,1,2,1\n2,2,2,310\n")
    assert parse_suggested_ids(path) == {*"abc"}


def test_row_aggregates_are_refused():
    frame = pd.DataFrame(generate_answers(np.random.default_rng(1), [0, 1], 30, 4), columns=[*"abcd"])
    with_statistics = frame.assign(x=frame.sum(axis=1), y=frame.mean(axis=1), z=4)
    assert parse_suggested_ids(with_statistics, no_ids=True) == {*"abcd"}
    signed = frame * 2 - 1
    with_vote_counts = signed.assign(ups=frame.sum(axis=1), net=signed.sum(axis=1))
    assert parse_suggested_ids(with_vote_counts, no_ids=True) == {*"abcd"}


def test_metadata_columns_are_refused_when_they_outnumber_sources():
    frame = pd.DataFrame(generate_answers(np.random.default_rng(1), [0, 1, 2], 30, 2), columns=[*"ab"])
    frame = frame.assign(
        body=[f"Line {index}" for index in range(30)], part=["train", "dev"] * 15, genre="news"
    )
    assert parse_suggested_ids(frame, no_ids=True) == {*"ab"}


@pytest.mark.parametrize("labels", LABEL_SETS)
def test_answer_column_with_metadata_name_is_refused(labels):
    answers = generate_answers(np.random.default_rng(0), labels, 12, 4)
    frame = pd.DataFrame(answers, columns=["a", "link", "notes", "b"])
    with pytest.raises(InputError, match="source='a,link,notes,b'"):
        parse_claims(frame, wide=True, no_ids=True)


def test_atypical_sources_and_objects_are_retained():
    rng = np.random.default_rng(0)
    temperatures = rng.normal(20, 2, 30)
    sensors = pd.DataFrame({name: temperatures + rng.normal(0, 0.3, 30) for name in "abc"})
    sensors = sensors.assign(kelvin=temperatures + 273)
    assert parse_column_ids(sensors, wide=True) == set(sensors.columns)

    labelling_functions = pd.DataFrame(generate_answers(rng, LABEL_SETS[0], 30, 3), columns=[*"abc"])
    labelling_functions = labelling_functions.assign(d=["fox", None, None] * 10)
    assert parse_column_ids(labelling_functions, wide=True) == set(labelling_functions.columns)

    unanimous = pd.DataFrame({f"q{index}": [f"kind {index % 9}"] * 6 for index in range(14)})
    magnitudes = pd.DataFrame({f"q{index}": rng.normal(10**index, 1, 6) for index in range(5)})
    label_strings = ["pppp"] * 6 + ["nnpp", "nnnu", "uuuu", "zzzz"]
    rare_labels = pd.DataFrame({f"q{index}": [*labels] for index, labels in enumerate(label_strings)})
    for frame in (unanimous, magnitudes, rare_labels):
        assert parse_column_ids(frame, transpose=True, no_ids=True) == set(frame.columns)


def test_inaccurate_sources_are_retained():
    rng = np.random.default_rng(0)
    temperatures = rng.uniform(20, 24, 40)
    sensors = pd.DataFrame({name: temperatures + rng.normal(0, 0.5, 40) for name in "abcd"})
    sensors = sensors.assign(a=sensors["a"] + 15, noisy=rng.normal(22, 30, 40)).round(1)
    raters = RATING_MATRIX.map("grade {}".format).set_axis([f"rater{index}" for index in range(4)], axis=1)
    assert parse_column_ids(sensors, wide=True) == set(sensors.columns)
    with pytest.raises(InputError, match="'rater4' has values that most columns never use"):
        parse_claims(raters.assign(rater4="unsure"), wide=True)


def test_comment_column_of_each_source_is_excluded():
    frame = RATING_MATRIX.map("grade {}".format)
    comments = {f"{source} notes": ["blurry", None, None, "hard"] * 5 for source in frame}
    assert parse_claims(frame.assign(**comments), wide=True).metadata["ignored_columns"] == list(comments)


def test_column_with_values_off_the_scale_is_refused():
    ratings = RATING_MATRIX.assign(
        halves=RATING_MATRIX["a"] - 0.5, score=RATING_MATRIX @ [0.4, 0.3, 0.2, 0.1]
    )
    binary_answers = (RATING_MATRIX % 2).assign(score=RATING_MATRIX["a"])
    for frame, expected_names in ((ratings, ["halves", "score"]), (binary_answers, ["score"])):
        assert parse_after_refusal(frame, wide=True).metadata["ignored_columns"] == expected_names


def test_metadata_and_result_columns_are_excluded_unless_listed(write_input):
    path = write_input("id,URL,question,ann,bo,Gold,Total\n1,http://a,Cat?,1,1,0,2\n")
    loaded = parse_claims(path, wide=True)
    assert [source for source, _, _ in loaded.rows] == ["ann", "bo"]
    assert loaded.metadata["ignored_columns"] == ["URL", "question", "Gold", "Total"]
    assert [source for source, _, _ in parse_claims(path, wide=True, source="ann,Gold").rows] == [
        "ann",
        "Gold",
    ]


@pytest.mark.parametrize(
    ("scale", "status", "finished"), [("12345", "0", "1"), (["No", "Maybe", "Yes"], "IP Address", "True")]
)
def test_unrecognized_survey_with_three_header_rows_is_refused(write_input, scale, status, finished):
    questions = [f"Q{index}" for index in range(4)]
    header = ["StartDate", "Status", "Progress", "Finished", "Recorded", "ResponseId", "Language", *questions]
    answers = generate_answers(np.random.default_rng(0), list(scale), 4, 8).T
    rows = [
        ["2024-05-01 09:00:00", status, 100, finished, f"2024-05-01 09:1{index}:00", f"R_{index}", "EN", *row]
        for index, row in enumerate(answers)
    ]
    descriptions = [f"About {name}" for name in header]
    import_ids = [f'"{{""ImportId"":""{name}""}}"' for name in header]
    path = write_input(format_rows([header, descriptions, import_ids, *rows]))
    expected = {(f"R_{row}", f"Q{column}", label) for (row, column), label in np.ndenumerate(answers)}
    for data in (path, pd.read_csv(path)):
        assert set(parse_after_refusal(data, transpose=True).rows) == expected


def test_row_that_describes_the_sources_is_refused(write_input):
    content = "item,a,b,c,d\nrole,expert,expert,novice,novice\n" + RATING_MATRIX.to_csv(header=False)
    assert set(parse_after_refusal(write_input(content), wide=True).rows) == RATING_CLAIMS
