"""Read side tables, which map a key to a value: known answers, anchors and the like."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from troth.core.errors import InputError
from troth.core.formatting import quote_value
from troth.io.converters.numbers import infer_decimal_mark, normalize_number_column
from troth.io.dataframes import is_pandas, to_series
from troth.io.inference.column_aliases import ALIASES_BY_ROLE, GROUND_TRUTH_ALIASES
from troth.io.inference.column_roles import describe_columns, list_unused_columns
from troth.io.inference.composite_keys import (
    get_subkey_columns,
    infer_subkey_names,
    join_key_columns,
    split_composite_key,
)
from troth.io.options import ReadOptions
from troth.io.readers.base import REPEATED_HEADER_REASON, Sheet
from troth.io.readers.dispatch import open_sheets

_VALUE_ALIASES = (*GROUND_TRUTH_ALIASES, "anchor", "sign", "side")
_DEFAULT_OPTIONS = ReadOptions()

KeyValueAliases = tuple[Sequence[str], Sequence[str]]  # names for the key and the value column, best first


def read_side_table(
    data: Any,
    key: str = "object",
    value: str = "value",
    options: ReadOptions = _DEFAULT_OPTIONS,
    *,
    column_aliases: KeyValueAliases | None = None,
    allow_multiple_values: bool = False,
) -> pl.DataFrame:
    """Read a mapping, a pandas Series, a table or a file into a frame with the columns `key` and `value`.

    Cells are trimmed. Duplicate rows and rows with an empty cell are dropped. A key with two values raises
    InputError, unless `allow_multiple_values` is true.

    `options` are the main input's; only their column names and decimal mark are used. `column_aliases`
    replaces the default names under which the two columns are looked up.
    """
    if is_pandas(data, "Series"):
        rows = pl.DataFrame({key: to_series(data.index.to_series(), key), value: to_series(data, value)})
    elif isinstance(data, Mapping) and not any(isinstance(cells, list) for cells in data.values()):
        rows = pl.DataFrame({key: to_series(list(data), key), value: to_series(list(data.values()), value)})
    elif isinstance(data, list | tuple) and not data:
        rows = pl.DataFrame(schema={key: pl.String, value: pl.String})
    else:
        sheets, _ = open_sheets(data, (key, value), _DEFAULT_OPTIONS)
        rows = pl.concat(_read_key_value_rows(sheet, key, value, options, column_aliases) for sheet in sheets)
    rows = rows.with_columns(pl.col(pl.String).str.strip_chars().replace("", None)).fill_nan(None)
    rows = rows.drop_nulls().unique(maintain_order=True)
    if not allow_multiple_values:
        duplicate_keys = rows[key].filter(rows[key].is_duplicated())
        if len(duplicate_keys):
            raise InputError(f"The {key} {quote_value(duplicate_keys[0])} is given more than one {value}.")
    return rows


def _read_key_value_rows(
    sheet: Sheet, key: str, value: str, options: ReadOptions, column_aliases: KeyValueAliases | None
) -> pl.DataFrame:
    """Find the key and value columns of `sheet`, and read them under the names `key` and `value`.

    A composite key is joined as in the main input. A malformed row raises InputError and is not dropped.
    """
    options, subkey_names = split_composite_key(sheet, options)
    key_aliases, value_aliases = column_aliases or _build_default_aliases(key, value, options)
    selection = sheet.select_columns(key=key_aliases, value=value_aliases)

    # A JSON object of keys and values is opened as one record, with the keys as its header.
    if sheet.format == "json" and len(selection) < 2 and len(sheet.read_sample({"first": 0})) == 1:
        values = sheet.read_columns({str(index): index for index in range(len(sheet.header))}).row(0)
        return pl.DataFrame({key: sheet.header, value: values}, {key: pl.String, value: pl.String})
    if len(sheet.header) == 2 and len(selection) == 1:  # the other column has the other role
        key_index = selection["key"] if "key" in selection else 1 - selection["value"]
        selection = {"key": key_index, "value": 1 - key_index}
    if len(selection) < 2:
        raise InputError(
            f"{sheet.name} needs a header with the columns {key} and {value}. {describe_columns(sheet)}"
        )

    if key == "object" and options.object is None:
        unused_indices = list_unused_columns(sheet, selection, _DEFAULT_OPTIONS)
        subkey_names = infer_subkey_names([sheet], selection["key"], None, unused_indices)
    selection |= get_subkey_columns(sheet, [name for name in subkey_names if sheet.has_columns(name)])
    decimal_mark = infer_decimal_mark(sheet, {"value": selection["value"]}, options)
    frames = []
    for chunk in sheet.iter_chunks(selection):
        for reason in chunk.dropped:
            if reason != REPEATED_HEADER_REASON:
                raise InputError(f"{sheet.name} has a row with {reason}.")
        chunk = join_key_columns(chunk, "key")
        if sheet.may_have_localized_numbers:
            chunk = normalize_number_column(chunk, "value", decimal_mark)
        frames.append(chunk.rows)
    return pl.concat(frames).select(pl.col("key").alias(key), pl.col("value").alias(value))


def _build_default_aliases(key: str, value: str, options: ReadOptions) -> KeyValueAliases:
    """Return the names to try for each column, including the names of the main input's columns."""
    main_key_name = options.object or options.item or key
    main_value_name = options.value or value
    key_aliases = (key, main_key_name, *ALIASES_BY_ROLE.get(key, ()), "id")
    value_aliases = (value, *_VALUE_ALIASES, main_value_name, *ALIASES_BY_ROLE["value"])
    return key_aliases, value_aliases
