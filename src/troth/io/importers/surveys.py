"""Convert Qualtrics and SurveyMonkey exports, which have a row for each respondent, to long tables."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.io.converters.numbers import parse_decimal_numbers
from troth.io.dataframes import to_text_series
from troth.io.importers.converted import (
    RECORD_INDEX_COLUMN,
    Conversion,
    build_converted_sheet,
    read_text_rows,
)
from troth.io.inference.column_aliases import normalize_column_name
from troth.io.inference.column_roles import get_column_index
from troth.io.inference.survey_header import is_qualtrics_header, is_survey_monkey_header
from troth.io.options import ReadOptions, split_option_list
from troth.io.readers.base import Sheet

# The names of the long table's columns.
_QUESTION_COLUMN = "(question)"
_ANSWER_COLUMN = "(answer)"
_TEXT_COLUMN = "(question text)"

# The normalized names of the columns that describe a response, and hold no answer.
_QUALTRICS_METADATA = re.compile(
    r"(start|end|recorded)date|status|ipaddress|progress|duration\Winseconds\W|finished|response(id|set)"
    r"|recipient(lastname|firstname|email)|external(data)?reference|location(latitude|longitude|accuracy)"
    r"|distributionchannel|userlanguage|q(recaptcha|relevantid|ballotbox|duplicate|totalduration).*"
)
_SURVEY_MONKEY_METADATA = re.compile(
    r"(respondent|collector)id|(start|end)date|(ip|email)address|(first|last)name|customdata\d*|collectornumber"
)
# The endings of a column's name or ImportId for page timers, browser details, uploads and display order.
_QUALTRICS_PARADATA = re.compile(
    r"_(first[ _]click|last[ _]click|page[ _]submit|click[ _]count|browser|version|os|operating system"
    r"|resolution|file_(id|name|size|type)|do|do_.*)$",
    re.IGNORECASE,
)
_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']\s*:\s*["']([^"']*)""")
# The values of `Status`, as a code and as text, for previews, generated tests and spam.
_QUALTRICS_INVALID_STATUS = r"(?i)^(1|2|8|9|12|17)$|preview|test|spam"
_QUALTRICS_UNANSWERED = "-99"  # the default code for a question that was seen and not answered
_UNNAMED_COLUMN = re.compile(r"(Unnamed: \d+|_duplicated_\d+)?")  # also as pandas and Polars rename it


@dataclass(frozen=True)
class _Question:
    """One column of answers."""

    name: str  # the id of the object or item
    group: str  # the name that the columns of a grid or of a set of checkboxes share
    text: str
    answers: pl.Series
    is_free_text: bool = False
    is_checkbox: bool = False  # each cell is empty or repeats the column's option


@dataclass(frozen=True)
class _Survey:
    """An export without its further header rows and its invalid responses."""

    format: str
    rows: pl.DataFrame  # a text column for each column of the sheet, and then RECORD_INDEX_COLUMN
    id_index: int
    questions: list[_Question]
    ignored_names: list[str]
    dropped: Counter[str]


def convert_surveys(sheets: Sequence[Sheet], options: ReadOptions) -> Conversion | None:
    """Return a row for each answer, with the respondent as its source, or None if no sheet is a survey.

    If an option names the value's column, each response is one claim, and only the header is converted.
    """
    surveys = [(sheet, survey) for sheet in sheets if (survey := _parse_survey(sheet, options))]
    if not surveys:
        return None
    respondent_role, question_role, value_role = options.schema.triple_roles
    if options.wide and not options.transpose:
        respondent_role, question_role = question_role, respondent_role
    first_sheet, first_survey = surveys[0]
    id_name = options.get_column_name(respondent_role) or first_sheet.header[first_survey.id_index]
    if options.get_column_name(value_role):
        return [_keep_columns(*pair) for pair in surveys], options.merge_keywords({respondent_role: id_name})
    converted_sheets = [
        _unpivot_answers(sheet, survey, id_name, (respondent_role, question_role), options)
        for sheet, survey in surveys
    ]
    keywords = {respondent_role: id_name, question_role: _QUESTION_COLUMN, value_role: _ANSWER_COLUMN}
    if question_role == "item":
        keywords["text"] = _TEXT_COLUMN
    return converted_sheets, replace(
        options.merge_keywords(keywords), wide=False, transpose=False, ignore=None
    )


