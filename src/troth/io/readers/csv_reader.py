"""Read CSV, TSV and other delimited text in blocks.

`open_csv` infers the separator and the header from a sample of the file, and returns a `CsvSheet`. The
sheet then passes each block of the file through four steps:

1. `csv_tokenizer` indexes the row and field boundaries, after escaping any stray quotes.
2. Polars parses the selected columns as text.
3. `csv_validation` drops or counts the rows whose field count differs from the header's.
4. Rows that repeat the header are dropped.

A *line* ends at any line feed. A *row* ends at a line feed outside quotes, so it may span several lines.
All offsets count bytes of the text as UTF-8, after any byte-order mark.
"""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, pairwise
from typing import IO, Any, NamedTuple

import polars as pl

from troth.core.errors import InputError, mark_option
from troth.core.formatting import escape_control_characters, quote_value
from troth.io import limits
from troth.io.converters.spreadsheet_text import may_need_restoring, restore_frame_text
from troth.io.inference.column_aliases import count_recognized_names
from troth.io.inference.header import MAX_HEADER_SEARCH_ROWS, find_header
from troth.io.options import ReadOptions
from troth.io.readers.base import Chunk, ColumnSelection, Sheet, drop_repeated_headers
from troth.io.readers.blocks import BLOCK_BYTES, SAMPLE_BYTES, count_byte, prefetch_items, read_line_block
from troth.io.readers.csv_tokenizer import (
    StructuralIndex,
    build_structural_index,
    escape_stray_quotes,
    find_merged_rows,
    find_row_boundary,
    read_to_closing_quote,
    split_leading_rows,
)
from troth.io.readers.csv_validation import FieldCountValidator
from troth.io.readers.encoding import TextFile, decode_utf8

PARTITION_BYTES = 2**28  # the part of a large file that one worker reads
_END_OF_FILE = 2**62  # a stop offset beyond the end of any file
# From this many selected columns, blocks are halved: a sparse matrix is far larger as cells than as text.
_HALF_BLOCK_MIN_COLUMNS = 16
# Inference of the dialect reads this many lines, and this many characters of each.
_DIALECT_SAMPLE_LINES = 30
_DIALECT_SAMPLE_CHARACTERS = 4000

_CANDIDATE_SEPARATORS = ",\t;|"
_SEPARATORS_BY_NAME = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|"}
_EXCEL_SEPARATOR_DIRECTIVE = re.compile(r'"?sep=(.)"?\s*?\n')  # a first line such as `sep=;`
_UNDERLINE_FIELD = re.compile(r"\s*:?[-=+]{3,}:?\s*")  # such as `:---` in Markdown
# Where R writes letters: in a quoted string, in a constant, and in the exponent of a number.
_R_TOKEN_WITH_LETTERS = re.compile(r'"[^"]*("|$)|\b(NA|NaN|Inf|TRUE|FALSE)\b|\de')


class _CsvBlock(NamedTuple):
    """Consecutive complete rows of a file."""

    content: bytes  # a synthetic header line (`c0,c1,...`), then the rows
    structure: StructuralIndex | None  # None if the sheet ignores quotes
    line_offset: int  # the number of lines between the sheet's `start_offset` and the first row


