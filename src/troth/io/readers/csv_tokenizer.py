"""Locate the row and field boundaries in delimited text.

Polars parses only the selected columns, so it cannot detect a row with extra fields. It also pairs stray
quotes (as in `5" nail`) across rows, and loses the rows between them. This module detects both problems
before Polars parses a block. No library is used for this: Arrow and DuckDB also lose the rows after an
unclosed quote, and Python's `csv` module reads on past one, drops two quotes of `"a" and "b"`, and would
more than triple the run time.

There are two tokenizers. `build_structural_index` is the fast one, and requires valid quoting. It uses
bitmaps, as in Langdale and Lemire (2019), "Parsing gigabytes of JSON per second". Regular expressions
handle the header rows and the blocks with stray quotes, one field at a time.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from troth.io import limits
from troth.io.readers.base import validate_column_count
from troth.io.readers.blocks import SCAN_BYTES

# One bit for each byte of a block, in 64-bit words: byte i has bit i % 64 of word i // 64.
Bitmap = NDArray[np.uint64]

_ONE = np.uint64(1)
_TOP_BIT_INDEX = np.uint64(63)
_CARRIAGE_RETURN = ord("\r")

# The share of a multi-line row's lines that must have the header's field count for the row to count as
# merged. It is below 1, because some of the merged rows may be ragged or contain a quoted separator.
_MIN_COMPLETE_LINE_SHARE = 0.75
# Where multi-line fields are common, this many lines of one may have the header's field count by coincidence.
_MAX_COINCIDENTAL_LINES = 4


@dataclass(frozen=True)
class StructuralIndex:
    """The positions of the separators and line feeds in a block that are outside quoted fields."""

    separators: Bitmap
    line_feeds: Bitmap
    # The index that ignores quotes, and so has one row for each line. None if no field spans several lines.
    line_index: "StructuralIndex | None" = None

    @property
    def line_count(self) -> int:
        """The number of lines, including those that end inside a quoted field."""
        return (self.line_index or self).row_count

    @cached_property
    def row_count(self) -> int:
        return _count_set_bits(self.line_feeds)

    @cached_property
    def row_end_offsets(self) -> NDArray[np.intp]:
        """The byte offset of each row's line feed, with shape (row_count,)."""
        bitmap_bytes = self.line_feeds.view(np.uint8)
        nonzero_indices = np.flatnonzero(bitmap_bytes != 0)
        if len(nonzero_indices) == self.row_count:
            # Fast path: each nonzero byte has one set bit, and the index of that bit is popcount(byte - 1).
            bit_indices = np.bitwise_count(bitmap_bytes[nonzero_indices] - np.uint8(1))
            offsets: NDArray[np.intp] = nonzero_indices * 8 + bit_indices
            return offsets
        return np.flatnonzero(np.unpackbits(bitmap_bytes, bitorder="little").view(bool))

    @cached_property
    def field_counts(self) -> NDArray[np.int32]:
        """The number of fields in each row, with shape (row_count,)."""
        word_indices = self.row_end_offsets >> 6
        bit_indices = (self.row_end_offsets & 63).view(np.uint64)
        # Count the separators up to the end of the word that holds each row's line feed. Then subtract
        # those that follow the line feed within that word.
        count_to_word_end = np.cumsum(np.bitwise_count(self.separators), dtype=np.int32)[word_indices]
        count_after_row_end = np.bitwise_count(self.separators[word_indices] >> bit_indices)
        count_to_row_end = count_to_word_end - count_after_row_end
        field_counts: NDArray[np.int32] = np.diff(count_to_row_end, prepend=np.int32(0)) + 1
        return field_counts

    @property
    def may_have_oversized_field(self) -> bool:
        """False if a row ends in every window of MAX_CELL_BYTES / 2 bytes, so that no field is too long."""
        words_per_window = limits.MAX_CELL_BYTES // 2 // 64
        window_starts = np.arange(0, len(self.line_feeds), words_per_window)
        return not np.bitwise_or.reduceat(self.line_feeds, window_starts).all()

    def has_mean_field_count(self, column_count: int) -> bool:
        """Return whether the rows have exactly `column_count` fields on average."""
        return _count_set_bits(self.separators) == self.row_count * (column_count - 1)

    def mark_rows_with_extra_fields(
        self, content: bytes, column_count: int, separator: bytes
    ) -> NDArray[np.bool_]:
        """Return a mask, of shape (row_count,), of the rows with a non-empty field after `column_count`."""
        extra_field_counts = self.field_counts - column_count
        has_extra_fields: NDArray[np.bool_] = extra_field_counts > 0
        row_indices = np.flatnonzero(has_extra_fields)
        if len(row_indices) == 0:
            return has_extra_fields

        # The separators after a row's last byte of text delimit only empty fields, which are harmless.
        byte_values = np.frombuffer(content, np.uint8)
        row_ends = self.row_end_offsets[row_indices]
        text_offsets = np.flatnonzero(~np.isin(byte_values, list(separator + b' \r"'), kind="table"))
        last_text_offsets = np.append(-1, text_offsets)[np.searchsorted(text_offsets, row_ends)]
        separator_offsets = np.flatnonzero(byte_values == separator[0])
        count_to_row_end = np.searchsorted(separator_offsets, row_ends)
        count_to_last_text = np.searchsorted(separator_offsets, last_text_offsets)
        trailing_empty_counts = count_to_row_end - count_to_last_text
        has_extra_fields[row_indices] = trailing_empty_counts < extra_field_counts[row_indices]
        return has_extra_fields


