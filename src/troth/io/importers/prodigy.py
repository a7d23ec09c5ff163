"""Import the output of Prodigy's `db-out` command, which has a line for each annotated task."""

import re
from collections.abc import Sequence

from troth.core.errors import InputError, format_retry_command, mark_option
from troth.core.schema import Schema
from troth.core.table import InputTable
from troth.io.importers.records import (
    format_field,
    parse_nested_cell,
    read_records,
    resolve_field_name,
    shorten_sheet_names,
    wrap_structure_errors,
)
from troth.io.importers.submissions import UNSUPPORTED_REGION_REASON, SubmissionCollector
from troth.io.options import ReadOptions
from troth.io.readers.base import Sheet
from troth.io.readers.json_parsing import JsonRecord

# The fields that identify the annotator and the task, in order of priority.
_ANNOTATOR_FIELDS = ("_annotator_id", "_session_id")
_TASK_FIELDS = ("_input_hash", "_task_hash", "text", "image")
# The fields that a task has if the annotator selects options, marks regions or types text.
_ANNOTATION_FIELDS = ("accept", "options", "spans", "audio_spans", "user_input")
# The id of an unnamed session is the time at which the server started.
_UNNAMED_SESSION_PATTERN = re.compile(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d")
# The interfaces in which accepting or rejecting the task is the whole answer.
_BINARY_VIEWS = ("classification", "ner", "spans", "pos", "image", "audio", "text", "html", "diff", "compare")


def is_prodigy(sheet: Sheet) -> bool:
    """Return whether the sheet has the field `answer` and one of Prodigy's internal fields."""
    names = set(sheet.header)
    return "answer" in names and not names.isdisjoint(
        ("_input_hash", "_task_hash", "_view_id", *_ANNOTATOR_FIELDS)
    )


def read_prodigy(sheets: Sequence[Sheet], schema: Schema, options: ReadOptions) -> InputTable:
    """Return the annotations as claims.

    In a binary task, the value is `accept` or `reject`. In other tasks, it is the choices, regions or text.
    """
    source_role, object_role, value_role = schema.triple_roles
    source_name, object_name, value_name = map(options.get_column_name, schema.triple_roles)
    records_by_sheet = [read_records(sheet) for sheet in sheets]
    all_records = [record for records in records_by_sheet for record in records]
    # If one input is shown with different sets of options, each set is a separate question.
    with wrap_structure_errors("Prodigy tasks", sheets[0].name):
        input_option_pairs = {
            (format_field(record.get("_input_hash")), _format_option_set(record))
            for record in all_records
            if record.get("options")
        }
    has_varying_options = len(input_option_pairs) > len(dict(input_option_pairs))
    if not value_name and all(map(_has_unrecognized_annotation, all_records)):
        command = format_retry_command(
            **{source_role: _ANNOTATOR_FIELDS[0], object_role: _TASK_FIELDS[0], value_role: "FIELD"}
        )
        raise InputError(
            f"{sheets[0].name}: no task was rejected, and none has a choice, a span or user_input. Set "
            f"{mark_option(value_role, 'answer')}, or specify the field that holds the annotation:"
            f"\n  {command}"
        )

    collector = SubmissionCollector("prodigy")
    annotator_fields = [source_name] if source_name else _ANNOTATOR_FIELDS
    for sheet, records, file_name in zip(sheets, records_by_sheet, shorten_sheet_names(sheets), strict=True):
        default_field = next((field for field in _TASK_FIELDS if field in sheet.header), _TASK_FIELDS[0])
        task_field = resolve_field_name(
            object_name or default_field, sheet.header, object_role, sheet.name, "meta."
        )
        for record_number, record in enumerate(records, 1):
            location = f"{sheet.name}, record {record_number}"
            with wrap_structure_errors("a Prodigy task", location):
                annotator = format_field(next(filter(None, map(record.get, annotator_fields)), None))
                if annotator is None and len(sheets) == 1:
                    raise InputError(
                        f"{location} has no field {annotator_fields[0]}. "
                        f"Set {mark_option(source_role)}, or pass one file for each annotator."
                    )
                if annotator is None or (len(sheets) > 1 and _UNNAMED_SESSION_PATTERN.fullmatch(annotator)):
                    annotator = file_name
                is_binary = value_name == "answer" or _is_binary_task(record)
                if record.get("answer") not in ("accept", "reject"):
                    collector.dropped["ignored task"] += 1
                elif record["answer"] == "reject" and not is_binary and not options.keep_rejected:
                    collector.dropped["rejected task"] += 1
                else:
                    collector.add_submission(annotator, record.get(task_field), record.get("_timestamp"))
                    collector.describe_task(
                        record.get(task_field),
                        text=record.get("text"),
                        file_name=record.get("path") or record.get("meta.file"),
                        width=record.get("width"),
                        height=record.get("height"),
                    )
                    if is_binary:
                        _add_binary_answer(collector, record)
                    else:
                        _add_manual_answers(collector, record, has_varying_options)
    column_names = (annotator_fields[0], task_field, value_name or "answer")
    return collector.build_table(
        schema, options, column_names, None if value_name == "answer" else value_name
    )


def _format_option_set(record: JsonRecord) -> str:
    """Return the sorted ids of the task's options as one name, such as `cat or dog`."""
    task_options = parse_nested_cell(record.get("options")) or ()
    option_ids = (option["id"] if isinstance(option, dict) else option for option in task_options)
    return " or ".join(sorted(map(str, option_ids)))


def _is_binary_task(record: JsonRecord) -> bool:
    """Return whether `accept` or `reject` is the answer itself, and does not just submit an annotation."""
    if record.get("_view_id") in _BINARY_VIEWS or record.get("_is_binary") is True:
        return True
    view = record.get("_view_id") or ""
    return not view.endswith("manual") and all(record.get(field) is None for field in _ANNOTATION_FIELDS)


def _has_unrecognized_annotation(record: JsonRecord) -> bool:
    """Return whether the task looks binary and was not rejected, although its interface is not binary.

    The annotation of such a task is probably in a custom field.
    """
    has_other_view = record.get("_view_id") not in (None, *_BINARY_VIEWS)
    return has_other_view and record.get("answer") != "reject" and _is_binary_task(record)


def _add_binary_answer(collector: SubmissionCollector, record: JsonRecord) -> None:
    """Add `accept` or `reject` as the answer to a question named after the proposed label and spans."""
    question_parts = [format_field(record.get("label"))]
    if _is_binary_task(record):
        for span in parse_nested_cell(record.get("spans")) or ():
            coordinates = "-".join(str(format_field(value)) for value in _extract_coordinates(span))
            question_parts.append(f"{span.get('label', '')} {coordinates}".strip())
    question = " ".join(filter(None, question_parts)) or "answer"
    # A comparison shows its two texts in a random order, and `mapping` gives the button of each text.
    sides_by_button = {
        record[key]: key.removeprefix("mapping.") for key in record if key.startswith("mapping.")
    }
    collector.add_answer(question, "choice", [sides_by_button.get(record["answer"], record["answer"])])


def _add_manual_answers(
    collector: SubmissionCollector, record: JsonRecord, has_varying_options: bool
) -> None:
    """Add the selected options, the typed text and the marked regions of a task."""
    view = record.get("_view_id") or ""
    if record.get("accept") is not None or record.get("options"):
        choices = parse_nested_cell(record.get("accept")) or []
        question = _format_option_set(record) if has_varying_options else "accept"
        collector.add_answer(question, "choice" if choices else "empty", choices)
    if record.get("user_input") is not None:
        collector.add_answer("user_input", "text", [record["user_input"]])
    if view == "choice":  # in this interface, spans only highlight the subject of the question
        return
    spans = parse_nested_cell(record.get("spans") or record.get("audio_spans")) or ()
    if not spans and (view.endswith("manual") or record.get("tokens") or record.get("spans") is not None):
        collector.add_answer("spans", "empty")
    for span in spans:
        if coordinates := _extract_coordinates(span):
            collector.add_answer(
                "spans", "span" if len(coordinates) == 2 else "box", [span.get("label")], coordinates
            )
        else:
            collector.dropped[UNSUPPORTED_REGION_REASON] += 1


def _extract_coordinates(span: JsonRecord) -> tuple[float, ...]:
    """Return (start, end) for a span, (x1, y1, x2, y2) for an axis-aligned box, and () for other regions."""
    if span.get("start") is not None:
        return float(span["start"]), float(span["end"])
    points = span.get("points") or ()
    x_values = {float(point[0]) for point in points}
    y_values = {float(point[1]) for point in points}
    if len(x_values) == len(y_values) == 2:
        return min(x_values), min(y_values), max(x_values), max(y_values)
    if span.get("width") is not None and span.get("type", "rect") == "rect":
        x, y, width, height = (float(span[key]) for key in ("x", "y", "width", "height"))
        return x, y, x + width, y + height
    return ()