def _parse_survey(sheet: Sheet, options: ReadOptions) -> _Survey | None:
    """Parse `sheet` if it has the header of either tool. A single header row must be read as a matrix."""
    if is_qualtrics_header(sheet.header):
        survey = _parse_qualtrics(sheet, options)
        return survey if options.is_matrix or survey.dropped["part of the header"] else None
    if sheet.find_column("RespondentID") != 0:
        return None
    sample = sheet.read_sample({str(index): index for index in range(len(sheet.header))})
    second_row = [to_text_series(cells[:1]).str.strip_chars().first() for cells in sample]
    has_option_row = is_survey_monkey_header(sheet.header, [str(cell or "") for cell in second_row])
    if has_option_row or (options.is_matrix and sheet.has_columns("CollectorID")):
        return _parse_survey_monkey(sheet, has_option_row)
    return None


def _parse_qualtrics(sheet: Sheet, options: ReadOptions) -> _Survey:
    """Parse an export whose header may be followed by a row of question texts and a row of ImportIds."""
    rows, dropped = read_text_rows(sheet)
    start_dates = rows.to_series(get_column_index(sheet, "StartDate", "time")).head(2)
    is_header_row = start_dates.str.contains(r"^\D+$|ImportId").fill_null(False)
    header_rows = rows.head(int(is_header_row.cum_min().sum())).drop(RECORD_INDEX_COLUMN).fill_null("").rows()
    texts = next((row for row in header_rows if not _IMPORT_ID.match(row[0])), sheet.header)
    id_row = next((row for row in header_rows if _IMPORT_ID.match(row[0])), sheet.header)
    import_ids = [match[1] if (match := _IMPORT_ID.match(cell)) else cell for cell in id_row]
    rows = rows.slice(len(header_rows))
    dropped["part of the header"] = len(header_rows)
    status_index = sheet.find_column("Status")
    if status_index is not None and not options.keep_rejected:
        is_invalid = rows.to_series(status_index).str.contains(_QUALTRICS_INVALID_STATUS).fill_null(False)
        dropped["preview, test or spam response"] = int(is_invalid.sum())
        rows = rows.filter(~is_invalid)

    # Where questions have Qualtrics's own ids, the other columns are embedded data, such as a panel's id.
    has_question_ids = id_row is not sheet.header and any("QID" in import_id for import_id in import_ids)
    questions = []
    ignored_names = []
    for index, (name, text, import_id) in enumerate(zip(sheet.header, texts, import_ids, strict=True)):
        if (
            _QUALTRICS_METADATA.fullmatch(normalize_column_name(name))
            or any(map(_QUALTRICS_PARADATA.search, (name, import_id)))
            or (has_question_ids and "QID" not in import_id)
            or (id_row is not sheet.header and not _IMPORT_ID.match(id_row[index]))  # added after the export
        ):
            ignored_names.append(name)
        else:
            answers = rows.to_series(index).replace(_QUALTRICS_UNANSWERED, None)
            group = re.sub(r"_\d+$", "", name)
            questions.append(_Question(name, group, text, answers, is_free_text=import_id.endswith("_TEXT")))
    id_index = get_column_index(sheet, "ResponseId", "source")
    return _Survey("qualtrics", rows, id_index, questions, ignored_names, dropped)


def _parse_survey_monkey(sheet: Sheet, has_option_row: bool) -> _Survey:
    """Parse an export in which a question's name spans its columns, and a second row names their options."""
    rows, dropped = read_text_rows(sheet)
    option_names = rows.row(0)[:-1] if has_option_row else (None,) * len(sheet.header)
    rows = rows.slice(int(has_option_row))
    dropped["part of the header"] = int(has_option_row)
    questions = []
    ignored_names = []
    group = ""
    for index, (name, option) in enumerate(zip(sheet.header, option_names, strict=True)):
        group = group if _UNNAMED_COLUMN.fullmatch(name) else name
        # A question always has a cell in the second row. A custom variable has none.
        if not option and (has_option_row or _SURVEY_MONKEY_METADATA.fullmatch(normalize_column_name(name))):
            ignored_names.append(name)
            continue
        full_name = group if option in (None, "Response", "Open-Ended Response") else f"{group}/{option}"
        answers = rows.to_series(index)
        is_free_text = option == "Open-Ended Response" or "please specify" in (option or "").lower()
        is_checkbox = bool(option and answers.count() and (answers == option).all())
        questions.append(_Question(full_name, group, full_name, answers, is_free_text, is_checkbox))
    return _Survey("survey-monkey", rows, 0, questions, ignored_names, dropped)


def _keep_columns(sheet: Sheet, survey: _Survey) -> Sheet:
    """Return the valid responses with the columns of `sheet`."""
    return replace(
        build_converted_sheet(sheet, survey.format, survey.rows, survey.dropped), header=sheet.header
    )


