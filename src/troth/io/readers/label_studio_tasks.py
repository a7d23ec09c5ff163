"""Detect Label Studio's nested JSON, which its importer reads unflattened."""

from dataclasses import dataclass
from typing import Any

from troth.io.readers.base import Sheet

_MAX_INSPECTED_RECORDS = 1000  # bounds the cost of detection in a large file of another format


@dataclass(frozen=True, kw_only=True)
class LabelStudioSheet(Sheet):
    """The parsed tasks or annotations of an export. The header is a placeholder: there are no columns."""

    records: list[Any]
    format: str = "label-studio"
    header: tuple[str, ...] = ("id",)


def is_label_studio_export(records: list[Any]) -> bool:
    """Return whether any of the first records is a Label Studio task or annotation."""
    return any(
        isinstance(record, dict) and (_is_label_studio_task(record) or is_label_studio_annotation(record))
        for record in records[:_MAX_INSPECTED_RECORDS]
    )


def _is_label_studio_task(record: dict[str, Any]) -> bool:
    """Return whether `record` has a list of annotations, which older versions call `completions`."""
    annotations = record.get("annotations", record.get("completions"))
    if not isinstance(annotations, list):
        return False
    if not annotations:
        return isinstance(record.get("data"), dict)
    return isinstance(annotations[0], dict) and "result" in annotations[0]


def is_label_studio_annotation(record: dict[str, Any]) -> bool:
    """Return whether `record` is one annotation outside any task, as in Label Studio's storage files."""
    return isinstance(record.get("result"), list) and {"task", "completed_by"} <= record.keys()
