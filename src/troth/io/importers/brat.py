"""Import brat's standoff format: a directory for each annotator, with `.txt` and `.ann` for each document."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from troth.core.errors import InputError
from troth.core.formatting import quote_value
from troth.core.schema import Schema
from troth.core.table import InputTable
from troth.io.importers.annotator_paths import PATH_SOURCE_NAME, split_document_paths
from troth.io.importers.records import wrap_structure_errors
from troth.io.importers.submissions import SubmissionCollector
from troth.io.options import ReadOptions
from troth.io.readers.documents import DocumentSheet, read_document_text

_QUESTION = "span"
_LINE_STRUCTURE = "an id, a tab, and an annotation such as `ORG 0 4`"
# The annotations that are no spans, by the first character of their id.
_OTHER_ANNOTATIONS = {
    **dict.fromkeys("R*", "relation between regions"),
    **dict.fromkeys("AMN#", "answer about a region"),
    "E": "event",
}
_WHITESPACE_PATTERN = re.compile(r"\s")

_Fragments = Sequence[tuple[int, int]]  # the (start, end) offsets of one annotation


def read_brat(sheets: Sequence[DocumentSheet], schema: Schema, options: ReadOptions) -> InputTable:
    """Return the text-bound annotations as claims. Raise InputError if an offset does not match its text."""
    collector = SubmissionCollector("brat")
    pairs = split_document_paths(sheets, options)
    texts = _read_texts(sheets, [document for _, document in pairs], options)
    for sheet, (annotator, document) in zip(sheets, pairs, strict=True):
        text = texts.get(document)
        collector.add_submission(annotator, document)
        collector.describe_task(document, text=text)
        span_count = 0
        for line_number, line in enumerate(read_document_text(sheet.file, options).split("\n"), 1):
            if line.strip():
                location = f"{sheet.name}, line {line_number}"
                with wrap_structure_errors(_LINE_STRUCTURE, location):
                    span_count += _add_annotation(collector, line.lstrip().rstrip("\r"), text, location)
        if not span_count:
            collector.add_answer(_QUESTION, "span")
    collector.drop_unopened_tasks(sort_by_id=True)
    return collector.build_table(schema, options, (PATH_SOURCE_NAME, "(the file's name)", "type"), None)


def _read_texts(
    sheets: Sequence[DocumentSheet], documents: Sequence[str], options: ReadOptions
) -> dict[str, str]:
    """Return the text of each of `documents` that has one. Raise InputError if two copies differ."""
    first_texts: dict[str, tuple[str, str]] = {}  # the name of the first file and its text, by document
    for sheet, document in zip(sheets, documents, strict=True):
        text = _read_annotated_text(sheet, options)
        if text is not None:
            first_name, first_text = first_texts.setdefault(document, (sheet.name, text))
            if text.rstrip() != first_text.rstrip():
                raise InputError(
                    f"The texts of {first_name} and {sheet.name} differ, perhaps only in their line endings, "
                    "so their offsets cannot be compared."
                )
    return {document: text for document, (_, text) in first_texts.items()}


def _read_annotated_text(sheet: DocumentSheet, options: ReadOptions) -> str | None:
    """Return the text in the `.txt` file beside `sheet`, or None if there is none."""
    text_path = PurePath(sheet.name).with_suffix(".txt")
    text_file = sheet.companion_files.get(text_path)
    content = sheet.file.content
    if (
        text_file is None
        and sheet.is_explicit
        and isinstance(content, Path)
        and content.with_suffix(".txt").is_file()
    ):
        text_file = replace(
            sheet.file, name=str(text_path), content=content.with_suffix(".txt"), archive_members=()
        )
    return None if text_file is None else read_document_text(text_file, options)


def _add_annotation(collector: SubmissionCollector, line: str, text: str | None, location: str) -> int:
    """Add a span for each fragment of a line such as `T1<tab>LOC 0 5;16 23<tab>text`. Return their number."""
    if not line.startswith("T"):
        collector.dropped[_OTHER_ANNOTATIONS[line[0]]] += 1
        return 0
    annotation, _, quoted_text = line.split("\t", 1)[1].partition("\t")
    label, offsets = annotation.split(" ", 1)
    fragments = [(int(start), int(end)) for start, end in map(str.split, offsets.split(";"))]
    if text is not None and quoted_text and (cause := _diagnose_offsets(text, fragments, quoted_text)):
        raise InputError(
            f"{location}: the offsets {quote_value(offsets)} select "
            f"{quote_value(_join_fragments(text, fragments))}, but the annotation quotes "
            f"{quote_value(quoted_text)}. {cause}"
        )
    for fragment in fragments:
        collector.add_answer(_QUESTION, "span", [label], fragment)
    return len(fragments)


def _diagnose_offsets(text: str, fragments: _Fragments, quoted_text: str) -> str | None:
    """Return the reason why `fragments` do not select `quoted_text` from `text`, or None if they do."""
    quoted_text = _WHITESPACE_PATTERN.sub(" ", quoted_text)
    selected_text = _join_fragments(text, fragments)
    if selected_text == quoted_text:
        return None
    for encoding, unit_size, unit in (("utf-16-le", 2, "UTF-16 code units"), ("utf-8", 1, "UTF-8 bytes")):
        encoded_text = text.encode(encoding)
        pieces = (encoded_text[start * unit_size : end * unit_size] for start, end in fragments)
        decoded_text = " ".join(piece.decode(encoding, "replace") for piece in pieces)
        if _WHITESPACE_PATTERN.sub(" ", decoded_text) == quoted_text:
            return f"The offsets count {unit}. Convert them to characters (Unicode code points)."
    lf_text = text.replace("\r\n", "\n")
    for original_text, cause in (
        (lf_text, "The offsets assume LF line endings, but the .txt file has CRLF. Convert it to LF."),
        (
            lf_text.replace("\n", "\r\n"),
            "The offsets assume CRLF line endings, but the .txt file has LF. Convert it to CRLF.",
        ),
        ("\ufeff" + text, "The offsets count a byte-order mark. Subtract 1 from each."),
    ):
        if _join_fragments(original_text, fragments) == quoted_text:
            return cause
    if selected_text.split() == quoted_text.split():  # tools and editors trim or collapse whitespace
        return None
    return "The .txt file may have been edited after it was annotated."


def _join_fragments(text: str, fragments: _Fragments) -> str:
    """Return the `fragments` of `text` joined by spaces, with a space for each whitespace character."""
    return _WHITESPACE_PATTERN.sub(" ", " ".join(text[start:end] for start, end in fragments))
