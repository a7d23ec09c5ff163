"""Time formats, time zones and date order."""

from datetime import UTC, datetime

import pytest

from tests.support.reading import parse_claims
from troth.core.errors import InputError

TIME_HEADER = "source,object,value,time\n"


def find_latest_row(data, **options):
    return parse_claims(data, **options).frame["time"].arg_max()


@pytest.mark.parametrize(
    "time_text",
    [
        "2024-03-25T14:05:00",
        "2024-03-25 14:05",
        "2024-03-25T14:05:00.000Z",
        "2024-03-25T16:05:00+02:00",
        "2024-03-25 09:05:00-0500",
        "2024/3/25 14:05",
        "20240325T140500Z",
        "25/03/2024 14:05",
        "3/25/2024 2:05 PM",
        "3/25/24 2:05:00 pm",
        "25.03.2024, 14:05",
        "25-Mar-24 14:05",
        "25Mar2024 14:05",
        "2024年3月25日 14:05",
        "Monday, 25th of March 2024 14:05",
        "2024/03/25 7:35:00 PM GMT+5:30",
        "March 25th, 2024 at 2:05 p.m.",
        "Mon, 25 Mar 2024 14:05:00 GMT",
        "Mon Mar 25 07:05:00 PDT 2024",
        "Mon Mar 25 2024 15:05:00 GMT+0100 (Central European Time)",
        "1711375500",
        "1711375500.0",
        "1711375500000",
        "1711375500000000000",
    ],
)
@pytest.mark.parametrize("preceding_rows", ["", "b,o,x,2020-01-01\nb,p,x,\n"])
def test_time_formats_give_the_same_timestamp(write_input, time_text, preceding_rows):
    loaded = parse_claims(write_input(f'{TIME_HEADER}{preceding_rows}a,o,x,"{time_text}"\n'))
    assert loaded.frame["time"][-1] == datetime(2024, 3, 25, 14, 5, tzinfo=UTC).timestamp() * 1e6


def test_unrecognized_zone_is_accepted_only_if_all_times_share_it(write_input):
    utc_row = "a,o,late,Mon Jan 06 08:00:00 UTC 2025\n"
    jst_row = "a,o,early,Mon Jan 06 12:00:00 JST 2025\n"
    ist_row = jst_row.replace("JST", "IST")
    assert find_latest_row(write_input(TIME_HEADER + utc_row + jst_row)) == 0
    ist_path = write_input(TIME_HEADER + ist_row + utc_row.replace("UTC", "IST"), "local.csv")
    assert find_latest_row(ist_path) == 0

    mixed_zone_inputs = [
        write_input(TIME_HEADER + utc_row + ist_row, "0.csv"),
        write_input(TIME_HEADER + "a,o,x,2025-01-06\n" + ist_row, "1.csv"),
        [ist_path, write_input(TIME_HEADER + utc_row)],
    ]
    for data in mixed_zone_inputs:
        with pytest.raises(InputError, match="IST 2025' is in a time zone"):
            parse_claims(data)


def test_year_and_month_are_parsed_as_a_time(write_input):
    assert find_latest_row(write_input(TIME_HEADER + "a,o,x,2024-10\na,o,y,2024-09\n")) == 0


def test_ambiguous_dates_raise_only_if_they_order_duplicate_rows(write_input):
    assert parse_claims(write_input(TIME_HEADER + "a,o,x,01/02/2024\nb,o,y,02/01/2024\n")).values == [
        "x",
        "y",
    ]
    path = write_input(TIME_HEADER + "a,o,x,01/02/2024\na,o,y,02/01/2024\n")
    with pytest.raises(InputError, match="date_order="):
        parse_claims(path)
    assert find_latest_row(path, date_order="dmy") == 0
    assert find_latest_row(path, date_order="mdy") == 1


def test_one_unambiguous_date_determines_the_order_for_all_files(write_input):
    ambiguous_path = write_input(TIME_HEADER + "a,o,x,01/02/2024\na,o,y,02/01/2024\n", "1.csv")
    day_first_path = write_input(TIME_HEADER + "b,o,x,13/01/2024\n", "2.csv")
    assert parse_claims([ambiguous_path, day_first_path]).metadata["date_order"] == "dmy"


def test_invalid_time_raises_with_its_line_number(write_input, any_block_size):
    path = write_input(TIME_HEADER + "a,o,x,2024-01-01\n\nb,o,x,2024-02-30\n")
    with pytest.raises(InputError, match=r"line 4: '2024-02-30' is not a time.*time='none'"):
        parse_claims(path)
    assert "time" not in parse_claims(path, time="none").frame.columns


def test_time_column_without_times_is_ignored(write_input):
    assert parse_claims(write_input(TIME_HEADER + "a,o,x,quick\n")).metadata["not_read_as_times"] == "time"
