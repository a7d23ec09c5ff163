"""Merges values that differ only in case, whitespace, Unicode form or the notation of a number."""

from typing import NamedTuple

import numpy as np
import polars as pl

from troth.core.arrays import Floats, Ints, mark_run_starts
from troth.core.spelling_distinctions import fill_distinctions, find_distinctions
from troth.core.value_counts import ValueCounts, sort_used_ids

# A leading zero indicates a code, such as a postcode, so 007 is not equivalent to 7.
_NUMBER_PATTERN = r"^[+-]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]{1,2})?$"
_MAX_FLOAT_DIGITS = 15  # longer numbers, such as 19-digit ids, are compared as text

_KEY_COLUMN = pl.col("key")
# NFKC would turn 10² into 102, so text with such digits takes NFC.
_NORMALIZE_UNICODE = (
    pl.when(_KEY_COLUMN.str.contains(r"\p{No}"))
    .then(_KEY_COLUMN.str.normalize("NFC"))
    .otherwise(_KEY_COLUMN.str.normalize("NFKC"))
)
# Pasted text often has zero-width characters, and the upper case of ß is SS.
_FOLD_CASE = _NORMALIZE_UNICODE.str.to_lowercase().str.replace_many(
    {**dict.fromkeys("\u00ad\u200b\u2060\ufeff", ""), "ß": "ss"}
)
_COLLAPSE_WHITESPACE = _KEY_COLUMN.str.replace_all(r"\s+", " ").str.strip_chars()
_STRIP_REDUNDANT_DIGITS = _KEY_COLUMN.str.strip_prefix("+").str.replace(r"\.0*$|(\.[0-9]*[1-9])0+$", "${1}")
_FORMAT_AS_FLOAT = _KEY_COLUMN.cast(pl.Float64).cast(pl.String).replace("-0.0", "0.0").str.strip_suffix(".0")
_NORMALIZE_NUMBER = (
    pl.when(_STRIP_REDUNDANT_DIGITS.str.len_bytes() <= _MAX_FLOAT_DIGITS)
    .then(_FORMAT_AS_FLOAT)
    .otherwise(_STRIP_REDUNDANT_DIGITS)
)
# Each expression runs only on the values that match its pattern.
_NORMALIZATION_RULES = (
    (r"[^\x00-\x7f]", _FOLD_CASE),
    (r"[^\S ]|  |^ | $", _COLLAPSE_WHITESPACE),
    (_NUMBER_PATTERN, _NORMALIZE_NUMBER),
)


class MergedSpellings(NamedTuple):
    """What the merging of spellings changed."""

    row_count: int = 0
    example: tuple[str, ...] = ()  # a spelling and its replacement
    has_variants: bool = False  # whether two values have the same key, even if they were kept distinct


def normalize_values(values: pl.Series) -> pl.Series:
    """Return a string key for each value. Two values are equivalent exactly if their keys are equal."""
    strings = values.dt.to_string() if values.dtype == pl.Duration else values.cast(pl.String)
    keys = strings.str.to_lowercase().alias("key")
    for pattern, expression in _NORMALIZATION_RULES:
        matches = keys.str.contains(pattern).arg_true()
        if len(matches):
            keys = keys.scatter(matches, keys.gather(matches).to_frame().select(expression).to_series())
    return keys


def parse_finite_numbers(values: pl.Series) -> Floats:
    """Return each value as a float, or NaN if it is not a finite number."""
    if values.dtype == pl.String:
        values = values.str.replace_many([*"−－．０１２３４５６７８９"], [*"--.0123456789"])
    elif not values.dtype.is_numeric():
        return np.full(len(values), np.nan)
    numbers = values.cast(pl.Float64, strict=False).to_numpy()
    return np.where(np.isfinite(numbers), numbers, np.nan)


def merge_equivalent_values(
    value_counts: ValueCounts, exact: bool
) -> tuple[pl.Series, Ints, MergedSpellings]:
    """Replace each value by the most frequent equivalent spelling, unless `exact` is true.

    Return the sorted distinct values (numerically, if all are numbers), the final code of each
    provisional code, and what was merged. Spellings that `find_distinctions` separates stay distinct.
    """
    if value_counts.values.dtype != pl.String:
        return *sort_used_ids(value_counts), MergedSpellings()
    candidates = np.zeros(0, int) if exact else _find_repeated_keys(value_counts.values)
    variants, canonical = _find_variant_spellings(value_counts, candidates)
    example = tuple(value_counts.values.gather([variants[0], canonical[0]])) if len(variants) else ()
    merged = MergedSpellings(int(value_counts.counts[variants].sum()), example, len(candidates) > 0)
    counts = value_counts.counts.copy()
    np.add.at(counts, canonical, counts[variants])
    counts[variants] = 0
    values, lookup = sort_used_ids(ValueCounts(value_counts.values, counts))
    lookup[variants] = lookup[canonical]
    if not np.isnan(parse_finite_numbers(values.head(1))).any():  # a cheap test before parsing all values
        numbers = parse_finite_numbers(values)
        if not np.isnan(numbers).any():
            order = np.argsort(numbers, kind="stable")
            values = values.gather(order)
            lookup = np.argsort(order).astype(np.int32)[lookup]
    return values, lookup, merged


def has_variant_spellings(value_counts: ValueCounts) -> bool:
    """Return whether two of the distinct values are equivalent."""
    return value_counts.values.dtype == pl.String and len(_find_repeated_keys(value_counts.values)) > 0


def find_spelling_classes(values: pl.Series) -> Ints:
    """Return, for each of the distinct `values`, the lowest index of a value that is equivalent to it."""
    keys = normalize_values(values).to_frame().with_row_index()
    return keys.select(pl.col("index").min().over("key")).to_series().to_numpy().astype(np.int32)


def _find_repeated_keys(values: pl.Series) -> Ints:
    """Return the indices of the `values` whose key has the same hash as another value's."""
    # Hashing the keys finds the few candidates without keeping a second copy of every value.
    chunks = values.to_frame().iter_slices(1 << 20)
    hashes = pl.concat(normalize_values(chunk.to_series()).hash() for chunk in chunks)
    sorted_hashes = np.sort(hashes.to_numpy())
    repeated_hashes = sorted_hashes[~mark_run_starts(sorted_hashes)]
    if not len(repeated_hashes):
        return np.zeros(0, int)
    return hashes.is_in(pl.Series(repeated_hashes).implode()).arg_true().to_numpy()


def _find_variant_spellings(value_counts: ValueCounts, codes: Ints) -> tuple[Ints, Ints]:
    """Return those of `codes` to replace, the most frequent first, and the code that replaces each.

    The replacement is the most frequent equivalent spelling, preferring one with a valid unit symbol.
    """
    if not len(codes):
        return codes, codes
    values = value_counts.values.gather(codes)
    candidates = pl.DataFrame(
        {"code": codes, "value": values, "key": normalize_values(values), "rows": value_counts.counts[codes]}
    )
    variants = (
        candidates.with_columns(find_distinctions(values, value_counts.values))
        .sort(pl.col("distinction").is_null(), "rows", "value", descending=[False, True, False])
        .with_columns(fill_distinctions("key"))
        .with_columns(canonical=pl.col("code").first().over("key", "distinction"))
        .filter(pl.col("code") != pl.col("canonical"))
        .sort("rows", "value", descending=[True, False])
    )
    return variants["code"].to_numpy(), variants["canonical"].to_numpy()
