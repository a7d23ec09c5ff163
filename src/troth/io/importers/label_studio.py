"""Import Label Studio exports: a JSON list of tasks, a file for each task or annotation, or a flat table.

A task has annotations, and an annotation has results, each of which answers a question or marks a region.
A flat table (CSV, TSV or JSON-MIN) has a row for each annotation, and is first converted to tasks.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from pathlib import PurePath
from typing import Any

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.core.schema import CLAIM_SCHEMA, Schema
from troth.core.table import InputTable
from troth.io.importers.records import (
    format_field,
    parse_nested_cell,
    read_records,
    resolve_field_name,
    shorten_sheet_names,
    wrap_structure_errors,
)
from troth.io.importers.rotated_boxes import compute_rotated_bounds
from troth.io.importers.submissions import (
    EMPTY_ANNOTATION_REASON,
    UNSUPPORTED_REGION_REASON,
    AnswerType,
    SubmissionCollector,
)
from troth.io.inference.column_aliases import normalize_column_name
from troth.io.options import ReadOptions
from troth.io.readers.base import Sheet
from troth.io.readers.documents import IMAGE_SUFFIXES
from troth.io.readers.json_parsing import JsonRecord
from troth.io.readers.label_studio_tasks import LabelStudioSheet, is_label_studio_annotation

TASK_DESCRIPTION = "a Label Studio task"  # for error messages
# The values of `last_action` that supersede an earlier rejection.
_POST_REJECTION_ACTIONS = ("updated", "accepted", "fixed_and_accepted", "deleted_review")
# The parts of task data that differ between exports: an upload's random prefix and a URL's signature.
_VOLATILE_TEXT_PATTERN = re.compile(r"/data/upload/\d+/[0-9a-f]{8}-|\?[^\s\"]*[Ss]ig[^\s\"]*")

# The keys in the value of a result.
_UNTYPED_KEY = "untyped"  # replaces `choices` or `text` for a flat table, which does not distinguish them
# A result with any other key belongs to a region, and not to the whole task.
_ANSWER_KEYS = frozenset(
    {_UNTYPED_KEY, "choices", "taxonomy", "rating", "number", "selected", "datetime", "text"}
)
_ANSWER_TYPES_BY_KEY: dict[str, AnswerType] = {"text": "text", _UNTYPED_KEY: "untyped"}  # others are choices
_BOX_KEYS = ("x", "y", "width", "height")
_REGION_KEY_SETS = ({"start", "end"}, {"x", "y"}, {"points"}, {"rle"}, {"sequence"})  # any one set suffices

# The columns of a flat table that are neither task data nor answers.
_METADATA_COLUMNS = {
    *("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"),
    *("agreement", "history", "reviews", "was_cancelled", "ground_truth", "updated_by"),
}


def is_label_studio(sheet: Sheet) -> bool:
    return isinstance(sheet, LabelStudioSheet) or _is_flat_export(sheet)


def _is_flat_export(sheet: Sheet) -> bool:
    names = set(sheet.header)
    has_times = "lead_time" in names or {"created_at", "updated_at"} <= names
    return {"id", "annotator", "annotation_id"} <= names and has_times


def has_pairwise_results(sheet: Sheet) -> bool:
    """Return whether `sheet` is a flat export with a column for a Pairwise tag."""
    return _is_flat_export(sheet) and bool(_find_pairwise_columns(map(_parse_flat_row, read_records(sheet))))


def _find_pairwise_columns(rows: Iterable[JsonRecord]) -> list[str]:
    names = (
        name
        for row in rows
        for name, cell in row.items()
        if _is_list_of(dict, cell) and "selected" in cell[0]
    )
    return list(dict.fromkeys(names))


def read_verdict_tasks(sheet: Sheet) -> list[JsonRecord]:
    """Return the tasks of a JSON export, or of a flat export with its Pairwise tags as the questions."""
    if isinstance(sheet, LabelStudioSheet):
        return _read_tasks(sheet)
    rows = [_parse_flat_row(record) for record in read_records(sheet)]
    questions = _find_pairwise_columns(rows)
    return [_build_task(row, questions, set()) for row in rows]


def read_label_studio(sheets: Sequence[Sheet], schema: Schema, options: ReadOptions) -> InputTable:
    """Return the annotations as claims. The source is the annotator's email address, or else their id."""
    object_role = schema.required_roles[1]
    flat_sheets = [sheet for sheet in sheets if not isinstance(sheet, LabelStudioSheet)]
    with wrap_structure_errors(TASK_DESCRIPTION, sheets[0].name):
        converted_tasks = iter(_convert_flat_exports(flat_sheets, schema, options) if flat_sheets else ())
        tasks_by_sheet = [
            _read_tasks(sheet) if isinstance(sheet, LabelStudioSheet) else next(converted_tasks)
            for sheet in sheets
        ]
        id_field = options.get_column_name(object_role)
        if id_field in (None, "id"):
            _require_consistent_task_ids(sheets, tasks_by_sheet, object_role)
            if id_field is None:
                tasks_by_sheet = _unify_task_ids(tasks_by_sheet)
        else:
            data_fields = dict.fromkeys(
                key for tasks in tasks_by_sheet for task in tasks for key in task.get("data") or ()
            )
            id_field = resolve_field_name(
                id_field, ["id", *data_fields], object_role, sheets[0].name, "data."
            )
        has_several_instances = _are_from_separate_instances(sheets, tasks_by_sheet, id_field)

    collector = SubmissionCollector("label-studio", omits_empty_answers=True)
    emails_by_annotator: dict[str | None, Any] = {}
    for sheet, tasks, file_name in zip(sheets, tasks_by_sheet, shorten_sheet_names(sheets), strict=True):
        for task_number, task in enumerate(tasks, 1):
            with wrap_structure_errors(TASK_DESCRIPTION, f"{sheet.name}, task {task_number}"):
                task_id = _get_task_id(task, id_field, strip_volatile=has_several_instances)
                _describe_task(collector, task_id, task)
                for annotation in get_annotations(task):
                    annotator, email = get_annotator(annotation)
                    if has_several_instances and annotator is not None and "@" not in annotator:
                        annotator = f"{file_name}/{annotator}"
                    if email and annotator is not None:
                        emails_by_annotator[annotator] = email
                    _add_annotation(collector, annotation, email or annotator, task_id, options)
    # One export can identify an annotator by id alone in some annotations, and also by email in others.
    if emails_by_annotator:
        collector.submissions = [
            (emails_by_annotator.get(annotator, annotator), task_id, time, is_ground_truth)
            for annotator, task_id, time, is_ground_truth in collector.submissions
        ]
    column_names = ("annotator" if flat_sheets else "completed_by", id_field or "id", "result")
    return collector.build_table(schema, options, column_names, options.get_column_name(schema.value_role))


