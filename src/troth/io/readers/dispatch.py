"""Open any input as sheets. A file's format is detected from its content, and not from its suffix."""

import io
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from troth.core.errors import InputError
from troth.io.options import ReadOptions
from troth.io.readers.base import Sheet
from troth.io.readers.csv_reader import open_csv
from troth.io.readers.database import SQLITE_MAGIC, is_database_url, open_database_url, open_sqlite
from troth.io.readers.documents import may_be_alternative_table, open_documents
from troth.io.readers.encoding import (
    PROBE_BYTES,
    TextEncodingError,
    describe_guessed_encoding,
    detect_text_format,
)
from troth.io.readers.file_discovery import list_files
from troth.io.readers.files import ZIP_MAGIC, InputFile
from troth.io.readers.in_memory import open_in_memory
from troth.io.readers.json_reader import is_json, open_json
from troth.io.readers.parquet import open_parquet

_PARQUET_MAGIC = b"PAR1"
_OLE2_MAGIC = b"\xd0\xcf\x11\xe0"  # the container of xls files and of encrypted xlsx files


def open_sheets(data: Any, roles: Sequence[str], options: ReadOptions) -> tuple[list[Sheet], list[str]]:
    """Open `data`, and return the sheets that have a header and the names of the ignored files.

    `data` is a path or database URL, a sequence of these, or a table or rows in memory. `roles` become the
    column names of in-memory rows that have none.
    """
    if isinstance(data, io.IOBase):
        raise InputError(
            f"The input is an open file ({type(data).__name__}). Pass its path, or a table read from it."
        )
    if hasattr(data, "__next__") and not hasattr(data, "__arrow_c_stream__"):
        data = list(data)  # an iterator, of paths or of rows, can be consumed only once
    paths: Any = [data] if isinstance(data, str | os.PathLike) else data
    if not _is_path_list(paths):
        return [open_in_memory(data, roles, options)], []

    files, other_files = list_files(path for path in paths if not is_database_url(path))
    sheets, remaining_files = open_documents([*files, *other_files], options)
    table_names = {file.name for file in files if not sheets or may_be_alternative_table(file)}
    ignored_names = [file.name for file in remaining_files if file.name not in table_names]
    sheets += [_open_file_or_skip(file, options) for file in remaining_files if file.name in table_names]
    sheets += [open_database_url(url, options) for url in filter(is_database_url, paths)]
    if not any(sheet.header for sheet in sheets):
        names = ", ".join(sheet.name for sheet in sheets[:3])
        cause = f"there is no table in {names}" if names else "it has no data files"
        raise InputError(f"The input is empty: {cause}.")
    ignored_names += [sheet.name for sheet in sheets if not sheet.header]
    return [sheet for sheet in sheets if sheet.header], ignored_names


def _is_path_list(data: object) -> bool:
    """Return whether `data` is a non-empty list or tuple of paths or URLs."""
    if not isinstance(data, list | tuple) or not data:
        return False
    return all(isinstance(item, str | os.PathLike) for item in data)


def _open_file_or_skip(file: InputFile, options: ReadOptions) -> Sheet:
    """Open `file`, or return a sheet with no header if it is unreadable and probably not data.

    That applies to a file without a data suffix that was discovered in a directory or an archive. An
    encoding error is always raised, because the file may be a part of the data.
    """
    try:
        return open_file(file, options)
    except InputError as error:
        if file.is_explicit or file.has_data_suffix or isinstance(error, TextEncodingError):
            raise
        return Sheet(name=file.name, format="other", header=())


def open_file(file: InputFile, options: ReadOptions) -> Sheet:
    """Open `file` with the reader that its magic number selects, or else as JSON or delimited text."""
    head = file.read_head(PROBE_BYTES)
    if head.startswith(_PARQUET_MAGIC) and b"\0" in head:  # text may also start with these letters
        return open_parquet(file)
    if head.startswith(SQLITE_MAGIC):
        return open_sqlite(file, options)
    if head.startswith(ZIP_MAGIC):  # `list_files` has already expanded every zip file but office documents
        from troth.io.readers.excel import open_workbook

        return open_workbook(file, options)
    if head.startswith(_OLE2_MAGIC):
        raise InputError(f"{file.name} is an xls workbook or is password-protected. Save it as xlsx or CSV.")

    text_file = detect_text_format(file, head, options.encoding)
    sheet = open_json(text_file, options) if is_json(text_file) else open_csv(text_file, options)
    if text_file.encoding == "utf-8":
        return sheet
    metadata = {**sheet.metadata, "encoding": text_file.encoding}
    # The bytes of one legacy code page are valid in many others, so only Unicode is certain.
    if options.encoding is None and not text_file.encoding.startswith("utf"):
        metadata["doubts"] = {describe_guessed_encoding(text_file.encoding): 1}
    return replace(sheet, metadata=metadata)
