"""Detect which tool exported an input, and dispatch to the importer for that tool."""

from collections.abc import Sequence
from dataclasses import replace

from troth.core.errors import InputError, mark_option
from troth.core.schema import CLAIM_SCHEMA, VOTE_SCHEMA, Schema
from troth.core.table import InputTable
from troth.io.importers.argilla import is_argilla, read_argilla
from troth.io.importers.brat import read_brat
from troth.io.importers.coco import read_coco
from troth.io.importers.community_notes import (
    is_community_notes,
    read_community_notes,
    validate_ratings_exist,
)
from troth.io.importers.conll import read_conll
from troth.io.importers.doccano import is_doccano, read_doccano
from troth.io.importers.label_studio import is_label_studio, read_label_studio
from troth.io.importers.mturk import is_mturk, read_mturk
from troth.io.importers.polis import is_polis, read_polis
from troth.io.importers.prodigy import is_prodigy, read_prodigy
from troth.io.importers.sagemaker import read_sagemaker
from troth.io.importers.toloka import is_toloka, read_toloka
from troth.io.importers.yolo import read_yolo
from troth.io.importers.zooniverse import is_zooniverse, read_zooniverse
from troth.io.options import ReadOptions
from troth.io.readers.base import Sheet
from troth.io.readers.derived_columns import FILE_COLUMN
from troth.io.readers.documents import DocumentSheet
from troth.io.readers.label_studio_tasks import LabelStudioSheet

# For each tool: the detector, the importer, and the columns in which its export names the annotator.
_LABELLING_TOOLS = (
    (is_label_studio, read_label_studio, ("annotator",)),
    (is_prodigy, read_prodigy, ("_annotator_id", "_session_id")),
    (is_doccano, read_doccano, ()),
    (is_argilla, read_argilla, ("user_id",)),
    (is_zooniverse, read_zooniverse, ("user_name", "user_id", "user_ip")),
)
_DOCUMENT_IMPORTERS = {
    "brat": read_brat,
    "coco": read_coco,
    "conll": read_conll,
    "sagemaker": read_sagemaker,
    "yolo": read_yolo,
}
# The roles for which no option can choose a field.
_FIXED_ROLES_BY_FORMAT = {
    **dict.fromkeys(("brat", "conll", "yolo"), CLAIM_SCHEMA.triple_roles),
    "coco": ("value",),
    "sagemaker": ("object",),
}
# The answer fields of Prodigy's built-in recipes. Any other field was added by a custom recipe.
_PRODIGY_ANSWER_FIELDS = {"accept", "spans", "answer", "user_input"}


def is_vote_export(sheet: Sheet) -> bool:
    return is_community_notes(sheet) or is_polis(sheet) or sheet.format == "pabulib"


def is_auxiliary_sheet(sheet: Sheet, format: str) -> bool:
    """Return whether an unused sheet is a normal part of an export in `format`."""
    if format == "community-notes":  # the user enrollment and note request files
        return sheet.find_column("participantId", "tweetId") is not None
    return format == "polis"


def read_export(
    sheets: list[Sheet], schema: Schema, options: ReadOptions
) -> tuple[InputTable, list[Sheet]] | None:
    """Return the imported table and the sheets that it uses, or None if the input is not a known export."""
    if document_sheets := [sheet for sheet in sheets if isinstance(sheet, DocumentSheet)]:
        return _read_documents(document_sheets, sheets, schema, options), [*document_sheets]
    roles = schema.triple_roles
    if roles not in (CLAIM_SCHEMA.triple_roles, VOTE_SCHEMA.triple_roles):
        return None
    for is_tool_export, read_tool_export, annotator_columns in _LABELLING_TOOLS:
        tool_sheets = [
            sheet
            for sheet in sheets
            if is_tool_export(sheet)
            and not _requires_long_or_wide_reader(sheet, schema, options, annotator_columns)
        ]
        # If the file name is the annotator, a single file has only one source and nothing to compare.
        min_sheet_count = 1 if annotator_columns else 2
        if len(tool_sheets) >= min_sheet_count:
            return read_tool_export(tool_sheets, schema, options), tool_sheets

    # Options for all three roles request the generic reader. The exception is Polis's own `vote` column,
    # whose sign convention still applies.
    has_explicit_roles = all(map(options.get_column_name, roles))
    has_custom_vote_column = has_explicit_roles and str(options.get_column_name("vote")).lower() != "vote"
    has_polis_sheet = any(map(is_polis, sheets))
    if has_polis_sheet and roles == VOTE_SCHEMA.triple_roles and not has_custom_vote_column:
        return read_polis(sheets, options)
    # The generic matrix reader would expose `xid`, the participants' external identities.
    if has_polis_sheet and options.is_matrix:
        raise InputError(
            "The input is a Polis export of votes. Use troth rank, which needs no options for it."
        )
    if not has_explicit_roles and any(map(is_community_notes, sheets)):
        if roles == CLAIM_SCHEMA.triple_roles:
            raise InputError("The input contains Community Notes ratings, which are votes. Use troth rank.")
        return read_community_notes(sheets, options.rating_details)
    if not has_explicit_roles and roles == VOTE_SCHEMA.triple_roles:
        validate_ratings_exist(sheets)
    if mturk_sheets := [sheet for sheet in sheets if is_mturk(sheet)]:
        return read_mturk(mturk_sheets, schema, options), mturk_sheets
    if toloka_sheets := [sheet for sheet in sheets if is_toloka(sheet)]:
        return read_toloka(toloka_sheets, schema, options), toloka_sheets
    return None


def _read_documents(
    document_sheets: list[DocumentSheet], all_sheets: Sequence[Sheet], schema: Schema, options: ReadOptions
) -> InputTable:
    """Import annotation files as claims, or as true parts if `schema` has no source."""
    name = document_sheets[0].name
    format = document_sheets[0].format
    if format == "pabulib":
        raise InputError(f"{name} contains Pabulib ballots, which are votes. Use troth rank.")
    if schema.value_role != "value" or "object" not in schema.required_roles:
        raise InputError(f"{name} contains annotations in the format {format}. Use troth resolve.")
    for sheet in all_sheets:
        if all(
            sheet.find_column(*schema.get_column_aliases(role)) is not None for role in ("source", "object")
        ):
            raise InputError(
                f"The input has both {format} files and the table {sheet.name}. Pass one of them."
            )
    if "source" not in schema.required_roles:
        schema = replace(schema, required_roles=("source", *schema.required_roles))
        options = replace(options, source=FILE_COLUMN if format == "coco" else None)
    for role in _FIXED_ROLES_BY_FORMAT[format]:
        if options.get_column_name(role) not in (None, FILE_COLUMN, "category_id"):
            raise InputError(
                f"{mark_option(role)} does not apply to {name}, whose format {format} defines it."
            )
    return _DOCUMENT_IMPORTERS[format](document_sheets, schema, options)


def _requires_long_or_wide_reader(
    sheet: Sheet, schema: Schema, options: ReadOptions, annotator_columns: Sequence[str]
) -> bool:
    """Return whether `options` ask something of a tabular export that its importer does not support.

    That is a matrix layout, another source column, a composite object, or a custom field of Prodigy's.
    """
    if isinstance(sheet, LabelStudioSheet):
        return False
    source_name, object_name, value_name = map(options.get_column_name, schema.triple_roles)
    if options.is_matrix or source_name not in (None, *annotator_columns) or "," in (object_name or ""):
        return True
    return is_prodigy(sheet) and value_name in set(sheet.header) - _PRODIGY_ANSWER_FIELDS