# Tasks and annotations


def _read_tasks(sheet: LabelStudioSheet) -> list[JsonRecord]:
    """Return the sheet's records as tasks. A bare annotation is wrapped in the task to which it refers."""

    def wrap_annotation(annotation: JsonRecord) -> JsonRecord:
        task = annotation["task"]
        return {**(task if isinstance(task, dict) else {"id": task}), "annotations": [annotation]}

    return [
        wrap_annotation(record) if is_label_studio_annotation(record) else record for record in sheet.records
    ]


def get_annotations(task: JsonRecord) -> list[JsonRecord]:
    """Return the task's annotations, which older versions call completions."""
    return task.get("annotations", task.get("completions")) or []


def _get_task_id(task: JsonRecord, id_field: str | None, strip_volatile: bool) -> str | None:
    """Return the task's own id, or the value of the data field `id_field`."""
    value = task.get("id") if id_field in (None, "id") else (task.get("data") or {}).get(id_field)
    return _format_stable_text(value) if strip_volatile else format_field(value)


def _format_stable_text(value: Any) -> str | None:
    """Return task data as text, without the parts that differ between exports."""
    text = format_field(value)
    return None if text is None else _VOLATILE_TEXT_PATTERN.sub("", text)


def get_annotator(annotation: JsonRecord) -> tuple[str | None, str | None]:
    """Return the annotator's id and email address. Either may be None."""
    annotator = annotation.get("completed_by")
    if isinstance(annotator, dict):
        return format_field(annotator.get("id")), format_field(annotator.get("email"))
    return format_field(annotator), None


