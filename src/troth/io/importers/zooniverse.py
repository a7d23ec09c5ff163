"""Import Zooniverse's classifications, whose `annotations` cell lists the answer to each task as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.core.schema import Schema
from troth.core.table import InputTable
from troth.io.importers.records import (
    format_field,
    parse_nested_cell,
    read_records,
    wrap_structure_errors,
)
from troth.io.importers.submissions import UNSUPPORTED_REGION_REASON, SubmissionCollector
from troth.io.inference.column_roles import get_column_index
from troth.io.options import ReadOptions
from troth.io.readers.base import Sheet
from troth.io.readers.derived_columns import extract_field_values
from troth.io.readers.json_parsing import JsonRecord

_SIGNATURE_COLUMNS = ("classification_id", "user_name", "annotations", "subject_ids")
_OPTIONAL_COLUMNS = ("workflow_id", "created_at", "gold_standard")


def is_zooniverse(sheet: Sheet) -> bool:
    return sheet.has_columns(*_SIGNATURE_COLUMNS)


def read_zooniverse(sheets: Sequence[Sheet], schema: Schema, options: ReadOptions) -> InputTable:
    """Return the classifications as claims, with each task of the workflow as a question.

    The option for the value is a task, such as `T0`, or a field path, such as `annotations.value.choice`.
    The source is `user_name`, since `user_id` is empty for a volunteer who is not logged in.
    """
    source_role, object_role, value_role = schema.triple_roles
    source_name = options.get_column_name(source_role) or "user_name"
    object_name = options.get_column_name(object_role) or "subject_ids"
    value_name = options.get_column_name(value_role)
    value_steps = (value_name or "").split(".")
    value_path = value_steps[1:] if value_steps[0] == "annotations" else None
    object_column, *object_path = object_name.split(".")
    names = (*_SIGNATURE_COLUMNS, *_OPTIONAL_COLUMNS, source_name, object_column)
    records_by_sheet = [read_records(_rename_columns(sheet, names), names.__contains__) for sheet in sheets]
    # Each workflow numbers its tasks from T0.
    workflow_ids = {
        format_field(record.get("workflow_id"))
        for records in records_by_sheet
        for record in records
        if record.get("annotations")
    }

    collector = SubmissionCollector("zooniverse")
    answer_count = 0
    for sheet, records in zip(sheets, records_by_sheet, strict=True):
        get_column_index(sheet, object_column, object_role)
        for record_number, record in enumerate(records, 1):
            with wrap_structure_errors(
                "a Zooniverse classification", f"{sheet.name}, record {record_number}"
            ):
                if not record["annotations"]:
                    collector.dropped["classification with no annotations"] += 1
                    continue
                subject = record[object_column]
                if object_path:
                    subject = "/".join(extract_field_values(parse_nested_cell(subject), object_path))
                is_gold = str(record.get("gold_standard")).lower() == "true"
                collector.add_submission(record[source_name], subject, record.get("created_at"), is_gold)
                prefix = f"{format_field(record['workflow_id'])}/" if len(workflow_ids) > 1 else ""
                answer_count += _add_annotations(
                    collector, parse_nested_cell(record["annotations"]), prefix, value_path
                )
    if value_path and not answer_count:
        raise InputError(
            f"{sheets[0].name}: {quote_value(value_name, 80)} is null or missing in every classification. "
            f"Omit {mark_option(value_role)}, or set it to another field or to a task such as T0."
        )
    column_names = (source_name, object_name, value_name or "annotations")
    return collector.build_table(schema, options, column_names, value_name if value_path is None else None)


def _rename_columns(sheet: Sheet, names: Sequence[str]) -> Sheet:
    """Return `sheet` with the spelling of `names` for the columns that match them."""
    names_by_index = {sheet.find_column(name): name for name in names}
    return replace(
        sheet, header=tuple(names_by_index.get(index, name) for index, name in enumerate(sheet.header))
    )


def _add_annotations(
    collector: SubmissionCollector,
    annotations: list[JsonRecord],
    prefix: str,
    field_path: Sequence[str] | None,
) -> int:
    """Add the answers of one classification, and return the number of tasks that have one.

    `field_path` may start with the index of an annotation. `prefix` precedes each task's key.
    """
    if field_path and field_path[0].isdecimal():
        annotations = annotations[int(field_path[0]) :][:1]
        field_path = field_path[1:]
    answer_count = 0
    for annotation in _iter_task_annotations(annotations):
        question = prefix + annotation["task"]
        if not field_path or list(field_path) == ["value"]:
            answer_count += _add_task_value(collector, question, annotation.get("value"))
        elif labels := extract_field_values(annotation, field_path):
            collector.add_answer(question, "choice", list(dict.fromkeys(labels)))
            answer_count += 1
    return answer_count


def _iter_task_annotations(annotations: list[JsonRecord]) -> Iterator[JsonRecord]:
    """Yield the annotations, with those of a combo task replaced by the annotations that it contains."""
    for annotation in annotations:
        value = annotation.get("value")
        if (
            isinstance(value, list)
            and value
            and all(isinstance(item, dict) and "task" in item for item in value)
        ):
            yield from _iter_task_annotations(value)
        else:
            yield annotation


def _add_task_value(collector: SubmissionCollector, question: str, value: Any) -> bool:
    """Add the answer to a question, text, survey, dropdown or drawing task. Return whether there is one."""
    if value is None or value == "":
        collector.dropped["unanswered task"] += 1
        return False
    if isinstance(value, dict):  # a single dropdown
        value = [value]
    if not isinstance(value, list):
        collector.add_answer(question, "untyped", [value])
    elif not value or not isinstance(value[0], dict):
        collector.add_answer(question, "choice" if value else "empty", value)
    elif "choice" in value[0]:
        collector.add_answer(question, "choice", list(dict.fromkeys(item["choice"] for item in value)))
        collector.dropped["answer about a survey choice"] += sum(
            len(item.get("answers") or ()) for item in value
        )
    elif not {"select_label", "option"}.isdisjoint(value[0]):
        labels = (format_field(item.get("label") or item.get("value")) for item in value)
        collector.add_answer(question, "choice", [" > ".join(filter(None, labels)) or None])
    else:
        for mark in value:
            _add_mark(collector, question, mark)
    return True


def _add_mark(collector: SubmissionCollector, question: str, mark: JsonRecord) -> None:
    """Add an upright rectangle, which has either its top left corner or its centre. Count any other mark."""
    has_position = mark.get("x") is not None or mark.get("x_center") is not None
    if not (has_position and mark.get("width") and mark.get("height")) or float(mark.get("angle") or 0):
        collector.dropped[UNSUPPORTED_REGION_REASON] += 1
        return
    width = float(mark["width"])
    height = float(mark["height"])
    x = float(mark["x"]) if "x" in mark else float(mark["x_center"]) - width / 2
    y = float(mark["y"]) if "y" in mark else float(mark["y_center"]) - height / 2
    label = mark.get("tool_label") or mark.get("tool", mark.get("toolIndex"))
    collector.add_answer(question, "box", [label], (x, y, x + width, y + height))
