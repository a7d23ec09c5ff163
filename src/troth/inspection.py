"""Reads an input as a job would, without fitting, and describes the result for `troth inspect`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from troth.base.execution import open_executor
from troth.bridging.votes import load_votes
from troth.core.convergence import StoppingCriteria
from troth.core.errors import InputError, mark_option
from troth.core.executor import Executor
from troth.core.formatting import quote_value
from troth.core.schema import CLAIM_SCHEMA
from troth.core.table import InputTable
from troth.io import ReadOptions, detect_input_type, read_votes
from troth.io.inference.column_aliases import normalize_column_name
from troth.io.inference.column_roles import find_ignored_columns, find_role_columns
from troth.io.inference.row_sample import RowSample
from troth.io.reader import LONG_TABLE_FORMATS
from troth.io.readers.base import Sheet
from troth.io.readers.dispatch import open_sheets
from troth.pairwise.encoding import build_comparison_network
from troth.pairwise.inputs import COMPARISON_SCHEMA, read_comparisons
from troth.truth.inputs import prepare_task
from troth.truth.kinds.registry import ANY_KIND_SCHEMA, DEFAULT_METHOD

_MAX_LISTED_COLUMNS = 60


@dataclass(frozen=True)
class Inspection:
    """How an input is read."""

    summary: dict[str, Any]  # the job's read summary, with `job`, `totals` and, for claims, the kind
    columns: pl.DataFrame  # `column`, `role` and `values`
    first_rows: pl.DataFrame  # with a column for each role


def inspect_input(
    data: list[str], job: str | None, kind: str, by: str | None, row_count: int, keywords: Mapping[str, Any]
) -> Inspection:
    """Read all of `data` for `job`, or for the first job that accepts it, and raise the errors that it would.

    `keywords` are the read options, and `row_count` is the number of first rows to return. `by` gives the
    slices of `resolve`, and so implies that job.
    """
    if by is not None and job not in (None, "resolve"):
        raise InputError(f"{mark_option('by')} applies only to troth resolve, and not to troth {job}.")
    job = job if by is None else "resolve"
    options = ReadOptions.from_keywords(keywords, ANY_KIND_SCHEMA, COMPARISON_SCHEMA)
    sheets, _ = open_sheets(data, CLAIM_SCHEMA.required_roles, options)
    errors = []
    with open_executor() as executor:
        for candidate_job in [job] if job else _list_likely_jobs(data, sheets[0], kind, options):
            try:
                table, summary = _read_for_job(data, candidate_job, kind, by, options, executor)
            except InputError as error:
                errors.append(error)
                continue
            columns = _build_column_table(
                sheets[0], summary, replace(options, schema=table.schema or CLAIM_SCHEMA)
            )
            return Inspection({"job": candidate_job, **summary}, columns, _read_first_rows(table, row_count))
    raise errors[0]


def _list_likely_jobs(data: list[str], sheet: Sheet, kind: str, options: ReadOptions) -> list[str]:
    """Return the jobs to try. A leaderboard is tried last, unless options or column names show two sides."""
    if kind != "auto":
        return ["resolve"]
    has_two_sides = {"left", "right"} <= find_role_columns(sheet, COMPARISON_SCHEMA, ReadOptions()).keys()
    has_claim_options = options.is_matrix or any(map(options.get_column_name, CLAIM_SCHEMA.required_roles))
    has_comparison_options = not options.columns.keys().isdisjoint(COMPARISON_SCHEMA.all_roles)
    if has_comparison_options:
        return ["leaderboard"]
    job = "rank" if detect_input_type(data, options) == "votes" else "resolve"
    if has_claim_options:
        return [job]
    return ["leaderboard", job] if has_two_sides else [job, "leaderboard"]


def _read_for_job(
    data: list[str], job: str, kind: str, by: str | None, options: ReadOptions, executor: Executor
) -> tuple[InputTable, dict[str, Any]]:
    """Return the input's table, and the summary of encoding all of it."""
    if job == "leaderboard":
        table = read_comparisons(data, options)
        comparisons = build_comparison_network(table, executor)
        totals = {"item": len(comparisons.item_ids), "judge": len(comparisons.judge_ids)}
        return table, {**comparisons.read_summary, "totals": totals}
    if job == "rank":
        votes = load_votes(data, executor, options)
        totals = {"voter": len(votes.voter_ids), "item": len(votes.item_ids)}
        return read_votes(data, options), {**votes.read_summary, "totals": totals}
    task = prepare_task(
        data, [DEFAULT_METHOD], kind, None, StoppingCriteria(), False, executor, options, by=by
    )
    claims = task.claims
    totals = {"claim": claims.n_claims, "source": len(claims.sources), "object": len(claims.objects)}
    if claims.slices is not None:
        totals["slice"] = claims.slices.count
    return task.table, {**claims.read_summary, **task.notes, "totals": totals}


def _read_first_rows(table: InputTable, row_count: int) -> pl.DataFrame:
    """Return the first rows under their roles. `time` is omitted, since it is an internal sort key."""
    frames = []
    for batch in (batch for part in table.parts for batch in part()):
        frames.append(
            batch.rows.select(role for role in table.roles if role in batch.rows and role != "time")
        )
        if sum(map(len, frames)) >= row_count:
            break
    return pl.concat(frames, how="diagonal_relaxed").head(row_count)


def _explain_ignored_column(sheet: Sheet, name: str, summary: Mapping[str, Any], options: ReadOptions) -> str:
    """Return why the column `name` is not read."""
    if sheet.find_column(name) in find_ignored_columns(sheet, replace(options, where=None)):
        return "listed in --ignore"
    if sheet.find_column(name) in find_ignored_columns(sheet, options):
        return "--where tests it"
    if summary["format"] == "wide":
        return "it holds no answers"
    for role in options.schema.all_roles:
        if normalize_column_name(name) in options.schema.get_column_aliases(role):
            if role in summary.get("columns", {}):
                return f"the {role} is {quote_value(summary['columns'][role])}"
            return f"not used as the {role}"
    return "its name is not a role's"


def _build_column_table(sheet: Sheet, summary: Mapping[str, Any], options: ReadOptions) -> pl.DataFrame:
    """Return the role and the first values of each column, or why it is not read.

    The columns are those of `sheet`, followed by any that the summary names and `sheet` lacks.
    """
    roles_by_name: dict[str, str] = {}
    matrix_role = None
    for role, description in summary.get("columns", {}).items():
        if summary["format"] == "wide" and description.endswith((" column)", " columns)")):
            matrix_role = f"one {role}"
            continue
        names = [description] if description in sheet.header else description.split(",")
        roles_by_name |= {"" if name == "(row label)" else name: role for name in names}
    for name in summary.get("ignored_columns", ()):
        roles_by_name[name] = f"not read: {_explain_ignored_column(sheet, name, summary, options)}"

    header = sheet.header[:_MAX_LISTED_COLUMNS]
    sample = (
        RowSample([sheet], range(len(header)), extended=False)
        if summary["format"] in (*LONG_TABLE_FORMATS, "wide")
        else None
    )
    rows = [
        (name, roles_by_name.get(name, matrix_role or "holds the fields below"), sample.format_values(index))
        for index, name in enumerate(header)
        if sample is not None and (name or name in roles_by_name)
    ]
    rows += [
        (name, role, "") for name, role in roles_by_name.items() if sample is None or name not in sheet.header
    ]
    return pl.DataFrame(rows, dict.fromkeys(("column", "role", "values"), pl.String), orient="row")