def _describe_task(collector: SubmissionCollector, task_id: str | None, task: JsonRecord) -> None:
    """Record the task's text, or its image's name and size.

    The export does not say which data field a tag shows. The text is the field that contains a span's text at
    its offsets, or else the field `text`. The image is the field `image`. A single field may be either.
    """
    texts = {name: cell for name, cell in (task.get("data") or {}).items() if isinstance(cell, str)}
    for result in (
        result for annotation in get_annotations(task) for result in annotation.get("result") or ()
    ):
        value = result.get("value") or {}
        if isinstance(value.get("text"), str) and (span := _extract_span(value)):
            start, end = map(int, span)
            matches = (text for text in texts.values() if text[start:end] == value["text"])
            collector.describe_task(task_id, text=next(matches, None))
        elif all(key in value for key in _BOX_KEYS) and result.get("item_index") is None:
            width, height = (
                result.get(key) or value.get(key) for key in ("original_width", "original_height")
            )
            collector.describe_task(
                task_id, width=width, height=height, relative_extent=None if width else 100
            )
    only_value = next(iter(texts.values())) if len(texts) == 1 else ""
    is_image = PurePath(only_value).suffix.lower() in IMAGE_SUFFIXES
    is_text = " " in only_value and not is_image and not only_value.startswith(("/", "http"))
    image = only_value if is_image else texts.get("image", "")
    collector.describe_task(
        task_id,
        text=only_value if is_text else texts.get("text"),
        file_name=_format_stable_text(image) if image and not image.startswith("data:") else None,
    )


def _add_annotation(
    collector: SubmissionCollector,
    annotation: JsonRecord,
    annotator: str | None,
    task_id: str | None,
    options: ReadOptions,
) -> None:
    """Add the annotation as a submission, unless it was skipped or rejected."""
    if reason := get_exclusion_reason(annotation, options):
        collector.dropped[reason] += 1
    else:
        time = annotation.get("updated_at") or annotation.get("created_at")
        collector.add_submission(annotator, task_id, time, annotation.get("ground_truth") is True)
        _add_results(collector, annotation.get("result") or [])


def get_exclusion_reason(annotation: JsonRecord, options: ReadOptions) -> str | None:
    """Return the reason for which the annotation is not read, as the summary shows it, or None."""
    if annotation.get("was_cancelled") is True or annotation.get("skipped") is True:
        return "skipped annotation"
    return "rejected annotation" if _is_rejected(annotation) and not options.keep_rejected else None


def _is_rejected(annotation: JsonRecord) -> bool:
    """Return whether the annotation is rejected, according to its last action or else its latest review."""
    last_action = annotation.get("last_action")
    if last_action in ("rejected", *_POST_REJECTION_ACTIONS):
        return bool(last_action == "rejected")
    if not annotation.get("reviews"):
        return False
    reviews = sorted(
        annotation["reviews"], key=lambda review: (review.get("created_at") or "", int(review.get("id") or 0))
    )
    return reviews[-1].get("accepted") is False


def _require_consistent_task_ids(
    sheets: Sequence[Sheet], tasks_by_sheet: list[list[JsonRecord]], object_role: str
) -> None:
    """Raise InputError if most of the task ids that occur in several files have different data in them.

    Each Label Studio instance numbers its tasks from 1, so equal ids need not be equal tasks.
    """
    if len(sheets) < 2:
        return
    first_occurrences: dict[str | None, tuple[str, JsonRecord]] = {}
    match_counts = Counter[bool]()
    for sheet, tasks in zip(sheets, tasks_by_sheet, strict=True):
        for task in tasks:
            data = task.get("data") or {}
            task_id = format_field(task.get("id"))
            first_sheet_name, first_data = first_occurrences.setdefault(task_id, (sheet.name, data))
            if first_sheet_name != sheet.name:
                has_equal_data = all(
                    _format_stable_text(data[key]) == _format_stable_text(first_data[key])
                    for key in data.keys() & first_data.keys()
                )
                match_counts[has_equal_data] += 1
        if match_counts[False] > match_counts[True]:
            raise InputError(
                f"{sheet.name} and an earlier file assign the same ids to different tasks. "
                f"Set {mark_option(object_role)} to a data field that identifies each task."
            )


