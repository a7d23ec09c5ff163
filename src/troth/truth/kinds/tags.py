"""Tags: an object has any number of labels."""

from __future__ import annotations

from typing import TYPE_CHECKING

import polars as pl

from troth.core.errors import InputError, mark_option
from troth.core.executor import Executor
from troth.core.formatting import quote_value
from troth.core.table import InputTable
from troth.truth.claims import Claims
from troth.truth.kinds.structured import StructuredKind

if TYPE_CHECKING:
    from troth.truth.report.annotation_plots import AnnotationPlotter

_COORDINATES_PATTERN = r"^[(\[{].*\d.*,.*\d.*[)\]}]$"  # a tuple, list or mapping that contains two numbers
_TOKEN_PATTERN = r"[^,;|\s](?:[^,;|]*[^,;|\s])?"  # the text between separators, without outer whitespace


class TagsKind(StructuredKind):
    """The answer is a set of labels."""

    name = "tags"
    part_noun = "tag"

    def get_plotter(self) -> AnnotationPlotter:
        from troth.truth.report.annotation_plots import plot_tags

        return plot_tags

    def detect_from_columns(self, table: InputTable) -> str | None:
        """Take lists for tags. Raise InputError if the lists of the first batch hold coordinates."""
        if not table.list_roles:
            return None
        first_batch = next((batch for part in table.parts for batch in part()), None)
        if first_batch is not None:
            elements = first_batch.rows["value"].explode(empty_as_null=False).cast(pl.String).drop_nulls()
            if len(elements) and elements.str.contains(_COORDINATES_PATTERN).all():
                raise InputError(
                    f"The lists in {table.name} hold coordinates, such as {quote_value(elements[0], 60)}. "
                    "Give a row for each span, with start and end, or for each box, with x1, y1, x2 and y2. "
                    f"If they are tags, set {mark_option('kind', 'tags')}."
                )
        return "the values are lists"

    def build_claims(self, table: InputTable, executor: Executor, exact: bool) -> Claims:
        """Build the claims, and raise InputError if a cell that is not a list joins several tags."""
        claims = super().build_claims(table, executor, exact)
        if table.list_roles or "split" in table.metadata:
            return claims
        joined_values = _find_joined_values(claims.values)
        if len(joined_values):
            example = joined_values[0]
            raise InputError(
                f"{table.locate_value('value', example)}{quote_value(example, 60)} seems to be several tags. "
                f"Name its column with {mark_option('split')}, or set {mark_option('split', 'none')}."
            )
        return claims


def _find_joined_values(values: pl.Series) -> pl.Series:
    """Return the values that consist of two or more other values and separators."""
    values = values.cast(pl.String).drop_nulls()
    tokens = values.str.extract_all(_TOKEN_PATTERN)
    are_all_values = tokens.list.eval(pl.element().is_in(values.implode())).list.all()
    return values.filter((tokens.list.len() > 1) & are_all_values)
