"""Import Amazon Mechanical Turk batch results, which have a row for each assignment.

An assignment is one worker's submission for one HIT (task). Each `Answer.*` column is a form field.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import polars as pl

from troth.core.arrays import Bools
from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.core.schema import Schema
from troth.core.table import InputTable
from troth.io.dataframes import to_text_series
from troth.io.importers.records import format_field, parse_nested_cell, wrap_structure_errors
from troth.io.importers.submissions import NO_CHOICE, UNSUPPORTED_REGION_REASON, SubmissionCollector
from troth.io.inference.column_aliases import normalize_column_name
from troth.io.inference.column_roles import get_column_index
from troth.io.options import ReadOptions
from troth.io.readers.base import Chunk, Sheet
from troth.io.readers.json_parsing import flatten_records

_ANSWER_PREFIX = "answer."
_INPUT_PREFIX = "input."
_ITEM_PREFIX = "task "  # starts the selection name of each item column, where a HIT has several items
_TEXT_PREFIX = "text "  # starts that of each text column, and is followed by any item number
_BLANK_VALUES = ["", "{}"]
_COMMENT_FIELD_PATTERN = re.compile(r"comment|feedback|remark", re.IGNORECASE)
# The fields that the form fills in without input from the worker.
_AUTOMATIC_FIELD_PATTERN = re.compile(
    r"(assignment|worker|hit)_?id|submit(_?button)?|.*inputImageProperties\..*", re.IGNORECASE
)
_NUMBERED_NAME_PATTERN = re.compile(r"(?P<prefix>.*?)[_\-. ]?(?P<number>\d+)(?P<suffix>\D*)")
# The share of the assignments that must select one of a group's radio buttons; some workers skip a question.
_MIN_RADIO_RESPONSE_RATE = 0.75

_AnswerColumns = dict[str, pl.Series]  # by field name, with a cell for each assignment


def is_mturk(sheet: Sheet) -> bool:
    """Return whether the sheet has the columns `HITId` and `WorkerId`, and at least one answer column."""
    return sheet.has_columns("HITId", "WorkerId") and any(
        name.lower().startswith(_ANSWER_PREFIX) for name in sheet.header
    )


def read_mturk(sheets: Sequence[Sheet], schema: Schema, options: ReadOptions) -> InputTable:
    """Return the answers as claims, with each form field or group of checkboxes as a question."""
    collector = SubmissionCollector("mturk")
    object_role = schema.required_roles[1]
    frames = []
    for sheet in sheets:
        selection = _select_assignment_columns(sheet, schema, options)
        for chunk in sheet.iter_chunks(selection):
            chunk = chunk.assign_columns(**{column.name: to_text_series(column) for column in chunk.rows})
            if not options.keep_rejected:
                chunk = _drop_rejected_assignments(chunk)
            collector.dropped.update(chunk.dropped)
            frames.append(_expand_task_answers(chunk))
    # From here, `sheet` and `selection` are those of the last sheet. Blank answers become "", so that null
    # means that the assignment's batch did not have the field.
    assignments = pl.concat(
        (frame.with_columns(pl.col(r"^answer\..*$").fill_null("")) for frame in frames), how="diagonal"
    )
    answers = {
        column.name.removeprefix(_ANSWER_PREFIX): _interpret_blank_cells(column)
        for column in assignments
        if column.name.startswith(_ANSWER_PREFIX)
    }

    value_name = options.get_column_name(schema.value_role) or ""
    requested_question = re.sub(r"(?i)^answer\.(taskanswers\.)?", "", value_name)
    if normalize_column_name(requested_question) == "taskanswers":
        requested_question = ""
    if not requested_question:
        answers = _drop_non_question_fields(answers, collector)
    elif requested_question in answers:  # read as one column, even if it belongs to a group of checkboxes
        other_counts = (cells.count() for field, cells in answers.items() if field != requested_question)
        collector.dropped["answer to another question"] += sum(other_counts)
        answers = {requested_question: answers[requested_question]}

    item_numbers = [
        name.removeprefix(_ITEM_PREFIX) for name in assignments.columns if name.startswith(_ITEM_PREFIX)
    ]
    if not item_numbers and not requested_question:
        _require_single_item(sheet, sheet.header[selection["task"]], answers, object_role)
    times = assignments["time"] if "time" in assignments.columns else [None] * len(assignments)
    ground_truth_flags = [False] * len(assignments)
    # With several items in a HIT, each assignment becomes one submission for each item.
    for item_number in item_numbers or [""]:
        submission_offset = len(collector.submissions)
        task_ids = assignments[_ITEM_PREFIX + item_number if item_number else "task"]
        collector.submissions += zip(assignments["worker"], task_ids, times, ground_truth_flags, strict=True)
        if (texts := assignments.get_column(_TEXT_PREFIX + item_number, default=None)) is not None:
            for task_id, text in pl.DataFrame([task_ids, texts]).unique(maintain_order=True).iter_rows():
                collector.describe_task(task_id, text=text or None)
        with wrap_structure_errors("MTurk answers", sheet.name):
            item_answers = _select_item_answers(answers, item_number) if item_number else answers
            _add_form_answers(collector, item_answers, submission_offset)
    task_name = (
        sheet.header[selection["task"]] if "task" in selection else str(options.get_column_name(object_role))
    )
    column_names = (sheet.header[selection["worker"]], task_name, "Answer.*")
    return collector.build_table(schema, options, column_names, requested_question or None)


def _select_assignment_columns(sheet: Sheet, schema: Schema, options: ReadOptions) -> dict[str, int]:
    """Select the status, time, worker, task, text and answer columns. An option may omit `Input.`."""
    selection = sheet.select_columns(
        status=["AssignmentStatus"], reject=["Reject"], time=[options.time or "SubmitTime"]
    )
    for key, role, default_name in zip(
        ("worker", "task"), schema.required_roles, ("WorkerId", "HITId"), strict=False
    ):
        name = options.get_column_name(role) or default_name
        item_columns = {}
        if key == "task" and sheet.find_column(name, _INPUT_PREFIX + name) is None:
            item_columns = _find_numbered_columns(sheet, name)
        if item_columns:
            selection |= {_ITEM_PREFIX + number: index for number, index in item_columns.items()}
        else:
            full_name = f"Input.{name}" if sheet.has_columns(_INPUT_PREFIX + name) else name
            selection[key] = get_column_index(sheet, full_name, role)
    text_name = options.text or "text"
    text_columns = {"": sheet.find_column(text_name, _INPUT_PREFIX + text_name)}
    text_columns |= _find_numbered_columns(sheet, text_name)
    selection |= {_TEXT_PREFIX + number: index for number, index in text_columns.items() if index is not None}
    answer_columns = {
        _ANSWER_PREFIX + name[len(_ANSWER_PREFIX) :]: index
        for index, name in enumerate(sheet.header)
        if name.lower().startswith(_ANSWER_PREFIX)
    }
    return selection | answer_columns


def _drop_rejected_assignments(chunk: Chunk) -> Chunk:
    """Drop the assignments with the status Rejected, or with a `Reject` cell filled in for a later upload."""
    if "status" in chunk.rows.columns:
        is_rejected = chunk.rows["status"].str.strip_chars().str.to_lowercase() == "rejected"
        chunk = chunk.drop_rows(is_rejected, "rejected assignment")
    if "reject" in chunk.rows.columns:
        chunk = chunk.drop_rows(chunk.rows["reject"].str.strip_chars() != "", "rejected assignment")
    return chunk


def _expand_task_answers(chunk: Chunk) -> pl.DataFrame:
    """Return the rows with the JSON column `Answer.taskAnswers` replaced by a column for each field."""
    json_column = next(
        (column for column in chunk.rows if normalize_column_name(column.name) == "answertaskanswers"), None
    )
    if json_column is None:
        return chunk.rows
    records = []
    for row_index, cell in enumerate(json_column):
        try:
            document = json.loads(cell or "{}", parse_int=str, parse_float=str) or {}
            fields = flatten_records([document[0] if isinstance(document, list) else document])[0]
            records.append(
                {f"{_ANSWER_PREFIX}{format_field(key)}": format_field(value) for key, value in fields.items()}
            )
        except (ValueError, LookupError, AttributeError, RecursionError):
            raise InputError(
                f"{chunk.get_location(row_index)}: Answer.taskAnswers is not a JSON list of answers."
            ) from None
    names = dict.fromkeys(name for record in records for name in record)
    columns = (pl.Series(name, [record.get(name) for record in records], pl.String) for name in names)
    return chunk.rows.drop(json_column.name).with_columns(columns)


def _interpret_blank_cells(cells: pl.Series) -> pl.Series:
    """Replace blank cells according to the type of the field.

    A legacy form writes "" or `{}` both for a blank field and for unchecked checkboxes. A blank becomes
    `false` for a single checkbox, NO_CHOICE for a group of checkboxes, and otherwise null.
    """
    filled_cells = cells.filter(~cells.is_in(_BLANK_VALUES))
    if len(filled_cells) and (filled_cells == "on").all():
        return cells.replace(["on", *_BLANK_VALUES], ["true", "false", "false"])
    return cells.replace(_BLANK_VALUES, NO_CHOICE if _has_joined_choices(filled_cells) else None)


def _drop_non_question_fields(answers: _AnswerColumns, collector: SubmissionCollector) -> _AnswerColumns:
    """Remove the automatic fields and then the comment fields, unless no field would remain."""

    def is_comment_field(field: str, cells: pl.Series) -> bool:
        """Return whether the field is mostly blank or unique, unlike a question about comments."""
        return bool(_COMMENT_FIELD_PATTERN.search(field)) and (
            cells.count() <= len(cells) / 2 or cells.drop_nulls().n_unique() > cells.count() / 2
        )

    manual_answers = {
        field: cells for field, cells in answers.items() if not _AUTOMATIC_FIELD_PATTERN.fullmatch(field)
    } or answers
    question_answers = {
        field: cells for field, cells in manual_answers.items() if not is_comment_field(field, cells)
    } or manual_answers
    comment_fields = manual_answers.keys() - question_answers.keys()
    collector.dropped["worker's comment"] += sum(manual_answers[field].count() for field in comment_fields)
    return question_answers


def _find_numbered_columns(sheet: Sheet, stem: str) -> dict[str, int]:
    """Return the indices of columns such as `Input.url1` and `Input.url2` by number, for the stem `url`."""
    accepted_stems = (normalize_column_name(stem), normalize_column_name(_INPUT_PREFIX + stem))
    indices_by_number = {}
    for index, name in enumerate(sheet.header):
        match = _NUMBERED_NAME_PATTERN.fullmatch(name)
        if match and normalize_column_name(match["prefix"] + match["suffix"]) in accepted_stems:
            indices_by_number[match["number"]] = index
    return indices_by_number


def _select_item_answers(answers: _AnswerColumns, item_number: str) -> _AnswerColumns:
    """Return the fields whose first number is `item_number`, with that number removed from their names."""
    number_pattern = re.compile(rf"[_\-. ]?(?<!\d){item_number}(?!\d)")
    return {
        number_pattern.sub("", field, count=1): cells
        for field, cells in answers.items()
        if re.findall(r"\d+", field)[:1] == [item_number]
    }


def _require_single_item(sheet: Sheet, task_name: str, answers: _AnswerColumns, object_role: str) -> None:
    """Raise InputError if the column `task_name` is one of several numbered items that have answers.

    Otherwise, every answer in a HIT would be attributed to that one item.
    """
    match = _NUMBERED_NAME_PATTERN.fullmatch(task_name)
    if not match:
        return
    stem = match["prefix"] + match["suffix"]
    item_count = sum(
        bool(_select_item_answers(answers, number)) for number in _find_numbered_columns(sheet, stem)
    )
    if item_count > 1:
        raise InputError(
            f"{sheet.name}: column {quote_value(task_name)} is one of {item_count} items in each HIT. "
            f"Set {mark_option(object_role, stem)} to pair each item with the answers that have its number, "
            "or specify a single question to read."
        )


def _add_form_answers(
    collector: SubmissionCollector, answers: _AnswerColumns, submission_offset: int
) -> None:
    """Add every field's answers. Row i of `answers` belongs to submission `submission_offset` + i."""

    def add_column(question: str, labels: pl.Series, row_mask: pl.Series | None = None) -> None:
        rows = labels.to_frame("label").with_row_index("submission", submission_offset)
        rows = rows.with_columns(question=pl.lit(question))
        if row_mask is not None:
            rows = rows.filter(row_mask)
        collector.add_choices(rows.explode("label") if labels.dtype == pl.List else rows)

    lowercase_answers = {field: cells.str.to_lowercase() for field, cells in answers.items() if cells.count()}
    checked_masks = {
        field: cells == "true"
        for field, cells in lowercase_answers.items()
        if cells.is_in(["true", "false"]).all()
    }
    choices_by_question = _group_boolean_fields(
        {field: mask.fill_null(False).to_numpy() for field, mask in checked_masks.items()}
    )
    for question, choices_by_field in choices_by_question.items():
        for field, choice in choices_by_field.items():
            add_column(
                question, pl.repeat(choice, len(checked_masks[field]), eager=True), checked_masks[field]
            )
        has_choice = pl.select(
            pl.max_horizontal(checked_masks[field] for field in choices_by_field)
        ).to_series()
        add_column(question, pl.repeat(NO_CHOICE, len(has_choice), eager=True), has_choice.not_())

    grouped_fields = {
        field for choices_by_field in choices_by_question.values() for field in choices_by_field
    }
    for field, cells in answers.items():
        if field in grouped_fields or not cells.count():
            continue
        if cells.str.starts_with("[").all():
            for row_index in cells.is_not_null().arg_true():
                _add_list_answer(collector, field, cells[row_index], submission_offset + row_index)
        elif _has_joined_choices(cells.filter(cells != NO_CHOICE)):
            add_column(field, cells.str.split("|"))
        else:
            add_column(field, cells)


