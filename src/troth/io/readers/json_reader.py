"""Read JSON Lines in blocks, and find the table in a JSON document of any common shape.

No library is used to find the table. Polars reads only lists of records, and pandas must be told the shape.
Both also infer one type for each column, whereas an id such as `007` must stay text.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import polars as pl

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.io import limits
from troth.io.inference.column_aliases import count_recognized_names, normalize_column_name
from troth.io.options import ReadOptions, split_option_list
from troth.io.readers.base import (
    Chunk,
    ColumnSelection,
    LoadedSheet,
    Sheet,
    build_sheet_from_grid,
    validate_cell_count,
)
from troth.io.readers.blocks import (
    BLOCK_BYTES,
    SAMPLE_BYTES,
    count_byte,
    read_line_block,
    validate_line_lengths,
)
from troth.io.readers.encoding import TextFile
from troth.io.readers.files import InputFile, read_bounded_stream
from troth.io.readers.json_parsing import (
    JsonRecord,
    build_text_column,
    flatten_records,
    parse_json_document,
    parse_json_lines,
    validate_json_depth,
)
from troth.io.readers.label_studio_tasks import LabelStudioSheet, is_label_studio_export

_QUALIFIER_KEYS = ("weight", "count", "status", "state", "rejected", "skipped", "deleted")
# The start of an object, or of an array that is empty or holds objects, arrays or strings.
_JSON_START = re.compile(rb'\s*(?:\{\s*["}]|\[\s*(?:[{\["]|\]\s*\Z))')


@dataclass(frozen=True, kw_only=True)
class JsonLinesSheet(Sheet):
    """A JSON Lines file, whose header has the keys of its first records, and any relevant later key."""

    text_file: TextFile
    nested_keys: frozenset[str]  # the columns that are fields of a nested object, or that hold lists

    def read_sample(self, selection: ColumnSelection) -> pl.DataFrame:
        return next(self._parse_blocks(selection, SAMPLE_BYTES)).rows

    def iter_chunks(self, selection: ColumnSelection) -> Iterator[Chunk]:
        return self._parse_blocks(selection, BLOCK_BYTES)

    def _parse_blocks(self, selection: ColumnSelection, block_bytes: int) -> Iterator[Chunk]:
        """Yield one chunk for each block of about `block_bytes`."""
        line_number = 1
        with self.text_file.open() as stream:
            while content := read_line_block(stream, block_bytes, self.name):
                yield self.limit_cell_sizes(self._parse_block(content, line_number, selection))
                line_number += count_byte(content, b"\n")

    def _parse_block(self, content: bytes, first_line_number: int, selection: ColumnSelection) -> Chunk:
        """Parse the selected keys with Polars if none of them is nested, and otherwise with `json`."""

        def get_location(row_index: int) -> str:
            nonblank_indices = [index for index, line in enumerate(content.split(b"\n")) if line.strip()]
            return f"{self.name}, line {first_line_number + nonblank_indices[row_index]}"

        keys_by_name = {name: self.header[index] for name, index in selection.items()}
        validate_json_depth(content, self.name)
        if self.nested_keys.isdisjoint(keys_by_name.values()):
            try:
                rows = pl.read_ndjson(content, schema=dict.fromkeys(keys_by_name.values(), pl.String))
                columns = {name: rows[key] for name, key in keys_by_name.items()}
                return Chunk(pl.DataFrame(columns), get_location)
            except (pl.exceptions.PolarsError, OSError):
                pass  # Python's parser accepts NaN, and reports the position of a syntax error
        records = flatten_records(parse_json_lines(content, self.name, first_line_number))
        columns = {
            name: _extract_column(records, key, self.name, selection[name] in self.list_columns)
            for name, key in keys_by_name.items()
        }
        return Chunk(pl.DataFrame(columns), get_location)


@dataclass(frozen=True, kw_only=True)
class JsonRecordsSheet(LoadedSheet):
    """A list of flat records. Only selected columns are converted, so the others may hold any values."""

    records: list[JsonRecord]

    def get_column(self, index: int) -> pl.Series:
        return _extract_column(self.records, self.header[index], self.name, index in self.list_columns)


def _extract_column(records: list[JsonRecord], key: str, file_name: str, allow_lists: bool) -> pl.Series:
    return build_text_column([record.get(key) for record in records], key, file_name, allow_lists)


def is_json(text_file: TextFile) -> bool:
    """Return whether the file starts like JSON or JSON Lines.

    With a JSON suffix, a comment or a code fence at the start also counts, so that it gets a JSON error.
    """
    with text_file.open() as stream:
        head = stream.read(4096)
    if _JSON_START.match(head):
        return True
    has_json_suffix = text_file.file.base_name.endswith((".json", ".jsonl", ".ndjson"))
    return has_json_suffix and head.lstrip().startswith((b"[", b"{", b"/", b"`"))


def open_json(text_file: TextFile, options: ReadOptions) -> Sheet:
    """Open JSON Lines as a streamed sheet. Load a document, a matrix or a Label Studio export entirely."""
    file = text_file.file
    with text_file.open() as stream:
        # A document may be one long line, so MAX_LINE_BYTES does not apply until the format is known.
        sample = stream.read(SAMPLE_BYTES) + stream.readline(limits.MAX_BUFFERED_FILE_BYTES)
        if b"\n" not in sample[:SAMPLE_BYTES].strip():  # the format depends on the second line
            sample += stream.read(SAMPLE_BYTES) + stream.readline(limits.MAX_LINE_BYTES)
        is_json_lines = _has_record_per_line(sample)
        if is_json_lines and not options.is_matrix:  # in a matrix, any line may add a column
            validate_line_lengths(sample, file.name)
            sample_records = parse_json_lines(sample, file.name, 1)
            if not is_label_studio_export(sample_records):
                late_records = _find_late_records(stream, file.name, sample, sample_records, options)
                return _build_json_lines_sheet(text_file, sample_records + late_records)
        content = read_bounded_stream(stream, file.name, "Save it as JSON Lines, CSV or Parquet.", sample)
    if is_json_lines:
        validate_line_lengths(content, file.name)
        return _build_document_sheet(file, parse_json_lines(content, file.name, 1), options)
    return _build_document_sheet(file, parse_json_document(content, file.name), options)


def _has_record_per_line(sample: bytes) -> bool:
    """Return whether the first line is a complete object and the next line starts another."""
    first_line, _, remainder = sample.lstrip().partition(b"\n")
    is_object = first_line.startswith(b"{") and first_line.rstrip().endswith(b"}")
    return is_object and remainder.lstrip().startswith(b"{")


def _collect_keys(records: list[JsonRecord]) -> tuple[str, ...]:
    """Return the distinct keys of `records` in order of first occurrence."""
    return tuple(dict.fromkeys(key for record in records for key in record))


def _find_late_records(
    stream: IO[bytes], file_name: str, sample: bytes, sample_records: list[JsonRecord], options: ReadOptions
) -> list[JsonRecord]:
    """Return the first record in the rest of `stream` for each relevant key that the sample lacks.

    A key is relevant if an option names it, or if it could be an optional role, a weight or a status.
    """
    schema = options.schema
    option_values = [*map(options.get_column_name, schema.all_roles), options.split, options.ignore]
    option_values.append(options.where and options.where.partition("=")[0])
    names = {name.rpartition(".")[2] for value in option_values for name in split_option_list(value)}
    names.update(*map(schema.get_column_aliases, schema.optional_roles), _QUALIFIER_KEYS)
    sample_keys = _collect_keys(flatten_records(sample_records))
    missing_names = set(map(normalize_column_name, names)).difference(
        normalize_column_name(step) for key in sample_keys for step in key.split(".")
    )
    late_records = []
    line_number = 1 + count_byte(sample, b"\n")
    while missing_names and (content := read_line_block(stream, BLOCK_BYTES, file_name)):
        text = content.decode(errors="replace")
        while missing_names and (key := _search_key(text, missing_names)) is not None:
            preceding_text, _, following_text = text.partition(key)
            line = preceding_text.rpartition("\n")[2] + key + following_text.partition("\n")[0]
            late_records += parse_json_lines(
                line.encode(), file_name, line_number + preceding_text.count("\n")
            )
            name = normalize_column_name(key.rstrip().removesuffix(":").rstrip().strip('"'))
            missing_names = missing_names - {name} if name in missing_names else set()
        line_number += count_byte(content, b"\n")
    return late_records


def _search_key(text: str, normalized_names: set[str]) -> str | None:
    """Return the first `"key":` in `text` that has one of the names. Polars' regex engine is the faster."""
    alternatives = "|".join("[ _-]?".join(map(pl.escape_regex, name)) for name in sorted(normalized_names))
    key: str | None = pl.Series([text]).str.extract(f'"(?i:{alternatives})" ?:', 0).item()
    return key


