"""Convert the submissions of a labelling tool to claims.

A submission is the work of one annotator on one task. It has answers to one or more questions.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Literal

import polars as pl

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.core.schema import Schema
from troth.core.table import InputTable, RowBatch
from troth.io.converters.numbers import clear_abstentions
from troth.io.converters.timestamps import parse_timestamps
from troth.io.importers.records import build_scalar_columns, format_field
from troth.io.importers.unopened_tasks import UNOPENED_TASK_REASON, find_common_tasks, find_unopened_tasks
from troth.io.inference.column_aliases import normalize_column_name
from troth.io.options import ReadOptions
from troth.io.readers.base import Chunk, validate_cell_sizes

# The last two types are provisional, and are resolved from the other answers to the same question: `untyped`
# is a choice or free text, and `empty` is an answer with no choice, span or box.
AnswerType = Literal["choice", "text", "span", "box", "untyped", "empty"]

NO_CHOICE = "(none)"  # the value of an answer in which no checkbox was selected
# Reasons for dropping rows, as the summary shows them.
EMPTY_ANNOTATION_REASON = "empty annotation"  # not used if it asserts that there are no tags, spans or boxes
UNSUPPORTED_REGION_REASON = "region that is no span or box"

_COORDINATE_ROLES = {"span": ("start", "end"), "box": ("x1", "y1", "x2", "y2")}
_COORDINATE_COLUMNS = ("0", "1", "2", "3")  # a span uses the first two
_NULL_COORDINATES = (None,) * len(_COORDINATE_COLUMNS)
_TYPE_DESCRIPTIONS = {"choice": "choice", "text": "free text", "span": "span", "box": "box"}
_SUBMISSION_DTYPES = {
    **dict.fromkeys(("annotator", "task", "time"), pl.String()),
    "is_ground_truth": pl.Boolean(),
}
# An answer has a row for each of its labels. `submission` is an index into the submissions.
_ANSWER_DTYPES = {
    "submission": pl.Int64(),
    **dict.fromkeys(("item", "question", "type", "label"), pl.String()),
    **dict.fromkeys(_COORDINATE_COLUMNS, pl.Float64()),
}
# The attributes of the text or image that a task shows. `AnnotatedDocument` describes them.
_DOCUMENT_DTYPES = {
    **dict.fromkeys(("text", "file_name"), pl.String()),
    **dict.fromkeys(("width", "height", "relative_extent"), pl.Float64()),
    "image_id": pl.Int64(),
    "is_tokenized": pl.Boolean(),
}
_ANSWER_KEY = ("submission", "item", "question")
_OBJECT_KEY = ("task", "item", "question")
_MAX_LISTED_QUESTIONS = 100  # in the summary


class SubmissionCollector:
    """Collects the submissions and answers of an export, and builds a table of claims from them.

    Parameters
    ----------
    format
        The name of the export format, for the summary.
    omits_empty_answers
        Whether the tool writes no answer at all if the annotator selected no choice and marked no region.

    Attributes
    ----------
    dropped
        The number of records that were skipped, by reason.
    submissions
        A tuple (annotator, task, time, is_ground_truth) for each submission. A ground truth with no annotator
        is a known answer, and no claim.
    """

    def __init__(self, format: str, omits_empty_answers: bool = False) -> None:
        self.format = format
        self.omits_empty_answers = omits_empty_answers
        self.dropped = Counter[str]()
        self.submissions: list[tuple[str | None, str | None, str | None, bool]] = []
        self._answer_rows: list[tuple[Any, ...]] = []
        self._answer_frames: list[pl.DataFrame] = []
        self._attributes_by_task: dict[str | None, dict[str, Any]] = {}

    def describe_task(self, task: Any, **attributes: Any) -> None:
        """Record attributes of the task's text or image, as in _DOCUMENT_DTYPES. The first value is kept."""
        known_attributes = self._attributes_by_task.setdefault(format_field(task), {})
        for name, value in attributes.items():
            if value is not None and not isinstance(value, list | dict):
                known_attributes.setdefault(name, value)

    def add_submission(
        self, annotator: Any, task: Any, time: Any = None, is_ground_truth: bool = False
    ) -> None:
        self.submissions.append(
            (format_field(annotator), format_field(task), format_field(time), is_ground_truth)
        )

    def add_answer(
        self,
        question: str,
        answer_type: AnswerType,
        labels: Sequence[Any] = (),
        coordinates: Sequence[Any] = (),
        item: Any = None,
        submission_index: int | None = None,
    ) -> None:
        """Add an answer to the submission at `submission_index`, which defaults to the last one added.

        `coordinates` are (start, end) for a span and (x1, y1, x2, y2) for a box. `item` distinguishes
        several items that one task shows, such as the images of a gallery.
        """
        if submission_index is None:
            submission_index = len(self.submissions) - 1
        common_fields = (submission_index, format_field(item), format_field(question), answer_type)
        padded_coordinates = (
            (*map(float, coordinates), *_NULL_COORDINATES[len(coordinates) :])
            if coordinates
            else _NULL_COORDINATES
        )
        for label in labels or (None,):
            self._answer_rows.append((*common_fields, format_field(label), *padded_coordinates))

    def add_choices(self, choices: pl.DataFrame, answer_type: AnswerType = "choice") -> None:
        """Add answers in bulk, from the columns `submission`, `question` and `label`."""
        self._answer_frames.append(
            choices.with_columns(pl.col("submission").cast(pl.Int64), type=pl.lit(answer_type))
        )

    def drop_unopened_tasks(self, sort_by_id: bool = False) -> None:
        """Drop the submissions without a span or box that their annotators probably never opened.

        The working order is that of the submissions or, with `sort_by_id`, that of the task ids.
        """
        labelled_indices = {row[0] for row in self._answer_rows if row[-len(_COORDINATE_COLUMNS)] is not None}
        tasks_by_annotator: dict[str | None, dict[str | None, bool]] = {}
        entries = list(enumerate(self.submissions))
        if sort_by_id:
            entries.sort(key=lambda entry: entry[1][1] or "")
        for index, (annotator, task, _, _) in entries:
            tasks = tasks_by_annotator.setdefault(annotator, {})
            tasks[task] = tasks.get(task, False) or index in labelled_indices
        common_tasks = find_common_tasks(list(tasks_by_annotator.values()))
        unopened_tasks = {
            annotator: find_unopened_tasks(tasks, common_tasks)
            for annotator, tasks in tasks_by_annotator.items()
        }
        dropped_indices = {
            index for index, (annotator, task, _, _) in entries if task in unopened_tasks[annotator]
        }
        self._answer_rows = [row for row in self._answer_rows if row[0] not in dropped_indices]
        self.dropped[UNOPENED_TASK_REASON] += len(dropped_indices)

    def build_table(
        self,
        schema: Schema,
        options: ReadOptions,
        column_names: Sequence[str],
        requested_question: str | None,
    ) -> InputTable:
        """Build the table of claims, with the ground-truth submissions as its known answers.

        The object is the task if one question is read, and `task/question` if several are. `column_names`
        are the export's names for the source, the object and the value. If `requested_question` is not None,
        only that question is read.
        """
        source_role, object_role, value_role = schema.triple_roles
        submissions = pl.DataFrame(self.submissions, _SUBMISSION_DTYPES, orient="row")
        # An unparsable time becomes null and is no error: date formats vary even within a column, and times
        # only order duplicates.
        submissions = submissions.with_columns(
            submission=pl.int_range(pl.len()), time=parse_timestamps(submissions["time"], "mdy")
        )
        answer_rows = pl.DataFrame(self._answer_rows, _ANSWER_DTYPES, orient="row")
        answers = _resolve_answer_types(pl.concat([answer_rows, *self._answer_frames], how="diagonal"))
        if requested_question is not None:
            answers = self._select_question(answers, requested_question, value_role)
        answers, answer_type = self._select_answer_type(answers, schema)
        answers = answers.join(submissions, on="submission")
        questions = answers["question"].unique().sort().to_list()
        as_tags = (
            answer_type == "choice"
            and value_role in schema.list_roles
            and (value_role in schema.key_roles or _are_all_multi_label(answers))
        )
        coordinate_roles = _COORDINATE_ROLES.get(answer_type, ())
        if self.omits_empty_answers and (as_tags or coordinate_roles):
            answers = _add_empty_answers(answers, submissions)
            del self.dropped[EMPTY_ANNOTATION_REASON]
        answers = answers.sort("submission", maintain_order=True)
        answers = (
            self._drop_superseded_regions(answers) if coordinate_roles else _merge_labels(answers, as_tags)
        )

        object_key = _OBJECT_KEY if len(questions) > 1 else ("task", "item")
        object_ids = pl.concat_str(*object_key, separator="/", ignore_nulls=True)
        rows = answers.select(
            pl.col("annotator").alias(source_role),
            pl.when(pl.col("task").str.strip_chars() != "").then(object_ids).alias(object_role),
            pl.col("label").alias(value_role),
            *(
                pl.col(name).alias(role)
                for name, role in zip(_COORDINATE_COLUMNS, coordinate_roles, strict=False)
            ),
            "time",
        )
        dropped = {reason: count for reason, count in self.dropped.items() if count}
        is_claim = answers["annotator"].is_not_null() | ~answers["is_ground_truth"]
        task_ids = answers["task"].filter(is_claim)
        chunk = Chunk(
            rows.filter(is_claim), lambda row_index: f"Task {quote_value(task_ids[row_index])}", dropped
        )
        chunk = validate_cell_sizes(chunk)
        if not as_tags:
            chunk = clear_abstentions(chunk, value_role, options.abstain)
        metadata = {
            "format": self.format,
            "columns": dict(zip(schema.triple_roles, column_names, strict=True)),
            "questions": questions[:_MAX_LISTED_QUESTIONS],
        }
        # A classifier of the text can answer the other tasks. An export of boxes or spans must omit them.
        include_unanswered = len(questions) == 1 and not coordinate_roles
        object_rows = rows.rename({object_role: "object", value_role: "value"}).drop(source_role)
        return InputTable(
            [partial(_iter_single_batch, chunk.to_batch())],
            metadata,
            known=_extract_known_answers(object_rows, answers),
            documents=self._build_documents(answers["task"], rows[object_role], include_unanswered),
            roles=tuple(rows.columns),
            list_roles=(value_role,) if as_tags else (),
        )

    def _build_documents(
        self, task_ids: pl.Series, object_ids: pl.Series, include_unanswered: bool
    ) -> pl.DataFrame | None:
        """Return each object with its task's attributes, in the tasks' order, or None if there are none."""
        columns = build_scalar_columns(list(self._attributes_by_task.values()))
        if not columns:
            return None
        if "is_tokenized" in columns:
            columns["is_tokenized"] = columns["is_tokenized"] == "true"
        tasks = pl.DataFrame(columns).cast({name: _DOCUMENT_DTYPES[name] for name in columns}, strict=False)
        tasks = tasks.with_columns(task=pl.Series(list(self._attributes_by_task), dtype=pl.String))
        objects = pl.DataFrame({"task": task_ids, "object": object_ids.str.strip_chars()})
        objects = objects.drop_nulls().unique("object", keep="first", maintain_order=True)
        join_type: Literal["left", "inner"] = "left" if include_unanswered else "inner"
        documents = tasks.join(objects, "task", join_type, maintain_order="left_right")
        return documents.select(pl.coalesce("object", "task"), *columns)

    def _select_question(self, answers: pl.DataFrame, name: str, value_role: str) -> pl.DataFrame:
        """Return the answers to the question `name`, matched exactly or else after normalization."""
        questions = answers["question"].unique().sort().to_list()
        matches = [question for question in questions if question == name] or [
            question
            for question in questions
            if normalize_column_name(question) == normalize_column_name(name)
        ]
        if not matches:
            choices = ", ".join(map(quote_value, questions[:20]))
            raise InputError(
                f"The export has no question {quote_value(name)}. "
                f"{mark_option(value_role)} must be one of {choices}."
            )
        is_selected = pl.col("question").is_in(matches)
        self.dropped["answer to another question"] += answers.filter(~is_selected)["label"].count()
        return answers.filter(is_selected)

    def _select_answer_type(self, answers: pl.DataFrame, schema: Schema) -> tuple[pl.DataFrame, str]:
        """Return the answers of one type, and that type, since a result has only one kind of answer.

        The type used by the most submissions is selected, with free text as the fallback. Choices count
        double, so regions are preferred only if the choices are occasional remarks on them.
        """
        submission_counts = Counter(
            dict(answers.group_by("type").agg(pl.col("submission").n_unique()).rows())
        )
        requires_regions = schema.value_role in schema.key_roles and schema.numeric_roles
        weights = {"choice": 0 if requires_regions else 2 * submission_counts["choice"]}
        for region_type, roles in _COORDINATE_ROLES.items():
            if set(roles) <= set(schema.numeric_roles):
                weights[region_type] = submission_counts[region_type]
        answer_type = max(weights, key=weights.__getitem__) if any(weights.values()) else "text"
        if requires_regions and answer_type == "text":
            raise InputError(
                f"The export has no regions with the coordinates {', '.join(schema.numeric_roles)}."
            )
        other_answers = answers.filter(pl.col("type") != answer_type)
        for other_type, row_count in sorted(other_answers.group_by("type").len().rows()):
            self.dropped[f"{_TYPE_DESCRIPTIONS[other_type]} in another question (name it to read it)"] += (
                row_count
            )
        return answers.filter(type=answer_type), answer_type

    def _drop_superseded_regions(self, answers: pl.DataFrame) -> pl.DataFrame:
        """Return only the regions in each annotator's latest submission for each object."""
        latest_submission = _get_latest_submission().over("annotator", *_OBJECT_KEY)
        latest_answers = answers.filter(pl.col("submission") == latest_submission)
        self.dropped["replaced by a later annotation"] += len(answers) - len(latest_answers)
        return latest_answers