def _has_joined_choices(cells: pl.Series) -> bool:
    """Return whether the cells are choices joined by `|`, as a legacy form writes a group of checkboxes.

    At least half of the tokens must occur more than once, which excludes free text that contains `|`.
    """
    has_separator = cells.str.contains("|", literal=True)
    if not has_separator.any():
        return False
    tokens = (
        cells.filter(has_separator).append(cells.filter(~has_separator).unique()).str.split("|").explode()
    )
    return tokens.is_duplicated().sum() >= len(tokens) / 2


def _add_list_answer(collector: SubmissionCollector, question: str, cell: str, submission_index: int) -> None:
    """Add a JSON list of choices, spans or boxes.

    The form elements `crowd-classifier-multi-select`, `crowd-entity-annotation` and `crowd-bounding-box`
    write these lists.
    """
    elements = parse_nested_cell(cell)
    if not elements:
        collector.add_answer(question, "empty", submission_index=submission_index)
    for element in elements if isinstance(elements, list) else [elements]:
        if not isinstance(element, dict):
            collector.add_answer(question, "choice", [element], submission_index=submission_index)
        elif "startOffset" in element:
            span = (element["startOffset"], element["endOffset"])
            collector.add_answer(
                question, "span", [element.get("label")], span, submission_index=submission_index
            )
        elif "left" in element:
            left, top, width, height = (float(element[key]) for key in ("left", "top", "width", "height"))
            box = (left, top, left + width, top + height)
            collector.add_answer(
                question, "box", [element.get("label")], box, submission_index=submission_index
            )
        else:
            collector.dropped[UNSUPPORTED_REGION_REASON] += 1


