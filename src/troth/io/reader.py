"""Read an input as a table of a schema: open it, detect its export format or layout, and convert it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any, Literal

from troth.core.errors import InputError, mark_option
from troth.core.schema import CLAIM_SCHEMA, VOTE_SCHEMA, Schema
from troth.core.table import InputTable
from troth.io.importers.converters import convert_exports
from troth.io.importers.registry import is_auxiliary_sheet, is_vote_export, read_export
from troth.io.inference.ambiguity import AmbiguityError, verify_choices
from troth.io.inference.column_aliases import GROUND_TRUTH_ALIASES, normalize_column_name
from troth.io.inference.column_roles import find_role_columns, get_column_index
from troth.io.layouts.long import read_long_table
from troth.io.layouts.wide import read_wide_table
from troth.io.options import ReadOptions, split_option_list
from troth.io.readers.base import Sheet
from troth.io.readers.database import DatabaseSheet
from troth.io.readers.dispatch import open_sheets

# Takes the opened sheets, the options and an earlier result's column names by role. Returns the sheets with
# any derived columns, and options that select those columns.
ColumnDeriver = Callable[[list[Sheet], ReadOptions, Mapping[str, str]], tuple[list[Sheet], ReadOptions]]

# The values of a summary's `format` for which its `columns` are the columns of a long table.
LONG_TABLE_FORMATS = ("csv", "tsv", "parquet", "json", "jsonl", "xlsx", "table", "sqlite", "postgresql")
_DEFAULT_OPTIONS = ReadOptions()
_MAX_LISTED_FILES = 20  # in each list of files in the summary


def read_claims(
    data: Any, options: ReadOptions = _DEFAULT_OPTIONS, previous_summary: Mapping[str, Any] | None = None
) -> InputTable:
    """Read rows of (source, object, value). See `read_table`."""
    return read_table(data, CLAIM_SCHEMA, options, previous_summary)


def read_votes(
    data: Any, options: ReadOptions = _DEFAULT_OPTIONS, previous_summary: Mapping[str, Any] | None = None
) -> InputTable:
    """Read rows of (voter, item, vote). See `read_table`."""
    return read_table(data, VOTE_SCHEMA, options, previous_summary)


def read_table(
    data: Any,
    schema: Schema,
    options: ReadOptions = _DEFAULT_OPTIONS,
    previous_summary: Mapping[str, Any] | None = None,
    derive_columns: ColumnDeriver | None = None,
) -> InputTable:
    """Open `data` as a table with the columns of `schema`. Its rows are read when its parts are called.

    `data` is a path, a directory, a database URL, a list of these, `-` for standard input, or a table or
    rows in memory. `previous_summary` is the summary of an earlier result, whose columns are tried first.
    `derive_columns` lets a job add columns that it computes from others, before the layout is detected.
    """
    previous_summary = previous_summary or {}
    options = replace(options, schema=schema)
    sheets, ignored_names = open_sheets(data, schema.triple_roles, options)
    if (options.table or options.query) and not any(isinstance(sheet, DatabaseSheet) for sheet in sheets):
        raise InputError(f"{mark_option('table')} and {mark_option('query')} apply only to a database.")
    options = _reuse_previous_columns(sheets, schema, options, previous_summary)
    _validate_ignored_names(sheets, options)

    def convert_sheets(chosen_options: ReadOptions) -> tuple[InputTable, list[Sheet]]:
        return _convert_sheets(sheets, chosen_options, previous_summary.get("columns", {}), derive_columns)

    try:
        table, used_sheets = convert_sheets(options)
    except AmbiguityError as error:
        if len(schema.required_roles) == 1:  # the options apply to the claims, and not to their true values
            raise InputError(f"{error.problem}\nRename or remove columns of this table.") from None
        raise verify_choices(error, options, lambda trial: convert_sheets(trial)[0]) from None

    used_names = dict.fromkeys(sheet.name for sheet in used_sheets)
    first_name = used_sheets[0].name
    unused_sheets = [sheet for sheet in sheets if sheet.name not in used_names]
    for sheet in unused_sheets:
        if sheet.is_explicit and not is_auxiliary_sheet(sheet, table.metadata["format"]):
            raise InputError(
                f"{sheet.name} is not of the same kind as {first_name}. Pass one kind of file at a time."
            )
    ignored_names += [sheet.name for sheet in unused_sheets]
    return replace(
        table,
        metadata=_collect_metadata(table, used_sheets, ignored_names),
        name=first_name if len(used_names) == 1 else f"{first_name} or the other files",
        roles=table.roles or schema.triple_roles,
        schema=schema,
    )


def _convert_sheets(
    sheets: list[Sheet],
    options: ReadOptions,
    previous_columns: Mapping[str, str],
    derive_columns: ColumnDeriver | None,
) -> tuple[InputTable, list[Sheet]]:
    """Read `sheets` as an export, or else as a plain table. Also return the sheets that were used."""
    sheets, options = convert_exports(sheets, options)
    if derive_columns is not None:
        sheets, options = derive_columns(sheets, options, previous_columns)
    export = read_export(sheets, options.schema, options)
    if export is None:
        return _read_plain_table(sheets, options.schema, options)
    for name in ("ignore", "where", "split"):
        if split_option_list(getattr(options, name)):
            raise InputError(
                f"{mark_option(name)} does not apply to a {export[0].metadata['format']} export."
            )
    return export


def _validate_ignored_names(sheets: Sequence[Sheet], options: ReadOptions) -> None:
    """Raise InputError if `ignore` lists a column that no sheet has. A matrix's rows may be listed too."""
    for name in split_option_list(options.ignore):
        if not options.is_matrix and not any(sheet.has_columns(name) for sheet in sheets):
            get_column_index(sheets[0], name, "ignore")


