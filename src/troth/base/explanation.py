"""The explanation of one row of a result."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from troth.core.formatting import escape_control_characters

_MAX_DISPLAYED_ROWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Why one object, item, voter or judge came out as it did. Print it to read it.

    Attributes
    ----------
    title : str
        The outcome, in a line.
    reasons : tuple of str
        The reasons, as sentences.
    tables : dict
        The evidence, as tables by name.
    summary : dict
        The row that is explained.
    """

    title: str
    reasons: tuple[str, ...]
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        with pl.Config(
            tbl_formatting="NOTHING",
            tbl_hide_column_data_types=True,
            tbl_hide_dataframe_shape=True,
            tbl_rows=_MAX_DISPLAYED_ROWS,
            tbl_cols=-1,
            float_precision=3,
        ):
            tables = [str(_escape_text_columns(table)) for table in self.tables.values()]
        return "\n\n".join(["\n".join(map(escape_control_characters, (self.title, *self.reasons))), *tables])


def _escape_text_columns(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(pl.col(pl.String).map_elements(escape_control_characters, pl.String))