def build_structural_index(content: bytes, separator: bytes) -> StructuralIndex | None:
    """Index a block that ends with a line feed. Return None if its quoting is not valid CSV.

    The quoting is valid if every opening quote starts a field, every closing quote ends one, and the block
    does not end inside quotes. An escaped quote (`""`) counts as a closing and an opening quote.
    """
    byte_values = np.frombuffer(content, np.uint8)
    separators = _build_bitmap(byte_values, separator)
    line_feeds = _build_bitmap(byte_values, b"\n")
    if b'"' not in content:
        return StructuralIndex(separators, line_feeds)

    quotes = _build_bitmap(byte_values, b'"')
    in_quotes = _compute_prefix_xor(quotes)  # includes each opening quote, and excludes each closing quote
    boundaries = separators | line_feeds | quotes
    follows_boundary = _mark_next_bytes(boundaries)
    if b"\r" in content:  # a field also ends before CR LF
        boundaries |= _build_bitmap(byte_values, b"\r") & _mark_previous_bytes(line_feeds)
    precedes_boundary = _mark_previous_bytes(boundaries)

    ends_in_quotes = in_quotes[-1] >> _TOP_BIT_INDEX
    stray_quotes = quotes & ((in_quotes & ~follows_boundary) | (~in_quotes & ~precedes_boundary))
    if ends_in_quotes or stray_quotes.any():
        return None
    has_multiline_field = (line_feeds & in_quotes).any()
    line_index = StructuralIndex(separators, line_feeds) if has_multiline_field else None
    return StructuralIndex(separators & ~in_quotes, line_feeds & ~in_quotes, line_index)


def find_merged_rows(
    content: bytes,
    structure: StructuralIndex,
    column_count: int,
    separator: bytes,
    has_space_after_separator: bool,
) -> tuple[int, int] | None:
    """Find the first multi-line row that is probably several rows, merged by two stray quotes.

    A quote at the start of one field and another at the end of a later field are valid CSV, so the decision
    is heuristic. A row counts as merged if most of its lines have `column_count` fields when quotes are
    ignored, unless it has `column_count` fields itself and its quoted text is prose. Prose is recognized
    by the spaces after its separators, which is impossible if `has_space_after_separator` is true.

    Return the zero-based indices in `content` of the row's first and last line, or None.
    """
    lines = structure.line_index
    if lines is None:
        return None
    quoted_separators = lines.separators & ~structure.separators
    if not has_space_after_separator and quoted_separators.any():
        spaces = _build_bitmap(np.frombuffer(content, np.uint8), b" ")
        quoted_separators &= ~_mark_previous_bytes(spaces)
    if not quoted_separators.any() and structure.has_mean_field_count(column_count):
        return None

    # These arrays have shape (row_count,), except `is_blank_line`, which has shape (line_count,).
    last_lines = np.searchsorted(lines.row_end_offsets, structure.row_end_offsets)
    first_lines = np.append(0, last_lines[:-1] + 1)
    is_blank_line = np.diff(lines.row_end_offsets, prepend=-1) <= len(b"\r\n")
    complete_line_counts = np.add.reduceat(lines.field_counts == column_count, first_lines)
    nonblank_line_counts = np.add.reduceat(~is_blank_line, first_lines)

    is_candidate = complete_line_counts > 1
    is_candidate &= complete_line_counts >= _MIN_COMPLETE_LINE_SHARE * nonblank_line_counts
    multiline_row_count = (last_lines > first_lines).sum()
    if is_candidate.sum() < multiline_row_count / 2:  # the file has real multi-line fields
        is_candidate &= complete_line_counts > _MAX_COINCIDENTAL_LINES
    has_quoted_separator = StructuralIndex(quoted_separators, structure.line_feeds).field_counts > 1
    has_wrong_field_count = structure.field_counts != column_count
    is_candidate &= has_quoted_separator | has_wrong_field_count

    row_ends = structure.row_end_offsets
    for row_index in np.flatnonzero(is_candidate):
        row_text = content[row_ends[row_index - 1] : row_ends[row_index]]
        quoted_fields = re.findall(rb'(?:"[^"]*+")++', row_text)
        multiline_text = b"".join(field for field in quoted_fields if b"\n" in field)
        prose_separator_count = 0 if has_space_after_separator else multiline_text.count(separator + b" ")
        is_prose = prose_separator_count >= multiline_text.count(separator) / 2
        if has_wrong_field_count[row_index] or not is_prose:
            return int(first_lines[row_index]), int(last_lines[row_index])
    return None