def _build_json_lines_sheet(text_file: TextFile, sample_records: list[JsonRecord]) -> JsonLinesSheet:
    flat_records = flatten_records(sample_records)
    header = _collect_keys(flat_records)
    dotted_keys = set(header).difference(*sample_records)
    list_keys = {key for record in flat_records for key, value in record.items() if isinstance(value, list)}
    return JsonLinesSheet(
        name=text_file.file.name,
        format="jsonl",
        header=header,
        is_explicit=text_file.file.is_explicit,
        text_file=text_file,
        nested_keys=frozenset(dotted_keys | list_keys),
    )


def _build_document_sheet(file: InputFile, document: Any, options: ReadOptions) -> Sheet:
    """Build a sheet from a parsed document that holds Label Studio tasks, rows as lists, or records."""
    if is_label_studio_export([document]):
        return LabelStudioSheet(name=file.name, is_explicit=file.is_explicit, records=[document])
    rows = _extract_rows(document, file, options) if isinstance(document, dict) else document
    if not isinstance(rows, list):
        raise InputError(
            f"{file.name} contains no table. Expected a list of records, such as [{{...}}, {{...}}]."
        )
    if is_label_studio_export(rows):
        return LabelStudioSheet(name=file.name, is_explicit=file.is_explicit, records=rows)
    if rows and all(isinstance(row, list) for row in rows):
        return build_sheet_from_grid(file, "json", _transpose_rows(rows, file.name), options)

    for record_number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise InputError(f"{file.name}, record {record_number}: each record must be a JSON object.")
    records = flatten_records(rows)
    header = _collect_keys(records)
    if options.is_matrix:
        validate_cell_count(file.name, len(records), len(header))
    return JsonRecordsSheet(
        name=file.name,
        format="json",
        header=header,
        is_explicit=file.is_explicit,
        records=records,
        row_noun="record",
    )


