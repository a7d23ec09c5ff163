"""Import Toloka's results, a TSV file with a row for each task of each assignment."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from troth.core.errors import InputError, mark_option
from troth.core.schema import Schema
from troth.core.table import InputTable
from troth.io.importers.converted import read_text_rows
from troth.io.importers.records import parse_nested_cell, resolve_field_name, wrap_structure_errors
from troth.io.importers.submissions import UNSUPPORTED_REGION_REASON, SubmissionCollector
from troth.io.options import ReadOptions
from troth.io.readers.base import Sheet

_WORKER_COLUMN = "ASSIGNMENT:worker_id"
_TASK_COLUMN = "ASSIGNMENT:task_id"
_TIME_COLUMNS = ("ASSIGNMENT:submitted", "ASSIGNMENT:started")
_INPUT_PREFIX = "INPUT:"
_OUTPUT_PREFIX = "OUTPUT:"
_GOLDEN_PREFIX = "GOLDEN:"  # the known answer of a control task
_UNFINISHED_STATUSES = ("ACTIVE", "EXPIRED", "SKIPPED")


def is_toloka(sheet: Sheet) -> bool:
    return sheet.has_columns(_WORKER_COLUMN) and bool(_list_fields(sheet, _OUTPUT_PREFIX))


def read_toloka(sheets: Sequence[Sheet], schema: Schema, options: ReadOptions) -> InputTable:
    """Return the finished assignments as claims, with each output field as a question."""
    source_role, object_role, value_role = schema.triple_roles
    collector = SubmissionCollector("toloka")
    source_name = options.get_column_name(source_role) or _WORKER_COLUMN
    for sheet in sheets:
        rows, dropped = read_text_rows(sheet)
        collector.dropped += dropped
        rows = _drop_invalid_assignments(sheet, rows, collector, options)
        task_names = _select_task_columns(sheet, object_role, options)
        tasks = pl.concat_str(
            [pl.nth(sheet.header.index(name)) for name in task_names], separator="/", ignore_nulls=True
        )
        time_index = sheet.find_column(*_TIME_COLUMNS)
        source_index = sheet.find_column(source_name)
        if source_index is None:
            source_index = sheet.header.index(
                resolve_field_name(source_name, sheet.header, source_role, sheet.name)
            )
        submissions = rows.select(
            annotator=pl.nth(source_index),
            task=tasks,
            time=pl.lit(None) if time_index is None else pl.nth(time_index),
        )
        if (text_index := sheet.find_column(f"{_INPUT_PREFIX}text")) is not None:
            for task, text in dict(zip(submissions["task"], rows.to_series(text_index), strict=True)).items():
                collector.describe_task(task, text=text)
        with wrap_structure_errors("Toloka's output fields", sheet.name):
            _add_submissions(collector, submissions, rows, _list_fields(sheet, _OUTPUT_PREFIX), False)
            if golden_fields := _list_fields(sheet, _GOLDEN_PREFIX):
                has_golden = pl.any_horizontal(pl.nth(list(golden_fields.values())).is_not_null())
                is_control = rows.select(has_golden).to_series()
                controls = submissions.filter(is_control).with_columns(annotator=None)
                _add_submissions(collector, controls, rows.filter(is_control), golden_fields, True)
    value_name = options.get_column_name(value_role)
    question = value_name and _remove_prefix(value_name, _OUTPUT_PREFIX)
    column_names = (source_name, ",".join(task_names), value_name or f"{_OUTPUT_PREFIX}*")
    return collector.build_table(schema, options, column_names, question)


def _list_fields(sheet: Sheet, prefix: str) -> dict[str, int]:
    """Return the index of each column whose name has `prefix`, by the rest of its name."""
    return {
        _remove_prefix(name, prefix): index
        for index, name in enumerate(sheet.header)
        if name.upper().startswith(prefix)
    }


def _remove_prefix(name: str, prefix: str) -> str:
    return name[len(prefix) :] if name.upper().startswith(prefix) else name


def _drop_invalid_assignments(
    sheet: Sheet, rows: pl.DataFrame, collector: SubmissionCollector, options: ReadOptions
) -> pl.DataFrame:
    """Return `rows` without the unfinished assignments and, unless they are kept, the rejected ones."""
    status_index = sheet.find_column("ASSIGNMENT:status")
    if status_index is None:
        return rows
    statuses = rows.to_series(status_index).str.to_uppercase().fill_null("")
    invalid_statuses = [*_UNFINISHED_STATUSES, *([] if options.keep_rejected else ["REJECTED"])]
    for status in invalid_statuses:
        collector.dropped[f"{status.lower()} assignment"] += int((statuses == status).sum())
    return rows.filter(~statuses.is_in(invalid_statuses))


def _select_task_columns(sheet: Sheet, object_role: str, options: ReadOptions) -> list[str]:
    """Return the columns that identify a task: those in the option, or its id, or else all its inputs."""
    if object_names := options.get_column_name(object_role):
        return [
            resolve_field_name(name.strip(), sheet.header, object_role, sheet.name, _INPUT_PREFIX)
            for name in object_names.split(",")
        ]
    task_index = sheet.find_column(_TASK_COLUMN)
    indices = list(_list_fields(sheet, _INPUT_PREFIX).values()) if task_index is None else [task_index]
    if not indices:
        raise InputError(
            f"{sheet.name} has no column {_TASK_COLUMN} or {_INPUT_PREFIX}*. Set {mark_option(object_role)}."
        )
    return [sheet.header[index] for index in indices]


def _add_submissions(
    collector: SubmissionCollector,
    submissions: pl.DataFrame,
    rows: pl.DataFrame,
    fields: dict[str, int],
    is_ground_truth: bool,
) -> None:
    """Add `submissions` (annotator, task, time), with their answers from the columns `fields` of `rows`."""
    first_index = len(collector.submissions)
    collector.submissions += submissions.with_columns(is_ground_truth=is_ground_truth).rows()
    for question, column_index in fields.items():
        answers = pl.DataFrame({"label": rows.to_series(column_index)}).with_row_index(
            "submission", first_index
        )
        is_json = pl.col("label").str.contains(r"^[\[{]")
        collector.add_choices(answers.filter(~is_json).with_columns(question=pl.lit(question)), "untyped")
        for submission_index, cell in answers.filter(is_json).rows():
            _add_json_answer(collector, submission_index, question, cell)


def _add_json_answer(collector: SubmissionCollector, submission_index: int, question: str, cell: str) -> None:
    """Add a list of choices or of regions. Toloka may omit an array's brackets, and escape its commas."""
    text = cell.replace("\\,", ",")
    elements: Any = parse_nested_cell(text if text.startswith("[") else f"[{text}]")
    if not isinstance(elements, list):
        collector.add_answer(question, "untyped", [cell], submission_index=submission_index)
        return
    if not elements:
        collector.add_answer(question, "empty", submission_index=submission_index)
    for element in elements:
        if not isinstance(element, dict):
            collector.add_answer(question, "choice", [element], submission_index=submission_index)
        elif element.get("shape") == "rectangle":  # in shares of the image's size
            x, y, width, height = (float(element[key]) for key in ("left", "top", "width", "height"))
            box = (x, y, x + width, y + height)
            collector.describe_task(collector.submissions[submission_index][1], relative_extent=1)
            collector.add_answer(
                question, "box", [element.get("label")], box, submission_index=submission_index
            )
        elif "offset" in element and "length" in element:
            span = (float(element["offset"]), float(element["offset"]) + float(element["length"]))
            collector.add_answer(
                question, "span", [element.get("label")], span, submission_index=submission_index
            )
        else:
            collector.dropped[UNSUPPORTED_REGION_REASON] += 1