def _unify_task_ids(tasks_by_sheet: list[list[JsonRecord]]) -> list[list[JsonRecord]]:
    """Give tasks that have equal data in different projects the smallest of their ids.

    An instance numbers tasks across its projects, so a project for each annotator gives each copy of a task
    another id. Equal tasks within one project stay separate, and are matched in the order of their ids. A
    task that does not name its project belongs to that of its file.
    """
    ids_by_data: dict[str | None, dict[Any, set[str]]] = {}
    for sheet_index, tasks in enumerate(tasks_by_sheet):
        for task in tasks:
            if task.get("data") and task.get("id") is not None:
                data_key = _format_stable_text(sorted(task["data"].items()))
                project = task.get("project") or sheet_index
                ids_by_data.setdefault(data_key, {}).setdefault(project, set()).add(
                    str(format_field(task["id"]))
                )

    def get_sort_key(task_id: str) -> tuple[int, str]:
        return len(task_id), task_id

    unified_ids: dict[str | None, str] = {}
    for ids_by_project in ids_by_data.values():
        for copies in zip_longest(*(sorted(ids, key=get_sort_key) for ids in ids_by_project.values())):
            copy_ids = list(filter(None, copies))
            unified_ids |= dict.fromkeys(copy_ids, min(copy_ids, key=get_sort_key))
    return [
        [task | {"id": unified_ids.get(format_field(task.get("id")), task.get("id"))} for task in tasks]
        for tasks in tasks_by_sheet
    ]


def _are_from_separate_instances(
    sheets: Sequence[Sheet], tasks_by_sheet: list[list[JsonRecord]], id_field: str | None
) -> bool:
    """Return whether the files come from different Label Studio instances, which each number users from 1.

    For a task and an annotator that occur in two files, exports of one instance have an annotation in common,
    and exports of two instances do not. The majority of such pairs decides.
    """
    if len(sheets) < 2:
        return False
    # Each dict maps (task id, annotator id) to a set of annotation identities.
    previous_identities: dict[tuple[Any, ...], set[Any]] = {}
    match_counts = Counter[bool]()
    for sheet, tasks in zip(sheets, tasks_by_sheet, strict=True):
        if (
            isinstance(sheet, LabelStudioSheet)
            and len(tasks) == 1
            and is_label_studio_annotation(sheet.records[0])
        ):
            continue  # a storage directory has a file for each annotation
        identities: dict[tuple[Any, ...], set[Any]] = {}
        for task in tasks:
            for annotation in get_annotations(task):
                key = (_get_task_id(task, id_field, strip_volatile=True), get_annotator(annotation)[0])
                identities.setdefault(key, set()).add(_get_annotation_identity(annotation))
        common_keys = identities.keys() & previous_identities.keys()
        match_counts.update(bool(identities[key] & previous_identities[key]) for key in common_keys)
        previous_identities |= identities
    return match_counts[False] > match_counts[True]


def _get_annotation_identity(annotation: JsonRecord) -> tuple[str | None, ...]:
    """Return the fields that do not change when an annotation is edited."""
    return format_field(annotation.get("id")), format_field(annotation.get("created_at"))


# Results


def _add_results(collector: SubmissionCollector, results: list[JsonRecord]) -> None:
    """Add an annotation's task-level answers, spans and boxes, and count its other results as dropped."""
    # The key is created even for a count of 0, which fixes its position in the summary.
    collector.dropped[EMPTY_ANNOTATION_REASON] += 0 if results else 1
    # All results for one region have its id. An unlabelled rectangle may have its labels in a second result.
    region_ids = set()
    labelled_region_ids = set()
    for result in results:
        if not _ANSWER_KEYS.issuperset(result.get("value") or ()) and result.get("id") is not None:
            region_ids.add(result["id"])
            if _get_region_labels(result["value"]):
                labelled_region_ids.add(result["id"])
    for result in results:
        question = result.get("from_name") or ""
        value = result.get("value")
        item = result.get("item_index")
        if not value:
            collector.dropped["relation between regions"] += 1
        elif _ANSWER_KEYS.issuperset(value) and result.get("id") not in region_ids:
            key = min(value)
            choices = value[key] if isinstance(value[key], list) else [value[key]]
            # A choice in a taxonomy is a list: the path from the root.
            labels = [" > ".join(choice) if isinstance(choice, list) else choice for choice in choices]
            answer_type = _ANSWER_TYPES_BY_KEY.get(key, "choice") if labels else "empty"
            collector.add_answer(question, answer_type, labels, (), item)
        # A `text` that is not a list is the text that a span covers, and is no answer.
        elif any(key != "text" or isinstance(value[key], list) for key in _ANSWER_KEYS & value.keys()):
            collector.dropped["answer about a region"] += 1
        elif coordinates := _extract_span(value) or _compute_bounding_box(result, value):
            region_labels = _get_region_labels(value)
            if region_labels or result.get("id") not in labelled_region_ids:
                answer_type = "span" if len(coordinates) == 2 else "box"
                collector.add_answer(question, answer_type, region_labels, coordinates, item)
        else:
            collector.dropped[UNSUPPORTED_REGION_REASON] += 1