@dataclass(frozen=True, kw_only=True)
class CsvSheet(Sheet):
    """The data rows in one byte range of a delimited text file."""

    text_file: TextFile
    separator: str
    has_space_after_separator: bool  # as in `a, b, c`
    uses_r_quoting: bool  # every string is quoted, so an unquoted NA is a missing value
    has_header: bool
    start_offset: int  # where the first data row starts
    stop_offset: int = _END_OF_FILE
    # True for an export that quotes no field. Quotes are then ordinary characters, and rows are not
    # validated here, because the export's importer recognizes invalid rows by their content.
    ignores_quotes: bool = False

    def read_sample(self, selection: ColumnSelection) -> pl.DataFrame:
        """Return the valid rows in the first SAMPLE_BYTES, without raising for the number of invalid ones."""
        return next(self._parse_blocks(self._iter_blocks(SAMPLE_BYTES), selection, strict=False)).rows

    def iter_chunks(self, selection: ColumnSelection) -> Iterator[Chunk]:
        """Yield one chunk for each block. A large file is indexed and parsed on two background threads."""
        block_bytes = BLOCK_BYTES if len(selection) < _HALF_BLOCK_MIN_COLUMNS else BLOCK_BYTES // 2
        blocks = self._iter_blocks(block_bytes)
        if self.text_file.file.stored_size <= SAMPLE_BYTES:
            return self._parse_blocks(blocks, selection, strict=True)
        return prefetch_items(self._parse_blocks(prefetch_items(blocks), selection, strict=True))

    def split_partitions(self) -> Sequence[Sheet]:
        """Split the sheet at row boundaries into byte ranges of about PARTITION_BYTES.

        A file that is small, compressed or transcoded stays whole; the last two do not allow seeking.
        """
        file = self.text_file.file
        file_size = file.stored_size
        if file_size < 2 * PARTITION_BYTES or self.text_file.is_transcoded or file.uncompressed_path is None:
            return [self]
        boundaries = [self.start_offset]
        target_offsets = range(
            self.start_offset + PARTITION_BYTES, file_size - PARTITION_BYTES // 2, PARTITION_BYTES
        )
        with self.text_file.open() as stream:
            byte_order_mark_length = stream.tell()
            for target_offset in target_offsets:
                stream.seek(byte_order_mark_length + target_offset)
                window = stream.read(2 * limits.MAX_CELL_BYTES)
                if self.ignores_quotes:
                    row_start = window.find(b"\n") + 1
                else:
                    row_start = find_row_boundary(window, self.separator)
                if row_start and target_offset + row_start > boundaries[-1]:
                    boundaries.append(target_offset + row_start)
        return [
            replace(self, start_offset=start, stop_offset=stop)
            for start, stop in pairwise([*boundaries, self.stop_offset])
        ]

    def _iter_blocks(self, block_bytes: int) -> Iterator[_CsvBlock]:
        """Yield the sheet's rows in blocks of about `block_bytes`; an empty sheet yields one empty block."""
        # The synthetic header fixes the column count. It also keeps Polars from mistaking the first bytes
        # of a data row for the magic number of a compressed file.
        header_line = self.separator.join(f"c{index}" for index in range(len(self.header))).encode() + b"\n"
        with self.text_file.open() as stream:
            reader = _ByteRangeReader(stream, self.name, self.start_offset, self.stop_offset)
            line_offset = 0
            content = reader.read_lines(block_bytes, prefix=header_line)
            while True:
                structure = None
                if not self.ignores_quotes:
                    content, structure = self._index_block(content, reader.read_line)
                yield _CsvBlock(content, structure, line_offset)
                line_count = count_byte(content, b"\n") if structure is None else structure.line_count
                line_offset += line_count - 1  # the synthetic header is not a line of the file
                content = reader.read_lines(block_bytes, prefix=header_line)
                if len(content) == len(header_line):
                    return

    def _index_block(self, content: bytes, read_line: Callable[[], bytes]) -> tuple[bytes, StructuralIndex]:
        """Return `content` as valid CSV that ends at a row boundary, and its structural index.

        If `content` ends inside a quoted field, it is extended with lines from `read_line`. If its quotes
        still do not pair up, the stray ones are escaped so that they are read as ordinary characters.
        """
        separator = self.separator.encode()
        structure = build_structural_index(content, separator)
        if structure is None and count_byte(content, b'"') % 2:
            continuation, _ = read_to_closing_quote(read_line)
            content += continuation
            structure = build_structural_index(content, separator)
        if structure is None:
            content = escape_stray_quotes(content, separator, read_line)
            structure = build_structural_index(content, separator)
        if structure is None:
            raise InputError(f"{self.name} has unbalanced quotation marks.")
        return content, structure

    def _parse_blocks(
        self, blocks: Iterator[_CsvBlock], selection: ColumnSelection, strict: bool
    ) -> Iterator[Chunk]:
        """Parse and validate each block. If `strict`, many rows with extra fields raise InputError."""
        validator = FieldCountValidator(self.name, len(self.header), self.separator, strict)
        for block in blocks:
            structure = block.structure
            if structure is None:  # quotes are ignored, so each line is one row
                get_location = partial(self._format_location, block.line_offset)
                yield Chunk(self._parse_columns(block, selection), get_location)
                continue
            self._validate_multiline_fields(block, structure)
            chunk = self._build_chunk(block, structure, selection)
            if not self._is_provably_rectangular(chunk, structure, selection):
                parse_columns = partial(self._parse_columns, block)
                get_line_number = partial(self._get_row_line_number, block, structure)
                chunk = validator.validate_chunk(
                    chunk, block.content, structure, selection, parse_columns, get_line_number
                )
            yield drop_repeated_headers(chunk, self.header, selection) if self.has_header else chunk

    def _validate_multiline_fields(self, block: _CsvBlock, structure: StructuralIndex) -> None:
        """Raise InputError if two stray quotes appear to have merged several rows into one field."""
        line_range = find_merged_rows(
            block.content,
            structure,
            len(self.header),
            self.separator.encode(),
            self.has_space_after_separator,
        )
        if line_range is None:
            return
        # Line 0 of the block is the synthetic header.
        first_line, last_line = (self._get_line_number(block.line_offset + index - 1) for index in line_range)
        raise InputError(
            f"{self.name}, line {first_line}: a quotation mark opens a cell that closes on line {last_line}, "
            f"but these lines look like separate rows of {len(self.header)} columns. Remove the two "
            "quotation marks. If the text is one cell, save the table as xlsx, JSON or Parquet."
        )

    def _build_chunk(self, block: _CsvBlock, structure: StructuralIndex, selection: ColumnSelection) -> Chunk:
        """Parse the selected columns into a chunk that can report the line number of each row.

        Raises InputError if Polars and `structure` disagree on the row count, and LimitError if a cell
        exceeds MAX_CELL_BYTES.
        """

        def get_location(row_index: int) -> str:
            return f"{self.name}, line {self._get_row_line_number(block, structure, row_index)}"

        rows = self._parse_columns(block, selection)
        # In a comma-separated file, only a quoted field can contain a comma.
        may_contain_commas = (b'"' if self.separator == "," else b",") in block.content
        chunk = Chunk(rows, get_location, may_contain_commas=may_contain_commas)
        if len(rows) != structure.row_count - 1:
            raise InputError(
                f"{get_location(0)}: the text from here on cannot be split into rows with "
                f"{mark_option('separator', escape_control_characters(self.separator))}. "
                "Set another separator."
            )
        return self.limit_cell_sizes(chunk) if structure.may_have_oversized_field else chunk

    def _is_provably_rectangular(
        self, chunk: Chunk, structure: StructuralIndex, selection: ColumnSelection
    ) -> bool:
        """Return whether a fast test shows that every row has exactly the header's field count.

        If the last column has no nulls, no row has too few fields. If the mean field count also equals the
        header's, no row has too many. The test is inconclusive unless the last column is selected.
        """
        column_count = len(self.header)
        last_column_names = [name for name, index in selection.items() if index == column_count - 1]
        if not last_column_names or chunk.rows[last_column_names[0]].has_nulls():
            return False
        return structure.has_mean_field_count(column_count)

    def _parse_columns(self, block: _CsvBlock, selection: ColumnSelection) -> pl.DataFrame:
        """Parse the selected columns as text. Missing fields become null, and extra fields are ignored."""
        content = block.content
        try:
            rows = pl.read_csv(
                content,
                columns=sorted(set(selection.values())),
                separator=self.separator,
                quote_char=None if self.ignores_quotes or b'"' not in content else '"',
                # Polars would also read the quoted string "NA" as null.
                null_values="NA" if self.uses_r_quoting and b'"NA"' not in content else None,
                infer_schema=False,
                truncate_ragged_lines=True,
            )
        except pl.exceptions.PolarsError as error:
            line_number = self._get_line_number(block.line_offset)
            decode_utf8(content, self.name, line_number - 1)  # raises a more precise error for invalid UTF-8
            cause = escape_control_characters(str(error).splitlines()[0][:200])
            raise InputError(f"{self.name} cannot be parsed from line {line_number} on: {cause}") from error
        if may_need_restoring(content):
            rows = restore_frame_text(rows)
        return pl.DataFrame({name: rows[f"c{index}"] for name, index in selection.items()})

    def _format_location(self, block_line_offset: int, line_index: int) -> str:
        """Return a location such as `in.csv, line 7` for the zero-based data line `line_index` of a block."""
        return f"{self.name}, line {self._get_line_number(block_line_offset + line_index)}"

    def _get_row_line_number(self, block: _CsvBlock, structure: StructuralIndex, row_index: int) -> int:
        """Return the one-based number in the file of the line on which a data row of `block` starts."""
        # Row 0 of `structure` is the synthetic header, so this is the end of the preceding row.
        previous_row_end = structure.row_end_offsets[row_index]
        return self._get_line_number(block.line_offset + block.content.count(b"\n", 0, previous_row_end))

    def _get_line_number(self, line_offset: int) -> int:
        """Return the one-based number in the file of the line `line_offset` lines after `start_offset`.

        This reads the file again up to `start_offset`, so call it only to build a message.
        """
        line_number = 1 + line_offset
        remaining_bytes = self.start_offset
        with self.text_file.open() as stream:
            while content := stream.read(min(remaining_bytes, BLOCK_BYTES)):
                line_number += count_byte(content, b"\n")
                remaining_bytes -= len(content)
        return line_number