def _transpose_rows(rows: list[list[Any]], file_name: str) -> list[pl.Series]:
    """Convert rows to text columns, and pad short rows with nulls."""
    column_count = max(map(len, rows))
    validate_cell_count(file_name, len(rows), column_count)
    columns = []
    for index in range(column_count):
        cells = [row[index] if index < len(row) else None for row in rows]
        columns.append(build_text_column(cells, str(index + 1), file_name))
    return columns


def _extract_rows(document: JsonRecord, file: InputFile, options: ReadOptions) -> list[Any]:
    """Return the rows, as lists or records, of a document whose top level is an object.

    The shapes are tried in this order. An object that fits none is one record.

    1. `{"columns": [...], "data": [[...], ...]}`, which is pandas' `orient="split"`.
    2. A list of records under some key, as in a web API's response.
    3. `{column: [value, ...]}` with lists of equal length.
    4. `{column: {row_id: value}}` if at least two top-level keys are recognized column names, and
       otherwise `{row_id: {column: value}}`.
    """
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return _extract_split_rows(document, options)

    record_list_keys = [
        key
        for key, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    if record_list_keys:
        return _select_record_list(document, record_list_keys, file, options)

    values = document.values()
    if all(isinstance(value, list) for value in values) and len(set(map(len, values))) <= 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]

    if all(isinstance(value, dict) for value in values):
        if not options.is_matrix and count_recognized_names(document, options) >= 2:
            row_ids = dict.fromkeys(row_id for column in values for row_id in column)
            validate_cell_count(file.name, len(row_ids), len(document))
            return [{name: column.get(row_id) for name, column in document.items()} for row_id in row_ids]
        return [{"": row_id, **record} for row_id, record in document.items()]
    return [document]


def _extract_split_rows(document: JsonRecord, options: ReadOptions) -> list[Any]:
    """Return the header and rows of pandas' `orient="split"`. A matrix's index becomes its first column."""
    header = document["columns"]
    rows = document["data"]
    row_ids = document.get("index")
    has_row_ids = isinstance(row_ids, list) and row_ids != [str(index) for index in range(len(row_ids))]
    if options.is_matrix and has_row_ids:
        header = ["", *header]
        rows = [
            [row_id, *row] if isinstance(row, list) else row
            for row_id, row in zip(document["index"], rows, strict=False)
        ]
    return [header, *rows]


def _select_record_list(
    document: JsonRecord, keys: list[str], file: InputFile, options: ReadOptions
) -> list[Any]:
    """Return the list of records, among those under `keys`, that holds the input.

    That is the list that `options.sheet` names, the only list, or the only one with three recognized column
    names. Otherwise raise InputError, unless the file is probably not input.
    """
    keys = [key for key in keys if key == options.sheet] or keys
    recognized_keys = [key for key in keys if count_recognized_names(document[key][0], options) >= 3]
    if len(keys) > 1 and not recognized_keys and not file.is_explicit:
        return []  # another document in the input directory, such as Polis's analysis
    candidate_keys = recognized_keys or keys
    if len(candidate_keys) > 1:
        raise InputError(
            f"{file.name} has several lists of records: {', '.join(map(quote_value, candidate_keys[:9]))}. "
            f"Choose one with {mark_option('sheet')}."
        )
    records: list[Any] = document[candidate_keys[0]]
    return records
