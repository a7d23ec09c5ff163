"""Convert localized numbers, with decimal commas or digit grouping, and handle abstain markers.

No library is used for this, because a file does not state its locale. Babel requires one, rejects `1 234,5`
and `(2.50)`, and takes twenty times as long for a row as the whole rest of a run.
"""

from dataclasses import replace

import polars as pl

from troth.core.errors import InputError, mark_option
from troth.core.formatting import quote_value
from troth.core.missing_values import MISSING_NUMBER_MARKERS
from troth.io.dataframes import to_text_series
from troth.io.options import ReadOptions
from troth.io.readers.base import Chunk, ColumnSelection, Sheet

_GROUPING_CHARACTERS = r" \u00a0\u202f\u2009'’"  # spaces and apostrophes, valid with either decimal mark
_EXPONENT_PATTERN = r"(?:[eE][+-]?[0-9]+)?"


def _build_number_pattern(decimal_character: str, grouping_character: str) -> str:
    """Return a pattern for a whole cell that is a number in the format with these two characters."""
    integer = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouping_character}{_GROUPING_CHARACTERS}][0-9]{{3}})+)"
    fraction = rf"[{decimal_character}][0-9]+"
    magnitude = rf"(?:{integer}(?:{fraction})?|{fraction}){_EXPONENT_PATTERN}"
    # Accounting negatives, (2.50) and 2.50-, require a fraction, because (1) and 2- may be labels.
    amount = rf"{integer}{fraction}"
    return rf"^\s*(?:[+\-−]?{magnitude}|\({amount}\)|{amount}-)\s*$"


_NUMBER_PATTERNS = {"point": _build_number_pattern(".", ","), "comma": _build_number_pattern(",", ".")}
# Syntax that no standard float has: grouping, a decimal comma, a Unicode minus or an accounting negative.
_LOCALIZED_SYNTAX_PATTERN = (
    rf"[0-9][,{_GROUPING_CHARACTERS}][0-9]|^\s*[+\-−]?,[0-9]|\.[0-9]{{3}}\.|−|\.[0-9]+[)\-]\s*$"
)
_LABEL_LIST_PATTERN = r"^[0-9]+(,\s*[0-9]+){2,}$|^[0-9]+, [0-9]+$"  # such as `1,2,3` or `1, 2`
_DECIMAL_HINT = f"Set {mark_option('decimal', 'point')} or {mark_option('decimal', 'comma')}."


def infer_decimal_mark(sheet: Sheet, selection: ColumnSelection, options: ReadOptions) -> str | None:
    """Return the decimal mark, "point" or "comma", with which to normalize the selected columns.

    Return None if they need no normalization, because they have standard numbers or mostly other text.
    Otherwise the sheet is read until a cell is valid with only one mark. Raises InputError if no cell
    decides and the mark changes some value, as in `1,234`.
    """
    if options.decimal or not sheet.may_have_localized_numbers:
        return options.decimal
    sample = _stack_columns(sheet.read_sample(selection))
    if not _has_localized_numbers(sample) or not _has_numeric_majority(sample):
        return None

    ambiguity_error = None
    for chunk in sheet.iter_chunks(selection):
        cells = _stack_columns(chunk.rows)
        fits_point = cells.str.contains(_NUMBER_PATTERNS["point"])
        fits_comma = cells.str.contains(_NUMBER_PATTERNS["comma"])
        if (cells.str.contains(_LABEL_LIST_PATTERN) & ~fits_point).any():
            return None
        requires_comma = fits_comma & ~fits_point
        if requires_comma.any():
            # A locale with a decimal comma seldom also separates fields with commas.
            is_comma_separated = sheet.metadata.get("separator", ",") == ","
            if is_comma_separated and _are_ascending_digit_pairs(cells.filter(requires_comma)):
                raise _build_ambiguity_error(chunk, cells, requires_comma, "may be one number or two labels")
            return "comma"
        if (fits_point & ~fits_comma).any():
            return "point"
        if ambiguity_error is None:
            is_ambiguous = fits_point & fits_comma & cells.str.contains("[,.]")
            if is_ambiguous.any():
                description = "may have a thousands separator or a decimal mark"
                ambiguity_error = _build_ambiguity_error(chunk, cells, is_ambiguous, description)
    if ambiguity_error:
        raise ambiguity_error
    # All numbers are integers. With ordinary spaces in them, they may be phone numbers or other codes.
    return None if sample.str.contains("[0-9] [0-9]").any() else "point"


