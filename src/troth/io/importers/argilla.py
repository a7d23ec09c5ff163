"""Import Argilla records, each with all of its responses, in the nested, flattened or version 1 layout."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from troth.core.schema import Schema
from troth.core.table import InputTable
from troth.io.importers.records import (
    format_field,
    parse_nested_cell,
    read_records,
    resolve_field_name,
    wrap_structure_errors,
)
from troth.io.importers.submissions import SubmissionCollector
from troth.io.options import ReadOptions
from troth.io.readers.base import Sheet
from troth.io.readers.json_parsing import JsonRecord

# The column names that each layout derives from the name of a question.
_FLATTENED_SUFFIX = ".responses"
_NESTED_PREFIX = "responses."
_V1_SUGGESTION_SUFFIX = "-suggestion"
_ID_FIELDS = ("id", "external_id", "_server_id")  # in order of priority


def is_argilla(sheet: Sheet) -> bool:
    """Return whether the header is that of the flattened, the version 1 or the nested layout."""
    names = set(sheet.header)
    if any(name.endswith(f"{_FLATTENED_SUFFIX}.users") for name in names):
        return True
    if "external_id" in names and any(f"{name}{_V1_SUGGESTION_SUFFIX}" in names for name in names):
        return True
    top_level_keys = {name.partition(".")[0] for name in names}
    # The first records may have no responses, and an empty object has no column.
    return "fields" in top_level_keys and ("responses" in top_level_keys or "_server_id" in top_level_keys)


def read_argilla(sheets: Sequence[Sheet], schema: Schema, options: ReadOptions) -> InputTable:
    """Return the submitted responses as claims. A record with no id is identified by its number."""
    object_role = schema.required_roles[1]
    object_name = options.get_column_name(object_role)
    collector = SubmissionCollector("argilla")
    responses = []
    for sheet in sheets:
        records = read_records(sheet, partial(_is_required_column, sheet, object_name))
        fields = list(dict.fromkeys(key for record in records for key in record))
        id_fields: Sequence[str] = _ID_FIELDS
        if object_name:
            id_fields = [resolve_field_name(object_name, fields, object_role, sheet.name, "fields.")]
        for record_number, record in enumerate(records, 1):
            with wrap_structure_errors("an Argilla record", f"{sheet.name}, record {record_number}"):
                record_ids = (format_field(record.get(field)) for field in id_fields)
                task_id = next(filter(None, record_ids), str(record_number))
                responses += [(task_id, *response) for response in _iter_responses(record)]
                collector.describe_task(task_id, text=record.get("fields.text", record.get("text")))

    with wrap_structure_errors("Argilla responses", sheets[0].name):
        ranking_questions = _find_ranking_questions(responses)
        for task_id, question, user_id, value, status in responses:
            if status in ("draft", "discarded"):
                collector.dropped[f"{status} response"] += 1
            elif value is not None:
                collector.add_submission(user_id, task_id)
                if question in ranking_questions:
                    value = [" > ".join(map(str, value))]
                _add_response(collector, question, value)
    value_name = options.get_column_name(schema.value_role) or ""
    requested_question = value_name.removeprefix(_NESTED_PREFIX).removesuffix(_FLATTENED_SUFFIX) or None
    column_names = ("user_id", object_name or "id", "responses")
    return collector.build_table(schema, options, column_names, requested_question)


def _is_required_column(sheet: Sheet, object_name: str | None, name: str) -> bool:
    """Return whether the column `name` can hold responses, or the id or text of the object."""
    has_responses = "responses" in name or f"{name}{_V1_SUGGESTION_SUFFIX}" in sheet.header
    return (
        has_responses
        or name in (*_ID_FIELDS, "text", object_name)
        or (name == "fields" and object_name is not None)
    )


def _iter_responses(record: JsonRecord) -> Iterator[tuple[str, Any, Any, Any]]:
    """Yield (question, user id, value, status) for each response in `record`."""
    for key, cell in record.items():
        if key.endswith(_FLATTENED_SUFFIX) and cell:  # parallel lists of values, users and statuses
            values = parse_nested_cell(cell)
            user_ids = parse_nested_cell(record[f"{key}.users"])
            statuses = parse_nested_cell(record.get(f"{key}.status")) or [None] * len(user_ids)
            for user_id, value, status in zip(user_ids, values, statuses, strict=True):
                yield key.removesuffix(_FLATTENED_SUFFIX), user_id, value, status
        elif key == "responses":  # an object for each user, with a value for each question
            for response in parse_nested_cell(cell) or ():
                for question, answer in (response.get("values") or {}).items():
                    yield question, response["user_id"], answer["value"], response.get("status")
        elif isinstance(elements := parse_nested_cell(cell), list):  # the responses to one question
            question = key.removeprefix(_NESTED_PREFIX)
            for element in elements:
                if isinstance(element, dict) and "user_id" in element:
                    yield question, element["user_id"], element.get("value"), element.get("status")


def _find_ranking_questions(responses: list[tuple[Any, ...]]) -> set[str]:
    """Return the questions whose list values are permutations of one set, unlike multiple choices."""
    orders_by_question: dict[str, set[tuple[str, ...]]] = {}
    for _, question, _, value, _ in responses:
        if isinstance(value, list):
            orders_by_question.setdefault(question, set()).add(tuple(map(str, value)))
    return {
        question
        for question, orders in orders_by_question.items()
        if len(orders) > 1 and len(set(map(frozenset, orders))) == 1
    }


def _add_response(collector: SubmissionCollector, question: str, value: Any) -> None:
    """Add a value that is a scalar, a list of choices, a list of spans or a list of ranked options."""
    if not isinstance(value, list):
        collector.add_answer(question, "untyped", [value])
    elif not value or not isinstance(value[0], dict):
        collector.add_answer(question, "choice" if value else "empty", value)
    elif "start" in value[0]:
        for span in value:
            collector.add_answer(question, "span", [span.get("label")], (span["start"], span["end"]))
    else:
        # An option with no rank is sorted last.
        ranked_options = sorted(value, key=lambda option: int(option.get("rank") or len(value) + 1))
        ranking = " > ".join(str(option["value"]) for option in ranked_options)
        collector.add_answer(question, "choice", [ranking])
