"""Rows and columns of a matrix that aggregate the others are excluded by name, or else refused."""

import pandas as pd
import pytest

from tests.support.layouts import RATING_CLAIMS, RATING_MATRIX, normalize_integer_values
from tests.support.reading import format_rows, parse_claims
from tests.support.retry_commands import parse_after_refusal


@pytest.mark.parametrize(
    "statistics", [{"Gesamt": "sum"}, {"M": "mean", "SD": "std"}, {"Min": "min", "Median": "median"}]
)
def test_marginal_statistics_with_other_names_are_refused(write_input, statistics):
    row_statistics = {
        name: RATING_MATRIX.agg(function, axis=1).round(2) for name, function in statistics.items()
    }
    frame = RATING_MATRIX.assign(**row_statistics)
    column_statistics = pd.DataFrame(
        {name: frame.agg(function).round(2) for name, function in statistics.items()}
    )
    frame = pd.concat([frame, column_statistics.T]).rename_axis("item")
    for data in (frame, write_input(frame.to_csv())):
        assert normalize_integer_values(parse_after_refusal(data, wide=True).rows) == RATING_CLAIMS


@pytest.mark.parametrize("answers", [[1, 2, 3], [0, 1, 2, 3, 4, 5], [1] * 6 + [0]])
def test_answers_that_equal_a_statistic_by_coincidence_are_retained(write_input, answers):
    rows = [(f"i{index}", *[answer] * 4) for index, answer in enumerate(answers)]
    path = write_input("item,ann,bo,cy,max\n" + format_rows(rows))
    assert len(parse_claims(path, wide=True).rows) == 4 * len(answers)


def test_total_row_is_dropped_only_if_it_equals_the_sums(write_input):
    template = "field,ann,bo\nnet,1,2\ntax,3,4\nTotal,4,{}\n"
    assert parse_claims(write_input(template.format(6)), wide=True).dropped == {"row of totals": 1}
    assert len(parse_claims(write_input(template.format(9)), wide=True).rows) == 6


def test_average_row_is_dropped(write_input):
    path = write_input("field,ann,bo\nx,1,2\ny,2,\nz,1,4\nAverage,1.33,3\n")
    assert parse_claims(path, wide=True).dropped == {"row of totals": 1}


def test_total_row_below_text_is_dropped_only_if_it_equals_the_counts(write_input):
    with_counts = RATING_MATRIX.map("grade {}".format).to_csv() + "Total,20,20,20,20\n"
    assert parse_claims(write_input(with_counts), wide=True).dropped == {"row of totals": 1}
    receipt = "field,a,b\nshop,Aldi,Aldi\ncity,Ulm,Ulm\ntotal,12,12\n"
    assert not parse_claims(write_input(receipt), wide=True).dropped