def detect_input_type(data: Any, options: ReadOptions = _DEFAULT_OPTIONS) -> Literal["claims", "votes"]:
    """Detect from the column options, or else from the headers, whether `data` holds claims or votes.

    The default is claims.
    """
    if options.source or options.object or options.value:
        return "claims"
    if options.voter or options.item or options.vote:
        return "votes"
    sheets, _ = open_sheets(data, CLAIM_SCHEMA.required_roles, options)
    return "votes" if any(_contains_votes(sheet, options) for sheet in sheets) else "claims"


def _contains_votes(sheet: Sheet, options: ReadOptions) -> bool:
    """Return whether `sheet` is a vote export, has a vote or voter column, or fits only the vote schema."""

    def has_required_roles(schema: Schema) -> bool:
        return find_role_columns(sheet, schema, options).keys() >= set(schema.required_roles)

    if is_vote_export(sheet) or sheet.find_column("vote", "voter", "voter id") is not None:
        return True
    fits_claims = has_required_roles(CLAIM_SCHEMA)
    fits_votes = has_required_roles(VOTE_SCHEMA)
    return fits_votes and not fits_claims


def _reuse_previous_columns(
    sheets: Sequence[Sheet], schema: Schema, options: ReadOptions, previous_summary: Mapping[str, Any]
) -> ReadOptions:
    """Add to `options` the columns from which an earlier result was read, if `sheets` have them.

    The required roles are reused together, and only if the caller specified none of them. An optional role
    is reused if the caller did not specify it and every sheet has its column.
    """
    previous_columns = previous_summary.get("columns")
    was_long_table = previous_summary.get("format") in LONG_TABLE_FORMATS
    if not was_long_table or not isinstance(previous_columns, Mapping) or options.is_matrix:
        return options
    if not options.no_header and not any(map(options.get_column_name, schema.required_roles)):
        names_by_role = {role: str(previous_columns.get(role)) for role in schema.required_roles}
        names = names_by_role.values()
        split_names = ",".join(names).split(",")  # a composite key lists its columns with commas
        if any(sheet.has_columns(*names) or sheet.has_columns(*split_names) for sheet in sheets):
            options = options.merge_keywords(names_by_role)
    for role in previous_columns.keys() & schema.optional_roles:
        column_name = previous_columns[role]
        if options.get_column_name(role) is None and all(sheet.has_columns(column_name) for sheet in sheets):
            options = options.merge_keywords({role: column_name})
    return options