def _get_latest_submission() -> pl.Expr:
    """Return an expression for the index of the latest submission, by time and then by input order."""
    return pl.col("submission").sort_by("time", "submission").last()


def _resolve_answer_types(answers: pl.DataFrame) -> pl.DataFrame:
    """Replace the provisional types `untyped` and `empty`, using the other answers to the same question.

    A question is free text if over half of its labels are distinct and over half have at least three words.
    """
    answer_type = pl.col("type")
    label = pl.col("label")
    if (answers["type"] == "untyped").any():
        has_distinct_labels = label.drop_nulls().n_unique() > label.count() / 2
        has_long_labels = label.str.contains(r"\S\s+\S+\s+\S").mean() > 0.5
        is_free_text = (has_distinct_labels & has_long_labels).over("question")
        inferred_type = pl.when(is_free_text).then(pl.lit("text")).otherwise(pl.lit("choice"))
        answers = answers.with_columns(
            type=pl.when(answer_type == "untyped").then(inferred_type).otherwise(answer_type)
        )
    if not (answers["type"] == "empty").any():
        return answers
    is_empty = answer_type == "empty"
    question_type = answer_type.filter(answer_type != "empty").first().over("question")
    # A question with only empty answers was probably not shown, so it is dropped.
    return answers.filter(question_type.is_not_null()).with_columns(
        type=pl.when(is_empty).then(question_type).otherwise(answer_type),
        label=pl.when(is_empty, question_type == "choice").then(pl.lit(NO_CHOICE)).otherwise(label),
    )


