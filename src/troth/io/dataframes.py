"""Convert a column of any in-memory table to a Polars series, and any series to text."""

import json
import sys
from enum import Enum
from typing import Any

import numpy as np
import polars as pl

from troth.core.errors import InputError
from troth.core.formatting import escape_control_characters, quote_value
from troth.core.id_index import get_indexer

_COLLECTION_TYPES = (list, tuple, set, frozenset, np.ndarray)  # a cell of these types holds several values
# Arrow would convert a period to a bare number, and does not support sparse columns.
_NON_ARROW_DTYPE_PREFIXES = ("object", "period", "interval", "sparse")
_MAX_EXACT_FLOAT_INTEGER = 2**53  # Float64 represents every integer below this magnitude
_NESTED_CELLS_MESSAGE = "contains lists or objects, but scalar values are required."


def is_pandas(data: object, class_name: str) -> bool:
    """Return whether `data` is an instance of `pandas.<class_name>`, without importing pandas."""
    return "pandas" in sys.modules and isinstance(data, getattr(sys.modules["pandas"], class_name))


def to_series(cells: Any, name: str = "", allow_lists: bool = False) -> pl.Series:
    """Convert a column to a series of scalars or, if `allow_lists` and it has any lists, of lists of text.

    Categories and mixed types become text. `name` identifies the column in error messages.
    """
    try:
        if allow_lists and (list_series := to_list_series(cells)) is not None:
            return list_series
        series = _convert_to_polars(cells)
        if series.dtype in (pl.Categorical, pl.Enum, pl.Binary, pl.Null):
            series = series.cast(pl.String)
    except (pl.exceptions.PolarsError, TypeError, ValueError, OverflowError) as error:
        cause = escape_control_characters(error)[:200]
        raise InputError(f"The column {quote_value(name)} cannot be read: {cause}") from error
    if series.dtype.is_nested() or series.dtype == pl.Object:
        raise InputError(f"The column {quote_value(name)} {_NESTED_CELLS_MESSAGE}")
    return series


def to_list_series(cells: Any) -> pl.Series | None:
    """Convert a column to lists of text, or return None if no cell is a collection or a dict."""
    if isinstance(cells, pl.Series) and cells.dtype != pl.Object:
        dtype = cells.dtype
        if not dtype.is_nested():
            return None
        if isinstance(dtype, pl.List) and not (dtype.inner.is_nested() or dtype.inner.is_float()):
            return cells.cast(pl.List(pl.String))
        cells = cells.to_list()
    if is_pandas(cells, "Series"):
        if cells.dtype.kind != "O" or cells.dtype == "string":
            return None
        cells = _convert_pandas_to_list(cells)
    if isinstance(cells, np.ndarray) and cells.dtype.kind != "O":
        return None
    if not any(issubclass(cell_type, (dict, *_COLLECTION_TYPES)) for cell_type in set(map(type, cells))):
        return None
    return pl.Series(list(map(_format_list_cell, cells)), dtype=pl.List(pl.String))


def _format_list_cell(cell: Any) -> list[str] | None:
    """Return a collection's non-null elements as text. A scalar is one element; None and NaN give None."""
    if isinstance(cell, _COLLECTION_TYPES):
        return [_format_list_element(element) for element in cell if element is not None]
    return None if cell is None or cell != cell else [_format_list_element(cell)]


def _format_list_element(element: Any) -> str:
    if isinstance(element, dict | list):
        return json.dumps(element, default=str)
    return str(element).removesuffix(".0") if isinstance(element, float) else str(element)


def _convert_pandas_to_list(cells: Any) -> list[Any]:
    """Return the values of a pandas Series as Python objects, with None for every kind of missing value."""
    values: list[Any] = cells.astype(object).where(cells.notna(), None).tolist()
    return values


def _convert_to_polars(cells: Any) -> pl.Series:
    """Convert a Polars or pandas series, an array or a sequence, without Python objects where possible."""
    if isinstance(cells, pl.Series):
        return cells
    if is_pandas(cells, "Series"):
        if isinstance(cells.dtype, np.dtype) and cells.dtype.kind != "O":
            return pl.Series(cells.to_numpy())
        if cells.dtype == "category":
            codes = pl.Series(cells.cat.codes.to_numpy()).replace(-1, None)
            return _convert_to_polars(cells.cat.categories.to_series()).gather(codes)
        is_arrow_compatible = not str(cells.dtype).lower().startswith(_NON_ARROW_DTYPE_PREFIXES)
        if is_arrow_compatible and "pyarrow" in sys.modules:
            return pl.Series(cells.reset_index(drop=True).rename("cells"))
        cells = _convert_pandas_to_list(cells)
    if isinstance(cells, np.ndarray) and cells.dtype.kind != "O":
        return pl.Series(cells)
    return _convert_python_values(cells)


def _convert_python_values(cells: Any) -> pl.Series:
    """Convert a sequence of Python objects to a series; raise TypeError if any is a collection.

    A mix of integers and floats becomes Float64 if that is exact. Enum members that are neither strings nor
    integers become their names. Any other mix, and any type that Polars lacks, becomes text.
    """
    cell_types = set(map(type, cells)) - {type(None)}
    if len(cell_types) > 1 or any(issubclass(cell_type, np.generic) for cell_type in cell_types):
        cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
        cells = [None if isinstance(cell, float) and cell != cell else cell for cell in cells]  # NaN is null
        cell_types = set(map(type, cells)) - {type(None)}
    if cell_types == {int, float} and all(
        abs(cell) < _MAX_EXACT_FLOAT_INTEGER for cell in cells if type(cell) is int
    ):
        return pl.Series(cells, dtype=pl.Float64, strict=False)
    if cell_types & {list, tuple, dict, set}:
        raise TypeError(f"it {_NESTED_CELLS_MESSAGE}")
    if any(issubclass(cell_type, Enum) and not issubclass(cell_type, str | int) for cell_type in cell_types):
        return _convert_python_values([cell.name if isinstance(cell, Enum) else cell for cell in cells])
    if len(cell_types) <= 1:
        series = pl.Series(list(cells))
        if series.dtype != pl.Object:
            return series
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)


def to_text_series(cells: pl.Series) -> pl.Series:
    """Convert a series to text as it would be written in a file: 2.0 becomes `2`, and NaN becomes null."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if cells.dtype == pl.Duration:
        return cells.dt.to_string()
    return cells.cast(pl.String)


def get_id_index(ids: pl.Series, requested_id: Any) -> int:
    """Return the index of `requested_id` in the sorted `ids`; raise InputError if it is absent.

    `requested_id` may be given as text whatever the type of `ids`, as it is on the command line.
    """
    if ids.dtype == pl.String or ids.dtype.is_numeric():
        index = int(get_indexer(ids, pl.Series([str(requested_id)]))[0])
    else:  # dates and other types are compared as text
        id_text = (
            requested_id if isinstance(requested_id, str) else to_text_series(to_series([requested_id]))[0]
        )
        index = next(iter((to_text_series(ids) == id_text).arg_true()), -1)
    if index < 0:
        raise InputError(
            f"There is no {ids.name} {quote_value(requested_id)} in this result. "
            f"The first is {quote_value(ids[0])}."
        )
    return index
