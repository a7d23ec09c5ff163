"""Convert a Pabulib file to votes. Its sections META, PROJECTS and VOTES are each a table with a header."""

import csv
import io
from collections import Counter
from collections.abc import Sequence

import polars as pl

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.io.importers.converted import RECORD_INDEX_COLUMN, Conversion, build_converted_sheet
from troth.io.importers.records import wrap_structure_errors
from troth.io.options import ReadOptions
from troth.io.readers.documents import DocumentSheet, read_document_text

_SECTION_NAMES = ("META", "PROJECTS", "VOTES")
_APPROVAL_TYPES = ("approval", "choose-1")
_STRUCTURE = "the sections META (key;value), PROJECTS (project_id) and VOTES (voter_id;vote)"
_COLUMN_NAMES = {"voter": "voter_id", "item": "project_id", "vote": "(vote)", "text": "name"}

_Section = list[dict[str, str]]


def convert_pabulib(sheets: Sequence[DocumentSheet], options: ReadOptions) -> Conversion:
    """Return a row for each project on each ballot: a like, or its points.

    A project that a ballot omits gets no down vote, because a ballot's length or cost is usually limited.
    """
    sheet = sheets[0]
    if len(sheets) > 1:
        raise InputError(f"{sheet.name} and {sheets[1].name} are separate elections. Pass one at a time.")
    with wrap_structure_errors(_STRUCTURE, sheet.name):
        sections = _parse_sections(read_document_text(sheet.file, options))
        vote_type = {row["key"]: row.get("value", "") for row in sections["META"]}.get(
            "vote_type", "approval"
        )
        project_names = {row["project_id"]: row.get("name") for row in sections["PROJECTS"]}
        uses_points = _select_vote_field(sheet, vote_type.lower(), options) == "points"
        dropped = Counter[str]()
        rows = []
        for record_index, ballot in enumerate(sections["VOTES"]):
            projects = _split_list(ballot.get("vote", ""))
            votes = _split_list(ballot.get("points", "")) if uses_points else ["1"] * len(projects)
            location = f"{sheet.name}, voter {quote_value(ballot['voter_id'])}"
            if len(votes) != len(projects):
                raise InputError(
                    f"{location}: `vote` has {len(projects)} elements, and `points` has {len(votes)}."
                )
            dropped["empty ballot"] += not projects
            for project, vote in zip(projects, votes, strict=True):
                if project not in project_names:
                    raise InputError(f"{location}: the project {quote_value(project)} is not in PROJECTS.")
                rows.append((ballot["voter_id"], project, vote, project_names[project], record_index))
    dtypes = {**dict.fromkeys(_COLUMN_NAMES.values(), pl.String), RECORD_INDEX_COLUMN: pl.UInt32}
    dropped["project with no vote"] = len(project_names.keys() - {row[1] for row in rows})
    converted_sheet = build_converted_sheet(
        sheet, "pabulib", pl.DataFrame(rows, dtypes, orient="row"), dropped
    )
    return [converted_sheet], options.merge_keywords(_COLUMN_NAMES)


def _parse_sections(text: str) -> dict[str, _Section]:
    """Return the rows of each section, as dicts with the keys in its header."""
    separator = (
        ";" if ";" in "".join(text.lstrip().split("\n", 2)[:2]) else ","
    )  # as a spreadsheet may save it
    rows_by_section: dict[str, list[list[str]]] = {}
    try:
        for row in csv.reader(io.StringIO(text, newline=""), delimiter=separator):
            cells = [cell.strip() for cell in row]
            if cells and cells[0].upper() in _SECTION_NAMES and not any(cells[1:]):
                section_rows = rows_by_section.setdefault(cells[0].upper(), [])
            elif any(cells):
                section_rows.append(cells)
    except csv.Error as error:
        raise ValueError(text[:100]) from error
    return {
        name: [dict(zip(map(str.lower, header), row, strict=False)) for row in rows]
        for name, (header, *rows) in rows_by_section.items()
    }


def _select_vote_field(sheet: DocumentSheet, vote_type: str, options: ReadOptions) -> str:
    """Return `vote` to read each listed project as a like, or `points` to read its points."""
    field = options.get_column_name("vote") or ("vote" if vote_type in _APPROVAL_TYPES else None)
    if field not in ("vote", "points"):
        points_hint = (
            "" if vote_type == "ordinal" else f", or {mark_option('vote', 'points')} to read its points"
        )
        raise InputError(
            f"{sheet.name} has {quote_value(vote_type)} ballots. Set {mark_option('vote', 'vote')} to read "
            f"each project on a ballot as a like{points_hint}."
        )
    return field


def _split_list(cell: str) -> list[str]:
    return [element.strip() for element in cell.split(",") if element.strip()]
