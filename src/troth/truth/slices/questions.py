"""Recovers the question of each object from ids of the form `task/question`."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from troth.io.inference.column_aliases import normalize_column_name
from troth.io.inference.composite_keys import SUBKEY_NAMES


def find_questions(objects: pl.Series, question_names: Sequence[str] = ()) -> pl.Series:
    """Return the text after each id's last slash, or the longest of `question_names` with which it ends."""
    questions = objects.str.extract(r"([^/]*)$")
    for name in sorted((name for name in question_names if "/" in name), key=len):
        questions = questions.scatter(objects.str.ends_with(f"/{name}").arg_true(), name)
    return questions


def infer_questions(objects: pl.Series, summary: Mapping[str, Any]) -> pl.Series | None:
    """Return each object's question if the reader split the objects by several that recur, or else None."""
    question_names = summary.get("questions", ())
    split_names = [normalize_column_name(name) for name in summary.get("objects_split_by", ())]
    has_question_column = any(split_names[-1:] == [normalize_column_name(name)] for name in SUBKEY_NAMES)
    if len(question_names) < 2 and not has_question_column:
        return None
    questions = find_questions(objects, question_names)
    # Agreement beyond chance cannot be measured on one object.
    return questions if 1 < questions.n_unique() <= len(objects) / 2 else None
