"""Detect the exports that are reshaped into a long table, and name that table's roles in the options.

The generic reader then reads the table, so its options and optional roles work for these exports too.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from troth.core.schema import CLAIM_SCHEMA, VOTE_SCHEMA
from troth.io.importers import llm_benchmarks
from troth.io.importers.converted import Conversion, ConvertedSheet
from troth.io.importers.label_counts import convert_label_counts
from troth.io.importers.label_studio import has_pairwise_results
from troth.io.importers.label_studio_verdicts import convert_label_studio_verdicts
from troth.io.importers.pabulib import convert_pabulib
from troth.io.importers.parallel_lists import convert_parallel_lists
from troth.io.importers.surveys import convert_surveys
from troth.io.importers.verdicts import VERDICT_ROLES
from troth.io.options import ReadOptions
from troth.io.readers.base import Sheet
from troth.io.readers.documents import DocumentSheet
from troth.io.readers.label_studio_tasks import LabelStudioSheet

_BENCHMARK_CONVERTERS: dict[tuple[str, ...], Callable[[Sheet], ConvertedSheet]] = {
    llm_benchmarks.ALPACA_EVAL_COLUMNS: llm_benchmarks.convert_alpaca_eval,
    llm_benchmarks.MT_BENCH_COLUMNS: llm_benchmarks.convert_mt_bench,
    llm_benchmarks.ARENA_HARD_COLUMNS: llm_benchmarks.convert_arena_hard,
}


def convert_exports(sheets: list[Sheet], options: ReadOptions) -> Conversion:
    """Return the converted sheets and the options that read them, or both unchanged if none is an export.

    If any sheet is converted, the others are omitted. The caller reports them as ignored, or raises an error
    if the user named them.
    """
    pabulib_sheets = [
        sheet for sheet in sheets if isinstance(sheet, DocumentSheet) and sheet.format == "pabulib"
    ]
    if pabulib_sheets and options.schema.value_role == "vote":
        return convert_pabulib(pabulib_sheets, options)
    if any(isinstance(sheet, DocumentSheet) for sheet in sheets):
        return sheets, options
    if options.schema.value_role == "winner":
        return _convert_verdict_exports(sheets, options) or (sheets, options)
    conversion = None
    if options.schema.triple_roles in (CLAIM_SCHEMA.triple_roles, VOTE_SCHEMA.triple_roles):
        conversion = convert_surveys(sheets, options)
        if not conversion and options.schema.value_role == "value":
            conversion = convert_label_counts(sheets, options)
        if not conversion and not options.is_matrix:
            conversion = convert_parallel_lists(sheets, options)
    return conversion or (sheets, options)


def _convert_verdict_exports(sheets: Sequence[Sheet], options: ReadOptions) -> Conversion | None:
    converted_sheets: list[Sheet] = [
        converted for sheet in sheets if (converted := _convert_verdict_sheet(sheet, options)) is not None
    ]
    if not converted_sheets:
        return None
    # The converters have applied the options for the items and the winner.
    roles = {role: role for role in VERDICT_ROLES}
    columns = roles | dict(options.columns) | {role: role for role in options.schema.required_roles}
    return converted_sheets, replace(options, columns=columns)


def _convert_verdict_sheet(sheet: Sheet, options: ReadOptions) -> ConvertedSheet | None:
    """Convert `sheet` if it has a format's signature, unless the options name other items or verdicts."""
    if isinstance(sheet, LabelStudioSheet) or has_pairwise_results(sheet):
        return convert_label_studio_verdicts(sheet, options)
    specified_names = {options.get_column_name(role) for role in (*options.schema.required_roles, "loser")}
    for signature, convert_sheet in _BENCHMARK_CONVERTERS.items():
        # Naming one game's winner selects that game alone.
        own_names = {None, "baseline", *signature} - {"g1_winner", "g2_winner"}
        if set(signature) <= set(sheet.header) and specified_names <= own_names:
            return convert_sheet(sheet)
    return None