def _get_region_labels(value: JsonRecord) -> Sequence[Any]:
    """Return a region's labels. Their key is the tag's type, such as `labels` or `timeserieslabels`."""
    return next((labels for key, labels in value.items() if key.endswith("labels") and labels), ())


def _extract_span(value: JsonRecord) -> tuple[float, ...]:
    """Return the numeric (start, end) of a result's value, or () if it has none."""
    if "startOffset" in value:  # `start` then identifies an HTML element or a paragraph
        value = value.get("globalOffsets") or {}
    try:
        return float(value["start"]), float(value["end"])
    except (KeyError, ValueError, TypeError):  # a range in a time series has dates, for example
        return ()


def _compute_bounding_box(result: JsonRecord, value: JsonRecord) -> tuple[float, ...]:
    """Return the axis-aligned bounding box (x1, y1, x2, y2) of a rectangle, or () if the value is not one.

    Label Studio stores percentages of the image size, and a rotation in degrees about the top left corner.
    The result is in pixels, or in percentages if the image size is missing.
    """
    if not all(key in value for key in _BOX_KEYS):
        return ()
    x_scale, y_scale = (
        float(result.get(key) or value.get(key) or 100) / 100 for key in ("original_width", "original_height")
    )
    x = float(value["x"]) * x_scale
    y = float(value["y"]) * y_scale
    width = float(value["width"]) * x_scale
    height = float(value["height"]) * y_scale
    return compute_rotated_bounds(x, y, width, height, float(value.get("rotation") or 0), pivot_share=0)


# Flat tables


def _convert_flat_exports(
    sheets: Sequence[Sheet], schema: Schema, options: ReadOptions
) -> list[list[JsonRecord]]:
    """Return, for each sheet, a task for each row.

    A flat table does not distinguish task data from answers. The question columns are inferred unless
    `options` names one, and InputError is raised if none is found.
    """
    value_role = schema.value_role
    rows_by_sheet = [[_parse_flat_row(record) for record in read_records(sheet)] for sheet in sheets]
    annotated_rows = [row for rows in rows_by_sheet for row in rows if format_field(row.get("annotator"))]
    columns = list(
        dict.fromkeys(key for row in annotated_rows for key in row if key not in _METADATA_COLUMNS)
    )
    value_name = options.get_column_name(value_role)
    if value_name is not None:
        questions = [resolve_field_name(value_name, columns, value_role, sheets[0].name)]
    else:
        id_column = options.get_column_name(schema.required_roles[1]) or "id"
        questions = _infer_question_columns(sheets, rows_by_sheet, columns, id_column)
    if not questions:
        raise InputError(
            f"{sheets[0].name}: cannot infer which columns are answers. "
            f"Set {mark_option(value_role)} to one of {', '.join(map(quote_value, columns[:20]))}."
        )
    # A list of strings has an element for each region or image, which only the full JSON identifies.
    per_region_questions = {
        question
        for question in questions
        if any(_is_list_of(str, row.get(question)) for row in annotated_rows)
    }
    return [[_build_task(row, questions, per_region_questions) for row in rows] for rows in rows_by_sheet]


def _parse_flat_row(record: JsonRecord) -> JsonRecord:
    """Return the non-empty cells of `record` with nested values parsed."""
    row = {}
    for name, cell in record.items():
        question, _, answer_key = name.rpartition(".")
        # `read_records` flattens {"topic": {"choices": [...]}} to `topic.choices`, which is undone here.
        if question and answer_key in _ANSWER_KEYS and isinstance(cell, list):
            row[question] = {answer_key: cell}
        elif cell is not None and cell != "":
            row[name] = parse_nested_cell(cell)
    return row