def _group_boolean_fields(checked_masks: Mapping[str, Bools]) -> dict[str, dict[str, str]]:
    """Group checkboxes and radio buttons into questions, and return each question's choice by field.

    Each control has a Boolean field `NAME.VALUE`, whose mask has shape (n_assignments,). The checkboxes of
    one question share the name. Radio buttons may share the name, the value or only a number, so they are
    recognized by being mutually exclusive. A single checkbox belongs to no group.
    """
    groups: list[list[str]] = []
    ungrouped_masks = {field: mask for field, mask in checked_masks.items() if "." in field}

    def collect_groups(candidates: Iterable[list[str]], radio_only: bool) -> None:
        for fields in candidates:
            if len(fields) > 1 and (
                not radio_only or _is_radio_group([checked_masks[field] for field in fields])
            ):
                groups.append(fields)
                for field in fields:
                    del ungrouped_masks[field]

    collect_groups(_group_fields_by_key(ungrouped_masks, _get_control_name), radio_only=True)
    collect_groups(_group_fields_by_key(ungrouped_masks, _extract_numbers), radio_only=True)
    collect_groups(_group_fields_by_key(ungrouped_masks, _get_control_name), radio_only=False)
    collect_groups(_group_exclusive_fields(ungrouped_masks), radio_only=True)
    choices_by_question: dict[str, dict[str, str]] = {}
    for fields in groups:
        question, choices = _derive_question_and_choices(fields)
        if question in choices_by_question:
            question = fields[0]
        choices_by_question[question] = dict(zip(fields, choices, strict=True))
    return choices_by_question


