"""Convert Label Studio annotations to pairwise verdicts. The task's data names the two items."""

from collections.abc import Iterable, Sequence

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.io.converters.answer_text import count_answer_characters
from troth.io.importers.converted import ConvertedSheet
from troth.io.importers.label_studio import (
    TASK_DESCRIPTION,
    get_annotations,
    get_annotator,
    get_exclusion_reason,
    read_verdict_tasks,
)
from troth.io.importers.records import resolve_field_name, wrap_structure_errors
from troth.io.importers.verdicts import LEFT_WINS, RIGHT_WINS, VerdictCollector
from troth.io.inference.column_aliases import normalize_column_name
from troth.io.options import ReadOptions
from troth.io.readers.base import Sheet
from troth.io.readers.json_parsing import JsonRecord, flatten_records

_OUTCOME_BY_SELECTION = {"left": LEFT_WINS, "right": RIGHT_WINS, "none": None}  # of the Pairwise tag
_PROMPT_FIELDS = ("prompt", "question_id", "question")  # in order of precedence
# The normalized names of the data fields that hold the left and the right answer.
_ANSWER_FIELD_PAIRS = [
    (stem + left_suffix, stem + right_suffix)
    for stem in ("answer", "response", "output", "completion", "text")
    for left_suffix, right_suffix in ("12", "ab", ("left", "right"))
]


def convert_label_studio_verdicts(sheet: Sheet, options: ReadOptions) -> ConvertedSheet:
    """Return a game for each annotation, from its Pairwise tag or else from its Choices tag."""
    collector = VerdictCollector(sheet, "label-studio")
    with wrap_structure_errors(TASK_DESCRIPTION, sheet.name):
        tasks = read_verdict_tasks(sheet)
        task_data = flatten_records([task.get("data") or {} for task in tasks])
        fields = list(dict.fromkeys(name for data in task_data for name in data))
        left_field, right_field = (
            _find_item_field(sheet, fields, role, options) for role in ("left", "right")
        )
        answer_fields = _find_answer_fields(fields)
        question = _select_question(sheet, tasks, options)
        for task_index, (task, data) in enumerate(zip(tasks, task_data, strict=True)):
            left_length, right_length = (count_answer_characters(data.get(name)) for name in answer_fields)
            for annotation in get_annotations(task):
                if reason := get_exclusion_reason(annotation, options):
                    collector.dropped[reason] += 1
                    continue
                annotator, email = get_annotator(annotation)
                collector.add_game(
                    task_index,
                    items=(data.get(left_field), data.get(right_field)),
                    winner=_extract_winner(annotation.get("result") or (), question),
                    judge=email or annotator,
                    prompt=_get_prompt(task, data),
                    lengths=(left_length, right_length),
                    other_fields=data,
                )
    return collector.build_sheet((left_field, right_field, *answer_fields, *_PROMPT_FIELDS))


def _find_item_field(sheet: Sheet, fields: Sequence[str], role: str, options: ReadOptions) -> str:
    """Return the data field that names the item on the side `role`; raise InputError unless there is one."""
    if name := options.get_column_name(role):
        return resolve_field_name(name, fields, role, sheet.name, "data.")
    aliases = options.schema.get_column_aliases(role)
    candidates = [name for name in fields if normalize_column_name(name) in aliases]
    if len(candidates) != 1:
        raise InputError(
            f"{sheet.name}: set {mark_option('left')} and {mark_option('right')} to the fields of the tasks' "
            f"data that name the two items. The fields are {', '.join(map(quote_value, fields[:20]))}."
        )
    return candidates[0]


def _find_answer_fields(fields: Sequence[str]) -> tuple[str, str]:
    """Return the data fields with the text of the left and the right answer, or empty names."""
    fields_by_name = {normalize_column_name(name): name for name in fields}
    for left_name, right_name in _ANSWER_FIELD_PAIRS:
        if left_name in fields_by_name and right_name in fields_by_name:
            return fields_by_name[left_name], fields_by_name[right_name]
    return "", ""


def _get_prompt(task: JsonRecord, data: JsonRecord) -> object:
    """Return the task's prompt, which other tasks may share, or else the task's id."""
    return next(filter(None, map(data.get, _PROMPT_FIELDS)), task.get("id"))


def _select_question(sheet: Sheet, tasks: Sequence[JsonRecord], options: ReadOptions) -> str:
    """Return the name of the tag with the verdict: the option `winner`, or the only candidate."""
    results = [
        result
        for task in tasks
        for annotation in get_annotations(task)
        for result in annotation.get("result") or ()
    ]
    pairwise_names, choice_names = (
        list(
            dict.fromkeys(
                result.get("from_name") or "" for result in results if key in (result.get("value") or ())
            )
        )
        for key in ("selected", "choices")
    )
    if name := options.get_column_name("winner"):
        return resolve_field_name(name, pairwise_names + choice_names, "winner", sheet.name)
    candidates = pairwise_names or choice_names
    if not candidates:
        raise InputError(f"{sheet.name} has no result of a Pairwise or Choices tag, so it has no verdicts.")
    if len(candidates) > 1:
        raise InputError(
            f"{sheet.name} has several questions: {', '.join(map(quote_value, candidates[:20]))}. "
            f"Choose one, as in {mark_option('winner', candidates[0])}."
        )
    return candidates[0]


def _extract_winner(results: Iterable[JsonRecord], question: str) -> str | None:
    """Return the answer to `question`: an outcome, or the text of the choices. Return None if it has none."""
    for result in results:
        if (result.get("from_name") or "") == question:
            value = result["value"]
            if "selected" in value:
                return _OUTCOME_BY_SELECTION[value["selected"] or "none"]
            return " | ".join(value["choices"]) or None
    return None
