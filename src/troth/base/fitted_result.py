"""A result that stores its model, so that it can be saved, loaded and applied to new rows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import polars as pl

from troth.base.execution import build_read_options, record_input_files
from troth.base.model import Model
from troth.base.result import Result, Scored, to_directory_path
from troth.core.errors import InputError
from troth.core.formatting import escape_control_characters, quote_value
from troth.core.schema import Schema
from troth.io import ReadOptions
from troth.io.serialization import SavedResult, build_corruption_error, read_saved_result, write_saved_result
from troth.io.writer import StrPath

R = TypeVar("R", bound="FittedResult")

_MODEL_TABLE_PREFIX = "learned."  # distinguishes the model's tables from the result's in a saved directory


class FittedResult(Result):
    model: Model
    _schemas: ClassVar[tuple[Schema, ...]] = ()  # `apply` accepts their roles as keyword arguments

    @record_input_files
    def apply(self, data: Any, **reading: Any) -> Scored:
        """Score new rows with the fitted model, without refitting it.

        Parameters
        ----------
        data : path, table or rows
            As the job's function takes them.
        **reading
            [Read options][read-options]. The defaults are those of the fit.

        Returns
        -------
        Scored
            Its `table` has the new items or answers, and its `summary` says how the rows were read.

        Examples
        --------
        >>> troth.rank("demo/votes.csv").apply("demo/votes.csv").summary["unknown_voters"]
        0
        """
        return self._apply_model(data, self._build_apply_options(reading))

    def _build_apply_options(self, reading: Mapping[str, Any]) -> ReadOptions:
        if reading.get("abstain") is None:
            reading = {**reading, "abstain": self.summary.get("abstain")}
        return build_read_options(reading, *self._schemas)

    def _apply_model(self, data: Any, options: ReadOptions) -> Scored:
        raise NotImplementedError

    @classmethod
    def from_saved(cls, summary: Any, tables: dict[str, pl.DataFrame], model: Model, version: int) -> Self:
        """Rebuild a result that was saved in format `version`, migrating it to the current format."""
        raise NotImplementedError

    def _write_extra_files(self, staging_directory: Path) -> None:
        write_saved_result(self._to_saved_result(), staging_directory)

    def _to_saved_result(self) -> SavedResult:
        model = self.model
        tables = self.tables | {_MODEL_TABLE_PREFIX + name: table for name, table in model.tables.items()}
        array_groups = {**model.rows, "shared": model.shared}
        arrays = {
            f"{group}.{name}": array
            for group, members in array_groups.items()
            for name, array in members.items()
        }
        values = {**model.values, "summary": self.summary, "model": model.tag}
        return SavedResult(self.summary["job"], values, tables, arrays)


def load_result(directory: StrPath, result_classes: Mapping[str, type[R]]) -> R:
    """Load a saved result. `result_classes` maps each acceptable job to its class."""
    path = to_directory_path(directory).expanduser()
    saved = read_saved_result(path)
    if saved.job not in result_classes:
        raise InputError(
            f"{escape_control_characters(path)} holds a result of {quote_value(saved.job)}, "
            f"not of {' or '.join(result_classes)}."
        )
    try:
        return restore_result(saved, result_classes[saved.job])
    except (LookupError, ValueError, TypeError, AttributeError, pl.exceptions.PolarsError) as error:
        raise build_corruption_error(path, f"its files are inconsistent ({str(error)[:200]})") from error


def restore_result(saved: SavedResult, result_class: type[R]) -> R:
    """Split the saved files into the summary, the result's tables and the model."""
    values = dict(saved.values)
    tables = dict(saved.tables)
    summary = values.pop("summary")
    tag = values.pop("model", "")
    if saved.job != summary["job"]:
        raise ValueError("the index and the summary name different jobs")
    model_tables = {
        name.removeprefix(_MODEL_TABLE_PREFIX): tables.pop(name)
        for name in saved.tables
        if name.startswith(_MODEL_TABLE_PREFIX)
    }
    rows: dict[str, dict[str, Any]] = {}
    for key, array in saved.arrays.items():
        group, name = key.split(".", 1)
        rows.setdefault(group, {})[name] = array
    shared = rows.pop("shared", {})
    return result_class.from_saved(
        summary, tables, Model(tag, rows, shared, model_tables, values), saved.version
    )