def _unpivot_answers(
    sheet: Sheet, survey: _Survey, id_name: str, roles: tuple[str, str], options: ReadOptions
) -> Sheet:
    """Return a row for each non-empty answer. `roles` are those of the respondents and of the questions."""
    respondent_role, question_role = roles
    respondent_ids = survey.rows.to_series(get_column_index(sheet, id_name, respondent_role))
    questions = _select_questions(sheet, survey, id_name, question_role, options)
    selected_names = {id_name, *(question.name for question in questions)}
    all_names = [*survey.ignored_names, *(question.name for question in survey.questions)]
    questions = _convert_checkboxes(questions, as_likes=options.schema.value_role == "vote")
    for name, count in Counter(question.name for question in questions).items():
        if count > 1:
            raise InputError(f"{sheet.name} has {count} questions named {quote_value(name)}. Rename them.")

    responses = pl.DataFrame({id_name: respondent_ids, RECORD_INDEX_COLUMN: survey.rows[RECORD_INDEX_COLUMN]})
    if filter_name := _get_filter_name(options):  # the generic reader applies the filter
        filter_index = get_column_index(sheet, filter_name, "where")
        responses = responses.with_columns(
            survey.rows.to_series(filter_index).alias(sheet.header[filter_index])
        )
    rows = pl.concat(
        responses.with_columns(
            pl.lit(question.name).alias(_QUESTION_COLUMN),
            question.answers.alias(_ANSWER_COLUMN),
            *([pl.lit(question.text).alias(_TEXT_COLUMN)] if question_role == "item" else []),
        ).drop_nulls(_ANSWER_COLUMN)
        for question in questions
    )
    ignored_names = [name for name in all_names if name and name not in selected_names]
    return build_converted_sheet(sheet, survey.format, rows, survey.dropped, ignored_columns=ignored_names)


def _get_filter_name(options: ReadOptions) -> str:
    """Return the column in the option `where`, or an empty name."""
    return (options.where or "").partition("=")[0].strip()


def _select_questions(
    sheet: Sheet, survey: _Survey, id_name: str, role: str, options: ReadOptions
) -> list[_Question]:
    """Return the questions that the option `role` lists or, by default, all but the comments.

    A free-text question is a comment, unless all questions are free text or its answers are numeric claims.
    """
    excluded_names = filter(None, (id_name, _get_filter_name(options), *split_option_list(options.ignore)))
    excluded_keys = set(map(normalize_column_name, excluded_names))
    questions = [
        question
        for question in survey.questions
        if excluded_keys.isdisjoint(map(normalize_column_name, (question.name, question.group)))
    ]
    if not questions:
        raise InputError(f"{sheet.name} has no columns of answers.")
    listed_names = options.get_column_name(role)
    if listed_names is None:
        return [
            question
            for question in questions
            if not question.is_free_text
            or (
                role != "item" and parse_decimal_numbers(question.answers).count() == question.answers.count()
            )
        ] or questions

    def find_matches(name: str) -> list[_Question]:
        key = normalize_column_name(name)
        return [question for question in questions if normalize_column_name(question.name) == key] or [
            question for question in questions if normalize_column_name(question.group) == key
        ]

    selected_questions: dict[int, _Question] = {}
    for name in [listed_names] if find_matches(listed_names) else listed_names.split(","):
        if not find_matches(name):
            choices = ", ".join(quote_value(question.name) for question in questions[:20])
            raise InputError(
                f"{sheet.name} has no question {quote_value(name)}. {mark_option(role)} may list {choices}."
            )
        selected_questions |= {id(question): question for question in find_matches(name)}
    return list(selected_questions.values())


def _convert_checkboxes(questions: Sequence[_Question], as_likes: bool) -> list[_Question]:
    """Convert each selected checkbox to an up vote, or each group of them to one value like `cat | dog`."""
    converted = [question for question in questions if not question.is_checkbox]
    checkboxes_by_group: dict[str, list[_Question]] = {}
    for question in questions:
        if question.is_checkbox:
            checkboxes_by_group.setdefault(question.group, []).append(question)
    for group, checkboxes in checkboxes_by_group.items():
        if as_likes:
            converted += [replace(box, answers=box.answers.str.replace(r"(?s).+", "1")) for box in checkboxes]
        else:
            joined = pl.concat_str(
                [pl.lit(box.answers) for box in checkboxes], separator=" | ", ignore_nulls=True
            )
            converted.append(_Question(group, group, group, pl.select(joined).to_series().replace("", None)))
    return converted