class _ByteRangeReader:
    """Reads complete lines from the byte range [start_offset, stop_offset) of a stream."""

    def __init__(self, stream: IO[bytes], file_name: str, start_offset: int, stop_offset: int) -> None:
        self._stream = stream
        self._file_name = file_name
        self._remaining_bytes = stop_offset - start_offset
        if start_offset > BLOCK_BYTES and stream.seekable():
            stream.seek(start_offset, io.SEEK_CUR)
        else:
            stream.read(start_offset)

    def read_lines(self, min_bytes: int, prefix: bytes = b"") -> bytes:
        """Return `prefix`, the next `min_bytes` bytes and the rest of their last line, with its line feed.

        At the end of the range, return only `prefix`.
        """
        if self._remaining_bytes <= 0:
            return prefix
        # The range ends with a line feed. Stop before it, so that completing the line stays in the range.
        byte_count = min(min_bytes, self._remaining_bytes - 1)
        content = read_line_block(self._stream, byte_count, self._file_name, prefix)
        self._remaining_bytes -= len(content) - len(prefix)
        return content if not content or content.endswith(b"\n") else content + b"\n"

    def read_line(self) -> bytes:
        """Return the next line, or empty bytes at the end of the range."""
        return self.read_lines(0)


def open_csv(text_file: TextFile, options: ReadOptions) -> CsvSheet:
    """Infer the separator, the header and the start of the data from the first SAMPLE_BYTES of a file."""
    file_name = text_file.file.name
    with text_file.open() as stream:
        sample = decode_utf8(read_line_block(stream, SAMPLE_BYTES, file_name), file_name)

    directive = _EXCEL_SEPARATOR_DIRECTIVE.match(sample)
    table_start = directive.end() if directive else 0
    separator = _parse_separator(
        options.separator or (directive[1] if directive else _infer_separator(sample, options))
    )

    rows, row_ends = split_leading_rows(sample, table_start, separator, MAX_HEADER_SEARCH_ROWS, file_name)
    header, first_data_row = find_header(rows, options)
    metadata: dict[str, Any] = {"separator": separator}
    if first_data_row > 1:
        metadata["rows_above_header"] = first_data_row - 1
    if 0 < first_data_row < len(rows) and _is_header_underline(rows[first_data_row]):
        first_data_row += 1
    data_start = row_ends[first_data_row - 1] if first_data_row else table_start

    uses_r_quoting = first_data_row == 1 and _has_r_quoting(sample[:data_start], sample[data_start:])
    if uses_r_quoting and all(len(row) == len(header) + 1 and row[-1] for row in rows[1:]):
        header = ("", *header)  # R's write.table writes no header field for its column of row names

    # The spacing is taken from the row above the data or, without a header, from the first row.
    reference_row = rows[max(first_data_row - 1, 0)] if rows else []
    return CsvSheet(
        name=file_name,
        format="tsv" if separator == "\t" else "csv",
        header=header,
        is_explicit=text_file.file.is_explicit,
        metadata=metadata,
        text_file=text_file,
        separator=separator,
        has_space_after_separator=any(field.startswith(" ") for field in reference_row[1:]),
        has_header=not options.no_header,
        uses_r_quoting=uses_r_quoting,
        start_offset=len(sample[:data_start].encode()),
    )


