"""Import a doccano export, which has a file for each project member and a line for each example."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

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
from troth.io.importers.submissions import UNSUPPORTED_REGION_REASON, SubmissionCollector
from troth.io.importers.unopened_tasks import find_common_tasks, find_unopened_tasks
from troth.io.options import ReadOptions
from troth.io.readers.base import Sheet
from troth.io.readers.json_parsing import JsonRecord

_QUESTION_FIELDS = ("label", "labels", "cats", "entities", "bbox")
_DATA_FIELDS = ("text", "data", "filename")
# A member who labelled this share of the common examples in the range that they reached opened all of it.
_MIN_COMPLETED_SHARE = 0.75

_LabelsByQuestion = dict[str, list[Any]]
_ExamplesById = dict[str | None, _LabelsByQuestion]  # the contents of one member's file


def is_doccano(sheet: Sheet) -> bool:
    """Return whether the sheet is a file with doccano's fields."""
    names = set(sheet.header)
    if "id" not in names or names.isdisjoint(_DATA_FIELDS) or names.isdisjoint(_QUESTION_FIELDS):
        return False
    if sheet.is_in_memory:
        return False
    if "Comments" in names:  # any other field, even one named `source`, is the example's metadata
        return True
    if sheet.find_column(*CLAIM_SCHEMA.get_column_aliases("source")) is not None:
        return False
    # Older versions wrote no comments. Their JSON is recognized by lists of labels and unique ids.
    if sheet.format not in ("json", "jsonl"):
        return False
    selection = {name: sheet.header.index(name) for name in names & {"id", *_QUESTION_FIELDS}}
    sample = replace(sheet, list_columns=frozenset(selection.values())).read_sample(selection)
    return pl.List in sample.dtypes and sample["id"].is_unique().all()


def read_doccano(sheets: Sequence[Sheet], schema: Schema, options: ReadOptions) -> InputTable:
    """Return the labels as claims, with the name of each file as the source."""
    collector = SubmissionCollector("doccano")
    object_role = schema.required_roles[1]
    object_name = options.get_column_name(object_role) or "id"
    examples_by_member: list[_ExamplesById] = []
    for sheet in sheets:
        id_field = resolve_field_name(object_name, sheet.header, object_role, sheet.name)
        with wrap_structure_errors("doccano examples", sheet.name):
            records = read_records(sheet)
            examples = {
                format_field(record.get(id_field)): _extract_labels(record, sheet) for record in records
            }
            for record in records:
                text = record.get("text", record.get("data"))
                collector.describe_task(record.get(id_field), text=text, file_name=record.get("filename"))
        examples_by_member.append(examples)
        collector.dropped["repeated example"] += len(records) - len(examples)

    # An empty list is a valid answer only to a question that allows any number of labels or regions.
    multi_label_questions = {
        question
        for examples in examples_by_member
        for labels_by_question in examples.values()
        for question, labels in labels_by_question.items()
        if len(labels) > 1 or (labels and isinstance(labels[0], list | dict))
    }
    members = shorten_sheet_names(sheets)
    for sheet, examples, member, opened_ids in zip(
        sheets, examples_by_member, members, _find_opened_examples(examples_by_member), strict=True
    ):
        with wrap_structure_errors("doccano examples", sheet.name):
            for example_id, labels_by_question in examples.items():
                collector.add_submission(member, example_id)
                for question, labels in labels_by_question.items():
                    if labels:
                        for label in labels:
                            _add_label(collector, question, label)
                    elif question in multi_label_questions and example_id in opened_ids:
                        collector.add_answer(question, "empty")
                    else:
                        collector.dropped["example that the member did not label"] += 1
    column_names = ("(the file's name)", object_name, "label")
    return collector.build_table(schema, options, column_names, options.get_column_name(schema.value_role))


def _extract_labels(record: JsonRecord, sheet: Sheet) -> _LabelsByQuestion:
    """Return the list of labels in each question field of `record`."""
    labels_by_question = {}
    for question in _QUESTION_FIELDS:
        if question not in record:
            continue
        labels = parse_nested_cell(record[question]) or []
        if not isinstance(labels, list):
            # In delimited text and workbooks, `#` separates the labels.
            labels = labels.split("#") if sheet.may_have_localized_numbers else [labels]
        labels_by_question[question] = labels
    return labels_by_question


def _find_opened_examples(examples_by_member: list[_ExamplesById]) -> list[set[str | None]]:
    """Return, for each member, the ids of the examples that they are assumed to have opened.

    A file also lists the examples that its member never opened, which look like examples with no label.
    doccano can show the examples in a random order, so those may also lie between the labelled ones.
    """
    task_lists: list[Mapping[str | None, bool]] = [
        {example_id: any(labels_by_question.values()) for example_id, labels_by_question in examples.items()}
        for examples in examples_by_member
    ]
    common_ids = find_common_tasks(task_lists)
    opened_ids_by_member = []
    for tasks in task_lists:
        labelled_ids = {example_id for example_id, is_labelled in tasks.items() if is_labelled}
        reached_ids = tasks.keys() - find_unopened_tasks(tasks, common_ids)
        is_complete = len(labelled_ids & common_ids) >= _MIN_COMPLETED_SHARE * len(reached_ids & common_ids)
        opened_ids_by_member.append(reached_ids if labelled_ids and is_complete else labelled_ids)
    return opened_ids_by_member


def _add_label(collector: SubmissionCollector, question: str, label: Any) -> None:
    """Add a label that is a list [start, end, name], a scalar, or an object that describes a region."""
    if isinstance(label, list):
        collector.add_answer(question, "span", label[2:3], label[:2])
    elif not isinstance(label, dict):
        collector.add_answer(question, "untyped", [label])
    elif "start_offset" in label:
        span = (label["start_offset"], label["end_offset"])
        collector.add_answer(question, "span", [label.get("label")], span)
    elif "width" in label:
        x, y, width, height = (float(label[key]) for key in ("x", "y", "width", "height"))
        collector.add_answer(question, "box", [label.get("label")], (x, y, x + width, y + height))
    else:
        collector.dropped[UNSUPPORTED_REGION_REASON] += 1
