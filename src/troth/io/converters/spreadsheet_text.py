"""Escape text that a spreadsheet would evaluate, and restore the text of cells read from a spreadsheet.

The escape is a leading apostrophe. Text that already has apostrophes before a formula gets one more, so
`restore_cell_text` inverts `escape_formulas` for text without a non-breaking space or a final NUL.
"""

import re

import polars as pl

from troth.core.id_index import replace_non_breaking_spaces

_FORMULA_PATTERN = r"^'*(?:[\t\r\n]|\s*[=+\-@＝＋－＠])"
_REPLACED_SEQUENCES = [character.encode() for character in "\0\u00a0\u2007\u202f"]
_ESCAPE_CANDIDATE_PATTERN = re.compile(rb"'[^A-Za-z0-9,;]")
_NUMBER_PATTERN = r"^[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"


def escape_formulas(cells: pl.Series) -> pl.Series:
    """Prefix an apostrophe to text that a spreadsheet would evaluate, which prevents CSV injection."""
    if not cells.str.contains(_FORMULA_PATTERN).any():
        return cells
    return ("'" + cells).zip_with(_mark_formulas(cells), cells).alias(cells.name)


def restore_cell_text(cells: pl.Series) -> pl.Series:
    """Remove the apostrophes that `escape_formulas` adds and any NUL padding, and use plain spaces."""
    cells = replace_non_breaking_spaces(cells).str.strip_chars_end("\0")
    has_apostrophe = cells.str.starts_with("'")
    if not has_apostrophe.any():
        return cells
    unescaped = cells.str.strip_prefix("'")
    return unescaped.zip_with(has_apostrophe & _mark_formulas(unescaped), cells)


def may_need_restoring(content: bytes) -> bool:
    """Return False if `restore_cell_text` would change no cell of the UTF-8 text `content`."""
    # A search for one byte is much the faster, so each sequence's last byte is tried first.
    if any(sequence[-1:] in content and sequence in content for sequence in _REPLACED_SEQUENCES):
        return True
    return b"'" in content and _ESCAPE_CANDIDATE_PATTERN.search(content) is not None


def restore_frame_text(rows: pl.DataFrame) -> pl.DataFrame:
    """Apply `restore_cell_text` to all text columns in one call, which is faster for a wide matrix."""
    if rows.is_empty():
        return rows
    cells = pl.concat(rows.get_columns())
    restored = restore_cell_text(cells)
    if restored.equals(cells):
        return rows
    return pl.DataFrame(
        {name: restored.slice(index * len(rows), len(rows)) for index, name in enumerate(rows.columns)}
    )


def _mark_formulas(cells: pl.Series) -> pl.Series:
    """Mark the cells that start like a formula, and are not numbers such as -1."""
    return cells.str.contains(_FORMULA_PATTERN) & ~cells.str.contains(_NUMBER_PATTERN)