def disable_tsv_quoting(sheet: Sheet) -> Sheet:
    """Return a copy of a TSV sheet that reads quotes as ordinary characters.

    Return `sheet` itself if it is not TSV, or if either of its first two data fields starts with a quote,
    which shows that its writer does quote fields.
    """
    if not isinstance(sheet, CsvSheet) or sheet.separator != "\t":
        return sheet
    unquoted_sheet = replace(sheet, ignores_quotes=True)
    selection = {str(index): index for index in range(min(len(sheet.header), 2))}
    first_row = unquoted_sheet.read_sample(selection).head(1)
    return sheet if any(column.str.starts_with('"').any() for column in first_row) else unquoted_sheet


def _is_header_underline(row: Sequence[str]) -> bool:
    """Return whether `row` is the rule that Markdown and database shells draw below a header."""
    return any(row) and all(_UNDERLINE_FIELD.fullmatch(field) for field in row if field)


def _has_r_quoting(header_text: str, data_text: str) -> bool:
    """Return whether the header and the first data lines quote every string, as R's `write.csv` does."""
    if not header_text.startswith('"') or '"' not in data_text:
        return False
    first_data_lines = data_text[:_DIALECT_SAMPLE_CHARACTERS].rpartition("\n")[0]
    unquoted_text = _R_TOKEN_WITH_LETTERS.sub("", header_text + first_data_lines)
    return not any(map(str.isalpha, unquoted_text))


