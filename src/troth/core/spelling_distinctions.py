"""Finds the parts of a spelling that carry meaning although normalization removes them.

They are the letter case of a unit symbol (`mW` and `MW`) and the trailing zero of a version (`3.10`).
"""

import polars as pl

# Symbols for which another letter case is another unit: milli and mega, pico and peta, bit and byte.
_UNIT_PATTERN = (
    r"(?:\b|\d)(?:[mMpP](?:Wh?|Ah|V|Hz|J|N|Pa|Sv|Gy|Bq|eV|Ω)|[kKMGTP]i?[bB](?:ps)?)\b"
    r"|\d\s*(?:[mM][ACFHST]|[mnµμ][mM]|m?s|[bBS])\b"
)
_MINOR_VERSION_PATTERN = r"^\d+\.([1-9]\d*)$"
_PATCH_VERSION_PATTERN = r"^[vV]?\d+\.\d+\.\d{1,3}$"
_FIXED_DECIMALS_PATTERN = r"^[+-]?\d+\.(0\d+|[3-9]0|\d+00)$"  # 1.05 and 2.50 are rarely versions


def find_distinctions(spellings: pl.Series, all_values: pl.Series) -> pl.Series:
    """Return an integer code for the meaningful part of each of `spellings`, or null if it has none.

    Equivalent spellings with different codes are different values. `all_values` are the input's distinct
    values, which show whether its decimal numbers are versions.
    """
    spelling = pl.first().str.strip_chars()
    symbols = spelling.str.extract_all(_UNIT_PATTERN).list.join("").str.replace_all(r"[\d\s]", "")
    distinction = symbols.replace("", None)
    if _contains_versions(all_values):
        distinction = pl.coalesce(spelling.str.extract(_MINOR_VERSION_PATTERN), distinction)
    return spellings.to_frame().select(distinction=distinction.rank("dense")).to_series()


def fill_distinctions(*group_columns: str) -> pl.Expr:
    """Return the column `distinction`, with nulls set to their group's code if it has exactly one.

    Thus `5 mw` joins `5 mW`, unless `5 MW` is in the group too.
    """
    distinction = pl.col("distinction")
    lowest = distinction.min().over(group_columns)
    return distinction.fill_null(pl.when(lowest == distinction.max().over(group_columns)).then(lowest))


def mark_distinct_pairs(first: pl.Series, second: pl.Series) -> pl.Series:
    """Return, for each pair of equivalent values, whether their spellings have different meanings."""
    is_distinct = pl.repeat(False, len(first), eager=True)
    if not first.dtype == second.dtype == pl.String or not len(indices := (first != second).arg_true()):
        return is_distinct
    spellings = pl.concat([first.gather(indices), second.gather(indices)])
    codes = find_distinctions(spellings, pl.concat([first, second]).unique())
    return is_distinct.scatter(
        indices, (codes.head(len(indices)) != codes.tail(len(indices))).fill_null(False)
    )


def _contains_versions(values: pl.Series) -> bool:
    """Return whether the decimal numbers among `values` may be versions or section numbers.

    The evidence is a value such as `3.12.1`. Unless some number has fixed decimals, it is also a value that
    is not a number, or `3.9` together with `3.10`.
    """
    values = values.drop_nulls().str.strip_chars()
    if values.str.contains(_PATCH_VERSION_PATTERN).any():
        return True
    if values.str.contains(_FIXED_DECIMALS_PATTERN).any():
        return False
    successors = values.filter(values.str.ends_with(".9")).str.strip_suffix("9") + "10"
    has_text = values.filter(values != "").cast(pl.Float64, strict=False).has_nulls()
    return has_text or successors.is_in(values.implode()).any()
