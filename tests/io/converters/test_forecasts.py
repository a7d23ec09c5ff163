"""Forecasts as shares and as percentages."""

import pytest

from tests.support.reading import format_rows, parse_votes
from troth.core.errors import InputError

FORECAST_HEADER = "voter,item,vote,forecast\n"


@pytest.mark.parametrize("cells", [("0.25", "1", ""), ("25", "100", ""), ("25%", "100 %", "NA")])
def test_forecasts_are_converted_to_shares(write_input, cells):
    loaded = parse_votes(write_input(FORECAST_HEADER + format_rows(("a", "i", 1, cell) for cell in cells)))
    assert loaded.frame["forecast"].to_list() == [0.25, 1, None]


def test_forecast_out_of_range_raises_with_its_line_number(write_input):
    with pytest.raises(InputError, match="line 4: '7' is not a share"):
        parse_votes(write_input(FORECAST_HEADER + "a,i,1,0.2\nb,i,1,0.3\nc,i,1,7\n"))
