"""Convert cells that hold several values, as lists or as list literals in text."""

import polars as pl

from troth.io.dataframes import to_text_series

_ELEMENT_PATTERN = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|-?[0-9.]+)"""  # a quoted string or a number
# A flat list as JSON, Python or NumPy prints it. NumPy omits the commas.
_LIST_LITERAL_PATTERN = rf"^\s*\[\s*(?:{_ELEMENT_PATTERN}\s*,?\s*)*\]\s*$"


def contains_lists(cells: pl.Series) -> bool:
    """Return whether `cells` has a list type, or most of its first non-empty cells are list literals."""
    if cells.dtype != pl.String:
        return cells.dtype == pl.List
    sample = cells.filter(cells != "").head(1000)
    return sample.str.contains(_LIST_LITERAL_PATTERN).sum() > len(sample) / 2


def parse_lists(cells: pl.Series) -> pl.Series:
    """Convert `cells` to lists of text. A scalar becomes a list of one element, and an empty cell null."""
    if cells.dtype == pl.List:
        return cells
    element = pl.element()
    json_string = pl.when(element.str.starts_with('"')).then(element.str.json_path_match("$"))
    python_string = element.str.replace(r"^'(.*)'$", "${1}").str.replace_all(r"\\(['\\])", "${1}")

    text = pl.first()
    elements = text.str.extract_all(_ELEMENT_PATTERN).list.eval(pl.coalesce(json_string, python_string))
    is_list_literal = text.str.contains(_LIST_LITERAL_PATTERN)
    lists = pl.when(is_list_literal).then(elements).when(text != "").then(pl.concat_list(text))
    return to_text_series(cells).to_frame().select(lists).to_series()


def split_lists(cells: pl.Series, delimiter: str) -> pl.Series:
    """Convert lists, list literals or delimited text to lists of trimmed text. An empty cell becomes null."""
    if contains_lists(cells):
        return parse_lists(cells)
    members = to_text_series(cells).str.strip_chars().replace("", None).str.split(delimiter)
    return members.list.eval(pl.element().str.strip_chars())