def _get_control_name(field: str) -> str:
    return field.rpartition(".")[0]


def _extract_numbers(field: str) -> str:
    return " ".join(re.findall(r"\d+", field))


def _group_fields_by_key(fields: Iterable[str], get_key: Callable[[str], str]) -> list[list[str]]:
    """Group the fields that have the same non-empty key."""
    fields_by_key: dict[str, list[str]] = {}
    for field in fields:
        fields_by_key.setdefault(get_key(field), []).append(field)
    return [group for key, group in fields_by_key.items() if key]


def _is_radio_group(checked_masks: list[Bools]) -> bool:
    """Return whether no assignment checks two of the controls, and most assignments check one."""
    checked_counts = np.sum(checked_masks, axis=0)
    return bool(checked_counts.max() == 1 and checked_counts.mean() >= _MIN_RADIO_RESPONSE_RATE)


def _group_exclusive_fields(checked_masks: Mapping[str, Bools]) -> list[list[str]]:
    """Partition the fields into groups in which no two are checked in the same assignment.

    The assignment to groups is greedy first-fit. It starts with the most often checked fields, which give the
    most evidence.
    """
    groups: list[tuple[list[str], Bools]] = []
    for field in sorted(checked_masks, key=lambda field: -checked_masks[field].sum()):
        for group_fields, group_mask in groups:
            if not (group_mask & checked_masks[field]).any():
                group_fields.append(field)
                group_mask |= checked_masks[field]
                break
        else:
            groups.append(([field], checked_masks[field].copy()))
    return [sorted(group_fields) for group_fields, _ in groups]


def _derive_question_and_choices(fields: list[str]) -> tuple[str, list[str]]:
    """Return the question's name and each field's choice, from a group of `NAME.VALUE` fields.

    The choices are the first of the values, the names or the whole fields that are all distinct. The question
    is the name or value that all fields share, or else the choices joined by "or".
    """
    names, _, values = zip(*(field.rpartition(".") for field in fields), strict=True)
    choices = next(list(parts) for parts in (values, names, fields) if len(set(parts)) == len(fields))
    common_parts = [
        parts[0] for parts in (names, values) if len(set(parts)) == 1 and parts[0] not in ("", "on")
    ]
    question = common_parts[0] if common_parts else " or ".join(choices)
    return question, choices