def _count_set_bits(bitmap: Bitmap) -> int:
    return int(np.bitwise_count(bitmap).sum())


def _build_bitmap(byte_values: NDArray[np.uint8], character: bytes) -> Bitmap:
    """Return the bitmap of the bytes that equal `character`, padded with zeros to whole words."""
    word_count = (len(byte_values) + 63) // 64
    bitmap_bytes = np.zeros(word_count * 8, np.uint8)
    for start in range(0, len(byte_values), SCAN_BYTES):
        packed_bits = np.packbits(byte_values[start : start + SCAN_BYTES] == character[0], bitorder="little")
        bitmap_bytes[start // 8 : start // 8 + len(packed_bits)] = packed_bits
    return bitmap_bytes.view("<u8")


def _compute_prefix_xor(bitmap: Bitmap) -> Bitmap:
    """Return the bitmap whose bit i is the exclusive or of bits 0 to i of `bitmap`."""
    parity = bitmap.copy()
    for shift in (1, 2, 4, 8, 16, 32):  # the prefix XOR within each word
        parity ^= parity << np.uint64(shift)
    # Invert each word that follows an odd number of set bits. Negating 1 gives a word of ones.
    parity[1:] ^= -np.bitwise_xor.accumulate(parity[:-1] >> _TOP_BIT_INDEX)
    return parity


def _mark_next_bytes(bitmap: Bitmap) -> Bitmap:
    """Return the bitmap of the bytes that directly follow a marked byte, and of the block's first byte."""
    shifted = bitmap << _ONE
    shifted[1:] |= bitmap[:-1] >> _TOP_BIT_INDEX
    shifted[0] |= _ONE
    return shifted


def _mark_previous_bytes(bitmap: Bitmap) -> Bitmap:
    """Return the bitmap of the bytes that directly precede a marked byte."""
    shifted = bitmap >> _ONE
    shifted[:-1] |= bitmap[1:] << _TOP_BIT_INDEX
    return shifted


def read_to_closing_quote(read_line: Callable[[], bytes]) -> tuple[bytes, bool]:
    """Read lines up to the first that has an unescaped quote, and so could close an open quoted field.

    Return the lines, and whether such a line was found within MAX_CELL_BYTES and before the input ended.
    """
    lines = bytearray()
    while len(lines) <= limits.MAX_CELL_BYTES and (line := read_line()):
        lines += line if line.endswith(b"\n") else line + b"\n"
        if b'"' in line.replace(b'""', b""):
            return bytes(lines), True
    return bytes(lines), False


def escape_stray_quotes(content: bytes, separator: bytes, read_line: Callable[[], bytes]) -> bytes:
    """Rewrite a block as valid CSV, in which each stray quote is an ordinary character.

    For example, the field `5" nail` becomes `"5"" nail"`. Spaces around a quoted field are removed. If the
    block ends inside a field that starts with a quote, it is extended with lines from `read_line`.
    """
    field_pattern = _compile_field_with_quotes_pattern(separator)
    unclosed_field_pattern = re.compile(rb' *"(?:[^"]++|"")*+\Z')
    output_parts = []
    position = 0  # everything before this offset in `content` is in `output_parts`
    can_extend = True
    while match := field_pattern.search(content, position):
        output_parts.append(content[position : match.start()])
        is_valid_field = match[1] is not None
        if not is_valid_field and can_extend and unclosed_field_pattern.match(content, match.start()):
            # The field may close in the lines after the block, so read them and match it again.
            continuation, can_extend = read_to_closing_quote(read_line)
            content = content[match.start() :] + continuation
            position = 0
            continue
        escaped_text = match[1] if is_valid_field else match[0].rstrip(b"\r").replace(b'"', b'""')
        output_parts += [b'"', escaped_text, b'"']
        position = match.end()
        # Collapse any carriage returns after the field into one.
        if content[position] == _CARRIAGE_RETURN:
            output_parts.append(b"\r")
        while content[position] == _CARRIAGE_RETURN:
            position += 1
    return b"".join([*output_parts, content[position:]])


def split_leading_rows(
    sample: str, start: int, separator: str, max_rows: int, file_name: str
) -> tuple[list[list[str]], list[int]]:
    """Split `sample[start:]` into at most `max_rows` rows of fields, for the header search.

    Return the rows, and the character offset in `sample` just after each. A stray quote is an ordinary
    character. Very wide rows end the split early, and a row with over MAX_COLUMNS fields raises LimitError.
    """
    escaped_separator = re.escape(separator)
    quoted_field = _build_quoted_field_pattern(separator)
    unquoted_field = rf"([^{escaped_separator}\n]*+)"
    field_pattern = re.compile(rf"(?:{quoted_field}|{unquoted_field})\r*({escaped_separator}|\n|\Z)")
    rows: list[list[str]] = []
    row_ends: list[int] = []
    row: list[str] = []
    for match in field_pattern.finditer(sample, start):
        quoted_text, unquoted_text, terminator = match.groups()
        row.append(unquoted_text if quoted_text is None else quoted_text.replace('""', '"'))
        if len(row) > limits.MAX_COLUMNS:
            validate_column_count(file_name, len(row))
        if terminator == separator:
            continue
        rows.append(row)
        row_ends.append(match.end())
        exceeds_field_budget = len(rows) * len(row) > 2 * limits.MAX_COLUMNS
        if len(rows) == max_rows or exceeds_field_budget or match.end() == len(sample):
            break
        row = []
    return rows, row_ends


def find_row_boundary(window: bytes, separator: str) -> int:
    """Return an offset in `window` at which a row starts, or 0 if none can be identified.

    `window` is 2 * MAX_CELL_BYTES from the middle of a file, so it may start inside a quoted field.
    """
    if b'"' not in window:
        # No field is longer than half the window, so its second half is outside quotes.
        return window.find(b"\n", len(window) // 2) + 1
    # A lone quote between ordinary text and a field boundary is a closing quote. If no other quote comes
    # before the next line feed, that line feed ends a row.
    escaped_separator = re.escape(separator)
    pattern = rf'[^{escaped_separator}\n" ]"(?=[{escaped_separator}\r\n])[^"\n]*+\n'
    match = re.search(pattern.encode(), window)
    return match.end() if match else 0


def _build_quoted_field_pattern(separator: str) -> str:
    """Return a pattern for a validly quoted field and any spaces around it. Group 1 is the escaped text."""
    padding = "" if separator == " " else " *+"
    return rf'{padding}"((?:[^"]++|"")*+)"{padding}(?=[{re.escape(separator)}\n]|\r+\n|\r*\Z)'


@cache
def _compile_field_with_quotes_pattern(separator: bytes) -> re.Pattern[bytes]:
    """Compile a pattern for any field that contains a quote. Group 1 is None if the quote is stray."""
    escaped_separator = re.escape(separator.decode())
    field_start = rf"(?<![^{escaped_separator}\n])"
    quoted_field = _build_quoted_field_pattern(separator.decode())
    field_with_stray_quote = rf'[^{escaped_separator}\n"]*+"[^{escaped_separator}\n]*+'
    return re.compile(rf"{field_start}(?:{quoted_field}|{field_with_stray_quote})".encode())
