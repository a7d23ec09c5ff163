"""Parse JSON into flat records whose numbers stay text, with errors that give the line number."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from troth.core.errors import InputError, LimitError
from troth.core.formatting import quote_value
from troth.io import limits
from troth.io.dataframes import to_list_series
from troth.io.readers.blocks import count_byte
from troth.io.readers.encoding import decode_utf8

JsonRecord = dict[str, Any]

_STRING_LITERAL = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"?')
_NON_BRACKET_BYTES = bytes(set(range(256)) - set(b"[]{}"))
# Patterns of common syntax errors in the text around a parse error, and what the user must remove.
_SYNTAX_ERROR_CAUSES = {
    r"^```": "code fence",
    r"(^|\s)/[/*]": "comment",
    r",\s*[]}]": "comma after the last item",
}


def validate_json_depth(content: bytes, file_name: str) -> None:
    """Raise LimitError if the JSON or JSON Lines in `content` is nested deeper than MAX_JSON_DEPTH."""
    # Fast path for flat JSON Lines: few brackets open, apart from the brace that starts each line.
    byte_values = np.frombuffer(content, np.uint8)
    line_starts = np.flatnonzero(byte_values[:-1] == ord("\n")) + 1
    record_count = np.count_nonzero(byte_values[line_starts] == ord("{"))
    if count_byte(content, b"{") + count_byte(content, b"[") - record_count < limits.MAX_JSON_DEPTH:
        return
    brackets = np.frombuffer(_STRING_LITERAL.sub(b"", content).translate(None, _NON_BRACKET_BYTES), np.int8)
    depth_changes = (brackets & 2) - 1  # that bit is set in [ and {, and clear in ] and }
    if np.cumsum(depth_changes, dtype=np.int32).max(initial=0) > limits.MAX_JSON_DEPTH:
        raise _build_depth_error(file_name)


def _build_depth_error(file_name: str) -> LimitError:
    return LimitError(f"{file_name} exceeds the nesting limit of {limits.MAX_JSON_DEPTH} levels.")


def _build_decoder(**decoder_options: Any) -> json.JSONDecoder:
    """Build a decoder that keeps numbers as text, so that long ids keep their digits. NaN becomes None."""
    return json.JSONDecoder(
        parse_int=str,
        parse_float=lambda literal: literal.removesuffix(".0"),
        parse_constant=lambda literal: None if literal == "NaN" else literal,
        strict=False,
        **decoder_options,
    )


def _decode_json(text: str, decoder: json.JSONDecoder, file_name: str, first_line_number: int = 1) -> Any:
    """Decode `text`; raise InputError with the position, and any likely cause, if it is not valid JSON."""
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        context = text[max(error.pos - 10, 0) : error.pos + 20]
        causes = [cause for pattern, cause in _SYNTAX_ERROR_CAUSES.items() if re.search(pattern, context)]
        hint = f" Remove the {causes[0]}." if causes else ""
        raise InputError(
            f"{file_name}, line {first_line_number + error.lineno - 1}, character {error.colno}: the text is "
            f"not valid JSON. {error.msg.removesuffix(' at')}, near {quote_value(context)}.{hint}"
        ) from None
    except RecursionError:
        raise _build_depth_error(file_name) from None


def parse_json_document(content: bytes, file_name: str) -> Any:
    """Parse one JSON document. If it is an object, a duplicate key at any level raises InputError."""

    def build_unique_record(items: list[tuple[str, Any]]) -> JsonRecord:
        record = dict(items)
        if len(record) < len(items):
            duplicate_key = pl.Series([key for key, _ in items]).mode()[0]
            raise InputError(
                f"{file_name} has the key {quote_value(duplicate_key)} twice in one object. Remove one."
            )
        return record

    validate_json_depth(content, file_name)
    # In an object, keys may identify rows. In a list of records, a duplicate key loses no row.
    is_object = re.match(rb"\s*\{", content)
    decoder = _build_decoder(object_pairs_hook=build_unique_record if is_object else None)
    return _decode_json(decode_utf8(content, file_name), decoder, file_name)


def parse_json_lines(content: bytes, file_name: str, first_line_number: int) -> list[JsonRecord]:
    """Parse one JSON object from each non-blank line of `content`."""
    validate_json_depth(content, file_name)
    decoder = _build_decoder()
    lines = decode_utf8(content, file_name, first_line_number).split("\n")
    records = []
    for line_number, line in enumerate(lines, first_line_number):
        if not line.strip():
            continue
        # Concatenated files have a byte-order mark at the start of each part.
        record = _decode_json(line.lstrip("\ufeff"), decoder, file_name, line_number)
        if not isinstance(record, dict):
            raise InputError(f"{file_name}, line {line_number}: each line must be a JSON object.")
        records.append(record)
    return records


def flatten_records(records: list[JsonRecord]) -> list[JsonRecord]:
    """Replace nested objects by dotted keys: `{"user": {"id": 1}}` becomes `{"user.id": 1}`."""
    return [_flatten_record(record) if dict in map(type, record.values()) else record for record in records]


def _flatten_record(record: JsonRecord, prefix: str = "") -> JsonRecord:
    flat_record: JsonRecord = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat_record |= _flatten_record(value, f"{prefix}{key}.")
        else:
            flat_record[prefix + key] = value
    return flat_record


def build_text_column(cells: Sequence[Any], key: str, file_name: str, allow_lists: bool = False) -> pl.Series:
    """Convert the parsed values of `key` to a text series or, if `allow_lists`, to lists of text."""
    if allow_lists and (list_series := to_list_series(cells)) is not None:
        return list_series
    cell_types = set(map(type, cells))
    if cell_types & {list, dict}:
        raise InputError(
            f"{file_name}: {quote_value(key)} contains lists or objects, but scalar values are required."
        )
    if bool in cell_types:
        cells = [str(cell).lower() if isinstance(cell, bool) else cell for cell in cells]
    try:
        return pl.Series(cells, dtype=pl.String)
    except (UnicodeError, TypeError):
        raise InputError(
            f"{file_name}: {quote_value(key)} contains a \\u escape that is an unpaired surrogate."
        ) from None