def _are_ascending_digit_pairs(cells: pl.Series) -> bool:
    """Return whether every cell is like `1,3`, which is how a form lists two selected options."""
    return (cells.str.contains("^[1-9],[1-9]$") & (cells.str.head(1) < cells.str.tail(1))).all()


def _build_ambiguity_error(
    chunk: Chunk, stacked_cells: pl.Series, is_ambiguous: pl.Series, description: str
) -> InputError:
    """Build an error for the first ambiguous cell among the concatenated columns of `chunk`."""
    cell_index = is_ambiguous.arg_true()[0]
    location = chunk.get_location(cell_index % len(chunk.rows))
    return InputError(f"{location}: {quote_value(stacked_cells[cell_index])} {description}. {_DECIMAL_HINT}")


def normalize_number_column(chunk: Chunk, column: str, decimal_mark: str | None) -> Chunk:
    """Rewrite the numbers in a text column in standard form: `1.234,5` becomes `1234.5`.

    Other cells are unchanged. If `decimal_mark` is None, nothing is rewritten, but a number with a comma in
    a column of standard numbers raises InputError.
    """
    cells = chunk.rows[column]
    if decimal_mark is None:
        if chunk.may_contain_commas:
            _validate_consistent_number_format(chunk, cells)
        return chunk
    is_number = cells.str.contains(_NUMBER_PATTERNS[decimal_mark])
    grouping_character = "," if decimal_mark == "point" else "."
    normalized = (
        cells.str.replace_all(rf"[{grouping_character}{_GROUPING_CHARACTERS}]", "")
        .str.replace_many([",", "−"], [".", "-"])
        .str.replace(r"^\((.*)\)$|^(.*)-$", "-${1}${2}")  # accounting negatives
    )
    return chunk.assign_columns(**{column: normalized.zip_with(is_number, cells)})


def _validate_consistent_number_format(chunk: Chunk, cells: pl.Series) -> None:
    """Raise InputError if `cells` starts with standard numbers and later has a number such as `1,5`.

    The decimal mark is inferred from the first rows, so that number would silently be read as text.
    """
    first_cells = cells.head(1000)
    starts_with_numbers = first_cells.cast(pl.Float64, strict=False).count() >= len(first_cells) / 2
    if not starts_with_numbers or first_cells.str.contains(",", literal=True).any():
        return
    has_comma = cells.str.contains(",", literal=True)
    if has_comma.any() and not cells.str.contains(_LABEL_LIST_PATTERN).any() and _has_numeric_majority(cells):
        message = f"has a different number format than the preceding rows. {_DECIMAL_HINT}"
        chunk.raise_on_invalid(has_comma & _mark_numbers(cells), cells, message)


def _mark_numbers(cells: pl.Series) -> pl.Series:
    """Return a mask of the cells that are numbers with either decimal mark."""
    return cells.str.contains(_NUMBER_PATTERNS["point"]) | cells.str.contains(_NUMBER_PATTERNS["comma"])


def _has_localized_numbers(cells: pl.Series) -> bool:
    """Return whether any cell is a number that a standard float parser would reject."""
    candidates = cells.filter(cells.str.contains(_LOCALIZED_SYNTAX_PATTERN))
    return not candidates.is_empty() and _mark_numbers(candidates).any()