def _collect_metadata(
    table: InputTable, used_sheets: list[Sheet], ignored_names: list[str]
) -> dict[str, Any]:
    """Merge the inferred settings and the lists of files for the summary, and omit the values that are None.

    The table's settings take precedence over the sheets', and an earlier sheet's over a later one's.
    """
    metadata = {key: value for sheet in reversed(used_sheets) for key, value in sheet.metadata.items()}
    metadata |= table.metadata
    doubt_counts = Counter(reason for sheet in used_sheets for reason in sheet.metadata.get("doubts", ()))
    metadata["doubts"] = dict(doubt_counts) or None
    if not used_sheets[0].is_in_memory:
        used_names = list(dict.fromkeys(sheet.name for sheet in used_sheets))
        metadata["files"] = len(used_names)
        metadata["files_read"] = [PurePath(name).name for name in used_names[:_MAX_LISTED_FILES]]
    if ignored_names:
        metadata["ignored_files"] = len(ignored_names)
        metadata["files_ignored"] = ignored_names[:_MAX_LISTED_FILES]
    return {key: value for key, value in metadata.items() if value is not None}


def _read_plain_table(
    sheets: list[Sheet], schema: Schema, options: ReadOptions
) -> tuple[InputTable, list[Sheet]]:
    """Read sheets that are no known export as a matrix or a long table. Also return the sheets used."""
    if options.is_matrix:
        return read_wide_table(sheets, schema, options), sheets
    if options.header_rows is not None:
        raise InputError(f"{mark_option('header_rows')} applies only to a matrix.")
    sheets = _filter_data_sheets(sheets, schema, options)
    return read_long_table(sheets, schema, options), sheets


def _filter_data_sheets(sheets: list[Sheet], schema: Schema, options: ReadOptions) -> list[Sheet]:
    """Drop the side tables found in a directory, such as ground truth, and its tables of the other schema.

    Explicit sheets always stay. So does a shard that lacks only one column, so that it raises an error
    later and its rows are not silently lost.
    """
    if len(sheets) == 1 or options.no_header:
        return sheets
    roles = schema.triple_roles
    specified_names = [name for role in roles if (name := options.get_column_name(role))]

    def find_default_roles(sheet: Sheet) -> set[str]:
        return find_role_columns(sheet, schema, _DEFAULT_OPTIONS).keys() & roles

    def is_shard(sheet: Sheet) -> bool:
        is_recognized = sheet.find_column(*specified_names) is not None or len(find_default_roles(sheet)) > 1
        return is_recognized and len(sheet.header) > 2

    def is_ground_truth(sheet: Sheet) -> bool:
        return normalize_column_name(PurePath(sheet.name).stem) in GROUND_TRUTH_ALIASES

    candidates = [sheet for sheet in sheets if sheet.is_explicit or is_shard(sheet)]
    source_role = roles[0]
    has_source_column = any(source_role in find_default_roles(sheet) for sheet in sheets)
    if not has_source_column and not options.get_column_name(source_role):
        # Each file may then be one source, unless its name says that it is the ground truth.
        candidates = [
            sheet for sheet in candidates or sheets if sheet.is_explicit or not is_ground_truth(sheet)
        ]

    expects_votes = "vote" in roles
    matching_sheets = [
        sheet
        for sheet in candidates
        if sheet.is_explicit or _contains_votes(sheet, _DEFAULT_OPTIONS) == expects_votes
    ]
    if any(sheet.has_columns(*roles) for sheet in matching_sheets):
        return matching_sheets
    return candidates or sheets
