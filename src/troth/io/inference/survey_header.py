"""Recognize the first rows of a Qualtrics or SurveyMonkey export, whose header has several rows."""

from collections.abc import Sequence

from troth.io.inference.column_aliases import normalize_column_name


def is_qualtrics_header(names: Sequence[str]) -> bool:
    return {"responseid", "startdate", "enddate"} <= set(map(normalize_column_name, names))


def is_survey_monkey_header(names: Sequence[str], second_row: Sequence[str | None]) -> bool:
    """Return whether `names` start with the respondent's id, above a row of options that has no such id."""
    if len(names) < 2 or normalize_column_name(names[0]) != "respondentid":
        return False
    return any(second_row) and not second_row[0]