def _stack_columns(rows: pl.DataFrame) -> pl.Series:
    return pl.concat([column.alias("cell") for column in rows])


def _has_numeric_majority(cells: pl.Series) -> bool:
    """Return whether most of the first non-empty cells are numbers, apart from markers such as `NA`."""
    sample = cells.filter(cells != "").head(10_000)
    sample = sample.filter(~sample.str.to_lowercase().is_in(MISSING_NUMBER_MARKERS))
    return _mark_numbers(sample).sum() > len(sample) / 2


def parse_decimal_numbers(cells: pl.Series) -> pl.Series:
    """Parse numbers that have either decimal mark and no grouping. Any other text becomes null."""
    return cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).fill_nan(None)


def parse_localized_numbers(cells: pl.Series) -> pl.Series:
    """Parse numbers in any of the supported formats. An ambiguous `1,234` has a decimal comma."""
    numbers = parse_decimal_numbers(cells)
    if not _has_localized_numbers(cells.filter(numbers.is_null())):
        return numbers
    chunk = Chunk(cells.to_frame("cell"), str)
    for decimal_mark in _NUMBER_PATTERNS:
        normalized = normalize_number_column(chunk, "cell", decimal_mark).rows["cell"]
        numbers = numbers.fill_null(normalized.cast(pl.Float64, strict=False))
    return numbers.fill_nan(None)


def _parse_floats(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return `cells` as Float64, and a mask of the cells that are neither finite numbers nor missing."""
    if cells.dtype.is_numeric():
        numbers = (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.Float64)
        return numbers, numbers.is_infinite()
    text = to_text_series(cells).str.strip_chars()
    numbers = parse_decimal_numbers(text)
    is_missing = text.str.to_lowercase().is_in(MISSING_NUMBER_MARKERS)
    return numbers, ~numbers.is_finite().fill_null(False) & ~is_missing


def is_numeric_column(sheet: Sheet, column_index: int) -> bool:
    """Return whether the column's sample has at least as many numbers as invalid cells."""
    numbers, is_invalid = _parse_floats(sheet.read_sample({"cells": column_index})["cells"])
    return numbers.count() >= is_invalid.sum()


def convert_float_column(chunk: Chunk, role: str) -> Chunk:
    """Convert the column `role` to Float64; raise InputError for a cell that is not a number or missing."""
    cells = chunk.rows[role]
    numbers, is_invalid = _parse_floats(cells)
    chunk.raise_on_invalid(is_invalid, cells, f"is not a number, which {mark_option(role)} requires.")
    return chunk.assign_columns(**{role: numbers})


def mark_abstentions(cells: pl.Series, abstain_marker: str | float) -> pl.Series:
    """Return a mask of the cells that equal `abstain_marker`, as a number or as case-insensitive text."""
    marker_text = str(abstain_marker).strip().lower()
    marker_number = pl.Series([marker_text]).cast(pl.Float64, strict=False)[0]
    if marker_number is not None and cells.dtype.is_numeric():
        return cells.eq_missing(float(marker_number))
    text = to_text_series(cells).str.strip_chars()
    is_abstention = text.str.to_lowercase() == marker_text
    if marker_number is not None:
        is_abstention |= parse_decimal_numbers(text) == marker_number
    return is_abstention.fill_null(False)


def clear_abstentions(chunk: Chunk, column: str, abstain_marker: str | float | None) -> Chunk:
    """Set the abstentions in `column` to null, and count them. The rows stay to withdraw earlier answers."""
    if abstain_marker is None:
        return chunk
    cells = chunk.rows[column]
    is_abstention = mark_abstentions(cells, abstain_marker)
    nulls = cells.clear(len(cells))
    chunk = chunk.assign_columns(**{column: nulls.zip_with(is_abstention, cells)})
    return replace(chunk, abstained_count=chunk.abstained_count + int(is_abstention.sum()))