def _infer_question_columns(
    sheets: Sequence[Sheet], rows_by_sheet: list[list[JsonRecord]], columns: list[str], id_column: str
) -> list[str]:
    """Return those of `columns` that hold answers.

    Task data is constant within a task, so a column that varies within a task is a question. So is a column
    whose cells have the structure of a result.
    """
    rows_by_sheet = [[row for row in rows if "annotator" in row] for rows in rows_by_sheet]
    all_rows = [row for rows in rows_by_sheet for row in rows]
    questions = {name for row in all_rows for name, cell in row.items() if _is_result_cell(cell)}
    for sheet, rows in zip(sheets, rows_by_sheet, strict=True):
        questions |= _find_varying_columns(rows, columns, "id")
        if sheet.format != "json":
            continue
        # JSON-MIN writes the data, `id`, the answers and `annotator` in that order. If the data has an `id`
        # of its own, that key comes first, and the order shows nothing.
        for keys in {tuple(row) for row in rows if "id" in row}:
            if keys[0] != "id":
                questions.update(keys[keys.index("id") + 1 : keys.index("annotator")])
    if not questions:
        # Each file may hold one annotator's work, so tasks are compared across the files.
        questions = _find_varying_columns(all_rows, columns, id_column)
        if questions >= set(columns):  # even the data varies, so the files have different tasks
            return []
    if not questions:
        # All annotators agree. Use the columns that have an alias of the value and repeat across tasks.
        value_aliases = CLAIM_SCHEMA.get_column_aliases("value")
        task_count = len({row.get("id") for row in all_rows})
        questions = {
            name
            for name in columns
            if normalize_column_name(name) in value_aliases
            and len({format_field(row.get(name)) for row in all_rows}) < task_count
        }
    return [name for name in columns if name in questions]


def _find_varying_columns(rows: list[JsonRecord], columns: list[str], id_column: str) -> set[str]:
    """Return the columns that differ between two rows with the same `id_column`, ignoring volatile text."""
    varying_columns = set[str]()
    first_rows_by_task = dict[str | None, JsonRecord]()
    for row in rows:
        first_row = first_rows_by_task.setdefault(_format_stable_text(row.get(id_column)), row)
        for name in columns:
            if (
                name not in varying_columns
                and row.get(name) != first_row.get(name)
                and _format_stable_text(row.get(name)) != _format_stable_text(first_row.get(name))
            ):
                varying_columns.add(name)
    return varying_columns


def _is_result_cell(cell: Any) -> bool:
    """Return whether a cell has the structure of a result's value, such as a rating or a region."""
    if _is_list_of(dict, cell):
        keys = cell[0].keys()
        is_answer = bool(keys) and keys <= _ANSWER_KEYS - {"text"}
        return is_answer or any(region_keys <= keys for region_keys in _REGION_KEY_SETS)
    return isinstance(cell, dict) and cell.keys() == {"choices"}


def _is_list_of(element_type: type, cell: Any) -> bool:
    """Return whether `cell` is a non-empty list whose first element has `element_type`."""
    return isinstance(cell, list) and bool(cell) and isinstance(cell[0], element_type)


def _build_task(row: JsonRecord, questions: list[str], per_region_questions: set[str]) -> JsonRecord:
    """Convert a row of a flat table to a task, which has one annotation if the row has an annotator."""
    results = []
    for question in questions:
        if question not in row:
            continue
        for value in row[question] if isinstance(row[question], list) else [row[question]]:
            if question in per_region_questions:
                # The extra key makes `_add_results` count the value as an answer about a region.
                value = {"choices": [value], "region": None}
            elif not isinstance(value, dict):
                value = {_UNTYPED_KEY: value}
            results.append({"from_name": question, "value": value})
    annotation = {"id": row.get("annotation_id"), "completed_by": row.get("annotator"), "result": results}
    annotation |= {key: row[key] for key in ("created_at", "updated_at", "reviews") if key in row}
    data = {
        name: cell for name, cell in row.items() if name not in _METADATA_COLUMNS and name not in questions
    }
    return {"id": row.get("id"), "data": data, "annotations": [annotation] if "annotator" in row else []}