def _infer_separator(sample: str, options: ReadOptions) -> str:
    """Infer the separator from the first lines of `sample`. The first rule that applies decides:

    1. A separator splits some line into at least three recognized column names.
    2. Only one separator is in the first line or in most lines. With none at all, the result is a comma.
    3. CleverCSV chooses among the remaining separators.
    """
    lines = [
        line[:_DIALECT_SAMPLE_CHARACTERS].rstrip("\r\n")
        for line in islice(io.StringIO(sample), _DIALECT_SAMPLE_LINES)
        if line.strip()
    ]
    present_separators = [
        separator for separator in _CANDIDATE_SEPARATORS if any(separator in line for line in lines)
    ]
    for line in lines:
        for separator in present_separators or [" "]:
            if count_recognized_names(line.replace('"', "").split(separator), options) >= 3:
                return separator

    # A character that occurs in only a few lines is part of the text.
    frequent_separators = [
        separator
        for separator in present_separators
        if sum(separator in line for line in lines) > len(lines) / 2 or separator in lines[0]
    ]
    candidates = frequent_separators or present_separators
    if len(candidates) < 2:
        return candidates[0] if candidates else ","

    import clevercsv

    dialect = clevercsv.Detector().detect("\n".join(lines), candidates)
    return str(dialect.delimiter) if dialect and dialect.delimiter else candidates[0]


def _parse_separator(name_or_character: str) -> str:
    """Convert a separator or its name, such as `tab`, to one character; raise InputError if it is invalid."""
    separator = _SEPARATORS_BY_NAME.get(name_or_character.lower(), name_or_character)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n' or separator.isalnum():
        raise InputError(
            f"{mark_option('separator')} must be 'tab' or one ASCII character such as ';', other than a "
            f"letter, digit, quotation mark or line break; got {quote_value(name_or_character)}."
        )
    return separator