def _are_all_multi_label(answers: pl.DataFrame) -> bool:
    """Return whether every question has at least one answer with several labels."""
    extra_labels = answers.filter(~pl.struct(*_ANSWER_KEY).is_first_distinct())
    return 0 < extra_labels["question"].n_unique() == answers["question"].n_unique()


def _add_empty_answers(answers: pl.DataFrame, submissions: pl.DataFrame) -> pl.DataFrame:
    """Add an empty answer for each item and question that a submission did not answer."""
    items = answers.select("task", "item").unique(maintain_order=True)
    questions = answers.select("question").unique().sort("question")
    expected = submissions.join(items, on="task", how="left", maintain_order="left_right")
    expected = expected.join(questions, how="cross", maintain_order="left_right")
    missing = expected.join(answers, on=_ANSWER_KEY, how="anti", nulls_equal=True, maintain_order="left")
    empty_label = pl.lit(NO_CHOICE if answers["type"][0] == "choice" else None, pl.String)
    return pl.concat([answers, missing.with_columns(label=empty_label)], how="diagonal")


def _merge_labels(answers: pl.DataFrame, as_tags: bool) -> pl.DataFrame:
    """Return one row for each answer, with its sorted labels as a list or as one value like `cat | dog`."""
    if not as_tags and answers.n_unique(_ANSWER_KEY) == len(answers):
        return answers
    label = pl.col("label")
    merged_labels = label.filter(label != NO_CHOICE).sort() if as_tags else label.sort().str.join(" | ")
    return (
        answers.group_by(*_ANSWER_KEY, *_SUBMISSION_DTYPES, maintain_order=True)
        .agg(label=merged_labels, has_label=label.count() > 0)
        .with_columns(label=pl.when("has_label").then(label))
    )


def _extract_known_answers(rows: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame | None:
    """Return the `rows` of each object's latest ground-truth submission, or None if there is none.

    `rows` has the columns `object`, `value`, any coordinates and `time`, and is aligned with `answers`.
    """
    if not answers["is_ground_truth"].any():
        return None
    known = rows.with_columns(answers["submission"]).filter(answers["is_ground_truth"]).drop_nulls("object")
    is_latest = pl.col("submission") == _get_latest_submission().over("object")
    known = known.filter(is_latest).drop("submission", "time")
    # With coordinates, a row of nulls asserts that the object has no region.
    has_coordinates = known.width != 2
    return known if has_coordinates else known.drop_nulls()


def _iter_single_batch(batch: RowBatch) -> Iterator[RowBatch]:
    yield batch
