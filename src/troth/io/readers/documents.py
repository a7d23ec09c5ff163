"""Detect the annotation formats whose files are not tables. Their importers parse the files.

Some of these formats are collections in which a file, such as an empty one, means nothing by itself. So
detection takes all the files of an input.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

from troth.core.errors import InputError
from troth.io.manifest import record_file_read
from troth.io.options import ReadOptions
from troth.io.readers.base import Chunk, ColumnSelection, Sheet
from troth.io.readers.encoding import decode_utf8, detect_text_format
from troth.io.readers.file_discovery import is_project_file
from troth.io.readers.files import InputFile, read_bounded_stream
from troth.io.readers.json_parsing import parse_json_document

# A tag of the schemes IOB1, IOB2, BIOES and BILOU, or `?` from an annotator who did not see the sentence.
CONLL_TAG_PATTERN = re.compile(r"[O?]|[BIESLU](-\S+)?")
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
YOLO_CLASS_FILE_NAMES = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml")
# The first line of an export's configuration file. Without it, directories are read as annotators.
MERGED_EXPORT_HEADER = "# Merged by troth. Subdirectories are part of the object ids.\n"

_SIGNATURE_BYTES = 2**16  # the start of a file that is searched for a signature
_CONLL_SIGNATURE_LINES = 30
_CONLL_SUFFIXES = (".conll", ".conllu", ".bio", ".iob", ".iob2")
_TEXT_SUFFIXES = (
    "",
    ".txt",
    ".tsv",
    ".json",
    ".pb",
    *_CONLL_SUFFIXES,
)  # of the files that may have a signature
_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl", ".xlsx")
_PABULIB_START = re.compile(r'\s*"?META"?[;,]*\s*\n\s*"?key"?\s*[;,]', re.IGNORECASE)
_JSON_LINES_BOUNDARY = re.compile(r"\}\s*\n\{")
# A class index, and then the box's centre and size as shares of the image's size.
_YOLO_LINE_START = re.compile(r"\s*\d+(\.0)?([ \t]+-?[01](\.\d*)?(e-\d+)?|[ \t]+\d(\.\d*)?e-\d+){4}\s")
_YOLO_LIST_FILE_NAMES = ("train.txt", "val.txt", "valid.txt", "test.txt")  # these list the paths of images


@dataclass(frozen=True, kw_only=True)
class DocumentSheet(Sheet):
    """A file of annotations in `format`. The header is a placeholder: there are no columns."""

    file: InputFile
    companion_files: Mapping[PurePath, InputFile] = field(
        repr=False
    )  # texts, images and class names, by path
    header: tuple[str, ...] = ("id",)

    def iter_chunks(self, selection: ColumnSelection) -> Iterator[Chunk]:
        raise InputError(f"{self.name} is in the format {self.format}, and cannot be read as a table here.")


def open_documents(files: Sequence[InputFile], options: ReadOptions) -> tuple[list[Sheet], list[InputFile]]:
    """Return a sheet for each of `files` in an annotation format, and the files that are no part of it."""
    if options.is_matrix or options.no_header or options.sheet:
        return [], list(files)
    format, annotation_files = _detect_annotation_files(files)
    if not annotation_files:
        return [], list(files)
    for file in annotation_files:
        if isinstance(file.content, Path):
            record_file_read(file.content)
    annotation_names = {file.name for file in annotation_files}
    other_files = [file for file in files if file.name not in annotation_names]
    companions = {PurePath(file.name): file for file in other_files if _is_companion(file, format)}
    sheets: list[Sheet] = [
        DocumentSheet(
            name=file.name, format=format, is_explicit=file.is_explicit, file=file, companion_files=companions
        )
        for file in annotation_files
    ]
    return sheets, [file for file in other_files if PurePath(file.name) not in companions]


def may_be_alternative_table(file: InputFile) -> bool:
    """Return whether a file beside annotation files must be opened, to check that it is not the input."""
    return file.is_explicit or _get_suffix(file) in _TABLE_SUFFIXES


def read_document_text(file: InputFile, options: ReadOptions) -> str:
    """Return the text of `file`, without a byte-order mark."""
    content = file.read_bytes("Split it into several files.")
    if options.encoding is None and content.isascii() and b"\0" not in content and b"\r" not in content:
        return content.decode()  # avoids opening each of many small files twice
    with detect_text_format(file, content, options.encoding).open() as stream:
        return decode_utf8(read_bounded_stream(stream, file.name, "Split it into several files."), file.name)


def read_json_document(file: InputFile, options: ReadOptions) -> Any:
    return parse_json_document(read_document_text(file, options).encode(), file.name)


def split_conll_line(line: str) -> list[str]:
    """Return the fields of a token's line, or none for a blank line, a comment or a document's start."""
    line = line.strip(" \t\r")
    fields = [field for field in line.split("\t" if "\t" in line else " ") if field]
    is_comment = line.startswith("#") and not CONLL_TAG_PATTERN.fullmatch(fields[-1])
    return [] if is_comment or line.startswith(("-DOCSTART-", "# text =")) else fields


def _detect_annotation_files(files: Sequence[InputFile]) -> tuple[str, list[InputFile]]:
    """Return the format and its files, or no files. Raise InputError if there are several formats."""
    if brat_files := [file for file in files if _get_suffix(file) == ".ann"]:
        return "brat", brat_files
    files_by_format: dict[str | None, list[InputFile]] = {}
    for file in files:
        if "yolo" in files_by_format and _is_yolo_label_name(file):  # saves reading each of many files
            files_by_format["yolo"].append(file)
        elif _get_suffix(file) in _TEXT_SUFFIXES:
            files_by_format.setdefault(_detect_file_format(file), []).append(file)
    untagged_files = files_by_format.pop("conll without spans", [])
    unrecognized_files = files_by_format.pop(None, [])
    if len(files_by_format) > 1:
        names = " and ".join(f"{group[0].name} ({format})" for format, group in files_by_format.items())
        raise InputError(f"The input has files of several formats: {names}. Pass one format at a time.")
    format, annotation_files = next(iter(files_by_format.items()), (None, []))
    if format == "conll":
        annotation_files += untagged_files
    elif format == "yolo":  # an empty file is an image with no box, and a malformed one must raise an error
        annotation_files += [file for file in unrecognized_files if _is_yolo_label_name(file)]
    return format or "", annotation_files


def _detect_file_format(file: InputFile) -> str | None:
    """Return the format whose signature is at the start of `file`, or None."""
    try:
        head_bytes = file.read_head(_SIGNATURE_BYTES)
    except InputError:  # the table readers report an unreadable file, unless it is no data
        return None
    # The signatures are ASCII. UTF-16 pads it with zeros, after a byte-order mark that is invalid as UTF-8.
    head = head_bytes.replace(b"\0", b"").decode(errors="replace").lstrip("\ufeff\ufffd").replace("\r", "\n")
    if head.lstrip().startswith("{") and not _is_conll_line(head.lstrip().partition("\n")[0]):
        if _JSON_LINES_BOUNDARY.search(head):
            return None
        if re.search(r'"answers"\s*:\s*\[', head) and '"answerContent"' in head:
            return "sagemaker"
        has_images = re.search(r'"images"\s*:\s*\[\s*\{', head) and '"file_name"' in head
        has_boxes = (
            re.search(r'"annotations"\s*:\s*\[\s*\{', head) and '"image_id"' in head and '"bbox"' in head
        )
        return "coco" if has_images or has_boxes else None
    if _PABULIB_START.match(head):
        return "pabulib"
    if _YOLO_LINE_START.match(head + "\n") and _get_suffix(file) == ".txt":
        return "yolo"
    lines = head.split("\n")[: -1 if len(head_bytes) == _SIGNATURE_BYTES else None]
    first_lines = list(islice(filter(split_conll_line, lines), _CONLL_SIGNATURE_LINES))
    if _get_suffix(file) in _CONLL_SUFFIXES:
        return "conll" if any(map(_is_conll_line, first_lines)) else None
    if first_lines and all(map(_is_conll_line, first_lines)):
        return "conll" if re.search(r"[ \t][BISU]-\S", head) else "conll without spans"
    return None


def _is_conll_line(line: str) -> bool:
    fields = split_conll_line(line)
    return len(fields) > 1 and CONLL_TAG_PATTERN.fullmatch(fields[-1]) is not None


def _is_yolo_label_name(file: InputFile) -> bool:
    is_other_name = file.base_name in (*YOLO_CLASS_FILE_NAMES, *_YOLO_LIST_FILE_NAMES) or is_project_file(
        file
    )
    return _get_suffix(file) == ".txt" and not is_other_name


def _is_companion(file: InputFile, format: str) -> bool:
    """Return whether `file` is a normal part of an export in `format`, and holds no annotations."""
    if format == "brat":
        return _get_suffix(file) in (".txt", ".conf")
    is_yolo_metadata = file.base_name in (*YOLO_CLASS_FILE_NAMES, *_YOLO_LIST_FILE_NAMES, "obj.data")
    is_image = _get_suffix(file) in IMAGE_SUFFIXES
    return (format == "yolo" and is_yolo_metadata) or (format in ("yolo", "coco") and is_image)


def _get_suffix(file: InputFile) -> str:
    return PurePath(file.base_name).suffix
