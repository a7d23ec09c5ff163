"""Import the worker responses of SageMaker Ground Truth, which have a directory for each data object.

The path of a response is `JOB/annotations/worker-response/iteration-N/INDEX/TIME.json`, where INDEX is the
zero-based line of the object in the job's input manifest.
"""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from troth.core.schema import Schema
from troth.core.table import InputTable
from troth.io.importers.records import resolve_field_name, wrap_structure_errors
from troth.io.importers.submissions import UNSUPPORTED_REGION_REASON, SubmissionCollector
from troth.io.options import ReadOptions
from troth.io.readers.documents import DocumentSheet, read_json_document
from troth.io.readers.json_parsing import JsonRecord, flatten_records

_UNSUPPORTED_REGION_KEYS = {"labeledImage", "polygons", "polylines", "keypoints", "instances"}


def read_sagemaker(sheets: Sequence[DocumentSheet], schema: Schema, options: ReadOptions) -> InputTable:
    """Return the responses as claims, with each element of the worker's form as a question."""
    collector = SubmissionCollector("sagemaker")
    source_field = options.source or "workerId"
    for sheet, object_id in zip(sheets, _name_objects(sheets), strict=True):
        document = read_json_document(sheet.file, options)
        with wrap_structure_errors("a list of `answers` with `workerId` and `answerContent`", sheet.name):
            for answer in document["answers"]:
                (fields,) = flatten_records([answer])
                annotator = fields[resolve_field_name(source_field, list(fields), "source", sheet.name)]
                collector.add_submission(annotator, object_id, answer.get("submissionTime"))
                for question, value in answer["answerContent"].items():
                    _add_form_value(collector, object_id, question, value)
    question = options.value and options.value.removeprefix("answerContent.").removesuffix(".label")
    return collector.build_table(
        schema, options, (source_field, "(the directory)", "answerContent"), question
    )


def _name_objects(sheets: Sequence[DocumentSheet]) -> list[str]:
    """Return each file's directory, preceded by the higher directories that differ, such as the iteration."""
    paths = [PurePath(sheet.name).parent.parts for sheet in sheets]
    common_parts = set(paths[0][:-1]).intersection(*(parts[:-1] for parts in paths))
    if len(set(paths)) == 1:  # the files were copied into one directory, or there is only one object
        is_original_layout = "worker-response" in paths[0]
        return [paths[0][-1] if is_original_layout else PurePath(sheet.name).stem for sheet in sheets]
    return [
        "/".join([*(part for part in parts[:-1] if part not in common_parts), *parts[-1:]]) for parts in paths
    ]


def _add_form_value(collector: SubmissionCollector, object_id: str, question: str, value: Any) -> None:
    """Add the output of one Crowd HTML element."""
    if isinstance(value, list):
        collector.add_answer(question, "choice" if value else "empty", value)
    elif not isinstance(value, dict):
        collector.add_answer(question, "untyped", [value])
    elif "boundingBoxes" in value:
        _add_boxes(collector, object_id, question, value)
    elif "entities" in value:
        for entity in value["entities"]:
            collector.add_answer(
                question, "span", [entity.get("label")], (entity["startOffset"], entity["endOffset"])
            )
        if not value["entities"]:
            collector.add_answer(question, "span")
    elif not _UNSUPPORTED_REGION_KEYS.isdisjoint(value):
        collector.dropped[UNSUPPORTED_REGION_REASON] += 1
    elif "label" in value:
        collector.add_answer(question, "choice", [value["label"]])
    elif "labels" in value:
        _add_form_value(collector, object_id, question, value["labels"])
    elif all(isinstance(is_checked, bool) for is_checked in value.values()):  # checkboxes or radio buttons
        _add_form_value(
            collector, object_id, question, [name for name, is_checked in value.items() if is_checked]
        )
    else:
        for name, nested_value in value.items():
            _add_form_value(collector, object_id, f"{question}.{name}", nested_value)


def _add_boxes(collector: SubmissionCollector, object_id: str, question: str, value: JsonRecord) -> None:
    image = value.get("inputImageProperties") or {}
    collector.describe_task(object_id, width=image.get("width"), height=image.get("height"))
    for box in value["boundingBoxes"]:
        x, y, width, height = (float(box[key]) for key in ("left", "top", "width", "height"))
        collector.add_answer(question, "box", [box.get("label")], (x, y, x + width, y + height))
    if not value["boundingBoxes"]:
        collector.add_answer(question, "box")
