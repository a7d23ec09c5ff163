"""Reads the claims, determines their kind and encodes the known answers, for any method."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from troth.base.execution import normalize_choice
from troth.core.convergence import StoppingCriteria
from troth.core.errors import InputError, format_retry_commands, mark_option
from troth.core.executor import Executor
from troth.core.formatting import quote_value
from troth.core.id_index import get_indexer
from troth.core.read_summary import ReadSummary
from troth.core.table import InputTable
from troth.io import ReadOptions
from troth.io.options import split_option_list
from troth.truth.claims import Claims, build_claims
from troth.truth.features.claim_text import add_text_role
from troth.truth.fit import ResolveSettings
from troth.truth.kinds.base import Kind
from troth.truth.kinds.coordinate_inference import find_reason_to_ignore_coordinates
from troth.truth.kinds.inference import choose_kind
from troth.truth.kinds.registry import ANY_KIND_SCHEMA, KINDS
from troth.truth.label_spelling import validate_known_labels
from troth.truth.slices.assignment import Slices
from troth.truth.slices.reader import align_slices, build_side_table_options, read_sliced_table
from troth.truth.summary import TaskNotes


class ResolveTask(NamedTuple):
    """An input that is ready to be fitted."""

    claims: Claims
    kind: Kind
    settings: ResolveSettings
    known_values: pl.Series  # one for each of `settings.known.objects`, with the dtype of the answers
    notes: TaskNotes
    export_tables: dict[str, pl.DataFrame]  # what the input says about its documents and labels
    table: InputTable  # the input, which can be read again
    truth: pl.DataFrame | None = None  # the known answers, including those for objects with no claims


def prepare_task(
    data: Any,
    methods: Sequence[str],
    requested_kind: str,
    known: Any,
    stopping: StoppingCriteria,
    exact: bool,
    executor: Executor,
    options: ReadOptions,
    *,
    has_text: bool = False,
    by: Any = None,
    allow_unclaimed_known: bool = False,
) -> ResolveTask:
    """Read `data` as a kind that all `methods` accept. `requested_kind` is a kind's name or "auto".

    If `known` is None, any known answers in the input itself are used. `has_text` adds the role `text`.
    With `allow_unclaimed_known`, the claims may lack every known object, which a classifier may have.
    """
    requested_kind = normalize_choice("kind", requested_kind, ("auto", *KINDS))
    if requested_kind == "auto":
        sliced = read_sliced_table(data, add_text_role(ANY_KIND_SCHEMA, has_text), options, by, executor)
        column_kind, column_reason = _detect_kind_from_columns(sliced.table, methods, options)
    else:
        column_kind = KINDS[requested_kind]
        column_reason = ""
        sliced = read_sliced_table(data, add_text_role(column_kind.schema, has_text), options, by, executor)
    table = sliced.table
    if column_kind is None:
        claims = build_claims(table, executor, exact)
    else:
        claims = column_kind.build_claims(table, executor, exact)
    read_notes: ReadSummary = {} if options.abstain is None else {"abstain": options.abstain}
    claims = replace(claims, read_summary=claims.read_summary | read_notes)

    kind, reason = choose_kind(claims, methods, column_kind)
    if column_kind is None and kind.has_open_values and claims.has_variants:
        claims = kind.build_claims(table, executor, exact)  # spellings were merged across objects
        claims = replace(claims, read_summary=claims.read_summary | read_notes)
    kind.parse_values(claims)  # rejects invalid values before the fit
    if column_reason:
        reason = f"{reason}; {column_reason}" if column_kind is None else column_reason
    notes = TaskNotes(kind=kind.name, kind_reason=reason, exact_values=bool(exact), known=0)
    if sliced.object_slices is not None:
        slices = Slices.from_column(claims.objects, align_slices(sliced.object_slices, claims.objects))
        claims = replace(claims, slices=slices)
        notes["slices"] = slices.count
        if sliced.column_name is not None:
            notes["by"] = sliced.column_name

    described_tables = (
        {"documents": table.documents, "categories": table.categories} if kind.coordinates else {}
    )
    export_tables = {name: frame for name, frame in described_tables.items() if frame is not None}

    truth = (
        table.known
        if known is None
        else kind.read_truth(known, build_side_table_options(options, table.metadata))
    )
    task = ResolveTask(
        claims, kind, ResolveSettings(kind, stopping), pl.Series(), notes, export_tables, table
    )
    if truth is None or truth.is_empty():
        return task
    if allow_unclaimed_known and (get_indexer(claims.objects, truth["object"]) < 0).all():
        notes["known_not_found"] = truth["object"].n_unique()
        return task._replace(truth=truth)
    known_answers, known_values = kind.encode_known_answers(claims, truth)
    if kind.has_labels:
        validate_known_labels(claims, known_answers, kind.measurement_level == "ordinal")
    notes["known"] = len(known_answers)
    notes["known_not_found"] = truth["object"].n_unique() - len(known_answers)
    settings = ResolveSettings(kind, stopping, known_answers)
    return ResolveTask(claims, kind, settings, known_values, notes, export_tables, table, truth)


def coerce_task_to_labels(task: ResolveTask, requested_kind: str, reason: str) -> ResolveTask:
    """Change the kind from open values to labels, if it was detected and not requested.

    A classifier chooses among labels, so the values are labels even if there are too few claims to show it.
    """
    if requested_kind != "auto" or not task.kind.has_open_values:
        return task
    kind = KINDS["labels"]
    notes = task.notes.copy()
    notes["kind"] = kind.name
    notes["kind_reason"] = reason
    return task._replace(kind=kind, settings=replace(task.settings, kind=kind), notes=notes)


def _detect_kind_from_columns(
    table: InputTable, methods: Sequence[str], options: ReadOptions
) -> tuple[Kind | None, str]:
    """Return the kind that the table's columns imply, and the evidence for it.

    If there is none, return None with the reason why any coordinate columns were ignored, or "". Raise
    InputError if columns with the names of coordinates appear to have another meaning.
    """
    ignored_note = ""
    for kind in KINDS.values():
        evidence = kind.detect_from_columns(table)
        if not evidence:
            continue
        # Coordinates that an option names, or that come from a tool's export, have no other meaning.
        are_inferred = any(name in table.metadata.get("columns", ()) for name in kind.coordinates)
        if not are_inferred or any(map(options.get_column_name, kind.coordinates)):
            return kind, evidence
        objection = find_reason_to_ignore_coordinates(table, kind.coordinates, kind.accepts_methods(methods))
        if not objection:
            return kind, evidence
        if kind.accepts_methods(methods):
            names = [table.metadata["columns"][role] for role in kind.coordinates]
            raise InputError(
                f"{table.name}: the columns {', '.join(map(quote_value, names))} have the names of the "
                f"coordinates of {kind.name}, but {objection}. If they are coordinates, set "
                f"{mark_option('kind', kind.name)}."
                + format_retry_commands([{"ignore": ",".join([*split_option_list(options.ignore), *names])}])
            )
        ignored_note = f"{', '.join(kind.coordinates)} are not taken for {kind.name}, as {objection}"
    return None, ignored_note
